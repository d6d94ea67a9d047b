/*
 * A loop is a branch to an earlier bytecode. HotSpot rewrites some bytecodes in place as they run,
 * with opcodes of its own from 203 on. Each stands for one of the same length.
 */

#include "daemon/language/hotspot/bytecodes.h"

enum opcode {
	IINC = 132,
	IFEQ = 153,
	JSR = 168,
	TABLESWITCH = 170,
	LOOKUPSWITCH = 171,
	INVOKEVIRTUAL = 182,
	INVOKEDYNAMIC = 186,
	NEWARRAY = 188,
	ANEWARRAY = 189,
	WIDE = 196,
	IFNULL = 198,
	IFNONNULL = 199,
	GOTO_W = 200,
	FAST_INVOKEVFINAL = 227,
	FAST_LINEARSWITCH = 228,
	FAST_BINARYSWITCH = 229,
	INVOKEHANDLE = 233,
};

/* The length of each bytecode, in rows of 32. It is 0 if it varies, and for a breakpoint. */
static const char lengths[] = "11111111111111112323322222111111"
			      "11111111111111111111112222211111"
			      "11111111111111111111111111111111"
			      "11111111111111111111111111111111"
			      "11113111111111111111111113333333"
			      "33333333320011111133333335532311"
			      "33110433550333333333333333331111"
			      "22230023133312";

/* Returns the signed big-endian number at @at, or 0 if it is not within the code. */
static int64_t operand(const uint8_t *code, size_t size, size_t at, size_t length)
{
	if (at + length > size)
		return 0;

	int64_t value = code[at] < 128 ? code[at] : code[at] - 256;

	for (size_t i = 1; i < length; i++)
		value = value * 256 + code[at + i];
	return value;
}

/* Returns 0 or less if the bytecode at @at is not known. */
static int64_t length_at(const uint8_t *code, size_t size, size_t at)
{
	size_t table = (at + 4) / 4 * 4; /* Its first word is a switch's default. */
	int64_t padded = (int64_t)(table - at), first = operand(code, size, table + 4, 4);

	switch (code[at]) {
	case WIDE:
		return at + 1 < size && code[at + 1] == IINC ? 6 : 4;
	case TABLESWITCH:
		return padded + 12 + 4 * (operand(code, size, table + 8, 4) - first + 1);
	case LOOKUPSWITCH:
	case FAST_LINEARSWITCH:
	case FAST_BINARYSWITCH:
		return padded + 8 + 8 * first;
	default:
		return code[at] < strlen(lengths) ? lengths[code[at]] - '0' : 0;
	}
}

static bool is_call(uint8_t opcode)
{
	return (opcode >= INVOKEVIRTUAL && opcode <= INVOKEDYNAMIC) ||
	       opcode == FAST_INVOKEVFINAL || opcode == INVOKEHANDLE;
}

/* Returns how far the bytecode at @at branches, or 0. */
static int64_t distance_at(const uint8_t *code, size_t size, size_t at)
{
	uint8_t opcode = code[at];

	if ((opcode >= IFEQ && opcode < JSR) || opcode == IFNULL || opcode == IFNONNULL)
		return operand(code, size, at + 1, 2);
	return opcode == GOTO_W ? operand(code, size, at + 1, 4) : 0;
}

static const struct opd_jvm_outline unknown = { .has_calls = true, .is_in_loop = true };

struct opd_jvm_outline opd_jvm_outline_code(const struct opd_jvm_method *method,
					    const uint8_t *code, uint32_t index)
{
	struct opd_jvm_outline outline = { 0 };
	size_t size = method->bytecode_size;
	bool has_one_line = true;

	for (size_t at = 0; at < size;) {
		int64_t length = length_at(code, size, at), distance = distance_at(code, size, at);

		if (length <= 0 || (size_t)length > size - at)
			return unknown;
		outline.has_calls |= is_call(code[at]);
		/* The compiled code may clear a new array in a loop of its own. */
		has_one_line &= code[at] != NEWARRAY && code[at] != ANEWARRAY;
		if (distance < 0) {
			uint32_t line = opd_jvm_line_of(method, (uint32_t)at);

			has_one_line &= !outline.loop_line || outline.loop_line == line;
			outline.loop_line = line;
			outline.is_in_loop |= (int64_t)at + distance <= index && index <= at;
		}
		at += (size_t)length;
	}
	if (!has_one_line)
		outline.loop_line = 0;
	return outline;
}

struct opd_jvm_outline opd_jvm_outline(struct opd_jvm *jvm, const struct opd_jvm_method *method,
				       uint32_t index)
{
	g_autofree uint8_t *code = method ? g_malloc(method->bytecode_size) : NULL;

	return code && opd_remote_read(jvm->memory, method->bytecodes, code, method->bytecode_size)
		       ? opd_jvm_outline_code(method, code, index)
		       : unknown;
}
