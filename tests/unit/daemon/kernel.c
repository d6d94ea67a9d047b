/* Names in a made-up kernel. */

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/unit/fixture.h"

#define KALLSYMS                                                                                   \
	"ffffffff81000000 T _stext\nffffffff81000000 T _text\nffffffff81000000 T startup\n"        \
	"ffffffff81000100 T schedule\nffffffff81000100 T __sched_text_start\n"                     \
	"ffffffff81000200 t helper\nffffffff81000300 T _etext\nffffffff82000000 D jiffies\n"
#define TEXT UINT64_C(0xffffffff81000000)
#define MODULE UINT64_C(0xffffffffc0000000)

TEST(kernel_names, "/kernel/functions-keep-their-bounds")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture_write(fixture, "proc/kallsyms", KALLSYMS);
	feed_exec(fixture, 10, 7, "/app");
	feed_sample(fixture, 20, 7, TEXT + 0xff);
	feed_sample(fixture, 21, 7, TEXT + 0x100);
	feed_sample(fixture, 22, 7, TEXT + 0x2ff);
	feed_sample(fixture, 23, 7, TEXT + 0x300);
	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, "/app", "/proc/kallsyms", "startup"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "/proc/kallsyms", "schedule"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "/proc/kallsyms", "helper"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "/proc/kallsyms", PP_NO_SYMBOLS), ==, 1);
}

TEST(hidden_kernel, "/kernel/hidden-addresses-are-explained")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture_write(fixture, "proc/kallsyms",
		      "0000000000000000 T _stext\n0000000000000000 T schedule\n");
	feed_exec(fixture, 10, 7, "/app");
	feed_sample(fixture, 20, 7, TEXT);
	fixture_load(fixture, "kallsyms");
	g_assert_cmpuint(samples_in(fixture, NULL, NULL, PP_NO_SYMBOLS), ==, 1);
	g_assert_nonnull(strstr(op_notes_first(fixture->profile->notes), "addresses"));
}

TEST(replaced_module, "/kernel/module-replaced-at-one-address")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture_write(
		fixture, "proc/kallsyms",
		KALLSYMS
		"ffffffffc0000080 t ext4_write\t[ext4]\nffffffffc0000000 t ext4_read\t[ext4]\n");
	fixture_write(fixture, "proc/modules", "ext4 4096 1 - Live 0xffffffffc0000000\n");
	feed_exec(fixture, 10, 7, "/app");
	feed_sample(fixture, 20, 7, MODULE + 0x10);
	feed_sample(fixture, 21, 7, MODULE + 0x90);
	opd_collector_advance(fixture->collector, 100);
	fixture_write(fixture, "proc/kallsyms", KALLSYMS "ffffffffc0000000 t xfs_read\t[xfs]\n");
	fixture_write(fixture, "proc/modules", "xfs 4096 0 - Live 0xffffffffc0000000 (E)\n");
	feed_sample(fixture, OP_SECOND, 7, MODULE + 0x10);
	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, "/app", "/ext4", "ext4_read"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "/ext4", "ext4_write"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "/xfs", "xfs_read"), ==, 1);
}

static void feed_bpf(struct fixture *fixture, uint64_t time, const char *name, bool is_gone)
{
	feed(fixture,
	     (struct opd_record){
		     .type = OPD_KERNEL_CODE,
		     .time = time,
		     .text = name,
		     .code = { .start = MODULE, .size = 0x40, .is_bpf = true, .is_gone = is_gone },
	     });
}

TEST(replaced_bpf, "/kernel/bpf-program-replaced-at-one-address")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture_write(fixture, "proc/kallsyms", KALLSYMS);
	feed_exec(fixture, 10, 7, "/app");
	feed_bpf(fixture, 20, "bpf_prog_aa_first", false);
	feed_sample(fixture, 21, 7, MODULE + 8);
	feed_bpf(fixture, 30, "bpf_prog_aa_first", true);
	feed_sample(fixture, 31, 7, MODULE + 8);
	feed_bpf(fixture, 40, "bpf_prog_bb_second", false);
	feed_sample(fixture, 41, 7, MODULE + 8);
	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, "/app", "[bpf]", "bpf_prog_aa_first"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "[bpf]", "bpf_prog_bb_second"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", NULL, PP_NO_SYMBOLS), ==, 1);
}

static void feed_kernel_stack(struct fixture *fixture, uint64_t time, uint64_t leaf,
			      uint64_t caller)
{
	const uint64_t chain[] = { PERF_CONTEXT_KERNEL, leaf, caller };

	feed(fixture, (struct opd_record){ OPD_SAMPLE, .pid = 7, .tid = 7, .time = time,
					   .sample = { OPD_MODE_KERNEL, leaf, .chain = chain,
						       .chain_length = G_N_ELEMENTS(chain) } });
}

/* Advances past all records while the symbols are held back, and only then gives them as @text. */
static void advance_before_symbols(struct fixture *fixture, uint64_t horizon, const char *text)
{
	g_autofree char *path = g_build_filename(fixture->directory, "proc/kallsyms", NULL);

	unlink(path);
	g_assert_no_errno(mkfifo(path, 0600));
	opd_collector_advance(fixture->collector, horizon);

	FILE *pipe = fopen(path, "w");

	fputs(text, pipe);
	fclose(pipe);
	g_assert_true(opd_collector_flush(fixture->collector, NULL));
}

static uint64_t samples_under(const struct fixture *fixture, const char *function)
{
	OP_AUTO(pp_symbols) symbols = pp_symbols_new(
		fixture->calls, &(struct pp_symbols_options){ .inclusive = true }, NULL);
	uint64_t samples = 0;

	OP_EACH(struct symbol_entry, entry, symbols->entries)
		samples += g_str_equal(entry->name, function) ? entry->inclusive->count : 0;
	return samples;
}

TEST(read_aside, "/kernel/collector-goes-on-while-symbols-are-read")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture->header.unwind = OP_UNWIND_RULES;
	fixture->options.deepest_stack = 8;
	fixture_write(fixture, "proc/modules", "");
	feed_exec(fixture, 10, 7, "/app");
	opd_kernel_read_aside(opd_collector_kernel(fixture->collector));
	/* The call is the last instruction of schedule(). */
	feed_kernel_stack(fixture, 20, TEXT + 0x10, TEXT + 0x200);
	feed_bpf(fixture, 30, "bpf_prog_aa_first", false);
	feed_sample(fixture, 31, 7, MODULE + 8);
	feed_bpf(fixture, 40, "bpf_prog_aa_first", true);
	feed_sample(fixture, 41, 7, MODULE + 8);
	feed_exec(fixture, 50, 7, "/next");
	feed_sample(fixture, 60, 7, TEXT + 0x200);
	advance_before_symbols(fixture, 100, KALLSYMS);

	fixture_write(fixture, "proc/modules", "xfs 4096 0 - Live 0xffffffffc0000000\n");
	feed_kernel_stack(fixture, OP_SECOND, MODULE + 0x10, TEXT + 0x200);
	advance_before_symbols(fixture, 2 * OP_SECOND,
			       KALLSYMS "ffffffffc0000000 t xfs_read\t[xfs]\n");

	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, NULL, NULL, NULL), ==, 5);
	g_assert_cmpuint(samples_in(fixture, "/app", "/proc/kallsyms", "startup"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", "[bpf]", "bpf_prog_aa_first"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/app", NULL, PP_NO_SYMBOLS), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/next", "/proc/kallsyms", "helper"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, "/next", "/xfs", "xfs_read"), ==, 1);
	g_assert_cmpuint(samples_under(fixture, "schedule"), ==, 2);
}
