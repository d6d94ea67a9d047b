/*
 * Finds the bounds of functions in a stripped file. Stripping leaves .eh_frame, which has an FDE
 * (frame description entry) for each function. An FDE begins with the function's address and size,
 * in an encoding that is stated by the CIE (common information entry) that it refers to.
 */

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "libop/elf/slices.h"
#include "libop/elf/window.h"

#define USUAL_ENTRY_SIZE 32
#define LONGEST_HEAD 256 /* What is needed of an entry lies within this many bytes. */
#define LONGEST_CIE (64 << 10)
#define FORMAT_BITS 0x0f
#define BASE_BITS 0x70
/* The version and encodings with which every linker begins the search table, and its sizes. */
#define TABLE_FORMAT 0x3b031b01
#define TABLE_HEADER_SIZE 12
#define TABLE_ENTRY_SIZE 8

static uint64_t take_encoded(struct op_cursor *in, unsigned encoding, size_t word)
{
	switch (encoding & FORMAT_BITS) {
	case DW_EH_PE_absptr:
		return op_take_fixed(in, word);
	case DW_EH_PE_uleb128:
		return op_take_varint(in);
	case DW_EH_PE_sleb128:
		return (uint64_t)op_take_signed_varint(in);
	case DW_EH_PE_udata2:
		return op_take_u16(in);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)op_take_u16(in);
	case DW_EH_PE_udata4:
		return op_take_u32(in);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)op_take_u32(in);
	default:
		return op_take_u64(in);
	}
}

/* Returns the DW_EH_PE_* encoding of the addresses in the FDEs that refer to @cie. */
static unsigned address_encoding(const Dwarf_CIE *cie, size_t word)
{
	struct op_cursor in = op_cursor_over(cie->augmentation_data, cie->augmentation_data_size);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			return op_take_u8(&in);
		if (*letter == 'L')
			op_take_u8(&in);
		else if (*letter == 'P')
			take_encoded(&in, op_take_u8(&in), word);
	}
	return DW_EH_PE_absptr;
}

/* Notes in @encodings that of the CIE of @size bytes at @offset of @window, if it can be read. */
static void read_cie(GHashTable *encodings, struct op_window *window, uint64_t offset,
		     uint64_t size, size_t word)
{
	struct op_cursor in = op_window_read(window, offset, MIN(size, LONGEST_CIE));
	Elf_Data data = { .d_buf = (void *)in.at, .d_size = in.left };
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!dwarf_next_cfi(window->file->header.e_ident, &data, true, 0, &next, &entry) &&
	    dwarf_cfi_cie_p(&entry))
		g_hash_table_insert(encodings, GSIZE_TO_POINTER(offset),
				    GUINT_TO_POINTER(address_encoding(&entry.cie, word)));
}

/* An entry begins with its length, and then the distance back to its CIE, or 0 if it is one. */
void op_read_frame_ranges(GArray *symbols, const struct op_elf *file, struct op_slice *slice)
{
	GElf_Shdr header;
	OP_SCOPED(op_window_clear)
	struct op_window window =
		op_window_on(file, op_elf_section(file, ".eh_frame", &header), OP_LONG_PIECE);
	size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	g_autoptr(GHashTable) encodings = g_hash_table_new(NULL, NULL);
	uint64_t last_cie = 0; /* Most FDEs share the CIE of the one before. */
	bool is_known = false;
	void *known = NULL;

	op_symtab_reserve(symbols, slice ? 0 : window.size / USUAL_ENTRY_SIZE);
	for (uint64_t at = 0, next;; at = next) {
		struct op_cursor in = op_window_read(&window, at, LONGEST_HEAD);
		uint64_t length = op_take_u32(&in);
		size_t width = length == UINT32_MAX ? 8 : 4;
		uint64_t body = at + (width == 8 ? 12 : 4);

		length = width == 8 ? op_take_u64(&in) : length;
		if (in.failed || length < width || length > window.size - body)
			break;
		next = body + length;
		in.left = MIN(in.left, length);

		uint64_t distance = op_take_fixed(&in, width);

		if (!distance) {
			read_cie(encodings, &window, at, next - at, word);
			continue;
		}
		if (body - distance != last_cie || !is_known)
			is_known = g_hash_table_lookup_extended(
				encodings, GSIZE_TO_POINTER(body - distance), NULL, &known);
		last_cie = body - distance;
		if (!is_known)
			continue;

		unsigned encoding = GPOINTER_TO_UINT(known);
		uint64_t address = take_encoded(&in, encoding, word);
		uint64_t size = take_encoded(&in, encoding, word);

		if ((encoding & BASE_BITS) == DW_EH_PE_pcrel)
			address += header.sh_addr + body + width;
		if (!in.failed && size && op_slice_takes(slice, address, size))
			g_array_append_val(
				symbols, ((struct op_symbol){ .address = address, .size = size }));
	}
}

/* Returns the address of the function in the entry @index of the search table in @segment. */
static uint64_t start_in_table(struct op_elf *file, const GElf_Phdr *segment, uint64_t index)
{
	struct op_cursor entry =
		op_elf_read(file, segment->p_offset + TABLE_HEADER_SIZE + index * TABLE_ENTRY_SIZE,
			    TABLE_ENTRY_SIZE);

	return segment->p_vaddr + (uint64_t)(int32_t)op_take_u32(&entry);
}

bool op_find_frame_range(struct op_elf *file, uint64_t address, uint64_t *start, uint64_t *end)
{
	GElf_Phdr segment = { 0 };

	for (int i = 0; segment.p_type != PT_GNU_EH_FRAME; i++) {
		if (!gelf_getphdr(file->elf, i, &segment))
			return false;
	}

	struct op_cursor header = op_elf_read(file, segment.p_offset, TABLE_HEADER_SIZE);
	uint32_t format = op_take_u32(&header);

	op_take_u32(&header); /* the address of .eh_frame */

	uint64_t count = op_take_u32(&header), low = 0, high = count;

	if (format != TABLE_FORMAT)
		return false;
	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (start_in_table(file, &segment, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || low == count)
		return false;
	*start = start_in_table(file, &segment, low - 1);
	*end = start_in_table(file, &segment, low);
	return true;
}
