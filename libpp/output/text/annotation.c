#include "libpp/output/text/annotation.h"

#include <inttypes.h>

#include "libop/text.h"
#include "libpp/image/source_file.h"
#include "libpp/output/text/arrows.h"
#include "libpp/output/text/margin.h"
#include "libpp/output/text/text.h"

#define LEADING_LINES 5
#define BYTES_WIDTH 21

/* A source file whose lines are shown among instructions. */
struct shown_source {
	struct pp_source_file *file;
	unsigned furthest; /* The highest line that has been shown. */
};

void pp_annotation_clear(struct pp_annotation *annotation)
{
	g_clear_pointer(&annotation->sources, g_hash_table_unref);
}

static void write_comment_line(FILE *out, const char *label, const char *text, const char *end)
{
	g_autofree char *harmless = op_escape(text, NULL);

	fprintf(out, " * %s%s%s\n", label, harmless, end);
}

void pp_annotate_head(const struct pp_annotation *annotation, const char *command_line,
		      const char *const *meaning)
{
	FILE *out = annotation->out;

	fputs("/* \n", out);
	write_comment_line(out, "Command line: ", command_line, " ");
	fputs(" * \n * Interpretation of command line:\n", out);
	for (; *meaning; meaning++)
		write_comment_line(out, "", *meaning, "");
	fputs(" * \n", out);
	pp_text_describe(out, annotation->symbols->rows, " * ");
	fputs(" */\n", out);
}

void pp_annotate_file_total(const struct pp_annotation *annotation,
			    const struct pp_listed_file *file)
{
	g_autofree char *counts = pp_margin_counts(annotation, file->counts);

	fputs("/* \n", annotation->out);
	write_comment_line(annotation->out, "Total samples for file : \"", file->name, "\"");
	fprintf(annotation->out, " * \n * %s\n */\n\n\n", counts);
}

/* Puts what there is to say about @file among the notes, and above the lines that it concerns. */
static void warn(struct pp_annotation *annotation, GArray *lines, const struct pp_source_file *file,
		 const struct pp_image *image, const char *name)
{
	g_autofree char *warning = pp_source_file_warning(file, image, name);
	g_autofree char *comment = warning ? g_strdup_printf("/* warning: %s */", warning) : NULL;

	if (!warning)
		return;
	if (file->path || ++annotation->missing_files <= PP_MOST_MISSING_FILES)
		op_note(annotation->symbols->rows->profile->notes, OP_NOTE_SOURCE_CHANGED, "%s",
			warning);
	if (annotation->style.context == PP_ALL_CONTEXT)
		pp_margin_add(lines, NULL, "", comment);
}

bool pp_note_missing_script(struct pp_annotation *annotation, const struct pp_listed_file *file)
{
	if (file->image->entry->image.kind != OP_IMAGE_SCRIPT)
		return false;

	OP_AUTO(pp_source_file) source = pp_source_file_open(file->image, file->name);
	g_autoptr(GArray) unused = pp_margin_lines_new();

	if (!source->path)
		warn(annotation, unused, source, file->image, file->name);
	return !source->path;
}

static void append_total(GString *text, const struct pp_annotation *annotation,
			 const struct symbol_entry *entry)
{
	g_autofree char *counts = pp_margin_counts(annotation, entry->counts);

	g_string_append_printf(text, " /* %s total: %s */", entry->name, counts);
}

/* Makes @text the line @number of @source, or else a comment that stands for it. */
static void assign_line(GString *text, const struct pp_source_file *source, uint64_t number)
{
	if (!number)
		g_string_assign(text, "/* no line */");
	else if (number > source->line_count)
		g_string_printf(text, "/* line %" PRIu64 " */", number);
	else
		g_string_assign(text, source->lines[number - 1]);
}

void pp_annotate_source(struct pp_annotation *annotation, const struct pp_listed_file *file)
{
	OP_AUTO(pp_source_file) source = pp_source_file_open(file->image, file->name);
	g_autoptr(GArray) lines = pp_margin_lines_new();
	g_autoptr(GString) text = g_string_new(NULL);
	size_t next = 1; /* The first line of the source that has not been added. */

	warn(annotation, lines, source, file->image, file->name);
	for (guint i = 0; i < file->lines->len; i++) {
		const struct pp_listed_line *line =
			&g_array_index(file->lines, struct pp_listed_line, i);

		for (; next <= source->line_count && next < line->number; next++)
			pp_margin_add(lines, NULL, "", source->lines[next - 1]);
		if (next == line->number)
			next++;
		assign_line(text, source, line->number);
		OP_EACH(struct symbol_entry, entry, line->entries)
			append_total(text, annotation, entry);
		pp_margin_add(lines, line->counts, "", text->str);
	}
	for (; next <= source->line_count; next++)
		pp_margin_add(lines, NULL, "", source->lines[next - 1]);
	pp_margin_write(annotation, lines, file->counts);
}

static void free_shown_source(void *shown)
{
	pp_source_file_close(((struct shown_source *)shown)->file);
	g_free(shown);
}

/* Adds the line of @place. If no later one has been shown, the few before it come with it. */
static void add_source_lines(struct pp_annotation *annotation, GArray *lines,
			     struct pp_source place, const char *prefix)
{
	struct shown_source *shown = g_hash_table_lookup(annotation->sources, place.file);

	if (!shown) {
		shown = g_new0(struct shown_source, 1);
		shown->file = pp_source_file_open(annotation->image, place.file);
		g_hash_table_insert(annotation->sources, (void *)place.file, shown);
		warn(annotation, lines, shown->file, annotation->image, place.file);
	}
	if (!place.line || place.line > shown->file->line_count)
		return;

	unsigned first = place.line > shown->furthest
				 ? MAX(shown->furthest + 1,
				       (unsigned)op_sub_saturating(place.line, LEADING_LINES))
				 : place.line;

	for (unsigned line = first; line <= place.line; line++)
		pp_margin_add(lines, NULL, prefix, shown->file->lines[line - 1]);
	shown->furthest = MAX(shown->furthest, place.line);
}

/* Writes the NULL-terminated @texts with an empty margin. They are never folded away. */
static void write_plain(const struct pp_annotation *annotation, const char *const *texts)
{
	g_autoptr(GArray) lines = pp_margin_lines_new();
	struct pp_annotation whole = *annotation;

	for (; *texts; texts++)
		pp_margin_add(lines, NULL, "", *texts);
	whole.style.context = PP_ALL_CONTEXT;
	pp_margin_write(&whole, lines, NULL);
}

static void write_function_head(struct pp_annotation *annotation, const struct symbol_entry *entry,
				uint64_t address)
{
	const struct pp_image *image = entry->function->image;
	const char *section = pp_section_name(image, address);
	g_autofree char *file =
		g_strdup_printf("%s:     file format %s", image->path, pp_format_name(image));
	g_autofree char *title = g_strdup_printf("Disassembly of section %s:", section);
	g_autoptr(GString) head = g_string_new(NULL);

	if (image != annotation->image) {
		write_plain(annotation, (const char *[]){ "", file, "", NULL });
		pp_annotation_clear(annotation);
		annotation->sources =
			g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_shown_source);
	}
	write_plain(annotation,
		    image != annotation->image || !g_str_equal(section, annotation->section)
			    ? (const char *[]){ "", title, "", NULL }
			    : (const char *[]){ "", NULL });
	annotation->image = image;
	annotation->section = section;
	g_string_printf(head, "%016" PRIx64 " <%s>:", address, entry->name);
	append_total(head, annotation, entry);

	g_autofree char *harmless = op_escape(head->str, NULL);

	fprintf(annotation->out, "%s\n", harmless);
}

static char *format_instruction(const struct pp_annotation *annotation, struct pp_image *image,
				const struct pp_listed_instruction *listed)
{
	const struct pp_instruction *instruction = &listed->instruction;
	g_autofree char *place = annotation->style.with_places
					 ? pp_describe_chain(listed->chain, annotation->symbols)
					 : NULL;
	struct op_cursor code = pp_image_code(image, instruction->address, instruction->size);
	g_autoptr(GString) bytes = g_string_new(NULL);

	for (size_t i = 0; annotation->style.with_bytes && i < code.left; i++)
		g_string_append_printf(bytes, "%02x ", code.at[i]);
	return g_strdup_printf("%8" PRIx64 ":\t%-*s%s%s%s%s", instruction->address,
			       annotation->style.with_bytes ? BYTES_WIDTH : 0, bytes->str,
			       annotation->style.with_bytes ? "\t" : "", instruction->text,
			       place ? "\t; " : "", place ? place : "");
}

/* Adds @instructions, which are those of the function of @entry or of one part of it, to @lines. */
static void add_instructions(struct pp_annotation *annotation, GArray *lines,
			     const struct symbol_entry *entry, const GArray *instructions)
{
	g_auto(GStrv) arrows = annotation->style.arrows ? pp_draw_arrows(instructions) : NULL;
	struct pp_source last = { 0 };

	for (size_t i = 0; i < instructions->len; i++) {
		const struct pp_listed_instruction *listed =
			&g_array_index(instructions, struct pp_listed_instruction, i);
		struct pp_source place = g_array_index(listed->chain, struct pp_source, 0);
		g_autofree char *text =
			format_instruction(annotation, entry->function->image, listed);

		if (annotation->style.with_source && place.file &&
		    (place.file != last.file || place.line != last.line))
			add_source_lines(annotation, lines, place, arrows ? arrows[2 * i] : "");
		last = place;
		pp_margin_add(lines, listed->counts, arrows ? arrows[2 * i + 1] : "", text);
	}
}

static void write_part_head(const struct pp_annotation *annotation, const struct op_symbol *part)
{
	g_autofree char *name = pp_demangle_with(part->name, pp_hint_of(part),
						 annotation->symbols->calls->options.demangling);
	g_autofree char *head = g_strdup_printf("%016" PRIx64 " <%s>:", part->address, name);

	write_plain(annotation, (const char *[]){ head, NULL });
}

void pp_annotate_assembly(struct pp_annotation *annotation, const struct symbol_entry *entry,
			  const GArray *instructions)
{
	const struct pp_listed_instruction *all =
		(struct pp_listed_instruction *)(void *)instructions->data;

	write_function_head(annotation, entry, all->instruction.address);
	for (guint next = 0; next < instructions->len;) {
		g_autoptr(GArray) stretch = g_array_new(FALSE, FALSE, sizeof(*all));
		g_autoptr(GArray) lines = pp_margin_lines_new();
		const struct op_symbol *part = all[next].part;

		for (; next < instructions->len && all[next].part == part; next++)
			g_array_append_val(stretch, all[next]);
		if (part)
			write_part_head(annotation, part);
		add_instructions(annotation, lines, entry, stretch);
		pp_margin_write(annotation, lines, entry->counts);
	}
}
