/*
 * A table is a run of entries, each for some bytes of code, with the change of the line before
 * them.
 *
 * In 3.10 an entry is two bytes: the size, and the signed change. From 3.11 on its first byte is
 * 1ffffsss, for sss + 1 instructions of two bytes, and the form ffff says how the change is given.
 * Columns follow, in bytes whose highest bit is clear.
 */

#include "daemon/language/cpython/lines.h"

#define NO_LINE_IN_3_10 (-128)
#define ENTRY_MARK 0x80

enum form {
	FORM_SAME_LINE = 10, /* The two after it move on by one and two lines. */
	FORM_WITHOUT_COLUMNS = 13,
	FORM_LONG = 14,
};

struct entry {
	uint64_t size;
	int64_t change;
};

static struct entry take_pair(struct op_cursor *table)
{
	uint8_t size = op_take_u8(table);
	int change = (op_take_u8(table) ^ 0x80) - 0x80;

	return (struct entry){ .size = size, .change = change == NO_LINE_IN_3_10 ? 0 : change };
}

/* A number has six bits to a byte, the lowest first, and its sign in the lowest of all. */
static int64_t take_signed(struct op_cursor *table)
{
	int64_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned shift = 0; byte & 0x40 && shift < 36; shift += 6) {
		byte = op_take_u8(table);
		value |= (int64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

static struct entry take_location(struct op_cursor *table)
{
	uint8_t first = op_take_u8(table);
	int form = first >> 3 & 0xf;
	struct entry entry = { .size = ((first & 7) + UINT64_C(1)) * 2 };

	if (form == FORM_WITHOUT_COLUMNS || form == FORM_LONG)
		entry.change = take_signed(table);
	else if (form > FORM_SAME_LINE && form < FORM_WITHOUT_COLUMNS)
		entry.change = form - FORM_SAME_LINE;
	while (table->left && !(*table->at & ENTRY_MARK))
		op_take_u8(table);
	return entry;
}

uint32_t opd_cpython_line(unsigned minor, struct op_cursor table, uint32_t first_line,
			  uint64_t offset)
{
	int64_t line = first_line;

	while (table.left) {
		struct entry entry = minor == 10 ? take_pair(&table) : take_location(&table);

		line += entry.change;
		if (table.failed || line < 0 || line > INT32_MAX)
			return 0;
		/* A module begins with an instruction on line 0. */
		if (offset < entry.size)
			return line ? (uint32_t)line : first_line;
		offset -= entry.size;
	}
	return 0;
}
