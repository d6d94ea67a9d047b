/*
 * A program that is built without unwind tables has its rules in .debug_frame, which goes with the
 * debug data when the program is stripped. Finding that file may take a checksum of gigabytes, and
 * the section has to be unpacked and indexed, so a thread does it.
 *
 * The samples of a short recording are all walked in one batch, and would miss rules that came only
 * a moment later. So the walker waits for each request, but has an allowance of time for it, which
 * grows back slowly. While it goes on without the rules, it derives them or marks the stack as cut.
 */

#include "daemon/unwind/debug_frames.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "libop/elf/dwarf.h"
#include "libop/files.h"
#include "libop/privilege/failures.h"

#define LONGEST_WAIT (OP_SECOND / 4)
#define TIME_PER_WAIT 20 /* In the long run, it waits for one part in so many of the time. */

struct opd_debug_reader {
	GThreadPool *pool; /* NULL until the first request. */
	bool is_patient;
	uint64_t spent_until; /* When all the waiting so far will have been made up for. */
};

struct opd_debug_frame {
	int fd; /* The program. */
	char *path, *root, **directories;
	atomic_bool is_unwanted;
	sem_t finished;

	/* The thread writes these before it sets @rules. */
	struct op_elf *file; /* Its descriptor is closed, so that it keeps no mount busy. */
	Dwarf *dwarf;
	Dwarf_CFI *_Atomic rules;
};

bool opd_has_debug_frame(const struct op_elf *file)
{
	return op_elf_section(file, ".debug_frame", NULL) ||
	       op_elf_section(file, ".zdebug_frame", NULL);
}

static void clear_frame(void *pointer)
{
	struct opd_debug_frame *frame = pointer;

	dwarf_end(frame->dwarf);
	g_clear_pointer(&frame->file, op_elf_close);
	sem_destroy(&frame->finished);
	g_strfreev(frame->directories);
	g_free(frame->root);
	g_free(frame->path);
}

void opd_debug_frame_release(struct opd_debug_frame *frame)
{
	frame->is_unwanted = true;
	g_atomic_rc_box_release_full(frame, clear_frame);
}

/* Most debug files have no rules, and are passed over before their checksum is taken. */
static struct op_elf *open_with_rules(G_GNUC_UNUSED void *data, const char *path)
{
	OP_AUTO(op_elf) file = op_elf_open(path, OP_ELF_READ, NULL);

	return file && opd_has_debug_frame(file) ? g_steal_pointer(&file) : NULL;
}

static struct op_elf *find_file(struct opd_debug_frame *frame)
{
	OP_AUTO(op_elf) program =
		op_elf_adopt(g_steal_fd(&frame->fd), frame->path, OP_ELF_READ, NULL);
	struct op_debug_search search = {
		.path = frame->path,
		.directories = (const char *const *)frame->directories,
		.open = open_with_rules,
	};

	if (!program || frame->is_unwanted)
		return NULL;

	struct op_elf *file = op_find_debug_file(program, &search, NULL);

	search.root = frame->root;
	return file || !search.root ? file : op_find_debug_file(program, &search, NULL);
}

static void read_frame(void *job, G_GNUC_UNUSED void *data)
{
	struct opd_debug_frame *frame = job;
	OP_PARSING_FILE(frame->fd);

	frame->file = find_file(frame);
	if (frame->file) {
		frame->dwarf = op_elf_open_debug_frame(frame->file);
		elf_cntl(frame->file->elf, ELF_C_FDDONE);
		op_close(&frame->file->fd);
	}

	Dwarf_CFI *rules = frame->dwarf ? dwarf_getcfi(frame->dwarf) : NULL;
	Dwarf_Frame *none = NULL;

	/* libdw indexes the entries as far as it has to look, so this has it index them all. */
	if (rules && !dwarf_cfi_addrframe(rules, UINT64_MAX, &none))
		free(none);
	frame->rules = rules;
	sem_post(&frame->finished);
	g_atomic_rc_box_release_full(frame, clear_frame);
}

struct opd_debug_reader *opd_debug_reader_new(bool is_patient)
{
	struct opd_debug_reader *reader = g_new0(struct opd_debug_reader, 1);

	reader->is_patient = is_patient;
	return reader;
}

void opd_debug_reader_free(struct opd_debug_reader *reader)
{
	if (reader->pool)
		g_thread_pool_free(reader->pool, FALSE, TRUE);
	g_free(reader);
}

static void wait_briefly(struct opd_debug_reader *reader, struct opd_debug_frame *frame)
{
	uint64_t start = op_now(), owed = op_sub_saturating(reader->spent_until, start);
	uint64_t limit = start + op_sub_saturating(LONGEST_WAIT, owed / TIME_PER_WAIT);
	struct timespec deadline = { .tv_sec = (time_t)(limit / OP_SECOND),
				     .tv_nsec = (long)(limit % OP_SECOND) };

	TEMP_FAILURE_RETRY(sem_clockwait(&frame->finished, CLOCK_MONOTONIC, &deadline));
	reader->spent_until = start + owed + (MIN(op_now(), limit) - start) * TIME_PER_WAIT;
}

struct opd_debug_frame *opd_request_debug_frame(struct opd_debug_reader *reader,
						const struct op_elf *program,
						const struct op_debug_search *search)
{
	struct opd_debug_frame *frame = g_atomic_rc_box_new0(struct opd_debug_frame);

	sem_init(&frame->finished, 0, 0);
	frame->fd = fcntl(program->fd, F_DUPFD_CLOEXEC, 0);
	if (frame->fd < 0)
		return frame;
	frame->path = g_strdup(search->path);
	frame->root = g_strdup(search->root);
	frame->directories = g_strdupv((char **)search->directories);
	if (!reader->pool)
		reader->pool = g_thread_pool_new(read_frame, NULL, 1, TRUE, NULL);
	g_thread_pool_push(reader->pool, g_atomic_rc_box_acquire(frame), NULL);
	if (reader->is_patient)
		TEMP_FAILURE_RETRY(sem_wait(&frame->finished));
	else
		wait_briefly(reader, frame);
	return frame;
}

Dwarf_CFI *opd_debug_frame_rules(const struct opd_debug_frame *frame)
{
	return frame->rules;
}
