/* The parser chooses nothing but a number. oparchive reads the files in a parser of its own. */

#include "daemon/privileged/sources.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "libop/privilege/access.h"
#include "libop/store/session.h"

#define LOWEST_PRIORITY 19
/* Large debug data must not take all the memory that a service manager allows the daemon. */
#define MOST_DATA_BYTES (128 << 20)

static const char *session_directory;

void opd_keep_sources_allow(const char *directory)
{
	session_directory = directory;
}

static void prepare_child(G_GNUC_UNUSED void *data)
{
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MOST_DATA_BYTES, MOST_DATA_BYTES });
#endif
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int opd_keep_sources_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	g_autofree char *self = op_read_link("/proc/self/exe");

	answer->size = 0;
	errno = EINVAL;
	if (!session_directory || !self || request->size != sizeof(uint32_t))
		return -1;

	g_autofree char *folder = g_path_get_dirname(self);
	g_autofree char *program = g_build_filename(folder, "oparchive", NULL);
	g_autofree char *place = g_strconcat("--session-dir=", session_directory, NULL);
	g_autofree char *window = g_strdup_printf("time:-%us", *(const uint32_t *)request->bytes);
	const char *session = "session:" OP_CURRENT_SESSION;
	const char *argv[] = { program, "--keep-sources", place, session, window, NULL };
	int status = -1;

	g_spawn_sync(NULL, (char **)argv, NULL,
		     G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, prepare_child, NULL,
		     NULL, NULL, &status, NULL);
	return !status;
}

bool opd_keep_sources(uint32_t seconds)
{
	struct op_parcel request = { .bytes = &seconds, .size = sizeof(seconds) };

	return op_run_errand(opd_keep_sources_errand, &request, NULL) > 0;
}
