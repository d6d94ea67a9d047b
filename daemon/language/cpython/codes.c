#include "daemon/language/cpython/codes.h"

#include <stdatomic.h>

#include "daemon/language/cpython/lines.h"
#include "daemon/language/language.h"

/* What the allocator and the set add to a code with its three strings and its range. */
#define OVERHEAD_BYTES 112
#define LARGEST_LINE_TABLE (256 << 10)
#define LARGEST_BYTECODE (16 << 20)
#define INSTRUCTION_BYTES 2
#define TREE_NODE_BYTES 48
#define PAGE_BYTES 4096
#define SEARCHED_PAGES 3
#define OBJECT_ALIGNMENT 8
/* Python decodes a byte of a path that is not UTF-8 as this character plus the byte. */
#define ESCAPED_BYTES 0xdc00

/* Addresses that stand for a code. */
struct range {
	uint64_t start, size;
	struct opd_cpython_code *code;
};

struct opd_cpython_codes {
	const struct opd_cpython_layout *layout;
	uint64_t type;
	GHashTable *all; /* A set, by address and stamp. */
	GTree *ranges;	 /* A set. Each has displaced the older ones that it overlapped. */
	size_t bytes;
	size_t budget; /* It is for all processes together. */
	GMutex lock;
};

/* What the codes of all processes take, and how many processes have any. */
static atomic_size_t all_bytes, holders;

static void charge(struct opd_cpython_codes *codes, size_t bytes)
{
	if (!codes->bytes)
		holders++;
	codes->bytes += bytes;
	all_bytes += bytes;
}

static void forget(struct opd_cpython_codes *codes)
{
	if (!codes->bytes)
		return;
	g_tree_remove_all(codes->ranges);
	g_hash_table_remove_all(codes->all);
	all_bytes -= codes->bytes;
	holders--;
	codes->bytes = 0;
}

static guint hash_code(const void *item)
{
	const struct opd_cpython_code *code = item;

	return (guint)(code->address >> 4) ^ code->stamp;
}

static gboolean is_same_code(const void *left, const void *right)
{
	const struct opd_cpython_code *a = left, *b = right;

	return a->address == b->address && a->stamp == b->stamp;
}

static void free_code(void *item)
{
	struct opd_cpython_code *code = item;

	g_free(code->function);
	g_free(code->file);
	g_free(code->lines);
	g_free(code);
}

static int compare_ranges(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
	const struct range *a = left, *b = right;

	return op_ranges_overlap(a->start, a->size, b->start, b->size)
		       ? 0
		       : OP_COMPARE(a->start, b->start);
}

struct opd_cpython_codes *opd_cpython_codes_new(const struct opd_cpython_layout *layout,
						uint64_t code_type, size_t budget)
{
	struct opd_cpython_codes *codes = g_new0(struct opd_cpython_codes, 1);

	codes->layout = layout;
	codes->type = code_type;
	codes->budget = budget;
	g_mutex_init(&codes->lock);
	codes->all = g_hash_table_new_full(hash_code, is_same_code, free_code, NULL);
	codes->ranges = g_tree_new_full(compare_ranges, NULL, g_free, NULL);
	return codes;
}

void opd_cpython_codes_free(struct opd_cpython_codes *codes)
{
	forget(codes);
	g_tree_unref(codes->ranges);
	g_hash_table_unref(codes->all);
	g_mutex_clear(&codes->lock);
	g_free(codes);
}

GMutex *opd_cpython_codes_lock(struct opd_cpython_codes *codes)
{
	return &codes->lock;
}

void opd_cpython_codes_trim(struct opd_cpython_codes *codes, bool is_idle)
{
	if (is_idle ? all_bytes > codes->budget / 2
		    : all_bytes > codes->budget && codes->bytes * holders > codes->budget)
		forget(codes);
}

static void add_range(struct opd_cpython_codes *codes, struct range range)
{
	struct range *copy = g_memdup2(&range, sizeof(range));

	while (g_tree_remove(codes->ranges, copy))
		continue;
	g_tree_insert(codes->ranges, copy, copy);
	charge(codes, sizeof(range) + TREE_NODE_BYTES);
}

static const struct range *range_at(const struct opd_cpython_codes *codes, uint64_t address)
{
	return g_tree_lookup(codes->ranges, &(struct range){ .start = address, .size = 1 });
}

static void append_character(GString *text, gunichar character)
{
	if (character - (ESCAPED_BYTES + 0x80) < 0x80)
		g_string_append_c(text, (char)(character - ESCAPED_BYTES));
	else
		g_string_append_unichar(text, character && g_unichar_validate(character) ? character
											 : 0xfffd);
}

/* Returns the str object at @address in UTF-8, or NULL. */
static char *read_text(const struct opd_cpython_layout *layout, struct opd_remote *memory,
		       uint64_t address)
{
	struct opd_cpython_head head = { 0 };
	uint8_t characters[OPD_LONGEST_SCRIPT_NAME * sizeof(gunichar)];

	if (!opd_remote_read(memory, address, &head, MIN(layout->at.str_ascii_data, sizeof(head))))
		return NULL;

	uint64_t state = opd_cpython_field(&head, layout->at.str_state, sizeof(uint32_t));
	size_t width = state >> layout->str_kind_bit & 7;
	size_t size = width *
		      MIN(opd_cpython_word(&head, layout->at.object_size), OPD_LONGEST_SCRIPT_NAME);

	address += layout->at.str_ascii_data;
	address += state >> layout->str_ascii_bit & 1 ? 0 : layout->str_wide_header;
	if (!(state >> layout->str_compact_bit & 1) || (width != 1 && width != 2 && width != 4) ||
	    !opd_remote_read(memory, address, characters, size))
		return NULL;

	GString *text = g_string_sized_new(size);

	for (struct op_cursor in = op_cursor_over(characters, size); in.left;)
		append_character(text, (gunichar)op_take_fixed(&in, width));
	return g_string_free(text, FALSE);
}

static uint64_t read_length(const struct opd_cpython_layout *layout, struct opd_remote *memory,
			    uint64_t object)
{
	return opd_remote_number(memory, object + layout->at.object_size, sizeof(uint64_t));
}

size_t opd_cpython_stamped_bytes(const struct opd_cpython_layout *layout)
{
	const struct opd_cpython_offsets *at = &layout->at;
	size_t last =
		MAX(MAX(at->code_name, at->code_file), MAX(at->code_lines, at->code_first_line));

	return MIN(last + sizeof(uint64_t), OPD_CPYTHON_HEAD_BYTES);
}

uint32_t opd_cpython_stamp_of(const struct opd_cpython_layout *layout,
			      const struct opd_cpython_head *head)
{
	const struct opd_cpython_offsets *at = &layout->at;

	return opd_cpython_stamp(
		opd_cpython_word(head, at->code_name), opd_cpython_word(head, at->code_file),
		opd_cpython_word(head, at->code_lines),
		(uint32_t)opd_cpython_field(head, at->code_first_line, sizeof(uint32_t)));
}

/* Reads the head of the code object at @address. Returns its stamp, or 0. */
static uint32_t read_head(const struct opd_cpython_layout *layout, struct opd_remote *memory,
			  uint64_t address, struct opd_cpython_head *head)
{
	size_t got = opd_remote_read_some(memory, address, head, sizeof(*head));

	return got < opd_cpython_stamped_bytes(layout) ? 0 : opd_cpython_stamp_of(layout, head);
}

static uint32_t read_stamp(const struct opd_cpython_layout *layout, struct opd_remote *memory,
			   uint64_t address)
{
	struct opd_cpython_head head;

	return read_head(layout, memory, address, &head);
}

/* A program that refers to libpython's PyCode_Type may have a copy of it, which is the one in use.
 */
static bool is_code_type(struct opd_cpython_codes *codes, struct opd_remote *memory, uint64_t type)
{
	uint64_t name_field = type + codes->layout->at.object_size + sizeof(uint64_t);
	char name[sizeof("code")];

	if (type != codes->type &&
	    opd_remote_string(memory, opd_remote_number(memory, name_field, sizeof(uint64_t)), name,
			      sizeof(name)) &&
	    g_str_equal(name, "code"))
		codes->type = type;
	return type == codes->type;
}

/* Fills in @code, which has its address and stamp. Returns false if it is not there. */
static bool read_code(struct opd_cpython_codes *codes, struct opd_remote *memory,
		      struct opd_cpython_code *code)
{
	const struct opd_cpython_layout *layout = codes->layout;
	const struct opd_cpython_offsets *at = &layout->at;
	struct opd_cpython_head head;

	if (read_head(layout, memory, code->address, &head) != code->stamp ||
	    !is_code_type(codes, memory, opd_cpython_word(&head, at->object_type)))
		return false;

	uint64_t name = opd_cpython_word(&head, at->code_name);
	uint64_t file = opd_cpython_word(&head, at->code_file);
	uint64_t lines = opd_cpython_word(&head, at->code_lines);

	code->function = read_text(layout, memory, name);
	code->file = read_text(layout, memory, file);
	if (!code->function || !code->file)
		return false;
	code->first_line =
		(uint32_t)opd_cpython_field(&head, at->code_first_line, sizeof(uint32_t));
	code->is_glue = name == file && !code->first_line;
	if (layout->minor == 10) {
		uint64_t bytes = opd_cpython_word(&head, at->code_bytecode);

		code->bytecode = bytes + at->bytes_data;
		code->bytecode_size = read_length(layout, memory, bytes);
	} else {
		code->bytecode = code->address + at->code_bytecode;
		code->bytecode_size = opd_cpython_word(&head, at->object_size) * INSTRUCTION_BYTES;
	}
	code->bytecode_size = CLAMP(code->bytecode_size, 1, LARGEST_BYTECODE);

	uint64_t size = read_length(layout, memory, lines);

	size = MIN(size, MIN(LARGEST_LINE_TABLE, memory->bytes_left));
	code->lines = g_malloc(size);
	code->lines_size = opd_remote_read_some(memory, lines + at->bytes_data, code->lines, size);
	code->lines = g_realloc(code->lines, code->lines_size);
	return true;
}

const struct opd_cpython_code *opd_cpython_codes_get(struct opd_cpython_codes *codes,
						     struct opd_remote *memory, uint64_t address,
						     uint32_t stamp, uint64_t time)
{
	struct opd_cpython_code wanted = { .address = address, .stamp = stamp, .first_seen = time };
	struct opd_cpython_code *code = g_hash_table_lookup(codes->all, &wanted);

	if (code) {
		code->first_seen = MIN(code->first_seen, time);
		code->last_seen = MAX(code->last_seen, time);
		return code;
	}
	if (!stamp)
		return NULL;
	code = g_memdup2(&wanted, sizeof(wanted));
	code->last_seen = time;
	if (!read_code(codes, memory, code)) {
		free_code(code);
		return NULL;
	}
	g_hash_table_add(codes->all, code);
	charge(codes, OVERHEAD_BYTES + sizeof(*code) + strlen(code->function) + strlen(code->file) +
			      code->lines_size);
	add_range(codes, codes->layout->minor == 10
				 ? (struct range){ address, 1, code }
				 : (struct range){ code->bytecode, code->bytecode_size, code });
	return code;
}

/* The memory of a code is reused once it is freed, so it must be seen both before and after. */
const struct opd_cpython_code *opd_cpython_codes_find(struct opd_cpython_codes *codes,
						      struct opd_remote *memory, uint64_t pointer,
						      uint64_t time)
{
	const struct range *range = range_at(codes, pointer);
	struct opd_cpython_code *code = range ? range->code : NULL;

	if (!code || code->is_glue || time < code->first_seen)
		return NULL;
	if (time > code->last_seen) {
		uint64_t now = op_now();

		if (read_stamp(codes->layout, memory, code->address) != code->stamp)
			return NULL;
		code->last_seen = now;
	}
	return code;
}

/* Returns the address of the last word up to @pointer that has @value, or 0 if none is near. */
static uint64_t search_back(struct opd_remote *memory, uint64_t pointer, uint64_t value)
{
	uint64_t words[PAGE_BYTES / OBJECT_ALIGNMENT];
	uint64_t page = pointer / PAGE_BYTES * PAGE_BYTES;

	for (int i = 0; i < SEARCHED_PAGES && opd_remote_read(memory, page, words, PAGE_BYTES);
	     i++, page -= PAGE_BYTES) {
		for (size_t word = G_N_ELEMENTS(words); word--;) {
			if (words[word] == value && page + word * OBJECT_ALIGNMENT <= pointer)
				return page + word * OBJECT_ALIGNMENT;
		}
	}
	return 0;
}

void opd_cpython_codes_search(struct opd_cpython_codes *codes, struct opd_remote *memory,
			      uint64_t pointer)
{
	const struct opd_cpython_layout *layout = codes->layout;
	uint64_t address = pointer;

	if (!pointer)
		return;
	if (layout->minor > 10) {
		address = search_back(memory, pointer, codes->type) - layout->at.object_type;
		if ((pointer - address - layout->at.code_bytecode) / INSTRUCTION_BYTES >=
		    read_length(layout, memory, address))
			return;
	}
	if (opd_remote_number(memory, address + layout->at.object_type, sizeof(uint64_t)) ==
	    codes->type)
		opd_cpython_codes_get(codes, memory, address, read_stamp(layout, memory, address),
				      op_now());
}

uint64_t opd_cpython_codes_offset_of(const struct opd_cpython_codes *codes,
				     const struct opd_cpython_code *code, uint64_t pointer)
{
	if (pointer - code->bytecode < code->bytecode_size)
		return pointer - code->bytecode;

	const struct range *range = pointer && codes->layout->at.code_tlbc != OPD_CPYTHON_ABSENT
					    ? range_at(codes, pointer)
					    : NULL;

	return range && range->code == code ? pointer - range->start : UINT64_MAX;
}

uint32_t opd_cpython_codes_line(struct opd_cpython_codes *codes,
				const struct opd_cpython_code *code, uint64_t offset)
{
	size_t index =
		offset * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (G_N_ELEMENTS(code->recent) - 1);

	if (offset >= UINT32_MAX)
		return 0;
	if (code->recent[index].offset_plus_one != offset + 1) {
		struct opd_cpython_code *own = g_hash_table_lookup(codes->all, code);

		own->recent[index].offset_plus_one = (uint32_t)offset + 1;
		own->recent[index].line = opd_cpython_line(
			codes->layout->minor, op_cursor_over(code->lines, code->lines_size),
			code->first_line, offset);
	}
	return code->recent[index].line;
}

/* Without the GIL, from 3.14 on, each thread runs a copy of its own. An array has them by index. */
static void learn_copy(struct opd_cpython_codes *codes, struct opd_remote *memory,
		       const struct opd_cpython_code *code,
		       const struct opd_cpython_raw_frame *frame)
{
	uint64_t array = opd_remote_number(memory, code->address + codes->layout->at.code_tlbc,
					   sizeof(uint64_t));
	/* The array begins with its length. */
	uint64_t start = opd_remote_number(memory, array + (frame->tlbc + 1U) * sizeof(uint64_t),
					   sizeof(uint64_t));

	if (start && frame->instruction - start < code->bytecode_size)
		add_range(codes, (struct range){ start, code->bytecode_size,
						 g_hash_table_lookup(codes->all, code) });
}

/* A frame that has yet to start is one instruction before its first, up to 3.12. */
uint64_t opd_cpython_codes_offset(struct opd_cpython_codes *codes, struct opd_remote *memory,
				  const struct opd_cpython_code *code,
				  const struct opd_cpython_raw_frame *frame)
{
	uint64_t pointer = frame->instruction;

	if (codes->layout->minor == 10)
		return (uint64_t)MAX((int32_t)pointer, 0) * INSTRUCTION_BYTES;
	if (pointer + INSTRUCTION_BYTES == code->bytecode)
		return 0;
	if (frame->tlbc && opd_cpython_codes_offset_of(codes, code, pointer) == UINT64_MAX)
		learn_copy(codes, memory, code, frame);
	return opd_cpython_codes_offset_of(codes, code, pointer);
}
