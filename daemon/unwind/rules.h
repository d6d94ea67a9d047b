/* The call-frame rules of one file, read with libdw and cached for each address. */
#pragma once

#include "daemon/unwind/debug_frames.h"
#include "daemon/unwind/derive/reader.h"
#include "daemon/unwind/rule_budget.h"
#include "libop/elf/elf.h"

struct opd_rules;

/* @file and @image, which describes it, must outlive the result. */
struct opd_rules *opd_rules_new(const struct opd_arch *arch, struct op_elf *file,
				const struct op_image *image);
void opd_rules_free(struct opd_rules *rules);

/*
 * Has @reader look for a separate debug file as @search says, once an address is found to have no
 * rule. Both @reader and what @search points to must last while addresses are looked up.
 */
void opd_rules_use_debug_file(struct opd_rules *rules, struct opd_debug_reader *reader,
			      struct op_debug_search search);

/* Takes a reference to @budget, which then bounds the cache. Call it before the first look-up. */
void opd_rules_use_budget(struct opd_rules *rules, struct opd_rule_budget *budget);

/* Describes the code at the file offset @offset. The rule lives as long as @rules. */
struct opd_site opd_rules_find(struct opd_rules *rules, uint64_t offset, bool is_return);

/* Returns the file's code, or NULL if it cannot be decoded. Sets *@address to that of @offset. */
const struct opd_code *opd_rules_find_code(struct opd_rules *rules, uint64_t offset,
					   uint64_t *address);
