/* What the text reports share: OProfile's header lines, numbers and columns. */
#pragma once

#include <stdio.h>

#include "libpp/view/symbol_entry.h"

#define PP_NUMBER_WIDTH 9
#define PP_MEASURE_WIDTH 14
#define PP_NAME_WIDTH 25
#define PP_SOURCE_WIDTH 28

/* A stream of lines in columns, with the user's choices of layout. */
struct pp_text {
	FILE *out;
	const struct pp_profile *profile; /* The one whose paths are shortened, or NULL. */
	bool no_header;
	bool long_names;  /* Paths are shown whole. */
	bool addresses;	  /* A list of functions has their addresses. */
	bool accumulated; /* A list of functions has running sums. */
	bool has_cores;	  /* CPU time that was recorded by the clock is also given in cores. */
	size_t width;	  /* The width of the terminal, or 0. */
	/* The spaces that end the last column. They are written only if another column follows. */
	size_t padding;
};

/* Writes the lines on the processor, the events and the classes, each after @prefix. */
void pp_text_describe_events(FILE *out, const struct pp_rows *rows, const char *prefix);

/* Writes those lines and, for a recording that ran by the clock, one on the time that it covers. */
void pp_text_describe(FILE *out, const struct pp_rows *rows, const char *prefix);

/* A percentage in OProfile's seven columns. */
struct pp_percent {
	char text[16];
};

struct pp_percent pp_format_percent(double percent);

/* The figure of @cost, in the unit of pp_figure_title(). @total says which measure it is of. */
struct pp_figure {
	char text[24];
};

struct pp_figure pp_format_figure(struct pp_cost cost, struct pp_cost total);

static inline const char *pp_figure_title(struct pp_cost total)
{
	return total.measure ? total.measure->title : "samples";
}

static inline size_t pp_figure_width(struct pp_cost total)
{
	return total.measure ? PP_MEASURE_WIDTH : PP_NUMBER_WIDTH;
}

/* The share of @cost in @total, or a dash for a measure that does not add up. */
struct pp_percent pp_format_share(struct pp_cost cost, struct pp_cost total);

/* Writes a left-aligned column of @width, or wider if need be. Untrusted text is made harmless. */
void pp_text_cell(struct pp_text *text, size_t width, const char *content);

/* Writes a column as pp_text_cell() does, with its content made from @format. */
G_GNUC_PRINTF(3, 4)
void pp_text_column(struct pp_text *text, size_t width, const char *format, ...);

/* Writes the percentage of @cost as a column, unless its measure does not add up. */
void pp_text_percent(struct pp_text *text, size_t width, struct pp_cost cost, struct pp_cost total);

/* Writes the figure of @cost and its percentage, as columns. */
void pp_text_cost(struct pp_text *text, struct pp_cost cost, struct pp_cost total);

/* Writes the titles for pp_text_cost(). A @role such as "self" replaces the figure's name. */
void pp_text_cost_titles(struct pp_text *text, const char *role, struct pp_cost total);

/* Whether the class @class of @rows gets a column of cores. */
bool pp_text_shows_cores(const struct pp_text *text, const struct pp_rows *rows, size_t class);

/* Returns the mean cores in use that @cost comes to, in a class that has that column. */
struct pp_figure pp_format_cores(const struct pp_rows *rows, size_t class, struct pp_cost cost);

/* These write that column and its title, if the class has it. */
void pp_text_cores(struct pp_text *text, const struct pp_rows *rows, size_t class,
		   struct pp_cost cost, const char *host);
void pp_text_cores_title(struct pp_text *text, const struct pp_rows *rows, size_t class);

/* Writes "file:line" as a column. */
void pp_text_source(struct pp_text *text, struct pp_source source);

/* Returns "FILE:LINE", without what is not known of it. */
char *pp_text_place(const struct pp_text *text, struct pp_source source);

void pp_text_end_line(struct pp_text *text);

/* @path, or its end as pp_short_path() gives it, unless long names were asked for. */
const char *pp_text_path(const struct pp_text *text, const char *path);
