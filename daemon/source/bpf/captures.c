/*
 * The collector's thread enters processes in the program's table. The drain thread empties the
 * program's ring after those of the samples. A message is sent before its sample is written, so it
 * is then at hand. Both maps are used through shared memory, so they need no privilege.
 *
 * A sample that gets no capture is passed on as it is, and its frames are read from outside.
 *
 * An event with a program has no samples while its CPU is in a bpf() call on a map, or in a tracer,
 * which is a program on a kprobe or a tracepoint. So the events of whole CPUs have the program only
 * while a process is watched and no tracer is loaded. Those of threads cannot give it up.
 */

#include "daemon/source/bpf/captures.h"

#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "daemon/source/bpf/load.h"
#include "daemon/source/bpf/pairing.h"
#include "libop/files.h"
#include "libop/host.h"

/* The innermost frames may be the interpreter's own, or not have started yet. */
#define FLAT_FRAMES 4
#define RING_BYTES_A_CPU (512U << 10)
#define SMALLEST_USUAL_RING (2U << 20)
/* At a steady rate, a ring is large enough if it lasts this long with the largest messages. */
#define STEADY_RING_MS 200
/* The program keeps the last quarter for all CPUs that find room at the same moment. */
#define FEWEST_MESSAGES_A_CPU 4
/* A CPU that is stopped in its interrupt is waited for this long. */
#define LONGEST_WAIT_NS (2 * OP_MILLISECOND)
#define REVIEW_INTERVAL_NS (2 * OP_SECOND)

struct opd_captures {
	struct opd_capturer capturer;
	struct opd_rings *rings; /* Those that get the program on demand, or NULL. */
	uint32_t most_frames, ring_bytes;
	struct op_parcel loaded; /* It has each enum opd_bpf_descriptor, or none. */
	int wake_ups; /* An epoll descriptor, since the ring's own is readable with any data. */
	bool has_tried;
	bool is_loaded; /* Atomic. It hands the mappings to the drain thread. */
	uint16_t serial;
	size_t watched; /* The processes in the table. */
	uint64_t next_review;
	bool was_held_back; /* The last review left watched processes without the program. */

	struct opd_bpf_table *table;
	uint64_t *tail;
	/* The data follow its page and then begin again, so that no message wraps around. */
	uint64_t *head;
	struct opd_pairing *pairing;
};

static size_t page_bytes(void)
{
	return (size_t)getpagesize();
}

static size_t head_bytes(const struct opd_captures *captures)
{
	return page_bytes() + captures->ring_bytes + OPD_BPF_LARGEST_MESSAGE;
}

static void *map(int fd, size_t offset, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	return memory == MAP_FAILED ? NULL : memory;
}

static void unmap(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

static bool load(struct opd_captures *captures)
{
	struct op_parcel request = { .bytes = &captures->ring_bytes,
				     .size = sizeof(captures->ring_bytes) };
	struct epoll_event woken = { .events = EPOLLIN | EPOLLET };
	const int *fds = captures->loaded.fds;
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) ||
	    op_run_errand(opd_bpf_load_errand, &request, &captures->loaded))
		return false;
	captures->table =
		map(fds[OPD_BPF_TABLE], 0, sizeof(*captures->table), PROT_READ | PROT_WRITE);
	captures->tail = map(fds[OPD_BPF_RING], 0, page_bytes(), PROT_READ | PROT_WRITE);
	captures->head = map(fds[OPD_BPF_RING], page_bytes(), head_bytes(captures), PROT_READ);
	if (!captures->table || !captures->tail || !captures->head ||
	    epoll_ctl(captures->wake_ups, EPOLL_CTL_ADD, fds[OPD_BPF_RING], &woken))
		return false;
	captures->table->pid_namespace = op_sees_all_processes() ? 0 : (uint32_t) namespace.st_ino;
	captures->table->most_frames = captures->most_frames;
	captures->table->ring_bytes = captures->ring_bytes;
	return true;
}

static bool is_loaded(const struct opd_captures *captures)
{
	return __atomic_load_n(&captures->is_loaded, __ATOMIC_ACQUIRE);
}

int opd_captures_load(struct opd_captures *captures)
{
	if (!captures->has_tried)
		__atomic_store_n(&captures->is_loaded, load(captures), __ATOMIC_RELEASE);
	captures->has_tried = true;
	return is_loaded(captures) ? captures->loaded.fds[OPD_BPF_PROGRAM] : -1;
}

void opd_captures_load_on_demand(struct opd_captures *captures, struct opd_rings *rings)
{
	captures->rings = !captures->has_tried && opd_rings_can_attach(rings) ? rings : NULL;
	captures->capturer.is_away = captures->rings != NULL;
}

static bool has_tracers(void)
{
	return op_run_errand(opd_bpf_tracers_errand, &(struct op_parcel){ 0 }, NULL) > 0;
}

static void attach_if_harmless(struct opd_captures *captures)
{
	captures->capturer.is_away =
		has_tracers() || !opd_rings_attach(captures->rings, opd_captures_load(captures));
	captures->was_held_back = captures->capturer.is_away;
}

void opd_captures_review(struct opd_captures *captures)
{
	if (!captures->rings || op_now() < captures->next_review)
		return;
	captures->next_review = op_now() + REVIEW_INTERVAL_NS;
	captures->was_held_back = false;
	if (captures->capturer.is_away) {
		if (captures->watched)
			attach_if_harmless(captures);
	} else if (!captures->watched || has_tracers()) {
		opd_rings_detach(captures->rings);
		captures->capturer.is_away = true;
	}
}

/* Returns where the set of @pid has @value, or NULL. */
static uint32_t *find_way(struct opd_bpf_table *table, uint32_t pid, uint32_t value)
{
	uint32_t *set = table->pids[pid % OPD_BPF_SETS];

	for (size_t way = 0; way < OPD_BPF_WAYS; way++) {
		if (set[way] == value)
			return &set[way];
	}
	return NULL;
}

static void forget(struct opd_capturer *capturer, uint32_t pid)
{
	struct opd_captures *captures = (struct opd_captures *)capturer;
	uint32_t *way = is_loaded(captures) ? find_way(captures->table, pid, pid) : NULL;

	if (!way)
		return;
	__atomic_store_n(way, 0, __ATOMIC_SEQ_CST);
	captures->watched--;
}

/* Returns the bytes of a structure up to the end of the word that has the last of @offsets. */
static uint16_t extent(const uint16_t *offsets, size_t count)
{
	uint16_t last = 0;

	for (size_t i = 0; i < count; i++) {
		if (offsets[i] != OPD_CPYTHON_ABSENT)
			last = MAX(last, offsets[i]);
	}
	return (uint16_t)MIN((last | 7) + 1, UINT16_MAX);
}

#define EXTENT(...)                                                                                \
	extent((uint16_t[]){ __VA_ARGS__ }, sizeof((uint16_t[]){ __VA_ARGS__ }) / sizeof(uint16_t))

static bool watch(struct opd_capturer *capturer, uint32_t pid,
		  const struct opd_cpython_probe *probe)
{
	struct opd_captures *captures = (struct opd_captures *)capturer;
	struct opd_bpf_process process = {
		.probe = *probe,
		.thread_bytes =
			EXTENT(probe->thread_next, probe->thread_interpreter, probe->thread_id,
			       probe->thread_frame, probe->thread_base_frame),
		.frame_bytes =
			EXTENT(probe->frame_previous, probe->frame_code, probe->frame_instruction,
			       probe->frame_owner, probe->frame_is_entry, probe->frame_tlbc),
		.code_bytes = EXTENT(probe->code_name, probe->code_file, probe->code_lines,
				     probe->code_first_line),
		.serial = ++captures->serial,
	};

	if (captures->rings && !captures->has_tried && !has_tracers())
		opd_captures_load(captures);
	forget(capturer, pid);
	if (!is_loaded(captures) ||
	    MAX(process.thread_bytes, MAX(process.frame_bytes, process.code_bytes)) >
		    OPD_CPYTHON_HEAD_BYTES)
		return false;

	uint32_t *way = find_way(captures->table, pid, 0);

	if (!way)
		return false;
	captures->table->processes[way - captures->table->pids[0]] = process;
	__atomic_store_n(way, pid, __ATOMIC_RELEASE);
	captures->watched++;
	if (capturer->is_away && !captures->was_held_back)
		attach_if_harmless(captures);
	return true;
}

uint32_t opd_captures_ring_size(size_t cpus, uint64_t rate)
{
	uint64_t bytes = MAX((uint64_t)cpus * RING_BYTES_A_CPU, SMALLEST_USUAL_RING);
	uint64_t messages = MAX(rate * STEADY_RING_MS / 1000, FEWEST_MESSAGES_A_CPU);

	if (rate)
		bytes = MIN(bytes, cpus * messages * OPD_BPF_LARGEST_MESSAGE);
	return 1U << g_bit_storage(CLAMP(bytes, OPD_BPF_SMALLEST_RING, OPD_BPF_LARGEST_RING) - 1);
}

struct opd_captures *opd_captures_new(bool whole_stacks, uint64_t rate)
{
	struct opd_captures *captures = g_new(struct opd_captures, 1);
	g_autoptr(GArray) cpus = op_list_cpus("online");

	*captures = (struct opd_captures){
		.capturer = { .watch = watch, .forget = forget },
		.most_frames = whole_stacks ? OPD_BPF_MOST_FRAMES : FLAT_FRAMES,
		.ring_bytes = opd_captures_ring_size(cpus->len, rate),
		.wake_ups = epoll_create1(EPOLL_CLOEXEC),
		.pairing = opd_pairing_new(),
	};
	return captures;
}

void opd_captures_free(struct opd_captures *captures)
{
	opd_pairing_free(captures->pairing);
	unmap(captures->head, head_bytes(captures));
	unmap(captures->tail, page_bytes());
	unmap(captures->table, sizeof(*captures->table));
	op_close(&captures->wake_ups);
	op_parcel_close(&captures->loaded);
	g_free(captures);
}

struct opd_capturer *opd_captures_capturer(struct opd_captures *captures)
{
	return &captures->capturer;
}

int opd_captures_fd(const struct opd_captures *captures)
{
	return captures->wake_ups;
}

/* Each message follows a word with its size, which is marked busy while a CPU writes it. */
static void drain(struct opd_captures *captures)
{
	const uint8_t *data = (const uint8_t *)captures->head + page_bytes();
	uint64_t head = __atomic_load_n(captures->head, __ATOMIC_ACQUIRE), tail = *captures->tail;
	uint64_t deadline = 0;

	while (tail < head) {
		const uint8_t *at = data + (tail & (captures->ring_bytes - 1));
		uint32_t size =
			__atomic_load_n((const uint32_t *)(const void *)at, __ATOMIC_ACQUIRE);

		if (size & BPF_RINGBUF_BUSY_BIT) {
			deadline = deadline ? deadline : op_now() + LONGEST_WAIT_NS;
			if (op_now() > deadline)
				break;
			continue;
		}
		opd_pairing_add(captures->pairing, (const void *)(at + BPF_RINGBUF_HDR_SZ), size);
		tail += BPF_RINGBUF_HDR_SZ + (size + 7) / 8 * 8;
	}
	__atomic_store_n(captures->tail, tail, __ATOMIC_RELEASE);
}

void opd_captures_pair(struct opd_captures *captures, GPtrArray *records, uint64_t horizon)
{
	if (!is_loaded(captures))
		return;
	epoll_wait(captures->wake_ups, &(struct epoll_event){ 0 }, 1, 0);
	drain(captures);
	opd_pairing_give(captures->pairing, records, horizon);
}
