#include "libpp/output/json/json.h"

#include <inttypes.h>
#include <math.h>

#include "libop/text.h"
#include "libpp/profile/notes.h"
#include "libpp/profile/weights.h"
#include "libpp/view/timeline.h"

#define JSON_VERSION 1

static json_object *add(json_object *object, const char *key, json_object *value)
{
	json_object_object_add(object, key, value);
	return value;
}

static json_object *new_text(const char *text)
{
	g_autofree char *escaped = text ? op_escape(text, NULL) : NULL;

	return text ? json_object_new_string(escaped) : NULL;
}

void pp_json_text(json_object *object, const char *key, const char *text)
{
	add(object, key, new_text(text));
}

void pp_json_number(json_object *object, const char *key, uint64_t number)
{
	add(object, key, json_object_new_uint64(number));
}

json_object *pp_json_new_real(double number)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	return isfinite(number)
		       ? json_object_new_double_s(
				 number, g_ascii_formatd(text, sizeof(text), "%.10g", number))
		       : NULL;
}

void pp_json_real(json_object *object, const char *key, double number)
{
	add(object, key, pp_json_new_real(number));
}

void pp_json_flag(json_object *object, const char *key, bool flag)
{
	add(object, key, json_object_new_boolean(flag));
}

void pp_json_time(json_object *object, const char *key, uint64_t time)
{
	g_autofree char *text = op_format_millionths(time / OP_MILLISECOND * 1000);

	add(object, key, json_object_new_double_s((double)time / OP_SECOND, text));
}

void pp_json_address(json_object *object, const char *key, uint64_t address)
{
	g_autofree char *text = g_strdup_printf("0x%" PRIx64, address);

	pp_json_text(object, key, text);
}

json_object *pp_json_array(json_object *object, const char *key)
{
	return add(object, key, json_object_new_array());
}

json_object *pp_json_object(json_object *object, const char *key)
{
	return add(object, key, json_object_new_object());
}

json_object *pp_json_append(json_object *array)
{
	json_object *object = json_object_new_object();

	json_object_array_add(array, object);
	return object;
}

void pp_json_costs_on(json_object *object, const char *key, const struct pp_cost *costs,
		      const struct pp_cost *totals, const struct pp_rows *rows, const char *host)
{
	json_object *array = pp_json_array(object, key);

	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_series *series = pp_class_at(rows, i)->series;
		json_object *cost = pp_json_append(array);

		pp_json_number(cost, "samples", costs[i].count);
		pp_json_number(cost, "weight", costs[i].weight);
		pp_json_real(cost, "percent",
			     pp_cost_adds_up(totals[i]) ? pp_cost_percent(costs[i], totals[i])
							: NAN);
		if (pp_has_cores(rows->profile, series))
			pp_json_real(cost, "cores",
				     pp_cores(rows->profile, series, costs[i].weight, host));
	}
}

void pp_json_costs(json_object *object, const char *key, const struct pp_cost *costs,
		   const struct pp_cost *totals, const struct pp_rows *rows)
{
	pp_json_costs_on(object, key, costs, totals, rows, NULL);
}

void pp_json_function(json_object *object, const struct pp_function *function)
{
	pp_json_text(object, "name", function->name);
	pp_json_text(object, "image", function->image->path);
	pp_json_flag(object, "inlined", function->is_inlined);
}

void pp_json_source(json_object *object, struct pp_source source)
{
	if (source.file) {
		pp_json_text(object, "file", source.file);
		pp_json_number(object, "line", source.line);
	}
}

json_object *pp_json_new(const char *view)
{
	json_object *document = json_object_new_object();

	pp_json_number(document, "version", JSON_VERSION);
	pp_json_text(document, "view", view);
	return document;
}

static const char *unit_of(const struct op_coverage *coverage)
{
	if (coverage->is_time)
		return OP_UNIT_NANOSECONDS;
	return coverage->is_bytes ? OP_UNIT_BYTES : OP_UNIT_EVENTS;
}

static void add_account(json_object *event, const struct op_account *account)
{
	static const char *const counter_keys[OP_COUNTERS] = {
		"samples",
		"weight",
		"lost_samples",
		"lost_task_records",
		"throttles",
		"throttled_ns",
		"wall_ns",
		"cpu_ns",
		"system_ns",
		"events",
		"enabled_ns",
		"running_ns",
		"processes",
		"threads",
		"left_running",
		"unmapped",
		"late",
		"filtered",
		"filtered_weight",
		"disk_full_samples",
		"stacks_whole",
		"stacks_copy_ended",
		"stacks_no_rule",
		"stacks_bad_address",
		"stacks_too_deep",
		"stacks_no_user_state",
		"paused",
		"paused_weight",
		"lost_runtime_records",
		"bad_runtime_records",
		"unrecorded_threads",
		"ranges_left_out",
		"unrecorded_programs",
		"own_allocators",
		"missed_calls",
		"hook_ns",
		"blocked_ns",
		"preempted_ns",
		"not_sampled_ns",
		"approximate_ns",
		"unseen_wait_ns",
		"lost_ns",
		"unseen_exits",
		"paused_ns",
		"broken_repeats",
		"cut_files",
		"skipped_samples",
		"disk_full_weight",
		"denied_processes",
		"peak_memory_bytes",
		"run_queue_ns",
		"machine_busy_ns",
		"machine_steal_ns",
		"recorder_ns",
		"idle_weight",
		"cut_stacks_weight",
		"stacks_shed",
		"stacks_moved_on",
		"other_cores_ns",
		"script_stacks",
		"scripts_in_doubt",
		"scripts_read_later",
		"scripts_unread",
		"parser_restarts",
		"outage_ns",
		"outage_cpu_ns",
		"static_programs",
		"musl_programs",
		"programs_32_bit",
		"unseen_waker_ns",
		"bpf_system_ns",
		"bpf_kernel_weight",
	};
	static const char *const gap_keys[OP_GAPS] = {
		[OP_GAP_OUTAGE] = "outage",
		[OP_GAP_FILTERED] = "filtered",
		[OP_GAP_PAUSED] = "paused",
		[OP_GAP_LOST] = "lost",
		[OP_GAP_DISK_FULL] = "disk_full",
		[OP_GAP_OTHER_CORES] = "other_cores",
		[OP_GAP_MULTIPLEXED] = "multiplexed",
		[OP_GAP_SHORT_TASKS] = "short_tasks",
		[OP_GAP_KERNEL] = "kernel",
		[OP_GAP_USER] = "user",
		[OP_GAP_THROTTLED] = "throttled",
		[OP_GAP_SKIPPED] = "skipped",
		[OP_GAP_BPF] = "bpf",
		[OP_GAP_UNEXPLAINED] = "unexplained",
	};
	struct op_coverage coverage = op_account_coverage(account);
	json_object *counters = pp_json_object(event, "counters"),
		    *parts = pp_json_object(event, "coverage");

	for (enum op_counter counter = 0; counter < OP_COUNTERS; counter++)
		pp_json_number(counters, counter_keys[counter], account->counters[counter]);
	pp_json_text(parts, "unit", unit_of(&coverage));
	pp_json_number(parts, "total", coverage.total);
	pp_json_number(parts, "sampled", coverage.sampled);
	pp_json_number(parts, "idle", coverage.idle);
	for (enum op_gap gap = 0; gap < OP_GAPS; gap++)
		pp_json_number(parts, gap_keys[gap], coverage.gaps[gap]);
}

static void add_event(json_object *event, const struct pp_series *series)
{
	static const char *const skids[OP_SKIDS] = { NULL, "any", "next", "none" };
	const struct op_header *header = &series->header;

	pp_json_text(event, "name", header->event);
	pp_json_text(event, "measure", series->measure ? series->measure->name : OP_COLUMN_SAMPLES);
	pp_json_number(event, "count", header->period);
	pp_json_number(event, "frequency", header->frequency);
	pp_json_number(event, "unit_mask", header->unit_mask);
	pp_json_text(event, "weight_unit", pp_series_unit(series));
	pp_json_number(event, "sample_weight", pp_weight_period(series));
	pp_json_real(event, "cycle_ns", series->cycle_ns > 0 ? series->cycle_ns : NAN);
	pp_json_flag(event, "has_stacks", header->unwind);
	pp_json_text(event, "skid", header->skid < OP_SKIDS ? skids[header->skid] : NULL);
	pp_json_text(event, "command", header->command);
	pp_json_text(event, "host", header->host);
	pp_json_number(event, "started", header->start_time / OP_SECOND);
	pp_json_number(event, "damaged_blocks", series->damaged_blocks);
	add_account(event, &series->account);
}

static void add_notes(json_object *object, const struct op_notes *notes)
{
	json_object *texts = pp_json_array(object, "notes"),
		    *details = pp_json_array(object, "note_details");

	OP_EACH_NOTE(note, notes) {
		json_object *item = pp_json_append(details);

		json_object_array_add(texts, new_text(note->text));
		pp_json_text(item, "code", op_note_code_name(note));
		pp_json_text(item, "severity", op_note_severity_name(note));
		pp_json_text(item, "text", note->text);
	}
}

static void add_span(json_object *object, const struct pp_rows *rows)
{
	struct pp_coverage coverage = pp_rows_coverage(rows);

	if (!coverage.recorded_ns)
		return;

	json_object *span = pp_json_object(object, "span");

	pp_json_time(span, "start", coverage.span.start);
	pp_json_time(span, "end", coverage.span.end);
	pp_json_number(span, "recorded_ns", coverage.recorded_ns);
	pp_json_real(span, "cores", coverage.cores);
}

void pp_json_profile(json_object *object, const struct pp_rows *rows)
{
	GPtrArray *all_series = rows->profile->series;
	json_object *events = pp_json_array(object, "events"),
		    *classes = pp_json_array(object, "classes");
	OP_AUTO(op_notes) notes = pp_rows_notes(rows);

	OP_EACH(struct pp_series, series, all_series)
		add_event(pp_json_append(events), series);
	for (size_t i = 0; i < rows->class_count; i++) {
		const struct pp_class *class = pp_class_at(rows, i);
		json_object *column = pp_json_append(classes);
		guint event = 0;

		g_ptr_array_find(all_series, class->series, &event);
		pp_json_number(column, "event", event);
		if (class->labels & (PP_LABEL_PROCESS | PP_LABEL_THREAD))
			pp_json_number(column, "tgid", class->pid);
		if (class->labels & PP_LABEL_THREAD)
			pp_json_number(column, "tid", class->tid);
		if (class->labels & PP_LABEL_CPU && class->cpu != UINT64_MAX)
			pp_json_number(column, "cpu", class->cpu);
	}
	pp_json_costs(object, "totals", rows->totals, rows->totals, rows);
	add_span(object, rows);
	add_notes(object, notes);
}

void pp_json_write(FILE *out, json_object *document)
{
	fputs(json_object_to_json_string_ext(document, JSON_C_TO_STRING_PLAIN |
							       JSON_C_TO_STRING_NOSLASHESCAPE),
	      out);
	fputc('\n', out);
	json_object_put(document);
}
