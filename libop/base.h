/* Small things that every layer uses: clocks, comparison, iteration and clean-up. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define OP_MILLISECOND UINT64_C(1000000)
#define OP_SECOND UINT64_C(1000000000)

/* -1, 0 or 1, without the overflow of a subtraction. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Releases a local variable with @function at the end of its scope. */
#define OP_SCOPED(function) __attribute__((cleanup(function)))

/* Defines @type_cleanup, so that OP_AUTO(@type) pointers are passed to @release unless NULL. */
#define OP_DEFINE_AUTO(type, release)                                                              \
	static inline void type##_cleanup(struct type **pointer)                                   \
	{                                                                                          \
		if (*pointer)                                                                      \
			release(*pointer);                                                         \
	}
#define OP_AUTO(type) OP_SCOPED(type##_cleanup) struct type *

/* Visits each pointer of a GPtrArray that holds no NULL. */
#define OP_EACH(type, item, array)                                                                 \
	for (__typeof__(type) **item##_slot = (type **)(array)->pdata, *item;                      \
	     (array)->len && item##_slot < (type **)(array)->pdata + (array)->len &&               \
	     (item = *item##_slot);                                                                \
	     item##_slot++)

static inline uint64_t op_nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t op_timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_usec * 1000;
}

/* Returns the time of @clock in nanoseconds, or 0 if it cannot be read. */
static inline uint64_t op_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return op_nanoseconds(now);
}

/* Returns the time on the monotonic clock, which is the one that records use. */
static inline uint64_t op_now(void)
{
	return op_clock(CLOCK_MONOTONIC);
}

/* Unlike g_random_int(), this leaves no state behind that two forks of a process would share. */
static inline uint64_t op_random_number(void)
{
	g_autoptr(GRand) generator = g_rand_new();
	uint64_t high = g_rand_int(generator);

	return high << 32 | g_rand_int(generator);
}

/* Returns @a - @b, or 0 if that would be negative. */
static inline uint64_t op_sub_saturating(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* Whether the @a_size numbers from @a on and the @b_size numbers from @b on have one in common. */
static inline bool op_ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size)
{
	return a >= b ? a_size && a - b < b_size : b_size && b - a < a_size;
}

static inline double op_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/*
 * Counts the items whose key is at most @key. Each of the @count items has @size bytes and begins
 * with its uint64_t key, in ascending order.
 */
static inline size_t op_upper_bound(const void *items, size_t count, size_t size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)(const void *)((const char *)items + middle * size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

/* Orders items that begin with a uint64_t key, as op_upper_bound() needs them. */
static inline int op_compare_keys(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Orders the slots of a GPtrArray of strings. */
static inline int op_compare_strings(const void *a, const void *b)
{
	return g_strcmp0(*(const char *const *)a, *(const char *const *)b);
}
