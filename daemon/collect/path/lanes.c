#include "daemon/collect/path/lanes.h"

#include "libop/store/stretch.h"

struct opd_lanes {
	struct opd_deferred_rows *rows;
	struct opd_grid grid;
	GHashTable *open; /* The last struct op_stretch of each lane. */
};

struct opd_lanes *opd_lanes_new(struct opd_deferred_rows *rows, struct opd_grid grid)
{
	struct opd_lanes *lanes = g_new(struct opd_lanes, 1);

	*lanes = (struct opd_lanes){
		.rows = rows,
		.grid = grid,
		.open = g_hash_table_new_full(NULL, NULL, NULL, g_free),
	};
	return lanes;
}

void opd_lanes_free(struct opd_lanes *lanes)
{
	g_hash_table_unref(lanes->open);
	g_free(lanes);
}

void opd_lanes_add(struct opd_lanes *lanes, uint32_t lane, const struct op_stretch *stretch)
{
	struct op_stretch *open = g_hash_table_lookup(lanes->open, GUINT_TO_POINTER(lane));

	if (!open) {
		g_hash_table_insert(lanes->open, GUINT_TO_POINTER(lane),
				    g_memdup2(stretch, sizeof(*stretch)));
	} else if (!op_stretch_join(open, stretch, opd_slot_length(lanes->grid, stretch->start))) {
		opd_deferred_rows_add_stretch(lanes->rows, *open);
		*open = *stretch;
	}
}

void opd_lanes_flush(struct opd_lanes *lanes)
{
	GHashTableIter entries;
	const struct op_stretch *open;

	for (g_hash_table_iter_init(&entries, lanes->open);
	     g_hash_table_iter_next(&entries, NULL, (void **)&open);)
		opd_deferred_rows_add_stretch(lanes->rows, *open);
	g_hash_table_remove_all(lanes->open);
}
