/*
 * Python's frames are on the heap, and most are gone a few microseconds after a sample. Whatever is
 * read later is what ran next, and after a short burst of work that is the function that sleeps. So
 * the readers of daemon/source/perf/prompt.c preempt the thread where it was sampled, and frames
 * count only if it shows no sign of having run since:
 *
 * - After they are read, its C stack still equals the sample's copy, from the stack pointer up to
 * the eval loop. A thread that ran on and blocked has overwritten that.
 * - The loop's registers in the sample agree with the innermost frame, which frames.c checks. It
 * asks less of a read that began at once on the sample's own CPU. On a busy machine other tasks may
 *   run before the reader does, so a late read can be as good, but has to prove it.
 *
 * There is no hurry with a blocked thread that is polled, or with one that waits in an allocation.
 * Their sources check that they stayed where they were.
 *
 * A sample does not say which thread state is its own. But each call of the eval loop leaves an
 * anchor on the C stack that the state leads to: a cframe up to 3.12, and an entry frame from then
 * on. The state whose anchor lies nearest above the stack pointer is the thread's. That holds with
 * or without the GIL, in any pid namespace, and after a fork. A thread that has no state may find
 * the anchor on a small stack above its own, which frames.c sees once the stack has been walked.
 */

#include "daemon/language/cpython/outside.h"

#include <sched.h>

#include "daemon/unwind/walker.h"

#define MOST_FRAMES 1024 /* Python's usual limit on recursion is 1000. */
#define MOST_THREADS 4096
#define THREAD_MEMORY_NS (60 * OP_SECOND)
#define MOST_SEARCH_STEPS 16384 /* Interpreters, thread states and frames. */
#define CODE_TAGS 3
#define RECENT_CODES 61
#define PAGE_BYTES 4096
#define FRAME_BYTES 128	  /* The fields that are read of a frame lie within these. */
#define WINDOW_BYTES 2048 /* A caller's frame usually lies just below that of its callee. */
#define LOOP_FRAME_BYTES 512
#define LARGEST_COMPARISON 16384
/* No thread of Python's has a smaller stack, so an anchor that is nearer is not another's. */
#define SMALLEST_STACK (32 << 10)
#define FARTHEST_ANCHOR (512 << 10)
/* A search with more reads than this is followed by a pause of so many times its duration. */
#define CHEAP_SEARCH_READS 32
#define PAUSE_AFTER_SEARCH 50
#define LATEST_READ_NS (100 * OP_MILLISECOND)
/* A read that cannot count still serves to learn code. */
#define NS_BETWEEN_USELESS_READS OP_MILLISECOND

struct thread {
	uint64_t state; /* Where it last had frames, or 0. */
	uint64_t next_search, newest_sample;
};

struct opd_cpython_reader {
	const struct opd_cpython_layout *layout;
	uint64_t runtime;
	struct opd_remote *memory;
	struct opd_cpython_codes *codes;
	GHashTable *threads; /* By tid. */
	uint64_t last_read;
	uint64_t only_interpreter; /* The last in the list, to which new ones are prepended. */
};

/* What has been read of one thread state. */
struct reading {
	struct opd_cpython_capture capture;
	struct opd_cpython_raw_frame frames[MOST_FRAMES];
	uint64_t next_state, next_frame;
	uint64_t anchor; /* The innermost one, or 0. */
	uint64_t window_start, window_size;
	uint8_t window[WINDOW_BYTES + FRAME_BYTES];
};

struct opd_cpython_reader *opd_cpython_reader_new(const struct opd_cpython_layout *layout,
						  uint64_t runtime, struct opd_remote *memory,
						  struct opd_cpython_codes *codes)
{
	struct opd_cpython_reader *reader = g_new(struct opd_cpython_reader, 1);

	*reader = (struct opd_cpython_reader){
		.layout = layout,
		.runtime = runtime,
		.memory = memory,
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

static uint64_t read_word(const struct opd_cpython_reader *reader, uint64_t address)
{
	return opd_remote_number(reader->memory, address, sizeof(uint64_t));
}

/* Reads the next frame into @frame. */
static bool read_frame(const struct opd_cpython_reader *reader, struct reading *reading,
		       struct opd_cpython_raw_frame *frame)
{
	const struct opd_cpython_offsets *at = &reader->layout->at;
	uint64_t address = reading->next_frame;
	struct opd_cpython_head head = { 0 };

	if (address < reading->window_start || address - reading->window_start > WINDOW_BYTES ||
	    address - reading->window_start + FRAME_BYTES > reading->window_size) {
		size_t before = MIN(address % PAGE_BYTES, WINDOW_BYTES);

		reading->window_start = address - before;
		reading->window_size = opd_remote_read_some(reader->memory, reading->window_start,
							    reading->window, before + FRAME_BYTES);
		if (reading->window_size <= before + at->frame_instruction)
			return false;
	}
	memcpy(&head, reading->window + (address - reading->window_start), FRAME_BYTES);
	*frame = (struct opd_cpython_raw_frame){
		.address = address,
		.code = opd_cpython_word(&head, at->frame_code) & ~(uint64_t)CODE_TAGS,
		.instruction = opd_cpython_word(&head, at->frame_instruction),
		.tlbc = (uint16_t)opd_cpython_field(&head, at->frame_tlbc, sizeof(uint16_t)),
		.owner = (uint8_t)opd_cpython_field(&head, at->frame_owner, 1),
		.is_entry = (uint8_t)opd_cpython_field(&head, at->frame_is_entry, 1),
	};
	reading->next_frame = opd_cpython_word(&head, at->frame_previous);
	if (!reading->anchor && opd_cpython_is_entry_frame(frame))
		reading->anchor = address;
	return true;
}

/* Reads on until there are @wanted frames, and an anchor. */
static void read_frames(const struct opd_cpython_reader *reader, struct reading *reading,
			size_t wanted)
{
	struct opd_cpython_capture *capture = &reading->capture;

	capture->ending = OPD_CPYTHON_TOO_DEEP;
	while (reading->next_frame && (capture->frame_count < wanted || !reading->anchor) &&
	       capture->frame_count < MOST_FRAMES) {
		if (!read_frame(reader, reading, &reading->frames[capture->frame_count])) {
			capture->ending = OPD_CPYTHON_UNREADABLE;
			return;
		}
		capture->frame_count++;
	}
	if (!reading->next_frame)
		capture->ending = OPD_CPYTHON_WHOLE;
}

/* Starts @reading at @state. Returns how far its anchor is above @stack_pointer, or UINT64_MAX. */
static uint64_t begin_reading(const struct opd_cpython_reader *reader, uint64_t state,
			      uint64_t stack_pointer, struct reading *reading)
{
	const struct opd_cpython_offsets *at = &reader->layout->at;
	struct opd_cpython_head head;

	opd_remote_read_some(reader->memory, state, &head, sizeof(head));
	reading->anchor = opd_cpython_word(&head, at->thread_cframe);
	reading->capture =
		(struct opd_cpython_capture){ .thread = state, .cframe = reading->anchor };
	reading->window_size = 0;
	reading->next_state = opd_cpython_word(&head, at->thread_next);
	reading->next_frame = opd_cpython_word(&head, at->thread_frame);
	if (at->cframe_frame != OPD_CPYTHON_ABSENT)
		reading->next_frame = read_word(reader, reading->next_frame + at->cframe_frame);
	if (reading->next_frame == opd_cpython_word(&head, at->thread_base_frame))
		reading->next_frame = 0;
	read_frames(reader, reading, 1);
	return reading->capture.frame_count && reading->anchor >= stack_pointer
		       ? reading->anchor - stack_pointer
		       : UINT64_MAX;
}

/* Returns the state, of any interpreter from @interpreter on, that has the nearest anchor, or 0. */
static uint64_t search(const struct opd_cpython_reader *reader, uint64_t interpreter,
		       uint64_t stack_pointer, struct reading *reading)
{
	const struct opd_cpython_offsets *at = &reader->layout->at;
	uint64_t state = 0, best = 0, least = FARTHEST_ANCHOR;

	for (size_t steps = 0;
	     steps < MOST_SEARCH_STEPS && (state || interpreter) && least >= SMALLEST_STACK;
	     steps++) {
		if (!state) {
			state = read_word(reader, interpreter + at->interpreter_threads);
			interpreter = read_word(reader, interpreter + at->interpreter_next);
			continue;
		}

		uint64_t distance = begin_reading(reader, state, stack_pointer, reading);

		if (distance < least) {
			least = distance;
			best = state;
		}
		state = reading->next_state;
		steps += reading->capture.frame_count;
	}
	return best;
}

static struct thread *thread_of(struct opd_cpython_reader *reader, uint32_t tid)
{
	struct thread *thread = g_hash_table_lookup(reader->threads, GUINT_TO_POINTER(tid));

	if (thread)
		return thread;
	if (g_hash_table_size(reader->threads) == MOST_THREADS)
		g_hash_table_remove_all(reader->threads);
	thread = g_new0(struct thread, 1);
	g_hash_table_insert(reader->threads, GUINT_TO_POINTER(tid), thread);
	return thread;
}

static bool is_only_interpreter(struct opd_cpython_reader *reader, uint64_t first)
{
	if (first != reader->only_interpreter &&
	    !read_word(reader, first + reader->layout->at.interpreter_next))
		reader->only_interpreter = first;
	return first == reader->only_interpreter;
}

/* Starts @reading at the state of @thread. Returns false if none is found. */
static bool find_state(struct opd_cpython_reader *reader, struct thread *thread,
		       uint64_t stack_pointer, struct reading *reading)
{
	const struct opd_cpython_offsets *at = &reader->layout->at;
	uint64_t interpreter = read_word(reader, reader->runtime + at->runtime_interpreters);

	/* With several interpreters, a thread may have entered another one since. */
	if (begin_reading(reader, thread->state, stack_pointer, reading) < FARTHEST_ANCHOR &&
	    is_only_interpreter(reader, interpreter))
		return true;
	if (!reading->capture.frame_count)
		thread->state = 0;

	uint64_t start = op_now();
	size_t reads_left = reader->memory->reads_left;

	if (start < thread->next_search)
		return false;

	uint64_t state = search(reader, interpreter, stack_pointer, reading);

	if (reads_left - reader->memory->reads_left > CHEAP_SEARCH_READS)
		thread->next_search = start + (op_now() - start) * PAUSE_AFTER_SEARCH;
	if (!state)
		return false;
	thread->state = state;
	return begin_reading(reader, state, stack_pointer, reading) < FARTHEST_ANCHOR;
}

static void learn_codes(const struct opd_cpython_reader *reader, struct reading *reading)
{
	/* Recursion repeats codes, often in turns, and one read of each will do. */
	const struct opd_cpython_raw_frame *recent[RECENT_CODES] = { 0 };
	uint64_t now = op_now();

	for (size_t i = 0; i < reading->capture.frame_count; i++) {
		struct opd_cpython_raw_frame *frame = &reading->frames[i];
		const struct opd_cpython_raw_frame **seen = &recent[frame->code % RECENT_CODES];

		if (opd_cpython_is_entry_frame(frame))
			continue;
		frame->stamp = *seen && (*seen)->code == frame->code
				       ? (*seen)->stamp
				       : opd_cpython_read_stamp(reader->layout, reader->memory,
								frame->code);

		const struct opd_cpython_code *code = opd_cpython_codes_get(
			reader->codes, reader->memory, frame->code, frame->stamp, now);

		/* This finds the thread's copy of the instructions while the process lives. */
		if (code && frame->tlbc)
			opd_cpython_codes_offset(reader->codes, reader->memory, code, frame);
		*seen = frame;
	}
}

static bool is_stack_unchanged(const struct opd_cpython_reader *reader,
			       const struct opd_sample *sample, uint64_t stack_pointer,
			       uint64_t anchor)
{
	uint8_t stack[LARGEST_COMPARISON];
	size_t size = MIN(anchor - stack_pointer + LOOP_FRAME_BYTES,
			  MIN(sample->stack_size, sizeof(stack)));

	return size && opd_remote_read(reader->memory, stack_pointer, stack, size) &&
	       !memcmp(stack, sample->stack, size);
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

void opd_cpython_read(struct opd_cpython_reader *reader, const struct opd_record *record,
		      size_t most, GByteArray *capture)
{
	const struct opd_arch *arch = opd_native_arch();
	const struct opd_sample *sample = &record->sample;
	struct thread *thread = thread_of(reader, record->tid);
	uint64_t now = op_now();
	bool is_at_once = is_in_time(record, now);
	bool is_of_use = is_at_once || may_be_unmoved(thread, record, now);
	struct reading reading;

	thread->newest_sample = MAX(thread->newest_sample, record->time);
	if (!arch || (!is_of_use && now < reader->last_read + NS_BETWEEN_USELESS_READS))
		return;
	reader->last_read = now;

	uint64_t stack_pointer = opd_register_from_perf(arch, sample->register_mask,
							sample->registers, arch->stack_pointer);

	if (!find_state(reader, thread, stack_pointer, &reading))
		return;
	read_frames(reader, &reading, most);
	if (reading.capture.frame_count > most) {
		reading.capture.frame_count = (uint32_t)most;
		reading.capture.ending = OPD_CPYTHON_TOO_DEEP;
	}
	learn_codes(reader, &reading);
	/* A thread that waits in an allocation uses the top of its stack for that. */
	if (!is_of_use || (record->type != OPD_ALLOCATION &&
			   !is_stack_unchanged(reader, sample, stack_pointer, reading.anchor)))
		return;
	reading.capture.cframe = reading.anchor;
	reading.capture.origin = is_at_once ? OPD_CPYTHON_READ_AT_ONCE : OPD_CPYTHON_READ_LATE;
	g_byte_array_append(capture, (const uint8_t *)&reading.capture, sizeof(reading.capture));
	g_byte_array_append(capture, (const uint8_t *)reading.frames,
			    reading.capture.frame_count * (guint)sizeof(reading.frames[0]));
}

bool opd_cpython_had_frames(const struct opd_cpython_reader *reader, uint32_t tid)
{
	const struct thread *thread = g_hash_table_lookup(reader->threads, GUINT_TO_POINTER(tid));

	return thread && thread->state;
}
