#include "libpp/output/export/needed_files.h"

#include <fcntl.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/store/kept.h"
#include "libpp/image/source_file.h"

struct split_use {
	const struct pp_image *image;
	const struct pp_split_file *split;
};

/* The state for one image. */
struct lister {
	GPtrArray *files;
	struct op_pairs sources; /* (name, image) for each source file that has been looked for. */
	struct op_pairs splits;	 /* (file, 0) for each .dwo file or package that is in use. */
	GArray *split_uses;	 /* A struct split_use for each of those. */
	GArray *chain;		 /* Room for the inline chain of an address. */
};

static void free_needed(void *pointer)
{
	struct pp_needed_file *file = pointer;

	g_free(file->path);
	g_free(file->kept_name);
	g_free(file);
}

/* Lists @path, to be kept under the name of @image with @suffix. A NULL @path is passed over. */
static void add_needed(GPtrArray *files, const struct pp_image *image, const char *path,
		       const struct stat *status, const char *suffix, uint64_t changed)
{
	char *kept_name = path ? op_kept_name(&image->entry->image, suffix) : NULL;

	if (!kept_name)
		return;

	struct pp_needed_file file = { .path = g_strdup(path),
				       .status = *status,
				       .kept_name = kept_name,
				       .changed = changed };

	g_ptr_array_add(files, g_memdup2(&file, sizeof(file)));
}

static void add_elf(GPtrArray *files, const struct pp_image *image, const struct op_elf *file,
		    const char *suffix)
{
	if (file)
		add_needed(files, image, file->path, &file->opened, suffix, 0);
}

static void add_names(GPtrArray *files, const struct pp_image *image)
{
	g_autofree char *path =
		op_kept_path(image->search->store, &image->entry->image, OP_KEPT_NAMES_SUFFIX);
	OP_AUTO_FD fd = path ? pp_search_open(image->search, path, PP_FILE_SOURCE, NULL) : -1;
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status))
		add_needed(files, image, path, &status, OP_KEPT_NAMES_SUFFIX, 0);
}

static void add_binaries(GPtrArray *files, struct pp_image *image)
{
	pp_image_open(image);
	add_elf(files, image, image->file, "");
	add_elf(files, image, image->debug, OP_KEPT_DEBUG_SUFFIX);
	add_names(files, image);
}

static void add_source(GPtrArray *files, const struct pp_image *image, const char *name)
{
	OP_AUTO(pp_source_file) source = pp_source_file_open(image, name);
	g_autofree char *suffix = pp_kept_source_suffix(image, name, source->has_changed);

	add_needed(files, image, source->path, &source->status, suffix, source->changed);
}

/* Generated code is kept in the sample files. */
static bool is_kept(const struct pp_image *image)
{
	g_autofree char *path = op_kept_path(image->search->store, &image->entry->image, "");

	return image->entry->codes->len || (path && op_exists(AT_FDCWD, path));
}

static void note_split_file(struct lister *lister, struct pp_image *image, uint64_t address)
{
	const struct pp_split_file *split = pp_image_split_file(image, address);
	uint32_t known = lister->splits.count;

	if (split && op_pairs_intern(&lister->splits, (uintptr_t)split, 0) > known)
		g_array_append_val(lister->split_uses,
				   ((struct split_use){ .image = image, .split = split }));
}

/*
 * A package may prove outdated only at a later unit. Its copy would have lost the age that shows
 * that, so it is left out.
 */
static void add_split_files(struct lister *lister)
{
	for (guint i = 0; i < lister->split_uses->len; i++) {
		struct split_use use = g_array_index(lister->split_uses, struct split_use, i);

		if (!use.split->is_outdated)
			add_elf(lister->files, use.image, use.split->file, use.split->kept_suffix);
	}
}

/* Reports show the file of each function at @address, and the one that its symbol starts in. */
static void add_sources(struct lister *lister, struct pp_image *image, uint64_t address)
{
	const struct op_symbol *symbol = pp_image_whole_symbol(image, address);
	struct pp_source start = pp_image_start(image, symbol ? symbol->address : address);

	pp_image_chain(image, address, lister->chain);
	g_array_append_val(lister->chain, start);
	for (guint i = 0; i < lister->chain->len; i++) {
		const char *name = g_array_index(lister->chain, struct pp_source, i).file;
		uint32_t known = lister->sources.count;

		if (name &&
		    op_pairs_intern(&lister->sources, (uintptr_t)name, (uintptr_t)image) > known)
			add_source(lister->files, image, name);
	}
}

/* Lists the files of @image, which was sampled at @offsets. */
static void add_image(GPtrArray *files, struct pp_image *image, const GArray *offsets,
		      struct pp_file_choice choice)
{
	g_autoptr(GArray) chain = OP_SLOTS_NEW(struct pp_source);
	g_autoptr(GArray) split_uses = OP_SLOTS_NEW(struct split_use);
	struct lister lister = { .files = files, .split_uses = split_uses, .chain = chain };

	if (choice.binaries)
		add_binaries(files, image);
	add_elf(files, image, pp_image_shared_file(image), OP_KEPT_SHARED_SUFFIX);
	for (guint i = 0; i < offsets->len; i++) {
		uint64_t address = pp_image_address(image, g_array_index(offsets, uint64_t, i));

		note_split_file(&lister, image, address);
		if (choice.sources)
			add_sources(&lister, image, address);
	}
	add_split_files(&lister);
	op_pairs_clear(&lister.sources);
	op_pairs_clear(&lister.splits);
}

static void free_offsets(void *pointer)
{
	g_clear_pointer((GArray **)pointer, g_array_unref);
}

/* Returns a GArray of the offsets of its frames, or NULL, for each image id. */
static GArray *offsets_by_image(const struct op_tables *tables, const bool *is_sampled)
{
	GArray *images = OP_SLOTS_NEW(GArray *);

	g_array_set_clear_func(images, free_offsets);
	for (uint32_t frame = 1; frame <= tables->frames.count; frame++) {
		if (is_sampled && !is_sampled[frame])
			continue;

		struct op_frame where = op_frame_at(tables, frame);
		uint64_t offset =
			op_follow_alias(tables, where.image, where.offset - where.is_return);
		GArray **offsets = &OP_SLOT(images, GArray *, where.image);

		if (!*offsets)
			*offsets = OP_SLOTS_NEW(uint64_t);
		g_array_append_val(*offsets, offset);
	}
	return images;
}

GPtrArray *pp_list_needed_files(const struct pp_profile *profile, const bool *is_sampled,
				struct pp_file_choice choice)
{
	g_autoptr(GArray) images = offsets_by_image(profile->tables, is_sampled);
	GPtrArray *files = g_ptr_array_new_with_free_func(free_needed);

	for (uint32_t id = 1; id < images->len; id++) {
		const GArray *offsets = g_array_index(images, GArray *, id);

		if (!offsets)
			continue;

		/* The profile's own images would keep their debug data in memory, all at once. */
		struct pp_image *image =
			pp_image_new(op_image_at(profile->tables, id), &profile->search);

		if (!choice.only_kept || is_kept(image))
			add_image(files, image, offsets, choice);
		pp_image_free(image);
	}
	return files;
}

/* The copy of a source keeps its time, which source_file.c needs for an image without a stamp. */
static bool keep_file(struct op_store *store, const struct pp_needed_file *file, GError **error)
{
	OP_AUTO_FD from = op_open_regular(AT_FDCWD, file->path, error);
	OP_AUTO_FD copy = from < 0 ? -1 : op_kept_start_copy(store, from, error);
	struct timespec changed = { .tv_sec = (time_t)(file->changed / OP_SECOND),
				    .tv_nsec = (long)(file->changed % OP_SECOND) };

	if (copy >= 0 && file->changed)
		op_kept_date_copy(store, changed);
	if (copy >= 0 && op_has_changed(from, &file->status)) {
		op_kept_finish_copy(store, NULL, NULL);
		op_fail(error, OP_ERROR_BUSY, "it changed while it was being copied; try again");
	} else if (copy >= 0 && op_kept_finish_copy(store, file->kept_name, error)) {
		return true;
	}
	g_prefix_error(error, "%s: ", file->path);
	return false;
}

bool pp_keep_files(struct op_store *store, const GPtrArray *files, GError **error)
{
	OP_EACH(struct pp_needed_file, file, files) {
		if (!op_exists(store->images, file->kept_name) && !keep_file(store, file, error))
			return false;
	}
	return true;
}
