/*
 * A program can wait on any number of files and locks, so each system call gets only so many
 * objects. Later ones count under the call alone.
 *
 * A lock that is a global variable is named by its symbol. Only mappings of code are known, but a
 * file's data lie at a fixed distance above its code. So the file is that of the nearest code below
 * the lock, if its segments reach that far.
 */

#include "daemon/collect/kinds/wall/reasons.h"

#include <inttypes.h>

#include "libop/elf/exports.h"
#include "libop/pairs.h"
#include "libop/privilege/failures.h"
#include "libop/reach.h"

#define MOST_OBJECTS_A_CALL 4096
#define MOST_SYMBOLS_SOUGHT 1024

/* The data of a file, as seen from one mapping of its code. */
struct data {
	uint64_t code_address; /* The link-time address of the mapping's start. */
	uint64_t end; /* That of the end of the file's segments, or 0 if it gives no names. */
};

struct opd_reasons {
	const struct opd_recording *recording;
	GPtrArray *all;		   /* The struct opd_reason of each id. */
	GHashTable *ids;	   /* The reverse. */
	GHashTable *object_counts; /* By the name of a call, which is interned. */
	GStringChunk *strings;

	struct op_pairs mappings; /* (the image's serial, the mapping's offset) */
	GArray *data;		  /* The struct data of each. */
	struct op_pairs places;	  /* (the image's serial, a link-time address) */
	GArray *symbols;	  /* The name of each, or NULL. */
};

static guint hash_reason(const void *key)
{
	const struct opd_reason *reason = key;

	return (reason->object ? g_str_hash(reason->object) : 0) +
	       g_direct_hash(reason->call) * 31 + g_int64_hash(&reason->address) * 7 +
	       reason->reason;
}

static gboolean are_equal(const void *first, const void *second)
{
	const struct opd_reason *a = first, *b = second;

	return a->reason == b->reason && a->call == b->call && a->address == b->address &&
	       !g_strcmp0(a->object, b->object);
}

static uint32_t add(struct opd_reasons *reasons, struct opd_reason reason)
{
	reason.object =
		reason.object ? g_string_chunk_insert_const(reasons->strings, reason.object) : NULL;

	struct opd_reason *copy = g_memdup2(&reason, sizeof(reason));

	g_hash_table_insert(reasons->ids, copy, GUINT_TO_POINTER(reasons->all->len));
	g_ptr_array_add(reasons->all, copy);
	return reasons->all->len - 1;
}

struct opd_reasons *opd_reasons_new(const struct opd_recording *recording)
{
	struct opd_reasons *reasons = g_new(struct opd_reasons, 1);

	*reasons = (struct opd_reasons){
		.recording = recording,
		.all = g_ptr_array_new_with_free_func(g_free),
		.ids = g_hash_table_new(hash_reason, are_equal),
		.object_counts = g_hash_table_new(NULL, NULL),
		.strings = g_string_chunk_new(4096),
		.data = OP_SLOTS_NEW(struct data),
		.symbols = OP_SLOTS_NEW(const char *),
	};
	for (enum op_wait_reason reason = 0; reason < OP_WAIT_REASONS; reason++)
		add(reasons, (struct opd_reason){ .reason = reason });
	return reasons;
}

void opd_reasons_free(struct opd_reasons *reasons)
{
	g_hash_table_unref(reasons->ids);
	g_hash_table_unref(reasons->object_counts);
	g_ptr_array_unref(reasons->all);
	g_string_chunk_free(reasons->strings);
	op_pairs_clear(&reasons->mappings);
	op_pairs_clear(&reasons->places);
	g_array_unref(reasons->data);
	g_array_unref(reasons->symbols);
	g_free(reasons);
}

/* A name goes into the sample files, so it must be no secret from those who can read them. */
static struct data measure_data(const struct opd_reasons *reasons, const struct opd_mapping *code)
{
	struct op_elf *file = code->image->elf;
	struct data data = { 0 };
	bool has_code = false;
	GElf_Phdr segment;

	if (op_is_wary() || !op_is_as_reachable(file->fd, reasons->recording->image_directory))
		return data;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		data.end = MAX(data.end, segment.p_vaddr + segment.p_memsz);
		if (segment.p_flags & PF_X && !has_code &&
		    code->offset < segment.p_offset + segment.p_filesz) {
			data.code_address = segment.p_vaddr - segment.p_offset + code->offset;
			has_code = true;
		}
	}
	return has_code ? data : (struct data){ 0 };
}

static const char *read_symbol(struct opd_reasons *reasons, struct opd_image *image,
			       uint64_t address)
{
	OP_PARSING(&image->opened);
	uint64_t offset;
	const char *name = op_elf_name_data(image->elf, address, &offset);

	if (!name || op_elf_has_changed(image->elf))
		return NULL;

	g_autofree char *text =
		offset ? g_strdup_printf("%.1000s+%" PRIu64, name, offset) : g_strndup(name, 1000);

	return g_string_chunk_insert_const(reasons->strings, text);
}

static const char *name_lock(struct opd_reasons *reasons, const struct opd_process *process,
			     uint64_t address)
{
	const struct opd_mapping *code = opd_space_find_last(&process->space, 0, address);

	if (!code || !code->image->elf || code->image->is_let_go ||
	    code->image->description.kind != OP_IMAGE_FILE)
		return NULL;

	uint32_t known = reasons->mappings.count;
	uint32_t id = op_pairs_intern(&reasons->mappings, code->image->serial, code->offset);
	struct data *data = &OP_SLOT(reasons->data, struct data, id);

	if (id > known)
		*data = measure_data(reasons, code);
	address += data->code_address - code->start;
	if (address >= data->end)
		return NULL;
	id = op_pairs_find(&reasons->places, code->image->serial, address);
	if (!id && reasons->places.count < MOST_SYMBOLS_SOUGHT) {
		id = op_pairs_intern(&reasons->places, code->image->serial, address);
		OP_SLOT(reasons->symbols, const char *, id) =
			read_symbol(reasons, code->image, address);
	}
	return OP_SLOT(reasons->symbols, const char *, id);
}

/* Counts one more object of @call, unless it has all that it may. */
static bool has_room(struct opd_reasons *reasons, const char *call)
{
	guint count = GPOINTER_TO_UINT(g_hash_table_lookup(reasons->object_counts, call));

	g_hash_table_insert(reasons->object_counts, (void *)call,
			    GUINT_TO_POINTER(MIN(count + 1, MOST_OBJECTS_A_CALL)));
	return count < MOST_OBJECTS_A_CALL;
}

uint32_t opd_reasons_intern(struct opd_reasons *reasons, const struct opd_record *record,
			    const struct opd_process *process)
{
	struct opd_reason reason = {
		.reason = record->call.reason,
		.call = record->call.name,
		.object = record->call.address ? name_lock(reasons, process, record->call.address)
					       : record->text,
		.address = record->call.address,
	};
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reasons->ids, &reason));

	if (!id && (reason.object || reason.address) && !has_room(reasons, reason.call)) {
		/* Symbols have a bound of their own. */
		reason.object = reason.address ? reason.object : NULL;
		reason.address = 0;
		id = GPOINTER_TO_UINT(g_hash_table_lookup(reasons->ids, &reason));
	}
	return id ? id : add(reasons, reason);
}

const struct opd_reason *opd_reasons_at(const struct opd_reasons *reasons, uint32_t id)
{
	return reasons->all->pdata[id];
}
