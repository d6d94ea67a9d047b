/* Joins sample files into one: read, re-intern, write. */
#pragma once

#include "libop/store/reader.h"
#include "libop/store/writer.h"

/*
 * Adds all that @reader holds to @writer, whose @header must have the same measures. If that says
 * it is rolled up, contexts lose the labels that it does not separate by.
 */
enum op_file_state op_merge(struct op_writer *writer, const struct op_header *header,
			    struct op_reader *reader);
