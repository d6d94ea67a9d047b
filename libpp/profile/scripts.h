/* Prepares freshly read rows that have script frames, such as Python's or Java's. */
#pragma once

#include "libpp/profile/rows.h"

/* Returns the stack that reports show for @stack, as the request of @profile wants it. */
uint32_t pp_shown_stack(struct pp_profile *profile, uint32_t stack);

/* Returns the image under which a specification selects a sample that is stored with @stack. */
const struct op_image *pp_selected_image(const struct pp_request *request,
					 const struct op_tables *tables, uint32_t stack);

/* Whether @image is neither the program @application nor a script. */
static inline bool pp_is_dependent(const struct op_image *image, const char *application)
{
	return image->path != application && image->kind != OP_IMAGE_SCRIPT;
}

/* Adds a note for each application of @items, whose stacks are as stored, that could not be read.
 */
void pp_note_unread_scripts(struct pp_profile *profile, const GArray *items);

/* Sets the short path of each script of @profile. More scripts can make it longer. */
void pp_shorten_script_paths(struct pp_profile *profile);

/* Returns the end of @path by which reports name the file. @profile may be NULL. */
const char *pp_short_path(const struct pp_profile *profile, const char *path);

/* Whether the function @name of @image stands for script frames that could not be read in time. */
static inline bool pp_is_unknown_script(const struct pp_image *image, const char *name)
{
	return pp_image_is_script(image) && *image->path == '[' &&
	       g_str_has_prefix(name, "[unknown ");
}

/* Whether @profile has images of scripts, or markers of those that could not be read. */
bool pp_profile_has_scripts(const struct pp_profile *profile);
