/*
 * Stacks are interned as a prefix tree. A frame is an image and an offset, and a stack is the pair
 * of its callers' stack and its innermost frame. The stack main > parse > read is thus
 * (((0, main), parse), read), and shares two nodes with main > parse > scan.
 *
 * The ids here belong to the recording, while those of a series belong to one sample file. To add a
 * row, the stack is unfolded into frames again, and the series interns them once for each file.
 * Nothing is ever removed, and each frame keeps a reference to its image, so that a file can still
 * be identified and copied after its last mapping has gone.
 */

#include "daemon/collect/kinds/deferred_rows.h"

#include "daemon/collect/shared_callers.h"
#include "daemon/unwind/walker.h"
#include "libop/store/tables.h"

/* A stack may have a placeholder on top. */
#define LONGEST_PATH (OPD_MOST_FRAMES + 1)
#define RECENT_THREADS 1024

struct opd_deferred_rows {
	const struct opd_recording *recording;
	struct op_pairs frames; /* (offset, the image's serial with is_return as its lowest bit) */
	GArray *locations;	/* The struct opd_location of each frame. */
	struct op_pairs stacks; /* (the callers' stack or 0, the innermost frame) */
	GHashTable *placeholders; /* The stack of each placeholder, by its name. */
	struct op_tables *labels; /* Only its contexts are used. */

	/* The labels of recent threads, by the low bits of their serials. */
	struct recent_thread {
		uint64_t serial;
		uint32_t labels;
	} recent[RECENT_THREADS];

	/*
	 * The last stack that was interned or unfolded, which the next mostly shares its callers
	 * with.
	 * @path has the ids from the root on, and they rise. Its frames end where @unfolded does.
	 */
	size_t depth;
	uint32_t path[LONGEST_PATH];
	struct opd_location unfolded[LONGEST_PATH];
};

struct opd_deferred_rows *opd_deferred_rows_new(const struct opd_recording *recording)
{
	struct opd_deferred_rows *rows = g_new0(struct opd_deferred_rows, 1);

	rows->recording = recording;
	rows->locations = OP_SLOTS_NEW(struct opd_location);
	rows->placeholders = g_hash_table_new(g_str_hash, g_str_equal);
	rows->labels = op_tables_new();
	return rows;
}

void opd_deferred_rows_free(struct opd_deferred_rows *rows)
{
	for (uint32_t frame = 1; frame <= rows->frames.count; frame++)
		opd_image_unref(g_array_index(rows->locations, struct opd_location, frame).image);
	op_pairs_clear(&rows->frames);
	op_pairs_clear(&rows->stacks);
	g_array_unref(rows->locations);
	g_hash_table_unref(rows->placeholders);
	op_tables_free(rows->labels);
	g_free(rows);
}

static void extend_path(struct opd_deferred_rows *rows, uint32_t id)
{
	rows->path[rows->depth++] = id;
	rows->unfolded[LONGEST_PATH - rows->depth] =
		g_array_index(rows->locations, struct opd_location, rows->stacks.items[id].second);
}

/* Makes the stack @id the path. */
static void unfold(struct opd_deferred_rows *rows, uint32_t id)
{
	uint32_t inner[LONGEST_PATH];
	size_t count = 0;

	for (;; id = (uint32_t)rows->stacks.items[id].first) {
		while (rows->depth && rows->path[rows->depth - 1] > id)
			rows->depth--;
		if (!id || (rows->depth && rows->path[rows->depth - 1] == id))
			break;
		inner[count++] = id;
	}
	while (count)
		extend_path(rows, inner[--count]);
}

uint32_t opd_deferred_rows_intern(struct opd_deferred_rows *rows, struct opd_stack stack,
				  uint64_t time)
{
	rows->depth =
		opd_count_shared_callers(stack.frames, stack.depth,
					 rows->unfolded + LONGEST_PATH - rows->depth, rows->depth);

	uint32_t id = rows->depth ? rows->path[rows->depth - 1] : 0;

	for (size_t i = stack.depth - rows->depth; i--;) {
		struct opd_location location = stack.frames[i];
		uint32_t known = rows->frames.count;

		/* Other generated code may have this address by the time that the row is added. */
		if (location.image->jit)
			location.offset = opd_jit_offset(location.image->jit, location.offset,
							 location.is_return, time);

		/* Serials count images one by one, so they never reach the top bit. */
		uint32_t frame = op_pairs_intern(&rows->frames, location.offset,
						 location.image->serial << 1 | location.is_return);

		if (frame > known) {
			OP_SLOT(rows->locations, struct opd_location, frame) = location;
			opd_image_ref(location.image)->is_deferred = true;
		}
		id = op_pairs_intern(&rows->stacks, id, frame);
		extend_path(rows, id);
	}
	return id;
}

uint32_t opd_deferred_rows_placeholder(struct opd_deferred_rows *rows, const char *placeholder)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(rows->placeholders, placeholder));

	if (id)
		return id;

	OP_AUTO(opd_image) image = opd_image_new(OP_IMAGE_PLACEHOLDER, placeholder);
	struct opd_location frame = { .image = image };

	id = opd_deferred_rows_intern(rows, (struct opd_stack){ .frames = &frame, .depth = 1 }, 0);
	g_hash_table_insert(rows->placeholders, (void *)placeholder, GUINT_TO_POINTER(id));
	return id;
}

uint32_t opd_deferred_rows_top(struct opd_deferred_rows *rows, uint32_t stack,
			       const char *placeholder)
{
	uint32_t alone = opd_deferred_rows_placeholder(rows, placeholder);

	return op_pairs_intern(&rows->stacks, stack, rows->stacks.items[alone].second);
}

uint32_t opd_deferred_rows_join(struct opd_deferred_rows *rows, uint32_t outer, uint32_t inner)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	for (uint64_t id = inner; id; id = rows->stacks.items[id].first)
		g_array_append_val(frames, rows->stacks.items[id].second);
	for (guint i = frames->len; i--;)
		outer = op_pairs_intern(&rows->stacks, outer, g_array_index(frames, uint64_t, i));
	return outer;
}

const struct op_context *opd_deferred_rows_labels(const struct opd_deferred_rows *rows,
						  uint32_t labels)
{
	return op_context_at(rows->labels, labels);
}

uint32_t opd_deferred_rows_intern_labels(struct opd_deferred_rows *rows,
					 const struct op_context *context)
{
	return op_intern_context(rows->labels, context);
}

struct opd_row_key opd_deferred_rows_key(struct opd_deferred_rows *rows,
					 const struct opd_thread *thread, uint32_t stack)
{
	struct recent_thread *recent = &rows->recent[thread->serial % RECENT_THREADS];

	if (recent->serial != thread->serial) {
		struct op_context context = { 0 };

		opd_recording_describe(rows->recording, thread, &context);
		context.iteration = 0;
		if (thread->cgroup)
			context.cgroup = opd_cgroups_find(rows->recording->cgroups, thread->cgroup);
		recent->labels = op_intern_context(rows->labels, &context);
		/* In the middle of an exec, the program is yet to come and the serial will stay. */
		recent->serial = thread->process->application ? thread->serial : 0;
	}
	return (struct opd_row_key){ .stack = stack,
				     .labels = recent->labels,
				     .iteration = thread->marked.iteration };
}

/* The run is the one label that the series sets itself. */
static void copy_labels(const void *data, struct op_context *context)
{
	uint64_t run = context->run;

	*context = *(const struct op_context *)data;
	context->run = run;
}

void opd_deferred_rows_add(struct opd_deferred_rows *rows, uint64_t time, struct opd_row_key key,
			   const uint64_t *values)
{
	struct op_context context = *op_context_at(rows->labels, key.labels);
	struct opd_located_sample sample = {
		.time = time + rows->recording->clock_offset,
		.stack_key = key.stack,
		.values = values,
		.context_key = { key.labels, key.iteration },
		.describe = copy_labels,
		.data = &context,
	};

	context.iteration = key.iteration;
	unfold(rows, key.stack);
	sample.frames = rows->unfolded + LONGEST_PATH - rows->depth;
	sample.depth = rows->depth;
	opd_series_add(rows->recording->series->pdata[0], &sample);
}

void opd_deferred_rows_add_stretch(struct opd_deferred_rows *rows, struct op_stretch stretch)
{
	struct opd_located_sample labelled = {
		.context_key = { stretch.context },
		.describe = copy_labels,
		.data = op_context_at(rows->labels, stretch.context),
	};

	stretch.start += rows->recording->clock_offset;
	stretch.end += rows->recording->clock_offset;
	opd_series_add_stretch(rows->recording->series->pdata[0], stretch, &labelled);
}
