/*
 * Samples are stored as images and offsets, and never wait for a name. Before each flush, the
 * frames that are new in the tables are looked up in the findings of their images. A frame whose
 * names are still being read is kept for the next flush. Each sample file so comes to name its own
 * frames, and needs neither the image nor an older sample file.
 */

#include "daemon/collect/naming.h"

/* A family as large as this has shown its namesakes well before its end. */
#define MOST_RELATIVES 256
/* Each function that is taken from a large table pages in up to a few hundred kilobytes of it. */
#define FUNCTIONS_BETWEEN_RESTS 8

struct subject {
	struct opd_findings *findings; /* NULL if the image has no file. */
	struct opd_image *unoffered;   /* The image, while the examiner has no room for it. */
	bool has_names;		       /* What the findings said at the start of this update. */
	unsigned searches;	       /* The look-ups since its table last rested. */
};

struct opd_naming {
	struct opd_examiner *examiner;
	struct op_tables *tables;
	GArray *subjects; /* A struct subject for each image, by its id. */
	uint32_t frames_seen;
	GArray *unnamed; /* The ids of those frames that wait for their image's names. */
	GString *scratch;
};

static void clear_subject(void *pointer)
{
	struct subject *subject = pointer;

	g_clear_pointer(&subject->findings, opd_findings_unref);
	g_clear_pointer(&subject->unoffered, opd_image_unref);
}

struct opd_naming *opd_naming_new(struct opd_examiner *examiner, struct op_tables *tables)
{
	struct opd_naming *naming = g_new(struct opd_naming, 1);

	*naming = (struct opd_naming){
		.examiner = examiner,
		.tables = tables,
		.subjects = OP_SLOTS_NEW(struct subject),
		.unnamed = OP_SLOTS_NEW(uint32_t),
		.scratch = g_string_new(NULL),
	};
	g_array_set_clear_func(naming->subjects, clear_subject);
	return naming;
}

void opd_naming_free(struct opd_naming *naming)
{
	g_array_unref(naming->subjects);
	g_array_unref(naming->unnamed);
	g_string_free(naming->scratch, TRUE);
	g_free(naming);
}

uint32_t opd_naming_add_image(struct opd_naming *naming, struct opd_image *image)
{
	uint32_t id = op_intern_image(naming->tables, opd_image_describe(image));
	struct subject *subject = &OP_SLOT(naming->subjects, struct subject, id);

	if (!image->elf && !image->script.source)
		return id;
	clear_subject(subject);
	if (!opd_examiner_offer(naming->examiner, image))
		subject->unoffered = opd_image_ref(image);
	subject->findings = opd_findings_ref(image->findings);
	return id;
}

static void rest(struct subject *subject)
{
	if (subject->searches)
		opd_name_table_rest(subject->findings->names);
	subject->searches = 0;
}

static void count_search(struct subject *subject)
{
	if (++subject->searches >= FUNCTIONS_BETWEEN_RESTS &&
	    opd_name_table_is_large(subject->findings->names))
		rest(subject);
}

static void add_family(struct opd_naming *naming, uint32_t image,
		       const struct opd_name_table *names, uint32_t id)
{
	struct subject *subject = &g_array_index(naming->subjects, struct subject, image);

	for (unsigned i = 0; id && i <= MOST_RELATIVES; i++) {
		struct op_stored_symbol symbol = opd_name_table_get(names, id, naming->scratch);

		if (op_has_symbol(naming->tables, image, symbol.offset))
			break;
		op_add_symbol(naming->tables, image, &symbol);
		count_search(subject);
		id = opd_name_table_relative(names, id);
	}
}

/* A part such as f.cold counts as its function, whose name may be of another family. */
static void add_function(struct opd_naming *naming, uint32_t image,
			 const struct opd_name_table *names, uint64_t address)
{
	uint32_t id = opd_name_table_find(names, address);
	uint64_t whole = id ? opd_name_table_get(names, id, naming->scratch).whole : 0;

	add_family(naming, image, names, id);
	if (whole)
		add_family(naming, image, names, opd_name_table_find(names, whole));
}

/* Adds the name of the frame @id, if it has one. Returns false if it is too early to tell. */
static bool name_frame(struct opd_naming *naming, uint32_t id)
{
	struct op_frame frame = op_frame_at(naming->tables, id);
	struct subject *subject = &OP_SLOT(naming->subjects, struct subject, frame.image);
	const struct opd_findings *findings = subject->findings;
	uint64_t address;

	if (!subject->has_names)
		return !findings;
	if (findings->names && findings->may_show_names &&
	    op_image_address(&op_image_at(naming->tables, frame.image)->image,
			     frame.offset - frame.is_return, &address)) {
		add_function(naming, frame.image, findings->names, address);
		count_search(subject);
	}
	return true;
}

static int compare_frames(const void *left, const void *right, void *tables)
{
	struct op_frame a = op_frame_at(tables, *(const uint32_t *)left);
	struct op_frame b = op_frame_at(tables, *(const uint32_t *)right);

	return a.image != b.image ? OP_COMPARE(a.image, b.image) : OP_COMPARE(a.offset, b.offset);
}

/* Frames are named in the order of their images, so that one table is paged in at a time. */
static void name_frames(struct opd_naming *naming)
{
	guint waiting = naming->unnamed->len, kept = 0;
	uint32_t last_image = 0;

	while (naming->frames_seen < naming->tables->frames.count) {
		naming->frames_seen++;
		g_array_append_val(naming->unnamed, naming->frames_seen);
	}
	if (naming->unnamed->len > waiting)
		g_array_sort_with_data(naming->unnamed, compare_frames, naming->tables);
	for (guint i = 0; i < naming->unnamed->len; i++) {
		uint32_t id = g_array_index(naming->unnamed, uint32_t, i);
		uint32_t image = op_frame_at(naming->tables, id).image;

		if (image != last_image)
			rest(&OP_SLOT(naming->subjects, struct subject, last_image));
		last_image = image;
		if (!name_frame(naming, id))
			g_array_index(naming->unnamed, uint32_t, kept++) = id;
	}
	g_array_set_size(naming->unnamed, kept);
}

/* Takes in the findings on the image @id. Returns whether no more are to come. */
static bool update_image(struct opd_naming *naming, uint32_t id)
{
	struct subject *subject = &g_array_index(naming->subjects, struct subject, id);

	if (!subject->findings)
		return true;
	if (subject->unoffered && opd_examiner_offer(naming->examiner, subject->unoffered))
		g_clear_pointer(&subject->unoffered, opd_image_unref);

	/* This is read first, so that a result which comes meanwhile is not missed for good. */
	bool is_awaited = subject->findings->is_awaited;

	subject->has_names = subject->findings->has_names;
	if (subject->findings->has_hashes)
		op_add_hashes(naming->tables, id, &subject->findings->hashes);
	return !is_awaited && !subject->unoffered;
}

bool opd_naming_update(struct opd_naming *naming)
{
	bool is_complete = true;

	for (uint32_t id = 1; id < naming->subjects->len; id++)
		is_complete &= update_image(naming, id);
	name_frames(naming);
	for (uint32_t id = 1; id < naming->subjects->len; id++)
		rest(&g_array_index(naming->subjects, struct subject, id));
	return is_complete;
}

void opd_naming_finish(struct opd_naming *naming)
{
	do
		opd_examiner_wait(naming->examiner);
	while (!opd_naming_update(naming));
}
