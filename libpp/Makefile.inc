noinst_LIBRARIES += libpp/libpp.a
LIBPP = libpp/libpp.a $(BFD_LIBS) $(LZMA_LIBS) $(JSON_LIBS)

# The HTML page's modules become one script, so each comes after those that it imports.
PAGE_MODULES = $(addprefix libpp/output/page/,data.js dom.js format.js calls.js table.js \
	flame.js timeline.js tasks.js code.js quality.js chrome.js profile.js diff.js main.js)
PAGE_FILES = libpp/output/page/page.html libpp/output/page/page.css
EXTRA_DIST += $(PAGE_MODULES) $(PAGE_FILES)
CLEANFILES += page.js page_files.c
nodist_libpp_libpp_a_SOURCES = page_files.c
page.js: $(PAGE_MODULES)
	$(AM_V_GEN)sed -e '/^import .*;$$/d' -e 's/^export //' $^ >$@
page_files.c: $(PAGE_FILES) page.js
	$(AM_V_GEN)$(EMBED)

EXTRA_DIST += libpp/output/svg.js
CLEANFILES += svg_script.c
nodist_libpp_libpp_a_SOURCES += svg_script.c
svg_script.c: libpp/output/svg.js
	$(AM_V_GEN)$(EMBED)

libpp_libpp_a_SOURCES = \
	libpp/image/debuginfod.c libpp/image/debuginfod.h \
	libpp/image/demangle.c libpp/image/demangle.h \
	libpp/image/disassemble.c libpp/image/disassemble.h \
	libpp/image/frame_ranges.c \
	libpp/image/go_symbols.c \
	libpp/image/image.c libpp/image/image.h \
	libpp/image/late_symbols.c libpp/image/late_symbols.h \
	libpp/image/line_table.c libpp/image/line_table.h \
	libpp/image/locate.c libpp/image/locate.h \
	libpp/image/plt.c \
	libpp/image/shorten.c \
	libpp/image/source_file.c libpp/image/source_file.h \
	libpp/image/scoped_name.c libpp/image/scoped_name.h \
	libpp/image/sources.c libpp/image/sources.h \
	libpp/image/symtab.c libpp/image/symtab.h \
	libpp/output/annotation.c libpp/output/annotation.h \
	libpp/output/archive.c libpp/output/archive.h \
	libpp/output/arrows.c libpp/output/arrows.h \
	libpp/output/callgrind.c libpp/output/callgrind.h \
	libpp/output/diff.h \
	libpp/output/diff_json.c \
	libpp/output/diff_shares.c \
	libpp/output/diff_table.c \
	libpp/output/export.c libpp/output/export.h \
	libpp/output/folded.c libpp/output/folded.h \
	libpp/output/frames.c libpp/output/frames.h \
	libpp/output/gmon.c libpp/output/gmon.h \
	libpp/output/html.h \
	libpp/output/html_code.c libpp/output/html_code.h \
	libpp/output/html_diff.c \
	libpp/output/html_page.c libpp/output/html_page.h \
	libpp/output/html_profile.c \
	libpp/output/json.c libpp/output/json.h \
	libpp/output/json_report.c libpp/output/json_report.h \
	libpp/output/llvm_sample.c libpp/output/llvm_sample.h \
	libpp/output/margin.c libpp/output/margin.h \
	libpp/output/pprof.c libpp/output/pprof.h \
	libpp/output/push.c libpp/output/push.h \
	libpp/output/push_credentials.c \
	libpp/output/push_http.c libpp/output/push_http.h \
	libpp/output/push_news.c libpp/output/push_news.h \
	libpp/output/push_outbox.c libpp/output/push_outbox.h \
	libpp/output/push_request.c libpp/output/push_request.h \
	libpp/output/speedscope.c libpp/output/speedscope.h \
	libpp/output/svg.c libpp/output/svg.h \
	libpp/output/text.c libpp/output/text.h \
	libpp/output/text_groups.c libpp/output/text_groups.h \
	libpp/output/text_quality.c libpp/output/text_quality.h \
	libpp/output/text_sessions.c libpp/output/text_sessions.h \
	libpp/output/text_summary.c libpp/output/text_summary.h \
	libpp/output/text_symbols.c libpp/output/text_symbols.h \
	libpp/output/text_tree.c libpp/output/text_tree.h \
	libpp/output/xml.c libpp/output/xml.h \
	libpp/output/xml_head.c libpp/output/xml_head.h \
	libpp/profile/allocators.c \
	libpp/profile/calls.c libpp/profile/calls.h \
	libpp/profile/classes.c \
	libpp/profile/comparison.c libpp/profile/comparison.h \
	libpp/profile/cost.c libpp/profile/cost.h \
	libpp/profile/diff_lines.c libpp/profile/diff_lines.h \
	libpp/profile/diff_symbol.c libpp/profile/diff_symbol.h \
	libpp/profile/findings.c libpp/profile/findings.h \
	libpp/profile/focus.c libpp/profile/focus.h \
	libpp/profile/function_patterns.c libpp/profile/function_patterns.h \
	libpp/profile/follower.c libpp/profile/follower.h \
	libpp/profile/frames.c libpp/profile/frames.h \
	libpp/profile/groups.c libpp/profile/groups.h \
	libpp/profile/listing.c libpp/profile/listing.h \
	libpp/profile/live.c libpp/profile/live.h \
	libpp/profile/load.c libpp/profile/load.h \
	libpp/profile/matching.c libpp/profile/matching.h \
	libpp/profile/measure.c libpp/profile/measure.h \
	libpp/profile/namesakes.c libpp/profile/namesakes.h \
	libpp/profile/profile.c libpp/profile/profile.h \
	libpp/profile/refusals.c \
	libpp/profile/runtimes.c \
	libpp/profile/selection.c libpp/profile/selection.h \
	libpp/profile/sessions.c libpp/profile/sessions.h \
	libpp/profile/spec.c libpp/profile/spec.h \
	libpp/profile/statistics.c libpp/profile/statistics.h \
	libpp/profile/stable_names.c libpp/profile/stable_names.h \
	libpp/profile/summary.c libpp/profile/summary.h \
	libpp/profile/symbol_entry.c libpp/profile/symbol_entry.h \
	libpp/profile/tree.c libpp/profile/tree.h \
	libpp/profile/image_matching.c libpp/profile/image_matching.h \
	libpp/profile/pairing.c libpp/profile/pairing.h \
	libpp/profile/siblings.c libpp/profile/siblings.h \
	libpp/profile/twins.c libpp/profile/twins.h \
	libpp/profile/window.c libpp/profile/window.h
