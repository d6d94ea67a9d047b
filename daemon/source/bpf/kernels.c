/*
 * The program's loops need Linux 5.17. From 5.19 on, reading user memory into a map could take a
 * lock that the interrupted code holds, which hangs the machine. No trial can show that safely, so
 * the kernel's version decides.
 */

#include "daemon/source/bpf/kernels.h"

static bool is_within(const char *release, const char *from, const char *below)
{
	return strverscmp(release, from) >= 0 && strverscmp(release, below) < 0;
}

bool opd_bpf_suits_kernel(const char *release, const char *version)
{
	/* Debian's release is 6.1.0-N throughout, and the true one is in the version. */
	const char *debian = strstr(version, "Debian ");

	if (debian && g_ascii_isdigit(debian[strlen("Debian ")]))
		release = debian + strlen("Debian ");
	return is_within(release, "5.17", "5.19") || is_within(release, "6.1.39", "6.2") ||
	       strverscmp(release, "6.5") >= 0;
}
