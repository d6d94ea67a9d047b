/* Turns script frames into images and offsets, like those of any other code. */
#pragma once

#include "daemon/language/language.h"
#include "daemon/language/script_files.h"

/* The images of all processes. Those that run the same file share one. */
struct opd_scripts;

struct opd_scripts *opd_scripts_new(void);
void opd_scripts_free(struct opd_scripts *scripts);

/* Drops the images that nothing else refers to. Returns about how many bytes the others take. */
size_t opd_scripts_sweep(struct opd_scripts *scripts);

/* Lets go of all images. One that is in use would otherwise gather new functions without end. */
void opd_scripts_forget(struct opd_scripts *scripts);

/* Returns the marker for samples whose script frames cannot be read, because of @problem. */
struct opd_image *opd_scripts_marker(struct opd_scripts *scripts, const char *problem);

/* The scripts of one process. Set the first three fields. */
struct opd_script_user {
	const char *language;
	uint64_t began; /* A file that has changed since may not be the one that it runs. */
	struct opd_script_home home;

	GHashTable *images;	/* By the names that its machine gives. */
	struct opd_image *last; /* Most callers are in their callee's file. */
};

/* Lets go of the images of @user, which stays usable. */
void opd_script_user_forget(struct opd_script_user *user);

/* Locates a @frame of the thread @tid. The image lives until the next sweep, unless referenced. */
struct opd_location opd_scripts_locate(struct opd_scripts *scripts, struct opd_script_user *user,
				       uint32_t tid, const struct opd_script_frame *frame);

/* Opens the source of the script @image, or returns -1 if that is gone or has changed. */
int opd_reopen_script(const struct opd_image *image);
