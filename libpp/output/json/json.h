/* What the JSON documents share. doc/json.md describes them. */
#pragma once

#include <json.h>
#include <stdio.h>

#include "libpp/profile/calls.h"

/* Each of the next functions adds the member @key to @object. Text is escaped, and NULL is null. */
void pp_json_text(json_object *object, const char *key, const char *text);
void pp_json_number(json_object *object, const char *key, uint64_t number);
void pp_json_real(json_object *object, const char *key, double number);
void pp_json_flag(json_object *object, const char *key, bool flag);
/* A @time in nanoseconds since 1970 is given in seconds, to the millisecond. */
void pp_json_time(json_object *object, const char *key, uint64_t time);
/* Addresses are hexadecimal text, since they do not fit the numbers of every reader. */
void pp_json_address(json_object *object, const char *key, uint64_t address);
json_object *pp_json_array(json_object *object, const char *key);
json_object *pp_json_object(json_object *object, const char *key);

/* Returns @number as a JSON value, which is null unless it is finite. */
json_object *pp_json_new_real(double number);

/* Adds an object to @array. */
json_object *pp_json_append(json_object *array);

/* Adds an array with the samples, the weight, the percentage and any cores of each class. */
void pp_json_costs(json_object *object, const char *key, const struct pp_cost *costs,
		   const struct pp_cost *totals, const struct pp_rows *rows);

/* Does the same for the costs of one @host, which may be NULL, as pp_cores() takes it. */
void pp_json_costs_on(json_object *object, const char *key, const struct pp_cost *costs,
		      const struct pp_cost *totals, const struct pp_rows *rows, const char *host);

/* Adds the name and the image of @function, and whether it is inlined. */
void pp_json_function(json_object *object, const struct pp_function *function);

/* Adds the file and the line of @source, if the file is known. */
void pp_json_source(json_object *object, struct pp_source source);

/* Starts a document, and names its @view. */
json_object *pp_json_new(const char *view);

/* Adds the events with their account, the classes, the totals and the notes so far. */
void pp_json_profile(json_object *object, const struct pp_rows *rows);

/* Writes and frees @document. */
void pp_json_write(FILE *out, json_object *document);
