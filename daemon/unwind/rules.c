/*
 * Answers the walker's questions about the addresses in one file. Asking libdw takes far longer
 * than a step of the walk, and a program runs the same addresses again and again, so each answer is
 * made once and cached. Most addresses share a few rules, so rules are interned by their bytes.
 * They are never freed before the file. The cache of addresses and the copy of .eh_frame are, when
 * the cache is full or the budget of all files asks for it, and they start afresh at the next use.
 *
 * The rule for an address is the first of these that applies:
 *
 *  1. If the code returns from a signal handler, a rule that reads the kernel's signal frame.
 *  2. The entry in .eh_frame, or else in .debug_frame, which may be in a separate debug file.
 *  3. If the code is a PLT stub, a rule made from its instructions.
 *  4. For Go, a rule made from the frame sizes that even a stripped program has.
 *
 * A return address is looked up one byte lower, inside its call. After a call that never returns,
 * the address itself may belong to the next function. The bytes before it are decoded to check that
 * they are a call, which keeps a stray word on the stack from passing as a caller.
 */

#include "daemon/unwind/rules.h"

#include <dwarf.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/unwind/frame_entries.h"
#include "daemon/unwind/rule_pool.h"
#include "daemon/unwind/start_code.h"
#include "libop/elf/dwarf.h"
#include "libop/elf/identity.h"
#include "libop/pairs.h"
#include "libop/privilege/failures.h"

#define MOST_CACHED (1 << 17)
/* What an address takes in the tables here and in those of libdw. */
#define BYTES_AN_ADDRESS 160

struct opd_rules {
	const struct opd_arch *arch;
	struct op_elf *file;
	const struct op_image *image;
	/* libelf frees a section only with its handle, so .eh_frame has a handle of its own. */
	Elf *eh_frame_holder;
	Dwarf_CFI *eh_frame;
	struct opd_frame_entries *large_eh_frame; /* It takes the place of those two, or is NULL. */
	bool has_eh_frame; /* It was read once, so it can be read again after it is dropped. */
	struct opd_rule_share share;
	Dwarf *dwarf; /* Opened when .debug_frame is first needed. */
	bool has_debug_frame, is_go;
	struct opd_debug_reader *debug_reader; /* NULL if no debug file is to be sought. */
	struct op_debug_search debug_search;
	struct opd_debug_frame *debug_file; /* NULL until it is needed. */
	Dwarf_CFI *separate_rules; /* Those of @debug_file, once the cache knows of them. */
	struct opd_start_code start_code;
	struct op_go_table go_table;
	struct op_pairs addresses; /* The cached pairs of offset and is_return. */
	GArray *sites;		   /* A struct opd_site for each id in @addresses. */
	struct opd_rule_pool *pool;
	struct opd_code code; /* Its addresses are those of link time. */
};

static size_t read_code(void *data, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct opd_rules *rules = data;
	uint64_t offset;

	if (!op_image_offset(rules->image, address, &offset))
		return 0;

	ssize_t count = pread(rules->file->fd, bytes, size, (off_t)offset);

	return count < 0 ? 0 : (size_t)count;
}

static void read_eh_frame(struct opd_rules *rules)
{
	const struct op_elf *file = rules->file;

	rules->eh_frame_holder = file->has_sections ? elf_begin(file->fd, ELF_C_READ, NULL) : NULL;
	rules->eh_frame = dwarf_getcfi_elf(file->has_sections ? rules->eh_frame_holder : file->elf);
}

static void drop_eh_frame(struct opd_rules *rules)
{
	g_clear_pointer(&rules->eh_frame, dwarf_cfi_end);
	g_clear_pointer(&rules->eh_frame_holder, elf_end);
}

/* A file that was only renamed, as by a deploy, still has the rules of the code that is running. */
static bool is_unwritten(const struct op_elf *file)
{
	struct stat status;

	return !fstat(file->fd, &status) && op_is_unwritten(&file->opened, &status);
}

static void read_eh_frame_again(struct opd_rules *rules)
{
	read_eh_frame(rules);
	rules->has_eh_frame = rules->eh_frame && is_unwritten(rules->file);
	if (!rules->has_eh_frame)
		drop_eh_frame(rules);
}

static size_t eh_frame_size(const struct opd_rules *rules)
{
	static const char *const names[] = { ".eh_frame", ".eh_frame_hdr" };
	GElf_Shdr header;
	size_t size = 0;

	for (size_t i = 0; rules->eh_frame_holder && i < G_N_ELEMENTS(names); i++) {
		if (op_elf_section(rules->file, names[i], &header))
			size += MIN(header.sh_size, (uint64_t)rules->file->opened.st_size);
	}
	return size;
}

static void drop_cache(void *data)
{
	struct opd_rules *rules = data;

	drop_eh_frame(rules);
	op_pairs_clear(&rules->addresses);
	g_array_unref(rules->sites);
	rules->sites = OP_SLOTS_NEW(struct opd_site);
}

struct opd_rules *opd_rules_new(const struct opd_arch *arch, struct op_elf *file,
				const struct op_image *image)
{
	OP_PARSING(&file->opened);
	struct opd_rules *rules = g_new0(struct opd_rules, 1);
	bool is_readable = file->header.e_machine == arch->machine;

	rules->arch = arch;
	rules->file = file;
	rules->image = image;
	rules->share = (struct opd_rule_share){ .drop = drop_cache, .owner = rules };
	rules->large_eh_frame = is_readable ? opd_frame_entries_new(file) : NULL;
	if (is_readable && !rules->large_eh_frame)
		read_eh_frame(rules);
	/* The rules of another build would give wrong callers. */
	rules->has_eh_frame = !op_elf_has_changed(file) && rules->eh_frame;
	if (!rules->has_eh_frame)
		drop_eh_frame(rules);
	if (op_elf_has_changed(file))
		g_clear_pointer(&rules->large_eh_frame, opd_frame_entries_free);
	rules->has_debug_frame = is_readable && opd_has_debug_frame(file);
	rules->is_go = op_elf_section(file, ".go.buildinfo", NULL);
	rules->start_code = opd_start_code_of(arch, file, rules->is_go);
	if (rules->is_go && is_readable)
		rules->go_table = op_find_go_table(file);
	rules->sites = OP_SLOTS_NEW(struct opd_site);
	rules->pool = opd_rule_pool_new();
	if (is_readable)
		rules->code = (struct opd_code){
			.id = opd_new_code_id(),
			.arch = arch,
			.read = read_code,
			.data = rules,
		};
	return rules;
}

void opd_rules_use_debug_file(struct opd_rules *rules, struct opd_debug_reader *reader,
			      struct op_debug_search search)
{
	/* The debug file of another build would give wrong callers. */
	rules->debug_reader = op_elf_has_changed(rules->file) ? NULL : reader;
	rules->debug_search = search;
}

void opd_rules_use_budget(struct opd_rules *rules, struct opd_rule_budget *budget)
{
	rules->share.budget = g_rc_box_acquire(budget);
}

void opd_rules_free(struct opd_rules *rules)
{
	opd_rule_share_drop(&rules->share);
	g_clear_pointer(&rules->share.budget, g_rc_box_release);
	g_clear_pointer(&rules->large_eh_frame, opd_frame_entries_free);
	dwarf_end(rules->dwarf);
	g_clear_pointer(&rules->debug_file, opd_debug_frame_release);
	g_array_unref(rules->sites);
	opd_rule_pool_free(rules->pool);
	g_free(rules);
}

/* libdw gives every rule as an expression, and nearly all are of three simple shapes. */
static void compile_register_rule(struct opd_rules *rules, struct opd_rule *rule, unsigned number,
				  const Dwarf_Op *operations, size_t length)
{
	bool is_value = operations[length - 1].atom == DW_OP_stack_value;

	length -= is_value;
	if (length == 1 && operations->atom == DW_OP_regx) {
		opd_add_register_rule(rule, number, OPD_IN_REGISTER, (int32_t)operations->number);
	} else if (operations->atom == DW_OP_call_frame_cfa &&
		   (length == 1 || (length == 2 && operations[1].atom == DW_OP_plus_uconst))) {
		opd_add_register_rule(rule, number,
				      is_value ? OPD_VALUE_IS_OFFSET : OPD_SAVED_AT_OFFSET,
				      length == 2 ? (int32_t)operations[1].number : 0);
	} else {
		opd_add_register_rule(rule, number,
				      is_value ? OPD_VALUE_IS_EXPRESSION : OPD_SAVED_AT_EXPRESSION,
				      0);
		rule->registers[rule->register_count - 1].expression =
			opd_intern_expression(rules->pool, operations, length);
	}
}

/*
 * A function saves its return address within its own frame. A rule that has it higher up has left
 * out what a PLT stub pushed, as that of glibc's lazy binding does on aarch64. The CFA is then just
 * above that slot.
 */
static void enclose_return_address(const struct opd_arch *arch, struct opd_rule *rule)
{
	const struct opd_register_rule *link = opd_rule_for_register(rule, rule->return_register);

	if (arch->call_size || rule->is_signal_frame || rule->cfa_register != arch->stack_pointer ||
	    !link || link->kind != OPD_SAVED_AT_OFFSET || link->offset != arch->word_size)
		return;

	uint32_t pushed = 2U * arch->word_size;

	rule->cfa_offset = (int32_t)((uint32_t)rule->cfa_offset + pushed);
	for (struct opd_register_rule *entry = rule->registers;
	     entry < rule->registers + rule->register_count; entry++) {
		if (entry->kind == OPD_SAVED_AT_OFFSET)
			entry->offset = (int32_t)((uint32_t)entry->offset - pushed);
	}
}

/* Gives @site the rule in libdw's @frame, or leaves it without one if that cannot be used. */
static void compile(struct opd_rules *rules, Dwarf_Frame *frame, struct opd_site *site)
{
	union opd_rule_buffer buffer = { .room = { 0 } };
	struct opd_rule *rule = &buffer.rule;
	int return_register = dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame);
	Dwarf_Op *operations, scratch[3];
	size_t length;

	if (return_register < 0 || return_register > rules->arch->program_counter ||
	    dwarf_frame_cfa(frame, &operations, &length) || !length)
		return;
	rule->return_register = (uint8_t)return_register;
	rule->cfa_register = UINT8_MAX;
	if (length == 1 && operations->atom == DW_OP_bregx && operations->number < OPD_REGISTERS) {
		rule->cfa_register = (uint8_t)operations->number;
		rule->cfa_offset = (int32_t)operations->number2;
	} else {
		rule->cfa_expression = opd_intern_expression(rules->pool, operations, length);
	}
	for (int number = 0; number <= rules->arch->program_counter; number++) {
		/* No operations mean "unchanged" if the pointer is NULL, and else "undefined". */
		if (dwarf_frame_register(frame, number, scratch, &operations, &length))
			return;
		if (length)
			compile_register_rule(rules, rule, (unsigned)number, operations, length);
		else if (operations && number == return_register)
			site->is_outermost = true;
	}
	enclose_return_address(rules->arch, rule);
	site->rule = opd_intern_rule(rules->pool, rule);
}

/* Returns the rules in .debug_frame, wherever that is, or NULL. */
static Dwarf_CFI *find_debug_frame(struct opd_rules *rules)
{
	if (rules->has_debug_frame) {
		rules->dwarf = rules->dwarf ? rules->dwarf : op_elf_open_debug_frame(rules->file);
		rules->has_debug_frame = rules->dwarf && dwarf_getcfi(rules->dwarf);
		return rules->has_debug_frame ? dwarf_getcfi(rules->dwarf) : NULL;
	}
	if (rules->debug_reader && !rules->debug_file)
		rules->debug_file = opd_request_debug_frame(rules->debug_reader, rules->file,
							    &rules->debug_search);
	return rules->debug_file ? opd_debug_frame_rules(rules->debug_file) : NULL;
}

/* Returns those rules of .eh_frame among which the one for @address would be, or NULL. */
static Dwarf_CFI *find_eh_frame(struct opd_rules *rules, uint64_t address)
{
	if (!rules->large_eh_frame)
		return rules->eh_frame;

	Dwarf_CFI *found = opd_frame_entries_find(rules->large_eh_frame, address);

	return is_unwritten(rules->file) ? found : NULL;
}

static void read_rule(struct opd_rules *rules, uint64_t address, struct opd_site *site)
{
	Dwarf_CFI *eh_frame = find_eh_frame(rules, address);
	Dwarf_Frame *frame = NULL;

	if (eh_frame && !dwarf_cfi_addrframe(eh_frame, address, &frame)) {
		site->is_go = false; /* Go emits no .eh_frame, so this is C code. */
	} else {
		Dwarf_CFI *debug_frame = find_debug_frame(rules);

		if (!debug_frame || dwarf_cfi_addrframe(debug_frame, address, &frame))
			return;
	}
	if (frame)
		compile(rules, frame, site);
	free(frame);
}

static const struct opd_rule *signal_rule(struct opd_rules *rules, int32_t shift)
{
	const struct opd_arch *arch = rules->arch;
	union opd_rule_buffer buffer = { .room = { 0 } };

	buffer.rule.cfa_register = arch->stack_pointer;
	buffer.rule.return_register = arch->program_counter;
	buffer.rule.is_signal_frame = true;
	for (unsigned number = 0; number < OPD_REGISTERS; number++) {
		if (arch->signal_offsets[number])
			opd_add_register_rule(&buffer.rule, number, OPD_SAVED_AT_OFFSET,
					      arch->signal_offsets[number] + shift);
	}
	return opd_intern_rule(rules->pool, &buffer.rule);
}

/*
 * The rule of code that has put @depth bytes on the stack, and has saved no register. With
 * @has_link, it has saved just the link register, if there is one, at the stack pointer.
 */
static const struct opd_rule *plain_rule(struct opd_rules *rules, int32_t depth, bool has_link)
{
	const struct opd_arch *arch = rules->arch;
	union opd_rule_buffer buffer = { .room = { 0 } };

	buffer.rule.cfa_register = arch->stack_pointer;
	buffer.rule.cfa_offset = arch->call_size + depth;
	buffer.rule.return_register = arch->return_register;
	if (arch->call_size)
		opd_add_register_rule(&buffer.rule, arch->return_register, OPD_SAVED_AT_OFFSET,
				      -arch->call_size);
	else if (has_link)
		opd_add_register_rule(&buffer.rule, arch->return_register, OPD_SAVED_AT_OFFSET,
				      -depth);
	return opd_intern_rule(rules->pool, &buffer.rule);
}

static struct opd_site examine(struct opd_rules *rules, uint64_t offset, bool is_return)
{
	const struct opd_arch *arch = rules->arch;
	struct opd_site site = { .is_go = rules->is_go };
	uint8_t window[2 * OPD_CODE_WINDOW] = { 0 };
	const uint8_t *code = window + OPD_CODE_WINDOW;
	uint64_t address;
	uint32_t depth;
	int32_t shift = 0;

	if (!op_image_address(rules->image, offset - is_return, &address) ||
	    pread(rules->file->fd, window, sizeof(window), (off_t)(offset - OPD_CODE_WINDOW)) <
		    OPD_CODE_WINDOW)
		return site;
	/* Not every signal trampoline has rules, and the vDSO's on aarch64 has had wrong ones. */
	if (arch->returns_from_signal(code, &shift))
		site.rule = signal_rule(rules, shift);
	else
		read_rule(rules, address, &site);

	struct opd_place place = { .address = address,
				   .offset = offset - is_return,
				   .has_rule = site.rule };

	if (!site.rule && !is_return && op_elf_is_in_plt(rules->file, address))
		site.rule = plain_rule(rules, arch->stub_depth(code), false);
	if (!site.rule && op_find_go_frame_size(rules->file, &rules->go_table, address, &depth))
		site.rule = plain_rule(rules, (int32_t)depth, depth > 0);

	bool follows_call = is_return && arch->follows_call(code, &site.call_distance);

	place.is_indirect_call = follows_call && !site.call_distance;
	opd_mark_start_code(&rules->start_code, place, &site);
	site.is_outermost |=
		is_return && site.is_go && !follows_call && arch->follows_go_filler(code);
	/* Go's runtime fakes calls to preempt or to panic, so Go can return to any address. */
	site.is_code = !is_return || follows_call || site.is_outermost || site.is_go ||
		       (site.rule && site.rule->is_signal_frame);
	return site;
}

/* Caches the answer for a new address, and returns its id. */
static uint32_t add_site(struct opd_rules *rules, uint64_t offset, bool is_return)
{
	OP_PARSING(&rules->file->opened);
	uint64_t now = op_now();

	if (rules->addresses.count == MOST_CACHED)
		opd_rule_share_drop(&rules->share);
	if (rules->share.budget)
		opd_rule_budget_enforce(rules->share.budget, now);
	if (rules->has_eh_frame && !rules->eh_frame)
		read_eh_frame_again(rules);

	uint32_t id = op_pairs_intern(&rules->addresses, offset, is_return);

	opd_rule_share_charge(&rules->share,
			      BYTES_AN_ADDRESS + (id == 1 ? eh_frame_size(rules) : 0), now);
	OP_SLOT(rules->sites, struct opd_site, id) = examine(rules, offset, is_return);
	return id;
}

struct opd_site opd_rules_find(struct opd_rules *rules, uint64_t offset, bool is_return)
{
	Dwarf_CFI *separate = rules->debug_file ? opd_debug_frame_rules(rules->debug_file) : NULL;

	if (separate != rules->separate_rules)
		opd_rule_share_drop(&rules->share);
	rules->separate_rules = separate;

	uint32_t id = op_pairs_find(&rules->addresses, offset, is_return);

	if (!id)
		id = add_site(rules, offset, is_return);
	return g_array_index(rules->sites, struct opd_site, id);
}

const struct opd_code *opd_rules_find_code(struct opd_rules *rules, uint64_t offset,
					   uint64_t *address)
{
	return rules->code.id && op_image_address(rules->image, offset, address) ? &rules->code
										 : NULL;
}
