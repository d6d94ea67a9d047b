/* SPDX-License-Identifier: MIT */
/*
 * A capture is what the BPF program in daemon/source/bpf/ reads of a CPython thread at the instant
 * of a sample. It has raw values only: the program follows the offsets in a probe, and knows no
 * version. All of it comes from the profiled process, and is not to be trusted.
 *
 * The heap's runtime makes the same for an allocation. Both include this file, so it stands alone.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The offset of a field that this version lacks. */
#define OPD_CPYTHON_ABSENT UINT16_MAX
/* The fields of a thread state, a frame and a code object lie within so many bytes of its start. */
#define OPD_CPYTHON_HEAD_BYTES 256

/* Where one process has what the program reads. All but @runtime are offsets of fields. */
struct opd_cpython_probe {
	uint64_t runtime; /* The address of _PyRuntime. */
	uint16_t runtime_interpreters;
	uint16_t interpreter_next, interpreter_threads;
	uint16_t thread_next, thread_id; /* The id is the pthread_t, not the kernel's. */
	uint16_t thread_frame;		 /* The innermost frame, or the cframe that has it. */
	uint16_t thread_interpreter;
	uint16_t thread_base_frame; /* From 3.15 on, the frame that an idle thread has. */
	uint16_t cframe_frame;	    /* Absent unless @thread_frame leads to a cframe. */
	uint16_t frame_previous, frame_code, frame_instruction;
	uint16_t frame_owner, frame_is_entry, frame_tlbc; /* Each may be absent. */
	uint16_t code_name, code_file, code_lines, code_first_line;
	uint16_t object_size; /* The length of a bytes or str object. */
};

/* The runtime must not read past an object's end, so it needs to know more. */
struct opd_cpython_briefing {
	struct opd_cpython_probe probe;
	uint16_t minor;
	uint16_t object_type;
	uint16_t bytes_data, str_data;
	uint16_t code_head;  /* A code object has at least so many bytes, a multiple of 8. */
	uint16_t code_bytes; /* The object with its instructions. Absent from 3.11 on. */
};

struct opd_cpython_raw_frame {
	uint64_t address;
	uint64_t code;	      /* With its two tag bits cleared. */
	uint64_t instruction; /* 8 bytes as they were. In 3.10 only the low 4 are the field. */
	uint32_t stamp;	      /* opd_cpython_stamp(), or 0 if @code could not be read. */
	uint16_t tlbc;	      /* The index of the thread's own copy of the bytecode. */
	uint8_t owner, is_entry;
};

/* A copy of the process's memory. Its bytes follow it, padded to a multiple of 8. */
struct opd_cpython_piece {
	uint64_t address, size;
};

enum opd_cpython_ending {
	OPD_CPYTHON_WHOLE,	/* The last frame is the outermost, or the thread has none. */
	OPD_CPYTHON_TOO_DEEP,	/* There are more frames than the recording asked for. */
	OPD_CPYTHON_UNREADABLE, /* A page was absent, or the thread was not found in time. */
};

/* Without BPF, the recorder makes captures itself. */
enum opd_cpython_origin {
	OPD_CPYTHON_BY_BPF, /* Or by the runtime, which is as sure. */
	OPD_CPYTHON_READ_AT_ONCE,
	OPD_CPYTHON_READ_LATE, /* The thread has had time to run on. */
};

/*
 * The frames follow, innermost first, and then pieces until the end. The first capture of a process
 * that has a code object with some stamp also has pieces for that object's head, name, file and
 * line table, as far as there is room. So code can be named after it has been freed.
 */
struct opd_cpython_capture {
	uint64_t thread; /* The thread state, or 0 if none of the thread's has a frame. */
	uint64_t cframe; /* The innermost one, if any. From outside, an entry frame stands in. */
	uint32_t frame_count;
	uint16_t ending; /* enum opd_cpython_ending */
	uint16_t origin; /* enum opd_cpython_origin */
};

/* Tells a code object from an earlier one at the same address, by four of its fields. Never 0. */
static inline uint32_t opd_cpython_stamp(uint64_t name, uint64_t file, uint64_t lines,
					 uint32_t first_line)
{
	const uint64_t odd = 0x9e3779b97f4a7c15;

	return (uint32_t)((((name * odd + file) * odd + lines) * odd + first_line) * odd >> 32) | 1;
}

/* What takes captures. One thread at a time uses it, and for whole CPUs only the collector's. */
struct opd_capturer {
	/* Gives the samples of @pid captures from now on. Returns false if it cannot. */
	bool (*watch)(struct opd_capturer *capturer, uint32_t pid,
		      const struct opd_cpython_probe *probe);
	void (*forget)(struct opd_capturer *capturer, uint32_t pid);
	bool is_away; /* For the present, even watched processes get no captures. */
};
