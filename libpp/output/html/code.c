/*
 * The page has the code of the costliest hosts. A host is a function that was really called, with
 * all that is inlined into it.
 *
 * All instructions are in one list, and a host's listing is a range of it. A row of the page names
 * its instruction, so the script can sum the cost of instructions and lines for any filter. Every
 * sampled address of a listed host has an instruction. To keep the page small, a long host keeps
 * only the instructions near its samples, and a source file only the lines near them.
 */
#include "libpp/output/html/code.h"

#include <inttypes.h>

#include "libpp/image/disassemble.h"
#include "libpp/image/source_file.h"

/* A longer function is cut down to the surroundings of its samples. */
#define MOST_WHOLE_INSTRUCTIONS 1000
#define NEARBY_INSTRUCTIONS 8
#define NEARBY_LINES 8
#define LONGEST_DISASSEMBLY (1 << 20)
#define LONGEST_LINE 400
#define TAB_WIDTH 8

struct host {
	const struct pp_function *function;
	const char *application; /* That of its first row. */
	double percent;		 /* Its largest share of any class. */
	GArray *addresses;	 /* Its sampled addresses, as uint64_t. */
};

struct decoded {
	struct pp_instruction instruction;
	bool is_sampled;
	bool is_kept; /* It goes into the page. */
};

struct pp_page_code {
	const struct pp_calls *calls;
	struct pp_page *page;
	json_object *listings, *instructions, *files; /* Arrays in the data of @page. */
	struct op_pairs places;			      /* (host function, sampled address) */
	GArray *numbers; /* By the id of a place, the number of its instruction or else 0. */
	struct op_pairs file_keys; /* From (name, image) to an index in @files plus 1. */
	GPtrArray *sources;	   /* struct pp_source_file, in the order of @files. */
};

static uint64_t address_of(const struct pp_calls *calls, const struct pp_row *row)
{
	return pp_frame_address(calls->profile, pp_row_frame(calls->profile, row));
}

static void clear_host(void *host)
{
	g_clear_pointer(&((struct host *)host)->addresses, g_array_unref);
}

static int compare_hosts(const void *a, const void *b)
{
	return OP_COMPARE(((const struct host *)b)->percent, ((const struct host *)a)->percent);
}

/* The page can show a level at any time, so its code is chosen by how much it ever rose. */
static struct pp_cost cost_for_choice(const struct pp_row *row)
{
	struct pp_cost cost = row->cost;

	if (op_is_level(cost.measure))
		cost.weight = pp_level(cost.weight);
	return cost;
}

/* Returns the hosts, the costliest first. Slots without a function are to be passed over. */
static GArray *find_hosts(struct pp_page_code *code)
{
	const struct pp_rows *rows = code->calls->rows;
	const struct op_tables *tables = rows->profile->tables;
	g_autoptr(GArray) costs = OP_SLOTS_NEW(struct pp_cost);
	GArray *hosts = OP_SLOTS_NEW(struct host);
	g_autofree struct pp_cost *totals = pp_new_totals(rows);

	g_array_set_clear_func(hosts, clear_host);
	PP_EACH_ROW(row, rows)
		pp_cost_add(&totals[row->class_index], cost_for_choice(row));
	PP_EACH_ROW(row, rows) {
		const struct pp_function *function = pp_row_host(code->calls, row);
		struct host *host = &OP_SLOT(hosts, struct host, function->id);
		struct pp_cost *cost = &OP_SLOT(
			costs, struct pp_cost, function->id * rows->class_count + row->class_index);
		uint64_t address = address_of(code->calls, row);
		uint32_t known = code->places.count;

		if (!host->function)
			*host = (struct host){
				.function = function,
				.application = op_context_at(tables, row->context)->application,
				.addresses = OP_SLOTS_NEW(uint64_t),
			};
		pp_cost_add(cost, cost_for_choice(row));
		host->percent =
			MAX(host->percent, pp_cost_percent(*cost, totals[row->class_index]));
		if (op_pairs_intern(&code->places, function->id, address) > known)
			g_array_append_val(host->addresses, address);
	}
	g_array_sort(hosts, compare_hosts);
	return hosts;
}

/* Returns @text with spaces for its tabs, and cut short if it is long. */
static json_object *new_line(const char *text)
{
	g_autoptr(GString) line = g_string_new(NULL);

	/* A line is not cut inside a UTF-8 character. */
	for (; *text && (line->len < LONGEST_LINE || (*text & 0xc0) == 0x80); text++) {
		if (*text == '\t')
			g_string_append_printf(line, "%*s",
					       (int)(TAB_WIDTH - line->len % TAB_WIDTH), "");
		else
			g_string_append_c(line, *text);
	}
	return pp_page_prose(g_string_append(line, *text ? "…" : "")->str);
}

static uint32_t number_file(struct pp_page_code *code, struct pp_image *image, const char *name)
{
	name = g_string_chunk_insert_const(code->calls->strings, name);

	uint32_t id = op_pairs_intern(&code->file_keys, (uintptr_t)name, (uintptr_t)image);

	if (id > code->sources->len) {
		json_object *file = pp_json_append(code->files);
		struct pp_source_file *source = pp_source_file_open(image, name);
		g_autofree char *warning = pp_source_file_warning(source, image, name);

		g_ptr_array_add(code->sources, source);
		pp_json_text(file, "name", name);
		pp_json_text(file, "warning", warning);
		pp_json_object(file, "lines");
	}
	return id - 1;
}

static void include_lines(struct pp_page_code *code, uint32_t file, unsigned middle)
{
	const struct pp_source_file *source = code->sources->pdata[file];
	json_object *lines =
		json_object_object_get(json_object_array_get_idx(code->files, file), "lines");

	for (uint64_t line = MAX(op_sub_saturating(middle, NEARBY_LINES), 1);
	     middle && line <= MIN((uint64_t)middle + NEARBY_LINES, source->line_count); line++) {
		char key[24];

		g_snprintf(key, sizeof(key), "%" PRIu64, line);
		if (!json_object_object_get(lines, key))
			json_object_object_add(lines, key, new_line(source->lines[line - 1]));
	}
}

/* An instruction has a line in each function that it is part of, from the innermost outward. */
static void add_instruction(struct pp_page_code *code, struct pp_image *image,
			    const struct decoded *decoded, GArray *chain)
{
	json_object *item = pp_json_append(code->instructions),
		    *places = pp_json_array(item, "places");
	uint64_t address = decoded->instruction.address;

	pp_json_address(item, "address",
			image->entry->image.kind == OP_IMAGE_ANONYMOUS
				? address & OP_JIT_ADDRESS_MASK
				: address);
	json_object_object_add(
		item, "text", new_line(decoded->instruction.text ? decoded->instruction.text : ""));
	pp_image_chain(image, address, chain);
	for (guint i = code->calls->options.inlines ? 0 : chain->len - 1; i < chain->len; i++) {
		struct pp_source source = g_array_index(chain, struct pp_source, i);
		json_object *place = source.file ? json_object_new_array_ext(2) : NULL;

		json_object_array_add(places, place);
		if (!place)
			continue;

		uint32_t file = number_file(code, image, source.file);

		pp_page_push(place, file);
		pp_page_push(place, source.line);
		if (decoded->is_sampled)
			include_lines(code, file, source.line);
	}
}

static void clear_decoded(void *decoded)
{
	g_free(((struct decoded *)decoded)->instruction.text);
}

static void keep_near_samples(GArray *all_decoded)
{
	struct decoded *all = (struct decoded *)(void *)all_decoded->data;
	guint count = all_decoded->len;

	for (guint i = 0; i < count; i++) {
		all[i].is_kept |= count <= MOST_WHOLE_INSTRUCTIONS;
		if (!all[i].is_sampled)
			continue;
		for (uint64_t near = op_sub_saturating(i, NEARBY_INSTRUCTIONS);
		     near <= MIN(i + NEARBY_INSTRUCTIONS, count - 1); near++)
			all[near].is_kept = true;
	}
}

/*
 * Returns the struct decoded of @host. Without a @disassembler, or beyond the function's known
 * extent, it has only the sampled addresses.
 */
static GArray *decode_host(const struct host *host, struct pp_disassembler *disassembler)
{
	const struct pp_function *function = host->function;
	const uint64_t *sampled = (const uint64_t *)(void *)host->addresses->data;
	uint64_t address = 0, end = 0; /* What is left of the function, or of a part of it. */
	GArray *all_decoded = OP_SLOTS_NEW(struct decoded);

	g_array_set_clear_func(all_decoded, clear_decoded);
	for (guint next = 0; address < end || next < host->addresses->len;) {
		const struct op_symbol *extent =
			address >= end && disassembler && function->symbol
				? pp_image_symbol(function->image, sampled[next])
				: NULL;

		if (extent && extent->size <= LONGEST_DISASSEMBLY &&
		    extent->address + extent->size != end) {
			address = extent->address;
			end = address + extent->size;
		}

		bool is_due =
			next < host->addresses->len && (address >= end || sampled[next] <= address);
		uint64_t at = is_due ? sampled[next++] : address;
		struct decoded decoded = { .instruction.address = at, .is_sampled = is_due };

		if (disassembler)
			decoded.instruction = pp_disassemble(disassembler, at);
		/* A sample inside an instruction shows where decoding went wrong. */
		address = at + decoded.instruction.size;
		g_array_append_val(all_decoded, decoded);
	}
	keep_near_samples(all_decoded);
	return all_decoded;
}

/* Returns why the instructions of a listing have no text, or NULL if they have. */
static const char *problem_of(const GError *error, bool has_bytes)
{
	if (error)
		return error->message;
	return has_bytes ? NULL : "the bytes of this code were not recorded";
}

static void add_listing(struct pp_page_code *code, const struct host *host)
{
	const struct pp_function *function = host->function;
	json_object *listing = pp_json_append(code->listings),
		    *gaps = pp_json_array(listing, "gaps");
	bool has_bytes =
		pp_image_code(function->image, g_array_index(host->addresses, uint64_t, 0), 1).left;
	g_autoptr(GError) error = NULL;
	OP_AUTO(pp_disassembler) disassembler =
		pp_disassembler_new(function->image, NULL, code->calls->options.demangling, &error);
	g_autoptr(GArray) all_decoded = decode_host(host, has_bytes ? disassembler : NULL),
			  chain = OP_SLOTS_NEW(struct pp_source);

	pp_json_number(listing, "function",
		       pp_page_function(code->page, function->name, function->image->path, function,
					host->application));
	pp_json_text(listing, "problem", problem_of(error, has_bytes));
	pp_json_number(listing, "start", json_object_array_length(code->instructions));
	for (guint i = 0; i < all_decoded->len; i++) {
		const struct decoded *decoded = &g_array_index(all_decoded, struct decoded, i);
		size_t index = json_object_array_length(code->instructions);

		if (!decoded->is_kept)
			continue;
		if (i && !decoded[-1].is_kept)
			pp_page_push(gaps, index);
		add_instruction(code, function->image, decoded, chain);
		if (decoded->is_sampled)
			OP_SLOT(code->numbers, uint32_t,
				op_pairs_find(&code->places, function->id,
					      decoded->instruction.address)) = (uint32_t)index + 1;
	}
	pp_json_number(listing, "end", json_object_array_length(code->instructions));
}

struct pp_page_code *pp_page_code_new(struct pp_page *page, const struct pp_calls *calls,
				      const struct pp_html_options *options)
{
	struct pp_page_code *code = g_new0(struct pp_page_code, 1);

	code->calls = calls;
	code->page = page;
	code->listings = pp_json_array(page->data, "listings");
	code->instructions = pp_json_array(page->data, "instructions");
	code->files = pp_json_array(page->data, "files");
	code->numbers = OP_SLOTS_NEW(uint32_t);
	code->sources = g_ptr_array_new_with_free_func((GDestroyNotify)pp_source_file_close);

	g_autoptr(GArray) hosts = find_hosts(code);

	g_array_set_size(code->numbers, code->places.count + 1);
	for (guint i = 0; i < MIN(hosts->len, options->most_listed); i++) {
		const struct host *host = &g_array_index(hosts, struct host, i);

		if (!host->function || host->percent < options->listed_percent ||
		    host->function->image->entry->image.kind == OP_IMAGE_PLACEHOLDER)
			continue;
		g_array_sort(host->addresses, op_compare_keys);
		add_listing(code, host);
	}
	return code;
}

void pp_page_code_free(struct pp_page_code *code)
{
	op_pairs_clear(&code->places);
	op_pairs_clear(&code->file_keys);
	g_array_unref(code->numbers);
	g_ptr_array_unref(code->sources);
	g_free(code);
}

uint32_t pp_page_instruction(const struct pp_page_code *code, const struct pp_row *row)
{
	return g_array_index(code->numbers, uint32_t,
			     op_pairs_find(&code->places, pp_row_host(code->calls, row)->id,
					   address_of(code->calls, row)));
}
