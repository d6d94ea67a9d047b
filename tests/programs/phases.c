/* Spins in early() until the file "turn" exists, and then in planted() until "finish" does. */
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

SPINNER(early)

KEEP void planted(void);
KEEP void planted(void)
{
	BURN(100000);	/* the cool line */
	BURN(10000000); /* the hot line */
}

KEEP void driver(void);
KEEP void driver(void)
{
	planted();
	AFTERWARDS();
}

int main(void)
{
	FILE *terminal = fopen("/dev/tty", "w");

	alarm(120);
	fputs("\033[2Jnoise on stderr\n", stderr);
	if (terminal) {
		fputs("noise on the terminal\n", terminal);
		fclose(terminal);
	}
	while (access("turn", F_OK))
		early(5);
	while (access("finish", F_OK))
		driver();
	return 3;
}
