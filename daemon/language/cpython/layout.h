/* Where one build of CPython keeps what is read of it. */
#pragma once

#include "daemon/language/cpython/capture.h"
#include "libop/base.h"
#include "libop/bytes.h"

/* The offsets of fields in bytes. A field that the version lacks is OPD_CPYTHON_ABSENT. */
struct opd_cpython_offsets {
	uint16_t runtime_interpreters;
	uint16_t interpreter_next, interpreter_threads;
	uint16_t thread_next;
	uint16_t thread_id, thread_native_id; /* Its pthread_t, and the kernel's id for it. */
	uint16_t thread_frame;		      /* The innermost frame, or the cframe that has it. */
	uint16_t thread_interpreter, thread_base_frame;
	uint16_t thread_cframe, cframe_frame;
	uint16_t frame_previous, frame_code, frame_instruction;
	uint16_t frame_owner, frame_is_entry, frame_tlbc;
	uint16_t code_name, code_file, code_lines, code_first_line;
	uint16_t code_bytecode; /* The instructions, or in 3.10 a pointer to a bytes object. */
	uint16_t code_tlbc;	/* The array of the threads' own copies of the instructions. */
	uint16_t object_type;
	uint16_t object_size; /* The length of a bytes, str or code object. */
	uint16_t bytes_data;
	uint16_t str_state;
	uint16_t str_ascii_data; /* Where the characters of a compact ASCII string begin. */
};

struct opd_cpython_layout {
	unsigned minor;
	bool is_free_threaded;
	struct opd_cpython_offsets at;
	/* The lowest bit of three fields in the state of a string. */
	uint8_t str_kind_bit, str_compact_bit, str_ascii_bit;
	/* The header of a string that is not ASCII is longer by so many bytes. */
	uint8_t str_wide_header;
};

/* From 3.13 on, _PyRuntime opens with the interpreter's own offsets, within so many bytes. */
#define OPD_CPYTHON_DEBUG_OFFSETS_BYTES 1024

/*
 * Finds the layout of the 64-bit interpreter whose PY_VERSION_HEX is @version, and whose _PyRuntime
 * begins with the bytes of @runtime. Returns false if it is not known.
 */
bool opd_cpython_find_layout(uint32_t version, struct op_cursor runtime,
			     struct opd_cpython_layout *layout);

/* Returns what a capture needs to know of the interpreter whose _PyRuntime is at @runtime. */
struct opd_cpython_probe opd_cpython_probe_of(const struct opd_cpython_layout *layout,
					      uint64_t runtime);

/* From 3.12 on, each call of the eval loop links in such a frame, which lies on the C stack. */
static inline bool opd_cpython_is_entry_frame(const struct opd_cpython_raw_frame *frame)
{
	const uint8_t owned_by_interpreter = 3;

	return frame->owner >= owned_by_interpreter;
}

/* The first bytes of a structure. */
struct opd_cpython_head {
	uint8_t bytes[OPD_CPYTHON_HEAD_BYTES];
};

/* Returns the field of @size bytes at @offset, or 0 if it is absent. */
static inline uint64_t opd_cpython_field(const struct opd_cpython_head *head, uint16_t offset,
					 size_t size)
{
	struct op_cursor in = op_cursor_over(head->bytes, sizeof(head->bytes));

	op_take(&in, offset);
	return op_take_fixed(&in, size);
}

static inline uint64_t opd_cpython_word(const struct opd_cpython_head *head, uint16_t offset)
{
	return opd_cpython_field(head, offset, sizeof(uint64_t));
}
