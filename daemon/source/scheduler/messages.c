#include "daemon/source/scheduler/messages.h"

#include "daemon/source/scheduler/calls.h"
#include "daemon/unwind/arch.h"

#ifdef __x86_64__
const struct opd_saved_layout opd_saved_layout = {
	.words = 21, .stack_pointer = 19, .call_number = 15, .arguments = { 14, 13 }
};

/* The saved word of each register that perf_event would give, in its order. */
static const uint8_t perf_order[] = { 10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0 };

static bool is_32_bit(const uint64_t *saved)
{
	return (uint16_t)saved[17] == 0x23; /* The code segment. */
}
#else
const struct opd_saved_layout opd_saved_layout = {
	.words = 36, .stack_pointer = 31, .call_number = 35, .arguments = { 34, 1 }
};

static const uint8_t perf_order[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
				      11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
				      22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 };

static bool is_32_bit(const uint64_t *saved)
{
	return saved[33] & 0x10; /* The execution state in PSTATE. */
}
#endif

/* What follows a message. */
struct parts {
	const uint64_t *saved; /* NULL if the task has no user code. */
	const uint64_t *chain;
	const char *text;
	const uint8_t *stack;
};

static bool find_parts(const struct opd_scheduler_message *message, size_t size,
		       struct parts *parts)
{
	const uint64_t *words = (const uint64_t *)(message + 1);

	parts->saved = message->register_bytes == 8 * opd_saved_layout.words ? words : NULL;
	parts->chain = words + message->register_bytes / 8;
	parts->text = (const char *)(parts->chain + message->chain_bytes / 8);
	parts->stack = (const uint8_t *)parts->text + (message->text_bytes + 7) / 8 * 8;
	return (size_t)(parts->stack - (const uint8_t *)message) + message->stack_bytes <= size &&
	       message->text_bytes <= OPD_LONGEST_OBJECT + OPD_LONGEST_NAME &&
	       (!message->text_bytes || !parts->text[message->text_bytes - 1]);
}

static void set_user_state(const struct opd_scheduler_message *message, const struct parts *parts,
			   uint64_t *registers, struct opd_sample *sample)
{
	if (!parts->saved || !message->has_stack)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(perf_order); i++)
		registers[i] = parts->saved[perf_order[i]];
	sample->registers = registers;
	sample->register_mask = opd_native_arch()->perf_registers;
	sample->is_32_bit = is_32_bit(parts->saved);
	sample->stack = parts->stack;
	sample->stack_size = message->stack_bytes;
	sample->has_stack_end = message->has_stack_end;
}

/* Returns the path whose names @message has, in the reverse order. It ends where @room does. */
static const char *join_names(const struct opd_scheduler_message *message, const char *names,
			      char room[OPD_OBJECT_BYTES])
{
	char *path = room + OPD_OBJECT_BYTES - 1;

	*path = '\0';
	for (const char *name = names; name < names + message->text_bytes;
	     name += strlen(name) + 1) {
		path -= strlen(name);
		memcpy(path, name, strlen(name));
		*--path = '/';
	}
	if (message->file.is_pseudo)
		return path + (*path == '/');
	return message->is_cut ? memset(path - 3, '.', 3) : *path ? path : "/";
}

static void add_call(const struct opd_scheduler_message *message, const struct parts *parts,
		     struct opd_record record, GPtrArray *records)
{
	const struct opd_saved_layout *layout = &opd_saved_layout;
	char path[OPD_OBJECT_BYTES], object[OPD_OBJECT_BYTES];

	record.type = OPD_WAIT_CALL;
	record.call =
		(struct opd_wait_call){ .reason = message->is_kernel_thread ? OP_WAIT_KERNEL
									    : OP_WAIT_UNKNOWN };
	/* A 32-bit program has other numbers for its calls. */
	if (parts->saved && !is_32_bit(parts->saved)) {
		struct opd_seen_call seen = {
			.number = MAX((int32_t)parts->saved[layout->call_number], OPD_NO_CALL),
			.arguments = { parts->saved[layout->arguments[0]],
				       parts->saved[layout->arguments[1]] },
			.is_stopped = message->is_stopped,
			.file = message->file,
			.path = message->text_bytes ? parts->text : NULL,
		};

		if (message->has_names)
			seen.path = join_names(message, parts->text, path);
		opd_describe_call(&seen, &record, object);
	}
	g_ptr_array_add(records, opd_record_copy(&record));
}

static enum op_waker waker_of(const struct opd_scheduler_message *message)
{
	if (message->type == OPD_MESSAGE_WOKEN_BY_TASK)
		return message->is_kernel_thread ? OP_WAKER_KERNEL : OP_WAKER_THREAD;
	return message->type == OPD_MESSAGE_WOKEN_BY_TIMER ? OP_WAKER_TIMER : OP_WAKER_DEVICE;
}

void opd_decode_scheduler_message(const struct opd_scheduler_message *message, size_t size,
				  GPtrArray *records)
{
	uint64_t registers[G_N_ELEMENTS(perf_order)];
	struct parts parts;

	if (size < sizeof(*message) || !find_parts(message, size, &parts))
		return;

	struct opd_record record = {
		.type = OPD_SWITCH_STACK,
		.pid = message->pid,
		.tid = message->tid,
		.cpu = message->cpu,
		.time = message->time,
		.sample = { .mode = OPD_MODE_KERNEL,
			    .cgroup = message->cgroup,
			    .chain = parts.chain,
			    .chain_length = message->chain_bytes / 8 },
	};

	set_user_state(message, &parts, registers, &record.sample);
	if (message->type >= OPD_MESSAGE_WOKEN_BY_TASK) {
		record.type = OPD_WAKE_UP;
		record.waking = (struct opd_waking){ .woken_tid = message->woken_tid,
						     .waker = waker_of(message),
						     .is_exiting = message->is_exiting };
		memcpy(record.waking.name, message->name, sizeof(record.waking.name) - 1);
	}
	g_ptr_array_add(records, opd_record_copy(&record));
	if (message->type == OPD_MESSAGE_BLOCKED)
		add_call(message, &parts, record, records);
}
