/*
 * A service that takes a twentieth of a core, and a whole one between two times.
 * Usage: spike FROM TO END, each in seconds since 1970
 */

#include <stdlib.h>
#include <unistd.h>

#include "spin.h"

SPINNER(serve)
SPINNER(rebuild_invoices)

int main(int argc, char **argv)
{
	if (argc != 4)
		return 1;
	for (time_t now; (now = time(NULL)) < strtol(argv[3], NULL, 10);) {
		if (now >= strtol(argv[1], NULL, 10) && now < strtol(argv[2], NULL, 10)) {
			rebuild_invoices(5);
		} else {
			serve(2);
			usleep(40000);
		}
	}
	return 0;
}
