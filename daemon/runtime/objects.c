/* SPDX-License-Identifier: MIT */
/*
 * This runs inside the first malloc() of a process, so it reads the loader's tables itself. A
 * failed dlsym() would allocate, and leave a message for the program's dlerror().
 */

#include "daemon/runtime/objects.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct opr_object opr_open_object(const struct link_map *map)
{
	struct opr_object object = { .map = map };
	size_t relative = 0;
	bool has_addends = false;

	for (const ElfW(Dyn) *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		uintptr_t value = entry->d_un.d_val;
		/* The loader has added the base already, unless this table is read-only. */
		void *place = (void *)(value < map->l_addr ? value + map->l_addr : value);

		if (entry->d_tag == DT_SYMTAB)
			object.symbols = place;
		else if (entry->d_tag == DT_STRTAB)
			object.names = place;
		else if (entry->d_tag == DT_GNU_HASH)
			object.gnu_hash = place;
		else if (entry->d_tag == DT_HASH)
			object.hash = place;
		else if (entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL)
			object.relocations[entry->d_tag == DT_JMPREL] = place;
		else if (entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ)
			object.relocation_counts[entry->d_tag == DT_PLTRELSZ] =
				value / sizeof(ElfW(Rela));
		else if (entry->d_tag == DT_RELACOUNT)
			relative = value;
		else if (entry->d_tag == DT_PLTREL)
			has_addends = value == DT_RELA;
	}
	if (!has_addends)
		object.relocation_counts[OPR_CALL_RELOCATIONS] = 0;
	if (relative && relative <= object.relocation_counts[0]) {
		object.relocations[0] += relative;
		object.relocation_counts[0] -= relative;
	}
	return object;
}

/* Sets the range of the symbols that may be called @name. A GNU table has them side by side. */
static void find_candidates(const struct opr_object *object, const char *name, uint32_t *first,
			    uint32_t *end)
{
	const uint32_t *table = object->gnu_hash;
	uint32_t hash = 5381;

	*first = 0;
	*end = !table && object->hash ? object->hash[1] : 0;
	if (!table || !table[0])
		return;
	for (; *name; name++)
		hash = hash * 33 + (unsigned char)*name;

	const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(*table));
	const uint32_t *chain = buckets + table[0];

	*first = *end = buckets[hash % table[0]];
	while (*first && !(chain[(*end)++ - table[1]] & 1))
		continue;
}

ElfW(Sym) * opr_find_definition(const struct opr_object *object, const char *name,
				const ElfW(Sym) * previous)
{
	uint32_t first, end;

	find_candidates(object, name, &first, &end);
	for (uint32_t i = previous ? (uint32_t)(previous - object->symbols) + 1 : first; i < end;
	     i++) {
		ElfW(Sym) *symbol = &object->symbols[i];

		if (symbol->st_shndx != SHN_UNDEF && !strcmp(object->names + symbol->st_name, name))
			return symbol;
	}
	return NULL;
}

/* A sanitizer in the program has an mprotect() of its own, which may not be ready yet. */
static bool protect(const struct opr_object *object, int protection)
{
	return !syscall(SYS_mprotect, object->open_start, object->open_end - object->open_start,
			(long)protection);
}

bool opr_close_object(struct opr_object *object)
{
	if (object->open_end && !(object->protection & PROT_WRITE))
		protect(object, object->protection);
	object->open_start = object->open_end = 0;
	return !object->has_failed;
}

/*
 * Sets the pages around @place that are to be opened, and their protection. They are a whole
 * segment, so that its mapping is not split, unless that has code.
 */
static void find_pages(struct opr_object *object, uintptr_t place)
{
	uintptr_t mask = ~(getauxval(AT_PAGESZ) - 1);
	Dl_info info;

	if (!dladdr(object->map->l_ld, &info))
		return;

	const ElfW(Ehdr) *file = info.dli_fbase;
	const ElfW(Phdr) *headers = (const void *)((const char *)file + file->e_phoff);

	for (unsigned i = 0; !memcmp(file->e_ident, ELFMAG, SELFMAG) && i < file->e_phnum; i++) {
		const ElfW(Phdr) *header = &headers[i];
		bool is_relro = header->p_type == PT_GNU_RELRO, is_code = header->p_flags & PF_X;
		uintptr_t start = object->map->l_addr + header->p_vaddr;
		uintptr_t end = (start + header->p_memsz + (is_relro ? 0 : ~mask)) & mask;

		if ((!is_relro && header->p_type != PT_LOAD) || place < (start & mask) ||
		    place >= end)
			continue;

		bool is_writable = !is_relro && header->p_flags & PF_W;

		/* Part of a writable segment may be read-only by now, so its pages go one by one.
		 */
		object->open_start = (is_code || is_writable ? place : start) & mask;
		object->open_end = is_code || is_writable ? object->open_start - mask : end;
		object->protection =
			PROT_READ | (is_code ? PROT_EXEC : 0) | (is_writable ? PROT_WRITE : 0);
		if (is_relro)
			return;
	}
}

void opr_change_word(struct opr_object *object, ElfW(Addr) * place, uintptr_t value)
{
	if ((uintptr_t)place < object->open_start || (uintptr_t)place >= object->open_end) {
		opr_close_object(object);
		find_pages(object, (uintptr_t)place);
		if (!object->open_end || (!(object->protection & PROT_WRITE) &&
					  !protect(object, object->protection | PROT_WRITE))) {
			object->open_start = object->open_end = 0;
			object->has_failed = true;
			return;
		}
	}
	__atomic_store_n(place, value, __ATOMIC_RELEASE);
}

static int has_search_path(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
			   __attribute__((unused)) void *data)
{
	for (unsigned i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Dyn) *entry =
			(const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);

		for (; info->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL;
		     entry++) {
			if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
				return 1;
		}
	}
	return 0;
}

bool opr_has_search_paths(void)
{
	return dl_iterate_phdr(has_search_path, NULL);
}
