/*
 * Old data is made coarser in two steps, and later removed.
 *
 * The first roll-up merges consecutive files of one event and recording that begin within one
 * interval: an hour, or a quarter of the age bound if that is less. It waits until the first began
 * two intervals ago and the last ended one interval ago. The result has buckets of a second, and
 * keeps pids and tids. Two days after its end, that one file is rewritten with buckets of a minute,
 * and without them. The buckets of both lie on the clock, so a window of whole minutes is exact.
 *
 * No sample is lost or counted twice if the daemon is killed meanwhile. The result is written under
 * a hidden name and renamed after the files that it replaces, so 00000003.ops to 00000007.ops
 * become 00000003-00000007.ops. From then on readers skip the originals, which are removed
 * afterwards. A file that is rolled up again keeps its name, so the ranges in names never nest.
 *
 * Over the size bound, the oldest files are brought down to minutes early, and only then are whole
 * files removed, the oldest first. The newest quarter of the bound is spared the first, or a store
 * that has once filled up would never have seconds again. Kept files count for at most half of the
 * bound, so that large programs cannot crowd out all samples.
 */

#include "libop/store/retention.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/files.h"
#include "libop/privilege/access.h"
#include "libop/privilege/writing.h"
#include "libop/store/kept.h"
#include "libop/store/kinds/kinds.h"
#include "libop/store/merge.h"

#define USUAL_INTERVAL (3600 * OP_SECOND)
#define AGE_OF_MINUTES (48 * USUAL_INTERVAL)
#define SPARED_PARTS 4
#define PARTIAL_FILE ".rolling"

struct tier {
	uint64_t bucket_ns;
	uint64_t flags; /* enum op_roll_up bits */
};

static const struct tier seconds = {
	.bucket_ns = OP_SECOND,
	.flags = OP_ROLLED_UP | OP_ROLLED_UP_ON_CLOCK | OP_ROLLED_UP_WITH_TASKS,
};

static const struct tier minutes = {
	.bucket_ns = 60 * OP_SECOND,
	.flags = OP_ROLLED_UP | OP_ROLLED_UP_ON_CLOCK,
};

struct file {
	uint64_t end, start, size; /* @end comes first because it is the sort key. */
	int series;		   /* The descriptor of its event's folder. */
	const char *name;
	const char *recording; /* Its id and its host's name, interned. NULL if unknown. */
	uint64_t event_index;  /* Events of one name share a folder, and this tells them apart. */
	bool is_rolled_up, is_growing;
	bool is_fine;	 /* It is finished, and could be brought down to minutes. */
	bool is_settled; /* This survey has replaced it, or failed to. */
};

struct survey {
	struct op_store *store;
	GArray *folders; /* A descriptor for each event's folder. */
	GArray *files;
	GStringChunk *strings;
	uint64_t interval;
};

static void close_folder(void *fd)
{
	op_close(fd);
}

/* An earlier roll-up may have been killed before it removed what it replaced. */
static void remove_superseded(int series, const GPtrArray *names, const GPtrArray *wanted)
{
	for (guint i = 0; names && i < names->len; i++) {
		if (g_str_has_suffix(names->pdata[i], OP_SAMPLE_SUFFIX) &&
		    !g_ptr_array_find_with_equal_func((GPtrArray *)wanted, names->pdata[i],
						      g_str_equal, NULL))
			op_unlink_at(series, names->pdata[i], 0);
	}
}

static void list_files(struct survey *survey, int series)
{
	/* Listed first, so that a file that the recorder begins now never looks superseded. */
	g_autoptr(GPtrArray) present = op_list_directory(series, ".", NULL);
	g_autoptr(GPtrArray) names = op_series_files(series, ".", NULL);
	struct stat status;

	if (!names)
		return;
	remove_superseded(series, present, names);
	OP_EACH(char, name, names) {
		if (op_stat_at(series, name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;

		OP_AUTO(op_reader) reader = op_reader_open(series, name, NULL);
		struct file file = {
			.end = op_nanoseconds(status.st_mtim),
			.size = (uint64_t)status.st_size,
			.series = series,
			.name = g_string_chunk_insert(survey->strings, name),
			.is_growing = reader ? op_reader_is_growing(reader) : !status.st_size,
		};

		if (reader && !file.is_growing) {
			const struct op_header *header = op_reader_header(reader);
			g_autofree char *recording =
				g_strjoin(" ", header->recording, header->host, NULL);

			op_reader_find_span(reader, &file.start, &file.end);
			file.recording = g_string_chunk_insert_const(survey->strings, recording);
			file.event_index = header->event_index;
			file.is_rolled_up = header->is_rolled_up;
			/* Without its pids, a roll-up has little left to lose. */
			file.is_fine = !header->is_rolled_up ||
				       header->is_rolled_up & OP_ROLLED_UP_WITH_TASKS;
			/* Each file repeats the levels that it begins with, so they cannot be
			 * summed. */
			file.is_fine &= !op_level_columns(header);
		}
		g_array_append_val(survey->files, file);
	}
}

static void list_all(struct survey *survey)
{
	g_array_set_size(survey->files, 0);
	for (guint i = 0; i < survey->folders->len; i++)
		list_files(survey, g_array_index(survey->folders, int, i));
}

/* Whether the tables of @writer, made from @bytes of files, are likely to have room for @next. */
static bool has_room(const struct op_writer *writer, uint64_t bytes, const struct file *next)
{
	double growth = (double)(bytes + next->size) / (double)bytes;

	return (double)op_writer_memory(writer) * growth <= OP_HISTORY_FILE_MEMORY;
}

/* Merges as many of the @count @files as fit in memory. Returns how many, or 0 on failure. */
static guint merge_files(const struct file *files, guint count, const struct tier *tier, int fd)
{
	OP_AUTO(op_writer) writer = NULL;
	struct op_header header;
	guint merged = 0;

	for (uint64_t bytes = 0;
	     merged < count && (!writer || has_room(writer, bytes, files + merged));
	     bytes += files[merged++].size) {
		OP_AUTO(op_reader) reader = op_reader_open(files->series, files[merged].name, NULL);

		if (!reader)
			break;
		header = *op_reader_header(reader);
		header.is_rolled_up = tier->flags;
		header.bucket_ns = tier->bucket_ns;
		writer = writer ? writer : op_writer_new(fcntl(fd, F_DUPFD_CLOEXEC, 0), &header);
		op_merge(writer, &header, reader, NULL, NULL);
		/* A merged file would hide the damage from reports. */
		if (op_reader_damaged_blocks(reader))
			return 0;
	}
	return writer && op_writer_finish(writer, NULL) && !fsync(fd) ? merged : 0;
}

/* Replaces as many of the @count @files as fit in memory. Returns the new file's size, or 0. */
static uint64_t roll_up(struct file *files, guint count, const struct tier *tier)
{
	int series = files->series;
	struct stat first, result;

	op_unlink_at(series, PARTIAL_FILE, 0);

	OP_AUTO_FD fd = op_create_at(series, PARTIAL_FILE, O_WRONLY | O_CREAT | O_EXCL, 0600);
	guint merged = fd < 0 ? 0 : merge_files(files, count, tier, fd);
	g_autofree char *name = g_strdup_printf("%08" PRIu64 "-%08" PRIu64 OP_SAMPLE_SUFFIX,
						op_file_range(files->name).first,
						op_file_range(files[MAX(merged, 1) - 1].name).last);

	/* From the rename on, readers pass over the files that the new one names. */
	if (!merged || op_stat_at(series, files->name, &first, 0) || fstat(fd, &result) ||
	    op_set_mode_at(series, PARTIAL_FILE, fd, first.st_mode) ||
	    op_rename_in(series, PARTIAL_FILE, name)) {
		op_unlink_at(series, PARTIAL_FILE, 0);
		files->is_settled = true;
		return 0;
	}
	for (guint i = 0; i < merged; i++) {
		if (!g_str_equal(files[i].name, name))
			op_unlink_at(series, files[i].name, 0);
		files[i].is_settled = true;
		files[i].size = 0;
	}
	return files->size = (uint64_t)result.st_size;
}

static bool can_join(const struct file *first, const struct file *next, uint64_t interval)
{
	return next->series == first->series && next->is_fine && !next->is_settled &&
	       next->recording == first->recording && next->event_index == first->event_index &&
	       !first->is_rolled_up && !next->is_rolled_up && next->start < first->start + interval;
}

/* Returns how many files from @first on make one roll-up, if they may have @bytes together. */
static guint count_group(const struct survey *survey, const struct file *first, uint64_t bytes)
{
	const struct file *end = &g_array_index(survey->files, struct file, survey->files->len);
	uint64_t size = first->size;
	guint count = 1;

	while (first + count < end && can_join(first, first + count, survey->interval) &&
	       (size += first[count].size) <= bytes)
		count++;
	return count;
}

/* Makes at most one roll-up for each event, so that a backlog is spread over several calls. */
static void roll_up_old(struct survey *survey, uint64_t now)
{
	uint64_t interval = survey->interval;
	int done = -1;

	for (guint i = 0; i < survey->files->len; i++) {
		struct file *first = &g_array_index(survey->files, struct file, i);

		if (!first->is_fine || first->series == done)
			continue;

		guint count = count_group(survey, first, UINT64_MAX);
		uint64_t age = op_sub_saturating(now, first[count - 1].end);
		bool is_due = age > AGE_OF_MINUTES || (!first->is_rolled_up && age > interval &&
						       first->start + 2 * interval < now);

		if (is_due && roll_up(first, count, age > AGE_OF_MINUTES ? &minutes : &seconds))
			done = first->series;
	}
	if (done >= 0)
		list_all(survey);
}

static bool is_expired(const struct file *file, const struct op_retention *retention, uint64_t now)
{
	return retention->age_ns && file->end + retention->age_ns < now;
}

/* Brings the oldest files down to minutes while the size bound is exceeded. */
static void make_room(struct survey *survey, const struct op_retention *retention, uint64_t now)
{
	uint64_t kept = MIN(op_kept_size(survey->store), retention->bytes / 2);
	uint64_t spared = retention->bytes / SPARED_PARTS;
	bool has_changed = false;

	for (;;) {
		uint64_t total = kept, fine = 0;
		struct file *oldest = NULL;

		for (guint i = 0; i < survey->files->len; i++) {
			struct file *file = &g_array_index(survey->files, struct file, i);

			if (is_expired(file, retention, now))
				continue;
			total += file->size;
			if (!file->is_fine || file->is_settled)
				continue;
			fine += file->size;
			oldest = oldest && oldest->start <= file->start ? oldest : file;
		}
		if (total <= retention->bytes || !oldest || fine <= spared)
			break;
		if (roll_up(oldest, count_group(survey, oldest, fine - spared), &minutes))
			has_changed = true;
	}
	if (has_changed)
		list_all(survey);
}

static void remove_oldest(struct survey *survey, const struct op_retention *retention, uint64_t now)
{
	uint64_t samples = 0, kept = op_kept_size(survey->store);
	bool needs_pruning = false;

	g_array_sort(survey->files, op_compare_keys);
	for (guint i = 0; i < survey->files->len; i++)
		samples += g_array_index(survey->files, struct file, i).size;
	for (guint i = 0; i < survey->files->len; i++) {
		const struct file *file = &g_array_index(survey->files, struct file, i);
		bool is_old = is_expired(file, retention, now);

		if (!is_old && needs_pruning) {
			op_kept_prune(survey->store);
			kept = op_kept_size(survey->store);
			needs_pruning = false;
		}
		if (!is_old && !(retention->bytes &&
				 samples + MIN(kept, retention->bytes / 2) > retention->bytes))
			break;
		if (!file->is_growing && !op_unlink_at(file->series, file->name, 0)) {
			samples -= file->size;
			needs_pruning = true;
		}
	}
	if (needs_pruning)
		op_kept_prune(survey->store);
}

void op_retain(struct op_store *store, const struct op_retention *retention, uint64_t now)
{
	OP_AUTO_FD session = op_open_subdirectory(store->samples, OP_CURRENT_SESSION, 0, NULL);
	g_autoptr(GPtrArray) events = session < 0 ? NULL : op_list_directory(session, ".", NULL);
	g_autoptr(GArray) folders = OP_SLOTS_NEW(int), files = OP_SLOTS_NEW(struct file);

	if (!events || (!retention->age_ns && !retention->bytes))
		return;

	struct survey survey = {
		.store = store,
		.folders = folders,
		.files = files,
		.strings = g_string_chunk_new(1024),
		.interval = retention->age_ns ? MIN(USUAL_INTERVAL, retention->age_ns / 4)
					      : USUAL_INTERVAL,
	};

	g_array_set_clear_func(folders, close_folder);
	OP_EACH(char, event, events) {
		int series = op_open_subdirectory(session, event, 0, NULL);

		if (series >= 0)
			g_array_append_val(folders, series);
	}
	list_all(&survey);
	roll_up_old(&survey, now);
	if (retention->bytes)
		make_room(&survey, retention, now);
	remove_oldest(&survey, retention, now);
	g_string_chunk_free(survey.strings);
}
