/* What a sample file holds. Every number here is part of the format: see doc/format.md. */
#pragma once

#include "libop/base.h"

#define OP_FORMAT_VERSION 1
#define OP_BUCKET_NS (100 * OP_MILLISECOND)
#define OP_MOST_COLUMNS 16
#define OP_MOST_SEGMENTS 16 /* The most load segments that are stored for an image. */
#define OP_MOST_IDS (1U << 24)

enum op_aggregation {
	OP_AGGREGATE_SUM,
	OP_AGGREGATE_LEAST,
	OP_AGGREGATE_GREATEST,
};

/* A number that is stored in every row. */
struct op_column {
	const char *name;
	const char *unit;     /* One of OP_UNIT_*. */
	uint64_t aggregation; /* enum op_aggregation */
	uint64_t period;      /* Of imported amounts: what one sample adds, or 0 if unknown. */
};

#define OP_COLUMN_SAMPLES "samples"
#define OP_COLUMN_WEIGHT "weight"
#define OP_COLUMN_TIMED_WEIGHT "timed-weight" /* The cycles of a row whose time was measured. */
#define OP_COLUMN_TIME "time"
#define OP_UNIT_COUNT "count"
#define OP_UNIT_NANOSECONDS "nanoseconds"
#define OP_UNIT_EVENTS "events"
#define OP_UNIT_MICROSECONDS "microseconds"
#define OP_UNIT_BYTES "bytes"
#define OP_UNIT_MILLIONTHS "millionths" /* Of a count that has fractions. */
#define OP_MILLIONTHS 1000000

/* The sort of recording. libop/store/kinds/ describes each kind. */
enum op_kind {
	OP_KIND_SAMPLES,
	OP_KIND_WALL,
	OP_KIND_HEAP,
	OP_KIND_TRACE,
	OP_KIND_AMOUNTS,
	OP_KIND_ACCESSES,
	OP_KINDS
};

/* What reports split into columns unless told to merge. */
enum op_separation {
	OP_SEPARATE_LIBRARY = 1,
	OP_SEPARATE_KERNEL = 2,
	OP_SEPARATE_THREAD = 4,
	OP_SEPARATE_CPU = 8,
};

/* Which code an event was opened for. */
enum op_scope {
	OP_SCOPE_USER = 1,
	OP_SCOPE_KERNEL = 2,
	OP_SCOPE_BOTH = OP_SCOPE_USER | OP_SCOPE_KERNEL,
	/* The kernel was wanted, but the user lacked the right. */
	OP_SCOPE_KERNEL_DENIED = 4,
};

/* Who records, as far as that decides what can lift a denial. An ordinary user has no bits. */
enum op_standing {
	OP_STANDING_ROOT = 1,
	OP_STANDING_NAMESPACE = 2,    /* In a user namespace other than the first. */
	OP_STANDING_LOCKS_FREELY = 4, /* No limit on locked memory applies. Only headers have it. */
};

enum op_target {
	OP_TARGET_COMMAND,
	OP_TARGET_COMMAND_PER_CPU,
	OP_TARGET_PROCESSES,
	OP_TARGET_CGROUP,
	OP_TARGET_SYSTEM,
	OP_TARGET_UNKNOWN, /* An imported file does not say. */
};

static inline bool op_target_is_launched(uint64_t target)
{
	return target == OP_TARGET_COMMAND || target == OP_TARGET_COMMAND_PER_CPU;
}

#define OP_FROM_PERF "perf.data"
#define OP_FROM_OPROFILE "OProfile"
#define OP_FROM_FOLDED "folded stacks"
#define OP_FROM_SCRIPT "perf script"
#define OP_FROM_PPROF "pprof"
#define OP_FROM_MEMPROF "MemProf"

enum op_unwind {
	OP_UNWIND_NONE,
	OP_UNWIND_FRAME_POINTERS,
	OP_UNWIND_RULES,
};

/* How far the address of a sample is from the instruction that caused it. */
enum op_skid {
	OP_SKID_UNKNOWN,
	OP_SKID_ANY,  /* It is wherever the counter's interrupt came. */
	OP_SKID_NEXT, /* It is the instruction after. */
	OP_SKID_NONE,
	OP_SKIDS
};

/* What a roll-up did to a file. */
enum op_roll_up {
	OP_ROLLED_UP = 1, /* Contexts lack pids, tids and CPUs, unless the separation has them. */
	OP_ROLLED_UP_WITH_TASKS = 2, /* They have their pids and tids in any case. */
	OP_ROLLED_UP_ON_CLOCK = 4,   /* Buckets begin at multiples of their length since 1970. */
};

/* Describes one event of one recording. Absent text is NULL. */
struct op_header {
	const char *event;
	const char *description;
	uint64_t event_index; /* The event's place on the command line, from 0. */
	uint64_t unit_mask;
	const char *unit_mask_name;
	uint64_t period;    /* Events for each sample, or 0 if that varies. */
	uint64_t frequency; /* Samples a second, or 0 if a count was given. */
	uint64_t perf_type, perf_config;
	uint64_t scope; /* enum op_scope bits */

	const char *recording; /* An id that all files of one recording share. */
	uint64_t start_time;   /* When the recording began, in nanoseconds since 1970. */
	uint64_t bucket_ns;    /* Rows are summed over buckets of this length. */
	uint64_t target;       /* enum op_target */
	const char *command;
	uint64_t separation; /* enum op_separation bits */
	uint64_t unwind;     /* enum op_unwind */
	uint64_t stack_size; /* The bytes of stack that are copied with a sample. */
	const char *vmlinux;
	const char *writer; /* The program that wrote the file, and its version. */

	const char *host;
	const char *architecture;
	const char *kernel_release;
	const char *cpu_model;
	uint64_t cpu_khz;
	uint64_t cpu_count;

	uint64_t is_rolled_up;	   /* enum op_roll_up bits */
	const char *imported_from; /* One of OP_FROM_* if another tool recorded it. */
	uint64_t kind;		   /* enum op_kind */
	uint64_t directory_stamp;  /* Where it was recorded; see origin.h. */
	uint64_t standing;	   /* The recorder's enum op_standing bits. */
	uint64_t skid;		   /* enum op_skid */
	const char *other_cores;   /* The cores that cannot count the event, in words. */
	uint64_t is_bounded;	   /* A daemon with a bound on age or size recorded it. */

	/* In an archive, the numbers of the recorder's files that it was taken from, or zeros. */
	uint64_t first_source, last_source;
	uint64_t source_was_growing;

	size_t column_count;
	struct op_column columns[OP_MOST_COLUMNS];
};

/* Returns when bucket 0 of a file with @header begins. */
static inline uint64_t op_bucket_origin(const struct op_header *header)
{
	bool is_on_clock = header->is_rolled_up & OP_ROLLED_UP_ON_CLOCK;

	return header->start_time - (is_on_clock ? header->start_time % header->bucket_ns : 0);
}

/* Whether the contexts of a file with @header have their pids and tids. */
static inline bool op_has_task_ids(const struct op_header *header)
{
	return !header->is_rolled_up || header->is_rolled_up & OP_ROLLED_UP_WITH_TASKS ||
	       header->separation & OP_SEPARATE_THREAD;
}

enum op_image_kind {
	OP_IMAGE_FILE,
	OP_IMAGE_VDSO,
	OP_IMAGE_KERNEL,
	OP_IMAGE_MODULE,
	OP_IMAGE_BPF,
	OP_IMAGE_ANONYMOUS,
	OP_IMAGE_PLACEHOLDER, /* No code. It stands for something that was not seen. */
	/* Code that is known only by what another tool said of it. Its offsets are made up. */
	OP_IMAGE_DESCRIBED,
	OP_IMAGE_DESCRIBED_KERNEL,
	OP_IMAGE_SCRIPT, /* A source file that a virtual machine runs. */
};

/*
 * Each function of a script has this many offsets, from a multiple of it on. The first stands for
 * the function itself, and the others for the lines from 0 on.
 */
#define OP_SCRIPT_FUNCTION_SIZE (UINT64_C(1) << 24)
/* The problem of a script whose file may not be what ran. */
#define OP_SCRIPT_IS_NEWER "it changed after its process began"

/* Whether a script called @path can have a file. <string> and [Python] have none. */
static inline bool op_script_has_source(const char *path)
{
	return *path != '<' && *path != '[';
}

#define OP_PLACEHOLDER_UNMAPPED "[unmapped]"
#define OP_PLACEHOLDER_GUEST "[guest]"
#define OP_PLACEHOLDER_SKID "[skid]"
#define OP_PLACEHOLDER_TRUNCATED "[truncated]"
#define OP_PLACEHOLDER_SKIPPED "[unknown caller]"
#define OP_PLACEHOLDER_DAMAGED "[damaged]"
#define OP_PLACEHOLDER_NOT_SAMPLED "[not sampled]"
#define OP_PLACEHOLDER_UNSEEN_WAIT "[unseen wait]"
#define OP_PLACEHOLDER_UNSEEN_WAKER "[unseen waker]"
#define OP_PLACEHOLDER_OUTSIDER "[not recorded]"
#define OP_PLACEHOLDER_NEW_THREAD "[new thread]"
#define OP_PLACEHOLDER_EXIT "[exit]"
#define OP_PLACEHOLDER_LOST "[lost]"
#define OP_PLACEHOLDER_OUTSIDE_WAKER "[outside waker]"
#define OP_PLACEHOLDER_UNKNOWN_WAKER "[unknown waker]"
#define OP_PLACEHOLDER_UNKNOWN_PATH "[unknown path]"
#define OP_PLACEHOLDER_UNREAD "[unread scripts]"

/* An executable ELF load segment. */
struct op_load_segment {
	uint64_t offset, size, address;
};

/* A body of code, the same whichever process, run or host it was seen in. */
struct op_image {
	uint64_t kind; /* enum op_image_kind */
	const char *path;
	const char *build_id; /* In hexadecimal. */
	/* The SHA-256 of a file that has no build id. Only older sessions have it. */
	const char *content_hash;
	uint64_t size;
	/* The file's mtime in nanoseconds. It is not part of the identity. */
	uint64_t modified;
	const char *problem; /* Why the recorder could not read or name it. */
	uint64_t machine;    /* ELF's EM_*, for generated code. */
	/* The op_file_stamp() of the file that ran. It is the identity for as long as @hash is
	 * NULL. */
	uint64_t stamp;
	const char *hash;      /* Of the whole file. */
	const char *code_hash; /* Of its machine code alone, so stripping does not change it. */
	uint64_t is_go;	       /* Go's linker made the file. */
	/* It is the code of a virtual machine. This is not part of the identity. */
	uint64_t is_interpreter;
	size_t segment_count;
	struct op_load_segment segments[OP_MOST_SEGMENTS];
};

#define OP_HASH_DIGITS 32

/* The hashes of a file, in hexadecimal. @code is empty if the file has no sections of code. */
struct op_hashes {
	char file[OP_HASH_DIGITS + 1], code[OP_HASH_DIGITS + 1];
};

static inline bool op_image_is_elf(const struct op_image *image)
{
	return image->kind == OP_IMAGE_FILE || image->kind == OP_IMAGE_VDSO;
}

static inline bool op_image_is_kernel(const struct op_image *image)
{
	return image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE ||
	       image->kind == OP_IMAGE_BPF || image->kind == OP_IMAGE_DESCRIBED_KERNEL;
}

static inline bool op_image_is_described(const struct op_image *image)
{
	return image->kind == OP_IMAGE_DESCRIBED || image->kind == OP_IMAGE_DESCRIBED_KERNEL;
}

/* Whether the hashes of @image were not known yet when it was defined. */
static inline bool op_image_awaits_hash(const struct op_image *image)
{
	return image->stamp && !image->hash;
}

enum op_symbol_flag {
	OP_SYMBOL_MADE_UP = 1,	   /* The name was made from the address. */
	OP_SYMBOL_UNSIZED = 2,	   /* The size is only the distance to the next symbol. */
	OP_SYMBOL_FROM_SYMTAB = 4, /* It is an entry of a .symtab. */
};

/* The language of a function, where its linker name would mislead or does not tell. */
enum op_language {
	OP_LANGUAGE_UNKNOWN,
	OP_LANGUAGE_C, /* C or C++. */
	OP_LANGUAGE_ADA,
	OP_LANGUAGE_FORTRAN,
	OP_LANGUAGE_OCAML,
	OP_LANGUAGE_SCRIPT, /* The name is that of the source. Only the image's kind says so. */
};

#define OP_MOST_FOLDED 256 /* The most names in the @folded of a function. */

/* Names a range of an image. */
struct op_stored_symbol {
	uint64_t offset, size; /* In an ELF image, @offset is the ELF address. */
	const char *name;
	/* The other fields are only for ELF images. */
	const char *file; /* The source file of a static function, or NULL. */
	uint16_t unit;	  /* Tells apart the object files that give the same @file. */
	uint8_t flags;	  /* enum op_symbol_flag bits */
	uint8_t language; /* enum op_language */
	uint64_t whole;	  /* If this is a part such as f.cold, the address of f. Otherwise 0. */
	/* The linker names of other functions that have this code, one on each line, or NULL. */
	const char *folded;
	const char *declared_name; /* Its name in the source, if only debug data tells, or NULL. */
};

/*
 * An offset in generated code is an address with a tag above it. A frame's offset has
 * OP_JIT_UNNAMED set, and its tag stands for a time. An alias leads from there to the offset of the
 * code, whose tag tells apart the bodies of code that have had the address.
 */
#define OP_JIT_ADDRESS_BITS 48
#define OP_JIT_ADDRESS_MASK ((UINT64_C(1) << OP_JIT_ADDRESS_BITS) - 1)
#define OP_JIT_UNNAMED (UINT64_C(1) << 63)
#define OP_JIT_TAGS (OP_JIT_UNNAMED >> OP_JIT_ADDRESS_BITS)
#define OP_JIT_PATH "[jit]"
/* The kernel's image has the name that OProfile gives it. */
#define OP_KERNEL_PATH "/proc/kallsyms"
#define OP_LARGEST_STORED_CODE (256 << 10)

struct op_stored_line {
	uint64_t offset; /* From the start of its code. */
	uint64_t line;
	const char *file;
};

/* A function that a runtime generated. */
struct op_stored_code {
	struct op_stored_symbol symbol;
	const uint8_t *bytes;		    /* As many as the symbol's size, or NULL. */
	const struct op_stored_line *lines; /* Sorted by offset. */
	size_t line_count;
};

#define OP_DEEPEST_INLINING 256

/* The line of source that an offset of a described image stands for. */
struct op_stored_place {
	uint64_t offset;
	const char *file; /* NULL if unknown. */
	uint64_t line;
	/* In inlined code, its function, and the lower offset at which that was called. */
	const char *function;
	uint64_t caller;
};

/* One frame of a stack: a place in the code of the image with the id @image. */
struct op_frame {
	uint32_t image;
	bool is_return; /* @offset is a return address, so the call lies just before it. */
	uint64_t offset;
};

/* Who and where a sample was. Absent labels are NULL or 0. */
struct op_context {
	const char *application;
	uint64_t pid;
	uint64_t process_start; /* In nanoseconds since 1970. It tells apart reused pids. */
	uint64_t tid;
	const char *thread_name;
	uint64_t cpu_plus_one; /* 0 stands for an unknown CPU. */
	const char *cgroup;
	uint64_t run; /* Counts from 1 as recordings are added to a session. */
	/* The open ranges, the outermost first, with newlines between. */
	const char *range;
	uint64_t is_command; /* The user launched or named the process. */
	uint64_t iteration;  /* Counts from 1 in each run. */
	/* A context that was read always has a service, and has its file's host if that is known.
	 */
	const char *service;
	const char *instance; /* The pod, container or unit that is one replica of the service. */
	const char *host;

	/* Only rows of waits have these. The numbers are those of kinds/wall.h. */
	uint64_t wait_reason;
	const char *wait_call;	 /* The system call. */
	const char *wait_object; /* A path, a socket, or the symbol of a lock. */
	uint64_t wait_address;	 /* That of a lock. */
	uint64_t waker;
	const char *waker_name;
	/* It is the same in the rows of some waits and in those of the threads that ended them. */
	uint64_t wait_link;
};

enum op_process_flag {
	OP_PROCESS_REPLACED = 1, /* The entry ended with an exec, and the process went on. */
	OP_PROCESS_CUT = 2,	 /* The command lacks its last words. */
};

/*
 * One program in one process of a launched command. A fork or an exec begins an entry. Times are in
 * nanoseconds since 1970, and what is not known is NULL or 0.
 */
struct op_process {
	uint64_t pid, start; /* As in the contexts of the process. */
	uint64_t since, end; /* When the entry began and ended. */
	uint64_t parent, parent_start;
	uint64_t flags; /* enum op_process_flag bits */
	const char *application;
	const char *command; /* Its arguments, quoted for a shell and with their secrets masked. */
	const char *title;   /* The last text that it was seen to put in their place, masked too. */
	uint64_t origin; /* The start_time of the file that it was read from. It is not stored. */
};

enum op_mark_type {
	OP_MARK_ITERATION, /* An iteration began at @time and took @value nanoseconds. */
	/* The counter @name had @value at the end of @iteration, or else at @time. */
	OP_MARK_COUNTER,
};

/* What a program told through <opsight.h>. @time is exact, in nanoseconds since 1970. */
struct op_mark {
	uint64_t type, time, run, iteration, tid;
	int64_t value;
	const char *name;
};

enum op_stretch_part {
	OP_STRETCH_RUNNING,
	OP_STRETCH_RUNNABLE,
	OP_STRETCH_BLOCKED,
	OP_STRETCH_LOST,
	OP_STRETCH_CRITICAL, /* On the critical path, in any of the states above. */
	OP_STRETCH_PARTS
};

/* How a thread spent some time, in no known order. Times are in nanoseconds since 1970. */
struct op_stretch {
	uint32_t context;
	uint64_t start, end;
	uint64_t ns[OP_STRETCH_PARTS];
};

/* The account of a recording. Counters add up over time, files and runs. */
enum op_counter {
	OP_COUNT_SAMPLES,
	OP_COUNT_WEIGHT,
	OP_COUNT_LOST_SAMPLES,
	OP_COUNT_LOST_TASK_RECORDS,
	OP_COUNT_THROTTLES,
	OP_COUNT_THROTTLED_NS,
	OP_COUNT_WALL_NS,
	OP_COUNT_CPU_NS,
	OP_COUNT_SYSTEM_NS,
	OP_COUNT_EVENTS,
	OP_COUNT_ENABLED_NS,
	OP_COUNT_RUNNING_NS,
	OP_COUNT_PROCESSES,
	OP_COUNT_THREADS,
	OP_COUNT_LEFT_RUNNING,
	OP_COUNT_UNMAPPED,
	OP_COUNT_LATE,
	OP_COUNT_FILTERED,
	OP_COUNT_FILTERED_WEIGHT,
	OP_COUNT_DISK_FULL_SAMPLES,
	OP_COUNT_STACKS_WHOLE,
	OP_COUNT_STACKS_COPY_ENDED,
	OP_COUNT_STACKS_NO_RULE,
	OP_COUNT_STACKS_BAD_ADDRESS,
	OP_COUNT_STACKS_TOO_DEEP,
	OP_COUNT_STACKS_NO_USER_STATE,
	OP_COUNT_PAUSED,
	OP_COUNT_PAUSED_WEIGHT,
	OP_COUNT_LOST_RUNTIME_RECORDS,
	OP_COUNT_BAD_RUNTIME_RECORDS,
	OP_COUNT_UNRECORDED_THREADS,
	OP_COUNT_RANGES_LEFT_OUT,
	OP_COUNT_UNRECORDED_PROGRAMS,
	OP_COUNT_OWN_ALLOCATORS,
	OP_COUNT_MISSED_CALLS,
	OP_COUNT_HOOK_NS,
	OP_COUNT_BLOCKED_NS,
	OP_COUNT_PREEMPTED_NS,
	OP_COUNT_NOT_SAMPLED_NS,
	OP_COUNT_APPROXIMATE_NS,
	OP_COUNT_UNSEEN_WAIT_NS,
	OP_COUNT_LOST_NS,
	OP_COUNT_UNSEEN_EXITS,
	OP_COUNT_PAUSED_NS,
	OP_COUNT_BROKEN_REPEATS,
	OP_COUNT_CUT_FILES,
	OP_COUNT_SKIPPED_SAMPLES,
	OP_COUNT_DISK_FULL_WEIGHT,
	OP_COUNT_DENIED_PROCESSES,
	OP_COUNT_PEAK_MEMORY,
	OP_COUNT_RUN_QUEUE_NS,
	OP_COUNT_MACHINE_BUSY_NS,
	OP_COUNT_MACHINE_STEAL_NS,
	OP_COUNT_RECORDER_NS,
	OP_COUNT_IDLE_WEIGHT,
	OP_COUNT_CUT_WEIGHT,
	OP_COUNT_STACKS_SHED,
	OP_COUNT_STACKS_MOVED_ON,
	OP_COUNT_OTHER_CORES_NS,
	OP_COUNT_SCRIPT_STACKS,
	OP_COUNT_SCRIPTS_IN_DOUBT,
	OP_COUNT_SCRIPTS_READ_LATER,
	OP_COUNT_SCRIPTS_UNREAD,
	OP_COUNT_RESTARTS,
	OP_COUNT_OUTAGE_NS,
	OP_COUNT_OUTAGE_CPU_NS,
	OP_COUNT_STATIC_PROGRAMS,
	OP_COUNT_MUSL_PROGRAMS,
	OP_COUNT_32_BIT_PROGRAMS,
	OP_COUNT_UNSEEN_WAKER_NS,
	OP_COUNT_BPF_SYSTEM_NS,
	OP_COUNT_BPF_KERNEL_WEIGHT,
	OP_COUNTERS
};

/* The sums for one bucket, context and stack. @time is the bucket's start, in ns since 1970. */
struct op_row {
	uint64_t time;
	uint32_t context, stack;
	const uint64_t *values; /* One for each column of the header. */
};

/* Joins two values of one column. OP_AGGREGATE_LEAST takes 0 for "no value". */
static inline uint64_t op_aggregate(uint64_t aggregation, uint64_t a, uint64_t b)
{
	if (aggregation == OP_AGGREGATE_SUM)
		return a + b;
	return aggregation == OP_AGGREGATE_LEAST && a && b ? MIN(a, b) : MAX(a, b);
}
