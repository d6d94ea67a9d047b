/*
 * A parser lifts its limit on locked memory, which takes the place of CAP_IPC_LOCK. Where root
 * lacks CAP_SYS_RESOURCE for that, as in many containers, one thread keeps CAP_IPC_LOCK and does
 * nothing but map rings. Whoever takes that thread over gains no more than the lifted limit gives.
 *
 * The broker cannot map a ring first, although the kernel checks only the first mapping. Recent
 * kernels charge the user for each mapping of a ring, and give back only one of the charges.
 */

#include "libop/privilege/locked.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libop/privilege/filter.h"
#include "libop/rights.h"

struct job {
	void (*run)(struct job *job);
	int fd;
	size_t size;
	void *start;
	int number; /* The errno of a mapping that failed. */
	GError **error;
	bool is_confined;
};

static struct {
	bool is_running;
	GMutex turn; /* It is held from the order of a job until its end. */
	GMutex lock;
	GCond changed;
	struct job *job; /* NULL while there is nothing to do. */
} mapper;

static void map(struct job *job)
{
	job->start = mmap(NULL, job->size, PROT_READ | PROT_WRITE, MAP_SHARED, job->fd, 0);
	job->number = errno;
}

static void confine(struct job *job)
{
	job->is_confined = op_confine_thread(true, job->error);
}

static void *run_jobs(G_GNUC_UNUSED void *data)
{
	g_mutex_lock(&mapper.lock);
	for (;;) {
		while (!mapper.job)
			g_cond_wait(&mapper.changed, &mapper.lock);
		mapper.job->run(mapper.job);
		mapper.job = NULL;
		g_cond_broadcast(&mapper.changed);
	}
	return NULL;
}

static void have_run(struct job *job)
{
	g_mutex_lock(&mapper.turn);
	g_mutex_lock(&mapper.lock);
	mapper.job = job;
	g_cond_broadcast(&mapper.changed);
	while (mapper.job)
		g_cond_wait(&mapper.changed, &mapper.lock);
	g_mutex_unlock(&mapper.lock);
	g_mutex_unlock(&mapper.turn);
}

bool op_allow_large_rings(GError **error)
{
	struct job job = { .run = confine, .error = error };

	if (!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }) ||
	    op_lacks_right(OP_RIGHT_LOCKED_MEMORY))
		return true;
	g_thread_unref(g_thread_new("op-rings", run_jobs, NULL));
	mapper.is_running = true;
	have_run(&job);
	return job.is_confined;
}

void *op_map_ring(int fd, size_t size)
{
	struct job job = { .run = map, .fd = fd, .size = size };

	if (mapper.is_running)
		have_run(&job);
	else
		map(&job);
	errno = job.number;
	return job.start == MAP_FAILED ? NULL : job.start;
}
