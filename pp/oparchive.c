/* oparchive: makes a directory that reports can read anywhere. */

#include <stdlib.h>

#include "libop/mapping.h"
#include "libop/privilege/filter.h"
#include "libop/privilege/parser.h"
#include "libpp/output/export/archive.h"
#include "libpp/select/selection.h"
#include "pp/shared/query.h"

static struct {
	char *output;
	const char **search_dirs;
	int list, sources, keep_sources;
} given;

static const struct poptOption options[] = {
	CLI_TEXT("output-directory", 'o', &given.output, "DIR",
		 "make the archive DIR, or add what it lacks"),
	CLI_FLAG("sources", 's', &given.sources, "include the sampled source files"),
	CLI_LIST("search-dirs", 'd', &given.search_dirs, "DIR[,...]",
		 "also look for source files here"),
	CLI_FLAG("list-files", 'l', &given.list, "only list the files that it would take"),
	CLI_FLAG("keep-sources", 0, &given.keep_sources,
		 "make no archive; store the sources of kept images in the session directory"),
	CLI_GROUP(profile_options, "Sessions and files:"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "oparchive",
	.usage = "-o DIR [OPTION...] [PROFILE SPECIFICATION] [archive:OTHER...]\n"
		 "Gather samples, binaries and debug files in DIR, which reports read as "
		 "archive:DIR.\n"
		 "Several archives or session directories, as from several hosts, are merged.\n",
	.options = options,
	.shows_progress = true,
};

static enum pp_archive_contents chosen_contents(void)
{
	if (given.keep_sources)
		return PP_ARCHIVE_SOURCES_IN_PLACE;
	return given.sources ? PP_ARCHIVE_SOURCES : PP_ARCHIVE_BINARIES;
}

static bool archive(struct query *query, GError **error)
{
	enum pp_archive_contents contents = chosen_contents();
	struct pp_needs needs = pp_archive_prepare(contents, query->spec);

	if (!query_load(query, &needs, error))
		return false;
	if (!given.list)
		return pp_archive(given.output, query->rows, contents, error);
	pp_archive_list(stdout, query->rows, contents);
	return true;
}

struct keeping {
	struct query *query;
	struct op_store *store;
};

static bool keep_sources_step(void *data, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	const struct keeping *keeping = data;
	struct pp_needs needs =
		pp_archive_prepare(PP_ARCHIVE_SOURCES_IN_PLACE, keeping->query->spec);

	op_spare_memory();
	pp_apply_needs(&needs, &keeping->query->request, &keeping->query->calls);
	return pp_archive_in_place(keeping->store, &keeping->query->request, error);
}

/* Root's recorders run this on every user's debug data, so it is parsed as they would parse it. */
static bool keep_sources(struct query *query, GError **error)
{
	OP_AUTO(op_notes) unsaid = op_notes_new();
	g_autofree char *directory =
		pp_choose_directory(query->spec, query->request.directory, unsaid);
	g_autoptr(GPtrArray) sessions = op_session_names(directory, error);
	/* Kept files only ever appear whole, so adding some needs no lock against a daemon. */
	OP_AUTO(op_store) store = sessions ? op_store_share(directory, false, error) : NULL;

	if (store && query->request.search.debuginfod_timeout_ns && op_is_privileged())
		return op_fail(error, OP_ERROR_USAGE,
			       "root keeps sources without the network, so leave out --debuginfod");
	query->request.directory = directory;

	bool is_kept = store && op_call_confined(keep_sources_step,
						 &(struct keeping){ query, store }, store, error);

	query->request.directory = NULL;
	return is_kept;
}

/* Archives what @words select, with only the @nth of their archive: tags if they have any. */
static int archive_one(const char *const *words, size_t nth, bool *has_more)
{
	g_autoptr(GPtrArray) own = g_ptr_array_new();
	OP_SCOPED(query_clear) struct query query = { 0 };
	GError *error = NULL;
	size_t archives = 0;

	for (; *words; words++) {
		if (!g_str_has_prefix(*words, "archive:") || archives++ == nth)
			g_ptr_array_add(own, (void *)*words);
	}
	g_ptr_array_add(own, NULL);
	*has_more = archives > nth + 1;
	query_search_sources(&query, given.search_dirs, NULL);
	if (!given.output && !given.list && !given.keep_sources)
		op_fail(&error, OP_ERROR_USAGE, "name the archive to make with -o DIR");
	else if (query_parse(&query, (const char *const *)own->pdata, &error))
		(given.keep_sources && !given.list ? keep_sources : archive)(&query, &error);
	/* A recorder runs this, and has said all there is to say about its samples. */
	if (given.keep_sources)
		query_unload(&query);
	return query_finish(&query, error);
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	int status = EXIT_SUCCESS;
	bool has_more = true;

	for (size_t nth = 0; has_more && status == EXIT_SUCCESS; nth++)
		status = archive_one(arguments, nth, &has_more);
	return status;
}
