/* The formats of opexport, as a table. Each holds the whole stacks of one event or measure. */
#pragma once

#include <stdio.h>

#include "libpp/view/needs.h"

struct pp_export_format {
	const char *name;
	unsigned labels; /* The enum pp_label bits that it writes, and so its rows must keep. */
	bool inlines;	 /* It has inlined functions even if the user did not ask for them. */
	enum pp_interpreter interpreter;
	bool is_binary; /* It must not go to a terminal. */

	/* Fails if @calls have nothing that the format can hold. May be NULL. */
	bool (*check)(const struct pp_calls *calls, GError **error);
	void (*write)(FILE *out, const struct pp_calls *calls);
};

/* All formats. The first is the usual one, and the last has no name. */
extern const struct pp_export_format pp_export_formats[];

/* Returns the format that @text names. An error calls it the value of @what. */
const struct pp_export_format *pp_parse_export_format(const char *text, const char *what,
						      GError **error);

struct pp_needs pp_export_needs(const struct pp_export_format *format);

/* Returns the calls of @rows for @format to write. Fails if the format cannot hold them. */
struct pp_calls *pp_export_resolve(const struct pp_export_format *format,
				   const struct pp_rows *rows,
				   const struct pp_calls_options *options, GError **error);
