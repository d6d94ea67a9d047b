/*
 * A pusher repeats two steps. It turns the next batch of unsent samples into requests and saves
 * them in the outbox, and then it sends the outbox, oldest first. It reads no further batch until
 * the outbox is empty, so during an outage the backlog stays in the session.
 *
 * The server adds up all that it gets, so a request that arrives twice gives wrong numbers.
 * Delivery is therefore at most once. A request is saved as in flight before the first byte of its
 * body leaves. The reply settles each of its series (body.c). One is sent again only if the server
 * refused it, or if the body was cut short:
 *
 *	accepted	It is dropped.
 *	rejected	It is dropped, and reported as skipped.
 *	try later	It is sent again, after a delay that doubles with each failure in a row.
 *	misconfigured	It is kept for the next run, and this run ends.
 *	unanswered	It is dropped, and reported as unconfirmed, since the server may have it. A
 *			request that is found in flight after a restart counts as unanswered.
 *
 * After an unanswered request, only empty probes are sent until one gets an answer. So a server
 * that hangs for an hour costs one request, and not all requests of that hour.
 *
 * Invariant: each selected sample that the cursor has passed was accepted, is queued, or was
 * reported as skipped or as unconfirmed. The server has no sample that was reported as skipped.
 */
#include "libpp/push/push.h"

#include "libop/control/push_progress.h"
#include "libop/text.h"
#include "libpp/profile/notes.h"
#include "libpp/push/body.h"
#include "libpp/push/request.h"
#include "libpp/push/unsent.h"

#define FIRST_DELAY_NS OP_SECOND
#define LONGEST_DELAY_NS (300 * OP_SECOND)
#define MOST_DOUBLINGS 16 /* More would only overflow, since the delay has reached its bound. */
#define MOST_REMEMBERED_NOTES 4096

struct pusher {
	const struct pp_push_options *options;
	struct pp_request request; /* That of @options, with the labels that pushing needs. */
	struct pp_http *http;
	struct pp_outbox *outbox;
	GHashTable *labels;	       /* The user's, from name to value. */
	GHashTable *said;	       /* The set of notes that are not to be said again. */
	GError *state_error;	       /* Why set_in_flight() could not save the outbox. */
	uint64_t failures;	       /* The tries that have failed in a row. */
	struct pp_sample_span sent;    /* What the server has accepted in this run. */
	uint64_t skipped, unconfirmed; /* How many samples were reported as such in this run. */
	uint64_t read_until;  /* No sample before this time is unread. It is 0 if unknown. */
	bool has_unconfirmed; /* Some samples were reported as unconfirmed. */
	bool has_skipped;     /* Some samples were reported as skipped. */
	bool is_stopped;      /* The user wants the run to end. */
};

G_GNUC_PRINTF(2, 3) static void say(const struct pusher *pusher, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	pusher->options->say(message);
}

static void say_once(struct pusher *pusher, const char *note)
{
	if (g_hash_table_size(pusher->said) == MOST_REMEMBERED_NOTES)
		g_hash_table_remove_all(pusher->said);
	if (g_hash_table_add(pusher->said, g_strdup(note)))
		say(pusher, "%s", note);
}

/* Reports that the samples of @span, which may be none, will never be sent. */
static void skip(struct pusher *pusher, struct pp_sample_span span, const char *cause,
		 const char *detail)
{
	if (!span.end)
		return;

	g_autofree char *what = pp_sample_span_describe(span);

	say(pusher, "skipped %s: %s%s", what, cause, detail);
	pusher->has_skipped = true;
	pusher->skipped += span.count;
}

/* Reports that the samples of @span, which may be none, were sent and may not have arrived. */
static void doubt(struct pusher *pusher, struct pp_sample_span span, const char *cause)
{
	if (!span.end)
		return;

	g_autofree char *what = pp_sample_span_describe(span);

	say(pusher, "unconfirmed: %s: %s; the server may have them, so they are not sent again",
	    what, cause);
	pusher->has_unconfirmed = pusher->outbox->is_server_silent = true;
	pusher->unconfirmed += span.count;
}

/* Tells the daemon's status how far a pusher that follows has got. */
static void save_progress(struct pusher *pusher)
{
	const struct pp_queued_request *oldest = pp_outbox_head(pusher->outbox);
	struct op_push_progress progress = {
		.done_until = oldest ? oldest->span.start : pusher->read_until,
		.sent = pusher->sent.count,
		.skipped = pusher->skipped,
		.unconfirmed = pusher->unconfirmed,
	};

	if (!pusher->options->follows || !progress.done_until)
		return;

	OP_AUTO(op_notes) unsaid = op_notes_new();
	g_autofree char *directory =
		pp_choose_directory(pusher->request.spec, pusher->request.directory, unsaid);

	if (!op_push_progress_save(pusher->outbox->path, directory, &progress, NULL))
		say_once(pusher, "the daemon's status has a stale push lag: it cannot be saved");
}

static void skip_as_old(struct pusher *pusher, struct pp_sample_span span)
{
	g_autofree char *age = op_format_duration(pusher->options->max_age_ns);

	skip(pusher, span, "too old for a server whose --max-age is ", age);
}

/* Returns false if the user wants to stop. A pause of 0 only checks for that. */
static bool pause_for(struct pusher *pusher, uint64_t nanoseconds)
{
	pusher->is_stopped = pusher->is_stopped || !pusher->options->wait(nanoseconds);
	return !pusher->is_stopped;
}

/* The part of the server's age limit that is left for the way there: a minute of the usual hour. */
static uint64_t age_margin(const struct pusher *pusher)
{
	return pusher->options->max_age_ns / 60;
}

/* The time of the oldest sample that is still made into a request. */
static uint64_t oldest_time(const struct pusher *pusher)
{
	return op_sub_saturating(op_clock(CLOCK_REALTIME),
				 pusher->options->max_age_ns - age_margin(pusher));
}

/* A request may use up half of the margin while it waits in the outbox. */
static bool is_too_old(const struct pusher *pusher, const struct pp_queued_request *request)
{
	return request->span.start + age_margin(pusher) / 2 < oldest_time(pusher);
}

/* From here on the server may get the request, and a restart has to know that. */
static bool set_in_flight(void *data)
{
	struct pusher *pusher = data;

	pp_outbox_head(pusher->outbox)->is_in_flight = true;
	return pp_outbox_save(pusher->outbox, &pusher->state_error);
}

/* Jitter keeps the hosts that push to one server from all coming back at the same moment. */
static void back_off(struct pusher *pusher, const struct pp_reply *reply)
{
	uint64_t longest =
		MIN(FIRST_DELAY_NS << MIN(pusher->failures, MOST_DOUBLINGS), LONGEST_DELAY_NS);
	uint64_t jittered = (uint64_t)((double)longest * g_random_double_range(0.5, 1));
	uint64_t delay = MAX(jittered, reply->delay_ns);
	g_autofree char *text = op_format_duration(delay);

	say(pusher, "%s; trying again in %s", reply->cause, text);
	pause_for(pusher, delay);
}

/* Waits before the next try, or fails if there is to be none. */
static bool handle_failure(struct pusher *pusher, const struct pp_reply *reply, GError **error)
{
	if (reply->outcome == PP_MISCONFIGURED || pusher->failures >= pusher->options->retries)
		return op_fail(error, OP_ERROR_SYSTEM,
			       "cannot push to %s: %s; the next run goes on from here",
			       pp_http_url(pusher->http), reply->cause);
	if (pp_outbox_head(pusher->outbox))
		back_off(pusher, reply);
	pusher->failures++;
	return true;
}

/* Asks a silent server whether it answers again, with a request that holds nothing to lose. */
static bool probe(struct pusher *pusher, GError **error)
{
	static const char empty[] = "{\"series\":[]}";
	struct pp_reply reply = pp_http_post(
		pusher->http, (struct pp_post){ .body = empty, .size = strlen(empty) });

	if (!reply.is_answer || reply.outcome == PP_UNANSWERED)
		return handle_failure(pusher, &reply, error);
	pusher->outbox->is_server_silent = false;
	return true;
}

/* Drops or keeps each series of the oldest request, @stored, according to the server's @reply. */
static bool handle_reply(struct pusher *pusher, const char *stored, const struct pp_reply *reply,
			 GError **error)
{
	struct pp_outbox *outbox = pusher->outbox;
	OP_SCOPED(pp_settlement_clear)
	struct pp_settlement settled = pp_body_settle(stored, pp_outbox_head(outbox)->span, reply);

	if (settled.accepted.end) {
		if (pusher->failures)
			say(pusher, "the server takes samples again");
		pusher->failures = 0;
		pp_sample_span_add(&pusher->sent, settled.accepted);
	}
	skip(pusher, settled.rejected, "", reply->cause);
	doubt(pusher, settled.unconfirmed, reply->cause);
	if (!(settled.rest ? pp_outbox_keep(outbox, settled.rest, settled.left, error)
			   : pp_outbox_drop(outbox, error)))
		return false;
	return (!settled.rest && !settled.unconfirmed.end) || handle_failure(pusher, reply, error);
}

static bool post_oldest(struct pusher *pusher, GError **error)
{
	g_autoptr(GError) cause = NULL;
	g_autofree char *stored = pp_outbox_read(pusher->outbox, &cause);
	g_autofree char *body = stored ? pp_body_to_send(stored, &cause) : NULL;

	if (!body) {
		skip(pusher, pp_outbox_head(pusher->outbox)->span,
		     "their request is lost: ", cause->message);
		return pp_outbox_drop(pusher->outbox, error);
	}

	struct pp_post post = {
		.body = body,
		.size = strlen(body),
		.before_body = set_in_flight,
		.data = pusher,
	};
	struct pp_reply reply = pp_http_post(pusher->http, post);

	if (!pusher->state_error)
		return handle_reply(pusher, stored, &reply, error);
	g_propagate_error(error, g_steal_pointer(&pusher->state_error));
	return false;
}

/* Makes one try at the oldest request, or drops it if it must not be sent. */
static bool try_oldest(struct pusher *pusher, GError **error)
{
	const struct pp_queued_request *request = pp_outbox_head(pusher->outbox);

	if (request->is_in_flight) {
		doubt(pusher, request->span, "an earlier run ended while it sent them");
		return pp_outbox_drop(pusher->outbox, error);
	}
	if (is_too_old(pusher, request)) {
		skip_as_old(pusher, request->span);
		return pp_outbox_drop(pusher->outbox, error);
	}
	return pusher->outbox->is_server_silent ? probe(pusher, error) : post_oldest(pusher, error);
}

/* Goes on until the outbox is empty, or the user wants to stop. */
static bool send_all(struct pusher *pusher, GError **error)
{
	pusher->failures = 0;
	save_progress(pusher);
	while (pp_outbox_head(pusher->outbox) && pause_for(pusher, 0)) {
		pusher->read_until =
			MAX(pusher->read_until, pp_outbox_head(pusher->outbox)->span.start);
		if (!try_oldest(pusher, error))
			return false;
		save_progress(pusher);
	}
	return true;
}

/* The account of losses is of whole files, so with --follow it waits until a file is complete. */
static void say_notes(struct pusher *pusher, const struct pp_unsent *unsent)
{
	bool gives_account = unsent->has_finished_file || !pusher->options->follows;
	OP_AUTO(op_notes) all = gives_account ? pp_rows_notes(unsent->rows) : NULL;

	for (guint i = 0; pusher->options->lists_files && i < unsent->files->len; i++)
		say(pusher, "read %s", (char *)unsent->files->pdata[i]);
	OP_EACH_NOTE(note, all ? all : unsent->rows->profile->notes)
		say_once(pusher, note->text);
	OP_EACH(char, gap, unsent->gaps)
		say(pusher, "%s", gap);
	pusher->has_skipped |= unsent->gaps->len > 0;
}

static bool means_no_samples_yet(const GError *error)
{
	return error->code == OP_ERROR_NO_SESSION || error->code == OP_ERROR_NO_SAMPLES ||
	       error->code == OP_ERROR_NOT_FOUND;
}

/* Turns the next batch into requests and saves them. Sets *@has_more if a backlog remains. */
static bool queue_batch(struct pusher *pusher, bool *has_more, GError **error)
{
	OP_SCOPED(pp_unsent_clear) struct pp_unsent unsent = { 0 };
	g_autoptr(GError) cause = NULL;
	struct pp_sample_span too_large = { 0 };

	*has_more = false;
	if (!pp_unsent_load(&unsent, &pusher->request, pusher->outbox->cursor, oldest_time(pusher),
			    &cause)) {
		if (!pusher->options->follows || !means_no_samples_yet(cause)) {
			g_propagate_error(error, g_steal_pointer(&cause));
			return false;
		}
		g_prefix_error(&cause, "waiting for samples: ");
		say_once(pusher, cause->message);
		return true;
	}

	struct pp_calls_options options = {
		.demangling = pusher->options->demangling,
		.whole_stacks = true,
		.inlines = true,
	};
	OP_AUTO(pp_calls) calls = pp_calls_new(unsent.rows, &options);

	if (!pp_queue_requests(pusher->outbox, calls, pusher->labels, &too_large, error))
		return false;
	say_notes(pusher, &unsent);
	skip_as_old(pusher, unsent.too_old);
	skip(pusher, too_large, "the names of one stack exceed the size of a profile", "");
	*has_more = unsent.has_more;
	if (!unsent.has_moved && !pp_outbox_head(pusher->outbox))
		return true;
	return pp_outbox_save(pusher->outbox, error);
}

static bool run(struct pusher *pusher, GError **error)
{
	bool has_more;

	if (!send_all(pusher, error))
		return false;
	while (!pusher->is_stopped) {
		uint64_t next_due = op_now() + pusher->options->interval_ns;
		uint64_t start = op_clock(CLOCK_REALTIME);

		if (!queue_batch(pusher, &has_more, error))
			return false;
		if (!has_more)
			pusher->read_until = start;
		if (!send_all(pusher, error))
			return false;
		if (!has_more && !pusher->options->follows)
			break;
		pause_for(pusher, has_more ? 0 : op_sub_saturating(next_due, op_now()));
	}
	return true;
}

/* The order in which measures are named does not change what is sent. */
static void append_measures(GString *identity, const char *const *measures)
{
	g_auto(GStrv) sorted = g_strdupv((char **)measures);

	qsort(sorted, g_strv_length(sorted), sizeof(*sorted), op_compare_strings);
	for (char **name = sorted; *name; name++)
		g_string_append_printf(identity, "\nmeasure %s", *name);
}

/*
 * Returns the text that picks the outbox: the server, the tenant, and what selects samples and
 * measures. Sessions and labels are no part of it, so that neither saving a session nor changing a
 * label sends a sample again. Any change to this text would give users an empty outbox, and so send
 * them again.
 */
static char *identify(const struct pusher *pusher)
{
	const char *tenant = pusher->options->credentials.tenant;
	GString *identity = g_string_new(pp_http_url(pusher->http));
	const struct pp_spec *spec = pusher->request.spec;

	g_string_append_printf(identity, "\n%s\n%d", tenant ? tenant : "",
			       pusher->request.exclude_dependent);
	for (enum pp_tag tag = 0; tag < PP_TAGS; tag++) {
		if (!spec->values[tag] || tag == PP_TAG_ARCHIVE || tag == PP_TAG_SESSION ||
		    tag == PP_TAG_SESSION_EXCLUDE)
			continue;

		g_autofree char *text = pp_spec_describe(spec, tag);

		g_string_append_printf(identity, "\n%s", text);
	}
	if (pusher->request.measures)
		append_measures(identity, pusher->request.measures);
	return g_string_free(identity, FALSE);
}

bool pp_push(const struct pp_push_options *options, GError **error)
{
	g_autoptr(GHashTable) labels = pp_parse_labels(options->labels, error);
	g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	OP_AUTO(pp_http) http = labels ? pp_http_open(options->url, &options->credentials,
						      options->timeout_ns, error)
				       : NULL;
	struct pusher pusher = {
		.options = options,
		.request = options->request,
		.http = http,
		.labels = labels,
		.said = said,
	};

	if (!http)
		return false;

	g_autofree char *identity = identify(&pusher);
	OP_AUTO(pp_outbox) outbox = pp_outbox_open(options->state_directory, identity, error);

	pusher.outbox = outbox;
	pusher.request.retain |= PP_LABEL_SERVICE | PP_LABEL_INSTANCE | PP_LABEL_HOST;
	if (!g_hash_table_contains(labels, "cgroup"))
		pusher.request.retain |= PP_LABEL_CGROUP;

	if (outbox)
		op_push_mark_running(outbox->lock);

	bool has_run = outbox && run(&pusher, error);
	g_autofree char *sent = pp_sample_span_describe(pusher.sent);

	if (pusher.sent.end)
		say(&pusher, "sent %s", sent);
	if (!has_run || options->follows)
		return has_run;
	if (pusher.is_stopped)
		return op_fail(error, OP_ERROR_SYSTEM, "stopped; the next run goes on from here");
	if (pusher.has_unconfirmed && !pusher.has_skipped)
		return op_fail(error, OP_ERROR_SYSTEM, "not all samples are known to have arrived");
	if (!pusher.sent.end && !pusher.has_skipped)
		say(&pusher, "nothing was sent: no selected sample is new to this server");
	return !pusher.has_skipped || op_fail(error, OP_ERROR_SYSTEM, "not all samples were sent");
}
