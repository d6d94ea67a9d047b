/* Annotated source and assembly as text, in OProfile's layout. */
#pragma once

#include "libpp/output/text/annotation_state.h"

void pp_annotation_clear(struct pp_annotation *annotation);

/* Writes the comment on the command and the events. The lines of @meaning say what is shown. */
void pp_annotate_head(const struct pp_annotation *annotation, const char *command_line,
		      const char *const *meaning);

/* Writes the comment with the totals of @file. */
void pp_annotate_file_total(const struct pp_annotation *annotation,
			    const struct pp_listed_file *file);

/* Writes the lines of @file. If its text is missing, those with samples are shown by number. */
void pp_annotate_source(struct pp_annotation *annotation, const struct pp_listed_file *file);

/* Returns whether @file is a script whose text is not found, and then adds a note of that. */
bool pp_note_missing_script(struct pp_annotation *annotation, const struct pp_listed_file *file);

/* Writes @entry with its @instructions, from pp_list_instructions(). There must be some. */
void pp_annotate_assembly(struct pp_annotation *annotation, const struct symbol_entry *entry,
			  const GArray *instructions);
