#include "libpp/image/late_symbols.h"

static int compare_addresses(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
	return op_compare_keys(a, b);
}

struct pp_symbol *pp_find_late_symbol(struct pp_image *image, uint64_t address)
{
	const GArray *stored = image->entry->symbols;

	/* The tables hold one name for an offset, so no key is ever replaced. */
	for (; image->stored_count < stored->len; image->stored_count++) {
		const struct op_stored_symbol *named =
			&g_array_index(stored, struct op_stored_symbol, image->stored_count);
		struct pp_symbol symbol = { named->offset + image->kernel_text, named->size,
					    named->name };

		if (!image->late_symbols)
			image->late_symbols =
				g_tree_new_full(compare_addresses, NULL, g_free, NULL);
		g_tree_insert(image->late_symbols, g_memdup2(&symbol, sizeof(symbol)), NULL);
	}
	if (!image->late_symbols)
		return NULL;

	GTreeNode *above = g_tree_upper_bound(image->late_symbols, &address);
	GTreeNode *node =
		above ? g_tree_node_previous(above) : g_tree_node_last(image->late_symbols);
	struct pp_symbol *symbol = node ? g_tree_node_key(node) : NULL;

	return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}
