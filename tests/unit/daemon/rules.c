/* The bound on cached call-frame rules. */

#include "daemon/unwind/rules.h"

#include <stdio.h>

#include "tests/unit/fixture.h"

static void count_drop(void *drops)
{
	++*(int *)drops;
}

TEST(oldest_first, "/rules/budget-drops-the-oldest-and-spares-the-young")
{
	struct opd_rule_budget *budget = opd_rule_budget_new(100, 60);
	struct opd_rule_share shares[3];
	int drops[3] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(shares); i++) {
		shares[i] = (struct opd_rule_share){ budget, count_drop, &drops[i] };
		opd_rule_share_charge(&shares[i], 60, 10 * i);
	}
	opd_rule_share_charge(&shares[0], 60, 50);
	opd_rule_budget_enforce(budget, 59);
	g_assert_true(drops[0] == 0 && drops[1] == 0 && drops[2] == 0);
	opd_rule_budget_enforce(budget, 60);
	g_assert_true(drops[0] == 1 && drops[1] == 0 && drops[2] == 0);
	opd_rule_budget_enforce(budget, 1000);
	g_assert_true(drops[0] == 1 && drops[1] == 1 && drops[2] == 0);
	g_rc_box_release(budget);
}

TEST(read_again, "/rules/dropped-rules-come-back-from-a-renamed-file")
{
	OP_AUTO(fixture) fixture = fixture_new();
	g_autofree char *path = g_build_filename(fixture->directory, "server", NULL);
	g_autofree char *moved = g_strconcat(path, ".old", NULL);
	g_autofree char *bytes = NULL;
	size_t size, found = 0;

	if (!opd_native_arch()) {
		g_test_skip("stacks cannot be walked here");
		return;
	}
	g_assert_true(g_file_get_contents("/proc/self/exe", &bytes, &size, NULL));
	g_assert_true(g_file_set_contents_full(path, bytes, (gssize)size, 0, 0600, NULL));

	OP_AUTO(op_elf) file = op_elf_open(path, OP_ELF_READ, NULL);
	struct op_image image = { 0 };
	GElf_Shdr text;

	op_elf_describe(file, &image);
	g_assert_nonnull(op_elf_section(file, ".text", &text));

	struct opd_rule_budget *nothing = opd_rule_budget_new(0, 0);
	struct opd_rules *kept = opd_rules_new(opd_native_arch(), file, &image);
	struct opd_rules *dropped = opd_rules_new(opd_native_arch(), file, &image);

	opd_rules_use_budget(dropped, nothing);
	g_rc_box_release(nothing);
	g_assert_no_errno(rename(path, moved));
	for (uint64_t i = 0; i < 100; i++) {
		uint64_t offset = text.sh_offset + text.sh_size * i / 100 / 4 * 4;
		const struct opd_rule *wanted = opd_rules_find(kept, offset, false).rule;
		const struct opd_rule *rule = opd_rules_find(dropped, offset, false).rule;

		g_assert_cmpint(!rule, ==, !wanted);
		g_assert_true(!rule || rule->cfa_offset == wanted->cfa_offset);
		found += rule != NULL;
	}
	g_assert_cmpuint(found, >, 50);
	opd_rules_free(kept);
	opd_rules_free(dropped);
}
