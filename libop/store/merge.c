/*
 * The input is read into tables of its own. A definition is copied to the writer's tables only when
 * a row that is kept refers to it, so filtered rows and dropped labels leave nothing behind. Rows
 * that have become equal, by a longer bucket or fewer labels, are joined by the writer. Symbols,
 * code, bases and aliases follow at the end, for the images that were copied. Without a sieve, only
 * the contexts change, so all else is read straight into the writer's tables, in half the memory.
 *
 * In a roll-up, a bucket goes to the longer one that holds its middle, which is also how a report
 * chooses the buckets of a window. Wall time is counted after it has passed, so it is spread back
 * over the buckets in which it was spent. Each new bucket then has the time of its own samples.
 */

#include "libop/store/merge.h"

#include "libop/store/account.h"

/* A roll-up writes its rows at the next bucket after so many, which bounds its memory. */
#define ROWS_A_FLUSH 4096
#define MOST_BUCKETS_A_COUNT 3600

struct merger {
	struct op_writer *writer;
	const struct op_header *header;
	const struct op_reader *reader;
	struct op_tables *source; /* The definitions of the input, or NULL without a sieve. */
	/* The writer's id for each id in @source, or 0 if it has not been copied. */
	GArray *contexts, *images, *stacks;
	GArray *path; /* Scratch space for copy_stack(). */
	const struct op_header *input;
	bool is_roll_up;	 /* The writer's buckets are longer than those of @input. */
	uint64_t recorded_until; /* Where the wall time that has been copied ends. */
	uint64_t bucket;	 /* The latest of the writer's buckets that has a row. */
	size_t unwritten_rows;
	const struct op_sieve *sieve;
	void *data;
};

void op_coarsen_context(const struct op_header *header, struct op_context *context)
{
	if (!op_has_task_ids(header))
		context->pid = context->tid = context->process_start = 0;
	if (header->is_rolled_up && !(header->separation & OP_SEPARATE_CPU))
		context->cpu_plus_one = 0;
}

static uint32_t copy_context(struct merger *merger, uint32_t id)
{
	uint32_t *copy = &OP_SLOT(merger->contexts, uint32_t, id);

	if (*copy)
		return *copy;

	struct op_context context = merger->source ? *op_context_at(merger->source, id)
						   : *op_reader_context(merger->reader, id);

	op_coarsen_context(merger->header, &context);
	if (!g_strcmp0(context.host, merger->header->host))
		context.host = NULL;
	return *copy = op_intern_context(op_writer_tables(merger->writer), &context);
}

static uint32_t copy_image(struct merger *merger, uint32_t id)
{
	uint32_t *copy = &OP_SLOT(merger->images, uint32_t, id);

	if (!*copy)
		*copy = op_intern_image(op_writer_tables(merger->writer),
					&op_image_at(merger->source, id)->image);
	return *copy;
}

/* Climbs to the nearest caller that has been copied, and copies from there down. */
static uint32_t copy_stack(struct merger *merger, uint32_t id)
{
	struct op_tables *target = op_writer_tables(merger->writer);

	for (; id && !OP_SLOT(merger->stacks, uint32_t, id);
	     id = op_stack_caller(merger->source, id))
		g_array_append_val(merger->path, id);

	uint32_t copy = OP_SLOT(merger->stacks, uint32_t, id);

	for (; merger->path->len; g_array_set_size(merger->path, merger->path->len - 1)) {
		id = g_array_index(merger->path, uint32_t, merger->path->len - 1);

		struct op_frame frame =
			op_frame_at(merger->source, op_stack_frame(merger->source, id));

		frame.image = copy_image(merger, frame.image);
		copy = OP_SLOT(merger->stacks, uint32_t, id) =
			op_intern_stack(target, copy, op_intern_frame(target, frame));
	}
	return copy;
}

/* Returns a time in the writer's bucket for the input's bucket at @time. */
static uint64_t move_time(const struct merger *merger, uint64_t time)
{
	return merger->is_roll_up ? time + merger->input->bucket_ns / 2 : time;
}

/* A flush that fails keeps its blocks, so the caller's last one reports the failure. */
static void bound_rows(struct merger *merger, uint64_t time)
{
	uint64_t bucket = time / merger->header->bucket_ns;

	if (++merger->unwritten_rows > ROWS_A_FLUSH && bucket > merger->bucket) {
		op_writer_flush(merger->writer, NULL);
		merger->unwritten_rows = 0;
	}
	merger->bucket = MAX(merger->bucket, bucket);
}

static void copy_row(void *data, const struct op_row *row)
{
	struct merger *merger = data;
	struct op_row copy = *row;

	if (merger->sieve && !merger->sieve->keeps_row(merger->data, merger->source, &copy))
		return;
	copy.time = move_time(merger, row->time);
	if (merger->is_roll_up)
		bound_rows(merger, copy.time);
	copy.context = copy_context(merger, row->context);
	copy.stack = merger->source ? copy_stack(merger, row->stack) : row->stack;
	op_writer_add_row(merger->writer, &copy);
}

static void spread_wall_time(struct merger *merger, uint64_t time, uint64_t run, uint64_t amount)
{
	uint64_t length = merger->header->bucket_ns, origin = op_bucket_origin(merger->header);
	uint64_t at = op_place_wall_time(merger->input, time, amount, &merger->recorded_until);

	for (unsigned left = MOST_BUCKETS_A_COUNT; amount; left--) {
		uint64_t part = left ? MIN(amount, length - (at - origin) % length) : amount;

		op_writer_count(merger->writer, at, run, OP_COUNT_WALL_NS, part);
		at += part;
		amount -= part;
	}
}

static void copy_counter(void *data, uint64_t time, uint64_t run, enum op_counter counter,
			 uint64_t amount)
{
	struct merger *merger = data;

	if (merger->sieve)
		merger->sieve->counter(merger->data, time, run, counter, amount);
	else if (merger->is_roll_up && counter == OP_COUNT_WALL_NS)
		spread_wall_time(merger, time, run, amount);
	else
		op_writer_count(merger->writer, move_time(merger, time), run, counter, amount);
}

static void copy_mark(void *data, const struct op_mark *mark)
{
	struct merger *merger = data;

	if (!merger->sieve || merger->sieve->keeps_mark(merger->data, mark))
		op_writer_add_mark(merger->writer, mark);
}

static void copy_stretch(void *data, const struct op_stretch *stretch)
{
	struct merger *merger = data;
	struct op_stretch copy = *stretch;

	if (merger->header->is_rolled_up ||
	    (merger->sieve && !merger->sieve->keeps_stretch(merger->data, merger->source, stretch)))
		return;
	copy.context = copy_context(merger, stretch->context);
	op_writer_add_stretch(merger->writer, &copy);
}

static void copy_processes(const struct merger *merger, const struct op_processes *processes)
{
	OP_EACH(const struct op_process, process, processes->list) {
		if (op_has_task_ids(merger->header) &&
		    (!merger->sieve || merger->sieve->keeps_process(merger->data, process)))
			op_writer_add_process(merger->writer, process);
	}
}

/* Whether the names of the image @id are copied. */
static bool keeps_names(struct merger *merger, uint32_t id)
{
	return OP_SLOT(merger->images, uint32_t, id) ||
	       merger->sieve->keeps_names(merger->data, merger->source, id);
}

enum op_file_state op_merge(struct op_writer *writer, const struct op_header *header,
			    struct op_reader *reader, const struct op_sieve *sieve, void *data)
{
	OP_AUTO(op_tables) source = sieve ? op_tables_new() : NULL;
	OP_AUTO(op_processes) processes = op_processes_new();
	g_autoptr(GArray) contexts = OP_SLOTS_NEW(uint32_t), images = OP_SLOTS_NEW(uint32_t),
			  stacks = OP_SLOTS_NEW(uint32_t), path = OP_SLOTS_NEW(uint32_t);
	struct merger merger = {
		.writer = writer,
		.header = header,
		.reader = reader,
		.source = source,
		.contexts = contexts,
		.images = images,
		.stacks = stacks,
		.path = path,
		.input = op_reader_header(reader),
		.is_roll_up = header->bucket_ns > op_reader_header(reader)->bucket_ns,
		.recorded_until = header->start_time,
		.sieve = sieve,
		.data = data,
	};
	struct op_visitor visitor = {
		.tables = sieve ? source : op_writer_tables(writer),
		.leaves_contexts = !sieve,
		.row = copy_row,
		.counter = copy_counter,
		.mark = copy_mark,
		.stretch = copy_stretch,
		.processes = processes,
		.data = &merger,
	};
	enum op_file_state state = op_reader_read(reader, &visitor);

	copy_processes(&merger, processes);
	if (!sieve)
		return state;
	for (uint32_t id = 1; id < source->images->len; id++) {
		const struct op_image_entry *entry = op_image_at(source, id);

		if (!keeps_names(&merger, id))
			continue;

		uint32_t image = copy_image(&merger, id);

		OP_EACH(struct op_stored_code, code, entry->codes)
			op_add_code(op_writer_tables(writer), image, code);
		for (guint i = 0; i < entry->symbols->len; i++)
			op_add_symbol(op_writer_tables(writer), image,
				      &g_array_index(entry->symbols, struct op_stored_symbol, i));
		for (guint i = 0; i < entry->places->len; i++)
			op_add_place(op_writer_tables(writer), image,
				     &g_array_index(entry->places, struct op_stored_place, i));
		for (unsigned i = 0; i < entry->base_count; i++)
			op_add_base(op_writer_tables(writer), image, entry->bases[i]);
	}
	for (uint32_t id = 1; id <= source->aliases.count; id++) {
		uint32_t image = OP_SLOT(images, uint32_t, source->aliases.items[id].second);

		if (image)
			op_add_alias(op_writer_tables(writer), image,
				     source->aliases.items[id].first,
				     g_array_index(source->alias_targets, uint64_t, id));
	}
	return state;
}
