/*
 * scheduler.bpf.c writes to a ring, which the drain thread empties after those of perf_event. A
 * message is sent before the switch that it tells of, so both are in order under one horizon. The
 * ring and the table are used through shared memory, so they need no privilege.
 *
 * Stacks are most of the work. While the collector is behind, the programs are told to send none.
 * Wake-ups and reasons still come then, and they too stop if it falls further behind.
 */

#include "daemon/source/scheduler/source.h"

#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "daemon/source/perf/family.h"
#include "daemon/source/scheduler/attach.h"
#include "daemon/source/scheduler/calls.h"
#include "daemon/source/scheduler/messages.h"
#include "daemon/unwind/arch.h"
#include "libop/files.h"
#include "libop/host.h"

/* The most bytes of records that may wait for the collector while stacks are sent, and at all. */
#define MOST_QUEUED_WITH_STACKS (64 << 20)
#define MOST_QUEUED (96 << 20)
/* A CPU that is stopped in the middle of a message is waited for this long. */
#define LONGEST_WAIT_NS (2 * OP_MILLISECOND)
/* There is no chain of frame pointers to go on with where the copy ends. */
#define SMALLEST_COPY (32 << 10)

struct scheduler_source {
	struct opd_source source;
	struct opd_tap tap;
	struct opd_source_options *options;
	struct op_parcel attached;
	uint32_t stack_bytes;

	struct opd_scheduler_table *table;
	uint64_t *tail;
	/* The data follow its page and then begin again, so that no message wraps around. */
	uint64_t *head;
};

static struct scheduler_source *scheduler_of(struct opd_source *source)
{
	return (struct scheduler_source *)source;
}

static size_t head_bytes(void)
{
	return (size_t)getpagesize() + OPD_SCHEDULER_RING_BYTES + OPD_LARGEST_SCHEDULER_MESSAGE;
}

static void ask_for_stacks(struct scheduler_source *scheduler, uint32_t bytes)
{
	scheduler->table->waker_stack_bytes = bytes;
	scheduler->table->switch_stack_bytes = scheduler->tap.has_switch_stacks ? bytes : 0;
}

/* Each message follows a word with its size, which is marked busy while a CPU writes it. */
static void drain(struct opd_tap *tap, GPtrArray *records, size_t queued_bytes)
{
	struct scheduler_source *scheduler = tap->data;
	const uint8_t *data = (const uint8_t *)scheduler->head + getpagesize();
	uint64_t deadline = op_now() + LONGEST_WAIT_NS, tail = *scheduler->tail;

	epoll_wait(tap->fd, &(struct epoll_event){ 0 }, 1, 0);
	ask_for_stacks(scheduler,
		       queued_bytes < MOST_QUEUED_WITH_STACKS ? scheduler->stack_bytes : 0);
	for (uint64_t head = __atomic_load_n(scheduler->head, __ATOMIC_ACQUIRE); tail < head;) {
		const uint8_t *at = data + tail % OPD_SCHEDULER_RING_BYTES;
		uint32_t size =
			__atomic_load_n((const uint32_t *)(const void *)at, __ATOMIC_ACQUIRE);

		if (size & BPF_RINGBUF_BUSY_BIT) {
			if (op_now() > deadline)
				break;
			continue;
		}
		if (queued_bytes < MOST_QUEUED)
			opd_decode_scheduler_message((const void *)(at + BPF_RINGBUF_HDR_SZ), size,
						     records);
		tail += BPF_RINGBUF_HDR_SZ + (size + 7) / 8 * 8;
	}
	__atomic_store_n(scheduler->tail, tail, __ATOMIC_RELEASE);
}

static void watch_process(struct scheduler_source *scheduler, uint32_t pid)
{
	if (pid < OPD_MOST_PIDS)
		__atomic_fetch_or(&scheduler->table->pids[pid / 64], UINT64_C(1) << pid % 64,
				  __ATOMIC_RELAXED);
}

/* A listing can miss a child that is born during it, so it is repeated at the start. */
static void watch_processes(struct opd_source *source)
{
	const struct opd_source_options *options = scheduler_of(source)->options;

	if (opd_tracks_whole_cpus(options->target))
		return;

	OP_AUTO(opd_family) family =
		options->target == OP_TARGET_PROCESSES
			? opd_family_new(options->pids, !options->omits_children)
			: NULL;
	const GArray *pids = family ? family->pids : options->pids;

	for (guint i = 0; i < pids->len; i++)
		watch_process(scheduler_of(source), g_array_index(pids, uint32_t, i));
}

static void stop(struct opd_source *source, G_GNUC_UNUSED struct opd_cpu_usage usage)
{
	scheduler_of(source)->table->watched = OPD_WATCH_NOTHING;
}

static void free_source(struct opd_source *source)
{
	struct scheduler_source *scheduler = scheduler_of(source);

	scheduler->options->tap = NULL;
	if (scheduler->head != MAP_FAILED)
		munmap(scheduler->head, head_bytes());
	if (scheduler->tail != MAP_FAILED)
		munmap(scheduler->tail, (size_t)getpagesize());
	if (scheduler->table != MAP_FAILED)
		munmap(scheduler->table, sizeof(*scheduler->table));
	op_close(&scheduler->tap.fd);
	op_parcel_close(&scheduler->attached);
	g_free(scheduler);
}

static const struct opd_source_ops ops = {
	.free = free_source,
	.start = watch_processes,
	.stop = stop,
};

/* The ring's own descriptor is readable with any data, so the tap has one that tells of wake-ups.
 */
static bool map(struct scheduler_source *scheduler)
{
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	int ring = scheduler->attached.fds[OPD_SCHEDULER_RING];

	scheduler->table = mmap(NULL, sizeof(*scheduler->table), PROT_READ | PROT_WRITE, MAP_SHARED,
				scheduler->attached.fds[OPD_SCHEDULER_TABLE], 0);
	scheduler->tail =
		mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
	scheduler->head = mmap(NULL, head_bytes(), PROT_READ, MAP_SHARED, ring, getpagesize());
	scheduler->tap.fd = epoll_create1(EPOLL_CLOEXEC);
	return scheduler->table != MAP_FAILED && scheduler->tail != MAP_FAILED &&
	       scheduler->head != MAP_FAILED &&
	       !epoll_ctl(scheduler->tap.fd, EPOLL_CTL_ADD, ring, &woken);
}

static enum opd_watched watched_for(const struct opd_source_options *options)
{
	if (opd_tracks_whole_cpus(options->target))
		return options->cgroup ? OPD_WATCH_CGROUP : OPD_WATCH_ALL;
	return options->omits_children ? OPD_WATCH_PIDS : OPD_WATCH_FAMILIES;
}

static bool fill_table(struct scheduler_source *scheduler)
{
	const struct opd_source_options *options = scheduler->options;
	struct opd_scheduler_table *table = scheduler->table;
	OP_AUTO_FD directory = options->cgroup ? op_open_cgroup(options->cgroup, NULL) : -1;
	struct stat namespace, cgroup = { 0 };

	if (stat("/proc/self/ns/pid", &namespace) ||
	    (options->cgroup && (directory < 0 || fstat(directory, &cgroup))))
		return false;
	table->cgroup = cgroup.st_ino;
	table->pid_namespace = op_sees_all_processes() ? 0 : (uint32_t) namespace.st_ino;
	table->ring_bytes = OPD_SCHEDULER_RING_BYTES;
	table->saved = opd_saved_layout;
	for (int number = 0; number < OPD_CALL_NUMBERS; number++)
		table->objects[number] = (uint8_t)opd_object_of_call(number);
	ask_for_stacks(scheduler, scheduler->stack_bytes);
	__atomic_store_n(&table->watched, watched_for(options), __ATOMIC_RELEASE);
	return true;
}

struct opd_source *opd_scheduler_source_open(struct opd_source_options *options)
{
	struct op_parcel attached = { 0 };

	if (!opd_native_arch() ||
	    op_run_errand(opd_scheduler_attach_errand, &(struct op_parcel){ 0 }, &attached))
		return NULL;

	struct scheduler_source *scheduler = g_new(struct scheduler_source, 1);

	*scheduler = (struct scheduler_source){
		.source.ops = &ops,
		/* Python's frames are read by a program on the event that samples switches. */
		.tap = { .drain = drain,
			 .data = scheduler,
			 .has_switch_stacks = !options->expects_python },
		.options = options,
		.attached = attached,
		.stack_bytes = options->unwind == OP_UNWIND_FRAME_POINTERS
				       ? SMALLEST_COPY
				       : (uint32_t)MAX(options->stack_size, 8),
	};
	if (!map(scheduler) || !fill_table(scheduler)) {
		free_source(&scheduler->source);
		return NULL;
	}
	watch_processes(&scheduler->source);
	options->tap = &scheduler->tap;
	return &scheduler->source;
}
