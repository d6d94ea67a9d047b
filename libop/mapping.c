#include "libop/mapping.h"

#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local volatile sig_atomic_t is_guarded, has_faulted;
static struct sigaction earlier;
static uintptr_t page_size;
static int spares_memory; /* Atomic. */

/* The access is tried again on return. Any other SIGBUS gets the treatment that it had before. */
static void on_bus_error(int number, siginfo_t *cause, void *context)
{
	char *page = (char *)cause->si_addr - (uintptr_t)cause->si_addr % page_size;

	if (is_guarded && cause->si_code == BUS_ADRERR &&
	    mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != MAP_FAILED) {
		has_faulted = true;
		return;
	}
	if (earlier.sa_flags & SA_SIGINFO) {
		earlier.sa_sigaction(number, cause, context);
		return;
	}
	sigaction(number, &earlier, NULL);
	raise(number);
}

void op_guard_begin(void)
{
	static gsize is_installed;

	if (g_once_init_enter(&is_installed)) {
		struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

		page_size = (uintptr_t)getpagesize();
		sigaction(SIGBUS, &action, &earlier);
		g_once_init_leave(&is_installed, 1);
	}
	has_faulted = false;
	is_guarded = true;
}

bool op_guard_end(void)
{
	is_guarded = false;
	return !has_faulted;
}

/*
 * A table in the heap leaves a hole each time that it grows, and malloc_trim() spares the top of a
 * thread's arena. The smallest mapping is still larger than a sample with its stack.
 */
void op_spare_memory(void)
{
	mallopt(M_MMAP_THRESHOLD, 96 << 10);
	mallopt(M_TRIM_THRESHOLD, 256 << 10);
	g_atomic_int_set(&spares_memory, true);
}

bool op_spares_memory(void)
{
	return g_atomic_int_get(&spares_memory);
}
