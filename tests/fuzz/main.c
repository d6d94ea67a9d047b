/* libFuzzer's entry points, and the helpers of fuzz.h. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libop/files.h"
#include "libop/store/session.h"
#include "tests/fuzz/fuzz.h"

static void (*target)(struct op_cursor in);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void remember_target(const char *name, void (*run)(struct op_cursor in))
{
	if (!g_strcmp0(name, getenv("OPSIGHT_FUZZ_TARGET")))
		target = run;
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
	const char *scratch = getenv("OPSIGHT_FUZZ_SCRATCH");

	if (!target || !scratch || chdir(scratch)) {
		fputs("fuzzer: start it with \"./dev fuzz\"\n", stderr);
		exit(2);
	}
	g_setenv("XDG_CONFIG_HOME", scratch, TRUE);
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_random_set_seed(1);
	target(op_cursor_over(data, size));
	return 0;
}

struct op_cursor take_piece(struct op_cursor *in)
{
	size_t size = op_take_u16(in);

	return op_take_cursor(in, MIN(size, in->left));
}

void *copy_of(struct op_cursor in)
{
	return g_memdup2(in.at, in.left);
}

char *text_of(struct op_cursor in)
{
	return g_strndup(in.left ? (const char *)in.at : "", in.left);
}

bool write_file(const char *path, struct op_cursor contents)
{
	g_autofree char *folder = g_path_get_dirname(path);
	OP_AUTO_FD fd = g_mkdir_with_parents(folder, 0700)
				? -1
				: open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	return fd >= 0 && op_write_all(fd, contents.at, contents.left);
}

struct op_store *empty_store(const char *path)
{
	struct op_store *store = op_store_open(path, false, NULL);

	g_assert_true(store && op_remove_tree(store->samples, OP_CURRENT_SESSION, NULL));
	return store;
}
