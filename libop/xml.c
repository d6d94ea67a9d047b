#include "libop/xml.h"

#include <inttypes.h>
#include <libxml/xmlwriter.h>

#include "libop/text.h"

static xmlTextWriterPtr writer_of(struct op_xml *xml)
{
	return (xmlTextWriterPtr)xml;
}

/* Claims success, because libxml2 would print a message of its own. */
static int write_bytes(void *out, const char *bytes, int size)
{
	fwrite(bytes, 1, (size_t)size, out);
	return size;
}

struct op_xml *op_xml_start(FILE *out)
{
	xmlTextWriterPtr writer =
		xmlNewTextWriter(xmlOutputBufferCreateIO(write_bytes, NULL, out, NULL));

	xmlTextWriterSetIndent(writer, 1);
	xmlTextWriterSetIndentString(writer, BAD_CAST "");
	xmlTextWriterStartDocument(writer, NULL, "UTF-8", NULL);
	return (struct op_xml *)writer;
}

void op_xml_finish(struct op_xml *xml)
{
	xmlTextWriterEndDocument(writer_of(xml));
	xmlFreeTextWriter(writer_of(xml));
}

void op_xml_open(struct op_xml *xml, const char *element)
{
	xmlTextWriterStartElement(writer_of(xml), BAD_CAST element);
}

void op_xml_close(struct op_xml *xml)
{
	xmlTextWriterEndElement(writer_of(xml));
}

void op_xml_text(struct op_xml *xml, const char *name, const char *value)
{
	g_autofree char *escaped = value ? op_escape(value, NULL) : NULL;

	if (value)
		xmlTextWriterWriteAttribute(writer_of(xml), BAD_CAST name, BAD_CAST escaped);
}

void op_xml_format(struct op_xml *xml, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *value = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	op_xml_text(xml, name, value);
}

void op_xml_number(struct op_xml *xml, const char *name, uint64_t value)
{
	op_xml_format(xml, name, "%" PRIu64, value);
}

void op_xml_content(struct op_xml *xml, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	xmlTextWriterWriteString(writer_of(xml), BAD_CAST text);
}
