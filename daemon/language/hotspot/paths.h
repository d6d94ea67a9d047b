/* Follows HotSpot's generated instructions, and works out what they will do to the stack. */
#pragma once

#include "daemon/language/hotspot/blobs.h"
#include "daemon/unwind/derive/instruction.h"
#include "daemon/unwind/machine.h"

#define OPD_JVM_MOST_EFFECTS 160
#define OPD_JVM_MOST_BRANCHES 64
#define OPD_JVM_CODE_WINDOW 512

/* Why a trail ends. */
enum opd_jvm_end {
	OPD_JVM_GOES_ON,
	OPD_JVM_RETURNS,
	OPD_JVM_JUMPS_OUT, /* To another blob. */
	OPD_JVM_JUMPS,	   /* To a computed address. */
	OPD_JVM_UNREAD,	   /* The code cannot be read. */
	OPD_JVM_LOST,	   /* At a trap, or in an endless loop. */
};

/* One way through the code of a blob. */
struct opd_jvm_trail {
	struct opd_jvm *jvm;
	const struct opd_jvm_blob *blob;
	uint64_t address; /* That of the next instruction. */
	/* It takes a forward branch the first time, and not only the second. */
	bool takes_branches;

	struct opd_instruction last;
	enum opd_jvm_end end;
	uint8_t target; /* The register that @last returns or jumps to, or OPD_NO_REGISTER. */

	size_t length, branch_count;
	uint64_t branches[OPD_JVM_MOST_BRANCHES];
	uint64_t window_start;
	size_t window_size;
	uint8_t window[OPD_JVM_CODE_WINDOW];
};

/* Passes one instruction, and any call that it makes. Returns false once the trail has ended. */
bool opd_jvm_advance(struct opd_jvm_trail *trail);

/* Whether the instruction before @address is a call. */
bool opd_jvm_follows_call(struct opd_jvm *jvm, uint64_t address);

/* What the instructions of a trail do. */
struct opd_jvm_path {
	uint8_t end, target; /* As in the trail. It goes on if the path was long enough. */
	bool moves_stack, has_call;
	bool pushes_frame; /* It sets the frame pointer from the stack pointer. */
	bool pops_frame;   /* It loads the frame pointer. */
	uint16_t quiet;	   /* The instructions at its end that leave the stack pointer alone. */
	uint8_t count;
	struct opd_effect *effects;
};

static inline bool opd_jvm_has_left(const struct opd_jvm_path *path)
{
	return path->end == OPD_JVM_RETURNS || path->end == OPD_JVM_JUMPS_OUT ||
	       path->end == OPD_JVM_JUMPS;
}

/* Adds the last instruction of @trail. Returns false if @path has no room for another. */
bool opd_jvm_extend_path(struct opd_jvm_path *path, const struct opd_jvm_trail *trail);

/* A thread as it will be at the end of a path. */
struct opd_jvm_future {
	struct opd_registers registers;
	const struct opd_memory *stack;
	size_t store_count;
	struct opd_jvm_store {
		uint64_t address, value;
		bool is_known;
	} stores[OPD_JVM_MOST_EFFECTS];
	bool has_left_copy; /* A word above the end of the copy was asked for. */
};

void opd_jvm_run_path(struct opd_jvm_future *future, const struct opd_arch *arch,
		      const struct opd_jvm_path *path);

/* Returns false, with *@value unchanged, if the word at @address is not known. */
bool opd_jvm_future_word(struct opd_jvm_future *future, uint64_t address, uint64_t *value);
