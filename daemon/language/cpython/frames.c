/*
 * One call of the eval loop runs a segment of Python's frames: in 3.10 one frame, and from 3.11 on
 * also those that it calls directly. A segment ends with a frame that has is_entry in 3.11, and
 * with an entry frame from 3.12 on. Segments and calls of the loop pair up in order, innermost
 * first.
 *
 * A call that is just beginning or ending has no segment. It is known by lying below the next
 * segment's anchor on the C stack (see outside.c), or else by being one too many.
 *
 * Without a capture, each call of the loop still tells which code it ran (see loops.c). The frames
 * that it has inlined around that one are in doubt.
 */

#include "daemon/language/cpython/frames.h"

#define CONVINCING_STACK_BYTES 1024

/* The parts of a capture. */
struct capture {
	struct opd_cpython_capture head;
	const struct opd_cpython_raw_frame *frames;
	struct op_cursor pieces;
	struct opd_remote *live; /* It has what the pieces lack. */
};

struct giver {
	const struct opd_cpython_loops *loops;
	const struct opd_cpython_layout *layout;
	struct opd_script_sink *sink;
	size_t doubt_at; /* Where the last frame was given if it was in doubt, or else SIZE_MAX. */
	bool is_done;
};

static bool parse(const struct opd_sample *sample, struct capture *capture)
{
	struct op_cursor in = op_cursor_over(sample->capture, sample->capture_size);
	const struct opd_cpython_capture *head = op_take(&in, sizeof(*head));

	if (!head)
		return false;
	capture->head = *head;
	capture->frames = op_take(&in, (uint64_t)head->frame_count * sizeof(*capture->frames));
	capture->pieces = in;
	return !in.failed && head->frame_count;
}

static size_t fetch_from_pieces(void *data, uint64_t address, void *buffer, size_t size)
{
	const struct capture *capture = data;
	struct op_cursor best = { 0 };

	for (struct op_cursor in = capture->pieces; in.left && best.left < size;) {
		uint64_t start = op_take_u64(&in);
		struct op_cursor piece = op_take_cursor(&in, op_take_u64(&in));

		if (op_take(&piece, address - start) && piece.left > best.left)
			best = piece;
	}

	size_t got =
		best.left < size ? opd_remote_read_some(capture->live, address, buffer, size) : 0;

	if (best.left)
		memcpy(buffer, best.at, MIN(best.left, size));
	return MAX(got, MIN(best.left, size));
}

/* Each code comes with its pieces only once, so all are kept, whether or not this sample needs
 * them. */
static void learn_pieces(const struct opd_cpython_loops *loops, struct capture *capture)
{
	struct opd_remote memory = { .fetch = fetch_from_pieces, .data = capture };

	capture->live = &loops->vm->memory;
	opd_remote_renew(&memory);
	for (size_t i = 0; capture->pieces.left && i < capture->head.frame_count; i++) {
		const struct opd_cpython_raw_frame *frame = &capture->frames[i];

		if (!opd_cpython_is_entry_frame(frame))
			opd_cpython_codes_get(loops->codes, &memory, frame->code, frame->stamp,
					      loops->sample->record->time);
	}
}

/* Doubts that only the interpreter's own frames lie between are given as one. */
static void give_doubt(struct giver *giver, size_t at)
{
	const struct opd_cpython_loops *loops = giver->loops;
	size_t next = giver->doubt_at;

	while (next < at && loops->sample->locations[next].image == loops->vm->image)
		next++;
	if (next != at && !giver->is_done)
		giver->is_done =
			!giver->sink->add(giver->sink, at, &(struct opd_script_frame){ 0 });
	giver->doubt_at = at;
}

static void give_code(struct giver *giver, size_t at, const struct opd_cpython_code *code,
		      uint64_t offset)
{
	struct opd_script_frame frame = {
		.function = code->function,
		.file = code->file,
		.first_line = code->first_line,
		.line = opd_cpython_codes_line(giver->loops->codes, code, offset),
	};

	giver->is_done = !giver->sink->add(giver->sink, at, &frame);
	giver->doubt_at = SIZE_MAX;
}

static const struct opd_cpython_code *code_of(const struct opd_cpython_loops *loops,
					      const struct opd_cpython_raw_frame *frame)
{
	return opd_cpython_codes_get(loops->codes, &loops->vm->memory, frame->code, frame->stamp,
				     loops->sample->record->time);
}

static void give_frame(struct giver *giver, size_t at, const struct opd_cpython_raw_frame *frame)
{
	const struct opd_cpython_loops *loops = giver->loops;
	const struct opd_cpython_code *code = code_of(loops, frame);

	if (!code)
		give_doubt(giver, at);
	else if (!code->is_glue)
		give_code(giver, at, code,
			  opd_cpython_codes_offset(loops->codes, &loops->vm->memory, code, frame));
}

/* Returns the index after the segment that begins at @first. */
static size_t end_of_segment(const struct giver *giver, const struct capture *capture, size_t first)
{
	for (size_t i = first; i < capture->head.frame_count; i++) {
		if (giver->layout->minor == 10 || capture->frames[i].is_entry ||
		    opd_cpython_is_entry_frame(&capture->frames[i]))
			return i + 1;
	}
	return capture->head.frame_count;
}

/* Returns the innermost call of the loop that can have a segment. */
static size_t first_loop(const struct giver *giver, const struct capture *capture)
{
	const struct opd_cpython_loops *loops = giver->loops;
	size_t first = opd_cpython_next_loop(loops, 0), count = 0;

	if (giver->layout->minor > 10 || capture->head.cframe ||
	    capture->head.ending != OPD_CPYTHON_WHOLE)
		return first;
	for (size_t at = first; at < loops->sample->count;
	     at = opd_cpython_next_loop(loops, at + 1))
		count++;
	return count == capture->head.frame_count + 1U ? opd_cpython_next_loop(loops, first + 1)
						       : first;
}

static void give_capture(struct giver *giver, const struct capture *capture)
{
	const struct opd_cpython_loops *loops = giver->loops;
	size_t count = loops->sample->count, next = first_loop(giver, capture), at = count;

	for (size_t i = 0; i < capture->head.frame_count && !giver->is_done;) {
		size_t end = end_of_segment(giver, capture, i);
		const struct opd_cpython_raw_frame *last = &capture->frames[end - 1];
		uint64_t anchor = opd_cpython_is_entry_frame(last) ? last->address
				  : i				   ? 0
								   : capture->head.cframe;

		while (next < count && opd_cpython_is_below(loops, next, anchor))
			next = opd_cpython_next_loop(loops, next + 1);
		/* Throwing into a generator links its frame in without a call of the loop. */
		if (next < count || !loops->sample->is_whole)
			at = next;
		for (; i < end && !giver->is_done; i++) {
			if (!opd_cpython_is_entry_frame(&capture->frames[i]))
				give_frame(giver, at, &capture->frames[i]);
		}
		next = opd_cpython_next_loop(loops, next + 1);
	}
	if (capture->head.ending != OPD_CPYTHON_WHOLE)
		give_doubt(giver, at);
	else if (next < count)
		give_doubt(giver, next);
}

/* @may_run_python is false if the thread is known to have had no frames. */
static void give_running_codes(struct giver *giver, bool may_run_python)
{
	const struct opd_cpython_loops *loops = giver->loops;
	size_t count = loops->sample->count, first = opd_cpython_next_loop(loops, 0);

	if (first < count)
		opd_cpython_vote_by_registers(loops, first);
	for (size_t at = first; at < count && !giver->is_done;
	     at = opd_cpython_next_loop(loops, at + 1)) {
		const struct opd_cpython_code *code = opd_cpython_running_code(loops, at);

		if (code)
			give_code(giver, at, code, opd_cpython_running_offset(loops, at, code));
		else
			opd_cpython_search_running_code(loops, at);
		if (!code || giver->layout->minor > 10)
			give_doubt(giver, at);
	}
	if (first == count && may_run_python && !loops->sample->is_whole)
		give_doubt(giver, count);
}

/* Returns the index of the first of Python's own frames from @from on, or the count. */
static size_t next_frame(const struct capture *capture, size_t from)
{
	while (from < capture->head.frame_count &&
	       opd_cpython_is_entry_frame(&capture->frames[from]))
		from++;
	return MIN(from, capture->head.frame_count);
}

static const struct opd_cpython_code *code_at(const struct opd_cpython_loops *loops,
					      const struct capture *capture, size_t index)
{
	return index < capture->head.frame_count ? code_of(loops, &capture->frames[index]) : NULL;
}

/*
 * Whether the sample bears out a capture that was read from outside, with the C stack unchanged.
 *
 * A read at once stands unless the sample is in the loop itself, which can move on without a trace
 * on the stack, and shows other code. While a call begins, it still shows the caller's. A late read
 * needs the very instruction, or else a stack that is unchanged through many frames below the loop.
 */
static bool is_borne_out(const struct opd_cpython_loops *loops, const struct capture *capture)
{
	size_t loop = opd_cpython_next_loop(loops, 0), top = next_frame(capture, 0);
	bool is_late = capture->head.origin == OPD_CPYTHON_READ_LATE;

	if (loop == loops->sample->count)
		return !is_late ||
		       loops->sample->record->sample.stack_size >= CONVINCING_STACK_BYTES;
	if (loop && !is_late)
		return true;

	const struct opd_cpython_code *running = opd_cpython_running_code(loops, loop);
	const struct opd_cpython_code *code = code_at(loops, capture, top);

	if (!is_late)
		return !running || running == code ||
		       running == code_at(loops, capture, next_frame(capture, top + 1));
	return running && running == code &&
	       opd_cpython_is_at(loops, loop, code,
				 opd_cpython_codes_offset(loops->codes, &loops->vm->memory, code,
							  &capture->frames[top]));
}

static void vote(const struct opd_cpython_loops *loops, const struct capture *capture)
{
	/* Allocations need no votes, and the runtime's own walk has no registers to learn from. */
	if (loops->sample->record->type == OPD_ALLOCATION)
		return;

	size_t loop = opd_cpython_next_loop(loops, 0);
	const struct opd_cpython_code *code = code_at(loops, capture, next_frame(capture, 0));

	if (code && loop < loops->sample->count && capture->head.origin != OPD_CPYTHON_READ_LATE)
		opd_cpython_vote(loops, loop, code);
}

/* With -X perf, the loop is called through generated code that has the name of its function. */
static void omit_trampolines(const struct opd_cpython_loops *loops, struct opd_script_sink *sink)
{
	for (size_t at = opd_cpython_next_loop(loops, 0); at + 1 < loops->sample->count;
	     at = opd_cpython_next_loop(loops, at + 1)) {
		if (loops->sample->locations[at + 1].image->jit)
			sink->omit(sink, at + 1);
	}
}

void opd_cpython_give_frames(const struct opd_cpython_loops *loops, struct opd_script_sink *sink)
{
	const struct opd_cpython_build *build = loops->vm->build;
	struct giver giver = {
		.loops = loops,
		.layout = &build->layout,
		.sink = sink,
		.doubt_at = SIZE_MAX,
	};
	struct capture capture = { .head.ending = OPD_CPYTHON_UNREADABLE };
	bool has_frames = parse(&loops->sample->record->sample, &capture);

	omit_trampolines(loops, sink);
	if (has_frames) {
		learn_pieces(loops, &capture);
		vote(loops, &capture);
	}
	if (has_frames &&
	    (capture.head.origin == OPD_CPYTHON_BY_BPF || is_borne_out(loops, &capture))) {
		sink->was_read_later = capture.head.origin != OPD_CPYTHON_BY_BPF;
		give_capture(&giver, &capture);
	} else {
		give_running_codes(&giver, has_frames || capture.head.ending != OPD_CPYTHON_WHOLE);
	}
}
