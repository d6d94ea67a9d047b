/* The code of the running kernel: its own text, modules, BPF programs and trampolines. */
#pragma once

#include "daemon/record.h"
#include "daemon/tasks/image.h"

struct opd_kernel;

/* The kernel's lists are read below the directory @root, usually "/", when first needed. */
struct opd_kernel *opd_kernel_new(const char *root);
void opd_kernel_free(struct opd_kernel *kernel);

/*
 * Adds a part of a kernel that ran earlier, for an import. @image lay from @start to @end, and its
 * offsets count from @base. The first call must give the kernel's own image. After it, nothing is
 * read from the running kernel.
 */
void opd_kernel_place(struct opd_kernel *kernel, struct opd_image *image, uint64_t base,
		      uint64_t start, uint64_t end);

/*
 * Has the lists read on a thread of their own from now on. While that is under way, locations can
 * be provisional: their image has a settler, and they must not be stored as they are.
 */
void opd_kernel_read_aside(struct opd_kernel *kernel);

/* Reads the lists now, or begins to, unless that has been done. */
void opd_kernel_prepare(struct opd_kernel *kernel, uint64_t time);

/* Applies an OPD_KERNEL_CODE record. */
void opd_kernel_apply(struct opd_kernel *kernel, const struct opd_record *record);

/*
 * Returns where the kernel address @address was at @time. An unknown one gets the kernel's own
 * image and the offset UINT64_MAX. The image lives until the next sweep.
 */
struct opd_location opd_kernel_locate(struct opd_kernel *kernel, uint64_t address, uint64_t time);

/*
 * Returns the final form of @frame, which was sampled at @time. If it is provisional, this waits
 * for the lists. The result is right if no sweep has come since the frame was located.
 */
struct opd_location opd_kernel_settle(struct opd_location frame, uint64_t time);

/* Has the kernel's own symbols kept in the open @directory, and not in memory. */
void opd_kernel_spool_in(struct opd_kernel *kernel, int directory);

/* Forgets code that was removed well before @time. */
void opd_kernel_sweep(struct opd_kernel *kernel, uint64_t time);
