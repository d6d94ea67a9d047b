/*
 * The table of the images that mappings refer to. file_search.c finds the file of a new one.
 *
 * The descriptor stays open for as long as any mapping uses the image, so the file can be read even
 * after it is deleted. If it keeps a mount busy, it is closed as soon as no running process maps
 * it.
 *
 * Images are shared. A record's path and build id may fit several, since some build systems give
 * every build one id, so a look at the path decides between them. A file that is overwritten in
 * place gets a new image for the mappings that follow.
 */

#include "daemon/tasks/files.h"

#include "daemon/tasks/descriptors.h"
#include "daemon/tasks/members.h"
#include "daemon/tasks/vdso.h"
#include "libop/bytes.h"
#include "libop/elf/identity.h"
#include "libop/files.h"
#include "libop/privilege/access.h"

#define DELETED " (deleted)"

struct opd_files {
	bool is_live;
	const struct opd_import_origin *origin;
	GHashTable *images; /* For each struct key, a GPtrArray of the images that fit, the newest
			       last. */
	GPtrArray *pinning; /* The images whose open files keep a mount busy. */
	struct opd_members *members;
};

struct key {
	const char *path;	/* In the table, it follows the key in the same block. */
	size_t path_length;	/* It leaves out " (deleted)". */
	struct opd_mapped file; /* Only the device, inode and build id count. */
	bool is_native_vdso;	/* A vDSO above 4 GiB, so of a 64-bit process. */
};

static guint hash_key(const void *pointer)
{
	const struct key *key = pointer;
	guint hash;

	memcpy(&hash, key->file.build_id, sizeof(hash));
	hash = (key->file.build_id_size >= sizeof(hash) ? hash : 0) + (guint)key->file.inode;
	for (size_t i = 0; i < key->path_length; i++)
		hash = 33 * hash + (uint8_t)key->path[i];
	return hash;
}

static gboolean are_equal_keys(const void *left, const void *right)
{
	const struct key *a = left, *b = right;

	return a->is_native_vdso == b->is_native_vdso && a->file.device == b->file.device &&
	       a->file.inode == b->file.inode && a->file.build_id_size == b->file.build_id_size &&
	       !memcmp(a->file.build_id, b->file.build_id, a->file.build_id_size) &&
	       a->path_length == b->path_length && !memcmp(a->path, b->path, a->path_length);
}

struct opd_files *opd_files_new(bool is_live, const struct opd_import_origin *origin)
{
	struct opd_files *files = g_new(struct opd_files, 1);

	files->is_live = is_live;
	files->origin = origin;
	files->images = g_hash_table_new_full(hash_key, are_equal_keys, g_free,
					      (GDestroyNotify)g_ptr_array_unref);
	files->pinning = g_ptr_array_new_with_free_func((GDestroyNotify)opd_image_unref);
	files->members = opd_members_new();
	return files;
}

void opd_files_free(struct opd_files *files)
{
	g_hash_table_unref(files->images);
	g_ptr_array_unref(files->pinning);
	opd_members_free(files->members);
	g_free(files);
}

static gboolean drop_unused(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
	GPtrArray *images = value;

	for (guint i = images->len; i--;) {
		if (((struct opd_image *)images->pdata[i])->references == 1)
			g_ptr_array_remove_index(images, i);
	}
	return !images->len;
}

void opd_files_let_go(struct opd_files *files, opd_image_handler *last_chance, void *data)
{
	for (guint i = files->pinning->len; i--;) {
		struct opd_image *image = files->pinning->pdata[i];

		if (image->users)
			continue;
		last_chance(data, image);
		opd_image_let_go(image);
		g_ptr_array_remove_index_fast(files->pinning, i);
	}
}

void opd_files_sweep(struct opd_files *files)
{
	g_hash_table_foreach_remove(files->images, drop_unused, NULL);
	opd_members_sweep(files->members);
}

bool opd_is_anonymous(const char *path)
{
	static const char *const unbacked[] = { "//",	 "/dev/zero", "/anon_hugepage", "/SYSV",
						"[anon", "[heap",     "[stack" };

	for (size_t i = 0; i < G_N_ELEMENTS(unbacked); i++) {
		if (g_str_has_prefix(path, unbacked[i]))
			return true;
	}
	return !*path;
}

/* What is neither a file nor the vDSO is a page of the kernel's, such as [vsyscall]. */
static enum op_image_kind kind_of(const char *path)
{
	if (*path == '/')
		return OP_IMAGE_FILE;
	return g_str_equal(path, OPD_VDSO) ? OP_IMAGE_VDSO : OP_IMAGE_ANONYMOUS;
}

bool opd_is_deleted(const char *path)
{
	return g_str_has_suffix(path, DELETED);
}

static size_t path_length(const char *text)
{
	return strlen(text) - (opd_is_deleted(text) ? strlen(DELETED) : 0);
}

static struct key key_of(const struct opd_record *record)
{
	struct key key = { .path = record->text, .path_length = path_length(record->text) };

	if (kind_of(record->text) == OP_IMAGE_FILE)
		key.file = record->mapped;
	key.is_native_vdso =
		kind_of(record->text) == OP_IMAGE_VDSO && record->mapped.start > UINT32_MAX;
	return key;
}

/*
 * Devices are not compared: containers that share a layer each show its files on their own. The
 * ctime shows a build that was copied over another with the same mtime.
 */
static bool has_status(const struct opd_image *image, const struct stat *status)
{
	return image->elf && image->opened.st_ino == status->st_ino &&
	       op_is_unwritten(&image->opened, status) &&
	       op_nanoseconds(image->opened.st_ctim) == op_nanoseconds(status->st_ctim);
}

/*
 * Whether @image is as it was when opened, and with @at_path still at its path. One check answers
 * for all the mappings that were made before it, which saves a system call for most of them.
 */
static bool is_intact(const struct opd_files *files, struct opd_image *image, uint64_t mapped,
		      bool at_path)
{
	if (files->is_live && mapped && mapped < image->intact_at)
		return true;

	uint64_t now = op_now();
	struct stat status;

	if (at_path ? op_stat(image->path, &status) || !has_status(image, &status)
		    : opd_image_was_overwritten(image))
		return false;
	image->intact_at = now;
	return true;
}

static struct opd_image *find_by_status(const GPtrArray *known, const struct stat *status)
{
	OP_EACH(struct opd_image, image, known) {
		if (has_status(image, status))
			return image;
	}
	return NULL;
}

/* Returns the image in @known that @record maps, if that can be told without opening a file. */
static struct opd_image *recognise(const struct opd_files *files, const GPtrArray *known,
				   const struct opd_record *record)
{
	struct opd_image *image = known->len ? known->pdata[known->len - 1] : NULL;
	struct stat status;

	if (!image || image->is_scratch)
		return image;
	/* A container is opened for each mapping, which may be of another member. */
	if (!image->elf && !g_strcmp0(image->problem, OPD_NOT_ELF))
		return NULL;
	if (files->origin || image->description.kind != OP_IMAGE_FILE)
		return is_intact(files, image, record->time, false) ? image : NULL;
	/* A file that could not be opened through one process is tried again through the next. */
	if (!image->elf || image->is_let_go)
		return NULL;
	if (!image->build_id || !files->is_live)
		return is_intact(files, image, record->time, false) ? image : NULL;
	/* Distributions make their build ids from the contents, so the process need not be asked.
	 */
	if (image->is_distributed && is_intact(files, image, record->time, true))
		return image;

	g_autofree char *path = g_strdup_printf("/proc/%u/root%s", record->tid, image->path);

	image = op_stat(path, &status) && op_stat(image->path, &status)
			? NULL
			: find_by_status(known, &status);
	return image && !image->is_let_go ? image : NULL;
}

/*
 * Returns the image in @known that stands in for @unopened, or NULL. That is one which failed in
 * the same way, or the last to be at the path, unless that had left it when @record mapped it.
 */
static struct opd_image *find_substitute(const GPtrArray *known, const struct opd_image *unopened,
					 const struct opd_record *record, bool was_replaced)
{
	bool maps_deleted = opd_is_deleted(record->text);

	for (guint i = known->len; i--;) {
		struct opd_image *image = known->pdata[i];
		struct stat status;

		if (!image->elf) {
			if (!g_strcmp0(image->problem, unopened->problem) &&
			    !g_strcmp0(image->build_id, unopened->build_id))
				return image;
		} else if (!opd_image_was_overwritten(image) && !fstat(image->elf->fd, &status) &&
			   (status.st_nlink ? !was_replaced
					    : maps_deleted || opd_is_after_mapping(status.st_ctim,
										   record->time))) {
			return image;
		}
	}
	return NULL;
}

static GPtrArray *images_for(struct opd_files *files, const struct key *key)
{
	GPtrArray *images = g_hash_table_lookup(files->images, key);

	if (!images) {
		struct key *copy = g_malloc(sizeof(*key) + key->path_length);

		*copy = *key;
		copy->path = memcpy(copy + 1, key->path, key->path_length);
		images = g_ptr_array_new_with_free_func((GDestroyNotify)opd_image_unref);
		g_hash_table_insert(files->images, copy, images);
	}
	return images;
}

/* Makes @image, whose file has just been opened, the newest in @known, or else its like there. */
static struct opd_image *admit(struct opd_files *files, GPtrArray *known, struct opd_image *image)
{
	struct opd_image *same = find_by_status(known, &image->opened);

	if (same && !same->is_let_go)
		return same;
	if (same) {
		opd_image_take_back(same, image->elf->fd);
		image = same;
	}
	opd_image_ref(image);
	g_ptr_array_remove(known, image);
	g_ptr_array_add(known, image);
	if (files->is_live && image->description.kind == OP_IMAGE_FILE &&
	    opd_pins_mount(image->elf->fd))
		g_ptr_array_add(files->pinning, opd_image_ref(image));
	return image;
}

/* If the file is no ELF file, @other may get its descriptor. */
static struct opd_image *find_file(struct opd_files *files, const struct opd_record *record,
				   uint32_t parent, int *other)
{
	const struct opd_mapped *mapped = &record->mapped;
	enum op_image_kind kind = kind_of(record->text);
	struct key key = key_of(record);
	GPtrArray *known = images_for(files, &key);
	struct opd_image *found = recognise(files, known, record);

	if (found)
		return found;

	g_autofree char *path = g_strndup(key.path, key.path_length);
	OP_AUTO(opd_image) image = opd_image_new(kind, path);
	bool was_replaced = false;

	if (mapped->build_id_size)
		image->build_id = op_hex(mapped->build_id, mapped->build_id_size);
	if (files->origin && kind != OP_IMAGE_ANONYMOUS)
		opd_search_imported(files->origin, image, record, other);
	else if (kind == OP_IMAGE_FILE)
		was_replaced = opd_search_file(image, record, files->is_live, parent, other);
	else if (kind == OP_IMAGE_VDSO && files->is_live)
		opd_search_vdso(image, record);
	if (image->elf)
		return admit(files, known, image);
	found = find_substitute(known, image, record, was_replaced);
	if (found)
		return found;
	g_ptr_array_add(known, opd_image_ref(image));
	return known->pdata[known->len - 1];
}

struct opd_image *opd_files_find_whole(struct opd_files *files, const struct opd_record *record,
				       uint32_t parent)
{
	OP_AUTO_FD other = -1;

	return find_file(files, record, parent, &other);
}

static bool maps_own_code(const struct opd_image *image, const struct opd_mapped *mapped)
{
	for (size_t i = 0; i < image->description.segment_count; i++) {
		const struct op_load_segment *code = &image->description.segments[i];

		if (op_ranges_overlap(code->offset, code->size, mapped->offset, mapped->size))
			return true;
	}
	return false;
}

/*
 * A runtime that never has its code writable and executable at one address maps a file twice, and
 * so shares it. A loader never does, which tells the two apart even when the file is out of reach.
 */
struct opd_image *opd_files_find(struct opd_files *files, const struct opd_record *record,
				 uint32_t parent)
{
	const struct opd_mapped *mapped = &record->mapped;
	OP_AUTO_FD other = -1;
	struct opd_image *image = find_file(files, record, parent, &other), *member = NULL;
	int container = image->elf && !image->is_let_go ? image->elf->fd : other;

	if (image->description.kind != OP_IMAGE_FILE || maps_own_code(image, mapped))
		return image;
	if (container >= 0 && !(mapped->is_shared && opd_is_deleted(record->text)))
		member = opd_members_find(files->members, image, container, mapped);
	if (!member && !image->elf && !image->build_id)
		image->is_scratch |= mapped->is_shared ||
				     (other >= 0 && g_str_has_prefix(image->path, "/memfd:"));
	return member ? member : image;
}
