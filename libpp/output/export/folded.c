#include "libpp/output/export/folded.h"

#include <inttypes.h>

#include "libop/text.h"
#include "libpp/output/export/export.h"
#include "libpp/view/call_costs.h"

/* Returns the stack of @sum as text. @names has the name of each function, and @path is room. */
static char *fold(const struct pp_calls *calls, char **names, const struct pp_call_cost *sum,
		  GPtrArray *path)
{
	g_autofree char *root = pp_export_application(sum->application, ";");
	GString *line = g_string_new(root);

	g_ptr_array_set_size(path, 0);
	for (uint32_t call = sum->call; call; call = pp_call_parent(calls, call))
		g_ptr_array_add(path, names[pp_call_function(calls, call)->id]);
	for (guint i = path->len; i--;)
		g_string_append(g_string_append_c(line, ';'), path->pdata[i]);
	return g_string_free(line, FALSE);
}

static gboolean write_fractional_line(void *stack, void *millionths, void *out)
{
	g_autofree char *count = op_format_millionths(GPOINTER_TO_SIZE(millionths));

	/* Three decimals could be taken for a group of thousands. */
	fprintf(out, "%s %s%s\n", (char *)stack, count,
		strchr(count, '.') && strlen(strchr(count, '.')) == strlen(".000") ? "0" : "");
	return FALSE;
}

static gboolean write_line(void *stack, void *count, void *out)
{
	fprintf(out, "%s %" PRIu64 "\n", (char *)stack, (uint64_t)GPOINTER_TO_SIZE(count));
	return FALSE;
}

static int compare_lines(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
	return strcmp(a, b);
}

void pp_write_folded(FILE *out, const struct pp_calls *calls)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free),
			     path = g_ptr_array_new();
	g_autoptr(GTree) lines = g_tree_new_full(compare_lines, NULL, g_free, NULL);
	g_autoptr(GArray) sums = pp_sum_by_call(calls);
	struct pp_value_type type = pp_value_type_of(calls->rows, 0);

	g_ptr_array_add(names, NULL);
	for (guint id = 1; id < calls->functions->len; id++)
		g_ptr_array_add(names, pp_export_label(calls->functions->pdata[id], false, ";"));
	/* Different calls can read alike, as when two images have a function of one name. */
	for (guint i = 0; i < sums->len; i++) {
		const struct pp_call_cost *sum = &g_array_index(sums, struct pp_call_cost, i);
		char *line = fold(calls, (char **)names->pdata, sum, path);
		size_t count = GPOINTER_TO_SIZE(g_tree_lookup(lines, line)) +
			       pp_export_value(&type, sum->cost);

		g_tree_insert(lines, line, GSIZE_TO_POINTER(count));
	}
	if (g_str_equal(type.unit, OP_UNIT_MILLIONTHS)) {
		g_tree_foreach(lines, write_fractional_line, out);
		return;
	}
	g_tree_foreach(lines, write_line, out);
	pp_note_value_type(calls->profile, &type);
}
