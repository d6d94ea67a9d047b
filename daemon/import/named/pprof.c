/*
 * Reads a pprof profile. A sample has a value for each sample type (pprof_types.c), labels, and
 * locations, the innermost first. A location is one frame, with a line for each function that is
 * inlined there, and its mapping is the image.
 *
 * A location without lines has only an address. If its mapping has a build id, it is stored as a
 * recorder would store it, and reports name it from the file with that id.
 *
 * Labels that say who ran, such as "thread", are stored as that. Each other one with text becomes a
 * range named KEY=VALUE.
 */

#include "daemon/import/formats.h"
#include "daemon/import/named/pprof_types.h"
#include "libop/progress.h"

#define UNKNOWN_PATH "[pprof]"
#define MOST_LABELS 32
#define MOST_LABEL_SETS (1U << 22)
#define MOST_LOCATIONS (1U << 16)
#define LONGEST_LABEL 256
#define LONGEST_BUILD_ID 128

/* The tags of the fields of each message. The last of each list is one more than the highest. */
enum {
	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE,
	SAMPLE_LABEL
};
enum {
	LABEL_KEY = 1,
	LABEL_TEXT,
	LABEL_NUMBER,
	LABEL_TAGS
};
enum {
	MAPPING_START = 2,
	MAPPING_END,
	MAPPING_OFFSET,
	MAPPING_PATH,
	MAPPING_BUILD_ID,
	MAPPING_TAGS
};
enum {
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS,
	LOCATION_LINE,
	LOCATION_TAGS
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER,
	LINE_TAGS
};
enum {
	FUNCTION_NAME = 2,
	FUNCTION_LINKER_NAME,
	FUNCTION_FILE,
	FUNCTION_FIRST_LINE,
	FUNCTION_TAGS
};

struct mapping {
	uint32_t described;
	uint32_t file; /* The image for its addresses, or 0 if it has no build id. */
	uint64_t start, offset;
};

struct label {
	const char *key, *text; /* @text is NULL for a number. */
	uint64_t number;
};

struct reader {
	struct opd_job *job;
	struct opd_sums *sums;
	struct opd_pprof_file *file;
	struct opd_pprof_columns columns;
	const char *application;

	/* What has been decoded, by its place in the file's table. */
	GArray *mappings;  /* struct mapping */
	GArray *functions; /* struct opd_step */
	GArray *frames;	   /* The id for each location. */
	GHashTable *unescaped;

	/* A list of labels is the list without its last, and that label. */
	struct op_pairs label_texts, labels, label_lists;
	GArray *contexts; /* The id for each list. */

	GArray *numbers, *stack, *steps; /* Room for one sample. */
};

static void clear_reader(struct reader *reader)
{
	g_array_unref(reader->mappings);
	g_array_unref(reader->functions);
	g_array_unref(reader->frames);
	g_hash_table_unref(reader->unescaped);
	op_pairs_clear(&reader->label_texts);
	op_pairs_clear(&reader->labels);
	op_pairs_clear(&reader->label_lists);
	g_array_unref(reader->contexts);
	g_array_unref(reader->numbers);
	g_array_unref(reader->stack);
	g_array_unref(reader->steps);
}

static void read_numbers(struct reader *reader, struct op_cursor message, uint64_t *numbers,
			 size_t count)
{
	reader->file->is_damaged |= !opd_read_numbers(message, numbers, count);
}

static bool is_build_id(const char *text)
{
	size_t length = text ? strspn(text, "0123456789abcdef") : 0;

	return length && length <= LONGEST_BUILD_ID && !text[length];
}

static struct mapping mapping_at(struct reader *reader, uint32_t place)
{
	struct mapping *mapping = &OP_SLOT(reader->mappings, struct mapping, place);
	uint64_t numbers[MAPPING_TAGS];

	if (mapping->described)
		return *mapping;
	read_numbers(reader, opd_pprof_message(&reader->file->mappings, place), numbers,
		     MAPPING_TAGS);

	const char *path = opd_pprof_string(reader->file, numbers[MAPPING_PATH]);
	struct op_image file = { .kind = OP_IMAGE_FILE,
				 .path = path,
				 .build_id = opd_pprof_string(reader->file,
							      numbers[MAPPING_BUILD_ID]) };
	bool is_kernel =
		path && (g_str_has_prefix(path, "[kernel") || g_str_equal(path, OP_KERNEL_PATH));

	opd_sums_count_text(reader->sums, path ? strlen(path) : 0);
	*mapping = (struct mapping){
		.described = opd_sums_image(reader->sums, path ? path : UNKNOWN_PATH, is_kernel),
		.start = numbers[MAPPING_START],
		.offset = numbers[MAPPING_OFFSET],
	};
	if (path && *path == '/' && !is_kernel && is_build_id(file.build_id))
		mapping->file = op_intern_image(reader->sums->tables, &file);
	return *mapping;
}

static const char *unescape(struct reader *reader, const char *name)
{
	if (name && !g_hash_table_contains(reader->unescaped, name)) {
		g_autofree char *copy = g_strdup(name);

		g_hash_table_insert(reader->unescaped, (void *)name,
				    (void *)opd_sums_text(reader->sums, opd_unescape(copy)));
	}
	return g_hash_table_lookup(reader->unescaped, name);
}

/* The result has no name if the function has none. */
static struct opd_step function_with(struct reader *reader, uint64_t id)
{
	struct opd_pprof_file *file = reader->file;
	uint32_t place = id ? opd_pprof_find(file, &file->functions, id) : 0;
	struct opd_step *step = &OP_SLOT(reader->functions, struct opd_step, place);
	uint64_t numbers[FUNCTION_TAGS];

	if (step->function)
		return *step;
	read_numbers(reader, opd_pprof_message(&file->functions, place), numbers, FUNCTION_TAGS);

	const char *name = opd_pprof_string(file, numbers[FUNCTION_NAME]);

	if (!name)
		name = opd_pprof_string(file, numbers[FUNCTION_LINKER_NAME]);
	*step = (struct opd_step){
		.function = unescape(reader, name),
		.file = opd_pprof_string(file, numbers[FUNCTION_FILE]),
		.first_line = numbers[FUNCTION_FIRST_LINE] <= UINT32_MAX
				      ? numbers[FUNCTION_FIRST_LINE]
				      : 0,
	};
	reader->sums->is_go =
		reader->sums->is_go || (step->file && g_str_has_suffix(step->file, ".go"));
	/* A function without a name would be decoded again each time. */
	if (!step->function && place)
		g_array_index(file->functions.messages, struct op_cursor, place).left = 0;
	return *step;
}

static uint32_t read_location(struct reader *reader, struct op_cursor message)
{
	struct opd_pprof_file *file = reader->file;
	GArray *steps = g_array_set_size(reader->steps, 0);
	uint64_t numbers[LOCATION_TAGS], line[LINE_TAGS];

	read_numbers(reader, message, numbers, LOCATION_TAGS);
	for (struct opd_field field;
	     steps->len <= OP_DEEPEST_INLINING && opd_take_field(&message, &field);) {
		if (field.tag != LOCATION_LINE)
			continue;
		read_numbers(reader, field.bytes, line, LINE_TAGS);

		struct opd_step step = function_with(reader, line[LINE_FUNCTION]);

		step.line = line[LINE_NUMBER] <= UINT32_MAX ? line[LINE_NUMBER] : 0;
		if (step.function)
			g_array_append_val(steps, step);
	}

	/* pprof itself takes a mapping that does not exist for none. */
	struct mapping mapping = mapping_at(
		reader, op_pairs_find(&file->mappings.ids, numbers[LOCATION_MAPPING], 0));

	if (!steps->len && mapping.file && numbers[LOCATION_ADDRESS] >= mapping.start)
		return op_intern_frame(reader->sums->tables,
				       (struct op_frame){ .image = mapping.file,
							  .offset = numbers[LOCATION_ADDRESS] -
								    mapping.start +
								    mapping.offset });
	return opd_sums_frame(reader->sums, mapping.described,
			      (struct opd_step *)(void *)steps->data, steps->len);
}

static uint32_t frame_of(struct reader *reader, uint64_t id, bool is_caller)
{
	struct op_tables *tables = reader->sums->tables;
	uint32_t place = opd_pprof_find(reader->file, &reader->file->locations, id);
	uint32_t *known = &OP_SLOT(reader->frames, uint32_t, place);

	if (!*known)
		*known = read_location(reader, opd_pprof_message(&reader->file->locations, place));

	struct op_frame frame = op_frame_at(tables, *known);

	/* A caller's address is in its call or just after it, so the byte before is in the call. */
	frame.is_return = is_caller && frame.offset &&
			  op_image_at(tables, frame.image)->image.kind == OP_IMAGE_FILE;
	return frame.is_return ? op_intern_frame(tables, frame) : *known;
}

/* Returns the numbers with @tag in @sample, packed or not, but at most one more than @most. */
static GArray *list_numbers(struct reader *reader, struct op_cursor sample, uint64_t tag,
			    size_t most)
{
	GArray *numbers = g_array_set_size(reader->numbers, 0);

	for (struct opd_field field; numbers->len <= most && opd_take_field(&sample, &field);) {
		if (field.tag == tag && !field.has_bytes)
			g_array_append_val(numbers, field.number);
		while (field.tag == tag && field.bytes.left && numbers->len <= most) {
			uint64_t number = op_take_varint(&field.bytes);

			g_array_append_val(numbers, number);
		}
		reader->file->is_damaged |= field.bytes.failed;
	}
	reader->file->is_damaged |= sample.failed;
	return numbers;
}

static uint32_t read_stack(struct reader *reader, struct op_cursor sample)
{
	const GArray *ids = list_numbers(reader, sample, SAMPLE_LOCATION, MOST_LOCATIONS);
	GArray *stack = g_array_set_size(reader->stack, MAX(ids->len, 1));
	uint32_t *frames = (uint32_t *)(void *)stack->data;

	if (!ids->len)
		*frames = opd_sums_frame(reader->sums, mapping_at(reader, 0).described, NULL, 0);
	for (guint i = 0; i < ids->len; i++)
		frames[i] = frame_of(reader, g_array_index(ids, uint64_t, i), i > 0);
	return opd_sums_stack(reader->sums, frames, stack->len);
}

static bool is_one_of(const char *key, const char *const *names)
{
	return g_strv_contains(names, key);
}

#define IS_ONE_OF(key, ...) is_one_of(key, (const char *const[]){ __VA_ARGS__, NULL })

/* Puts @label in @context if it says who ran, and returns whether it does. */
static bool take_task_label(struct op_context *context, struct label label)
{
	guint64 number = label.number;
	bool is_number = label.text ? g_ascii_string_to_unsigned(label.text, 10, 0, UINT32_MAX,
								 &number, NULL)
				    : number <= UINT32_MAX;

	if (is_number && IS_ONE_OF(label.key, "pid", "process_id"))
		context->pid = number;
	else if (is_number && IS_ONE_OF(label.key, "tid", "thread_id", "thread id"))
		context->tid = number;
	else if (is_number && IS_ONE_OF(label.key, "cpu"))
		context->cpu_plus_one = number + 1;
	else if (label.text && IS_ONE_OF(label.key, "thread", "thread_name", "thread name", "comm"))
		context->thread_name = label.text;
	else if (label.text && IS_ONE_OF(label.key, "cgroup"))
		context->cgroup = label.text;
	else if (label.text && IS_ONE_OF(label.key, "service"))
		context->service = label.text;
	else if (label.text && IS_ONE_OF(label.key, "instance"))
		context->instance = label.text;
	else if (label.text && IS_ONE_OF(label.key, "host"))
		context->host = label.text;
	else if (label.text && IS_ONE_OF(label.key, "application"))
		context->application = label.text;
	else
		return false;
	return true;
}

static int compare_labels(const void *left, const void *right)
{
	const struct label *a = left, *b = right;
	int order = strncmp(a->key, b->key, LONGEST_LABEL);

	return order || !a->text || !b->text ? order : strncmp(a->text, b->text, LONGEST_LABEL);
}

static uint32_t intern_context(struct reader *reader, struct label *labels, size_t count)
{
	struct op_context context = { .application = reader->application, .run = 1 };
	g_autoptr(GString) ranges = g_string_new(NULL);

	qsort(labels, count, sizeof(*labels), compare_labels);
	for (const struct label *label = labels; label < labels + count; label++) {
		opd_sums_count_text(reader->sums, label->text ? strlen(label->text) : 0);
		if (take_task_label(&context, *label))
			continue;

		g_autofree char *range = g_strdup_printf("%.*s=%.*s", LONGEST_LABEL, label->key,
							 LONGEST_LABEL, label->text);

		g_string_append_printf(ranges, "%s%s", ranges->len ? "\n" : "",
				       g_strdelimit(range, "\n", ' '));
	}
	context.range = ranges->len ? ranges->str : NULL;
	opd_sums_count_text(reader->sums, ranges->len + strlen(context.application));
	return op_intern_context(reader->sums->tables, &context);
}

/* Returns the id of the context of @sample, or 0. */
static uint32_t read_context(struct reader *reader, struct op_cursor sample, GError **error)
{
	struct label labels[MOST_LABELS];
	size_t count = 0;
	uint32_t list = 0;

	for (struct opd_field field; opd_take_field(&sample, &field);) {
		uint64_t numbers[LABEL_TAGS];

		if (field.tag != SAMPLE_LABEL)
			continue;
		read_numbers(reader, field.bytes, numbers, LABEL_TAGS);

		struct label label = { .key = opd_pprof_string(reader->file, numbers[LABEL_KEY]),
				       .text = opd_pprof_string(reader->file, numbers[LABEL_TEXT]),
				       .number = numbers[LABEL_NUMBER] };

		/* Other numbers are sizes and times, of which each sample may have its own. */
		if (!label.key ||
		    (!label.text && !take_task_label(&(struct op_context){ 0 }, label)))
			continue;
		if (count == MOST_LABELS || reader->label_lists.count > MOST_LABEL_SETS) {
			op_fail(error, OP_ERROR_FORMAT,
				"it has more than the limit of %d labels on a sample, or of %u in "
				"all",
				MOST_LABELS, MOST_LABEL_SETS);
			return 0;
		}
		labels[count++] = label;
		list = op_pairs_intern(
			&reader->label_lists, list,
			op_pairs_intern(&reader->labels,
					op_pairs_intern(&reader->label_texts, (uintptr_t)label.key,
							(uintptr_t)label.text),
					label.number));
	}

	uint32_t *context = &OP_SLOT(reader->contexts, uint32_t, list);

	if (!*context)
		*context = intern_context(reader, labels, count);
	return *context;
}

static bool read_values(struct reader *reader, struct op_cursor sample, uint64_t *values,
			GError **error)
{
	const struct opd_pprof_columns *columns = &reader->columns;
	const GArray *given = list_numbers(reader, sample, SAMPLE_VALUE, reader->file->type_count);

	reader->file->is_damaged |= given->len != reader->file->type_count;
	for (size_t type = 0; type < given->len && !reader->file->is_damaged; type++) {
		uint64_t value = g_array_index(given, uint64_t, type);

		if (value > INT64_MAX)
			return op_fail(error, OP_ERROR_FORMAT,
				       "it has negative values, as the difference of two profiles "
				       "does; give both profiles to opdiff");
		if (value > INT64_MAX / columns->factors[type])
			return op_fail(
				error, OP_ERROR_FORMAT,
				"a value is more than the limit of 2^63 nanoseconds or bytes");
		values[columns->column_of[type]] = value * columns->factors[type];
	}
	return true;
}

static bool read_sample(struct reader *reader, struct op_cursor sample, GError **error)
{
	uint64_t values[OP_MOST_COLUMNS] = { 0 };
	struct op_row row = { .context = read_context(reader, sample, error),
			      .stack = read_stack(reader, sample),
			      .values = values };

	return row.context && read_values(reader, sample, values, error) &&
	       opd_pprof_check(reader->file, error) && opd_sums_add(reader->sums, 0, &row, error);
}

static bool read_samples(struct reader *reader, GError **error)
{
	struct op_cursor in = reader->file->bytes, sample;
	uint64_t any = 0;

	/* The first mapping is the program. */
	uint32_t program = mapping_at(reader, reader->file->mappings.ids.count > 0).described;

	if (!opd_sums_check(reader->sums, error))
		return false;
	reader->application = op_image_at(reader->sums->tables, program)->image.path;
	while (opd_pprof_take_sample(&in, &sample)) {
		op_tell_progress("importing stacks", reader->file->bytes.left - in.left,
				 reader->file->bytes.left);
		if (!read_sample(reader, sample, error))
			return false;
	}
	op_end_progress();
	for (size_t i = 0; i < reader->sums->width; i++)
		any |= reader->sums->totals[i];
	return any || op_fail(error, OP_ERROR_NO_SAMPLES, "it has no samples");
}

bool opd_import_pprof(struct opd_job *job, struct op_cursor bytes, GError **error)
{
	OP_AUTO(opd_sums) sums = opd_sums_new();
	OP_AUTO(opd_pprof_file) file = opd_pprof_open(bytes, sums, error);

	if (!file)
		return false;

	OP_SCOPED(clear_reader)
	struct reader reader = {
		.job = job,
		.sums = sums,
		.file = file,
		.columns = opd_pprof_choose_columns(job, file),
		.mappings = OP_SLOTS_NEW(struct mapping),
		.functions = OP_SLOTS_NEW(struct opd_step),
		.frames = OP_SLOTS_NEW(uint32_t),
		.unescaped = g_hash_table_new(NULL, NULL),
		.contexts = OP_SLOTS_NEW(uint32_t),
		.numbers = OP_SLOTS_NEW(uint64_t),
		.stack = OP_SLOTS_NEW(uint32_t),
		.steps = OP_SLOTS_NEW(struct opd_step),
	};
	struct op_header *header = &reader.columns.header;

	sums->width = header->column_count;
	if (!read_samples(&reader, error))
		return false;
	opd_pprof_check_periods(&reader.columns, sums);
	return opd_sums_write(
		sums, job, header,
		(struct opd_sums_account){ .last = MIN(file->duration, header->bucket_ns) }, error);
}
