/* Script frames from a made-up module, whose virtual machine is this program. */

#include <linux/perf_event.h>
#include <unistd.h>

#include "daemon/language/languages.h"
#include "libop/store/retention.h"
#include "tests/unit/fixture.h"

#define HOUR (3600 * OP_SECOND)

/* What the module does. Its frames end with one that has no line. */
static struct {
	const char *problem;
	const struct opd_script_frame *frames;
	struct opd_vm *vm; /* The last one that was attached. */
	GMutex gate;	   /* A capture waits for it. */
} plan;

static void *recognise(struct op_elf *elf)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);

	return g_str_equal(elf->path, self) ? &plan : NULL;
}

static void attach(struct opd_vm *vm)
{
	vm->problem = plan.problem;
	plan.vm = vm;
}

static void detach(G_GNUC_UNUSED struct opd_vm *vm)
{
}

static void capture(G_GNUC_UNUSED struct opd_vm *vm, G_GNUC_UNUSED const struct opd_record *record,
		    G_GNUC_UNUSED GByteArray *bytes)
{
	g_mutex_lock(&plan.gate);
	g_mutex_unlock(&plan.gate);
}

static void give_frames(G_GNUC_UNUSED struct opd_vm *vm,
			G_GNUC_UNUSED const struct opd_script_sample *sample,
			struct opd_script_sink *sink)
{
	for (size_t i = 0; plan.frames[i].line && sink->add(sink, 0, &plan.frames[i]); i++)
		continue;
}

static const struct opd_language_ops module = {
	.name = "Toy",
	.recognise = recognise,
	.attach = attach,
	.detach = detach,
	.capture = capture,
	.give_frames = give_frames,
};
static const struct opd_language_ops *const modules[] = { &module, NULL };

static struct fixture *start(enum op_unwind unwind, const char *problem)
{
	struct fixture *fixture = fixture_new();

	plan.problem = problem;
	fixture->header.unwind = unwind;
	fixture->options.is_live = true;
	fixture->options.keep = OPD_KEEP_NONE;
	fixture->options.deepest_stack = 8;
	fixture->options.modules = modules;
	fixture->collector = opd_collector_new(&fixture->options);
	opd_collector_set_clock(fixture->collector, 0, EPOCH);
	opd_collector_scan(fixture->collector, (uint32_t)getpid());
	return fixture;
}

/* Takes a sample in the machine's own code. */
static void sample(struct fixture *fixture, uint64_t time, const struct opd_script_frame *frames)
{
	uint64_t chain[] = { PERF_CONTEXT_USER, (uintptr_t)give_frames };

	plan.frames = frames;
	feed(fixture, (struct opd_record){
			      .type = OPD_SAMPLE,
			      .pid = (uint32_t)getpid(),
			      .tid = (uint32_t)getpid(),
			      .time = time,
			      .sample = { .address = chain[1], .chain = chain, .chain_length = 2 },
		      });
	opd_collector_advance(fixture->collector, time);
}

#define FRAMES(...) ((const struct opd_script_frame[]){ __VA_ARGS__, { 0 } })
#define FRAME(name, first, at)                                                                     \
	{                                                                                          \
		.function = (name), .file = "/no/toy.t", .first_line = (first), .line = (at)       \
	}

/* Returns the functions of the only row, the outermost first. */
static char *only_stack(const struct fixture *fixture)
{
	GString *text = g_string_new(NULL);

	g_assert_cmpuint(fixture->rows->items->len, ==, 1);
	for (uint32_t call = pp_row_call(fixture->calls, (void *)fixture->rows->items->data); call;
	     call = pp_call_parent(fixture->calls, call))
		g_string_prepend(g_string_prepend_c(text, ';'),
				 pp_call_function(fixture->calls, call)->name);
	return g_string_free(text, FALSE);
}

TEST(flat, "/scripts/a-flat-sample-keeps-its-innermost-script-frame")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_NONE, NULL);

	sample(fixture, 1, FRAMES(FRAME("f", 3, 4), FRAME("main", 9, 10)));
	sample(fixture, 2, FRAMES(FRAME("f", 3, 5)));
	sample(fixture, 3, FRAMES(FRAME("f", 7, 8)));
	sample(fixture, 4, FRAMES(FRAME(NULL, 0, 1), FRAME("main", 9, 10)));
	sample(fixture, 5, FRAMES({ 0 }));
	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, NULL, "/no/toy.t", "f [line 3]"), ==, 2);
	g_assert_cmpuint(samples_in(fixture, NULL, "/no/toy.t", "f [line 7]"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, NULL, "[Toy]", "[unknown Toy function]"), ==, 1);
	g_assert_cmpuint(samples_in(fixture, NULL, NULL, "give_frames"), ==, 1);
	g_assert_cmpuint(counter_of(fixture, OP_COUNT_SCRIPT_STACKS), ==, 4);
	g_assert_cmpuint(counter_of(fixture, OP_COUNT_SCRIPTS_IN_DOUBT), ==, 1);
}

TEST(too_deep, "/scripts/script-frames-count-towards-the-depth")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_RULES, NULL);
	struct opd_script_frame frames[20] = { 0 };

	for (size_t i = 0; i + 1 < G_N_ELEMENTS(frames); i++)
		frames[i] = (struct opd_script_frame)FRAME(i ? "outer" : "inner", 1, 2);
	sample(fixture, 1, frames);
	fixture_load(fixture, NULL);

	g_autofree char *stack = only_stack(fixture);

	g_assert_cmpstr(stack, ==, "[truncated];outer;outer;outer;outer;outer;outer;inner;");
	g_assert_cmpuint(counter_of(fixture, OP_COUNT_STACKS_TOO_DEEP), ==, 1);
}

TEST(unread, "/scripts/the-reason-for-unread-scripts-reaches-the-report")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_NONE, "Toy 0.1 is not known");

	sample(fixture, 1, FRAMES(FRAME("f", 1, 2)));
	fixture_load(fixture, NULL);

	g_autofree char *stack = only_stack(fixture);

	g_assert_cmpstr(stack, ==, "give_frames;");
	g_assert_true(
		g_str_has_suffix(op_notes_first(fixture->profile->notes), "0.1 is not known"));
	g_assert_cmpuint(counter_of(fixture, OP_COUNT_SCRIPTS_UNREAD), ==, 1);
}

TEST(rolled_up, "/scripts/functions-and-lines-survive-a-roll-up")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_NONE, NULL);

	for (uint64_t i = 0; i < 6; i++) {
		sample(fixture, 1 + i * 300 * OP_SECOND, FRAMES(FRAME("f", 3, 40)));
		g_assert_true(opd_collector_seal(fixture->collector, NULL));
	}
	g_clear_pointer(&fixture->collector, opd_collector_free);
	op_retain(fixture->store, &(struct op_retention){ .age_ns = 24 * HOUR }, EPOCH + 4 * HOUR);
	fixture_load(fixture, NULL);

	const struct pp_row *row = (void *)fixture->rows->items->data;
	const struct pp_function *function = pp_row_host(fixture->calls, row);
	uint64_t address = pp_frame_address(fixture->profile, pp_row_frame(fixture->profile, row));

	g_assert_cmpuint(fixture->profile->selection->files->len, ==, 1);
	g_assert_cmpuint(samples_in(fixture, NULL, "/no/toy.t", "f"), ==, 6);
	g_assert_cmpuint(function->line, ==, 3);
	g_assert_cmpuint(pp_image_line(function->image, address).line, ==, 40);
}

TEST(endless_names, "/scripts/a-file-in-use-does-not-gather-names-without-end")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_NONE, NULL);
	g_autofree char *name = g_strnfill(OPD_LONGEST_SCRIPT_NAME, 'x');
	const struct opd_script_frame f = FRAME("f", 3, 4);

	/* The open sample file refers to the image from here on. */
	sample(fixture, 1, FRAMES(f));
	for (uint32_t line = 1; line < 10000; line++)
		opd_vm_locate(plan.vm, &(struct opd_script_frame)FRAME(name, line, line));
	opd_languages_sweep(opd_collector_languages(fixture->collector));
	sample(fixture, 2, FRAMES(f));
	g_assert_cmpuint(opd_vm_locate(plan.vm, &f).image->script.name_bytes, <, 1000);
	fixture_load(fixture, NULL);
	g_assert_cmpuint(samples_in(fixture, NULL, "/no/toy.t", "f"), ==, 2);
}

static void capture_from(struct opd_languages *languages, pid_t pid)
{
	struct opd_record record = { .type = OPD_SAMPLE,
				     .pid = (uint32_t)pid,
				     .sample.register_mask = 1 };

	g_assert_true(opd_languages_capture_one(languages, &record) == &record);
}

static void *capture_from_self(void *languages)
{
	capture_from(languages, getpid());
	return NULL;
}

TEST(slow_machine, "/scripts/a-machine-that-is-slow-to-read-holds-up-no-other-process")
{
	OP_AUTO(fixture) fixture = start(OP_UNWIND_NONE, NULL);
	struct opd_languages *languages = opd_collector_languages(fixture->collector);
	GThread *readers[2];

	g_mutex_lock(&plan.gate);
	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
		readers[i] = g_thread_new("reader", capture_from_self, languages);
	/* One reader gets to the gate, and the other waits for the machine. */
	g_usleep(50000);
	capture_from(languages, getpid() + 1);
	g_mutex_unlock(&plan.gate);
	for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
		g_thread_join(readers[i]);
}
