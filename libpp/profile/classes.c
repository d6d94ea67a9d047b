/*
 * A class is a series, confined to the process, thread or CPU of a row as far as those labels split
 * the series. Series that the request merges share the class of the first. There is a class only
 * where there is a row, and classes are sorted by series, process, thread and CPU.
 *
 * For example, two events recorded with --separate-thread on two threads give four classes, and two
 * with --merge=tgid.
 */
#include "libpp/profile/classes.h"

#include "libpp/profile/weights.h"

/* Whether two series of one event can be added: their samples weigh alike, and none is in both. */
static bool differ_only_in_scope(const struct op_header *a, const struct op_header *b)
{
	return a->unit_mask == b->unit_mask && (a->period || a->frequency == b->frequency) &&
	       (a == b || a->start_time != b->start_time || !(a->scope & b->scope & OP_SCOPE_BOTH));
}

static bool are_merged(unsigned merge, const struct pp_series *a, const struct pp_series *b)
{
	if (!g_str_equal(a->header.event, b->header.event) ||
	    a->header.period != b->header.period || a->measure != b->measure)
		return false;
	return merge & PP_LABEL_UNIT_MASK ||
	       (merge & PP_LABEL_SCOPE && differ_only_in_scope(&a->header, &b->header));
}

/* The first series that counts as the same event as @series. */
static const struct pp_series *merged_series(const struct pp_profile *profile,
					     const struct pp_series *series)
{
	if (!(profile->request.merge & (PP_LABEL_UNIT_MASK | PP_LABEL_SCOPE)))
		return series;
	OP_EACH(struct pp_series, other, profile->series) {
		if (are_merged(profile->request.merge, other, series))
			return other;
	}
	return series;
}

static struct pp_class class_of(const struct pp_profile *profile, const struct pp_series *series,
				const struct op_context *context)
{
	unsigned labels = pp_splitting_labels(&profile->request, &series->header) &
			  (PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_CPU);

	return (struct pp_class){
		.series = merged_series(profile, series),
		.labels = labels,
		.pid = labels & (PP_LABEL_PROCESS | PP_LABEL_THREAD) ? context->pid : 0,
		.tid = labels & PP_LABEL_THREAD ? context->tid : 0,
		.cpu = labels & PP_LABEL_CPU ? context->cpu_plus_one - 1 : 0,
	};
}

static int compare_series(const struct pp_series *a, const struct pp_series *b)
{
	const struct op_header *x = &a->header, *y = &b->header;
	const uint64_t keys[][2] = {
		{ x->start_time, y->start_time },
		{ x->event_index, y->event_index },
		{ a->place, b->place },
		{ (uintptr_t)a, (uintptr_t)b },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
		if (keys[i][0] != keys[i][1])
			return OP_COMPARE(keys[i][0], keys[i][1]);
	}
	return 0;
}

static int compare_series_slots(const void *a, const void *b)
{
	return compare_series(*(struct pp_series *const *)a, *(struct pp_series *const *)b);
}

static int compare_classes(const void *left, const void *right)
{
	const struct pp_class *a = left, *b = right;

	if (a->series != b->series)
		return compare_series(a->series, b->series);
	if (a->pid != b->pid)
		return OP_COMPARE(a->pid, b->pid);
	return a->tid != b->tid ? OP_COMPARE(a->tid, b->tid) : OP_COMPARE(a->cpu, b->cpu);
}

static struct pp_class class_of_row(const struct pp_profile *profile, const struct pp_row *row)
{
	return class_of(profile, profile->series->pdata[row->series_index],
			op_context_at(profile->tables, row->context));
}

/* Sorts the series of @profile, and keeps @items pointing at the same ones. */
static void sort_series(struct pp_profile *profile, GArray *items)
{
	GPtrArray *all = profile->series;
	g_autofree void **before = g_memdup2(all->pdata, all->len * sizeof(void *));
	g_autofree guint *moved_to = g_new(guint, all->len);

	g_ptr_array_sort(all, compare_series_slots);
	for (guint i = 0; i < all->len; i++)
		g_ptr_array_find(all, before[i], &moved_to[i]);
	PP_EACH_ROW_IN(, row, items)
		row->series_index = moved_to[row->series_index];
}

struct pp_rows *pp_classify(struct pp_profile *profile, GArray *items, GError **error)
{
	g_autoptr(GArray) classes = g_array_new(FALSE, FALSE, sizeof(struct pp_class));

	PP_EACH_ROW_IN(const, row, items) {
		struct pp_class class = class_of_row(profile, row);

		if (g_array_binary_search(classes, &class, compare_classes, NULL))
			continue;
		if (classes->len == PP_MOST_CLASSES) {
			op_fail(error, OP_ERROR_USAGE,
				"the report would have more than %d columns; join them with "
				"--merge=all",
				PP_MOST_CLASSES);
			g_array_unref(items);
			return NULL;
		}
		g_array_sort(g_array_append_val(classes, class), compare_classes);
	}
	PP_EACH_ROW_IN(, row, items) {
		struct pp_class class = class_of_row(profile, row);

		g_array_binary_search(classes, &class, compare_classes, &row->class_index);
		pp_weigh_row(profile, class.series, row);
	}
	sort_series(profile, items);

	struct pp_rows *rows =
		pp_rows_new(profile, (struct pp_class *)(void *)classes->data, classes->len);

	pp_rows_adopt(rows, items);
	return rows;
}

struct pp_rows *pp_classify_without_rows(struct pp_profile *profile)
{
	g_autoptr(GArray) classes = g_array_new(FALSE, FALSE, sizeof(struct pp_class));

	g_ptr_array_sort(profile->series, compare_series_slots);
	OP_EACH(struct pp_series, series, profile->series) {
		struct pp_class class = { .series = series };

		if (merged_series(profile, series) == series)
			g_array_append_val(classes, class);
	}
	return pp_rows_new(profile, (struct pp_class *)(void *)classes->data, classes->len);
}
