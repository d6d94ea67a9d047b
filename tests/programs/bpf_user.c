/*
 * Without arguments, copies a large value out of a BPF map for 500 ms. With them, runs that command
 * while a program for tracepoints is loaded, and attached to none.
 */
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

static int bpf(enum bpf_cmd command, const union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

int main(int argc, char **argv)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	static char value[1 << 16];
	static uint32_t key;
	static union bpf_attr program, map, lookup;

	if (argc > 1) {
		program.prog_type = BPF_PROG_TYPE_TRACEPOINT;
		program.insn_cnt = 2;
		program.insns = (uintptr_t)code;
		program.license = (uintptr_t) "";
		/* The copy stays open in the command. */
		if (dup(bpf(BPF_PROG_LOAD, &program)) < 0)
			return 77;
		return execvp(argv[1], argv + 1);
	}
	map.map_type = BPF_MAP_TYPE_ARRAY;
	map.key_size = sizeof(key);
	map.value_size = sizeof(value);
	map.max_entries = 1;
	lookup.map_fd = (uint32_t)bpf(BPF_MAP_CREATE, &map);
	lookup.key = (uintptr_t)&key;
	lookup.value = (uintptr_t)value;
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 500000) {
		if (bpf(BPF_MAP_LOOKUP_ELEM, &lookup))
			return 1;
	}
	return 0;
}
