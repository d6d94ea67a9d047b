#include "libpp/output/text_symbols.h"

#include <inttypes.h>

#define NUMBER_WIDTH 9
#define NAME_WIDTH 25

void pp_write_symbols(struct pp_text *text, const struct pp_symbols *symbols)
{
	size_t classes = symbols->profile->class_count;
	bool has_images = false, has_applications = false;

	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		has_images |= entry->image != entry->application;
		has_applications |=
			entry->application !=
			((struct symbol_entry *)symbols->entries->pdata[0])->application;
	}
	pp_text_describe(text->out, symbols->profile, "");
	for (size_t i = 0; i < classes; i++) {
		pp_text_column(text, NUMBER_WIDTH, "samples");
		pp_text_column(text, NUMBER_WIDTH, "%%");
	}
	if (has_images)
		pp_text_column(text, NAME_WIDTH, "image name");
	if (has_applications)
		pp_text_column(text, NAME_WIDTH, "app name");
	pp_text_column(text, 0, "symbol name");
	pp_text_end_line(text);
	OP_EACH(struct symbol_entry, entry, symbols->entries) {
		for (size_t i = 0; i < classes; i++) {
			pp_text_column(text, NUMBER_WIDTH, "%" PRIu64, entry->counts[i].count);
			pp_text_column(text, NUMBER_WIDTH, "%s",
				       pp_format_percent(pp_cost_percent(entry->counts[i],
									 symbols->totals[i]))
					       .text);
		}
		if (has_images)
			pp_text_column(text, NAME_WIDTH, "%s", pp_text_path(text, entry->image));
		if (has_applications)
			pp_text_column(text, NAME_WIDTH, "%s",
				       pp_text_path(text, entry->application));
		pp_text_column(text, 0, "%s", entry->name);
		pp_text_end_line(text);
	}
}
