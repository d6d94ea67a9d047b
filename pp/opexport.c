/* opexport: writes a profile in the format of another tool. */

#include "libop/text.h"
#include "libpp/output/folded.h"
#include "pp/query.h"

static struct {
	char *format, *output;
	int inlines;
} given;

static const struct poptOption options[] = {
	CLI_TEXT("format", 'f', &given.format, "folded", "the format to write"),
	CLI_TEXT("output-file", 'o', &given.output, "FILE", "write to FILE"),
	CLI_FLAG("inline", 0, &given.inlines, "make inlined functions frames of their own"),
	CLI_GROUP(stack_options, "Stacks:"),
	CLI_GROUP(profile_options, "Sessions and files:"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "opexport",
	.usage = "[OPTION...] [PROFILE SPECIFICATION]\nWrite a profile for another "
		 "tool.\n",
	.options = options,
};

static bool export(struct query *query, GError **error)
{
	static const char *const formats[] = { "folded", NULL };

	query->request.merge = PP_LABEL_PROCESS | PP_LABEL_THREAD | PP_LABEL_CPU;
	query->request.separate = PP_LABEL_LIBRARY | PP_LABEL_KERNEL;
	query->calls.whole_stacks = true;
	query->calls.inlines = given.inlines;
	if (op_parse_choice(given.format ? given.format : "folded", "--format", formats, error) <
		    0 ||
	    !query_load(query, error) || !pp_profile_check_one_event(query->profile, error) ||
	    !cli_redirect(given.output, error))
		return false;

	OP_AUTO(pp_calls) calls = pp_calls_new(query->profile, &query->calls);

	pp_write_folded(stdout, calls);
	return true;
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_SCOPED(query_clear) struct query query = { 0 };
	GError *error = NULL;

	if (query_parse(&query, arguments, &error))
		export(&query, &error);
	return query_finish(&query, error);
}
