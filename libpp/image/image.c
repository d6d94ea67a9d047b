/*
 * A frame is stored as an image and an offset. pp_image_address() turns the offset into the virtual
 * address that symbols and DWARF use, and the rest of this file answers questions about such
 * addresses. Nothing is opened or read before a question needs it.
 *
 * Names come from the session and from the image's files (libop/elf/functions.c). The session has
 * those of all sampled functions, so a file that is gone costs only lines and code.
 *
 * Lines come from DWARF or, in scripts and in generated and described code, from what the session
 * stored.
 */

#include "libpp/image/image.h"

#include <unistd.h>

#include "libop/store/kept.h"

/* The largest .debug_info that is read without a noticeable wait. */
#define QUICK_DEBUG_BYTES (2 << 20)

struct pp_image *pp_image_new(const struct op_image_entry *entry, const struct pp_search *search)
{
	struct pp_image *image = g_new0(struct pp_image, 1);

	image->entry = entry;
	image->path = entry->image.path;
	image->search = search;
	image->names = (struct pp_stored_names){ .entry = entry, .search = search };
	return image;
}

void pp_image_free(struct pp_image *image)
{
	g_clear_pointer(&image->codes, g_hash_table_unref);
	g_clear_pointer(&image->sources, pp_sources_close);
	op_functions_clear(&image->functions);
	g_clear_pointer(&image->late_symbols.tree, g_tree_unref);
	g_clear_pointer(&image->debug, op_elf_close);
	g_clear_pointer(&image->file, op_elf_close);
	pp_stored_names_clear(&image->names);
	g_clear_error(&image->missing);
	g_free(image->kept);
	g_free(image);
}

bool pp_image_is_kernel(const struct pp_image *image)
{
	return op_image_is_kernel(&image->entry->image);
}

static uint64_t find_kernel_text(const struct op_elf *vmlinux)
{
	g_autoptr(GArray) symbols = op_symtab_new();
	GElf_Shdr text;

	op_read_elf_symbols(symbols, vmlinux, ".symtab");
	for (guint i = 0; i < symbols->len; i++) {
		if (g_str_equal(g_array_index(symbols, struct op_symbol, i).name, "_stext"))
			return g_array_index(symbols, struct op_symbol, i).address;
	}
	return op_elf_section(vmlinux, ".text", &text) ? text.sh_addr : 0;
}

/* What to add to the reason why the file of @image cannot be read. */
static const char *advice_on_copy(const struct pp_image *image)
{
	g_autofree char *kept = op_kept_path(image->search->store, &image->entry->image, "");

	if (!kept || access(kept, F_OK))
		return ", and the session has no copy; operf --keep-images=all keeps one";
	return access(kept, R_OK) ? "; a copy is private if its original was, and its owner can "
				    "share it with chmod"
				  : "";
}

/* Says why the image has no file, unless the session has its names, which most views make do with.
 */
static void note_no_file(struct pp_image *image)
{
	const struct op_image *recorded = &image->entry->image;
	struct op_notes *notes = image->search->notes;

	if (recorded->problem)
		op_note(notes, OP_NOTE_NO_SYMBOLS, "no symbols for %s: %s", image->path,
			recorded->problem);
	else if (!image->missing ||
		 (op_image_is_elf(recorded) && pp_stored_names_list(&image->names)->len))
		return;
	else if (recorded->kind == OP_IMAGE_KERNEL)
		op_note(notes, OP_NOTE_WRONG_VMLINUX, "the vmlinux is not used: %s",
			image->missing->message);
	else
		op_note(notes, OP_NOTE_NO_SYMBOLS, "no symbols for %s: %s%s", image->path,
			image->missing->message, advice_on_copy(image));
	g_clear_error(&image->missing);
}

/* Opens the image for its lines or its code, and says once if they are lost with its file. */
static void open_for_contents(struct pp_image *image)
{
	pp_image_open(image);
	if (image->missing)
		op_note(image->search->notes, OP_NOTE_NO_SOURCE_LINES,
			"no lines, inlined functions or code for %s: %s%s", image->path,
			image->missing->message, advice_on_copy(image));
	g_clear_error(&image->missing);
}

void pp_image_open(struct pp_image *image)
{
	const struct op_image *recorded = &image->entry->image;

	if (image->is_open)
		return;
	image->is_open = true;
	if (pp_image_is_script(image))
		return;
	image->file = pp_locate_file(&image->names, &image->missing);
	if (!image->file)
		note_no_file(image);
	if (image->file && !op_elf_section(image->file, ".debug_info", NULL))
		image->debug = pp_locate_debug_file(&image->names, image->file);
	if (image->file && recorded->kind == OP_IMAGE_KERNEL)
		image->kernel_text = find_kernel_text(image->file);
}

uint64_t pp_image_address(struct pp_image *image, uint64_t offset)
{
	struct op_image found = { 0 };
	uint64_t address;

	if (op_image_address(&image->entry->image, offset, &address))
		return address;
	pp_image_open(image);
	/* A recorder that could not read the file stored no segments, so use the file's own. */
	if (image->file && !pp_image_is_kernel(image))
		op_elf_describe(image->file, &found);
	return op_image_address(&found, offset, &address) ? address : offset + image->kernel_text;
}

/* Returns the generated function that holds @address, or NULL if its bytes were not stored. */
static const struct op_stored_code *find_generated(struct pp_image *image, uint64_t address)
{
	const struct op_symbol *symbol =
		image->entry->codes->len ? pp_image_symbol(image, address) : NULL;

	if (symbol && !image->codes)
		image->codes = g_hash_table_new(NULL, NULL);
	if (symbol && g_hash_table_size(image->codes) < image->entry->codes->len) {
		OP_EACH(struct op_stored_code, code, image->entry->codes)
			g_hash_table_insert(image->codes, GSIZE_TO_POINTER(code->symbol.offset),
					    code);
	}

	const struct op_stored_code *code =
		symbol ? g_hash_table_lookup(image->codes, GSIZE_TO_POINTER(symbol->address))
		       : NULL;

	return code && address - code->symbol.offset < code->symbol.size ? code : NULL;
}

/* The first address of a function has a place. Any other holds its line. */
static struct pp_source script_line(const struct pp_image *image, uint64_t address)
{
	const struct op_stored_place *place = op_find_place(image->entry, address);
	uint64_t line =
		place ? place->line : op_sub_saturating(address % OP_SCRIPT_FUNCTION_SIZE, 1);

	return *image->path == '['
		       ? (struct pp_source){ 0 }
		       : (struct pp_source){ .file = image->path, .line = (unsigned)line };
}

/* Looks up @address in the lines of generated code. A prologue before them gets the first. */
static struct pp_source generated_line(struct pp_image *image, uint64_t address)
{
	if (pp_image_is_script(image))
		return script_line(image, address);

	const struct op_stored_place *place = op_find_place(image->entry, address);
	const struct op_stored_code *code = find_generated(image, address);

	if (place)
		return (struct pp_source){ .file = place->file, .line = (unsigned)place->line };
	if (!code || !code->line_count)
		return (struct pp_source){ 0 };

	size_t count = op_upper_bound(code->lines, code->line_count, sizeof(*code->lines),
				      address - code->symbol.offset);
	const struct op_stored_line *line = &code->lines[MAX(count, 1) - 1];

	return (struct pp_source){ .file = line->file, .line = (unsigned)line->line };
}

uint64_t pp_image_file_offset(struct pp_image *image, uint64_t address)
{
	GElf_Phdr segment;

	pp_image_open(image);
	return image->file && op_elf_find_segment(image->file, address, &segment)
		       ? segment.p_offset + address - segment.p_vaddr
		       : 0;
}

struct op_cursor pp_image_code(struct pp_image *image, uint64_t address, uint64_t size)
{
	const struct op_stored_code *generated = find_generated(image, address);

	if (generated) {
		uint64_t into = address - generated->symbol.offset;

		return op_cursor_over(generated->bytes + into,
				      MIN(size, generated->symbol.size - into));
	}
	open_for_contents(image);

	struct op_cursor code =
		image->file ? op_elf_code(image->file, address, size) : op_cursor_over(NULL, 0);

	if (!code.left)
		pp_search_is_intact(image->search, image->file);
	return code;
}

static void read_symbols(struct pp_image *image)
{
	const struct op_image *recorded = &image->entry->image;

	pp_image_open(image);

	/* A file's own .symtab has all that the recorder can have stored. */
	bool is_complete = op_image_is_elf(recorded) && image->file &&
			   op_elf_section(image->file, ".symtab", NULL);

	op_functions_read(&image->functions, image->file, image->debug,
			  is_complete ? NULL : pp_stored_names_list(&image->names),
			  image->kernel_text);
	if (!pp_search_is_intact(image->search, image->functions.changed)) {
		is_complete = false;
		op_functions_clear(&image->functions);
		op_functions_read(&image->functions, NULL, NULL,
				  pp_stored_names_list(&image->names), image->kernel_text);
	} else if (image->file && recorded->kind == OP_IMAGE_VDSO) {
		op_functions_name_vdso(&image->functions);
	}
	image->symbols = image->functions.symbols;
	image->late_symbols.known = is_complete ? G_MAXUINT : image->names.from_entry;
}

const struct op_symbol *pp_image_symbol(struct pp_image *image, uint64_t address)
{
	if (!image->symbols)
		read_symbols(image);

	const struct op_symbol *symbol = op_functions_find(&image->functions, address);

	if (image->functions.changed)
		pp_search_is_intact(image->search, g_steal_pointer(&image->functions.changed));
	return symbol ? symbol
		      : pp_find_late_symbol(&image->late_symbols, image->entry->symbols,
					    image->kernel_text, address);
}

/* Older sessions do not say, so their files must. */
bool pp_image_is_go(const struct pp_image *image)
{
	return image->entry->image.is_go ||
	       (image->file && op_elf_section(image->file, ".go.buildinfo", NULL));
}

const struct op_symbol *pp_image_whole_symbol(struct pp_image *image, uint64_t address)
{
	const struct op_symbol *symbol = pp_image_symbol(image, address);

	/* In Go and in generated code, a function itself may be called weather.cold. */
	if (!symbol || !symbol->whole || pp_image_is_go(image) ||
	    (!op_image_is_elf(&image->entry->image) && !pp_image_is_kernel(image)))
		return symbol;

	const struct op_symbol *whole = pp_image_symbol(image, symbol->whole);

	return whole && whole->address == symbol->whole ? whole : symbol;
}

bool pp_image_has_quick_sources(struct pp_image *image)
{
	GElf_Shdr header;

	pp_image_open(image);
	if (!image->file ||
	    !op_elf_section(image->debug ? image->debug : image->file, ".debug_info", &header))
		return false;
	return header.sh_size <=
	       (header.sh_flags & SHF_COMPRESSED ? QUICK_DEBUG_BYTES / 8 : QUICK_DEBUG_BYTES);
}

/* Whether the image may have split DWARF, which is checked against its symbols. */
static bool has_skeletons(const struct pp_image *image)
{
	return op_elf_section(image->debug ? image->debug : image->file, ".debug_addr", NULL);
}

static struct pp_sources *sources_of(struct pp_image *image)
{
	open_for_contents(image);
	if (!image->has_sought_sources && image->file) {
		if (!image->symbols && has_skeletons(image))
			read_symbols(image);
		image->kept = op_kept_path(image->search->store, &image->entry->image, "");

		struct pp_debug_origin origin = {
			.path = image->path,
			.kept = image->kept,
			.linked = MAX(image->entry->image.modified,
				      op_nanoseconds(image->file->opened.st_mtim)),
			.modified = image->entry->image.modified,
			.symbols = image->symbols,
			.search = image->search
		};

		image->sources =
			pp_sources_open(image->debug ? image->debug : image->file, &origin);
	}
	image->has_sought_sources = true;
	return image->sources;
}

struct pp_source pp_image_line(struct pp_image *image, uint64_t address)
{
	return sources_of(image) ? pp_sources_line(image->sources, address)
				 : generated_line(image, address);
}

struct pp_source pp_image_function(struct pp_image *image, uint64_t address)
{
	return sources_of(image) ? pp_sources_function(image->sources, address)
				 : (struct pp_source){ 0 };
}

struct pp_source pp_image_start(struct pp_image *image, uint64_t address)
{
	g_autoptr(GArray) chain = g_array_new(FALSE, FALSE, sizeof(struct pp_source));
	struct pp_source first = pp_image_line(image, address),
			 declared = pp_image_function(image, address);

	if (!first.file || !declared.function_file || !declared.function_line)
		return first;
	pp_sources_chain(image->sources, address, chain);
	if (chain->len == 1 && g_str_equal(first.file, declared.function_file))
		return first;
	return (struct pp_source){ .file = declared.function_file, .line = declared.function_line };
}

/* Appends the inline chain of @address as the session has it. Only places have inlined code. */
static void add_stored_chain(struct pp_image *image, uint64_t address, GArray *chain)
{
	for (;;) {
		const struct op_stored_place *place = op_find_place(image->entry, address);
		struct pp_source step = generated_line(image, address);

		if (place && chain->len < OP_DEEPEST_INLINING)
			step.function = place->function;
		g_array_append_val(chain, step);
		if (!step.function)
			return;
		address = place->caller;
	}
}

void pp_image_chain(struct pp_image *image, uint64_t address, GArray *chain)
{
	g_array_set_size(chain, 0);
	if (!sources_of(image)) {
		add_stored_chain(image, address, chain);
	} else if (!pp_sources_chain(image->sources, address, chain) && !image->lacks_inlines) {
		image->lacks_inlines = true;
		op_note(image->search->notes, OP_NOTE_NO_INLINED_FUNCTIONS,
			"inlined functions of %s are not shown: a .dwp, .dwo or dwz file that "
			"describes them is missing or from another build",
			image->path);
	}
}

void pp_image_read_ahead(struct pp_image *image, const uint64_t *addresses, size_t count)
{
	if (count && sources_of(image))
		pp_sources_read_ahead(image->sources, addresses, count);
}

const struct pp_split_file *pp_image_split_file(struct pp_image *image, uint64_t address)
{
	return sources_of(image) ? pp_sources_split_file(image->sources, address) : NULL;
}

const struct op_elf *pp_image_shared_file(struct pp_image *image)
{
	return sources_of(image) ? pp_sources_shared_file(image->sources) : NULL;
}
