/*
 * Each file that is offered becomes a job with its own descriptor. A job passes through three
 * stages, and skips what is known from an earlier job for a file with the same stamp:
 *
 *     names     read the symbols into a table, which serves from then on without the file
 *     hashes    hash the file, or recall its hashes from an earlier recording
 *     copies    put into the store what it lacks
 *
 * Each stage has its own threads, so the hash or copy of a huge file holds up no other file's
 * names. Results go into the file's findings, where the collector picks them up when it next
 * flushes.
 *
 * The source of a script has no names to read, and is otherwise treated alike.
 *
 * A file that keeps a mount busy gets a deadline when its last process ends. Its names are always
 * read to the end, but a hash or copy that is unfinished by the deadline is broken off. Such a job
 * is taken up again if the file is sampled again, or when the recording is dumped or ends.
 */

#include "daemon/collect/examiner.h"

#include <fcntl.h>
#include <malloc.h>

#include "daemon/language/scripts.h"
#include "daemon/tasks/descriptors.h"
#include "libop/elf/debug_file.h"
#include "libop/elf/identity.h"
#include "libop/privilege/failures.h"
#include "libop/store/fields.h"
#include "libop/store/kept.h"
#include "libop/store/known_hashes.h"

#define MOST_NOTES 8
#define MOST_REMEMBERED 1024
#define REMEMBERED_NS (600 * OP_SECOND)
#define LARGE_FILE (4 << 20) /* A smaller one is hashed in less than a millisecond. */
#define LONGEST_WAIT_FOR_HELPER_US (5 * G_TIME_SPAN_SECOND)

enum stage {
	NAMES,
	HASHES,
	COPIES,
	STAGES,
};

struct opd_examiner {
	struct opd_image_copier copier;
	bool has_programs;
	GHashTable *findings; /* Those of the files that were offered lately, by stamp. */
	GThreadPool *pools[STAGES];

	GMutex lock; /* It guards the fields below, and those of a job that say so. */
	GCond job_done;
	GHashTable *jobs;    /* The unfinished jobs, by their findings. */
	GHashTable *put_off; /* The jobs that were broken off, by their findings. */
	struct op_notes *notes;
};

struct job {
	struct opd_examiner *examiner;
	struct opd_findings *findings;
	struct op_image image;
	GStringChunk *strings;
	struct stat status; /* The file is the one that ran for as long as it is unwritten since. */
	const char *root, *const *folders;
	const char *container_path; /* The file that it is a member of, or NULL. */
	uint64_t container_stamp;
	uint64_t offered;
	bool wants_copy;

	/* These are guarded by the lock, unless the job is running. */
	enum stage stage;
	bool is_running;
	int fd; /* -1 once the job has been broken off. */
};

static void free_job(void *pointer)
{
	struct job *job = pointer;

	op_close(&job->fd);
	opd_findings_unref(job->findings);
	g_string_chunk_free(job->strings);
	g_free(job);
}

/* The caller holds the lock. */
static void note_not_kept(const struct job *job, const char *lost, const char *reason)
{
	if (op_notes_count(job->examiner->notes) < MOST_NOTES)
		op_note(job->examiner->notes, OP_NOTE_IMAGE_NOT_KEPT,
			"%s is not kept (%s), so its %s are lost if it changes", job->image.path,
			reason, lost);
}

static void report(const struct job *job, const char *lost, const char *reason)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&job->examiner->lock);

	note_not_kept(job, lost, reason);
}

static bool is_overdue(const struct job *job)
{
	uint64_t deadline = job->findings->deadline;

	return deadline && op_now() > deadline;
}

/* Is asked during a long job, and so also sees to the deadlines of the jobs that wait behind it. */
static bool may_go_on(void *data)
{
	const struct job *running = data;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&running->examiner->lock);
	GHashTableIter each;
	void *value;

	for (g_hash_table_iter_init(&each, running->examiner->jobs);
	     g_hash_table_iter_next(&each, NULL, &value);) {
		struct job *job = value;

		if (!job->is_running && job->stage != NAMES && is_overdue(job))
			op_close(&job->fd);
	}
	return !is_overdue(running);
}

/* Opens the file at @path if it still has @stamp, or returns -1. */
static int reopen(const char *path, uint64_t stamp)
{
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, NULL);
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && op_file_stamp(&status) == stamp ? g_steal_fd(&fd)
										 : -1;
}

static struct op_elf *open_file(const struct job *job)
{
	int fd = fcntl(job->fd, F_DUPFD_CLOEXEC, 0);
	struct op_elf *file = fd < 0 ? NULL : op_elf_adopt(fd, job->image.path, OP_ELF_READ, NULL);

	/* The file may well be deleted, linked or moved meanwhile, which is no change to it. */
	if (file)
		file->opened.st_ctim.tv_sec = 0;
	return file;
}

/* Whether what has been read from @file so far is from the build that ran. */
static bool is_intact(const struct job *job, const struct op_elf *file)
{
	struct stat status;

	return !fstat(file->fd, &status) && op_is_unwritten(&job->status, &status) &&
	       !g_strcmp0(file->build_id, job->image.build_id);
}

static struct op_elf *find_debug_file(const struct job *job, const struct op_elf *file)
{
	struct op_debug_search search = { .path = job->image.path, .directories = job->folders };

	if (op_elf_section(file, ".debug_info", NULL))
		return NULL;

	struct op_elf *debug = op_find_debug_file(file, &search, NULL);

	search.root = job->root;
	return debug || !search.root ? debug : op_find_debug_file(file, &search, NULL);
}

/* Whether the file is a copy in memory of something that all readers of the store can get at. */
static bool is_public_copy(const struct job *job)
{
	OP_AUTO_FD container =
		job->container_path ? reopen(job->container_path, job->container_stamp) : -1;

	return job->image.kind == OP_IMAGE_VDSO ||
	       (container >= 0 && op_kept_may_show(job->examiner->copier.store, container));
}

static void read_names(struct job *job)
{
	const struct op_store *store = job->examiner->copier.store;
	struct opd_findings *findings = job->findings;
	OP_AUTO(op_elf) file = open_file(job);
	OP_AUTO(op_elf) debug = file ? find_debug_file(job, file) : NULL;
	struct stat status;

	if (!file)
		return;
	findings->names = opd_name_table_read(&job->image, file, debug, store->images);
	if (!is_intact(job, file))
		g_clear_pointer(&findings->names, opd_name_table_free);
	findings->may_show_names =
		store->is_private || ((is_public_copy(job) || op_kept_may_show(store, file->fd)) &&
				      (!debug || op_kept_may_show(store, debug->fd)));
	if (debug && !fstat(debug->fd, &status)) {
		findings->debug_path = g_strdup(debug->path);
		findings->debug_stamp = op_file_stamp(&status);
	}
}

GMutexLocker *opd_hold_up_large_files(void)
{
	static GMutex turn;

	return g_mutex_locker_new(&turn);
}

static struct {
	GMutex lock;
	GCond changed;
	bool is_awaited;
} helper;

void opd_set_helper_running(bool is_running)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&helper.lock);

	helper.is_awaited = is_running;
	g_cond_broadcast(&helper.changed);
}

/* A helper that has outlasted one wait holds up no further file. */
static void wait_for_helper(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&helper.lock);
	gint64 deadline = g_get_monotonic_time() + LONGEST_WAIT_FOR_HELPER_US;

	while (helper.is_awaited && g_cond_wait_until(&helper.changed, &helper.lock, deadline))
		continue;
	helper.is_awaited = false;
}

static void run_names(struct job *job)
{
	if (job->findings->has_names)
		return;

	g_autoptr(GMutexLocker) turn =
		job->image.size >= LARGE_FILE ? opd_hold_up_large_files() : NULL;

	if (turn)
		wait_for_helper();
	read_names(job);
	job->findings->has_names = true;
	if (!job->findings->names)
		report(job, "symbols", "it was overwritten first");
	/* A thread's arena would otherwise keep the megabytes that the symbols took. */
	if (job->image.size >= LARGE_FILE)
		malloc_trim(0);
}

static bool hash_file(struct job *job, struct op_hashes *hashes)
{
	struct op_permit permit = { .may_go_on = may_go_on, .data = job };
	OP_AUTO(op_elf) file = open_file(job);

	if (file && op_hash_file(file->fd, hashes, &permit) && op_hash_code(file, hashes, &permit))
		return is_intact(job, file);
	if (is_overdue(job))
		op_close(&job->fd);
	return false;
}

static void run_hashes(struct job *job)
{
	const struct op_store *store = job->examiner->copier.store;
	struct opd_findings *findings = job->findings;
	bool is_large = job->image.size >= LARGE_FILE;

	if (findings->has_hashes || !findings->names)
		return;
	if (is_large && op_recall_hashes(store, findings->stamp, &findings->hashes)) {
		findings->has_hashes = true;
	} else if (hash_file(job, &findings->hashes)) {
		findings->has_hashes = true;
		if (is_large)
			op_remember_hashes(store, findings->stamp, &findings->hashes);
	}
}

static void run_copies(struct job *job)
{
	const struct opd_image_copier *copier = &job->examiner->copier;
	struct opd_findings *findings = job->findings;
	g_autoptr(GError) names_error = NULL, error = NULL;

	if (findings->has_hashes)
		op_image_set_hashes(&job->image, &findings->hashes);
	if (findings->names && !findings->may_show_names &&
	    !opd_keep_private_names(copier->store, &job->image, findings, &names_error))
		report(job, "symbols", names_error->message);
	if (!job->wants_copy || !findings->names || job->fd < 0)
		return;

	OP_AUTO(op_elf) file = findings->has_hashes ? open_file(job) : NULL;
	struct opd_copy copy = {
		.image = &job->image,
		.file = file,
		.status = &job->status,
		.is_public = is_public_copy(job),
		.findings = findings,
		.permit = &(struct op_permit){ .may_go_on = may_go_on, .data = job },
	};

	if (file && opd_keep_copy(copier, &copy, &error))
		return;
	if (is_overdue(job))
		op_close(&job->fd);
	else
		report(job, "lines and code", error ? error->message : "it was overwritten first");
}

static void run_script_stage(struct job *job)
{
	struct opd_findings *findings = job->findings;
	struct opd_copy copy = { .image = &job->image,
				 .status = &job->status,
				 .findings = findings };
	g_autoptr(GError) error = NULL;

	findings->has_names = true;
	if (job->stage == HASHES && !findings->has_hashes)
		findings->has_hashes = op_hash_file(job->fd, &findings->hashes, NULL) &&
				       !op_has_changed(job->fd, &job->status);
	if (job->stage != COPIES || !job->wants_copy || !findings->has_hashes)
		return;
	op_image_set_hashes(&job->image, &findings->hashes);
	if (!opd_keep_script(&job->examiner->copier, &copy, job->fd, &error))
		report(job, "lines", error->message);
}

static void run_stage(void *job_pointer, void *examiner_pointer)
{
	static void (*const runners[STAGES])(struct job * job) = {
		[NAMES] = run_names,
		[HASHES] = run_hashes,
		[COPIES] = run_copies,
	};
	struct opd_examiner *examiner = examiner_pointer;
	struct job *job = job_pointer;
	OP_PARSING(&job->status);

	g_mutex_lock(&examiner->lock);
	job->is_running = true;
	g_mutex_unlock(&examiner->lock);
	(job->image.kind == OP_IMAGE_SCRIPT ? run_script_stage : runners[job->stage])(job);
	if (job->stage == HASHES)
		job->findings->is_awaited = false;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	job->is_running = false;
	if (++job->stage < STAGES) {
		g_thread_pool_push(examiner->pools[job->stage], job, NULL);
		return;
	}
	g_hash_table_remove(examiner->jobs, job->findings);
	job->findings->is_put_off = job->fd < 0 && (job->wants_copy || !job->findings->has_hashes);
	if (job->findings->is_put_off)
		g_hash_table_replace(examiner->put_off, job->findings, job);
	else
		free_job(job);
	g_cond_signal(&examiner->job_done);
}

struct opd_examiner *opd_examiner_new(struct opd_image_copier copier)
{
	struct opd_examiner *examiner = g_new0(struct opd_examiner, 1);

	examiner->copier = copier;
	examiner->findings = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
						   (GDestroyNotify)opd_findings_unref);
	examiner->jobs = g_hash_table_new(NULL, NULL);
	examiner->put_off = g_hash_table_new_full(NULL, NULL, NULL, free_job);
	examiner->notes = op_notes_new();
	/* Only one table of symbols is in memory at a time, and the store takes one copy at a time.
	 */
	for (enum stage stage = 0; stage < STAGES; stage++)
		examiner->pools[stage] =
			g_thread_pool_new(run_stage, examiner, stage == HASHES ? 2 : 1, TRUE, NULL);
	return examiner;
}

void opd_examiner_free(struct opd_examiner *examiner)
{
	for (enum stage stage = 0; stage < STAGES; stage++)
		g_thread_pool_free(examiner->pools[stage], FALSE, TRUE);
	g_hash_table_unref(examiner->put_off);
	g_hash_table_unref(examiner->jobs);
	g_hash_table_unref(examiner->findings);
	op_notes_free(examiner->notes);
	g_free(examiner);
}

/* The caller holds the lock. */
static void start_job(struct job *job)
{
	struct opd_findings *findings = job->findings;

	job->stage = findings->has_names || job->image.kind == OP_IMAGE_SCRIPT ? HASHES : NAMES;
	findings->is_awaited = !findings->has_hashes;
	g_hash_table_insert(job->examiner->jobs, findings, job);
	g_thread_pool_push(job->examiner->pools[job->stage], job, NULL);
}

/* Takes over @fd, the file of @image. */
static struct job *new_job(struct opd_examiner *examiner, struct opd_image *image, int fd)
{
	struct job *job = g_new(struct job, 1);

	*job = (struct job){
		.examiner = examiner,
		.findings = opd_findings_ref(image->findings),
		.image = *opd_image_describe(image),
		.strings = g_string_chunk_new(256),
		.status = image->opened,
		.folders = image->folders,
		.offered = op_now(),
		.wants_copy = opd_may_want_copy(&examiner->copier, image),
		.fd = fd,
	};
	op_image_own_text(&job->image, job->strings);
	job->container_stamp = image->member.container_stamp;
	if (image->member.container_path)
		job->container_path =
			g_string_chunk_insert(job->strings, image->member.container_path);
	if (image->root)
		job->root = g_string_chunk_insert(job->strings, image->root);
	/* A file that is still running under its build id has at most been touched. */
	if (image->users && job->image.build_id && !fstat(fd, &job->status))
		job->status.st_size = image->opened.st_size;
	return job;
}

static struct opd_findings *findings_for(struct opd_examiner *examiner, uint64_t stamp)
{
	struct opd_findings *findings = g_hash_table_lookup(examiner->findings, &stamp);

	if (!findings) {
		findings = opd_findings_new(stamp);
		g_hash_table_insert(examiner->findings, &findings->stamp, findings);
	}
	return findings;
}

/* Returns a descriptor of the file of @image, or -1. */
static int open_again(const struct opd_image *image)
{
	if (image->script.source)
		return opd_reopen_script(image);
	return image->is_let_go ? reopen(image->path, image->findings->stamp)
				: fcntl(image->elf->fd, F_DUPFD_CLOEXEC, 0);
}

bool opd_examiner_offer(struct opd_examiner *examiner, struct opd_image *image)
{
	if (!image->findings)
		image->findings =
			opd_findings_ref(findings_for(examiner, image->description.stamp));

	struct opd_findings *findings = image->findings;

	findings->last_wanted = op_now();
	if (image->is_let_go && findings->has_names)
		return true;

	OP_AUTO_FD fd = open_again(image);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	if (!image->is_let_go)
		findings->deadline = 0;
	if (g_hash_table_contains(examiner->jobs, findings))
		return true;
	if (g_hash_table_size(examiner->jobs) && (fd < 0 || !opd_leaves_spare_descriptors(fd)))
		return false;
	if (fd < 0)
		return true;
	if (image->is_let_go)
		findings->deadline = op_now() + OPD_PIN_GRACE;

	struct job *job = new_job(examiner, image, g_steal_fd(&fd));

	examiner->has_programs |= job->wants_copy && job->image.kind == OP_IMAGE_FILE;
	g_hash_table_remove(examiner->put_off, findings);
	start_job(job);
	return true;
}

void opd_examiner_offer_code(struct opd_examiner *examiner, const struct op_stored_code *code)
{
	examiner->has_programs |= code->line_count && examiner->copier.policy != OPD_KEEP_NONE;
}

bool opd_examiner_has_programs(const struct opd_examiner *examiner)
{
	return examiner->has_programs;
}

static void give_up(struct job *job)
{
	if (job->wants_copy)
		note_not_kept(job, "lines and code",
			      "it ran too briefly, on a mount that had to be left free");
	free_job(job);
}

static gboolean resume_job(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
	struct job *job = value;

	job->fd = reopen(job->image.path, job->findings->stamp);
	job->findings->deadline = 0;
	if (job->fd < 0)
		give_up(job);
	else
		start_job(job);
	return true;
}

void opd_examiner_resume(struct opd_examiner *examiner)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	g_hash_table_foreach_steal(examiner->put_off, resume_job, NULL);
}

static gboolean was_offered_by(G_GNUC_UNUSED void *key, void *job, void *time)
{
	return ((struct job *)job)->offered <= *(uint64_t *)time;
}

bool opd_examiner_is_busy(struct opd_examiner *examiner, uint64_t time)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	return g_hash_table_find(examiner->jobs, was_offered_by, &time);
}

void opd_examiner_wait(struct opd_examiner *examiner)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	while (g_hash_table_size(examiner->jobs) || g_hash_table_size(examiner->put_off)) {
		g_hash_table_foreach_steal(examiner->put_off, resume_job, NULL);
		if (g_hash_table_size(examiner->jobs))
			g_cond_wait(&examiner->job_done, &examiner->lock);
	}
}

static gboolean give_up_if_old(G_GNUC_UNUSED void *key, void *job, void *long_ago)
{
	if (!was_offered_by(NULL, job, long_ago))
		return false;
	give_up(job);
	return true;
}

static gboolean is_stale(G_GNUC_UNUSED void *key, void *findings, void *long_ago)
{
	return ((struct opd_findings *)findings)->last_wanted <= *(uint64_t *)long_ago;
}

void opd_examiner_sweep(struct opd_examiner *examiner)
{
	bool is_crowded = g_hash_table_size(examiner->findings) > MOST_REMEMBERED;
	uint64_t long_ago = op_sub_saturating(op_now(), is_crowded ? OP_SECOND : REMEMBERED_NS);

	g_hash_table_foreach_remove(examiner->findings, is_stale, &long_ago);

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	g_hash_table_foreach_steal(examiner->put_off, give_up_if_old, &long_ago);
}

void opd_examiner_take_notes(struct opd_examiner *examiner, struct op_notes *notes)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&examiner->lock);

	op_notes_extend(notes, examiner->notes);
	op_notes_clear(examiner->notes);
}
