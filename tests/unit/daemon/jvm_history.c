/* What was at an address of a JVM, when that can be read only later. */
#include "daemon/language/hotspot/history.h"
#include "tests/unit/fixture.h"

#define ADDRESS 0x1080

/* The one thing that the made-up JVM has. */
struct thing {
	struct opd_jvm_tenant tenant;
	char name;
};

struct world {
	struct opd_jvm_history history;
	struct thing thing;
	bool has_ended;
	unsigned looks;
};

static bool is_readable(void *data)
{
	return !((struct world *)data)->has_ended;
}

static struct opd_jvm_tenant *read_thing(void *data, G_GNUC_UNUSED uint64_t address)
{
	struct world *world = data;

	return world->thing.name && !world->has_ended
		       ? g_memdup2(&world->thing, sizeof(world->thing))
		       : NULL;
}

static bool is_still_there(void *data, struct opd_jvm_tenant *tenant)
{
	struct world *world = data;

	world->looks++;
	return !world->has_ended && ((struct thing *)tenant)->name == world->thing.name;
}

static void release(struct opd_jvm_tenant *tenant)
{
	g_free(tenant);
}

static void begin(struct world *world)
{
	static const struct opd_jvm_history_ops ops = { .read = read_thing,
							.is_still_there = is_still_there,
							.is_readable = is_readable,
							.release = release };

	*world = (struct world){ .thing = { { .start = 0x1000, .size = 0x100 }, 'a' } };
	opd_jvm_history_init(&world->history, &ops, world);
}

/* Returns a time after all earlier looks, and before all later ones. */
static uint64_t instant(void)
{
	g_usleep(1);

	uint64_t time = op_now();

	g_usleep(1);
	return time;
}

static char name_of(const struct opd_jvm_tenant *tenant)
{
	return (char)(tenant ? ((const struct thing *)tenant)->name : '-');
}

/* @wanted has the name of the tenant and that of its rival, or "-" for none. */
static void expect(struct world *world, uint64_t time, const char *wanted)
{
	struct opd_jvm_finding found = opd_jvm_history_find(&world->history, ADDRESS, time);
	char names[] = { name_of(found.tenant), name_of(found.rival), 0 };

	g_assert_cmpstr(names, ==, wanted);
}

TEST(reuse, "/jvm-history/each sample gets the code of its time, or both that it may be")
{
	struct world world;

	begin(&world);

	uint64_t early = instant();

	expect(&world, early, "a-");

	uint64_t between = instant();

	world.thing = (struct thing){ { .start = 0x1040, .size = 0x100 }, 'b' };
	expect(&world, between, "ba");
	expect(&world, instant(), "b-");
	expect(&world, early, "a-");
	expect(&world, between, "ba");
	opd_jvm_history_clear(&world.history);
}

TEST(freed, "/jvm-history/code that is freed, or whose process ends, serves its last samples")
{
	for (int has_ended = 0; has_ended < 2; has_ended++) {
		struct world world;

		begin(&world);
		expect(&world, instant(), "a-");

		uint64_t last = instant();

		world.thing.name = '\0';
		world.has_ended = has_ended;
		expect(&world, last, "a-");
		expect(&world, instant(), has_ended ? "a-" : "--");
		opd_jvm_history_clear(&world.history);
	}
}

TEST(looks, "/jvm-history/one look serves all samples before it, and a late one is marked")
{
	struct world world;

	begin(&world);
	g_assert_true(
		opd_jvm_history_find(&world.history, ADDRESS, op_now() - 3 * OP_SECOND).is_far);

	uint64_t first = instant(), second = instant();

	expect(&world, first, "a-");
	expect(&world, second, "a-");
	g_assert_cmpuint(world.looks, ==, 1);
	opd_jvm_history_forget(&world.history, instant());
	world.has_ended = true;
	expect(&world, second, "--");
	opd_jvm_history_clear(&world.history);
}
