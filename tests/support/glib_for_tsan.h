/*
 * "./dev races" includes this in every file. GLib locks with bare futexes and is not instrumented,
 * so ThreadSanitizer sees neither the order that it gives nor what it writes. These wrappers call
 * the real functions, and tell it just what GLib's manual promises. No report is suppressed.
 */
#pragma once

/* configure's probes and the runtime libraries do without GLib. */
#if __has_include(<glib.h>)

#include <glib.h>
#include <sanitizer/tsan_interface.h>

void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);

/* For touching what GLib hands to another thread, under a lock that is GLib's own. */
#define UNSEEN(call)                                                                               \
	(AnnotateIgnoreWritesBegin(__FILE__, __LINE__), (call),                                    \
	 AnnotateIgnoreWritesEnd(__FILE__, __LINE__))

static inline const char *seen_strerror(int number)
{
	const char *text;

	UNSEEN(text = g_strerror(number));
	return text;
}

static inline void seen_lock(GMutex *mutex)
{
	__tsan_mutex_pre_lock(mutex, 0);
	g_mutex_lock(mutex);
	__tsan_mutex_post_lock(mutex, 0, 0);
}

static inline gboolean seen_trylock(GMutex *mutex)
{
	__tsan_mutex_pre_lock(mutex, __tsan_mutex_try_lock);

	gboolean is_locked = g_mutex_trylock(mutex);

	__tsan_mutex_post_lock(
		mutex, __tsan_mutex_try_lock | (is_locked ? 0 : __tsan_mutex_try_lock_failed), 0);
	return is_locked;
}

static inline void seen_unlock(GMutex *mutex)
{
	__tsan_mutex_pre_unlock(mutex, 0);
	g_mutex_unlock(mutex);
	__tsan_mutex_post_unlock(mutex, 0);
}

/* GLib's locker is inline code that was compiled before the macros below. */
typedef GMutex SeenLocker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeenLocker, seen_unlock)

static inline SeenLocker *seen_locker_new(GMutex *mutex)
{
	seen_lock(mutex);
	return mutex;
}

static inline void seen_wait(GCond *condition, GMutex *mutex)
{
	__tsan_mutex_pre_unlock(mutex, 0);
	__tsan_mutex_post_unlock(mutex, 0);
	g_cond_wait(condition, mutex);
	__tsan_mutex_pre_lock(mutex, 0);
	__tsan_mutex_post_lock(mutex, 0, 0);
}

static inline gboolean seen_once_enter(void *place)
{
	gboolean is_first = (g_once_init_enter)(place);

	__tsan_acquire(place);
	return is_first;
}

static inline void seen_once_leave(void *place, gsize result)
{
	__tsan_release(place);
	(g_once_init_leave)(place, result);
}

/* A job follows its push, and all jobs precede the return from a free that waits. */
struct seen_pool {
	GFunc work;
	void *data;
};

static inline void seen_job(void *job, void *pointer)
{
	struct seen_pool *seen = pointer;

	__tsan_acquire(job);
	seen->work(job, seen->data);
	__tsan_release(seen);
}

static inline GThreadPool *seen_pool_new(GFunc work, void *data, int threads, gboolean is_exclusive,
					 GError **error)
{
	void *seen = g_memdup2(&(struct seen_pool){ work, data }, sizeof(struct seen_pool));
	GThreadPool *pool;

	UNSEEN(pool = g_thread_pool_new(seen_job, seen, threads, is_exclusive, error));
	return pool;
}

static inline gboolean seen_pool_push(GThreadPool *pool, void *job, GError **error)
{
	gboolean is_pushed;

	__tsan_release(job);
	UNSEEN(is_pushed = g_thread_pool_push(pool, job, error));
	return is_pushed;
}

static inline void seen_pool_free(GThreadPool *pool, gboolean drops_jobs, gboolean waits)
{
	void *seen;

	UNSEEN(seen = pool->user_data);
	UNSEEN(g_thread_pool_free(pool, drops_jobs, waits));
	if (waits) {
		__tsan_acquire(seen);
		g_free(seen);
	}
}

/* The pop of an item follows its push. */
static inline void seen_queue_push(GAsyncQueue *queue, void *item)
{
	__tsan_release(item);
	UNSEEN(g_async_queue_push(queue, item));
}

static inline void *seen_queue_try_pop(GAsyncQueue *queue)
{
	void *item;

	UNSEEN(item = g_async_queue_try_pop(queue));
	if (item)
		__tsan_acquire(item);
	return item;
}

/* Every release of a counted box precedes its clearing. */
static __thread GDestroyNotify seen_clear_function;

static inline void seen_clear(void *box)
{
	__tsan_acquire(box);
	seen_clear_function(box);
}

static inline void seen_box_release(void *box, GDestroyNotify clear)
{
	seen_clear_function = clear;
	__tsan_release(box);
	g_atomic_rc_box_release_full(box, seen_clear);
}

#undef g_once_init_enter
#undef g_once_init_leave
#define g_strerror seen_strerror
#define g_mutex_lock seen_lock
#define g_mutex_trylock seen_trylock
#define g_mutex_unlock seen_unlock
#define GMutexLocker SeenLocker
#define g_mutex_locker_new seen_locker_new
#define g_mutex_locker_free seen_unlock
#define g_cond_wait seen_wait
#define g_once_init_enter seen_once_enter
#define g_once_init_leave(place, result) seen_once_leave(place, (gsize)(result))
#define g_atomic_rc_box_release_full seen_box_release
#define g_async_queue_push seen_queue_push
#define g_async_queue_try_pop seen_queue_try_pop
#define g_thread_pool_new seen_pool_new
#define g_thread_pool_push seen_pool_push
#define g_thread_pool_free seen_pool_free
#define g_thread_pool_move_to_front(...) UNSEEN(g_thread_pool_move_to_front(__VA_ARGS__))
#define g_thread_pool_set_max_threads(...) UNSEEN(g_thread_pool_set_max_threads(__VA_ARGS__))

/* A change to one of the containers that threads share counts as a write to its first word. */
static inline void *seen_change(void *container)
{
	void *volatile *word = container;

	*word = *word;
	return container;
}

#define g_ptr_array_add(array, item) g_ptr_array_add(seen_change(array), item)
#define g_ptr_array_remove_index(array, at) g_ptr_array_remove_index(seen_change(array), at)
#define g_ptr_array_steal_index(array, at) g_ptr_array_steal_index(seen_change(array), at)
#define g_queue_push_tail(queue, item) g_queue_push_tail(seen_change(queue), item)
#define g_queue_pop_head(queue) g_queue_pop_head(seen_change(queue))

#endif
