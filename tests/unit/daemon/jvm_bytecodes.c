/* The loops and calls of a Java method. */
#include "daemon/language/hotspot/bytecodes.h"
#include "tests/unit/fixture.h"

#define OUTLINE(code, index) outline((const uint8_t *)(code), sizeof(code) - 1, index)

/* The method's line is 10, and 20 from the bytecode at 8 on. */
static struct opd_jvm_outline outline(const uint8_t *code, uint32_t size, uint32_t index)
{
	g_autofree uint8_t *copy = g_memdup2(code, size);
	g_autofree struct opd_jvm_method *method =
		g_malloc0(sizeof(*method) + 2 * sizeof(struct opd_jvm_line));

	method->bytecode_size = size;
	method->line_count = 2;
	method->lines[0] = (struct opd_jvm_line){ .line = 10 };
	method->lines[1] = (struct opd_jvm_line){ .index = 8, .line = 20 };
	return opd_jvm_outline_code(method, copy, index);
}

TEST(loops, "/jvm-bytecodes/a loop is a backward branch")
{
	/* nop; iinc; goto 1; return */
	static const char one[] = "\x00\x84\x01\x01\xa7\xff\xfd\xb1";
	/* The same with ifeq 1 in place of the return. */
	static const char two[] = "\x00\x84\x01\x01\xa7\xff\xfd\x00\x99\xff\xf9";

	for (uint32_t index = 0; index < 8; index++)
		g_assert_cmpint(OUTLINE(one, index).is_in_loop, ==, index >= 1 && index <= 4);
	g_assert_cmpuint(OUTLINE(one, 0).loop_line, ==, 10);
	g_assert_cmpuint(OUTLINE(two, 0).loop_line, ==, 0);
}

TEST(calls, "/jvm-bytecodes/operands are no calls, and what cannot be decoded may have some")
{
	/* sipush; a wide iinc; a tableswitch and a rewritten lookupswitch, each with one case */
	static const char plain[] = "\x11\xb6\xb6\xc4\x84\xb6\xb6\xb6\xb6"
				    "\xaa\0\0\0\0\0\xb6\0\0\0\xb6\0\0\0\xb6\0\0\0\xb6"
				    "\xe4\0\0\0\0\0\0\xb6\0\0\0\x01\0\0\0\xb6\0\0\0\xb6";

	g_assert_false(OUTLINE(plain, 0).has_calls);
	g_assert_true(OUTLINE("\x00\xe3\x00\x00", 0).has_calls);
	g_assert_true(OUTLINE("\x00\xca", 0).has_calls);
	g_assert_true(OUTLINE("\x00\xaa\x00", 0).has_calls);
}
