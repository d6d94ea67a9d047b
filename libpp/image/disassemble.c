/* libopcodes decodes the bytes from pp_image_code(), and prints through the callbacks here. */

#include "libpp/image/disassemble.h"

#include <dis-asm.h>
#include <inttypes.h>

/* libopcodes reads no further than this for one instruction. */
#define LOOKAHEAD 64

struct pp_disassembler {
	struct pp_image *image;
	enum pp_demangling demangling;
	disassemble_info info;
	disassembler_ftype decode;
	char *options;
	GString *text;
	uint64_t target; /* The target of the instruction being decoded, or 0. */
};

static const struct architecture {
	unsigned elf_machine;
	const char *bfd_name, *format;
} architectures[] = {
	{ EM_X86_64, "i386:x86-64", "elf64-x86-64" },	  { EM_386, "i386", "elf32-i386" },
	{ EM_AARCH64, "aarch64", "elf64-littleaarch64" }, { EM_ARM, "arm", "elf32-littlearm" },
	{ EM_RISCV, "riscv:rv64", "elf64-littleriscv" },  { EM_NONE, "unknown", "elf" },
};

static const struct architecture *architecture_of(const struct pp_image *image)
{
	const struct architecture *found = architectures;

	uint64_t machine =
		image->file ? image->file->header.e_machine : image->entry->image.machine;

	while (found->elf_machine != EM_NONE && found->elf_machine != machine)
		found++;
	return found;
}

const char *pp_format_name(const struct pp_image *image)
{
	return architecture_of(image)->format;
}

const char *pp_section_name(const struct pp_image *image, uint64_t address)
{
	Elf *elf = image->file ? image->file->elf : NULL;
	const char *name = NULL;
	GElf_Shdr header;
	size_t names;

	for (Elf_Scn *section = NULL; !name && (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    address - header.sh_addr < header.sh_size && !elf_getshdrstrndx(elf, &names))
			name = elf_strptr(elf, names, header.sh_name);
	}
	return name ? name : ".text";
}

/* libopcodes sends each word of an instruction by itself, and most need no formatting. */
G_GNUC_PRINTF(2, 0) static void append_list(GString *text, const char *format, va_list arguments)
{
	if (g_str_equal(format, "%s")) {
		g_string_append(text, va_arg(arguments, const char *));
	} else if (g_str_equal(format, "%.*s")) {
		size_t most = (size_t)va_arg(arguments, int);
		const char *word = va_arg(arguments, const char *);

		g_string_append_len(text, word, (gssize)strnlen(word, most));
	} else {
		g_string_append_vprintf(text, format, arguments);
	}
}

G_GNUC_PRINTF(2, 3) static int append(void *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	append_list(text, format, arguments);
	va_end(arguments);
	return 0;
}

#ifdef HAVE_STYLED_DISASSEMBLY
G_GNUC_PRINTF(3, 4)
static int append_styled(void *text, G_GNUC_UNUSED enum disassembler_style style,
			 const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	append_list(text, format, arguments);
	va_end(arguments);
	return 0;
}
#endif

static void append_address(bfd_vma address, disassemble_info *info)
{
	struct pp_disassembler *self = info->application_data;
	const struct op_symbol *symbol = pp_image_symbol(self->image, address);

	g_string_append_printf(self->text, "%" PRIx64, (uint64_t)address);
	if (!symbol)
		return;

	g_autofree char *name =
		pp_demangle_with(symbol->name, pp_hint_of(symbol), self->demangling);

	/* On x86, an address after '#' is that of an operand in memory, and no branch target. */
	self->target =
		strchr(self->text->str, '#') && self->info.arch == bfd_arch_i386 ? 0 : address;
	g_string_append_printf(self->text, " <%s", name);
	if (address != symbol->address)
		g_string_append_printf(self->text, "+0x%" PRIx64, address - symbol->address);
	g_string_append_c(self->text, '>');
}

static const char *why_no_code(const struct pp_image *image)
{
	if (image->entry->image.kind == OP_IMAGE_KERNEL)
		return "record with --vmlinux, or give its folder with -p";
	if (g_str_equal(image->path, OP_JIT_PATH))
		return "only a jitdump file has generated code";
	if (pp_image_is_script(image))
		return "a script has only source, and --native shows its interpreter's code";
	return "there is no file with its code";
}

struct pp_disassembler *pp_disassembler_new(struct pp_image *image, const char *options,
					    enum pp_demangling demangling, GError **error)
{
	pp_image_open(image);
	if (!image->file && !image->entry->codes->len) {
		op_fail(error, OP_ERROR_NOT_FOUND, "%s", why_no_code(image));
		return NULL;
	}

	const bfd_arch_info_type *arch = bfd_scan_arch(architecture_of(image)->bfd_name);
	disassembler_ftype decode = arch ? disassembler(arch->arch, false, arch->mach, NULL) : NULL;

	if (!decode) {
		op_fail(error, OP_ERROR_UNSUPPORTED,
			"this libopcodes cannot read %s; see binutils-multiarch",
			pp_format_name(image));
		return NULL;
	}

	struct pp_disassembler *self = g_new(struct pp_disassembler, 1);

	*self = (struct pp_disassembler){
		.image = image,
		.demangling = demangling,
		.decode = decode,
		.text = g_string_new(NULL),
		.options = g_strdup(options),
	};
#ifdef HAVE_STYLED_DISASSEMBLY
	init_disassemble_info(&self->info, self->text, append, append_styled);
#else
	init_disassemble_info(&self->info, self->text, append);
#endif
	self->info.arch = arch->arch;
	self->info.mach = arch->mach;
	self->info.endian = self->info.endian_code = BFD_ENDIAN_LITTLE;
	self->info.disassembler_options = self->options;
	self->info.application_data = self;
	self->info.print_address_func = append_address;
	disassemble_init_for_target(&self->info);
	return self;
}

void pp_disassembler_free(struct pp_disassembler *disassembler)
{
#ifdef HAVE_DISASSEMBLE_FREE_TARGET
	disassemble_free_target(&disassembler->info);
#endif
	g_string_free(disassembler->text, TRUE);
	g_free(disassembler->options);
	g_free(disassembler);
}

struct pp_instruction pp_disassemble(struct pp_disassembler *disassembler, uint64_t address)
{
	struct op_cursor code = pp_image_code(disassembler->image, address, LOOKAHEAD);

	disassembler->info.buffer = (bfd_byte *)code.at;
	disassembler->info.buffer_vma = address;
	disassembler->info.buffer_length = code.left;
	disassembler->target = 0;
	g_string_truncate(disassembler->text, 0);

	int size = code.left ? disassembler->decode(address, &disassembler->info) : 0;
	char *text = g_strchomp(g_strdup(size > 0 ? disassembler->text->str : "(bad)"));

	return (struct pp_instruction){
		.address = address,
		.size = (uint64_t)MAX(size, 1),
		.text = text,
		.target = disassembler->target,
	};
}
