#include "libop/store/privacy.h"

#include <unistd.h>

#include "libop/base.h"
#include "libop/privilege/access.h"

/* The folders of the event and of the session, "samples", and the session directory. */
#define FOLDERS_ABOVE 4

static mode_t denied_by(const char *path)
{
	struct stat status;

	if (op_stat(path, &status))
		return 0;

	mode_t needed = S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH;

	if (status.st_mode & needed)
		return 0;
	/* Output gets our group, which must be the one that the session is shared with. */
	return status.st_mode & needed << 3 && status.st_gid == getegid() ? S_IRWXO
									  : S_IRWXG | S_IRWXO;
}

mode_t op_denied_by_sample_file(const char *path)
{
	g_autofree char *at = g_strdup(path);
	mode_t denied = denied_by(at);

	for (unsigned i = 0; i < FOLDERS_ABOVE; i++) {
		g_autofree char *below = at;

		at = g_path_get_dirname(below);
		denied |= denied_by(at);
	}
	return denied;
}
