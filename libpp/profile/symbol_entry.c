#include "libpp/profile/symbol_entry.h"

static void free_entry(void *pointer)
{
	struct symbol_entry *entry = pointer;

	if (entry)
		g_free(entry->counts);
	g_free(entry);
}

static struct symbol_entry *get_entry(struct pp_symbols *symbols, const char *application,
				      const struct pp_function *function)
{
	uint32_t id = op_pairs_intern(&symbols->keys, (uintptr_t)application, function->id);

	if (id < symbols->all->len)
		return symbols->all->pdata[id];

	struct symbol_entry *entry = g_new(struct symbol_entry, 1);

	*entry = (struct symbol_entry){
		.image = function->image->path,
		.application = application,
		.name = function->name,
		.address = function->address,
		.size = function->size,
		.counts = g_new0(struct pp_cost, symbols->profile->class_count),
		.function = function,
	};
	g_ptr_array_add(symbols->all, entry);
	return entry;
}

static int compare_entries(const void *left, const void *right)
{
	const struct symbol_entry *a = *(struct symbol_entry *const *)left;
	const struct symbol_entry *b = *(struct symbol_entry *const *)right;
	int order = pp_costs_compare(a->counts, b->counts, 1);

	order = order ? order : strcmp(a->image, b->image);
	order = order ? order : strcmp(a->application, b->application);
	return order ? order : strcmp(a->name, b->name);
}

struct pp_symbols *pp_symbols_new(const struct pp_calls *calls,
				  const struct pp_symbols_options *options)
{
	struct pp_symbols *symbols = g_new0(struct pp_symbols, 1);
	const struct pp_profile *profile = calls->profile;

	symbols->calls = calls;
	symbols->profile = profile;
	symbols->entries = g_ptr_array_new();
	symbols->totals = g_memdup2(profile->totals, profile->class_count * sizeof(struct pp_cost));
	symbols->all = g_ptr_array_new_with_free_func(free_entry);
	g_ptr_array_add(symbols->all, NULL);
	PP_EACH_ROW(row, profile) {
		const struct pp_function *function =
			pp_call_function(calls, pp_row_call(calls, row));

		pp_cost_add(
			&get_entry(symbols, row->application, function)->counts[row->class_index],
			row->cost);
	}
	for (guint id = 1; id < symbols->all->len; id++) {
		struct symbol_entry *entry = symbols->all->pdata[id];

		if (options->lines && entry->function->symbol)
			entry->source = pp_image_line(entry->function->image, entry->address);
		g_ptr_array_add(symbols->entries, entry);
	}
	g_ptr_array_sort(symbols->entries, compare_entries);
	return symbols;
}

void pp_symbols_free(struct pp_symbols *symbols)
{
	g_ptr_array_unref(symbols->entries);
	g_ptr_array_unref(symbols->all);
	op_pairs_clear(&symbols->keys);
	g_free(symbols->totals);
	g_free(symbols);
}
