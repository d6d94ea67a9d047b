/* The code of the running kernel: its own text, modules, BPF programs and trampolines. */
#pragma once

#include "daemon/record.h"
#include "daemon/tasks/image.h"

struct opd_kernel;

/* Reads proc/kallsyms and its kin below the directory @root, once they are needed. */
struct opd_kernel *opd_kernel_new(const char *root);
void opd_kernel_free(struct opd_kernel *kernel);

/*
 * Describes a kernel that ran earlier: the offsets of @image count from @base, and it lay from
 * @start to @end. The kernel's own image comes first. Nothing is read below the root after this.
 */
void opd_kernel_place(struct opd_kernel *kernel, struct opd_image *image, uint64_t base,
		      uint64_t start, uint64_t end);

/* Applies an OPD_KERNEL_CODE record. */
void opd_kernel_apply(struct opd_kernel *kernel, const struct opd_record *record);

/* Where the kernel address @address was at @time. The image lives until the next sweep. */
struct opd_location opd_kernel_locate(struct opd_kernel *kernel, uint64_t address, uint64_t time);

/* Forgets code that was removed well before @time. */
void opd_kernel_sweep(struct opd_kernel *kernel, uint64_t time);
