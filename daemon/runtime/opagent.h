/* SPDX-License-Identifier: MIT */
/*
 * Lets a runtime name the code that it generates, with OProfile's interface. Link with -lopagent.
 *
 * Any thread may call these functions. Those that return an int give 0, or -1 with errno set.
 */
#ifndef OPAGENT_H
#define OPAGENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void *op_agent_t;

/* The code from the address @vma up to that of the next entry comes from this line. */
struct debug_line_info {
	unsigned long vma;
	unsigned int lineno;
	const char *filename;
};

/* Returns the handle for the other functions, or NULL with errno set. */
op_agent_t op_open_agent(void);
int op_close_agent(op_agent_t agent);

/*
 * Names the @size bytes of code at the address @vma, from now on. @code has those bytes, and may be
 * NULL.
 */
int op_write_native_code(op_agent_t agent, const char *name, uint64_t vma, const void *code,
			 unsigned int size);

/* Gives @count lines to the code that was named with @code. */
int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines);

/* Ends the name of the code at @vma. */
int op_unload_native_code(op_agent_t agent, uint64_t vma);

/* The version of this interface, which is 1.0. */
int op_major_version(void);
int op_minor_version(void);

#ifdef __cplusplus
}
#endif

#endif
