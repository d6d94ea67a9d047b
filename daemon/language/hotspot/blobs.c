/*
 * A heap of the code cache is a row of blocks, each a header and a blob. The heap's map has a byte
 * for each segment: 0 in the first of a block, 255 in one that is free, and otherwise a number of
 * segments to go back by.
 *
 * A compiled method's debug data has moved twice. Up to Java 22 it follows the code. In 23 its
 * records and scopes went to a block of their own, and in 25 its table of methods went to another.
 */

#include "daemon/language/hotspot/blobs.h"

#include <xxhash.h>

#include "daemon/language/hotspot/frees.h"

#define FREE_SEGMENT 0xff
#define MAP_WINDOW 1024
#define LARGEST_BLOB (64 << 20)
#define MOST_WINDOWS 1024
#define LARGEST_FRAME (8 << 20)
#define MOST_CODELETS 1024
#define LONGEST_DESCRIPTION 80
/* Up to Java 19, code in a later state is dead, and stays in place until it is swept. */
#define NOT_ENTRANT 2

static const struct {
	const char *name;
	enum opd_jvm_code kind;
} named_kinds[] = {
	{ "nmethod", OPD_JVM_COMPILED },
	{ "native nmethod", OPD_JVM_WRAPPER },
	{ "Interpreter", OPD_JVM_INTERPRETER },
	{ "I2C/C2I adapters", OPD_JVM_ADAPTER },
	{ "MethodHandles adapters", OPD_JVM_ADAPTER },
	{ "vtable chunks", OPD_JVM_DISPATCH },
	{ "InlineCacheBuffer", OPD_JVM_DISPATCH },
};

/* The header of a block, and that of its blob. */
struct header {
	const struct opd_jvm_layout *layout;
	const uint8_t *blob;
	uint8_t bytes[2 * OPD_JVM_LARGEST_STRUCTURE];
};

static uint64_t get(const struct header *header, enum opd_jvm_field field)
{
	return opd_jvm_field_in(header->layout, field, header->blob);
}

/* Returns whether the block of the blob at @start is in use. */
static bool read_header(struct opd_jvm *jvm, uint64_t start, struct header *header)
{
	size_t block = jvm->layout.sizes[OPD_JVM_HEAP_BLOCK];

	header->layout = &jvm->layout;
	header->blob = header->bytes + block;
	opd_remote_read_some(jvm->memory, start - block, header->bytes,
			     block + OPD_JVM_LARGEST_STRUCTURE);
	return opd_jvm_field_in(&jvm->layout, OPD_JVM_BLOCK_USED, header->bytes);
}

static bool has_method(enum opd_jvm_code kind)
{
	return kind == OPD_JVM_COMPILED || kind == OPD_JVM_WRAPPER || kind == OPD_JVM_LINK;
}

/* Each compilation has a number of its own. The size is left out, as the interpreter's shrinks. */
static uint64_t identity_of(const struct header *header, enum opd_jvm_code kind)
{
	uint64_t parts[] = { get(header, OPD_JVM_BLOB_NAME), get(header, OPD_JVM_BLOB_FRAME_SIZE),
			     has_method(kind) ? get(header, OPD_JVM_NMETHOD_COMPILE_ID) : 0 };

	return XXH3_64bits(parts, sizeof(parts));
}

/* Returns the start of the blob whose block has @address, or 0. */
static uint64_t find_start(struct opd_jvm *jvm, const struct opd_jvm_heap *heap, uint64_t address)
{
	uint64_t segment = (address - heap->start) >> heap->segment_bits;
	uint8_t map[MAP_WINDOW];

	for (unsigned i = 0; i < MOST_WINDOWS; i++) {
		uint64_t first = op_sub_saturating(segment + 1, MAP_WINDOW);

		if (!opd_remote_read(jvm->memory, heap->map + first, map, segment + 1 - first))
			break;
		while (segment >= first) {
			uint8_t back = map[segment - first];

			if (back == FREE_SEGMENT || back > segment)
				return 0;
			if (!back)
				return heap->start + (segment << heap->segment_bits) +
				       jvm->layout.sizes[OPD_JVM_HEAP_BLOCK];
			segment -= back;
		}
	}
	return 0;
}

static enum opd_jvm_code kind_of(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(named_kinds); i++) {
		if (g_str_equal(name, named_kinds[i].name))
			return named_kinds[i].kind;
	}
	return OPD_JVM_STUB;
}

static void find_debug_data(struct opd_jvm_blob *blob, const struct header *header)
{
	uint64_t start = blob->tenant.start, apart = get(header, OPD_JVM_NMETHOD_IMMUTABLE_DATA);

	if (header->layout->version < 23) {
		blob->deopt_handlers[0] = get(header, OPD_JVM_NMETHOD_DEOPT_BEGIN);
		blob->deopt_handlers[1] = get(header, OPD_JVM_NMETHOD_DEOPT_MH_BEGIN);
		blob->records = start + get(header, OPD_JVM_NMETHOD_PCS_OFFSET);
		blob->records_end = start + get(header, OPD_JVM_NMETHOD_DEPENDENCIES_OFFSET);
		blob->scopes = get(header, OPD_JVM_NMETHOD_SCOPES_BEGIN);
		blob->metadata = start + get(header, OPD_JVM_NMETHOD_METADATA_OFFSET);
		return;
	}
	blob->deopt_handlers[0] = start + get(header, OPD_JVM_NMETHOD_DEOPT_OFFSET);
	blob->deopt_handlers[1] = start + get(header, OPD_JVM_NMETHOD_DEOPT_MH_OFFSET);
	blob->records = apart + get(header, OPD_JVM_NMETHOD_PCS_OFFSET);
	blob->records_end = blob->scopes = apart + get(header, OPD_JVM_NMETHOD_SCOPES_OFFSET);
	blob->metadata = header->layout->version < 25
				 ? blob->code_end + get(header, OPD_JVM_NMETHOD_METADATA_OFFSET)
				 : get(header, OPD_JVM_BLOB_MUTABLE_DATA) +
					   get(header, OPD_JVM_BLOB_RELOCATION_SIZE);
}

static void read_compiled(struct opd_jvm_blob *blob, const struct header *header)
{
	blob->read_at = op_now();
	blob->method_address = get(header, OPD_JVM_NMETHOD_METHOD);
	blob->frame_complete = blob->code + get(header, OPD_JVM_BLOB_FRAME_COMPLETE);
	blob->stubs = blob->tenant.start + get(header, OPD_JVM_NMETHOD_STUB_OFFSET);
	blob->own_address_offset = get(header, OPD_JVM_NMETHOD_ORIG_PC_OFFSET);
	blob->oop_maps = get(header, OPD_JVM_BLOB_OOP_MAPS);
	if (blob->kind == OPD_JVM_COMPILED)
		find_debug_data(blob, header);
}

static void release(struct opd_jvm_tenant *tenant)
{
	struct opd_jvm_blob *blob = (struct opd_jvm_blob *)tenant;

	*blob->all_bytes -= blob->bytes;
	g_clear_pointer(&blob->sites, g_hash_table_unref);
	opd_jvm_method_unref(blob->method);
	g_free(blob);
}

static struct opd_jvm_tenant *read_blob(void *data, uint64_t address, G_GNUC_UNUSED uint64_t time)
{
	struct opd_jvm *jvm = data;
	char name[LONGEST_DESCRIPTION];
	struct header header;
	uint64_t start = 0;

	for (const struct opd_jvm_heap *heap = jvm->layout.heaps;
	     heap < jvm->layout.heaps + jvm->layout.heap_count; heap++) {
		if (address >= heap->start && address < heap->end)
			start = find_start(jvm, heap, address);
	}
	if (!start || !read_header(jvm, start, &header) ||
	    !opd_remote_read_some(jvm->memory, get(&header, OPD_JVM_BLOB_NAME), name, sizeof(name)))
		return NULL;
	name[sizeof(name) - 1] = '\0';

	enum opd_jvm_code kind = kind_of(name);
	uint64_t size = get(&header, OPD_JVM_BLOB_SIZE);
	uint64_t frame_size = 8 * get(&header, OPD_JVM_BLOB_FRAME_SIZE);

	if (kind == OPD_JVM_WRAPPER && !frame_size)
		kind = OPD_JVM_LINK;
	/* A method's state is negative until its code has been installed. */
	if (size > LARGEST_BLOB || address - start >= size ||
	    (has_method(kind) && (int64_t)get(&header, OPD_JVM_NMETHOD_STATE) < 0))
		return NULL;

	struct opd_jvm_blob *blob = g_new(struct opd_jvm_blob, 1);

	*blob = (struct opd_jvm_blob){
		.tenant = { .start = start,
			    .size = size,
			    .is_unique = true,
			    .is_permanent = !has_method(kind),
			    .needs_looks = !has_method(kind) },
		.identity = identity_of(&header, kind),
		.bytes = sizeof(*blob) + 5 * OPD_JVM_OVERHEAD,
		.all_bytes = jvm->bytes,
		.kind = kind,
		.code = jvm->layout.version < 23 ? get(&header, OPD_JVM_BLOB_CODE_BEGIN)
						 : start + get(&header, OPD_JVM_BLOB_CODE_OFFSET),
		.code_end = start + get(&header, OPD_JVM_BLOB_DATA_OFFSET),
		.frame_size = frame_size <= LARGEST_FRAME ? (uint32_t)frame_size : 0,
	};
	*blob->all_bytes += blob->bytes;
	if (has_method(kind))
		read_compiled(blob, &header);
	return &blob->tenant;
}

static bool read_again(struct opd_jvm *jvm, const struct opd_jvm_blob *blob, struct header *header)
{
	return read_header(jvm, blob->tenant.start, header) &&
	       identity_of(header, blob->kind) == blob->identity;
}

bool opd_jvm_is_intact(struct opd_jvm *jvm, const struct opd_jvm_blob *blob)
{
	struct opd_jvm_blob now = *blob;
	struct header header;

	if (!read_again(jvm, blob, &header))
		return false;
	/* Debug data that lies apart is freed before its blob. */
	if (blob->kind == OPD_JVM_COMPILED)
		find_debug_data(&now, &header);
	return !has_method(blob->kind) ||
	       (get(&header, OPD_JVM_NMETHOD_STATE) <= NOT_ENTRANT &&
		now.records == blob->records && now.metadata == blob->metadata);
}

static bool is_still_there(void *jvm, struct opd_jvm_tenant *tenant, G_GNUC_UNUSED uint64_t time)
{
	struct header header;

	if (!read_again(jvm, (struct opd_jvm_blob *)tenant, &header))
		return false;

	uint64_t size = get(&header, OPD_JVM_BLOB_SIZE);

	if (!size || size > tenant->size)
		return false;
	tenant->size = size;
	return true;
}

const struct opd_jvm_history_ops opd_jvm_blob_ops = {
	.read = read_blob,
	.is_still_there = is_still_there,
	.find_calm = opd_jvm_find_calm_of_code,
	.release = release,
};

/* A method's entry is described as in "method entry point (kind = zerolocals_synchronized)". */
static enum opd_jvm_role role_of(const char *description)
{
	if (g_str_has_prefix(description, "method entry point"))
		return strstr(description, "= zerolocals") || strstr(description, "= native")
			       ? OPD_JVM_ENTRY
			       : OPD_JVM_INTRINSIC;
	return strstr(description, "return entry points") ||
			       strstr(description, "deoptimization entry points")
		       ? OPD_JVM_RESUME
		       : OPD_JVM_BYTECODE;
}

static struct opd_jvm_codelet last_codelet(const GArray *codelets, size_t count)
{
	return count ? g_array_index(codelets, struct opd_jvm_codelet, count - 1)
		     : (struct opd_jvm_codelet){ 0 };
}

/* The first samples may come while the interpreter is still being made. */
static void read_more_codelets(struct opd_jvm *jvm)
{
	uint64_t buffer = opd_jvm_read(jvm, OPD_JVM_QUEUE_BUFFER, jvm->layout.interpreter);
	uint64_t end = buffer + opd_jvm_read(jvm, OPD_JVM_QUEUE_END, jvm->layout.interpreter);
	struct opd_jvm_codelet codelet = last_codelet(jvm->codelets, jvm->codelets->len);
	char text[LONGEST_DESCRIPTION] = "";

	for (codelet.start = MAX(codelet.end, buffer);
	     codelet.start < end && jvm->codelets->len < MOST_CODELETS;
	     codelet.start = codelet.end) {
		uint64_t address = opd_jvm_read(jvm, OPD_JVM_CODELET_DESCRIPTION, codelet.start);

		opd_remote_read_some(jvm->memory, address, text, sizeof(text) - 1);
		codelet.role = role_of(text);
		codelet.end =
			codelet.start + opd_jvm_read(jvm, OPD_JVM_CODELET_SIZE, codelet.start);
		if (codelet.end <= codelet.start || codelet.end > end)
			return;
		g_array_append_val(jvm->codelets, codelet);
	}
}

struct opd_jvm_codelet opd_jvm_find_codelet(struct opd_jvm *jvm, uint64_t address)
{
	const GArray *codelets = jvm->codelets;

	if (address >= last_codelet(codelets, codelets->len).end)
		read_more_codelets(jvm);

	struct opd_jvm_codelet codelet = last_codelet(
		codelets, op_upper_bound(codelets->data, codelets->len, sizeof(codelet), address));

	return address < codelet.end ? codelet : (struct opd_jvm_codelet){ 0 };
}
