/* Images and contexts are interned by their encoded bytes, so a new field needs no change here. */

#include "libop/store/tables.h"

#include "libop/store/fields.h"

#include "libop/store/fields.h"

/* Added to a 32-bit image id in @symbols, this gives code a key apart from that of its symbol. */
#define CODE_KEY (UINT64_C(1) << 32)

static void free_image_entry(void *pointer)
{
	struct op_image_entry *entry = pointer;

	if (!entry)
		return;
	g_array_unref(entry->symbols);
	g_ptr_array_unref(entry->codes);
	g_array_unref(entry->places);
	op_pairs_clear(&entry->place_ids);
	g_free(entry);
}

static GHashTable *new_id_table(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

struct op_tables *op_tables_new(void)
{
	struct op_tables *tables = g_new0(struct op_tables, 1);

	tables->images = g_ptr_array_new_with_free_func(free_image_entry);
	tables->contexts = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_add(tables->images, NULL);
	g_ptr_array_add(tables->contexts, NULL);
	tables->image_ids = new_id_table();
	tables->context_ids = new_id_table();
	tables->strings = g_string_chunk_new(4096);
	tables->alias_targets = OP_SLOTS_NEW(uint64_t);
	tables->scratch = g_byte_array_new();
	return tables;
}

void op_tables_free(struct op_tables *tables)
{
	g_ptr_array_unref(tables->images);
	g_ptr_array_unref(tables->contexts);
	op_pairs_clear(&tables->frames);
	op_pairs_clear(&tables->stacks);
	op_pairs_clear(&tables->symbols);
	op_pairs_clear(&tables->aliases);
	g_array_unref(tables->alias_targets);
	g_hash_table_unref(tables->image_ids);
	g_hash_table_unref(tables->context_ids);
	g_string_chunk_free(tables->strings);
	g_byte_array_unref(tables->scratch);
	g_free(tables);
}

/* Returns the id of the record that is encoded in @scratch. A new record gets the id @next. */
static uint32_t intern_encoded(GHashTable *ids, GByteArray *scratch, uint32_t next)
{
	g_autoptr(GBytes) key = g_bytes_new(scratch->data, scratch->len);
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, key));

	g_byte_array_set_size(scratch, 0);
	if (id)
		return id;
	g_hash_table_insert(ids, g_bytes_ref(key), GUINT_TO_POINTER(next));
	return next;
}

/* Returns the id of the images that are the same as @image. The first gets the id @next. */
static uint32_t intern_identity(struct op_tables *tables, const struct op_image *image,
				uint32_t next)
{
	struct op_image identity = *image;

	identity.modified = identity.is_interpreter = 0;
	if (identity.hash)
		identity.stamp = 0;
	op_put_image(tables->scratch, &identity);
	return intern_encoded(tables->image_ids, tables->scratch, next);
}

void op_add_hashes(struct op_tables *tables, uint32_t id, const struct op_hashes *hashes)
{
	struct op_image *image = &op_image_at(tables, id)->image;

	if (!op_image_awaits_hash(image))
		return;
	op_image_set_hashes(image, hashes);
	op_image_own_text(image, tables->strings);
	intern_identity(tables, image, id);
}

/*
 * A recorder that was killed may have left an image without its hashes. That is the same file as
 * any hashed image with its stamp, whichever of the two is read first.
 */
static uint32_t intern_hashed(struct op_tables *tables, const struct op_image *image)
{
	struct op_image unhashed = *image;

	unhashed.hash = unhashed.code_hash = NULL;
	unhashed.modified = unhashed.is_interpreter = 0;
	op_put_image(tables->scratch, &unhashed);

	g_autoptr(GBytes) key = g_bytes_new(tables->scratch->data, tables->scratch->len);
	uint32_t waiting = GPOINTER_TO_UINT(g_hash_table_lookup(tables->image_ids, key));

	g_byte_array_set_size(tables->scratch, 0);
	if (waiting && op_image_awaits_hash(&op_image_at(tables, waiting)->image)) {
		struct op_image *earlier = &op_image_at(tables, waiting)->image;

		earlier->hash = image->hash;
		earlier->code_hash = image->code_hash;
		op_image_own_text(earlier, tables->strings);
		intern_identity(tables, image, waiting);
		return waiting;
	}

	uint32_t id = intern_identity(tables, image, tables->images->len);

	intern_identity(tables, &unhashed, id);
	return id;
}

uint32_t op_intern_image(struct op_tables *tables, const struct op_image *image)
{
	uint32_t id = image->hash && image->stamp
			      ? intern_hashed(tables, image)
			      : intern_identity(tables, image, tables->images->len);

	if (id < tables->images->len) {
		/* Of several files with equal contents, the last is the likeliest to exist. */
		op_image_at(tables, id)->image.stamp = image->stamp;
		op_image_at(tables, id)->image.is_interpreter |= image->is_interpreter;
	} else {
		struct op_image_entry *entry = g_new0(struct op_image_entry, 1);

		entry->image = *image;
		entry->symbols = OP_SLOTS_NEW(struct op_stored_symbol);
		entry->codes = g_ptr_array_new_with_free_func((GDestroyNotify)op_stored_code_free);
		entry->places = OP_SLOTS_NEW(struct op_stored_place);
		op_image_own_text(&entry->image, tables->strings);
		g_ptr_array_add(tables->images, entry);
	}
	return id;
}

uint32_t op_intern_context(struct op_tables *tables, const struct op_context *context)
{
	op_put_context(tables->scratch, context);

	uint32_t id = intern_encoded(tables->context_ids, tables->scratch, tables->contexts->len);

	if (id == tables->contexts->len) {
		struct op_context *copy = g_memdup2(context, sizeof(*context));

		op_context_own_text(copy, tables->strings);
		g_ptr_array_add(tables->contexts, copy);
	}
	return id;
}

uint32_t op_intern_placeholder(struct op_tables *tables, const char *placeholder)
{
	struct op_image image = { .kind = OP_IMAGE_PLACEHOLDER, .path = placeholder };

	return op_intern_frame(tables,
			       (struct op_frame){ .image = op_intern_image(tables, &image) });
}

void op_add_symbol(struct op_tables *tables, uint32_t image, const struct op_stored_symbol *symbol)
{
	uint32_t known = tables->symbols.count;

	if (op_pairs_intern(&tables->symbols, symbol->offset, image) > known) {
		struct op_stored_symbol copy = *symbol;

		op_keep_function_text(&copy, tables->strings);
		g_array_append_val(op_image_at(tables, image)->symbols, copy);
	}
}

void op_add_base(struct op_tables *tables, uint32_t image, uint64_t base)
{
	struct op_image_entry *entry = op_image_at(tables, image);

	if (entry->base_count == 0 || (entry->base_count == 1 && entry->bases[0] != base))
		entry->bases[entry->base_count++] = base;
}

struct op_stored_code *op_stored_code_copy(const struct op_stored_code *code, GStringChunk *strings)
{
	struct op_stored_code *copy = g_memdup2(code, sizeof(*code));
	struct op_stored_line *lines = g_memdup2(code->lines, code->line_count * sizeof(*lines));

	for (size_t i = 0; i < code->line_count; i++)
		lines[i].file = g_string_chunk_insert_const(strings, lines[i].file);
	copy->symbol.name = g_string_chunk_insert_const(strings, code->symbol.name);
	copy->bytes = g_memdup2(code->bytes, code->symbol.size);
	copy->lines = lines;
	return copy;
}

void op_stored_code_free(struct op_stored_code *code)
{
	g_free((void *)code->bytes);
	g_free((void *)code->lines);
	g_free(code);
}

void op_add_code(struct op_tables *tables, uint32_t image, const struct op_stored_code *code)
{
	uint32_t known = tables->symbols.count;

	/* Code has a key of its own, as its name may have come first in another block. */
	if (code->bytes &&
	    op_pairs_intern(&tables->symbols, code->symbol.offset, CODE_KEY + image) > known)
		g_ptr_array_add(op_image_at(tables, image)->codes,
				op_stored_code_copy(code, tables->strings));
	op_add_symbol(tables, image, &code->symbol);
}

void op_add_place(struct op_tables *tables, uint32_t image, const struct op_stored_place *place)
{
	struct op_image_entry *entry = op_image_at(tables, image);
	struct op_stored_place copy = *place;

	if (op_pairs_intern(&entry->place_ids, place->offset, 0) <= entry->places->len)
		return;
	if (place->file)
		copy.file = g_string_chunk_insert_const(tables->strings, place->file);
	if (place->function)
		copy.function = g_string_chunk_insert_const(tables->strings, place->function);
	g_array_append_val(entry->places, copy);
}

void op_add_alias(struct op_tables *tables, uint32_t image, uint64_t from, uint64_t to)
{
	uint32_t known = tables->aliases.count, id = op_pairs_intern(&tables->aliases, from, image);

	if (id > known)
		OP_SLOT(tables->alias_targets, uint64_t, id) = to;
}

uint64_t op_follow_alias(const struct op_tables *tables, uint32_t image, uint64_t offset)
{
	uint32_t id = op_pairs_find(&tables->aliases, offset, image);

	return id ? g_array_index(tables->alias_targets, uint64_t, id) : offset;
}
