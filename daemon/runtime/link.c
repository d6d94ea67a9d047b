/* SPDX-License-Identifier: MIT */
/*
 * A process finds the channel through an environment variable, maps its head, and closes the
 * descriptor again, so the program sees no extra file. Each thread then maps the slot that it
 * takes.
 *
 * A fork is noticed without any hook, even if it bypasses libc. The kernel wipes opr_process in the
 * child, so its pid no longer matches the thread's, and the thread takes a slot of its own. The
 * hooks only tell that libc made the child, and so knows its id without a system call.
 *
 * A thread that needs the collector waits, because losing records would falsify the figures. It
 * must not hang, though. It gives up when the collector has closed, has died, or has shown no
 * heartbeat for three seconds. No thread waits again until the heartbeat has changed.
 */

#include "daemon/runtime/link.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAP_NS 1000000
#define LONGEST_SLEEP_NS 100000000 /* Before the next look at the heartbeat. */
#define TIMEOUT_NS UINT64_C(3000000000)
#define SLOT_TIMEOUT_NS UINT64_C(200000000)
/* The most address space that is taken for a moment, on the way to a slot. */
#define LONGEST_HOP (8 << 20)
#define TURN_TIMEOUT_NS UINT64_C(1000000000)

struct opr_head *opr_head;
struct opr_terms opr_terms;
struct opr_process opr_process;
OPR_THREAD_LOCAL struct opr_thread opr_thread;

/* The process is in another pid namespace, so the collector cannot use its ids. */
static bool is_foreign;

_Static_assert(sizeof(struct opr_head) <= OPR_HEAD_SIZE, "the head overlaps the first slot");

void opr_wipe_on_fork(void *start, size_t size)
{
	madvise(start, size, MADV_WIPEONFORK);
}

void *opr_map(size_t size)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

bool opr_resize(struct opr_area *area, size_t size)
{
	int number = errno;
	long start = syscall(SYS_mremap, area->start, area->size, size, (long)MREMAP_MAYMOVE, 0L);

	errno = number;
	if (start != -1)
		*area = (struct opr_area){ (void *)start, size };
	return start != -1;
}

/*
 * The descriptor is closed, and its path may be out of reach by now. mremap() with an old size of 0
 * makes a second, longer mapping of the same file, of which only the end is kept. That starts from
 * the nearest slot that is mapped, and is repeated if the way is long.
 */
static void *hop_to(uint64_t offset, size_t size)
{
	uint64_t index = (offset - opr_terms.head_size) / opr_terms.slot_size + 1, at = 0;
	char *from = NULL;

	while (!from && index--)
		from = (char *)OPR_LOAD(opr_process.views[index].slot);
	if (from)
		at = opr_slot_offset(&opr_terms, index);
	else
		from = (char *)opr_head;
	for (bool is_first = true; is_first || at < offset; is_first = false) {
		size_t hop = offset - at < LONGEST_HOP ? offset - at : LONGEST_HOP;
		struct opr_area next = { .start = from };
		bool is_mapped = opr_resize(&next, hop + size);

		if (!is_first)
			syscall(SYS_munmap, from, size);
		if (!is_mapped)
			return NULL;
		if (hop)
			syscall(SYS_munmap, next.start, hop);
		from = (char *)next.start + hop;
		at += hop;
	}
	return from;
}

/*
 * Threads take turns, since the hops of many at once could exhaust a limit on address space. The
 * wait is bounded, because a garbage collector may have suspended the thread whose turn it is.
 */
void *opr_map_shared(uint64_t offset, size_t size)
{
	uint32_t *lock = &opr_process.is_hopping;
	uint64_t end = opr_now() + TURN_TIMEOUT_NS;
	int number = errno;

	while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE) && opr_now() < end)
		opr_sleep_on(lock, 1, LONGEST_SLEEP_NS);

	void *start = hop_to(offset, size);

	OPR_STORE(*lock, 0);
	opr_wake(lock);
	errno = number;
	return start;
}

/* The collector's pid may be another process's by now, so the file must prove what it is. */
static struct opr_head *map_head(const char *variable)
{
	char *path;
	uint64_t cookie = strtoull(variable, &path, 16);
	struct opr_terms terms;
	struct stat status;
	void *head = MAP_FAILED;

	if (*path++ != ':' || stat(path, &status) || !S_ISREG(status.st_mode) || status.st_nlink)
		return NULL;

	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	if (syscall(SYS_pread64, fd, &terms, sizeof(terms), 0L) == sizeof(terms) &&
	    terms.cookie == cookie && terms.version == OPR_VERSION) {
		head = mmap(NULL, terms.head_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		opr_terms = terms;
	}
	syscall(SYS_close, fd);
	return head == MAP_FAILED ? NULL : head;
}

/* The id of a thread's CPU clock is made of its own id, which libc has noted. */
static uint32_t own_tid(void)
{
	clockid_t clock;

	if (opr_process.is_bare_clone || pthread_getcpuclockid(pthread_self(), &clock))
		return (uint32_t)syscall(SYS_gettid);
	return ~(uint32_t)clock >> 3;
}

static void begin_process(uint32_t pid)
{
	opr_process.code_epoch = opr_now() << 22 ^ pid;
	opr_process.epoch = opr_process.code_epoch | 1;
	OPR_STORE(opr_process.pid, pid);
}

/* The first process of a new pid namespace is known by its pid. The collector finds any other. */
static void begin_child(void)
{
	if (!opr_head || OPR_LOAD(opr_process.pid))
		return;
	opr_process.is_bare_clone = !opr_thread.is_forking;

	uint32_t pid = opr_thread.is_forking ? own_tid() : (uint32_t)getpid();

	is_foreign |= pid == 1;
	opr_process.forked_at = opr_now();
	begin_process(pid);
}

static void before_fork(void)
{
	opr_thread.is_forking = true;
}

static void after_fork(void)
{
	begin_child();
	opr_thread.is_forking = false;
}

bool opr_connect(void)
{
	static bool has_tried;

	/* The first call comes before any thread is made, or under the loader's lock. */
	if (has_tried || !environ)
		return opr_head;
	has_tried = true;

	const char *variable = secure_getenv(OPR_CHANNEL_VARIABLE);

	opr_head = variable ? map_head(variable) : NULL;
	if (!opr_head)
		return false;

	struct stat space;

	/* The slots' mappings are made from this one, and take over its advice. */
	madvise(opr_head, opr_terms.head_size, MADV_DONTDUMP);
	opr_wipe_on_fork(&opr_process, sizeof(opr_process));
	is_foreign = stat("/proc/self/ns/pid", &space) ? getpid() == 1
						       : space.st_ino != opr_terms.pid_namespace;
	begin_process((uint32_t)getpid());
	OPR_ADD(opr_head->tallies[OPR_PROGRAMS], 1);
	return true;
}

__attribute__((constructor(101))) static void connect_at_start(void)
{
	int number = errno;

	opr_thread.is_busy = true;
	if (opr_connect())
		pthread_atfork(before_fork, after_fork, after_fork);
	opr_thread.is_busy = false;
	errno = number;
}

static bool is_collector_gone(void)
{
	return opr_has_ended() ||
	       OPR_LOAD(opr_head->heartbeat) == OPR_LOAD(opr_head->last_heartbeat);
}

bool opr_await(enum opr_call call)
{
	uint32_t *word = &opr_thread.slot->call;
	uint64_t heartbeat = 0, silence = 0;

	if (!is_collector_gone()) {
		OPR_ADD(opr_head->bell, 1);
		opr_wake(&opr_head->bell);
	}
	while (call != OPR_RING_FILLS && OPR_LOAD(*word) == call) {
		uint64_t start = opr_now(), beat = OPR_LOAD(opr_head->heartbeat);

		silence = beat == heartbeat ? silence : 0;
		heartbeat = beat;
		if (silence > TIMEOUT_NS)
			OPR_STORE(opr_head->last_heartbeat, heartbeat);
		if (is_collector_gone()) {
			OPR_STORE(*word, OPR_RING_FILLS);
			return false;
		}
		opr_sleep_on(word, call, LONGEST_SLEEP_NS);

		/* Time in which this thread was stopped too, as by Ctrl-Z, does not count. */
		uint64_t slept = opr_now() - start;

		silence += slept < 2 * (uint64_t)LONGEST_SLEEP_NS ? slept : LONGEST_SLEEP_NS;
	}
	return true;
}

bool opr_call(enum opr_call call)
{
	OPR_STORE(opr_thread.slot->call, call);
	return opr_await(call);
}

/* Returns false if no slot is free. The thread may still have none, for lack of memory. */
static bool take_slot(void)
{
	for (uint32_t index = 0; index < opr_terms.slot_count; index++) {
		struct opr_owner *owner = &opr_head->owners[index];
		struct opr_view *view = &opr_process.views[index];

		if (OPR_LOAD(owner->is_taken) ||
		    __atomic_exchange_n(&owner->is_taken, 1, __ATOMIC_ACQ_REL))
			continue;
		if (!view->slot)
			OPR_STORE(view->slot, opr_map_shared(opr_slot_offset(&opr_terms, index),
							     sizeof(*view->slot)));
		if (!view->slot || !opr_open_ring(view)) {
			OPR_STORE(owner->is_taken, 0);
			return true;
		}
		for (uint32_t used = 0; used <= index;) {
			if (__atomic_compare_exchange_n(&opr_head->slots_used, &used, index + 1,
							false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
				break;
		}
		opr_thread.view = view;
		opr_thread.slot = view->slot;
		opr_thread.since = opr_now();
		owner->pid = opr_thread.pid;
		owner->tid = own_tid();
		owner->forked_at = opr_process.forked_at;
		OPR_STORE(owner->since, opr_thread.since);
		return true;
	}
	return false;
}

bool opr_join(void)
{
	if (OPR_LIKELY(opr_thread.pid && opr_thread.pid == opr_process.pid))
		return opr_thread.slot;
	if (!opr_connect())
		return false;
	begin_child();
	opr_thread = (struct opr_thread){ .is_busy = opr_thread.is_busy,
					  .is_forking = opr_thread.is_forking,
					  .pid = opr_process.pid };

	/* Slots of threads that have ended are soon freed. */
	uint64_t end = opr_now() + SLOT_TIMEOUT_NS;

	while (!is_foreign && !take_slot() && opr_now() < end && !is_collector_gone())
		opr_sleep_on(&(uint32_t){ 0 }, 0, NAP_NS);
	if (!opr_thread.slot)
		OPR_ADD(opr_head->tallies[OPR_UNRECORDED_THREADS], 1);
	return opr_thread.slot;
}
