/* /proc/kallsyms has over 100,000 lines and samples wait for it, so it is parsed by hand. */

#include "daemon/tasks/kallsyms.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "daemon/tasks/spool.h"
#include "libop/bytes.h"
#include "libop/files.h"
#include "libop/pairs.h"
#include "libop/privilege/access.h"

#define MOST_BPF_FUNCTIONS 256
#define BYTES_A_BLOCK 1024

/* Parses "address type name\t[owner]", which ends at @end. */
static bool parse_symbol(char *line, char *end, GStringChunk *strings, struct opd_kallsym *symbol)
{
	uint64_t address = 0;

	/* strtoull() would take as long as the kernel takes to print the file. */
	for (; g_ascii_isxdigit(*line); line++)
		address = address << 4 | (uint64_t)((*line & 0xf) + 9 * (*line > '9'));
	if (!address || end - line < 4)
		return false;
	symbol->address = address;
	symbol->is_code = (line[1] | 0x20) == 't' || (line[1] | 0x20) == 'w';
	*end = '\0';
	line += 3;

	const char *name = end[-1] == ']' ? strsep(&line, "\t") : g_steal_pointer(&line);
	const char *owner = line && *line++ == '[' ? strsep(&line, "]") : NULL;

	/* Skip Arm's mapping symbols, and the kernel's own data, which bounds no function. */
	if (*name == '$' || (!symbol->is_code && !owner && !g_str_has_suffix(name, "text")))
		return false;
	symbol->name = g_string_chunk_insert(strings, name);
	symbol->owner = owner ? g_string_chunk_insert_const(strings, owner) : NULL;
	return true;
}

/* Higher is a worse name. Labels such as __entry_text_start share a real function's address. */
static size_t oddness(const struct opd_kallsym *symbol)
{
	bool is_section_label =
		g_str_has_suffix(symbol->name, "text") || strstr(symbol->name, "text_");

	return (size_t)is_section_label * 100 + strspn(symbol->name, "_");
}

static int compare_symbols(const void *left, const void *right)
{
	const struct opd_kallsym *a = left, *b = right;

	if (a->address != b->address)
		return OP_COMPARE(a->address, b->address);
	return OP_COMPARE(oddness(b), oddness(a));
}

/*
 * The kernel's own symbols come first and by address, so only each group of aliases among them is
 * sorted. The rest are sorted together, and everything is if the result is still out of order.
 */
static void sort_symbols(GArray *symbols)
{
	struct opd_kallsym *all = (struct opd_kallsym *)(void *)symbols->data;
	guint sorted = 0;

	for (guint end; sorted < symbols->len && !all[sorted].owner; sorted = end) {
		for (end = sorted + 1;
		     end < symbols->len && all[end].address == all[sorted].address;)
			end++;
		if (end - sorted > 1)
			qsort(all + sorted, end - sorted, sizeof(*all), compare_symbols);
	}
	if (sorted < symbols->len)
		qsort(all + sorted, symbols->len - sorted, sizeof(*all), compare_symbols);
	for (guint i = 1; i < symbols->len; i++) {
		if (all[i].address < all[i - 1].address)
			qsort(all, symbols->len, sizeof(*all), compare_symbols);
	}
}

GArray *opd_read_kallsyms(const char *root, bool only_owned, GStringChunk *strings)
{
	g_autofree char *path = g_build_filename(root, "proc/kallsyms", NULL);
	GArray *symbols = g_array_new(FALSE, FALSE, sizeof(struct opd_kallsym));
	OP_AUTO_FD fd = op_open_privileged(AT_FDCWD, path, 0);
	char buffer[1 << 14];
	size_t held = 0;

	for (ssize_t got; (got = read(fd, buffer + held, sizeof(buffer) - held)) > 0;) {
		char *line = buffer, *limit = buffer + held + got;
		struct opd_kallsym symbol;

		for (char *end; (end = memchr(line, '\n', (size_t)(limit - line)));
		     line = end + 1) {
			if ((!only_owned || (end > line && end[-1] == ']')) &&
			    parse_symbol(line, end, strings, &symbol))
				g_array_append_val(symbols, symbol);
		}
		held = (size_t)(limit - line);
		memmove(buffer, line, held);
	}
	sort_symbols(symbols);
	return symbols;
}

GArray *opd_read_modules(const char *root, GStringChunk *strings)
{
	g_autofree char *path = g_build_filename(root, "proc/modules", NULL);
	g_autofree char *text = op_take_text(op_open_privileged(AT_FDCWD, path, 0));
	GArray *modules = g_array_new(FALSE, FALSE, sizeof(struct opd_module));
	char *rest = text;

	/* Each line is "name size users dependants state address". */
	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *address = strstr(line, " 0x");
		const char *name = strsep(&line, " ");

		if (!address)
			continue;

		struct opd_module module = {
			.start = g_ascii_strtoull(address + 1, NULL, 16),
			.size = g_ascii_strtoull(line, NULL, 10),
			.name = g_string_chunk_insert_const(strings, name),
		};

		if (module.start)
			g_array_append_val(modules, module);
	}
	return modules;
}

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

struct bpf_program {
	uint32_t id, lengths[MOST_BPF_FUNCTIONS];
	uint64_t addresses[MOST_BPF_FUNCTIONS];
};

int opd_bpf_sizes_errand(const struct op_parcel *request, struct op_parcel *answer)
{
	struct bpf_program *program = answer->bytes;
	union bpf_attr attr;

	errno = EINVAL;
	if (request->size != sizeof(attr.start_id) || answer->size != sizeof(*program))
		return -1;
	memset(&attr, 0, sizeof(attr));
	attr.start_id = *(const uint32_t *)request->bytes;
	if (bpf(BPF_PROG_GET_NEXT_ID, &attr))
		return -1;
	*program = (struct bpf_program){ .id = attr.next_id };
	memset(&attr, 0, sizeof(attr));
	attr.prog_id = program->id;

	OP_AUTO_FD fd = bpf(BPF_PROG_GET_FD_BY_ID, &attr);
	struct bpf_prog_info info = {
		.nr_jited_ksyms = MOST_BPF_FUNCTIONS,
		.nr_jited_func_lens = MOST_BPF_FUNCTIONS,
		.jited_ksyms = (uintptr_t)program->addresses,
		.jited_func_lens = (uintptr_t)program->lengths,
	};

	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = sizeof(info);
	attr.info.info = (uintptr_t)&info;
	if (fd >= 0)
		bpf(BPF_OBJ_GET_INFO_BY_FD, &attr);
	return 0;
}

GHashTable *opd_read_bpf_sizes(void)
{
	GHashTable *sizes = g_hash_table_new(NULL, NULL);
	struct bpf_program program;
	struct op_parcel answer = { .bytes = &program, .size = sizeof(program) };

	for (uint32_t id = 0;
	     !op_run_errand(opd_bpf_sizes_errand,
			    &(struct op_parcel){ .bytes = &id, .size = sizeof(id) }, &answer);
	     id = program.id) {
		for (size_t i = 0; i < MOST_BPF_FUNCTIONS && program.addresses[i]; i++)
			g_hash_table_insert(sizes, GSIZE_TO_POINTER(program.addresses[i]),
					    GUINT_TO_POINTER(program.lengths[i]));
	}
	return sizes;
}

/* A symbol is its offset and size, and then its name with the NUL. */
struct opd_symbol_spool {
	struct opd_spool spool;
	GArray *blocks; /* A struct op_pair of the first offset and the place in @spool. */
};

struct opd_symbol_spool *opd_symbol_spool_new(int directory)
{
	struct opd_symbol_spool *symbols = g_new(struct opd_symbol_spool, 1);

	*symbols = (struct opd_symbol_spool){ .spool = opd_spool_new(directory),
					      .blocks = OP_SLOTS_NEW(struct op_pair) };
	return symbols;
}

void opd_symbol_spool_free(struct opd_symbol_spool *symbols)
{
	opd_spool_clear(&symbols->spool);
	g_array_unref(symbols->blocks);
	g_free(symbols);
}

static uint64_t block_start(const struct opd_symbol_spool *symbols, size_t index)
{
	return index < symbols->blocks->len
		       ? g_array_index(symbols->blocks, struct op_pair, index).second
		       : opd_spool_size(&symbols->spool);
}

void opd_symbol_spool_add(struct opd_symbol_spool *symbols, uint64_t offset, uint64_t size,
			  const char *name)
{
	struct op_pair block = { offset, opd_spool_size(&symbols->spool) };
	uint64_t range[] = { GUINT64_TO_LE(offset), GUINT64_TO_LE(size) };

	if (!block.second ||
	    block.second - block_start(symbols, symbols->blocks->len - 1) >= BYTES_A_BLOCK)
		g_array_append_val(symbols->blocks, block);
	opd_spool_append(&symbols->spool, range, sizeof(range));
	opd_spool_append(&symbols->spool, name, strlen(name) + 1);
}

char *opd_symbol_spool_find(const struct opd_symbol_spool *symbols, uint64_t *offset,
			    uint64_t *size)
{
	size_t count = op_upper_bound(symbols->blocks->data, symbols->blocks->len,
				      sizeof(struct op_pair), *offset);

	if (!count)
		return NULL;

	uint64_t start = block_start(symbols, count - 1);
	size_t length = block_start(symbols, count) - start;
	g_autofree char *bytes = g_malloc(length);

	if (!opd_spool_read(&symbols->spool, start, bytes, length))
		return NULL;
	for (struct op_cursor in = op_cursor_over(bytes, length); in.left;) {
		uint64_t first = op_take_u64(&in);

		*size = op_take_u64(&in);

		const char *name = op_take_string(&in);

		if (*offset - first < *size) {
			*offset = first;
			return g_strdup(name);
		}
	}
	return NULL;
}
