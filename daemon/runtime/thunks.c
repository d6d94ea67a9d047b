/* SPDX-License-Identifier: MIT */
/*
 * There is a fixed pool of thunks, since a program may be forbidden to make code. All the functions
 * that they stand in for take up to six integers or pointers, so one type of call fits all.
 *
 * A thunk holds no lock or flag while its function runs, because operator new may throw.
 */

#include "daemon/runtime/thunks.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "daemon/runtime/mapping_tag.h"
#include "daemon/runtime/sampler.h"

#define ARGUMENTS 6

typedef uintptr_t any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct hook {
	uintptr_t target; /* 0 until the rest is set. */
	struct opr_shape shape;
	bool counts;
};

static struct hook hooks[OPR_MOST_THUNKS];
static unsigned hook_count;
/* Until the program has made memory inaccessible, mprotect() can commit none. */
static bool has_reserved;

static inline uintptr_t call(const struct hook *hook, const uintptr_t *with)
{
	return ((any_function *)hook->target)(with[0], with[1], with[2], with[3], with[4], with[5]);
}

static inline size_t size_of(const struct hook *hook, const uintptr_t *with)
{
	size_t size = with[hook->shape.size];

	if (hook->shape.has_count &&
	    __builtin_mul_overflow(size, with[hook->shape.size + 1], &size))
		return SIZE_MAX;
	return size;
}

/* Returns the block that a call with the given @result has made, or NULL. */
static inline void *new_block(const struct hook *hook, const uintptr_t *with, uintptr_t result)
{
	if (hook->shape.is_indirect)
		return (int)result || !with[0] ? NULL : *(void **)with[0];
	return (void *)result;
}

static inline void count(const struct hook *hook, void *block, size_t size)
{
	if (hook->counts && !opr_count_down(size))
		opr_sample(block, size);
}

static inline uint64_t forget(const void *block)
{
	return opr_may_be_sampled(block) ? opr_forget(block) : 0;
}

static uintptr_t resize(const struct hook *hook, const uintptr_t *with)
{
	void *old = hook->shape.is_indirect && with[0] ? *(void **)with[0] : (void *)with[0];
	uint64_t serial = forget(old);
	uintptr_t result = call(hook, with);
	size_t size = size_of(hook, with);
	void *block = new_block(hook, with, result);

	if (hook->shape.action == OPR_RESIZES_IN_PLACE)
		block = result >= size ? old : NULL;
	if (serial)
		opr_end_block(serial, !block && size && hook->shape.action != OPR_RESIZES_OR_FREES
					      ? old
					      : NULL);
	count(hook, block, size);
	return result;
}

static void send_change(enum opr_mapping_change change, uintptr_t address, size_t size)
{
	uintptr_t rest = getauxval(AT_PAGESZ) - 1;

	if (change == OPR_RESERVE || change == OPR_DECOMMIT)
		OPR_STORE(has_reserved, true);
	/* These calls fail without changing anything. */
	if (address & rest || (address | size) >> OPR_TAG_ADDRESS_BITS)
		return;
	opr_send_mapping(opr_mapping_tag(change, address), (size + rest) & ~rest,
			 change == OPR_MAP || change == OPR_COMMIT || change == OPR_MOVE_TO);
}

static bool is_accessible(uintptr_t protection)
{
	return protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
}

static uintptr_t map(const struct hook *hook, const uintptr_t *with)
{
	uintptr_t address = call(hook, with), flags = with[3];

	if ((void *)address == MAP_FAILED)
		return address;
	if (flags & MAP_ANONYMOUS && !is_accessible(with[2]))
		send_change(OPR_RESERVE, address, with[1]);
	else if (flags & MAP_ANONYMOUS && !opr_is_paused())
		send_change(OPR_MAP, address, with[1]);
	else if (flags & MAP_FIXED)
		send_change(OPR_UNMAP, address, with[1]);
	return address;
}

static uintptr_t remap(const struct hook *hook, const uintptr_t *with)
{
	send_change(OPR_MOVE_FROM, with[0], with[3] & MREMAP_DONTUNMAP ? 0 : with[1]);

	uintptr_t address = call(hook, with);

	if ((void *)address != MAP_FAILED)
		send_change(OPR_MOVE_TO, address, with[2]);
	return address;
}

static uintptr_t protect(const struct hook *hook, const uintptr_t *with)
{
	uintptr_t result = call(hook, with);

	if (!(int)result && !is_accessible(with[2]))
		send_change(OPR_DECOMMIT, with[0], with[1]);
	else if (!(int)result && OPR_LOAD(has_reserved) && !opr_is_paused())
		send_change(OPR_COMMIT, with[0], with[1]);
	return result;
}

/* What is given back is recorded before the call, since another thread may get it at once. */
__attribute__((noinline)) static uintptr_t run(const struct hook *hook, const uintptr_t *with)
{
	enum opr_action action = hook->shape.action;

	if (action == OPR_FREES) {
		uint64_t serial = forget((void *)with[0]);

		if (serial)
			opr_end_block(serial, NULL);
		return call(hook, with);
	}
	if (action == OPR_ALLOCATES || action == OPR_COPIES_STRING) {
		uintptr_t result = call(hook, with);
		void *block = new_block(hook, with, result);

		if (block)
			count(hook, block,
			      action == OPR_ALLOCATES ? size_of(hook, with) : strlen(block) + 1);
		return result;
	}
	switch (action) {
	case OPR_EVADES:
		opr_count_as_bypassed();
		return call(hook, with);
	case OPR_MAPS:
		return map(hook, with);
	case OPR_UNMAPS:
		send_change(OPR_UNMAP, with[0], with[1]);
		return call(hook, with);
	case OPR_REMAPS:
		return remap(hook, with);
	case OPR_PROTECTS:
		return protect(hook, with);
	default:
		return resize(hook, with);
	}
}

/* These apply @each to the numbers of all thunks, in octal. */
#define EIGHT(each, n)                                                                             \
	each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
#define SIXTY_FOUR(each, n)                                                                        \
	EIGHT(each, n##0)                                                                          \
	EIGHT(each, n##1)                                                                          \
	EIGHT(each, n##2)                                                                          \
	EIGHT(each, n##3) EIGHT(each, n##4) EIGHT(each, n##5) EIGHT(each, n##6) EIGHT(each, n##7)
#define ALL(each)                                                                                  \
	SIXTY_FOUR(each, 00)                                                                       \
	SIXTY_FOUR(each, 01)                                                                       \
	SIXTY_FOUR(each, 02) SIXTY_FOUR(each, 03) SIXTY_FOUR(each, 04) SIXTY_FOUR(each, 05)

#define DEFINE_THUNK(n)                                                                            \
	static uintptr_t thunk_##n(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,             \
				   uintptr_t e, uintptr_t f)                                       \
	{                                                                                          \
		return run(&hooks[n], (uintptr_t[ARGUMENTS]){ a, b, c, d, e, f });                 \
	}
#define LIST_THUNK(n) thunk_##n,

ALL(DEFINE_THUNK)

static any_function *const thunks[] = { ALL(LIST_THUNK) };

_Static_assert(sizeof(thunks) == OPR_MOST_THUNKS * sizeof(*thunks), "each hook has a thunk");

uintptr_t opr_thunk_for(uintptr_t target, struct opr_shape shape, bool counts)
{
	for (unsigned i = 0; i < OPR_MOST_THUNKS && i < OPR_LOAD(hook_count); i++) {
		if (OPR_LOAD(hooks[i].target) == target &&
		    !memcmp(&hooks[i].shape, &shape, sizeof(shape)))
			return (uintptr_t)thunks[i];
	}

	unsigned index = OPR_ADD(hook_count, 1) - 1;

	if (index >= OPR_MOST_THUNKS)
		return 0;
	hooks[index].shape = shape;
	hooks[index].counts = counts;
	OPR_STORE(hooks[index].target, target);
	return (uintptr_t)thunks[index];
}

uintptr_t opr_target_of(uintptr_t address)
{
	for (unsigned i = 0; i < OPR_MOST_THUNKS && i < OPR_LOAD(hook_count); i++) {
		if ((uintptr_t)thunks[i] == address)
			return hooks[i].target;
	}
	return address;
}
