/*
 * This plays the PMUs that the file $STAND_IN/pmus lists, one a line, with the fields of struct
 * pmu. An event is given to a PMU, or refused, by the rules of Linux 6.12: those of
 * perf_init_event(), and those of the drivers for Intel, AMD, Arm and Apple.
 *
 * A software clock serves each hardware event, which occurs at a steady rate on each kind of core.
 * Counts and periods are converted between events and nanoseconds on their way in and out. The
 * kernel's ring cannot be written to, so the reader is given a second ring. Records are moved there
 * whenever the reader looks at the time, as it does before each pass.
 *
 * An event that follows a thread to any CPU still counts only on its own PMU. It is served by a
 * clock for each CPU of that PMU, and one more that tells for how long it was enabled.
 *
 * A count includes the kernel's time even if the event leaves that out, as the clock's does.
 *
 * An idle CPU has no events. Its clock runs on, so a sampled event's count leaves that time out.
 *
 * Events in excess of a PMU's counters take turns: each loses its share of time, counts and
 * samples.
 *
 * With STAND_IN_SLOW_AFTER, each event's rate is halved once it has counted for so many
 * milliseconds.
 *
 * Root's broker opens the events that its parser reads. So an event that is sent through a socket
 * is described in memory that the two share, under the kernel's id for it.
 *
 * With STAND_IN_SKID, a precise event and its interrupt are a whole period apart, as the last
 * sample lends its address to one of them. The value says whose registers the sample has: the
 * "interrupt"'s, as on Skylake, or the "event"'s, as on later processors with a recent kernel.
 * With STAND_IN_NO_REGISTERS, each sample lacks the user's registers and stack.
 */

#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "stand_in.h"

#define MOST_PMUS 4
#define MOST_CPUS 1024
#define MOST_DESCRIPTORS 65536
#define MOST_IN_TRANSIT 16
#define SHORTEST_PERIOD_NS 10000
#define X86_INSTRUCTION_POINTER 8
#define ARM_PROGRAM_COUNTER 32

enum driver {
	INTEL,
	AMD,
	ARM,
	APPLE
};

struct pmu {
	enum driver driver;
	uint32_t type;
	long megahertz, counters, max_precise;
	long first_cpu, last_cpu;
};

struct event {
	int fd, cpu;
	pid_t pid;
	const struct pmu *pmu;
	struct perf_event_attr attr;
	double rate; /* Events a nanosecond. */
	int clocks[MOST_CPUS], clock_count;
	/* For a sampled event of a whole CPU, its idle time when it was enabled and disabled. */
	uint64_t idle_at_start, idle_at_end;

	struct perf_event_mmap_page *kernels, *readers; /* The two rings, or NULL. */
	size_t ring_size;
	double turn;	     /* A sample is kept whenever this reaches 1. */
	uint64_t sampled_ns; /* The sum of its clock's periods so far. */
	uint64_t last_address;
	bool has_sampled, was_received;
};

struct transit {
	uint64_t id;
	struct event event;
};

static struct transit *transits;
static struct pmu pmus[MOST_PMUS];
static int pmu_count;
static struct event *events[MOST_DESCRIPTORS];
static int descriptor_end;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* A child has none of its parent's rings. */
static void forget_events(void)
{
	descriptor_end = 0;
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void read_pmus(void)
{
	char line[4096];

	transits = mmap64(NULL, MOST_IN_TRANSIT * sizeof(*transits), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	snprintf(line, sizeof(line), "%s/pmus", getenv("STAND_IN") ?: "/nonexistent");

	FILE *file = fopen(line, "re");

	while (file && pmu_count < MOST_PMUS && fgets(line, sizeof(line), file)) {
		struct pmu *pmu = &pmus[pmu_count++];
		char *at = line;

		pmu->driver = (enum driver)strtol(at, &at, 10);
		pmu->type = (uint32_t)strtol(at, &at, 10);
		pmu->megahertz = strtol(at, &at, 10);
		pmu->counters = strtol(at, &at, 10);
		pmu->max_precise = strtol(at, &at, 10);
		pmu->first_cpu = strtol(at, &at, 10);
		pmu->last_cpu = strtol(at, &at, 10);
	}
	if (file)
		fclose(file);
	pthread_atfork(NULL, NULL, forget_events);
}

static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static bool is_hardware(const struct perf_event_attr *attr, uint32_t id)
{
	return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == id;
}

/* Returns how often the event occurs in a cycle, or 0 if @pmu lacks it. */
static double per_cycle(const struct pmu *pmu, const struct perf_event_attr *attr)
{
	static const double usual[PERF_COUNT_HW_MAX] = {
		[PERF_COUNT_HW_CPU_CYCLES] = 1,
		[PERF_COUNT_HW_INSTRUCTIONS] = 2,
		[PERF_COUNT_HW_CACHE_REFERENCES] = 0.02,
		[PERF_COUNT_HW_CACHE_MISSES] = 0.002,
		[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = 0.4,
		[PERF_COUNT_HW_BRANCH_MISSES] = 0.008,
		[PERF_COUNT_HW_BUS_CYCLES] = 0.01,
	};
	uint32_t id = (uint32_t)attr->config;

	if (!is_generic(attr))
		return 0.1;
	if (pmu->driver == APPLE && (attr->type == PERF_TYPE_HW_CACHE || id > 1))
		return 0;
	if (attr->type == PERF_TYPE_HARDWARE)
		return id < PERF_COUNT_HW_MAX ? usual[id] : 0;
	/* Intel's small cores cannot count the misses of loads in the first cache. */
	if (pmu->driver == INTEL && pmu->type != PERF_TYPE_RAW &&
	    id == PERF_COUNT_HW_CACHE_RESULT_MISS << 16)
		return 0;
	return id >> 16 == PERF_COUNT_HW_CACHE_RESULT_MISS ? 0.025 : 0.5;
}

/* AMD hands precise cycles to instruction-based sampling, which can exclude nothing. */
static int check_ibs(const struct perf_event_attr *attr)
{
	if (attr->precise_ip > 2)
		return EOPNOTSUPP;
	if (!is_hardware(attr, PERF_COUNT_HW_CPU_CYCLES))
		return ENOENT;
	return attr->exclude_kernel || attr->exclude_user || attr->exclude_hv ||
			       attr->exclude_guest || attr->exclude_idle
		       ? EINVAL
		       : 0;
}

static int check_pebs(const struct pmu *pmu, const struct perf_event_attr *attr)
{
	bool has_level_3 = is_hardware(attr, PERF_COUNT_HW_CPU_CYCLES) ||
			   is_hardware(attr, PERF_COUNT_HW_INSTRUCTIONS);

	if ((long)attr->precise_ip > pmu->max_precise)
		return EOPNOTSUPP;
	return !attr->sample_period || is_hardware(attr, PERF_COUNT_HW_BUS_CYCLES) ||
			       (attr->precise_ip == 3 && !has_level_3)
		       ? EINVAL
		       : 0;
}

/* Returns the error that the driver of @pmu gives, or 0. Those for Arm ignore precise_ip. */
static int check(const struct pmu *pmu, const struct perf_event_attr *attr, int cpu)
{
	bool is_arm = pmu->driver >= ARM;

	if (!is_generic(attr) && attr->type != pmu->type &&
	    !(is_arm && attr->type == PERF_TYPE_RAW))
		return ENOENT;
	if ((cpu >= 0 && (cpu < pmu->first_cpu || cpu > pmu->last_cpu)) ||
	    per_cycle(pmu, attr) <= 0)
		return ENOENT;
	if ((pmu->driver == APPLE && !attr->exclude_guest) ||
	    (pmu->driver == ARM && attr->exclude_idle))
		return EOPNOTSUPP;
	if (is_arm || !attr->precise_ip)
		return 0;
	return pmu->driver == AMD ? check_ibs(attr) : check_pebs(pmu, attr);
}

/* Returns the PMU that takes the event, or NULL with errno set. */
static const struct pmu *choose_pmu(const struct perf_event_attr *attr, int cpu)
{
	uint32_t extended = is_generic(attr) ? (uint32_t)(attr->config >> PERF_PMU_TYPE_SHIFT) : 0;
	uint32_t type = is_generic(attr) ? extended ?: PERF_TYPE_RAW : attr->type;

	for (const struct pmu *pmu = pmus; pmu < pmus + pmu_count; pmu++) {
		if (pmu->type != type)
			continue;
		errno = extended && pmu->driver >= ARM && is_before("6.6") ? ENOENT
									   : check(pmu, attr, cpu);
		return errno ? NULL : pmu;
	}
	errno = ENOENT;
	for (const struct pmu *pmu = pmus; pmu < pmus + pmu_count && errno == ENOENT; pmu++) {
		errno = check(pmu, attr, cpu);
		if (!errno)
			return pmu;
	}
	return NULL;
}

static int really_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
		       unsigned long flags)
{
	return (int)REAL(syscall)(SYS_perf_event_open, attr, pid, cpu, group, flags);
}

static void add_event(struct event *event)
{
	pthread_mutex_lock(&lock);
	events[event->fd] = event;
	descriptor_end = MAX(descriptor_end, event->fd + 1);
	pthread_mutex_unlock(&lock);
}

int stand_in_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group,
			unsigned long flags)
{
	if (!pmu_count || attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
		return really_open(attr, pid, cpu, group, flags);

	/* The real kernel goes first, as it checks the caller's rights before it looks for a PMU.
	 */
	const struct pmu *pmu = choose_pmu(attr, cpu);
	int refusal = errno;
	double rate = pmu ? per_cycle(pmu, attr) * (double)pmu->megahertz / 1000 : 1;
	struct perf_event_attr clock = *attr;

	clock.type = PERF_TYPE_SOFTWARE;
	clock.config = PERF_COUNT_SW_CPU_CLOCK;
	clock.precise_ip = 0;
	clock.exclude_idle = 1;
	if (attr->sample_period && !attr->freq)
		clock.sample_period =
			MAX((uint64_t)((double)attr->sample_period / rate), SHORTEST_PERIOD_NS);

	int fd = really_open(&clock, pid, cpu, group, flags);

	if (fd < 0)
		return -1;
	if (!pmu || fd >= MOST_DESCRIPTORS) {
		close(fd);
		return refuse(pmu ? EMFILE : refusal);
	}

	struct event *event = calloc(1, sizeof(*event));

	*event = (struct event){
		.fd = fd, .cpu = cpu, .pid = pid, .pmu = pmu, .attr = *attr, .rate = rate
	};
	for (long own = pmu->first_cpu; cpu < 0 && pmu_count > 1 && own <= pmu->last_cpu; own++)
		event->clocks[event->clock_count++] = really_open(&clock, pid, (int)own, -1, flags);
	add_event(event);
	return fd;
}

static struct event *event_of(int fd)
{
	return fd >= 0 && fd < descriptor_end ? events[fd] : NULL;
}

/* Returns the first descriptor in @message, and sets *@id, if that is an event. Otherwise -1. */
static int event_in(const struct msghdr *message, uint64_t *id)
{
	const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
	int fd = -1, number = errno;

	if (pmu_count && rights && rights->cmsg_type == SCM_RIGHTS &&
	    rights->cmsg_len >= CMSG_LEN(sizeof(fd)))
		memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	if (fd >= 0 && REAL(ioctl)(fd, PERF_EVENT_IOC_ID, id))
		fd = -1;
	errno = number;
	return fd;
}

/* An event that goes back to the broker, as for its ring, is only a clock there. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	uint64_t id;
	const struct event *event = event_of(event_in(message, &id));

	if (event && !event->was_received)
		transits[id % MOST_IN_TRANSIT] = (struct transit){ .id = id, .event = *event };
	return REAL(sendmsg)(fd, message, flags);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	ssize_t size = REAL(recvmsg)(fd, message, flags);
	uint64_t id;
	int received = size < 0 ? -1 : event_in(message, &id);

	if (received >= 0 && received < MOST_DESCRIPTORS &&
	    transits[id % MOST_IN_TRANSIT].id == id) {
		struct event *event = malloc(sizeof(*event));

		*event = transits[id % MOST_IN_TRANSIT].event;
		transits[id % MOST_IN_TRANSIT].id = 0;
		event->fd = received;
		event->was_received = true;
		/* A parser reads only events that are on one CPU. */
		event->clock_count = 0;
		add_event(event);
	}
	return size;
}

/* Returns the share of the time that @event has a counter. */
static double share_of(const struct event *event)
{
	long rivals = 0;

	pthread_mutex_lock(&lock);
	for (int fd = 0; fd < descriptor_end; fd++)
		rivals += events[fd] && events[fd]->pmu == event->pmu &&
			  events[fd]->pid == event->pid && events[fd]->cpu == event->cpu;
	pthread_mutex_unlock(&lock);
	return MIN((double)event->pmu->counters / (double)rivals, 1);
}

/* Returns how often @event occurs in the first @ns of its clock. */
static double count_in(const struct event *event, uint64_t ns)
{
	const char *slow_after = getenv("STAND_IN_SLOW_AFTER");
	uint64_t fast = slow_after ? MIN(ns, strtoull(slow_after, NULL, 10) * 1000000) : ns;

	return (double)(ns + fast) / 2 * event->rate;
}

/* Returns 1 more than the nanoseconds for which the event's CPU has run nothing since the boot. */
static uint64_t idle_time(const struct event *event)
{
	FILE *file = fopen("/proc/stat", "re");
	char line[512], label[32];
	uint64_t ticks = 0;

	snprintf(label, sizeof(label), "cpu%d ", event->cpu);
	while (fgets(line, sizeof(line), file) && !strncmp(line, "cpu", 3)) {
		char *rest = line + strlen(label);

		/* The fourth field is idle time, the fifth a wait for I/O, and the eighth steal. */
		for (int field = 1; !strncmp(line, label, strlen(label)) && field <= 8; field++)
			ticks += strtoull(rest, &rest, 10) *
				 (field == 4 || field == 5 || field == 8);
	}
	fclose(file);
	return 1 + ticks * 1000000000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

/* A reading must have the two times, if it has more than the value. */
ssize_t read(int fd, void *buf, size_t nbytes)
{
	const struct event *event = event_of(fd);
	ssize_t size = REAL(read)(fd, buf, nbytes);
	uint64_t *words = buf, sum[3] = { 0 };

	if (!event || size < (ssize_t)sizeof(*words))
		return size;
	memcpy(sum, buf, event->clock_count ? 0 : MIN((size_t)size, sizeof(sum)));
	for (int i = 0; i < event->clock_count; i++) {
		uint64_t part[8] = { 0 };

		if (REAL(read)(event->clocks[i], part, sizeof(part)) > 0) {
			sum[0] += part[0];
			sum[2] += part[2];
		}
	}
	if (event->idle_at_start) {
		uint64_t idle = (event->idle_at_end ?: idle_time(event)) - event->idle_at_start;

		sum[0] -= MIN(idle, sum[0]);
	}
	words[0] = (uint64_t)(count_in(event, sum[0]) * share_of(event));
	if (size >= (ssize_t)sizeof(sum))
		words[2] = (uint64_t)((double)sum[2] * share_of(event));
	return size;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct event *event = event_of(fd);
	va_list list;

	va_start(list, request);
	void *argument = va_arg(list, void *);
	va_end(list);
	if (event && event->pid == -1 && event->attr.sample_period) {
		if (request == PERF_EVENT_IOC_ENABLE)
			event->idle_at_start = idle_time(event);
		else if (request == PERF_EVENT_IOC_DISABLE)
			event->idle_at_end = idle_time(event);
	}
	for (int i = 0; event && i < event->clock_count; i++)
		REAL(ioctl)(event->clocks[i], request, argument);
	return REAL(ioctl)(fd, request, argument);
}

int close(int fd)
{
	struct event *event = event_of(fd);

	if (event) {
		pthread_mutex_lock(&lock);
		events[fd] = NULL;
		pthread_mutex_unlock(&lock);
		for (int i = 0; i < event->clock_count; i++)
			REAL(close)(event->clocks[i]);
		free(event);
	}
	return REAL(close)(fd);
}

/* mmap64() is the same function under another name, and needs no dlsym(), which may map. */
void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	struct event *event = event_of(fd);
	void *ring = mmap64(addr, len, prot, flags, fd, offset);

	if (!event || ring == MAP_FAILED)
		return ring;
	pthread_mutex_lock(&lock);
	event->kernels = ring;
	event->readers = mmap64(NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	event->ring_size = len - (size_t)getpagesize();
	pthread_mutex_unlock(&lock);
	return event->readers;
}

int munmap(void *addr, size_t len)
{
	pthread_mutex_lock(&lock);
	for (int fd = 0; fd < descriptor_end; fd++) {
		if (events[fd] && events[fd]->readers == addr) {
			REAL(munmap)(events[fd]->kernels, len);
			events[fd]->kernels = events[fd]->readers = NULL;
		}
	}
	pthread_mutex_unlock(&lock);
	return REAL(munmap)(addr, len);
}

static uint64_t *word_at(const struct event *event, struct perf_event_mmap_page *ring, uint64_t at)
{
	return (uint64_t *)(void *)((char *)ring + getpagesize() + at % event->ring_size);
}

static size_t size_of(const uint64_t *record)
{
	return ((const struct perf_event_header *)record)->size;
}

static bool has_room(const struct event *event, size_t size)
{
	uint64_t tail = __atomic_load_n(&event->readers->data_tail, __ATOMIC_ACQUIRE);

	return event->readers->data_head - tail + size < event->ring_size;
}

static void deliver(const struct event *event, const uint64_t *record)
{
	uint64_t head = event->readers->data_head;

	for (size_t at = 0; at < size_of(record); at += sizeof(*record))
		*word_at(event, event->readers, head + at) = record[at / sizeof(*record)];
	__atomic_store_n(&event->readers->data_head, head + size_of(record), __ATOMIC_RELEASE);
}

/* Returns the place of the period in a sample, which is that of the chain if there is none. */
static uint64_t *period_in(const struct event *event, uint64_t *sample)
{
	uint64_t before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			  PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
			  PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

	return sample + 1 + __builtin_popcountll(event->attr.sample_type & before);
}

static uint64_t *chain_in(const struct event *event, uint64_t *sample)
{
	return period_in(event, sample) + !!(event->attr.sample_type & PERF_SAMPLE_PERIOD);
}

/* The driver puts the precise address in the sample and in its registers, but not in its chain. */
static void skid(struct event *event, uint64_t *sample, const char *whose)
{
#ifdef __aarch64__
	uint64_t lower = (UINT64_C(1) << ARM_PROGRAM_COUNTER) - 1;
#else
	uint64_t lower = (UINT64_C(1) << X86_INSTRUCTION_POINTER) - 1;
#endif
	uint64_t *chain = chain_in(event, sample);
	uint64_t address = event->last_address ?: sample[1];

	if ((int64_t)sample[1] < 0)
		return;
	event->last_address = sample[1];
	if (!strcmp(whose, "event")) {
		chain[2] = address;
		return;
	}
	sample[1] = address;
	if (event->attr.sample_type & PERF_SAMPLE_REGS_USER && chain[1 + *chain])
		chain[2 + *chain +
		      (size_t)__builtin_popcountll(event->attr.sample_regs_user & lower)] = address;
}

static void deliver_sample(struct event *event, uint64_t *sample)
{
	/* An event that is asked for a frequency starts with a period of 1. */
	static const uint64_t first_periods[] = { 1, 1, 11, 335, 11142, 0 };
	uint64_t *period = period_in(event, sample);
	const char *whose = getenv("STAND_IN_SKID");

	event->turn += share_of(event);
	if (event->turn < 1)
		return;
	event->turn--;
	if (event->attr.precise_ip && event->pmu->driver < ARM) {
		if (event->attr.precise_ip > 1 || event->pmu->driver == AMD)
			((struct perf_event_header *)sample)->misc |= PERF_RECORD_MISC_EXACT_IP;
		if (whose && event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)
			skid(event, sample, whose);
	}
	if (getenv("STAND_IN_NO_REGISTERS") && event->attr.sample_stack_user) {
		uint64_t *chain = chain_in(event, sample);

		memset(chain + 1 + *chain, 0, 3 * sizeof(*chain));
	}
	if (event->attr.sample_type & PERF_SAMPLE_PERIOD) {
		uint64_t converted = (uint64_t)(count_in(event, event->sampled_ns + *period) -
						count_in(event, event->sampled_ns));

		event->sampled_ns += *period;
		for (const uint64_t *first = first_periods;
		     !event->has_sampled && *first && *first < converted &&
		     has_room(event, 2 * size_of(sample));
		     first++) {
			*period = *first;
			deliver(event, sample);
		}
		*period = converted;
	}
	event->has_sampled = true;
	deliver(event, sample);
}

static void move_records(struct event *event)
{
	static uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
	uint64_t head = __atomic_load_n(&event->kernels->data_head, __ATOMIC_ACQUIRE);

	for (uint64_t tail = event->kernels->data_tail; tail < head;) {
		size_t size = size_of(word_at(event, event->kernels, tail));

		if (!has_room(event, size))
			return;
		for (size_t at = 0; at < size; at += sizeof(*record))
			record[at / sizeof(*record)] = *word_at(event, event->kernels, tail + at);
		tail += size;
		__atomic_store_n(&event->kernels->data_tail, tail, __ATOMIC_RELEASE);
		if (((struct perf_event_header *)record)->type == PERF_RECORD_SAMPLE)
			deliver_sample(event, record);
		else
			deliver(event, record);
	}
}

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static __typeof__(&clock_gettime) real;

	real = real ?: REAL(clock_gettime);

	int status = real(clock_id, tp);

	if (descriptor_end) {
		pthread_mutex_lock(&lock);
		for (int fd = 0; fd < descriptor_end; fd++) {
			if (events[fd] && events[fd]->readers)
				move_records(events[fd]);
		}
		pthread_mutex_unlock(&lock);
	}
	return status;
}
