/* A server loop: pairs of threads pass requests and replies through sockets. */

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECTIONS 64
#define REQUESTS 1000
#define NUMBERS 256

static int compare(const void *a, const void *b)
{
	return *(const uint16_t *)a - *(const uint16_t *)b;
}

static void *serve(void *connection)
{
	int fd = *(int *)connection;
	uint16_t numbers[NUMBERS];

	while (read(fd, numbers, sizeof(numbers)) > 0) {
		qsort(numbers, NUMBERS, sizeof(*numbers), compare);
		dprintf(fd, "median %d\n", numbers[NUMBERS / 2]);
	}
	return NULL;
}

static void *ask(void *connection)
{
	int fd = *(int *)connection;
	unsigned seed = 1;
	uint16_t numbers[NUMBERS];
	char reply[64];

	for (int request = 0; request < REQUESTS; request++) {
		for (int i = 0; i < NUMBERS; i++)
			numbers[i] = (uint16_t)rand_r(&seed);
		if (write(fd, numbers, sizeof(numbers)) < 0 || read(fd, reply, sizeof(reply)) <= 0)
			abort();
	}
	close(fd);
	return NULL;
}

int main(void)
{
	int sockets[CONNECTIONS][2];
	pthread_t servers[CONNECTIONS], clients[CONNECTIONS];

	for (int i = 0; i < CONNECTIONS; i++) {
		if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets[i]) ||
		    pthread_create(&servers[i], NULL, serve, &sockets[i][0]) ||
		    pthread_create(&clients[i], NULL, ask, &sockets[i][1]))
			return 1;
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		pthread_join(clients[i], NULL);
		pthread_join(servers[i], NULL);
	}
	return 0;
}
