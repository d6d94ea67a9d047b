/*
 * The symbols of a compiler or a browser take a hundred megabytes when they are all in memory. So
 * the recorder reads those of one range of addresses, finishes them, writes them out and goes on to
 * the next range. A first pass, the survey, notes where every 64th function starts, and the borders
 * are chosen among those addresses. Each slice costs a pass over the tables, so their number is
 * limited.
 *
 * What a slice says of its own functions must be what the whole table would say. It therefore also
 * reads these symbols from outside, and drops them at the end:
 *
 *  - a function that reaches into it, which hides the labels there;
 *  - the first function after it, which ends a last symbol without a size;
 *  - the resolvers of ifuncs, which name PLT stubs;
 *  - those with the name that one of its parts is made from, as f.cold is from f.
 */

#include "libop/elf/slices.h"

#include <xxhash.h>

#include "libop/elf/parts.h"
#include "libop/elf/window.h"

#define SURVEY_STRIDE 64
#define MOST_SLICES 64

void op_slice_clear(struct op_slice *slice)
{
	g_clear_pointer(&slice->borders, g_array_unref);
	g_clear_pointer(&slice->name_hashes, g_array_unref);
	op_pairs_clear(&slice->resolvers);
}

static bool reaches_into(const struct op_slice *slice, uint64_t address, uint64_t size)
{
	return op_slice_holds(slice, address) ||
	       (address < slice->start && slice->start - address < size);
}

bool op_slice_takes(struct op_slice *slice, uint64_t address, uint64_t size)
{
	if (!slice || slice->end)
		return !slice || reaches_into(slice, address, size);
	if (!slice->borders)
		slice->borders = OP_SLOTS_NEW(uint64_t);
	if (size && address && ++slice->count % SURVEY_STRIDE == 0)
		g_array_append_val(slice->borders, address);
	return false;
}

bool op_slice_divide(struct op_slice *slice, size_t most)
{
	guint count = (guint)MIN(slice->count / MAX(most, SURVEY_STRIDE) + 1, MOST_SLICES);

	if (count == 1)
		return false;

	g_autoptr(GArray) noted = slice->borders;

	g_array_sort(noted, op_compare_keys);
	slice->borders = OP_SLOTS_NEW(uint64_t);
	for (uint64_t i = 1; i < count; i++)
		g_array_append_val(slice->borders,
				   g_array_index(noted, uint64_t, i * noted->len / count));
	OP_SLOT(slice->borders, uint64_t, count - 1) = UINT64_MAX;
	return true;
}

bool op_slice_advance(struct op_slice *slice)
{
	if (slice->next == slice->borders->len)
		return false;
	slice->start = slice->end;
	slice->end = g_array_index(slice->borders, uint64_t, slice->next++);
	return true;
}

struct choice {
	struct op_slice *slice;
	uint64_t successor;	/* The address of the first function after the slice. */
	struct op_pairs wholes; /* (hash, 0) for each name that a part is made from. */
};

static bool survey(void *data, G_GNUC_UNUSED size_t index, const GElf_Sym *entry)
{
	struct op_slice *slice = ((struct choice *)data)->slice;

	if (GELF_ST_TYPE(entry->st_info) == STT_GNU_IFUNC)
		op_pairs_intern(&slice->resolvers, entry->st_value, 0);
	return op_slice_takes(slice, entry->st_value, entry->st_size);
}

static bool find_successor(void *data, G_GNUC_UNUSED size_t index, const GElf_Sym *entry)
{
	struct choice *choice = data;

	if (GELF_ST_TYPE(entry->st_info) != STT_NOTYPE && entry->st_value >= choice->slice->end)
		choice->successor = MIN(choice->successor, entry->st_value);
	return false;
}

static bool is_chosen_by_address(void *data, G_GNUC_UNUSED size_t index, const GElf_Sym *entry)
{
	const struct choice *choice = data;

	return reaches_into(choice->slice, entry->st_value, entry->st_size) ||
	       entry->st_value == choice->successor ||
	       op_pairs_find(&choice->slice->resolvers, entry->st_value, 0);
}

static bool is_chosen_by_name(void *data, size_t index, const GElf_Sym *entry)
{
	const struct choice *choice = data;

	return op_pairs_find(&choice->wholes, OP_SLOT(choice->slice->name_hashes, uint32_t, index),
			     0) &&
	       !is_chosen_by_address(data, index, entry);
}

static uint32_t hash_name(const char *name, size_t length)
{
	return (uint32_t)XXH3_64bits(name, length);
}

static GArray *hash_names(const struct op_elf *file, const char *table)
{
	OP_SCOPED(op_symbol_windows_clear)
	struct op_symbol_windows windows =
		op_symbol_windows_on(file, op_elf_section(file, table, NULL), OP_LONG_PIECE);
	GArray *hashes = OP_SLOTS_NEW(uint32_t);
	GElf_Sym entry;

	for (size_t i = 1; op_window_symbol(&windows.entries, i, &entry); i++) {
		const char *name = op_window_string(&windows.names, entry.st_name);

		OP_SLOT(hashes, uint32_t, i) = name ? hash_name(name, strlen(name)) : 0;
	}
	return hashes;
}

bool op_read_sliced_symbols(GArray *symbols, const struct op_elf *file, const char *name,
			    struct op_slice *slice, GStringChunk *strings)
{
	struct choice choice = { .slice = slice, .successor = UINT64_MAX };
	struct op_symbol_filter filter = { .takes = slice->end ? find_successor : survey,
					   .data = &choice,
					   .strings = strings };
	bool is_present = op_filter_elf_symbols(symbols, file, name, &filter);

	if (!is_present || !slice->end)
		return is_present;
	filter.takes = is_chosen_by_address;
	op_filter_elf_symbols(symbols, file, name, &filter);
	for (guint i = 0; i < symbols->len; i++) {
		const char *part = g_array_index(symbols, struct op_symbol, i).name;
		size_t length = op_whole_name_length(part);

		if (length)
			op_pairs_intern(&choice.wholes, hash_name(part, length), 0);
	}
	if (choice.wholes.count) {
		if (!slice->name_hashes)
			slice->name_hashes = hash_names(file, name);
		filter.takes = is_chosen_by_name;
		op_filter_elf_symbols(symbols, file, name, &filter);
	}
	op_pairs_clear(&choice.wholes);
	return true;
}
