/*
 * Each source file is an image. An offset in it is made from what the frame says and from nothing
 * else, so it means the same in every process, sample file and host, and no table has to outlive a
 * process:
 *
 *     | 0 | 39 bits of a hash of the function's name and first line | 24 bits: the line plus 1 |
 *
 * The image remembers the names of its functions, for the series to store with their first frames.
 * Frames without a file, and those in doubt, are in an image with the name of the language.
 *
 * At a process's first frame in a file, that file is sought. Its stamp tells the versions of a
 * source apart, until the examiner has hashed it.
 */

#include "daemon/language/scripts.h"

#include <inttypes.h>
#include <xxhash.h>

#include "daemon/tasks/file_search.h"
#include "libop/elf/identity.h"
#include "libop/files.h"

/* About what an image, a process's hold on it and a function take besides their names. */
#define IMAGE_BYTES (sizeof(struct opd_image) + 512)
#define REFERENCE_BYTES 32
#define FUNCTION_BYTES 64
#define LONGEST_LABEL 64
#define LARGEST_SOURCE (64 << 20)
/* /proc gives the start of a process in ticks. */
#define START_ERROR_NS (10 * OP_MILLISECOND)

struct opd_scripts {
	GHashTable *images; /* By their stamp, problem and path, as text. */
};

struct opd_scripts *opd_scripts_new(void)
{
	struct opd_scripts *scripts = g_new(struct opd_scripts, 1);

	scripts->images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						(GDestroyNotify)opd_image_unref);
	return scripts;
}

void opd_scripts_free(struct opd_scripts *scripts)
{
	g_hash_table_unref(scripts->images);
	g_free(scripts);
}

size_t opd_scripts_sweep(struct opd_scripts *scripts)
{
	GHashTableIter each;
	struct opd_image *image;
	size_t bytes = 0;

	for (g_hash_table_iter_init(&each, scripts->images);
	     g_hash_table_iter_next(&each, NULL, (void **)&image);) {
		if (image->references == 1)
			g_hash_table_iter_remove(&each);
		else
			bytes += IMAGE_BYTES + 3 * strlen(image->path) + image->script.name_bytes +
				 (size_t)image->references * REFERENCE_BYTES;
	}
	return bytes;
}

void opd_scripts_forget(struct opd_scripts *scripts)
{
	g_hash_table_remove_all(scripts->images);
}

/* Returns the image with the kind, path, stamp and problem of @model, which is made if it is new.
 */
static struct opd_image *share(struct opd_scripts *scripts, const struct op_image *model)
{
	g_autofree char *key =
		g_strdup_printf("%" PRIu64 " %" PRIx64 " %s\n%s", model->kind, model->stamp,
				model->problem ? model->problem : "", model->path);
	struct opd_image *image = g_hash_table_lookup(scripts->images, key);

	if (image)
		return image;
	image = opd_image_new((enum op_image_kind)model->kind, model->path);
	image->description = *model;
	image->problem = g_strdup(model->problem);
	opd_image_describe(image);
	if (model->kind == OP_IMAGE_SCRIPT)
		image->script.functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_hash_table_insert(scripts->images, g_steal_pointer(&key), image);
	return image;
}

struct opd_image *opd_scripts_marker(struct opd_scripts *scripts, const char *problem)
{
	return share(scripts, &(struct op_image){ .kind = OP_IMAGE_PLACEHOLDER,
						  .path = OP_PLACEHOLDER_UNREAD,
						  .problem = problem });
}

void opd_script_user_forget(struct opd_script_user *user)
{
	g_clear_pointer(&user->images, g_hash_table_unref);
	user->last = NULL;
}

/* Returns the image of the file at @path as the source @name, or NULL if there is no such file. */
static struct opd_image *try_source(struct opd_scripts *scripts, const struct opd_script_user *user,
				    uint32_t root, const char *path, const char *name)
{
	OP_AUTO_FD fd = opd_open_script(root, path, &user->home);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) || !status.st_size ||
	    status.st_size > LARGEST_SOURCE)
		return NULL;

	bool is_newer = opd_is_after_mapping(status.st_ctim, user->began + START_ERROR_NS);
	struct opd_image *image = share(
		scripts, &(struct op_image){ .kind = OP_IMAGE_SCRIPT,
					     .path = name,
					     .size = (uint64_t)status.st_size,
					     .modified = op_nanoseconds(status.st_mtim),
					     .stamp = op_file_stamp(&status),
					     .problem = is_newer ? OP_SCRIPT_IS_NEWER : NULL });

	if (!image->script.source) {
		image->script.source = g_strdup(path);
		image->opened = status;
		image->is_distributed = opd_image_lies_in_distribution(image);
	}
	return image;
}

static struct opd_image *find_image(struct opd_scripts *scripts, const struct opd_script_user *user,
				    uint32_t root, const char *name)
{
	g_autoptr(GPtrArray) paths = opd_list_script_paths(&user->home, name);
	struct opd_image *image = NULL;

	for (guint i = 0; !image && op_script_has_source(name) && i < paths->len; i++)
		image = try_source(scripts, user, root, paths->pdata[i], name);
	return image ? image
		     : share(scripts, &(struct op_image){ .kind = OP_IMAGE_SCRIPT, .path = name });
}

static struct opd_image *image_for(struct opd_scripts *scripts, struct opd_script_user *user,
				   uint32_t tid, const char *name)
{
	uint32_t root = user->home.has_own_root ? tid : 0;

	if (!user->images)
		user->images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
						     (GDestroyNotify)opd_image_unref);
	if (!user->last || !g_str_equal(user->last->path, name))
		user->last = g_hash_table_lookup(user->images, name);
	if (!user->last) {
		user->last = opd_image_ref(find_image(scripts, user, root, name));
		g_hash_table_insert(user->images, user->last->path, user->last);
	}
	user->last->script.root = root;
	return user->last;
}

struct opd_location opd_scripts_locate(struct opd_scripts *scripts, struct opd_script_user *user,
				       uint32_t tid, const struct opd_script_frame *frame)
{
	char unknown[LONGEST_LABEL], no_file[LONGEST_LABEL];
	const struct opd_script_frame doubt = { .function = unknown };

	if (!frame->function) {
		g_snprintf(unknown, sizeof(unknown), "[unknown %s function]", user->language);
		frame = &doubt;
	}
	if (!frame->file)
		g_snprintf(no_file, sizeof(no_file), "[%s]", user->language);

	struct opd_image *image =
		image_for(scripts, user, tid, frame->file ? frame->file : no_file);
	size_t length = strlen(frame->function);
	uint64_t hash = XXH3_64bits_withSeed(frame->function, length, frame->first_line);
	uint64_t start = hash >> 1 & ~(OP_SCRIPT_FUNCTION_SIZE - 1);

	if (!g_hash_table_contains(image->script.functions, GSIZE_TO_POINTER(start))) {
		struct opd_script_function *function = g_malloc(sizeof(*function) + length + 1);

		function->first_line = frame->first_line;
		memcpy(function->name, frame->function, length + 1);
		g_hash_table_insert(image->script.functions, GSIZE_TO_POINTER(start), function);
		image->script.name_bytes += FUNCTION_BYTES + length;
	}
	return (struct opd_location){
		.image = image,
		.offset = start + 1 + (frame->line < OP_SCRIPT_FUNCTION_SIZE - 1 ? frame->line : 0),
	};
}

int opd_reopen_script(const struct opd_image *image)
{
	OP_AUTO_FD fd = opd_open_script(image->script.root, image->script.source, NULL);
	struct stat status;

	return fd >= 0 && !fstat(fd, &status) && op_file_stamp(&status) == image->description.stamp
		       ? g_steal_fd(&fd)
		       : -1;
}
