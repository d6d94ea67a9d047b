/* Maps memory itself in every way. The comments give what each function maps, and what stays. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#define FUNCTION __attribute__((noinline)) static
#define M ((size_t)1 << 20)
#define USABLE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *volatile place;

/* 8 M, of which 5 stay. */
FUNCTION void arena(void)
{
	place = mmap(NULL, 8 * M, USABLE, ANONYMOUS, -1, 0);
	munmap(place + 2 * M, 2 * M);
	munmap(place + 1, M);
	if (mremap(place, 2 * M, 7 * M, 0) != MAP_FAILED)
		abort();
	place = mmap(place + 7 * M, M, PROT_READ, MAP_PRIVATE | MAP_FIXED,
		     open("/proc/self/exe", O_RDONLY), 0);
}

/* Nothing, since it moves a file. */
FUNCTION void move_file(void)
{
	place = mremap(place, M, 2 * M, MREMAP_MAYMOVE);
}

/* 3 M, of which nothing stays. */
FUNCTION void begin_buffer(void)
{
	place = mmap(NULL, 3 * M, USABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

/* 6 M, which stay. */
FUNCTION void grow_buffer(void)
{
	place = mremap(place, 3 * M, 6 * M, MREMAP_MAYMOVE);
}

/* Nothing. */
FUNCTION void reserve(void)
{
	place = mmap(NULL, 1024 * M, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* 7 M, of which 6 stay. */
FUNCTION void commit(void)
{
	mprotect(place, 4 * M, USABLE);
	mprotect(place, 5 * M, PROT_READ);
	mprotect(place, M, PROT_NONE);
	place = mmap(place + 100 * M, 2 * M, USABLE, ANONYMOUS | MAP_FIXED, -1, 0);
}

/* Nothing: what the allocator maps for this is its own. */
FUNCTION void large_block(void)
{
	place = malloc(100 * M);
}

int main(void)
{
	arena();
	move_file();
	begin_buffer();
	grow_buffer();
	reserve();
	commit();
	large_block();
	return 0;
}
