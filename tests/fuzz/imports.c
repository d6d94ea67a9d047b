/* What opimport reads. Each input begins with a byte that chooses options and a view. */
#include <fcntl.h>

#include "daemon/import/formats.h"
#include "daemon/import/import.h"
#include "libop/files.h"
#include "tests/fuzz/fuzz.h"

/* Imports the folder @path, or else @bytes. */
static void import(uint8_t choice, const char *path, struct op_cursor bytes)
{
	OP_AUTO(op_notes) notes = op_notes_new();
	g_autoptr(GPtrArray) summaries = g_ptr_array_new_with_free_func(g_free);
	static const char *const folders[] = { "programs", NULL };
	struct opd_import_options options = { .directory = SESSIONS,
					      .keep = OPD_KEEP_NONE,
					      .origin.folders = folders,
					      .searches_only_folders = true,
					      .first_is_program = choice >> 7 };
	struct opd_import_result result = { .notes = notes, .summaries = summaries };
	g_autoptr(GError) error = NULL;
	bool is_imported = path ? opd_import_path(path, &options, &result, &error)
				: opd_import_bytes(bytes, EPOCH, &options, &result, &error);

	g_assert_true(is_imported == !error);
	if (is_imported)
		check_and_report(choice);
}

FUZZ(perf_data)
{
	uint8_t choice = op_take_u8(&in);

	if (in.left >= 8 && !memcmp(in.at, "PERFILE2", 8))
		import(choice, NULL, in);
}

/* Any input is tried, so this also reaches the refusals and the unpacking. */
FUZZ(folded)
{
	uint8_t choice = op_take_u8(&in);

	import(choice, NULL, in);
}

FUZZ(perf_script)
{
	uint8_t choice = op_take_u8(&in);

	if (opd_is_script(in))
		import(choice, NULL, in);
}

FUZZ(pprof)
{
	uint8_t choice = op_take_u8(&in);

	if (opd_is_pprof(in))
		import(choice, NULL, in);
}

/* Writes an ELF file that has nothing but a segment of code and the build id "fuzz". */
static void write_program(void)
{
	struct program {
		Elf64_Ehdr header;
		Elf64_Phdr segments[2];
		Elf64_Nhdr note;
		char name_and_id[12];
	} program = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN,
			    .e_machine = EM_X86_64,
			    .e_version = EV_CURRENT,
			    .e_phoff = offsetof(struct program, segments),
			    .e_ehsize = sizeof(Elf64_Ehdr),
			    .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 2 },
		.segments = { { .p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = 128 },
			      { .p_type = PT_NOTE,
				.p_offset = offsetof(struct program, note),
				.p_filesz = sizeof(Elf64_Nhdr) + 8,
				.p_align = 4 } },
		.note = { .n_namesz = 4, .n_descsz = 4, .n_type = NT_GNU_BUILD_ID },
		.name_and_id = "GNU\0fuzz",
	};

	write_file("programs/app", op_cursor_over(&program, sizeof(program)));
}

FUZZ(memprof)
{
	uint8_t choice = op_take_u8(&in);

	if (in.left >= 8 && !memcmp(in.at, "\x81rforpm\xff", 8)) {
		write_program();
		import(choice, NULL, in);
	}
}

/* The abi file, the log, and then the name and the contents of each sample file. */
FUZZ(oprofile)
{
	uint8_t choice = op_take_u8(&in);

	op_remove_tree(AT_FDCWD, "old", NULL);
	write_file("old/abi", take_piece(&in));
	write_file("old/samples/operf.log", take_piece(&in));
	for (int files = 0; files < 4 && in.left; files++) {
		g_autofree char *name = text_of(take_piece(&in));
		g_autofree char *path = g_strconcat("old/samples/current/", name, NULL);
		struct op_cursor contents = take_piece(&in);

		if (!strstr(name, "..") && strlen(name) < 256)
			write_file(path, contents);
	}
	import(choice, "old", in);
}
