/* Allocates known amounts, in every way there is. */

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static void *volatile kept;

static void use(void *block)
{
	kept = block;
	free(kept);
}

struct alignas(128) Wide {
	char bytes[256];
};

extern "C" {
KEEP void churn(long count, size_t size)
{
	for (long i = 0; i < count; i++)
		use(malloc(size));
}

KEEP void leak()
{
	for (int i = 0; i < 7; i++)
		kept = malloc(1000 + 100 * i);
}

KEEP void tower()
{
	void *blocks[10];

	for (void *&block : blocks)
		kept = block = malloc(1000000);
	usleep(50000);
	for (void *block : blocks)
		free(block);
}

KEEP void family()
{
	void *block = nullptr;

	use(calloc(10, 10));
	use(memalign(64, 200));
	use(aligned_alloc(64, 320));
	use(valloc(400));
	if (!posix_memalign(&block, 64, 500))
		use(realloc(kept = block, 600));
	use(malloc(0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
	use(malloc(SIZE_MAX / 2));
	AFTERWARDS();
}

KEEP void objects()
{
	kept = new long;
	delete static_cast<long *>(kept);
	kept = new (std::nothrow) char[1000];
	delete[] static_cast<char *>(kept);
	kept = new Wide;
	delete static_cast<Wide *>(kept);
}

KEEP void *producer(void *)
{
	void *volatile block = malloc(10);

	for (int i = 1; i < 1000; i++) {
		free(block);
		block = malloc(10);
	}
	return block;
}

KEEP void in_child()
{
	kept = malloc(4321);
}

KEEP void after_exec()
{
	use(malloc(8765));
	AFTERWARDS();
}

KEEP void small_blocks(long count)
{
	for (long i = 0; i < count; i++)
		use(malloc(40));
}

KEEP void large_blocks(long count)
{
	for (long i = 0; i < count; i++)
		use(malloc(100000));
}
}

static void everything(char *self)
{
	pthread_t threads[4];
	void *handed;

	churn(5000, 24);
	tower();
	leak();
	family();
	objects();
	for (pthread_t &thread : threads)
		pthread_create(&thread, nullptr, producer, nullptr);
	for (pthread_t thread : threads) {
		pthread_join(thread, &handed);
		free(handed);
	}
	if (!fork()) {
		in_child();
		execl(self, self, "exec", nullptr);
	}
	wait(nullptr);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long amount = argc > 2 ? strtol(argv[2], nullptr, 10) : 0;

	if (!strcmp(mode, "exec")) {
		after_exec();
	} else if (!strcmp(mode, "mix")) {
		small_blocks(2500 * amount);
		large_blocks(3 * amount);
	} else if (!strcmp(mode, "churn")) {
		churn(amount, 24);
	} else if (!strcmp(mode, "crash")) {
		leak();
		abort();
	} else {
		everything(argv[0]);
	}
	return 0;
}
