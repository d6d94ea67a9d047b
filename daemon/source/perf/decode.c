/*
 * A perf_event record has no tags. The event's attributes say which fields are present, and they
 * come in the fixed order that perf_event_open(2) gives. So every field is read in that order, and
 * those that the collector has no use for are skipped.
 *
 * Records of imported files come through here too, so the bytes are not trusted. A read past the
 * end gives zeros and makes the cursor fail, which is checked once, at the end of the record. Nor
 * need they be aligned, so a sample's arrays may be indexed only in a copy of the record.
 */

#include "daemon/source/perf/decode.h"

#include <sys/mman.h>

#define BRANCH_ENTRY_SIZE 24
#define BRANCH_COUNTERS (1U << 19) /* A bit of branch_sample_type, since Linux 6.8. */

struct decoder {
	const struct perf_event_attr *attr;
	struct op_cursor in;	   /* What is left of the bytes. */
	uint16_t misc;		   /* The flags in the record's header. */
	struct opd_record *record; /* The result. */
	struct op_cursor *values;  /* It is set to where PERF_SAMPLE_READ begins. */
};

static bool has(const struct decoder *decoder, uint64_t field)
{
	return decoder->attr->sample_type & field;
}

/* Returns the next word if the event's records have @field, and otherwise 0. */
static uint64_t take_if(struct decoder *decoder, uint64_t field)
{
	return has(decoder, field) ? op_take_u64(&decoder->in) : 0;
}

static const void *take_array(struct op_cursor *in, uint64_t count, uint64_t item_size)
{
	return op_take(in, count > in->left ? UINT64_MAX : count * item_size);
}

static void take_task_and_time(struct decoder *decoder)
{
	uint64_t task = take_if(decoder, PERF_SAMPLE_TID);

	decoder->record->pid = (uint32_t)task;
	decoder->record->tid = (uint32_t)(task >> 32);
	decoder->record->time = take_if(decoder, PERF_SAMPLE_TIME);
}

static void take_stream_and_cpu(struct decoder *decoder)
{
	decoder->record->stream |= take_if(decoder, PERF_SAMPLE_ID);
	take_if(decoder, PERF_SAMPLE_STREAM_ID);
	decoder->record->cpu =
		has(decoder, PERF_SAMPLE_CPU) ? (uint32_t)op_take_u64(&decoder->in) : UINT32_MAX;
}

static unsigned count_bits(uint64_t bits)
{
	return (unsigned)__builtin_popcountll(bits);
}

static void skip_counter_values(struct decoder *decoder)
{
	*decoder->values = decoder->in;

	uint64_t format = decoder->attr->read_format;
	uint64_t values = format & PERF_FORMAT_GROUP ? op_take_u64(&decoder->in) : 1;

	take_array(&decoder->in,
		   count_bits(format &
			      (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
		   sizeof(uint64_t));
	take_array(&decoder->in, values,
		   sizeof(uint64_t) *
			   (1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

static void skip_branches(struct decoder *decoder)
{
	uint64_t count = op_take_u64(&decoder->in);

	if (decoder->attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
		op_take_u64(&decoder->in);
	take_array(&decoder->in, count, BRANCH_ENTRY_SIZE);
	if (decoder->attr->branch_sample_type & BRANCH_COUNTERS)
		take_array(&decoder->in, count, sizeof(uint64_t));
}

static void take_user_state(struct decoder *decoder, struct opd_sample *sample)
{
	struct op_cursor *in = &decoder->in;
	uint64_t abi = take_if(decoder, PERF_SAMPLE_REGS_USER);

	if (abi) {
		sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
		sample->register_mask = decoder->attr->sample_regs_user;
		sample->registers =
			take_array(in, count_bits(sample->register_mask), sizeof(uint64_t));
	} else if (has(decoder, PERF_SAMPLE_REGS_USER)) {
		/*
		 * A counter can interrupt the entry to the kernel before the registers are saved.
		 * The user's chain then starts from those of an earlier entry.
		 */
		struct op_cursor chain =
			op_cursor_over(sample->chain, sample->chain_length * sizeof(uint64_t));

		for (size_t i = 0; sample->chain && i < sample->chain_length; i++) {
			if (op_take_u64(&chain) == PERF_CONTEXT_USER)
				sample->chain_length = i;
		}
	}

	uint64_t reserved = take_if(decoder, PERF_SAMPLE_STACK_USER);

	if (reserved) {
		sample->stack = op_take(in, reserved);

		uint64_t copied = op_take_u64(in);

		sample->stack_size = MIN(copied, reserved);
		sample->has_stack_end = copied < reserved;
	}
}

static enum opd_mode mode_of(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_USER:
		return OPD_MODE_USER;
	case PERF_RECORD_MISC_KERNEL:
		return OPD_MODE_KERNEL;
	default:
		return OPD_MODE_GUEST;
	}
}

static enum opd_thread_state state_after_switch(uint16_t misc)
{
	if (!(misc & PERF_RECORD_MISC_SWITCH_OUT))
		return OPD_RUNNING;
	return misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? OPD_PREEMPTED : OPD_BLOCKED;
}

static void decode_sample(struct decoder *decoder)
{
	struct opd_sample *sample = &decoder->record->sample;
	struct op_cursor *in = &decoder->in;

	decoder->record->type = OPD_SAMPLE;
	sample->mode = mode_of(decoder->misc);
	sample->is_exact = decoder->misc & PERF_RECORD_MISC_EXACT_IP;
	/* Without the kernel's chain, nothing shows where an interrupt in the kernel came. */
	sample->is_precise =
		(decoder->attr->precise_ip || sample->is_exact) &&
		!(sample->mode == OPD_MODE_KERNEL && decoder->attr->exclude_callchain_kernel);
	decoder->record->stream = take_if(decoder, PERF_SAMPLE_IDENTIFIER);
	sample->address = take_if(decoder, PERF_SAMPLE_IP);
	take_task_and_time(decoder);
	take_if(decoder, PERF_SAMPLE_ADDR);
	take_stream_and_cpu(decoder);
	sample->period = take_if(decoder, PERF_SAMPLE_PERIOD);
	if (has(decoder, PERF_SAMPLE_READ))
		skip_counter_values(decoder);
	sample->chain_length = take_if(decoder, PERF_SAMPLE_CALLCHAIN);
	sample->chain = take_array(in, sample->chain_length, sizeof(uint64_t));
	if (has(decoder, PERF_SAMPLE_RAW))
		op_take(in, op_take_u32(in));
	if (has(decoder, PERF_SAMPLE_BRANCH_STACK))
		skip_branches(decoder);
	take_user_state(decoder, sample);
	take_if(decoder, PERF_SAMPLE_WEIGHT_TYPE);
	take_if(decoder, PERF_SAMPLE_DATA_SRC);
	take_if(decoder, PERF_SAMPLE_TRANSACTION);
	if (take_if(decoder, PERF_SAMPLE_REGS_INTR))
		take_array(in, count_bits(decoder->attr->sample_regs_intr), sizeof(uint64_t));
	take_if(decoder, PERF_SAMPLE_PHYS_ADDR);
	sample->cgroup = take_if(decoder, PERF_SAMPLE_CGROUP);
}

/* Every record but a sample ends in the fields that say where and when it was written. */
static void take_trailer(struct decoder *decoder)
{
	uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			  PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	size_t size = sizeof(uint64_t) * count_bits(decoder->attr->sample_type & fields);
	struct op_cursor body =
		op_take_cursor(&decoder->in, op_sub_saturating(decoder->in.left, size));

	take_task_and_time(decoder);
	take_stream_and_cpu(decoder);
	decoder->record->stream |= take_if(decoder, PERF_SAMPLE_IDENTIFIER);
	if (!decoder->in.failed)
		decoder->in = body;
}

static void take_subject(struct decoder *decoder, enum opd_record_type type)
{
	decoder->record->type = type;
	decoder->record->pid = op_take_u32(&decoder->in);
	decoder->record->tid = op_take_u32(&decoder->in);
}

static void take_file_identity(struct decoder *decoder, struct opd_mapped *mapped)
{
	struct op_cursor identity = op_take_cursor(&decoder->in, 24);

	/* Some kernels leave the flag set for an event that did not ask, if another one did. */
	if (decoder->misc & PERF_RECORD_MISC_MMAP_BUILD_ID && decoder->attr->build_id) {
		size_t size = op_take_u32(&identity) & 0xff;

		mapped->build_id_size = identity.failed ? 0 : MIN(size, OPD_LONGEST_BUILD_ID);
		if (mapped->build_id_size)
			memcpy(mapped->build_id, identity.at, mapped->build_id_size);
	} else {
		mapped->device = (uint64_t)op_take_u32(&identity) << 32;
		mapped->device |= op_take_u32(&identity);
		mapped->inode = op_take_u64(&identity);
	}
	mapped->is_writable = op_take_u32(&decoder->in) & PROT_WRITE;
	mapped->is_shared = op_take_u32(&decoder->in) & MAP_SHARED;
}

static void decode_mapping(struct decoder *decoder, bool has_identity)
{
	struct opd_mapped *mapped = &decoder->record->mapped;

	take_subject(decoder, OPD_MAPPING);
	mapped->start = op_take_u64(&decoder->in);
	mapped->size = op_take_u64(&decoder->in);
	mapped->offset = op_take_u64(&decoder->in);
	if (has_identity)
		take_file_identity(decoder, mapped);
	decoder->record->text = op_take_string(&decoder->in);
}

static void decode_task(struct decoder *decoder, enum opd_record_type type)
{
	struct opd_record *record = decoder->record;

	record->type = type;
	record->pid = op_take_u32(&decoder->in);
	record->parent.pid = op_take_u32(&decoder->in);
	record->tid = op_take_u32(&decoder->in);
	record->parent.tid = op_take_u32(&decoder->in);
	record->time = op_take_u64(&decoder->in);
}

static void decode_kernel_code(struct decoder *decoder)
{
	struct opd_record *record = decoder->record;

	record->type = OPD_KERNEL_CODE;
	record->code.start = op_take_u64(&decoder->in);
	record->code.size = op_take_u32(&decoder->in);
	record->code.is_bpf = op_take_u16(&decoder->in) == PERF_RECORD_KSYMBOL_TYPE_BPF;
	record->code.is_gone = op_take_u16(&decoder->in) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	record->text = op_take_string(&decoder->in);
}

static bool decode_other(struct decoder *decoder, uint32_t type)
{
	struct opd_record *record = decoder->record;

	if (decoder->attr->sample_id_all)
		take_trailer(decoder);
	switch (type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		decode_mapping(decoder, type == PERF_RECORD_MMAP2);
		return !(decoder->misc & PERF_RECORD_MISC_MMAP_DATA);
	case PERF_RECORD_COMM:
		take_subject(decoder,
			     decoder->misc & PERF_RECORD_MISC_COMM_EXEC ? OPD_EXEC : OPD_NAME);
		record->text = op_take_string(&decoder->in);
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		decode_task(decoder, type == PERF_RECORD_FORK ? OPD_FORK : OPD_EXIT);
		return true;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		record->type = OPD_LOST_SAMPLES;
		if (type == PERF_RECORD_LOST)
			record->stream = op_take_u64(&decoder->in);
		record->lost = op_take_u64(&decoder->in);
		return true;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		record->type = type == PERF_RECORD_THROTTLE ? OPD_THROTTLE : OPD_UNTHROTTLE;
		record->time = op_take_u64(&decoder->in);
		return true;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->type = OPD_SWITCH;
		record->change.state = state_after_switch(decoder->misc);
		return true;
	case PERF_RECORD_KSYMBOL:
		decode_kernel_code(decoder);
		return true;
	case PERF_RECORD_CGROUP:
		record->type = OPD_CGROUP;
		record->cgroup = op_take_u64(&decoder->in);
		record->text = op_take_string(&decoder->in);
		return true;
	default:
		return false;
	}
}

bool opd_perf_decode(const struct perf_event_attr *attr, const void *bytes, size_t size,
		     struct opd_record *record)
{
	struct op_cursor values;

	return opd_perf_decode_with_values(attr, bytes, size, record, &values);
}

bool opd_perf_decode_with_values(const struct perf_event_attr *attr, const void *bytes, size_t size,
				 struct opd_record *record, struct op_cursor *values)
{
	struct decoder decoder = {
		.attr = attr,
		.in = op_cursor_over(bytes, size),
		.record = record,
		.values = values,
	};
	uint32_t type = op_take_u32(&decoder.in);

	memset(record, 0, sizeof(*record));
	decoder.misc = op_take_u16(&decoder.in);
	op_take_u16(&decoder.in);
	if (type == PERF_RECORD_SAMPLE)
		decode_sample(&decoder);
	else if (!decode_other(&decoder, type))
		return false;
	return !decoder.in.failed;
}
