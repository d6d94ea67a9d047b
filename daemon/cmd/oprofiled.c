/* oprofiled: the recording daemon. opcontrol or a service manager starts it. */

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/cmd/shared.h"
#include "daemon/run/server.h"
#include "libop/files.h"
#include "libop/mapping.h"

#define LOG_FILE "oprofiled.log"
#define METRICS_FILE "oprofiled.prom"
#define LARGEST_LOG (1 << 20)

static struct {
	int foreground, stopped, saved_settings;
	char *verbose;
} given;

static const struct poptOption options[] = {
	CLI_FLAG("foreground", 'f', &given.foreground,
		 "stay in the foreground and log to standard error"),
	CLI_FLAG("stopped", 0, &given.stopped, "wait for \"opcontrol --start\""),
	CLI_FLAG("saved-settings", 0, &given.saved_settings,
		 "use opcontrol's settings, read anew at each start"),
	CLI_OPTIONAL("verbose", 'V', &given.verbose, "ANY", "log each command"),
	CLI_GROUP(daemon_options, "Settings:"),
	POPT_TABLEEND,
};

static const struct cli_command command = {
	.name = "oprofiled",
	.usage = "[OPTION...]\nProfile the system until told to stop. opcontrol controls it.\n",
	.options = options,
};

/*
 * Forks, and returns a descriptor in the child, or -1. The parent exits: with success once a byte
 * is written to that descriptor, and with failure if it is closed first.
 */
static int detach(void)
{
	int ready[2];
	char sign;

	closefrom(STDERR_FILENO + 1);
	if (pipe2(ready, O_CLOEXEC))
		return -1;

	pid_t pid = fork();

	if (pid > 0) {
		close(ready[1]);
		_exit(read(ready[0], &sign, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	close(ready[0]);
	return pid < 0 || setsid() < 0 || chdir("/") ? -1 : ready[1];
}

/* Tells a service manager that the start has succeeded, by the protocol of sd_notify(3). */
static bool notify_manager(GError **error)
{
	static const char ready[] = "READY=1";
	const char *name = g_getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!name || !*name)
		return true;

	OP_AUTO_FD fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	size_t length = MIN(strlen(name), sizeof(address.sun_path));

	memcpy(address.sun_path, name, length);
	if (*name == '@')
		*address.sun_path = '\0';
	return sendto(fd, ready, strlen(ready), MSG_NOSIGNAL, (struct sockaddr *)&address,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) >= 0 ||
	       op_fail_errno(error, "cannot tell the service manager at %s of the start", name);
}

/* The old log is replaced, not opened, so that no planted link or FIFO is written to. */
static bool leave_terminal(int directory, GError **error)
{
	renameat(directory, LOG_FILE, directory, LOG_FILE ".old");

	OP_AUTO_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	OP_AUTO_FD log = openat(directory, LOG_FILE,
				O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (log < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0 ||
	    dup2(log, STDERR_FILENO) < 0)
		return op_fail_errno(error, "cannot create " LOG_FILE);
	return true;
}

/* A log that has grown too large is emptied first. If that fails, the notes are dropped. */
static void log_notes(struct op_notes *notes)
{
	if (op_notes_count(notes) && !given.foreground &&
	    lseek(STDERR_FILENO, 0, SEEK_END) > LARGEST_LOG && ftruncate(STDERR_FILENO, 0))
		op_notes_clear(notes);
	cli_say_notes(notes);
}

/* A service keeps its metrics in the folder that its manager has made for it, if there is one. */
static void set_usual_metrics_file(struct op_settings *settings)
{
	const char *folders = g_getenv("RUNTIME_DIRECTORY");

	if (!given.foreground || !folders || *folders != '/')
		return;

	g_autofree char *first = g_strndup(folders, strcspn(folders, ":"));
	g_autofree char *path = g_build_filename(first, METRICS_FILE, NULL);

	op_settings_set(settings, OP_SET_METRICS_FILE, path);
}

static bool choose_settings(struct op_settings *settings, const char *const *arguments,
			    GError **error)
{
	if (*arguments)
		return op_fail(error, OP_ERROR_USAGE, "unexpected argument \"%s\"", *arguments);
	if (!given.saved_settings) {
		set_usual_metrics_file(settings);
		apply_typed_settings(settings);
		return true;
	}
	if (apply_typed_settings(settings))
		return op_fail(error, OP_ERROR_USAGE, "--saved-settings excludes other settings");
	return op_settings_load(settings, error);
}

int main(int argc, char **argv)
{
	const char *const *arguments = cli_start(&command, argc, argv);
	OP_SCOPED(op_settings_clear) struct op_settings settings = { 0 };
	g_autoptr(GError) error = NULL;

	if (!choose_settings(&settings, arguments, &error))
		return cli_fail(error);
	/* A history runs for weeks. Its upkeep does the same, but only for the parser. */
	if (settings.values[OP_SET_RETAIN] || settings.values[OP_SET_MAX_SIZE])
		op_spare_memory();

	OP_AUTO_FD ready = given.foreground ? -1 : detach();

	if (ready < 0 && !given.foreground) {
		op_fail_errno(&error, "cannot go into the background");
		return cli_fail(error);
	}

	struct opd_server_options wanted = {
		.settings = &settings,
		.follows_saved = given.saved_settings,
		.logs_requests = given.verbose != NULL,
		.log = log_notes,
	};
	OP_AUTO(opd_server) server = opd_server_open(&wanted, &error);

	if (!server)
		return cli_fail(error);
	if (!given.stopped && !opd_server_start_recording(server))
		return EXIT_FAILURE;
	if (!given.foreground && !leave_terminal(opd_server_directory(server), &error))
		return cli_fail(error);
	if (!given.foreground)
		op_write_all(ready, "", 1);
	else if (!notify_manager(&error))
		cli_say("%s", error->message);
	return opd_server_run(server) ? EXIT_SUCCESS : EXIT_FAILURE;
}
