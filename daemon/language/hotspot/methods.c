/*
 *     Method -> ConstMethod -> ConstantPool -> InstanceKlass -> the Symbol of the class's name
 *                |              |
 *                |              + a slot each for the Symbols of the method's name and the source
 *                + its bytecodes follow it, and then its table of lines
 *
 * When a class is unloaded, one of the same shape often takes over every one of these addresses.
 * So a method's identity is a hash of its names and its lines too. Only the JVM's three own
 * loaders never unload a class.
 */

#include "daemon/language/hotspot/methods.h"

#include <xxhash.h>

#include "daemon/language/hotspot/frees.h"

#define HAS_LINES 1 /* Among the flags of a ConstMethod. */
#define LINE_ESCAPE 0xff
#define LONGEST_SYMBOL 1000
#define LONGEST_LINE_TABLE (64 << 10)
/* This much of a table of lines goes into an identity. */
#define HASHED_LINES 64
/* A loader's name is not described, and is among so many words after its link to the next. */
#define LOADER_NAME_WORDS 4

/* What is read of a method each time that it is looked at. */
struct glance {
	uint64_t identity; /* It is 0 if there is no method. */
	struct opd_jvm_class *class;
	uint64_t bytecodes, bytecode_size, lines_size;
	char name[LONGEST_SYMBOL + 1];
	uint8_t bytes[OPD_JVM_LARGEST_STRUCTURE]; /* From the start of its ConstMethod. */
	const uint8_t *lines; /* Its table of lines, if all of that is among @bytes. */
};

/* Cuts a long text. Freed memory seldom passes for a Symbol, since no name has a null byte. */
static bool read_symbol(struct opd_jvm *jvm, uint64_t address, char text[LONGEST_SYMBOL + 1])
{
	uint8_t bytes[OPD_JVM_LARGEST_STRUCTURE + LONGEST_SYMBOL];
	size_t got = opd_remote_read_some(jvm->memory, address, bytes, OPD_JVM_LARGEST_STRUCTURE);
	size_t body = jvm->layout.fields[OPD_JVM_SYMBOL_BODY].offset;
	size_t length = opd_jvm_field_in(&jvm->layout, OPD_JVM_SYMBOL_LENGTH, bytes);

	length = MIN(length, LONGEST_SYMBOL);
	if (!length ||
	    (body + length > got && !opd_remote_read(jvm->memory, address, bytes, body + length)))
		return false;
	memcpy(text, bytes + body, length);
	text[length] = '\0';
	return strlen(text) == length;
}

static uint64_t symbol_in_pool(struct opd_jvm *jvm, const struct opd_jvm_class *class,
			       uint64_t index)
{
	uint64_t slot = class->pool + jvm->layout.sizes[OPD_JVM_CONSTANT_POOL] + 8 * index;

	return index && index < class->pool_length ? opd_remote_number(jvm->memory, slot, 8) : 0;
}

static char *keep_text(struct opd_jvm *jvm, char *text)
{
	*jvm->bytes += strlen(text) + OPD_JVM_OVERHEAD;
	return text;
}

static void drop_text(struct opd_jvm *jvm, char *text)
{
	*jvm->bytes -= text ? strlen(text) + OPD_JVM_OVERHEAD : 0;
	g_free(text);
}

static void forget_class(struct opd_jvm *jvm, struct opd_jvm_class *class)
{
	drop_text(jvm, class->name);
	drop_text(jvm, class->file);
	*class = (struct opd_jvm_class){ 0 };
}

void opd_jvm_forget_classes(struct opd_jvm *jvm)
{
	for (size_t i = 0; i < OPD_JVM_REMEMBERED_CLASSES; i++)
		forget_class(jvm, &jvm->classes[i]);
}

/* A class can be trusted to be permanent if it was read before anything had been unloaded. */
static bool has_stayed(const struct opd_jvm *jvm, const struct opd_jvm_class *class)
{
	const struct opd_jvm_history *methods = &jvm->methods;

	return class->is_permanent && !methods->needs_looks && !methods->calm_since &&
	       methods->checked > class->seen;
}

/* The methods of a class that are looked at together share one look at the class. */
static struct opd_jvm_class *find_class(struct opd_jvm *jvm, uint64_t pool, uint64_t time)
{
	struct opd_jvm_class *class =
		&jvm->classes[XXH3_64bits(&pool, sizeof(pool)) % OPD_JVM_REMEMBERED_CLASSES];
	const struct opd_jvm_layout *layout = &jvm->layout;
	char name[LONGEST_SYMBOL + 1];

	if (class->pool == pool && class->identity &&
	    (class->seen >= time || has_stayed(jvm, class)))
		return class;

	uint8_t bytes[OPD_JVM_LARGEST_STRUCTURE] = { 0 };
	uint64_t now = op_now();

	if (!opd_remote_read(jvm->memory, pool, bytes, layout->sizes[OPD_JVM_CONSTANT_POOL]))
		return NULL;

	uint64_t holder = opd_jvm_field_in(layout, OPD_JVM_POOL_HOLDER, bytes);

	if (!read_symbol(jvm, opd_jvm_read(jvm, OPD_JVM_CLASS_NAME, holder), name))
		return NULL;
	forget_class(jvm, class);
	*class = (struct opd_jvm_class){
		.pool = pool,
		.seen = now,
		.identity = XXH3_64bits_withSeed(name, strlen(name), pool) | 1,
		.source = opd_jvm_field_in(layout, OPD_JVM_POOL_SOURCE_INDEX, bytes),
		.pool_length = opd_jvm_field_in(layout, OPD_JVM_POOL_LENGTH, bytes),
		.holder = holder,
		.name = keep_text(jvm, g_strdup(name)),
	};
	return class;
}

/* The boot loader has no object. All but the other two have a hash after their quoted name. */
static bool has_permanent_loader(struct opd_jvm *jvm, uint64_t holder)
{
	const struct opd_jvm_layout *layout = &jvm->layout;
	uint8_t bytes[OPD_JVM_LARGEST_STRUCTURE + 8 * LOADER_NAME_WORDS] = { 0 };
	size_t words = layout->fields[OPD_JVM_LOADER_NEXT].offset + 8;
	struct op_cursor in = op_cursor_over(bytes + words, 8 * (size_t)LOADER_NAME_WORDS);
	char name[LONGEST_SYMBOL + 1];

	if (!layout->fields[OPD_JVM_LOADER_IS_HIDDEN].size ||
	    !opd_remote_read(jvm->memory, opd_jvm_read(jvm, OPD_JVM_CLASS_LOADER, holder), bytes,
			     words + in.left) ||
	    opd_jvm_field_in(layout, OPD_JVM_LOADER_IS_HIDDEN, bytes))
		return false;
	if (!opd_jvm_field_in(layout, OPD_JVM_LOADER_OBJECT, bytes))
		return true;
	while (in.left) {
		if (read_symbol(jvm, op_take_u64(&in), name) &&
		    (g_str_equal(name, "'app'") || g_str_equal(name, "'platform'")))
			return true;
	}
	return false;
}

/* Returns false if the process could not be read to the end. */
static bool describe_class(struct opd_jvm *jvm, struct opd_jvm_class *class)
{
	char source[LONGEST_SYMBOL + 1];

	if (class->is_described)
		return true;

	uint64_t index =
		class->source | opd_jvm_read(jvm, OPD_JVM_CLASS_SOURCE_INDEX, class->holder);
	bool is_permanent = has_permanent_loader(jvm, class->holder);
	const char *slash = strrchr(class->name, '/');
	int folder = slash ? (int)(slash + 1 - class->name) : 0;

	if (read_symbol(jvm, symbol_in_pool(jvm, class, index), source))
		class->file =
			keep_text(jvm, g_strdup_printf("%.*s%s", folder, class->name, source));
	else if (!opd_jvm_is_readable(jvm))
		return false;
	class->is_permanent = is_permanent;
	class->is_described = true;
	return true;
}

static void glance_at(struct opd_jvm *jvm, uint64_t address, uint64_t time, struct glance *glance)
{
	const struct opd_jvm_layout *layout = &jvm->layout;
	size_t header = layout->sizes[OPD_JVM_CONST_METHOD];
	uint8_t *bytes = glance->bytes, lines[HASHED_LINES];

	glance->identity = 0;

	uint64_t constant = opd_jvm_read(jvm, OPD_JVM_METHOD_CONST, address);
	size_t got = opd_remote_read_some(jvm->memory, constant, bytes, sizeof(glance->bytes));
	uint64_t size = 8 * opd_jvm_field_in(layout, OPD_JVM_CONST_WORDS, bytes);

	glance->bytecodes = constant + header;
	glance->bytecode_size = (uint16_t)opd_jvm_field_in(layout, OPD_JVM_CONST_CODE_SIZE, bytes);

	size_t lines_start = header + glance->bytecode_size;

	if (got < header || size < lines_start)
		return;
	glance->lines_size = opd_jvm_field_in(layout, OPD_JVM_CONST_FLAGS, bytes) & HAS_LINES
				     ? MIN(size - lines_start, LONGEST_LINE_TABLE)
				     : 0;
	glance->lines = lines_start + glance->lines_size <= got ? bytes + lines_start : NULL;
	glance->class = find_class(jvm, opd_jvm_field_in(layout, OPD_JVM_CONST_POOL, bytes), time);

	uint64_t name_index = opd_jvm_field_in(layout, OPD_JVM_CONST_NAME_INDEX, bytes);
	size_t hashed = MIN(glance->lines_size, HASHED_LINES);

	if (!glance->class ||
	    !read_symbol(jvm, symbol_in_pool(jvm, glance->class, name_index), glance->name))
		return;
	if (lines_start + hashed <= got)
		memcpy(lines, bytes + lines_start, hashed);
	else if (!opd_remote_read(jvm->memory, constant + lines_start, lines, hashed))
		return;

	/* Other tables follow the null that ends the lines, and the JVM may change those. */
	uint64_t parts[] = { constant,
			     size,
			     glance->bytecode_size,
			     glance->class->identity,
			     XXH3_64bits(glance->name, strlen(glance->name)),
			     XXH3_64bits(lines, strnlen((const char *)lines, hashed)) };

	glance->identity = XXH3_64bits(parts, sizeof(parts)) | 1;
}

static uint32_t take_signed(const struct opd_jvm_layout *layout, struct op_cursor *in)
{
	uint32_t number = opd_jvm_take_number(layout, in);

	return number >> 1 ^ -(number & 1);
}

static int compare_lines(const void *a, const void *b)
{
	return OP_COMPARE(((const struct opd_jvm_line *)a)->index,
			  ((const struct opd_jvm_line *)b)->index);
}

/* Each entry is the step from the one before: 5 bits of bytecodes and 3 of lines, or an escape. */
static bool read_lines(struct opd_jvm *jvm, const struct glance *glance, GArray *lines)
{
	g_autofree uint8_t *bytes = glance->lines ? NULL : g_malloc(glance->lines_size);
	struct op_cursor in = op_cursor_over(bytes ? bytes : glance->lines, glance->lines_size);
	struct opd_jvm_line entry = { 0 };

	if (bytes && !opd_remote_read(jvm->memory, glance->bytecodes + glance->bytecode_size, bytes,
				      in.left))
		return false;
	for (uint8_t step; (step = op_take_u8(&in));) {
		entry.index += (uint16_t)(step == LINE_ESCAPE ? take_signed(&jvm->layout, &in)
							      : step >> 3U);
		entry.line += (uint16_t)(step == LINE_ESCAPE ? take_signed(&jvm->layout, &in)
							     : step & 7U);
		g_array_append_val(lines, entry);
	}
	g_array_sort(lines, compare_lines);
	return true;
}

/* A class that the JVM makes has its address or a serial number, which differ from run to run. */
static void drop_serial(char *class)
{
	char *address = strstr(class, "+0x"), *lambda;

	if (address)
		*address = '\0';
	if ((lambda = strstr(class, "$$Lambda$")))
		lambda[strlen("$$Lambda")] = '\0';
}

static struct opd_jvm_tenant *read_method(void *data, uint64_t address, uint64_t time)
{
	struct opd_jvm *jvm = data;
	g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct opd_jvm_line));
	struct glance glance;

	glance_at(jvm, address, time, &glance);
	if (!glance.identity || !describe_class(jvm, glance.class) ||
	    !read_lines(jvm, &glance, lines))
		return NULL;

	g_autofree char *class = g_strdup(glance.class->name);
	size_t lines_size = lines->len * sizeof(struct opd_jvm_line);
	struct opd_jvm_method *method = g_malloc(sizeof(*method) + lines_size);

	*method = (struct opd_jvm_method){
		.tenant = { .start = address,
			    .size = 1,
			    .is_permanent = glance.class->is_permanent },
		.identity = glance.identity,
		.references = 1,
		.all_bytes = jvm->bytes,
		.bytecodes = glance.bytecodes,
		.bytecode_size = (uint32_t)glance.bytecode_size,
		.line_count = lines->len,
	};
	if (lines_size)
		memcpy(method->lines, lines->data, lines_size);
	method->first_line = opd_jvm_line_of(method, 0);
	method->file = g_strdup(glance.class->file);
	drop_serial(class);
	method->name = g_strconcat(g_strdelimit(class, "/", '.'), ".", glance.name, NULL);
	method->bytes = sizeof(*method) + lines_size + strlen(method->name) +
			(method->file ? strlen(method->file) : 0) + 2 * OPD_JVM_OVERHEAD;
	*method->all_bytes += method->bytes;
	return &method->tenant;
}

static bool is_still_there(void *jvm, struct opd_jvm_tenant *tenant, uint64_t time)
{
	struct glance glance;

	glance_at(jvm, tenant->start, time, &glance);
	return glance.identity == ((struct opd_jvm_method *)tenant)->identity;
}

struct opd_jvm_method *opd_jvm_method_ref(struct opd_jvm_method *method)
{
	if (method)
		method->references++;
	return method;
}

void opd_jvm_method_unref(struct opd_jvm_method *method)
{
	if (!method || --method->references)
		return;
	*method->all_bytes -= method->bytes;
	g_free(method->name);
	g_free(method->file);
	g_free(method);
}

static void release(struct opd_jvm_tenant *tenant)
{
	opd_jvm_method_unref((struct opd_jvm_method *)tenant);
}

const struct opd_jvm_history_ops opd_jvm_method_ops = {
	.read = read_method,
	.is_still_there = is_still_there,
	.find_calm = opd_jvm_find_calm_of_methods,
	.release = release,
};

static bool may_be_method(uint64_t address)
{
	return address && address % 8 == 0;
}

struct opd_jvm_method *opd_jvm_find_method(struct opd_jvm *jvm, uint64_t address)
{
	if (!may_be_method(address))
		return NULL;
	return (struct opd_jvm_method *)opd_jvm_history_find(&jvm->methods, address, jvm->time,
							     jvm->is_walking);
}

struct opd_jvm_method *opd_jvm_find_live_method(struct opd_jvm *jvm, uint64_t address,
						uint64_t time)
{
	if (!may_be_method(address))
		return NULL;
	return (struct opd_jvm_method *)opd_jvm_history_find_after(&jvm->methods, address, time);
}

uint32_t opd_jvm_line_of(const struct opd_jvm_method *method, uint32_t index)
{
	size_t low = 0, high = method->line_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (method->lines[middle].index <= index)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? method->lines[low - 1].line : 0;
}
