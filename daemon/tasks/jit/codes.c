/*
 * A jitdump's entries are replayed into an address space (space.h), whose mappings refer to a table
 * of the bodies of code. Few of those are ever sampled, so until then their names, bytes and lines
 * lie in a spool. A perf map's entries go into an index on disk (map_index.h), and only those that
 * are sampled come into the table. Its space caches the answers of the index, until a later entry
 * covers them. Code past a limit only ends what it covers, so its samples have no name and never
 * that of older code.
 *
 * In the store, a body of code lies at the address at which it was loaded, with a generation in the
 * bits above that. Two bodies must never share an offset. A generation is given when the code is
 * first sampled, and is one more than the highest that any of its addresses has had:
 *
 *     first sampled    addresses        generation
 *     a                0x100 to 0x200   0
 *     b                0x180 to 0x280   1
 *     c                0x300 to 0x400   0
 *     d                0x200 to 0x380   2
 */

#include "daemon/tasks/jit/codes.h"

#include "libop/files.h"
#include "libop/privilege/failures.h"
#include "libop/store/tables.h"

#define USUAL_PIECE (64 << 10)
#define LONGEST_PIECE (32 << 20)
#define LONGEST_NAME (64 << 10)
#define MOST_ENTRIES (1 << 22)
#define MOST_NAME_BYTES (256 << 20)
#define MOST_CODE_BYTES (64 << 20) /* Past this much code, only names are kept. */
#define MOST_ANSWERS (1 << 14)
#define NO_GENERATION UINT32_MAX
#define NO_CODE                                                                                    \
	(UINT64_C(1) << 63) /* In the offset of an answer, this says that there is none.           \
			     */

/* A mapping's offset is the index of its entry above this many bits for the distance into it. */
#define DISTANCE_BITS 32
#define LARGEST_DISTANCE ((UINT64_C(1) << DISTANCE_BITS) - 1)

struct entry {
	uint64_t start;
	uint32_t size, generation;
	const char *name;	     /* NULL until it is read from the spool. */
	struct op_stored_code *body; /* Its bytes and lines, or NULL. */
	uint64_t spooled_at;
};

/* In the spool, the lines, the bytes and the name follow this. The lines' files stay in memory. */
struct spooled_head {
	uint32_t line_count, code_size, name_length;
};

static void clear_entry(void *entry)
{
	g_clear_pointer(&((struct entry *)entry)->body, op_stored_code_free);
}

void opd_jit_codes_init(struct opd_jit_codes *codes, struct opd_image *image, int directory)
{
	struct opd_jit_file file = { .codes = codes, .fd = -1, .piece_size = USUAL_PIECE };

	*codes = (struct opd_jit_codes){
		.image = image,
		.map = file,
		.dump = file,
		.index = opd_map_index_new(directory),
		.spool = opd_spool_new(directory),
		.places = OP_SLOTS_NEW(uint32_t),
		.entries = g_array_new(FALSE, FALSE, sizeof(struct entry)),
		.strings = g_string_chunk_new(4096),
	};
	g_array_set_clear_func(codes->entries, clear_entry);
}

void opd_jit_codes_clear(struct opd_jit_codes *codes)
{
	op_close(&codes->map.fd);
	op_close(&codes->dump.fd);
	opd_space_clear(&codes->map.space);
	opd_space_clear(&codes->dump.space);
	opd_space_clear(&codes->generations);
	opd_jitdump_clear(&codes->parser);
	opd_map_index_clear(&codes->index);
	opd_spool_clear(&codes->spool);
	op_pairs_clear(&codes->fetched);
	g_array_unref(codes->places);
	g_array_unref(codes->entries);
	g_string_chunk_free(codes->strings);
}

static void spool_entry(struct opd_jit_codes *codes, const struct opd_jit_entry *parsed,
			size_t name_length)
{
	struct spooled_head head = { .name_length = (uint32_t)name_length };

	if (parsed->code && parsed->size <= OP_LARGEST_STORED_CODE &&
	    codes->code_bytes + parsed->size <= MOST_CODE_BYTES) {
		head.code_size = (uint32_t)parsed->size;
		head.line_count = (uint32_t)MIN(parsed->line_count, parsed->size);
		codes->code_bytes += parsed->size;
	}
	opd_spool_append(&codes->spool, &head, sizeof(head));
	for (uint32_t i = 0; i < head.line_count; i++) {
		struct op_stored_line line = parsed->lines[i];

		line.file = g_string_chunk_insert_const(codes->strings, line.file);
		opd_spool_append(&codes->spool, &line, sizeof(line));
	}
	if (head.code_size)
		opd_spool_append(&codes->spool, parsed->code, head.code_size);
	opd_spool_append(&codes->spool, parsed->name, name_length);
}

/* Gives @entry its name and body from the spool. Returns false if the disk fails. */
static bool unspool_entry(struct opd_jit_codes *codes, struct entry *entry)
{
	struct spooled_head head;

	if (!opd_spool_read(&codes->spool, entry->spooled_at, &head, sizeof(head)))
		return false;

	size_t line_bytes = head.line_count * sizeof(struct op_stored_line);
	size_t size = line_bytes + head.code_size + head.name_length;
	g_autofree char *bytes = g_malloc0(size + 1);
	struct op_stored_code body = { .symbol = { .size = head.code_size, .name = "" },
				       .bytes = (uint8_t *)bytes + line_bytes,
				       .lines = (void *)bytes,
				       .line_count = head.line_count };

	if (!opd_spool_read(&codes->spool, entry->spooled_at + sizeof(head), bytes, size))
		return false;
	entry->name = g_string_chunk_insert(codes->strings, bytes + line_bytes + head.code_size);
	entry->body = head.code_size ? op_stored_code_copy(&body, codes->strings) : NULL;
	return true;
}

/* Adds @parsed to the table. Returns false if that is full. */
static bool add_entry(struct opd_jit_codes *codes, const struct opd_jit_entry *parsed)
{
	size_t length = strnlen(parsed->name, LONGEST_NAME);

	if (codes->entries->len == MOST_ENTRIES || codes->name_bytes + length > MOST_NAME_BYTES)
		return false;

	struct entry entry = {
		.start = parsed->start,
		.size = (uint32_t)parsed->size,
		.generation = NO_GENERATION,
		.spooled_at = opd_spool_size(&codes->spool),
	};

	codes->name_bytes += length;
	if (parsed->code)
		spool_entry(codes, parsed, length);
	else
		entry.name =
			g_string_chunk_insert_len(codes->strings, parsed->name, (gssize)length);
	g_array_append_val(codes->entries, entry);
	return true;
}

static bool is_plausible(const struct opd_jit_entry *parsed)
{
	return parsed->size <= LARGEST_DISTANCE && parsed->start <= OP_JIT_ADDRESS_MASK;
}

static void add_to_index(void *data, const struct opd_jit_entry *parsed)
{
	struct opd_jit_codes *codes = data;

	if (!is_plausible(parsed))
		return;
	opd_map_index_add(&codes->index, parsed->start, (uint32_t)parsed->size, parsed->name,
			  strnlen(parsed->name, LONGEST_NAME));
	opd_space_unmap(&codes->map.space, parsed->start, parsed->start + parsed->size, 0);
}

/* Returns the offset of a mapping at the start of @found, which is put in the table if it is new.
 */
static uint64_t fetch(struct opd_jit_codes *codes, const struct opd_map_entry *found)
{
	uint32_t *place =
		&OP_SLOT(codes->places, uint32_t, op_pairs_intern(&codes->fetched, found->id, 0));
	g_autofree char *name = *place ? NULL : opd_map_index_name(&codes->index, found);
	struct opd_jit_entry parsed = { .start = found->start, .size = found->size, .name = name };

	if (name && add_entry(codes, &parsed))
		*place = codes->entries->len;
	return *place ? (uint64_t)(*place - 1) << DISTANCE_BITS : NO_CODE;
}

const struct opd_mapping *opd_jit_codes_find_in_map(struct opd_jit_codes *codes, uint64_t address)
{
	struct opd_space *space = &codes->map.space;
	const struct opd_mapping *known = opd_space_find(space, address, UINT64_MAX);

	if (!known) {
		struct opd_mapping answer = { .image = codes->image };
		struct opd_map_entry found =
			opd_map_index_find(&codes->index, address, &answer.start, &answer.end);

		answer.offset = fetch(codes, &found) + (found.id ? answer.start - found.start : 0);
		if (++codes->answers % MOST_ANSWERS == 0)
			opd_space_clear(space);
		opd_space_map(space, &answer);
		opd_space_forget(space, UINT64_MAX);
		known = opd_space_find(space, address, UINT64_MAX);
	}
	return known->offset & NO_CODE ? NULL : known;
}

static void replay(void *data, const struct opd_jit_entry *parsed)
{
	struct opd_jit_file *file = data;
	struct opd_mapping mapping = {
		.start = parsed->start,
		.end = parsed->start + parsed->size,
		.offset = (uint64_t)file->codes->entries->len << DISTANCE_BITS,
		.since = parsed->time,
		.image = file->codes->image,
	};

	if (!is_plausible(parsed))
		return;

	const struct opd_mapping *moved =
		parsed->moved_from ? opd_space_find(&file->space, parsed->moved_from, UINT64_MAX)
				   : NULL;

	if (moved) {
		mapping.offset = moved->offset;
		opd_space_unmap(&file->space, moved->start, moved->end, mapping.since);
	}
	if (moved || (!parsed->moved_from && add_entry(file->codes, parsed)))
		opd_space_map(&file->space, &mapping);
	else
		opd_space_unmap(&file->space, mapping.start, mapping.end, mapping.since);
}

bool opd_jit_file_read(struct opd_jit_file *file, uint64_t end, bool is_last)
{
	if (file->piece_size > LONGEST_PIECE || file->done >= end)
		return false;

	OP_PARSING_FILE(file->fd);
	size_t size = (size_t)MIN(file->piece_size, end - file->done), used;
	g_autofree char *piece = g_malloc(size + 1);
	ssize_t result = pread(file->fd, piece, size, (off_t)file->done);
	size_t got = result > 0 ? (size_t)result : 0;
	bool is_at_end = got < file->piece_size;

	if (file == &file->codes->map) {
		/* A last line without its end is whole only once the process has gone. */
		piece[got] = '\n';
		used = opd_parse_perf_map(piece, got + (is_last && is_at_end), add_to_index,
					  file->codes);
	} else {
		used = opd_parse_jitdump(&file->codes->parser, op_cursor_over(piece, got), replay,
					 file);
	}
	file->done += MIN(used, got);
	/* A line or record that fills the piece needs a larger one. */
	if (used)
		file->piece_size = USUAL_PIECE;
	else if (!is_at_end)
		file->piece_size *= 2;
	return !is_at_end;
}

static uint32_t next_generation(struct opd_jit_codes *codes, const struct entry *entry)
{
	struct opd_space *used = &codes->generations;
	struct opd_mapping range = { .start = entry->start,
				     .end = entry->start + entry->size,
				     .image = codes->image };

	for (const struct opd_mapping *older = opd_space_find_last(used, range.start, range.end);
	     older; older = opd_space_find_last(used, range.start, older->start))
		range.since = MAX(range.since, older->since + 1);
	opd_space_map(used, &range);
	opd_space_forget(used, UINT64_MAX);
	return (uint32_t)range.since;
}

bool opd_jit_codes_describe(struct opd_jit_codes *codes, const struct opd_mapping *mapping,
			    uint64_t address, struct op_stored_code *code, uint64_t *offset)
{
	struct entry *entry =
		&g_array_index(codes->entries, struct entry, mapping->offset >> DISTANCE_BITS);
	uint64_t distance = opd_mapping_locate(mapping, address).offset & LARGEST_DISTANCE;

	if (!entry->name && !unspool_entry(codes, entry))
		return false;
	if (entry->generation == NO_GENERATION)
		entry->generation = next_generation(codes, entry);
	*code = entry->body ? *entry->body : (struct op_stored_code){ 0 };
	code->symbol = (struct op_stored_symbol){
		.offset = (uint64_t)entry->generation << OP_JIT_ADDRESS_BITS | entry->start,
		.size = entry->size,
		.name = entry->name,
	};
	*offset = code->symbol.offset + distance;
	return entry->generation < OP_JIT_TAGS && distance < entry->size;
}
