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
 * Nothing depends on a reader being in time, or running at all. The language's module checks what
 * it reads, and the drain thread still passes over every ring.
 */

#include "daemon/source/perf/prompt.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "libop/privilege/threads.h"

/* A CPU is left alone after so many wake-ups in a row for samples that were in no hurry. */
#define MOST_NEEDLESS_WAKE_UPS 64

struct reader {
	struct opd_languages *languages;
	uint32_t cpu;
	GThread *thread;

	GMutex lock; /* It guards the fields below, and the rings. */
	GPtrArray *rings, *records;
	size_t bytes; /* What @records take. */
	pid_t tid;    /* 0 until the thread is ready for signals. */
	unsigned needless_wake_ups;
	bool is_wanted, is_stopping;
};

struct opd_prompt {
	GPtrArray *rings;
	struct opd_languages *languages;
	GPtrArray *readers;
	GHashTable *by_cpu;
	bool is_active, is_called;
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

/* While the queue is full, samples stay in the ring, where the kernel counts what is lost. */
static void take_samples(struct reader *reader, GPtrArray *fresh)
{
	OP_EACH(struct opd_ring, ring, reader->rings) {
		if (reader->bytes < ring->size)
			opd_ring_drain(ring, fresh);
	}
	if (opd_needs_prompt_reader(opd_languages_capture(reader->languages, fresh)))
		reader->needless_wake_ups = 0;
	else
		reader->needless_wake_ups++;
	/* A reader that is sampled itself must not keep the drain thread from calling it off. */
	reader->is_wanted &= reader->needless_wake_ups < MOST_NEEDLESS_WAKE_UPS;
	OP_EACH(struct opd_record, record, fresh) {
		reader->bytes += opd_record_size(record);
		g_ptr_array_add(reader->records, record);
	}
	g_ptr_array_set_size(fresh, 0);
}

static void *run(void *data)
{
	struct reader *reader = data;
	g_autoptr(GPtrArray) fresh = g_ptr_array_new();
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
		take_samples(reader, fresh);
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
	g_ptr_array_set_free_func(reader->records, g_free);
	g_ptr_array_unref(reader->records);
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
		.records = g_ptr_array_new(),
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
	};
	return prompt;
}

void opd_prompt_free(struct opd_prompt *prompt)
{
	g_hash_table_unref(prompt->by_cpu);
	g_ptr_array_unref(prompt->readers);
	g_free(prompt);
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

void opd_prompt_resume(struct opd_prompt *prompt)
{
	bool is_needed = opd_languages_have_haste(prompt->languages);

	if (!is_needed && !prompt->readers->len)
		return;
	OP_EACH(struct opd_ring, ring, prompt->rings) {
		if (ring->event < OPD_SWITCH_STACKS && ring->attr->sample_stack_user)
			g_ptr_array_add(reader_of(prompt, ring->cpu)->rings, ring);
	}
	prompt->is_active = false;
	OP_EACH(struct reader, reader, prompt->readers) {
		if (prompt->is_called || !is_needed)
			reader->needless_wake_ups = 0;
		reader->is_wanted = is_needed && reader->needless_wake_ups < MOST_NEEDLESS_WAKE_UPS;
		prompt->is_active |= reader->is_wanted;
		OP_EACH(struct opd_ring, ring, reader->rings) {
			ring->is_prompt = reader->is_wanted;
			if (ring->signalling != (reader->is_wanted ? ring->fds->len : 0))
				wake_up(reader);
		}
		g_mutex_unlock(&reader->lock);
	}
	prompt->is_called = false;
}

void opd_prompt_collect(struct opd_prompt *prompt, GPtrArray *records)
{
	OP_EACH(struct reader, reader, prompt->readers) {
		g_ptr_array_extend(records, reader->records, NULL, NULL);
		g_ptr_array_set_size(reader->records, 0);
		reader->bytes = 0;
	}
}

void opd_prompt_call_readers(struct opd_prompt *prompt)
{
	opd_prompt_pause(prompt);
	prompt->is_called = true;
	opd_prompt_resume(prompt);
}

bool opd_prompt_is_active(const struct opd_prompt *prompt)
{
	return prompt->is_active;
}
