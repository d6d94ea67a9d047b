#include "daemon/collect/path/follower.h"

#include "daemon/collect/path/charge.h"
#include "daemon/collect/path/critical.h"
#include "daemon/collect/path/lanes.h"

/* They take 2 MiB. */
#define MOST_STEPS (1U << 15)

struct follower {
	struct opd_recording *recording;
	struct opd_deferred_rows *rows;
	/* The clock of the recording is not set before its first thread, so these come with that.
	 */
	struct opd_grid grid;
	struct opd_critical *critical;
	struct opd_lanes *lanes;
	struct opd_charger *charger; /* Only while the path is being stored. */
	uint64_t path_ns, path_end;  /* Of the steps that have been stored. */
};

/* A cgroup or a system has no end, and a history would have dropped the start by then. */
static void *create(struct opd_recording *recording, struct opd_deferred_rows *rows)
{
	const struct op_header *header = recording->headers;
	struct follower follower = { .recording = recording, .rows = rows };

	if (header->is_bounded ||
	    !(op_target_is_launched(header->target) || header->target == OP_TARGET_PROCESSES))
		return NULL;
	return g_memdup2(&follower, sizeof(follower));
}

static void free_follower(void *state)
{
	struct follower *follower = state;

	g_clear_pointer(&follower->critical, opd_critical_free);
	g_clear_pointer(&follower->lanes, opd_lanes_free);
	g_free(follower);
}

static void describe(void *state, struct opd_span *span)
{
	const struct follower *follower = state;
	struct opd_record who = { .pid = span->pid, .tid = span->tid, .time = span->to };

	span->key = opd_deferred_rows_key(follower->rows,
					  opd_tasks_thread(follower->recording->tasks, &who), 0);
	span->is_paused = follower->recording->is_paused;
}

static void begin(struct follower *follower)
{
	const struct opd_recording *recording = follower->recording;

	follower->grid = (struct opd_grid){
		.origin =
			op_sub_saturating(recording->headers->start_time, recording->clock_offset),
		.bucket_ns = recording->headers->bucket_ns,
	};
	follower->lanes = opd_lanes_new(follower->rows, follower->grid);
	follower->critical = opd_critical_new((struct opd_critical_options){
		.paths = { .grid = follower->grid,
			   .directory = recording->spool_directory,
			   .most_steps = MOST_STEPS },
		.describe = describe,
		.data = follower,
	});
}

static void started(void *state, const struct opd_life_start *start)
{
	struct follower *follower = state;

	if (!follower->critical)
		begin(follower);
	opd_critical_start(follower->critical, start,
			   opd_tasks_is_command(follower->recording->tasks, start->pid));
}

static void spent(void *state, const struct opd_span *span)
{
	static const enum op_stretch_part parts[] = { [OPD_SPAN_RUNNING] = OP_STRETCH_RUNNING,
						      [OPD_SPAN_RUNNABLE] = OP_STRETCH_RUNNABLE,
						      [OPD_SPAN_BLOCKED] = OP_STRETCH_BLOCKED,
						      [OPD_SPAN_LOST] = OP_STRETCH_LOST };
	struct follower *follower = state;
	struct op_stretch stretch = { .context = span->key.labels,
				      .start = span->from,
				      .end = span->to };

	opd_critical_spend(follower->critical, span);
	stretch.ns[parts[span->state]] = span->to - span->from;
	if (!span->is_paused)
		opd_lanes_add(follower->lanes, span->tid, &stretch);
}

static void woken(void *state, const struct opd_wake_up *wake_up)
{
	opd_critical_wake(((struct follower *)state)->critical, wake_up);
}

static void sampled(void *state, const struct opd_record *sample, struct opd_row_key key,
		    uint64_t weight)
{
	struct follower *follower = state;

	if (follower->critical)
		opd_critical_sample(follower->critical, sample, key, weight);
}

static void ended(void *state, uint32_t tid, uint64_t time)
{
	opd_critical_end(((struct follower *)state)->critical, tid, time);
}

static void flush(void *state, uint64_t time)
{
	struct follower *follower = state;

	if (!follower->critical)
		return;
	opd_critical_sweep(follower->critical, time);
	opd_lanes_flush(follower->lanes);
}

static uint32_t stack_of(struct opd_deferred_rows *rows, const struct opd_charge *charge)
{
	switch (charge->type) {
	case OPD_STEP_RUNNING:
	case OPD_STEP_EXITING:
		return opd_deferred_rows_placeholder(rows, OP_PLACEHOLDER_NOT_SAMPLED);
	case OPD_STEP_LOST:
		return opd_deferred_rows_placeholder(rows, OP_PLACEHOLDER_LOST);
	case OPD_STEP_OUTSIDE_WAKER:
		return opd_deferred_rows_top(rows, charge->key.stack, OP_PLACEHOLDER_OUTSIDE_WAKER);
	case OPD_STEP_UNKNOWN_WAKER:
		return opd_deferred_rows_top(rows, charge->key.stack, OP_PLACEHOLDER_UNKNOWN_WAKER);
	default:
		return charge->key.stack;
	}
}

static void store_charge(void *state, const struct opd_charge *charge)
{
	const struct follower *follower = state;
	uint64_t values[OP_MOST_COLUMNS] = { [OP_WALL_CRITICAL] = charge->ns };
	struct opd_row_key key = charge->key;

	key.stack = stack_of(follower->rows, charge);
	opd_deferred_rows_add(follower->rows, charge->time, key, values);
}

static void store_step(void *state, const struct opd_step *step)
{
	struct follower *follower = state;

	if (step->type != OPD_STEP_SAMPLE) {
		follower->path_ns += step->ns;
		follower->path_end = MAX(follower->path_end, step->to);
	}
	if (step->type == OPD_STEP_PAUSED)
		return;
	opd_charger_add(follower->charger, step);
	if (step->type != OPD_STEP_SAMPLE)
		opd_lanes_add(follower->lanes, step->key.labels,
			      &(struct op_stretch){ .context = step->key.labels,
						    .start = step->from,
						    .end = step->to,
						    .ns[OP_STRETCH_CRITICAL] = step->ns });
}

/* The path of a command whose exit was not seen ends early, where it was last heard of. */
static void store_rest(const struct follower *follower)
{
	const struct opd_recording *recording = follower->recording;
	const struct op_account *account = opd_series_account(recording->series->pdata[0]);
	uint64_t rest = op_sub_saturating(account->counters[OP_COUNT_WALL_NS], follower->path_ns);
	struct op_context labels = { .application = OP_PLACEHOLDER_UNKNOWN_PATH,
				     .service = OP_PLACEHOLDER_UNKNOWN_PATH };

	if (!rest || recording->is_paused || !op_target_is_launched(recording->headers->target))
		return;

	struct opd_step step = {
		.from = follower->path_end,
		.to = follower->path_end + rest,
		.ns = rest,
		.key = { opd_deferred_rows_placeholder(follower->rows, OP_PLACEHOLDER_UNKNOWN_PATH),
			 opd_deferred_rows_intern_labels(follower->rows, &labels) },
		.type = OPD_STEP_WAITING,
	};

	opd_charger_add(follower->charger, &step);
}

/* Without a path nothing is stored, and reports give the whole run to a row that says so. */
static void finish(void *state, uint64_t time)
{
	struct follower *follower = state;
	const struct op_header *header = follower->recording->headers;
	struct opd_path *path = follower->critical ? opd_critical_path(follower->critical) : NULL;

	flush(follower, time);
	if (!path)
		return;
	follower->charger = opd_charger_new((struct opd_charger_options){
		.grid = follower->grid,
		.period = header->period,
		.samples_kernel = header->scope & OP_SCOPE_KERNEL,
		.take = store_charge,
		.data = follower,
	});
	if (opd_path_walk(path, store_step, follower) && follower->path_ns)
		store_rest(follower);
	opd_charger_end(g_steal_pointer(&follower->charger));
	opd_lanes_flush(follower->lanes);
}

const struct opd_wall_listener opd_path_follower = {
	.create = create,
	.free = free_follower,
	.started = started,
	.spent = spent,
	.woken = woken,
	.sampled = sampled,
	.ended = ended,
	.flush = flush,
	.finish = finish,
};
