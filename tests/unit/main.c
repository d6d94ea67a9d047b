#include "tests/unit/fixture.h"

static struct {
	const char *path;
	void (*run)(void);
} tests[256];
static size_t test_count;

void remember_test(const char *path, void (*run)(void))
{
	g_assert_cmpuint(test_count, <, G_N_ELEMENTS(tests));
	tests[test_count].path = path;
	tests[test_count++].run = run;
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < test_count; i++)
		g_test_add_func(tests[i].path, tests[i].run);
	return g_test_run();
}
