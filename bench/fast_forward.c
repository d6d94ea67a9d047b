/*
 * Preloaded into oprofiled, this makes days pass in seconds. bench/week.py steers it through two
 * files, which FAST_FORWARD_CONTROL and FAST_FORWARD_POOL name.
 *
 * The daemon opens its events as ever, and gets the kernel's records of tasks and mappings. But its
 * sampled events never fire, and their rings are plain memory. Whenever it would wait, the first of
 * those rings gets the samples of the next seconds from the pool, and the clocks jump ahead by as
 * much. The pool has a table of offsets, and then whole records as the kernel wrote them.
 */

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)
#define LONGEST_JUMP (150 * SECOND)
#define BYTES_A_JUMP (1 << 20)
#define LONGEST_RECORD (1 << 16)
/* A prime, so that steps of this many records visit the whole pool in a mixed order. */
#define STRIDE 1000003
/* One in so many samples is from a child that lives just for it, with a pid above all real ones. */
#define SAMPLES_A_CHILD 10
#define FIRST_CHILD (1U << 22)
/* This flag marks a sampled event's descriptor, in whichever process it ends up. */
#define MARK O_APPEND

struct control {
	_Atomic uint64_t ahead;	   /* How far the clocks have jumped. */
	_Atomic uint64_t left;	   /* How far they are still to jump. */
	_Atomic uint64_t interval; /* The time from one sample to the next. */
	_Atomic uint64_t pool_count, samples, children;
	struct perf_event_attr attr; /* What the daemon asked for. */
};

struct sample_head {
	struct perf_event_header header;
	uint64_t address;
	uint32_t pid, tid;
	uint64_t time;
};

struct task_record {
	struct perf_event_header header;
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
	uint32_t writer_pid, writer_tid;
	uint64_t written;
};

static struct control *control;
static struct perf_event_mmap_page *ring;
static size_t ring_size;

#define REAL(function)                                                                             \
	({                                                                                         \
		static void *_Atomic real;                                                         \
                                                                                                   \
		if (!real)                                                                         \
			real = dlsym(RTLD_NEXT, #function);                                        \
		(__typeof__(&(function)))real;                                                     \
	})

static int open_named_by(const char *variable, int flags)
{
	const char *path = getenv(variable);

	return path ? open(path, flags | O_CLOEXEC) : -1;
}

/* The programs that the daemon starts keep the real clocks. */
__attribute__((constructor)) static void open_files(void)
{
	int fd = open_named_by("FAST_FORWARD_CONTROL", O_RDWR);

	control = REAL(mmap)(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (control == MAP_FAILED)
		abort();
	unsetenv("LD_PRELOAD");
}

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	int status = REAL(clock_gettime)(clock_id, tp);

	if (control && !status &&
	    (clock_id == CLOCK_REALTIME || clock_id == CLOCK_MONOTONIC ||
	     clock_id == CLOCK_BOOTTIME)) {
		uint64_t time = nanoseconds(*tp) + control->ahead;

		*tp = (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
	}
	return status;
}

long syscall(long sysno, ...)
{
	va_list list;
	void *words[6];

	va_start(list, sysno);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, void *);
	va_end(list);

	const struct perf_event_attr *wanted = words[0];
	struct perf_event_attr silent;
	bool is_sampled = sysno == SYS_perf_event_open && wanted->sample_stack_user &&
			  (int)(intptr_t)words[1] == -1;

	if (is_sampled) {
		silent = control->attr = *wanted;
		silent.freq = 0;
		silent.sample_period = 86400 * SECOND;
		words[0] = &silent;
	}

	long result =
		REAL(syscall)(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);

	if (is_sampled && result >= 0)
		fcntl((int)result, F_SETFL, MARK);
	return result;
}

/* A ring is resident from the start, as the kernel's is. */
void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	if (fd < 0 || !(prot & PROT_WRITE) || !(fcntl(fd, F_GETFL) & MARK))
		return REAL(mmap)(addr, len, prot, flags, fd, offset);

	void *memory =
		REAL(mmap)(NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (!ring) {
		ring = memory;
		ring_size = len - (size_t)getpagesize();
	}
	return memory;
}

static void put(const void *record, size_t size)
{
	char *data = (char *)ring + getpagesize();
	size_t at = ring->data_head % ring_size, first = MIN(size, ring_size - at);

	memcpy(data + at, record, first);
	memcpy(data, (const char *)record + first, size - first);
	__atomic_store_n(&ring->data_head, ring->data_head + size, __ATOMIC_RELEASE);
}

static void put_in_child(struct sample_head *sample)
{
	uint32_t child = FIRST_CHILD + (uint32_t)control->children++;
	struct task_record task = {
		.header = { .type = PERF_RECORD_FORK, .size = sizeof(task) },
		.pid = child,
		.parent_pid = sample->pid,
		.tid = child,
		.parent_tid = sample->tid,
		.time = sample->time - 1,
	};

	put(&task, sizeof(task));
	sample->pid = sample->tid = child;
	put(sample, sample->header.size);
	task.header.type = PERF_RECORD_EXIT;
	task.time = sample->time + 1;
	put(&task, sizeof(task));
}

static void put_sample(uint64_t time)
{
	static union {
		struct sample_head head;
		char bytes[LONGEST_RECORD];
	} sample;
	static int pool = -1;
	uint64_t number = control->samples++, span[2];
	uint64_t index = number * STRIDE % control->pool_count;

	/* The parser closes what it inherits, so the pool is opened only now. */
	if (pool < 0)
		pool = open_named_by("FAST_FORWARD_POOL", O_RDONLY);
	if (pread(pool, span, sizeof(span), (off_t)(index * sizeof(*span))) != sizeof(span) ||
	    pread(pool, &sample, MIN(span[1] - span[0], sizeof(sample)), (off_t)span[0]) <= 0)
		abort();
	sample.head.time = time;
	if (number % SAMPLES_A_CHILD)
		put(&sample, sample.head.header.size);
	else
		put_in_child(&sample.head);
}

static bool has_room(void)
{
	uint64_t used = ring->data_head - __atomic_load_n(&ring->data_tail, __ATOMIC_ACQUIRE);

	return used < BYTES_A_JUMP && used + 2 * (uint64_t)LONGEST_RECORD < ring_size;
}

/* The daemon writes once a second, so each jump is at least that long. */
static void jump(void)
{
	uint64_t length = 0, longest = MIN(control->left, LONGEST_JUMP);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	while (length < longest && has_room()) {
		length += control->interval;
		put_sample(nanoseconds(now) + length - control->interval / 2);
	}
	length = MAX(length, SECOND);
	control->ahead += length;
	control->left -= MIN(length, control->left);
}

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
	static const struct timespec none = { 0 };

	if (ring && control->left && gettid() == getpid()) {
		jump();
		timeout = &none;
	}
	return REAL(ppoll)(fds, nfds, timeout, ss);
}
