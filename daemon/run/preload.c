#include "daemon/run/preload.h"

#include <gelf.h>
#include <sys/auxv.h>

#include "daemon/runtime/channel.h"
#include "libop/elf/elf.h"
#include "libop/privilege/parser.h"

static bool has_loader(Elf *elf)
{
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_INTERP)
			return true;
	}
	return false;
}

static bool check_loader(void *path, G_GNUC_UNUSED struct op_cue *cue, G_GNUC_UNUSED GError **error)
{
	OP_AUTO(op_elf) program = op_elf_open(path, OP_ELF_READ, NULL);

	return !program || has_loader(program->elf);
}

bool opd_check_preloadable(const char *name, const char *option, GError **error)
{
	g_autofree char *path = g_find_program_in_path(name);
	g_autoptr(GError) failure = NULL;
	struct stat status;

	if (path && !stat(path, &status) &&
	    ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
	     (status.st_mode & S_ISGID && status.st_gid != getgid())))
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "%s needs to load a library into %s, and the loader refuses that "
			       "for a setuid or setgid program; profile a copy of it",
			       option, name);
	/* If the parser fails, nothing is known, and the recording will tell. */
	if (path && !op_call_confined(check_loader, path, NULL, &failure) && !failure)
		return op_fail(error, OP_ERROR_UNSUPPORTED,
			       "%s needs to load a library into %s, which is linked statically; "
			       "link it dynamically",
			       option, name);
	return true;
}

/* A runtime lies in ../lib/opsight once installed, and beside the command in a build directory. */
static char *find_runtime(const char *name, GError **error)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *directory = g_path_get_dirname(self ? self : BINDIR "/");
	g_autofree char *beside = g_build_filename(directory, name, NULL),
			*installed = g_build_filename("../lib/opsight", name, NULL);
	g_autofree char *path =
		g_canonicalize_filename(access(beside, F_OK) ? installed : beside, directory);

	if (!access(path, R_OK))
		return g_steal_pointer(&path);
	op_fail_errno(error, "cannot read the runtime %s", path);
	return NULL;
}

/* Returns the name under which the runtime at @path is found only by loaders that can use it. */
static char *name_for_loaders(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
	g_autofree char *link = g_strdup_printf("%s/platforms/%s-%s", folder,
						(const char *)getauxval(AT_PLATFORM), name);

	/* There are links only where a platform is called what its architecture is. */
	return access(link, R_OK) ? g_strdup(path)
				  : g_strdup_printf("%s/platforms/${PLATFORM}-%s", folder, name);
}

static char **prepend(char **environment, const char *variable, const char *item)
{
	g_autofree char *list = g_strjoin(":", item, g_environ_getenv(environment, variable), NULL);

	return g_environ_setenv(environment, variable, list, TRUE);
}

char **opd_runtime_environment(const struct opd_runtime_needs *runtime, const char *address,
			       GError **error)
{
	g_autofree char *path = find_runtime(runtime->library, error);

	if (!path)
		return NULL;
	if (runtime->is_preloaded && strpbrk(path, ": ")) {
		op_fail(error, OP_ERROR_UNSUPPORTED,
			"the loader cannot preload %s, since its path has a space or colon; "
			"install Opsight elsewhere",
			path);
		return NULL;
	}

	char **environment = g_environ_setenv(g_get_environ(), OPR_CHANNEL_VARIABLE, address, TRUE);

	environment = g_environ_setenv(environment, OPR_RUNTIME_VARIABLE, path, TRUE);
	if (!runtime->is_preloaded)
		return environment;

	g_autofree char *name = name_for_loaders(path);

	environment = prepend(environment, "LD_PRELOAD", name);
	/* AddressSanitizer would refuse to be loaded second. */
	return prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
}
