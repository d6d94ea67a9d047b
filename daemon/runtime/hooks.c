/* SPDX-License-Identifier: MIT */
/*
 * Defining a function in a preloaded library is not enough for all of an allocator's functions. A
 * library that is opened with RTLD_DEEPBIND or dlmopen() binds past it. And a definition of
 * mallocx() or operator new would make programs without those believe that they have them.
 *
 * So these functions are hooked where they are defined: in libc, and in each library that is an
 * allocator. Three things are changed, all at the start:
 *
 * 1. The allocator's own calls of them are bound to the functions themselves. Its operator new may
 *    call its malloc(), and that may call mmap(), and neither is seen a second time.
 * 2. Their dynamic symbols are pointed at thunks (thunks.c). Whatever is bound later gets those, by
 *    any rule of scope, and also from dlsym().
 * 3. Where other objects have their addresses already, they get the thunks' instead.
 *
 * Each thunk calls the very function that its caller would have reached. dlmopen() loads another
 * libc, so the same is done to its namespace when it returns.
 *
 * A library with malloc() that is no known allocator may be a wrapper, which finds the real one by
 * dlsym(). Behind it, the functions that it defines record only what is given back.
 */

#include "daemon/runtime/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "daemon/runtime/objects.h"
#include "daemon/runtime/sampler.h"
#include "daemon/runtime/thunks.h"

#define EACH_FUNCTION(group, name)                                                                 \
	for (const struct opr_functions *group = opr_functions; group->names; group++)             \
		for (const char *const *name = group->names; *name; name++)

enum role {
	CALLER,
	LIBC,
	ALLOCATOR,
	WRAPPER, /* It has the first malloc(), and may be either of those. */
};

/* The hooking of one namespace. */
struct pass {
	const struct link_map *first; /* Its objects follow in the order of lookup. */
	const struct link_map *ours;  /* NULL if the runtime is not among them. */
	const struct link_map *main;  /* The first after ours that defines malloc(), or NULL. */
	struct {
		uintptr_t target, thunk;
	} pairs[OPR_MOST_THUNKS];
	unsigned pair_count;
	bool has_failed;
};

static void *(*next_dlmopen)(Lmid_t, const char *, int);

static bool defines(const struct link_map *map, const char *name)
{
	struct opr_object object = opr_open_object(map);

	return opr_find_definition(&object, name, NULL);
}

static enum role role_of(const struct pass *pass, const struct opr_object *object)
{
	/* The program calls its own functions directly, so hooks would see only some calls. */
	if (object->map == pass->ours || (pass->ours && object->map == pass->first))
		return CALLER;
	if (opr_find_definition(object, "gnu_get_libc_version", NULL))
		return LIBC;
	for (const char *const *name = opr_signs_of_allocators; *name; name++) {
		if (opr_find_definition(object, *name, NULL))
			return ALLOCATOR;
	}
	return object->map == pass->main ? WRAPPER : CALLER;
}

static bool is_function(const ElfW(Sym) * symbol)
{
	return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

/* Returns the function that @name would mean without the runtime, or 0. */
static uintptr_t find_real(const struct pass *pass, const char *name)
{
	for (const struct link_map *map = pass->first; map; map = map->l_next) {
		struct opr_object object = opr_open_object(map);
		const ElfW(Sym) *symbol =
			map == pass->ours ? NULL : opr_find_definition(&object, name, NULL);

		if (symbol)
			return is_function(symbol) ? opr_target_of(map->l_addr + symbol->st_value)
						   : 0;
	}
	return 0;
}

static bool is_listed(const char *wanted)
{
	EACH_FUNCTION(group, name)
	{
		if (**name == *wanted && !strcmp(*name, wanted))
			return true;
	}
	return false;
}

/* Returns what an allocator's reference to @name should be bound to, or 0 to leave it. */
static uintptr_t bind_inwards(const struct pass *pass, const char *name, bool is_call,
			      uintptr_t bound)
{
	if (!is_listed(name))
		return 0;
	if (is_call)
		return find_real(pass, name);
	if (!pass->ours)
		return 0;

	/* Any other address is bound already, and is wrong only if it is one of ours. */
	struct opr_object ours = opr_open_object(pass->ours);
	const ElfW(Sym) *symbol = opr_find_definition(&ours, name, NULL);

	return symbol && bound == pass->ours->l_addr + symbol->st_value ? find_real(pass, name) : 0;
}

static uintptr_t thunk_of(const struct pass *pass, uintptr_t target)
{
	for (unsigned i = 0; i < pass->pair_count; i++) {
		if (pass->pairs[i].target == target)
			return pass->pairs[i].thunk;
	}
	return 0;
}

static void rebind(const struct pass *pass, struct opr_object *object, bool is_allocator)
{
	for (unsigned table = 0; table <= OPR_CALL_RELOCATIONS; table++) {
		for (size_t i = 0; i < object->relocation_counts[table]; i++) {
			const ElfW(Rela) *relocation = &object->relocations[table][i];
			const ElfW(Sym) *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
			ElfW(Addr) *place = (void *)(object->map->l_addr + relocation->r_offset);

			if (symbol == object->symbols || relocation->r_offset % sizeof(*place) ||
			    (!is_function(symbol) && ELF64_ST_TYPE(symbol->st_info) != STT_NOTYPE))
				continue;

			uintptr_t value =
				is_allocator ? bind_inwards(pass, object->names + symbol->st_name,
							    table == OPR_CALL_RELOCATIONS, *place)
					     : thunk_of(pass, *place);

			if (value && value != *place)
				opr_change_word(object, place, value);
		}
	}
}

static void hook_symbol(struct pass *pass, struct opr_object *object, ElfW(Sym) * symbol,
			struct opr_shape shape, bool counts)
{
	uintptr_t target = opr_target_of(object->map->l_addr + symbol->st_value);
	uintptr_t thunk = is_function(symbol) ? opr_thunk_for(target, shape, counts) : 0;

	pass->has_failed |= !thunk;
	if (!thunk)
		return;
	if (!thunk_of(pass, target)) {
		pass->pairs[pass->pair_count].target = target;
		pass->pairs[pass->pair_count++].thunk = thunk;
	}
	/* The loader adds the base again, and the sum wraps around. */
	if (symbol->st_value != thunk - object->map->l_addr)
		opr_change_word(object, &symbol->st_value, thunk - object->map->l_addr);
}

static void hook_definitions(struct pass *pass, struct opr_object *object, enum role role)
{
	struct opr_object main = opr_open_object(pass->main);
	bool is_wrapped = role != WRAPPER && role_of(pass, &main) == WRAPPER;

	EACH_FUNCTION(group, name)
	{
		/* A wrapper's mappings reach libc's functions, where they are seen. */
		if ((role == LIBC && !group->is_for_libc) ||
		    (role == WRAPPER && group->shape.action >= OPR_MAPS))
			continue;
		for (ElfW(Sym) *symbol = NULL;
		     (symbol = opr_find_definition(object, *name, symbol));)
			hook_symbol(pass, object, symbol, group->shape,
				    !is_wrapped || !opr_find_definition(&main, *name, NULL));
	}
}

/* Hooks the namespace of @member, which is the runtime itself if it @is_ours. */
static bool hook_namespace(const struct link_map *member, bool is_ours)
{
	struct pass pass = { .first = member, .ours = is_ours ? member : NULL };

	while (pass.first->l_prev)
		pass.first = pass.first->l_prev;
	pass.main = is_ours ? member->l_next : pass.first;
	while (pass.main && !defines(pass.main, "malloc"))
		pass.main = pass.main->l_next;
	for (const struct link_map *map = pass.first; pass.main && map; map = map->l_next) {
		struct opr_object object = opr_open_object(map);
		enum role role = role_of(&pass, &object);

		if (role == ALLOCATOR || role == WRAPPER)
			rebind(&pass, &object, true);
		if (role != CALLER)
			hook_definitions(&pass, &object, role);
		pass.has_failed |= !opr_close_object(&object);
	}
	for (const struct link_map *map = pass.first; map; map = map->l_next) {
		struct opr_object object = opr_open_object(map);
		enum role role = role_of(&pass, &object);

		if (map != pass.ours && (role == CALLER || role == LIBC))
			rebind(&pass, &object, false);
		pass.has_failed |= !opr_close_object(&object);
	}
	return !pass.has_failed;
}

void opr_hook_program(void)
{
	struct link_map *ours = NULL;
	Dl_info info;

	if (!dladdr1(&next_dlmopen, &info, (void **)&ours, RTLD_DL_LINKMAP) ||
	    !hook_namespace(ours, true))
		opr_count_as_bypassed();
	for (const struct link_map *map = ours ? ours->l_prev : NULL; map; map = map->l_prev) {
		if (defines(map, "malloc"))
			opr_count_as_bypassed();
	}
}

/* dl_iterate_phdr() calls this with the loader's lock held, so the list of objects is stable. */
static int has_unhooked_allocator(__attribute__((unused)) struct dl_phdr_info *info,
				  __attribute__((unused)) size_t size,
				  __attribute__((unused)) void *data)
{
	for (const struct link_map *map = _r_debug.r_map->l_next; map; map = map->l_next) {
		struct opr_object object = opr_open_object(map);

		for (const char *const *name = opr_signs_of_allocators; *name; name++) {
			const ElfW(Sym) *symbol = opr_find_definition(&object, *name, NULL);
			uintptr_t address = symbol ? map->l_addr + symbol->st_value : 0;

			if (symbol && opr_target_of(address) == address)
				return 1;
		}
	}
	return -1;
}

/*
 * An allocator that dlopen() brings is not hooked, so it is looked for at the exit. In the child of
 * a fork, the loader's lock may be held for ever.
 */
__attribute__((destructor)) static void look_for_late_allocators(void)
{
	if (OPR_LOAD(opr_process.pid) && !opr_process.forked_at &&
	    dl_iterate_phdr(has_unhooked_allocator, NULL) > 0)
		opr_count_as_bypassed();
}

static void *open_and_hook(Lmid_t namespace, const char *file, int flags)
{
	void *handle = next_dlmopen(namespace, file, flags);
	struct link_map *map;
	int number = errno;

	if (handle && (dlinfo(handle, RTLD_DI_LINKMAP, &map) || !hook_namespace(map, false)))
		opr_count_as_bypassed();
	errno = number;
	return handle;
}

/*
 * Returns the function that a call of dlmopen() is to go on to. The loader takes $ORIGIN and search
 * paths from the caller. Where they can matter, the runtime must not come between.
 */
__attribute__((used, visibility("hidden"))) void *opr_choose_dlmopen(Lmid_t namespace,
								     const char *file);

void *opr_choose_dlmopen(Lmid_t namespace, const char *file)
{
	if (!OPR_LOAD(next_dlmopen))
		OPR_STORE(next_dlmopen, (__typeof__(next_dlmopen))dlsym(RTLD_NEXT, "dlmopen"));
	if (!opr_head || namespace == LM_ID_BASE || !file)
		return (void *)next_dlmopen;
	if (!strchr(file, '$') && (strchr(file, '/') || !opr_has_search_paths()))
		return (void *)open_and_hook;
	opr_count_as_bypassed();
	return (void *)next_dlmopen;
}

/* It jumps, so that the return address stays its caller's. */
#if defined(__x86_64__)
#define GO_ON                                                                                      \
	"endbr64\n push %rdi\n push %rsi\n push %rdx\n .cfi_adjust_cfa_offset 24\n"                \
	"call opr_choose_dlmopen\n"                                                                \
	"pop %rdx\n pop %rsi\n pop %rdi\n .cfi_adjust_cfa_offset -24\n jmp *%rax\n"
#elif defined(__aarch64__)
#define GO_ON                                                                                      \
	"hint 34\n stp x0, x1, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n stp x2, x30, [sp, 16]\n"   \
	".cfi_offset 30, -8\n bl opr_choose_dlmopen\n mov x16, x0\n"                               \
	"ldp x2, x30, [sp, 16]\n .cfi_restore 30\n ldp x0, x1, [sp], 32\n"                         \
	".cfi_adjust_cfa_offset -32\n br x16\n"
#endif

#ifdef GO_ON
__asm__(".pushsection .text\n .globl dlmopen\n .type dlmopen, %function\n"
	"dlmopen:\n .cfi_startproc\n" GO_ON
	".cfi_endproc\n .size dlmopen, .-dlmopen\n .popsection");
#endif
