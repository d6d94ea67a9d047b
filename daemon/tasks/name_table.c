/*
 * A table is two runs of bytes: the entries, sorted by address, and their strings. A daemon has one
 * for every program that it has sampled lately, and a large program has tens of megabytes of names,
 * of which few are ever asked for. So the functions are read a slice at a time, and the bytes go
 * into spools, which are mapped at the end. The links of the families follow the entries.
 *
 * A diff matches a function by more than its name. It must know whether another source file has a
 * "helper" too, and whether the lambdas of a function are numbered alike in both builds. So the
 * entries whose names have the same stem are linked in a family, which is stored as a whole:
 *
 *     stem             members
 *     helper           helper (a.c), helper (b.c), helper.cold, helper.lto_priv.1
 *     _ZZ4mainENK      _ZZ4mainENKUlvE_clEv, _ZZ4mainENKUlvE0_clEv
 *     main.run.func    main.run.func1, main.run.func2.1
 *
 * A family that is too wide only costs space.
 */

#include "daemon/tasks/name_table.h"

#include <xxhash.h>

#include "daemon/tasks/spool.h"
#include "libop/pairs.h"

/* Symbols and entries of .eh_frame both count, and a slice then takes about 2 MB. */
#define FUNCTIONS_A_SLICE 8000
#define LARGE_TABLE (2 << 20)
#define LARGEST_STRINGS (1U << 31)
#define RUST_HASH_DIGITS 16

struct entry {
	uint64_t address;
	uint64_t whole;
	uint32_t size;
	uint32_t reach; /* No earlier entry ends more than this far after @address. */
	/* Offsets in the strings. 0 stands for none. */
	uint32_t name, folded, declared_name, file;
	uint16_t unit;
	uint8_t flags, language;
};

struct opd_name_table {
	struct opd_spooled entries, strings;
	uint32_t count;
};

struct builder {
	const struct op_image *image;
	struct opd_spool entries, strings;
	uint32_t count;
	uint64_t max_end;
	GArray *stems; /* For each entry with a name, the hash of its stem above its id. */
};

static size_t go_stem_length(const char *name)
{
	static const char *const numbered[] = { ".func", ".gowrap", ".deferwrap", ".init." };
	size_t length = strlen(name);

	for (size_t i = 0; i < G_N_ELEMENTS(numbered); i++) {
		const char *mark = strstr(name, numbered[i]);

		if (mark)
			length = MIN(length, (size_t)(mark - name) + strlen(numbered[i]));
	}
	return length;
}

/* Returns the length of @name before what numbers it: a suffix, a closure or a Rust hash. */
static size_t stem_length(const char *name)
{
	size_t length = strcspn(name, ".");

	if (!g_str_has_prefix(name, "_Z"))
		return length;
	for (const char *hash = name; (hash = strstr(hash, "17h")); hash++) {
		if (strspn(hash + 3, "0123456789abcdef") == RUST_HASH_DIGITS)
			return (size_t)(hash - name);
	}
	for (size_t at = strcspn(name, "U$"); at < length; at += 1 + strcspn(name + at + 1, "U$")) {
		if (g_str_has_prefix(name + at, "$_")) {
			/* The digits before Clang's "$_0" are its length. */
			while (g_ascii_isdigit(name[at - 1]))
				at--;
			return at;
		}
		if (g_str_has_prefix(name + at, "Ul") ||
		    (g_str_has_prefix(name + at, "Ut") && !g_ascii_isalpha(name[at + 2])))
			return at;
	}
	return length;
}

/* Appends to the entries, for each in turn, the id of the next in its family. */
static void link_families(struct builder *builder)
{
	uint64_t *stems = (uint64_t *)(void *)builder->stems->data;
	g_autofree uint32_t *relatives = g_new0(uint32_t, builder->count + (size_t)1);

	g_array_sort(builder->stems, op_compare_keys);
	for (guint first = 0, i = 0; i < builder->stems->len; i++) {
		bool is_last = i + 1 == builder->stems->len || stems[i + 1] >> 32 != stems[i] >> 32;

		relatives[(uint32_t)stems[i]] = (uint32_t)stems[is_last ? first : i + 1];
		first = is_last ? i + 1 : first;
	}
	for (uint32_t id = 1; id <= builder->count; id++)
		opd_spool_append(&builder->entries, relatives[id] ? &relatives[id] : &id,
				 sizeof(id));
}

/* Returns the offset that @text gets in the strings, or 0 if it is NULL. */
static uint32_t add_string(struct builder *builder, const char *text)
{
	uint64_t offset = opd_spool_size(&builder->strings);

	if (!text)
		return 0;
	opd_spool_append(&builder->strings, text, strlen(text) + 1);
	return (uint32_t)offset;
}

/* @file is the offset of the symbol's source file in the strings. */
static void add_entry(struct builder *builder, const struct op_symbol *symbol, uint32_t file)
{
	builder->max_end = MAX(builder->max_end, symbol->address + symbol->size);

	struct entry entry = {
		.address = symbol->address,
		.whole = symbol->whole,
		.size = (uint32_t)MIN(symbol->size, UINT32_MAX),
		.reach = (uint32_t)MIN(builder->max_end - symbol->address, UINT32_MAX),
		.name = add_string(builder, symbol->name),
		.folded = add_string(builder, symbol->folded),
		.declared_name = add_string(builder, symbol->declared_name),
		.file = file,
		.unit = file ? symbol->unit : 0,
		.flags = (symbol->name ? 0 : OP_SYMBOL_MADE_UP) |
			 (symbol->is_unsized ? OP_SYMBOL_UNSIZED : 0) |
			 (symbol->is_from_symtab ? OP_SYMBOL_FROM_SYMTAB : 0),
		.language = symbol->language,
	};

	opd_spool_append(&builder->entries, &entry, sizeof(entry));
	builder->count++;
	if (!symbol->name)
		return;

	size_t length =
		builder->image->is_go ? go_stem_length(symbol->name) : stem_length(symbol->name);
	uint64_t stem = XXH3_64bits(symbol->name, length) << 32 | builder->count;

	g_array_append_val(builder->stems, stem);
}

static void add_slice(void *data, struct op_functions *functions)
{
	struct builder *builder = data;
	const char *last_file = NULL;
	uint32_t file = 0;

	if (builder->image->kind == OP_IMAGE_VDSO)
		op_functions_name_vdso(functions);

	g_autoptr(GArray) symbols = op_functions_list(functions);

	for (guint i = 0; i < symbols->len && opd_spool_size(&builder->strings) < LARGEST_STRINGS;
	     i++) {
		const struct op_symbol *symbol = &g_array_index(symbols, struct op_symbol, i);

		if (symbol->file && symbol->file != last_file) {
			last_file = symbol->file;
			file = add_string(builder, last_file);
		}
		add_entry(builder, symbol, symbol->file ? file : 0);
	}
}

struct opd_name_table *opd_name_table_read(const struct op_image *image, struct op_elf *file,
					   struct op_elf *debug, int directory)
{
	struct opd_name_table *table = g_new0(struct opd_name_table, 1);
	g_autoptr(GArray) stems = OP_SLOTS_NEW(uint64_t);
	struct builder builder = { .image = image,
				   .entries = opd_spool_new(directory),
				   .strings = opd_spool_new(directory),
				   .stems = stems };

	add_string(&builder, "");

	bool is_read = op_visit_functions(file, debug, FUNCTIONS_A_SLICE, add_slice, &builder);

	link_families(&builder);
	table->count = builder.count;
	if (!is_read || !opd_spool_end(&builder.entries, &table->entries) ||
	    !opd_spool_end(&builder.strings, &table->strings))
		g_clear_pointer(&table, opd_name_table_free);
	opd_spool_clear(&builder.entries);
	opd_spool_clear(&builder.strings);
	return table;
}

void opd_name_table_free(struct opd_name_table *table)
{
	opd_spooled_clear(&table->entries);
	opd_spooled_clear(&table->strings);
	g_free(table);
}

uint32_t opd_name_table_count(const struct opd_name_table *table)
{
	return table->count;
}

static const struct entry *entry_at(const struct opd_name_table *table, uint32_t id)
{
	return (const struct entry *)(const void *)table->entries.bytes + id - 1;
}

uint32_t opd_name_table_find(const struct opd_name_table *table, uint64_t address)
{
	uint32_t id = (uint32_t)op_upper_bound(table->entries.bytes, table->count,
					       sizeof(struct entry), address);

	for (; id && address - entry_at(table, id)->address < entry_at(table, id)->reach; id--) {
		if (address - entry_at(table, id)->address < entry_at(table, id)->size)
			return id;
	}
	return 0;
}

uint32_t opd_name_table_relative(const struct opd_name_table *table, uint32_t id)
{
	return ((const uint32_t *)(const void *)entry_at(table, table->count + 1))[id - 1];
}

struct op_stored_symbol opd_name_table_get(const struct opd_name_table *table, uint32_t id,
					   GString *scratch)
{
	const struct entry *entry = entry_at(table, id);
	const char *strings = table->strings.bytes;

	if (!entry->name) {
		g_autofree char *name = op_make_up_name(entry->address);

		g_string_assign(scratch, name);
	}
	return (struct op_stored_symbol){
		.offset = entry->address,
		.size = entry->size,
		.name = entry->name ? strings + entry->name : scratch->str,
		.file = entry->file ? strings + entry->file : NULL,
		.unit = entry->unit,
		.flags = entry->flags,
		.language = entry->language,
		.whole = entry->whole,
		.folded = entry->folded ? strings + entry->folded : NULL,
		.declared_name = entry->declared_name ? strings + entry->declared_name : NULL,
	};
}

bool opd_name_table_is_large(const struct opd_name_table *table)
{
	return table->entries.size + table->strings.size > LARGE_TABLE;
}

void opd_name_table_rest(const struct opd_name_table *table)
{
	opd_spooled_rest(&table->entries);
	opd_spooled_rest(&table->strings);
}
