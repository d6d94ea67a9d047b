#include "daemon/measure/calls.h"

#include "libop/store/kinds.h"

/* The frame and the pause are the runtime's, since a thread learns of them with its next call. */
void opd_calls_apply(struct opd_books *books, const struct opd_record *record)
{
	const struct opd_calls *calls = &record->calls;

	if (calls->is_paused) {
		opd_books_count(books, record->time, OP_COUNT_PAUSED, calls->count);
		opd_books_count(books, record->time, OP_COUNT_PAUSED_WEIGHT, calls->self_ns);
		return;
	}

	struct opd_thread *thread = opd_tasks_thread(books->tasks, record);
	struct opd_stack stack = opd_locate_functions(books->locator, record, thread);
	struct opd_place place =
		opd_books_place(books, thread, opd_books_hold(books, stack, record->time));

	place.frame = calls->frame;
	opd_books_count_stack(books, record->time, stack, calls->count);
	opd_books_add(
		books, record->time, place,
		(uint64_t[]){ calls->count, calls->self_ns, [OP_TRACE_DEPTH] = calls->depth });
}
