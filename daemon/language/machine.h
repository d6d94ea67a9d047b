/* One virtual machine in one process, with the locks that its module's operations run under. */
#pragma once

#include <stdatomic.h>

#include "daemon/language/memory.h"
#include "daemon/language/scout.h"
#include "daemon/language/scripts.h"
#include "daemon/tasks/tasks.h"

/* A lock, and the way into the process's memory for the operations that run under it. */
struct opd_machine_lane {
	GMutex lock;
	struct opd_vm_memory memory;
};

struct opd_machine {
	struct opd_vm vm;
	struct opd_vm_file *file;
	uint64_t since;			 /* The time of the mapping or the fork that brought it. */
	atomic_uint_least64_t exec_time; /* When it left for another program, or 0. */
	atomic_uint references;		 /* The table's, and one for each capture under way. */
	bool is_readable;		 /* It had no problem when it was attached. */

	/* These are the collector's, and are set once it has the machine. */
	struct opd_process *process;
	struct opd_scripts *all_scripts;
	struct opd_script_user scripts;
	uint32_t sampled_tid; /* That of the last sample, or 0 if there has been none. */
	uint64_t last_used;   /* When it was attached or sampled, on the clock of records. */

	/* The second is for a module that captures apart. Who takes both takes them in this order.
	 */
	struct opd_machine_lane main, apart;
	bool is_detached; /* It is set under both locks. */
};

static inline struct opd_machine *opd_machine_of(struct opd_vm *vm)
{
	return (struct opd_machine *)vm;
}

/* Attaches the module of @given's file. @given also has the pid, bias and options of its vm. */
struct opd_machine *opd_machine_attach(struct opd_machine given);

/* Detaches the module, and gives up the first reference. Captures may still be under way. */
void opd_machine_finish(struct opd_machine *machine);
void opd_machine_unref(struct opd_machine *machine);

/* Takes the capturer away, since a newer machine has the pid. */
void opd_machine_displace(struct opd_machine *machine);

/* Shrinks its caches. Returns whether it still needs a prompt reader. */
bool opd_machine_sweep(struct opd_machine *machine, bool is_idle);

/* Fills the empty @capture for the sample of @record. Returns the machine's haste_ns, or 0. */
uint64_t opd_machine_capture(struct opd_machine *machine, const struct opd_record *record,
			     GByteArray *capture);

/* Whether only a reader on the sample's own CPU can meet @haste_ns. */
static inline bool opd_needs_prompt_reader(uint64_t haste_ns)
{
	return haste_ns && haste_ns < OP_MILLISECOND;
}

/* Readies @vm for the sample @record. If it cannot give frames, returns a marker that says why. */
struct opd_image *opd_vm_begin_sample(struct opd_vm *vm, const struct opd_record *record);

/* These two call the module. */
bool opd_vm_step(struct opd_vm *vm, const struct opd_record *record, struct opd_walker *walker,
		 enum opd_walk_ending *ending);
void opd_vm_give_frames(struct opd_vm *vm, const struct opd_script_sample *sample,
			struct opd_script_sink *sink);

/* Returns the image and offset for @frame. It is valid until the next sweep. */
struct opd_location opd_vm_locate(struct opd_vm *vm, const struct opd_script_frame *frame);
