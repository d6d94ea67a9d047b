/*
 * Preloaded into a recorder, this answers as Linux OLD_KERNEL, such as 4.19, would: it refuses what
 * came later. With OPEN_ERRNO, each sampling event fails to open with that error.
 */

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool is_before(const char *release)
{
	const char *pretended = getenv("OLD_KERNEL");

	return pretended && strverscmp(pretended, release) < 0;
}

static int refuse(int number)
{
	errno = number;
	return -1;
}

static bool is_too_new(const struct perf_event_attr *attr)
{
	return (is_before("4.1") && attr->use_clockid) ||
	       (is_before("4.3") && attr->context_switch) ||
	       (is_before("4.8") && attr->sample_max_stack) ||
	       (is_before("5.1") && (attr->ksymbol || attr->bpf_event)) ||
	       (is_before("5.7") && (attr->cgroup || attr->sample_type >= PERF_SAMPLE_CGROUP)) ||
	       (is_before("5.12") && attr->build_id) ||
	       (is_before("5.13") && (attr->inherit_thread || attr->remove_on_exec)) ||
	       (is_before("6.0") && attr->read_format & PERF_FORMAT_LOST);
}

long syscall(long sysno, ...)
{
	va_list list;
	void *words[6];

	va_start(list, sysno);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, void *);
	va_end(list);
	if (sysno == SYS_perf_event_open) {
		const struct perf_event_attr *attr = words[0];
		const char *planted = getenv("OPEN_ERRNO");

		if (is_too_new(attr))
			return refuse(EINVAL);
		if (planted && attr->sample_period)
			return refuse((int)strtol(planted, NULL, 10));
	}
	if (sysno == SYS_bpf && is_before("4.13"))
		return refuse(EINVAL);
	return REAL(syscall)(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int madvise(void *addr, size_t len, int advice)
{
	return advice == MADV_WIPEONFORK && is_before("4.14") ? refuse(EINVAL)
							      : REAL(madvise)(addr, len, advice);
}

int uname(struct utsname *name)
{
	const char *release = getenv("OLD_KERNEL");
	int status = REAL(uname)(name);

	if (release)
		strncpy(name->release, release, sizeof(name->release) - 1);
	return status;
}
