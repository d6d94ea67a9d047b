/*
 * The collector can be slow, as when it opens a large file, and the rings must not fill meanwhile.
 * So a thread of its own empties them. A pass notes the time, and then copies the records of all
 * rings into one batch. That time is the batch's horizon. A batch may hold later records too.
 *
 * Waking up costs more than a few samples do, so a pass is made only when a ring asks for one, or
 * after a timeout. Every task record asks, since a mapped file must be opened before it can be
 * deleted. The timeout is short after a new mapping and grows to seconds when all is quiet. For the
 * same reason, a batch with only samples does not wake the taker until enough has been queued.
 *
 * The queue is bounded. When it is nearly full, samples shed most of their stack copies. They then
 * take little room and little time to walk, so an overload cuts stacks before it loses samples.
 * When the queue is full the thread waits, the rings fill, and the kernel counts what it drops.
 *
 * One lock guards the rings and the queue, so horizons never go back, whichever thread makes the
 * pass.
 */

#include "daemon/source/perf/drain.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/source/perf/prompt.h"
#include "daemon/source/sources.h"
#include "libop/files.h"
#include "libop/privilege/threads.h"

#define BYTES_WORTH_A_WAKE_UP (1 << 20)
/* This long after a mapping, the timeout is a few shortest intervals, to catch a brief program. */
#define AFTER_MAPPING_NS (100 * OP_MILLISECOND)
#define AFTER_MAPPING_INTERVALS 4
/* A young process may move its code without a record, and /proc must be asked while it lives. */
#define YOUNG_PROCESS_NS OP_SECOND
#define SHORT_TIMEOUT_NS (200 * OP_MILLISECOND)
#define LONG_TIMEOUT_NS (10 * OP_SECOND)
/* So many task records in one pass are a flood, which gets frequent passes for a while. */
#define FLOOD_RECORDS 1024
#define FLOOD_NS OP_SECOND
#define FLOOD_INTERVAL_NS (4 * OP_MILLISECOND)
/* A virtual machine that rests gets a pass after this fraction of the time that it has rested. */
#define HASTE_DECAY 8
#define NS_BETWEEN_PASSES_A_RING 4000
/* Rings that are read promptly are not polled, and their readers may be kept from running. */
#define PROMPT_TIMEOUT_NS (16 * OP_MILLISECOND)

struct opd_drain {
	uint64_t shortest_ns; /* The least time between two passes that task records ask for. */
	size_t most_bytes;    /* The bound on @queued_bytes. */
	GThread *thread;
	int ready; /* An eventfd that tells the taker of batches. */
	int stop;  /* An eventfd that wakes the thread at the end. */

	GMutex lock; /* It guards the fields below, and the rings themselves. */
	GCond room;  /* It is signalled when the queue has shrunk. */
	GPtrArray *rings;
	struct opd_captures *captures;
	struct opd_languages *languages; /* It takes captures, or is NULL. */
	struct opd_sources *sources;	 /* They foresee task records, unless this is NULL. */
	struct opd_tap *tap;		 /* It may be NULL. */
	struct opd_prompt *prompt;
	GQueue batches;
	size_t queued_bytes;
	uint64_t last_pass;    /* The horizon of the last pass. */
	uint64_t last_mapping; /* The horizon of the last batch that had a mapping. */
	uint64_t last_flood;   /* The horizon of the last batch with a flood of task records. */
	uint64_t last_wake_up; /* The horizon of the last batch that woke the taker. */
	/* A virtual machine wants a pass this often, and was last sampled then. */
	uint64_t haste_ns, last_haste;
	/* The taker needs another batch: a ring hung up, or records were past the horizon. */
	bool owes_batch;
	bool is_stopping;
};

static void pair(struct opd_drain *drain, GPtrArray *records, uint64_t horizon)
{
	opd_captures_pair(drain->captures, records, horizon);
	opd_prompt_pair(drain->prompt, records, horizon);
}

/* Empties all rings into a new batch. The caller holds the lock. */
static void make_pass(struct opd_drain *drain, bool even_if_empty)
{
	struct opd_batch batch = { .records = g_ptr_array_new(), .horizon = op_now() };
	bool is_urgent = even_if_empty || drain->owes_batch;
	size_t task_records = 0;

	OP_EACH(struct opd_ring, ring, drain->rings) {
		ring->sheds_stacks = drain->queued_bytes > drain->most_bytes / 4 * 3;
		opd_ring_drain(ring, batch.records);
	}
	pair(drain, batch.records, batch.horizon);
	if (drain->tap)
		drain->tap->drain(drain->tap, batch.records, drain->queued_bytes);

	uint64_t haste_ns = opd_languages_capture(drain->languages, batch.records);

	opd_prompt_review(drain->prompt, opd_needs_prompt_reader(haste_ns));
	if (haste_ns && !opd_needs_prompt_reader(haste_ns)) {
		drain->haste_ns = haste_ns;
		drain->last_haste = batch.horizon;
	}
	drain->last_pass = batch.horizon;
	drain->owes_batch = false;
	OP_EACH(struct opd_record, record, batch.records) {
		batch.bytes += opd_record_size(record);
		is_urgent |= record->type != OPD_SAMPLE;
		drain->owes_batch |= record->time > batch.horizon;
		if (drain->sources && record->event == OPD_TASK_RECORDS)
			opd_sources_foresee(drain->sources, record);
		if (record->type == OPD_MAPPING)
			drain->last_mapping = batch.horizon;
		if (record->event == OPD_TASK_RECORDS && ++task_records == FLOOD_RECORDS)
			drain->last_flood = batch.horizon;
	}
	if (!batch.records->len && !is_urgent) {
		g_ptr_array_unref(batch.records);
		return;
	}
	drain->queued_bytes += batch.bytes;
	g_queue_push_tail(&drain->batches, g_memdup2(&batch, sizeof(batch)));
	/* Samples cost less in bulk, when the taker's tables stay in the cache. */
	if (is_urgent || drain->queued_bytes >= BYTES_WORTH_A_WAKE_UP ||
	    batch.horizon >= drain->last_wake_up + SHORT_TIMEOUT_NS) {
		drain->last_wake_up = batch.horizon;
		eventfd_write(drain->ready, 1);
	}
}

/* Fills @polled with the stop descriptor, an entry for each ring, and the others, languages last.
 */
static void list_descriptors(const struct opd_drain *drain, GArray *polled, bool with_task_records)
{
	struct pollfd entry = { .fd = drain->stop, .events = POLLIN };

	g_array_set_size(polled, 0);
	g_array_append_val(polled, entry);
	OP_EACH(struct opd_ring, ring, drain->rings) {
		bool is_watched = ring->hung_up < ring->fds->len && !ring->is_prompt &&
				  (with_task_records || ring->event != OPD_TASK_RECORDS);

		entry.fd = is_watched ? g_array_index(ring->fds, int, ring->hung_up) : -1;
		g_array_append_val(polled, entry);
	}
	entry.fd = drain->tap ? drain->tap->fd : -1;
	g_array_append_val(polled, entry);
	entry.fd = opd_prompt_fd(drain->prompt);
	g_array_append_val(polled, entry);
	entry.fd = opd_captures_fd(drain->captures);
	g_array_append_val(polled, entry);
	entry.fd = opd_languages_fd(drain->languages);
	g_array_append_val(polled, entry);
}

/* A descriptor whose threads have all ended hangs up for good, so its ring's next is polled. */
static void skip_hang_ups(struct opd_drain *drain, const GArray *polled)
{
	for (guint i = 1; i < polled->len && i <= drain->rings->len; i++) {
		const struct pollfd *entry = &g_array_index(polled, struct pollfd, i);
		struct opd_ring *ring = drain->rings->pdata[i - 1];

		if (entry->revents & POLLHUP && ring->hung_up < ring->fds->len &&
		    entry->fd == g_array_index(ring->fds, int, ring->hung_up)) {
			ring->hung_up++;
			drain->owes_batch = true;
		}
	}
}

/* Sleeps without the lock for up to @nanoseconds. Returns true if a ring asked for a pass. */
static bool wait_for_rings(struct opd_drain *drain, GArray *polled, bool with_task_records,
			   uint64_t nanoseconds)
{
	if (opd_prompt_is_active(drain->prompt))
		nanoseconds = MIN(nanoseconds, PROMPT_TIMEOUT_NS);
	/* Readers that have been left alone are called back only by a pass. */
	if (opd_languages_have_haste(drain->languages))
		nanoseconds = MIN(nanoseconds, AFTER_MAPPING_INTERVALS * drain->shortest_ns);
	list_descriptors(drain, polled, with_task_records);
	g_mutex_unlock(&drain->lock);

	int ready = poll((struct pollfd *)(void *)polled->data, polled->len,
			 (int)(nanoseconds / OP_MILLISECOND));

	g_mutex_lock(&drain->lock);
	skip_hang_ups(drain, polled);

	const struct pollfd *news = &g_array_index(polled, struct pollfd, polled->len - 1);

	if (news->revents && !eventfd_read(news->fd, &(eventfd_t){ 0 }))
		opd_prompt_review(drain->prompt, true);
	return ready > 0;
}

/*
 * A pass visits every ring, and on a large machine some ring asks for one at any moment. A thread
 * that never slept would lose its claim to run first, so passes are spaced by the number of rings.
 */
static void space_passes(struct opd_drain *drain)
{
	uint64_t due = drain->last_pass + (uint64_t)drain->rings->len * NS_BETWEEN_PASSES_A_RING;
	uint64_t early_ns = op_sub_saturating(due, op_now());

	if (!early_ns)
		return;
	g_mutex_unlock(&drain->lock);
	g_usleep(early_ns / 1000);
	g_mutex_lock(&drain->lock);
}

static uint64_t hasten(const struct opd_drain *drain, uint64_t nanoseconds)
{
	uint64_t wanted = MAX(drain->haste_ns, (op_now() - drain->last_haste) / HASTE_DECAY);

	return drain->haste_ns ? MIN(nanoseconds, wanted) : nanoseconds;
}

static uint64_t interval_of(const struct opd_drain *drain)
{
	bool is_flooded = op_now() < drain->last_flood + FLOOD_NS;

	return hasten(drain,
		      is_flooded ? MIN(drain->shortest_ns, FLOOD_INTERVAL_NS) : drain->shortest_ns);
}

static uint64_t timeout_of(const struct opd_drain *drain)
{
	uint64_t quiet = op_sub_saturating(op_now(), drain->last_mapping);

	if (quiet < AFTER_MAPPING_NS)
		return AFTER_MAPPING_INTERVALS * drain->shortest_ns;
	return quiet < YOUNG_PROCESS_NS || drain->owes_batch ? SHORT_TIMEOUT_NS : LONG_TIMEOUT_NS;
}

static void *run(void *data)
{
	struct opd_drain *drain = data;
	g_autoptr(GArray) polled = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
	bool was_woken = false;

	/* On a busy machine, a thread can wait for a CPU for longer than a ring lasts. */
	op_hurry_thread();
	g_mutex_lock(&drain->lock);
	while (!drain->is_stopping) {
		/*
		 * A storm of forks must not get a pass for each one. So after a wake-up, task
		 * records are not listened to for the shortest interval.
		 */
		if (!was_woken || !wait_for_rings(drain, polled, false, interval_of(drain)))
			was_woken = wait_for_rings(drain, polled, true,
						   hasten(drain, timeout_of(drain)));
		space_passes(drain);
		while (drain->queued_bytes > drain->most_bytes && !drain->is_stopping)
			g_cond_wait(&drain->room, &drain->lock);
		make_pass(drain, false);
	}
	g_mutex_unlock(&drain->lock);
	return NULL;
}

struct opd_drain *opd_drain_start(GPtrArray *rings, struct opd_captures *captures,
				  uint64_t shortest_ns, size_t most_bytes)
{
	struct opd_drain *drain = g_new0(struct opd_drain, 1);

	drain->rings = rings;
	drain->captures = captures;
	drain->prompt = opd_prompt_new(rings);
	drain->shortest_ns = shortest_ns;
	drain->most_bytes = most_bytes;
	/* What was there before we began has sent no record, and may go as soon. */
	drain->last_mapping = op_now();
	drain->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->stop = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->thread = g_thread_new("drain", run, drain);
	return drain;
}

void opd_drain_free(struct opd_drain *drain)
{
	struct opd_batch batch;

	g_mutex_lock(&drain->lock);
	drain->is_stopping = true;
	g_cond_signal(&drain->room);
	g_mutex_unlock(&drain->lock);
	eventfd_write(drain->stop, 1);
	g_thread_join(drain->thread);
	opd_prompt_free(drain->prompt);
	while (opd_drain_take(drain, &batch)) {
		g_ptr_array_set_free_func(batch.records, g_free);
		g_ptr_array_unref(batch.records);
	}
	op_close(&drain->ready);
	op_close(&drain->stop);
	g_free(drain);
}

void opd_drain_use_languages(struct opd_drain *drain, struct opd_languages *languages)
{
	g_mutex_lock(&drain->lock);
	drain->languages = languages;
	opd_prompt_use_languages(drain->prompt, languages);
	g_mutex_unlock(&drain->lock);
}

void opd_drain_tell(struct opd_drain *drain, struct opd_sources *sources)
{
	g_mutex_lock(&drain->lock);
	drain->sources = sources;
	g_mutex_unlock(&drain->lock);
}

void opd_drain_use_tap(struct opd_drain *drain, struct opd_tap *tap)
{
	g_mutex_lock(&drain->lock);
	drain->tap = tap;
	g_mutex_unlock(&drain->lock);
}

int opd_drain_fd(const struct opd_drain *drain)
{
	return drain->ready;
}

bool opd_drain_take(struct opd_drain *drain, struct opd_batch *batch)
{
	eventfd_t ignored;

	g_mutex_lock(&drain->lock);

	g_autofree struct opd_batch *oldest = g_queue_pop_head(&drain->batches);

	if (oldest) {
		*batch = *oldest;
		drain->queued_bytes -= batch->bytes;
		g_cond_signal(&drain->room);
	}
	if (oldest && g_queue_is_empty(&drain->batches))
		eventfd_read(drain->ready, &ignored);
	g_mutex_unlock(&drain->lock);
	return oldest;
}

void opd_drain_now(struct opd_drain *drain)
{
	g_mutex_lock(&drain->lock);
	make_pass(drain, true);
	g_mutex_unlock(&drain->lock);
}

void opd_drain_pair(struct opd_drain *drain, GPtrArray *records)
{
	g_mutex_lock(&drain->lock);
	pair(drain, records, 0);
	g_mutex_unlock(&drain->lock);
}

void opd_drain_lock(struct opd_drain *drain)
{
	g_mutex_lock(&drain->lock);
	opd_prompt_pause(drain->prompt);
}

void opd_drain_unlock(struct opd_drain *drain)
{
	opd_prompt_resume(drain->prompt);
	g_mutex_unlock(&drain->lock);
}
