#include "libpp/view/needs.h"

void pp_apply_needs(const struct pp_needs *needs, struct pp_request *request,
		    struct pp_calls_options *options)
{
	options->whole_stacks |= needs->stacks;
	options->inlines |= needs->inlines;
	request->allow_empty |= needs->allow_empty;
	request->ignores_stacks = needs->ignores_stacks;
	request->adds_levels = needs->adds_levels;
	request->sets_idle_aside = needs->sets_idle_aside;
	request->most_slices = needs->most_slices;
	request->retain |= needs->retain;
	request->merge |= needs->merge;
	request->separate |= needs->separate;
	request->has_menu = needs->has_menu;
	request->figures = needs->figures;
	if (request->interpreter == PP_INTERPRETER_HIDDEN)
		request->interpreter = needs->interpreter;
	if (needs->measures)
		request->measures = needs->measures;
}
