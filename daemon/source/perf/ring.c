/*
 * The kernel appends records at the ring's head, and the reader frees their room by moving the
 * tail. Both only ever grow, and are taken modulo the size, so a record can wrap around the end.
 * Each record is decoded and copied before the tail passes it.
 *
 * A full ring drops new records, and the kernel tells of that in two ways: by a record, once there
 * is room again, and since Linux 6.0 by a total that is read with the counter. Both count the same
 * losses. So each is treated as a total, and only what exceeds the total reported so far becomes a
 * record. If a reading says 10, and the ring later announces 10 and 5 more, the losses are 10 and
 * 5.
 */

#include "daemon/source/perf/ring.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "daemon/source/perf/decode.h"
#include "daemon/source/perf/sizes.h"
#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/privilege/locked.h"
#include "libop/privilege/threads.h"

/* No record of a sampled event is longer than this, with the announcement of a loss before it. */
#define FLAT_RECORD_BYTES 256
#define CHAIN_BYTES 2048 /* What a sample with a stack takes at most, besides the copy. */
#define MOST_PEEKED 64

static void clear_fd(void *fd)
{
	op_close(fd);
}

static int fd_at(const struct opd_ring *ring, guint index)
{
	return g_array_index(ring->fds, int, index);
}

struct opd_ring *opd_ring_new(const struct perf_event_attr *attr, uint32_t event, uint32_t cpu)
{
	struct opd_ring *ring = g_new0(struct opd_ring, 1);

	ring->attr = attr;
	ring->event = event;
	ring->cpu = cpu;
	ring->link = ring->cpu_watch = -1;
	ring->fds = g_array_new(FALSE, FALSE, sizeof(int));
	g_array_set_clear_func(ring->fds, clear_fd);
	return ring;
}

void opd_ring_free(struct opd_ring *ring)
{
	opd_ring_unmap(ring);
	g_array_unref(ring->fds);
	op_close(&ring->link);
	op_close(&ring->cpu_watch);
	g_free(ring);
}

/* Makes @fd write to the ring. That fails only for a thread that has ended meanwhile. */
static void join(const struct opd_ring *ring, int fd)
{
	ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, fd_at(ring, 0));
}

void opd_ring_add(struct opd_ring *ring, int fd)
{
	g_array_append_val(ring->fds, fd);
	if (ring->page)
		join(ring, fd);
	else
		ring->counted = ring->fds->len;
}

bool opd_ring_watch_cpu(struct opd_ring *ring)
{
	struct perf_event_attr attr = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.disabled = 0;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	ring->cpu_watch = op_perf_open(&attr, -1, (int)ring->cpu, 0);
	return ring->cpu_watch >= 0;
}

bool opd_ring_has_lost_cpu(struct opd_ring *ring, struct opd_reading reading)
{
	uint64_t before = ring->last_enabled_ns;

	if (ring->cpu_watch >= 0 && read(ring->cpu_watch, &reading, sizeof(reading)) <= 0)
		return true;
	ring->last_enabled_ns = reading.enabled_ns;
	return reading.enabled_ns == before;
}

bool opd_ring_map(struct opd_ring *ring, size_t size)
{
	ring->page = op_map_ring(fd_at(ring, 0), size + (size_t)getpagesize());
	ring->size = size;
	return ring->page;
}

void opd_ring_unmap(struct opd_ring *ring)
{
	if (ring->page)
		munmap(ring->page, ring->size + (size_t)getpagesize());
	ring->page = NULL;
}

void opd_ring_share(const struct opd_ring *ring)
{
	for (guint i = 1; i < ring->fds->len; i++)
		join(ring, fd_at(ring, i));
}

void opd_ring_control(const struct opd_ring *ring, unsigned long request)
{
	for (guint i = 0; i < ring->fds->len; i++)
		ioctl(fd_at(ring, i), request, 0);
}

void opd_ring_signal(struct opd_ring *ring, bool is_wanted)
{
	while (is_wanted && ring->signalling < ring->fds->len) {
		int fd = fd_at(ring, ring->signalling++);

		op_own_signals(fd);
		fcntl(fd, F_SETFL, O_ASYNC);
	}
	while (!is_wanted && ring->signalling)
		fcntl(fd_at(ring, --ring->signalling), F_SETFL, 0);
}

static enum opd_record_type type_of_loss(const struct opd_ring *ring)
{
	switch (ring->event) {
	case OPD_TASK_RECORDS:
		return OPD_LOST_TASK_RECORDS;
	case OPD_SWITCH_RECORDS:
		return OPD_LOST_SWITCHES;
	default:
		return OPD_LOST_SAMPLES;
	}
}

/* Adds to @records a loss at @time for the part of @lost_total that was not reported yet. */
static void report_loss(struct opd_ring *ring, uint64_t lost_total, uint64_t time,
			GPtrArray *records)
{
	struct opd_record loss = {
		.type = type_of_loss(ring),
		.event = ring->event,
		.cpu = ring->cpu,
		.time = time,
		.lost = op_sub_saturating(lost_total, ring->lost_reported),
	};

	ring->lost_reported += loss.lost;
	/* A lost stack of a switch loses no time. The wall kind counts the wait that lacks it. */
	if (loss.lost && ring->event != OPD_SWITCH_STACKS)
		g_ptr_array_add(records, opd_record_copy(&loss));
}

/* Returns whether the next record may not fit, if the kernel is at @head and we are at @tail. */
static bool is_full(const struct opd_ring *ring, uint64_t head, uint64_t tail)
{
	size_t largest = ring->attr->sample_stack_user ? ring->attr->sample_stack_user + CHAIN_BYTES
						       : FLAT_RECORD_BYTES;

	return head - tail + largest >= ring->size;
}

static uint64_t head_of(const struct opd_ring *ring)
{
	return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

/*
 * The count that read(2) gives also has samples that were never taken: some kernels add each period
 * that a late timer passed over. A loss for lack of room differs, as the ring announces it before
 * its next record. So what was not announced was skipped, unless an announcement may still be due.
 */
uint64_t opd_ring_account_for(struct opd_ring *ring, uint64_t lost_total, GPtrArray *records)
{
	uint64_t tail = ring->page->data_tail, before = ring->skipped;
	bool may_announce =
		(ring->full_at && tail <= ring->full_at) || is_full(ring, head_of(ring), tail);

	if (may_announce || ring->event >= OPD_SWITCH_STACKS)
		report_loss(ring, op_sub_saturating(lost_total, before), op_now(), records);
	else
		ring->skipped = MAX(before, op_sub_saturating(lost_total, ring->lost_reported));
	return ring->skipped - before;
}

/* Gives the kernel the room up to @tail. */
static void release(struct opd_ring *ring, uint64_t tail)
{
	uint64_t old_tail = ring->page->data_tail;

	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_SEQ_CST);

	uint64_t head = head_of(ring);

	if (is_full(ring, head, old_tail))
		ring->full_at = head;
}

static void shed_stack(struct opd_sample *sample)
{
	if (sample->stack_size <= OPD_POINTER_STACK_COPY)
		return;
	sample->stack_size = OPD_POINTER_STACK_COPY;
	sample->has_stack_end = false;
	sample->is_shed = true;
}

static void take_record(struct opd_ring *ring, const void *bytes, size_t size, GPtrArray *records)
{
	struct opd_record record;

	if (!opd_perf_decode(ring->attr, bytes, size, &record))
		return;
	record.event = ring->event;
	record.cpu = ring->cpu;
	if (ring->sheds_stacks && record.type == OPD_SAMPLE)
		shed_stack(&record.sample);
	if (record.type == OPD_LOST_SAMPLES) {
		ring->lost_announced += record.lost;
		report_loss(ring, ring->lost_announced, record.time, records);
	} else if (ring->event != OPD_SWITCH_STACKS) {
		g_ptr_array_add(records, opd_record_copy(&record));
	} else if (record.type == OPD_SAMPLE) {
		record.type = OPD_SWITCH_STACK;
		g_ptr_array_add(records, opd_record_copy(&record));
	}
}

static const uint8_t *data_of(const struct opd_ring *ring)
{
	return (const uint8_t *)ring->page + getpagesize();
}

/* Returns the size of the record at @position, or 0 if there can be none. */
static size_t size_at(const struct opd_ring *ring, uint64_t position)
{
	struct perf_event_header header;

	memcpy(&header, data_of(ring) + (position & (ring->size - 1)), sizeof(header));
	return header.size < sizeof(header) || header.size > ring->size ||
			       header.size % sizeof(header)
		       ? 0
		       : header.size;
}

/* Returns the @size bytes at @position. If they wrap around, they are put together in *@joined. */
static const void *bytes_at(const struct opd_ring *ring, uint64_t position, size_t size,
			    uint8_t **joined)
{
	size_t at = position & (ring->size - 1), before_end = ring->size - at;

	if (size <= before_end)
		return data_of(ring) + at;
	*joined = g_realloc(*joined, size);
	memcpy(*joined + before_end, data_of(ring), size - before_end);
	return memcpy(*joined, data_of(ring) + at, before_end);
}

static uint64_t tail_of(const struct opd_ring *ring)
{
	return __atomic_load_n(&ring->page->data_tail, __ATOMIC_RELAXED);
}

size_t opd_ring_used(const struct opd_ring *ring)
{
	uint64_t tail = tail_of(ring);

	return op_sub_saturating(head_of(ring), tail);
}

bool opd_ring_peek(struct opd_ring *ring, opd_sample_visitor *visit, void *data)
{
	uint64_t tail = tail_of(ring), start = MAX(ring->peeked, tail), places[MOST_PEEKED];
	g_autofree uint8_t *joined = NULL;
	size_t count = 0, size;

	ring->peeked = head_of(ring);
	for (uint64_t at = start; at < ring->peeked && (size = size_at(ring, at)); at += size)
		places[count++ % MOST_PEEKED] = at;
	for (size_t i = count; i && count - i < MOST_PEEKED; i--) {
		uint64_t at = places[(i - 1) % MOST_PEEKED];
		struct opd_record record;

		size = size_at(ring, at);
		if (opd_perf_decode(ring->attr, bytes_at(ring, at, size, &joined), size, &record) &&
		    record.type == OPD_SAMPLE) {
			record.event = ring->event;
			record.cpu = ring->cpu;
			visit(data, &record);
		}
	}
	return head_of(ring) - start <= ring->size;
}

void opd_ring_drain(struct opd_ring *ring, GPtrArray *records)
{
	uint64_t head = head_of(ring);
	g_autofree uint8_t *joined = NULL;
	size_t size;

	ring->was_crowded |= head - ring->page->data_tail >= ring->size / 2;
	for (uint64_t tail = ring->page->data_tail; tail < head && (size = size_at(ring, tail));
	     tail += size) {
		take_record(ring, bytes_at(ring, tail, size, &joined), size, records);
		/* This thread may lose its CPU at any moment, and stacks fill a ring quickly. */
		if (ring->attr->sample_stack_user)
			release(ring, tail + size);
	}
	release(ring, head);
}

/* Puts one record in the ring, by giving this thread its own name again on the ring's CPU. */
static void provoke_record(const struct opd_ring *ring)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = ring->attr->sample_type &
			       (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID),
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.comm = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = ring->attr->clockid,
	};
	OP_AUTO_FD fd = op_perf_open(&attr, gettid(), (int)ring->cpu, 0);
	cpu_set_t usual, there = { 0 };
	char name[16] = "";

	CPU_SET(ring->cpu, &there);
	if (fd < 0 || sched_getaffinity(0, sizeof(usual), &usual) ||
	    sched_setaffinity(0, sizeof(there), &there))
		return;
	join(ring, fd);
	prctl(PR_GET_NAME, name);
	prctl(PR_SET_NAME, name);
	sched_setaffinity(0, sizeof(usual), &usual);
}

/* Before Linux 6.0, a ring tells of a loss only along with its next record, if one ever comes. */
void opd_ring_drain_last(struct opd_ring *ring, GPtrArray *records)
{
	g_autoptr(GPtrArray) provoked = g_ptr_array_new_with_free_func(g_free);

	opd_ring_drain(ring, records);
	if (ring->attr->read_format & PERF_FORMAT_LOST || !ring->was_crowded)
		return;
	provoke_record(ring);
	opd_ring_drain(ring, provoked);
	OP_EACH(struct opd_record, record, provoked) {
		if (record->type != OPD_NAME)
			g_ptr_array_add(records, opd_record_copy(record));
	}
}

struct opd_reading opd_ring_read(const struct opd_ring *ring, uint64_t *lost)
{
	struct opd_reading total = { 0 };

	*lost = 0;
	for (guint i = 0; i < ring->fds->len; i++) {
		struct {
			struct opd_reading reading;
			uint64_t lost;
		} values = { 0 };

		if (read(fd_at(ring, i), &values, sizeof(values)) <= 0)
			continue;
		*lost += values.lost;
		if (i < ring->counted) {
			total.value += values.reading.value;
			total.enabled_ns += values.reading.enabled_ns;
			total.running_ns += values.reading.running_ns;
		}
	}
	return total;
}
