#include "libop/elf/window.h"

#include <unistd.h>

#define SMALL_SECTION (16 << 10)
#define LONGEST_STRING (1 << 20)

struct op_window op_window_at(const struct op_elf *file, uint64_t offset, uint64_t size,
			      size_t piece_size)
{
	return (struct op_window){
		.file = file,
		.offset = offset,
		.size = MIN(size, op_sub_saturating((uint64_t)file->opened.st_size, offset)),
		.piece_size = piece_size,
	};
}

/* Whether the section with @header has in the file just the bytes that libelf would give. */
static bool is_native(const struct op_elf *file, const GElf_Shdr *header)
{
	return file->has_sections && file->header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       file->header.e_ident[EI_DATA] == ELFDATA2LSB && G_BYTE_ORDER == G_LITTLE_ENDIAN &&
	       header->sh_type != SHT_NOBITS && !(header->sh_flags & SHF_COMPRESSED);
}

struct op_window op_window_on(const struct op_elf *file, Elf_Scn *section, size_t piece_size)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return (struct op_window){ .file = file };
	if (piece_size && header.sh_size > SMALL_SECTION && is_native(file, &header))
		return op_window_at(file, header.sh_offset, header.sh_size, piece_size);

	Elf_Data *data = elf_getdata(section, NULL);

	return (struct op_window){ .file = file,
				   .size = data && data->d_buf ? data->d_size : 0,
				   .whole = data };
}

void op_window_clear(struct op_window *window)
{
	g_clear_pointer(&window->piece, g_byte_array_unref);
}

struct op_cursor op_window_read(struct op_window *window, uint64_t offset, size_t size)
{
	uint64_t rest = op_sub_saturating(window->size, offset);

	if (!rest)
		return op_cursor_over(NULL, 0);
	if (window->whole)
		return op_cursor_over((const uint8_t *)window->whole->d_buf + offset, rest);
	if (!window->piece)
		window->piece = g_byte_array_new();

	GByteArray *piece = window->piece;

	if (offset < window->piece_start ||
	    offset - window->piece_start + MIN(size, rest) > piece->len) {
		g_byte_array_set_size(piece, (guint)MIN(MAX(size, window->piece_size), rest));

		ssize_t got = pread(window->file->fd, piece->data, piece->len,
				    (off_t)(window->offset + offset));

		g_byte_array_set_size(piece, (guint)MAX(got, 0));
		window->piece_start = offset;
	}
	offset -= window->piece_start;
	return op_cursor_over(piece->data + offset, piece->len - offset);
}

const char *op_window_string(struct op_window *window, uint64_t offset)
{
	for (size_t size = 1; size <= LONGEST_STRING;) {
		struct op_cursor in = op_window_read(window, offset, size);

		/* A table that ends in a NUL has no string without one. */
		if (in.left && (!in.at[in.left - 1] || memchr(in.at, '\0', in.left)))
			return (const char *)in.at;
		if (in.left < size)
			break;
		size = 2 * in.left;
	}
	return NULL;
}

static bool copy_entry(struct op_window *window, size_t index, void *entry, size_t size)
{
	struct op_cursor in = op_window_read(window, index * size, size);

	if (in.left >= size)
		memcpy(entry, in.at, size);
	return in.left >= size;
}

bool op_window_symbol(struct op_window *window, size_t index, GElf_Sym *symbol)
{
	if (window->whole)
		return gelf_getsym(window->whole, (int)index, symbol);
	return copy_entry(window, index, symbol, sizeof(*symbol));
}

bool op_window_relocation(struct op_window *window, size_t index, GElf_Rela *relocation)
{
	if (window->whole)
		return gelf_getrela(window->whole, (int)index, relocation);
	return copy_entry(window, index, relocation, sizeof(*relocation));
}

struct op_symbol_windows op_symbol_windows_on(const struct op_elf *file, Elf_Scn *section,
					      size_t piece_size)
{
	GElf_Shdr header;
	Elf_Scn *names = section && gelf_getshdr(section, &header)
				 ? elf_getscn(file->elf, header.sh_link)
				 : NULL;

	if (names && (!gelf_getshdr(names, &header) || header.sh_type != SHT_STRTAB))
		names = NULL;
	return (struct op_symbol_windows){
		.entries = op_window_on(file, section, piece_size),
		.names = op_window_on(file, names, MIN(piece_size, OP_SHORT_PIECE)),
	};
}

void op_symbol_windows_clear(struct op_symbol_windows *windows)
{
	op_window_clear(&windows->entries);
	op_window_clear(&windows->names);
}
