/* What a broker does for its parser, and what it refuses. */

#include <errno.h>
#include <signal.h>

#include "daemon/privileged/errands.h"
#include "daemon/privileged/metrics_file.h"
#include "libop/event/trial.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"
#include "libop/privilege/filter.h"
#include "libop/privilege/parser.h"
#include "libop/privilege/threads.h"
#include "libop/privilege/writing.h"
#include "tests/unit/fixture.h"

#define ASSERT_REFUSED(call) g_assert_cmpint((call) < 0 ? errno : 0, ==, EPERM)

static bool run_confined(struct fixture *fixture, op_step *step, GError **error)
{
	OP_AUTO(op_parser) parser = op_parser_start(
		(struct op_parser_options){
			.data = fixture, .store = fixture->store, .rules = opd_recorder_errands },
		error);

	return parser && op_parser_call(parser, step, NULL, error);
}

/* The session directory also has the files "own" and "folder/other". */
static struct fixture *prepare(void)
{
	if (!op_is_privileged()) {
		g_test_skip("needs root");
		return NULL;
	}

	struct fixture *fixture = fixture_new();

	fixture_write(fixture, "own", "own");
	fixture_write(fixture, "folder/other", "other");
	return fixture;
}

static bool write_in_and_around_store(void *data, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	const struct op_store *store = ((struct fixture *)data)->store;
	int flags = O_WRONLY | O_CREAT;
	OP_AUTO_FD outside = op_open(store->directory, "folder", O_DIRECTORY);
	OP_AUTO_FD own = op_open(store->directory, "own", 0);
	OP_AUTO_FD session = op_open_subdirectory(store->samples, "session", 0700, error);
	OP_AUTO_FD file = op_create_at(session, "file", flags, 04755);
	struct stat status;

	g_assert_no_errno(fstat(file, &status));
	g_assert_cmpuint(status.st_mode & 07111, ==, 0);
	g_assert_no_errno(op_set_mode_at(session, "file", file, 04640));
	g_assert_no_errno(fstat(file, &status));
	g_assert_cmpuint(status.st_mode & 07777, ==, 0640);
	ASSERT_REFUSED(op_create_at(store->directory, "own", flags, 0600));
	ASSERT_REFUSED(op_create_at(outside, "other", flags, 0600));
	ASSERT_REFUSED(op_create_at(store->samples, "../own", flags, 0600));
	ASSERT_REFUSED(op_create_at(store->images, "hard", flags | O_TRUNC, 0600));
	g_assert_cmpint(op_create_at(store->images, "soft", flags, 0600), <, 0);
	ASSERT_REFUSED(op_make_directory_at(outside, "new", 0700));
	ASSERT_REFUSED(op_unlink_at(outside, "other", 0));
	ASSERT_REFUSED(op_rename_in(session, "file", "../../own"));
	ASSERT_REFUSED(op_rename_in(store->directory, "folder", "hashes"));
	ASSERT_REFUSED(op_set_mode_at(session, "file", own, 0666));
	ASSERT_REFUSED(op_set_mode_at(store->images, "hard", own, 0666));
	ASSERT_REFUSED(op_set_times_at(store->samples, "..", (struct timespec[2]){ 0 }));
	g_assert_cmpint(op_open_privileged(store->directory, "own", O_RDWR), <, 0);
	return op_remove_tree(store->samples, "session", error);
}

TEST(writes_only_in_store, "/privilege/writes-only-in-store")
{
	OP_AUTO(fixture) fixture = prepare();
	g_autoptr(GError) error = NULL;

	if (!fixture)
		return;
	g_assert_no_errno(
		linkat(fixture->store->directory, "own", fixture->store->images, "hard", 0));
	g_assert_no_errno(symlinkat("../folder/other", fixture->store->images, "soft"));
	run_confined(fixture, write_in_and_around_store, &error);
	g_assert_no_error(error);

	g_autofree char *own = op_read_text("%s/own", fixture->directory);

	g_assert_cmpstr(own, ==, "own");
}

static int unlisted_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	return 0;
}

static bool ask_for_too_much(void *data, G_GNUC_UNUSED struct op_cue *cue,
			     G_GNUC_UNUSED GError **error)
{
	struct perf_event_attr attr = op_plain_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	g_autofree char *own = g_build_filename(((struct fixture *)data)->directory, "own", NULL);
	pid_t stranger = op_broker();
	struct op_parcel thread = { .bytes = &stranger, .size = sizeof(stranger) };

	ASSERT_REFUSED(op_run_errand(unlisted_errand, &thread, NULL));
	ASSERT_REFUSED(op_run_errand(op_hurry_errand, &thread, NULL));
	ASSERT_REFUSED(op_run_errand(op_real_time_errand, &thread, NULL));
	/* A request of the wrong size is refused by each errand. */
	thread.size = 1;
	ASSERT_REFUSED(op_run_errand(op_change_errand, &thread, NULL));
	ASSERT_REFUSED(op_run_errand(op_perf_open_errand, &thread, NULL));
	g_assert_cmpint(op_run_errand(op_open_errand, &thread, NULL), <, 0);
	g_assert_cmpint(op_run_errand(op_read_process_errand, &thread, NULL), <, 0);
	g_assert_cmpint(op_run_errand(opd_metrics_file_errand, &thread, NULL), <, 0);
	attr.sigtrap = attr.remove_on_exec = 1;
	ASSERT_REFUSED(op_perf_open(&attr, 0, -1, 0));
	g_assert_false(opd_metrics_file_write(own, "text", NULL));
	g_assert_cmpint(op_open_privileged(AT_FDCWD, "/dev/null", 0), <, 0);
	return true;
}

TEST(checks_each_request, "/privilege/checks-each-request")
{
	OP_AUTO(fixture) fixture = prepare();
	g_autoptr(GError) error = NULL;

	if (fixture)
		run_confined(fixture, ask_for_too_much, &error);
	g_assert_no_error(error);
}

static bool crash_on_own_file(void *data, G_GNUC_UNUSED struct op_cue *cue, GError **error)
{
	OP_AUTO_FD fd = op_open_regular(((struct fixture *)data)->store->directory, "own", error);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return false;

	OP_PARSING(&status);

	return !raise(SIGKILL);
}

TEST(shuns_a_file_until_it_changes, "/privilege/shuns-a-file-until-it-changes")
{
	OP_AUTO(fixture) fixture = prepare();
	const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
	uint64_t before = op_failures()->count;

	if (!fixture)
		return;
	for (int attempt = 0; attempt < 4; attempt++)
		g_assert_false(run_confined(fixture, crash_on_own_file, NULL));
	g_assert_cmpuint(op_failures()->count - before, ==, 2);
	g_assert_no_errno(utimensat(fixture->store->directory, "own", long_ago, 0));
	g_assert_false(run_confined(fixture, crash_on_own_file, NULL));
	g_assert_cmpuint(op_failures()->count - before, ==, 3);
}
