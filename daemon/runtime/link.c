/* SPDX-License-Identifier: MIT */
/*
 * A process finds the channel through an environment variable, maps its head, and closes the
 * descriptor again, so the program sees no extra file. Each thread then maps the slot that it
 * takes.
 *
 * A fork is noticed without any hook, even if it bypasses libc. The kernel wipes opr_process in the
 * child, so its pid no longer matches the thread's, and the thread takes a slot of its own.
 *
 * A thread whose ring is full waits, because losing records would falsify the figures. It must not
 * hang, though. It gives up when the collector has closed, is gone, or has shown no heartbeat for
 * three seconds, and does not wait again until the heartbeat has changed.
 */

#include "daemon/runtime/link.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NAP_NS 200000
#define LONGEST_HOLD_NS 50000000 /* Before the next look at the heartbeat. */
#define TIMEOUT_NS UINT64_C(3000000000)
#define SLOT_TIMEOUT_NS UINT64_C(200000000)

struct opr_head *opr_head;
struct opr_terms opr_terms;
struct opr_process opr_process;
OPR_THREAD_LOCAL struct opr_thread opr_thread;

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
		head = mmap(NULL, OPR_HEAD_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		opr_terms = terms;
	}
	syscall(SYS_close, fd);
	return head == MAP_FAILED ? NULL : head;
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
	if (opr_head) {
		opr_wipe_on_fork(&opr_process, sizeof(opr_process));
		OPR_ADD(opr_head->tallies[OPR_PROGRAMS], 1);
	}
	return opr_head;
}

__attribute__((constructor(101))) static void connect_at_start(void)
{
	int number = errno;

	opr_connect();
	errno = number;
}

/*
 * Returns false if the collector is gone or has been silent for @timeout. *@heartbeat and *@since
 * are the caller's record of the last beat, and start as 0.
 */
static bool is_collector_alive(uint64_t *heartbeat, uint64_t *since, uint64_t timeout)
{
	uint64_t now = opr_now(), beat = OPR_LOAD(opr_head->heartbeat);

	if (beat != *heartbeat) {
		*heartbeat = beat;
		*since = now;
	}
	if (beat == opr_thread.dead_heartbeat || OPR_LOAD(opr_head->is_closed) ||
	    now - *since > timeout || (kill((pid_t)opr_terms.collector, 0) && errno == ESRCH)) {
		opr_thread.dead_heartbeat = beat;
		return false;
	}
	return true;
}

/* Does the same, and sleeps briefly if the collector is alive. */
static bool wait_for_collector(uint64_t *heartbeat, uint64_t *since, uint64_t timeout)
{
	if (!is_collector_alive(heartbeat, since, timeout))
		return false;
	syscall(SYS_nanosleep, &(struct timespec){ 0, NAP_NS }, NULL);
	return true;
}

/*
 * The descriptor is closed, and its path may be out of reach by now. mremap() with an old size of 0
 * makes a second, longer mapping of the same file, of which only the slot is kept.
 */
static struct opr_slot *map_slot(uint32_t index)
{
	size_t offset = OPR_HEAD_SIZE + index * opr_terms.slot_size;
	char *whole = mremap(opr_head, 0, offset + opr_terms.slot_size, MREMAP_MAYMOVE);

	if (whole == MAP_FAILED)
		return NULL;
	munmap(whole, offset);
	madvise(whole + offset, opr_terms.slot_size, MADV_DONTDUMP);
	return (struct opr_slot *)(void *)(whole + offset);
}

static bool take_slot(void)
{
	for (uint32_t index = 0; index < opr_terms.slot_count; index++) {
		struct opr_owner *owner = &opr_head->owners[index];

		if (OPR_LOAD(owner->is_taken) ||
		    __atomic_exchange_n(&owner->is_taken, 1, __ATOMIC_ACQ_REL))
			continue;
		if (!opr_process.slots[index])
			opr_process.slots[index] = map_slot(index);
		for (uint32_t used = 0; used <= index;) {
			if (__atomic_compare_exchange_n(&opr_head->slots_used, &used, index + 1,
							false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
				break;
		}
		owner->pid = opr_thread.pid;
		owner->tid = (uint32_t)syscall(SYS_gettid);
		OPR_STORE(owner->since, opr_now());
		opr_thread.index = index;
		opr_thread.slot = opr_process.slots[index];
		return true;
	}
	return false;
}

static void begin_process(void)
{
	struct stat space;

	opr_process.is_foreign = stat("/proc/self/ns/pid", &space)
					 ? getpid() == 1
					 : space.st_ino != opr_terms.pid_namespace;
	OPR_ADD(opr_process.epoch, OPR_EPOCH_STEP);
	OPR_STORE(opr_process.pid, (uint32_t)getpid());
}

bool opr_join(void)
{
	if (!opr_connect())
		return false;
	if (!OPR_LOAD(opr_process.pid))
		begin_process();
	if (opr_thread.pid == opr_process.pid)
		return opr_thread.slot;
	opr_thread = (struct opr_thread){ .is_busy = opr_thread.is_busy, .pid = opr_process.pid };

	/* Slots of threads that have ended are soon freed. */
	uint64_t heartbeat = 0, since = 0, end = opr_now() + SLOT_TIMEOUT_NS;

	while (!opr_process.is_foreign && !take_slot() && opr_now() < end &&
	       wait_for_collector(&heartbeat, &since, SLOT_TIMEOUT_NS))
		continue;
	if (!opr_thread.slot)
		OPR_ADD(opr_head->tallies[OPR_UNRECORDED_THREADS], 1);
	return opr_thread.slot;
}

static size_t record_size(size_t extra)
{
	return (sizeof(struct opr_record) + extra + 7) / 8 * 8;
}

struct opr_record *opr_reserve(size_t extra)
{
	struct opr_slot *slot = opr_thread.slot;
	uint64_t at = slot->written % opr_terms.ring_size, size = record_size(extra);
	uint64_t padding = at + size > opr_terms.ring_size ? opr_terms.ring_size - at : 0;
	uint64_t heartbeat = 0, since = 0;

	while (slot->written + padding + size - OPR_LOAD(slot->read) > opr_terms.ring_size) {
		if (!wait_for_collector(&heartbeat, &since, TIMEOUT_NS)) {
			OPR_ADD(opr_head->tallies[OPR_LOST_RECORDS], 1);
			return NULL;
		}
	}
	if (padding) {
		uint32_t *words = (uint32_t *)(void *)(opr_ring(slot) + at);

		words[0] = (uint32_t)padding;
		words[1] = OPR_PADDING;
		OPR_STORE(slot->written, slot->written + padding);
	}
	return (struct opr_record *)(void *)(opr_ring(slot) + (padding ? 0 : at));
}

void opr_commit(struct opr_record *record, size_t extra)
{
	record->size = (uint32_t)record_size(extra);
	OPR_STORE(opr_thread.slot->written, opr_thread.slot->written + record_size(extra));
}

void opr_commit_allocation(struct opr_record *record, size_t extra)
{
	struct opr_slot *slot = opr_thread.slot;
	uint64_t heartbeat = 0, since = 0;

	if (!OPR_LOAD(opr_head->has_interpreter) || OPR_LOAD(slot->is_native)) {
		opr_commit(record, extra);
		return;
	}
	OPR_STORE(slot->held_serial, record->values[0]);
	OPR_STORE(slot->is_held, 1);
	opr_commit(record, extra);
	OPR_ADD(opr_head->bell, 1);
	opr_wake(&opr_head->bell);
	while (OPR_LOAD(slot->is_held) && OPR_LOAD(opr_head->has_interpreter)) {
		/* This spares all other threads the timeout, until the collector is back. */
		if (!is_collector_alive(&heartbeat, &since, TIMEOUT_NS))
			OPR_STORE(opr_head->has_interpreter, 0);
		else
			opr_sleep_on(&slot->is_held, 1, LONGEST_HOLD_NS);
	}
	OPR_STORE(slot->held_serial, 0);
	OPR_STORE(slot->is_held, 0);
}

void opr_send(struct opr_record record)
{
	struct opr_record *place = opr_reserve(0);

	if (place) {
		*place = record;
		opr_commit(place, 0);
	}
}
