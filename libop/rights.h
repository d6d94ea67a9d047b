/* The rights that recording needs: why a process lacks one, and what grants it. */
#pragma once

#include "libop/store/schema.h"

/* A remedy ends in these words if the same command would succeed under sudo. */
#define OP_USE_SUDO "use sudo"

enum op_right {
	OP_RIGHT_EVENTS,	/* To watch the user code of one's own processes. */
	OP_RIGHT_KERNEL,	/* To watch their time in the kernel too. */
	OP_RIGHT_CPUS,		/* To watch whole CPUs. */
	OP_RIGHT_ALL_EVENTS,	/* To open the few events that need more than that. */
	OP_RIGHT_KERNEL_NAMES,	/* To see the addresses in /proc/kallsyms. */
	OP_RIGHT_CHILD_MEMORY,	/* To read the memory of a descendant. */
	OP_RIGHT_MEMORY,	/* To read the memory of one's other processes. */
	OP_RIGHT_OTHER_USERS,	/* To watch the processes of other users. */
	OP_RIGHT_CLOSED_FILES,	/* To read a file whatever its mode. */
	OP_RIGHT_LOCKED_MEMORY, /* To map rings of any size. */
};

/* Returns the enum op_standing bits that this process had when it first asked. */
uint64_t op_own_standing(void);

/* Whether the kernel's settings and our capabilities account for a denial of @right. */
bool op_lacks_right(enum op_right right);

/* Returns "CAUSE; REMEDY" for a denial of @right that this process has just met. */
char *op_explain_denial(enum op_right right);

/* Returns that for the memory of @pid, which needs @right, or NULL if the memory can be read. */
char *op_explain_unreadable_memory(uint32_t pid, enum op_right right);

/* Returns how a process of @standing, which may have run elsewhere, could have had @right. */
char *op_remedy(enum op_right right, uint64_t standing);

/* Returns the capability that grants @right on this machine, without its "CAP_". */
const char *op_capability_for(enum op_right right);

/* Returns the command with which a process of @standing makes the sysctl @assignments. */
char *op_sysctl_command(const char *assignments, uint64_t standing);

/* Returns what would have kept the recorder of @header from losing records other than samples. */
const char *op_advice_on_lost_records(const struct op_header *header);
