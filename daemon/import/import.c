#include "daemon/import/import.h"

#include <errno.h>
#include <fcntl.h>

#include "daemon/import/job.h"
#include "libop/files.h"

#define PIECE_SIZE (64 << 10)
#define LARGEST_PERF_GIB 64
#define LARGEST_TEXT_GIB 1

static bool starts_with(struct op_cursor bytes, const char *magic)
{
	const void *start = op_take(&bytes, strlen(magic));

	return start && !memcmp(start, magic, strlen(magic));
}

static bool is_perf(struct op_cursor bytes)
{
	return starts_with(bytes, "PERFILE2");
}

/* Refuses by @head, the first bytes of the input, and by the @size that it has so far. */
static bool check_input(struct op_cursor head, uint64_t size, GError **error)
{
	static const struct {
		const char *magic, *cause;
	} others[] = {
		{ "2ELIFREP", "it is perf.data from a big-endian machine, which is not supported" },
		{ "PERFFILE", "it is perf.data in the first format, from before Linux 3.4" },
		{ "\x1f\x8b", "it is compressed with gzip; unpack it first" },
		{ "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first" },
		{ "\3757zXZ", "it is compressed with xz; unpack it first" },
		{ "\177ELF", "it is a program; record it with operf" },
		{ "\x89OPS", "it is a sample file of Opsight's, which reports read as it is" },
		{ "\xff\xfe", "it is UTF-16 text; save it as UTF-8" },
		{ "\xfe\xff", "it is UTF-16 text; save it as UTF-8" },
	};
	unsigned most = is_perf(head) ? LARGEST_PERF_GIB : LARGEST_TEXT_GIB;

	if (!head.left)
		return op_fail(error, OP_ERROR_FORMAT, "it is empty");
	for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
		if (starts_with(head, others[i].magic))
			return op_fail(error, OP_ERROR_FORMAT, "%s", others[i].cause);
	}
	if (!is_perf(head) && memchr(head.at, 0, MIN(head.left, PIECE_SIZE)))
		return op_fail(
			error, OP_ERROR_FORMAT,
			"it is neither perf.data nor folded stacks, nor a folder of OProfile's");
	return size <= (uint64_t)most << 30 ||
	       op_fail(error, OP_ERROR_FORMAT, "it is larger than the limit of %u GiB", most);
}

bool opd_import_bytes(struct op_cursor bytes, uint64_t modified,
		      const struct opd_import_options *options, struct opd_import_result *result,
		      GError **error)
{
	OP_SCOPED(opd_job_clear) struct opd_job job = opd_job_begin(options, result, modified);

	return check_input(bytes, bytes.left, error) &&
	       (is_perf(bytes) ? opd_import_perf : opd_import_folded)(&job, bytes, error) &&
	       opd_job_publish(&job, error);
}

static ssize_t read_piece(int fd, uint8_t *piece)
{
	ssize_t filled = 0, got = 1;

	while (filled < PIECE_SIZE && got > 0) {
		got = TEMP_FAILURE_RETRY(read(fd, piece + filled, (size_t)(PIECE_SIZE - filled)));
		filled += got;
	}
	return got < 0 ? -1 : filled;
}

/* perf.data is read twice, so a stream is copied to a file without a name. Returns -1 or its fd. */
static int spool(int from, GError **error)
{
	g_autofree uint8_t *first = g_malloc(PIECE_SIZE), *later = g_malloc(PIECE_SIZE);
	g_autofree char *name = NULL;
	OP_AUTO_FD to = g_file_open_tmp("opimport-XXXXXX", &name, error);
	struct op_cursor head = op_cursor_over(first, 0);
	ssize_t got = PIECE_SIZE;

	if (to < 0)
		return -1;
	unlink(name);
	for (uint64_t size = 0; got == PIECE_SIZE; size += PIECE_SIZE) {
		uint8_t *piece = size ? later : first;

		got = read_piece(from, piece);
		if (got < 0 || !op_write_all(to, piece, (size_t)got)) {
			op_fail_errno(error, "cannot copy it to %s", g_get_tmp_dir());
			return -1;
		}
		head.left = MAX(head.left, (size_t)got);
		if (!check_input(head, size + (size_t)got, error))
			return -1;
	}
	return g_steal_fd(&to);
}

static bool import_file(int fd, const struct opd_import_options *options,
			struct opd_import_result *result, GError **error)
{
	struct stat status = { 0 };
	uint8_t head[16];
	ssize_t got = pread(fd, head, sizeof(head), 0);

	/* A file past the limit may be too large even to map. */
	fstat(fd, &status);
	if (got > 0 &&
	    !check_input(op_cursor_over(head, (size_t)got), (uint64_t)status.st_size, error))
		return false;

	g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, FALSE, error);

	return file && opd_import_bytes(op_cursor_over(g_mapped_file_get_contents(file),
						       g_mapped_file_get_length(file)),
					op_nanoseconds(status.st_mtim), options, result, error);
}

static bool import_folder(const char *path, const struct opd_import_options *options,
			  struct opd_import_result *result, GError **error)
{
	OP_SCOPED(opd_job_clear) struct opd_job job = opd_job_begin(options, result, 0);

	if (op_is_oprofile_directory(AT_FDCWD, path))
		return opd_import_oprofile(&job, path, error) && opd_job_publish(&job, error);

	g_autofree char *data = g_build_filename(path, "data", NULL);
	g_autofree char *first_thread = g_strconcat(data, ".0", NULL);
	g_autofree char *kcore = g_build_filename(path, "kcore_dir", NULL);

	if (!access(first_thread, F_OK))
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "it is a folder from \"perf record --threads\", which is not "
			       "supported; record without that option");
	if (access(kcore, F_OK))
		return op_fail(error, OP_ERROR_FORMAT,
			       "it is a folder without samples of OProfile's; give the one that "
			       "holds samples/current/{root}");

	OP_AUTO_FD fd = op_open_regular(AT_FDCWD, data, error);

	return fd >= 0 && import_file(fd, options, result, error);
}

static bool import_path(const char *path, const struct opd_import_options *options,
			struct opd_import_result *result, GError **error)
{
	OP_AUTO_FD fd = g_str_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					       : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return op_fail_errno(error, "cannot open it");
	if (S_ISDIR(status.st_mode))
		return import_folder(path, options, result, error);
	if (S_ISREG(status.st_mode))
		return import_file(fd, options, result, error);

	OP_AUTO_FD copy = spool(fd, error);

	return copy >= 0 && import_file(copy, options, result, error);
}

bool opd_import_path(const char *path, const struct opd_import_options *options,
		     struct opd_import_result *result, GError **error)
{
	if (import_path(path, options, result, error))
		return true;
	g_prefix_error(error,
		       "cannot import %s: ", g_str_equal(path, "-") ? "standard input" : path);
	return false;
}
