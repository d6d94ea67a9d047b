/* SPDX-License-Identifier: MIT */
/* What both BPF programs need: bounds that the verifier can see, and the numbers of a task. */
#pragma once

#include <stdint.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define DEEPEST_NAMESPACE 8

/* The kernel's structures, as far as they are used. libbpf finds the true offsets. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};
#pragma clang attribute pop

/* What a step of bpf_loop() returns. */
enum step {
	GO_ON,
	STOP
};

/* Returns @value, or @most if that is less, in a way that the compiler cannot hide. */
static __always_inline uint64_t at_most(uint64_t value, uint64_t most)
{
	barrier_var(value);
	if (value > most)
		value = most;
	barrier_var(value);
	return value;
}

/* Returns the number of @pid in the pid namespace at @level. It may only be probed. */
static __always_inline struct upid *number_at(struct pid *pid, uint32_t level)
{
	return (struct upid *)((char *)pid +
			       __builtin_preserve_field_info(((struct pid *)0)->numbers,
							     BPF_FIELD_BYTE_OFFSET) +
			       level * bpf_core_type_size(struct upid));
}
