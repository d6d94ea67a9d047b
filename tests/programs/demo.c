/* Two threads over a program and a library: 300 ms in plugged(), 200 in sixty() and 100 in ten().
 */
#include <pthread.h>
#include <sys/prctl.h>

#include "spin.h"

void plugged(long ms);

SPINNER(sixty)
SPINNER(ten)

static void *worker(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	plugged(300);
	return unused;
}

int main(void)
{
	pthread_t thread;

	sixty(200);
	pthread_create(&thread, NULL, worker, NULL);
	pthread_join(thread, NULL);
	ten(100);
	return 0;
}
