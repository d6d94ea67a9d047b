/*
 * A session that is recorded with a bound on its age or size is a history. Its own files say so,
 * which protects it while no daemon runs. A daemon with such a bound is protected from being
 * stopped, unless the same call starts it again.
 */

#include "daemon/cmd/guard.h"

#include "libop/control/protocol.h"
#include "libop/control/settings.h"
#include "libop/store/store.h"

static bool has_bounds(const struct op_reply *daemon)
{
	return daemon->in_use.values[OP_SET_RETAIN] || daemon->in_use.values[OP_SET_MAX_SIZE];
}

/* Returns what @intent would do to the history, as a phrase that its directory ends, or NULL. */
static const char *harm_to_history(struct intent intent, const char *directory)
{
	if (!(intent.saves || intent.resets) || !op_holds_history(directory))
		return NULL;
	return intent.saves
		       ? "--save would take the always-on history out of the current session in"
		       : "--reset would delete the always-on history in";
}

/* Does the same for the running @daemon. */
static const char *harm_to_daemon(struct intent intent, const struct op_reply *daemon)
{
	if (!has_bounds(daemon))
		return NULL;
	/* A start would not bring back a daemon that has its own command line. */
	if (intent.shuts_down && !daemon->follows_saved)
		return "--shutdown would end the always-on service in";
	if (!daemon->is_recording || intent.starts)
		return NULL;
	if (intent.shuts_down)
		return "--shutdown would end the always-on recording in";
	return intent.stops ? "--stop would end the always-on recording in" : NULL;
}

bool check_intent(struct intent intent, const char *directory, GError **error)
{
	OP_SCOPED(op_reply_clear) struct op_reply daemon = { 0 };
	g_autoptr(GError) cause = NULL;
	const char *harm = harm_to_history(intent, directory);

	if (!harm && (intent.stops || intent.shuts_down)) {
		if (op_control(directory, &(struct op_request){ .command = OP_COMMAND_STATUS },
			       &daemon, &cause)) {
			harm = harm_to_daemon(intent, &daemon);
		} else if (cause->code != OP_ERROR_NOT_RUNNING) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return false;
		}
	}
	return !harm ||
	       op_fail(error, OP_ERROR_USAGE,
		       "%s %s, so nothing was done. To do it anyway, use opcontrol with --force. "
		       "%sTo record beside it, give your commands a daemon of their own first: "
		       "export " OP_HOME_VARIABLE "=\"$(mktemp -d)\"",
		       harm, directory,
		       intent.saves ? "To keep a copy, use \"oparchive -o DIR\". " : "");
}
