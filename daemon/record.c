#include "daemon/record.h"

static size_t chain_bytes(const struct opd_sample *sample)
{
	return sample->chain_length * sizeof(uint64_t);
}

static size_t register_bytes(const struct opd_sample *sample)
{
	return sample->register_mask
		       ? (size_t)__builtin_popcountll(sample->register_mask) * sizeof(uint64_t)
		       : 0;
}

/* There is no default, so the compiler asks about each new type. */
static bool has_sample(const struct opd_record *record)
{
	switch (record->type) {
	case OPD_SAMPLE:
	case OPD_SWITCH_STACK:
	case OPD_POLLED_STACK:
	case OPD_WAKE_UP:
	case OPD_ALLOCATION:
	case OPD_TRACE_DELTA:
		return true;
	case OPD_MAPPING:
	case OPD_NAME:
	case OPD_EXEC:
	case OPD_FORK:
	case OPD_EXIT:
	case OPD_KERNEL_CODE:
	case OPD_CGROUP:
	case OPD_LOST_SAMPLES:
	case OPD_LOST_TASK_RECORDS:
	case OPD_LOST_SWITCHES:
	case OPD_THROTTLE:
	case OPD_UNTHROTTLE:
	case OPD_SWITCH:
	case OPD_WAIT_CALL:
	case OPD_THREAD_STATUS:
	case OPD_MARK:
	case OPD_ARGUMENTS:
	case OPD_RELEASE:
		break;
	}
	return false;
}

size_t opd_record_size(const struct opd_record *record)
{
	const struct opd_sample *sample = &record->sample;

	if (has_sample(record))
		return sizeof(*record) + chain_bytes(sample) + register_bytes(sample) +
		       sample->capture_size + sample->stack_size;
	return sizeof(*record) + (record->text ? strlen(record->text) + 1 : 0);
}

/* Copies @data to *@end, which moves past it. Returns the copy, or NULL if it is empty. */
static const void *append(char **end, const void *data, size_t size)
{
	if (!size)
		return NULL;
	*end += size;
	return memcpy(*end - size, data, size);
}

struct opd_record *opd_record_copy(const struct opd_record *record)
{
	struct opd_record *copy = g_malloc(opd_record_size(record));
	struct opd_sample *sample = &copy->sample;
	char *end = (char *)(copy + 1);

	*copy = *record;
	if (has_sample(record)) {
		sample->chain = append(&end, sample->chain, chain_bytes(sample));
		sample->registers = append(&end, sample->registers, register_bytes(sample));
		sample->capture = append(&end, sample->capture, sample->capture_size);
		sample->stack = append(&end, sample->stack, sample->stack_size);
	} else if (record->text) {
		copy->text = append(&end, record->text, strlen(record->text) + 1);
	}
	return copy;
}
