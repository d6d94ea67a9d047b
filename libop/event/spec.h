/* An event as the user asks for it: name[:count[:unitmask[:kernel[:user]]]][:modifiers]. */
#pragma once

#include <linux/perf_event.h>

#include "libop/event/binding.h"
#include "libop/event/descr.h"
#include "libop/event/syntax.h"
#include "libop/store/schema.h"

#define OP_DEFAULT_FREQUENCY 997

struct op_event_spec {
	struct op_event_descr *descr;
	uint64_t count;	    /* Events for each sample, or 0 to let the kernel keep to @frequency. */
	uint64_t frequency; /* Samples a second, or 0 if the rate was set by count. */
	uint64_t unit_mask;
	char *unit_mask_name;	       /* NULL if there is no unit mask. */
	struct op_event_fields *typed; /* As the user wrote it. */
	char *caveat;		       /* What to warn of before it is used, or NULL. */
	unsigned scope;		       /* enum op_scope bits */
	int precision;		       /* As in struct op_modifiers. */
	struct perf_event_attr attr;   /* Only its type and configuration are set. */
	struct op_bindings bindings;   /* The probe sets them. */
};

/* @frequency applies if @text gives no count; 0 means the event's usual rate. */
struct op_event_spec *op_event_spec_parse(const char *text, enum op_event_use use,
					  uint64_t frequency, GError **error);
void op_event_spec_free(struct op_event_spec *spec);
OP_DEFINE_AUTO(op_event_spec, op_event_spec_free)

/* Returns the attributes that select the event of @spec, its rate and its scope. */
struct perf_event_attr op_event_spec_attr(const struct op_event_spec *spec);

bool op_event_spec_is_cycles(const struct op_event_spec *spec);

/*
 * Whether the samples of @spec get a measured time: those of cycles at a frequency. With a count,
 * the user has asked for samples of equal weight.
 */
bool op_event_spec_is_timed(const struct op_event_spec *spec);

/* Sets the event's fields and columns in @header. Their text lives as long as @spec. */
void op_event_spec_describe(const struct op_event_spec *spec, struct op_header *header);

/* Returns the specification in full, as it could be typed. The count is empty if it varies. */
char *op_event_spec_format(const struct op_event_spec *spec);
