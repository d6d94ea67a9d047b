#include "libop/elf/exports.h"

#define HASH_HEADER_BYTES 16
#define LONGEST_CHAIN_BYTES 1024
#define LARGEST_TABLE_FOR_DATA (8 << 20)
#define PIECE_BYTES (2048 * sizeof(Elf64_Sym))
#define MOST_NAMESAKES 8

/*
 * .gnu.hash has a header, a Bloom filter, the index of each bucket's first symbol, and then the
 * hash of each symbol. The lowest bit of a hash is replaced by a mark for the end of the bucket.
 */
bool op_elf_may_export(struct op_elf *file, const char *name)
{
	GElf_Shdr table;
	uint32_t hash = (uint32_t)elf_gnu_hash(name);

	if (!op_elf_section(file, ".gnu.hash", &table))
		return op_elf_section(file, ".dynsym", NULL);

	struct op_cursor in = op_elf_read(file, table.sh_offset, HASH_HEADER_BYTES);
	uint64_t bucket_count = op_take_u32(&in), first_hashed = op_take_u32(&in);
	uint64_t word_bytes = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	uint64_t buckets = table.sh_offset + HASH_HEADER_BYTES + op_take_u32(&in) * word_bytes;

	if (!bucket_count)
		return false;
	in = op_elf_read(file, buckets + hash % bucket_count * 4, 4);

	uint64_t first = op_take_u32(&in);

	if (!first || first < first_hashed)
		return false;
	in = op_elf_read(file, buckets + (bucket_count + first - first_hashed) * 4,
			 LONGEST_CHAIN_BYTES);
	while (in.left) {
		uint32_t other = op_take_u32(&in);

		if ((other | 1) == (hash | 1))
			return true;
		if (other & 1)
			return false;
	}
	return true;
}

static bool find_in(const struct op_elf *file, const char *table, const char *name,
		    GElf_Sym *symbol)
{
	GElf_Shdr header;
	Elf_Scn *section = op_elf_section(file, table, &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;

	for (int i = 1; data && gelf_getsym(data, i, symbol); i++) {
		if (symbol->st_shndx != SHN_UNDEF &&
		    !g_strcmp0(elf_strptr(file->elf, header.sh_link, symbol->st_name), name))
			return true;
	}
	return false;
}

bool op_elf_find_symbol(const struct op_elf *file, const char *name, GElf_Sym *symbol)
{
	return find_in(file, ".dynsym", name, symbol) || find_in(file, ".symtab", name, symbol);
}

/* Returns the address of the symbol in @table whose name is at @offset of its strings, or 0. */
static uint64_t find_named_at(struct op_elf *file, const GElf_Shdr *table, uint64_t offset)
{
	for (uint64_t at = 0; at < table->sh_size; at += PIECE_BYTES) {
		struct op_cursor in = op_elf_read(file, table->sh_offset + at,
						  MIN(PIECE_BYTES, table->sh_size - at));
		Elf64_Sym symbol;

		if (!in.left)
			break;
		for (size_t i = 0; i + sizeof(symbol) <= in.left; i += sizeof(symbol)) {
			memcpy(&symbol, in.at + i, sizeof(symbol));
			if (symbol.st_name == offset && symbol.st_shndx != SHN_UNDEF)
				return symbol.st_value;
		}
	}
	return 0;
}

/* A name may also be the end of others, with or without being stored by itself. */
uint64_t op_elf_find_local(struct op_elf *file, const char *name)
{
	size_t size = strlen(name) + 1, tries = 0;
	uint64_t address = 0;
	GElf_Shdr table, strings;

	if (file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    !op_elf_section(file, ".symtab", &table) || !op_elf_section(file, ".strtab", &strings))
		return 0;
	for (uint64_t at = 0; !address && at < strings.sh_size && tries < MOST_NAMESAKES;) {
		struct op_cursor in = op_elf_read(file, strings.sh_offset + at,
						  MIN(PIECE_BYTES + size, strings.sh_size - at));

		if (in.left < size)
			break;

		const uint8_t *found = memmem(in.at, in.left, name, size);

		at += found ? (size_t)(found - in.at) : PIECE_BYTES;
		if (found) {
			address = find_named_at(file, &table, at++);
			tries++;
		}
	}
	return address;
}

const char *op_elf_name_data(const struct op_elf *file, uint64_t address, uint64_t *offset)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	Elf_Scn *section = op_elf_section(file, ".symtab", &header);

	if (!section || header.sh_size > LARGEST_TABLE_FOR_DATA)
		section = op_elf_section(file, ".dynsym", &header);

	Elf_Data *data = section && header.sh_size <= LARGEST_TABLE_FOR_DATA
				 ? elf_getdata(section, NULL)
				 : NULL;

	for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
		*offset = address - symbol.st_value;
		if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
		    *offset < symbol.st_size)
			return elf_strptr(file->elf, header.sh_link, symbol.st_name);
	}
	return NULL;
}
