/*
 * perf.data says where the kernel and its modules lay, but has none of their symbols. The running
 * kernel supplies them if it is the same build, and otherwise a vmlinux that the user gives, which
 * has none for modules. Failing both, the samples are kept without names.
 *
 * Each boot puts the kernel at another address, so offsets count from _stext. perf recorded the
 * address of one symbol, which may be another. Its distance from _stext is the same in every boot,
 * and so gives the recorded address of _stext, the base.
 */

#include "daemon/import/perf/kernel.h"

#include <sys/utsname.h>

#include "daemon/tasks/kallsyms.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define BASE_SYMBOL "_stext"

struct placing {
	const struct opd_perf_file *file;
	struct opd_kernel *kernel; /* The recorded kernel, which is being described. */
	struct opd_kernel *running;
	GStringChunk *strings;
	GArray *modules; /* The running kernel's modules, if it is the recorded build. */
	bool is_same_boot;
};

bool opd_perf_is_from_here(const struct opd_perf_file *file)
{
	struct utsname here;

	return !uname(&here) && !g_strcmp0(here.nodename, file->host.host) &&
	       !g_strcmp0(here.release, file->host.kernel_release) &&
	       !g_strcmp0(here.machine, file->host.architecture);
}

static char *recorded_id(const struct placing *placing, const char *path, struct opd_mapped mapped)
{
	opd_perf_file_identify(placing->file, path, &mapped);
	return mapped.build_id_size ? op_hex(mapped.build_id, mapped.build_id_size) : NULL;
}

static uint64_t find_running(const GArray *symbols, const char *name)
{
	for (guint i = 0; i < symbols->len; i++) {
		if (g_str_equal(g_array_index(symbols, struct opd_kallsym, i).name, name))
			return g_array_index(symbols, struct opd_kallsym, i).address;
	}
	return 0;
}

static uint64_t find_in_file(const struct op_elf *vmlinux, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = op_elf_section(vmlinux, ".symtab", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym symbol;

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		if (!g_strcmp0(elf_strptr(vmlinux->elf, header.sh_link, symbol.st_name), name))
			return symbol.st_value;
	}
	return 0;
}

/*
 * Returns the running kernel's image, and sets *@base, if that is the recorded kernel, in which
 * @symbol was at @address. Without a build id, the machine, release and address must all be the
 * same.
 */
static struct opd_image *borrow_kernel(struct placing *placing, const char *build_id,
				       const char *symbol, uint64_t address, uint64_t *base)
{
	g_autofree char *running_id = op_read_build_id("/sys/kernel/notes");

	if (build_id ? g_strcmp0(build_id, running_id) != 0 : !opd_perf_is_from_here(placing->file))
		return NULL;

	g_autoptr(GArray) symbols = opd_read_kallsyms("/", false, placing->strings);
	uint64_t now = find_running(symbols, symbol), text = find_running(symbols, BASE_SYMBOL);

	placing->is_same_boot = now == address && opd_perf_is_from_here(placing->file);
	if (!now || !text || (!build_id && !placing->is_same_boot))
		return NULL;
	*base = address + text - now;
	placing->modules = opd_read_modules("/", placing->strings);
	return opd_image_ref(opd_kernel_locate(placing->running, text, 0).image);
}

static struct opd_image *image_of_vmlinux(const char *path, const char *build_id,
					  const char *symbol, uint64_t *base, GError **error)
{
	OP_AUTO(op_elf) vmlinux = op_elf_open(path, OP_ELF_MAP, error);

	if (!vmlinux ||
	    !op_elf_check_identity(vmlinux, &(struct op_image){ .build_id = build_id }, error))
		return NULL;

	uint64_t linked = find_in_file(vmlinux, symbol), text = find_in_file(vmlinux, BASE_SYMBOL);

	if (!linked || !text) {
		op_fail(error, OP_ERROR_FORMAT, "%s has no symbol table of a kernel", path);
		return NULL;
	}

	struct opd_image *image = opd_image_new(OP_IMAGE_KERNEL, OP_KERNEL_PATH);

	image->build_id = g_strdup(build_id);
	*base += text - linked;
	return image;
}

static const char *why_unnamed(uint64_t address, const char *build_id)
{
	if (!address)
		return "perf did not record its address";
	if (build_id)
		return "another kernel was running at the import, or hid its addresses; give "
		       "opimport --vmlinux";
	return "the recording has no build id for it, and nothing shows that it was the running "
	       "one";
}

/* The kernel's mapping is named after a symbol, and has that symbol's address as its offset. */
static bool place_own_text(struct placing *placing, const struct opd_record *record,
			   const char *vmlinux, GError **error)
{
	struct opd_mapped mapped = record ? record->mapped : (struct opd_mapped){ 0 };
	const char *symbol = record ? record->text + strlen(KERNEL_NAME) : "";
	g_autofree char *build_id = recorded_id(placing, KERNEL_NAME, mapped);
	uint64_t address = mapped.offset, base = address;
	OP_AUTO(opd_image) image =
		address ? borrow_kernel(placing, build_id, symbol, address, &base) : NULL;

	if (!image && address && vmlinux) {
		image = image_of_vmlinux(vmlinux, build_id, symbol, &base, error);
		if (!image)
			return false;
	}
	if (!image) {
		/* With a build id, a report would read a vmlinux at offsets that may be wrong. */
		image = opd_image_new(OP_IMAGE_KERNEL, OP_KERNEL_PATH);
		image->problem = g_strdup(why_unnamed(address, build_id));
	}
	opd_kernel_place(placing->kernel, image, base, address,
			 address ? mapped.start + mapped.size : 0);
	return true;
}

/* Returns "snd_pcm" for "/lib/modules/6.1/snd-pcm.ko.xz" or "[snd_pcm]". NULL for other code. */
static char *module_name(const char *path)
{
	const char *name = *path == '/' ? strrchr(path, '/') + 1 : path + (*path == '[');
	const char *end = *path == '/' ? strstr(name, ".ko") : strchr(name, ']');

	return end ? g_strdelimit(g_strndup(name, (size_t)(end - name)), "-", '_') : NULL;
}

static struct opd_image *borrow_module(struct placing *placing, const char *name,
				       const char *build_id, uint64_t start)
{
	for (guint i = 0; placing->modules && i < placing->modules->len; i++) {
		const struct opd_module *module =
			&g_array_index(placing->modules, struct opd_module, i);

		if (!g_str_equal(module->name, name))
			continue;

		struct opd_image *image =
			opd_kernel_locate(placing->running, module->start, 0).image;

		if (image->description.kind == OP_IMAGE_MODULE &&
		    (build_id ? !g_strcmp0(build_id, image->build_id)
			      : placing->is_same_boot && module->start == start))
			return opd_image_ref(image);
	}
	return NULL;
}

static void place_module(struct placing *placing, const struct opd_record *record)
{
	const struct opd_mapped *mapped = &record->mapped;
	g_autofree char *name = module_name(record->text);

	if (!name || !mapped->start)
		return;

	g_autofree char *path = g_strconcat("/", name, NULL);
	g_autofree char *build_id = recorded_id(placing, record->text, *mapped);
	OP_AUTO(opd_image) image = borrow_module(placing, name, build_id, mapped->start);

	if (!image) {
		image = opd_image_new(OP_IMAGE_MODULE, path);
		image->build_id = g_steal_pointer(&build_id);
		image->problem = g_strdup("that build of the module was not loaded at the import");
	}
	opd_kernel_place(placing->kernel, image, mapped->start, mapped->start,
			 mapped->start + mapped->size);
}

bool opd_perf_place_kernel(struct opd_job *job, const struct opd_perf_file *file,
			   const GPtrArray *mappings, struct opd_kernel *kernel, GError **error)
{
	struct placing placing = {
		.file = file,
		.kernel = kernel,
		.running = opd_kernel_new("/"),
		.strings = g_string_chunk_new(1 << 16),
	};
	const struct opd_record *own = NULL;

	OP_EACH(struct opd_record, record, mappings) {
		if (!own && g_str_has_prefix(record->text, KERNEL_NAME))
			own = record;
	}

	bool is_placed = place_own_text(&placing, own, job->options->vmlinux, error);

	OP_EACH(struct opd_record, record, mappings) {
		if (!g_str_has_prefix(record->text, KERNEL_NAME))
			place_module(&placing, record);
	}
	g_clear_pointer(&placing.modules, g_array_unref);
	g_string_chunk_free(placing.strings);
	opd_kernel_free(placing.running);
	return is_placed;
}
