/* SPDX-License-Identifier: MIT */
/*
 * The channel is memory that the collector shares with all profiled programs:
 *
 *     head     the terms, counters, and a table of who owns each slot | steps, for --heap
 *     slot 0   struct opr_slot | ring of records | call tree, if calls are traced
 *     slot 1   ...
 *
 * A thread takes a free slot when it first has something to send, and the collector frees the slot
 * once that thread has ended. So a ring has one writer and one reader, and needs no lock. @written
 * and @read count bytes and only grow. The thread moves @written after it has filled in a record,
 * and the collector moves @read after it has copied one. A record never wraps around, and padding
 * fills the end of the ring instead.
 *
 * A thread that needs the collector sets its slot's @call and rings the bell. The collector clears
 * @call when it has done what was asked.
 *
 * The collector has its own mapping, so what was sent survives if the program is killed. The
 * program can overwrite any of it, so the collector checks all that it reads.
 */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Its value is "COOKIE:PATH", with the cookie in hexadecimal. */
#define OPR_CHANNEL_VARIABLE "OPSIGHT_CHANNEL"
#define OPR_RUNTIME_VARIABLE "OPSIGHT_RUNTIME"
#define OPR_VERSION 2
#define OPR_PAGE 65536 /* A multiple of every machine's page size. */
#define OPR_HEAD_SIZE (UINT64_C(3) * OPR_PAGE)
#define OPR_MOST_SLOTS 4096
#define OPR_MOST_NODES (1U << 18)
#define OPR_DEEPEST_PATH 1024
#define OPR_LONGEST_NAME 255
#define OPR_TIMED_CALLS 256
#define OPR_BRIEFING_WORDS 32

#define OPR_OWN_LINE __attribute__((aligned(64)))
#define OPR_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define OPR_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define OPR_ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_ACQ_REL)

/* What the collector asks for. */
struct opr_terms {
	uint64_t cookie; /* A random number that proves the file to be this channel. */
	uint64_t version;
	uint64_t pid_namespace; /* The inode of the collector's. */
	uint64_t head_size;	/* With the table of steps (stack.h), if there is one. */
	uint64_t slot_count, slot_size, ring_size;
	uint64_t heap_period; /* The mean bytes between heap samples, or 0 for none. */
	uint64_t stack_size;  /* The bytes of stack to copy with each. */
	uint64_t traces_calls;
	uint64_t uses_counter; /* Ticks are the processor's counter, and not nanoseconds. */
};

/* What the programs count for the account. */
enum opr_tally {
	OPR_LOST_RECORDS,
	OPR_PROGRAMS, /* Programs that loaded the runtime. */
	OPR_OWN_ALLOCATORS,
	OPR_UNRECORDED_THREADS,
	OPR_MISSED_CALLS, /* Calls by a signal handler that interrupted a hook. */
	OPR_UNSEEN_EXITS, /* Calls that were found to have ended some time before. */
	OPR_TALLIES
};

/* The thread that has a slot. */
struct opr_owner {
	uint32_t is_taken, pid, tid;
	uint64_t since; /* When it took the slot, or 0 until the slot is ready. */
	uint64_t
		forked_at; /* When its process began, or 0 if that has checked its pid namespace. */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps writers apart */
struct opr_head {
	struct opr_terms terms;
	OPR_OWN_LINE uint64_t pause_changes; /* Odd while recording is paused. */
	/* The collector keeps raising @heartbeat, so that a waiting thread can tell it is alive. */
	OPR_OWN_LINE uint64_t heartbeat, is_closed;
	uint64_t last_heartbeat; /* A thread gave up waiting at this one, so no other need wait. */
	uint32_t listener; /* The kernel sets FUTEX_OWNER_DIED here when the collector dies. */
	OPR_OWN_LINE uint32_t bell;
	OPR_OWN_LINE uint64_t iterations, tallies[OPR_TALLIES];
	uint64_t hook_ticks; /* What the hooks take for OPR_TIMED_CALLS calls. */
	uint32_t slots_used; /* No slot from this index on has ever been taken. */
	struct opr_owner owners[OPR_MOST_SLOTS];
};

/* The comments list the @values of each type, and what follows them. */
enum opr_record_type {
	OPR_PADDING,	/* Reaches to the end of the ring, and may be only 8 bytes long. */
	OPR_MARK,	/* enum opsight_mark, an iteration or a value; then a name. */
	OPR_ALLOCATION, /* Serial, size, a stack's key or 0; then struct opr_stack, if it is new. */
	OPR_RELEASE,	/* Serial; or a mapping's tag and size. */
	OPR_TRACE_TOTALS, /* A node, its calls and its ticks so far, and the label. */
	/* Like OPR_TRACE_TOTALS, for the running node, with the time since the last hook added. */
	OPR_TRACE_INTERVAL,
};

struct opr_record {
	uint32_t size; /* Includes what follows, and is a multiple of 8. */
	uint32_t type;
	uint64_t time; /* CLOCK_MONOTONIC */
	uint64_t values[4];
};

/*
 * A function as called by one path. Node 0 is the root, and a parent precedes its children. A node
 * without a function stands for callers that were left out.
 */
struct opr_node {
	uint64_t function, calls;
	uint64_t ticks; /* The time in the function itself, without its callees. */
	uint32_t parent;
	uint32_t depth; /* The most calls of the function that were open at once. */

	/* The collector does not read the fields below. */
	uint32_t level;	     /* The distance from the root. */
	uint32_t last_child; /* The callee of the last call, which is tried first. */
	uint32_t next_in_bucket, next_changed;
	uint32_t flat;	     /* The function's one node below OPR_CUT_NODE. */
	uint32_t active;     /* In a flat node, the function's open calls on all paths. */
	uint32_t is_changed; /* It is in the list of nodes that changed under this label. */
	uint32_t is_cut;     /* Its parent stands for callers that were left out. */
};

/* The node without a function below the root. It has a flat node for each function. */
#define OPR_CUT_NODE 1

/* What a thread wants of the collector. For all but the first two, it sleeps until it is done. */
enum opr_call {
	OPR_NO_CALL,
	OPR_RING_FILLS,
	OPR_AWAITS_ROOM,
	OPR_AWAITS_READING,   /* The allocation @held_serial lacks its stack or script frames. */
	OPR_AWAITS_COLLECTOR, /* All until now is to be processed, and @briefing filled in. */
};

/* The virtual machine that the collector has found in a process. */
enum opr_machine {
	OPR_NO_MACHINE,
	OPR_MACHINE_ON_STACK, /* Its frames are in the stack, and named soon after, as a JVM's are.
			       */
	OPR_PYTHON,
};

struct opr_slot {
	OPR_OWN_LINE uint64_t written;
	OPR_OWN_LINE uint64_t read;
	uint32_t call, machine;
	uint64_t held_serial; /* The allocation in which the thread stands, or 0. */
	uint64_t briefing[OPR_BRIEFING_WORDS]; /* How the machine's frames are laid out. */

	/*
	 * New calls belong to @label, which is iteration << 1 | is_paused. @changes is a sequence
	 * lock: it is odd while the label changes, and a reading of the tree holds only if it was
	 * even and stayed the same.
	 */
	OPR_OWN_LINE uint64_t changes, changed_at, label;
	uint64_t unloaded_at; /* Any thread sets it at a dlclose(), for opr_time_of_calls(). */
	uint64_t last_tick;   /* The time since this tick is still owed to the node @current. */
	uint32_t current, node_count;
};

static inline uint64_t opr_slot_offset(const struct opr_terms *terms, uint64_t index)
{
	return terms->head_size + index * terms->slot_size;
}

static inline uint8_t *opr_ring(struct opr_slot *slot)
{
	return (uint8_t *)slot + sizeof(*slot);
}

static inline struct opr_node *opr_nodes(struct opr_slot *slot, const struct opr_terms *terms)
{
	return (struct opr_node *)(void *)(opr_ring(slot) + terms->ring_size);
}

/*
 * Returns the time at which to look up the addresses of the calls that are not yet sent. That is
 * @now, or the time of a dlclose() since the label began, as another library may have taken them.
 */
static inline uint64_t opr_time_of_calls(const struct opr_slot *slot, uint64_t now)
{
	uint64_t unloaded = OPR_LOAD(slot->unloaded_at);

	return unloaded > OPR_LOAD(slot->changed_at) && unloaded < now ? unloaded : now;
}

static inline uint64_t opr_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Sleeps until @word is woken, for less than a second, unless it no longer has @value. */
static inline void opr_sleep_on(uint32_t *word, uint32_t value, long nanoseconds)
{
	syscall(SYS_futex, word, FUTEX_WAIT, value, &(struct timespec){ 0, nanoseconds }, NULL, 0L);
}

static inline void opr_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE, 1L, NULL, NULL, 0L);
}

static inline uint64_t opr_tick(const struct opr_terms *terms)
{
	uint64_t tick = 0;

	if (__builtin_expect(!terms->uses_counter, 0))
		return opr_now();
#if defined(__x86_64__)
	tick = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(tick));
#endif
	return tick;
}
