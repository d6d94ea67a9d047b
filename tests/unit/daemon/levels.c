/* Live and mapped bytes, on made-up records against a plain model. */

#include <signal.h>
#include <sys/resource.h>

#include "daemon/collect/kinds/address_space.h"
#include "daemon/runtime/mapping_tag.h"
#include "libop/store/kinds/kinds.h"
#include "libpp/output/export/archive_samples.h"
#include "libpp/profile/load.h"
#include "tests/unit/fixture.h"

#define PID 7
#define BUCKETS 60
#define PAGES 24
#define SITES 4

static void begin(struct fixture *fixture)
{
	op_describe_kind(&fixture->header, OP_KIND_HEAP);
	fixture->header.period = 1;
	fixture->options.deepest_stack = 8;
	feed_exec(fixture, 1, PID, "/bin/app");
}

static void feed_block(struct fixture *fixture, enum opd_record_type type, uint64_t time,
		       uint32_t pid, struct opd_block block)
{
	feed(fixture, (struct opd_record){
			      .type = type, .pid = pid, .tid = pid, .time = time, .block = block });
}

static void feed_task(struct fixture *fixture, enum opd_record_type type, uint64_t time,
		      uint32_t pid)
{
	feed(fixture,
	     (struct opd_record){
		     .type = type, .pid = pid, .tid = pid, .time = time, .parent = { PID, PID } });
}

/* Writes the samples up to @time, with a count of wall time as a recorder would. */
static void flush_at(struct fixture *fixture, uint64_t time)
{
	opd_collector_advance(fixture->collector, time);
	opd_collector_count_all(fixture->collector, OP_COUNT_WALL_NS, 1);
	g_assert_true(opd_collector_flush(fixture->collector, NULL));
}

/* Checks the level at the end of each bucket from @first up to @end, and at the end of all. */
static void check_window(const struct fixture *fixture, const uint64_t *truth, int first, int end)
{
	g_autofree char *word = g_strdup_printf("time:%dms-%dms", 100 * first, 100 * end);
	OP_AUTO(pp_spec) spec = pp_spec_parse((const char *[]){ word, NULL }, NULL);
	struct pp_request request = { spec, fixture->directory,
				      .measures = (const char *[]){ "live-bytes", NULL } };
	OP_AUTO(pp_rows) whole = pp_load(&request, NULL);

	g_assert_cmpuint(whole->totals->weight, ==, truth[end - 1]);
	request.slicing =
		(struct pp_slicing){ EPOCH + (uint64_t)first * OP_BUCKET_NS, OP_BUCKET_NS };

	OP_AUTO(pp_rows) sliced = pp_load(&request, NULL);

	for (int bucket = first; bucket < end; bucket++) {
		uint64_t sum = 0;

		PP_EACH_ROW(row, sliced)
			sum += row->time <= EPOCH + (uint64_t)bucket * OP_BUCKET_NS
				       ? row->cost.weight
				       : 0;
		g_assert_cmpuint(sum, ==, truth[bucket]);
	}
}

static void archive_window(struct fixture *to, const struct fixture *from, const char *word)
{
	OP_AUTO(pp_spec) spec = pp_spec_parse((const char *[]){ word, NULL }, NULL);
	OP_AUTO(pp_rows) rows =
		pp_load(&(struct pp_request){ spec, from->directory, .allow_empty = true }, NULL);

	g_assert_true(pp_archive_samples(to->store, rows->profile, NULL));
}

TEST(a_level_is_the_same_whichever_files_are_read, "/levels/windows")
{
	for (uint32_t seed = 0; seed < 4; seed++) {
		OP_AUTO(fixture) fixture = fixture_new();
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct opd_block blocks[30] = { 0 };
		uint64_t truth[BUCKETS], live = 0, serial = 0;

		fixture->options.series.segment_ns = OP_SECOND;
		begin(fixture);
		for (uint64_t bucket = 0; bucket < BUCKETS; bucket++) {
			for (int i = g_rand_int_range(random, 0, 6); i--;) {
				struct opd_block *block =
					&blocks[g_rand_int_range(random, 0, G_N_ELEMENTS(blocks))];
				uint64_t old = block->size,
					 time = bucket * OP_BUCKET_NS + 10 + ++serial;

				block->size = old ? 0 : (uint64_t)g_rand_int_range(random, 1, 5000);
				block->serial = old ? block->serial : serial;
				feed_block(fixture, old ? OPD_RELEASE : OPD_ALLOCATION, time, PID,
					   *block);
				live += block->size - old;
			}
			truth[bucket] = live;
			flush_at(fixture, (bucket + 1) * OP_BUCKET_NS);
		}
		for (int first = 1; first < BUCKETS; first += 3)
			check_window(fixture, truth, first,
				     g_rand_int_range(random, first + 1, BUCKETS + 1));
		fixture_load(fixture, NULL);
		g_assert_cmpuint(fixture->profile->selection->files->len, >=, 5);
		check_window(fixture, truth, 1, BUCKETS);

		OP_AUTO(fixture) archive = fixture_new();

		archive_window(archive, fixture, "time:3s-6s");
		archive_window(archive, fixture, "time:0s-3s");
		check_window(archive, truth, 1, BUCKETS);
	}
}

TEST(a_level_ends_with_its_process_or_program, "/levels/processes")
{
	OP_AUTO(fixture) fixture = fixture_new();
	uint64_t truth[BUCKETS];

	begin(fixture);
	feed_block(fixture, OPD_ALLOCATION, 10, PID, (struct opd_block){ 1, 1 });
	for (uint32_t child = 1; child <= 2; child++) {
		feed_task(fixture, OPD_FORK, 20, PID + child);
		feed_block(fixture, OPD_ALLOCATION, 30, PID + child,
			   (struct opd_block){ 1, 10 * (uint64_t)child });
	}
	feed_task(fixture, OPD_EXIT, OP_SECOND + 1, PID + 1);
	feed_exec(fixture, 3 * OP_SECOND + 1, PID + 2, "/bin/other");
	for (uint64_t bucket = 0; bucket < BUCKETS; bucket++) {
		truth[bucket] = 1 + (bucket < 10 ? 10U : 0) + (bucket < 30 ? 20U : 0);
		flush_at(fixture, (bucket + 1) * OP_BUCKET_NS);
	}
	check_window(fixture, truth, 0, BUCKETS);
	check_window(fixture, truth, 20, 21);
}

TEST(a_level_is_right_again_after_a_write_has_failed, "/levels/failed-write")
{
	OP_AUTO(fixture) fixture = fixture_new();
	sighandler_t handler = signal(SIGXFSZ, SIG_IGN);
	struct rlimit usual;
	uint64_t truth[BUCKETS];

	begin(fixture);
	feed_block(fixture, OPD_ALLOCATION, 10, PID, (struct opd_block){ 1, 100 });
	flush_at(fixture, OP_BUCKET_NS);
	feed_block(fixture, OPD_RELEASE, OP_BUCKET_NS + 1, PID, (struct opd_block){ 1 });
	feed_block(fixture, OPD_ALLOCATION, OP_BUCKET_NS + 2, PID, (struct opd_block){ 2, 7 });
	opd_collector_advance(fixture->collector, 2 * OP_BUCKET_NS);
	getrlimit(RLIMIT_FSIZE, &usual);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, usual.rlim_max });

	bool is_written = opd_collector_flush(fixture->collector, NULL);

	setrlimit(RLIMIT_FSIZE, &usual);
	signal(SIGXFSZ, handler);
	g_assert_false(is_written);
	for (uint64_t bucket = 2; bucket < BUCKETS; bucket++) {
		truth[bucket] = 7;
		flush_at(fixture, (bucket + 1) * OP_BUCKET_NS);
	}
	check_window(fixture, truth, 4, BUCKETS);
}

static void count_change(void *sums, uint32_t site, int64_t change)
{
	((int64_t *)sums)[site] += change;
}

struct made_space {
	struct opd_address_space *space;
	int64_t sums[SITES + 1];
	int pages[PAGES]; /* The site of each, 0 if it is reserved, or -1. */
};

static void apply(struct made_space *made, enum opr_mapping_change change, int start, int size,
		  int site)
{
	struct opd_record record = {
		.tid = PID,
		.block = { opr_mapping_tag(change, (uint64_t)start), (uint64_t)size },
	};

	opd_address_space_apply(made->space, &record, (uint32_t)site, count_change, made->sums);
}

static void fill(struct made_space *made, int start, int size, int site)
{
	for (int page = start; page < start + size; page++)
		made->pages[page] = site;
}

static void change_at_random(struct made_space *made, GRand *random)
{
	enum opr_mapping_change change =
		(enum opr_mapping_change)g_rand_int_range(random, OPR_MAP, OPR_MOVE_TO + 1);
	int start = g_rand_int_range(random, 0, PAGES - 8), size = g_rand_int_range(random, 1, 8);
	bool has_stack = change == OPR_MAP || change == OPR_COMMIT || change == OPR_MOVE_TO;
	int site = has_stack ? g_rand_int_range(random, 1, SITES + 1) : 0;

	if (change == OPR_MOVE_TO) {
		int from = g_rand_int_range(random, 0, PAGES - 3), was = made->pages[from];

		apply(made, OPR_MOVE_FROM, from, 3, 0);
		fill(made, from, was < 0 ? 0 : 3, -1);
		fill(made, start, size, was > 0 ? site : was);
	} else if (change == OPR_COMMIT || change == OPR_DECOMMIT) {
		for (int page = start; page < start + size; page++)
			fill(made, page, made->pages[page] >= 0 && !site != !made->pages[page],
			     site);
	} else if (change != OPR_MOVE_FROM) {
		fill(made, start, size, change == OPR_UNMAP ? -1 : site);
	}
	apply(made, change, start, size, site);
}

TEST(mapped_bytes_are_those_of_a_table_of_pages, "/levels/mappings")
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct made_space made = { .space = opd_address_space_new() };

	fill(&made, 0, PAGES, -1);
	for (int turn = 0; turn < 5000; turn++) {
		change_at_random(&made, random);
		for (int site = 1; site <= SITES; site++) {
			int64_t count = 0;

			for (int page = 0; page < PAGES; page++)
				count += made.pages[page] == site;
			g_assert_cmpint(made.sums[site], ==, count);
		}
	}
	opd_address_space_free(made.space);
}

TEST(a_mapping_of_what_a_move_gave_up_outlasts_the_move, "/levels/overtaken-move")
{
	struct made_space made = { .space = opd_address_space_new() };

	apply(&made, OPR_MAP, 0, 4, 1);
	apply(&made, OPR_MOVE_FROM, 0, 4, 0);
	apply(&made, OPR_MAP, 0, 2, 2);
	apply(&made, OPR_MOVE_TO, 10, 8, 3);
	g_assert_cmpint(made.sums[1], ==, 0);
	g_assert_cmpint(made.sums[2], ==, 2);
	g_assert_cmpint(made.sums[3], ==, 8);
	opd_address_space_free(made.space);
}
