/*
 * The channel is a sealed memfd with a head and a slot for each thread (daemon/runtime/channel.h).
 * A thread takes a free slot and writes records to the ring in it. For --trace it also keeps its
 * call tree there. slot.c reads one slot, and this file decides when.
 *
 * All rings are emptied before each advance of the collector. A record that was written before the
 * horizon is thus always in order with the kernel's records. A thread whose ring fills, or
 * that needs something else, leaves a call in its slot and rings the bell. That has the sources
 * catch up at once. The slots are polled too, since the bell is made only once a slot has been
 * taken.
 *
 * A thread may be killed at any moment, so it never gives its slot back. The channel observes the
 * kernel's exit and exec records, reads the last of the slot, and frees it.
 *
 * A forked process cannot ask which pid namespace it is in. So its slot is read only once the
 * horizon has passed the fork, and only if the kernel has told of that pid.
 *
 * Call trees are read every 0.1 to 2 s. A delta from a tree has the time of the reading, but its
 * thread may have ended before then, by a record that has not been seen yet. So deltas wait here
 * until the horizon has passed them. If the thread's end comes first, they are dated just before
 * it.
 *
 * The program can write anything to this memory. Nothing that is read from it is trusted.
 */

#include "daemon/source/channel/channel.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/runtime/stack.h"
#include "daemon/source/channel/bell.h"
#include "daemon/source/channel/held.h"
#include "daemon/source/sources.h"
#include "libop/files.h"

#define SHORTEST_POLL_INTERVAL OP_MILLISECOND
#define LONGEST_POLL_INTERVAL (50 * OP_MILLISECOND)
/* While a JVM is recorded, whose code must be named before it is freed. */
#define MACHINE_POLL_INTERVAL (10 * OP_MILLISECOND)
#define MOST_PIDS (1 << 22)
/* The time until the next reading of the trees grows with the deltas that the last one gave. */
#define TREE_INTERVAL_A_DELTA 20000
#define SHORTEST_TREE_INTERVAL (100 * OP_MILLISECOND)
#define LONGEST_TREE_INTERVAL (2 * OP_SECOND)

struct channel {
	struct opd_source source;
	int fd;
	struct opr_terms terms; /* The program could change the copy in the head. */
	struct opr_head *head;
	struct opd_slot slots[OPR_MOST_SLOTS];
	struct opd_tick_clock first_clock; /* The rate of the ticks is measured from here. */
	uint64_t poll_interval;
	bool is_stopped;
	struct opd_bell *bell; /* NULL until a slot is taken. */
	struct opd_held_reader reader;
	uint8_t forked[MOST_PIDS / 8]; /* A bit for each pid that a fork has given out. */
	uint64_t knows_forks_since;    /* No fork record is missing from then on. */

	GPtrArray *deltas;   /* Records from the trees that wait for the horizon. */
	uint64_t next_trees; /* When the trees are to be read again. */

	bool is_preloaded; /* Every program should have loaded the runtime. */
	uint64_t execs;	   /* The programs that have been started. */
	/* The sums over the slots that have been freed. */
	uint64_t traced_calls, bad_slots;
	uint64_t foreign_slots; /* Freed or not. */
	uint64_t reported[OP_COUNTERS];
};

static struct channel *channel_of(const struct opd_source *source)
{
	return (struct channel *)source;
}

static off_t offset_of(const struct channel *channel, uint64_t slot)
{
	return (off_t)opr_slot_offset(&channel->terms, slot);
}

static void *map(const struct channel *channel, off_t offset, size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, channel->fd, offset);

	return start == MAP_FAILED ? NULL : start;
}

static struct opd_tick_clock read_clock(const struct channel *channel)
{
	struct opd_tick_clock clock = { .tick = opr_tick(&channel->terms), .ns_per_tick = 1 };

	clock.time = op_now();
	if (channel->terms.uses_counter)
		clock.ns_per_tick = (double)(clock.time - channel->first_clock.time) /
				    (double)(clock.tick - channel->first_clock.tick);
	return clock;
}

static uint32_t slots_used(const struct channel *channel)
{
	uint32_t used = OPR_LOAD(channel->head->slots_used);

	return (uint32_t)MIN(used, channel->terms.slot_count);
}

/* Returns the slot at @index, or NULL if it is free. Its owner is read once, and then kept. */
static struct opd_slot *owned_slot(struct channel *channel, uint32_t index)
{
	struct opd_slot *slot = &channel->slots[index];
	const struct opr_owner *owner = &channel->head->owners[index];

	if (!slot->since && OPR_LOAD(owner->since)) {
		if (!slot->shared)
			slot->shared =
				map(channel, offset_of(channel, index), channel->terms.slot_size);
		slot->terms = &channel->terms;
		slot->since = slot->shared ? OPR_LOAD(owner->since) : 0;
		slot->pid = OPR_LOAD(owner->pid);
		slot->tid = OPR_LOAD(owner->tid);
		slot->forked_at = MIN(OPR_LOAD(owner->forked_at), op_now());
	}
	return slot->since ? slot : NULL;
}

/* Tells the thread of @slot that its @call is done, unless it has made another by now. */
static void answer(const struct opd_slot *slot, uint32_t call)
{
	if (call &&
	    __atomic_compare_exchange_n(&slot->shared->call, &call, OPR_NO_CALL, false,
					__ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) &&
	    call != OPR_RING_FILLS)
		opr_wake(&slot->shared->call);
}

static void emit_ring(struct channel *channel, struct opd_slot *slot,
		      const struct opd_tick_clock *clock)
{
	g_autoptr(GPtrArray) records = g_ptr_array_new();

	opd_slot_drain(slot, clock, records);

	struct opd_record *last = records->len ? records->pdata[records->len - 1] : NULL;
	uint32_t call = OPR_LOAD(slot->shared->call);
	bool is_held = last && last->type == OPD_ALLOCATION &&
		       (last->block.lacks_stack || last->block.lacks_capture) &&
		       last->block.serial == OPR_LOAD(slot->shared->held_serial);

	if (is_held)
		records->pdata[records->len - 1] =
			opd_complete_allocation(&channel->reader, slot, last);
	if (call == OPR_AWAITS_READING ? is_held || slot->is_bad || slot->is_foreign
				       : call != OPR_AWAITS_COLLECTOR)
		answer(slot, call);
	OP_EACH(struct opd_record, record, records)
		opd_source_emit(&channel->source, record);
}

/* Whether it is known by @horizon which pid namespace the owner of @slot is in. */
static bool check_owner(struct channel *channel, struct opd_slot *slot, uint64_t horizon)
{
	uint32_t pid = slot->pid % MOST_PIDS;

	if (slot->forked_at > horizon)
		return false;
	if (slot->forked_at > channel->knows_forks_since &&
	    !(channel->forked[pid / 8] >> pid % 8 & 1)) {
		slot->is_foreign = true;
		channel->foreign_slots++;
	}
	slot->forked_at = 0;
	return true;
}

/* Emits the waiting deltas up to @horizon: those of the owner of @slot, or all if that is NULL. */
static void emit_deltas(struct channel *channel, const struct opd_slot *slot, uint64_t horizon)
{
	gsize count;
	g_autofree struct opd_record **deltas =
		(struct opd_record **)g_ptr_array_steal(channel->deltas, &count);

	for (gsize i = 0; i < count; i++) {
		if (deltas[i]->time <= horizon && (!slot || deltas[i]->tid == slot->tid))
			opd_source_emit(&channel->source, deltas[i]);
		else
			g_ptr_array_add(channel->deltas, deltas[i]);
	}
}

/* Emits the last of the slot at @index, whose thread ended at @end, and makes it free. */
static void retire(struct channel *channel, uint32_t index, uint64_t end)
{
	struct opd_slot *slot = &channel->slots[index];
	struct opd_tick_clock clock = read_clock(channel);

	emit_ring(channel, slot, &clock);
	if (channel->terms.traces_calls)
		opd_slot_read_tree(slot, &clock, end, 0, true, channel->deltas);
	OP_EACH(struct opd_record, delta, channel->deltas) {
		if (delta->tid == slot->tid)
			delta->time = MIN(delta->time, end - 1);
	}
	emit_deltas(channel, slot, end);
	channel->traced_calls += slot->traced_calls;
	channel->bad_slots += slot->is_bad;
	opd_slot_reset(slot);
	/* The hole gives the memory back, and leaves zeros for the next owner. */
	fallocate(channel->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  offset_of(channel, index), (off_t)channel->terms.slot_size);
	OPR_STORE(channel->head->owners[index].since, 0);
	OPR_STORE(channel->head->owners[index].is_taken, 0);
}

/* An exit ends one thread, and an exec ends all of its process. */
static void observe(struct opd_source *source, const struct opd_record *record)
{
	struct channel *channel = channel_of(source);

	if (record->type == OPD_FORK && record->pid != record->parent.pid)
		channel->forked[record->pid % MOST_PIDS / 8] |= (uint8_t)(1U << record->pid % 8);
	if (record->type == OPD_LOST_TASK_RECORDS)
		channel->knows_forks_since = MAX(channel->knows_forks_since, record->time);
	if (record->type != OPD_EXEC && record->type != OPD_EXIT)
		return;
	channel->execs += record->type == OPD_EXEC;
	for (uint32_t index = slots_used(channel); index--;) {
		const struct opd_slot *slot = owned_slot(channel, index);

		/* A slot that was taken after the record belongs to the new program or thread. */
		if (!slot || slot->since > record->time)
			continue;
		if (record->type == OPD_EXIT ? slot->tid == record->tid : slot->pid == record->pid)
			retire(channel, index, record->time);
	}
}

static void before_advance(struct opd_source *source, uint64_t horizon)
{
	struct channel *channel = channel_of(source);
	struct opd_tick_clock clock = read_clock(channel);
	bool reads_trees = channel->terms.traces_calls &&
			   (channel->is_stopped || clock.time >= channel->next_trees);
	guint waiting = channel->deltas->len;

	for (uint32_t index = slots_used(channel); index--;) {
		struct opd_slot *slot = owned_slot(channel, index);

		if (!slot || !check_owner(channel, slot, horizon))
			continue;

		uint64_t changes = OPR_LOAD(slot->shared->changes);

		emit_ring(channel, slot, &clock);
		if (reads_trees)
			opd_slot_read_tree(slot, &clock, horizon, changes, false, channel->deltas);
	}
	if (reads_trees)
		channel->next_trees =
			clock.time +
			CLAMP((uint64_t)(channel->deltas->len - waiting) * TREE_INTERVAL_A_DELTA,
			      SHORTEST_TREE_INTERVAL, LONGEST_TREE_INTERVAL);
	emit_deltas(channel, NULL, channel->is_stopped ? UINT64_MAX : horizon);
}

static void start(struct opd_source *source)
{
	struct channel *channel = channel_of(source);

	channel->knows_forks_since = op_now();
	channel->reader.languages = opd_collector_languages(source->collector);
	if (channel->terms.heap_period)
		opd_collector_set_channel(source->collector, channel->head);
	if (channel->is_preloaded)
		channel->bell = opd_bell_new(channel->head);
}

static int get_fd(const struct opd_source *source)
{
	return channel_of(source)->bell ? opd_bell_fd(channel_of(source)->bell) : -1;
}

/*
 * Whether the rings are to be read now. The heap's always are, since the runtime copies its stacks
 * until it gets steps. Notes in @waiting when each thread that awaits the collector took its slot.
 */
static bool look_at_slots(struct channel *channel, uint64_t *waiting, uint32_t count)
{
	bool is_due = false;

	for (uint32_t index = 0; index < count; index++) {
		const struct opd_slot *slot = owned_slot(channel, index);
		uint32_t call = slot ? OPR_LOAD(slot->shared->call) : OPR_NO_CALL;

		waiting[index] = call == OPR_AWAITS_COLLECTOR ? slot->since : 0;
		is_due |= call || (slot && channel->terms.heap_period &&
				   OPR_LOAD(slot->shared->written) != slot->read);
	}
	return is_due;
}

/* Tells all threads of their machines, and lets the @waiting go on. Returns whether any is a JVM.
 */
static bool brief_threads(struct channel *channel, const uint64_t *waiting, uint32_t count)
{
	bool has_haste = false;

	for (uint32_t index = 0; index < count; index++) {
		const struct opd_slot *slot = owned_slot(channel, index);
		bool waits = slot && waiting[index] == slot->since;

		if (slot && channel->terms.heap_period)
			has_haste |= opd_tell_of_machine(&channel->reader, slot, waits) ==
				     OPR_MACHINE_ON_STACK;
		if (waits)
			answer(slot, OPR_AWAITS_COLLECTOR);
	}
	return has_haste;
}

/* The interval starts short, for the sake of brief programs, and grows by an eighth each time. */
static uint64_t poll_rings(struct opd_source *source)
{
	struct channel *channel = channel_of(source);
	bool are_trees_due = channel->terms.traces_calls && op_now() >= channel->next_trees;
	uint32_t count = slots_used(channel);
	uint64_t waiting[OPR_MOST_SLOTS];

	if (count && !channel->bell)
		channel->bell = opd_bell_new(channel->head);
	if (channel->bell)
		opd_bell_answer(channel->bell);
	if (look_at_slots(channel, waiting, count) || are_trees_due)
		opd_sources_catch_up(source->peers);
	channel->poll_interval = CLAMP(channel->poll_interval * 9 / 8, SHORTEST_POLL_INTERVAL,
				       LONGEST_POLL_INTERVAL);
	if (brief_threads(channel, waiting, count))
		channel->poll_interval = MIN(channel->poll_interval, MACHINE_POLL_INTERVAL);
	return op_now() + channel->poll_interval;
}

static void stop(struct opd_source *source, G_GNUC_UNUSED struct opd_cpu_usage usage)
{
	channel_of(source)->is_stopped = true;
}

/* These wait for the end, since until then a program may be about to load the runtime. */
static void count_at_end(const struct channel *channel, uint64_t *counters)
{
	const uint64_t *counted = opd_collector_account(channel->source.collector, 0)->counters;
	uint64_t explained = counted[OP_COUNT_STATIC_PROGRAMS] + counted[OP_COUNT_MUSL_PROGRAMS] +
			     counted[OP_COUNT_32_BIT_PROGRAMS];
	uint64_t traced_calls = channel->traced_calls;
	double hook_ns = (double)OPR_LOAD(channel->head->hook_ticks) *
			 read_clock(channel).ns_per_tick / OPR_TIMED_CALLS;

	for (uint32_t index = 0; index < OPR_MOST_SLOTS; index++)
		traced_calls += channel->slots[index].traced_calls;
	counters[OP_COUNT_HOOK_NS] = (uint64_t)MIN(hook_ns * (double)traced_calls, 0x1p62);
	if (channel->is_preloaded)
		counters[OP_COUNT_UNRECORDED_PROGRAMS] =
			op_sub_saturating(op_sub_saturating(channel->execs, explained),
					  OPR_LOAD(channel->head->tallies[OPR_PROGRAMS]));
}

/* A report on a running program, or after the recorder was killed, needs its warnings too. */
static void report_counters(struct opd_source *source)
{
	struct channel *channel = channel_of(source);
	const uint64_t *tallies = channel->head->tallies;
	uint64_t counters[OP_COUNTERS] = {
		[OP_COUNT_LOST_RUNTIME_RECORDS] = OPR_LOAD(tallies[OPR_LOST_RECORDS]),
		[OP_COUNT_UNRECORDED_THREADS] =
			OPR_LOAD(tallies[OPR_UNRECORDED_THREADS]) + channel->foreign_slots,
		[OP_COUNT_OWN_ALLOCATORS] = OPR_LOAD(tallies[OPR_OWN_ALLOCATORS]),
		[OP_COUNT_MISSED_CALLS] = OPR_LOAD(tallies[OPR_MISSED_CALLS]),
		[OP_COUNT_UNSEEN_EXITS] = OPR_LOAD(tallies[OPR_UNSEEN_EXITS]),
		[OP_COUNT_BAD_RUNTIME_RECORDS] = channel->bad_slots,
	};

	for (uint32_t index = 0; index < OPR_MOST_SLOTS; index++)
		counters[OP_COUNT_BAD_RUNTIME_RECORDS] += channel->slots[index].is_bad;
	if (channel->is_stopped)
		count_at_end(channel, counters);
	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++) {
		uint64_t gain = op_sub_saturating(counters[counter], channel->reported[counter]);

		channel->reported[counter] += gain;
		if (gain)
			opd_collector_count_all(source->collector, counter, gain);
	}
}

static void free_channel(struct opd_source *source)
{
	struct channel *channel = channel_of(source);

	g_clear_pointer(&channel->bell, opd_bell_free);
	for (uint32_t index = 0; index < OPR_MOST_SLOTS; index++) {
		struct opd_slot *slot = &channel->slots[index];

		if (slot->shared) {
			munmap(slot->shared, channel->terms.slot_size);
			opd_slot_reset(slot);
		}
	}
	if (channel->head) {
		OPR_STORE(channel->head->is_closed, 1);
		munmap(channel->head, channel->terms.head_size);
	}
	g_ptr_array_unref(channel->deltas);
	op_close(&channel->reader.memory.fd);
	op_close(&channel->fd);
	g_free(channel);
}

static const struct opd_source_ops ops = {
	.free = free_channel,
	.start = start,
	.stop = stop,
	.fd = get_fd,
	.before_advance = before_advance,
	.observe = observe,
	.poll = poll_rings,
	.report_counters = report_counters,
};

/* The kernel keeps its own time by the counter only if that is steady, and alike on all CPUs. */
static bool has_steady_counter(void)
{
	g_autofree char *source =
		op_read_text("/sys/devices/system/clocksource/clocksource0/available_clocksource");
	g_auto(GStrv) names = g_strsplit(source ? source : "", " ", -1);

	return g_strv_contains((const char *const *)names, "tsc") ||
	       g_strv_contains((const char *const *)names, "arch_sys_counter");
}

static struct opr_terms choose_terms(const struct opd_source_options *options)
{
	const struct opd_runtime_needs *needs = opd_kind_needs(options->kind)->runtime;
	struct stat space = { 0 };
	struct rlimit limit = { 0 };
	struct opr_terms terms = {
		.cookie = op_random_number(),
		.version = OPR_VERSION,
		.head_size = OPR_HEAD_SIZE + (options->heap_period ? OPR_STEPS_SIZE : 0),
		.ring_size = needs->ring_size,
		.heap_period = options->heap_period,
		.stack_size = options->stack_size,
		.traces_calls = needs->traces_calls,
		.uses_counter = needs->traces_calls && has_steady_counter(),
	};

	stat("/proc/self/ns/pid", &space);
	terms.pid_namespace = space.st_ino;
	terms.slot_size = OPR_PAGE + terms.ring_size +
			  (needs->traces_calls ? OPR_MOST_NODES * sizeof(struct opr_node) : 0);
	/* The limit on the size of files applies to a memfd too. */
	getrlimit(RLIMIT_FSIZE, &limit);
	terms.slot_count = MIN(OPR_MOST_SLOTS, op_sub_saturating(limit.rlim_cur, terms.head_size) /
						       terms.slot_size);
	return terms;
}

/* Without this, the runtime in a forked child would go on writing to its parent's slot. */
static bool check_wipe_on_fork(GError **error)
{
	/* The advice is checked even for an empty range. */
	return !madvise(NULL, 0, MADV_WIPEONFORK) ||
	       op_fail(error, OP_ERROR_UNSUPPORTED,
		       "--heap, --trace and opsight.h need MADV_WIPEONFORK, of Linux 4.14 or "
		       "later");
}

struct opd_source *opd_channel_open(const struct opd_source_options *options, GError **error)
{
	if (!check_wipe_on_fork(error))
		return NULL;

	struct channel *channel = g_new0(struct channel, 1);
	OP_AUTO(opd_source) source = &channel->source;

	source->ops = &ops;
	channel->reader.memory.fd = -1;
	channel->terms = choose_terms(options);
	channel->is_preloaded = opd_kind_needs(options->kind)->runtime->is_preloaded;
	channel->deltas = g_ptr_array_new_with_free_func(g_free);
	channel->fd = memfd_create("opsight", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (!channel->terms.slot_count) {
		op_fail(error, OP_ERROR_UNSUPPORTED,
			"\"ulimit -f\" leaves no room for memory to share with the program");
		return NULL;
	}
	/* The seals keep the program from taking away what we have mapped. */
	if (channel->fd >= 0 &&
	    !ftruncate(channel->fd, offset_of(channel, channel->terms.slot_count)) &&
	    !fcntl(channel->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		channel->head = map(channel, 0, channel->terms.head_size);
	if (!channel->head) {
		op_fail_errno(error, "cannot make memory to share with the program");
		return NULL;
	}
	channel->head->terms = channel->terms;
	channel->head->heartbeat = 1;
	channel->head->pause_changes = options->starts_paused;
	channel->first_clock.tick = opr_tick(&channel->terms);
	channel->first_clock.time = op_now();
	return g_steal_pointer(&source);
}

int opd_channel_fd(const struct opd_source *source)
{
	return channel_of(source)->fd;
}

bool opd_channel_was_used(const struct opd_source *source)
{
	const struct channel *channel = channel_of(source);

	return slots_used(channel) || OPR_LOAD(channel->head->pause_changes);
}

char *opd_channel_address(const struct opd_source *source, pid_t holder)
{
	const struct channel *channel = channel_of(source);

	return g_strdup_printf("%" PRIx64 ":/proc/%d/fd/%d", channel->terms.cookie, holder,
			       channel->fd);
}
