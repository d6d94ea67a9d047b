// Uses every form of new and delete, and the functions of whichever allocator it is linked with.
// Each function allocates a number of bytes of its own, and frees them unless its name says "keep".
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#define FUNCTION extern "C" __attribute__((noipa)) void
#define WEAK extern "C" __attribute__((weak))

WEAK void *mallocx(size_t, int);
WEAK void *rallocx(void *, size_t, int);
WEAK size_t xallocx(void *, size_t, size_t, int);
WEAK void dallocx(void *, int);
WEAK void sdallocx(void *, size_t, int);
WEAK void *tc_malloc(size_t);
WEAK void *tc_calloc(size_t, size_t);
WEAK void *tc_realloc(void *, size_t);
WEAK void *tc_newarray(size_t);
WEAK void tc_free_sized(void *, size_t);
WEAK void tc_deletearray(void *);
WEAK void *mi_zalloc(size_t);
WEAK void *mi_malloc_aligned(size_t, size_t);
WEAK void *mi_reallocn(void *, size_t, size_t);
WEAK char *mi_strdup(const char *);
WEAK void mi_free(void *);
WEAK void mi_free_size(void *, size_t);

static void *volatile block;
static const std::align_val_t wide{ 128 };

FUNCTION forms()
{
	operator delete(block = operator new(128));
	operator delete[](block = operator new[](128));
	operator delete(block = operator new(128), 128);
	operator delete[](block = operator new[](128), 128);
	operator delete(block = operator new(128, std::nothrow), std::nothrow);
	operator delete[](block = operator new[](128, std::nothrow), std::nothrow);
	operator delete(block = operator new(128, wide), wide);
	operator delete[](block = operator new[](128, wide), wide);
	operator delete(block = operator new(128, wide), 128, wide);
	operator delete[](block = operator new[](128, wide), 128, wide);
	operator delete(block = operator new(128, wide, std::nothrow), wide, std::nothrow);
	operator delete[](block = operator new[](128, wide, std::nothrow), wide, std::nothrow);
}

FUNCTION plain()
{
	block = calloc(10, 10);
	free(block = realloc(block, 200));
	free(block = aligned_alloc(64, 640));
}

FUNCTION keep()
{
	block = new char[777];
}

// 1,000 bytes in 4 blocks, with any of the three.
FUNCTION own()
{
	if (mallocx) {
		sdallocx(block = mallocx(100, 0), 100, 0);
		block = rallocx(mallocx(290, 0), 300, 0);
		xallocx(block, 310, 0, 0);
		dallocx(block, 0);
	} else if (tc_malloc) {
		tc_free_sized(block = tc_malloc(100), 100);
		free(block = tc_realloc(tc_calloc(20, 10), 300));
		tc_deletearray(block = tc_newarray(400));
	} else if (mi_free) {
		mi_free_size(block = mi_zalloc(100), 100);
		mi_free(block = mi_reallocn(mi_malloc_aligned(196, 64), 70, 10));
		mi_free(block = mi_strdup("abc"));
	}
}

// An allocator may end the program instead of throwing, so this runs only when asked for.
FUNCTION too_much()
{
	try {
		block = operator new((size_t)1 << 62);
	} catch (const std::bad_alloc &) {
		puts("refused");
	}
}

struct early {
	__attribute__((noipa)) early()
	{
		operator delete(block = operator new(555));
	}
} early;

int main(int argc, char **)
{
	if (argc > 1)
		too_much();
	forms();
	plain();
	keep();
	own();
	printf("%d %d %d\n", !!mallocx, !!tc_malloc, !!mi_free);
}
