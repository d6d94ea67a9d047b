/* The settings as the fields of a form: first those of each chosen event, then the others. */
#pragma once

#include "pp/top/choice.h"
#include "pp/top/daemon.h"

enum top_field_kind {
	TOP_FIELD_COUNT,
	TOP_FIELD_KERNEL,
	TOP_FIELD_USER,
	TOP_FIELD_MASK,
	TOP_FIELD_SEPARATE,
	TOP_FIELD_SETTING,
};

struct top_field {
	enum top_field_kind kind;
	const char *group; /* the heading that it stands under */
	const char *label, *help;
	bool is_switch, is_on;
	const char *text;  /* what was typed, or NULL */
	const char *usual; /* what no text means */

	struct top_choice *choice;
	const struct op_unit_mask *mask;
	enum op_setting setting;
	unsigned separation; /* the bits that flipping it leaves */
};

struct top_form {
	GPtrArray *choices;
	GArray *fields;
	GStringChunk *strings;
};

struct top_form *top_form_new(const struct op_settings *settings);
void top_form_free(struct top_form *form);

/*
 * These change the draft of @daemon, after which @form must be made anew. The first flips a switch,
 * or gives @text to another field.
 */
bool top_form_change(struct top_form *form, const struct top_field *field, const char *text,
		     struct top_daemon *daemon, GError **error);
void top_form_toggle_event(struct top_form *form, const char *name, struct top_daemon *daemon);

bool top_form_has_event(const struct top_form *form, const char *name);
