#include "libpp/output/annotate.h"

#include <fcntl.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/patterns.h"
#include "libop/replace.h"
#include "libop/text.h"
#include "libpp/output/json/report.h"

/* The shares of samples without a source line at which there is a note, and assembly is better. */
#define NOTABLE_UNPLACED_PERCENT 0.5
#define MOST_UNPLACED_PERCENT 50

/* A function's code is the same in whichever application it ran. */
const struct pp_needs pp_annotate_needs = { .merge = PP_APPLICATION_LABELS,
					    .figures = PP_ANY_JOIN };

struct annotator {
	const struct pp_annotate_options *options;
	const struct pp_symbols *symbols;
	struct op_notes *notes;
	struct pp_annotation annotation;
	GHashTable *used_patterns; /* The patterns for files that have matched one. */
	GHashTable *written;	   /* The text of each file below the directory, by its path. */
};

static void clear_annotator(struct annotator *annotator)
{
	pp_annotation_clear(&annotator->annotation);
	g_hash_table_unref(annotator->used_patterns);
	g_hash_table_unref(annotator->written);
}

/* A mean or an extreme is no part of a whole, but what it was taken over is. */
static double share_of(struct pp_cost part, struct pp_cost whole)
{
	return pp_cost_adds_up(whole) ? pp_cost_percent(part, whole)
				      : op_percent(part.count, whole.count);
}

static bool file_matches(const char *pattern, const char *path)
{
	bool is_relative = g_str_has_prefix(pattern, "./") || g_str_has_prefix(pattern, "../");
	g_autofree char *absolute = is_relative ? g_canonicalize_filename(pattern, NULL) : NULL;

	return op_path_has_part(pattern, path) || (absolute && op_path_has_part(absolute, path));
}

/* Every pattern is tried, so that each one that fits @path counts as used. */
static bool is_listed(struct annotator *annotator, const char *const *patterns, const char *path)
{
	bool is_found = false;

	for (; patterns && *patterns && path; patterns++) {
		if (file_matches(*patterns, path)) {
			g_hash_table_add(annotator->used_patterns, (void *)*patterns);
			is_found = true;
		}
	}
	return is_found;
}

static void note_unused(const struct annotator *annotator, const char *option,
			const char *const *patterns)
{
	for (; patterns && *patterns; patterns++) {
		if (!g_hash_table_contains(annotator->used_patterns, *patterns))
			op_note(annotator->notes, OP_NOTE_IDLE_FILTER,
				"%s=%s matches no sampled file", option, *patterns);
	}
}

/* Whether to show a file or a function that costs @counts. @path is its source file, or NULL. */
static bool is_shown(struct annotator *annotator, const char *path, const struct pp_cost *counts)
{
	const struct pp_annotate_options *options = annotator->options;
	const struct pp_symbols *symbols = annotator->symbols;
	bool is_excluded = is_listed(annotator, options->exclude_files, path);
	bool is_included =
		!options->include_files || is_listed(annotator, options->include_files, path);

	return is_included && !is_excluded &&
	       pp_costs_reach(counts, symbols->totals, symbols->rows->class_count,
			      options->symbols.threshold);
}

static void write_source_head(const struct annotator *annotator)
{
	const struct pp_annotate_options *options = annotator->options;
	bool has_all =
		!options->include_files && !options->exclude_files && !options->has_threshold;
	const char *meaning[] = { "Output annotated source file with samples",
				  has_all ? "Output all files" : "Output the selected files",
				  NULL };

	pp_annotate_head(&annotator->annotation, options->command_line, meaning);
}

/*
 * Makes the folders of the file @inside @directory, and returns the last one or -1. Links are
 * refused: they may be an archive's.
 */
static int make_folders(const char *directory, const char *inside, GError **error)
{
	g_auto(GStrv) names = g_strsplit(inside + strspn(inside, "/"), "/", -1);
	OP_AUTO_FD folder = g_mkdir_with_parents(directory, 0777)
				    ? -1
				    : open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0) {
		op_fail_errno(error, "cannot create %s", directory);
		return -1;
	}
	for (char **name = names; *name && name[1] && folder >= 0; name++) {
		OP_AUTO_FD parent = folder;

		folder = op_open_subdirectory(parent, *name, 0777, error);
	}
	if (folder < 0)
		g_prefix_error(error, "cannot write %s below %s: ", inside, directory);
	return g_steal_fd(&folder);
}

static bool replace_file(int folder, const char *path, const char *text, mode_t denied,
			 GError **error)
{
	OP_AUTO(op_replacement) file = op_replace_entry(folder, path, denied, error);

	if (file && !op_write_all(file->fd, text, strlen(text)))
		return op_fail_errno(error, "cannot write %s", path);
	return file && op_replacement_commit(file, error);
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* The path comes from debug data, so it must not lead out of the directory or onto its source. */
static bool write_own_file(struct annotator *annotator, const struct pp_listed_file *file,
			   GError **error)
{
	struct pp_annotation *annotation = &annotator->annotation;
	const char *directory = annotator->options->directory;
	g_autofree char *name = op_escape(file->name, NULL);
	g_autofree char *inside = g_canonicalize_filename(name, "/");
	g_autofree char *path = g_build_filename(directory, inside, NULL);
	const char *earlier = g_hash_table_lookup(annotator->written, path);
	char *text = NULL;
	size_t size;

	if (is_same_file(file->name, path))
		return op_fail(error, OP_ERROR_USAGE,
			       "--output-dir would overwrite the source file %s", file->name);

	OP_AUTO_FD folder = make_folders(directory, inside, error);

	if (folder < 0)
		return false;
	annotation->out = open_memstream(&text, &size);
	if (earlier) {
		fputs(earlier, annotation->out);
		op_note(annotator->notes, OP_NOTE_SEVERAL_BUILDS,
			"%s ran in several builds, which follow each other in %s", file->name,
			path);
	}
	/* The comments come last, so that each line keeps its number. */
	pp_annotate_source(annotation, file);
	pp_annotate_file_total(annotation, file);
	write_source_head(annotator);
	fclose(annotation->out);
	g_hash_table_insert(annotator->written, g_strdup(path), text);
	return replace_file(folder, path, text,
			    annotation->symbols->rows->profile->selection->denied, error);
}

static bool write_file(struct annotator *annotator, const struct pp_listed_file *file,
		       bool is_first, GError **error)
{
	if (annotator->options->directory)
		return pp_note_missing_script(&annotator->annotation, file) ||
		       write_own_file(annotator, file, error);
	if (is_first)
		write_source_head(annotator);
	pp_annotate_file_total(&annotator->annotation, file);
	pp_annotate_source(&annotator->annotation, file);
	return true;
}

static bool write_source(struct annotator *annotator, const GPtrArray *files,
			 double unplaced_percent, GError **error)
{
	bool has_shown = false;

	if (!files->len)
		return op_fail(error, OP_ERROR_NO_SAMPLES,
			       "no sample has a source line; build with -g, or use --assembly");
	if (unplaced_percent > NOTABLE_UNPLACED_PERCENT)
		op_note(annotator->notes, OP_NOTE_NO_SOURCE_LINES,
			"%.0f%% of the samples have no source line and are not shown; "
			"--assembly needs none",
			unplaced_percent);
	OP_EACH(struct pp_listed_file, file, files) {
		if (!is_shown(annotator, file->name, file->counts))
			continue;
		if (!write_file(annotator, file, !has_shown, error))
			return false;
		has_shown = true;
	}
	return has_shown || op_fail(error, OP_ERROR_NO_SAMPLES,
				    "no source file is left; \"opreport --by=file\" lists them");
}

/* Writes the functions of @image, into the array @json if that is not NULL. */
static void write_image(struct annotator *annotator, struct pp_image *image, json_object *json)
{
	const struct pp_symbols *symbols = annotator->symbols;
	g_autoptr(GError) error = NULL;
	OP_AUTO(pp_disassembler) disassembler = pp_disassembler_new(
		image, annotator->options->syntax, symbols->calls->options.demangling, &error);
	struct pp_cost unread = { 0 };

	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		if (entry->function->image != image ||
		    !is_shown(annotator, entry->source.file, entry->counts))
			continue;

		g_autoptr(GArray) instructions =
			disassembler ? pp_list_instructions(symbols, entry, disassembler) : NULL;

		/* An inlined function has no instructions if all its samples are in others within
		 * it. */
		if (json)
			pp_json_listing(json, symbols, entry, instructions);
		else if (instructions && instructions->len)
			pp_annotate_assembly(&annotator->annotation, entry, instructions);
		if (!instructions)
			pp_cost_add(&unread, entry->counts[0]);
	}
	if (unread.count)
		op_note(annotator->notes, OP_NOTE_NO_CODE,
			"%.1f%% of the samples are in %s, whose code is not shown: %s",
			share_of(unread, symbols->totals[0]), image->path, error->message);
}

/* The images come in the order of their costliest functions. */
static void write_images(struct annotator *annotator, json_object *json)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

	OP_EACH(struct symbol_entry, entry, annotator->symbols->entries) {
		if (g_hash_table_add(done, entry->function->image))
			write_image(annotator, entry->function->image, json);
	}
}

/* Being off by one instruction seldom changes the line, so that is told only with @instructions. */
static void note_skid(const struct annotator *annotator, bool instructions)
{
	const struct pp_rows *rows = annotator->symbols->rows;

	for (size_t i = 0; i < rows->class_count; i++) {
		const struct op_header *header = &pp_class_at(rows, i)->series->header;

		if (header->skid == OP_SKID_ANY)
			op_note(annotator->notes, OP_NOTE_SKID,
				"samples of %s skid: each may lie some instructions after its "
				"cause; where the processor can be exact, %s:P asks for that",
				header->event, header->event);
		else if (header->skid == OP_SKID_NEXT && instructions)
			op_note(annotator->notes, OP_NOTE_SKID,
				"samples of %s mostly lie on the instruction after their cause",
				header->event);
	}
}

static void write_assembly(struct annotator *annotator)
{
	const char *meaning[] = { "Output annotated assembly listing with samples", NULL };

	pp_annotate_head(&annotator->annotation, annotator->options->command_line, meaning);
	write_images(annotator, NULL);
	note_skid(annotator, true);
	if (!annotator->annotation.image)
		op_note(annotator->notes, OP_NOTE_NOTHING_SHOWN, "no function is left to show");
}

static void write_json(struct annotator *annotator)
{
	json_object *document = pp_json_new("instructions");

	write_images(annotator, pp_json_array(document, "symbols"));
	note_skid(annotator, true);
	pp_json_profile(document, annotator->symbols->rows);
	pp_json_write(annotator->annotation.out, document);
}

/* A script has no assembly. */
static bool is_script_first(const struct pp_symbols *symbols)
{
	const struct symbol_entry *first =
		symbols->entries->len ? symbols->entries->pdata[0] : NULL;

	return first && first->source.file && pp_image_is_script(first->function->image);
}

static bool write_source_or_assembly(struct annotator *annotator, GError **error)
{
	const struct pp_symbols *symbols = annotator->symbols;
	g_autofree struct pp_cost *unplaced = g_new0(struct pp_cost, symbols->rows->class_count);
	g_autoptr(GPtrArray) files = pp_list_files(symbols, unplaced);
	double unplaced_percent = share_of(unplaced[0], symbols->totals[0]);

	if (annotator->options->form == PP_ANNOTATE_SOURCE || is_script_first(symbols) ||
	    (unplaced_percent < MOST_UNPLACED_PERCENT && pp_first_file_exists(files)))
		return write_source(annotator, files, unplaced_percent, error);
	write_assembly(annotator);
	return true;
}

bool pp_annotate(FILE *out, const struct pp_calls *calls, const struct pp_annotate_options *options,
		 GError **error)
{
	struct pp_symbols_options choice = options->symbols;

	/* A file's cost is that of all its functions, so is_shown() applies the threshold later. */
	choice.threshold = 0;
	choice.details = true;
	choice.lines = true;

	OP_AUTO(pp_symbols) symbols = pp_symbols_new(calls, &choice, error);

	if (!symbols)
		return false;

	OP_SCOPED(clear_annotator)
	struct annotator annotator = {
		.options = options,
		.symbols = symbols,
		.notes = calls->profile->notes,
		.annotation = { .out = out, .symbols = symbols, .style = options->style },
		.used_patterns = g_hash_table_new(NULL, NULL),
		.written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};

	if (options->form == PP_ANNOTATE_JSON)
		write_json(&annotator);
	else if (options->form == PP_ANNOTATE_ASSEMBLY)
		write_assembly(&annotator);
	else if (!write_source_or_assembly(&annotator, error))
		return false;
	if (annotator.annotation.missing_files > PP_MOST_MISSING_FILES)
		op_note(annotator.notes, OP_NOTE_SOURCE_CHANGED,
			"%u source files in all are not found", annotator.annotation.missing_files);
	note_skid(&annotator, false);
	note_unused(&annotator, "--include-file", options->include_files);
	note_unused(&annotator, "--exclude-file", options->exclude_files);
	return true;
}
