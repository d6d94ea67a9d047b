/* SPDX-License-Identifier: MIT */
/*
 * The runtime never unwinds. It copies the registers and the top of the stack, as the kernel does
 * for a sample, and the collector walks them.
 *
 * The copy must not run past the end of the stack, and a program may run on a stack of its own
 * making. So each thread knows a range of its stack to be readable, and copies directly only from
 * there. Any other copy is made by the kernel, which stops at an unmapped page. If such a copy
 * reaches the known range, that range grows down to it.
 */

#include "daemon/runtime/snapshot.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/runtime/link.h"

#define SMALLEST_PAGE 4096

/* The callee-saved registers, stack pointer and program counter, by perf_event's numbers. */
#if defined(__x86_64__)
#define REGISTER_MASK UINT64_C(0xf001c2)
#define REGISTER_COUNT 8
#define STACK_POINTER 2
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
#define STACK_POINTER 12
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
#define STACK_POINTER 0
#define SAVE_REGISTERS(to) (*(to) = (uintptr_t)__builtin_frame_address(0))
#endif

/* The part of this thread's own stack that is known to be readable. */
static OPR_THREAD_LOCAL uintptr_t known_low, known_high;

/*
 * Returns an address above all frames of this thread's stack. libc puts a thread's descriptor above
 * its stack, and the kernel puts the AT_RANDOM bytes above that of the first thread.
 */
static uintptr_t stack_top(uintptr_t pointer)
{
	uintptr_t descriptor = (uintptr_t)pthread_self();

	return descriptor > pointer ? descriptor : getauxval(AT_RANDOM);
}

/* Copies the stack from @from upwards, and returns the number of bytes. */
static size_t copy_stack(void *to, uintptr_t from)
{
	if (!from)
		return 0;
	if (!known_high)
		known_low = known_high = stack_top(from);

	size_t size =
		known_high - from < opr_terms.stack_size ? known_high - from : opr_terms.stack_size;
	struct iovec target = { to, size }, source = { (void *)from, size };

	if (from < known_low || from >= known_high) {
		long got = syscall(SYS_process_vm_readv, (long)opr_thread.pid, &target, 1L, &source,
				   1L, 0L);

		if (got > 0 && from < known_low && from + (size_t)got >= known_low)
			known_low = from / SMALLEST_PAGE * SMALLEST_PAGE;
		if (got > 0)
			return (size_t)got;
		if (size > SMALLEST_PAGE - from % SMALLEST_PAGE)
			size = SMALLEST_PAGE - from % SMALLEST_PAGE;
	}
	/* A sanitizer in the program would stop memcpy() at the gaps between variables. */
	for (size_t word = 0; word < size / sizeof(uint64_t); word++)
		((uint64_t *)to)[word] = ((const volatile uint64_t *)source.iov_base)[word];
	return size / sizeof(uint64_t) * sizeof(uint64_t);
}

bool opr_send_allocation(uint64_t serial, uint64_t size)
{
	uint64_t registers[REGISTER_COUNT] = { 0 };
	size_t register_bytes = REGISTER_MASK ? sizeof(registers) : 0;
	struct opr_record *record = opr_reserve(register_bytes + opr_terms.stack_size);

	if (!record)
		return false;
	SAVE_REGISTERS(registers);
	memcpy(record + 1, registers, register_bytes);

	size_t copied = copy_stack((char *)(record + 1) + register_bytes, registers[STACK_POINTER]);

	*record = (struct opr_record){
		.type = OPR_ALLOCATION,
		.time = opr_now(),
		.values = { serial, size, REGISTER_MASK, copied },
	};
	opr_commit_allocation(record, register_bytes + copied);
	return true;
}
