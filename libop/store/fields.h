/* Headers, images and contexts as lists of tagged fields, which later versions can add to. */
#pragma once

#include "libop/bytes.h"
#include "libop/store/schema.h"

void op_put_header(GByteArray *out, const struct op_header *header);
void op_put_image(GByteArray *out, const struct op_image *image);
void op_put_context(GByteArray *out, const struct op_context *context);

/* Each of the three decoders leaves the text of its result pointing into the bytes of @in. */
void op_take_header(struct op_cursor *in, struct op_header *header);
void op_take_image(struct op_cursor *in, struct op_image *image);
void op_take_context(struct op_cursor *in, struct op_context *context);

/*
 * Each of the next three replaces all text in its argument by copies in @strings.
 * Every header that is written or read passes here, and loses the secrets in its command.
 */
void op_header_own_text(struct op_header *header, GStringChunk *strings);
void op_image_own_text(struct op_image *image, GStringChunk *strings);
void op_context_own_text(struct op_context *context, GStringChunk *strings);

/* An entry of a block of processes. The decoded text points into @in. */
void op_put_process(GByteArray *out, const struct op_process *process);
void op_take_process(struct op_cursor *in, struct op_process *process);

/* Returns the service of a context that names none. The result may point into @application. */
const char *op_service_of_application(const char *application);

/* An entry of a block of hashes, after its image's id. @image must have a hash. */
void op_put_hashes(GByteArray *out, const struct op_image *image);
void op_take_hashes(struct op_cursor *in, struct op_hashes *hashes);

/* Makes the hashes of @image point into @hashes. */
void op_image_set_hashes(struct op_image *image, const struct op_hashes *hashes);

/* An entry of a block of functions, after its image's id. The decoded text points into @in. */
void op_put_function(GByteArray *out, const struct op_stored_symbol *symbol);
void op_take_function(struct op_cursor *in, struct op_stored_symbol *symbol);

/* Points the text of @symbol at copies in @strings. */
void op_keep_function_text(struct op_stored_symbol *symbol, GStringChunk *strings);

/* Returns the index of the column @name, or -1. */
int op_header_find_column(const struct op_header *header, const char *name);

/* The service of the idle task, where the recorder can tell that task from others. */
#define OP_IDLE_SERVICE "[idle]"
