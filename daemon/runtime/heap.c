/* SPDX-License-Identifier: MIT */
/*
 * Stands in front of the program's allocator, and shows the sampler (sampler.h) what passes. All
 * that does not come by these names is caught by hooks.c.
 *
 * The countdown starts at 0, so a thread's first allocation takes the slow path, and the fast path
 * needs no check that the real allocator has been found. The program must not notice any of this:
 * errno is kept, and allocations that the runtime itself causes are passed through.
 */

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "daemon/runtime/hooks.h"
#include "daemon/runtime/sampler.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

static void free_early(void *block);

/* The allocator that the program would use without us. */
static struct {
	void *(*malloc)(size_t);
	void (*free)(void *);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
} next = { .free = free_early };

#define FIND_NEXT(name) (next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

/* Finds the real allocator. Returns false while dlsym() itself allocates, which copes with NULL. */
static bool find_allocator(void)
{
	static volatile bool is_searching;

	if (OPR_LIKELY(next.malloc) || is_searching)
		return next.malloc;
	is_searching = true;
	FIND_NEXT(free);
	FIND_NEXT(calloc);
	FIND_NEXT(realloc);
	FIND_NEXT(posix_memalign);
	FIND_NEXT(aligned_alloc);
	FIND_NEXT(memalign);
	FIND_NEXT(valloc);
	FIND_NEXT(pvalloc);
	return FIND_NEXT(malloc);
}

/*
 * Does the same, and hooks all other functions as soon as there is a collector. The first
 * allocation comes before the constructors of most libraries, and before any second thread.
 */
static bool has_allocator(void)
{
	static bool is_hooked;

	if (OPR_LIKELY(is_hooked))
		return true;
	if (!find_allocator())
		return false;
	if (opr_thread.is_busy || !environ)
		return true;

	int number = errno;

	opr_thread.is_busy = is_hooked = true;
	if (opr_connect())
		opr_hook_program();
	opr_thread.is_busy = false;
	errno = number;
	return true;
}

static void free_early(void *block)
{
	if (block && find_allocator())
		next.free(block);
}

__attribute__((noinline)) static void free_sampled(void *block)
{
	uint64_t serial = opr_forget(block);

	if (serial)
		opr_end_block(serial, NULL);
	next.free(block);
}

OPR_EXPORT void free(void *block)
{
	if (OPR_LIKELY(!opr_may_be_sampled(block)))
		next.free(block);
	else
		free_sampled(block);
}

__attribute__((noinline)) static void *allocate_sampled(size_t size)
{
	return has_allocator() ? opr_sample(next.malloc(size), size) : NULL;
}

OPR_EXPORT void *malloc(size_t size)
{
	return opr_count_down(size) ? next.malloc(size) : allocate_sampled(size);
}

/* In both macros, @call allocates @size bytes. */
#define ALLOCATE_SAMPLED(size, call) (has_allocator() ? opr_sample(call, size) : NULL)
#define ALLOCATE(size, call) (opr_count_down(size) ? (call) : ALLOCATE_SAMPLED(size, call))

OPR_EXPORT void *calloc(size_t count, size_t size)
{
	return ALLOCATE(count * size, next.calloc(count, size));
}

/* A reallocation counts as a release and a new allocation. */
OPR_EXPORT void *realloc(void *block, size_t size)
{
	uint64_t serial = opr_may_be_sampled(block) ? opr_forget(block) : 0;

	if (OPR_LIKELY(!serial))
		return ALLOCATE(size, next.realloc(block, size));

	void *moved = next.realloc(block, size);

	opr_end_block(serial, !moved && size ? block : NULL);
	return opr_count_down(size) ? moved : opr_sample(moved, size);
}

OPR_EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	if (opr_count_down(size))
		return next.posix_memalign(block, alignment, size);

	int number = has_allocator() ? next.posix_memalign(block, alignment, size) : ENOMEM;

	opr_sample(number ? NULL : *block, size);
	return number;
}

OPR_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.aligned_alloc(alignment, size));
}

OPR_EXPORT void *memalign(size_t alignment, size_t size)
{
	return ALLOCATE(size, next.memalign(alignment, size));
}

OPR_EXPORT void *valloc(size_t size)
{
	return ALLOCATE(size, next.valloc(size));
}

OPR_EXPORT void *pvalloc(size_t size)
{
	return ALLOCATE(size, next.pvalloc(size));
}

/* A program that has allocated nothing so far is hooked here. */
__attribute__((constructor)) static void begin(void)
{
	has_allocator();
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
