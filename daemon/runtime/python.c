/* SPDX-License-Identifier: MIT */
/*
 * The runtime knows no version of CPython. At its first sample in a process that is linked with
 * one, it waits for the collector's briefing, which has the offsets of fields. The interpreter
 * itself tells which state is the thread's.
 *
 * A fault here would kill the program, so frames are read only while nothing can free them:
 *
 * - The thread has the GIL or, without one, is attached. tracemalloc reads them at just such times.
 * - Or it is the first thread. The frames of the others are freed under their feet when the first
 *   ends the interpreter.
 *
 * Any other thread that has a state holds still for the collector, as do all in an interpreter that
 * was loaded later or exports nothing.
 */

#include "daemon/runtime/python.h"

#include <link.h>
#include <string.h>

#include "daemon/language/cpython/capture.h"
#include "daemon/runtime/own_stack.h"
#include "daemon/runtime/sent.h"
#include "daemon/runtime/stack.h"

#define MOST_FRAMES 1024
#define MOST_PIECE_BYTES (96 << 10)
#define LARGEST_PIECE (32 << 10)
#define CODE_TAGS 3
#define OWNED_BY_INTERPRETER 3
#define WIDE_HEADER 32 /* What a string that is not ASCII has more, at most. */
#define SMALLEST_PAGE 4096
#define LOADER_BYTES (512 << 10)
#define FIRST_WITH_OWN_CURRENT 12 /* Before, the current state is that of the GIL's holder. */

#define FROM_PYTHON(name) __asm__(name) __attribute__((weak))

extern const char python_runtime[] FROM_PYTHON("_PyRuntime");
extern const char python_code_type[] FROM_PYTHON("PyCode_Type");
void *python_own_state(void) FROM_PYTHON("PyGILState_GetThisThreadState");
void *python_current_state(void) FROM_PYTHON("PyThreadState_GetUnchecked");
void *python_old_current_state(void) FROM_PYTHON("_PyThreadState_UncheckedGet");

/* A child of a fork keeps these. */
static struct opd_cpython_briefing briefing;
static enum {
	UNASKED,
	REFUSED,
	BRIEFED
} standing;
static enum opr_machine machine;

_Static_assert(sizeof(briefing) <= OPR_BRIEFING_WORDS * sizeof(uint64_t), "no room in the slot");

bool opr_has_machine(enum opr_machine kind)
{
	enum opr_machine found = opr_thread.slot ? OPR_LOAD(opr_thread.slot->machine) : 0;

	/* A new thread's slot is blank at first. */
	if (found && found != OPR_LOAD(machine))
		OPR_STORE(machine, found);
	return OPR_LOAD(machine) == kind;
}

static void ask_for_briefing(void)
{
	struct opd_cpython_briefing given;

	if (!opr_call(OPR_AWAITS_COLLECTOR))
		return;
	memcpy(&given, opr_thread.slot->briefing, sizeof(given));

	bool is_usable =
		opr_has_machine(OPR_PYTHON) && given.probe.runtime == (uintptr_t)python_runtime;

	if (is_usable && OPR_LOAD(standing) == UNASKED)
		briefing = given;
	OPR_STORE(standing, is_usable ? BRIEFED : REFUSED);
}

/* Returns the field of @size bytes at @offset in @object, or 0 if it is absent. */
static inline uint64_t field(uint64_t object, uint16_t offset, size_t size)
{
	const void *place = (const void *)(object + offset);

	if (offset == OPD_CPYTHON_ABSENT)
		return 0;
	if (size == sizeof(uint64_t))
		return *(const uint64_t *)place;
	return size == sizeof(uint8_t) ? *(const uint8_t *)place : *(const uint32_t *)place;
}

static inline uint64_t word(uint64_t object, uint16_t offset)
{
	return field(object, offset, sizeof(uint64_t));
}

/* Sets *@state, to 0 if the thread has none. Returns false if it is not safe to use. */
static bool find_state(uint64_t *state)
{
	const struct opd_cpython_probe *at = &briefing.probe;
	void *(*get_current)(void) =
		python_current_state ? python_current_state : python_old_current_state;

	if (!get_current || !python_own_state)
		return false;

	uint64_t current = (uintptr_t)get_current();

	*state = current;
	if (current && briefing.minor >= FIRST_WITH_OWN_CURRENT)
		return true;
	*state = (uintptr_t)python_own_state();
	if (!*state || *state == current)
		return true;
	/* The list begins with the newest interpreter, which the thread may have entered. */
	return opr_is_first_thread() &&
	       word(at->runtime, at->runtime_interpreters) == word(*state, at->thread_interpreter);
}

bool opr_find_python(struct opr_python *python, uintptr_t caller)
{
	const struct opd_cpython_probe *at = &briefing.probe;

	*python = (struct opr_python){ 0 };
	if (OPR_LOAD(standing) == UNASKED && (uintptr_t)python_runtime)
		ask_for_briefing();
	if (OPR_LOAD(standing) != BRIEFED)
		return !opr_has_machine(OPR_PYTHON);
	/* The loader may be moving the thread's variables, among which the interpreter would look.
	 */
	if (!caller || caller - _r_debug.r_ldbase < LOADER_BYTES || !find_state(&python->thread))
		return false;

	uint64_t frame = python->thread ? word(python->thread, at->thread_frame) : 0;

	if (frame && at->cframe_frame != OPD_CPYTHON_ABSENT) {
		python->cframe = frame;
		frame = word(frame, at->cframe_frame);
	}
	if (frame && frame != word(python->thread, at->thread_base_frame))
		python->frame = frame;
	return true;
}

static inline struct opd_cpython_raw_frame read_frame(uint64_t address)
{
	const struct opd_cpython_probe *at = &briefing.probe;
	struct opd_cpython_raw_frame frame = {
		.address = address,
		.owner = (uint8_t)field(address, at->frame_owner, sizeof(uint8_t)),
	};

	/* An entry frame has few of its fields set. */
	if (frame.owner >= OWNED_BY_INTERPRETER)
		return frame;

	uint64_t code = word(address, at->frame_code) & ~(uint64_t)CODE_TAGS;

	frame.code = code;
	frame.instruction = word(address, at->frame_instruction);
	frame.tlbc = (uint16_t)field(address, at->frame_tlbc, sizeof(uint32_t));
	frame.is_entry = (uint8_t)field(address, at->frame_is_entry, sizeof(uint8_t));
	if (code && word(code, briefing.object_type) == (uintptr_t)python_code_type)
		frame.stamp = opd_cpython_stamp(
			word(code, at->code_name), word(code, at->code_file),
			word(code, at->code_lines),
			(uint32_t)field(code, at->code_first_line, sizeof(uint32_t)));
	return frame;
}

#define EACH_FRAME(python, address, count)                                                         \
	for (uint64_t address = (python)->frame, count = 0; (address) && (count) < MOST_FRAMES;    \
	     (address) = word(address, briefing.probe.frame_previous), (count)++)

uint64_t opr_hash_python(const struct opr_python *python, uint64_t hash)
{
	EACH_FRAME(python, address, count)
	{
		struct opd_cpython_raw_frame frame = read_frame(address);

		hash = opr_mix(hash,
			       opr_mix(frame.code + frame.is_entry, (uint64_t)frame.stamp << 32) +
				       frame.instruction);
	}
	return hash;
}

/* Returns the piece for a bytes or str object. A string may be wide, as far as its page goes. */
static struct opd_cpython_piece piece_of(uint64_t object, bool is_text)
{
	uint64_t length = word(object, briefing.probe.object_size);
	uint64_t size = (is_text ? briefing.str_data : briefing.bytes_data) + length;
	uint64_t in_page = ((object + size - 1) | (SMALLEST_PAGE - 1)) + 1 - object;
	uint64_t widest = size + WIDE_HEADER + 3 * length;

	if (is_text)
		size = widest < in_page ? widest : in_page;
	return (struct opd_cpython_piece){ object, size < LARGEST_PIECE ? (size + 7) / 8 * 8
									: LARGEST_PIECE };
}

/* Returns the bytes of the pieces that name @code, and writes them unless @to is NULL. */
static size_t put_code(uint64_t code, char *to)
{
	const struct opd_cpython_probe *at = &briefing.probe;
	uint64_t in_page = ((code + at->code_lines) | (SMALLEST_PAGE - 1)) + 1 - code;
	uint64_t head = in_page < briefing.code_head ? briefing.code_head : in_page;
	const struct opd_cpython_piece pieces[] = {
		{ code, head < OPD_CPYTHON_HEAD_BYTES ? head : OPD_CPYTHON_HEAD_BYTES },
		piece_of(word(code, at->code_name), true),
		piece_of(word(code, at->code_file), true),
		piece_of(word(code, at->code_lines), false),
		/* In 3.10 the instructions are an object of their own, whose length is needed. */
		{ briefing.code_bytes == OPD_CPYTHON_ABSENT ? code
							    : word(code, briefing.code_bytes),
		  briefing.bytes_data },
	};
	size_t size = 0;

	for (size_t i = 0; i < sizeof(pieces) / sizeof(*pieces); i++) {
		if (to) {
			memcpy(to + size, &pieces[i], sizeof(*pieces));
			opr_copy_words(to + size + sizeof(*pieces), pieces[i].address,
				       pieces[i].size);
		}
		size += sizeof(*pieces) + pieces[i].size;
	}
	return size;
}

static uint64_t key_of_code(const struct opd_cpython_raw_frame *frame, uint64_t salt)
{
	return opr_mix(opr_mix(salt, frame->code), frame->stamp);
}

size_t opr_measure_capture(const struct opr_python *python, uint64_t salt)
{
	size_t frames = 0, pieces = 0;

	EACH_FRAME(python, address, count)
	{
		struct opd_cpython_raw_frame frame = read_frame(address);

		frames += sizeof(frame);
		if (frame.stamp && pieces < MOST_PIECE_BYTES &&
		    !opr_was_sent(key_of_code(&frame, salt)))
			pieces += put_code(frame.code, NULL);
	}
	return frames ? sizeof(struct opd_cpython_capture) + frames + pieces : 0;
}

size_t opr_write_capture(const struct opr_python *python, uint64_t salt, void *to, size_t room)
{
	if (!room)
		return 0;

	struct opd_cpython_capture *capture = to;
	struct opd_cpython_raw_frame *frames = (void *)(capture + 1);
	size_t size = sizeof(*capture);

	*capture =
		(struct opd_cpython_capture){ .thread = python->thread, .cframe = python->cframe };
	EACH_FRAME(python, address, count)
	{
		if (size + sizeof(*frames) > room)
			break;
		frames[capture->frame_count++] = read_frame(address);
		size += sizeof(*frames);
		capture->ending = word(address, briefing.probe.frame_previous)
					  ? OPD_CPYTHON_TOO_DEEP
					  : OPD_CPYTHON_WHOLE;
	}

	/* The program could overwrite the ring, so the frames are not read back from there. */
	EACH_FRAME(python, address, count)
	{
		struct opd_cpython_raw_frame frame = read_frame(address);
		uint64_t key = key_of_code(&frame, salt);

		if (frame.stamp && !opr_was_sent(key) &&
		    size + put_code(frame.code, NULL) <= room) {
			size += put_code(frame.code, (char *)to + size);
			opr_note_sent(key);
		}
	}
	return size;
}
