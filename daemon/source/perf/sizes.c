/*
 * A ring must hold the samples that arrive while the recorder waits for a CPU. So it is sized by
 * the expected rate: for one second of samples with stacks, or 0.4 s of flat ones.
 *
 * A flat sample has the registers and the top of the stack, in which a virtual machine's innermost
 * frame is found. An event cannot be given those once it is open, and any program may start such a
 * machine. That copy gives way where a ring would not last for 0.2 s with it.
 *
 * Rings are locked in memory, each with one more page for its header. An ordinary user may lock
 * 516 KiB for each CPU, and "ulimit -l" once, so a larger machine has less for each CPU. All rings
 * are halved until they fit, and the task records then get back what is left over.
 *
 * The kernel reserves the whole stack copy for each sample, however shallow the stack. A lost
 * sample costs more than a cut stack, so the copy shrinks until a ring lasts for a scheduling
 * delay. With "ulimit -l 8192", at 997 Hz:
 *
 *     CPUs   samples   task records   copy     a ring holds   and wakes after
 *        2     4 MiB        256 KiB   64 KiB     63 samples        15 samples
 *       64   512 KiB         64 KiB   16 KiB     31 samples         7 samples
 *      256   512 KiB         16 KiB   16 KiB     31 samples         7 samples
 *
 * The system or a cgroup may be recorded for weeks, at a low rate. A clock gives no bursts, so its
 * rings with stacks need last only 0.8 s, and on a large machine 0.2 s. The kernel wakes the reader
 * at each half of a ring as well, which leaves it half that time. As root, at 19 Hz:
 *
 *     CPUs   samples   task records   copy     a ring holds   and wakes after   all rings
 *        2     1 MiB          2 MiB   64 KiB     15 samples        14 samples       6 MiB
 *       16   512 KiB          1 MiB   64 KiB      7 samples         6 samples      24 MiB
 *       64   256 KiB        256 KiB   64 KiB      3 samples         2 samples      32 MiB
 *      256   256 KiB        256 KiB   64 KiB      3 samples         2 samples     128 MiB
 */

#include "daemon/source/perf/sizes.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/privilege/locked.h"

/* What a flat sample takes besides the copy. */
#define FLAT_SAMPLE_BYTES 320
#define LARGEST_FLAT_COPY 2048
#define SMALLEST_FLAT_COPY 128
#define WANTED_FLAT_RING_MS 400
#define SHORTEST_FLAT_RING_MS 200
#define FEWEST_FLAT_SAMPLES 24
/* What a sample with a stack takes besides the copy. */
#define STACK_SAMPLE_BYTES 512
#define SMALLEST_USUAL_COPY 8192
/* The recorder may have to wait this long for a CPU. */
#define SCHEDULING_DELAY_MS 32
/* An event that is sampled by frequency starts with a burst of up to a dozen samples. */
#define FEWEST_SAMPLES_IN_A_RING 32
/* For a clock, a ring with stacks is large enough if it lasts this long and holds this many. */
#define SHORTEST_CLOCK_RING_MS 200
#define FEWEST_CLOCK_SAMPLES 3
/* On the system or a cgroup, it is not made to last longer than this. */
#define WANTED_CLOCK_RING_MS 800
/* A ring should have room for this much longer when it wakes the drain thread. */
#define RESERVE_MS 80
#define BYTES_WORTH_A_WAKE_UP (1U << 20)

#define SMALLEST_USUAL_RING (64U << 10)
#define LARGEST_USUAL_RING (8U << 20)
#define ALL_RINGS_BYTES (512U << 20)
#define ALL_CLOCK_RINGS_BYTES (8U << 20)
#define SMALLEST_TASK_RING (256U << 10)
#define LARGEST_TASK_RING (2U << 20)
#define ALL_TASK_RINGS_BYTES (16U << 20)
#define SWITCH_RING_BYTES (1U << 20)
#define SWITCH_STACK_RING_BYTES (32U << 20)
#define LARGEST_TRIAL_RING (256U << 20)

#define GUESSED_EVENTS_A_SECOND UINT64_C(3000000000)
#define HIGHEST_EXPECTED_RATE 50000

static size_t round_up(uint64_t bytes)
{
	return (size_t)1 << g_bit_storage(bytes - 1);
}

static bool is_clock(const struct op_event_spec *spec)
{
	return spec->descr->kind == OP_EVENT_CLOCK;
}

/* Returns the samples that a busy CPU is expected to give each second. */
static uint64_t expected_rate(const struct op_event_spec *spec)
{
	uint64_t events = is_clock(spec) ? OP_SECOND : GUESSED_EVENTS_A_SECOND;

	return spec->frequency ? spec->frequency : MIN(events / spec->count, HIGHEST_EXPECTED_RATE);
}

static uint64_t sample_size(const struct opd_source_options *options)
{
	return options->unwind ? STACK_SAMPLE_BYTES + options->stack_size
			       : FLAT_SAMPLE_BYTES + LARGEST_FLAT_COPY;
}

uint32_t opd_flat_copy_size(const struct op_event_spec *spec, size_t ring_bytes)
{
	uint64_t due = MAX(expected_rate(spec) * SHORTEST_FLAT_RING_MS / 1000, FEWEST_FLAT_SAMPLES);
	uint64_t size =
		MIN(op_sub_saturating(ring_bytes / due, FLAT_SAMPLE_BYTES), LARGEST_FLAT_COPY);

	return size < SMALLEST_FLAT_COPY ? 0 : (uint32_t)size / 8 * 8;
}

/* Returns the fewest samples of the clock @spec that a ring with stacks should hold. */
static uint64_t fewest_clock_samples(const struct op_event_spec *spec)
{
	return MAX(expected_rate(spec) * SHORTEST_CLOCK_RING_MS / 1000, FEWEST_CLOCK_SAMPLES);
}

static uint64_t wanted_for_samples(const struct opd_source_options *options,
				   const struct op_event_spec *spec, size_t cpus)
{
	uint64_t second = expected_rate(spec) * sample_size(options);

	if (!options->unwind)
		return second * WANTED_FLAT_RING_MS / 1000;
	if (!is_clock(spec))
		return second;
	if (opd_tracks_whole_cpus(options->target))
		second = MIN(second * WANTED_CLOCK_RING_MS / 1000,
			     ALL_CLOCK_RINGS_BYTES / round_up(cpus));
	return MAX(second, fewest_clock_samples(spec) * sample_size(options));
}

bool opd_takes_switch_stacks(const struct opd_source_options *options)
{
	return opd_kind_needs(options->kind)->switch_records &&
	       !(options->tap && options->tap->has_switch_stacks) &&
	       ((struct op_event_spec *)options->events->pdata[0])->scope & OP_SCOPE_KERNEL;
}

uint64_t opd_steady_rate(const struct opd_source_options *options)
{
	uint64_t rate = 0;

	if (opd_kind_needs(options->kind)->switch_records)
		return 0;
	OP_EACH(struct op_event_spec, spec, options->events) {
		if (!is_clock(spec))
			return 0;
		rate += MAX(expected_rate(spec), 1);
	}
	return rate;
}

/* Returns the size that the ring at @index has where memory is no limit. */
static size_t wanted_size(const struct opd_source_options *options, size_t index, size_t cpus)
{
	size_t events = options->events->len;

	if (index < events && options->ring_bytes)
		return round_up(options->ring_bytes);
	if (index < events) {
		uint64_t wanted = wanted_for_samples(options, options->events->pdata[index], cpus);

		return round_up(CLAMP(wanted, SMALLEST_USUAL_RING, LARGEST_USUAL_RING));
	}
	/* The task records of whole CPUs are drained less often, so their rings must hold more. */
	if (index == events && opd_tracks_whole_cpus(options->target))
		return CLAMP(ALL_TASK_RINGS_BYTES / round_up(cpus), SMALLEST_TASK_RING,
			     LARGEST_TASK_RING);
	if (index == events)
		return SMALLEST_TASK_RING;
	return index == events + 1 ? SWITCH_RING_BYTES : SWITCH_STACK_RING_BYTES;
}

/* Returns the bound that keeps the rings of a large machine from taking too much of its memory. */
static size_t largest_size(const struct opd_source_options *options, size_t index, size_t cpus)
{
	size_t events = options->events->len;

	if (index >= events)
		return round_up(ALL_RINGS_BYTES / cpus);
	return options->ring_bytes ? SIZE_MAX : round_up(ALL_RINGS_BYTES / (cpus * events));
}

/* A ring is of use only if two of its largest records fit. */
static size_t smallest_size(const struct opd_source_options *options, size_t index,
			    size_t page_bytes)
{
	size_t events = options->events->len;
	size_t largest_record = index == events	      ? PATH_MAX
				: index == events + 1 ? 0
						      : options->stack_size;

	return round_up(MAX(2 * largest_record, page_bytes));
}

struct opd_ring_room opd_ring_room_of(const struct opd_source_options *options)
{
	g_autoptr(GArray) cpus = op_list_cpus("present");

	return (struct opd_ring_room){
		.cpus = cpus->len,
		.page_bytes = (size_t)getpagesize(),
		.lockable_bytes = options->lockable_bytes ? options->lockable_bytes : UINT64_MAX,
	};
}

static struct opd_ring_sizes halve(const struct opd_source_options *options,
				   struct opd_ring_room room, unsigned times)
{
	struct opd_ring_sizes sizes = { .count = options->events->len + 1 +
						 opd_kind_needs(options->kind)->switch_records +
						 opd_takes_switch_stacks(options) };

	for (size_t i = 0; i < sizes.count; i++) {
		size_t size = MIN(wanted_size(options, i, room.cpus) >> times,
				  largest_size(options, i, room.cpus));

		sizes.bytes[i] = MAX(size, smallest_size(options, i, room.page_bytes));
		sizes.locked_bytes += (sizes.bytes[i] + room.page_bytes) * room.cpus;
	}
	return sizes;
}

struct opd_ring_sizes opd_size_rings(const struct opd_source_options *options,
				     struct opd_ring_room room)
{
	struct opd_ring_sizes sizes = halve(options, room, 0);
	size_t *tasks = &sizes.bytes[options->events->len], wanted = *tasks;

	for (unsigned times = 1; sizes.locked_bytes > room.lockable_bytes && times < 32; times++)
		sizes = halve(options, room, times);
	while (*tasks < wanted && sizes.locked_bytes + *tasks * room.cpus <= room.lockable_bytes) {
		sizes.locked_bytes += *tasks * room.cpus;
		*tasks *= 2;
	}
	return sizes;
}

uint64_t opd_choose_stack_size(const struct opd_source_options *options, struct opd_ring_room room)
{
	struct opd_source_options trial = *options;
	uint64_t size = OPD_LARGEST_STACK_COPY;

	if (options->unwind == OP_UNWIND_FRAME_POINTERS)
		return OPD_POINTER_STACK_COPY;
	trial.stack_size = size;

	struct opd_ring_sizes sizes = opd_size_rings(&trial, room);

	for (guint i = 0; i < options->events->len; i++) {
		const struct op_event_spec *spec = options->events->pdata[i];
		uint64_t due = expected_rate(spec) * SCHEDULING_DELAY_MS / 1000;
		uint64_t fewest = MIN(is_clock(spec) ? fewest_clock_samples(spec) : UINT64_MAX,
				      FEWEST_SAMPLES_IN_A_RING);

		size = MIN(size, sizes.bytes[i] / MAX(due, fewest));
	}
	return MAX(size, SMALLEST_USUAL_COPY) / 8 * 8;
}

/*
 * Returns how much memory this process can lock for rings, or at least @enough. The answer depends
 * on sysctls, limits, capabilities, the user namespace and the user's other recorders. So rings of
 * falling sizes are mapped on trial, and those that the kernel grants are added up.
 */
static uint64_t measure_lockable(uint64_t enough, size_t page_bytes)
{
	struct perf_event_attr dummy = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	g_autoptr(GArray) granted = g_array_new(FALSE, FALSE, sizeof(struct iovec));
	uint64_t total = 0;

	for (size_t pages = LARGEST_TRIAL_RING / page_bytes; total < enough;) {
		struct iovec ring = { .iov_len = (pages + 1) * page_bytes };

		if (pages * page_bytes <= enough - total) {
			OP_AUTO_FD fd = op_perf_open(&dummy, 0, -1, 0);

			ring.iov_base = op_map_ring(fd, ring.iov_len);
		}
		if (ring.iov_base) {
			g_array_append_val(granted, ring);
			total += ring.iov_len;
		} else if (pages) {
			pages /= 2;
		} else {
			break;
		}
	}
	for (guint i = 0; i < granted->len; i++) {
		const struct iovec *ring = &g_array_index(granted, struct iovec, i);

		munmap(ring->iov_base, ring->iov_len);
	}
	return total;
}

void opd_fit_stacks(struct opd_source_options *options)
{
	struct opd_ring_room room = opd_ring_room_of(options);
	struct opd_source_options unlimited = *options;

	if (options->unwind && !unlimited.stack_size)
		unlimited.stack_size = opd_choose_stack_size(options, room);
	options->lockable_bytes =
		measure_lockable(opd_size_rings(&unlimited, room).locked_bytes, room.page_bytes);
	if (options->unwind && !options->stack_size)
		options->stack_size = opd_choose_stack_size(options, opd_ring_room_of(options));
}

/* The kernel wakes the reader of a half-full ring, but with stacks that can be too late. */
uint32_t opd_samples_between_wake_ups(const struct opd_source_options *options,
				      const struct op_event_spec *spec, size_t ring_bytes)
{
	uint64_t reserve = expected_rate(spec) * RESERVE_MS / 1000 * sample_size(options);
	uint64_t bytes = MAX(op_sub_saturating(ring_bytes, reserve),
			     MIN(BYTES_WORTH_A_WAKE_UP, ring_bytes / 4));

	return (uint32_t)MAX(bytes / sample_size(options), 1);
}
