/*
 * Kernel code has no file that a report could read later, so its images carry their symbols, from
 * /proc/kallsyms. The kernel's own text is one fixed range. Modules, BPF programs and trampolines
 * come and go, and are kept in an address space (space.h), with an image for each.
 * The kernel's own symbols take megabytes, so they may lie in a spool. Its image then gets each one
 * when an address in it is first met.
 *
 * Nothing is read until the first kernel address is met. Reading the symbols is slow, so they are
 * read again only when an address lies outside the kernel's own text, and either
 *
 * - /proc/modules has changed, which is checked at most every 100 ms, or
 * - the address is in no known code, and the last such attempt is long enough ago. That pause grows
 *   from a second to ten minutes.
 *
 * BPF programs and trampolines also come by OPD_KERNEL_CODE records, but only if a process that is
 * being recorded loads them.
 *
 * A reading takes some 50 ms, in which a live collector would miss short processes. So it may run
 * on a thread of its own. Meanwhile, an address that depends on it gets a provisional location,
 * which is settled later, and records of code wait. The reading takes effect as of the time at
 * which it was asked for, so the names are those that a collector would get by waiting for it.
 */

#include "daemon/tasks/kernel.h"

#include "daemon/tasks/kallsyms.h"
#include "daemon/tasks/space.h"
#include "libop/files.h"
#include "libop/rights.h"

#define BPF_PATH "[bpf]"
#define TRAMPOLINE_PATH "[trampolines]"
#define UNKNOWN_SIZE 4096 /* The most that a symbol gets if nothing says where it ends. */
#define MODULE_CHECK_INTERVAL (100 * OP_MILLISECOND)
#define SHORTEST_RELOAD_INTERVAL OP_SECOND
#define LONGEST_RELOAD_INTERVAL (600 * OP_SECOND)

/* One reading of the kernel's lists. Its thread owns it until @is_done. */
struct reading {
	GThread *thread; /* NULL if the collector's own thread reads. */
	atomic_bool is_done;
	bool is_repeated; /* The kernel's own symbols are known, and need no memory again. */
	uint64_t time;
	const char *root;
	GStringChunk *strings, *module_names;
	GArray *symbols, *modules;
	GHashTable *bpf_sizes;
};

struct opd_kernel {
	char *root;
	bool is_placed; /* The kernel ran earlier, and opd_kernel_place() describes it. */
	struct opd_image *image;
	uint64_t text, text_end; /* The kernel's own text. Both are 0 if it is hidden. */
	struct opd_space extras; /* All code outside the kernel's own text. */
	GStringChunk *module_names;
	GArray *modules; /* The modules as they were when the symbols were read. */
	uint64_t last_check, next_reload, reload_interval;

	int spool_directory;
	struct opd_symbol_spool *own_symbols; /* NULL until they are read, or without a spool. */

	struct opd_image *provisional; /* NULL unless readings get a thread. */
	struct reading *reading;       /* The one under way, or NULL. It borrows @module_names. */
	GPtrArray *waiting;	       /* The records of code that have come since it began. */
};

static void finish_reading(struct opd_kernel *kernel);

struct opd_kernel *opd_kernel_new(const char *root)
{
	struct opd_kernel *kernel = g_new0(struct opd_kernel, 1);

	kernel->root = g_strdup(root);
	kernel->spool_directory = -1;
	kernel->module_names = g_string_chunk_new(256);
	kernel->reload_interval = SHORTEST_RELOAD_INTERVAL;
	kernel->waiting = g_ptr_array_new_with_free_func(g_free);
	return kernel;
}

void opd_kernel_spool_in(struct opd_kernel *kernel, int directory)
{
	kernel->spool_directory = directory;
}

void opd_kernel_read_aside(struct opd_kernel *kernel)
{
	kernel->provisional = opd_image_new(OP_IMAGE_KERNEL, OP_KERNEL_PATH);
	kernel->provisional->settler = kernel;
}

void opd_kernel_free(struct opd_kernel *kernel)
{
	finish_reading(kernel);
	g_ptr_array_unref(kernel->waiting);
	g_clear_pointer(&kernel->provisional, opd_image_unref);
	g_clear_pointer(&kernel->image, opd_image_unref);
	g_clear_pointer(&kernel->own_symbols, opd_symbol_spool_free);
	g_clear_pointer(&kernel->modules, g_array_unref);
	opd_space_clear(&kernel->extras);
	g_string_chunk_free(kernel->module_names);
	g_free(kernel->root);
	g_free(kernel);
}

static const struct opd_kallsym *symbol_at(const GArray *symbols, guint index)
{
	return &g_array_index(symbols, struct opd_kallsym, index);
}

/* A symbol ends where the next begins, so all but the last name of an address have size 0. */
static uint64_t size_at(const GArray *symbols, guint index)
{
	const struct opd_kallsym *symbol = symbol_at(symbols, index);

	if (index + 1 == symbols->len)
		return UNKNOWN_SIZE;

	uint64_t size = symbol[1].address - symbol->address;

	return symbol[1].owner == symbol->owner ? size : MIN(size, UNKNOWN_SIZE);
}

/*
 * Gives @image the symbols of @owner at offsets from @start, or spools them if they are the
 * kernel's own and it has a spool. Returns where the last one ends.
 */
static uint64_t add_symbols(const struct opd_kernel *kernel, struct opd_image *image,
			    const GArray *symbols, const char *owner, uint64_t start,
			    uint64_t limit)
{
	uint64_t end = start;

	for (guint i = (guint)op_upper_bound(symbols->data, symbols->len,
					     sizeof(struct opd_kallsym), start - 1);
	     i < symbols->len && symbol_at(symbols, i)->address < limit; i++) {
		const struct opd_kallsym *symbol = symbol_at(symbols, i);
		uint64_t size = MIN(size_at(symbols, i), limit - symbol->address);

		if (!size || !symbol->is_code || g_strcmp0(symbol->owner, owner) != 0 ||
		    g_str_equal(symbol->name, "_etext") || g_str_equal(symbol->name, "_einittext"))
			continue;
		if (owner || !kernel->own_symbols)
			opd_image_add_symbol(image, symbol->address - start, size, symbol->name);
		else
			opd_symbol_spool_add(kernel->own_symbols, symbol->address - start, size,
					     symbol->name);
		end = symbol->address + size;
	}
	return end;
}

static char *explain_missing_addresses(void)
{
	if (!op_lacks_right(OP_RIGHT_KERNEL_NAMES))
		return g_strdup("/proc/kallsyms gave no addresses");

	g_autofree char *denial = op_explain_denial(OP_RIGHT_KERNEL_NAMES);

	return g_strconcat("its addresses were hidden, as ", denial, NULL);
}

/* Offsets count from _stext, so they are the same wherever a boot places the kernel. */
static void load_own_text(struct opd_kernel *kernel, const GArray *symbols)
{
	g_autofree char *notes = g_build_filename(kernel->root, "sys/kernel/notes", NULL);

	kernel->image = opd_image_new(OP_IMAGE_KERNEL, OP_KERNEL_PATH);
	if (kernel->spool_directory >= 0)
		kernel->own_symbols = opd_symbol_spool_new(kernel->spool_directory);
	kernel->image->build_id = op_read_build_id(notes);
	for (guint i = 0; i < symbols->len && !kernel->text; i++) {
		if (g_str_equal(symbol_at(symbols, i)->name, "_stext"))
			kernel->text = symbol_at(symbols, i)->address;
	}
	if (kernel->text)
		kernel->text_end =
			add_symbols(kernel, kernel->image, symbols, NULL, kernel->text, UINT64_MAX);
	else
		kernel->image->problem = explain_missing_addresses();
}

static void map_image(struct opd_kernel *kernel, struct opd_image *image, uint64_t start,
		      uint64_t end, uint64_t time)
{
	opd_space_map(
		&kernel->extras,
		&(struct opd_mapping){ .start = start, .end = end, .since = time, .image = image });
}

static bool has_module(const GArray *modules, const struct opd_module *module)
{
	for (guint i = 0; modules && i < modules->len; i++) {
		const struct opd_module *other = &g_array_index(modules, struct opd_module, i);

		if (other->start == module->start && other->name == module->name)
			return true;
	}
	return false;
}

static void load_module(struct opd_kernel *kernel, const struct opd_module *module,
			const GArray *symbols, uint64_t time)
{
	g_autofree char *path = g_strdup_printf("/%s", module->name);
	g_autofree char *notes = g_strdup_printf("%s/sys/module/%s/notes/.note.gnu.build-id",
						 kernel->root, module->name);
	OP_AUTO(opd_image) image = opd_image_new(OP_IMAGE_MODULE, path);

	/* The listed size includes data, which may lie elsewhere, so the symbols set the end. */
	uint64_t end = add_symbols(kernel, image, symbols, module->name, module->start,
				   module->start + module->size);

	image->build_id = op_read_build_id(notes);
	map_image(kernel, image, module->start, end, time);
}

static void load_modules(struct opd_kernel *kernel, const struct reading *reading)
{
	g_autoptr(GArray) before = kernel->modules;
	uint64_t time = reading->time;

	kernel->modules = g_array_ref(reading->modules);
	for (guint i = 0; before && i < before->len; i++) {
		const struct opd_module *module = &g_array_index(before, struct opd_module, i);
		const struct opd_mapping *mapping =
			opd_space_find(&kernel->extras, module->start, time);

		if (mapping && !has_module(kernel->modules, module))
			opd_space_unmap(&kernel->extras, mapping->start, mapping->end, time);
	}
	for (guint i = 0; i < kernel->modules->len; i++) {
		const struct opd_module *module =
			&g_array_index(kernel->modules, struct opd_module, i);

		if (!has_module(before, module))
			load_module(kernel, module, reading->symbols, time);
	}
}

/* Each piece of generated code is an image, which its name identifies. */
static void map_generated(struct opd_kernel *kernel, const char *name, bool is_bpf, uint64_t start,
			  uint64_t size, uint64_t time)
{
	OP_AUTO(opd_image) image = opd_image_new(OP_IMAGE_BPF, is_bpf ? BPF_PATH : TRAMPOLINE_PATH);

	image->build_id = g_compute_checksum_for_string(G_CHECKSUM_SHA1, name, -1);
	opd_image_add_symbol(image, 0, size, name);
	map_image(kernel, image, start, start + size, time);
}

static void load_generated(struct opd_kernel *kernel, const struct reading *reading)
{
	const GArray *symbols = reading->symbols;

	for (guint i = 0; i < symbols->len; i++) {
		const struct opd_kallsym *symbol = symbol_at(symbols, i);
		bool is_bpf = !g_strcmp0(symbol->owner, "bpf");

		if (!symbol->owner || !(is_bpf || g_str_has_prefix(symbol->owner, "__builtin__")))
			continue;

		const struct opd_mapping *known =
			opd_space_find(&kernel->extras, symbol->address, reading->time);
		uint64_t size = GPOINTER_TO_UINT(
			g_hash_table_lookup(reading->bpf_sizes, GSIZE_TO_POINTER(symbol->address)));

		if (!known || known->start != symbol->address)
			map_generated(kernel, symbol->name, is_bpf, symbol->address,
				      size ? size : MIN(size_at(symbols, i), UNKNOWN_SIZE),
				      reading->time);
	}
}

static bool has_bpf(const GArray *symbols)
{
	for (guint i = 0; i < symbols->len; i++) {
		if (!g_strcmp0(symbol_at(symbols, i)->owner, "bpf"))
			return true;
	}
	return false;
}

static void *read_lists(void *data)
{
	struct reading *reading = data;

	reading->strings = g_string_chunk_new(1 << 16);
	reading->symbols = opd_read_kallsyms(reading->root, reading->is_repeated, reading->strings);
	reading->modules = opd_read_modules(reading->root, reading->module_names);
	reading->bpf_sizes =
		has_bpf(reading->symbols) ? opd_read_bpf_sizes() : g_hash_table_new(NULL, NULL);
	reading->is_done = true;
	return NULL;
}

static void begin_reading(struct opd_kernel *kernel, uint64_t time)
{
	struct reading *reading = g_new0(struct reading, 1);

	reading->time = kernel->last_check = time;
	reading->root = kernel->root;
	reading->is_repeated = kernel->image;
	reading->module_names = kernel->module_names;
	kernel->reading = reading;
	if (kernel->provisional) {
		reading->thread = g_thread_new("kallsyms", read_lists, reading);
	} else {
		read_lists(reading);
		finish_reading(kernel);
	}
}

/* Waits for the reading that is under way, if any, and takes in what it has found. */
static void finish_reading(struct opd_kernel *kernel)
{
	g_autofree struct reading *reading = g_steal_pointer(&kernel->reading);

	if (!reading)
		return;
	if (reading->thread)
		g_thread_join(reading->thread);
	if (!kernel->image)
		load_own_text(kernel, reading->symbols);
	load_modules(kernel, reading);
	load_generated(kernel, reading);
	OP_EACH(struct opd_record, record, kernel->waiting)
		opd_kernel_apply(kernel, record);
	g_ptr_array_set_size(kernel->waiting, 0);
	g_clear_pointer(&reading->strings, g_string_chunk_free);
	g_array_unref(reading->symbols);
	g_array_unref(reading->modules);
	g_hash_table_unref(reading->bpf_sizes);
}

static bool modules_changed(struct opd_kernel *kernel, uint64_t time)
{
	if (time < kernel->last_check + MODULE_CHECK_INTERVAL)
		return false;
	kernel->last_check = time;

	g_autoptr(GArray) modules = opd_read_modules(kernel->root, kernel->module_names);

	return modules->len != kernel->modules->len ||
	       (modules->len && memcmp(modules->data, kernel->modules->data,
				       modules->len * sizeof(struct opd_module)) != 0);
}

/* Whether an unknown address may cause the symbols to be read again. Each time, it backs off. */
static bool is_reload_due(struct opd_kernel *kernel, uint64_t time)
{
	if (!kernel->text || time < kernel->next_reload)
		return false;
	kernel->next_reload = time + kernel->reload_interval;
	kernel->reload_interval = MIN(4 * kernel->reload_interval, LONGEST_RELOAD_INTERVAL);
	return true;
}

void opd_kernel_prepare(struct opd_kernel *kernel, uint64_t time)
{
	if (!kernel->image && !kernel->reading)
		begin_reading(kernel, time);
}

static bool is_own_text(const struct opd_kernel *kernel, uint64_t address)
{
	return address >= kernel->text && address < kernel->text_end;
}

/* Returns the location at @offset of the kernel's own text, whose image then has its symbol. */
static struct opd_location in_own_text(const struct opd_kernel *kernel, uint64_t offset)
{
	struct op_stored_symbol known;
	uint64_t start = offset, size = 0;
	g_autofree char *name =
		!kernel->own_symbols || opd_image_find_symbol(kernel->image, offset, &known)
			? NULL
			: opd_symbol_spool_find(kernel->own_symbols, &start, &size);

	if (name)
		opd_image_add_symbol(kernel->image, start, size, name);
	return (struct opd_location){ .image = kernel->image, .offset = offset };
}

/* Returns the location of @address by the lists that have been read. */
static struct opd_location look_up(const struct opd_kernel *kernel, uint64_t address, uint64_t time)
{
	if (is_own_text(kernel, address))
		return in_own_text(kernel, address - kernel->text);

	const struct opd_mapping *mapping = opd_space_find(&kernel->extras, address, time);

	if (!mapping)
		return (struct opd_location){ .image = kernel->image, .offset = UINT64_MAX };
	/* Kernel addresses stay out of the store, so the base is left 0. */
	return (struct opd_location){
		.image = mapping->image,
		.offset = opd_mapping_locate(mapping, address).offset,
	};
}

struct opd_location opd_kernel_locate(struct opd_kernel *kernel, uint64_t address, uint64_t time)
{
	opd_kernel_prepare(kernel, time);
	if (kernel->reading && kernel->reading->is_done)
		finish_reading(kernel);
	if (is_own_text(kernel, address))
		return look_up(kernel, address, time);
	if (!kernel->is_placed && !kernel->reading &&
	    (modules_changed(kernel, time) ||
	     (!opd_space_find(&kernel->extras, address, time) && is_reload_due(kernel, time))))
		begin_reading(kernel, time);
	if (kernel->reading)
		return (struct opd_location){ .image = kernel->provisional, .offset = address };
	return look_up(kernel, address, time);
}

struct opd_location opd_kernel_settle(struct opd_location frame, uint64_t time)
{
	struct opd_kernel *kernel = frame.image->settler;

	if (!kernel)
		return frame;
	finish_reading(kernel);

	struct opd_location location = look_up(kernel, frame.offset - frame.is_return, time);

	location.is_return = frame.is_return && location.offset != UINT64_MAX;
	location.offset += location.is_return;
	return location;
}

void opd_kernel_place(struct opd_kernel *kernel, struct opd_image *image, uint64_t base,
		      uint64_t start, uint64_t end)
{
	kernel->is_placed = true;
	if (!kernel->image)
		kernel->image = opd_image_ref(image);
	if (start < end)
		opd_space_map(&kernel->extras, &(struct opd_mapping){ .start = start,
								      .end = end,
								      .offset = start - base,
								      .image = image });
}

void opd_kernel_apply(struct opd_kernel *kernel, const struct opd_record *record)
{
	if (kernel->reading)
		g_ptr_array_add(kernel->waiting, opd_record_copy(record));
	else if (record->code.is_gone)
		opd_space_unmap(&kernel->extras, record->code.start,
				record->code.start + record->code.size, record->time);
	else
		map_generated(kernel, record->text, record->code.is_bpf, record->code.start,
			      record->code.size, record->time);
}

void opd_kernel_sweep(struct opd_kernel *kernel, uint64_t time)
{
	if (kernel->reading && kernel->reading->is_done)
		finish_reading(kernel);
	opd_space_forget(&kernel->extras, op_sub_saturating(time, OP_SECOND));
}
