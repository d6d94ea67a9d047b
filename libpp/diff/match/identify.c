/*
 * An identity is filled in twice. The name alone gives enough to put a function into its group.
 * Debug data and source files are slow to read, so they are read only for a group in which names
 * leave a doubt, and then for all of its candidates, so that they are described alike.
 */

#include "libpp/diff/match/identify.h"

#include "libpp/profile/stable_names.h"

#define UNNAMED "(unnamed code)"
#define INITIALISER "_GLOBAL__sub_I_"

struct pp_identifier {
	GPtrArray *drafts;
	GStringChunk *strings;
	GHashTable *source_files;
};

/* A candidate, with what its identity is made from. A pointer to either is a pointer to both. */
struct draft {
	struct pp_candidate candidate;
	struct pp_function function;
	struct pp_builds *builds;
	struct pp_name_sharing sharing;
	bool is_closure;	   /* It is one, or has one among its template arguments. */
	struct pp_source declared; /* Empty unless the group's declarations were read. */
};

struct pp_identifier *pp_identifier_new(void)
{
	struct pp_identifier *identifier = g_new(struct pp_identifier, 1);

	*identifier = (struct pp_identifier){
		.drafts = g_ptr_array_new_with_free_func(g_free),
		.strings = g_string_chunk_new(4096),
		.source_files = pp_source_files_new(),
	};
	return identifier;
}

void pp_identifier_free(struct pp_identifier *identifier)
{
	g_ptr_array_unref(identifier->drafts);
	g_string_chunk_free(identifier->strings);
	g_hash_table_unref(identifier->source_files);
	g_free(identifier);
}

/* Frees @text, and returns a copy that lives on. Equal texts give equal pointers. */
static const char *keep(struct pp_identifier *identifier, char *text)
{
	const char *kept = text ? g_string_chunk_insert_const(identifier->strings, text) : NULL;

	g_free(text);
	return kept;
}

/* Whether @function is from a program or a library, and not from the kernel or generated code. */
static bool is_from_file(const struct pp_function *function)
{
	return function->image->entry->image.kind == OP_IMAGE_FILE;
}

/* Returns a name that lasts until the next build or run, or NULL to take it from the linker's. */
static char *substitute_name(const struct pp_function *function, const struct pp_builds *builds)
{
	/* A name that was made from an address means nothing in another build. */
	if (function->symbol && function->symbol->is_made_up && !pp_builds_are_one(builds))
		return g_strdup(UNNAMED);
	/* No compiler has added to the name, so Cart.part is not a part of Cart. */
	if (pp_image_is_script(function->image))
		return g_strdup(function->linker_name);
	if (g_str_equal(function->image->path, OP_JIT_PATH))
		return pp_stable_generated_name(function->linker_name);
	/* GCC names the initialiser of a file after its first global, and Clang after the file. */
	if (function->file && g_str_has_prefix(function->linker_name, INITIALISER)) {
		g_autofree char *file = g_path_get_basename(function->file);

		return g_strconcat(INITIALISER, file, NULL);
	}
	return NULL;
}

static void read_name(struct pp_identifier *identifier, struct draft *draft)
{
	const struct pp_function *function = &draft->function;
	struct pp_identity *identity = &draft->candidate.identity;

	identity->name = keep(identifier, substitute_name(function, draft->builds));
	identity->base_name = identity->name;
	identity->linker_name = NULL;
	if (identity->name) {
		identity->folded = NULL;
		return;
	}
	identity->linker_name =
		keep(identifier, pp_whole_linker_name(function->image, function->linker_name));
	identity->name =
		keep(identifier, pp_stable_function_name(identity->linker_name, identity->hint,
							 PP_DEMANGLE_NORMAL));
	identity->base_name = identity->name;
	draft->sharing = pp_builds_name_sharing(draft->builds, identity->linker_name);
	if (!is_from_file(function))
		return;
	identity->base_name = keep(identifier, pp_without_closure_numbers(identity->name));
	identity->hash = keep(identifier, pp_rust_hash(identity->linker_name));
	draft->is_closure =
		identity->base_name != identity->name || pp_has_unnumbered_closure(identity->name);
}

struct pp_candidate *pp_new_candidate(struct pp_identifier *identifier, enum pp_side side,
				      const struct pp_function *function, const char *image,
				      struct pp_builds *builds)
{
	struct draft *draft = g_new(struct draft, 1);

	*draft = (struct draft){
		.candidate = { .identity = pp_identify(function), .side = side },
		.function = *function,
		.builds = builds,
	};
	draft->candidate.identity.image = image;
	read_name(identifier, draft);
	g_ptr_array_add(identifier->drafts, draft);
	return &draft->candidate;
}

static bool is_inlined_local(const struct pp_function *function)
{
	return function->is_local && is_from_file(function);
}

bool pp_candidate_has_short_name(const struct pp_candidate *candidate)
{
	const struct pp_function *function = &((const struct draft *)candidate)->function;

	return is_inlined_local(function) && !g_str_has_prefix(function->linker_name, "_Z") &&
	       !g_str_has_prefix(function->linker_name, "_R");
}

/*
 * Paths can be matched only if all are known, so the symbols that share a name become candidates
 * even if they were not sampled.
 */
static void add_unsampled(struct pp_identifier *identifier, GPtrArray *group)
{
	g_autoptr(GHashTable) symbols = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) sampled = g_ptr_array_copy(group, NULL, NULL);

	OP_EACH(const struct draft, draft, sampled)
		g_hash_table_add(symbols, (void *)draft->function.symbol);
	OP_EACH(const struct draft, draft, sampled) {
		const struct pp_identity *identity = &draft->candidate.identity;

		if (!draft->sharing.needs_paths ||
		    !g_hash_table_add(names, (void *)identity->linker_name))
			continue;
		for (const struct pp_build_symbol *each =
			     pp_builds_symbols(draft->builds, identity->linker_name);
		     each; each = each->next) {
			struct pp_function other = pp_function_of_symbol(each->image, each->symbol);

			if (!g_hash_table_contains(symbols, each->symbol))
				g_ptr_array_add(group,
						pp_new_candidate(identifier, each->side, &other,
								 identity->image, draft->builds));
		}
	}
}

/* What the names of a group leave in doubt. */
struct doubts {
	bool has_side[PP_SIDES];
	bool has_inlined, has_inlined_local, has_closure, has_hash;
	bool spans_units, needs_paths;
	bool has_script_namesakes; /* A side has several, such as lambdas or overloads. */
};

static struct doubts find_doubts(const GPtrArray *group)
{
	struct doubts doubts = { 0 };

	OP_EACH(const struct draft, draft, group) {
		doubts.has_script_namesakes |= doubts.has_side[draft->candidate.side] &&
					       pp_image_is_script(draft->function.image);
		doubts.has_side[draft->candidate.side] = true;
		doubts.has_inlined |= draft->function.is_inlined;
		doubts.has_inlined_local |= is_inlined_local(&draft->function);
		doubts.has_closure |= draft->is_closure;
		doubts.has_hash |= draft->candidate.identity.hash != NULL;
		doubts.spans_units |= draft->sharing.spans_units;
		doubts.needs_paths |= draft->sharing.needs_paths;
	}
	return doubts;
}

static bool needs_declarations(const struct doubts *doubts, guint count)
{
	if (doubts->needs_paths || doubts->has_inlined_local || doubts->has_script_namesakes)
		return true;
	/* Only the declarations can show which symbol some inlined code belongs to. */
	if (doubts->has_inlined)
		return doubts->has_closure || doubts->has_hash || doubts->spans_units;
	if (!doubts->has_side[PP_BEFORE] || !doubts->has_side[PP_AFTER])
		return false;
	/* Every Rust function has a hash, but only a generic has several on one side. */
	return doubts->has_closure || (doubts->has_hash && count > PP_SIDES);
}

/* The file of the code at @address itself, and not of anything that was inlined there. */
static const char *outermost_file(struct pp_image *image, uint64_t address)
{
	g_autoptr(GArray) chain = OP_SLOTS_NEW(struct pp_source);

	pp_image_chain(image, address, chain);
	return g_array_index(chain, struct pp_source, chain->len - 1).file;
}

static struct pp_source read_declaration(const struct draft *draft)
{
	const struct pp_function *function = &draft->function;

	if (function->is_inlined)
		return (struct pp_source){
			.function = function->linker_name,
			.function_file = function->file,
			.function_line = function->line,
			.function_column = function->column,
			.is_local = function->is_local,
			.has_named_types = function->has_named_types,
		};
	if (!function->symbol)
		return (struct pp_source){ 0 };
	if (pp_image_is_script(function->image))
		return (struct pp_source){ .function_file = function->image->path,
					   .function_line = function->line };

	struct pp_source declared = pp_image_function(function->image, function->address);

	/* Go declares no line, so a closure is known by the line of its first instruction. */
	if (draft->is_closure && !declared.function_line) {
		struct pp_source start = pp_image_line(function->image, function->address);

		declared.function_file = start.file;
		declared.function_line = start.line;
	}
	/* Assembly, and code that was built with line tables only, have no declarations. */
	if (draft->sharing.needs_paths && !declared.function_file)
		declared.function_file = outermost_file(function->image, function->address);
	return declared;
}

/* If one of the functions that need a path has none, the paths of the others would split them. */
static void forget_incomplete_paths(const GPtrArray *group)
{
	bool is_incomplete = false;

	OP_EACH(const struct draft, draft, group)
		is_incomplete |= draft->sharing.needs_paths && !draft->declared.function_file;
	if (!is_incomplete)
		return;
	OP_EACH(struct draft, draft, group) {
		if (!draft->sharing.needs_paths)
			continue;
		draft->declared = (struct pp_source){ 0 };
		/* Only a sampled function has an id. */
		if (draft->function.id)
			op_note(draft->function.image->search->notes, OP_NOTE_MERGED_FUNCTIONS,
				"several functions named %s are one row, as only debug "
				"data tells their files apart; build both sides with -g",
				draft->candidate.identity.linker_name);
	}
}

/* Fills in the identity of @draft from its declaration, which may be empty. */
static void describe(struct pp_identifier *identifier, struct draft *draft)
{
	const struct pp_function *function = &draft->function;
	const struct pp_source *declared = &draft->declared;
	struct pp_identity *identity = &draft->candidate.identity;
	bool is_known_by_path = draft->sharing.needs_paths && declared->function_file;
	bool is_known_by_unit = draft->sharing.spans_units && function->file && !is_known_by_path;

	identity->is_name_shared = is_known_by_path || is_known_by_unit;
	identity->unit = is_known_by_unit && function->symbol ? function->file : NULL;
	identity->declared_name = declared->function;
	/* The hash of a Rust instance changes with the number of a closure among its types. */
	identity->is_numbered = draft->is_closure || (identity->hash && !declared->has_named_types);
	identity->is_external = declared->function && !declared->is_local &&
				g_str_has_prefix(function->linker_name, "_Z") &&
				!draft->is_closure && !identity->hash && !is_known_by_path;

	/* The units that inline an external function may each declare it in another place. */
	bool has_place = declared->function_file && !identity->is_external;

	identity->file = identity->unit;
	if (has_place)
		identity->file =
			keep(identifier, g_canonicalize_filename(declared->function_file, "/"));
	identity->line = has_place ? declared->function_line : 0;
	identity->column = has_place ? declared->function_column : 0;
}

/*
 * A header's static function is compiled anew in each unit. Inlined code does not say which unit's
 * it is, so once some is inlined, all count as one function.
 */
static void forget_units_of_inlined(const GPtrArray *group)
{
	g_autoptr(GHashTable) inlined = g_hash_table_new(g_str_hash, g_str_equal);

	OP_EACH(const struct draft, draft, group) {
		if (draft->function.is_inlined)
			g_hash_table_add(inlined, (void *)draft->function.linker_name);
	}
	OP_EACH(struct draft, draft, group) {
		struct pp_identity *identity = &draft->candidate.identity;

		if (!identity->declared_name ||
		    !g_hash_table_contains(inlined, identity->declared_name))
			continue;
		identity->unit = NULL;
		if (identity->is_external)
			identity->file = NULL;
	}
}

/* One build describes a function alike on both sides, unless only one side has its debug data. */
static bool is_one_build(const GPtrArray *group)
{
	const struct draft *first = group->pdata[0];

	OP_EACH(const struct draft, draft, group) {
		if (!draft->declared.function_file != !first->declared.function_file)
			return false;
	}
	return pp_builds_are_one(first->builds);
}

static struct pp_source_line find_anchor(struct pp_identifier *identifier,
					 const struct draft *draft)
{
	const struct pp_identity *identity = &draft->candidate.identity;
	const struct pp_image *image = draft->function.image;
	struct pp_source place = { 0 };

	if (!identity->line)
		return (struct pp_source_line){ 0 };
	if (identity->is_numbered && !identity->is_inlined && image->sources)
		place = pp_sources_lambda(image->sources, identity->address);
	if (!place.file)
		place = (struct pp_source){ .file = draft->declared.function_file,
					    .line = identity->line };
	return (struct pp_source_line){
		.file = pp_source_file_get(identifier->source_files, image, place.file),
		.line = place.line,
	};
}

/* Adds the facts that serve only to pair the candidates of two builds. */
static void add_evidence(struct pp_identifier *identifier, struct draft *draft)
{
	struct pp_identity *identity = &draft->candidate.identity;

	identity->anchor = find_anchor(identifier, draft);
	identity->has_same_numbers =
		identity->is_numbered &&
		pp_builds_have_same_numbers(draft->builds, identity->base_name);
}

void pp_complete_group(struct pp_identifier *identifier, GPtrArray *group)
{
	struct doubts doubts = find_doubts(group);

	if (doubts.needs_paths) {
		add_unsampled(identifier, group);
		doubts = find_doubts(group);
	}
	if (needs_declarations(&doubts, group->len)) {
		OP_EACH(struct draft, draft, group)
			draft->declared = read_declaration(draft);
		forget_incomplete_paths(group);
	}
	OP_EACH(struct draft, draft, group)
		describe(identifier, draft);
	if (doubts.has_inlined && doubts.spans_units)
		forget_units_of_inlined(group);
	if (is_one_build(group)) {
		OP_EACH(struct pp_candidate, candidate, group)
			candidate->side = PP_AFTER;
	} else if (doubts.has_side[PP_BEFORE] && doubts.has_side[PP_AFTER]) {
		OP_EACH(struct draft, draft, group)
			add_evidence(identifier, draft);
	}
}
