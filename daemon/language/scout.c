/*
 * To open every mapped file a second time would cost native programs too much, so the scout goes
 * by names. That only decides how soon a machine is found: the collector still asks about every
 * file, and checks what the scout has found. The thread starts with the first such name.
 */

#include "daemon/language/scout.h"

#include "daemon/tasks/file_search.h"
#include "libop/elf/identity.h"
#include "libop/files.h"
#include "libop/privilege/failures.h"
#include "libop/privilege/threads.h"

#define MOST_FILES 64
#define MOST_WAITING 256

struct opd_scout {
	const struct opd_language_ops *const *modules;
	opd_scout_handler *handler;
	void *data;

	GMutex lock; /* It guards the fields below. */
	GCond work;  /* It is signalled when a record is added, and at the end. */
	GQueue waiting;
	bool is_stopping;
	GThread *thread;
	GHashTable *files; /* By key_of(). */
};

struct opd_vm_file *opd_vm_file_new(const struct opd_language_ops *const *modules,
				    const struct opd_image *image)
{
	struct opd_vm_file *file = g_atomic_rc_box_new0(struct opd_vm_file);

	OP_PARSING(&image->opened);

	file->status = image->opened;
	file->segment_count = image->description.segment_count;
	memcpy(file->segments, image->description.segments, sizeof(file->segments));
	for (; *modules && !file->ops; modules++) {
		file->build = (*modules)->recognise(image->elf);
		file->ops = file->build ? *modules : NULL;
	}
	return file;
}

struct opd_vm_file *opd_vm_file_ref(struct opd_vm_file *file)
{
	return g_atomic_rc_box_acquire(file);
}

static void clear_file(void *data)
{
	struct opd_vm_file *file = data;

	if (file->ops && file->ops->free_build)
		file->ops->free_build(file->build);
}

void opd_vm_file_unref(void *file)
{
	g_atomic_rc_box_release_full(file, clear_file);
}

bool opd_vm_files_agree(const struct opd_vm_file *a, const struct opd_vm_file *b)
{
	return a->ops == b->ops && op_is_unwritten(&a->status, &b->status);
}

bool opd_vm_file_bias(const struct opd_vm_file *file, const struct opd_mapped *mapped,
		      uint64_t *bias)
{
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct op_load_segment *segment = &file->segments[i];

		*bias = mapped->start - mapped->offset + segment->offset - segment->address;
		if (op_ranges_overlap(segment->offset, segment->size, mapped->offset, mapped->size))
			return true;
	}
	return false;
}

static char *key_of(const struct opd_record *record)
{
	const struct opd_mapped *mapped = &record->mapped;
	g_autofree char *build_id = op_hex(mapped->build_id, mapped->build_id_size);

	return g_strdup_printf("%s %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %s", build_id,
			       mapped->device, mapped->inode, record->text);
}

/* Returns false if the file of @record has not been seen before. */
static bool report(struct opd_scout *scout, const struct opd_record *record)
{
	g_autofree char *key = key_of(record);

	g_mutex_lock(&scout->lock);

	struct opd_vm_file *file = g_hash_table_lookup(scout->files, key);

	if (file)
		opd_vm_file_ref(file);
	g_mutex_unlock(&scout->lock);
	if (!file)
		return false;
	if (file->ops && file->ops->is_likely_name)
		scout->handler(scout->data, record, file);
	opd_vm_file_unref(file);
	return true;
}

static void learn(struct opd_scout *scout, const struct opd_record *record)
{
	OP_AUTO(opd_image) image = opd_image_new(OP_IMAGE_FILE, record->text);
	OP_AUTO_FD other = -1;

	if (record->mapped.build_id_size)
		image->build_id = op_hex(record->mapped.build_id, record->mapped.build_id_size);
	opd_search_file(image, record, true, record->pid, &other);
	if (!image->elf)
		return;

	struct opd_vm_file *file = opd_vm_file_new(scout->modules, image);

	g_mutex_lock(&scout->lock);
	if (g_hash_table_size(scout->files) == MOST_FILES)
		g_hash_table_remove_all(scout->files);
	g_hash_table_insert(scout->files, key_of(record), file);
	g_mutex_unlock(&scout->lock);
	report(scout, record);
}

/* Returns NULL at the end. */
static struct opd_record *await_record(struct opd_scout *scout)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&scout->lock);

	while (!scout->is_stopping && !scout->waiting.length)
		g_cond_wait(&scout->work, &scout->lock);
	return scout->is_stopping ? NULL : g_queue_pop_head(&scout->waiting);
}

static void *run(void *data)
{
	struct opd_scout *scout = data;

	op_hurry_thread();
	for (struct opd_record *record; (record = await_record(scout)); g_free(record)) {
		if (!report(scout, record))
			learn(scout, record);
	}
	return NULL;
}

struct opd_scout *opd_scout_new(const struct opd_language_ops *const *modules,
				opd_scout_handler *handler, void *data)
{
	struct opd_scout *scout = g_new(struct opd_scout, 1);

	*scout = (struct opd_scout){
		.modules = modules,
		.handler = handler,
		.data = data,
		.files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, opd_vm_file_unref),
	};
	g_mutex_init(&scout->lock);
	g_cond_init(&scout->work);
	return scout;
}

void opd_scout_free(struct opd_scout *scout)
{
	g_mutex_lock(&scout->lock);
	scout->is_stopping = true;
	g_cond_signal(&scout->work);
	g_mutex_unlock(&scout->lock);
	if (scout->thread)
		g_thread_join(scout->thread);
	g_queue_clear_full(&scout->waiting, g_free);
	g_cond_clear(&scout->work);
	g_hash_table_unref(scout->files);
	g_mutex_clear(&scout->lock);
	g_free(scout);
}

static bool is_likely(const struct opd_scout *scout, const char *path)
{
	for (const struct opd_language_ops *const *ops = scout->modules; *ops; ops++) {
		if (*path == '/' && (*ops)->is_likely_name &&
		    (*ops)->is_likely_name(strrchr(path, '/') + 1))
			return true;
	}
	return false;
}

void opd_scout_see(struct opd_scout *scout, const struct opd_record *record)
{
	if (!is_likely(scout, record->text) || report(scout, record))
		return;
	g_mutex_lock(&scout->lock);
	if (scout->waiting.length < MOST_WAITING)
		g_queue_push_tail(&scout->waiting, opd_record_copy(record));
	g_cond_signal(&scout->work);
	if (!scout->thread)
		scout->thread = g_thread_new("scout", run, scout);
	g_mutex_unlock(&scout->lock);
}

void opd_scout_forget(struct opd_scout *scout)
{
	g_mutex_lock(&scout->lock);
	g_hash_table_remove_all(scout->files);
	g_mutex_unlock(&scout->lock);
}
