#include "daemon/collect/unreached.h"

#include "libop/elf/exports.h"

#define LONGEST_LOADER 256

/* Returns the path of the loader that @program asks for, or NULL. */
static char *loader_of(struct op_elf *program)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(program->elf, i, &header); i++) {
		if (header.p_type != PT_INTERP)
			continue;

		struct op_cursor path =
			op_elf_read(program, header.p_offset, MIN(header.p_filesz, LONGEST_LOADER));

		return path.left ? g_strndup((const char *)path.at, path.left) : g_strdup("");
	}
	return NULL;
}

/* Returns the counter for @program, or OP_COUNTERS if its file is no obstacle. */
static enum op_counter judge(struct op_elf *program)
{
	g_autofree char *loader = loader_of(program);
	GElf_Sym symbol;

	if (program->header.e_ident[EI_CLASS] == ELFCLASS32 && sizeof(void *) > 4)
		return OP_COUNT_32_BIT_PROGRAMS;
	if (loader)
		return strstr(loader, "ld-musl") ? OP_COUNT_MUSL_PROGRAMS : OP_COUNTERS;
	/* The loader can be run as a program too, and then preloads as usual. */
	return program->header.e_type == ET_DYN &&
			       op_elf_find_symbol(program, "_rtld_global", &symbol)
		       ? OP_COUNTERS
		       : OP_COUNT_STATIC_PROGRAMS;
}

void opd_count_unreached(const struct opd_recording *recording, const struct opd_record *record)
{
	const struct opd_process *process = opd_tasks_process(recording->tasks, record->pid);
	const struct opd_mapping *mapping =
		process && process->mapped_at == record->time
			? opd_space_find(&process->space, record->mapped.start, record->time)
			: NULL;
	enum op_counter counter = mapping && mapping->image->elf && !mapping->image->is_let_go
					  ? judge(mapping->image->elf)
					  : OP_COUNTERS;

	if (counter != OP_COUNTERS)
		opd_recording_count(recording, record->time, counter, 1);
}
