/*
 * The file is read twice. The first pass checks it, and gathers the build ids of the code that its
 * stacks pass through. Their files are then sought, and the second pass makes a row of each site.
 *
 * A density does not add up, so flame graphs and diffs cannot show it. For those, the bytes of a
 * site are also counted as cold if its blocks lived long and were seldom used meanwhile.
 */

#include "daemon/collect/naming.h"
#include "daemon/import/formats.h"
#include "daemon/import/memprof/raw.h"
#include "daemon/import/memprof/search.h"
#include "daemon/import/tally.h"
#include "libop/files.h"
#include "libop/store/kinds/accesses.h"
#include "libop/store/kinds/kinds.h"

#define MOST_IMAGES 4096
#define SHORTEST_COLD_LIFE_S 1.0
#define MOST_COLD_ACCESSES 0.05 /* For each byte and second. */
/* MemProf keeps so many frames unless told otherwise, and does not say that it cut a stack. */
#define USUAL_DEPTH 30
#define NO_BUILD_ID "[no build id]"

struct importer {
	struct opd_job *job;
	GHashTable *images; /* The struct opd_image of each build id, or NULL if it has no file. */
	char *program;	    /* The build id of the first dump's program. */
	size_t deepest;
	bool has_sites, has_histograms;

	struct opd_tally *tally;
	struct opd_naming *naming;
	GHashTable *ids; /* The id in the tally of each build id's image. */
};

typedef bool dump_reader(struct importer *importer, const struct opd_memprof_dump *dump,
			 GError **error);

static bool read_dumps(struct importer *importer, struct op_cursor bytes, dump_reader *read_dump,
		       GError **error)
{
	while (bytes.left) {
		OP_SCOPED(opd_memprof_dump_clear) struct opd_memprof_dump dump;

		if (!opd_memprof_take_dump(&bytes, &dump, error) ||
		    !read_dump(importer, &dump, error))
			return false;
	}
	return true;
}

static void want_file(struct importer *importer, const struct opd_memprof_segment *segment)
{
	if (segment && *segment->build_id &&
	    !g_hash_table_contains(importer->images, segment->build_id))
		g_hash_table_insert(importer->images, g_strdup(segment->build_id), NULL);
}

static bool survey_dump(struct importer *importer, const struct opd_memprof_dump *dump,
			GError **error)
{
	if (!*dump->program.build_id)
		return op_fail(error, OP_ERROR_FORMAT,
			       "its program has no build id to be found by; link it with "
			       "-Wl,--build-id and run it again");
	if (!importer->program)
		importer->program = g_strdup(dump->program.build_id);
	if (!g_str_equal(importer->program, dump->program.build_id))
		return op_fail(error, OP_ERROR_FORMAT,
			       "it has the profiles of several programs; import each by itself");
	want_file(importer, &dump->program);
	for (guint i = 0; i < dump->stacks->len; i++) {
		struct op_cursor stack = g_array_index(dump->stacks, struct op_cursor, i);

		importer->deepest = MAX(importer->deepest, stack.left / sizeof(uint64_t));
		while (stack.left)
			want_file(importer, opd_memprof_segment_at(dump, op_take_u64(&stack)));
	}
	importer->has_sites |= dump->sites->len > 0;
	importer->has_histograms |= dump->has_histograms;
	return g_hash_table_size(importer->images) <= MOST_IMAGES ||
	       op_fail(error, OP_ERROR_FORMAT, "it has more than the limit of %d libraries",
		       MOST_IMAGES);
}

/* Without its file, the offsets of an image are its addresses. */
static uint32_t intern_missing_image(struct importer *importer, const char *build_id)
{
	g_autofree char *name = g_strdup_printf("[build id %.16s]", build_id);
	struct op_image image = {
		.path = *build_id ? name : NO_BUILD_ID,
		.build_id = *build_id ? build_id : NULL,
		.problem = *build_id ? "the import found no file with its build id; give the "
				       "folder of one with --image-path"
				     : "it has no build id to be found by; link it with "
				       "-Wl,--build-id",
		.segment_count = 1,
		.segments = { { .size = INT64_MAX } },
	};

	op_note(importer->job->result->notes, OP_NOTE_NO_SYMBOLS, "%s has no names: %s", image.path,
		image.problem);
	return op_intern_image(importer->tally->tables, &image);
}

/* MemProf gives an address inside the call, and the store wants the one that it returns to. */
static uint32_t intern_frame(struct importer *importer, const struct opd_memprof_dump *dump,
			     uint64_t address)
{
	struct op_tables *tables = importer->tally->tables;
	const struct opd_memprof_segment *segment = opd_memprof_segment_at(dump, address);
	struct opd_image *image =
		segment ? g_hash_table_lookup(importer->images, segment->build_id) : NULL;
	uint64_t offset = segment ? address - segment->base : 0;

	if (!segment || (image && !op_image_offset(opd_image_describe(image), offset, &offset)))
		return op_intern_placeholder(tables, OP_PLACEHOLDER_UNMAPPED);

	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(importer->ids, segment->build_id));

	if (!id) {
		id = image ? opd_naming_add_image(importer->naming, image)
			   : intern_missing_image(importer, segment->build_id);
		g_hash_table_insert(importer->ids, g_strdup(segment->build_id),
				    GUINT_TO_POINTER(id));
	}
	return op_intern_frame(
		tables, (struct op_frame){ .image = id, .is_return = true, .offset = offset + 1 });
}

static bool is_cut(const struct importer *importer, struct op_cursor addresses)
{
	return importer->deepest == USUAL_DEPTH && addresses.left == USUAL_DEPTH * sizeof(uint64_t);
}

/* The first address is in MemProf's own malloc() or operator new, and is left out. */
static uint32_t intern_stack(struct importer *importer, const struct opd_memprof_dump *dump,
			     struct op_cursor addresses)
{
	struct op_tables *tables = importer->tally->tables;
	size_t depth = addresses.left / sizeof(uint64_t);
	uint32_t stack = 0;

	if (depth < 2 || is_cut(importer, addresses))
		stack = op_intern_stack(tables, 0,
					op_intern_placeholder(tables, OP_PLACEHOLDER_TRUNCATED));
	for (size_t i = depth; i-- > 1;) {
		struct op_cursor word =
			op_cursor_over(addresses.at + i * sizeof(uint64_t), sizeof(uint64_t));

		stack = op_intern_stack(tables, stack,
					intern_frame(importer, dump, op_take_u64(&word)));
	}
	return stack;
}

static bool is_cold(const struct opd_memprof_site *site)
{
	double life_s = (double)site->lifetime_ms / 1000 / (double)site->count;

	return life_s >= SHORTEST_COLD_LIFE_S &&
	       (double)site->accesses < MOST_COLD_ACCESSES * (double)site->bytes * life_s;
}

static bool add_site(struct importer *importer, const struct opd_memprof_site *site,
		     struct op_row row, GError **error)
{
	const uint64_t values[OP_MOST_COLUMNS] = {
		[OP_SAMPLES_COLUMN] = site->count,
		[OP_WEIGHT_COLUMN] = site->bytes,
		[OP_ACCESSES_COUNT] = site->accesses,
		[OP_ACCESSES_COLD_BYTES] = is_cold(site) ? site->bytes : 0,
		[OP_ACCESSES_LEAST_SIZE] = site->least_size + 1,
		[OP_ACCESSES_GREATEST_SIZE] = site->greatest_size,
		[OP_ACCESSES_TOTAL_LIFETIME] = MIN(site->lifetime_ms, UINT64_MAX / 1000) * 1000,
		[OP_ACCESSES_LEAST_LIFETIME] = site->least_lifetime_ms * 1000 + 1,
		[OP_ACCESSES_GREATEST_LIFETIME] = site->greatest_lifetime_ms * 1000,
	};

	row.values = values;
	return opd_tally_add_row(importer->tally, &row, error);
}

static bool import_dump(struct importer *importer, const struct opd_memprof_dump *dump,
			GError **error)
{
	struct opd_tally *tally = importer->tally;
	const struct opd_image *program = g_hash_table_lookup(importer->images, importer->program);
	struct op_context context = { .application = program->path, .run = 1, .is_command = 1 };
	struct op_row row = { .time = tally->header.start_time,
			      .context = op_intern_context(tally->tables, &context) };
	g_autofree uint32_t *stacks = g_new0(uint32_t, dump->stacks->len);

	for (guint i = 0; i < dump->sites->len; i++) {
		const struct opd_memprof_site *site =
			&g_array_index(dump->sites, struct opd_memprof_site, i);
		struct op_cursor addresses =
			g_array_index(dump->stacks, struct op_cursor, site->stack);

		if (!stacks[site->stack])
			stacks[site->stack] = intern_stack(importer, dump, addresses);
		row.stack = stacks[site->stack];
		if (!add_site(importer, site, row, error))
			return false;
	}
	return true;
}

static void note_limits(const struct importer *importer)
{
	struct op_notes *notes = importer->job->result->notes;

	if (importer->deepest == USUAL_DEPTH)
		op_note(notes, OP_NOTE_TRUNCATED_STACKS,
			"stacks of %d frames were probably cut, and hang "
			"under " OP_PLACEHOLDER_TRUNCATED
			"; run the program with MEMPROF_OPTIONS=malloc_context_size=255",
			USUAL_DEPTH);
	if (importer->has_histograms)
		op_note(notes, OP_NOTE_INPUT_WEIGHTS,
			"the program was built for histograms, so MemProf counted at most 255 "
			"accesses to each 8 bytes");
}

static bool write_session(struct importer *importer, struct op_cursor bytes, GError **error)
{
	struct opd_job *job = importer->job;
	struct op_header header =
		opd_job_header(job, OP_FROM_MEMPROF, op_accesses_kind.event, OP_UNIT_BYTES);

	op_describe_kind(&header, OP_KIND_ACCESSES);
	/* With these, a comparison takes it for the event of operf --heap. */
	header.perf_type = header.perf_config = 0;
	header.scope = OP_SCOPE_USER;
	header.period = 1;
	header.unwind = OP_UNWIND_FRAME_POINTERS;

	OP_AUTO(opd_tally) tally = opd_tally_new(job, &header, error);

	if (!tally)
		return false;

	struct opd_examiner *examiner =
		opd_examiner_new((struct opd_image_copier){ .store = job->store,
							    .policy = job->options->keep,
							    .quota = OPD_DEFAULT_KEEP_QUOTA });

	importer->tally = tally;
	importer->naming = opd_naming_new(examiner, tally->tables);

	bool is_read = read_dumps(importer, bytes, import_dump, error);

	if (is_read) {
		opd_naming_finish(importer->naming);
		note_limits(importer);
		opd_examiner_take_notes(examiner, job->result->notes);
		job->result->has_kept_programs = opd_examiner_has_programs(examiner);
	}
	opd_naming_free(importer->naming);
	opd_examiner_free(examiner);
	return is_read && opd_tally_finish(tally, error);
}

static bool import(struct importer *importer, struct op_cursor bytes, GError **error)
{
	if (!read_dumps(importer, bytes, survey_dump, error))
		return false;
	if (!importer->has_sites)
		return op_fail(error, OP_ERROR_NO_SAMPLES, "its program made no allocation");
	op_raise_file_limit();
	opd_search_build_ids(importer->job, importer->images);
	if (!g_hash_table_lookup(importer->images, importer->program))
		return op_fail(error, OP_ERROR_NOT_FOUND,
			       "its program, with the build id %s, was not found; give that very "
			       "build or its folder with --image-path",
			       importer->program);
	return write_session(importer, bytes, error);
}

static void release_image(void *image)
{
	if (image)
		opd_image_unref(image);
}

bool opd_import_memprof(struct opd_job *job, struct op_cursor bytes, GError **error)
{
	g_autoptr(GHashTable) images =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_image);
	g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct importer importer = { .job = job, .images = images, .ids = ids };
	bool is_imported = import(&importer, bytes, error);

	g_free(importer.program);
	return is_imported;
}
