#include "libpp/output/json/report.h"

#include "libpp/profile/folded_names.h"
#include "libpp/view/unnamed.h"

void pp_json_summary(json_object *document, const struct pp_rows *rows,
		     const struct pp_summary *summary)
{
	json_object *parts = pp_json_array(document, summary->path ? "images" : "applications");

	OP_EACH(struct pp_summary, part, summary->parts) {
		json_object *object = pp_json_append(parts);

		pp_json_text(object, "path", part->path);
		if (part->service)
			pp_json_text(object, "service", part->service);
		pp_json_costs(object, "counts", part->costs, rows->totals, rows);
		if (!summary->path)
			pp_json_summary(object, rows, part);
	}
}

static void add_costs(json_object *object, const char *key, const struct pp_cost *costs,
		      const struct pp_symbols *symbols)
{
	pp_json_costs(object, key, costs, symbols->totals, symbols->rows);
}

/* Inclusive costs take in functions that may not be listed, so they are shares of all rows. */
static void add_inclusive_costs(json_object *object, const char *key, const struct pp_cost *costs,
				const struct pp_rows *rows)
{
	pp_json_costs(object, key, costs, rows->totals, rows);
}

static void add_folded(json_object *object, const struct pp_function *function,
		       enum pp_demangling style)
{
	struct pp_identity identity = pp_identify(function);
	g_auto(GStrv) names = identity.folded ? pp_folded_names(&identity, style) : NULL;
	json_object *array = names && *names ? pp_json_array(object, "folded_with") : NULL;

	for (char **name = names; array && *name; name++)
		pp_json_text(pp_json_append(array), "name", *name);
}

static json_object *add_entry(json_object *array, const struct pp_symbols *symbols,
			      const struct symbol_entry *entry)
{
	json_object *object = pp_json_append(array);

	pp_json_function(object, entry->function);
	pp_json_text(object, "linker_name", entry->function->linker_name);
	add_folded(object, entry->function, symbols->calls->options.demangling);
	pp_json_text(object, "application", entry->application);
	pp_json_address(object, "address", entry->address);
	pp_json_number(object, "size", entry->size);
	pp_json_source(object, entry->source);
	add_costs(object, "counts", entry->counts, symbols);
	return object;
}

static void add_arcs(json_object *object, const struct pp_symbols *symbols, const GPtrArray *arcs,
		     bool of_callers)
{
	json_object *array = pp_json_array(object, of_callers ? "callers" : "callees");

	OP_EACH(struct pp_arc, arc, arcs) {
		json_object *other = pp_json_append(array);

		pp_json_function(other, (of_callers ? arc->caller : arc->callee)->function);
		add_inclusive_costs(other, "counts", arc->counts, symbols->rows);
	}
}

void pp_json_symbols(json_object *document, const struct pp_symbols *symbols)
{
	json_object *array = pp_json_array(document, "symbols");

	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		json_object *object = add_entry(array, symbols, entry);
		json_object *details =
			symbols->options.details ? pp_json_array(object, "details") : NULL;

		if (symbols->calls->options.whole_stacks)
			add_inclusive_costs(object, "inclusive", entry->inclusive, symbols->rows);
		if (symbols->options.arcs) {
			add_arcs(object, symbols, entry->callers, true);
			add_arcs(object, symbols, entry->callees, false);
		}
		OP_EACH(struct pp_detail, detail, entry->details) {
			json_object *place = pp_json_append(details);

			pp_json_address(place, "address", detail->address);
			pp_json_source(place, detail->source);
			add_costs(place, "counts", detail->counts, symbols);
		}
	}
}

/* The tree is a flat list, since readers limit how deeply a document may nest. */
static void add_nodes(json_object *array, const struct pp_rows *rows, const struct pp_node *parent,
		      size_t depth)
{
	OP_EACH(struct pp_node, node, parent->children) {
		json_object *object = pp_json_append(array);

		pp_json_number(object, "depth", depth);
		if (node->function)
			pp_json_function(object, node->function);
		else
			pp_json_text(object, "application", node->application);
		pp_json_costs(object, "total", node->total, rows->totals, rows);
		pp_json_costs(object, "self", node->self, rows->totals, rows);
		add_nodes(array, rows, node, depth + 1);
	}
}

void pp_json_tree(json_object *document, const struct pp_tree *tree)
{
	pp_json_text(document, "direction", tree->options.of_callers ? "callers" : "callees");
	add_nodes(pp_json_array(document, "nodes"), tree->rows, tree->root, 0);
}

static void add_process(json_object *object, const struct op_process *process)
{
	pp_json_text(object, "command", process->command);
	pp_json_flag(object, "is_cut", process->flags & OP_PROCESS_CUT);
	pp_json_text(object, "title", process->title);
	if (process->parent)
		pp_json_number(object, "parent", process->parent);
	pp_json_number(object, "start_ns", op_sub_saturating(process->since, process->origin));
	if (process->end)
		pp_json_number(object, "end_ns", op_sub_saturating(process->end, process->origin));
	pp_json_flag(object, "ends_in_exec", process->flags & OP_PROCESS_REPLACED);
}

void pp_json_groups(json_object *document, const struct pp_groups *groups)
{
	json_object *array = pp_json_array(document, "rows");

	pp_json_text(document, "by", groups->by->name);
	OP_EACH(struct pp_group, group, groups->list) {
		json_object *object = pp_json_append(array);

		pp_json_text(object, "name", group->name);
		if (group->number >= 0)
			pp_json_number(object, "number", (uint64_t)group->number);
		if (group->function)
			pp_json_function(pp_json_object(object, "function"), group->function);
		if (group->process)
			add_process(pp_json_object(object, "process"), group->process);
		pp_json_costs_on(object, "counts", group->counts, groups->totals, groups->rows,
				 group->host);
	}
}

void pp_json_sessions(json_object *document, const GPtrArray *sessions)
{
	json_object *array = pp_json_array(document, "sessions");

	OP_EACH(struct pp_session_info, info, sessions) {
		json_object *object = pp_json_append(array);

		pp_json_text(object, "name", info->name);
		pp_json_number(object, "started", info->start / OP_SECOND);
		pp_json_number(object, "wall_ns", info->wall_ns);
		pp_json_number(object, "runs", info->runs);
		pp_json_number(object, "samples", info->samples);
		pp_json_number(object, "bytes", info->bytes);
		pp_json_text(object, "events", info->events);
		pp_json_text(object, "command", info->command);
		pp_json_text(object, "problem", info->problem);
	}
}

void pp_json_listing(json_object *array, const struct pp_symbols *symbols,
		     const struct symbol_entry *entry, const GArray *instructions)
{
	json_object *list = pp_json_array(add_entry(array, symbols, entry), "instructions");

	for (guint i = 0; instructions && i < instructions->len; i++) {
		const struct pp_listed_instruction *listed =
			&g_array_index(instructions, struct pp_listed_instruction, i);
		g_autofree char *comment = pp_describe_chain(listed->chain, symbols);
		g_autofree char *text = g_strdelimit(g_strdup(listed->instruction.text), "\t", ' ');
		json_object *object = pp_json_append(list);

		pp_json_text(object, "text", text);
		pp_json_number(object, "size", listed->instruction.size);
		pp_json_address(object, "file_offset", listed->offset);
		pp_json_address(object, "address", listed->instruction.address);
		if (listed->load_address)
			pp_json_address(object, "load_address", listed->load_address);
		if (listed->instruction.target)
			pp_json_address(object, "target", listed->instruction.target);
		pp_json_text(object, "code_object", entry->image);
		pp_json_source(object, g_array_index(listed->chain, struct pp_source, 0));
		pp_json_text(object, "comment", comment);
		add_costs(object, "counts", listed->counts, symbols);
	}
}

void pp_json_unnamed(json_object *document, const struct pp_calls *calls)
{
	json_object *events = pp_json_array(document, "unnamed");

	OP_EACH(struct pp_series, series, calls->profile->series) {
		OP_SCOPED(pp_unnamed_clear)
		struct pp_unnamed unnamed = pp_sum_unnamed(calls, series);
		json_object *event = pp_json_append(events);

		pp_json_number(event, "weight", unnamed.weight);
		pp_json_real(event, "percent", op_percent(unnamed.weight, unnamed.total));

		json_object *images = pp_json_array(event, "images");

		for (guint i = 0; i < unnamed.images->len; i++) {
			const struct pp_unnamed_image *each =
				&g_array_index(unnamed.images, struct pp_unnamed_image, i);
			json_object *image = pp_json_append(images);

			pp_json_text(image, "image", each->image->path);
			pp_json_number(image, "weight", each->weight);
			pp_json_real(image, "percent", op_percent(each->weight, unnamed.total));
		}
	}
}
