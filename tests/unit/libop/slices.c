/* Symbols that are read in slices, against those of the same file that are read at once. */

#include <link.h>

#include "libop/elf/debug_file.h"
#include "libop/elf/functions.h"
#include "tests/unit/fixture.h"

struct comparison {
	GArray *whole;
	guint done, slices;
};

static void compare_slice(void *data, struct op_functions *functions)
{
	struct comparison *comparison = data;
	g_autoptr(GArray) list = op_functions_list(functions);

	comparison->slices++;
	g_assert_cmpuint(comparison->done + list->len, <=, comparison->whole->len);
	for (guint i = 0; i < list->len; i++) {
		const struct op_symbol *got = &g_array_index(list, struct op_symbol, i);
		const struct op_symbol *wanted =
			&g_array_index(comparison->whole, struct op_symbol, comparison->done++);

		g_assert_cmpstr(got->name, ==, wanted->name);
		g_assert_cmphex(got->address, ==, wanted->address);
		g_assert_cmpuint(got->size, ==, wanted->size);
		g_assert_cmphex(got->whole, ==, wanted->whole);
		g_assert_cmpstr(got->file, ==, wanted->file);
		g_assert_cmpuint(got->unit, ==, wanted->unit);
		g_assert_cmpstr(got->folded, ==, wanted->folded);
		g_assert_cmpuint(got->language, ==, wanted->language);
	}
}

/* Returns the number of slices. */
static guint compare_file(const char *path)
{
	OP_AUTO(op_elf) file = op_elf_open(path, OP_ELF_READ, NULL);
	OP_AUTO(op_elf) debug =
		file ? op_find_debug_file(file, &(struct op_debug_search){ .path = path }, NULL)
		     : NULL;
	OP_SCOPED(op_functions_clear) struct op_functions functions = { 0 };

	if (!file)
		return 0;
	op_functions_read(&functions, file, debug, NULL, 0);

	g_autoptr(GArray) whole = op_functions_list(&functions);
	struct comparison comparison = { .whole = whole };

	g_assert_true(op_visit_functions(file, debug, 500, compare_slice, &comparison));
	g_assert_cmpuint(comparison.done, ==, whole->len);
	return comparison.slices;
}

static int compare_library(struct dl_phdr_info *library, G_GNUC_UNUSED size_t size, void *most)
{
	guint slices = compare_file(library->dlpi_name);

	*(guint *)most = MAX(*(guint *)most, slices);
	return 0;
}

/* The C library has ifuncs, and with its debug file also parts and aliases. gofmt is stripped. */
TEST(slices, "/symbols/slices-add-up-to-the-whole-table")
{
	guint most = 0;

	g_assert_cmpuint(compare_file("/proc/self/exe"), >, 2);
	dl_iterate_phdr(compare_library, &most);
	g_assert_cmpuint(most, >, 2);
	compare_file("/usr/bin/gofmt");
}
