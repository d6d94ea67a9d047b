/* Takes the place of load.c in a build without libbpf. */

#include <errno.h>

#include "daemon/source/bpf/load.h"

int opd_bpf_load_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	errno = ENOSYS;
	return -1;
}

int opd_bpf_link_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	return opd_bpf_load_errand(request, answer);
}

int opd_bpf_tracers_errand(G_GNUC_UNUSED const struct op_parcel *request, struct op_parcel *answer)
{
	answer->size = 0;
	return 0;
}
