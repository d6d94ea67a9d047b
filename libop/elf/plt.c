/*
 * Names PLT stubs, which have no symbols. A stub jumps through a slot of the global offset table,
 * and the relocation of that slot names the function that the loader puts there:
 *
 *     0x1030   jmp *0x4018                       the stub
 *     0x4018   R_X86_64_JUMP_SLOT  memcpy        so 0x1030 is "memcpy@plt"
 *
 * The PLT sections are scanned for such jumps, so no layout of a particular linker is assumed. A
 * stub reaches up to the next one. libbfd can name stubs too, but it names none in a static
 * program, calls ifunc stubs "*ABS*+0x9f550", and knows only its host's architecture.
 */

#include <inttypes.h>

#include "libop/elf/symtab.h"
#include "libop/elf/window.h"

#define X86_ENDBR 0xfa1e0ff3
#define X86_BND 0xf2
#define X86_JUMP_THROUGH_RIP 0x25ff
#define X86_STUB_ALIGNMENT 8
#define ARM_BTI 0xd503245f
#define ARM_ADRP_X16 0x90000010
#define ARM_ADRP_MASK 0x9f00001f
#define ARM_LDR_X17_X16 0xf9400211
#define ARM_LDR_MASK 0xffc003ff
#define ARM_STUB_ALIGNMENT 4

/* Steps over the next @size bytes if they are @expected. */
static bool skip(struct op_cursor *code, size_t size, uint64_t expected)
{
	struct op_cursor after = *code;
	bool matches = op_take_fixed(&after, size) == expected;

	if (matches)
		*code = after;
	return matches;
}

/*
 * Takes "[endbr64] [bnd] jmp *slot(%rip)" from @code, which ends at the address @end. Returns the
 * address of the slot, or 0 if the code is something else.
 */
static uint64_t take_x86_stub(struct op_cursor *code, uint64_t end)
{
	skip(code, 4, X86_ENDBR);
	skip(code, 1, X86_BND);
	if (!skip(code, 2, X86_JUMP_THROUGH_RIP))
		return 0;

	uint64_t distance = (uint64_t)(int32_t)op_take_u32(code);

	return end - code->left + distance;
}

/*
 * Takes "[bti c] adrp x16, page; ldr x17, [x16, offset]" from @code, which ends at the address
 * @end. Returns the address of the slot, or 0 if the code is something else.
 */
static uint64_t take_arm_stub(struct op_cursor *code, uint64_t end)
{
	skip(code, 4, ARM_BTI);

	uint64_t page = (end - code->left) & ~UINT64_C(0xfff);
	uint32_t adrp = op_take_u32(code), load = op_take_u32(code);
	uint32_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);

	if ((adrp & ARM_ADRP_MASK) != ARM_ADRP_X16 || (load & ARM_LDR_MASK) != ARM_LDR_X17_X16)
		return 0;
	return page + (uint64_t)((int64_t)(int32_t)(pages << 11) * 2) +
	       (uint64_t)(load >> 10 & 0xfff) * 8;
}

static const char *name_target(struct op_symbol_windows *table, const GElf_Rela *relocation,
			       const GArray *known)
{
	size_t index = GELF_R_SYM(relocation->r_info);
	GElf_Sym symbol;

	/* An ifunc's relocation has the address of its resolver in place of a symbol. */
	if (!index) {
		const struct op_symbol *resolver =
			op_symtab_find(known, (uint64_t)relocation->r_addend);

		return resolver && resolver->address == (uint64_t)relocation->r_addend
			       ? resolver->name
			       : NULL;
	}
	return op_window_symbol(&table->entries, index, &symbol)
		       ? op_window_string(&table->names, symbol.st_name)
		       : NULL;
}

/* Names the stubs in @symbols. @slots maps the address of a slot to its stub's index plus one. */
static void name_stubs(GArray *symbols, const struct op_elf *file, GHashTable *slots,
		       const GArray *known, GStringChunk *strings)
{
	GElf_Shdr header;
	GElf_Rela relocation;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;

		OP_SCOPED(op_window_clear)
		struct op_window relocations = op_window_on(file, section, OP_LONG_PIECE);
		OP_SCOPED(op_symbol_windows_clear)
		struct op_symbol_windows table = op_symbol_windows_on(
			file, elf_getscn(file->elf, header.sh_link), OP_SHORT_PIECE);

		for (size_t i = 0; op_window_relocation(&relocations, i, &relocation); i++) {
			guint place = GPOINTER_TO_UINT(
				g_hash_table_lookup(slots, GSIZE_TO_POINTER(relocation.r_offset)));
			const char *target = place ? name_target(&table, &relocation, known) : NULL;

			if (!target)
				continue;

			g_autofree char *name =
				g_strdup_printf("%.*s@plt", (int)strcspn(target, "@"), target);

			g_array_index(symbols, struct op_symbol, place - 1).name =
				g_string_chunk_insert(strings, name);
		}
	}
}

void op_read_plt_symbols(GArray *symbols, struct op_elf *file, const GArray *known,
			 GStringChunk *strings)
{
	g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);
	bool is_arm = file->header.e_machine == EM_AARCH64;
	size_t step = is_arm ? ARM_STUB_ALIGNMENT : X86_STUB_ALIGNMENT;
	GElf_Shdr header;

	if (!is_arm && file->header.e_machine != EM_X86_64)
		return;
	for (size_t i = 0; op_plt_sections[i]; i++) {
		struct op_cursor code =
			op_elf_contents(file, op_elf_section(file, op_plt_sections[i], &header));

		while (code.left) {
			uint64_t end = header.sh_addr + header.sh_size;
			struct op_symbol stub = { .address = end - code.left,
						  .size = code.left,
						  .is_unsized = true };
			struct op_cursor after = code;
			uint64_t slot =
				is_arm ? take_arm_stub(&after, end) : take_x86_stub(&after, end);

			if (slot) {
				g_array_append_val(symbols, stub);
				g_hash_table_insert(slots, GSIZE_TO_POINTER(slot),
						    GUINT_TO_POINTER(symbols->len));
			}
			op_take(&code,
				slot ? (code.left - after.left + step - 1) / step * step : step);
		}
	}
	name_stubs(symbols, file, slots, known, strings);
}
