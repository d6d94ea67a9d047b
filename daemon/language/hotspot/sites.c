#include "daemon/language/hotspot/sites.h"

#include "daemon/language/hotspot/scopes.h"

#define LONGEST_PATH 512
/* So many instructions that leave the stack pointer alone are in no prologue or epilogue. */
#define QUIET_INSTRUCTIONS 32

static bool is_glue(const struct opd_jvm_site *site)
{
	enum opd_jvm_code kind = site->blob->kind;

	return kind == OPD_JVM_INTERPRETER ? site->codelet.role == OPD_JVM_INTRINSIC
					   : kind != OPD_JVM_COMPILED && kind != OPD_JVM_WRAPPER;
}

/* Whether the frame is plain at the point that @trail has reached. */
static bool is_far_enough(const struct opd_jvm_site *site, const struct opd_jvm_records *records,
			  const struct opd_jvm_trail *trail)
{
	bool has_called = trail->last.flow == OPD_FLOW_CALL;

	if (site->blob->kind == OPD_JVM_COMPILED)
		return site->path.quiet >= QUIET_INSTRUCTIONS ||
		       (has_called && opd_jvm_find_record(records, trail->address));
	return has_called && !is_glue(site);
}

static void trace(struct opd_jvm *jvm, struct opd_jvm_site *site,
		  const struct opd_jvm_records *records, uint64_t address, bool takes_branches)
{
	struct opd_jvm_trail trail = {
		.jvm = jvm, .blob = site->blob, .address = address, .takes_branches = takes_branches
	};

	site->path = (struct opd_jvm_path){ .effects = site->path.effects };
	for (size_t i = 0; i < LONGEST_PATH; i++) {
		opd_jvm_advance(&trail);
		if (!opd_jvm_extend_path(&site->path, &trail) || trail.end ||
		    is_far_enough(site, records, &trail))
			break;
	}
	/* A compiled method's own jumps are far on aarch64, and only its switches are computed. */
	if (site->blob->kind == OPD_JVM_COMPILED && trail.end == OPD_JVM_JUMPS &&
	    (trail.address > site->blob->stubs || trail.address <= site->blob->frame_complete))
		site->path.end = OPD_JVM_JUMPS_OUT;
}

/* How far a way through a stub can be trusted. */
enum merit {
	NO_WAY,
	THROWING_WAY, /* It may hand its frame on to the code for an exception. */
	LONG_WAY,     /* It saves all registers around a call, by means that may not be followed. */
	SHORT_WAY,
};

static enum merit merit_of(const struct opd_jvm_path *path)
{
	if (!opd_jvm_has_left(path))
		return NO_WAY;
	if (!path->has_call)
		return SHORT_WAY;
	return path->end == OPD_JVM_JUMPS_OUT ? THROWING_WAY : LONG_WAY;
}

static void find_path(struct opd_jvm *jvm, struct opd_jvm_site *site,
		      const struct opd_jvm_records *records, uint64_t address)
{
	struct opd_jvm_path *path = &site->path;

	/* The interpreter's entries branch over the code that throws a StackOverflowError. */
	trace(jvm, site, records, address, site->codelet.role == OPD_JVM_ENTRY);
	if (is_glue(site) && merit_of(path) < SHORT_WAY) {
		enum merit first = merit_of(path);

		trace(jvm, site, records, address, true);
		if (merit_of(path) <= first)
			trace(jvm, site, records, address, false);
	}
	site->is_unread = path->end == OPD_JVM_UNREAD;
	if (!is_glue(site) && !path->moves_stack && !path->pushes_frame && !path->pops_frame &&
	    site->codelet.role != OPD_JVM_ENTRY)
		path->count = 0;
}

static void free_site(void *data)
{
	struct opd_jvm_site *site = data;

	for (size_t i = 0; i < site->frame_count; i++)
		opd_jvm_method_unref(site->frames[i].method);
	g_free(site);
}

static struct opd_jvm_site *keep(struct opd_jvm_blob *blob, const struct opd_jvm_site *draft,
				 const struct opd_jvm_frame *frames)
{
	size_t effects_size = draft->path.count * sizeof(struct opd_effect);
	size_t size = sizeof(*draft) + draft->frame_count * sizeof(*frames) + effects_size;
	struct opd_jvm_site *site = g_malloc(size);

	*site = *draft;
	for (size_t i = 0; i < site->frame_count; i++) {
		site->frames[i] = frames[i];
		opd_jvm_method_ref(frames[i].method);
	}
	site->path.effects =
		memcpy(site->frames + site->frame_count, draft->path.effects, effects_size);
	blob->bytes += size + OPD_JVM_OVERHEAD;
	*blob->all_bytes += size + OPD_JVM_OVERHEAD;
	return site;
}

/* Reads the site from the process, where @blob still is. Returns false if that failed. */
static bool read_site(struct opd_jvm *jvm, struct opd_jvm_site *site, uint64_t address,
		      bool is_return, struct opd_jvm_frame *frames)
{
	const struct opd_jvm_blob *blob = site->blob;
	struct opd_jvm_records records = { 0 };

	if (blob->kind == OPD_JVM_COMPILED && !opd_jvm_read_records(&records, jvm, blob))
		return false;

	bool has_record = opd_jvm_find_record(&records, address);

	site->is_return = is_return && (has_record || site->codelet.role == OPD_JVM_RESUME ||
					opd_jvm_follows_call(jvm, address));
	if (site->is_return == is_return) {
		if (blob->kind == OPD_JVM_COMPILED)
			site->frame_count = opd_jvm_frames_at(&records, address, frames);
		if (!is_return || is_glue(site) || (blob->kind == OPD_JVM_COMPILED && !has_record))
			find_path(jvm, site, &records, address);
	}
	g_free(records.items);
	return !site->is_unread;
}

/* An address has one site for threads that are stopped there, and one for those that return. */
static void *key_of(uint64_t address, bool is_return)
{
	return GSIZE_TO_POINTER(address << 1 | is_return);
}

static const struct opd_jvm_site *known_site(const struct opd_jvm_blob *blob, uint64_t address,
					     bool is_return)
{
	return blob->sites ? g_hash_table_lookup(blob->sites, key_of(address, is_return)) : NULL;
}

static const struct opd_jvm_site *site_in(struct opd_jvm *jvm, struct opd_jvm_blob *blob,
					  uint64_t address, bool is_return)
{
	const struct opd_jvm_site *known = known_site(blob, address, is_return);

	if (known || address < blob->code || address >= blob->code_end)
		return known;

	struct opd_effect effects[OPD_JVM_MOST_EFFECTS];
	struct opd_jvm_frame frames[OPD_JVM_DEEPEST_INLINING] = { 0 };
	const struct opd_jvm_site blank = {
		.blob = blob,
		.codelet = blob->kind == OPD_JVM_INTERPRETER ? opd_jvm_find_codelet(jvm, address)
							     : (struct opd_jvm_codelet){ 0 },
		.is_deopt_handler = is_return && (address == blob->deopt_handlers[0] ||
						  address == blob->deopt_handlers[1]),
		.path.effects = effects,
	};
	struct opd_jvm_site draft = blank;

	if (blob->kind == OPD_JVM_INTERPRETER && !blank.codelet.end)
		return NULL;

	bool had_method = blob->method;

	if (!had_method && !blob->tenant.gone)
		blob->method = opd_jvm_method_ref(
			opd_jvm_find_live_method(jvm, blob->method_address, blob->read_at));
	/* The blob is looked at afterwards, since it could die while it is being read. */
	if (blob->tenant.gone || !read_site(jvm, &draft, address, is_return, frames) ||
	    !opd_jvm_is_intact(jvm, blob)) {
		if (!had_method)
			g_clear_pointer(&blob->method, opd_jvm_method_unref);
		/* A sample that has spent its allowance must not decide for those that follow. */
		if (!jvm->memory->reads_left || jvm->memory->bytes_left < OPD_REMOTE_BYTES / 2)
			return NULL;
		draft = blank;
		draft.is_unread = true;
		draft.is_return = is_return && blank.codelet.role == OPD_JVM_RESUME;
	}
	if (draft.is_unread && blob->kind == OPD_JVM_COMPILED && blob->method) {
		frames[draft.frame_count++] = (struct opd_jvm_frame){ 0 };
		frames[draft.frame_count++] = (struct opd_jvm_frame){ .method = blob->method };
	}
	if (!draft.frame_count && (blob->kind == OPD_JVM_COMPILED || blob->kind == OPD_JVM_WRAPPER))
		frames[draft.frame_count++] = (struct opd_jvm_frame){ .method = blob->method };
	draft.is_return |= draft.is_deopt_handler;
	if (!blob->sites)
		blob->sites = g_hash_table_new_full(NULL, NULL, NULL, free_site);

	struct opd_jvm_site *site = keep(blob, &draft, frames);

	g_hash_table_insert(blob->sites, key_of(address, is_return), site);
	return site;
}

const struct opd_jvm_site *opd_jvm_find_site(struct opd_jvm *jvm, uint64_t address, bool is_return)
{
	if (!opd_jvm_has_code(jvm, address))
		return NULL;

	struct opd_jvm_tenant *blob =
		opd_jvm_history_find(&jvm->blobs, address, jvm->time, jvm->is_walking);

	return blob ? site_in(jvm, (struct opd_jvm_blob *)blob, address, is_return) : NULL;
}
