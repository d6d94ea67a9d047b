libpp_libpp_a_SOURCES += \
	libpp/output/annotate.c libpp/output/annotate.h \
	libpp/output/iterations.c libpp/output/iterations.h \
	libpp/output/waits.c libpp/output/waits.h \
	libpp/output/timeline.c libpp/output/timeline.h \
	libpp/output/views.c libpp/output/views.h \
	libpp/output/diff/diff.h \
	libpp/output/diff/json.c \
	libpp/output/diff/prose.c libpp/output/diff/prose.h \
	libpp/output/diff/shares.c \
	libpp/output/diff/table.c \
	libpp/output/export/archive.c libpp/output/export/archive.h \
	libpp/output/export/archive_samples.c libpp/output/export/archive_samples.h \
	libpp/output/export/callgrind.c libpp/output/export/callgrind.h \
	libpp/output/export/export.c libpp/output/export/export.h \
	libpp/output/export/folded.c libpp/output/export/folded.h \
	libpp/output/export/formats.c libpp/output/export/formats.h \
	libpp/output/export/gmon.c libpp/output/export/gmon.h \
	libpp/output/export/gprof.c libpp/output/export/gprof.h \
	libpp/output/export/holdings.c libpp/output/export/holdings.h \
	libpp/output/export/increment.c libpp/output/export/increment.h \
	libpp/output/export/llvm_sample.c libpp/output/export/llvm_sample.h \
	libpp/output/export/needed_files.c libpp/output/export/needed_files.h \
	libpp/output/export/pprof.c libpp/output/export/pprof.h \
	libpp/output/export/speedscope.c libpp/output/export/speedscope.h \
	libpp/output/export/svg.c libpp/output/export/svg.h \
	libpp/output/html/code.c libpp/output/html/code.h \
	libpp/output/html/diff.c \
	libpp/output/html/html.h \
	libpp/output/html/lanes.c libpp/output/html/lanes.h \
	libpp/output/html/page.c libpp/output/html/page.h \
	libpp/output/html/profile.c \
	libpp/output/json/json.c libpp/output/json/json.h \
	libpp/output/json/report.c libpp/output/json/report.h \
	libpp/output/text/annotation.c libpp/output/text/annotation.h \
	libpp/output/text/annotation_state.h \
	libpp/output/text/arrows.c libpp/output/text/arrows.h \
	libpp/output/text/commands.c libpp/output/text/commands.h \
	libpp/output/text/groups.c libpp/output/text/groups.h \
	libpp/output/text/processes.c libpp/output/text/processes.h \
	libpp/output/text/margin.c libpp/output/text/margin.h \
	libpp/output/text/quality.c libpp/output/text/quality.h \
	libpp/output/text/sessions.c libpp/output/text/sessions.h \
	libpp/output/text/summary.c libpp/output/text/summary.h \
	libpp/output/text/symbols.c libpp/output/text/symbols.h \
	libpp/output/text/text.c libpp/output/text/text.h \
	libpp/output/text/tree.c libpp/output/text/tree.h \
	libpp/output/xml/head.c libpp/output/xml/head.h \
	libpp/output/xml/xml.c libpp/output/xml/xml.h

# The HTML page's modules become one script, so each comes after those that it imports.
PAGE_MODULES = $(addprefix libpp/output/html/page/,data.js dom.js format.js calls.js table.js \
	flame.js timeline.js lanes.js tasks.js code.js quality.js chrome.js profile.js diff.js main.js)
PAGE_FILES = libpp/output/html/page/page.html libpp/output/html/page/page.css
EXTRA_DIST += $(PAGE_MODULES) $(PAGE_FILES)
CLEANFILES += page.js page_files.c
nodist_libpp_libpp_a_SOURCES = page_files.c
page.js: $(PAGE_MODULES)
	$(AM_V_GEN)sed -e '/^import .*;$$/d' -e 's/^export //' $^ >$@
page_files.c: $(PAGE_FILES) page.js
	$(AM_V_GEN)$(EMBED)

EXTRA_DIST += libpp/output/export/svg.js
CLEANFILES += svg_script.c
nodist_libpp_libpp_a_SOURCES += svg_script.c
svg_script.c: libpp/output/export/svg.js
	$(AM_V_GEN)$(EMBED)
