#include "libop/store/stretch.h"

#define MICROSECOND 1000

static bool continues(const struct op_stretch *a, const struct op_stretch *b)
{
	if (a->context != b->context || (a->end != b->start && b->end != a->start))
		return false;
	for (enum op_stretch_part part = 0; part < OP_STRETCH_PARTS; part++) {
		if (a->ns[part] == a->end - a->start && b->ns[part] == b->end - b->start)
			return true;
	}
	return false;
}

bool op_stretch_join(struct op_stretch *sum, const struct op_stretch *more, uint64_t grain)
{
	uint64_t start = MIN(sum->start, more->start), end = MAX(sum->end, more->end);

	if (end - start > grain && !continues(sum, more))
		return false;
	if (more->end > sum->end)
		sum->context = more->context;
	sum->start = start;
	sum->end = end;
	for (enum op_stretch_part part = 0; part < OP_STRETCH_PARTS; part++)
		sum->ns[part] += more->ns[part];
	return true;
}

/* Each part is rounded where it would end if they lay in a row, so a full stretch stays full. */
void op_put_stretch(GByteArray *out, const struct op_stretch *stretch, uint64_t *last)
{
	uint64_t start = stretch->start / MICROSECOND, at = stretch->start;

	op_put_varint(out, stretch->context);
	op_put_signed_varint(out, (int64_t)(start - *last));
	op_put_varint(out, stretch->end / MICROSECOND - start);
	for (enum op_stretch_part part = 0; part < OP_STRETCH_PARTS; part++) {
		op_put_varint(out, (at + stretch->ns[part]) / MICROSECOND - at / MICROSECOND);
		at += stretch->ns[part];
	}
	*last = start;
}

uint64_t op_take_stretch(struct op_cursor *in, struct op_stretch *stretch, uint64_t *last)
{
	uint64_t context = op_take_varint(in);

	*last += (uint64_t)op_take_signed_varint(in);

	uint64_t length = op_take_varint(in);

	if (*last > INT64_MAX / MICROSECOND || length > INT64_MAX / MICROSECOND)
		op_cursor_fail(in);
	stretch->start = *last * MICROSECOND;
	stretch->end = (*last + length) * MICROSECOND;
	for (enum op_stretch_part part = 0; part < OP_STRETCH_PARTS; part++) {
		uint64_t amount = op_take_varint(in);

		stretch->ns[part] = MIN(amount, length) * MICROSECOND;
	}
	return context;
}
