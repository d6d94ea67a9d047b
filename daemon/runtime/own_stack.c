/* SPDX-License-Identifier: MIT */
/*
 * pthread_getattr_np() allocates and makes system calls, so it cannot be asked. But glibc keeps the
 * start and size of a thread's stack side by side in its descriptor, and gives the first thread 0
 * and __libc_stack_end there. That shows where the two fields are. Another thread's values count
 * only if its descriptor lies between them, as it must. Otherwise it has no stack of its own here,
 * which is slower and just as right.
 */

#include "daemon/runtime/own_stack.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "daemon/runtime/link.h"

#define SMALLEST_PAGE 4096
#define DESCRIPTOR_WORDS 224 /* No architecture has a smaller one. */
/* The kernel places no other mapping this near below the first stack. */
#define FIRST_STACK_GAP (128 << 20)

extern void *opr_libc_stack_end __asm__("__libc_stack_end");

static struct {
	const uintptr_t *descriptor;
	uintptr_t top, size;
} first;
static size_t size_field; /* Its index in a descriptor, or 0 if it was not found. */

void opr_find_first_stack(void)
{
	if (OPR_LIKELY(first.descriptor))
		return;

	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_STACK, &limit);
	first.descriptor = (const uintptr_t *)pthread_self();
	first.top = getauxval(AT_RANDOM);
	first.size = limit.rlim_cur < FIRST_STACK_GAP ? limit.rlim_cur : FIRST_STACK_GAP;
	for (size_t i = 1; i < DESCRIPTOR_WORDS && !size_field; i++) {
		if (first.descriptor[i] == (uintptr_t)opr_libc_stack_end &&
		    !first.descriptor[i - 1])
			size_field = i;
	}
}

bool opr_is_first_thread(void)
{
	return (const uintptr_t *)pthread_self() == first.descriptor;
}

uintptr_t opr_own_stack_top(uintptr_t pointer)
{
	const uintptr_t *descriptor = (const uintptr_t *)pthread_self();
	uintptr_t top = (uintptr_t)descriptor;

	if (descriptor == first.descriptor)
		return first.top - pointer <= first.size ? first.top : 0;
	if (!size_field)
		return 0;

	uintptr_t start = descriptor[size_field - 1];

	return start && start <= pointer && pointer < top && top - start < descriptor[size_field]
		       ? top
		       : 0;
}

/*
 * A program may have put guard pages into its own stack, to run fibers there. futex() fails with
 * EFAULT on those. On any other it fails too, or ends at once.
 */
size_t opr_readable_bytes(uintptr_t pointer, size_t size)
{
	const long unlikely_value = 0x6f707367;

	for (uintptr_t page = (pointer | (SMALLEST_PAGE - 1)) + 1; page - pointer < size;
	     page += SMALLEST_PAGE) {
		if (syscall(SYS_futex, page, FUTEX_WAIT_PRIVATE, unlikely_value,
			    &(struct timespec){ 0 }, NULL, 0L) &&
		    errno == EFAULT)
			return page - pointer;
	}
	return size;
}
