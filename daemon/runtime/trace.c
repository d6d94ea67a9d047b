/* SPDX-License-Identifier: MIT */
/*
 * The hooks of -finstrument-functions. A record for each call would be far too much, so each thread
 * sums its calls in a call tree in its slot, with a node for each path. The collector reads the
 * tree from time to time, and stores what has grown.
 *
 * A shadow stack holds the open calls. The entry hook finds the callee's node, counts the call and
 * pushes it, and the exit hook pops it. Both give the time since the last hook to the node that was
 * running, so each tick belongs to exactly one node, and nodes hold self time:
 *
 *     tick    hook       charged
 *     0       enter f
 *     10      enter g    f += 10
 *     25      exit g     f/g += 15
 *     30      exit f     f += 5
 *
 * The tree and the shadow stack start small, and double when they are full.
 *
 * No call is dropped at a limit. Calls deeper than OPR_DEEPEST_PATH are counted side by side under
 * a node without a function. Once the tree is full, a new path is counted in its function's flat
 * node below OPR_CUT_NODE. The flat node also counts the open calls, for the depth of recursion.
 *
 * The sums have no times, so they are valid for one label: an iteration, and whether recording is
 * paused. When that changes, the thread first sends the totals of the nodes that changed. Other
 * threads can change it too, so each hook compares one number, the epoch, with what it last saw.
 */

#include "daemon/runtime/trace.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "daemon/runtime/link.h"

#define BUCKETS 16384
#define MOST_OPEN_CALLS (1U << 20)
/* The other nodes are kept for flat ones. */
#define MOST_PATH_NODES (OPR_MOST_NODES / 4 * 3)
#define FIRST_NODES 512
#define FIRST_OPEN_CALLS 256
#define TIMINGS 5

/* An entry of the shadow stack. */
struct call {
	uint64_t function;
	uintptr_t stack_pointer;
	uint32_t node, site; /* @site is the low bits of its entry hook's return address. */
};

/* This is private memory, so the child of a fork still has the calls that were open at the fork. */
struct shadow {
	uint32_t buckets[BUCKETS]; /* A hash table of nodes, by parent and function. */
	struct call calls[];
};

struct tracer {
	uint64_t epoch; /* What current_epoch() was when the label was set. */
	struct opr_slot *slot;
	struct opr_node *nodes;
	struct shadow *shadow;
	uint32_t node_room, call_room; /* How many of each are mapped. */
	uint32_t open;	  /* The index of the innermost open call. calls[0] is the root. */
	uint32_t excess;  /* Open calls that did not fit on the shadow stack. */
	uint32_t changed; /* The head of the list of nodes that changed under this label. */
	uint32_t pid;
	bool is_timing; /* time_hooks() is running. */
};

static OPR_THREAD_LOCAL struct tracer self = { .epoch = UINT64_MAX };
static const uint64_t never;
static const uint64_t *pause_changes = &never;

/* NOLINTBEGIN(bugprone-reserved-identifier): the compiler calls these */
OPR_EXPORT void __cyg_profile_func_enter(void *function, void *site);
OPR_EXPORT void __cyg_profile_func_exit(void *function, void *site);
/* NOLINTEND(bugprone-reserved-identifier) */

static inline uint64_t current_epoch(void)
{
	return __atomic_load_n(&opr_process.epoch, __ATOMIC_RELAXED) +
	       __atomic_load_n(pause_changes, __ATOMIC_RELAXED);
}

static size_t shadow_size(uint32_t calls)
{
	return sizeof(struct shadow) + calls * sizeof(struct call);
}

/* The mapping begins a slot's length before the nodes, where a page begins. */
static size_t tree_size(uint32_t nodes)
{
	return sizeof(struct opr_slot) + nodes * sizeof(struct opr_node);
}

static struct opr_node *nodes_in(const struct opr_area *tree)
{
	return (struct opr_node *)(void *)((char *)tree->start + tree_size(0));
}

static bool grow_tree(void)
{
	if (self.node_room == OPR_MOST_NODES ||
	    !opr_resize(&opr_thread.view->tree, tree_size(2 * self.node_room)))
		return false;
	self.nodes = nodes_in(&opr_thread.view->tree);
	self.node_room *= 2;
	return true;
}

__attribute__((noinline)) static bool grow_shadow(void)
{
	if (self.excess || self.call_room == MOST_OPEN_CALLS ||
	    !opr_resize(&opr_thread.view->own, shadow_size(2 * self.call_room)))
		return false;
	self.shadow = opr_thread.view->own.start;
	self.call_room *= 2;
	return true;
}

/* Returns the node of @function below @parent, or 0 if it is new and there are @most already. */
static uint32_t intern_node(uint32_t parent, uint64_t function, uint32_t most)
{
	uint64_t hash = (function + parent * UINT64_C(0x10001)) * UINT64_C(0x9e3779b97f4a7c15);
	uint32_t *bucket = &self.shadow->buckets[(hash >> 40) % BUCKETS], id = *bucket;

	while (id && (self.nodes[id].function != function || self.nodes[id].parent != parent))
		id = self.nodes[id].next_in_bucket;
	if (id || self.slot->node_count >= most ||
	    (self.slot->node_count >= self.node_room && !grow_tree()))
		return id;
	id = self.slot->node_count;
	self.nodes[id] = (struct opr_node){
		.function = function,
		.parent = parent,
		.level = self.nodes[parent].level + 1,
		.next_in_bucket = *bucket,
		.flat = id,
		.is_cut = !self.nodes[parent].function && parent,
	};
	OPR_STORE(self.slot->node_count, id + 1);
	return *bucket = id;
}

/* Returns the node for a call of @function from the node @caller, even past the limits. */
__attribute__((noinline)) static uint32_t find_child(uint32_t caller, uint64_t function)
{
	const struct opr_node *node = &self.nodes[caller];
	uint32_t parent = node->is_cut ? node->parent : caller;

	if (node->level == OPR_DEEPEST_PATH && !node->is_cut)
		parent = intern_node(caller, 0, MOST_PATH_NODES);

	uint32_t child = parent || !caller ? intern_node(parent, function, MOST_PATH_NODES) : 0;

	if (!child || self.nodes[child].flat == child) {
		uint32_t flat = intern_node(OPR_CUT_NODE, function, OPR_MOST_NODES);

		if (!flat)
			child = flat = OPR_CUT_NODE;
		else if (!child)
			child = flat;
		self.nodes[child].flat = flat;
	}
	return self.nodes[caller].last_child = child;
}

/*
 * Gives the time since the last hook to the node that was running, and makes @next the running one.
 * The collector may read meanwhile. It loads these fields in the opposite order, so it never sees
 * the same time both in the node and as still owed.
 */
static inline void switch_to(uint32_t next, uint64_t now)
{
	struct opr_slot *slot = self.slot;
	uint32_t id = slot->current;
	struct opr_node *node = &self.nodes[id];
	uint64_t passed = now > slot->last_tick ? now - slot->last_tick : 0;

	OPR_STORE(slot->last_tick, now);
	OPR_STORE(slot->current, next);
	OPR_STORE(node->ticks, node->ticks + passed);
	if (!OPR_LIKELY(node->is_changed)) {
		node->is_changed = true;
		node->next_changed = self.changed;
		self.changed = id;
	}
}

static inline uint32_t push(uint64_t function, uintptr_t stack_pointer, uint32_t site)
{
	bool has_room = OPR_LIKELY(self.open + 1 < self.call_room) || grow_shadow();
	struct call *top = &self.shadow->calls[self.open];
	uint32_t id = self.nodes[top->node].last_child;

	if (self.nodes[id].function != function)
		id = find_child(top->node, function);
	if (!OPR_LIKELY(has_room)) {
		self.excess++;
		return id;
	}

	struct opr_node *node = &self.nodes[id];
	uint32_t depth = ++self.nodes[node->flat].active;

	if (depth > node->depth)
		node->depth = depth;
	top[1] = (struct call){
		.function = function,
		.stack_pointer = stack_pointer,
		.node = id,
		.site = site,
	};
	self.open++;
	return id;
}

static inline void pop_to(uint32_t count)
{
	const struct call *calls = self.shadow->calls;

	for (; self.open > count; self.open--)
		self.nodes[self.nodes[calls[self.open].node].flat].active--;
	switch_to(calls[self.open].node, opr_tick(&opr_terms));
}

static void begin_tree(struct opr_slot *slot, struct opr_node *nodes, struct shadow *shadow)
{
	self = (struct tracer){
		.epoch = current_epoch(),
		.slot = slot,
		.nodes = nodes,
		.shadow = shadow,
		.node_room = FIRST_NODES,
		.call_room = FIRST_OPEN_CALLS,
		.pid = self.pid,
	};
	nodes[0].is_changed = true; /* it ends the list */
	nodes[OPR_CUT_NODE] = (struct opr_node){ .level = 1, .flat = OPR_CUT_NODE };
	slot->last_tick = opr_tick(&opr_terms);
	OPR_STORE(slot->node_count, OPR_CUT_NODE + 1);
}

/* Measures what the hooks cost, by running them on a scratch tree. */
__attribute__((constructor)) static void time_hooks(void)
{
	int number = errno;
	bool is_wanted = opr_connect() && !OPR_LOAD(opr_head->hook_ticks);
	struct shadow *shadow = is_wanted ? opr_map(shadow_size(FIRST_OPEN_CALLS)) : NULL;

	errno = number;
	if (!shadow)
		return;

	struct tracer before = self;
	void (*volatile enter)(void *, void *) = __cyg_profile_func_enter;
	void (*volatile leave)(void *, void *) = __cyg_profile_func_exit;
	struct opr_slot slot = { 0 };
	struct opr_node nodes[4] = { 0 };
	uint64_t best = UINT64_MAX;
	sigset_t all, saved;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	begin_tree(&slot, nodes, shadow);
	self.is_timing = true;
	for (int timing = 0; timing < TIMINGS; timing++) {
		uint64_t start = opr_tick(&opr_terms);

		for (int call = 0; call < OPR_TIMED_CALLS; call++) {
			enter(nodes, NULL);
			leave(nodes, NULL);
		}
		start = opr_tick(&opr_terms) - start;
		best = start < best ? start : best;
	}
	self = before;
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	munmap(shadow, shadow_size(FIRST_OPEN_CALLS));
	OPR_STORE(opr_head->hook_ticks, best);
}

/* Maps the tree and the shadow stack of @view, or shrinks those of its last thread. */
static bool open_areas(struct opr_view *view)
{
	uint64_t slot = opr_slot_offset(&opr_terms, (uint64_t)(view - opr_process.views));
	size_t tree = tree_size(FIRST_NODES), shadow = shadow_size(FIRST_OPEN_CALLS);

	if (view->tree.start)
		opr_resize(&view->tree, tree);
	else
		view->tree =
			(struct opr_area){ opr_map_shared(slot + opr_terms.ring_size, tree), tree };
	if (view->own.start)
		munmap(view->own.start, view->own.size);
	view->own = (struct opr_area){ opr_map(shadow), shadow };
	return view->tree.start && view->own.start;
}

/* Takes a slot in this process. After a fork, the open calls are entered again, uncounted. */
static void start(void)
{
	struct tracer old = self;
	struct opr_view *view = opr_join() ? opr_thread.view : NULL;

	self = (struct tracer){ .epoch = current_epoch(), .pid = opr_process.pid };
	if (!view)
		return;
	if (!open_areas(view)) {
		OPR_ADD(opr_head->tallies[OPR_UNRECORDED_THREADS], 1);
		return;
	}
	pause_changes = &opr_head->pause_changes;
	begin_tree(view->slot, nodes_in(&view->tree), view->own.start);
	for (uint32_t i = 1; old.slot && i <= old.open; i++)
		OPR_STORE(self.slot->current,
			  push(old.shadow->calls[i].function, old.shadow->calls[i].stack_pointer,
			       old.shadow->calls[i].site));
}

static void send_node(enum opr_record_type type, uint32_t id, uint64_t time)
{
	opr_send((struct opr_record){
		.type = type,
		.time = time,
		.values = { id, self.nodes[id].calls, self.nodes[id].ticks, self.slot->label },
	});
}

void opr_close_label(void)
{
	if (!self.pid || self.pid != opr_process.pid)
		start();
	if (!self.slot)
		return;
	OPR_ADD(self.slot->changes, 1);

	uint64_t time = opr_now(), tick = opr_tick(&opr_terms);
	uint32_t current = self.slot->current;

	/*
	 * Send the totals up to the last hook, and then the interval since as a record of its own.
	 * Other threads may have set marks during it, and the collector divides it among those.
	 */
	switch_to(current, self.slot->last_tick);
	for (; self.changed; self.changed = self.nodes[self.changed].next_changed) {
		send_node(OPR_TRACE_TOTALS, self.changed, opr_time_of_calls(self.slot, time));
		self.nodes[self.changed].is_changed = false;
	}
	switch_to(current, tick);
	send_node(OPR_TRACE_INTERVAL, current, time);
}

void opr_open_label(void)
{
	self.epoch = current_epoch();
	if (!self.slot)
		return;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);

	uint64_t iteration = opr_thread.marks_iterations ? opr_thread.iteration
							 : OPR_LOAD(opr_process.iteration);

	self.slot->label = iteration << 1 | opr_is_paused();
	OPR_STORE(self.slot->changed_at, opr_now());
	self.slot->last_tick = opr_tick(&opr_terms);
	OPR_ADD(self.slot->changes, 1);
}

__attribute__((noinline)) static void change_label(void)
{
	int number = errno;

	opr_close_label();
	opr_open_label();
	errno = number;
}

/* Returns false if the hook is to do nothing. Otherwise end_hook() must follow. */
static inline bool begin_hook(void)
{
	if (!OPR_LIKELY(!opr_thread.is_busy))
		return false;
	opr_thread.is_busy = true;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!OPR_LIKELY(self.epoch == current_epoch()) && !self.is_timing)
		change_label();
	if (OPR_LIKELY(self.slot))
		return true;
	opr_thread.is_busy = false;
	return false;
}

static inline void end_hook(void)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	opr_thread.is_busy = false;
}

/*
 * Ends a call that an exception has left unseen. Inlined calls share their caller's frame, so a
 * catch there cannot tell that they ended. Entering the same hook site in the same frame again
 * shows it.
 */
static inline void leave_same_call(uintptr_t stack_pointer, uint32_t site)
{
	const struct call *calls = self.shadow->calls;

	for (uint32_t level = self.open; level && calls[level].stack_pointer == stack_pointer;
	     level--) {
		if (calls[level].site == site) {
			OPR_ADD(opr_head->tallies[OPR_UNSEEN_EXITS], self.open - level + 1);
			pop_to(level - 1);
			return;
		}
	}
}

void __cyg_profile_func_enter(void *function, __attribute__((unused)) void *site)
{
	if (!begin_hook()) {
		if (opr_thread.is_busy && opr_head)
			OPR_ADD(opr_head->tallies[OPR_MISSED_CALLS], 1);
		return;
	}

	uintptr_t stack_pointer = (uintptr_t)__builtin_dwarf_cfa();
	uint32_t hook_site = (uint32_t)(uintptr_t)__builtin_return_address(0);

	leave_same_call(stack_pointer, hook_site);

	uint32_t id = push((uintptr_t)function, stack_pointer, hook_site);

	OPR_STORE(self.nodes[id].calls, self.nodes[id].calls + 1);
	switch_to(id, opr_tick(&opr_terms));
	end_hook();
}

/* Any calls above that of @function on the shadow stack were left without their exit hooks. */
void __cyg_profile_func_exit(void *function, __attribute__((unused)) void *site)
{
	if (!begin_hook())
		return;

	uint32_t level = self.open;

	while (level && self.shadow->calls[level].function != (uintptr_t)function)
		level--;
	if (!OPR_LIKELY(level == self.open) && level && !self.excess)
		OPR_ADD(opr_head->tallies[OPR_UNSEEN_EXITS], self.open - level);
	if (!OPR_LIKELY(!self.excess))
		self.excess--;
	else if (level)
		pop_to(level - 1);
	end_hook();
}

uint32_t opr_open_calls(void)
{
	return self.open;
}

void opr_leave_to(uint32_t count)
{
	if (begin_hook()) {
		self.excess = 0;
		pop_to(count);
		end_hook();
	}
}

void opr_leave_below(uintptr_t stack_pointer)
{
	if (!self.open || !begin_hook())
		return;

	uint32_t count = self.open;

	while (count && self.shadow->calls[count].stack_pointer < stack_pointer)
		count--;
	if (count < self.open) {
		self.excess = 0;
		pop_to(count);
	}
	end_hook();
}
