/*
 * A compiler or a browser has megabytes of call-frame rules, of which a recording needs a few
 * percent. The search table in .eh_frame_hdr leads from an address to its FDE, and that to its CIE.
 * libdw takes rules only from an ELF file, so those two entries become the .eh_frame of a tiny file
 * in memory. That section gets the address which leaves the FDE where it was, since the FDE states
 * its function relative to itself.
 *
 * Of the search table, memory holds the first address of each run of entries.
 */

#include "daemon/unwind/frame_entries.h"

#include "libop/elf/window.h"
#include "libop/pairs.h"

#define LARGE_SECTION (256 << 10)
#define LONGEST_ENTRY (1 << 20)
/* The version and encodings with which every linker begins the search table, and its sizes. */
#define TABLE_FORMAT 0x3b031b01
#define TABLE_HEADER_SIZE 12
#define TABLE_ENTRY_SIZE 8
#define ENTRIES_A_RUN (OP_SHORT_PIECE / TABLE_ENTRY_SIZE)
#define SECTION_NAMES "\0.eh_frame"

/* The tiny file, up to its .eh_frame. */
struct head {
	Elf64_Ehdr file;
	Elf64_Shdr none, names, frames;
	char text[16];
};

struct opd_frame_entries {
	const struct op_elf *file;
	uint64_t table_address, frames_address, count;
	struct op_window table, fdes, cies;
	GArray *runs; /* The first address of each run. */

	/* The tiny file for the FDE at @fde_offset of the section. */
	uint64_t fde_offset;
	GByteArray *bytes;
	Elf *elf;
	Dwarf_CFI *rules;
};

/* Takes one of the two addresses of an entry in the search table. */
static uint64_t take_address(const struct opd_frame_entries *entries, struct op_cursor *in)
{
	return entries->table_address + (uint64_t)(int32_t)op_take_u32(in);
}

static struct op_cursor read_run(struct opd_frame_entries *entries, uint64_t run)
{
	size_t size = MIN(entries->count - run * ENTRIES_A_RUN, ENTRIES_A_RUN) * TABLE_ENTRY_SIZE;
	struct op_cursor in =
		op_window_read(&entries->table, TABLE_HEADER_SIZE + run * OP_SHORT_PIECE, size);

	in.left = MIN(in.left, size);
	return in;
}

struct opd_frame_entries *opd_frame_entries_new(const struct op_elf *file)
{
	GElf_Shdr frames, table;

	if (!file->has_sections || file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    file->header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    !op_elf_section(file, ".eh_frame", &frames) || frames.sh_size < LARGE_SECTION ||
	    !op_elf_section(file, ".eh_frame_hdr", &table))
		return NULL;

	struct opd_frame_entries *entries = g_new(struct opd_frame_entries, 1);

	*entries = (struct opd_frame_entries){
		.file = file,
		.table_address = table.sh_addr,
		.frames_address = frames.sh_addr,
		.table = op_window_at(file, table.sh_offset, table.sh_size, OP_SHORT_PIECE),
		.fdes = op_window_at(file, frames.sh_offset, frames.sh_size, OP_SHORT_PIECE),
		.cies = op_window_at(file, frames.sh_offset, frames.sh_size, OP_SHORT_PIECE),
		.runs = OP_SLOTS_NEW(uint64_t),
		.bytes = g_byte_array_new(),
	};

	struct op_cursor in = op_window_read(&entries->table, 0, TABLE_HEADER_SIZE);
	uint32_t format = op_take_u32(&in);
	/* The table's pointer to the section counts from its own place. */
	uint64_t section = take_address(entries, &in) + sizeof(format);

	entries->count = op_take_u32(&in);
	if (in.failed || format != TABLE_FORMAT || section != frames.sh_addr ||
	    entries->count > entries->table.size / TABLE_ENTRY_SIZE) {
		opd_frame_entries_free(entries);
		return NULL;
	}
	for (uint64_t run = 0; run * ENTRIES_A_RUN < entries->count; run++) {
		in = read_run(entries, run);
		OP_SLOT(entries->runs, uint64_t, run) = take_address(entries, &in);
	}
	return entries;
}

static void drop_tiny_file(struct opd_frame_entries *entries)
{
	g_clear_pointer(&entries->rules, dwarf_cfi_end);
	g_clear_pointer(&entries->elf, elf_end);
}

void opd_frame_entries_free(struct opd_frame_entries *entries)
{
	drop_tiny_file(entries);
	op_window_clear(&entries->table);
	op_window_clear(&entries->fdes);
	op_window_clear(&entries->cies);
	g_array_unref(entries->runs);
	g_byte_array_unref(entries->bytes);
	g_free(entries);
}

/* Returns the offset of the last FDE whose function begins at or below @address, or UINT64_MAX. */
static uint64_t find_fde(struct opd_frame_entries *entries, uint64_t address)
{
	size_t runs =
		op_upper_bound(entries->runs->data, entries->runs->len, sizeof(uint64_t), address);
	struct op_cursor in = runs ? read_run(entries, runs - 1) : op_cursor_over(NULL, 0);
	uint64_t offset = UINT64_MAX;

	while (in.left >= TABLE_ENTRY_SIZE && take_address(entries, &in) <= address)
		offset = take_address(entries, &in) - entries->frames_address;
	return offset;
}

/* Returns the entry at @offset, with its length. There are no bytes if it cannot be read. */
static struct op_cursor read_entry(struct op_window *window, uint64_t offset)
{
	struct op_cursor in = op_window_read(window, offset, sizeof(uint32_t));
	uint64_t size = sizeof(uint32_t) + op_take_u32(&in);

	if (size < 2 * sizeof(uint32_t) || size > LONGEST_ENTRY)
		return op_cursor_over(NULL, 0);
	in = op_window_read(window, offset, size);
	return op_cursor_over(in.at, in.left >= size ? size : 0);
}

static struct head make_head(const struct op_elf *file, uint64_t address, uint64_t size)
{
	struct head head = {
		.file = { .e_type = ET_DYN,
			  .e_machine = file->header.e_machine,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct head, none),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = 3,
			  .e_shstrndx = 1 },
		.names = { .sh_type = SHT_STRTAB,
			   .sh_offset = offsetof(struct head, text),
			   .sh_size = sizeof(SECTION_NAMES) },
		.frames = { .sh_name = 1,
			    .sh_type = SHT_PROGBITS,
			    .sh_addr = address,
			    .sh_offset = sizeof(struct head),
			    .sh_size = size },
		.text = SECTION_NAMES,
	};

	memcpy(head.file.e_ident, file->header.e_ident, EI_NIDENT);
	return head;
}

/* After its length, an FDE has the distance from there back to its CIE. */
static void make_tiny_file(struct opd_frame_entries *entries, uint64_t offset)
{
	struct op_cursor fde = read_entry(&entries->fdes, offset), rest = fde;
	uint32_t length = op_take_u32(&rest), distance = op_take_u32(&rest);
	struct op_cursor cie = read_entry(&entries->cies, offset + sizeof(length) - distance);

	if (!fde.left || !cie.left)
		return;

	struct head head = make_head(entries->file, entries->frames_address + offset - cie.left,
				     cie.left + fde.left);
	GByteArray *bytes = g_byte_array_set_size(entries->bytes, 0);

	g_byte_array_append(bytes, (const uint8_t *)&head, sizeof(head));
	g_byte_array_append(bytes, cie.at, (guint)cie.left);
	op_put_fixed(bytes, length, sizeof(length));
	op_put_fixed(bytes, cie.left + sizeof(length), sizeof(distance));
	g_byte_array_append(bytes, rest.at, (guint)rest.left);
	entries->elf = elf_memory((char *)bytes->data, bytes->len);
	entries->rules = entries->elf ? dwarf_getcfi_elf(entries->elf) : NULL;
}

Dwarf_CFI *opd_frame_entries_find(struct opd_frame_entries *entries, uint64_t address)
{
	uint64_t offset = find_fde(entries, address);

	if (!entries->rules || offset != entries->fde_offset) {
		drop_tiny_file(entries);
		make_tiny_file(entries, offset);
		entries->fde_offset = offset;
	}
	return entries->rules;
}
