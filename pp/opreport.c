/* opreport: shows where the samples of a session fell. */

#include <stdlib.h>

#include "cli/cli.h"
#include "libop/store/session.h"
#include "libop/text.h"
#include "libpp/output/text_quality.h"
#include "libpp/output/text_summary.h"
#include "libpp/output/text_symbols.h"

static struct {
	char *session_dir, *demangle;
	int symbols, quality;
} given;

static const struct poptOption options[] = {
	CLI_FLAG("symbols", 'l', &given.symbols, "list functions"),
	CLI_TEXT("demangle", 'D', &given.demangle, "none|normal", "how to show C++ and Rust names"),
	CLI_FLAG("quality", 0, &given.quality, "account for all time and samples"),
	CLI_TEXT("session-dir", 0, &given.session_dir, "DIR",
		 "read the sessions in DIR (./" OP_LOCAL_DIRECTORY ")"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "opreport",
	.usage = "[OPTION...] [PROFILE SPECIFICATION]\nShow where the samples of a session fell.\n",
	.options = options,
};

static void write_report(struct pp_profile *profile, enum pp_demangling demangling)
{
	struct pp_text text = { .out = stdout };

	if (!given.symbols && !given.quality) {
		OP_AUTO(pp_summary) summary = pp_summarise(profile);

		pp_write_summary(&text, profile, summary);
		return;
	}

	OP_AUTO(pp_calls) calls =
		pp_calls_new(profile, &(struct pp_calls_options){ .demangling = demangling });
	OP_AUTO(pp_symbols) symbols = pp_symbols_new(calls, &(struct pp_symbols_options){ 0 });

	if (given.quality)
		pp_write_quality(&text, calls);
	else
		pp_write_symbols(&text, symbols);
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	g_autoptr(GError) error = NULL;
	OP_AUTO(pp_spec) spec = pp_spec_parse(arguments, &error);
	struct pp_request request = { .spec = spec,
				      .directory = given.session_dir,
				      .allow_empty = given.quality };
	OP_AUTO(pp_profile) profile = spec ? pp_profile_load(&request, &error) : NULL;

	if (!profile)
		return cli_fail(error);

	int demangling = given.demangle ? op_parse_choice(given.demangle, "--demangle",
							  pp_demangling_names, &error)
					: 0;

	if (demangling < 0)
		return cli_fail(error);
	write_report(profile, (enum pp_demangling)demangling);

	g_autoptr(GPtrArray) notes = pp_profile_notes(profile);

	cli_say_notes(notes);
	return cli_flush(&error) ? EXIT_SUCCESS : cli_fail(error);
}
