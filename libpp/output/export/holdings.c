/*
 * What is new in a sample file is the file minus what the archive has of it. A position, such as a
 * cursor keeps, cannot tell that: a roll-up sums rows from both sides of it, and a narrower
 * specification has left rows behind it. But a roll-up only adds rows up, so the archive's rows can
 * be added up in the same way, and then be subtracted.
 *
 * Both sides are summed into cells, each a bucket, a context and a stack, at the coarsest grain
 * that any of the files has. For one stack in one minute:
 *
 *	held, while the file grew	3 at 0.2 s, 6 at 17.5 s		 9
 *	the source, now rolled up	47 in the minute		47
 *	new				38 in the minute		38
 *
 * A difference is never less than 0, so no sample is added twice. It is exact if one side has all
 * that the other has of the cell, as it does whenever the source is the recorder's own session.
 * Counters and marks are subtracted likewise.
 */

#include "libpp/output/export/holdings.h"

#include <inttypes.h>

#include "libop/store/fields.h"
#include "libop/store/merge.h"

const struct pp_counted_column pp_counted_columns[PP_COUNTED_COLUMNS] = {
	{ .name = OP_COLUMN_SAMPLES, .stored = OP_COUNT_SAMPLES, .filtered = OP_COUNT_FILTERED },
	{ .name = OP_COLUMN_WEIGHT,
	  .stored = OP_COUNT_WEIGHT,
	  .filtered = OP_COUNT_FILTERED_WEIGHT },
};

void pp_counts_clear(struct pp_counts *counts)
{
	op_pairs_clear(&counts->cells);
	g_clear_pointer(&counts->amounts, g_array_unref);
}

static uint64_t *amount_of(struct pp_counts *counts, struct pp_count count)
{
	uint32_t id = op_pairs_intern(&counts->cells, count.time,
				      count.run * OP_COUNTERS + count.counter);

	if (!counts->amounts)
		counts->amounts = OP_SLOTS_NEW(uint64_t);
	return &OP_SLOT(counts->amounts, uint64_t, id);
}

void pp_counts_add(struct pp_counts *counts, struct pp_count count)
{
	if (count.amount)
		*amount_of(counts, count) += count.amount;
}

struct pp_count pp_counts_at(const struct pp_counts *counts, uint32_t id)
{
	struct op_pair cell = counts->cells.items[id];

	return (struct pp_count){
		.time = cell.first,
		.run = cell.second / OP_COUNTERS,
		.counter = (enum op_counter)(cell.second % OP_COUNTERS),
		.amount = g_array_index(counts->amounts, uint64_t, id),
	};
}

void pp_account_for_count(struct pp_counts *account, struct pp_count count)
{
	pp_counts_add(account, count);
	for (size_t i = 0; i < PP_COUNTED_COLUMNS; i++) {
		if (count.counter == pp_counted_columns[i].filtered) {
			count.counter = pp_counted_columns[i].stored;
			pp_counts_add(account, count);
		}
	}
}

void pp_account_for_row(struct pp_counts *account, const struct op_header *header,
			const struct op_row *row, uint64_t run)
{
	for (size_t i = 0; i < PP_COUNTED_COLUMNS; i++) {
		int column = op_header_find_column(header, pp_counted_columns[i].name);

		pp_counts_add(account,
			      (struct pp_count){ .time = row->time,
						 .run = run,
						 .counter = pp_counted_columns[i].filtered,
						 .amount = column < 0 ? 0 : row->values[column] });
	}
}

struct pp_holdings *pp_holdings_new(void)
{
	struct pp_holdings *holdings = g_new(struct pp_holdings, 1);

	*holdings = (struct pp_holdings){
		.tables = op_tables_new(),
		.processes = op_processes_new(),
		.grains = OP_SLOTS_NEW(struct op_header),
		.values = OP_SLOTS_NEW(uint64_t),
		.marks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.images = OP_SLOTS_NEW(uint32_t),
		.stacks = OP_SLOTS_NEW(uint32_t),
		.contexts = OP_SLOTS_NEW(uint32_t),
	};
	return holdings;
}

void pp_holdings_free(struct pp_holdings *holdings)
{
	op_tables_free(holdings->tables);
	op_processes_free(holdings->processes);
	g_array_unref(holdings->grains);
	op_pairs_clear(&holdings->hashed);
	op_pairs_clear(&holdings->newly_named);
	op_pairs_clear(&holdings->rows);
	g_array_unref(holdings->values);
	pp_counts_clear(&holdings->counts);
	pp_counts_clear(&holdings->wall_time);
	g_hash_table_unref(holdings->marks);
	g_array_unref(holdings->images);
	g_array_unref(holdings->stacks);
	g_array_unref(holdings->contexts);
	g_free(holdings);
}

void pp_holdings_expect(struct pp_holdings *holdings, const struct op_header *header)
{
	struct op_header grain = { .is_rolled_up = header->is_rolled_up,
				   .separation = header->separation };

	if (header->bucket_ns > holdings->length ||
	    (header->bucket_ns == holdings->length && header->is_rolled_up)) {
		holdings->origin = op_bucket_time(header, 0);
		holdings->length = header->bucket_ns;
	}
	if (header->is_rolled_up) {
		holdings->is_coarse = true;
		g_array_append_val(holdings->grains, grain);
	}
}

void pp_holdings_begin(struct pp_holdings *holdings, const struct op_header *header)
{
	holdings->header = header;
	holdings->aliases_seen = 0;
	op_pairs_clear(&holdings->newly_named);
	g_array_set_size(holdings->images, 0);
	g_array_set_size(holdings->stacks, 0);
	g_array_set_size(holdings->contexts, 0);
}

/* Returns the cell's bucket for the file's bucket that begins at @time, as a roll-up chooses it. */
static uint64_t common_bucket(const struct pp_holdings *holdings, uint64_t time)
{
	return op_sub_saturating(time + holdings->header->bucket_ns / 2, holdings->origin) /
	       holdings->length;
}

/* Hashes come late, and a roll-up joins equal files, so neither hashes nor stamps are compared. */
static uint32_t common_image(struct pp_holdings *holdings, const struct op_tables *tables,
			     uint32_t id)
{
	uint32_t *common = &OP_SLOT(holdings->images, uint32_t, id);
	const struct op_image *image = &op_image_at(tables, id)->image;

	if (!*common)
		*common = op_intern_image(holdings->tables,
					  &(struct op_image){ .kind = image->kind,
							      .path = image->path,
							      .build_id = image->build_id,
							      .size = image->size });
	return *common;
}

/* A caller has a lower id than its callees, so stacks are translated in order. */
static uint32_t common_stack(struct pp_holdings *holdings, const struct op_tables *tables,
			     uint32_t id)
{
	for (uint32_t next = MAX(holdings->stacks->len, 1); next <= id; next++) {
		struct op_frame frame = op_frame_at(tables, op_stack_frame(tables, next));
		uint32_t caller =
			OP_SLOT(holdings->stacks, uint32_t, op_stack_caller(tables, next));

		frame.image = common_image(holdings, tables, frame.image);
		OP_SLOT(holdings->stacks, uint32_t, next) = op_intern_stack(
			holdings->tables, caller, op_intern_frame(holdings->tables, frame));
	}
	return g_array_index(holdings->stacks, uint32_t, id);
}

static uint32_t common_context(struct pp_holdings *holdings, const struct op_tables *tables,
			       uint32_t id)
{
	uint32_t *common = &OP_SLOT(holdings->contexts, uint32_t, id);

	if (*common)
		return *common;

	struct op_context context = *op_context_at(tables, id);

	for (guint i = 0; i < holdings->grains->len; i++)
		op_coarsen_context(&g_array_index(holdings->grains, struct op_header, i), &context);
	return *common = op_intern_context(holdings->tables, &context);
}

static struct op_pair cell_of(struct pp_holdings *holdings, const struct op_tables *tables,
			      const struct op_row *row)
{
	uint64_t context = common_context(holdings, tables, row->context);

	return (struct op_pair){ .first = common_bucket(holdings, row->time),
				 .second = context << 32 |
					   common_stack(holdings, tables, row->stack) };
}

static uint64_t *values_of(struct pp_holdings *holdings, uint32_t row)
{
	size_t width = holdings->header->column_count + 1;

	return &OP_SLOT(holdings->values, uint64_t, (row + 1) * width) - width;
}

static char *describe_mark(const struct op_mark *mark)
{
	return g_strdup_printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64
			       " %" PRId64 " %s",
			       mark->type, mark->time, mark->run, mark->iteration, mark->tid,
			       mark->value, mark->name);
}

/* Two stretches of a thread may have the same times only if one is of the critical path. */
static char *describe_stretch(const struct op_tables *tables, const struct op_stretch *stretch)
{
	return g_strdup_printf("stretch %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
			       op_context_at(tables, stretch->context)->tid, stretch->start,
			       stretch->end, stretch->ns[OP_STRETCH_CRITICAL]);
}

struct held_file {
	struct pp_holdings *holdings;
	struct op_tables *tables;
	struct pp_counts account;
};

static void hold_row(void *data, const struct op_row *row)
{
	struct held_file *file = data;
	struct pp_holdings *holdings = file->holdings;
	const struct op_header *header = holdings->header;
	struct op_pair cell = cell_of(holdings, file->tables, row);
	uint64_t *held =
		values_of(holdings, op_pairs_intern(&holdings->rows, cell.first, cell.second));

	for (size_t i = 0; i < header->column_count; i++)
		held[i] = op_aggregate(header->columns[i].aggregation, held[i], row->values[i]);
	held[header->column_count] += row->values[0];
	holdings->unmatched += row->values[0];
	pp_account_for_row(&file->account, header, row,
			   op_context_at(file->tables, row->context)->run);
}

static void hold_count(void *data, uint64_t time, uint64_t run, enum op_counter counter,
		       uint64_t amount)
{
	pp_account_for_count(
		&((struct held_file *)data)->account,
		(struct pp_count){
			.time = time, .run = run, .counter = counter, .amount = amount });
}

/* Takes over @text. */
static void hold_text(GHashTable *marks, char *text)
{
	g_hash_table_insert(
		marks, text,
		GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(marks, text)) + 1));
}

static void hold_mark(void *data, const struct op_mark *mark)
{
	hold_text(((struct held_file *)data)->holdings->marks, describe_mark(mark));
}

static void hold_stretch(void *data, const struct op_stretch *stretch)
{
	const struct held_file *file = data;

	hold_text(file->holdings->marks, describe_stretch(file->tables, stretch));
}

static void hold_account(struct pp_holdings *holdings, const struct pp_counts *account)
{
	for (uint32_t id = 1; id <= account->cells.count; id++) {
		struct pp_count count = pp_counts_at(account, id);

		count.time = common_bucket(holdings, count.time);
		pp_counts_add(&holdings->counts, count);
		count.time = 0;
		if (count.counter == OP_COUNT_WALL_NS)
			pp_counts_add(&holdings->wall_time, count);
		if (count.counter == OP_COUNT_CUT_FILES)
			holdings->cut_files += count.amount;
	}
}

static void hold_names(struct pp_holdings *holdings, const struct op_tables *tables)
{
	for (uint32_t id = 1; id < tables->images->len; id++) {
		const struct op_image_entry *entry = op_image_at(tables, id);
		uint32_t common = common_image(holdings, tables, id);

		if (entry->image.hash)
			op_pairs_intern(&holdings->hashed, common, 0);
		for (guint i = 0; i < entry->symbols->len; i++)
			op_add_symbol(holdings->tables, common,
				      &g_array_index(entry->symbols, struct op_stored_symbol, i));
	}
	for (uint32_t id = 1; id <= tables->aliases.count; id++) {
		struct op_pair alias = tables->aliases.items[id];

		op_add_alias(holdings->tables,
			     common_image(holdings, tables, (uint32_t)alias.second), alias.first,
			     g_array_index(tables->alias_targets, uint64_t, id));
	}
	holdings->held_images = holdings->tables->images->len;
}

void pp_holdings_add(struct pp_holdings *holdings, struct op_reader *reader)
{
	OP_AUTO(op_tables) tables = op_tables_new();
	struct held_file file = { .holdings = holdings, .tables = tables };

	pp_holdings_begin(holdings, op_reader_header(reader));
	op_reader_read(reader, &(struct op_visitor){ .tables = tables,
						     .row = hold_row,
						     .counter = hold_count,
						     .mark = hold_mark,
						     .stretch = hold_stretch,
						     .processes = holdings->processes,
						     .data = &file });
	hold_account(holdings, &file.account);
	hold_names(holdings, tables);
	pp_counts_clear(&file.account);
	holdings->files++;
	holdings->is_damaged |= op_reader_damaged_blocks(reader) > 0;
}

/*
 * Takes as much of @amount from *@held as is there, and returns that. A counter can be negative
 * where an archive has taken something back, so both are signed.
 */
static uint64_t take(uint64_t *held, uint64_t amount)
{
	bool is_negative = (int64_t)amount < 0;
	uint64_t taken = is_negative ? MAX(*held, amount) : MIN(*held, amount);

	if (is_negative != ((int64_t)*held < 0))
		return 0;
	*held -= taken;
	return taken;
}

bool pp_holdings_subtract_row(struct pp_holdings *holdings, const struct op_tables *tables,
			      const struct op_row *row, uint32_t columns, uint64_t *rest)
{
	const struct op_header *header = holdings->header;
	struct op_pair cell =
		holdings->rows.count ? cell_of(holdings, tables, row) : (struct op_pair){ 0 };
	uint32_t id = op_pairs_find(&holdings->rows, cell.first, cell.second);
	uint64_t *held = id ? values_of(holdings, id) : NULL;
	bool has_rest = !held;

	if (held)
		holdings->unmatched -= take(&held[header->column_count], row->values[0]);
	for (size_t i = 0; columns && i < header->column_count; i++) {
		uint64_t aggregation = header->columns[i].aggregation;

		rest[i] = columns >> i & 1 ? row->values[i] : 0;
		if (held && aggregation == OP_AGGREGATE_SUM) {
			rest[i] -= take(&held[i], rest[i]);
			has_rest |= rest[i] != 0;
		} else if (held) {
			/* A least or greatest value does no harm if it is stored twice. */
			has_rest |= op_aggregate(aggregation, held[i], rest[i]) != held[i];
		}
	}
	return columns && has_rest;
}

static uint64_t *wall_time_of(struct pp_holdings *holdings, uint64_t run)
{
	return amount_of(&holdings->wall_time,
			 (struct pp_count){ .run = run, .counter = OP_COUNT_WALL_NS });
}

uint64_t *pp_holdings_subtract_account(struct pp_holdings *holdings,
				       const struct pp_counts *account)
{
	uint64_t *rest = g_new0(uint64_t, account->cells.count + 1);

	for (uint32_t id = 1; id <= account->cells.count; id++) {
		struct pp_count count = pp_counts_at(account, id);

		count.time = common_bucket(holdings, count.time);

		uint64_t taken = take(amount_of(&holdings->counts, count), count.amount);

		if (count.counter == OP_COUNT_WALL_NS)
			taken = take(wall_time_of(holdings, count.run), taken);
		rest[id] = count.amount - taken;
	}
	/* A roll-up moves wall time to the buckets that it was spent in, so only its sum agrees. */
	for (uint32_t id = 1; holdings->is_coarse && id <= account->cells.count; id++) {
		struct pp_count count = pp_counts_at(account, id);

		if (count.counter == OP_COUNT_WALL_NS)
			rest[id] -= take(wall_time_of(holdings, count.run), rest[id]);
	}
	return rest;
}

/* Takes over @text. Returns whether it is not held. */
static bool subtract_text(GHashTable *marks, char *text)
{
	size_t held = GPOINTER_TO_SIZE(g_hash_table_lookup(marks, text));

	if (held)
		g_hash_table_insert(marks, text, GSIZE_TO_POINTER(held - 1));
	else
		g_free(text);
	return !held;
}

bool pp_holdings_subtract_mark(struct pp_holdings *holdings, const struct op_mark *mark)
{
	return subtract_text(holdings->marks, describe_mark(mark));
}

bool pp_holdings_subtract_stretch(struct pp_holdings *holdings, const struct op_tables *tables,
				  const struct op_stretch *stretch)
{
	return subtract_text(holdings->marks, describe_stretch(tables, stretch));
}

static bool lacks_aliases(struct pp_holdings *holdings, const struct op_tables *tables, uint32_t id)
{
	while (holdings->aliases_seen < tables->aliases.count) {
		struct op_pair alias = tables->aliases.items[++holdings->aliases_seen];
		uint32_t common = common_image(holdings, tables, (uint32_t)alias.second);

		if (!op_pairs_find(&holdings->tables->aliases, alias.first, common))
			op_pairs_intern(&holdings->newly_named, alias.second, 0);
	}
	return op_pairs_find(&holdings->newly_named, id, 0);
}

bool pp_holdings_lack_names(struct pp_holdings *holdings, const struct op_tables *tables,
			    uint32_t id)
{
	const struct op_image_entry *entry = op_image_at(tables, id);
	uint32_t common = common_image(holdings, tables, id);
	/* Generated code may be named here, and have its samples in any other file. */
	bool is_generated = entry->image.kind == OP_IMAGE_ANONYMOUS;

	if (common >= holdings->held_images && !is_generated)
		return false;
	if (entry->image.hash && !op_pairs_find(&holdings->hashed, common, 0))
		return true;
	for (guint i = 0; i < entry->symbols->len; i++) {
		if (!op_has_symbol(
			    holdings->tables, common,
			    g_array_index(entry->symbols, struct op_stored_symbol, i).offset))
			return true;
	}
	return is_generated && lacks_aliases(holdings, tables, id);
}
