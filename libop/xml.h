/* libxml2's text writer, for documents whose attributes hold untrusted names. */
#pragma once

#include <stdio.h>

#include "libop/base.h"

struct op_xml;

/* Starts a document on @out. Write errors show in ferror(). */
struct op_xml *op_xml_start(FILE *out);

/* Closes all open elements and frees @xml. */
void op_xml_finish(struct op_xml *xml);

void op_xml_open(struct op_xml *xml, const char *element);
void op_xml_close(struct op_xml *xml);

/* Adds an attribute, unless @value is NULL. What XML cannot hold is escaped by op_escape(). */
void op_xml_text(struct op_xml *xml, const char *name, const char *value);
void op_xml_number(struct op_xml *xml, const char *name, uint64_t value);
G_GNUC_PRINTF(3, 4)
void op_xml_format(struct op_xml *xml, const char *name, const char *format, ...);

/* Adds character data. */
G_GNUC_PRINTF(2, 3) void op_xml_content(struct op_xml *xml, const char *format, ...);
