/*
 * A file that crashes the parser would crash the next one too, as its program is still running. So
 * each thread of the parser notes, in memory that it shares with the broker, which file it is
 * parsing. A file that was being parsed at two failures is shunned from then on. One failure is
 * not enough, since a kill or another thread's fault may come at any moment.
 *
 * The cause may also be a process's memory, or ever new files. So after several failures in a row,
 * parsers are wary for an hour, and read no program's file or code. Samples then
 * still have their process, image and offset.
 */

#include "libop/privilege/failures.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define MOST_THREADS 64
#define MOST_REMEMBERED 256
#define STRIKES_TO_SHUN 2
#define FAILURES_TO_BE_WARY 6
#define FAILURES_TO_GIVE_UP 8
#define WARY_NS (3600 * OP_SECOND)
#define GOOD_WHILE_NS (60 * OP_SECOND)
#define SHORTEST_BACK_OFF_NS (100 * OP_MILLISECOND)
#define LONGEST_BACK_OFF_NS (10 * OP_SECOND)

struct slot {
	_Alignas(64) atomic_bool is_taken;
	struct op_suspect file; /* Zeros while the thread parses none. */
};

struct record {
	struct op_suspect file;
	unsigned strikes;
	uint64_t last_strike; /* The number of that failure. */
};

static void give_back(void *slot)
{
	((struct slot *)slot)->is_taken = false;
}

/* A process has one parser at a time, so this belongs to the whole process. */
static struct op_failures failures;
static uint64_t wary_until;
static struct slot *slots; /* NULL unless the recorder is split. */
static GPrivate own_slot = G_PRIVATE_INIT(give_back);
static struct record records[MOST_REMEMBERED];
static size_t record_count; /* The newest replace the oldest. */

const struct op_failures *op_failures(void)
{
	return &failures;
}

void *op_share(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		g_error("cannot allocate %zu bytes", size);
	return memory;
}

void op_unshare(void *memory, size_t size)
{
	munmap(memory, size);
}

void op_failures_prepare(void)
{
	if (!slots)
		slots = op_share(MOST_THREADS * sizeof(*slots));
	memset(slots, 0, MOST_THREADS * sizeof(*slots));
	g_private_set(&own_slot, NULL);
}

static struct record *find_record(struct op_suspect file)
{
	for (size_t i = 0; i < MIN(record_count, MOST_REMEMBERED); i++) {
		if (!memcmp(&records[i].file, &file, sizeof(file)))
			return &records[i];
	}
	return NULL;
}

static void strike(struct op_suspect file)
{
	struct record *record = find_record(file);

	if (!record) {
		record = &records[record_count++ % MOST_REMEMBERED];
		*record = (struct record){ .file = file };
	}
	if (record->last_strike == failures.count)
		return;
	record->last_strike = failures.count;
	failures.shunned += ++record->strikes == STRIKES_TO_SHUN;
}

void op_failures_add(uint64_t age_ns, uint64_t cpu_ns)
{
	failures.count++;
	failures.in_a_row = age_ns < GOOD_WHILE_NS ? failures.in_a_row + 1 : 1;
	failures.cpu_ns += cpu_ns;
	if (failures.in_a_row >= FAILURES_TO_BE_WARY)
		wary_until = op_now() + WARY_NS;
	for (size_t i = 0; i < MOST_THREADS; i++) {
		if (slots[i].file.inode)
			strike(slots[i].file);
	}
}

bool op_keeps_failing(void)
{
	return failures.in_a_row >= FAILURES_TO_GIVE_UP;
}

uint64_t op_back_off_ns(void)
{
	if (failures.in_a_row < 2)
		return 0;
	return MIN(SHORTEST_BACK_OFF_NS << MIN(failures.in_a_row - 2, 16), LONGEST_BACK_OFF_NS);
}

/* Returns NULL if there is none to be had. */
static struct slot *find_slot(void)
{
	struct slot *slot = slots ? g_private_get(&own_slot) : NULL;

	for (size_t i = 0; slots && !slot && i < MOST_THREADS; i++) {
		if (!atomic_exchange(&slots[i].is_taken, true))
			g_private_set(&own_slot, slot = &slots[i]);
	}
	return slot;
}

static struct op_suspect identify(const struct stat *status)
{
	return (struct op_suspect){ .device = status->st_dev,
				    .inode = status->st_ino,
				    .modified = op_nanoseconds(status->st_mtim) };
}

/* The time of birth is 0 where the file system does not keep it. */
static struct op_suspect identify_growing(int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
	return (struct op_suspect){
		.device = makedev(status.stx_dev_major, status.stx_dev_minor),
		.inode = status.stx_ino,
		.born = (uint64_t)status.stx_btime.tv_sec * OP_SECOND + status.stx_btime.tv_nsec,
	};
}

/* Returns the suspect that @file replaces. */
static struct op_suspect accuse(struct op_suspect file)
{
	struct slot *slot = find_slot();
	struct op_suspect earlier = slot ? slot->file : (struct op_suspect){ 0 };

	if (slot)
		slot->file = file;
	return earlier;
}

struct op_suspect op_suspect(const struct stat *status)
{
	return accuse(identify(status));
}

struct op_suspect op_suspect_file(int fd)
{
	return slots ? accuse(identify_growing(fd)) : (struct op_suspect){ 0 };
}

void op_acquit(const struct op_suspect *earlier)
{
	accuse(*earlier);
}

static bool is_shunned(struct op_suspect file)
{
	const struct record *record = find_record(file);

	return record && record->strikes >= STRIKES_TO_SHUN;
}

bool op_is_shunned(int fd)
{
	struct stat status;

	return failures.shunned && !fstat(fd, &status) &&
	       (is_shunned(identify(&status)) || is_shunned(identify_growing(fd)));
}

bool op_is_wary(void)
{
	return wary_until && op_now() < wary_until;
}
