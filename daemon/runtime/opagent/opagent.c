/*
 * OProfile's calls become the records of a jitdump, which differs from them in two ways.
 *
 * A jitdump has the lines before their code, and the calls have them after it. So the lines are
 * followed by a copy of the code's record, which replaces the first. And a jitdump cannot unload
 * code, so that is moved to address 0.
 *
 * A recorder reads one jitdump for each process. All handles therefore share one, which stays open.
 */

#include "daemon/runtime/opagent.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/runtime/opagent/dump.h"

/* A recorder gives up a file with a larger record. */
#define LARGEST_RECORD (16 << 20)

enum {
	CODE_LOAD,
	CODE_MOVE,
	DEBUG_INFO
};

struct head {
	uint32_t type, size;
	uint64_t time;
};

/* The name and the code follow. */
struct load {
	struct head head;
	uint32_t pid, tid;
	uint64_t vma, address, size, number;
};

struct move {
	struct head head;
	uint32_t pid, tid;
	uint64_t vma, old_address, address, size, number;
};

struct lines {
	struct head head;
	uint64_t address, count;
};

/* The file's name follows. */
struct line {
	uint64_t address;
	uint32_t number, column;
};

/* Code that is loaded, and where its record is. */
struct body {
	uint64_t address, size, number;
	off_t offset;
	size_t record_size;
};

static struct {
	pthread_mutex_t lock;
	struct opr_dump dump;
	void *bodies; /* A tree for tsearch(). No two overlap. */
	uint64_t loads;
} process = { .lock = PTHREAD_MUTEX_INITIALIZER, .dump.fd = -1 };

/* The parent's tree is dropped and not freed, as another thread may have been changing it. */
static void start_anew(void)
{
	if (process.dump.fd >= 0)
		close(process.dump.fd);
	process.dump.fd = -1;
	process.bodies = NULL;
	pthread_mutex_init(&process.lock, NULL);
}

__attribute__((constructor)) static void follow_forks(void)
{
	pthread_atfork(NULL, NULL, start_anew);
}

static bool fail(int number)
{
	errno = number;
	return false;
}

/* Every call of this is followed by one of leave(). */
static bool enter(op_agent_t agent)
{
	pthread_mutex_lock(&process.lock);
	if (agent != &process)
		return fail(EINVAL);
	return process.dump.fd >= 0 || opr_dump_open(&process.dump);
}

static int leave(bool has_succeeded)
{
	pthread_mutex_unlock(&process.lock);
	return has_succeeded ? 0 : -1;
}

static int compare_bodies(const void *left, const void *right)
{
	const struct body *a = left, *b = right;

	return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

/* Returns a body that overlaps the range, or NULL. */
static struct body *find_body(uint64_t address, uint64_t size)
{
	struct body **found = tfind(&(struct body){ .address = address, .size = size },
				    &process.bodies, compare_bodies);

	return found ? *found : NULL;
}

static void forget_body(struct body *body)
{
	tdelete(body, &process.bodies, compare_bodies);
	free(body);
}

static bool remember_body(struct body body)
{
	for (struct body *old; (old = find_body(body.address, body.size));)
		forget_body(old);

	struct body *copy = malloc(sizeof(body));

	if (copy && tsearch(memcpy(copy, &body, sizeof(body)), &process.bodies, compare_bodies))
		return true;
	free(copy);
	return fail(ENOMEM);
}

/* Returns a zeroed record with its head, or NULL with errno set. */
static void *new_record(uint32_t type, size_t size)
{
	struct head *head = size <= LARGEST_RECORD || fail(EFBIG) ? calloc(1, size) : NULL;

	if (head)
		*head = (struct head){ .type = type,
				       .size = (uint32_t)size,
				       .time = opr_dump_time() };
	return head;
}

/* Appends and frees @record. */
static bool put_record(void *record)
{
	bool is_written = opr_dump_append(&process.dump, record, ((struct head *)record)->size);

	free(record);
	return is_written;
}

static bool put_load(const char *name, uint64_t vma, const void *code, size_t size)
{
	struct body body = { .address = vma,
			     .size = size,
			     .number = ++process.loads,
			     .offset = process.dump.size,
			     .record_size = sizeof(struct load) + strlen(name) + 1 + size };
	struct load *load = new_record(CODE_LOAD, body.record_size);

	if (!load)
		return false;
	load->pid = (uint32_t)getpid();
	load->tid = (uint32_t)gettid();
	load->vma = load->address = vma;
	load->size = size;
	load->number = body.number;

	char *bytes = stpcpy((char *)(load + 1), name) + 1;

	/* Without a copy of the code, its address may not be readable either. */
	if (code)
		memcpy(bytes, code, size);
	else
		process_vm_readv(gettid(), &(struct iovec){ bytes, size }, 1,
				 &(struct iovec){ (void *)(uintptr_t)vma, size }, 1, 0);
	return put_record(load) && remember_body(body);
}

static const char *file_of(const struct debug_line_info *line)
{
	return line->filename ? line->filename : "";
}

static char *add_line(char *end, const struct debug_line_info *line)
{
	end = mempcpy(end, &(struct line){ .address = line->vma, .number = line->lineno },
		      sizeof(struct line));
	return stpcpy(end, file_of(line)) + 1;
}

/* A reader takes lines that begin at the code's first byte as they are, and may shift others. */
static bool put_lines(const struct body *body, size_t count, const struct debug_line_info *lines)
{
	struct debug_line_info opening = { .vma = body->address, .filename = lines->filename };
	size_t size = sizeof(struct lines) + sizeof(struct line) + strlen(file_of(lines)) + 1;
	bool has_opening = false;

	for (size_t i = 0; i < count; i++) {
		size += sizeof(struct line) + strlen(file_of(&lines[i])) + 1;
		has_opening |= lines[i].vma == body->address;
	}

	struct lines *record = new_record(DEBUG_INFO, size);

	if (!record)
		return false;

	char *end = has_opening ? (char *)(record + 1) : add_line((char *)(record + 1), &opening);

	for (size_t i = 0; i < count; i++)
		end = add_line(end, &lines[i]);
	record->head.size = (uint32_t)(end - (char *)record);
	record->address = body->address;
	record->count = count + !has_opening;
	return put_record(record);
}

static bool load_again(const struct body *body, size_t count, const struct debug_line_info *lines)
{
	struct load *load = malloc(body->record_size);

	if (!load ||
	    pread(process.dump.fd, load, body->record_size, body->offset) !=
		    (ssize_t)body->record_size ||
	    !put_lines(body, count, lines)) {
		free(load);
		return false;
	}
	/* The copy keeps the time of the first, so that the lines hold from then on. */
	return put_record(load);
}

static bool put_unload(struct body *body)
{
	struct move move = {
		.head = { .type = CODE_MOVE, .size = sizeof(move), .time = opr_dump_time() },
		.pid = (uint32_t)getpid(),
		.tid = (uint32_t)gettid(),
		.old_address = body->address,
		.size = body->size,
		.number = body->number,
	};

	forget_body(body);
	return opr_dump_append(&process.dump, &move, sizeof(move));
}

op_agent_t op_open_agent(void)
{
	return leave(enter(&process)) ? NULL : &process;
}

int op_close_agent(op_agent_t agent)
{
	return agent == &process || fail(EINVAL) ? 0 : -1;
}

int op_write_native_code(op_agent_t agent, const char *name, uint64_t vma, const void *code,
			 unsigned int size)
{
	if (!enter(agent))
		return leave(false);
	if (!name || vma + size < vma)
		return leave(fail(EINVAL));
	return leave(!size || put_load(name, vma, code, size));
}

int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines)
{
	if (!enter(agent))
		return leave(false);
	if (!count)
		return leave(true);
	if (!lines)
		return leave(fail(EINVAL));

	/* @code may have been a copy, but the lines have true addresses. */
	const struct body *body = find_body((uintptr_t)code, 1);

	if (!body)
		body = find_body(lines->vma, 1);
	return leave(!body || load_again(body, count, lines));
}

int op_unload_native_code(op_agent_t agent, uint64_t vma)
{
	if (!enter(agent))
		return leave(false);

	struct body *body = find_body(vma, 1);

	return leave(!body || put_unload(body));
}

int op_major_version(void)
{
	return 1;
}

int op_minor_version(void)
{
	return 0;
}
