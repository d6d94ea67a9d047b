/* SPDX-License-Identifier: MIT */
/*
 * These are the functions of C and C++, and those of jemalloc, tcmalloc and mimalloc. mimalloc's
 * mi_heap_*() are left out, since mi_heap_destroy() frees their blocks without naming them. A
 * program that asks for such a heap gets a warning.
 */

#include "daemon/runtime/functions.h"

#include <stddef.h>

#define NAMES(...)                                                                                 \
	.names = (const char *const[])                                                             \
	{                                                                                          \
		__VA_ARGS__, NULL                                                                  \
	}
/* The forms of operator new or delete that begin with @prefix. */
#define FORMS(prefix)                                                                              \
	prefix, prefix "RKSt9nothrow_t", prefix "St11align_val_t",                                 \
		prefix "St11align_val_tRKSt9nothrow_t"
#define TC_FORMS(prefix) prefix, prefix "_nothrow", prefix "_aligned", prefix "_aligned_nothrow"
#define MI_FORMS(prefix) prefix, prefix "_aligned", prefix "_aligned_at"

const struct opr_functions opr_functions[] = {
	{ .shape = { .action = OPR_FREES },
	  .is_for_libc = true,
	  NAMES("free", "cfree", "__libc_free", "__libc_cfree", "free_sized",
		"free_aligned_sized") },
	{ .shape = { .action = OPR_FREES },
	  NAMES(FORMS("_ZdlPv"), FORMS("_ZdaPv"), "_ZdlPvm", "_ZdaPvm", "_ZdlPvmSt11align_val_t",
		"_ZdaPvmSt11align_val_t", "dallocx", "sdallocx", "tc_free", "tc_cfree",
		"tc_free_sized", TC_FORMS("tc_delete"), TC_FORMS("tc_deletearray"),
		"tc_delete_sized", "tc_deletearray_sized", "tc_delete_sized_aligned",
		"tc_deletearray_sized_aligned", "mi_free", "mi_cfree", "mi_free_size",
		"mi_free_aligned", "mi_free_size_aligned", "vfree") },
	{ .shape = { .action = OPR_ALLOCATES },
	  .is_for_libc = true,
	  NAMES("malloc", "valloc", "pvalloc", "__libc_malloc", "__libc_valloc",
		"__libc_pvalloc") },
	{ .shape = { .action = OPR_ALLOCATES },
	  NAMES(FORMS("_Znwm"), FORMS("_Znam"), "mallocx", "tc_malloc", "tc_valloc", "tc_pvalloc",
		"tc_malloc_skip_new_handler", TC_FORMS("tc_new"), TC_FORMS("tc_newarray"),
		MI_FORMS("mi_malloc"), MI_FORMS("mi_zalloc"), "mi_malloc_small", "mi_zalloc_small",
		"mi_valloc", "mi_pvalloc", TC_FORMS("mi_new")) },
	{ .shape = { .action = OPR_ALLOCATES, .has_count = true },
	  .is_for_libc = true,
	  NAMES("calloc", "__libc_calloc", "tc_calloc", MI_FORMS("mi_calloc"), "mi_mallocn",
		"mi_new_n") },
	{ .shape = { .action = OPR_ALLOCATES, .size = 1 },
	  .is_for_libc = true,
	  NAMES("memalign", "aligned_alloc", "__libc_memalign", "tc_memalign", "mi_memalign",
		"mi_aligned_alloc") },
	{ .shape = { .action = OPR_ALLOCATES, .size = 2, .is_indirect = true },
	  .is_for_libc = true,
	  NAMES("posix_memalign", "__posix_memalign", "tc_posix_memalign", "mi_posix_memalign") },
	{ .shape = { .action = OPR_RESIZES, .size = 1 },
	  .is_for_libc = true,
	  NAMES("realloc", "__libc_realloc", "rallocx", "tc_realloc", MI_FORMS("mi_realloc"),
		MI_FORMS("mi_rezalloc"), "mi_new_realloc", "mi_expand") },
	{ .shape = { .action = OPR_RESIZES, .size = 1, .has_count = true },
	  NAMES("reallocarray", "mi_reallocarray", "mi_reallocn", "mi_recalloc",
		"mi_recalloc_aligned", "mi_recalloc_aligned_at", "mi_aligned_recalloc",
		"mi_aligned_offset_recalloc", "mi_new_reallocn") },
	{ .shape = { .action = OPR_RESIZES, .size = 1, .has_count = true, .is_indirect = true },
	  NAMES("reallocarr", "mi_reallocarr") },
	{ .shape = { .action = OPR_RESIZES_OR_FREES, .size = 1 },
	  NAMES("reallocf", "mi_reallocf") },
	{ .shape = { .action = OPR_RESIZES_IN_PLACE, .size = 1 }, NAMES("xallocx") },
	{ .shape = { .action = OPR_COPIES_STRING },
	  NAMES("strdup", "strndup", "mi_strdup", "mi_strndup") },
	{ .shape = { .action = OPR_EVADES },
	  NAMES("mi_heap_new", "mi_heap_new_ex", "mi_heap_new_in_arena", "mi_heap_get_default",
		"mi_heap_get_backing", "mi_realpath", "mi_wcsdup", "mi_mbsdup", "mi_dupenv_s") },
	{ .shape = { .action = OPR_MAPS }, .is_for_libc = true, NAMES("mmap", "mmap64") },
	{ .shape = { .action = OPR_UNMAPS }, .is_for_libc = true, NAMES("munmap") },
	{ .shape = { .action = OPR_REMAPS }, .is_for_libc = true, NAMES("mremap") },
	{ .shape = { .action = OPR_PROTECTS },
	  .is_for_libc = true,
	  NAMES("mprotect", "pkey_mprotect") },
	{ .names = NULL },
};

const char *const opr_signs_of_allocators[] = { "mallocx", "tc_malloc", "mi_malloc", NULL };
