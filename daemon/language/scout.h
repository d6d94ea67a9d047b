/* Recognises the files of virtual machines, ahead of the collector where their names suggest one.
 */
#pragma once

#include "daemon/language/language.h"

/* What a module has made of a file. It never changes, so any thread may use it. */
struct opd_vm_file {
	const struct opd_language_ops *ops; /* NULL if no module knows the file. */
	void *build;
	struct stat status;
	struct op_load_segment segments[OP_MOST_SEGMENTS];
	size_t segment_count;
};

/* Asks the NULL-terminated @modules about the open file of @image. */
struct opd_vm_file *opd_vm_file_new(const struct opd_language_ops *const *modules,
				    const struct opd_image *image);
struct opd_vm_file *opd_vm_file_ref(struct opd_vm_file *file);
void opd_vm_file_unref(void *file);

/* Whether two files that were found for one mapping are the same. */
bool opd_vm_files_agree(const struct opd_vm_file *a, const struct opd_vm_file *b);

/* Finds what turns an ELF address of @file into an address in memory, where it is @mapped. */
bool opd_vm_file_bias(const struct opd_vm_file *file, const struct opd_mapped *mapped,
		      uint64_t *bias);

struct opd_scout;

/* Is told that the OPD_MAPPING @record maps a virtual machine's @file. */
typedef void opd_scout_handler(void *data, const struct opd_record *record,
			       struct opd_vm_file *file);

struct opd_scout *opd_scout_new(const struct opd_language_ops *const *modules,
				opd_scout_handler *handler, void *data);
void opd_scout_free(struct opd_scout *scout);

/*
 * Looks at the OPD_MAPPING @record, and never waits for a file. The handler is called at once for
 * a file that was seen before, and otherwise on the scout's own thread. Any thread may call this.
 */
void opd_scout_see(struct opd_scout *scout, const struct opd_record *record);

/* Forgets all files, since one has proved to be out of date. */
void opd_scout_forget(struct opd_scout *scout);
