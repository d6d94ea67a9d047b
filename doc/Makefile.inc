dist_man_MANS += \
	doc/man/ocount.1 \
	doc/man/opannotate.1 \
	doc/man/oparchive.1 \
	doc/man/opcontrol.1 \
	doc/man/opdiff.1 \
	doc/man/operf.1 \
	doc/man/opexport.1 \
	doc/man/opgprof.1 \
	doc/man/ophelp.1 \
	doc/man/opimport.1 \
	doc/man/opreport.1 \
	doc/man/oprofiled.1 \
	doc/man/opsight.3

dist_doc_DATA = \
	NEWS \
	doc/accuracy.md \
	doc/architecture.md \
	doc/bpf.md \
	doc/counters.md \
	doc/daemon.md \
	doc/development.md \
	doc/diff.md \
	doc/events.md \
	doc/export.md \
	doc/format.md \
	doc/glossary.md \
	doc/guide.md \
	doc/heap.md \
	doc/html.md \
	doc/html.png \
	doc/import.md \
	doc/jit.md \
	doc/json.md \
	doc/kernels.md \
	doc/languages.md \
	doc/limits.md \
	doc/mappings.md \
	doc/measures.md \
	doc/migrating.md \
	doc/names.md \
	doc/optop.md \
	doc/performance.md \
	doc/privacy.md \
	doc/privileges.md \
	doc/services.md \
	doc/stacks.md \
	doc/waits.md
