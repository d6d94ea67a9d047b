#include "daemon/source/channel/held.h"

#include "daemon/unwind/walker.h"
#include "libop/files.h"

/* Returns a copy of @record with all of its stack, or just a copy if that cannot be read. */
static struct opd_record *with_stack(struct opd_held_reader *reader, const struct opd_slot *slot,
				     struct opd_record record)
{
	const struct opd_arch *arch = opd_native_arch();
	struct opd_sample *sample = &record.sample;
	struct opd_remote remote = opd_vm_memory_remote(&reader->memory);
	g_autofree uint8_t *stack = g_malloc(slot->terms->stack_size);

	if (reader->memory.tid != slot->tid || reader->since != slot->since) {
		op_close(&reader->memory.fd);
		reader->memory = (struct opd_vm_memory){ .tid = slot->tid, .fd = -1 };
		reader->since = slot->since;
	}
	opd_remote_renew(&remote);

	size_t size =
		opd_remote_read_some(&remote,
				     opd_register_from_perf(arch, sample->register_mask,
							    sample->registers, arch->stack_pointer),
				     stack, slot->terms->stack_size);

	if (size && size >= sample->stack_size) {
		/* The thread has used the top of its stack since it copied that. */
		if (sample->stack_size)
			memcpy(stack, sample->stack, sample->stack_size);
		sample->stack = stack;
		sample->stack_size = size;
		sample->has_stack_end = size < slot->terms->stack_size;
	}
	return opd_record_copy(&record);
}

struct opd_record *opd_complete_allocation(struct opd_held_reader *reader,
					   const struct opd_slot *slot, struct opd_record *record)
{
	struct opd_record *whole = record->block.lacks_stack && opd_native_arch()
					   ? with_stack(reader, slot, *record)
					   : opd_record_copy(record);

	if (record->block.lacks_capture)
		whole = opd_languages_capture_one(reader->languages, whole);

	/* The thread may have given up waiting. */
	bool has_stayed = record->block.serial == OPR_LOAD(slot->shared->held_serial);

	g_free(has_stayed ? record : whole);
	return has_stayed ? whole : record;
}

enum opr_machine opd_tell_of_machine(const struct opd_held_reader *reader,
				     const struct opd_slot *slot, bool with_briefing)
{
	uint64_t briefing[OPR_BRIEFING_WORDS] = { 0 };
	enum opr_machine machine = OPR_NO_MACHINE;

	if (opd_languages_need_captures(reader->languages, slot->pid))
		machine = opd_languages_brief(reader->languages, slot->pid, briefing)
				  ? OPR_PYTHON
				  : OPR_MACHINE_ON_STACK;
	if (with_briefing)
		memcpy(slot->shared->briefing, briefing, sizeof(briefing));
	if (OPR_LOAD(slot->shared->machine) != machine)
		OPR_STORE(slot->shared->machine, machine);
	return machine;
}
