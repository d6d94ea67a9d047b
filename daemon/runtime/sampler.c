/* SPDX-License-Identifier: MIT */
/*
 * Each thread counts down the bytes until its next sample. An allocation that fits only subtracts
 * its size, and the one that does not is sampled. The next interval is then drawn from an
 * exponential distribution whose mean is the period, so every byte has the same chance, whatever
 * rhythm the program has. A block of s bytes is sampled with the probability 1 - exp(-(s + 1) /
 * period), and the collector weighs it by the inverse. With a period of 1, all blocks are sampled.
 *
 * A sampled block gets a serial number, is remembered (blocks.c), and is sent with the thread's
 * stack (snapshot.c). When it is freed, the serial is sent again.
 */

#include "daemon/runtime/sampler.h"

#include <errno.h>
#include <pthread.h>

#include "daemon/runtime/own_stack.h"
#include "daemon/runtime/snapshot.h"

#define LN_2 0.6931471805599453

OPR_THREAD_LOCAL uint64_t opr_bytes_until_sample;
static OPR_THREAD_LOCAL uint64_t random_state; /* 0 until the first interval is drawn. */

/* Returns the natural logarithm of @number, at least 1. libm must not be forced on the program. */
static double logarithm(uint64_t number)
{
	int exponent = 63 - __builtin_clzll(number);
	double fraction = (double)number / (double)(UINT64_C(1) << exponent);
	double ratio = (fraction - 1) / (fraction + 1), power = ratio, sum = 0;

	for (int odd = 1; odd < 24; odd += 2, power *= ratio * ratio)
		sum += power / odd;
	return exponent * LN_2 + 2 * sum;
}

/* Returns -ln(u) * period, where u is uniform in (0, 1) and made of 53 bits from SplitMix64. */
static uint64_t draw_interval(void)
{
	if (!random_state)
		random_state = opr_now() ^ (uintptr_t)&opr_bytes_until_sample << 16;

	uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	bits = (bits ^ bits >> 31) >> 11 | 1;
	return (uint64_t)((53 * LN_2 - logarithm(bits)) * (double)opr_terms.heap_period);
}

/* Decides on an allocation that opr_count_down() refused, and draws the next interval. */
static bool is_chosen(size_t size)
{
	if (opr_has_ended()) {
		opr_bytes_until_sample = UINT64_MAX;
		return false;
	}
	if (opr_terms.heap_period == 1)
		return true;
	if (!random_state) {
		opr_bytes_until_sample = draw_interval();
		if (opr_count_down(size))
			return false;
	}
	opr_bytes_until_sample = draw_interval();
	return true;
}

static void record_block(const void *block, size_t size)
{
	uint64_t serial = OPR_ADD(opr_blocks.last_serial, 1);

	if (!opr_add_block(block, serial))
		OPR_ADD(opr_head->tallies[OPR_LOST_RECORDS], 1);
	else if (!opr_send_allocation(serial, size))
		opr_remove_block(block);
}

void *opr_sample(void *block, size_t size)
{
	int number = errno;

	if (opr_thread.is_busy)
		return block;
	opr_thread.is_busy = true;
	opr_find_first_stack();
	if (opr_connect() && is_chosen(size) && block && !opr_is_paused() && opr_join())
		record_block(block, size);
	opr_thread.is_busy = false;
	errno = number;
	return block;
}

uint64_t opr_forget(const void *block)
{
	if (!block || opr_thread.is_busy)
		return 0;
	opr_thread.is_busy = true;

	uint64_t serial = opr_remove_block(block);

	opr_thread.is_busy = false;
	return serial;
}

void opr_end_block(uint64_t serial, const void *kept)
{
	int number = errno;

	opr_thread.is_busy = true;
	if (kept)
		opr_add_block(kept, serial);
	else if (opr_join())
		opr_send((struct opr_record){
			.type = OPR_RELEASE,
			.values = { serial },
		});
	opr_thread.is_busy = false;
	errno = number;
}

void opr_send_mapping(uint64_t tag, uint64_t size, bool with_stack)
{
	int number = errno;

	if (opr_thread.is_busy)
		return;
	opr_thread.is_busy = true;

	bool has_slot = opr_join();

	if (has_slot && with_stack)
		opr_send_allocation(tag, size);
	else if (has_slot)
		opr_send((struct opr_record){
			.type = OPR_RELEASE,
			.time = opr_now(),
			.values = { tag, size },
		});
	opr_thread.is_busy = false;
	errno = number;
}

void opr_count_as_bypassed(void)
{
	static bool is_counted;

	if (!__atomic_exchange_n(&is_counted, true, __ATOMIC_RELAXED))
		OPR_ADD(opr_head->tallies[OPR_OWN_ALLOCATORS], 1);
}

/* Without a new seed, all children of one parent would sample the same bytes. */
static void redraw_in_child(void)
{
	opr_bytes_until_sample = random_state = 0;
}

__attribute__((constructor(102))) static void begin(void)
{
	int number = errno;

	opr_thread.is_busy = true;
	opr_find_first_stack();
	pthread_atfork(NULL, NULL, redraw_in_child);
	opr_wipe_on_fork(&opr_blocks, sizeof(opr_blocks));
	opr_thread.is_busy = false;
	errno = number;
}
