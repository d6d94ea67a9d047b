libpp_libpp_a_SOURCES += \
	libpp/diff/analysis.c libpp/diff/analysis.h \
	libpp/diff/callers.c libpp/diff/callers.h \
	libpp/diff/comparable.c libpp/diff/comparable.h \
	libpp/diff/comparison.c libpp/diff/comparison.h \
	libpp/diff/decision.c libpp/diff/decision.h \
	libpp/diff/diff_lines.c libpp/diff/diff_lines.h \
	libpp/diff/diff_symbol.c libpp/diff/diff_symbol.h \
	libpp/diff/gate.c libpp/diff/gate.h \
	libpp/diff/machine.c libpp/diff/machine.h \
	libpp/diff/matched_focus.c libpp/diff/matched_focus.h \
	libpp/diff/moves.c libpp/diff/moves.h \
	libpp/diff/moments.c libpp/diff/moments.h \
	libpp/diff/rates.c libpp/diff/rates.h \
	libpp/diff/statistics.c libpp/diff/statistics.h \
	libpp/diff/totals.c libpp/diff/totals.h \
	libpp/diff/match/builds.c libpp/diff/match/builds.h \
	libpp/diff/match/candidate.h \
	libpp/diff/match/files.c libpp/diff/match/files.h \
	libpp/diff/match/folded.c libpp/diff/match/folded.h \
	libpp/diff/match/identify.c libpp/diff/match/identify.h \
	libpp/diff/match/image_matching.c libpp/diff/match/image_matching.h \
	libpp/diff/match/matching.c libpp/diff/match/matching.h \
	libpp/diff/match/pairing.c libpp/diff/match/pairing.h \
	libpp/diff/match/row_names.c libpp/diff/match/row_names.h \
	libpp/diff/match/rules.c libpp/diff/match/rules.h \
	libpp/diff/match/side.h
