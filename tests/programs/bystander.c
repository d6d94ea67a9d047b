/* One thread sleeps in a single call, while the other marks three frames and then pauses. */

#include <opsight.h>
#include <pthread.h>
#include <unistd.h>

#include "spin.h"

static pthread_barrier_t barrier;

KEEP static void *bystander(void *unused)
{
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, bystander, NULL);
	pthread_barrier_wait(&barrier);
	for (int frame = 1; frame <= 3; frame++) {
		opsight_frame();
		usleep(70000);
	}
	opsight_frame_end();
	opsight_pause();
	usleep(500000);
	pthread_barrier_wait(&barrier);
	return pthread_join(thread, NULL);
}
