/* A function of one profile, as calls.h finds it. */
#pragma once

#include "libpp/image/image.h"

#define PP_NO_SYMBOLS "(no symbols)"

/*
 * A symbol with its parts, such as f.cold, or all the code that was inlined from one function of
 * the source, or all the code of an image that has no name.
 */
struct pp_function {
	struct pp_image *image;
	const struct op_symbol *symbol; /* NULL if it is inlined, or stands for all unnamed code. */
	const char *linker_name;
	struct pp_name_hint hint;
	char *name;		/* The text that reports show, as ambiguous_names.h makes it. */
	const char *file;	/* The source file of a static or inlined function, or NULL. */
	uint64_t address, size; /* Those of @symbol, without its parts. */
	uint32_t id;
	bool is_inlined;

	/* These are from the declaration of an inlined function. One of a script has the line. */
	bool is_local, has_named_types;
	unsigned line, column;
};

/* Returns the function that @symbol of @image stands for. It has no id and no name yet. */
static inline struct pp_function pp_function_of_symbol(struct pp_image *image,
						       const struct op_symbol *symbol)
{
	bool is_script = pp_image_is_script(image);

	return (struct pp_function){
		.image = image,
		.symbol = symbol,
		.linker_name = symbol->name,
		.hint = is_script ? (struct pp_name_hint){ .language = OP_LANGUAGE_SCRIPT }
				  : pp_hint_of(symbol),
		.line = is_script ? pp_image_line(image, symbol->address).line : 0,
		.file = symbol->file,
		.address = symbol->address,
		.size = symbol->size,
	};
}

/* What text reports put after the name of @function. */
static inline const char *pp_function_suffix(const struct pp_function *function)
{
	return function->is_inlined ? " [inlined]" : "";
}
