/* Loads a small BPF program of its own and runs it for a while. Exits 77 if it may not. */
#include <linux/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

#define LENGTH 2000

static long bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return syscall(SYS_bpf, command, attr, sizeof(*attr));
}

int main(void)
{
	static struct bpf_insn code[LENGTH];
	static union bpf_attr load, run;
	static char packet[64];

	code[0] = (struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_1 };
	for (int i = 1; i < LENGTH - 1; i++)
		code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_X, BPF_REG_0, BPF_REG_0 };
	code[LENGTH - 1] = (struct bpf_insn){ BPF_JMP | BPF_EXIT };
	load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	load.insn_cnt = LENGTH;
	load.insns = (__u64)(size_t)code;
	load.license = (__u64)(size_t) "GPL";
	memcpy(load.prog_name, "planted", sizeof("planted"));

	long program = bpf(BPF_PROG_LOAD, &load);

	if (program < 0)
		return 77;
	puts("ready");
	fflush(stdout);
	getchar();
	run.test.prog_fd = (__u32)program;
	run.test.data_in = (__u64)(size_t)packet;
	run.test.data_size_in = sizeof(packet);
	run.test.repeat = 1000;
	while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 500000) {
		if (bpf(BPF_PROG_TEST_RUN, &run))
			return 77;
	}
	return 0;
}
