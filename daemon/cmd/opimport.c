/* opimport: makes a session from what another profiler recorded. */

#include <signal.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "daemon/cmd/shared.h"
#include "daemon/import/import.h"
#include "libop/files.h"
#include "libop/text.h"

static struct {
	char *session_dir, *save, *private, *keep, *image_path, *root, *vmlinux, *session, *event,
		*period;
	int first_is_program;
} given;

static const struct poptOption options[] = {
	CLI_TEXT("session-dir", 'd', &given.session_dir, "DIR",
		 "store the session in DIR (" OP_LOCAL_DIRECTORY ")"),
	CLI_TEXT("save", 0, &given.save, "NAME", "also keep the session as NAME"),
	CLI_TEXT("private", 0, &given.private, "yes|no",
		 "let only the owner read the session (yes unless all may read FILE)"),
	CLI_TEXT("keep-images", 0, &given.keep, "auto|all|none",
		 "which sampled files to copy into the session directory (auto: all but the "
		 "distribution's)"),
	CLI_TEXT("image-path", 'p', &given.image_path, "DIR[,...]",
		 "also look for programs and libraries in these folders"),
	CLI_TEXT("root", 'R', &given.root, "DIR",
		 "also look for them below DIR, a copy of the recorded machine's tree"),
	CLI_TEXT("vmlinux", 'k', &given.vmlinux, "FILE",
		 "for perf.data: the image of the recorded kernel"),
	CLI_TEXT("session", 0, &given.session, "NAME",
		 "for OProfile's folder: the session to import (current)"),
	CLI_TEXT("event", 'e', &given.event, "NAME",
		 "for text that names no event: what it counts (samples)"),
	CLI_TEXT("period", 0, &given.period, "N|unknown",
		 "for folded stacks: what one sample adds to a count (inferred)"),
	CLI_FLAG("first-is-program", 0, &given.first_is_program,
		 "for folded stacks: each begins with its program, not with a function"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "opimport",
	.usage = "[OPTION...] FILE\nMake a session from perf.data, the text of perf script, a "
		 "pprof\n"
		 "profile, folded stacks, a raw MemProf profile, or OProfile's oprofile_data\n"
		 "folder. \"-\" is standard input.\n",
	.options = options,
	.shows_progress = true,
};

static void wait_for_writer(G_GNUC_UNUSED int number)
{
}

static bool apply_options(struct opd_import_options *import, const char *path, GError **error)
{
	static const char *const answers[] = { "no", "yes", NULL };
	struct stat status = { 0 };
	bool is_input = g_str_equal(path, "-");

	if (is_input && isatty(STDIN_FILENO))
		return op_fail(error, OP_ERROR_USAGE,
			       "standard input is a terminal; pipe a profile in, or give its file");
	if (given.event && !*given.event)
		return op_fail(error, OP_ERROR_USAGE, "--event needs a name");
	import->has_period = given.period;
	if (given.period && g_ascii_strcasecmp(given.period, "unknown") != 0 &&
	    !op_parse_number(given.period, "--period", 1, INT64_MAX, &import->period, error))
		return false;
	/* The first Ctrl-C is for the perf that writes to us, whose samples are still wanted. */
	if (!(is_input ? fstat(STDIN_FILENO, &status) : stat(path, &status)) && is_input &&
	    S_ISFIFO(status.st_mode))
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_handler = wait_for_writer,
					       .sa_flags = (int)SA_RESETHAND | SA_RESTART },
			  NULL);

	int is_private = given.private ? op_parse_choice(given.private, "--private", answers, error)
				       : !(status.st_mode & S_IROTH);
	int keep = given.keep && is_private >= 0
			   ? op_parse_choice(given.keep, "--keep-images", opd_keep_names, error)
			   : OPD_KEEP_AUTO;

	import->is_private = is_private;
	import->keep = (enum opd_keep)keep;
	return is_private >= 0 && keep >= 0;
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_AUTO(op_notes) notes = op_notes_new();
	g_autoptr(GPtrArray) summaries = g_ptr_array_new_with_free_func(g_free);
	g_auto(GStrv) folders = op_split_list(given.image_path ? given.image_path : "");
	g_autofree char *cache = g_build_filename(g_get_home_dir(), ".debug", NULL);
	g_autofree char *vmlinux =
		given.vmlinux ? g_canonicalize_filename(given.vmlinux, NULL) : NULL;
	g_autoptr(GError) error = NULL;
	struct opd_import_result result = { .notes = notes, .summaries = summaries };
	struct opd_import_options import = {
		.directory = given.session_dir ? given.session_dir : OP_LOCAL_DIRECTORY,
		.save = given.save,
		.origin = { .root = given.root,
			    .folders = (const char *const *)folders,
			    .perf_cache = cache },
		.vmlinux = vmlinux,
		.session = given.session,
		.event = given.event,
		.first_is_program = given.first_is_program,
	};

	if (!arguments[0] || arguments[1]) {
		op_fail(&error, OP_ERROR_USAGE,
			"give one file to import, as in \"opimport perf.data\"");
		return cli_fail(error);
	}

	g_autofree char *input_folder = g_path_get_dirname(arguments[0]);

	import.input_folder = input_folder;
	if (!apply_options(&import, arguments[0], &error) ||
	    !opd_import_path(arguments[0], &import, &result, &error))
		return cli_fail(error);
	if (result.has_kept_programs)
		keep_sources(import.directory, OP_CURRENT_SESSION);

	g_autofree char *summary = op_join(summaries, ", ");

	cli_say_notes(notes);
	cli_say("%s; session in %s/%s/%s", summary, import.directory, OP_SAMPLES_DIRECTORY,
		given.save ? given.save : OP_CURRENT_SESSION);
	return EXIT_SUCCESS;
}
