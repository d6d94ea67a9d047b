noinst_LIBRARIES += libop/libop.a
LIBOP = libop/libop.a $(XML_LIBS) \
	$(PFM_LIBS) $(DW_LIBS) $(ELF_LIBS) $(ZSTD_LIBS) $(DEFLATE_LIBS) $(LZMA_LIBS) \
	$(XXHASH_LIBS) $(CAP_LIBS) $(SECCOMP_LIBS) $(GLIB_LIBS) -lm

libop_libop_a_SOURCES = \
	libop/base.h \
	libop/bytes.c libop/bytes.h \
	libop/control/health.c libop/control/health.h \
	libop/control/protocol.c libop/control/protocol.h \
	libop/control/push_progress.c libop/control/push_progress.h \
	libop/control/settings.c libop/control/settings.h \
	libop/elf/code.c libop/elf/code.h \
	libop/elf/debug_file.c libop/elf/debug_file.h \
	libop/elf/declarations.c libop/elf/declarations.h \
	libop/elf/dwarf.c libop/elf/dwarf.h \
	libop/elf/elf.c libop/elf/elf.h \
	libop/elf/exports.c libop/elf/exports.h \
	libop/elf/folding.c libop/elf/folding.h \
	libop/elf/frame_ranges.c \
	libop/elf/functions.c libop/elf/functions.h \
	libop/elf/go_symbols.c \
	libop/elf/identity.c libop/elf/identity.h \
	libop/elf/implied_sections.c libop/elf/implied_sections.h \
	libop/elf/labels.c libop/elf/labels.h \
	libop/elf/languages.c libop/elf/languages.h \
	libop/elf/parts.c libop/elf/parts.h \
	libop/elf/plt.c \
	libop/elf/slices.c libop/elf/slices.h \
	libop/elf/symtab.c libop/elf/symtab.h \
	libop/elf/unpack.c libop/elf/unpack.h \
	libop/elf/window.c libop/elf/window.h \
	libop/error.c libop/error.h \
	libop/event/binding.c libop/event/binding.h \
	libop/event/catalog.c libop/event/catalog.h \
	libop/event/descr.c libop/event/descr.h \
	libop/event/modifiers.c libop/event/modifiers.h \
	libop/event/pmu.c libop/event/pmu.h \
	libop/event/precision.c libop/event/precision.h \
	libop/event/probe.c libop/event/probe.h \
	libop/event/processor.c libop/event/processor.h \
	libop/event/refusal.c libop/event/refusal.h \
	libop/event/spec.c libop/event/spec.h \
	libop/event/syntax.c libop/event/syntax.h \
	libop/event/tables.c libop/event/tables.h \
	libop/event/terms.c libop/event/terms.h \
	libop/event/trial.c libop/event/trial.h \
	libop/event/variant.c libop/event/variant.h \
	libop/files.c libop/files.h \
	libop/host.c libop/host.h \
	libop/mapping.c libop/mapping.h \
	libop/note.c libop/note.h libop/note_codes.h \
	libop/pairs.c libop/pairs.h \
	libop/patterns.c libop/patterns.h \
	libop/pprof_fields.h \
	libop/privilege/access.c libop/privilege/access.h \
	libop/privilege/broker.c libop/privilege/broker.h \
	libop/privilege/errand.c libop/privilege/errand.h \
	libop/privilege/failures.c libop/privilege/failures.h \
	libop/privilege/filter.c libop/privilege/filter.h \
	libop/privilege/locked.c libop/privilege/locked.h \
	libop/privilege/parser.c libop/privilege/parser.h \
	libop/privilege/threads.c libop/privilege/threads.h \
	libop/privilege/writing.c libop/privilege/writing.h \
	libop/progress.c libop/progress.h \
	libop/reach.c libop/reach.h \
	libop/relay.c libop/relay.h \
	libop/replace.c libop/replace.h \
	libop/rights.c libop/rights.h \
	libop/secrets.c libop/secrets.h \
	libop/sort.c libop/sort.h \
	libop/store/account.c libop/store/account.h \
	libop/store/account_notes.c libop/store/account_notes.h \
	libop/store/block.c libop/store/block.h \
	libop/store/decoder.c libop/store/decoder.h \
	libop/store/definitions.c libop/store/definitions.h \
	libop/store/fields.c libop/store/fields.h \
	libop/store/kept.c libop/store/kept.h \
	libop/store/kinds/accesses.c libop/store/kinds/accesses.h \
	libop/store/kinds/amounts.c libop/store/kinds/amounts.h \
	libop/store/kinds/heap.c libop/store/kinds/heap.h \
	libop/store/kinds/kinds.c libop/store/kinds/kinds.h \
	libop/store/kinds/trace.c libop/store/kinds/trace.h \
	libop/store/kinds/wall.c libop/store/kinds/wall.h libop/store/kinds/wall_markers.h \
	libop/store/kinds/kind.h \
	libop/store/known_hashes.c libop/store/known_hashes.h \
	libop/store/merge.c libop/store/merge.h \
	libop/store/origin.c libop/store/origin.h \
	libop/store/privacy.c libop/store/privacy.h \
	libop/store/processes.c libop/store/processes.h \
	libop/store/names_file.c libop/store/names_file.h \
	libop/store/reader.c libop/store/reader.h \
	libop/store/retention.c libop/store/retention.h \
	libop/store/schema.h \
	libop/store/stretch.c libop/store/stretch.h \
	libop/store/session.c libop/store/session.h \
	libop/store/store.c libop/store/store.h \
	libop/store/tables.c libop/store/tables.h \
	libop/store/visitor.h \
	libop/store/writer.c libop/store/writer.h \
	libop/text.c libop/text.h \
	libop/witness.c libop/witness.h \
	libop/xml.c libop/xml.h

EVENT_TABLES = events/aliases.events events/armv8.events events/portable.events \
	events/processors.events events/revised.events
eventsdir = $(pkgdatadir)/events
dist_events_DATA = $(EVENT_TABLES)
CLEANFILES += event_tables.c
nodist_libop_libop_a_SOURCES = event_tables.c
event_tables.c: $(EVENT_TABLES)
	$(AM_V_GEN)$(EMBED)
