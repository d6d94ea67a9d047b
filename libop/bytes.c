#include "libop/bytes.h"

int64_t op_take_signed_varint(struct op_cursor *cursor)
{
	size_t before = cursor->left;
	uint64_t value = op_take_varint(cursor);
	size_t bits = 7 * (before - cursor->left);

	if (bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

size_t op_take_count(struct op_cursor *cursor)
{
	uint64_t count = op_take_varint(cursor);

	if (count <= cursor->left)
		return count;
	op_cursor_fail(cursor);
	return 0;
}

const char *op_take_string(struct op_cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
	const char *text = op_take(cursor, length + 1);

	return text ? text : "";
}

struct op_cursor op_take_cursor(struct op_cursor *cursor, uint64_t size)
{
	struct op_cursor part = op_cursor_over(op_take(cursor, size), size);

	if (cursor->failed)
		op_cursor_fail(&part);
	return part;
}

void op_put_fixed(GByteArray *out, uint64_t value, size_t size)
{
	uint64_t little = GUINT64_TO_LE(value);

	g_byte_array_append(out, (const uint8_t *)&little, (guint)size);
}

void op_put_varint(GByteArray *out, uint64_t value)
{
	uint8_t bytes[10];
	guint size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = (uint8_t)(value | 0x80);
	bytes[size++] = (uint8_t)value;
	g_byte_array_append(out, bytes, size);
}

void op_put_signed_varint(GByteArray *out, int64_t value)
{
	for (; value < -64 || value > 63; value >>= 7)
		op_put_fixed(out, (uint64_t)value | 0x80, 1);
	op_put_fixed(out, (uint64_t)value & 0x7f, 1);
}

void op_put_string(GByteArray *out, const char *text)
{
	g_byte_array_append(out, (const uint8_t *)text, (guint)strlen(text) + 1);
}

char *op_hex(const void *bytes, size_t size)
{
	char *hex = g_malloc0(2 * size + 1);

	for (size_t i = 0; i < 2 * size; i++)
		hex[i] = "0123456789abcdef"[((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) &
					    0xf];
	return hex;
}
