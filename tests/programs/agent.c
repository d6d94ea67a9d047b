/*
 * Tells libopagent of the code at one address: "first" for 600 ms, "second" for 300 ms, and then
 * none for 100 ms. With "fork" a child does that, after its parent has opened the agent.
 */
#include <assert.h>
#include <errno.h>
#include <opagent.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define SIZE 128

KEEP __attribute__((aligned(SIZE))) static void pattern(void)
{
	BURN(500000);
}

static void run(char *code, long until_ms)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < until_ms * 1000)
		((void (*)(void))(void *)code)();
	/* The recorder gives an address one name for 100 ms. */
	usleep(110000);
}

int main(int argc, char **argv)
{
	op_agent_t agent = op_open_agent();
	int status;

	assert(agent && op_major_version() == 1 && op_minor_version() == 0);
	assert(op_write_native_code(NULL, "bad", 0x1000, NULL, SIZE) == -1 && errno == EINVAL);
	assert(op_write_native_code(agent, NULL, 0x1000, NULL, SIZE) == -1 && errno == EINVAL);
	assert(op_write_native_code(agent, "huge", 0x1000, NULL, 1 << 30) == -1 && errno == EFBIG);
	if (argc > 1 && !strcmp(argv[1], "fork") && fork())
		return wait(&status) < 0 || status;

	char *start = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* A jitdump's reader could take lines that begin here for those of V8, which are shifted.
	 */
	char *code = start + 0x40;
	uint64_t vma = (uintptr_t)start;
	struct debug_line_info lines[] = { { vma + 0x40, 11, "/made/up.js" },
					   { vma + 0x70, 99, "/made/up.js" } };

	memcpy(code, (void *)pattern, SIZE);
	__builtin___clear_cache(code, code + SIZE);

	assert(!op_write_native_code(agent, "first", vma, start, SIZE));
	assert(!op_write_native_code(agent, "unreadable", 0x1000, NULL, SIZE));
	assert(!op_write_debug_line_info(agent, start, 2, lines));
	run(code, 600);
	assert(!op_write_native_code(op_open_agent(), "second", vma, NULL, SIZE));
	lines->lineno = 22;
	assert(!op_write_debug_line_info(agent, NULL, 2, lines));
	run(code, 900);
	assert(!op_unload_native_code(agent, vma));
	run(code, 1000);
	return op_close_agent(agent);
}
