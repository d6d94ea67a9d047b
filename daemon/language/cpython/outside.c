/*
 * Python's frames are on the heap, and most are gone a few microseconds after a sample. Whatever is
 * read later is what ran next, and after a short burst of work that is the function that sleeps. So
 * the readers of daemon/source/perf/prompt.c preempt the thread where it was sampled, and frames
 * count only if it shows no sign of having run since:
 *
 * 1. After they are read, its C stack still equals the sample's copy, from the stack pointer up to
 *    the eval loop. A thread that ran on and blocked has overwritten that.
 * 2. The loop's registers in the sample agree with the innermost frame, which frames.c checks. It
 *    asks less of a read that began at once on the sample's own CPU. On a busy machine other tasks
 *    may run before the reader does, so a late read can be as good, but has to prove it.
 *
 * There is no hurry with a blocked thread that is polled, or with one that waits in an allocation.
 * Their sources check that they stayed where they were.
 *
 * The program stands still meanwhile, so a usual read is just two system calls. The first gets the
 * thread's state and the pages that had its frames last time, and the second the heads of their
 * code objects and the C stack.
 */

#include "daemon/language/cpython/outside.h"

#include <sched.h>

#include "daemon/language/cpython/states.h"
#include "daemon/unwind/walker.h"

#define MOST_THREADS 4096
#define THREAD_MEMORY_NS (60 * OP_SECOND)
#define CODES_AT_ONCE (OPD_REMOTE_MOST_PARTS - 1)
#define LEARNT_CODES 251
/* Code that stays in use is noted again after this long, since it must be seen after a sample. */
#define RELEARN_NS (32 * OP_MILLISECOND)
#define LOOP_FRAME_BYTES 512
#define LARGEST_COMPARISON 16384
#define LATEST_READ_NS (100 * OP_MILLISECOND)
/* A read that cannot count still serves to learn code. */
#define NS_BETWEEN_USELESS_READS OP_MILLISECOND

struct thread {
	struct opd_cpython_thread known;
	uint64_t newest_sample;
	bool has_had_frames, has_had_none; /* What reads have found so far. */
};

struct opd_cpython_reader {
	struct opd_cpython_runtime runtime;
	struct opd_cpython_codes *codes;
	GHashTable *threads; /* By tid. */
	uint64_t last_read;
	uint64_t learnt[LEARNT_CODES]; /* Hashes of the codes that @codes were told of lately. */
};

struct opd_cpython_reader *opd_cpython_reader_new(const struct opd_cpython_layout *layout,
						  uint64_t runtime, struct opd_remote *memory,
						  struct opd_cpython_codes *codes)
{
	struct opd_cpython_reader *reader = g_new(struct opd_cpython_reader, 1);

	*reader = (struct opd_cpython_reader){
		.runtime = { .layout = layout, .memory = memory, .address = runtime },
		.codes = codes,
		.threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	return reader;
}

void opd_cpython_reader_free(struct opd_cpython_reader *reader)
{
	g_hash_table_unref(reader->threads);
	g_free(reader);
}

static gboolean is_stale(G_GNUC_UNUSED void *tid, void *thread, void *now)
{
	return op_sub_saturating(*(uint64_t *)now, ((struct thread *)thread)->newest_sample) >
	       THREAD_MEMORY_NS;
}

void opd_cpython_reader_sweep(struct opd_cpython_reader *reader)
{
	uint64_t now = op_now();

	g_hash_table_foreach_remove(reader->threads, is_stale, &now);
}

static struct thread *thread_of(struct opd_cpython_reader *reader, uint32_t tid)
{
	struct thread *thread = g_hash_table_lookup(reader->threads, GUINT_TO_POINTER(tid));

	if (thread)
		return thread;
	if (g_hash_table_size(reader->threads) == MOST_THREADS)
		g_hash_table_remove_all(reader->threads);
	thread = g_new0(struct thread, 1);
	thread->known.inner_tid = reader->runtime.memory->inner_tid(tid);
	g_hash_table_insert(reader->threads, GUINT_TO_POINTER(tid), thread);
	return thread;
}

/* Returns the index of the part at @address, or @count. */
static size_t find_part(const struct opd_remote_part *parts, size_t count, uint64_t address)
{
	size_t i = 0;

	while (i < count && parts[i].address != address)
		i++;
	return i;
}

/*
 * Stamps as many of the @count @frames as one call can, and returns their number. If that is all of
 * them, @last is read too, after their codes.
 */
static size_t stamp_some(const struct opd_cpython_runtime *runtime,
			 struct opd_cpython_raw_frame *frames, size_t count,
			 struct opd_remote_part *last)
{
	struct opd_cpython_head heads[CODES_AT_ONCE];
	struct opd_remote_part parts[CODES_AT_ONCE + 1];
	size_t size = opd_cpython_stamped_bytes(runtime->layout), codes = 0, done = 0;

	for (; done < count && codes < CODES_AT_ONCE; done++) {
		if (opd_cpython_is_entry_frame(&frames[done]) ||
		    find_part(parts, codes, frames[done].code) < codes)
			continue;
		parts[codes] = (struct opd_remote_part){ .address = frames[done].code,
							 .buffer = &heads[codes],
							 .size = size };
		codes++;
	}
	parts[codes] = *last;
	opd_remote_gather(runtime->memory, parts, codes + (done == count && last->size));
	*last = parts[codes];
	for (size_t i = 0; i < done; i++) {
		size_t part = find_part(parts, codes, frames[i].code);

		if (part < codes && parts[part].got == size)
			frames[i].stamp = opd_cpython_stamp_of(runtime->layout, &heads[part]);
	}
	return done;
}

/* Stamps the frames. Returns whether the first @size bytes of the C stack are still @sample's. */
static bool stamp_and_compare(const struct opd_cpython_runtime *runtime,
			      struct opd_cpython_reading *reading, const struct opd_sample *sample,
			      size_t size)
{
	uint8_t stack[LARGEST_COMPARISON];
	struct opd_remote_part part = { .address = reading->stack_pointer,
					.buffer = stack,
					.size = MIN(size, MIN(sample->stack_size, sizeof(stack))) };

	for (size_t done = 0, count = reading->capture.frame_count; done < count;)
		done += stamp_some(runtime, reading->frames + done, count - done, &part);
	return part.size && part.got == part.size && !memcmp(stack, sample->stack, part.size);
}

/* While the collector has the codes, they are left for it or for the next read to learn. */
static void learn_codes(struct opd_cpython_reader *reader,
			const struct opd_cpython_reading *reading, bool is_at_once, uint64_t now)
{
	struct opd_remote *memory = reader->runtime.memory;

	if (!g_mutex_trylock(opd_cpython_codes_lock(reader->codes)))
		return;
	opd_cpython_codes_trim(reader->codes, false);
	for (size_t i = 0; i < reading->capture.frame_count; i++) {
		const struct opd_cpython_raw_frame *frame = &reading->frames[i];
		uint64_t hash = frame->code + opd_pack(frame->stamp, frame->tlbc);
		uint64_t *learnt = &reader->learnt[hash % LEARNT_CODES],
			 mark = hash + now / RELEARN_NS;

		if (!frame->stamp || (is_at_once && *learnt == mark))
			continue;

		const struct opd_cpython_code *code = opd_cpython_codes_get(
			reader->codes, memory, frame->code, frame->stamp, now);

		/* This finds the thread's copy of the instructions while the process lives. */
		if (code && frame->tlbc)
			opd_cpython_codes_offset(reader->codes, memory, code, frame);
		*learnt = mark;
	}
	g_mutex_unlock(opd_cpython_codes_lock(reader->codes));
}

static bool is_in_time(const struct opd_record *record, uint64_t now)
{
	return record->type == OPD_POLLED_STACK || record->type == OPD_ALLOCATION ||
	       (record->type == OPD_SAMPLE && now <= record->time + OPD_CPYTHON_HASTE_NS &&
		sched_getcpu() == (int)record->cpu);
}

/* A thread with a newer sample has run on, and one that is blocked may be in another wait by now.
 */
static bool may_be_unmoved(const struct thread *thread, const struct opd_record *record,
			   uint64_t now)
{
	return record->type == OPD_SAMPLE && now <= record->time + LATEST_READ_NS &&
	       record->time + OPD_CPYTHON_HASTE_NS >= thread->newest_sample;
}

/* Reads the thread of @record. Returns whether @reading has what the thread had at its sample. */
static bool read_thread(struct opd_cpython_reader *reader, struct thread *thread,
			const struct opd_record *record, size_t most,
			struct opd_cpython_reading *reading)
{
	const struct opd_arch *arch = opd_native_arch();
	const struct opd_sample *sample = &record->sample;
	uint64_t now = op_now();
	bool is_at_once = is_in_time(record, now);
	bool is_of_use = is_at_once || may_be_unmoved(thread, record, now);
	bool is_new = !thread->newest_sample;

	thread->newest_sample = MAX(thread->newest_sample, record->time);
	if (!arch || (!is_of_use && !is_new && now < reader->last_read + NS_BETWEEN_USELESS_READS))
		return false;
	reader->last_read = now;
	reading->stack_pointer = opd_register_from_perf(arch, sample->register_mask,
							sample->registers, arch->stack_pointer);
	reading->stack = sample->stack;
	reading->stack_size = is_at_once ? sample->stack_size : 0;

	enum opd_cpython_finding finding =
		opd_cpython_read_thread(&reader->runtime, &thread->known, most, reading);

	thread->has_had_none |= finding == OPD_CPYTHON_HAS_NONE;
	thread->has_had_frames |= finding == OPD_CPYTHON_HAS_FRAMES;
	if (finding != OPD_CPYTHON_HAS_FRAMES) {
		thread->known.pages.count = 0;
		reading->capture = (struct opd_cpython_capture){ .ending = OPD_CPYTHON_WHOLE };
		return finding == OPD_CPYTHON_HAS_NONE && is_at_once;
	}
	thread->known.pages = opd_pages_used(&reading->pages);
	reading->capture.origin = is_at_once ? OPD_CPYTHON_READ_AT_ONCE : OPD_CPYTHON_READ_LATE;
	is_of_use &= reading->capture.cframe >= reading->stack_pointer;

	/* A thread that waits in an allocation uses the top of its stack for that. */
	bool needs_stack = is_of_use && record->type != OPD_ALLOCATION;
	size_t loop_end = reading->capture.cframe - reading->stack_pointer + LOOP_FRAME_BYTES;
	bool is_unchanged =
		stamp_and_compare(&reader->runtime, reading, sample, needs_stack ? loop_end : 0);

	learn_codes(reader, reading, is_at_once, now);
	return needs_stack ? is_unchanged : is_of_use;
}

void opd_cpython_read(struct opd_cpython_reader *reader, const struct opd_record *record,
		      size_t most, GByteArray *capture)
{
	struct thread *thread = thread_of(reader, record->tid);
	struct opd_cpython_reading reading;

	if (!read_thread(reader, thread, record, most, &reading)) {
		bool is_native = thread->has_had_none && !thread->has_had_frames;

		reading.capture = (struct opd_cpython_capture){
			.ending = is_native ? OPD_CPYTHON_WHOLE : OPD_CPYTHON_UNREADABLE,
		};
	}
	g_byte_array_append(capture, (const uint8_t *)&reading.capture, sizeof(reading.capture));
	g_byte_array_append(capture, (const uint8_t *)reading.frames,
			    reading.capture.frame_count * (guint)sizeof(reading.frames[0]));
}
