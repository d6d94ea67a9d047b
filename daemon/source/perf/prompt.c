/*
 * Without BPF, an interpreter's frames must be read from outside before its thread changes them. A
 * reader on another CPU comes tens of microseconds late, and on a busy machine milliseconds. So
 * each CPU gets a reader that is bound to it. A sample wakes that reader on the way out of its
 * interrupt, and the scheduler prefers a thread that has slept to the one that has run. The sampled
 * thread is thus preempted where it was sampled, and waits for the read as it would for any other
 * task. On a busy CPU the fair scheduler often lets that thread finish its slice first, whatever
 * the reader's nice value, so a reader is a real-time thread where that is allowed.
 *
 * How often an event wakes its ring's pollers is fixed when it is opened. But with O_ASYNC, which
 * can be set at any time, each sample sends SIGIO to a chosen thread. So programs without an
 * interpreter pay nothing, and a CPU that runs only such programs is soon left alone.
 *
 * The program pays for all that a reader does, so it only looks at the sample in its ring. The
 * drain thread takes the sample later, and pairs it with its capture. A reader that waits for a
 * lock lets the program run on, so others hold its lock only for a moment.
 *
 * Nothing depends on a reader being in time, or running at all. The language's module checks what
 * it reads, and the drain thread asks it about each sample that has no capture.
 */

#include "daemon/source/perf/prompt.h"

#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/source/bpf/pairing.h"
#include "libop/files.h"
#include "libop/privilege/threads.h"

/* A CPU is left alone after so many wake-ups in a row for samples that were in no hurry. */
#define MOST_NEEDLESS_WAKE_UPS 64

struct reader {
	struct opd_languages *languages;
	uint32_t cpu;
	int filling; /* The prompt's. */
	GThread *thread;
	GByteArray *capture; /* The one that is being taken. */

	GMutex lock; /* It guards the fields below, and what the rings have for readers. */
	GPtrArray *rings;
	GByteArray *messages; /* Each is its size as a uint64_t, and then as BPF would send it. */
	pid_t tid;	      /* 0 until the thread is ready for signals. */
	unsigned needless_wake_ups;
	bool is_wanted, is_stopping;
	bool has_rung; /* It has asked for a pass since the last one. */
};

struct opd_prompt {
	GPtrArray *rings;
	struct opd_languages *languages;
	GPtrArray *readers;
	GHashTable *by_cpu;
	int filling;	   /* See opd_prompt_fd(). */
	GByteArray *spare; /* It is empty, and is exchanged for a reader's messages. */
	struct opd_pairing *pairing;
	bool is_active;
};

/* The caller holds the reader's lock. */
static void wake_up(const struct reader *reader)
{
	if (reader->tid)
		tgkill(getpid(), reader->tid, SIGIO);
}

/* A thread loses its binding when the CPU goes offline. */
static void bind_to_cpu(const struct reader *reader)
{
	if (sched_getcpu() == (int)reader->cpu && reader->tid)
		return;

	size_t size = CPU_ALLOC_SIZE(reader->cpu + 1);
	g_autofree cpu_set_t *set = g_malloc0(size);

	CPU_SET_S(reader->cpu, size, set);
	sched_setaffinity(0, size, set);
}

static void capture(void *data, const struct opd_record *sample)
{
	struct reader *reader = data;
	struct opd_bpf_message message = { .earliest = sample->time,
					   .latest = sample->time,
					   .cpu = sample->cpu,
					   .tid = sample->tid };

	if (!opd_languages_capture_promptly(reader->languages, sample,
					    g_byte_array_set_size(reader->capture, 0)))
		return;

	uint64_t size = sizeof(message) + reader->capture->len;

	reader->needless_wake_ups = 0;
	g_byte_array_append(reader->messages, (const uint8_t *)&size, sizeof(size));
	g_byte_array_append(reader->messages, (const uint8_t *)&message, sizeof(message));
	g_byte_array_append(reader->messages, reader->capture->data, reader->capture->len);
}

static void capture_samples(struct reader *reader)
{
	reader->needless_wake_ups++;
	OP_EACH(struct opd_ring, ring, reader->rings) {
		guint before = reader->messages->len;

		if (!opd_ring_peek(ring, capture, reader))
			g_byte_array_set_size(reader->messages, before);
		if (!reader->has_rung && opd_ring_used(ring) >= ring->size / 4)
			reader->has_rung = !eventfd_write(reader->filling, 1);
	}
	/* A reader that is sampled itself must not keep the drain thread from calling it off. */
	reader->is_wanted &= reader->needless_wake_ups < MOST_NEEDLESS_WAKE_UPS;
}

static void *run(void *data)
{
	struct reader *reader = data;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGIO);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	op_make_thread_real_time();
	bind_to_cpu(reader);
	g_mutex_lock(&reader->lock);
	reader->tid = gettid();
	while (!reader->is_stopping) {
		OP_EACH(struct opd_ring, ring, reader->rings)
			opd_ring_signal(ring, reader->is_wanted);
		g_mutex_unlock(&reader->lock);
		sigwaitinfo(&signals, NULL);
		bind_to_cpu(reader);
		g_mutex_lock(&reader->lock);
		capture_samples(reader);
	}
	g_mutex_unlock(&reader->lock);
	return NULL;
}

static void free_reader(void *data)
{
	struct reader *reader = data;

	g_mutex_lock(&reader->lock);
	reader->is_stopping = true;
	OP_EACH(struct opd_ring, ring, reader->rings)
		opd_ring_signal(ring, false);
	g_ptr_array_set_size(reader->rings, 0);
	wake_up(reader);
	g_mutex_unlock(&reader->lock);
	g_thread_join(reader->thread);
	g_byte_array_unref(reader->capture);
	g_byte_array_unref(reader->messages);
	g_ptr_array_unref(reader->rings);
	g_mutex_clear(&reader->lock);
	g_free(reader);
}

/* Returns the reader of @cpu. A new one is paused like the others. */
static struct reader *reader_of(struct opd_prompt *prompt, uint32_t cpu)
{
	struct reader *reader = g_hash_table_lookup(prompt->by_cpu, GUINT_TO_POINTER(cpu));

	if (reader)
		return reader;
	reader = g_new(struct reader, 1);
	*reader = (struct reader){
		.languages = prompt->languages,
		.cpu = cpu,
		.rings = g_ptr_array_new(),
		.filling = prompt->filling,
		.capture = g_byte_array_new(),
		.messages = g_byte_array_new(),
	};
	g_mutex_init(&reader->lock);
	g_mutex_lock(&reader->lock);
	reader->thread = g_thread_new("prompt", run, reader);
	g_ptr_array_add(prompt->readers, reader);
	g_hash_table_insert(prompt->by_cpu, GUINT_TO_POINTER(cpu), reader);
	return reader;
}

struct opd_prompt *opd_prompt_new(GPtrArray *rings)
{
	struct opd_prompt *prompt = g_new(struct opd_prompt, 1);

	*prompt = (struct opd_prompt){
		.rings = rings,
		.readers = g_ptr_array_new_with_free_func(free_reader),
		.by_cpu = g_hash_table_new(NULL, NULL),
		.filling = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.spare = g_byte_array_new(),
		.pairing = opd_pairing_new(),
	};
	return prompt;
}

void opd_prompt_free(struct opd_prompt *prompt)
{
	g_hash_table_unref(prompt->by_cpu);
	g_ptr_array_unref(prompt->readers);
	opd_pairing_free(prompt->pairing);
	g_byte_array_unref(prompt->spare);
	op_close(&prompt->filling);
	g_free(prompt);
}

int opd_prompt_fd(const struct opd_prompt *prompt)
{
	return prompt->filling;
}

void opd_prompt_use_languages(struct opd_prompt *prompt, struct opd_languages *languages)
{
	prompt->languages = languages;
}

void opd_prompt_pause(struct opd_prompt *prompt)
{
	OP_EACH(struct reader, reader, prompt->readers) {
		g_mutex_lock(&reader->lock);
		g_ptr_array_set_size(reader->rings, 0);
	}
}

/* Gives the paused readers their rings, and lets them go on. */
static void hand_out_rings(struct opd_prompt *prompt)
{
	OP_EACH(struct opd_ring, ring, prompt->rings) {
		if (ring->event < OPD_SWITCH_STACKS && ring->attr->sample_stack_user)
			g_ptr_array_add(reader_of(prompt, ring->cpu)->rings, ring);
	}
	OP_EACH(struct reader, reader, prompt->readers)
		g_mutex_unlock(&reader->lock);
}

void opd_prompt_resume(struct opd_prompt *prompt)
{
	if (prompt->readers->len)
		hand_out_rings(prompt);
	opd_prompt_review(prompt, false);
}

void opd_prompt_review(struct opd_prompt *prompt, bool calls_all)
{
	bool is_needed = opd_languages_have_haste(prompt->languages);

	if (is_needed && !prompt->readers->len)
		hand_out_rings(prompt);
	prompt->is_active = false;
	OP_EACH(struct reader, reader, prompt->readers) {
		bool has_changed = false;

		g_mutex_lock(&reader->lock);
		if (calls_all || !is_needed)
			reader->needless_wake_ups = 0;
		reader->is_wanted = is_needed && reader->needless_wake_ups < MOST_NEEDLESS_WAKE_UPS;
		prompt->is_active |= reader->is_wanted;
		OP_EACH(struct opd_ring, ring, reader->rings) {
			ring->is_prompt = reader->is_wanted;
			has_changed |= ring->signalling != (reader->is_wanted ? ring->fds->len : 0);
		}
		if (has_changed)
			wake_up(reader);
		g_mutex_unlock(&reader->lock);
	}
}

static void collect(struct opd_prompt *prompt, struct reader *reader)
{
	g_mutex_lock(&reader->lock);

	GByteArray *messages = reader->messages;

	reader->messages = prompt->spare;
	reader->has_rung = false;
	g_mutex_unlock(&reader->lock);
	for (struct op_cursor in = op_cursor_over(messages->data, messages->len); in.left;) {
		uint64_t size = op_take_u64(&in);

		opd_pairing_add(prompt->pairing, op_take(&in, size), size);
	}
	prompt->spare = g_byte_array_set_size(messages, 0);
}

void opd_prompt_pair(struct opd_prompt *prompt, GPtrArray *records, uint64_t horizon)
{
	if (!prompt->readers->len)
		return;
	eventfd_read(prompt->filling, &(eventfd_t){ 0 });
	OP_EACH(struct reader, reader, prompt->readers)
		collect(prompt, reader);
	opd_pairing_give(prompt->pairing, records, horizon);
}

bool opd_prompt_is_active(const struct opd_prompt *prompt)
{
	return prompt->is_active;
}
