/* Everything here comes from exported symbols and .eh_frame, which a stripped file has too. */

#include "daemon/language/cpython/build.h"

#include "libop/elf/code.h"
#include "libop/elf/exports.h"
#include "libop/elf/symtab.h"

#define VERSION_3_10 0x030a00f0
#define LARGEST_LOOP (1 << 20)
/* The loop jumps into a part of its own hundreds of times, and to other functions a few times. */
#define FEWEST_JUMPS_TO_A_PART 32

/* Returns PY_VERSION_HEX, or 0 for a version before 3.10. Py_Version is new in 3.11. */
static uint32_t read_version(struct op_elf *elf)
{
	GElf_Sym symbol;

	if (!op_elf_find_symbol(elf, "Py_Version", &symbol))
		return op_elf_find_symbol(elf, "PyIter_Send", &symbol) ? VERSION_3_10 : 0;

	struct op_cursor in = op_elf_code(elf, symbol.st_value, sizeof(uint32_t));

	return op_take_u32(&in);
}

static void note_jump(void *targets, uint64_t target, enum op_use use)
{
	if (use == OP_JUMPED_TO)
		g_array_append_val(targets, target);
}

/* Finds the loop's rarely run parts. They have no names in a stripped file. */
static void find_parts(struct op_elf *elf, struct opd_cpython_build *build)
{
	g_autoptr(GArray) array = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	size_t parts = 1;

	op_visit_references(elf, build->loop[0].start, build->loop[0].size, note_jump, array);
	g_array_sort(array, op_compare_keys);

	const uint64_t *targets = (const uint64_t *)(void *)array->data;

	for (size_t i = 0, next; i < array->len && parts < OPD_CPYTHON_LOOP_PARTS; i = next) {
		uint64_t start, end;

		next = i + 1;
		if (opd_cpython_is_in_loop(build, targets[i]) ||
		    !op_find_frame_range(elf, targets[i], &start, &end))
			continue;
		while (next < array->len && targets[next] < end)
			next++;
		if (next - i >= FEWEST_JUMPS_TO_A_PART) {
			build->loop[parts].start = start;
			build->loop[parts++].size = end - start;
		}
	}
}

/* Returns false if the interpreter of @version is not known. */
static bool describe(struct op_elf *elf, uint32_t version, struct opd_cpython_build *build)
{
	GElf_Sym runtime, code_type, loop;

	if (!op_elf_find_symbol(elf, "_PyRuntime", &runtime) ||
	    !op_elf_find_symbol(elf, "PyCode_Type", &code_type) ||
	    !op_elf_find_symbol(elf, "_PyEval_EvalFrameDefault", &loop) ||
	    !opd_cpython_find_layout(
		    version, op_elf_code(elf, runtime.st_value, OPD_CPYTHON_DEBUG_OFFSETS_BYTES),
		    &build->layout))
		return false;
	build->runtime = runtime.st_value;
	build->code_type = code_type.st_value;
	build->loop[0].start = loop.st_value;
	build->loop[0].size = MIN(loop.st_size, LARGEST_LOOP);
	find_parts(elf, build);
	return true;
}

struct opd_cpython_build *opd_cpython_examine(struct op_elf *elf)
{
	GElf_Sym symbol;

	/* Every version has this function. A program without exports has the section. */
	if ((!op_elf_section(elf, ".PyRuntime", NULL) &&
	     !op_elf_may_export(elf, "Py_GetVersion")) ||
	    !op_elf_find_symbol(elf, "Py_GetVersion", &symbol))
		return NULL;

	struct opd_cpython_build *build = g_new0(struct opd_cpython_build, 1);
	uint32_t version = read_version(elf);

	if (elf->header.e_ident[EI_CLASS] != ELFCLASS64)
		g_strlcpy(build->problem, "a 32-bit CPython is not known", sizeof(build->problem));
	else if (!version)
		g_strlcpy(build->problem, "versions of CPython before 3.10 are not known",
			  sizeof(build->problem));
	else if (!describe(elf, version, build))
		g_snprintf(build->problem, sizeof(build->problem),
			   "this build of CPython %u.%u is not known", version >> 24,
			   version >> 16 & 0xff);
	return build;
}

bool opd_cpython_is_in_loop(const struct opd_cpython_build *build, uint64_t address)
{
	for (size_t i = 0; i < OPD_CPYTHON_LOOP_PARTS; i++) {
		if (address - build->loop[i].start < build->loop[i].size)
			return true;
	}
	return false;
}
