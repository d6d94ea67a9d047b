/*
 * The code that DWARF describes nests in three levels: a unit holds functions, and a function holds
 * inlined calls, which may hold further ones. Each level is an array of address ranges, sorted by
 * their starts. The units are listed when the file is opened. A unit's functions and line table,
 * and a function's inlined calls, are read the first time that an address falls into it, so the
 * cost follows the code that was sampled and not the size of the file.
 *
 * Two ranges either nest or do not meet, and an outer range sorts before those inside it. The
 * innermost scope of an address is therefore the last range that holds it. The search goes
 * backwards from the last range that starts at or before the address, and @max_end tells it when to
 * give up.
 *
 * Debug data may be spread over more files. dwz moves what several programs have in common to a
 * shared file, and -gsplit-dwarf leaves a skeleton unit whose functions are in a .dwo file or a
 * .dwp package. If such a file is missing, the line tables still work, but the functions are
 * unknown.
 */

#include "libpp/image/scopes.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdlib.h>

#include "libop/elf/debug_file.h"
#include "libop/elf/dwarf.h"
#include "libop/elf/symtab.h"
#include "libop/privilege/access.h"
#include "libop/sort.h"
#include "libop/store/kept.h"

#define DEEPEST_NESTING 256
#define CALL_DISCRIMINATOR 0x2136 /* DW_AT_GNU_discriminator */

/* One address range of a scope, which may have several. */
struct range {
	uint64_t start, end;
	uint64_t max_end; /* The highest end of this range and all that sort before it. */
	struct pp_scope *scope;
};

struct pp_scopes {
	struct pp_debug_origin origin;
	struct op_elf *file;
	Dwarf *dwarf, *shared_dwarf;
	struct op_elf *shared; /* The dwz file, or NULL. */
	char *folder;	       /* The file's folder, with links resolved. */
	bool lacks_shared_file;
	struct pp_split_files *split_files;
	struct pp_line_sections sections, shared_sections;
	GArray *units; /* struct range */
	/* A struct pp_scope, by Dwarf_CU, for each unit that was opened only for its file names. */
	GHashTable *declaring_units;
	GPtrArray *all; /* The owner of the scopes that ranges point to. */
	GStringChunk *strings;
};

static void free_scope(void *pointer)
{
	struct pp_scope *scope = pointer;

	g_clear_pointer(&scope->inner, g_array_unref);
	g_clear_pointer(&scope->lines, pp_line_table_free);
	g_free(scope);
}

static GArray *new_ranges(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct range));
}

/* Collects the ranges of the scopes on one level. */
struct level {
	struct pp_scopes *scopes;
	const struct pp_split_unit *split; /* The split unit that the DIEs are in, or NULL. */
	struct pp_scope *skeleton;	   /* The unit that a split unit is sought for, or NULL. */
	GArray *ranges;
};

static void add_range(void *data, uint64_t start, uint64_t end)
{
	const struct level *level = data;
	struct range range = { .start = start, .end = end };

	if (start >= level->scopes->sections.lowest_code && start < end)
		g_array_append_val(level->ranges, range);
}

/* Adds the ranges of @die to @level. Returns its scope, or NULL if the linker kept none of it. */
static struct pp_scope *add_scope(struct level *level, Dwarf_Die *die)
{
	guint first = level->ranges->len;
	Dwarf_Addr base, start, end;

	if (level->split) {
		pp_split_unit_ranges(level->split, die, add_range, level);
	} else {
		for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
			add_range(level, start, end);
	}
	if (first == level->ranges->len)
		return NULL;

	struct pp_scope *scope = g_new(struct pp_scope, 1);

	*scope = (struct pp_scope){ .die = *die };
	g_ptr_array_add(level->scopes->all, scope);
	for (guint i = first; i < level->ranges->len; i++)
		g_array_index(level->ranges, struct range, i).scope = scope;
	return scope;
}

/* The sort is stable, so an outer range stays before an inner one with the same start. */
static void finish_ranges(GArray *ranges)
{
	uint64_t max_end = 0;

	op_sort_by_key(ranges);
	for (guint i = 0; i < ranges->len; i++) {
		struct range *range = &g_array_index(ranges, struct range, i);

		range->max_end = max_end = MAX(max_end, range->end);
	}
}

static struct pp_scope *find_scope(const GArray *ranges, uint64_t address)
{
	for (size_t i = op_upper_bound(ranges->data, ranges->len, sizeof(struct range), address);
	     i-- && g_array_index(ranges, struct range, i).max_end > address;) {
		if (address < g_array_index(ranges, struct range, i).end)
			return g_array_index(ranges, struct range, i).scope;
	}
	return NULL;
}

/* The linker moves the ranges of code that it drops to about 0, which is below all real code. */
static uint64_t lowest_code(const struct op_elf *file)
{
	uint64_t lowest = UINT64_MAX;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
			lowest = MIN(lowest, header.sh_addr);
	}
	return lowest;
}

static struct pp_line_sections line_sections(struct op_elf *file)
{
	return (struct pp_line_sections){
		.lines = op_elf_contents(file, op_elf_section(file, ".debug_line", NULL)),
		.line_strings =
			op_elf_contents(file, op_elf_section(file, ".debug_line_str", NULL)),
		.strings = op_elf_contents(file, op_elf_section(file, ".debug_str", NULL)),
		.lowest_code = lowest_code(file),
	};
}

/*
 * Finds the dwz file with the right build id. It is named relative to where the program lay
 * when it ran, so libdw would not find it from a kept copy of the program.
 */
static void open_shared_file(struct pp_scopes *scopes)
{
	const struct pp_debug_origin *origin = &scopes->origin;
	const char *name;
	const void *id;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(scopes->dwarf, &name, &id);

	if (id_size <= 0)
		return;

	g_autofree char *folder = g_path_get_dirname(origin->path),
			*build_id = op_hex(id, (size_t)id_size);
	g_autofree char *beside = g_build_filename(*name == '/' ? "" : folder, name, NULL);
	g_autofree char *by_id = op_build_id_path(OP_SYSTEM_DEBUG_DIRECTORY, build_id);
	g_autofree char *installed =
		g_build_filename(OP_SYSTEM_DEBUG_DIRECTORY, folder, name, NULL);
	g_autofree char *near = g_build_filename(scopes->folder, name, NULL);
	g_autofree char *kept =
		origin->kept ? g_strconcat(origin->kept, OP_KEPT_SHARED_SUFFIX, NULL) : NULL;
	const char *candidates[] = { beside, by_id, installed, near, kept, NULL };

	for (const char **candidate = candidates; *candidate && !scopes->shared; candidate++) {
		scopes->shared = pp_search_open_elf(origin->search, *candidate, NULL);
		if (scopes->shared && g_strcmp0(scopes->shared->build_id, build_id) != 0)
			g_clear_pointer(&scopes->shared, op_elf_close);
	}
	scopes->shared_dwarf = scopes->shared ? op_elf_open_dwarf(scopes->shared) : NULL;
	scopes->lacks_shared_file = !scopes->shared_dwarf;
	if (scopes->shared_dwarf) {
		dwarf_setalt(scopes->dwarf, scopes->shared_dwarf);
		scopes->shared_sections = line_sections(scopes->shared);
	}
}

const struct op_elf *pp_scopes_shared_file(const struct pp_scopes *scopes)
{
	return scopes->shared;
}

bool pp_scopes_are_intact(struct pp_scopes *scopes)
{
	return pp_search_is_intact(scopes->origin.search, scopes->file) &&
	       pp_search_is_intact(scopes->origin.search, scopes->shared) &&
	       pp_split_files_are_intact(scopes->split_files);
}

bool pp_scopes_lack_shared_file(const struct pp_scopes *scopes)
{
	return scopes->lacks_shared_file;
}

struct pp_scope *pp_scopes_unit(const struct pp_scopes *scopes, uint64_t address)
{
	return find_scope(scopes->units, address);
}

static void add_unit(struct pp_scopes *scopes, Dwarf_Die *die, uint8_t type)
{
	/* libdw takes a skeleton of DWARF 4 for the other half if it has children, as rustc's may.
	 */
	bool is_skeleton = type == DW_UT_skeleton || type == DW_UT_split_compile;
	struct level level = { .scopes = scopes, .ranges = scopes->units };
	struct pp_scope *unit =
		type == DW_UT_compile || is_skeleton ? add_scope(&level, die) : NULL;

	if (unit)
		unit->is_skeleton = is_skeleton;
}

struct pp_scopes *pp_scopes_open(struct op_elf *file, const struct pp_debug_origin *origin)
{
	Dwarf *dwarf = op_elf_section(file, ".debug_info", NULL) ? op_elf_open_dwarf(file) : NULL;

	if (!dwarf)
		return NULL;

	struct pp_scopes *scopes = g_new0(struct pp_scopes, 1);
	g_autofree char *real = op_real_path(file->path);
	Dwarf_Die die;
	uint8_t type;

	scopes->origin = *origin;
	scopes->file = file;
	scopes->dwarf = dwarf;
	scopes->folder = g_path_get_dirname(real ? real : file->path);
	scopes->sections = line_sections(file);
	scopes->declaring_units = g_hash_table_new_full(NULL, NULL, NULL, free_scope);
	scopes->units = new_ranges();
	scopes->all = g_ptr_array_new_with_free_func(free_scope);
	scopes->strings = g_string_chunk_new(4096);
	scopes->split_files = pp_split_files_new(&scopes->origin, scopes->folder);
	open_shared_file(scopes);
	/* clang writes no .debug_aranges, so the units themselves are asked. */
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL);)
		add_unit(scopes, &die, type);
	finish_ranges(scopes->units);
	return scopes;
}

void pp_scopes_close(struct pp_scopes *scopes)
{
	g_array_unref(scopes->units);
	g_hash_table_unref(scopes->declaring_units);
	g_ptr_array_unref(scopes->all);
	g_string_chunk_free(scopes->strings);
	pp_split_files_free(scopes->split_files);
	dwarf_end(scopes->dwarf);
	dwarf_end(scopes->shared_dwarf);
	g_clear_pointer(&scopes->shared, op_elf_close);
	g_free(scopes->folder);
	g_free(scopes);
}

uint64_t pp_die_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? 0 : number;
}

/*
 * Returns the text attribute @name of @unit, or NULL. Text in a dwz file that was not found is left
 * alone, because libdw would open whatever has that file's path.
 */
static const char *unit_text(const struct pp_scopes *scopes, struct pp_scope *unit, unsigned name)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr(&unit->die, name, &attribute) ||
	    (!scopes->shared_dwarf &&
	     (attribute.form == DW_FORM_GNU_strp_alt || attribute.form == DW_FORM_strp_sup)))
		return NULL;
	return dwarf_formstring(&attribute);
}

const struct pp_line_table *pp_scopes_lines(struct pp_scopes *scopes, struct pp_scope *unit)
{
	if (unit->lines)
		return unit->lines;

	bool is_shared = dwarf_cu_getdwarf(unit->die.cu) != scopes->dwarf;
	uint64_t offset = dwarf_hasattr(&unit->die, DW_AT_stmt_list)
				  ? pp_die_number(&unit->die, DW_AT_stmt_list)
				  : UINT64_MAX;

	unit->lines =
		pp_line_table_read(is_shared ? &scopes->shared_sections : &scopes->sections, offset,
				   unit_text(scopes, unit, DW_AT_comp_dir), scopes->strings);
	return unit->lines;
}

/* Functions can stand in namespaces, in types, and in other functions, as lambdas do. */
static void add_functions(struct level *level, Dwarf_Die *parent, unsigned depth)
{
	Dwarf_Die die;

	for (int status = dwarf_child(parent, &die); !status && depth < DEEPEST_NESTING;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration))
			continue;
		if (tag == DW_TAG_subprogram)
			add_scope(level, &die);
		if (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
		    tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type ||
		    tag == DW_TAG_class_type || tag == DW_TAG_union_type)
			add_functions(level, &die, depth + 1);
	}
}

static void add_inlined_calls(struct level *level, Dwarf_Die *parent, struct pp_scope *around,
			      unsigned depth)
{
	Dwarf_Die die;

	for (int status = dwarf_child(parent, &die); !status && depth < DEEPEST_NESTING;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		struct pp_scope *call =
			tag == DW_TAG_inlined_subroutine ? add_scope(level, &die) : NULL;

		if (call) {
			call->parent = around;
			call->call_file = (unsigned)pp_die_number(&die, DW_AT_call_file);
			call->call_line = (unsigned)pp_die_number(&die, DW_AT_call_line);
			call->call_discriminator =
				(unsigned)pp_die_number(&die, CALL_DISCRIMINATOR);
		}
		if (call || tag == DW_TAG_lexical_block)
			add_inlined_calls(level, &die, call ? call : around, depth + 1);
	}
}

/*
 * Reads the functions of @split into @data, a struct level, if they are those of the program. A
 * unit's id is a hash of its declarations, and stays the same when only statements are edited. So
 * each function must also have the size that its symbol has.
 */
static bool take_split_functions(void *data, const struct pp_split_unit *split)
{
	struct level *level = data;
	const GArray *symbols = level->scopes->origin.symbols;
	Dwarf_Die die = pp_split_unit_die(split);

	level->split = split;
	add_functions(level, &die, 0);
	for (guint i = 0; symbols && i < level->ranges->len; i++) {
		const struct range *range = &g_array_index(level->ranges, struct range, i);
		const struct op_symbol *symbol = op_symtab_find(symbols, range->start);

		if (symbol && symbol->address == range->start && !symbol->is_unsized &&
		    symbol->size != range->end - range->start) {
			g_array_set_size(level->ranges, 0);
			level->split = NULL;
			return false;
		}
	}
	return true;
}

/* Returns the section @name from the offset that the attribute @base of @unit gives, or from 0. */
static struct op_cursor part_of_section(struct op_elf *file, const char *name,
					struct pp_scope *unit, unsigned base)
{
	struct op_cursor section = op_elf_contents(file, op_elf_section(file, name, NULL));
	Dwarf_Attribute attribute;
	Dwarf_Word offset = 0;

	if (dwarf_attr(&unit->die, base, &attribute))
		dwarf_formudata(&attribute, &offset);
	op_take(&section, offset);
	return section;
}

static const GPtrArray *list_sources(void *data)
{
	const struct level *level = data;

	return pp_scopes_lines(level->scopes, level->skeleton)->files;
}

static void read_split_unit(struct level *level, struct pp_scope *unit)
{
	struct pp_scopes *scopes = level->scopes;
	struct pp_split_query query = {
		.directory = unit_text(scopes, unit, DW_AT_comp_dir),
		.fits = take_split_functions,
		.list_sources = list_sources,
		.data = level,
	};
	Dwarf_Half version = 0;

	level->skeleton = unit;
	dwarf_cu_info(unit->die.cu, &version, NULL, NULL, NULL, &query.skeleton.id, NULL, NULL);
	dwarf_lowpc(&unit->die, &query.skeleton.base_address);
	query.name = unit_text(scopes, unit, version < 5 ? DW_AT_GNU_dwo_name : DW_AT_dwo_name);
	query.skeleton.addresses =
		part_of_section(scopes->file, ".debug_addr", unit,
				version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base);
	query.skeleton.ranges =
		part_of_section(scopes->file, ".debug_ranges", unit, DW_AT_GNU_ranges_base);
	unit->split = pp_split_files_find(scopes->split_files, &query, &unit->split_file);
}

struct pp_scope *pp_scopes_function(struct pp_scopes *scopes, struct pp_scope *unit,
				    uint64_t address)
{
	if (!unit->inner) {
		struct level level = { .scopes = scopes, .ranges = new_ranges() };

		if (unit->is_skeleton)
			read_split_unit(&level, unit);
		if (!unit->split)
			add_functions(&level, &unit->die, 0);
		finish_ranges(level.ranges);
		unit->inner = level.ranges;
	}
	return find_scope(unit->inner, address);
}

struct pp_scope *pp_scopes_inlined_call(struct pp_scopes *scopes, struct pp_scope *unit,
					uint64_t address)
{
	struct pp_scope *function = pp_scopes_function(scopes, unit, address);

	if (function && !function->inner) {
		struct level level = { .scopes = scopes,
				       .split = unit->split,
				       .ranges = new_ranges() };

		add_inlined_calls(&level, &function->die, NULL, 0);
		finish_ranges(level.ranges);
		function->inner = level.ranges;
	}
	return function ? find_scope(function->inner, address) : NULL;
}

bool pp_scopes_know(const struct pp_scope *unit, uint64_t address)
{
	const struct pp_scope *function = unit->inner ? find_scope(unit->inner, address) : NULL;

	return unit->inner && (!function || function->inner);
}

/* With link-time optimisation or dwz, the file is numbered in the table of another unit. */
const char *pp_scopes_declaring_file(struct pp_scopes *scopes, struct pp_scope *unit,
				     Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr_integrate(die, DW_AT_decl_file, &attribute))
		return NULL;

	Dwarf *owner = dwarf_cu_getdwarf(attribute.cu);

	if (attribute.cu != unit->die.cu &&
	    (owner == scopes->dwarf || owner == scopes->shared_dwarf)) {
		unit = g_hash_table_lookup(scopes->declaring_units, attribute.cu);
		if (!unit) {
			unit = g_new0(struct pp_scope, 1);
			dwarf_cu_die(attribute.cu, &unit->die, NULL, NULL, NULL, NULL, NULL, NULL);
			g_hash_table_insert(scopes->declaring_units, attribute.cu, unit);
		}
	}
	return pp_line_table_file(pp_scopes_lines(scopes, unit),
				  pp_die_number(die, DW_AT_decl_file));
}
