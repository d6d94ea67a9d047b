/*
 * Generates "first" and runs it for 900 ms, then puts "second" at the same address for 600 ms.
 * The argument is how it tells of them: "dump", or "map", which it writes as it exits and, with a
 * second argument, gives to another user.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define SIZE 64

KEEP __attribute__((aligned(SIZE))) static void pattern(void)
{
	BURN(500000);
}

static void put(FILE *file, uint64_t value, size_t size)
{
	fwrite(&value, size, 1, file);
}

static void put_head(FILE *file, uint32_t type, size_t size)
{
	put(file, type, 4);
	put(file, 16 + size, 4);
	put(file, (uint64_t)microseconds(CLOCK_MONOTONIC) * 1000, 8);
}

static void put_load(FILE *file, const char *code, const char *name, uint32_t line)
{
	put_head(file, 2, 32 + sizeof("/made/up.js"));
	put(file, (uintptr_t)code, 8);
	put(file, 1, 8);
	put(file, (uintptr_t)code, 8);
	put(file, line, 8);
	fwrite("/made/up.js", sizeof("/made/up.js"), 1, file);
	put_head(file, 0, 40 + strlen(name) + 1 + SIZE);
	put(file, 0, 8);
	put(file, (uintptr_t)code, 8);
	put(file, (uintptr_t)code, 8);
	put(file, SIZE, 8);
	put(file, line, 8);
	fwrite(name, strlen(name) + 1, 1, file);
	fwrite(code, SIZE, 1, file);
}

static void run(char *code, long until_ms)
{
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < until_ms * 1000)
		((void (*)(void))(void *)code)();
}

int main(int argc, char **argv)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int is_dump = argc > 1 && !strcmp(argv[1], "dump");
	char path[64];

	memcpy(code, (void *)pattern, SIZE);
	__builtin___clear_cache(code, code + SIZE);
	snprintf(path, sizeof(path), is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	puts(path);
	fflush(stdout);
	if (!is_dump) {
		run(code, 500);

		FILE *map = fopen(path, "w");

		fprintf(map, "%p 40 first\r\n\nnot a line\n  %lX  0x40  second one ", (void *)code,
			(unsigned long)code);
		return fclose(map) || (argc > 2 && chown(path, 1, 1));
	}

	/* Nothing is flushed before the exit, as in a runtime with a large buffer. */
	FILE *dump = fopen(path, "w+");
	const uint32_t header[10] = { 0x4a695444, 1, 40 };

	fwrite(header, sizeof(header), 1, dump);
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		return 1;
	put_load(dump, code, "first", 11);
	run(code, 900);
	usleep(200000);
	put_load(dump, code, "second", 22);
	run(code, 1500);
	return fclose(dump);
}
