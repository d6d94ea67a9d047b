/*
 * A sample has the kernel's id of its thread. From 3.11 on, a thread state has that id too. In all
 * versions it has the thread's pthread_t, where the C library keeps the id, and renews it in the
 * child of a fork. Both are ids in the process's own pid namespace. A state is taken for a thread's
 * only if one of them says so.
 *
 * A thread that has entered a subinterpreter has a state in each. But each call of the eval loop
 * leaves an anchor on the C stack that the state leads to: a cframe up to 3.12, and an entry frame
 * from then on. The state whose anchor lies nearest above the stack pointer is the one that runs.
 */

#include "daemon/language/cpython/states.h"

#define MOST_SEARCH_STEPS 16384 /* Interpreters, thread states and frames. */
#define CODE_TAGS 3
#define FRAME_BYTES 128 /* The fields that are read of a frame lie within these. */
/* A search with more reads than this is followed by a pause, about 50 times as long as it took. */
#define CHEAP_SEARCH_READS 32
#define PAUSE_NS_A_READ 75000

/* Where the structure that a pthread_t points at has the kernel's id, in glibc and in musl. */
#ifdef __aarch64__
static const uint16_t tid_offsets[] = { 208, 32 };
#else
static const uint16_t tid_offsets[] = { 720, 48 };
#endif

static uint64_t read_word(const struct opd_cpython_runtime *runtime, uint64_t address)
{
	return opd_remote_number(runtime->memory, address, sizeof(uint64_t));
}

static bool is_own(const struct opd_cpython_runtime *runtime, struct opd_cpython_thread *thread,
		   const struct opd_cpython_head *state)
{
	const struct opd_cpython_offsets *at = &runtime->layout->at;
	uint64_t pthread = opd_cpython_word(state, at->thread_id);

	if (opd_cpython_field(state, at->thread_native_id, sizeof(uint32_t)) == thread->inner_tid)
		return true;
	for (size_t i = 0; pthread && !thread->pthread && i < G_N_ELEMENTS(tid_offsets); i++) {
		if (opd_remote_number(runtime->memory, pthread + tid_offsets[i],
				      sizeof(uint32_t)) == thread->inner_tid)
			thread->pthread = pthread;
	}
	return pthread && pthread == thread->pthread;
}

static size_t read_some(struct opd_cpython_reading *reading, uint64_t address, void *buffer,
			size_t size)
{
	uint64_t height = address - reading->stack_pointer;

	if (height >= reading->stack_size || size > reading->stack_size - height)
		return opd_pages_read(&reading->pages, address, buffer, size);
	memcpy(buffer, reading->stack + height, size);
	return size;
}

static bool read_frame(const struct opd_cpython_offsets *at, struct opd_cpython_reading *reading)
{
	struct opd_cpython_raw_frame *frame = &reading->frames[reading->capture.frame_count];
	struct opd_cpython_head head = { 0 };

	if (read_some(reading, reading->next_frame, &head, FRAME_BYTES) <= at->frame_instruction)
		return false;
	*frame = (struct opd_cpython_raw_frame){
		.address = reading->next_frame,
		.code = opd_cpython_word(&head, at->frame_code) & ~(uint64_t)CODE_TAGS,
		.instruction = opd_cpython_word(&head, at->frame_instruction),
		.tlbc = (uint16_t)opd_cpython_field(&head, at->frame_tlbc, sizeof(uint16_t)),
		.owner = (uint8_t)opd_cpython_field(&head, at->frame_owner, 1),
		.is_entry = (uint8_t)opd_cpython_field(&head, at->frame_is_entry, 1),
	};
	reading->capture.frame_count++;
	reading->next_frame = opd_cpython_word(&head, at->frame_previous);
	if (!reading->capture.cframe && opd_cpython_is_entry_frame(frame))
		reading->capture.cframe = frame->address;
	return true;
}

/* Reads @most frames from the state at @address, which begins with @state, and finds their anchor.
 */
static bool read_frames(const struct opd_cpython_runtime *runtime, uint64_t address,
			const struct opd_cpython_head *state, size_t most,
			struct opd_cpython_reading *reading)
{
	const struct opd_cpython_offsets *at = &runtime->layout->at;
	struct opd_cpython_capture *capture = &reading->capture;
	bool is_readable = true;

	*capture = (struct opd_cpython_capture){
		.thread = address, .cframe = opd_cpython_word(state, at->thread_cframe)
	};
	reading->next_frame = opd_cpython_word(state, at->thread_frame);
	if (at->cframe_frame != OPD_CPYTHON_ABSENT)
		read_some(reading, reading->next_frame + at->cframe_frame, &reading->next_frame,
			  sizeof(reading->next_frame));
	if (reading->next_frame == opd_cpython_word(state, at->thread_base_frame))
		reading->next_frame = 0;
	while (is_readable && reading->next_frame &&
	       capture->frame_count < OPD_CPYTHON_MOST_FRAMES &&
	       (capture->frame_count < most || !capture->cframe))
		is_readable = read_frame(at, reading);
	capture->ending = capture->frame_count > most ? OPD_CPYTHON_TOO_DEEP
			  : !is_readable	      ? OPD_CPYTHON_UNREADABLE
			  : reading->next_frame	      ? OPD_CPYTHON_TOO_DEEP
						      : OPD_CPYTHON_WHOLE;
	capture->frame_count = (uint32_t)MIN(capture->frame_count, most);
	return capture->frame_count || !is_readable;
}

static bool is_only_interpreter(struct opd_cpython_runtime *runtime, uint64_t first)
{
	if (first != runtime->only_interpreter &&
	    !read_word(runtime, first + runtime->layout->at.interpreter_next))
		runtime->only_interpreter = first;
	return first == runtime->only_interpreter;
}

/* Looks through the states of all interpreters from @first on, and sets that of @thread. */
static enum opd_cpython_finding search(struct opd_cpython_runtime *runtime, uint64_t first,
				       struct opd_cpython_thread *thread,
				       struct opd_cpython_reading *reading)
{
	const struct opd_cpython_offsets *at = &runtime->layout->at;
	uint64_t interpreter = first, address = 0, least = UINT64_MAX;
	struct opd_cpython_head state;

	thread->state = thread->pthread = 0;
	for (size_t steps = 0; steps < MOST_SEARCH_STEPS && (address || interpreter); steps++) {
		if (!address) {
			address = read_word(runtime, interpreter + at->interpreter_threads);
			interpreter = read_word(runtime, interpreter + at->interpreter_next);
			continue;
		}
		if (opd_remote_read_some(runtime->memory, address, &state, sizeof(state)) <=
		    at->thread_id)
			break;
		if (is_own(runtime, thread, &state) &&
		    read_frames(runtime, address, &state, OPD_CPYTHON_MOST_FRAMES, reading)) {
			uint64_t distance = reading->capture.cframe - reading->stack_pointer;

			thread->state = distance <= least ? address : thread->state;
			least = MIN(least, distance);
			steps += reading->capture.frame_count;
			if (is_only_interpreter(runtime, first))
				break;
		}
		address = opd_cpython_word(&state, at->thread_next);
	}
	return thread->state		? OPD_CPYTHON_HAS_FRAMES
	       : address || interpreter ? OPD_CPYTHON_NOT_FOUND
					: OPD_CPYTHON_HAS_NONE;
}

enum opd_cpython_finding opd_cpython_read_thread(struct opd_cpython_runtime *runtime,
						 struct opd_cpython_thread *thread, size_t most,
						 struct opd_cpython_reading *reading)
{
	uint64_t first = 0;
	struct opd_cpython_head state = { 0 };
	struct opd_remote_part parts[] = {
		{ .address = runtime->address + runtime->layout->at.runtime_interpreters,
		  .buffer = &first,
		  .size = sizeof(first) },
		{ .address = thread->state, .buffer = &state, .size = sizeof(state) },
	};

	if (!thread->inner_tid)
		return OPD_CPYTHON_NOT_FOUND;
	opd_pages_begin(&reading->pages, runtime->memory, &thread->pages, parts,
			thread->state ? 2 : 1);
	if (parts[0].got < sizeof(first))
		return OPD_CPYTHON_NOT_FOUND;
	/* The state may have been freed. With several interpreters, the thread may be in another.
	 */
	if (thread->state && is_only_interpreter(runtime, first) &&
	    is_own(runtime, thread, &state) &&
	    read_frames(runtime, thread->state, &state, most, reading))
		return OPD_CPYTHON_HAS_FRAMES;
	if (op_now() < thread->next_search)
		return OPD_CPYTHON_NOT_FOUND;

	size_t reads_left = runtime->memory->reads_left;
	enum opd_cpython_finding finding = search(runtime, first, thread, reading);
	size_t reads = reads_left - runtime->memory->reads_left;

	if (reads > CHEAP_SEARCH_READS && !(thread->state && is_only_interpreter(runtime, first)))
		thread->next_search = op_now() + reads * PAUSE_NS_A_READ;
	if (finding != OPD_CPYTHON_HAS_FRAMES)
		return finding;
	opd_remote_read_some(runtime->memory, thread->state, &state, sizeof(state));
	return is_own(runtime, thread, &state) &&
			       read_frames(runtime, thread->state, &state, most, reading)
		       ? OPD_CPYTHON_HAS_FRAMES
		       : OPD_CPYTHON_NOT_FOUND;
}
