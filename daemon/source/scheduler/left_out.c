/* Takes the place of attach.c in a build without libbpf. */

#include <errno.h>

#include "daemon/source/scheduler/attach.h"

int opd_scheduler_attach_errand(G_GNUC_UNUSED const struct op_parcel *request,
				struct op_parcel *answer)
{
	answer->size = 0;
	errno = ENOSYS;
	return -1;
}
