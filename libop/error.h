/* The one GError domain of all Opsight libraries. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define OP_ERROR (op_error_quark())

enum op_error {
	OP_ERROR_SYSTEM,
	OP_ERROR_USAGE,
	OP_ERROR_FORMAT,
	OP_ERROR_PERMISSION,
	OP_ERROR_NOT_FOUND,
	OP_ERROR_UNSUPPORTED,
	OP_ERROR_BUSY,
	OP_ERROR_DISK_FULL,
	OP_ERROR_NO_SESSION,
	OP_ERROR_NO_SAMPLES,
	OP_ERROR_NOT_RUNNING,
	OP_ERROR_CRASHED,
};

GQuark op_error_quark(void);

/* Sets @error and returns false. */
G_GNUC_PRINTF(3, 4)
bool op_fail(GError **error, enum op_error code, const char *format, ...);

/* Sets @error to the message followed by the meaning of errno, and returns false. */
G_GNUC_PRINTF(2, 3)
bool op_fail_errno(GError **error, const char *format, ...);
