/* Each format that opimport knows is a row here, whether it is read, unpacked or refused. */

#include "daemon/import/formats.h"

#include <fcntl.h>

#include "daemon/import/unpack.h"

#define HEAD_SIZE (64 << 10)

/* The start of a pattern for text, and of one for JSON, which a key later in the text then tells.
 */
#define TEXT "(?:\\xef\\xbb\\xbf)?\\s*"
#define JSON TEXT "(?:\\[\\s*)?\\{\\s*\""
#define WITH_JQ "import.md has a jq command that makes folded stacks of it"
#define WITHOUT_STACKS                                                                             \
	"it has no stacks, but import.md has a command that converts its functions' own costs"
#define WITH_PPROF "convert it with \"pprof -proto PROGRAM FILE > profile.pb.gz\""

/* A NUL after a first line of text is damage, which the reader reports with its line. */
static bool is_text(struct op_cursor bytes)
{
	size_t size = MIN(bytes.left, HEAD_SIZE);
	const uint8_t *end = memchr(bytes.at, '\n', size);

	return !memchr(bytes.at, 0, size) ||
	       (end && end > bytes.at &&
		g_utf8_validate((const char *)bytes.at, end - bytes.at, NULL));
}

/* The first that fits is used, so the formats without a magic number come last. */
static const struct opd_format formats[] = {
	{ .name = OP_FROM_PERF,
	  .pattern = "PERFILE2",
	  .read_file = opd_import_perf,
	  .largest_gib = 64,
	  .is_never_unpacked = true },
	{ .name = "a folder of OProfile's",
	  .is_folder = op_is_oprofile_directory,
	  .read_folder = opd_import_oprofile },
	{ .name = "a raw profile of " OP_FROM_MEMPROF "'s",
	  .pattern = "\\x81rforpm\\xff",
	  .read_file = opd_import_memprof,
	  .largest_gib = 1 },
	{ .name = "gzip", .pattern = "\\x1f\\x8b", .unpack = opd_unpack_gzip, .largest_gib = 1 },
	{ .name = "zstd",
	  .pattern = "\\x28\\xb5\\x2f\\xfd",
	  .unpack = opd_unpack_zstd,
	  .largest_gib = 1 },

	{ .name = "compressed with xz", .pattern = "\\xfd7zXZ", .advice = "unpack it first" },
	{ .name = "compressed with bzip2", .pattern = "BZh\\d1AY&SY", .advice = "unpack it first" },
	{ .name = "a zip archive", .pattern = "PK\\x03\\x04", .advice = "unpack it first" },
	{ .name = "a tar archive",
	  .pattern = ".{257}ustar(?:\\x00|  \\x00)",
	  .advice = "unpack it first" },
	{ .name = "UTF-16 text", .pattern = "\\xff\\xfe|\\xfe\\xff", .advice = "save it as UTF-8" },
	{ .name = "a program", .pattern = "\\x7fELF", .advice = "record it with operf" },
	{ .name = "a profile of LLVM's for optimisation",
	  .pattern = "\\x81[rR]forpl\\xff|\\xfflprofi\\x81",
	  .advice = "only the raw profile of -fmemory-profile can be imported" },
	{ .name = "a sample file of Opsight's",
	  .pattern = "\\x89OPS",
	  .advice = "reports read its session directory as it is" },
	{ .name = "perf.data from a big-endian machine",
	  .pattern = "2ELIFREP",
	  .advice = "import the text of \"perf script\"" },
	{ .name = "perf.data in the first format, from before Linux 3.4",
	  .pattern = "PERFFILE",
	  .advice = "import the text of \"perf script\"" },
	{ .name = "the text of perf report",
	  .pattern = TEXT "(?:#[^\\n]*\\n\\s*)*?# +(?:Overhead|Children) +[A-Z]",
	  .advice = "import the perf.data, or the text of \"perf script\"" },

	{ .name = "a speedscope profile",
	  .pattern = JSON ".*?speedscope\\.app/file-format-schema|" JSON "(?:shared|profiles)\"",
	  .advice = WITH_JQ },
	{ .name = "a trace of Chrome's, in JSON",
	  .pattern = JSON "(?:traceEvents\"|.*?\"(?:traceEvents|ph)\"\\s*:)",
	  .advice = "if it has a CPU profile, " WITH_JQ },
	{ .name = "a .cpuprofile of V8's",
	  .pattern = JSON "nodes\".*?\"callFrame\"",
	  .advice = WITH_JQ },
	{ .name = "a profile of the Firefox Profiler or samply",
	  .pattern = JSON "(?:meta|libs)\".*?\"(?:preprocessedProfileVersion|interval)\"",
	  .advice = WITH_JQ },
	{ .name = "JSON of an unknown sort",
	  .pattern = JSON,
	  .advice = "have its tool write pprof or folded stacks" },
	{ .name = "a picture or a page, such as a flame graph",
	  .pattern = TEXT "(?i:<\\?xml |<svg |<!doctype |<html[ >])",
	  .advice = "import the stacks that it was made from" },
	{ .name = "a Java Flight Recorder file (JFR)",
	  .pattern = "FLR\\x00",
	  .advice =
		  "convert it with async-profiler's \"jfrconv -o collapsed FILE stacks.folded\"" },
	{ .name = "a callgrind or cachegrind profile",
	  .pattern = TEXT "(?:# callgrind format|version: 1\\s+creator: |desc: I1 cache|events: "
			  "[\\w ]+\\s+(?:fl|fn|ob|cmd)[=:])",
	  .advice = WITHOUT_STACKS },
	{ .name = "a gmon.out of gprof's", .pattern = "gmon\\x01?\\x00", .advice = WITHOUT_STACKS },
	{ .name = "a CPU profile in gperftools' legacy format",
	  .pattern = "\\x00{8}\\x03\\x00{15}|\\x00{4}\\x03\\x00{7}",
	  .advice = WITH_PPROF },
	{ .name = "a profile in the legacy text format of gperftools and Go",
	  .pattern = TEXT "(?:heap profile: +\\d|\\w+ profile: total \\d|--- "
			  "(?:mutex|contention|heapz|threadz)\\b)",
	  .advice = WITH_PPROF },
	{ .name = "a heap profile of jemalloc's",
	  .pattern = "heap_v2/\\d",
	  .advice = "convert it with \"jeprof --collapsed PROGRAM FILE > stacks.folded\"" },
	{ .name = "a pstats file of Python's cProfile",
	  .pattern = "[\\xfb{][\\xa9)]\\x03[\\xfa\\xda\\xe1\\xf5zZau]",
	  .advice = WITHOUT_STACKS },
	{ .name = "a recording of heaptrack's",
	  .pattern = "v [0-9a-f]+ [0-9a-f]+\\n[A-Za-z] ",
	  .advice = "convert it with \"heaptrack_print -f FILE -F stacks.folded\"" },
	{ .name = "a profile of Valgrind's massif",
	  .pattern = "desc: [^\\n]*\\ncmd: [^\\n]*\\ntime_unit: ",
	  .advice = "record the program with operf --heap" },
	{ .name = "an execution trace of Go's",
	  .pattern = "go 1\\.\\d+ trace\\x00",
	  .advice = "convert it with \"go tool trace -pprof=sched FILE > profile.pb.gz\", or with "
		    "net, sync or syscall for sched" },
	{ .name = "a .nettrace of .NET's",
	  .pattern = "Nettrace",
	  .advice = "\"dotnet-trace convert --format speedscope FILE\" makes a speedscope profile "
		    "of it, and " WITH_JQ },
	{ .name = "the output of bpftrace",
	  .pattern = TEXT "(?:Attach(?:ing|ed) \\d+ probes?\\b|@\\w*\\[\\s*\\n)",
	  .advice = "convert it with FlameGraph's stackcollapse-bpftrace.pl" },
	{ .name = "a thread dump of Java's",
	  .pattern = "(?:[^\\n]*\\n){0,3}Full thread dump ",
	  .advice = "convert it with FlameGraph's stackcollapse-jstack.pl" },

	{ .name = OP_FROM_PPROF,
	  .is_file = opd_is_pprof,
	  .read_file = opd_import_pprof,
	  .largest_gib = 1 },
	{ .name = "the text of " OP_FROM_SCRIPT,
	  .is_file = opd_is_script,
	  .read_file = opd_import_script,
	  .largest_gib = 16 },
	{ .name = OP_FROM_FOLDED,
	  .is_file = is_text,
	  .read_file = opd_import_folded,
	  .largest_gib = 1 },
};

static bool fits(size_t row, struct op_cursor bytes)
{
	static GRegex *compiled[G_N_ELEMENTS(formats)];

	if (!formats[row].pattern)
		return formats[row].is_file && formats[row].is_file(bytes);
	if (g_once_init_enter(&compiled[row]))
		g_once_init_leave(&compiled[row],
				  g_regex_new(formats[row].pattern,
					      G_REGEX_RAW | G_REGEX_ANCHORED | G_REGEX_DOTALL, 0,
					      NULL));
	return g_regex_match_full(compiled[row], (const char *)bytes.at,
				  (gssize)MIN(bytes.left, HEAD_SIZE), 0, 0, NULL, NULL);
}

static void fail_unknown_format(GError **error)
{
	g_autoptr(GString) names = g_string_new(formats[0].name);

	for (size_t i = 1; i < G_N_ELEMENTS(formats); i++) {
		if (formats[i].read_file || formats[i].read_folder)
			g_string_append_printf(names, " nor %s", formats[i].name);
	}
	op_fail(error, OP_ERROR_FORMAT, "it is neither %s", names->str);
}

const struct opd_format *opd_recognise_file(struct op_cursor bytes, uint64_t size, GError **error)
{
	size_t row = 0;

	while (bytes.left && row < G_N_ELEMENTS(formats) && !fits(row, bytes))
		row++;
	if (!bytes.left)
		op_fail(error, OP_ERROR_FORMAT, "it is empty");
	else if (row == G_N_ELEMENTS(formats))
		fail_unknown_format(error);
	else if (formats[row].advice)
		op_fail(error, OP_ERROR_FORMAT, "it is %s; %s", formats[row].name,
			formats[row].advice);
	else if (size > (uint64_t)formats[row].largest_gib << 30)
		op_fail(error, OP_ERROR_FORMAT, "it is larger than the limit of %u GiB",
			formats[row].largest_gib);
	else
		return &formats[row];
	return NULL;
}

const struct opd_format *opd_recognise_folder(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (formats[i].is_folder && formats[i].is_folder(AT_FDCWD, path))
			return &formats[i];
	}
	return NULL;
}
