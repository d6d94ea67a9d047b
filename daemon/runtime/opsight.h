/* SPDX-License-Identifier: MIT */
/*
 * Tells operf of a program's frames, ranges and counters; see opsight(3). It needs no link flag,
 * and does nothing unless operf started the program. Define OPSIGHT_DISABLE to compile it away.
 */
#ifndef OPSIGHT_H
#define OPSIGHT_H

#include <errno.h>
#include <stdint.h>

#define OPSIGHT_FUNCTION_ static __inline__ __attribute__((no_instrument_function, unused))

/* Programs carry these numbers, so they never change. */
enum opsight_mark {
	OPSIGHT_MARK_FRAME = 1,
	OPSIGHT_MARK_FRAME_END = 2,
	OPSIGHT_MARK_RANGE = 3,
	OPSIGHT_MARK_RANGE_END = 4,
	OPSIGHT_MARK_COUNTER = 5,
	OPSIGHT_MARK_PAUSE = 6,
	OPSIGHT_MARK_RESUME = 7
};

#if defined(__linux__) && !defined(OPSIGHT_DISABLE)

#ifdef __cplusplus
#define OPSIGHT_NULL_ __null
#define OPSIGHT_CAST_(type, value) (__extension__ reinterpret_cast<type>(value))
#else
#define OPSIGHT_NULL_ ((void *)0)
#define OPSIGHT_CAST_(type, value) (__extension__(type)(value))
#endif

typedef void (*opsight_marker_)(int, const char *, int64_t);

/* The references are weak, so a static program links. A setuid one must ignore its environment. */
static char *opsight_getenv_(const char *) __attribute__((weakref("secure_getenv")));
static void *opsight_dlopen_(const char *, int) __attribute__((weakref("dlopen")));
static void *opsight_dlsym_(void *, const char *) __attribute__((weakref("dlsym")));

OPSIGHT_FUNCTION_ opsight_marker_ opsight_find_(void)
{
	const char *name = "opsight_runtime_mark", *path = OPSIGHT_NULL_;
	void *found = OPSIGHT_NULL_, *library = OPSIGHT_NULL_;
	int number = errno;

	if (opsight_getenv_ && opsight_dlopen_ && opsight_dlsym_)
		path = opsight_getenv_("OPSIGHT_RUNTIME");
	if (path)
		found = opsight_dlsym_(library, name);
	if (path && !found)
		library = opsight_dlopen_(path, 1 /* RTLD_LAZY */);
	if (library)
		found = opsight_dlsym_(library, name);
	errno = number;
	return OPSIGHT_CAST_(opsight_marker_, found);
}

OPSIGHT_FUNCTION_ opsight_marker_ opsight_get_(void)
{
	static opsight_marker_ known;
	static int has_looked;

	if (!__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE)) {
		__atomic_store_n(&known, opsight_find_(), __ATOMIC_RELAXED);
		__atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
	}
	return __atomic_load_n(&known, __ATOMIC_RELAXED);
}

/* By its first mark, the program may be in a sandbox where no library can be loaded. */
static __attribute__((constructor, no_instrument_function)) void opsight_start_(void)
{
	opsight_get_();
}

OPSIGHT_FUNCTION_ void opsight_mark_(int mark, const char *name, int64_t value)
{
	opsight_marker_ marker = opsight_get_();

	if (marker)
		marker(mark, name, value);
}

#else
#define opsight_mark_(mark, name, value) ((void)(mark), (void)(name), (void)(value))
#endif

/* Begins a frame of this thread, and ends its last one if that is still open. */
OPSIGHT_FUNCTION_ void opsight_frame(void)
{
	opsight_mark_(OPSIGHT_MARK_FRAME, "", 0);
}

/* Ends the open frame: after the last turn of a loop, or before it waits for the next. */
OPSIGHT_FUNCTION_ void opsight_frame_end(void)
{
	opsight_mark_(OPSIGHT_MARK_FRAME_END, "", 0);
}

/* Begins a range of this thread. Ranges nest. The name is copied. */
OPSIGHT_FUNCTION_ void opsight_range(const char *name)
{
	opsight_mark_(OPSIGHT_MARK_RANGE, name, 0);
}

OPSIGHT_FUNCTION_ void opsight_range_end(void)
{
	opsight_mark_(OPSIGHT_MARK_RANGE_END, "", 0);
}

OPSIGHT_FUNCTION_ void opsight_counter(const char *name, int64_t value)
{
	opsight_mark_(OPSIGHT_MARK_COUNTER, name, value);
}

/* Pausing and resuming concern the whole recording, and do not nest. */
OPSIGHT_FUNCTION_ void opsight_pause(void)
{
	opsight_mark_(OPSIGHT_MARK_PAUSE, "", 0);
}

OPSIGHT_FUNCTION_ void opsight_resume(void)
{
	opsight_mark_(OPSIGHT_MARK_RESUME, "", 0);
}

#ifdef __cplusplus
namespace
{
/* A range that lasts as long as this object. */
class opsight_scope
{
      public:
	__attribute__((no_instrument_function)) explicit opsight_scope(const char *name)
	{
		opsight_range(name);
	}
	__attribute__((no_instrument_function)) ~opsight_scope()
	{
		opsight_range_end();
	}

      private:
	opsight_scope(const opsight_scope &);
	opsight_scope &operator=(const opsight_scope &);
};
} // namespace
#endif

#endif
