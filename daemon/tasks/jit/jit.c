/*
 * A runtime publishes the names of its code in a perf map or a jitdump, often long after the code
 * ran, and it reuses addresses. A sample cannot wait for that. It is stored at once under an offset
 * that stands for its address in one epoch, and an alias that is stored later says which code
 * (codes.h) that meant:
 *
 *                                   bit 63   bits 48 to 62   bits 0 to 47
 *     in the first 32,767 epochs      1      epoch           address
 *     in later ones                   1      all ones        a serial number
 *
 * All frames at one address in one epoch get the same name. The first alias for an offset holds
 * for the whole session, so an offset is never used again once it has one. A new epoch begins
 * whenever frames may have been named, and with a jitdump also each 100 ms.
 *
 * A jitdump has times. It is replayed in step with the waiting frames, and each is looked up as of
 * its own time once the file has got that far.
 *
 * A perf map has none, so its frames are named by a scan: the file is read up to the size that it
 * had when the scan began, and the latest entry for the address counts. Frames that are not found
 * wait for the next scan. The map is used if there is no jitdump, or if the jitdump ended before
 * the frame's time. A frame that is never found stays in "[jit]" without a name.
 *
 * The files can be of any size, and samples are not written while they are read. All work is
 * therefore done in small steps, stops at a deadline, and goes on from there in the next pass.
 */

#include "daemon/tasks/jit/jit.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "daemon/tasks/descriptors.h"
#include "daemon/tasks/jit/codes.h"
#include "daemon/unwind/arch.h"
#include "libop/files.h"
#include "libop/host.h"
#include "libop/pairs.h"
#include "libop/privilege/access.h"
#include "libop/privilege/failures.h"

#define DUMP_EPOCH (100 * OP_MILLISECOND)
#define MOST_WAITING (1 << 21)
/* Frames come in order of time, but for those that are up to this much too late. */
#define LONGEST_DELAY OP_SECOND
#define SERIAL_TAG (OP_JIT_TAGS - 1)

/* An address in one epoch that has no alias yet, and the time of its first sample. */
struct waiting {
	uint64_t offset, address, time;
};

struct scan {
	GArray *frames; /* The struct waiting that are left to look up. Empty between scans. */
	bool is_last;	/* It began after the runtime had ended. */
	uint64_t map_size, dump_size;
};

/* One call of opd_jit_resolve(). */
struct pass {
	bool is_last;
	uint64_t deadline;
	opd_jit_namer *name;
	void *data;
};

struct opd_jit {
	struct opd_image *image;
	/* The next four are read while the process lives, as a map may be written only at exit. */
	int tmp;	    /* A descriptor of the process's own /tmp. */
	uint32_t inner_pid; /* Its pid in its own namespace, or 0 if unknown. */
	uid_t user;
	time_t start_seconds;

	struct opd_jit_codes codes;
	uint64_t epoch, last_serial;
	uint64_t epoch_start;	   /* The time of the first frame of the epoch. */
	struct op_pairs addresses; /* Those that have an offset in this epoch. */
	GArray *offsets;	   /* The offset for each id in @addresses. */
	GArray *waiting;
	struct scan scan;
	bool is_let_go;
};

static void read_process_status(struct opd_jit *jit, uint32_t pid)
{
	g_autofree char *status = op_read_text("/proc/%u/status", pid);
	g_autofree char *tmp = g_strdup_printf("/proc/%u/root/tmp", pid);
	const char *users = status ? strstr(status, "\nUid:") : NULL;
	uint32_t inner_pid = op_read_inner_tid(pid);
	char *at;

	if (!users)
		return;
	g_ascii_strtoull(users + strlen("\nUid:"), &at, 10);
	/* The second is the effective uid. */
	jit->user = (uid_t)g_ascii_strtoull(at, NULL, 10);
	jit->inner_pid = inner_pid ? inner_pid : pid;
	jit->tmp = op_open(AT_FDCWD, tmp, O_PATH | O_DIRECTORY);
	jit->start_seconds = (time_t)(jit->image->description.modified / OP_SECOND);
}

struct opd_jit *opd_jit_new(uint32_t pid, uint64_t start, bool is_live, int directory)
{
	struct opd_jit *jit = g_new0(struct opd_jit, 1);
	g_autofree char *identity = g_uuid_string_random();

	jit->image = opd_image_new(OP_IMAGE_ANONYMOUS, OP_JIT_PATH);
	jit->image->build_id = g_compute_checksum_for_string(G_CHECKSUM_SHA1, identity, -1);
	jit->image->description.machine =
		is_live && opd_native_arch() ? opd_native_arch()->machine : EM_NONE;
	jit->image->jit = jit;
	jit->tmp = -1;
	opd_jit_codes_init(&jit->codes, jit->image, directory);
	jit->offsets = OP_SLOTS_NEW(uint64_t);
	jit->waiting = OP_SLOTS_NEW(struct waiting);
	jit->scan.frames = OP_SLOTS_NEW(struct waiting);
	if (is_live) {
		/* A script that changes after this may not be the one that runs. */
		jit->image->description.modified =
			op_clock(CLOCK_REALTIME) - op_sub_saturating(op_now(), start);
		read_process_status(jit, pid);
	}
	return jit;
}

void opd_jit_free(struct opd_jit *jit)
{
	op_close(&jit->tmp);
	opd_jit_codes_clear(&jit->codes);
	jit->image->jit = NULL;
	opd_image_unref(jit->image);
	op_pairs_clear(&jit->addresses);
	g_array_unref(jit->offsets);
	g_array_unref(jit->waiting);
	g_array_unref(jit->scan.frames);
	g_free(jit);
}

struct opd_image *opd_jit_image(const struct opd_jit *jit)
{
	return jit->image;
}

/*
 * Opens @path if it is a regular file of the process's user, written since the process began.
 * Anyone can put a file in /tmp, and an earlier process with this pid may have left one.
 */
static int open_own(const struct opd_jit *jit, int directory, const char *path)
{
	struct stat named, opened;

	if (!jit->inner_pid || op_is_wary() ||
	    op_stat_at(directory, path, &named, AT_SYMLINK_NOFOLLOW) || !S_ISREG(named.st_mode))
		return -1;

	OP_AUTO_FD fd = op_open_regular(directory, path, NULL);

	return fd >= 0 && !fstat(fd, &opened) && opened.st_ino == named.st_ino &&
			       opened.st_uid == jit->user &&
			       opened.st_mtime + 1 >= jit->start_seconds
		       ? g_steal_fd(&fd)
		       : -1;
}

void opd_jit_adopt_map(struct opd_jit *jit, int fd)
{
	jit->codes.map.fd = fd;
}

bool opd_is_jitdump(const char *path)
{
	const char *name = strrchr(path, '/');

	return name && g_str_has_prefix(name, "/jit-") && g_str_has_suffix(name, ".dump");
}

bool opd_jit_has_dump(const struct opd_jit *jit)
{
	return jit->codes.dump.fd >= 0;
}

void opd_jit_announce_dump(struct opd_jit *jit, const struct opd_record *record)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/root%s", record->tid, record->text);

	if (jit->codes.dump.fd < 0)
		jit->codes.dump.fd = open_own(jit, AT_FDCWD, path);
}

static void end_epoch(struct opd_jit *jit)
{
	jit->epoch += jit->addresses.count > 0;
	op_pairs_clear(&jit->addresses);
	g_array_set_size(jit->offsets, 0);
}

/* Returns the place for the offset of @address in this epoch. It holds 0 if there is none yet. */
static uint64_t *offset_of(struct opd_jit *jit, uint64_t address)
{
	return &OP_SLOT(jit->offsets, uint64_t, op_pairs_intern(&jit->addresses, address, 0));
}

static uint64_t new_offset(struct opd_jit *jit, uint64_t address)
{
	if (jit->epoch < SERIAL_TAG)
		return OP_JIT_UNNAMED | jit->epoch << OP_JIT_ADDRESS_BITS | address;
	return OP_JIT_UNNAMED | SERIAL_TAG << OP_JIT_ADDRESS_BITS | ++jit->last_serial;
}

uint64_t opd_jit_offset(struct opd_jit *jit, uint64_t address, bool is_return, uint64_t time)
{
	struct waiting frame = { .address = (address - is_return) & OP_JIT_ADDRESS_MASK,
				 .time = time };

	if (jit->codes.dump.fd >= 0 && time >= jit->epoch_start + DUMP_EPOCH)
		end_epoch(jit);
	if (!jit->addresses.count)
		jit->epoch_start = time;

	uint64_t *offset = offset_of(jit, frame.address);

	if (!*offset) {
		*offset = frame.offset = new_offset(jit, frame.address);
		if (jit->waiting->len < MOST_WAITING)
			g_array_append_val(jit->waiting, frame);
	}
	return *offset + is_return;
}

static bool has_time(const struct pass *pass)
{
	return op_now() < pass->deadline;
}

static bool has_times(const struct opd_jit *jit)
{
	return jit->codes.dump.fd >= 0 && !jit->codes.parser.has_own_clock;
}

/*
 * Gives @frame the name of the code in @mapping. If that is NULL, it stays without one for good,
 * and its alias spares reports the search for one in later files.
 */
static void settle(struct opd_jit *jit, const struct pass *pass, struct waiting frame,
		   const struct opd_mapping *mapping)
{
	struct op_stored_code code;
	uint64_t offset;

	if (mapping && opd_jit_codes_describe(&jit->codes, mapping, frame.address, &code, &offset))
		pass->name(pass->data, jit->image, frame.offset, offset, &code);
	else
		pass->name(pass->data, jit->image, frame.offset, OP_JIT_UNNAMED | frame.address,
			   NULL);
}

/*
 * Names the frames whose time the jitdump has passed. For a later one, newer code for its address
 * may still be in the runtime's buffer. Returns false if time ran out.
 */
static bool follow_dump(struct opd_jit *jit, const struct pass *pass)
{
	struct opd_jit_file *dump = &jit->codes.dump;
	bool has_more = true, is_in_time = true;
	guint done = 0;

	while (done < jit->waiting->len && has_times(jit) && (is_in_time = has_time(pass))) {
		struct waiting frame = g_array_index(jit->waiting, struct waiting, done);

		if (frame.time <= jit->codes.parser.time) {
			settle(jit, pass, frame,
			       opd_space_find(&dump->space, frame.address, frame.time));
			done++;
		} else if (has_more) {
			opd_space_forget(&dump->space,
					 op_sub_saturating(frame.time, LONGEST_DELAY));
			has_more = opd_jit_file_read(dump, UINT64_MAX, pass->is_last);
		} else {
			break;
		}
	}
	if (done) {
		g_array_remove_range(jit->waiting, 0, done);
		end_epoch(jit);
	}
	return is_in_time;
}

/* Returns the size of the file @fd, or 0 if there is none. */
static uint64_t size_of(int fd)
{
	struct stat status;

	return fd < 0 || fstat(fd, &status) ? 0 : (uint64_t)status.st_size;
}

static void open_map(struct opd_jit *jit)
{
	g_autofree char *name = g_strdup_printf("perf-%u.map", jit->inner_pid);

	if (jit->codes.map.fd < 0)
		jit->codes.map.fd = open_own(jit, jit->tmp, name);
}

/* Frees the mount of @file. What frames still need of it is parsed later, from memory. */
static void let_file_go(const struct opd_jit *jit, const struct opd_jit_file *file)
{
	if (!opd_pins_mount(file->fd))
		return;
	if (jit->waiting->len || jit->scan.frames->len)
		opd_move_to_memory(file->fd, file->done);
	else
		opd_vacate(file->fd);
}

void opd_jit_let_go(struct opd_jit *jit)
{
	if (jit->is_let_go)
		return;
	jit->is_let_go = true;
	if (opd_pins_mount(jit->tmp)) {
		open_map(jit);
		op_close(&jit->tmp);
	}
	let_file_go(jit, &jit->codes.map);
	let_file_go(jit, &jit->codes.dump);
}

/* Begins a scan for all waiting frames, unless they can only go on waiting. */
static void begin_scan(struct opd_jit *jit, bool is_last)
{
	struct opd_jit_codes *codes = &jit->codes;
	GArray *empty = jit->scan.frames;

	if (!jit->waiting->len || (has_times(jit) && !is_last))
		return;
	open_map(jit);
	if (codes->map.fd < 0 && codes->dump.fd < 0 && !is_last)
		return;
	jit->scan = (struct scan){
		.frames = jit->waiting,
		.is_last = is_last,
		/* Code that never left the buffer of a jitdump may be in the map. */
		.map_size = codes->dump.fd < 0 || is_last ? size_of(codes->map.fd) : 0,
		.dump_size = has_times(jit) ? 0 : size_of(codes->dump.fd),
	};
	jit->waiting = empty;
	end_epoch(jit);
}

static void look_up(struct opd_jit *jit, const struct pass *pass, struct waiting frame)
{
	const struct opd_mapping *mapping = opd_space_find(
		&jit->codes.dump.space, frame.address, has_times(jit) ? frame.time : UINT64_MAX);

	if (!mapping && jit->scan.map_size)
		mapping = opd_jit_codes_find_in_map(&jit->codes, frame.address);
	if (mapping || jit->scan.is_last) {
		settle(jit, pass, frame, mapping);
		return;
	}

	/* Later frames here would wait for the same scan, so they share the offset. */
	uint64_t *offset = offset_of(jit, frame.address);

	if (!*offset)
		*offset = frame.offset;
	g_array_append_val(jit->waiting, frame);
}

/* Reads @file, which has no times, up to @size. Returns false if time ran out. */
static bool read_up_to(struct opd_jit *jit, const struct pass *pass, struct opd_jit_file *file,
		       uint64_t size)
{
	for (bool has_more = size > 0; has_more;) {
		if (!has_time(pass))
			return false;
		has_more = opd_jit_file_read(file, size, jit->scan.is_last);
		opd_space_forget(&file->space, UINT64_MAX);
	}
	return true;
}

/* Goes on with the open scan, if there is one. Returns false if time ran out. */
static bool finish_scan(struct opd_jit *jit, const struct pass *pass)
{
	struct scan *scan = &jit->scan;

	if (!scan->frames->len)
		return true;
	if (!read_up_to(jit, pass, &jit->codes.dump, scan->dump_size) ||
	    !read_up_to(jit, pass, &jit->codes.map, scan->map_size))
		return false;

	guint done = 0;

	while (done < scan->frames->len && has_time(pass))
		look_up(jit, pass, g_array_index(scan->frames, struct waiting, done++));
	g_array_remove_range(scan->frames, 0, done);
	return !scan->frames->len;
}

bool opd_jit_resolve(struct opd_jit *jit, bool is_last, uint64_t deadline, opd_jit_namer *name,
		     void *data)
{
	struct pass pass = { .is_last = is_last, .deadline = deadline, .name = name, .data = data };

	if (!finish_scan(jit, &pass) || !follow_dump(jit, &pass))
		return false;
	begin_scan(jit, is_last);
	return finish_scan(jit, &pass);
}
