/* What a method's bytecodes say of its loops and calls. */
#pragma once

#include "daemon/language/hotspot/methods.h"

struct opd_jvm_outline {
	bool has_calls;
	bool is_in_loop;    /* A loop lies around the bytecode that was asked about. */
	uint32_t loop_line; /* The line that repeats each of its loops, or 0 if there is no one. */
};

/*
 * Describes @method, and its bytecode at @index. A method that is NULL or cannot be read has calls,
 * and a loop around every bytecode.
 */
struct opd_jvm_outline opd_jvm_outline(struct opd_jvm *jvm, const struct opd_jvm_method *method,
				       uint32_t index);

/* The same for the method's @code. */
struct opd_jvm_outline opd_jvm_outline_code(const struct opd_jvm_method *method,
					    const uint8_t *code, uint32_t index);
