#include "libop/elf/elf.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "libop/elf/implied_sections.h"
#include "libop/elf/unpack.h"
#include "libop/files.h"

#define LONGEST_BUILD_ID 1024
#define SMALLEST_WINDOW 2048

bool op_has_elf_magic(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static bool has_section_names(Elf *elf)
{
	size_t names;

	return !elf_getshdrstrndx(elf, &names) && elf_strptr(elf, names, 0);
}

struct op_elf *op_elf_adopt(int fd, const char *path, enum op_elf_access access, GError **error)
{
	static gsize initialised;
	OP_AUTO(op_elf) file = g_new0(struct op_elf, 1);
	const void *build_id;

	if (g_once_init_enter(&initialised)) {
		elf_version(EV_CURRENT);
		g_once_init_leave(&initialised, 1);
	}
	file->path = g_strdup(path);
	file->fd = fd;
	file->unpacked = g_ptr_array_new_with_free_func(g_free);
	file->access = access;
	file->window = g_byte_array_new();
	fstat(fd, &file->opened);
	/* libelf trusts what it has checked once, so it gets copies that cannot change. */
	file->elf = elf_begin(fd, ELF_C_READ, NULL);
	file->has_sections = has_section_names(file->elf);
	/* Only in this mode can sections be added. Nothing is ever written back. */
	if (!file->has_sections) {
		elf_end(file->elf);
		file->elf = elf_begin(fd, ELF_C_RDWR, NULL);
	}
	if (!file->elf || !gelf_getehdr(file->elf, &file->header)) {
		op_fail(error, OP_ERROR_FORMAT, "%s is not an ELF file", path);
		return NULL;
	}
	elf_getshdrnum(file->elf, &file->section_count);

	ssize_t size = dwelf_elf_gnu_build_id(file->elf, &build_id);

	if (size > 0 && size <= LONGEST_BUILD_ID)
		file->build_id = op_hex(build_id, (size_t)size);
	return g_steal_pointer(&file);
}

struct op_elf *op_elf_open(const char *path, enum op_elf_access access, GError **error)
{
	int fd = op_open_regular(AT_FDCWD, path, error);

	return fd < 0 ? NULL : op_elf_adopt(fd, path, access, error);
}

void op_elf_close(struct op_elf *file)
{
	elf_end(file->elf);
	if (file->mapping)
		munmap(file->mapping, (size_t)file->opened.st_size);
	g_byte_array_unref(file->window);
	g_ptr_array_unref(file->unpacked);
	op_close(&file->fd);
	g_free(file->path);
	g_free(file->build_id);
	g_free(file->content_hash);
	g_free(file);
}

bool op_elf_has_changed(struct op_elf *file)
{
	if (!file->has_changed && file->fd >= 0)
		file->has_changed = op_has_changed(file->fd, &file->opened);
	return file->has_changed;
}

struct op_cursor op_elf_read(struct op_elf *file, uint64_t offset, uint64_t size)
{
	GByteArray *window = file->window;
	uint64_t rest = op_sub_saturating((uint64_t)file->opened.st_size, offset);

	size = MIN(size, MIN(rest, INT32_MAX));
	if (offset < file->window_start || offset - file->window_start + size > window->len) {
		g_byte_array_set_size(window, (guint)MAX(size, SMALLEST_WINDOW));

		ssize_t got = pread(file->fd, window->data, window->len, (off_t)offset);

		g_byte_array_set_size(window, got < 0 || op_elf_has_changed(file) ? 0 : (guint)got);
		file->window_start = offset;
	}
	size = MIN(size, window->len - (offset - file->window_start));
	return op_cursor_over(size ? window->data + (offset - file->window_start) : NULL, size);
}

static const char *content_hash(struct op_elf *file)
{
	if (file->content_hash)
		return file->content_hash;

	g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
	uint8_t buffer[1 << 14];
	ssize_t got;

	for (off_t at = 0; (got = pread(file->fd, buffer, sizeof(buffer), at)) > 0; at += got)
		g_checksum_update(checksum, buffer, got);
	file->content_hash = g_strdup(g_checksum_get_string(checksum));
	return file->content_hash;
}

void op_elf_describe(struct op_elf *file, struct op_image *image)
{
	struct stat status = { 0 };
	GElf_Phdr segment;

	fstat(file->fd, &status);
	image->size = (uint64_t)status.st_size;
	image->modified = op_nanoseconds(status.st_mtim);
	image->build_id = file->build_id;
	image->is_go = op_elf_section(file, ".go.buildinfo", NULL) != NULL;
	image->segment_count = 0;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    image->segment_count < OP_MOST_SEGMENTS)
			image->segments[image->segment_count++] = (struct op_load_segment){
				.offset = segment.p_offset,
				.size = segment.p_filesz,
				.address = segment.p_vaddr,
			};
	}
}

bool op_elf_check_identity(struct op_elf *file, const struct op_image *image, GError **error)
{
	if (image->build_id)
		return !g_strcmp0(image->build_id, file->build_id) ||
		       op_fail(error, OP_ERROR_FORMAT,
			       "%s is another build (build id %.12s, not %.12s)", file->path,
			       file->build_id ? file->build_id : "none", image->build_id);
	if (!image->content_hash)
		return op_fail(error, OP_ERROR_FORMAT, "nothing shows that %s is the file that ran",
			       file->path);
	return (!file->build_id && g_str_equal(image->content_hash, content_hash(file))) ||
	       op_fail(error, OP_ERROR_FORMAT, "%s is another build (its contents differ)",
		       file->path);
}

Elf_Scn *op_elf_section(const struct op_elf *file, const char *name, GElf_Shdr *header)
{
	GElf_Shdr unused;
	size_t names;

	header = header ? header : &unused;
	if (!file->has_sections)
		return op_implied_section(file->elf, file->section_count, name, header);
	if (elf_getshdrstrndx(file->elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    !g_strcmp0(elf_strptr(file->elf, names, header->sh_name), name))
			return section;
	}
	return NULL;
}

const char *const op_plt_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt", NULL };

bool op_elf_is_in_plt(struct op_elf *file, uint64_t address)
{
	bool is_inside = false;
	GElf_Shdr header;

	for (size_t i = 0; i < OP_PLT_SECTIONS; i++) {
		if (!file->has_sought_plt && op_elf_section(file, op_plt_sections[i], &header)) {
			file->plt[i].address = header.sh_addr;
			file->plt[i].size = header.sh_size;
		}
		is_inside |= address - file->plt[i].address < file->plt[i].size;
	}
	file->has_sought_plt = true;
	return is_inside;
}

struct op_cursor op_elf_contents(struct op_elf *file, Elf_Scn *section)
{
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return op_cursor_over(NULL, 0);
	if (header.sh_flags & SHF_COMPRESSED)
		op_unpack_sections(file->elf, &section, 1, file->unpacked);

	Elf_Data *data = gelf_getshdr(section, &header) && !(header.sh_flags & SHF_COMPRESSED)
				 ? elf_getdata(section, NULL)
				 : NULL;

	return data && data->d_buf ? op_cursor_over(data->d_buf, data->d_size)
				   : op_cursor_over(NULL, 0);
}

char *op_read_build_id(const char *path)
{
	g_autofree char *notes = NULL;
	gsize size = 0;

	g_file_get_contents(path, &notes, &size, NULL);
	for (struct op_cursor in = op_cursor_over(notes, size); in.left;) {
		uint64_t name_size = op_take_u32(&in);
		uint64_t value_size = op_take_u32(&in);
		uint32_t type = op_take_u32(&in);
		const char *name = op_take(&in, (name_size + 3) / 4 * 4);
		const void *value = op_take(&in, (value_size + 3) / 4 * 4);

		if (!in.failed && type == NT_GNU_BUILD_ID && name_size == 4 && value_size &&
		    !memcmp(name, "GNU", 4))
			return op_hex(value, value_size);
	}
	return NULL;
}

bool op_image_address(const struct op_image *image, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		if (offset - image->segments[i].offset < image->segments[i].size) {
			*address = offset - image->segments[i].offset + image->segments[i].address;
			return true;
		}
	}
	return false;
}

bool op_image_offset(const struct op_image *image, uint64_t address, uint64_t *offset)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		if (address - image->segments[i].address < image->segments[i].size) {
			*offset = address - image->segments[i].address + image->segments[i].offset;
			return true;
		}
	}
	return false;
}
