/*
 * No record of the kernel's has the arguments of a process, so they are read from /proc while it
 * lives. Such a read can block for as long as the process holds the lock on its memory, so it has a
 * thread of its own. That hears of each fork and exec straight from the thread that empties the
 * rings, since the collector may be behind by more than a compiler's whole life.
 *
 * A process is read at once, and again after pauses that double. The early readings wait for an
 * exec to lay the arguments out, and the later ones find a title. Only a reading that differs from
 * the one before is passed on. Whose reading it is, the collector decides (collect/process_log.c).
 */

#include "daemon/source/arguments.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <xxhash.h>

#include "daemon/source/sources.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/threads.h"
#include "libop/secrets.h"

#define LONGEST_COMMAND (64 << 10)
/* Once a recording has this much text, only the start of each command is kept. */
#define MOST_TEXT (256 << 20)
#define LONGEST_LATE_COMMAND 256
#define MOST_NEWS 65536
#define MOST_QUEUED_BYTES (16 << 20)
#define FIRST_PAUSE (OP_MILLISECOND / 2)
#define FIRST_PAUSE_FOR_TITLE (10 * OP_MILLISECOND)
#define LONGEST_PAUSE (4 * OP_SECOND)

/* What the two threads share. Each has a reference, since a blocked reader is not waited for. */
struct mailbox {
	GAsyncQueue *news; /* The pids that have begun a program. */
	sem_t bell;
	GAsyncQueue *readings;
	atomic_size_t queued_bytes;
	atomic_bool is_closed;
};

struct reading {
	struct opd_record record; /* It has no text yet. */
	size_t size;
	char bytes[];
};

struct watch {
	uint64_t due; /* It comes first, as the key that watches are sorted by. */
	uint32_t pid;
	uint64_t pause;
	uint64_t hash; /* Of the last reading that was passed on. */
};

struct reader {
	struct mailbox *mailbox;
	GSequence *watches;
	GHashTable *places; /* The GSequenceIter of each pid's watch. */
	struct reading *scratch;
};

struct arguments_source {
	struct opd_source source;
	struct mailbox *mailbox;
	uint64_t started;
	size_t text_bytes;
};

static void clear_mailbox(void *pointer)
{
	struct mailbox *mailbox = pointer;

	g_async_queue_unref(mailbox->news);
	g_async_queue_unref(mailbox->readings);
	sem_destroy(&mailbox->bell);
}

static int open_process_file(uint32_t pid, const char *name)
{
	char path[sizeof("/proc/4294967295/cmdline")];

	g_snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return op_open(AT_FDCWD, path, 0);
}

/*
 * Returns false if the process is gone. An open file stays with its process, so the reading begins
 * only after the opening: a process that was alive then had not given up its pid.
 */
static bool read_process(uint32_t pid, struct reading *reading)
{
	OP_AUTO_FD names = open_process_file(pid, "comm");
	OP_AUTO_FD words = names < 0 ? -1 : open_process_file(pid, "cmdline");
	struct opd_record *record = &reading->record;

	if (words < 0)
		return false;
	*record = (struct opd_record){
		.type = OPD_ARGUMENTS, .pid = pid, .tid = pid, .arguments.read_start = op_now()
	};

	ssize_t length = read(names, record->arguments.name, sizeof(record->arguments.name));
	ssize_t size = length > 0 ? read(words, reading->bytes, LONGEST_COMMAND + 1) : -1;

	if (size < 0)
		return false;
	record->time = op_now();
	record->arguments.name[length - 1] = '\0'; /* It is a newline. */
	reading->size = (size_t)size;
	return true;
}

static int compare_watches(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
	return op_compare_keys(a, b);
}

static void drop_watch(struct reader *reader, uint32_t pid)
{
	GSequenceIter *place = g_hash_table_lookup(reader->places, GUINT_TO_POINTER(pid));

	if (g_hash_table_remove(reader->places, GUINT_TO_POINTER(pid)))
		g_sequence_remove(place);
}

/* A new watch is due before all others. */
static void begin_watch(struct reader *reader, uint32_t pid)
{
	struct watch watch = { .pid = pid, .pause = FIRST_PAUSE };

	drop_watch(reader, pid);
	g_hash_table_insert(reader->places, GUINT_TO_POINTER(pid),
			    g_sequence_insert_sorted(reader->watches,
						     g_memdup2(&watch, sizeof(watch)),
						     compare_watches, NULL));
}

static void pass_on(struct reader *reader, struct watch *watch)
{
	const struct reading *reading = reader->scratch;
	size_t size = sizeof(*reading) + reading->size;
	uint64_t hash = XXH3_64bits_withSeed(reading->bytes, reading->size,
					     g_str_hash(reading->record.arguments.name));

	if (hash == watch->hash || reader->mailbox->queued_bytes > MOST_QUEUED_BYTES)
		return;
	watch->hash = hash;
	reader->mailbox->queued_bytes += size;
	g_async_queue_push(reader->mailbox->readings, g_memdup2(reading, size));
}

static void look(struct reader *reader, GSequenceIter *place)
{
	struct watch *watch = g_sequence_get(place);

	/* A process has no arguments in the middle of an exec, and for good as a zombie. */
	if (!read_process(watch->pid, reader->scratch) ||
	    (!reader->scratch->size && watch->pause == LONGEST_PAUSE)) {
		drop_watch(reader, watch->pid);
		return;
	}
	if (reader->scratch->size) {
		pass_on(reader, watch);
		watch->pause = MAX(watch->pause, FIRST_PAUSE_FOR_TITLE);
	}
	watch->due = op_now() + watch->pause;
	watch->pause = MIN(2 * watch->pause, LONGEST_PAUSE);
	g_sequence_sort_changed(place, compare_watches, NULL);
}

static void wait_until(struct mailbox *mailbox, uint64_t time)
{
	struct timespec deadline = { .tv_sec = (time_t)(time / OP_SECOND),
				     .tv_nsec = (long)(time % OP_SECOND) };

	sem_clockwait(&mailbox->bell, CLOCK_MONOTONIC, &deadline);
}

static void *run(void *mailbox)
{
	g_autoptr(GSequence) watches = g_sequence_new(g_free);
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	g_autofree struct reading *scratch = g_malloc(sizeof(*scratch) + LONGEST_COMMAND + 1);
	struct reader reader = {
		.mailbox = mailbox, .watches = watches, .places = places, .scratch = scratch
	};

	/* A build keeps all CPUs busy, and its processes do not wait to be read. */
	op_hurry_thread();
	while (!reader.mailbox->is_closed) {
		for (void *pid; (pid = g_async_queue_try_pop(reader.mailbox->news));)
			begin_watch(&reader, GPOINTER_TO_UINT(pid));

		GSequenceIter *first = g_sequence_get_begin_iter(watches);
		uint64_t due = g_sequence_iter_is_end(first)
				       ? op_now() + LONGEST_PAUSE
				       : ((const struct watch *)g_sequence_get(first))->due;

		if (due <= op_now())
			look(&reader, first);
		else
			wait_until(mailbox, due);
	}
	g_atomic_rc_box_release_full(mailbox, clear_mailbox);
	return NULL;
}

char *opd_describe_arguments(struct opd_record *record, const char *bytes, size_t size, size_t most)
{
	size_t first = strnlen(bytes, size), used = size;

	/* A title is padded to the length of the arguments that it has replaced. */
	while (used && (!bytes[used - 1] || bytes[used - 1] == ' '))
		used--;
	record->arguments.is_one_string = used <= first;
	record->arguments.is_cut = used > most || size > LONGEST_COMMAND;
	if (!first || first >= most)
		return NULL;
	if (record->arguments.is_one_string) {
		g_autofree char *title = g_strndup(bytes, used);

		return (char *)(record->text = op_mask_title(title));
	}

	g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);

	/* Half a word may hold a secret and lack what would show it to be one. */
	for (size_t at = 0, length; at < size; at += length + 1) {
		length = strnlen(bytes + at, size - at);
		if (at + length > most)
			break;
		g_ptr_array_add(words, g_strndup(bytes + at, length));
	}
	g_ptr_array_add(words, NULL);
	return (char *)(record->text = op_describe_command((const char *const *)words->pdata));
}

static struct arguments_source *arguments_source_of(struct opd_source *source)
{
	return (struct arguments_source *)source;
}

static void foresee(struct opd_source *source, const struct opd_record *record)
{
	struct mailbox *mailbox = arguments_source_of(source)->mailbox;
	bool is_new = record->type == OPD_EXEC ||
		      (record->type == OPD_FORK && record->pid != record->parent.pid);

	if (!is_new || !record->pid || g_async_queue_length(mailbox->news) >= MOST_NEWS)
		return;
	g_async_queue_push(mailbox->news, GUINT_TO_POINTER(record->pid));
	sem_post(&mailbox->bell);
}

static void start(struct opd_source *source)
{
	arguments_source_of(source)->started = op_now();
}

/* The command runs before the sources start, and its first records may have left their rings. */
static void observe(struct opd_source *source, const struct opd_record *record)
{
	if (record->time < arguments_source_of(source)->started)
		foresee(source, record);
}

static void emit_readings(struct opd_source *source, G_GNUC_UNUSED uint64_t horizon)
{
	struct arguments_source *arguments = arguments_source_of(source);
	struct mailbox *mailbox = arguments->mailbox;

	/* The reader may be faster than this loop, which therefore ends with what is there now. */
	for (int left = g_async_queue_length(mailbox->readings); left > 0; left--) {
		g_autofree struct reading *reading = g_async_queue_try_pop(mailbox->readings);
		g_autofree char *text = opd_describe_arguments(
			&reading->record, reading->bytes, reading->size,
			arguments->text_bytes < MOST_TEXT ? LONGEST_COMMAND : LONGEST_LATE_COMMAND);

		mailbox->queued_bytes -= sizeof(*reading) + reading->size;
		if (!text)
			continue;
		arguments->text_bytes += strlen(text);
		opd_source_emit(source, opd_record_copy(&reading->record));
	}
}

static void free_source(struct opd_source *source)
{
	struct mailbox *mailbox = arguments_source_of(source)->mailbox;

	mailbox->is_closed = true;
	sem_post(&mailbox->bell);
	g_atomic_rc_box_release_full(mailbox, clear_mailbox);
	g_free(source);
}

struct opd_source *opd_arguments_source_new(void)
{
	static const struct opd_source_ops ops = {
		.free = free_source,
		.start = start,
		.foresee = foresee,
		.observe = observe,
		.before_advance = emit_readings,
	};
	struct arguments_source *arguments = g_new0(struct arguments_source, 1);
	struct mailbox *mailbox = g_atomic_rc_box_new0(struct mailbox);

	mailbox->news = g_async_queue_new();
	mailbox->readings = g_async_queue_new_full(g_free);
	sem_init(&mailbox->bell, 0, 0);
	arguments->source.ops = &ops;
	arguments->mailbox = mailbox;
	g_thread_unref(g_thread_new("arguments", run, g_atomic_rc_box_acquire(mailbox)));
	return &arguments->source;
}
