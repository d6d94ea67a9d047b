/* What was at an address of a JVM, when that can be read only later. */
#include "daemon/language/hotspot/history.h"
#include "tests/unit/fixture.h"

#define ADDRESS 0x1080
#define MOST_SAMPLES 60

/* The one thing that the made-up JVM has. */
struct thing {
	struct opd_jvm_tenant tenant;
	char name;
};

struct world {
	struct opd_jvm_history history;
	struct thing thing;
	unsigned deaths, deaths_seen, looks;
	uint64_t calm_since;
	bool has_ended;
};

static bool find_calm(void *data, uint64_t *since)
{
	struct world *world = data;

	if (world->has_ended)
		return false;
	if (world->deaths != world->deaths_seen)
		world->calm_since = op_now();
	world->deaths_seen = world->deaths;
	*since = world->calm_since;
	return true;
}

static struct opd_jvm_tenant *read_thing(void *data, G_GNUC_UNUSED uint64_t address,
					 G_GNUC_UNUSED uint64_t time)
{
	struct world *world = data;

	return world->has_ended ? NULL : g_memdup2(&world->thing, sizeof(world->thing));
}

static bool is_still_there(void *data, struct opd_jvm_tenant *tenant, G_GNUC_UNUSED uint64_t time)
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
							.find_calm = find_calm,
							.release = release };

	*world = (struct world){ .thing = { { .start = 0x1000, .size = 0x100 }, 'a' } };
	opd_jvm_history_init(&world->history, &ops, world);
}

/* Returns a time after all earlier looks, and before all later ones. */
static uint64_t instant(void)
{
	uint64_t before = op_now(), time;

	while ((time = op_now()) == before)
		continue;
	while (op_now() == time)
		continue;
	return time;
}

static void replace(struct world *world, char name)
{
	world->deaths++;
	world->thing.name = name;
}

static char name_of(const struct opd_jvm_tenant *tenant)
{
	return (char)(tenant ? ((const struct thing *)tenant)->name : '-');
}

static void expect(struct world *world, uint64_t time, char wanted)
{
	g_assert_cmpint(name_of(opd_jvm_history_find(&world->history, ADDRESS, time, true)), ==,
			wanted);
}

TEST(reuse, "/jvm-history/each sample gets the code of its time, or none")
{
	struct world world;

	begin(&world);

	uint64_t early = instant();

	expect(&world, early, 'a');

	uint64_t between = instant();

	replace(&world, 'b');
	world.thing.tenant.start += 0x40;
	expect(&world, between, '-');
	expect(&world, instant(), 'b');
	expect(&world, early, 'a');
	expect(&world, between, '-');
	opd_jvm_history_clear(&world.history);
}

TEST(unseen, "/jvm-history/code that was never seen does not get its successor's name")
{
	struct world world;

	begin(&world);

	uint64_t early = instant();

	replace(&world, 'b');
	expect(&world, early, '-');
	opd_jvm_history_clear(&world.history);
}

TEST(bridge, "/jvm-history/only what cannot recur bridges a time in which others were freed")
{
	for (int kind = 0; kind < 3; kind++) {
		struct world world;

		begin(&world);
		world.thing.tenant.is_unique = kind == 1;
		world.thing.tenant.is_permanent = kind == 2;

		uint64_t early = instant();

		expect(&world, early, 'a');

		uint64_t between = instant();

		world.deaths++;
		expect(&world, between, kind ? 'a' : '-');
		expect(&world, instant(), 'a');
		expect(&world, early, 'a');
		world.has_ended = true;
		expect(&world, instant(), kind == 2 ? 'a' : '-');
		expect(&world, early, 'a');
		opd_jvm_history_clear(&world.history);
	}
}

TEST(looks, "/jvm-history/what has run needs no looks while the JVM is calm")
{
	struct world world;

	begin(&world);
	world.deaths++;
	opd_jvm_history_check(&world.history, instant());
	for (int i = 0; i < 3; i++)
		opd_jvm_history_find(&world.history, ADDRESS, instant(), false);
	g_assert_cmpuint(world.looks, ==, 2);
	for (int i = 0; i < 3; i++)
		expect(&world, instant(), 'a');
	g_assert_cmpuint(world.looks, ==, 3);
	world.history.needs_looks = true;
	expect(&world, instant(), 'a');
	g_assert_cmpuint(world.looks, ==, 4);
	opd_jvm_history_clear(&world.history);
}

/* A death is counted first, and the place gets its next tenant some steps later. */
TEST(any_order, "/jvm-history/no order of samples, deaths and looks gives a wrong name")
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned named = 0;

	for (int round = 0; round < 500; round++) {
		uint64_t times[MOST_SAMPLES];
		char names[MOST_SAMPLES];
		bool is_dead = false;
		struct world world;

		begin(&world);
		world.thing.tenant.is_unique = round % 2;
		for (int count = 0; count < MOST_SAMPLES;) {
			int action = g_rand_int_range(random, 0, 10);
			int at = g_rand_int_range(random, MAX(count - 8, 0), MAX(count, 1));
			uint64_t now = instant();

			if (action < 4 && !is_dead) {
				times[count] = now;
				names[count++] = world.thing.name;
			} else if (action == 4) {
				if (is_dead && round % 2)
					world.thing.name++;
				else if (is_dead)
					world.thing.name = world.thing.name == 'a' ? 'b' : 'a';
				world.deaths += is_dead = !is_dead;
			} else if (action == 5) {
				opd_jvm_history_find(&world.history, ADDRESS, now, false);
			} else if (action == 6) {
				g_assert_cmpint(name_of(opd_jvm_history_find_after(&world.history,
										   ADDRESS, now)),
						==, world.thing.name);
			} else if (count) {
				char name = name_of(opd_jvm_history_find(&world.history, ADDRESS,
									 times[at], true));

				g_assert_true(name == '-' || name == names[at]);
				named += name != '-';
			}
		}
		opd_jvm_history_clear(&world.history);
	}
	g_assert_cmpuint(named, >, 5000);
}
