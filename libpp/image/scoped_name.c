#include "libpp/image/scoped_name.h"

#include <dwarf.h>
#include <glib.h>
#include <string.h>

/* Damaged data can refer in a circle. */
#define MOST_STEPS 64
#define MOST_ARGUMENTS 512
#define RUST_CLOSURE_TYPE "{closure_env#"

Dwarf_Die pp_first_declaration(Dwarf_Die die)
{
	Dwarf_Attribute link;
	Dwarf_Die earlier;

	for (int steps = 0; steps < MOST_STEPS &&
			    (dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
			     dwarf_attr(&die, DW_AT_specification, &link)) &&
			    dwarf_formref_die(&link, &earlier);
	     steps++)
		die = earlier;
	return die;
}

/* Entries have no link to their parent, but lie after it and before its next sibling. */
static bool find_parent(Dwarf_Die *die, Dwarf_Die *parent)
{
	Dwarf_Die child, next;

	if (!dwarf_diecu(die, parent, NULL, NULL))
		return false;
	for (int depth = 0; depth < MOST_STEPS && !dwarf_child(parent, &child); depth++) {
		while (!dwarf_siblingof(&child, &next) && (char *)next.addr <= (char *)die->addr)
			child = next;
		if (child.addr == die->addr)
			return true;
		*parent = child;
	}
	return false;
}

static const char *scope_name(Dwarf_Die *scope, const char *member)
{
	const char *name = dwarf_diename(scope);

	switch (dwarf_tag(scope)) {
	case DW_TAG_namespace:
		return name ? name : "(anonymous namespace)";
	case DW_TAG_structure_type:
	case DW_TAG_class_type:
	case DW_TAG_union_type:
		if (name)
			return name;
		return g_str_has_prefix(member, "operator()") ? "{lambda}" : "{unnamed type}";
	case DW_TAG_subprogram:
		return name;
	default:
		return NULL;
	}
}

char *pp_scoped_name(Dwarf_Die *declaration, Dwarf_Die *parent)
{
	GString *whole = g_string_new(dwarf_diename(declaration));
	Dwarf_Die die = *declaration, scope;

	*parent = die;
	for (int steps = 0; steps < MOST_STEPS && find_parent(&die, &scope); steps++) {
		const char *name = scope_name(&scope, whole->str);

		if (name)
			g_string_prepend(g_string_prepend(whole, "::"), name);
		if (!steps)
			*parent = scope;
		if (dwarf_tag(&scope) == DW_TAG_compile_unit ||
		    dwarf_tag(&scope) == DW_TAG_partial_unit)
			break;
		die = pp_first_declaration(scope);
	}
	return g_string_free(whole, FALSE);
}

/* Follows pointers, references, qualifiers and typedefs to a class. */
static bool find_class(Dwarf_Die *die, Dwarf_Die *class)
{
	Dwarf_Attribute link;

	*class = *die;
	for (int steps = 0; steps < MOST_STEPS; steps++) {
		if (!dwarf_formref_die(dwarf_attr(class, DW_AT_type, &link), class))
			return false;
		if (dwarf_tag(class) == DW_TAG_structure_type ||
		    dwarf_tag(class) == DW_TAG_class_type)
			return true;
	}
	return false;
}

/* Rust's type {closure_env#1} has no place, but the function {closure#1} beside it has. */
static bool find_rust_closure(Dwarf_Die *type, Dwarf_Die *closure)
{
	const char *name = dwarf_diename(type);
	Dwarf_Die scope;

	if (!g_str_has_prefix(name, RUST_CLOSURE_TYPE) || !find_parent(type, &scope))
		return false;

	g_autofree char *wanted = g_strconcat("{closure#", name + strlen(RUST_CLOSURE_TYPE), NULL);

	for (int status = dwarf_child(&scope, closure); !status;
	     status = dwarf_siblingof(closure, closure)) {
		if (dwarf_tag(closure) == DW_TAG_subprogram &&
		    !g_strcmp0(dwarf_diename(closure), wanted))
			return true;
	}
	return false;
}

static bool search_arguments(Dwarf_Die *owner, Dwarf_Die *lambda, int *budget)
{
	Dwarf_Die child, class;

	for (int status = dwarf_child(owner, &child); !status && *budget > 0;
	     status = dwarf_siblingof(&child, &child)) {
		if (dwarf_tag(&child) == DW_TAG_GNU_template_parameter_pack)
			class = child;
		else if (dwarf_tag(&child) != DW_TAG_template_type_parameter ||
			 !find_class(&child, &class))
			continue;
		--*budget;
		if (!dwarf_diename(&class) && dwarf_hasattr(&class, DW_AT_decl_line)) {
			*lambda = class;
			return true;
		}
		if ((dwarf_diename(&class) && find_rust_closure(&class, lambda)) ||
		    search_arguments(&class, lambda, budget))
			return true;
	}
	return false;
}

bool pp_find_lambda_argument(Dwarf_Die *declaration, Dwarf_Die *lambda)
{
	Dwarf_Die first = pp_first_declaration(*declaration), class;
	int budget = MOST_ARGUMENTS;

	return search_arguments(declaration, lambda, &budget) ||
	       search_arguments(&first, lambda, &budget) ||
	       (find_parent(&first, &class) && dwarf_tag(&class) != DW_TAG_compile_unit &&
		search_arguments(&class, lambda, &budget));
}
