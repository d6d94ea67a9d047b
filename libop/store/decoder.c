/*
 * Each sample file numbers its images, frames, stacks and contexts from 1. The decoder interns each
 * definition in the visitor's tables, and keeps a map from the file's id to the id there. So any
 * number of files can be read into one set of tables, in which equal stacks have equal ids.
 *
 * A definition comes before its uses, and each block of definitions states its first id, so a lost
 * block leaves a hole in the map and shifts nothing. What refers to a hole gets a "[damaged]" frame
 * or context, and its samples still count.
 *
 * A recorder may define an image before it has hashed the file. The reader then decodes the blocks
 * of hashes ahead of their turn, so that the image is interned with its full identity.
 *
 * Files are untrusted. A block fails at its first malformed entry, or where it passes a limit that
 * bounds the memory needed. What was decoded before that stays. doc/format.md has the encodings.
 */

#include "libop/store/decoder.h"

#include "libop/store/block.h"
#include "libop/store/fields.h"
#include "libop/store/stretch.h"

#define MOST_ENTRIES (1U << 20) /* In one block. */
#define DEEPEST_STACK 16384
#define MOST_OWN_CONTEXTS (1U << 21)
#define PREFETCH_DISTANCE 8

static const struct op_context damaged_context = { .application = OP_PLACEHOLDER_DAMAGED,
						   .service = OP_PLACEHOLDER_DAMAGED };

struct op_decoder {
	const struct op_header *header;
	/* The maps from the file's ids to the visitor's. A lost definition maps to 0. */
	GArray *images, *frames, *stacks, *contexts;
	GArray *depths; /* The depth of each stack as a uint16_t, by the file's id. */
	/* The contexts, if the visitor leaves them to us. Slot 0 stands for a lost one. */
	GArray *own_contexts;
	GStringChunk *strings;
	GHashTable *hashes; /* The struct op_hashes that came late, by the file's id of an image. */
	struct op_resume_point resume;
	struct op_reader_progress progress;

	/* The last two fields belong to the block that is being decoded. */
	const struct op_visitor *visitor;
	const char *exceeded_limit;
};

struct op_decoder *op_decoder_new(const struct op_header *header)
{
	struct op_decoder *decoder = g_new0(struct op_decoder, 1);

	decoder->header = header;
	decoder->strings = g_string_chunk_new(512);
	decoder->hashes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	decoder->images = OP_SLOTS_NEW(uint32_t);
	decoder->frames = OP_SLOTS_NEW(uint32_t);
	decoder->stacks = OP_SLOTS_NEW(uint32_t);
	decoder->contexts = OP_SLOTS_NEW(uint32_t);
	decoder->depths = OP_SLOTS_NEW(uint16_t);
	decoder->own_contexts =
		g_array_append_vals(OP_SLOTS_NEW(struct op_context), &damaged_context, 1);
	return decoder;
}

void op_decoder_free(struct op_decoder *decoder)
{
	g_hash_table_unref(decoder->hashes);
	g_array_unref(decoder->images);
	g_array_unref(decoder->frames);
	g_array_unref(decoder->stacks);
	g_array_unref(decoder->contexts);
	g_array_unref(decoder->depths);
	g_array_unref(decoder->own_contexts);
	g_string_chunk_free(decoder->strings);
	g_free(decoder);
}

void op_decoder_resume(struct op_decoder *decoder, struct op_resume_point point)
{
	decoder->resume = point;
}

struct op_reader_progress op_decoder_progress(const struct op_decoder *decoder)
{
	return decoder->progress;
}

const struct op_context *op_decoder_context(const struct op_decoder *decoder, uint32_t id)
{
	return &g_array_index(decoder->own_contexts, struct op_context, id);
}

/* Fails the block @in, because it passes @limit. */
static void refuse(struct op_decoder *decoder, struct op_cursor *in, const char *limit)
{
	decoder->exceeded_limit = limit;
	op_cursor_fail(in);
}

static bool admit_entries(struct op_decoder *decoder, struct op_cursor *in, uint64_t count)
{
	if (count > MOST_ENTRIES)
		refuse(decoder, in, "2^20 entries in a block");
	return !in->failed;
}

static size_t take_entry_count(struct op_decoder *decoder, struct op_cursor *in)
{
	size_t count = op_take_count(in);

	return admit_entries(decoder, in, count) ? count : 0;
}

static uint32_t translate(const GArray *map, uint64_t id)
{
	return id < map->len ? g_array_index(map, uint32_t, id) : 0;
}

static void define(struct op_decoder *decoder, struct op_cursor *in, GArray *map, uint64_t id,
		   uint32_t interned)
{
	if (id == 0)
		op_cursor_fail(in);
	else if (id > OP_MOST_IDS)
		refuse(decoder, in, "2^24 ids of one kind");
	else
		OP_SLOT(map, uint32_t, id) = interned;
}

static uint32_t damaged_frame(struct op_decoder *decoder)
{
	return op_intern_placeholder(decoder->visitor->tables, OP_PLACEHOLDER_DAMAGED);
}

static uint32_t translate_stack(struct op_decoder *decoder, uint64_t id)
{
	uint32_t stack = translate(decoder->stacks, id);

	return stack ? stack : op_intern_stack(decoder->visitor->tables, 0, damaged_frame(decoder));
}

static uint32_t translate_context(struct op_decoder *decoder, uint64_t id)
{
	uint32_t context = translate(decoder->contexts, id);

	return context || decoder->visitor->leaves_contexts
		       ? context
		       : op_intern_context(decoder->visitor->tables, &damaged_context);
}

/* Reads @columns arrays of @count numbers each, and returns them as one. */
static uint64_t *take_columns(struct op_cursor *in, size_t columns, size_t count)
{
	if (columns * count > in->left) {
		op_cursor_fail(in);
		return NULL;
	}

	uint64_t *numbers = g_new0(uint64_t, columns * count);

	for (size_t i = 0; i < columns * count; i++)
		numbers[i] = op_take_varint(in);
	return numbers;
}

static void decode_images(struct op_decoder *decoder, struct op_cursor *in)
{
	uint64_t first = op_take_varint(in);

	for (uint64_t id = first; in->left && admit_entries(decoder, in, id - first + 1); id++) {
		const struct op_hashes *hashes =
			g_hash_table_lookup(decoder->hashes, GSIZE_TO_POINTER(id));
		struct op_image image;

		op_take_image(in, &image);
		if (hashes && op_image_awaits_hash(&image))
			op_image_set_hashes(&image, hashes);
		if (!in->failed)
			define(decoder, in, decoder->images, id,
			       op_intern_image(decoder->visitor->tables, &image));
	}
}

bool op_images_await_hashes(struct op_cursor payload)
{
	struct op_image image = { 0 };

	op_take_varint(&payload);
	while (payload.left && !op_image_awaits_hash(&image))
		op_take_image(&payload, &image);
	return op_image_awaits_hash(&image);
}

static void decode_hashes(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left && admit_entries(decoder, in, g_hash_table_size(decoder->hashes))) {
		uint64_t id = op_take_varint(in);
		uint32_t image = translate(decoder->images, id);
		struct op_hashes hashes;

		op_take_hashes(in, &hashes);
		if (in->failed)
			break;
		if (image)
			op_add_hashes(decoder->visitor->tables, image, &hashes);
		else
			g_hash_table_insert(decoder->hashes, GSIZE_TO_POINTER(id),
					    g_memdup2(&hashes, sizeof(hashes)));
	}
}

static uint32_t keep_context(struct op_decoder *decoder, struct op_context *context)
{
	if (!decoder->visitor->leaves_contexts)
		return op_intern_context(decoder->visitor->tables, context);
	op_context_own_text(context, decoder->strings);
	return g_array_append_vals(decoder->own_contexts, context, 1)->len - 1;
}

static void decode_contexts(struct op_decoder *decoder, struct op_cursor *in)
{
	uint64_t first = op_take_varint(in);

	for (uint64_t id = first; in->left && admit_entries(decoder, in, id - first + 1); id++) {
		struct op_context context;

		op_take_context(in, &context);
		if (!context.service)
			context.service = op_service_of_application(context.application);
		if (!context.host)
			context.host = decoder->header->host;
		if (decoder->own_contexts->len >= MOST_OWN_CONTEXTS)
			refuse(decoder, in, "2^21 contexts in a file");
		if (!in->failed)
			define(decoder, in, decoder->contexts, id, keep_context(decoder, &context));
	}
}

static void decode_symbols(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		struct op_stored_symbol symbol = { 0 };

		symbol.offset = op_take_varint(in);
		symbol.size = op_take_varint(in);
		symbol.name = op_take_string(in);
		if (image && !in->failed)
			op_add_symbol(decoder->visitor->tables, image, &symbol);
	}
}

static void decode_functions(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		struct op_stored_symbol symbol;

		op_take_function(in, &symbol);
		if (image && !in->failed)
			op_add_symbol(decoder->visitor->tables, image, &symbol);
	}
}

static void decode_bases(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		uint64_t base = op_take_varint(in);

		if (image && !in->failed)
			op_add_base(decoder->visitor->tables, image, base);
	}
}

static void decode_aliases(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		uint64_t from = op_take_varint(in);
		uint64_t to = op_take_varint(in);

		if (image && !in->failed)
			op_add_alias(decoder->visitor->tables, image, from, to);
	}
}

static void decode_code(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		struct op_stored_code code = { .symbol.offset = op_take_varint(in) };

		code.symbol.name = op_take_string(in);
		code.symbol.size = op_take_count(in);
		code.bytes = op_take(in, code.symbol.size);
		code.line_count = take_entry_count(decoder, in);

		g_autofree struct op_stored_line *lines =
			g_new(struct op_stored_line, code.line_count);

		for (size_t i = 0; i < code.line_count; i++) {
			lines[i].offset = op_take_varint(in);
			lines[i].line = op_take_varint(in);
			lines[i].file = op_take_string(in);
			lines[i].file = i && !*lines[i].file ? lines[i - 1].file : lines[i].file;
		}
		code.lines = lines;
		if (image && !in->failed)
			op_add_code(decoder->visitor->tables, image, &code);
	}
}

static void decode_places(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left) {
		uint32_t image = translate(decoder->images, op_take_varint(in));
		struct op_stored_place place = { .offset = op_take_varint(in) };

		place.line = op_take_varint(in);

		const char *file = op_take_string(in);
		uint64_t distance = op_take_varint(in);

		place.file = *file ? file : NULL;
		place.function = distance ? op_take_string(in) : NULL;
		place.caller = place.offset - distance;
		if (distance > place.offset)
			op_cursor_fail(in);
		if (image && !in->failed)
			op_add_place(decoder->visitor->tables, image, &place);
	}
}

/* Returns the frame whose image word is at @row. Its offset is @count numbers further on. */
static struct op_frame frame_in(const struct op_decoder *decoder, const uint64_t *row, size_t count)
{
	return (struct op_frame){
		.image = translate(decoder->images, *row >> 1),
		.is_return = *row & 1,
		.offset = row[count],
	};
}

static void decode_frames(struct op_decoder *decoder, struct op_cursor *in)
{
	uint64_t first = op_take_varint(in);
	size_t count = take_entry_count(decoder, in);
	g_autofree uint64_t *columns = take_columns(in, 2, count);

	for (size_t i = 0; i < count && !in->failed; i++) {
		struct op_frame frame = frame_in(decoder, columns + i, count);

		if (i + PREFETCH_DISTANCE < count)
			op_prefetch_frame(
				decoder->visitor->tables,
				frame_in(decoder, columns + i + PREFETCH_DISTANCE, count));
		define(decoder, in, decoder->frames, first + i,
		       frame.image ? op_intern_frame(decoder->visitor->tables, frame) : 0);
	}
}

/*
 * Notes the depth of the stack @id, whose caller is @caller or 0. Fails the block if it is too
 * deep.
 */
static bool admit_depth(struct op_decoder *decoder, struct op_cursor *in, uint64_t id,
			uint64_t caller)
{
	uint16_t below = caller < decoder->depths->len
				 ? g_array_index(decoder->depths, uint16_t, caller)
				 : 0;

	if (below == DEEPEST_STACK)
		refuse(decoder, in, "16384 frames in a stack");
	else if (id && id <= OP_MOST_IDS)
		OP_SLOT(decoder->depths, uint16_t, id) = (uint16_t)(below + 1);
	return !in->failed;
}

static void decode_stacks(struct op_decoder *decoder, struct op_cursor *in)
{
	uint64_t first = op_take_varint(in);
	size_t count = take_entry_count(decoder, in);
	uint64_t highest_frame = op_take_varint(in);
	g_autofree uint64_t *columns = take_columns(in, 2, count);

	for (size_t i = 0; i < count && !in->failed; i++) {
		uint64_t caller_id = columns[i] ? first + i - columns[i] : 0;
		uint32_t caller = columns[i] ? translate_stack(decoder, caller_id) : 0;
		uint64_t frame_id = columns[count + i] ? columns[count + i] : highest_frame + 1;
		uint32_t frame = translate(decoder->frames, frame_id);

		highest_frame = MAX(highest_frame, frame_id);
		if (admit_depth(decoder, in, first + i, caller_id))
			define(decoder, in, decoder->stacks, first + i,
			       op_intern_stack(decoder->visitor->tables, caller,
					       frame ? frame : damaged_frame(decoder)));
	}
}

/* Counts a row whose bucket begins at @time. Returns false if it lies before the resume point. */
static bool admit_row(struct op_decoder *decoder, uint64_t time)
{
	struct op_reader_progress *progress = &decoder->progress;
	bool is_skipped = progress->rows < decoder->resume.rows || time < decoder->resume.time;

	progress->rows++;
	progress->skipped_rows += is_skipped;
	progress->end = MAX(progress->end, time + decoder->header->bucket_ns);
	return !is_skipped;
}

static void decode_rows(struct op_decoder *decoder, struct op_cursor *in)
{
	size_t count = take_entry_count(decoder, in), column_count = decoder->header->column_count;
	g_autofree uint64_t *columns = take_columns(in, 3 + column_count, count);
	uint64_t bucket = 0, stack = 0, values[OP_MOST_COLUMNS];

	for (size_t i = 0; i < count && !in->failed; i++) {
		uint64_t context = columns[count + i];
		bool continues = i && !columns[i] && context == columns[count + i - 1];

		bucket += columns[i];
		stack = (continues ? stack : 0) + columns[2 * count + i];
		if (!admit_row(decoder, op_bucket_time(decoder->header, bucket)))
			continue;
		for (size_t column = 0; column < column_count; column++)
			values[column] = columns[(3 + column) * count + i];

		struct op_row row = {
			.time = op_bucket_time(decoder->header, bucket),
			.context = translate_context(decoder, context),
			.stack = translate_stack(decoder, stack),
			.values = values,
		};

		decoder->visitor->row(decoder->visitor->data, &row);
	}
}

static void decode_counters(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left && decoder->visitor->counter) {
		uint64_t bucket = op_take_varint(in);
		uint64_t run = op_take_varint(in);
		uint64_t counter = op_take_varint(in);
		uint64_t amount = op_take_varint(in);

		if (!in->failed && counter < OP_COUNTERS)
			decoder->visitor->counter(decoder->visitor->data,
						  op_bucket_time(decoder->header, bucket), run,
						  (enum op_counter)counter, amount);
	}
}

static void decode_marks(struct op_decoder *decoder, struct op_cursor *in)
{
	for (struct op_mark mark = { 0 }; in->left && decoder->visitor->mark;) {
		mark.type = op_take_varint(in);
		mark.time += (uint64_t)op_take_signed_varint(in);
		mark.run = op_take_varint(in);
		mark.iteration += (uint64_t)op_take_signed_varint(in);
		mark.tid = op_take_varint(in);
		mark.value = op_take_signed_varint(in);
		mark.name = op_take_string(in);
		if (!in->failed)
			decoder->visitor->mark(decoder->visitor->data, &mark);
	}
}

static void decode_processes(struct op_decoder *decoder, struct op_cursor *in)
{
	while (in->left && decoder->visitor->processes) {
		struct op_process process;

		op_take_process(in, &process);
		process.origin = decoder->header->start_time;
		if (!in->failed && !op_processes_add(decoder->visitor->processes, &process))
			refuse(decoder, in, "1 GiB of processes and their arguments");
	}
}

static void decode_stretches(struct op_decoder *decoder, struct op_cursor *in)
{
	for (uint64_t last = 0; in->left && decoder->visitor->stretch;) {
		struct op_stretch stretch;
		uint64_t context = op_take_stretch(in, &stretch, &last);

		if (in->failed)
			break;
		stretch.context = translate_context(decoder, context);
		decoder->visitor->stretch(decoder->visitor->data, &stretch);
	}
}

static void (*const payload_decoders[])(struct op_decoder *decoder, struct op_cursor *in) = {
	[OP_BLOCK_IMAGES] = decode_images,	 [OP_BLOCK_SYMBOLS] = decode_symbols,
	[OP_BLOCK_BASES] = decode_bases,	 [OP_BLOCK_FRAMES] = decode_frames,
	[OP_BLOCK_STACKS] = decode_stacks,	 [OP_BLOCK_CONTEXTS] = decode_contexts,
	[OP_BLOCK_ROWS] = decode_rows,		 [OP_BLOCK_COUNTERS] = decode_counters,
	[OP_BLOCK_ALIASES] = decode_aliases,	 [OP_BLOCK_CODE] = decode_code,
	[OP_BLOCK_MARKS] = decode_marks,	 [OP_BLOCK_FUNCTIONS] = decode_functions,
	[OP_BLOCK_HASHES] = decode_hashes,	 [OP_BLOCK_PLACES] = decode_places,
	[OP_BLOCK_PROCESSES] = decode_processes, [OP_BLOCK_STRETCHES] = decode_stretches,
};

bool op_decode_block(struct op_decoder *decoder, unsigned type, struct op_cursor payload,
		     const struct op_visitor *visitor, const char **exceeded_limit)
{
	if (type >= G_N_ELEMENTS(payload_decoders) || !payload_decoders[type])
		return true;
	decoder->visitor = visitor;
	decoder->exceeded_limit = NULL;
	payload_decoders[type](decoder, &payload);
	decoder->visitor = NULL;
	if (decoder->exceeded_limit)
		*exceeded_limit = decoder->exceeded_limit;
	return !payload.failed;
}
