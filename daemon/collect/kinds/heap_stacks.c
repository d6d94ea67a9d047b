#include "daemon/collect/kinds/heap_stacks.h"

#include "daemon/runtime/stack.h"
#include "daemon/unwind/steps.h"
#include "libop/pairs.h"

/* A located stack, with what the account counts of it. */
struct known {
	uint32_t id;
	uint16_t ending;
	uint8_t script_outcome;
	bool is_unmapped;
};

struct entry {
	uint64_t key;
	struct known known;
	uint32_t next; /* The id of the key that followed this one last time. */
};

/*
 * The stacks that one thread has sent under a key. Programs repeat themselves, so the last
 * successor is tried first, which spares a cache miss in the hash table.
 */
struct dictionary {
	struct op_pairs keys;
	GArray *entries; /* By id. */
	uint32_t last;
};

struct opd_heap_stacks {
	const struct opd_recording *recording;
	struct opd_deferred_rows *rows;
	GHashTable *dictionaries; /* By tid. */
	struct dictionary *last;  /* That of @last_tid, or NULL. */
	uint32_t last_tid;
};

static void free_dictionary(void *pointer)
{
	struct dictionary *dictionary = pointer;

	op_pairs_clear(&dictionary->keys);
	g_array_unref(dictionary->entries);
	g_free(dictionary);
}

struct opd_heap_stacks *opd_heap_stacks_new(const struct opd_recording *recording,
					    struct opd_deferred_rows *rows)
{
	struct opd_heap_stacks *stacks = g_new(struct opd_heap_stacks, 1);

	*stacks = (struct opd_heap_stacks){
		.recording = recording,
		.rows = rows,
		.dictionaries = g_hash_table_new_full(NULL, NULL, NULL, free_dictionary),
	};
	return stacks;
}

void opd_heap_stacks_free(struct opd_heap_stacks *stacks)
{
	g_hash_table_unref(stacks->dictionaries);
	g_free(stacks);
}

/* Puts @bytes into @field of *@step. Returns false unless they are a number of words that fits. */
static bool put_field(uint64_t *step, enum opr_step_field field, int64_t bytes)
{
	uint64_t words = (uint64_t)bytes / sizeof(uint64_t);

	*step |= words << field * OPR_STEP_BITS;
	return !((uint64_t)bytes % sizeof(uint64_t)) && !(words >> OPR_STEP_BITS);
}

static bool put_saved(uint64_t *step, enum opr_step_field field,
		      const struct opd_register_rule *saved)
{
	return saved && saved->kind == OPD_SAVED_AT_OFFSET && saved->offset &&
	       put_field(step, field, -(int64_t)saved->offset);
}

static uint64_t step_of_kind(enum opr_step_kind kind)
{
	return (uint64_t)kind << OPR_STEP_KIND * OPR_STEP_BITS;
}

/* Returns the step that does what the rule of @site does, or 0 if that is not plain enough. */
static uint64_t step_for(const struct opd_arch *arch, const struct opd_site *site)
{
	const struct opd_rule *rule = site->rule;

	if (!rule || site->is_go || site->is_generated || rule->cfa_expression ||
	    rule->is_signal_frame ||
	    (rule->cfa_register != arch->stack_pointer &&
	     rule->cfa_register != arch->frame_pointer))
		return 0;

	const struct opd_register_rule *pointer = opd_rule_for_register(rule, arch->frame_pointer);
	uint64_t step =
		step_of_kind(rule->cfa_register == arch->stack_pointer ? OPR_FROM_STACK_POINTER
								       : OPR_FROM_FRAME_POINTER);
	bool fits = put_field(&step, OPR_STEP_CFA, rule->cfa_offset) &&
		    put_saved(&step, OPR_STEP_RETURN,
			      opd_rule_for_register(rule, rule->return_register)) &&
		    (!pointer || put_saved(&step, OPR_STEP_FRAME_POINTER, pointer));

	return fits ? step : 0;
}

/* Steps by the plain @rule. Returns false unless that leaves the stack pointer at the CFA. */
static bool take_step(struct opd_walker *walker, const struct opd_rule *rule)
{
	const uint64_t *values = walker->registers.values;
	uint64_t cfa = values[rule->cfa_register] + (uint64_t)rule->cfa_offset;

	return opd_step_by_rule(walker, rule) == OPD_WALK_GOES_ON &&
	       values[walker->arch->stack_pointer] == cfa;
}

/* Gives the runtime the steps that repeat the walk of @stack, as far as plain rules do. */
static void teach_steps(const struct opd_recording *recording, const struct opd_stack *stack,
			uint64_t salt)
{
	struct opr_head *head = recording->channel;
	struct opd_last_walk last = opd_locator_last_walk(recording->locator);
	const struct opd_walk *walk = last.walk;
	struct opd_walker walker = { .walk = walk,
				     .arch = walk->arch,
				     .registers = walk->registers };

	for (size_t i = 0; i < last.count; i++) {
		uint64_t address = last.frames[i].address;
		struct opd_site site = walk->describe(walk->data, address, walker.is_return);
		bool is_last = i + 1 == last.count;
		uint64_t step = step_for(walk->arch, &site);

		if (is_last && last.ending == OPD_WALK_WHOLE &&
		    (site.is_outermost || site.is_start_code))
			opr_add_step(head, address ^ salt, step_of_kind(OPR_ROOT));
		if (!step || !take_step(&walker, site.rule) ||
		    (is_last ? !stack->is_on_fiber : walker.address != last.frames[i + 1].address))
			return;
		opr_add_step(head, address ^ salt, step);
		if (is_last)
			opr_add_step(head, walker.address ^ salt, step_of_kind(OPR_PLANTED));
	}
}

/* The innermost frames are the runtime's own, and are left out. */
static struct known locate(struct opd_heap_stacks *stacks, const struct opd_record *record,
			   struct opd_thread *thread)
{
	const struct opd_recording *recording = stacks->recording;
	struct opd_stack stack =
		opd_locate_user_stack(recording->locator, record, thread, recording->deepest_stack);
	const struct opd_image *runtime = stack.frames->image;

	if (recording->channel && !record->sample.is_walked)
		teach_steps(recording, &stack, record->block.salt);
	for (; stack.depth > 1 && stack.frames->image == runtime; stack.depth--)
		stack.frames++;
	return (struct known){
		.id = opd_deferred_rows_intern(stacks->rows, stack, record->time),
		.ending = (uint16_t)stack.ending,
		.script_outcome = (uint8_t)stack.script_outcome,
		.is_unmapped = stack.is_unmapped,
	};
}

static struct dictionary *get_dictionary(struct opd_heap_stacks *stacks, uint32_t tid)
{
	if (!stacks->last || stacks->last_tid != tid)
		stacks->last = g_hash_table_lookup(stacks->dictionaries, GUINT_TO_POINTER(tid));
	stacks->last_tid = tid;
	if (!stacks->last) {
		stacks->last = g_new0(struct dictionary, 1);
		stacks->last->entries = g_array_set_size(OP_SLOTS_NEW(struct entry), 1);
		g_hash_table_insert(stacks->dictionaries, GUINT_TO_POINTER(tid), stacks->last);
	}
	return stacks->last;
}

static struct known *intern_key(struct dictionary *dictionary, uint64_t key)
{
	struct entry *entries = (struct entry *)(void *)dictionary->entries->data;
	uint32_t id = entries[dictionary->last].next;

	if (entries[id].key != key)
		id = entries[dictionary->last].next = op_pairs_intern(&dictionary->keys, key, 0);
	dictionary->last = id;

	struct entry *entry = &OP_SLOT(dictionary->entries, struct entry, id);

	entry->key = key;
	return &entry->known;
}

static struct known look_up(struct opd_heap_stacks *stacks, const struct opd_record *record,
			    struct opd_thread *thread)
{
	struct known *known =
		intern_key(get_dictionary(stacks, record->tid), record->block.stack_key);

	if (record->sample.is_walked)
		*known = locate(stacks, record, thread);
	if (known->id)
		return *known;
	return (struct known){
		.id = opd_deferred_rows_placeholder(stacks->rows, OP_PLACEHOLDER_LOST),
		.ending = OP_COUNT_STACKS_NO_USER_STATE,
	};
}

struct opd_row_key opd_heap_stacks_find(struct opd_heap_stacks *stacks,
					const struct opd_record *record)
{
	struct opd_thread *thread = opd_tasks_thread(stacks->recording->tasks, record);
	struct known known = record->block.stack_key ? look_up(stacks, record, thread)
						     : locate(stacks, record, thread);

	opd_recording_count_stack(stacks->recording, record->time,
				  (struct opd_stack){ .ending = known.ending,
						      .script_outcome = known.script_outcome,
						      .is_unmapped = known.is_unmapped },
				  1);
	return opd_deferred_rows_key(stacks->rows, thread, known.id);
}

void opd_heap_stacks_forget(struct opd_heap_stacks *stacks, const struct opd_record *record)
{
	if (record->type != OPD_EXIT && record->type != OPD_EXEC)
		return;
	g_hash_table_remove(stacks->dictionaries, GUINT_TO_POINTER(record->tid));
	stacks->last = NULL;
}
