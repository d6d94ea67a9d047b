/*
 * A step links to the one before it, and a path is a link to its last step. So the steps form a
 * tree, and to hand a path to another thread is to copy one number.
 *
 * New steps are appended to an array. When that is full, those that no path reaches are dropped.
 * The others are cut into chains, at each step where a path ends or two paths part. The steps of a
 * chain are summed slot by slot, and go to a spool as one chunk, which links to the chunk before
 * it:
 *
 *          1 - 2 - 4 - 7   a                     [1 2] - [4 7]   a
 *               \                   becomes           \
 *                3 - 6     b                           [3 6]     b
 *                 \
 *                  5
 *
 * Memory thus holds the array and a link for each path. The spool grows with the distinct stacks in
 * each slot, as a sample file does, and not with the number of switches.
 */

#include "daemon/collect/path/paths.h"

#include "daemon/tasks/spool.h"
#include "libop/pairs.h"

/* A spool that the disk has no room for stays in memory, up to this size. */
#define MOST_UNSPOOLED_BYTES (32U << 20)

/* A link is 0 for none, twice a node's number from 1, or twice a chunk's offset plus 1. */
static bool is_node(uint64_t link)
{
	return link && !(link & 1);
}

struct node {
	struct opd_step step;
	uint64_t before;
	uint32_t uses; /* While spooling, 0 if it is dropped, and more than 1 if it ends a chain. */
};

/* Its steps follow it, the latest first. */
struct chunk {
	uint64_t before;
	uint64_t count;
};

struct opd_paths {
	struct opd_paths_options options;
	struct node *nodes; /* The first is unused. */
	uint32_t count;
	GQueue paths;
	struct opd_spool spool;
	bool has_failed;
};

struct opd_path {
	GList entry;
	struct opd_paths *paths;
	uint64_t last;
};

struct opd_paths *opd_paths_new(struct opd_paths_options options)
{
	struct opd_paths *paths = g_new(struct opd_paths, 1);

	*paths = (struct opd_paths){
		.options = options,
		.nodes = g_new(struct node, options.most_steps + 1),
		.spool = opd_spool_new(options.directory),
	};
	return paths;
}

void opd_paths_free(struct opd_paths *paths)
{
	g_assert(g_queue_is_empty(&paths->paths));
	opd_spool_clear(&paths->spool);
	g_free(paths->nodes);
	g_free(paths);
}

size_t opd_paths_memory(const struct opd_paths *paths)
{
	return paths->options.most_steps * sizeof(struct node) + paths->spool.rest->allocated_len;
}

struct opd_path *opd_path_new(struct opd_paths *paths)
{
	struct opd_path *path = g_new(struct opd_path, 1);

	*path = (struct opd_path){ .entry.data = path, .paths = paths };
	g_queue_push_tail_link(&paths->paths, &path->entry);
	return path;
}

void opd_path_free(struct opd_path *path)
{
	g_queue_unlink(&path->paths->paths, &path->entry);
	g_free(path);
}

void opd_path_assign(struct opd_path *path, const struct opd_path *other)
{
	path->last = other->last;
}

static struct node *node_at(const struct opd_paths *paths, uint64_t link)
{
	return &paths->nodes[link / 2];
}

static void count_uses(struct opd_paths *paths)
{
	for (GList *entry = paths->paths.head; entry; entry = entry->next) {
		const struct opd_path *path = entry->data;

		if (is_node(path->last))
			node_at(paths, path->last)->uses += 2;
	}
	for (uint32_t i = paths->count; i; i--) {
		if (paths->nodes[i].uses && is_node(paths->nodes[i].before))
			node_at(paths, paths->nodes[i].before)->uses++;
	}
}

/* The steps of the chunks that one spooling makes. */
struct sums {
	struct opd_grid grid;
	GArray *steps;
	guint first; /* Where those of the present chunk begin. */
	struct op_pairs kinds;
	GArray *latest; /* By the id in @kinds, the index of the last such step plus 1. */
};

static bool are_in_one_slot(struct opd_grid grid, const struct opd_step *early,
			    const struct opd_step *late)
{
	uint64_t last = late->to - (late->to > late->from);

	return early->from >= opd_grid_floor(grid, last, opd_slot_length(grid, last));
}

/* @step is earlier than the others of its chunk. */
static void add_to_sums(struct sums *sums, const struct opd_step *step)
{
	uint32_t kind = op_pairs_intern(&sums->kinds, opd_pack(step->key.labels, step->key.stack),
					step->type);
	guint *latest = &OP_SLOT(sums->latest, guint, kind);
	struct opd_step *sum = *latest > sums->first
				       ? &g_array_index(sums->steps, struct opd_step, *latest - 1)
				       : NULL;

	if (sum && sum->key.iteration == step->key.iteration &&
	    are_in_one_slot(sums->grid, step, sum)) {
		sum->from = step->from;
		sum->ns += step->ns;
		sum->bursts += step->bursts;
	} else {
		*latest = g_array_append_vals(sums->steps, step, 1)->len;
	}
}

/* Spools the chain that ends with @end, whose link then leads to the chunk. */
static void spool_chain(struct opd_paths *paths, struct sums *sums, struct node *end)
{
	const struct node *node = end;

	sums->first = sums->steps->len;
	add_to_sums(sums, &node->step);
	while (is_node(node->before) && node_at(paths, node->before)->uses == 1) {
		node = node_at(paths, node->before);
		add_to_sums(sums, &node->step);
	}

	struct chunk chunk = {
		.before =
			is_node(node->before) ? node_at(paths, node->before)->before : node->before,
		.count = sums->steps->len - sums->first,
	};

	end->before = 2 * opd_spool_size(&paths->spool) + 1;
	paths->has_failed |= paths->spool.rest->len > MOST_UNSPOOLED_BYTES;
	if (paths->has_failed)
		return;
	opd_spool_append(&paths->spool, &chunk, sizeof(chunk));
	opd_spool_append(&paths->spool, &g_array_index(sums->steps, struct opd_step, sums->first),
			 chunk.count * sizeof(struct opd_step));
}

static void spool_nodes(struct opd_paths *paths)
{
	g_autoptr(GArray) steps = OP_SLOTS_NEW(struct opd_step), latest = OP_SLOTS_NEW(guint);
	struct sums sums = { .grid = paths->options.grid, .steps = steps, .latest = latest };

	count_uses(paths);
	for (uint32_t i = 1; i <= paths->count; i++) {
		if (paths->nodes[i].uses > 1)
			spool_chain(paths, &sums, &paths->nodes[i]);
	}
	for (GList *entry = paths->paths.head; entry; entry = entry->next) {
		struct opd_path *path = entry->data;

		if (is_node(path->last))
			path->last = node_at(paths, path->last)->before;
	}
	paths->count = 0;
	op_pairs_clear(&sums.kinds);
}

void opd_path_extend(struct opd_path *path, const struct opd_step *step)
{
	struct opd_paths *paths = path->paths;

	if (paths->count == paths->options.most_steps)
		spool_nodes(paths);
	paths->nodes[++paths->count] = (struct node){ .step = *step, .before = path->last };
	path->last = 2 * (uint64_t)paths->count;
}

/* Reads the chunks from @link back, and visits their steps unless @visit is NULL. */
static bool read_chunks(const struct opd_paths *paths, uint64_t link, opd_step_visitor *visit,
			void *data)
{
	for (struct chunk chunk; link; link = chunk.before) {
		if (!opd_spool_read(&paths->spool, link / 2, &chunk, sizeof(chunk)) ||
		    chunk.before >= link || chunk.count > paths->options.most_steps)
			return false;

		g_autofree struct opd_step *steps = g_new(struct opd_step, chunk.count);

		if (!opd_spool_read(&paths->spool, link / 2 + sizeof(chunk), steps,
				    chunk.count * sizeof(*steps)))
			return false;
		for (uint64_t i = 0; visit && i < chunk.count; i++)
			visit(data, &steps[i]);
	}
	return true;
}

bool opd_path_walk(struct opd_path *path, opd_step_visitor *visit, void *data)
{
	struct opd_paths *paths = path->paths;

	spool_nodes(paths);
	return !paths->has_failed && read_chunks(paths, path->last, NULL, NULL) &&
	       read_chunks(paths, path->last, visit, data);
}
