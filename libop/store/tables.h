/*
 * The definitions that rows refer to, each held once under a dense id that counts from 1. A writer
 * fills them and writes what is new. A reader interns what it reads, so any number of sample files
 * can share one set.
 *
 * A frame is an image and an offset. A stack is its innermost frame and the stack of its caller, so
 * stacks form a tree, and those with the same callers share them:
 *
 *     stack 1 = (0, main)    stack 2 = (1, parse)    stack 3 = (2, peek)    stack 4 = (1, print)
 *
 * Nothing is ever removed or renumbered, and a caller's id is always lower than its callee's.
 */
#pragma once

#include "libop/pairs.h"
#include "libop/store/schema.h"

/* An image with what was learnt about it while it ran. */
struct op_image_entry {
	struct op_image image;
	GArray *symbols;	   /* struct op_stored_symbol, in the order in which they came. */
	GPtrArray *codes;	   /* struct op_stored_code, for the symbols that have bytes. */
	GArray *places;		   /* struct op_stored_place, in the order in which they came. */
	struct op_pairs place_ids; /* (offset, 0), for the index in @places plus 1. */
	/* The first two different addresses that its offset 0 was mapped at. */
	uint64_t bases[2];
	unsigned base_count;
};

struct op_tables {
	GPtrArray *images;		     /* struct op_image_entry; slot 0 is unused */
	GPtrArray *contexts;		     /* struct op_context; slot 0 is unused */
	struct op_pairs frames;		     /* (offset, op_frame_image_word()) */
	struct op_pairs stacks;		     /* (the caller's stack, frame) */
	struct op_pairs symbols;	     /* (offset, image), to tell which are known. */
	struct op_pairs aliases;	     /* (offset, image) */
	GArray *alias_targets;		     /* The offset that each alias leads to, by its id. */
	GHashTable *image_ids, *context_ids; /* The ids, by the encoded record. */
	GStringChunk *strings;
	GByteArray *scratch;
};

struct op_tables *op_tables_new(void);
void op_tables_free(struct op_tables *tables);
OP_DEFINE_AUTO(op_tables, op_tables_free)

/*
 * Returns the id of @image, which is copied if it is new. Its mtime and is_interpreter are not
 * compared, nor its stamp if it has a hash.
 */
uint32_t op_intern_image(struct op_tables *tables, const struct op_image *image);

/* Completes the image @id, if it was interned before its @hashes were known. */
void op_add_hashes(struct op_tables *tables, uint32_t id, const struct op_hashes *hashes);

/* Returns the id of @context, which is copied if it is new. */
uint32_t op_intern_context(struct op_tables *tables, const struct op_context *context);

/* Returns the id of the frame that stands for @placeholder, one of OP_PLACEHOLDER_*. */
uint32_t op_intern_placeholder(struct op_tables *tables, const char *placeholder);

/* The second number of a frame's pair. Its first is the offset. The format has the same word. */
static inline uint64_t op_frame_image_word(struct op_frame frame)
{
	return (uint64_t)frame.image << 1 | frame.is_return;
}

static inline uint32_t op_intern_frame(struct op_tables *tables, struct op_frame frame)
{
	return op_pairs_intern(&tables->frames, frame.offset, op_frame_image_word(frame));
}

/* Starts to fetch the memory that interning @frame will need. */
static inline void op_prefetch_frame(const struct op_tables *tables, struct op_frame frame)
{
	op_pairs_prefetch(&tables->frames, frame.offset, op_frame_image_word(frame));
}

/* Returns the id of the stack in which @caller, a stack or 0 for none, has called @frame. */
static inline uint32_t op_intern_stack(struct op_tables *tables, uint32_t caller, uint32_t frame)
{
	/* A stack's first callee mostly has the next id, and trying that saves a hash look-up. */
	if (caller < tables->stacks.count && tables->stacks.items[caller + 1].first == caller &&
	    tables->stacks.items[caller + 1].second == frame)
		return caller + 1;
	return op_pairs_intern(&tables->stacks, caller, frame);
}

/* Names a range of @image. The first name for an offset stays. */
void op_add_symbol(struct op_tables *tables, uint32_t image, const struct op_stored_symbol *symbol);

static inline bool op_has_symbol(const struct op_tables *tables, uint32_t image, uint64_t offset)
{
	return op_pairs_find(&tables->symbols, offset, image);
}

/* Names a range of @image as generated @code, and copies its bytes and lines if it has any. */
void op_add_code(struct op_tables *tables, uint32_t image, const struct op_stored_code *code);

/* Gives an offset of the described @image its line. The first place for an offset stays. */
void op_add_place(struct op_tables *tables, uint32_t image, const struct op_stored_place *place);

/* Returns the place at @offset of @entry, or NULL. It lasts until the next one is added. */
static inline const struct op_stored_place *op_find_place(const struct op_image_entry *entry,
							  uint64_t offset)
{
	uint32_t id = op_pairs_find(&entry->place_ids, offset, 0);

	return id ? &g_array_index(entry->places, struct op_stored_place, id - 1) : NULL;
}

/* Says that frames at the offset @from of @image were at @to. The first alias for @from stays. */
void op_add_alias(struct op_tables *tables, uint32_t image, uint64_t from, uint64_t to);

/* Returns the offset that @offset of @image is an alias of, or else @offset. */
uint64_t op_follow_alias(const struct op_tables *tables, uint32_t image, uint64_t offset);

/* Copies @code, with its text in @strings. */
struct op_stored_code *op_stored_code_copy(const struct op_stored_code *code,
					   GStringChunk *strings);
void op_stored_code_free(struct op_stored_code *code);

/* Notes that offset 0 of @image was mapped at @base. */
void op_add_base(struct op_tables *tables, uint32_t image, uint64_t base);

static inline struct op_image_entry *op_image_at(const struct op_tables *tables, uint32_t id)
{
	return tables->images->pdata[id];
}

static inline const struct op_context *op_context_at(const struct op_tables *tables, uint32_t id)
{
	return tables->contexts->pdata[id];
}

static inline struct op_frame op_frame_at(const struct op_tables *tables, uint32_t id)
{
	struct op_pair pair = tables->frames.items[id];

	return (struct op_frame){
		.image = (uint32_t)(pair.second >> 1),
		.is_return = pair.second & 1,
		.offset = pair.first,
	};
}

static inline uint32_t op_stack_caller(const struct op_tables *tables, uint32_t stack)
{
	return (uint32_t)tables->stacks.items[stack].first;
}

static inline uint32_t op_stack_frame(const struct op_tables *tables, uint32_t stack)
{
	return (uint32_t)tables->stacks.items[stack].second;
}
