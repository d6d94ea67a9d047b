/* SPDX-License-Identifier: MIT */
/*
 * Sends an allocation with its stack, in the fastest of the ways that stack.h describes.
 *
 * A copy must not run past the end of the stack. That end is known only for the thread's own, and
 * what lies above a fiber's may be unmapped at any moment. So of any other stack only the first
 * page is copied, and the thread holds still while the collector reads the rest.
 */

#include "daemon/runtime/snapshot.h"

#include <errno.h>
#include <string.h>

#include "daemon/runtime/own_stack.h"
#include "daemon/runtime/python.h"
#include "daemon/runtime/sent.h"
#include "daemon/runtime/walk.h"

#define SMALLEST_PAGE 4096

/* The callee-saved registers, stack pointer and program counter, by perf_event's numbers. */
#if defined(__x86_64__)
#define REGISTER_MASK UINT64_C(0xf001c2)
#define REGISTER_COUNT 8
#define FRAME_POINTER 1
#define STACK_POINTER 2
#define PROGRAM_COUNTER 3
#define SAVE_REGISTERS(to)                                                                         \
	__asm__ volatile("mov %%rbx, (%0); mov %%rbp, 8(%0); mov %%rsp, 16(%0);"                   \
			 "mov %%r12, 32(%0); mov %%r13, 40(%0); mov %%r14, 48(%0);"                \
			 "mov %%r15, 56(%0); lea (%%rip), %%rax; mov %%rax, 24(%0)"                \
			 :                                                                         \
			 : "D"(to)                                                                 \
			 : "rax", "memory")
#elif defined(__aarch64__)
#define REGISTER_MASK UINT64_C(0x1fff80000)
#define REGISTER_COUNT 14
#define FRAME_POINTER 10
#define STACK_POINTER 12
#define PROGRAM_COUNTER 13
#define SAVE_REGISTERS(to)                                                                         \
	__asm__ volatile("stp x19, x20, [%0]\n stp x21, x22, [%0, 16]\n stp x23, x24, [%0, 32]\n"  \
			 "stp x25, x26, [%0, 48]\n stp x27, x28, [%0, 64]\n"                       \
			 "stp x29, x30, [%0, 80]\n mov x9, sp\n adr x10, .\n"                      \
			 "stp x9, x10, [%0, 96]"                                                   \
			 :                                                                         \
			 : "r"(to)                                                                 \
			 : "x9", "x10", "memory")
#else
#define REGISTER_MASK UINT64_C(0)
#define REGISTER_COUNT 1
#define FRAME_POINTER 0
#define STACK_POINTER 0
#define PROGRAM_COUNTER 0
#define SAVE_REGISTERS(to) (*(to) = (uintptr_t)__builtin_frame_address(0))
#endif

#define REGISTER_BYTES (REGISTER_MASK ? REGISTER_COUNT * sizeof(uint64_t) : 0)

struct allocation {
	uint64_t serial, size;
	uint64_t registers[REGISTER_COUNT];
	struct opr_walk walk;
	struct opr_python python;
	uint64_t salt; /* For keys. The collector keeps each thread's apart. */
	uint64_t key;  /* That of its stack, or 0 if it is sent as a copy. */
	uint32_t flags;
};

enum outcome {
	SENT,
	LOST,
	NEEDS_COPY,
};

static void commit(const struct allocation *allocation, struct opr_record *record, size_t extra)
{
	struct opr_slot *slot = opr_thread.slot;
	bool holds_still = allocation->flags & (OPR_LACKS_STACK | OPR_LACKS_CAPTURE);

	*record = (struct opr_record){
		.type = OPR_ALLOCATION,
		.time = opr_now(),
		.values = { allocation->serial, allocation->size, allocation->key },
	};
	if (holds_still) {
		OPR_STORE(slot->held_serial, allocation->serial);
		OPR_STORE(slot->call, OPR_AWAITS_READING);
	}
	opr_commit(record, extra);
	if (holds_still) {
		opr_await(OPR_AWAITS_READING);
		OPR_STORE(slot->held_serial, 0);
	}
}

/* Sends @allocation with a list of @frame_count frames, or a copy of @copy_size bytes. */
static enum outcome send_stack(struct allocation *allocation, uint32_t frame_count,
			       size_t copy_size)
{
	struct opr_walk again = allocation->walk;
	size_t capture_size = opr_measure_capture(&allocation->python, allocation->salt);
	size_t size =
		sizeof(struct opr_stack) + REGISTER_BYTES + frame_count * sizeof(struct opr_frame);
	struct opr_record *record = opr_reserve(size + capture_size + copy_size);

	if (!record)
		return LOST;

	char *start = (char *)(record + 1), *registers = start + sizeof(struct opr_stack);

	memcpy(registers, allocation->registers, REGISTER_BYTES);
	if (frame_count)
		opr_walk(&again, (void *)(registers + REGISTER_BYTES), frame_count);
	/* A step may have been dropped from the table since the first walk. */
	if (again.hash != allocation->walk.hash)
		return NEEDS_COPY;
	capture_size = opr_write_capture(&allocation->python, allocation->salt, start + size,
					 capture_size);
	opr_copy_words(start + size + capture_size, again.first.stack_pointer, copy_size);
	*(struct opr_stack *)(void *)start = (struct opr_stack){
		.register_mask = REGISTER_MASK,
		.salt = again.salt,
		.flags = allocation->flags |
			 (allocation->walk.ends_at_fiber ? OPR_ENDS_AT_FIBER : 0),
		.frame_count = frame_count,
		.capture_size = (uint32_t)capture_size,
		.copy_size = (uint32_t)copy_size,
	};
	commit(allocation, record, size + capture_size + copy_size);
	return SENT;
}

static enum outcome send_copy(struct allocation *allocation)
{
	uintptr_t from = allocation->walk.first.stack_pointer, top = allocation->walk.top;
	size_t size = top ? top - from : SMALLEST_PAGE - from % SMALLEST_PAGE;

	if (size >= opr_terms.stack_size)
		size = opr_terms.stack_size;
	else if (!top)
		allocation->flags |= OPR_LACKS_STACK;
	allocation->key = 0;
	return send_stack(allocation, 0, opr_readable_bytes(from, size) / 8 * 8);
}

static enum outcome send_key_or_list(struct allocation *allocation)
{
	allocation->key = opr_mix(opr_hash_python(&allocation->python, allocation->walk.hash),
				  allocation->salt);
	if (!opr_was_sent(allocation->key)) {
		enum outcome outcome = send_stack(allocation, allocation->walk.count, 0);

		if (outcome == SENT)
			opr_note_sent(allocation->key);
		return outcome;
	}

	struct opr_record *record = opr_reserve(0);

	if (record)
		commit(allocation, record, 0);
	return record ? SENT : LOST;
}

bool opr_send_allocation(uint64_t serial, uint64_t size)
{
	struct allocation allocation;
	const uint64_t *registers = allocation.registers;
	enum outcome outcome = NEEDS_COPY;

	memset(allocation.registers, 0, sizeof(allocation.registers));
	SAVE_REGISTERS(allocation.registers);
	allocation.serial = serial;
	allocation.size = size;
	allocation.walk = (struct opr_walk){
		.first = { registers[PROGRAM_COUNTER], registers[STACK_POINTER] },
		.frame_pointer = registers[FRAME_POINTER],
		.salt = opr_mix(0, OPR_LOAD(opr_process.code_epoch)),
		.top = opr_own_stack_top(registers[STACK_POINTER]),
	};
	allocation.salt = opr_mix(opr_mix(allocation.walk.salt, opr_thread.since),
				  (uintptr_t)opr_thread.slot);
	opr_walk(&allocation.walk, NULL, OPR_MOST_FRAMES);
	allocation.flags =
		opr_find_python(&allocation.python, allocation.walk.caller) ? 0 : OPR_LACKS_CAPTURE;
	if (allocation.walk.is_whole && !allocation.flags)
		outcome = send_key_or_list(&allocation);
	if (outcome == NEEDS_COPY)
		outcome = send_copy(&allocation);
	return outcome == SENT;
}

/* A JVM's frames are named from its memory, which must last until the collector has caught up. */
__attribute__((destructor)) static void await_names(void)
{
	int number = errno;

	if (opr_thread.is_busy || !opr_has_machine(OPR_MACHINE_ON_STACK))
		return;
	opr_thread.is_busy = true;
	if (opr_join())
		opr_call(OPR_AWAITS_COLLECTOR);
	opr_thread.is_busy = false;
	errno = number;
}
