/*
 * The code objects that have been seen in one process. They are copied, since a sample is named a
 * while after it was taken, when its code may have been freed or its process may have ended.
 */
#pragma once

#include "daemon/language/cpython/layout.h"
#include "daemon/language/remote.h"

/* The budget for the codes of all processes together, and that of a frugal recorder. */
#define OPD_CPYTHON_CODE_BYTES (8U << 20)
#define OPD_CPYTHON_FRUGAL_CODE_BYTES (2U << 20)

struct opd_cpython_code {
	uint64_t address;
	uint32_t stamp; /* It tells this code from other code that has had its address. */
	uint32_t first_line;
	char *function, *file;
	bool is_glue; /* The interpreter made it for its own use, as it does around __init__. */
	uint64_t bytecode, bytecode_size;
	uint8_t *lines;
	size_t lines_size;
	uint64_t first_seen, last_seen; /* It was at its address at both times. */
	/* Lines that were looked up lately, since the table can be read only from its start. */
	struct {
		uint32_t offset_plus_one, line;
	} recent[8];
};

struct opd_cpython_codes;

/* @layout must outlive the result. @code_type is the address of PyCode_Type. */
struct opd_cpython_codes *opd_cpython_codes_new(const struct opd_cpython_layout *layout,
						uint64_t code_type, size_t budget);
void opd_cpython_codes_free(struct opd_cpython_codes *codes);

/* Returns the lock that the callers of the functions below hold, where they may run side by side.
 */
GMutex *opd_cpython_codes_lock(struct opd_cpython_codes *codes);

/*
 * Forgets all of @codes if the budget is spent and they take more than an equal share of it. Those
 * of an idle process go once half of it is spent. No other call invalidates a code.
 */
void opd_cpython_codes_trim(struct opd_cpython_codes *codes, bool is_idle);

/* Returns how many of a code object's first bytes its stamp is made from. They fit in a head. */
size_t opd_cpython_stamped_bytes(const struct opd_cpython_layout *layout);
uint32_t opd_cpython_stamp_of(const struct opd_cpython_layout *layout,
			      const struct opd_cpython_head *head);

/*
 * Returns the code that had @address and @stamp at @time. If it is new it is read from @memory, and
 * the result is NULL unless it is still there.
 */
const struct opd_cpython_code *opd_cpython_codes_get(struct opd_cpython_codes *codes,
						     struct opd_remote *memory, uint64_t address,
						     uint32_t stamp, uint64_t time);

/*
 * Returns the known code whose instructions @pointer pointed into at @time, or NULL. In 3.10, where
 * equal functions share their instructions, @pointer has to be to the code object instead.
 */
const struct opd_cpython_code *opd_cpython_codes_find(struct opd_cpython_codes *codes,
						      struct opd_remote *memory, uint64_t pointer,
						      uint64_t time);

/* Looks in @memory for a code object that @pointer points into, and learns it.
 */
void opd_cpython_codes_search(struct opd_cpython_codes *codes, struct opd_remote *memory,
			      uint64_t pointer);

/* Returns how far @pointer is into the instructions of @code or a known copy, or UINT64_MAX. */
uint64_t opd_cpython_codes_offset_of(const struct opd_cpython_codes *codes,
				     const struct opd_cpython_code *code, uint64_t pointer);

/* Returns the line at @offset in the instructions of @code, or 0. */
uint32_t opd_cpython_codes_line(struct opd_cpython_codes *codes,
				const struct opd_cpython_code *code, uint64_t offset);

/* Returns how far @frame has got in the instructions of its @code, or UINT64_MAX. */
uint64_t opd_cpython_codes_offset(struct opd_cpython_codes *codes, struct opd_remote *memory,
				  const struct opd_cpython_code *code,
				  const struct opd_cpython_raw_frame *frame);
