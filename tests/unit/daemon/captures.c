/*
 * The BPF program, on a made-up interpreter in this process. Each page fault is a sample, and the
 * interpreter counts them, so each sample's own capture is known.
 */

#include "daemon/source/bpf/captures.h"

#include <errno.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "daemon/source/bpf/kernels.h"
#include "daemon/source/bpf/load.h"
#include "daemon/source/bpf/pairing.h"
#include "libop/event/trial.h"
#include "tests/unit/fixture.h"

#define FAULTS 2000
#define DEPTH 6

struct text {
	uint64_t size;
	char characters[200];
};

struct code {
	const struct text *name, *file, *lines;
	uint64_t first_line;
	char rest[OPD_CPYTHON_HEAD_BYTES];
};

struct frame {
	struct frame *previous;
	const struct code *code;
	volatile uint64_t instruction;
};

struct thread {
	struct thread *next;
	struct interpreter *interpreter;
	pthread_t id;
	struct frame *frame;
};

struct interpreter {
	struct interpreter *next;
	struct thread *threads;
};

struct machine {
	struct interpreter *runtime, interpreter;
	struct thread stranger, thread;
	struct frame frames[OPD_BPF_MOST_FRAMES + 1];
	struct code code;
	struct text name;

	struct perf_event_attr attr;
	cpu_set_t usual_cpus;
	struct opd_ring *ring;
	GPtrArray *records;
	struct opd_captures *captures;
};

static void machine_free(struct machine *machine)
{
	sched_setaffinity(0, sizeof(machine->usual_cpus), &machine->usual_cpus);
	opd_captures_free(machine->captures);
	opd_ring_free(machine->ring);
	g_ptr_array_unref(machine->records);
	g_free(machine);
}
OP_DEFINE_AUTO(machine, machine_free)

static void make_interpreter(struct machine *machine, size_t depth)
{
	const struct text *name = &machine->name;

	machine->name = (struct text){ .size = 7, .characters = "planted" };
	machine->code = (struct code){ .name = name, .file = name, .lines = name, .first_line = 9 };
	for (size_t i = 0; i < depth; i++) {
		machine->frames[i].previous = i + 1 < depth ? &machine->frames[i + 1] : NULL;
		machine->frames[i].code = &machine->code;
	}
	machine->runtime = &machine->interpreter;
	machine->interpreter.threads = &machine->stranger;
	machine->thread = (struct thread){ .interpreter = &machine->interpreter,
					   .id = pthread_self(),
					   .frame = machine->frames };
	machine->stranger = (struct thread){ .next = &machine->thread,
					     .interpreter = &machine->interpreter,
					     .id = pthread_self() - 0x4000,
					     .frame = machine->frames + 1 };
}

static bool watch(struct machine *machine)
{
	struct opd_capturer *capturer = opd_captures_capturer(machine->captures);
	struct opd_cpython_probe probe = {
		.runtime = (uintptr_t)&machine->runtime,
		.interpreter_next = offsetof(struct interpreter, next),
		.interpreter_threads = offsetof(struct interpreter, threads),
		.thread_next = offsetof(struct thread, next),
		.thread_id = offsetof(struct thread, id),
		.thread_frame = offsetof(struct thread, frame),
		.thread_interpreter = offsetof(struct thread, interpreter),
		.thread_base_frame = OPD_CPYTHON_ABSENT,
		.cframe_frame = OPD_CPYTHON_ABSENT,
		.frame_previous = offsetof(struct frame, previous),
		.frame_code = offsetof(struct frame, code),
		.frame_instruction = offsetof(struct frame, instruction),
		.frame_owner = OPD_CPYTHON_ABSENT,
		.frame_is_entry = OPD_CPYTHON_ABSENT,
		.frame_tlbc = OPD_CPYTHON_ABSENT,
		.code_name = offsetof(struct code, name),
		.code_file = offsetof(struct code, file),
		.code_lines = offsetof(struct code, lines),
		.code_first_line = offsetof(struct code, first_line),
		.object_size = offsetof(struct text, size),
	};

	return capturer->watch(capturer, (uint32_t)getpid(), &probe);
}

/* Returns NULL, and skips the test, where BPF is not to be had. A program that is refused fails. */
static struct machine *machine_new(size_t depth, bool whole_stacks)
{
	OP_AUTO(machine) machine = g_new0(struct machine, 1);
	int cpu = sched_getcpu();
	cpu_set_t one = { 0 };

	make_interpreter(machine, depth);
	sched_getaffinity(0, sizeof(machine->usual_cpus), &machine->usual_cpus);
	CPU_SET((size_t)cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	machine->attr = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
	machine->attr.sample_period = 1;
	machine->attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	machine->attr.inherit = machine->attr.use_clockid = 1;
	machine->attr.clockid = CLOCK_MONOTONIC;
	machine->ring = opd_ring_new(&machine->attr, 0, (uint32_t)cpu);
	machine->records = g_ptr_array_new_with_free_func(g_free);
	machine->captures = opd_captures_new(whole_stacks, 0);

	int program = opd_captures_load(machine->captures);

	if (program < 0) {
		g_assert_true(errno == EPERM || errno == ENOSYS || errno == ENOTSUP ||
			      errno == ESRCH);
		g_test_skip("needs root, libbpf and a kernel that suits the program");
		return NULL;
	}

	int event = op_perf_open(&machine->attr, 0, cpu, 0);

	opd_ring_add(machine->ring, event);
	g_assert_no_errno(ioctl(event, PERF_EVENT_IOC_SET_BPF, program));
	g_assert_true(opd_ring_map(machine->ring, 1 << 20) && watch(machine));
	return g_steal_pointer(&machine);
}

/* Every fault is at one instruction, however the loop is compiled. */
__attribute__((noinline, no_sanitize("address", "thread"))) static void touch(volatile char *byte)
{
	*byte = 1;
}

/* Takes fault number N with the innermost frame at instruction N, from 1 on. */
static void take_faults(struct machine *machine)
{
	size_t page = (size_t)getpagesize();
	volatile char *memory = mmap(NULL, FAULTS * page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, FAULTS * page, MADV_NOHUGEPAGE);
	opd_ring_control(machine->ring, PERF_EVENT_IOC_ENABLE);
	for (size_t i = 0; i < FAULTS; i++) {
		machine->frames->instruction = i + 1;
		touch(memory + i * page);
	}
	opd_ring_control(machine->ring, PERF_EVENT_IOC_DISABLE);
	munmap((void *)memory, FAULTS * page);
}

/* Pairs the samples, and keeps those of the loop. A few others come from first uses of pages. */
static void collect(struct machine *machine)
{
	GPtrArray *records = machine->records;

	g_ptr_array_set_size(records, 0);
	opd_ring_drain(machine->ring, records);
	opd_captures_pair(machine->captures, records, op_now());

	uint64_t store = ((struct opd_record *)records->pdata[records->len / 2])->sample.address;

	for (guint i = records->len; i--;) {
		if (((struct opd_record *)records->pdata[i])->sample.address != store)
			g_ptr_array_remove_index(records, i);
	}
	g_assert_cmpuint(records->len, ==, FAULTS);
}

static const struct opd_sample *sample_at(const struct machine *machine, size_t index)
{
	return &((struct opd_record *)machine->records->pdata[index])->sample;
}

/* Checks that each capture is its sample's own, and returns how many there are. */
static size_t count_captures(const struct machine *machine, size_t depth,
			     enum opd_cpython_ending ending)
{
	const uintptr_t name = (uintptr_t)&machine->name;
	size_t count = 0;

	for (size_t i = 0; i < FAULTS; i++) {
		const struct opd_cpython_capture *capture = sample_at(machine, i)->capture;

		if (!capture)
			continue;

		const struct opd_cpython_raw_frame *frames = (const void *)(capture + 1);

		g_assert_cmphex(capture->thread, ==, (uintptr_t)&machine->thread);
		g_assert_cmpuint(capture->frame_count, ==, depth);
		g_assert_cmpuint(capture->ending, ==, ending);
		g_assert_cmpuint(frames[0].instruction, ==, i + 1);
		g_assert_cmphex(frames[depth - 1].address, ==,
				(uintptr_t)&machine->frames[depth - 1]);
		g_assert_cmphex(frames[depth - 1].stamp, ==,
				opd_cpython_stamp(name, name, name, 9));
		count++;
	}
	return count;
}

TEST(own_capture, "/captures/each-sample-gets-its-own")
{
	OP_AUTO(machine) machine = machine_new(DEPTH, true);
	size_t with_code = 0;

	if (!machine)
		return;
	take_faults(machine);
	collect(machine);
	g_assert_cmpuint(count_captures(machine, DEPTH, OPD_CPYTHON_WHOLE), ==, FAULTS);

	/* New code is sent at once, and then rarely. */
	strcpy(machine->name.characters, "renamed");
	machine->code.first_line++;
	take_faults(machine);
	collect(machine);
	for (size_t i = 0; i < FAULTS; i++) {
		const struct opd_sample *sample = sample_at(machine, i);

		with_code += memmem(sample->capture, sample->capture_size, "renamed", 7) != NULL;
	}
	g_assert_true(with_code == 1 || with_code == 2);
}

TEST(full_ring, "/captures/a-full-ring-costs-no-sample")
{
	OP_AUTO(machine) machine = machine_new(OPD_BPF_MOST_FRAMES + 1, true);

	for (int round = 0; machine && round < 2; round++) {
		take_faults(machine);
		collect(machine);

		size_t count = count_captures(machine, OPD_BPF_MOST_FRAMES, OPD_CPYTHON_TOO_DEEP);

		g_assert_true(count > 50 && count < FAULTS);
	}
}

TEST(ring_size, "/captures/only-a-slow-clock-gets-a-smaller-ring")
{
	g_assert_cmpuint(opd_captures_ring_size(2, 0), ==, 2 << 20);
	g_assert_cmpuint(opd_captures_ring_size(2, 19), ==, 256 << 10);
	g_assert_cmpuint(opd_captures_ring_size(256, 0), ==, 16 << 20);
	for (size_t cpus = 1; cpus <= 128; cpus++) {
		g_assert_cmpuint(opd_captures_ring_size(cpus, 997), ==,
				 opd_captures_ring_size(cpus, 0));
		/* The last quarter is for the CPUs that find room at the same moment. */
		g_assert_cmpuint(opd_captures_ring_size(cpus, 19) / 4, >=,
				 cpus * OPD_BPF_LARGEST_MESSAGE);
	}
}

TEST(bad_frames, "/captures/bad-pointers-end-it")
{
	OP_AUTO(machine) machine = machine_new(DEPTH, false);

	if (!machine)
		return;
	machine->frames[1].previous = (struct frame *)8;
	take_faults(machine);
	collect(machine);
	g_assert_cmpuint(count_captures(machine, 2, OPD_CPYTHON_UNREADABLE), ==, FAULTS);

	machine->thread.id = machine->stranger.id;
	machine->thread.next = &machine->stranger;
	take_faults(machine);
	collect(machine);
	g_assert_cmpuint(count_captures(machine, 1, OPD_CPYTHON_WHOLE), ==, 0);
}

TEST(forked, "/captures/a-child-has-them-until-its-parent-is-forgotten")
{
	OP_AUTO(machine) machine = machine_new(2, false);

	for (size_t round = 0; machine && round < 2; round++) {
		struct opd_capturer *capturer = opd_captures_capturer(machine->captures);
		pid_t child = fork();

		if (!child) {
			take_faults(machine);
			_exit(0);
		}
		waitpid(child, NULL, 0);
		collect(machine);
		g_assert_cmpuint(count_captures(machine, 2, OPD_CPYTHON_WHOLE), ==,
				 round ? 0 : FAULTS);
		capturer->forget(capturer, (uint32_t)getpid());
	}
}

static void add_message(struct opd_pairing *pairing, uint64_t earliest, uint64_t latest,
			uint64_t capture)
{
	struct {
		struct opd_bpf_message head;
		uint64_t capture;
	} message = { { .earliest = earliest, .latest = latest, .cpu = 1, .tid = 7 }, capture };

	opd_pairing_add(pairing, &message.head, capture ? sizeof(message) : sizeof(message.head));
}

static uint64_t capture_at(struct opd_pairing *pairing, uint64_t time, uint32_t cpu, uint32_t tid)
{
	struct opd_record record = { .type = OPD_SAMPLE, .time = time, .cpu = cpu, .tid = tid };

	return opd_pairing_take(pairing, &record) ? *(const uint64_t *)record.sample.capture : 0;
}

TEST(pairing, "/captures/no-sample-takes-the-message-of-a-lost-one")
{
	OP_AUTO(opd_pairing) pairing = opd_pairing_new();

	add_message(pairing, 100, 100, 1);
	g_assert_cmpuint(capture_at(pairing, 99, 1, 7) + capture_at(pairing, 101, 1, 7), ==, 0);
	g_assert_cmpuint(capture_at(pairing, 100, 0, 7) + capture_at(pairing, 100, 1, 8), ==, 0);
	g_assert_cmpuint(capture_at(pairing, 100, 1, 7), ==, 1);

	/* An older kernel notes the time after the program has run. */
	add_message(pairing, 200, 900, 2);
	add_message(pairing, 300, 900, 0);
	add_message(pairing, 400, 900, 3);
	g_assert_cmpuint(capture_at(pairing, 301, 1, 7), ==, 0);
	g_assert_cmpuint(capture_at(pairing, 499, 1, 7), ==, 3);
	g_assert_cmpuint(capture_at(pairing, 500, 1, 7), ==, 0);
	opd_pairing_expire(pairing, 250);
	g_assert_cmpuint(capture_at(pairing, 201, 1, 7), ==, 0);
}

TEST(kernels, "/captures/kernels-that-could-hang-are-avoided")
{
	g_assert_false(opd_bpf_suits_kernel("5.15.0-91-generic", "#101-Ubuntu SMP"));
	g_assert_false(opd_bpf_suits_kernel("6.2.0-39-generic", "#40-Ubuntu SMP"));
	g_assert_false(
		opd_bpf_suits_kernel("6.1.0-7-amd64", "#1 SMP Debian 6.1.20-1 (2023-03-19)"));
	g_assert_true(opd_bpf_suits_kernel("6.1.0-37-amd64", "#1 SMP Debian 6.1.140-1 (2025)"));
	g_assert_true(opd_bpf_suits_kernel("6.12.9", "#1 SMP"));
}
