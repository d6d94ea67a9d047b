#include "libop/progress.h"

static op_progress_listener *current;

void op_listen_to_progress(op_progress_listener *listener)
{
	current = listener;
}

void op_tell_progress(const char *what, uint64_t done, uint64_t total)
{
	if (current)
		current(what, done, total);
}
