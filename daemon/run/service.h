/* What the daemon does with each command: it starts and ends recordings of one store. */
#pragma once

#include "daemon/run/plan.h"
#include "libop/control/protocol.h"

struct opd_service;

/*
 * Takes the store of @settings, which must outlive the service. With @follows_saved, each start
 * reads this user's saved settings anew.
 */
struct opd_service *opd_service_new(const struct op_settings *settings, bool follows_saved,
				    GError **error);
void opd_service_free(struct opd_service *service);
OP_DEFINE_AUTO(opd_service, opd_service_free)

const struct op_store *opd_service_store(const struct opd_service *service);

/* In a new parser, takes up what the last one was doing. It does nothing in any other case. */
void opd_service_resume(struct opd_service *service, struct op_notes *notes);

/* Ends all work, and shows the daemon as down. Whoever has run the service calls this. */
void opd_service_end(struct opd_service *service);

/* After the end, lets another recorder have the session directory. */
void opd_service_unlock(struct opd_service *service);

/* Fails once the sessions' folder has been deleted, and the service is of no more use. */
bool opd_service_check_directory(const struct opd_service *service, GError **error);

/* Carries out @request, and fills in the empty @reply even if it fails. */
bool opd_service_handle(struct opd_service *service, const struct op_request *request,
			struct op_reply *reply, GError **error);

/* Works until @fd is readable or a short while has passed, and returns whether it is. */
bool opd_service_run(struct opd_service *service, int fd, struct op_notes *notes);

/*
 * Where no daemon runs, does what a request would: moves the current session of @directory to
 * @name, or removes it if that is NULL.
 */
bool opd_save_or_reset(const char *directory, const char *name, GError **error);
