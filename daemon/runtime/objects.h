/* SPDX-License-Identifier: MIT */
/* Reads and changes the dynamic symbols and bound addresses of a loaded program or library. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct opr_object {
	const struct link_map *map;
	ElfW(Sym) * symbols; /* NULL if it has no dynamic symbols. */
	const char *names;
	const uint32_t *gnu_hash, *hash;
	/* Its relocations that may refer to a symbol: those of data, and those of calls. */
	const ElfW(Rela) * relocations[2];
	size_t relocation_counts[2];

	/* The pages that were made writable, and the protection that they get back. */
	uintptr_t open_start, open_end;
	int protection;
	bool has_failed; /* Something could not be written. */
};

#define OPR_CALL_RELOCATIONS 1

/* Returns the object of @map. After any change, the caller must close it. */
struct opr_object opr_open_object(const struct link_map *map);

/* Gives its pages their protection back. Returns false if a change failed. */
bool opr_close_object(struct opr_object *object);

/* Returns its next definition of @name after @previous, which is NULL at first. Else NULL. */
ElfW(Sym) * opr_find_definition(const struct opr_object *object, const char *name,
				const ElfW(Sym) * previous);

/* Writes @value to @place in @object, even if that is read-only. */
void opr_change_word(struct opr_object *object, ElfW(Addr) * place, uintptr_t value);

/* Whether any loaded object has a search path of its own for libraries. */
bool opr_has_search_paths(void);
