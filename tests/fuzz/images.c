/* What is read from programs: symbols, PLT stubs, lines, inlined calls and call-frame rules. */
#include <fcntl.h>

#include "daemon/tasks/members.h"
#include "daemon/unwind/rules.h"
#include "daemon/unwind/walker.h"
#include "libop/files.h"
#include "libpp/image/image.h"
#include "libpp/image/line_table.h"
#include "libpp/image/split_unit.h"
#include "tests/fuzz/fuzz.h"

#define PROBES 48

static void check_symbols(GArray *symbols)
{
	op_symtab_finish(symbols);
	for (guint i = 0; i < symbols->len; i++) {
		const struct op_symbol *symbol = &g_array_index(symbols, struct op_symbol, i);
		const struct op_symbol *found = op_symtab_find(symbols, symbol->address);

		g_assert_true(!found || symbol->address - found->address < found->size);
		g_free(g_strdup(symbol->name));
	}
}

FUZZ(gopclntab)
{
	g_autoptr(GArray) symbols = op_symtab_new();

	op_parse_go_symbols(symbols, in, 0x401000);
	check_symbols(symbols);
}

/* The section of strings, and then that of lines. */
FUZZ(line_table)
{
	struct op_cursor text = take_piece(&in);
	g_autofree void *copy = copy_of(text);
	struct pp_line_sections sections = {
		.lines = in,
		.line_strings = op_cursor_over(copy, text.left),
		.strings = op_cursor_over(copy, text.left),
		.lowest_code = 0x1000,
	};
	g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
	struct pp_line_table *table = pp_line_table_read(&sections, 0, "/build", strings);

	for (guint i = 0; i < table->lines->len; i++) {
		uint64_t address = g_array_index(table->lines, struct pp_line, i).address;
		const struct pp_line *line = pp_line_table_find(table, address);

		g_assert_true(!line || line->address == address);
		g_free(g_strdup(line ? pp_line_table_file(table, line->file) : NULL));
	}
	pp_line_table_free(table);
}

static void count_range(void *count, G_GNUC_UNUSED uint64_t start, G_GNUC_UNUSED uint64_t end)
{
	++*(unsigned *)count;
}

static void visit_dies(const struct pp_split_unit *unit, Dwarf_Die *parent, unsigned depth)
{
	unsigned count = 0;
	Dwarf_Die die;

	pp_split_unit_ranges(unit, parent, count_range, &count);
	g_free(g_strdup(dwarf_diename(parent)));
	for (int status = dwarf_child(parent, &die); !status && depth < PROBES;
	     status = dwarf_siblingof(&die, &die))
		visit_dies(unit, &die, depth + 1);
}

/* A unit's id, the index and sections of a package, and the program's addresses and ranges. */
FUZZ(package)
{
	g_autoptr(GPtrArray) copies = g_ptr_array_new_with_free_func(g_free);
	struct pp_skeleton skeleton = { .id = op_take_u64(&in) };
	struct pp_split_sections sections;
	struct op_cursor index;
	struct op_cursor *pieces[] = { &index,
				       &sections.info,
				       &sections.abbreviations,
				       &sections.strings,
				       &sections.string_offsets,
				       &sections.range_lists,
				       &skeleton.addresses,
				       &skeleton.ranges };

	for (size_t i = 0; i < G_N_ELEMENTS(pieces); i++) {
		struct op_cursor piece = take_piece(&in);

		g_ptr_array_add(copies, copy_of(piece));
		*pieces[i] = op_cursor_over(copies->pdata[i], piece.left);
	}

	uint8_t *strings = g_malloc0(sections.strings.left + 1);

	if (sections.strings.left)
		sections.strings.at = memcpy(strings, sections.strings.at, sections.strings.left);
	g_ptr_array_add(copies, strings);

	struct pp_split_unit *unit = pp_find_in_package(index, skeleton.id, &sections)
					     ? pp_split_unit_open(&sections, &skeleton)
					     : NULL;

	if (!unit)
		return;

	Dwarf_Die die = pp_split_unit_die(unit);

	visit_dies(unit, &die, 0);
	pp_split_unit_close(unit);
}

static struct op_elf *open_elf(struct op_cursor in)
{
	return write_file("program", in) ? op_elf_open("program", OP_ELF_READ, NULL) : NULL;
}

FUZZ(plt)
{
	OP_AUTO(op_elf) file = open_elf(in);
	g_autoptr(GArray) known = op_symtab_new(), stubs = op_symtab_new();
	g_autoptr(GStringChunk) strings = g_string_chunk_new(256);

	if (!file)
		return;
	op_read_elf_symbols(known, file, ".symtab");
	op_read_frame_ranges(known, file, NULL);
	check_symbols(known);
	op_read_plt_symbols(stubs, file, known, strings);
	check_symbols(stubs);
}

/* A Go program, in which the table is sought, and then asked for names and frame sizes. */
FUZZ(go_program)
{
	OP_AUTO(op_elf) file = open_elf(in);
	g_autoptr(GArray) symbols = op_symtab_new();
	struct op_symbol wanted = { .name = "main.a" };
	uint32_t size;

	if (!file)
		return;

	struct op_go_table table = op_find_go_table(file);

	op_read_go_symbols(symbols, file);
	check_symbols(symbols);
	op_find_go_functions(file, &wanted, 1);
	for (uint64_t i = 0; i < PROBES; i++) {
		if (op_find_go_frame_size(file, &table,
					  (table.base ? table.base : wanted.address) + i, &size))
			g_assert_cmpuint(size, <=, INT32_MAX / 2);
	}
}

static struct opd_site describe(void *rules, uint64_t offset, bool is_return)
{
	return opd_rules_find(rules, offset, is_return);
}

/* Walks a stack that returns to @offset again and again. */
static void walk_from(const struct opd_arch *arch, struct opd_rules *rules, uint64_t offset)
{
	uint64_t stack[16];
	struct opd_walk walk = {
		.arch = arch,
		.stack = { .start = 0x10000,
			   .bytes = (const uint8_t *)stack,
			   .size = sizeof(stack) },
		.describe = describe,
		.data = rules,
	};
	struct opd_walked_frame frames[8];
	enum opd_walk_ending ending;

	for (size_t i = 0; i < G_N_ELEMENTS(stack); i++)
		stack[i] = offset;
	for (unsigned number = 0; number < OPD_REGISTERS; number++)
		opd_register_set(&walk.registers, number, walk.stack.start);
	opd_register_set(&walk.registers, arch->program_counter, offset);
	opd_walk_stack(&walk, frames, G_N_ELEMENTS(frames), &ending);
}

/* A whole file, as the recorder and then a report read it. */
FUZZ(elf)
{
	OP_AUTO(op_elf) file = open_elf(in);
	g_autoptr(GArray) none = g_array_new(FALSE, FALSE, 1),
			  chain = g_array_new(FALSE, FALSE, sizeof(struct pp_source));
	g_autoptr(GPtrArray) codes = g_ptr_array_new();
	OP_AUTO(op_notes) notes = op_notes_new();
	struct op_image_entry entry = { .image.path = "program", .symbols = none, .codes = codes };
	struct pp_search search = { .store = SESSIONS, .notes = notes };

	if (!file)
		return;
	op_elf_describe(file, &entry.image);

	const struct opd_arch *arch = file->header.e_machine == EM_AARCH64 ? &opd_aarch64
				      : file->header.e_machine == EM_386   ? &opd_i386
									   : &opd_x86_64;
	struct opd_rules *rules = opd_rules_new(arch, file, &entry.image);
	struct pp_image *image = pp_image_new(&entry, &search);

	for (uint64_t i = 0; i < PROBES; i++) {
		uint64_t offset =
			entry.image.segments->offset + entry.image.segments->size / PROBES * i;
		uint64_t address = pp_image_address(image, offset);
		const struct op_symbol *symbol = pp_image_symbol(image, address);
		struct op_cursor code = pp_image_code(image, address, 64);

		walk_from(arch, rules, offset);
		op_take_u64(&code);
		g_free(g_strdup(symbol ? symbol->name : NULL));
		pp_image_chain(image, address, chain);
		for (guint step = 0; step < chain->len; step++)
			g_free(g_strdup(g_array_index(chain, struct pp_source, step).function));
	}
	pp_image_free(image);
	opd_rules_free(rules);
}

/* The page of a mapping, and a file that may have a library inside it. */
FUZZ(container)
{
	struct opd_mapped mapped = { .offset = op_take_u8(&in) * UINT64_C(4096), .size = 4096 };
	OP_AUTO_FD fd = write_file("container", in) ? open("container", O_RDONLY | O_CLOEXEC) : -1;
	OP_AUTO(opd_image) container = opd_image_new(OP_IMAGE_FILE, "/container");
	struct opd_members *members = opd_members_new();
	const struct opd_image *image = opd_members_find(members, container, fd, &mapped);

	if (image) {
		g_assert_cmpuint(image->member.start, <=, mapped.offset);
		g_assert_cmpuint(image->member.start + image->member.size, <=, in.left);
		g_assert_true(!image->elf || image->description.size == image->member.size);
	}
	opd_members_free(members);
}
