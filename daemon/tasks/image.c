/* The life of an image in the recorder: its references, its open file and its description. */

#include "daemon/tasks/image.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/tasks/descriptors.h"
#include "daemon/unwind/rules.h"
#include "libop/elf/identity.h"
#include "libop/files.h"
#include "libop/privilege/access.h"

struct symbol {
	uint64_t offset, size;
	const char *name;
};

static atomic_uint_least64_t last_serial;

struct opd_image *opd_image_new(enum op_image_kind kind, const char *path)
{
	struct opd_image *image = g_new0(struct opd_image, 1);

	image->references = 1;
	image->serial = ++last_serial;
	image->description.kind = kind;
	image->path = g_strdup(path);
	return image;
}

struct opd_image *opd_image_ref(struct opd_image *image)
{
	image->references++;
	return image;
}

void opd_image_unref(struct opd_image *image)
{
	if (--image->references)
		return;
	if (image->vm.file)
		image->vm.free_file(image->vm.file);
	g_clear_pointer(&image->script.functions, g_hash_table_unref);
	g_free(image->script.source);
	g_clear_pointer(&image->rules, opd_rules_free);
	g_clear_pointer(&image->elf, op_elf_close);
	g_clear_pointer(&image->symbols, g_array_unref);
	g_clear_pointer(&image->frame_ranges, g_array_unref);
	g_clear_pointer(&image->names, g_string_chunk_free);
	g_clear_pointer(&image->findings, opd_findings_unref);
	g_free(image->member.container_path);
	g_free(image->root);
	g_free(image->path);
	g_free(image->build_id);
	g_free(image->problem);
	g_free(image);
}

bool opd_image_lies_in_distribution(const struct opd_image *image)
{
	struct stat here;

	return op_is_distribution_path(image->path) && !op_stat(image->path, &here) &&
	       here.st_ino == image->opened.st_ino && here.st_dev == image->opened.st_dev;
}

void opd_image_set_file(struct opd_image *image, struct op_elf *elf)
{
	image->elf = elf;
	fstat(elf->fd, &image->opened);
	op_elf_describe(elf, &image->description);
	image->is_distributed = opd_image_lies_in_distribution(image);
	image->description.stamp = op_file_stamp(&image->opened);
}

void opd_image_let_go(struct opd_image *image)
{
	opd_vacate(image->elf->fd);
	image->is_let_go = true;
	if (image->findings)
		image->findings->deadline = op_now() + OPD_PIN_GRACE;
}

void opd_image_take_back(struct opd_image *image, int fd)
{
	image->is_let_go = dup3(fd, image->elf->fd, O_CLOEXEC) < 0;
	if (!image->findings)
		return;
	image->findings->deadline = 0;
	/* Its next sample then offers it to the examiner again. */
	if (image->findings->is_put_off)
		image->serial = ++last_serial;
}

bool opd_image_was_overwritten(const struct opd_image *image)
{
	return image->elf && !image->is_let_go && op_has_changed(image->elf->fd, &image->opened);
}

const struct op_image *opd_image_describe(struct opd_image *image)
{
	struct op_image *description = &image->description;

	if (image->is_described)
		return description;
	image->is_described = true;
	description->path = image->path;
	if (!image->elf)
		description->build_id = image->build_id;
	description->problem = image->problem;
	return description;
}

void opd_image_add_symbol(struct opd_image *image, uint64_t offset, uint64_t size, const char *name)
{
	if (!image->symbols)
		image->symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));
	if (!image->names)
		image->names = g_string_chunk_new(256);

	struct symbol symbol = {
		.offset = offset,
		.size = size,
		.name = g_string_chunk_insert(image->names, name),
	};

	g_array_insert_val(image->symbols,
			   (guint)op_upper_bound(image->symbols->data, image->symbols->len,
						 sizeof(symbol), offset),
			   symbol);
}

const struct opd_script_function *opd_image_script_function(const struct opd_image *image,
							    uint64_t offset)
{
	void *start = GSIZE_TO_POINTER(offset - offset % OP_SCRIPT_FUNCTION_SIZE);

	return image->script.functions ? g_hash_table_lookup(image->script.functions, start) : NULL;
}

bool opd_image_find_symbol(const struct opd_image *image, uint64_t offset,
			   struct op_stored_symbol *symbol)
{
	const GArray *symbols = image->symbols;
	size_t count =
		symbols ? op_upper_bound(symbols->data, symbols->len, sizeof(struct symbol), offset)
			: 0;

	if (!count)
		return false;

	const struct symbol *nearest = &g_array_index(symbols, struct symbol, count - 1);

	*symbol = (struct op_stored_symbol){ .offset = nearest->offset,
					     .size = nearest->size,
					     .name = nearest->name };
	return offset - symbol->offset < symbol->size;
}
