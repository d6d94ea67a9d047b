/* SPDX-License-Identifier: MIT */
/*
 * Stands in front of the program's allocator, and shows the sampler (sampler.h) what passes.
 *
 * The countdown starts at 0, so a thread's first allocation takes the slow path, and the fast path
 * needs no check that the real allocator has been found. The program must not notice any of this:
 * errno is kept, and allocations that the runtime itself causes are passed through.
 */

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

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
static bool has_allocator(void)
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

static void free_early(void *block)
{
	if (block && has_allocator())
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

/* Returns the base of the program or library that holds @address, or NULL. */
static const void *home_of(const void *address)
{
	Dl_info info;

	return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

/*
 * Whether another object's definition of @name comes before ours. A program that only takes the
 * address of malloc() has a stub by that name, which does not count.
 */
static bool is_defined_before_ours(const char *name)
{
	const void *address = dlsym(RTLD_DEFAULT, name);
	const ElfW(Sym) *symbol = NULL;
	Dl_info info;

	return dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
	       symbol->st_shndx != SHN_UNDEF && info.dli_fbase != home_of(&next);
}

/* Whether the program defines malloc() itself, or its allocator has a "new" that goes around it. */
static bool is_bypassed(void)
{
	const void *allocator = home_of((void *)next.malloc);

	if (is_defined_before_ours("malloc"))
		return true;
	return allocator != home_of(dlsym(RTLD_NEXT, "gnu_get_libc_version")) &&
	       allocator == home_of(dlsym(RTLD_NEXT, "_Znwm"));
}

__attribute__((constructor)) static void begin(void)
{
	int number = errno;

	opr_thread.is_busy = true;
	if (has_allocator() && opr_connect() && is_bypassed())
		OPR_ADD(opr_head->tallies[OPR_OWN_ALLOCATORS], 1);
	opr_thread.is_busy = false;
	errno = number;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
