/* Where and how an annotation is written. Its writer and its margin both read this. */
#pragma once

#include <stdio.h>

#include "libpp/view/listing.h"

/* So many source files that are not found get a note each. The costliest come first. */
#define PP_MOST_MISSING_FILES 5
#define PP_ALL_CONTEXT UINT64_MAX

struct pp_annotation_style {
	bool colour;	  /* Hot lines are coloured. */
	uint64_t context; /* How many lines to show around the hot ones, or PP_ALL_CONTEXT. */

	/* The rest is for assembly. */
	bool arrows;	  /* Jumps are drawn. */
	bool with_source; /* Source lines stand above their instructions. */
	bool with_bytes;  /* Each instruction has its encoding. */
	bool with_places; /* Each instruction has its file, line and inline chain. */
};

struct pp_annotation {
	FILE *out;
	const struct pp_symbols *symbols; /* They have details and lines. */
	struct pp_annotation_style style;

	/* What the assembly has shown last, so that a heading is written only where it changes. */
	const struct pp_image *image;
	const char *section;
	GHashTable *sources;	/* The source files of @image that have been shown, by name. */
	unsigned missing_files; /* The source files that were not found. */
};
