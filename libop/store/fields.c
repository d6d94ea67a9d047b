/*
 * A record is stored as a list of fields that ends with 0. Each field is a tag, number << 1 |
 * is_text, and then a string or a varint. Zeros and NULLs are left out. The tag tells a reader how
 * to skip a field that it does not know, and a field that a file lacks reads as zero, so fields can
 * be added without a new version of the format.
 */

#include "libop/store/fields.h"

#include <stddef.h>

#include "libop/secrets.h"

/* A field's number is its place in its table, from 1. Only ever append to the tables. */
struct field {
	size_t offset;
	bool is_text;
};

struct layout {
	const struct field *fields;
	size_t count;
};

/* clang-format off */
#define FIELD(type, member) { offsetof(struct type, member), \
	_Generic(((struct type *)NULL)->member, const char *: true, uint64_t: false) }
#define LAYOUT(fields) ((struct layout){ fields, G_N_ELEMENTS(fields) })

static const struct field header_fields[] = {
	FIELD(op_header, event),
	FIELD(op_header, description),
	FIELD(op_header, event_index),
	FIELD(op_header, unit_mask),
	FIELD(op_header, unit_mask_name),
	FIELD(op_header, period),
	FIELD(op_header, frequency),
	FIELD(op_header, perf_type),
	FIELD(op_header, perf_config),
	FIELD(op_header, scope),
	FIELD(op_header, recording),
	FIELD(op_header, start_time),
	FIELD(op_header, bucket_ns),
	FIELD(op_header, target),
	FIELD(op_header, command),
	FIELD(op_header, separation),
	FIELD(op_header, unwind),
	FIELD(op_header, stack_size),
	FIELD(op_header, vmlinux),
	FIELD(op_header, writer),
	FIELD(op_header, host),
	FIELD(op_header, architecture),
	FIELD(op_header, kernel_release),
	FIELD(op_header, cpu_model),
	FIELD(op_header, cpu_khz),
	FIELD(op_header, cpu_count),
	FIELD(op_header, is_rolled_up),
	FIELD(op_header, imported_from),
	FIELD(op_header, kind),
	FIELD(op_header, directory_stamp),
	FIELD(op_header, standing),
	FIELD(op_header, skid),
	FIELD(op_header, other_cores),
	FIELD(op_header, is_bounded),
	FIELD(op_header, first_source),
	FIELD(op_header, last_source),
	FIELD(op_header, source_was_growing),
};

static const struct field column_fields[] = {
	FIELD(op_column, name),
	FIELD(op_column, unit),
	FIELD(op_column, aggregation),
	FIELD(op_column, period),
};

static const struct field image_fields[] = {
	FIELD(op_image, kind),
	FIELD(op_image, path),
	FIELD(op_image, build_id),
	FIELD(op_image, content_hash),
	FIELD(op_image, size),
	FIELD(op_image, modified),
	FIELD(op_image, problem),
	FIELD(op_image, machine),
	FIELD(op_image, stamp),
	FIELD(op_image, hash),
	FIELD(op_image, code_hash),
	FIELD(op_image, is_go),
	FIELD(op_image, is_interpreter),
};

static const struct field context_fields[] = {
	FIELD(op_context, application),
	FIELD(op_context, pid),
	FIELD(op_context, process_start),
	FIELD(op_context, tid),
	FIELD(op_context, thread_name),
	FIELD(op_context, cpu_plus_one),
	FIELD(op_context, cgroup),
	FIELD(op_context, run),
	FIELD(op_context, range),
	FIELD(op_context, is_command),
	FIELD(op_context, iteration),
	FIELD(op_context, service),
	FIELD(op_context, instance),
	FIELD(op_context, host),
	FIELD(op_context, wait_reason),
	FIELD(op_context, wait_call),
	FIELD(op_context, wait_object),
	FIELD(op_context, wait_address),
	FIELD(op_context, waker),
	FIELD(op_context, waker_name),
	FIELD(op_context, wait_link),
};

static const struct field process_fields[] = {
	FIELD(op_process, pid),
	FIELD(op_process, start),
	FIELD(op_process, since),
	FIELD(op_process, end),
	FIELD(op_process, parent),
	FIELD(op_process, parent_start),
	FIELD(op_process, flags),
	FIELD(op_process, application),
	FIELD(op_process, command),
	FIELD(op_process, title),
};
/* clang-format on */

static const char **text_of(const void *record, const struct field *field)
{
	return (const char **)(void *)((char *)record + field->offset);
}

static uint64_t *number_of(const void *record, const struct field *field)
{
	return (uint64_t *)(void *)((char *)record + field->offset);
}

static void put_fields(GByteArray *out, struct layout layout, const void *record)
{
	for (size_t i = 0; i < layout.count; i++) {
		const struct field *field = &layout.fields[i];

		if (field->is_text ? !*text_of(record, field) : !*number_of(record, field))
			continue;
		op_put_varint(out, (i + 1) << 1 | field->is_text);
		if (field->is_text)
			op_put_string(out, *text_of(record, field));
		else
			op_put_varint(out, *number_of(record, field));
	}
	op_put_varint(out, 0);
}

static void take_fields(struct op_cursor *in, struct layout layout, void *record)
{
	for (uint64_t tag; (tag = op_take_varint(in));) {
		bool is_text = tag & 1;
		uint64_t index = (tag >> 1) - 1;
		const char *text = is_text ? op_take_string(in) : NULL;
		uint64_t number = is_text ? 0 : op_take_varint(in);

		if (index >= layout.count)
			continue;
		if (layout.fields[index].is_text != is_text)
			op_cursor_fail(in);
		else if (is_text)
			*text_of(record, &layout.fields[index]) = text;
		else
			*number_of(record, &layout.fields[index]) = number;
	}
}

static void own_text(struct layout layout, void *record, GStringChunk *strings)
{
	for (size_t i = 0; i < layout.count; i++) {
		const char **text = text_of(record, &layout.fields[i]);

		if (layout.fields[i].is_text && *text)
			*text = g_string_chunk_insert_const(strings, *text);
	}
}

static size_t take_count_up_to(struct op_cursor *in, size_t most)
{
	size_t count = op_take_count(in);

	if (count <= most)
		return count;
	op_cursor_fail(in);
	return 0;
}

void op_put_header(GByteArray *out, const struct op_header *header)
{
	put_fields(out, LAYOUT(header_fields), header);
	op_put_varint(out, header->column_count);
	for (size_t i = 0; i < header->column_count; i++)
		put_fields(out, LAYOUT(column_fields), &header->columns[i]);
}

void op_take_header(struct op_cursor *in, struct op_header *header)
{
	*header = (struct op_header){ 0 };
	take_fields(in, LAYOUT(header_fields), header);
	header->column_count = take_count_up_to(in, OP_MOST_COLUMNS);
	for (size_t i = 0; i < header->column_count; i++) {
		take_fields(in, LAYOUT(column_fields), &header->columns[i]);
		if (!header->columns[i].name || !header->columns[i].unit)
			op_cursor_fail(in);
	}
	if (!header->event || !header->recording || !header->bucket_ns || !header->column_count)
		op_cursor_fail(in);
}

void op_header_own_text(struct op_header *header, GStringChunk *strings)
{
	g_autofree char *masked = header->command ? op_mask_secrets(header->command) : NULL;

	header->command = masked;
	own_text(LAYOUT(header_fields), header, strings);
	for (size_t i = 0; i < header->column_count; i++)
		own_text(LAYOUT(column_fields), &header->columns[i], strings);
}

int op_header_find_column(const struct op_header *header, const char *name)
{
	for (size_t i = 0; i < header->column_count; i++) {
		if (g_str_equal(header->columns[i].name, name))
			return (int)i;
	}
	return -1;
}

void op_put_image(GByteArray *out, const struct op_image *image)
{
	put_fields(out, LAYOUT(image_fields), image);
	op_put_varint(out, image->segment_count);
	for (size_t i = 0; i < image->segment_count; i++) {
		op_put_varint(out, image->segments[i].offset);
		op_put_varint(out, image->segments[i].size);
		op_put_varint(out, image->segments[i].address);
	}
}

/* Identities become file names, so only hexadecimal digits may pass. */
static bool is_identity(const char *text)
{
	return !text || (*text && !text[strspn(text, "0123456789abcdef")]);
}

void op_take_image(struct op_cursor *in, struct op_image *image)
{
	*image = (struct op_image){ 0 };
	take_fields(in, LAYOUT(image_fields), image);
	image->segment_count = take_count_up_to(in, OP_MOST_SEGMENTS);
	for (size_t i = 0; i < image->segment_count; i++) {
		image->segments[i].offset = op_take_varint(in);
		image->segments[i].size = op_take_varint(in);
		image->segments[i].address = op_take_varint(in);
	}
	if (!image->path || !is_identity(image->build_id) || !is_identity(image->content_hash) ||
	    !is_identity(image->hash) || !is_identity(image->code_hash))
		op_cursor_fail(in);
}

void op_image_own_text(struct op_image *image, GStringChunk *strings)
{
	own_text(LAYOUT(image_fields), image, strings);
}

void op_put_hashes(GByteArray *out, const struct op_image *image)
{
	op_put_string(out, image->hash);
	op_put_string(out, image->code_hash ? image->code_hash : "");
}

void op_take_hashes(struct op_cursor *in, struct op_hashes *hashes)
{
	g_strlcpy(hashes->file, op_take_string(in), sizeof(hashes->file));
	g_strlcpy(hashes->code, op_take_string(in), sizeof(hashes->code));
	if (!is_identity(hashes->file) || (*hashes->code && !is_identity(hashes->code)))
		op_cursor_fail(in);
}

void op_image_set_hashes(struct op_image *image, const struct op_hashes *hashes)
{
	image->hash = hashes->file;
	image->code_hash = *hashes->code ? hashes->code : NULL;
}

/* A bit among the flags of a function, which says that more values follow its file. */
#define HAS_MORE_VALUES 8

static const char *take_optional_string(struct op_cursor *in)
{
	const char *text = op_take_string(in);

	return *text ? text : NULL;
}

void op_put_function(GByteArray *out, const struct op_stored_symbol *symbol)
{
	bool has_more =
		symbol->language || symbol->whole || symbol->folded || symbol->declared_name;

	op_put_varint(out, symbol->offset);
	op_put_varint(out, symbol->size);
	op_put_varint(out, symbol->flags | (has_more ? HAS_MORE_VALUES : 0));
	op_put_varint(out, symbol->unit);
	op_put_string(out, symbol->name);
	op_put_string(out, symbol->file ? symbol->file : "");
	if (!has_more)
		return;
	op_put_varint(out, symbol->language);
	op_put_varint(out, symbol->whole);
	op_put_string(out, symbol->folded ? symbol->folded : "");
	op_put_string(out, symbol->declared_name ? symbol->declared_name : "");
}

void op_take_function(struct op_cursor *in, struct op_stored_symbol *symbol)
{
	*symbol = (struct op_stored_symbol){ .offset = op_take_varint(in) };
	symbol->size = op_take_varint(in);
	symbol->flags = (uint8_t)op_take_varint(in);
	symbol->unit = (uint16_t)op_take_varint(in);
	symbol->name = op_take_string(in);
	symbol->file = take_optional_string(in);
	if (!(symbol->flags & HAS_MORE_VALUES))
		return;
	symbol->flags &= (uint8_t)~HAS_MORE_VALUES;
	symbol->language = (uint8_t)op_take_varint(in);
	symbol->whole = op_take_varint(in);
	symbol->folded = take_optional_string(in);
	symbol->declared_name = take_optional_string(in);
}

void op_keep_function_text(struct op_stored_symbol *symbol, GStringChunk *strings)
{
	const char **texts[] = { &symbol->name, &symbol->file, &symbol->folded,
				 &symbol->declared_name };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		if (*texts[i])
			*texts[i] = g_string_chunk_insert_const(strings, *texts[i]);
	}
}

void op_put_context(GByteArray *out, const struct op_context *context)
{
	put_fields(out, LAYOUT(context_fields), context);
}

void op_take_context(struct op_cursor *in, struct op_context *context)
{
	*context = (struct op_context){ 0 };
	take_fields(in, LAYOUT(context_fields), context);
}

void op_put_process(GByteArray *out, const struct op_process *process)
{
	put_fields(out, LAYOUT(process_fields), process);
}

void op_take_process(struct op_cursor *in, struct op_process *process)
{
	*process = (struct op_process){ 0 };
	take_fields(in, LAYOUT(process_fields), process);
	if (!process->pid)
		op_cursor_fail(in);
}

const char *op_service_of_application(const char *application)
{
	if (!application)
		return OP_PLACEHOLDER_DAMAGED;
	if (g_str_equal(application, OP_KERNEL_PATH))
		return "[kernel]";

	const char *slash = *application == '[' ? NULL : strrchr(application, '/');

	return slash && slash[1] ? slash + 1 : application;
}

void op_context_own_text(struct op_context *context, GStringChunk *strings)
{
	own_text(LAYOUT(context_fields), context, strings);
}
