#include "libpp/output/xml/head.h"

#include <inttypes.h>

#include "libop/text.h"
#include "libpp/profile/weights.h"

void pp_xml_address(struct op_xml *xml, const char *name, uint64_t address)
{
	op_xml_format(xml, name, "%0*" PRIx64, address > UINT32_MAX ? 16 : 8, address);
}

/* Writes an attribute that the schema wants to be a name, without spaces or a leading digit. */
static void write_name(struct op_xml *xml, const char *attribute, const char *text,
		       const char *more_letters)
{
	g_autofree char *letters =
		g_strconcat(G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-._", more_letters, NULL);
	g_autofree char *name =
		g_strcanon(g_strdup(text && *text ? text : "generic"), letters, '_');

	op_xml_format(xml, attribute, "%s%s", g_ascii_isalpha(*name) ? "" : "_", name);
}

static void write_list(struct op_xml *xml, const char *name, const char *const *items)
{
	g_autofree char *joined = items ? g_strjoinv(",", (char **)items) : NULL;

	op_xml_text(xml, name, joined);
}

static void write_options(struct op_xml *xml, const struct pp_profile *profile,
			  const struct pp_symbols_options *options)
{
	const struct pp_request *request = &profile->request;
	const GPtrArray *sessions = request->spec->values[PP_TAG_SESSION];
	g_autofree char *session = sessions ? op_join(sessions, ",") : NULL;

	op_xml_open(xml, "options");
	op_xml_text(xml, "session", session);
	op_xml_text(xml, "debuginfo", options->lines ? "true" : NULL);
	op_xml_text(xml, "details", options->details ? "true" : NULL);
	op_xml_text(xml, "excludedependent", request->exclude_dependent ? "true" : NULL);
	write_list(xml, "excludesymbols", options->exclude);
	write_list(xml, "imagepath", request->search.directories);
	write_list(xml, "includesymbols", options->include);
	op_xml_text(xml, "reversesort", options->reverse ? "true" : NULL);
	op_xml_close(xml);
}

void pp_xml_start_profile(struct op_xml *xml, const struct pp_rows *rows,
			  const struct pp_symbols_options *options, const char *title)
{
	const GPtrArray *all_series = rows->profile->series;
	const struct op_header *first = &pp_class_at(rows, 0)->series->header;

	op_xml_open(xml, "profile");
	op_xml_text(xml, "schemaversion", "3.1");
	write_name(xml, "cputype",
		   !g_strcmp0(first->architecture, "x86_64") ? "x86-64" : first->architecture, "");
	write_name(xml, "processor", first->cpu_model, "");
	if (pp_class_at(rows, 0)->labels & PP_LABEL_CPU)
		op_xml_number(xml, "separatedcpus", first->cpu_count);
	if (pp_profile_megahertz(rows->profile) > 0)
		op_xml_format(xml, "mhz", "%.2f", pp_profile_megahertz(rows->profile));
	op_xml_text(xml, "title", title);
	write_options(xml, rows->profile, options);
	op_xml_open(xml, "setup");
	for (guint i = 0; i < all_series->len; i++) {
		const struct pp_series *series = all_series->pdata[i];

		op_xml_open(xml, "eventsetup");
		op_xml_number(xml, "id", i);
		write_name(xml, "eventname", pp_series_name(series), ":");
		op_xml_number(xml, "unitmask", series->header.unit_mask);
		op_xml_number(xml, "setupcount", pp_event_count(series));
		op_xml_close(xml);
	}
	op_xml_close(xml);
}

size_t *pp_xml_write_classes(struct op_xml *xml, const struct pp_rows *rows, size_t *count)
{
	GPtrArray *all_series = rows->profile->series;
	OP_SCOPED(op_pairs_clear) struct op_pairs keys = { 0 }; /* (event, CPU plus 1 or else 0) */
	size_t *classes = g_new(size_t, rows->class_count);

	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_class *class = pp_class_at(rows, i);
		uint64_t cpu_plus_one = class->labels & PP_LABEL_CPU ? class->cpu + 1 : 0;
		guint event = 0;

		g_ptr_array_find(all_series, class->series, &event);
		classes[i] = op_pairs_intern(&keys, event, cpu_plus_one) - 1;
	}
	*count = keys.count;
	if (keys.count == 1 && !keys.items[1].second && all_series->len == 1) {
		*count = 0;
		return classes;
	}
	op_xml_open(xml, "classes");
	for (uint32_t id = 1; id <= keys.count; id++) {
		op_xml_open(xml, "class");
		op_xml_format(xml, "name", "c%u", id - 1);
		if (keys.items[id].second)
			op_xml_number(xml, "cpu", keys.items[id].second - 1);
		if (all_series->len > 1)
			op_xml_number(xml, "event", keys.items[id].first);
		op_xml_close(xml);
	}
	op_xml_close(xml);
	return classes;
}

void pp_xml_symbol_row(struct op_xml *xml, uint64_t id, const struct symbol_entry *entry)
{
	op_xml_open(xml, "symboldata");
	op_xml_number(xml, "id", id);
	op_xml_format(xml, "name", "%s%s", entry->name, pp_function_suffix(entry->function));
	op_xml_text(xml, "file", entry->source.file);
	if (entry->source.file)
		op_xml_number(xml, "line", entry->source.line);
	pp_xml_address(xml, "startingaddr", entry->address);
	op_xml_close(xml);
}
