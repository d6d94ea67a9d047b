/*
 * Up to 3.12, a row of layouts.inc has the offsets of fields. From 3.13 on the interpreter has them
 * itself, in _Py_DebugOffsets, and the row says where in that structure each one is. CPython keeps
 * both kinds of layout fixed from a version's first release candidate on.
 */

#include "daemon/language/cpython/layout.h"

#define FIRST_WITH_DEBUG_OFFSETS 13
#define DEBUG_COOKIE "xdebugpy"
#define RELEASE_CANDIDATE 0xc

#define ABSENT OPD_CPYTHON_ABSENT
static const struct opd_cpython_layout layouts[] = {
#include "daemon/language/cpython/layouts.inc"
};

/* Replaces each of @at by the offset that @runtime has there. */
static bool take_own_offsets(struct op_cursor runtime, struct opd_cpython_offsets *at)
{
	uint16_t offsets[sizeof(*at) / sizeof(uint16_t)];

	memcpy(offsets, at, sizeof(offsets));
	for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
		struct op_cursor in = runtime;

		if (offsets[i] == ABSENT)
			continue;
		op_take(&in, offsets[i]);

		uint64_t offset = op_take_u64(&in);

		if (in.failed || offset >= ABSENT)
			return false;
		offsets[i] = (uint16_t)offset;
	}
	memcpy(at, offsets, sizeof(offsets));
	return true;
}

bool opd_cpython_find_layout(uint32_t version, struct op_cursor runtime,
			     struct opd_cpython_layout *layout)
{
	unsigned minor = version >> 16 & 0xff;
	bool has_own = minor >= FIRST_WITH_DEBUG_OFFSETS, is_free_threaded = false;

	if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE)
		return false;
	if (has_own) {
		struct op_cursor in = runtime;
		const char *cookie = op_take(&in, strlen(DEBUG_COOKIE));

		if (op_take_u64(&in) != version ||
		    memcmp(cookie, DEBUG_COOKIE, strlen(DEBUG_COOKIE)) != 0)
			return false;
		is_free_threaded = op_take_u64(&in);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
		if (layouts[i].minor == minor && layouts[i].is_free_threaded == is_free_threaded) {
			*layout = layouts[i];
			return !has_own || take_own_offsets(runtime, &layout->at);
		}
	}
	return false;
}

struct opd_cpython_probe opd_cpython_probe_of(const struct opd_cpython_layout *layout,
					      uint64_t runtime)
{
	const struct opd_cpython_offsets *at = &layout->at;

	return (struct opd_cpython_probe){
		.runtime = runtime,
		.runtime_interpreters = at->runtime_interpreters,
		.interpreter_next = at->interpreter_next,
		.interpreter_threads = at->interpreter_threads,
		.thread_next = at->thread_next,
		.thread_id = at->thread_id,
		.thread_frame = at->thread_frame,
		.thread_interpreter = at->thread_interpreter,
		.thread_base_frame = at->thread_base_frame,
		.cframe_frame = at->cframe_frame,
		.frame_previous = at->frame_previous,
		.frame_code = at->frame_code,
		.frame_instruction = at->frame_instruction,
		.frame_owner = at->frame_owner,
		.frame_is_entry = at->frame_is_entry,
		.frame_tlbc = at->frame_tlbc,
		.code_name = at->code_name,
		.code_file = at->code_file,
		.code_lines = at->code_lines,
		.code_first_line = at->code_first_line,
		.object_size = at->object_size,
	};
}
