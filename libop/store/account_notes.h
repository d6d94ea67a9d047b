/* Explains an account to the user. */
#pragma once

#include "libop/note.h"
#include "libop/store/account.h"

/* Returns a few words on @gap, for a row of a table. */
const char *op_gap_name(enum op_gap gap);

/* Returns a few words on why the stacks of @ending ended, or NULL if it does not count stacks. */
const char *op_stack_ending_name(enum op_counter ending);

/* Returns how many stacks do not reach their root, for any reason. */
uint64_t op_count_cut_stacks(const struct op_account *account);

/* Whether cut stacks deserve a note, if they are @percent of all and worth so many @samples. */
bool op_are_many_stacks_cut(double percent, double samples);

/* Adds to @notes a note for each loss and each large gap: how much, why and what to do. */
void op_account_notes(const struct op_account *account, struct op_notes *notes);

/* Adds a note if many of @all samples in scripts are @doubtful, having an unknown function. */
void op_note_scripts_in_doubt(double doubtful, double all, struct op_notes *notes);
