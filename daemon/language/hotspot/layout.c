/*
 * For its own debugger, HotSpot exports a table of the fields of its structures, and one of the
 * sizes of its types. They have pointers, and are partly filled in by constructors, so they are
 * read from the process, once it has made its interpreter. All offsets come from there.
 *
 * The tables do not say what a field means, or how compressed data is coded. That is known for the
 * versions from OLDEST to NEWEST, and any other is refused.
 */

#include "daemon/language/hotspot/layout.h"

#include "libop/elf/exports.h"

#define OLDEST 11
#define NEWEST 25
#define MOST_ENTRIES 4096
#define LONGEST_NAME 128
#define PAGE_SIZE 4096
#define CACHED_PAGES 64
#define INTERPRETER "AbstractInterpreter::_code"

static const char *const export_names[OPD_JVM_EXPORTS] = {
	[OPD_JVM_STRUCTS] = "gHotSpotVMStructs",
	[OPD_JVM_STRUCT_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[OPD_JVM_STRUCT_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
	[OPD_JVM_STRUCT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[OPD_JVM_STRUCT_TYPE_STRING] = "gHotSpotVMStructEntryTypeStringOffset",
	[OPD_JVM_STRUCT_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
	[OPD_JVM_STRUCT_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[OPD_JVM_STRUCT_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[OPD_JVM_TYPES] = "gHotSpotVMTypes",
	[OPD_JVM_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[OPD_JVM_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[OPD_JVM_TYPE_IS_UNSIGNED] = "gHotSpotVMTypeEntryIsUnsignedOffset",
	[OPD_JVM_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

static const struct wanted_field {
	const char *name, *other_name;
	/* The versions that must have it. Without @last, those are all from @first on. */
	unsigned first, last;
} wanted_fields[OPD_JVM_FIELDS] = {
	[OPD_JVM_BLOCK_USED] = { "HeapBlock::Header::_used" },
	[OPD_JVM_BLOB_NAME] = { "CodeBlob::_name" },
	[OPD_JVM_BLOB_SIZE] = { "CodeBlob::_size" },
	[OPD_JVM_BLOB_FRAME_SIZE] = { "CodeBlob::_frame_size" },
	[OPD_JVM_BLOB_FRAME_COMPLETE] = { "CodeBlob::_frame_complete_offset" },
	[OPD_JVM_BLOB_OOP_MAPS] = { "CodeBlob::_oop_maps" },
	[OPD_JVM_BLOB_CODE_BEGIN] = { "CodeBlob::_code_begin", .last = 22 },
	[OPD_JVM_BLOB_CODE_OFFSET] = { "CodeBlob::_code_offset", .first = 23 },
	[OPD_JVM_BLOB_DATA_OFFSET] = { "CodeBlob::_data_offset" },
	[OPD_JVM_BLOB_MUTABLE_DATA] = { "CodeBlob::_mutable_data", .first = 25 },
	[OPD_JVM_BLOB_RELOCATION_SIZE] = { "CodeBlob::_relocation_size", .first = 25 },
	[OPD_JVM_OOP_MAP_COUNT] = { "ImmutableOopMapSet::_count" },
	[OPD_JVM_NMETHOD_METHOD] = { "nmethod::_method", "CompiledMethod::_method" },
	[OPD_JVM_NMETHOD_COMPILE_ID] = { "nmethod::_compile_id" },
	[OPD_JVM_NMETHOD_STATE] = { "nmethod::_state" },
	[OPD_JVM_NMETHOD_STUB_OFFSET] = { "nmethod::_stub_offset" },
	[OPD_JVM_NMETHOD_ORIG_PC_OFFSET] = { "nmethod::_orig_pc_offset" },
	[OPD_JVM_NMETHOD_DEOPT_BEGIN] = { "CompiledMethod::_deopt_handler_begin", .last = 22 },
	[OPD_JVM_NMETHOD_DEOPT_MH_BEGIN] = { "CompiledMethod::_deopt_mh_handler_begin",
					     .last = 22 },
	[OPD_JVM_NMETHOD_DEOPT_OFFSET] = { "nmethod::_deopt_handler_offset", .first = 23 },
	[OPD_JVM_NMETHOD_DEOPT_MH_OFFSET] = { "nmethod::_deopt_mh_handler_offset", .first = 23 },
	[OPD_JVM_NMETHOD_METADATA_OFFSET] = { "nmethod::_metadata_offset", .last = 24 },
	[OPD_JVM_NMETHOD_PCS_OFFSET] = { "nmethod::_scopes_pcs_offset" },
	[OPD_JVM_NMETHOD_DEPENDENCIES_OFFSET] = { "nmethod::_dependencies_offset", .last = 22 },
	[OPD_JVM_NMETHOD_SCOPES_BEGIN] = { "CompiledMethod::_scopes_data_begin", .last = 22 },
	[OPD_JVM_NMETHOD_SCOPES_OFFSET] = { "nmethod::_scopes_data_offset", .first = 23 },
	[OPD_JVM_NMETHOD_IMMUTABLE_DATA] = { "nmethod::_immutable_data", .first = 23 },
	[OPD_JVM_PC_OFFSET] = { "PcDesc::_pc_offset" },
	[OPD_JVM_PC_SCOPE] = { "PcDesc::_scope_decode_offset" },
	[OPD_JVM_METHOD_CONST] = { "Method::_constMethod" },
	[OPD_JVM_CONST_POOL] = { "ConstMethod::_constants" },
	[OPD_JVM_CONST_WORDS] = { "ConstMethod::_constMethod_size" },
	[OPD_JVM_CONST_FLAGS] = { "ConstMethod::_flags._flags", "ConstMethod::_flags" },
	[OPD_JVM_CONST_CODE_SIZE] = { "ConstMethod::_code_size" },
	[OPD_JVM_CONST_NAME_INDEX] = { "ConstMethod::_name_index" },
	[OPD_JVM_POOL_HOLDER] = { "ConstantPool::_pool_holder" },
	[OPD_JVM_POOL_LENGTH] = { "ConstantPool::_length" },
	[OPD_JVM_POOL_SOURCE_INDEX] = { "ConstantPool::_source_file_name_index", .first = 17 },
	[OPD_JVM_CLASS_SOURCE_INDEX] = { "InstanceKlass::_source_file_name_index", .last = 11 },
	[OPD_JVM_CLASS_NAME] = { "Klass::_name" },
	[OPD_JVM_CLASS_LOADER] = { "Klass::_class_loader_data" },
	[OPD_JVM_LOADER_OBJECT] = { "ClassLoaderData::_class_loader" },
	[OPD_JVM_LOADER_NEXT] = { "ClassLoaderData::_next" },
	[OPD_JVM_LOADER_IS_HIDDEN] = { "ClassLoaderData::_has_class_mirror_holder",
				       "ClassLoaderData::_is_anonymous", .first = 17 },
	[OPD_JVM_SYMBOL_LENGTH] = { "Symbol::_length" },
	[OPD_JVM_SYMBOL_BODY] = { "Symbol::_body[0]" },
	[OPD_JVM_QUEUE_BUFFER] = { "StubQueue::_stub_buffer" },
	[OPD_JVM_QUEUE_END] = { "StubQueue::_queue_end" },
	[OPD_JVM_CODELET_SIZE] = { "InterpreterCodelet::_size" },
	[OPD_JVM_CODELET_DESCRIPTION] = { "InterpreterCodelet::_description" },
	[OPD_JVM_HEAP_COLLECTIONS] = { "CollectedHeap::_total_collections" },
	[OPD_JVM_COUNTERS_ACCESSIBLE] = { "PerfDataPrologue::accessible" },
	[OPD_JVM_COUNTERS_USED] = { "PerfDataPrologue::used" },
	[OPD_JVM_COUNTERS_FIRST] = { "PerfDataPrologue::entry_offset" },
	[OPD_JVM_COUNTER_LENGTH] = { "PerfDataEntry::entry_length" },
	[OPD_JVM_COUNTER_NAME] = { "PerfDataEntry::name_offset" },
	[OPD_JVM_COUNTER_DATA] = { "PerfDataEntry::data_offset" },
};

static const char *const wanted_types[OPD_JVM_TYPE_COUNT] = {
	[OPD_JVM_HEAP_BLOCK] = "HeapBlock",
	[OPD_JVM_PC_DESC] = "PcDesc",
	[OPD_JVM_CONST_METHOD] = "ConstMethod",
	[OPD_JVM_CONSTANT_POOL] = "ConstantPool",
};

struct entry {
	uint64_t value; /* A field's offset, a variable's address, or a type's size. */
	uint64_t size;	/* That of a field's type. */
	bool is_unsigned;
};

/* The two tables, while they are being used. */
struct description {
	struct opd_remote *memory;
	uint64_t exports[OPD_JVM_EXPORTS]; /* Their values. */
	GHashTable *entries;		   /* By "Type::field", or by "Type". */
	const char *missing;		   /* The first name that was needed and not found. */
	/* The tables and their names are thousands of small pieces on a few hundred pages. */
	struct page {
		uint64_t address;
		uint8_t bytes[PAGE_SIZE];
	} pages[CACHED_PAGES];
};

struct opd_jvm_build *opd_jvm_recognise(struct op_elf *elf)
{
	struct opd_jvm_build build = { .machine = elf->header.e_machine };
	GElf_Sym symbol;

	if (!op_elf_may_export(elf, export_names[OPD_JVM_STRUCTS]))
		return NULL;
	for (size_t i = 0; i < OPD_JVM_EXPORTS; i++) {
		if (!op_elf_find_symbol(elf, export_names[i], &symbol))
			break;
		build.exports[i] = symbol.st_value;
	}
	build.sweeps = op_elf_find_local(elf, "_ZN14NMethodSweeper11_traversalsE");
	if (!build.sweeps)
		build.marking_epoch = op_elf_find_local(elf, "_ZN9CodeCache9_gc_epochE");
	return build.exports[OPD_JVM_STRUCTS] ? g_memdup2(&build, sizeof(build)) : NULL;
}

/* Memory that cannot be read gives 0. */
static uint8_t byte_at(struct description *description, uint64_t address)
{
	struct page *page = &description->pages[address / PAGE_SIZE % CACHED_PAGES];
	uint64_t start = address - address % PAGE_SIZE;

	if (page->address != start) {
		page->address = start;
		opd_remote_read(description->memory, start, page->bytes, PAGE_SIZE);
	}
	return page->bytes[address % PAGE_SIZE];
}

static uint64_t number_at(struct description *description, uint64_t address, unsigned size)
{
	uint64_t value = 0;

	while (size--)
		value = value << 8 | byte_at(description, address + size);
	return value;
}

/* Reads the text that the word at @slot points to. Returns false if it is empty. */
static bool read_name(struct description *description, uint64_t slot, char name[LONGEST_NAME])
{
	uint64_t address = number_at(description, slot, 8);
	size_t length = 0;

	while (address && length + 1 < LONGEST_NAME &&
	       (name[length] = (char)byte_at(description, address + length)))
		length++;
	name[length] = '\0';
	return length;
}

static void read_types(struct description *description)
{
	const uint64_t *exports = description->exports;
	uint64_t row = exports[OPD_JVM_TYPES];
	char name[LONGEST_NAME];

	for (size_t i = 0;
	     i < MOST_ENTRIES && read_name(description, row + exports[OPD_JVM_TYPE_NAME], name);
	     i++, row += exports[OPD_JVM_TYPE_STRIDE]) {
		struct entry entry = {
			.value = number_at(description, row + exports[OPD_JVM_TYPE_SIZE], 8),
			.is_unsigned =
				number_at(description, row + exports[OPD_JVM_TYPE_IS_UNSIGNED], 4),
		};

		g_hash_table_insert(description->entries, g_strdup(name),
				    g_memdup2(&entry, sizeof(entry)));
	}
}

/* The table of types leaves out most pointers, and has no qualifiers. */
static struct entry entry_of_type(const struct description *description, const char *name)
{
	const char *plain = g_str_has_prefix(name, "volatile ") ? name + strlen("volatile ") : name;
	const struct entry *type = g_hash_table_lookup(description->entries, plain);

	if (type)
		return (struct entry){ .size = type->value, .is_unsigned = type->is_unsigned };
	return (struct entry){ .size = g_str_has_suffix(name, "char") ? 1 : 8 };
}

static void read_fields(struct description *description)
{
	const uint64_t *exports = description->exports;
	uint64_t row = exports[OPD_JVM_STRUCTS];
	char owner[LONGEST_NAME], name[LONGEST_NAME], type[LONGEST_NAME];

	for (size_t i = 0; i < MOST_ENTRIES &&
			   read_name(description, row + exports[OPD_JVM_STRUCT_TYPE_NAME], owner);
	     i++, row += exports[OPD_JVM_STRUCT_STRIDE]) {
		bool is_static = number_at(description, row + exports[OPD_JVM_STRUCT_IS_STATIC], 4);
		uint64_t slot = exports[is_static ? OPD_JVM_STRUCT_ADDRESS : OPD_JVM_STRUCT_OFFSET];

		read_name(description, row + exports[OPD_JVM_STRUCT_FIELD_NAME], name);
		read_name(description, row + exports[OPD_JVM_STRUCT_TYPE_STRING], type);

		struct entry entry = entry_of_type(description, type);

		entry.value = number_at(description, row + slot, 8);
		g_hash_table_insert(description->entries, g_strconcat(owner, "::", name, NULL),
				    g_memdup2(&entry, sizeof(entry)));
	}
}

static void read_tables(struct description *description, const struct opd_jvm_build *build,
			uint64_t bias)
{
	g_hash_table_remove_all(description->entries);
	memset(description->pages, 0, sizeof(description->pages));
	for (size_t i = 0; i < OPD_JVM_EXPORTS; i++) {
		description->exports[i] =
			build->exports[i] ? number_at(description, bias + build->exports[i], 8) : 0;
	}
	read_types(description);
	read_fields(description);
}

static const struct entry *find(const struct description *description, const char *name)
{
	return name ? g_hash_table_lookup(description->entries, name) : NULL;
}

static void note_missing(struct description *description, const char *name)
{
	if (!description->missing)
		description->missing = name;
}

static uint64_t value_of(struct description *description, const char *name)
{
	const struct entry *entry = find(description, name);

	if (!entry)
		note_missing(description, name);
	return entry ? entry->value : 0;
}

/* Reads the field @name of the structure at @base, or the variable @name if @base is 0. */
static uint64_t fetch(struct description *description, uint64_t base, const char *name)
{
	const struct entry *entry = find(description, name);
	uint64_t address = base + value_of(description, name);

	return entry ? opd_remote_number(description->memory, address, entry->size) : 0;
}

static void place_fields(struct description *description, struct opd_jvm_layout *layout)
{
	for (size_t i = 0; i < OPD_JVM_FIELDS; i++) {
		const struct wanted_field *wanted = &wanted_fields[i];
		const struct entry *entry = find(description, wanted->name);

		if (!entry)
			entry = find(description, wanted->other_name);
		if (entry && entry->size && entry->size <= 8 &&
		    entry->value <= OPD_JVM_LARGEST_STRUCTURE - 8) {
			layout->fields[i] = (struct opd_jvm_place){
				.offset = (uint16_t)entry->value,
				.size = (uint8_t)entry->size,
				.is_unsigned = entry->is_unsigned,
			};
		} else if (layout->version >= wanted->first &&
			   (!wanted->last || layout->version <= wanted->last)) {
			note_missing(description, wanted->name);
		}
	}
	for (size_t i = 0; i < OPD_JVM_TYPE_COUNT; i++) {
		uint64_t size = value_of(description, wanted_types[i]);

		if (!size || size > OPD_JVM_LARGEST_STRUCTURE)
			note_missing(description, wanted_types[i]);
		layout->sizes[i] = (uint16_t)size;
	}
}

static void find_heaps(struct description *description, struct opd_jvm_layout *layout)
{
	uint64_t list = fetch(description, 0, "CodeCache::_heaps");
	uint64_t items = fetch(description, list, "GrowableArray<int>::_data");
	uint64_t count =
		fetch(description, list,
		      find(description, "GenericGrowableArray::_len") ? "GenericGrowableArray::_len"
								      : "GrowableArrayBase::_len");

	layout->heap_count = MIN(count, OPD_JVM_MOST_HEAPS);
	layout->code_start = UINT64_MAX;
	for (size_t i = 0; i < layout->heap_count; i++) {
		uint64_t heap = opd_remote_number(description->memory, items + 8 * i, 8);
		uint64_t space = heap + value_of(description, "CodeHeap::_memory");
		uint64_t map = heap + value_of(description, "CodeHeap::_segmap");

		layout->heaps[i] = (struct opd_jvm_heap){
			.start = fetch(description, space, "VirtualSpace::_low_boundary"),
			.end = fetch(description, space, "VirtualSpace::_high_boundary"),
			.map = fetch(description, map, "VirtualSpace::_low_boundary"),
			.segment_bits =
				fetch(description, heap, "CodeHeap::_log2_segment_size") % 32,
		};
		layout->code_start = MIN(layout->code_start, layout->heaps[i].start);
		layout->code_end = MAX(layout->code_end, layout->heaps[i].end);
	}
}

static bool is_flag_set(struct description *description, const char *wanted)
{
	uint64_t flag = fetch(description, 0, "JVMFlag::flags");
	uint64_t count = fetch(description, 0, "JVMFlag::numFlags");
	uint64_t size = value_of(description, "JVMFlag");
	uint64_t name_offset = value_of(description, "JVMFlag::_name");
	char name[LONGEST_NAME];

	for (size_t i = 0; i < MIN(count, MOST_ENTRIES); i++, flag += size) {
		if (read_name(description, flag + name_offset, name) && g_str_equal(name, wanted))
			return byte_at(description, fetch(description, flag, "JVMFlag::_addr"));
	}
	return false;
}

/* Returns why the JVM cannot be read, or NULL. */
static char *fill_in(struct description *description, struct opd_jvm_layout *layout)
{
	/* Up to Java 8, HotSpot had version numbers of its own, and no security version. */
	if (!find(description, "Abstract_VM_Version::_vm_security_version") &&
	    !find(description, "CodeCache::_heaps"))
		return g_strdup("the HotSpot of Java 8 or older is a version that is not known");
	layout->version = (unsigned)fetch(description, 0, "Abstract_VM_Version::_vm_major_version");
	if (layout->version < OLDEST || layout->version > NEWEST)
		return g_strdup_printf("HotSpot %u is a version that is not known",
				       layout->version);
	place_fields(description, layout);
	find_heaps(description, layout);
	layout->keeps_frame_pointers = is_flag_set(description, "PreserveFramePointer");
	layout->polls_in_all_loops = is_flag_set(description, "UseCountedLoopSafepoints");
	layout->heap = fetch(description, 0, "Universe::_collectedHeap");
	layout->counters = fetch(description, 0, "PerfMemory::_prologue");
	layout->may_redefine =
		value_of(description, "JvmtiExport::_can_hotswap_or_post_breakpoint");
	return description->missing
		       ? g_strdup_printf("this build of HotSpot %u does not describe %s",
					 layout->version, description->missing)
		       : NULL;
}

enum opd_jvm_reading opd_jvm_read_layout(struct opd_jvm_layout *layout,
					 const struct opd_jvm_build *build, uint64_t bias,
					 struct opd_remote *memory, char **problem)
{
	uint64_t queue = 0;
	bool can_tell =
		opd_remote_read(memory, layout->interpreter_variable, &queue, sizeof(queue));

	if (can_tell && !queue)
		return OPD_JVM_NOT_STARTED;

	g_autoptr(GHashTable) entries =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	g_autofree struct description *description = g_new0(struct description, 1);

	description->memory = memory;
	description->entries = entries;
	read_tables(description, build, bias);
	if (!find(description, INTERPRETER))
		return OPD_JVM_NOT_DESCRIBED;

	uint64_t variable = value_of(description, INTERPRETER);

	*layout = (struct opd_jvm_layout){
		.interpreter_variable = variable,
		.interpreter = fetch(description, 0, INTERPRETER),
		.sweeps = build->sweeps ? bias + build->sweeps : 0,
		.marking_epoch = build->marking_epoch ? bias + build->marking_epoch : 0,
	};
	if (!layout->interpreter)
		return OPD_JVM_NOT_STARTED;
	/* Only once there is an interpreter is it sure that the constructors have run. */
	if (queue != layout->interpreter)
		read_tables(description, build, bias);

	g_autofree char *reason = fill_in(description, layout);

	/* A process that has ended meanwhile seems to lack whatever was read last. */
	if (opd_remote_number(memory, variable, 8) != layout->interpreter)
		return OPD_JVM_NOT_STARTED;
	*problem = g_steal_pointer(&reason);
	return *problem ? OPD_JVM_NOT_KNOWN : OPD_JVM_READY;
}

static uint64_t extend(struct opd_jvm_place place, uint64_t value)
{
	uint64_t sign = place.size && !place.is_unsigned ? UINT64_C(1) << (8 * place.size - 1) : 0;

	return (value ^ sign) - sign;
}

uint64_t opd_jvm_field_in(const struct opd_jvm_layout *layout, enum opd_jvm_field field,
			  const uint8_t structure[OPD_JVM_LARGEST_STRUCTURE])
{
	struct opd_jvm_place place = layout->fields[field];
	struct op_cursor in = op_cursor_over(structure + place.offset, place.size);

	return extend(place, op_take_fixed(&in, place.size));
}

uint64_t opd_jvm_field_at(const struct opd_jvm_layout *layout, enum opd_jvm_field field,
			  struct opd_remote *memory, uint64_t address)
{
	struct opd_jvm_place place = layout->fields[field];

	return address && place.size
		       ? extend(place,
				opd_remote_number(memory, address + place.offset, place.size))
		       : 0;
}

uint32_t opd_jvm_take_number(const struct opd_jvm_layout *layout, struct op_cursor *in)
{
	uint32_t excluded = layout->version >= 20, sum = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = op_take_u8(in);

		sum += (byte - excluded) << 6 * i;
		if (byte < 192)
			break;
	}
	return sum;
}
