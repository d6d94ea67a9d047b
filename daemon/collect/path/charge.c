/*
 * A wait has its stack, so it only needs to be cut at the buckets. The running time on a path is
 * exact too, but its stacks are sampled. Only the samples that lie on the path may stand for it: a
 * thread that holds a lock for 20 us in each 100 is on the path with other code than off it.
 *
 * So in each bucket, the running time of a thread is divided among its samples on the path. A
 * sample takes less than its period if there is less. It takes more only as far as chance explains
 * the lack of others, and that grows with the root of the number of bursts in which the thread ran.
 * Time that is left over waits for the samples of the thread's next bucket, up to a few periods.
 * The rest stays running time without a stack.
 */

#include "daemon/collect/path/charge.h"

#include <math.h>

#include "libop/pairs.h"

#define CHANCE_PERIODS 2
#define CHANCE_DEVIATIONS 3
#define MOST_WAITING_PERIODS 6

/* The running time of one set of labels. */
struct runner {
	GArray *samples; /* The struct opd_step of the open bucket. */
	GQueue unplaced; /* A struct opd_charge for each bucket with running time left. */
	uint64_t unplaced_ns;
	uint64_t bursts; /* In the open bucket. */
	bool is_listed;
};

struct opd_charger {
	struct opd_charger_options options;
	GHashTable *runners; /* By their labels. */
	GPtrArray *listed;   /* Those that have something in the open bucket. */
	uint64_t bucket;     /* When that begins. */
};

static void free_runner(void *data)
{
	struct runner *runner = data;

	g_array_unref(runner->samples);
	g_free(runner);
}

struct opd_charger *opd_charger_new(struct opd_charger_options options)
{
	struct opd_charger *charger = g_new(struct opd_charger, 1);

	*charger = (struct opd_charger){
		.options = options,
		.runners = g_hash_table_new_full(NULL, NULL, NULL, free_runner),
		.listed = g_ptr_array_new(),
		.bucket = UINT64_MAX,
	};
	return charger;
}

static void hand_over(const struct opd_charger *charger, struct opd_charge charge)
{
	if (charge.ns)
		charger->options.take(charger->options.data, &charge);
}

/* Divides @part among the samples of @runner, whose periods add up to @sampled_ns. */
static void divide(const struct opd_charger *charger, const struct runner *runner,
		   uint64_t sampled_ns, struct opd_charge part)
{
	uint64_t weight = 0, given = 0;

	for (guint i = 0; i < runner->samples->len; i++) {
		const struct opd_step *sample = &g_array_index(runner->samples, struct opd_step, i);

		weight += sample->ns;

		uint64_t due = (uint64_t)((double)weight / (double)sampled_ns * (double)part.ns);

		hand_over(charger, (struct opd_charge){ .time = part.time,
							.ns = due - given,
							.key = sample->key,
							.type = OPD_STEP_SAMPLE });
		given = due;
	}
}

/* Takes at most *@wanted nanoseconds from the unplaced time at @end, and lowers both by that. */
static struct opd_charge take_unplaced(struct runner *runner, GList *end, uint64_t *wanted)
{
	struct opd_charge *unplaced = end->data, part = *unplaced;

	part.ns = MIN(part.ns, *wanted);
	*wanted -= part.ns;
	unplaced->ns -= part.ns;
	runner->unplaced_ns -= part.ns;
	if (!unplaced->ns) {
		g_queue_delete_link(&runner->unplaced, end);
		g_free(unplaced);
	}
	return part;
}

static void leave_unsampled(const struct opd_charger *charger, struct runner *runner, uint64_t kept)
{
	for (uint64_t excess = op_sub_saturating(runner->unplaced_ns, kept); excess;)
		hand_over(charger, take_unplaced(runner, runner->unplaced.head, &excess));
}

static void place_running_time(const struct opd_charger *charger, struct runner *runner)
{
	uint64_t period = charger->options.period, sampled_ns = 0;

	for (guint i = 0; i < runner->samples->len; i++)
		sampled_ns += g_array_index(runner->samples, struct opd_step, i).ns;

	uint64_t room = sampled_ns;
	double variance = MIN((double)runner->bursts, (double)sampled_ns / (double)period);

	if (sampled_ns && charger->options.samples_kernel)
		room += (uint64_t)((CHANCE_PERIODS + CHANCE_DEVIATIONS * sqrt(variance)) *
				   (double)period);
	while (room && runner->unplaced_ns)
		divide(charger, runner, sampled_ns,
		       take_unplaced(runner, runner->unplaced.tail, &room));
	leave_unsampled(charger, runner, MOST_WAITING_PERIODS * period);
	g_array_set_size(runner->samples, 0);
	runner->bursts = 0;
	runner->is_listed = false;
}

static void close_bucket(struct opd_charger *charger)
{
	OP_EACH(struct runner, runner, charger->listed)
		place_running_time(charger, runner);
	g_ptr_array_set_size(charger->listed, 0);
}

/* Returns the runner with @labels, after opening the bucket that begins at @bucket. */
static struct runner *open_runner(struct opd_charger *charger, uint32_t labels, uint64_t bucket)
{
	struct runner *runner = g_hash_table_lookup(charger->runners, GUINT_TO_POINTER(labels));

	if (bucket < charger->bucket) {
		close_bucket(charger);
		charger->bucket = bucket;
	}
	if (!runner) {
		runner = g_new0(struct runner, 1);
		runner->samples = OP_SLOTS_NEW(struct opd_step);
		g_hash_table_insert(charger->runners, GUINT_TO_POINTER(labels), runner);
	}
	if (!runner->is_listed)
		g_ptr_array_add(charger->listed, runner);
	runner->is_listed = true;
	return runner;
}

static void add_running(struct opd_charger *charger, uint64_t bucket, struct opd_charge part,
			uint32_t bursts)
{
	struct runner *runner = open_runner(charger, part.key.labels, bucket);
	struct opd_charge *last = g_queue_peek_tail(&runner->unplaced);

	if (last && bucket == opd_grid_floor(charger->options.grid, last->time,
					     charger->options.grid.bucket_ns))
		last->ns += part.ns;
	else
		g_queue_push_tail(&runner->unplaced, g_memdup2(&part, sizeof(part)));
	runner->unplaced_ns += part.ns;
	runner->bursts += bursts;
}

void opd_charger_add(struct opd_charger *charger, const struct opd_step *step)
{
	struct opd_grid grid = charger->options.grid;

	if (step->type == OPD_STEP_SAMPLE) {
		uint64_t bucket = opd_grid_floor(grid, step->from, grid.bucket_ns);

		g_array_append_vals(open_runner(charger, step->key.labels, bucket)->samples, step,
				    1);
		return;
	}
	/* Only a step without gaps can reach over the end of a bucket. */
	for (uint64_t to = step->to, left = step->ns; left;) {
		uint64_t bucket = opd_grid_floor(grid, to - 1, grid.bucket_ns);
		uint64_t from = MAX(bucket, step->from);
		struct opd_charge part = { .time = from + (to - from) / 2,
					   .ns = from == step->from ? left : to - from,
					   .key = step->key,
					   .type = (enum opd_step_type)step->type };

		if (step->type == OPD_STEP_RUNNING)
			add_running(charger, bucket, part, step->bursts);
		else
			hand_over(charger, part);
		left -= part.ns;
		to = from;
	}
}

void opd_charger_end(struct opd_charger *charger)
{
	GHashTableIter entries;
	void *runner;

	close_bucket(charger);
	for (g_hash_table_iter_init(&entries, charger->runners);
	     g_hash_table_iter_next(&entries, NULL, &runner);)
		leave_unsampled(charger, runner, 0);
	g_hash_table_unref(charger->runners);
	g_ptr_array_unref(charger->listed);
	g_free(charger);
}
