/*
 * Readers append symbols in any order, and op_symtab_finish() makes the table searchable. A
 * finished table is sorted by address and has one symbol for each address.
 *
 * Symbols may lie inside others, so the nearest one below an address need not hold it. With a at
 * 0x100-0x200 and b at 0x120-0x140, the address 0x150 belongs to a. The search therefore goes
 * backwards from the nearest symbol, for as long as @max_end says that an earlier one could reach
 * the address.
 */

#include "libop/elf/symtab.h"

#include <lzma.h>
#include <sys/mman.h>

#include "libop/elf/window.h"
#include "libop/files.h"
#include "libop/sort.h"

#define MOST_RESERVED (1U << 18)

#define LARGEST_MINI_DEBUG (256U << 20)

GArray *op_symtab_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct op_symbol));
}

static struct op_symbol *symbol_at(const GArray *symbols, size_t index)
{
	return &g_array_index(symbols, struct op_symbol, index);
}

/*
 * Whether @a is a better name than @b for their address. The aim is the name that a programmer
 * would have written, so the preferences are, in order: it has a size, a lower rank, no dot if both
 * may be labels, fewer leading underscores, a shorter name without its version, and a name that
 * sorts first.
 */
static bool is_better(const struct op_symbol *a, const struct op_symbol *b)
{
	if (a->is_unsized != b->is_unsized || !a->name || !b->name)
		return b->is_unsized;

	size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
	size_t a_length = strcspn(a->name, "@"), b_length = strcspn(b->name, "@");

	if (a->rank == b->rank && a->may_be_label && b->may_be_label &&
	    !strchr(a->name, '.') != !strchr(b->name, '.'))
		return strchr(b->name, '.');
	if (a->rank != b->rank)
		return a->rank < b->rank;
	if (a_underscores != b_underscores)
		return a_underscores < b_underscores;
	return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

void op_symtab_reserve(GArray *symbols, size_t more)
{
	guint count = symbols->len;

	g_array_set_size(g_array_set_size(symbols, count + (guint)MIN(more, MOST_RESERVED)), count);
}

void op_symtab_sort(GArray *symbols)
{
	op_sort_by_key(symbols);
	for (guint first = 0, i = 1; i < symbols->len; i++) {
		struct op_symbol *best = symbol_at(symbols, first), *other = symbol_at(symbols, i);

		if (other->address != best->address) {
			first = i;
		} else if (is_better(other, best)) {
			struct op_symbol worse = *best;

			*best = *other;
			*other = worse;
		}
	}
}

void op_symtab_reduce(GArray *symbols)
{
	guint kept = 0;
	uint64_t max_end = 0;

	for (guint i = 0; i < symbols->len;) {
		struct op_symbol best = *symbol_at(symbols, i);

		while (i < symbols->len && symbol_at(symbols, i)->address == best.address)
			i++;
		/* A label inside a function is no function. */
		if (best.is_unsized && best.address < max_end)
			continue;
		if (best.is_unsized && i < symbols->len)
			best.size = MIN(best.size, symbol_at(symbols, i)->address - best.address);
		best.max_end = max_end = MAX(max_end, best.address + best.size);
		*symbol_at(symbols, kept++) = best;
	}
	g_array_set_size(symbols, kept);
}

void op_symtab_finish(GArray *symbols)
{
	op_symtab_sort(symbols);
	op_symtab_reduce(symbols);
}

struct op_symbol *op_symtab_find(const GArray *symbols, uint64_t address)
{
	for (size_t i =
		     op_upper_bound(symbols->data, symbols->len, sizeof(struct op_symbol), address);
	     i-- && symbol_at(symbols, i)->max_end > address;) {
		if (address - symbol_at(symbols, i)->address < symbol_at(symbols, i)->size)
			return symbol_at(symbols, i);
	}
	return NULL;
}

static bool may_be_code(const GElf_Sym *entry)
{
	unsigned type = GELF_ST_TYPE(entry->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       entry->st_shndx != SHN_UNDEF;
}

/*
 * Completes @symbol from @entry. Returns false unless it names code. Arm's mapping symbols ("$x")
 * and the assembler's local labels (".L3") do not count.
 */
static bool describe_symbol(const struct op_elf *file, const GElf_Sym *entry,
			    struct op_symbol *symbol)
{
	unsigned type = GELF_ST_TYPE(entry->st_info);
	bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
	GElf_Shdr section;

	if (!symbol->name || !*symbol->name || *symbol->name == '$' ||
	    !strncmp(symbol->name, ".L", 2))
		return false;
	symbol->address = entry->st_value;
	symbol->size = entry->st_size;
	symbol->is_unsized = !entry->st_size;
	symbol->is_function = is_function;
	symbol->is_indirect = type == STT_GNU_IFUNC;
	symbol->is_cplusplus_or_rust =
		*symbol->name == '_' && (symbol->name[1] == 'Z' || symbol->name[1] == 'R');
	symbol->is_global = GELF_ST_BIND(entry->st_info) == STB_GLOBAL;
	symbol->is_weak = GELF_ST_BIND(entry->st_info) == STB_WEAK;
	/*
	 * A linker makes hidden symbols local too. It keeps them hidden, or puts them after the
	 * last file's. The unit is 0 if the names of the files were stripped.
	 */
	symbol->may_be_label = !is_function && !entry->st_size &&
			       GELF_ST_BIND(entry->st_info) == STB_LOCAL &&
			       GELF_ST_VISIBILITY(entry->st_other) == STV_DEFAULT &&
			       (symbol->file || !symbol->unit || strchr(symbol->name, '.'));
	symbol->rank =
		(uint8_t)(1 + 2 * !is_function + (GELF_ST_BIND(entry->st_info) == STB_LOCAL));
	/* The lowest bit of a 32-bit Arm function says that it is Thumb code. */
	if (is_function && file->header.e_machine == EM_ARM)
		symbol->address &= ~UINT64_C(1);
	if (is_function && entry->st_size)
		return true;
	if (!gelf_getshdr(elf_getscn(file->elf, entry->st_shndx), &section) ||
	    !(section.sh_flags & SHF_EXECINSTR))
		return false;
	if (symbol->is_unsized)
		symbol->size =
			op_sub_saturating(section.sh_addr + section.sh_size, symbol->address);
	return symbol->size && symbol->address >= section.sh_addr;
}

/* Rust gives the name of a code generation unit, which changes from build to build. */
static bool names_source(const char *file)
{
	return file && strchr(file, '.') && !strstr(file, "-cgu.");
}

/* Returns the name at @offset of @names, as a copy if there is a @filter. */
static const char *take_name(struct op_window *names, uint64_t offset,
			     const struct op_symbol_filter *filter)
{
	const char *name = op_window_string(names, offset);

	return name && filter ? g_string_chunk_insert(filter->strings, name) : name;
}

bool op_filter_elf_symbols(GArray *symbols, const struct op_elf *file, const char *name,
			   const struct op_symbol_filter *filter)
{
	GElf_Shdr header;
	OP_SCOPED(op_symbol_windows_clear)
	struct op_symbol_windows table = op_symbol_windows_on(
		file, op_elf_section(file, name, &header), filter ? OP_LONG_PIECE : 0);
	const char *source = NULL;
	uint64_t unread_source = 0; /* Where the name of the current file is, until it is read. */
	uint16_t unit = 0;
	GElf_Sym entry;

	op_symtab_reserve(symbols, filter ? 0 : table.entries.size / sizeof(entry));
	for (size_t i = 1; op_window_symbol(&table.entries, i, &entry); i++) {
		if (GELF_ST_TYPE(entry.st_info) == STT_FILE) {
			source = NULL;
			unread_source = entry.st_name;
			unit++;
		}
		if (!may_be_code(&entry) || (filter && !filter->takes(filter->data, i, &entry)))
			continue;
		if (unread_source) {
			source = take_name(&table.names, unread_source, filter);
			source = names_source(source) ? source : NULL;
			unread_source = 0;
		}

		struct op_symbol symbol = {
			.name = take_name(&table.names, entry.st_name, filter),
			.file = GELF_ST_BIND(entry.st_info) == STB_LOCAL ? source : NULL,
			.unit = unit,
			.is_from_symtab = header.sh_type == SHT_SYMTAB,
		};

		if (describe_symbol(file, &entry, &symbol))
			g_array_append_val(symbols, symbol);
	}
	return table.entries.whole || table.entries.size;
}

bool op_read_elf_symbols(GArray *symbols, const struct op_elf *file, const char *name)
{
	return op_filter_elf_symbols(symbols, file, name, NULL);
}

struct op_elf *op_open_mini_debug(struct op_elf *file)
{
	struct op_cursor packed =
		op_elf_contents(file, op_elf_section(file, ".gnu_debugdata", NULL));
	lzma_stream stream = { .next_in = packed.at, .avail_in = packed.left };
	uint8_t buffer[1 << 14];

	if (!packed.left)
		return NULL;

	OP_AUTO_FD fd = memfd_create("debugdata", MFD_CLOEXEC);
	lzma_ret status = lzma_stream_decoder(&stream, LARGEST_MINI_DEBUG, 0);

	while (status == LZMA_OK && stream.total_out < LARGEST_MINI_DEBUG) {
		stream.next_out = buffer;
		stream.avail_out = sizeof(buffer);
		status = lzma_code(&stream, LZMA_FINISH);
		if (!op_write_all(fd, buffer, sizeof(buffer) - stream.avail_out))
			status = LZMA_BUF_ERROR;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END
		       ? op_elf_adopt(g_steal_fd(&fd), file->path, OP_ELF_MAP, NULL)
		       : NULL;
}
