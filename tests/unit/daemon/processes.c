/* Whose arguments a reading of /proc is, what is kept of it, and how it is shortened. */
#include "daemon/source/arguments.h"
#include "libop/text.h"
#include "libpp/output/text/commands.h"
#include "libpp/profile/load.h"
#include "tests/unit/fixture.h"

#define PARENT 7
#define PID 70
#define WORDS(text) text, sizeof(text)

static struct fixture *begin(void)
{
	struct fixture *fixture = fixture_new();

	fixture->options.logs_processes = true;
	feed_exec(fixture, 1, PARENT, "/make");
	feed_sample(fixture, 5, PARENT, 0x400010);
	return fixture;
}

static void feed_task(struct fixture *fixture, enum opd_record_type type, uint64_t time)
{
	feed(fixture, (struct opd_record){ type, .pid = PID, .tid = PID, .time = time,
					   .parent = { PARENT, PARENT } });
}

static void feed_reading(struct fixture *fixture, uint64_t start, uint64_t end, const char *name,
			 const char *bytes, size_t size)
{
	struct opd_record record = { OPD_ARGUMENTS, .pid = PID, .tid = PID, .time = end,
				     .arguments.read_start = start };
	G_GNUC_UNUSED g_autofree char *text = opd_describe_arguments(&record, bytes, size, 100);

	g_strlcpy(record.arguments.name, name, sizeof(record.arguments.name));
	feed(fixture, record);
}

static const struct pp_rows *load(struct fixture *fixture)
{
	fixture_load(fixture, NULL);
	return pp_load(&(struct pp_request){ .spec = fixture->spec,
					     .directory = fixture->directory,
					     .retain = PP_LABEL_PROCESS | PP_LABEL_COMMAND },
		       NULL);
}

static const struct op_process *find(const struct pp_rows *rows, uint64_t start,
				     const char *program)
{
	return op_processes_find(rows->profile->processes, PID, EPOCH + start, program);
}

TEST(a_reading_counts_only_for_the_program_that_it_was_of, "/processes/subject")
{
	OP_AUTO(fixture) fixture = begin();

	feed_task(fixture, OPD_FORK, 100);
	feed_reading(fixture, 190, 210, "make", WORDS("either\0one"));
	feed_exec(fixture, 200, PID, "/cc1");
	feed_reading(fixture, 220, 230, "other", WORDS("a\0lost exec"));
	feed_reading(fixture, 290, 310, "cc1", WORDS("cc1\0a.c"));
	feed_task(fixture, OPD_EXIT, 300);
	feed_task(fixture, OPD_FORK, 400);
	feed_exec(fixture, 500, PID, "/cc1");
	feed_task(fixture, OPD_EXIT, 600);
	feed_reading(fixture, 610, 620, "cc1", WORDS("cc1\0stranger.c"));

	OP_AUTO(pp_rows) rows = (struct pp_rows *)load(fixture);
	const struct op_process *copy = find(rows, 100, "/make"), *first = find(rows, 100, "/cc1");

	g_assert_null(copy->command);
	g_assert_cmpuint(copy->flags, ==, OP_PROCESS_REPLACED);
	g_assert_true(first == find(rows, 100, NULL));
	g_assert_cmpstr(first->command, ==, "cc1 a.c");
	g_assert_cmpuint(first->since, ==, EPOCH + 200);
	g_assert_cmpuint(first->end, ==, EPOCH + 300);
	g_assert_cmpuint(first->parent, ==, PARENT);
	g_assert_cmpuint(first->parent_start, ==, EPOCH + 1);
	g_assert_null(find(rows, 400, "/cc1")->command);
	g_assert_null(find(rows, 400, "/ld"));
}

TEST(a_command_that_was_never_read_is_masked_too, "/processes/unread-command")
{
	OP_AUTO(fixture) fixture = fixture_new();

	fixture->options.logs_processes = true;
	fixture->header.command = "shop --token hunter2";
	feed_exec(fixture, 100, PID, "/shop");
	opd_collector_set_command(fixture->collector, PID);
	feed_sample(fixture, 150, PID, 0x400010);

	OP_AUTO(pp_rows) rows = (struct pp_rows *)load(fixture);

	g_assert_cmpstr(find(rows, 100, NULL)->command, ==, "shop --token ***");
}

TEST(a_late_reading_finds_its_program, "/processes/late")
{
	OP_AUTO(fixture) fixture = begin();

	feed_task(fixture, OPD_FORK, 100);
	feed_exec(fixture, 200, PID, "/env");
	feed_exec(fixture, 300, PID, "/cc1");
	opd_collector_advance(fixture->collector, 1000);
	g_assert_true(opd_collector_flush(fixture->collector, NULL));
	feed_reading(fixture, 250, 260, "env", WORDS("env\0cc1"));

	OP_AUTO(pp_rows) rows = (struct pp_rows *)load(fixture);

	g_assert_cmpstr(find(rows, 100, "/env")->command, ==, "env cc1");
	g_assert_null(find(rows, 100, "/cc1")->command);
	g_assert_cmpuint(find(rows, 100, "/cc1")->end, ==, 0);
}

TEST(a_title_is_kept_and_arguments_in_pieces_are_not, "/processes/title")
{
	OP_AUTO(fixture) fixture = begin();

	feed_task(fixture, OPD_FORK, 100);
	feed_reading(fixture, 110, 111, "make", WORDS("db\0pg://ann:pw@host"));
	feed_reading(fixture, 120, 121, "make", WORDS("db: idle\0\0\0\0"));
	feed_reading(fixture, 130, 131, "make", WORDS("db: busy   \0"));
	feed_reading(fixture, 140, 141, "make", WORDS("db\0pg\0//ann\0pw\0host"));

	OP_AUTO(pp_rows) rows = (struct pp_rows *)load(fixture);

	g_assert_cmpstr(find(rows, 100, NULL)->command, ==, "db pg://ann:***@host");
	g_assert_cmpstr(find(rows, 100, NULL)->title, ==, "db: busy");
}

TEST(a_secret_in_a_title_may_have_any_character, "/processes/secret-in-title")
{
	static const char *const titles[] = { "app postgres://ann:hun&ter2@db",
					      "app --password=hun;ter2", "app --token hun ter2 -v",
					      "app: TOKEN=hun(ter2", "app --password=hun'ter2" };

	for (size_t i = 0; i < G_N_ELEMENTS(titles); i++) {
		struct opd_record record = { 0 };
		g_autofree char *text =
			opd_describe_arguments(&record, titles[i], strlen(titles[i]) + 1, 100);

		g_assert_true(g_str_has_prefix(text, "app") && g_str_has_suffix(text, "***"));
		g_assert_true(!strstr(text, "hun") && !strstr(text, "ter2"));
	}
}

TEST(a_long_command_is_cut_between_words, "/processes/cut")
{
	struct opd_record record = { 0 };
	g_autofree char *text =
		opd_describe_arguments(&record, WORDS("db\0a b\0pg://ann:hunter2@host"), 22);

	g_assert_cmpstr(text, ==, "db 'a b'");
	g_assert_true(record.arguments.is_cut);
}

TEST(a_shortened_command_fits, "/processes/shorten")
{
	static const char *const pieces[] = { " ", " ",	   " -",       "/",  "/tmp/",
					      "a", "long", "\xc3\xa9", "\n", "\xff" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 3000; round++) {
		OP_AUTO(pp_commands) commands = pp_commands_new();
		g_autoptr(GString) text = g_string_new(NULL);
		size_t width = (size_t)g_rand_int_range(random, 28, 60);

		for (int left = g_rand_int_range(random, 0, 80); left; left--)
			g_string_append(text, pieces[g_rand_int_range(random, round % 2 * 3,
								      G_N_ELEMENTS(pieces))]);
		g_string_append(text, round % 3 ? "" : " z");

		struct op_process process = { .command = text->str };

		pp_commands_add(commands, &process);

		g_autofree char *line = pp_commands_shorten(commands, &process, width);
		g_autofree char *escaped = op_escape(line, NULL);

		g_assert_cmpint(g_utf8_strlen(escaped, -1), <=, (long)width);
	}
}
