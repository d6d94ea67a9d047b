#include "libpp/image/locate.h"

#include <unistd.h>

#include "libop/elf/debug_file.h"
#include "libop/store/kept.h"

/* The path of a kept file that exists, or NULL. */
static char *find_kept(const struct op_image *image, const char *suffix,
		       const struct pp_search *search)
{
	OP_EACH(char, store, search->stores) {
		g_autofree char *path = op_kept_path(store, image, suffix);

		if (path && !access(path, F_OK))
			return g_steal_pointer(&path);
	}
	return NULL;
}

static GPtrArray *list_candidates(const struct op_image *image, const struct pp_search *search)
{
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	char *kept = find_kept(image, "", search);

	if (kept)
		g_ptr_array_add(paths, kept);
	if (image->kind == OP_IMAGE_FILE)
		g_ptr_array_add(paths, g_strdup(image->path));
	if (image->kind == OP_IMAGE_KERNEL && search->vmlinux)
		g_ptr_array_add(paths, g_strdup(search->vmlinux));
	return paths;
}

struct op_elf *pp_locate_file(const struct op_image *image, const struct pp_search *search)
{
	g_autoptr(GPtrArray) paths = list_candidates(image, search);
	g_autoptr(GError) telling = NULL;

	OP_EACH(char, path, paths) {
		g_autoptr(GError) error = NULL;
		OP_AUTO(op_elf) file = op_elf_open(path, OP_ELF_MAP, &error);

		if (file && op_elf_check_identity(file, image, &error))
			return g_steal_pointer(&file);
		if (!telling || telling->code == OP_ERROR_NOT_FOUND) {
			g_clear_error(&telling);
			telling = g_steal_pointer(&error);
		}
	}
	if (image->problem)
		g_ptr_array_add(search->notes, g_strdup_printf("no symbols for %s: %s", image->path,
							       image->problem));
	else if (telling && image->kind == OP_IMAGE_KERNEL)
		g_ptr_array_add(search->notes,
				g_strdup_printf("the vmlinux is not used: %s", telling->message));
	else if (telling)
		g_ptr_array_add(
			search->notes,
			g_strdup_printf("no symbols for %s: %s, and the session has no copy; "
					"operf --keep-images=all keeps one",
					image->path, telling->message));
	return NULL;
}

struct op_elf *pp_locate_debug_file(const struct op_image *image, const struct op_elf *file,
				    const struct pp_search *search)
{
	g_autofree char *kept = find_kept(image, OP_KEPT_DEBUG_SUFFIX, search);
	struct op_debug_search places = { .path = image->path, .kept = kept, .access = OP_ELF_MAP };
	g_autoptr(GError) refusal = NULL;
	struct op_elf *debug = op_find_debug_file(file, &places, &refusal);

	if (refusal)
		g_ptr_array_add(search->notes, g_strdup(refusal->message));
	return debug;
}
