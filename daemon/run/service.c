/*
 * The service holds the session directory for the daemon's whole life, and is either recording or
 * stopped. Each start makes a new plan and recorder, and adds a run to the current session. A save
 * or a reset moves that session away, and a recording then goes on as run 1 of a new one.
 *
 * The broker makes the service, and each parser works on a copy of that. What the next parser needs
 * to go on with the same recording is in the handover.
 */

#include "daemon/run/service.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "daemon/privileged/metrics_file.h"
#include "daemon/privileged/sources.h"
#include "daemon/run/metrics.h"
#include "daemon/run/upkeep.h"
#include "libop/event/spec.h"
#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"
#include "libop/store/account_notes.h"
#include "libop/store/kept.h"
#include "libop/text.h"

/* A killed daemon holds its directory for a moment, while its events are closed. */
#define LOCK_TIMEOUT (3 * OP_SECOND)
#define LONGEST_UPKEEP_INTERVAL (60 * OP_SECOND)
/* A bound on size below this could soon be passed, so it is applied every second. */
#define SHORT_UPKEEP_BYTES (16 << 20)
#define UPKEEPS_BETWEEN_SOURCES 15
#define LONGEST_SETTINGS (256 << 10)
#define TARGETS_EXITED "recording stopped when the watched processes ended"
#define KEEPS_FAILING                                                                              \
	"the parser fails whenever it records, and is tried again and again; see the log"
#define NOT_RESUMED "recording could not go on after a failure of the parser; see the log"
#define REMOVED "recording stopped when the current session was removed"

struct handover {
	struct opd_ledger ledger;
	/* Those of the last start, one after the other with their NULs. An unset one is empty. */
	char settings[LONGEST_SETTINGS];
	bool has_settings;
};

struct opd_service {
	struct handover *handover;
	const struct op_settings *settings;
	bool follows_saved;
	struct op_store *store;
	struct opd_plan *plan;	       /* Of the current or the last recording, or NULL. */
	struct opd_recorder *recorder; /* NULL while stopped. */
	const char *why_stopped;       /* NULL unless the recording stopped by itself. */
	bool is_wary;		       /* The recording began while no files were to be read. */
	bool has_resumed;	       /* This parser has taken over from the last. */
	struct opd_upkeep *upkeep;     /* NULL unless the store is being tidied. */
	uint64_t next_upkeep;	       /* When the bounds are to be applied again. */
	uint64_t sources_kept_at, source_pause; /* The last time, and how long until the next. */
	struct opd_metrics *metrics;		/* NULL unless the settings name a file for them. */
	uint64_t started;

	/* The figures for replies, as of the last flush. */
	uint64_t samples, lost, lost_to_disk, stacks, whole_stacks, recorded_ns;
	uint64_t last_sample; /* When a flush last stored a sample, of any recording. */
	uint64_t rate;	      /* Samples a second. */
	uint64_t rate_samples, rate_since; /* @samples and @recorded_ns when the rate last began. */
};

static char *describe_events(const struct opd_plan *plan)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);

	OP_EACH(struct op_event_spec, spec, plan->options.sources.events)
		g_ptr_array_add(events, op_event_spec_format(spec));
	return op_join(events, ",");
}

/* Returns the resident bytes in the @text of a statm, which it frees, with or without those of
 * files. */
static uint64_t take_resident(char *text, bool with_files)
{
	uint64_t pages[3] = { 0 };
	char *at = text;

	for (size_t i = 0; at && i < G_N_ELEMENTS(pages); i++)
		pages[i] = g_ascii_strtoull(at, &at, 10);
	g_free(text);
	return (pages[1] - (with_files ? 0 : pages[2])) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* The broker has the same program and libraries as its parser, so those count once. */
static uint64_t resident_bytes(void)
{
	uint64_t own = take_resident(op_read_text("/proc/self/statm"), true);

	return own +
	       (op_broker()
			? take_resident(op_read_privileged_text("/proc/thread-self/statm"), false)
			: 0);
}

static const char *problem_of(const struct opd_service *service)
{
	if (service->recorder)
		return opd_recorder_failure(service->recorder);
	return service->handover->ledger.stored_until ? KEEPS_FAILING : service->why_stopped;
}

/* Returns the present state, as a reply without notes. */
static struct op_reply describe(const struct opd_service *service)
{
	const struct op_settings *settings =
		service->plan ? &service->plan->settings : service->settings;
	struct op_reply reply = {
		.pid = (uint64_t)op_recorder_pid(),
		.parser_pid = op_broker() ? (uint64_t)getpid() : 0,
		.restarts = op_failures()->count,
		.outage_ns = service->handover->ledger.outage_ns,
		.is_recording = service->recorder != NULL,
		.follows_saved = service->follows_saved,
		.samples = service->samples,
		.lost = service->lost,
		.recorded_ns = service->recorded_ns,
		.lost_to_disk = service->lost_to_disk,
		.stacks = service->stacks,
		.whole_stacks = service->whole_stacks,
		.started = service->started,
		.last_sample = service->last_sample,
		.cpu_ns = op_recorder_cpu_ns() + op_failures()->cpu_ns,
		.memory_bytes = resident_bytes(),
		.rate = service->rate,
		.events = service->plan ? describe_events(service->plan) : NULL,
		.settings = op_settings_describe(settings),
		.problem = g_strdup(problem_of(service)),
	};

	for (enum op_setting setting = 0; setting < OP_SETTINGS; setting++)
		reply.in_use.values[setting] = g_strdup(settings->values[setting]);
	return reply;
}

/* Has the metrics go to the file that @settings name, if any. A former file is removed. */
static bool direct_metrics(struct opd_service *service, const struct op_settings *settings,
			   GError **error)
{
	const char *path = settings->values[OP_SET_METRICS_FILE];

	if (service->metrics && g_strcmp0(path, opd_metrics_path(service->metrics)) != 0)
		g_clear_pointer(&service->metrics, opd_metrics_remove);
	if (path && !service->metrics)
		service->metrics = opd_metrics_open(path, service->store->path, error);
	return !path || service->metrics;
}

static void update_metrics(struct opd_service *service, struct op_notes *notes)
{
	enum op_daemon_state state = op_running_state(
		service->recorder, service->recorder && opd_recorder_failure(service->recorder));

	if (service->metrics && opd_metrics_is_due(service->metrics, state, notes))
		opd_metrics_update(service->metrics, state, describe(service));
}

struct opd_service *opd_service_new(const struct op_settings *settings, bool follows_saved,
				    GError **error)
{
	g_autofree char *directory = op_settings_directory(settings);
	g_autoptr(GError) cause = NULL;
	struct op_store *store;

	for (uint64_t until = op_now() + LOCK_TIMEOUT;
	     !(store = op_store_open(directory, true, &cause));) {
		if (cause->code != OP_ERROR_BUSY || op_now() > until) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return NULL;
		}
		g_clear_error(&cause);
		g_usleep(10000);
	}

	OP_AUTO(opd_service) service = g_new(struct opd_service, 1);

	*service = (struct opd_service){ .handover = op_share(sizeof(struct handover)),
					 .settings = settings,
					 .follows_saved = follows_saved,
					 .store = store,
					 .started = op_clock(CLOCK_REALTIME) };
	opd_keep_sources_allow(store->path);
	opd_metrics_file_allow(follows_saved ? NULL : settings);
	return direct_metrics(service, settings, error) ? g_steal_pointer(&service) : NULL;
}

void opd_service_end(struct opd_service *service)
{
	g_clear_pointer(&service->recorder, opd_recorder_close);
	g_clear_pointer(&service->upkeep, opd_upkeep_finish);
	if (service->metrics)
		opd_metrics_close(g_steal_pointer(&service->metrics), describe(service));
}

void opd_service_unlock(struct opd_service *service)
{
	op_close(&service->store->lock);
}

void opd_service_free(struct opd_service *service)
{
	g_clear_pointer(&service->metrics, opd_metrics_free);
	g_clear_pointer(&service->plan, opd_plan_free);
	op_store_close(service->store);
	op_unshare(service->handover, sizeof(*service->handover));
	g_free(service);
}

const struct op_store *opd_service_store(const struct opd_service *service)
{
	return service->store;
}

bool opd_service_check_directory(const struct opd_service *service, GError **error)
{
	return !op_store_is_removed(service->store) ||
	       op_fail(error, OP_ERROR_NO_SESSION,
		       "the sessions in %s were removed, so the daemon ends; start it again",
		       service->store->path);
}

static void sum_accounts(struct opd_service *service)
{
	struct op_account sum = { 0 };
	const uint64_t *counters = sum.counters;

	for (size_t i = 0; i < service->plan->options.sources.events->len; i++)
		op_account_add(&sum, opd_recorder_account(service->recorder, i));
	if (counters[OP_COUNT_SAMPLES] && counters[OP_COUNT_SAMPLES] != service->samples)
		service->last_sample = op_clock(CLOCK_REALTIME);
	service->samples = counters[OP_COUNT_SAMPLES];
	service->lost_to_disk = counters[OP_COUNT_DISK_FULL_SAMPLES];
	service->lost = counters[OP_COUNT_LOST_SAMPLES] + service->lost_to_disk;
	service->whole_stacks = counters[OP_COUNT_STACKS_WHOLE];
	service->stacks = service->whole_stacks + op_count_cut_stacks(&sum);
}

/* The rate is taken over at least a second, except at the very start. */
static void update_figures(struct opd_service *service)
{
	uint64_t recorded_ns =
		opd_recorder_account(service->recorder, 0)->counters[OP_COUNT_WALL_NS];

	if (recorded_ns == service->recorded_ns)
		return;
	service->recorded_ns = recorded_ns;
	sum_accounts(service);

	uint64_t elapsed = service->recorded_ns - service->rate_since;

	if (elapsed >= OP_SECOND || (!service->rate_since && elapsed))
		service->rate = (uint64_t)((double)(service->samples - service->rate_samples) *
					   1e9 / (double)elapsed);
	if (elapsed >= OP_SECOND) {
		service->rate_samples = service->samples;
		service->rate_since = service->recorded_ns;
	}
}

static void hand_over_settings(struct handover *handover, const struct op_settings *settings)
{
	size_t used = 0;

	for (enum op_setting setting = 0; setting < OP_SETTINGS && used < LONGEST_SETTINGS;
	     setting++) {
		const char *value = settings->values[setting];

		used += g_strlcpy(handover->settings + used, value ? value : "",
				  LONGEST_SETTINGS - used) +
			1;
	}
	handover->has_settings = used < LONGEST_SETTINGS;
}

/* Returns whether an earlier start has left @settings. */
static bool take_over_settings(const struct handover *handover, struct op_settings *settings)
{
	size_t used = 0;

	for (enum op_setting setting = 0;
	     handover->has_settings && setting < OP_SETTINGS && used < LONGEST_SETTINGS;
	     setting++) {
		size_t length = strnlen(handover->settings + used, LONGEST_SETTINGS - used);

		settings->values[setting] =
			length ? g_strndup(handover->settings + used, length) : NULL;
		used += length + 1;
	}
	return handover->has_settings;
}

/* With @is_new, the recording is another run. Otherwise it goes on with the last. */
static bool record_with(struct opd_service *service, const struct op_settings *settings,
			bool is_new, struct op_notes *notes, GError **error)
{
	OP_AUTO(opd_plan) plan = opd_plan_new(settings, NULL, notes, error);
	struct opd_ledger *ledger = &service->handover->ledger;

	if (!plan || !opd_plan_check_target(plan, error) ||
	    !direct_metrics(service, &plan->settings, error))
		return false;
	opd_plan_check_memory(plan, notes);
	plan->options.ledger = ledger;
	service->store->is_private = opd_plan_is_private(plan);
	service->recorder = opd_plan_open_recorder(plan, service->store, NULL, error);
	if (!service->recorder)
		return false;
	hand_over_settings(service->handover, &plan->settings);
	g_clear_pointer(&service->plan, opd_plan_free);
	service->plan = g_steal_pointer(&plan);
	ledger->run = ledger->run ? ledger->run + is_new
				  : op_store_next_run(service->store, OP_CURRENT_SESSION);
	service->rate = service->rate_samples = service->rate_since = service->next_upkeep = 0;
	service->why_stopped = NULL;
	service->is_wary = op_is_wary();
	opd_recorder_start(service->recorder, ledger->run);
	return true;
}

static void close_recorder(struct opd_service *service)
{
	g_clear_pointer(&service->recorder, opd_recorder_close);
	service->handover->ledger.stored_until = 0;
}

static bool start(struct opd_service *service, struct op_notes *notes, GError **error)
{
	OP_SCOPED(op_settings_clear) struct op_settings saved = { 0 };

	if (service->recorder)
		return true;
	if ((service->follows_saved && !op_settings_load(&saved, error)) ||
	    !record_with(service, service->follows_saved ? &saved : service->settings, true, notes,
			 error))
		return false;
	/* The session exists from here on, whatever happens to us. */
	if (opd_recorder_flush(service->recorder, false, notes, error))
		return true;
	close_recorder(service);
	return false;
}

/* Goes on with the last run under its @settings. A full disk does not keep that from it. */
static void record_again(struct opd_service *service, const struct op_settings *settings,
			 struct op_notes *notes)
{
	g_autoptr(GError) error = NULL;

	if (record_with(service, settings, false, notes, &error)) {
		opd_recorder_flush(service->recorder, false, notes, NULL);
		return;
	}
	close_recorder(service);
	service->why_stopped = NOT_RESUMED;
	op_note(notes, OP_NOTE_RECORDING_STOPPED, "recording cannot go on: %s", error->message);
}

void opd_service_resume(struct opd_service *service, struct op_notes *notes)
{
	OP_SCOPED(op_settings_clear) struct op_settings settings = { 0 };

	if (service->plan || service->has_resumed ||
	    !take_over_settings(service->handover, &settings))
		return;
	service->has_resumed = true;
	if (service->handover->ledger.stored_until)
		record_again(service, &settings, notes);
	else
		direct_metrics(service, &settings, NULL);
}

static bool stop(struct opd_service *service, struct op_notes *notes, GError **error)
{
	if (!service->recorder) {
		close_recorder(service);
		return true;
	}

	bool finished =
		opd_recorder_finish(service->recorder, (struct opd_cpu_usage){ 0 }, notes, error);

	update_figures(service);
	service->rate = 0;
	close_recorder(service);
	return finished;
}

/* Moves the current session to @name, or removes it if that is NULL. */
static bool put_session_away(struct op_store *store, const char *name, GError **error)
{
	return name ? op_store_save(store, name, false, error)
		    : op_store_remove(store, OP_CURRENT_SESSION, error);
}

bool opd_save_or_reset(const char *directory, const char *name, GError **error)
{
	if (!name && access(directory, F_OK))
		return true;

	OP_AUTO(op_store) store = op_store_open(directory, false, error);

	if (!store || !put_session_away(store, name, error))
		return false;
	op_kept_prune(store);
	return true;
}

/* Goes on recording until the store has been tidied. */
static void await_upkeep(struct opd_service *service, struct op_notes *notes)
{
	while (service->upkeep && service->recorder && !opd_upkeep_is_done(service->upkeep))
		opd_recorder_run(service->recorder, opd_upkeep_fd(service->upkeep), UINT64_MAX,
				 notes);
	g_clear_pointer(&service->upkeep, opd_upkeep_finish);
}

/* Saves the current session as @name, or resets it if that is NULL. A recording goes on anew. */
static bool replace_session(struct opd_service *service, const char *name, struct op_notes *notes,
			    GError **error)
{
	if (name && !op_store_check_new_name(service->store, name, error))
		return false;
	await_upkeep(service, notes);
	/* A reset is the way out of a full disk, so it does not need the last samples written. */
	if (service->recorder &&
	    !opd_recorder_flush(service->recorder, true, notes, name ? error : NULL) && name)
		return false;
	if (!put_session_away(service->store, name, error))
		return false;
	service->handover->ledger.run = service->recorder ? 1 : 0;
	if (service->recorder)
		opd_recorder_start_over(service->recorder);
	service->rate_samples = service->rate_since = 0;
	service->upkeep = opd_upkeep_start(service->store, NULL);
	await_upkeep(service, notes);
	return !service->recorder || opd_recorder_flush(service->recorder, false, notes, error);
}

static bool carry_out(struct opd_service *service, const struct op_request *request,
		      struct op_notes *notes, GError **error)
{
	switch (request->command) {
	case OP_COMMAND_START:
		return start(service, notes, error);
	case OP_COMMAND_STOP:
	case OP_COMMAND_SHUTDOWN:
		return stop(service, notes, error);
	case OP_COMMAND_DUMP:
		return !service->recorder || opd_recorder_dump(service->recorder, notes, error);
	case OP_COMMAND_SAVE:
		return replace_session(service, request->name ? request->name : "", notes, error);
	case OP_COMMAND_RESET:
		return replace_session(service, NULL, notes, error);
	default:
		/* Time is counted only at a flush, so a status needs one for its rate. */
		if (service->recorder)
			opd_recorder_flush(service->recorder, false, notes, NULL);
		return true;
	}
}

static void note_unread_files(const struct opd_service *service, struct op_notes *notes)
{
	if (service->is_wary)
		op_note(notes, OP_NOTE_OUTAGE,
			"the parser has failed again and again, so for an hour it reads no files, "
			"and "
			"samples lack names and callers");
	else if (op_failures()->shunned)
		op_note(notes, OP_NOTE_OUTAGE,
			"files that are left unread, as the parser failed on them: %u; reports "
			"name "
			"them",
			op_failures()->shunned);
}

bool opd_service_handle(struct opd_service *service, const struct op_request *request,
			struct op_reply *reply, GError **error)
{
	struct op_notes *notes = op_notes_new();
	bool was_recording = service->recorder != NULL;
	bool is_done = carry_out(service, request, notes, error);

	if (service->recorder)
		update_figures(service);
	*reply = describe(service);
	reply->was_recording = was_recording;
	reply->notes = notes;
	if (request->command == OP_COMMAND_STATUS)
		note_unread_files(service, notes);
	if (service->metrics && opd_metrics_trouble(service->metrics))
		op_note(notes, OP_NOTE_CANNOT_WRITE, "%s", opd_metrics_trouble(service->metrics));
	if (service->recorder && opd_recorder_trouble(service->recorder))
		op_note(reply->notes, OP_NOTE_CANNOT_WRITE, "%s",
			opd_recorder_trouble(service->recorder));
	if (service->why_stopped && request->command != OP_COMMAND_START)
		op_note(reply->notes, OP_NOTE_RECORDING_STOPPED, "%s", service->why_stopped);
	return is_done;
}

/*
 * A history is never saved, and a deploy replaces the sources and .dwo files of its programs. So
 * they are kept at growing pauses. Returns how many seconds are to be covered now, or 0 if it is
 * too early.
 */
static uint32_t plan_sources(struct opd_service *service, uint64_t interval)
{
	uint64_t now = op_now();
	uint64_t waited = service->sources_kept_at ? now - service->sources_kept_at : 0;

	if (!service->recorder || !service->handover->ledger.has_kept_programs ||
	    waited < service->source_pause)
		return 0;
	/* New programs have no copies yet, and reading their names takes memory too. */
	if (waited < 2 * service->source_pause && opd_recorder_is_examining(service->recorder))
		return 0;
	service->sources_kept_at = now;
	service->source_pause =
		CLAMP(2 * service->source_pause, interval, UPKEEPS_BETWEEN_SOURCES * interval);
	/* The spans overlap, since a program may have had no copy yet at the last time. */
	return (uint32_t)((MIN(waited, 2 * service->source_pause) + 2 * interval) / OP_SECOND + 1);
}

static void keep_within_bounds(struct opd_service *service, struct op_notes *notes)
{
	const struct op_retention *retention = &service->plan->retention;
	uint64_t interval = retention->age_ns ? MIN(retention->age_ns / 20, LONGEST_UPKEEP_INTERVAL)
					      : LONGEST_UPKEEP_INTERVAL;

	if (service->upkeep && opd_upkeep_is_done(service->upkeep))
		g_clear_pointer(&service->upkeep, opd_upkeep_finish);
	if (service->upkeep || op_now() < service->next_upkeep ||
	    (!retention->age_ns && !retention->bytes))
		return;
	if (retention->bytes && retention->bytes < SHORT_UPKEEP_BYTES)
		interval = 0;
	service->next_upkeep = op_now() + MAX(interval, OP_SECOND);
	/* A kept file counts as used only once a sample file names it. */
	if (service->recorder)
		opd_recorder_flush(service->recorder, false, notes, NULL);

	struct opd_upkeep_task task = {
		.retention = *retention,
		.source_seconds = plan_sources(service, MAX(interval, OP_SECOND)),
		.keep_quota = service->plan->options.collector.keep_quota,
	};

	service->upkeep = opd_upkeep_start(service->store, &task);
}

bool opd_service_run(struct opd_service *service, int fd, struct op_notes *notes)
{
	g_autoptr(GError) error = NULL;

	/* The images of a wary recording stay unread, so only a new one gives them names. */
	if (service->recorder && service->is_wary && !op_is_wary()) {
		stop(service, notes, NULL);
		record_again(service, &service->plan->settings, notes);
	}
	update_metrics(service, notes);
	if (service->plan)
		keep_within_bounds(service, notes);
	if (!service->plan || !service->recorder)
		return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1000) > 0;

	bool is_readable = opd_recorder_run(service->recorder, fd, UINT64_MAX, notes);

	update_figures(service);
	if (opd_recorder_is_removed(service->recorder))
		service->why_stopped = REMOVED;
	else if (opd_recorder_all_targets_exited(service->recorder))
		service->why_stopped = TARGETS_EXITED;
	if (service->why_stopped) {
		op_note(notes, OP_NOTE_RECORDING_STOPPED, "%s", service->why_stopped);
		if (!stop(service, notes, &error) && error->code != OP_ERROR_NO_SESSION)
			op_note(notes, OP_NOTE_RECORDING_STOPPED, "%s", error->message);
	}
	return is_readable;
}
