/*
 * Without a name to go by, every file of some folders is opened: first those that the user named,
 * then the profile's and the working directory, and last the system's. The search ends with the
 * first folder after which nothing is missing.
 */

#include "daemon/import/memprof/search.h"

#include <fcntl.h>
#include <stdlib.h>

#include "libop/files.h"

static const char *const system_folders[] = {
	"/usr/lib/x86_64-linux-gnu",
	"/usr/lib/aarch64-linux-gnu",
	"/usr/lib64",
	"/usr/lib",
	"/usr/local/lib",
	"/usr/local/bin",
	"/usr/bin",
};

struct search {
	const struct opd_import_origin *origin;
	GHashTable *images;
	guint missing;
};

static bool has_lines(const struct op_elf *elf)
{
	return op_elf_section(elf, ".debug_line", NULL);
}

/* A debug file and a stripped copy have the build id too. The first has no code, and is no use. */
static void try_file(struct search *search, const char *path)
{
	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, path, NULL);
	OP_AUTO(op_elf) elf = fd >= 0 && op_has_elf_magic(fd)
				      ? op_elf_adopt(g_steal_fd(&fd), path, OP_ELF_READ, NULL)
				      : NULL;
	void *found = NULL;

	if (!elf || !elf->build_id ||
	    !g_hash_table_lookup_extended(search->images, elf->build_id, NULL, &found) ||
	    (elf->section_count && !op_elf_section(elf, ".text", NULL)) ||
	    (found && (has_lines(((struct opd_image *)found)->elf) || !has_lines(elf))))
		return;

	g_autofree char *real = realpath(path, NULL);
	struct opd_image *image = opd_image_new(OP_IMAGE_FILE, real ? real : path);

	search->missing -= !found;
	g_hash_table_insert(search->images, g_strdup(elf->build_id), image);
	opd_image_set_file(image, g_steal_pointer(&elf));
	image->root = g_strdup(search->origin->root);
	image->folders = search->origin->folders;
}

/* @place may also be the file itself. */
static void try_place(struct search *search, const char *place)
{
	if (!search->missing)
		return;

	g_autoptr(GPtrArray) names = op_list_directory(AT_FDCWD, place, NULL);

	if (!names)
		try_file(search, place);
	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *path = g_build_filename(place, names->pdata[i], NULL);

		try_file(search, path);
	}
}

static void try_system(struct search *search, const char *root)
{
	for (size_t i = 0; root && i < G_N_ELEMENTS(system_folders); i++) {
		g_autofree char *folder = g_build_filename(root, system_folders[i], NULL);

		try_place(search, folder);
	}
}

void opd_search_build_ids(const struct opd_job *job, GHashTable *images)
{
	const struct opd_import_origin *origin = &job->options->origin;
	struct search search = { .origin = origin,
				 .images = images,
				 .missing = g_hash_table_size(images) };

	for (const char *const *folder = origin->folders; folder && *folder; folder++)
		try_place(&search, *folder);
	if (job->options->searches_only_folders)
		return;
	if (job->options->input_folder)
		try_place(&search, job->options->input_folder);
	try_place(&search, ".");
	try_system(&search, origin->root);
	try_system(&search, "/");
}
