/*
 * A pprof profile is a protocol buffer of samples, locations, functions, mappings and strings,
 * which refer to each other by id. The format lets them come in any order, so each location and
 * function is written when a sample first needs it. The mappings follow, once their extents are
 * known, and the strings come last.
 *
 * A sample is the sum of the rows with one stack and, if it has labels, one context. A location is
 * one frame, with a line for each function that is inlined there. A mapping is one image.
 */
#include "libpp/output/export/pprof.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "libop/pprof_fields.h"
#include "libop/text.h"

#define GZIP_LEVEL 6
#define LENGTH_DELIMITED 2

/* The other fields of the messages within a Profile are numbered in the order written. */
enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL,
	LOCATION_LINE = 4,
};

/* What the locations have shown of an image. */
struct mapping {
	uint64_t highest_address;
	bool has_lines;
};

struct encoder {
	struct pp_pprof *pprof;
	const struct pp_profile *profile;
	GByteArray *out;
	GByteArray *strings; /* The table of strings, already encoded. */
	GHashTable *string_ids;
	/* Their ids are those of the file's mappings, locations and functions. */
	struct op_pairs images, frames, functions;
	GArray *mappings; /* struct mapping, by id. */
	GArray *depths;	  /* By the id of a location, the number of its functions. */
	GArray *steps;	  /* Room for the functions of one frame. */
};

static void put_number(GByteArray *out, unsigned field, uint64_t value)
{
	if (value) {
		op_put_varint(out, field << 3);
		op_put_varint(out, value);
	}
}

static void put_bytes(GByteArray *out, unsigned field, const void *bytes, size_t size)
{
	op_put_varint(out, field << 3 | LENGTH_DELIMITED);
	op_put_varint(out, size);
	g_byte_array_append(out, bytes, (guint)size);
}

/* Puts @message into @out as @field, and frees it. */
static void put_message(GByteArray *out, unsigned field, GByteArray *message)
{
	put_bytes(out, field, message->data, message->len);
	g_byte_array_unref(message);
}

static GByteArray *new_message(const uint64_t *numbers, size_t count)
{
	GByteArray *message = g_byte_array_new();

	for (unsigned i = 0; i < count; i++)
		put_number(message, i + 1, numbers[i]);
	return message;
}

/* A message whose fields from 1 on are these numbers. */
#define MESSAGE(...)                                                                               \
	new_message((uint64_t[]){ __VA_ARGS__ },                                                   \
		    sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

/* Returns the id of the string @escaped, which the encoder then owns. */
static uint64_t adopt_string(struct encoder *encoder, char *escaped)
{
	void *id;

	if (g_hash_table_lookup_extended(encoder->string_ids, escaped, NULL, &id)) {
		g_free(escaped);
		return GPOINTER_TO_SIZE(id);
	}
	id = GSIZE_TO_POINTER(g_hash_table_size(encoder->string_ids));
	put_bytes(encoder->strings, OP_PPROF_STRING, escaped, strlen(escaped));
	g_hash_table_insert(encoder->string_ids, escaped, id);
	return GPOINTER_TO_SIZE(id);
}

static uint64_t string_id(struct encoder *encoder, const char *text)
{
	return adopt_string(encoder, op_escape(text ? text : "", NULL));
}

static void put_type(struct encoder *encoder, enum op_pprof_field field, const char *name,
		     const char *unit)
{
	uint64_t name_id = string_id(encoder, name);

	put_message(encoder->out, field,
		    MESSAGE(name_id,
			    string_id(encoder,
				      g_str_equal(unit, OP_UNIT_EVENTS) ? OP_UNIT_COUNT : unit)));
}

/* A line has no file of its own, so a function is defined once for each file of its code. */
static uint32_t function_id(struct encoder *encoder, const struct pp_step *step)
{
	const struct pp_function *function = step->function;
	uint32_t known = encoder->functions.count;
	uint32_t id =
		op_pairs_intern(&encoder->functions, function->id, (uintptr_t)step->source.file);

	if (id > known) {
		uint64_t name = adopt_string(encoder, pp_export_name(function, false, NULL));
		/* pprof takes equal names as its cue to cut out whatever stands in brackets. */
		bool has_other_name = !g_str_equal(function->name, function->linker_name);
		uint64_t linker_name =
			has_other_name ? string_id(encoder, function->linker_name) : 0;

		put_message(encoder->out, OP_PPROF_FUNCTION,
			    MESSAGE(id, name, linker_name, string_id(encoder, step->source.file),
				    pp_function_source(function).line));
	}
	return id;
}

static uint32_t location_id(struct encoder *encoder, uint32_t frame)
{
	uint32_t known = encoder->frames.count, id = op_pairs_intern(&encoder->frames, frame, 0);

	if (id <= known)
		return id;

	uint32_t mapping_id = op_pairs_intern(
		&encoder->images, op_frame_at(encoder->profile->tables, frame).image, 0);
	struct mapping *mapping = &OP_SLOT(encoder->mappings, struct mapping, mapping_id);
	uint64_t address = pp_frame_address(encoder->profile, frame);
	GByteArray *location = MESSAGE(id, mapping_id, address);

	mapping->highest_address = MAX(mapping->highest_address, address);
	pp_frame_steps(encoder->pprof->calls, frame, encoder->steps);
	for (guint i = 0; i < encoder->steps->len; i++) {
		const struct pp_step *step = &g_array_index(encoder->steps, struct pp_step, i);

		mapping->has_lines |= step->source.line != 0;
		put_message(location, LOCATION_LINE,
			    MESSAGE(function_id(encoder, step), step->source.line));
	}
	OP_SLOT(encoder->depths, uint32_t, id) = encoder->steps->len;
	put_message(encoder->out, OP_PPROF_LOCATION, location);
	return id;
}

/* Frames and functions have no id 0, so that key is free for the placeholder. */
static uint32_t truncation_id(struct encoder *encoder)
{
	uint32_t known = encoder->frames.count, id = op_pairs_intern(&encoder->frames, 0, 0);

	if (id > known) {
		uint32_t function = op_pairs_intern(&encoder->functions, 0, 0);
		GByteArray *location = MESSAGE(id);

		put_message(encoder->out, OP_PPROF_FUNCTION,
			    MESSAGE(function, string_id(encoder, OP_PLACEHOLDER_TRUNCATED)));
		put_message(location, LOCATION_LINE, MESSAGE(function));
		put_message(encoder->out, OP_PPROF_LOCATION, location);
	}
	return id;
}

/* Returns the ids of the locations of @stack, the innermost first. */
static GByteArray *pack_stack(struct encoder *encoder, uint32_t stack)
{
	const struct op_tables *tables = encoder->profile->tables;
	GByteArray *ids = g_byte_array_new();
	size_t depth = 0, deepest = encoder->pprof->deepest;

	for (; stack; stack = op_stack_caller(tables, stack)) {
		uint32_t id = location_id(encoder, op_stack_frame(tables, stack));

		depth += g_array_index(encoder->depths, uint32_t, id);
		if (deepest && depth + (op_stack_caller(tables, stack) != 0) > deepest) {
			op_put_varint(ids, truncation_id(encoder));
			break;
		}
		op_put_varint(ids, id);
	}
	return ids;
}

static void put_label(struct encoder *encoder, GByteArray *sample, const char *key,
		      const char *text)
{
	if (!text || !*text)
		return;

	uint64_t key_id = string_id(encoder, key);

	put_message(sample, SAMPLE_LABEL, MESSAGE(key_id, string_id(encoder, text)));
}

/* An id is text, because pprof drops a numeric label of 0 and scales others like quantities. */
static void put_id_label(struct encoder *encoder, GByteArray *sample, const char *key, uint64_t id)
{
	g_autofree char *text = g_strdup_printf("%" PRIu64, id);

	put_label(encoder, sample, key, text);
}

static void put_labels(struct encoder *encoder, GByteArray *sample, uint32_t context_id)
{
	const struct op_context *context = op_context_at(encoder->profile->tables, context_id);

	put_label(encoder, sample, "application", context->application);
	put_label(encoder, sample, "thread", context->thread_name);
	put_label(encoder, sample, "cgroup", context->cgroup);
	put_label(encoder, sample, "service", context->service);
	put_label(encoder, sample, "instance", context->instance);
	put_label(encoder, sample, "host", context->host);
	if (context->pid)
		put_id_label(encoder, sample, "pid", context->pid);
	if (context->tid)
		put_id_label(encoder, sample, "tid", context->tid);
	if (context->cpu_plus_one)
		put_id_label(encoder, sample, "cpu", context->cpu_plus_one - 1);
}

static void put_samples(struct encoder *encoder)
{
	struct pp_pprof *pprof = encoder->pprof;
	OP_SCOPED(op_pairs_clear) struct op_pairs keys = { 0 };
	g_autoptr(GArray) costs = OP_SLOTS_NEW(struct pp_cost);

	for (const struct pp_row *row = pprof->rows; row < pprof->rows + pprof->row_count; row++)
		pp_cost_add(&OP_SLOT(costs, struct pp_cost,
				     op_pairs_intern(&keys, row->stack,
						     pprof->has_labels ? row->context : 0)),
			    row->cost);
	for (uint32_t id = 1; id <= keys.count; id++) {
		GByteArray *sample = g_byte_array_new(), *values = g_byte_array_new();

		put_message(sample, SAMPLE_LOCATIONS,
			    pack_stack(encoder, (uint32_t)keys.items[id].first));
		if (pprof->type->count_name)
			op_put_varint(values, g_array_index(costs, struct pp_cost, id).count);
		op_put_varint(values, g_array_index(costs, struct pp_cost, id).weight);
		put_message(sample, SAMPLE_VALUES, values);
		if (pprof->has_labels)
			put_labels(encoder, sample, (uint32_t)keys.items[id].second);
		put_message(encoder->out, OP_PPROF_SAMPLE, sample);
	}
	pprof->samples = keys.count;
}

/* Each image lies at the addresses that its file gives, whichever process had it where. */
static void put_mapping(struct encoder *encoder, uint32_t id)
{
	const struct op_image *image =
		&op_image_at(encoder->profile->tables, (uint32_t)encoder->images.items[id].first)
			 ->image;
	struct mapping mapping = OP_SLOT(encoder->mappings, struct mapping, id);
	struct op_load_segment first =
		image->segment_count ? image->segments[0] : (struct op_load_segment){ 0 };
	uint64_t limit =
		MAX(first.address + first.size, MIN(mapping.highest_address, UINT64_MAX - 1) + 1);
	uint64_t path = string_id(encoder, image->path);

	put_message(encoder->out, OP_PPROF_MAPPING,
		    MESSAGE(id, first.address, limit, first.offset, path,
			    string_id(encoder, image->build_id), true, mapping.has_lines,
			    mapping.has_lines, mapping.has_lines));
}

/* pprof takes the first mapping for the program, so that is the application of the top row. */
static void map_program(struct encoder *encoder)
{
	const struct pp_pprof *pprof = encoder->pprof;
	const struct op_tables *tables = encoder->profile->tables;
	const struct pp_row *top = pprof->rows;

	for (const struct pp_row *row = top; row < pprof->rows + pprof->row_count; row++) {
		if (row->cost.weight > top->cost.weight)
			top = row;
	}
	for (uint32_t id = 1; id < tables->images->len && !encoder->images.count; id++) {
		if (g_str_equal(op_image_at(tables, id)->image.path, top->application))
			op_pairs_intern(&encoder->images, id, 0);
	}
}

/*
 * Returns how long the profile took, or 0 if that is not known. Its rows cover @span. Samples
 * that were imported without times are all in one bucket, which says nothing of the length.
 */
static uint64_t duration_of(const struct pp_pprof *pprof, uint64_t span)
{
	const char *source = pprof->type->header->imported_from;

	if (pprof->row_count && !g_strcmp0(source, OP_FROM_PPROF))
		return pp_class_at(pprof->calls->rows, pprof->rows->class_index)
			->series->account.counters[OP_COUNT_WALL_NS];
	return source && span == OP_BUCKET_NS ? 0 : span;
}

static void put_description(struct encoder *encoder)
{
	const struct pp_pprof *pprof = encoder->pprof;
	const struct pp_value_type *type = pprof->type;
	uint64_t start = UINT64_MAX, end = 0;

	for (size_t i = 0; i < pprof->row_count; i++) {
		start = MIN(start, pprof->rows[i].time);
		end = MAX(end, pp_row_end(encoder->profile, &pprof->rows[i]));
	}
	if (type->count_name)
		put_type(encoder, OP_PPROF_SAMPLE_TYPE, type->count_name, OP_UNIT_COUNT);
	put_type(encoder, OP_PPROF_SAMPLE_TYPE, type->name, type->unit);
	put_type(encoder, OP_PPROF_PERIOD_TYPE, type->period_name ? type->period_name : type->name,
		 type->period_unit ? type->period_unit : type->unit);
	put_number(encoder->out, OP_PPROF_PERIOD, type->period);
	put_number(encoder->out, OP_PPROF_TIME, start + pprof->delay_ns);
	put_number(encoder->out, OP_PPROF_DURATION, duration_of(pprof, end - start));
}

GByteArray *pp_pprof_encode(struct pp_pprof *pprof)
{
	g_autoptr(GByteArray) strings = g_byte_array_new();
	g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) mappings = OP_SLOTS_NEW(struct mapping), depths = OP_SLOTS_NEW(uint32_t),
			  steps = OP_SLOTS_NEW(struct pp_step);
	struct encoder encoder = {
		.pprof = pprof,
		.profile = pprof->calls->profile,
		.out = g_byte_array_new(),
		.strings = strings,
		.string_ids = ids,
		.mappings = mappings,
		.depths = depths,
		.steps = steps,
	};

	string_id(&encoder, "");
	put_description(&encoder);
	map_program(&encoder);
	put_samples(&encoder);
	for (uint32_t id = 1; id <= encoder.images.count; id++)
		put_mapping(&encoder, id);
	op_pairs_clear(&encoder.images);
	op_pairs_clear(&encoder.frames);
	op_pairs_clear(&encoder.functions);
	return g_byte_array_append(encoder.out, strings->data, strings->len);
}

GByteArray *pp_pprof_pack(const GByteArray *encoded)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	size_t room = libdeflate_gzip_compress_bound(compressor, encoded->len);
	uint8_t *packed = g_malloc(room);
	size_t size =
		libdeflate_gzip_compress(compressor, encoded->data, encoded->len, packed, room);

	libdeflate_free_compressor(compressor);
	return g_byte_array_new_take(packed, size);
}

void pp_write_pprof(FILE *out, const struct pp_calls *calls)
{
	const GArray *rows = calls->rows->items;
	struct pp_value_type type = pp_value_type_of(calls->rows, 0);
	struct pp_pprof pprof = {
		.calls = calls,
		.type = &type,
		.rows = (struct pp_row *)(void *)rows->data,
		.row_count = rows->len,
		.has_labels = true,
	};
	g_autoptr(GByteArray) encoded = pp_pprof_encode(&pprof);
	g_autoptr(GByteArray) packed = pp_pprof_pack(encoded);

	fwrite(packed->data, 1, packed->len, out);
}
