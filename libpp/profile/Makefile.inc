libpp_libpp_a_SOURCES += \
	libpp/profile/ambiguous_names.c libpp/profile/ambiguous_names.h \
	libpp/profile/attribution.c libpp/profile/attribution.h \
	libpp/profile/calls.c libpp/profile/calls.h \
	libpp/profile/classes.c libpp/profile/classes.h \
	libpp/profile/cost.c libpp/profile/cost.h \
	libpp/profile/empty_selection.c libpp/profile/empty_selection.h \
	libpp/profile/focus.c libpp/profile/focus.h \
	libpp/profile/folded_names.c libpp/profile/folded_names.h \
	libpp/profile/function.h \
	libpp/profile/function_patterns.c libpp/profile/function_patterns.h \
	libpp/profile/identity.h \
	libpp/profile/load.c libpp/profile/load.h \
	libpp/profile/loader.c libpp/profile/loader.h \
	libpp/profile/notes.c libpp/profile/notes.h \
	libpp/profile/profile.c libpp/profile/profile.h \
	libpp/profile/recorded.c libpp/profile/recorded.h \
	libpp/profile/request.c libpp/profile/request.h \
	libpp/profile/rows.c libpp/profile/rows.h \
	libpp/profile/run_log.c libpp/profile/run_log.h \
	libpp/profile/scripts.c libpp/profile/scripts.h \
	libpp/profile/stable_names.c libpp/profile/stable_names.h \
	libpp/profile/wall/idle.c libpp/profile/wall/idle.h \
	libpp/profile/wall/path_notes.c libpp/profile/wall/path_notes.h \
	libpp/profile/wall/unknown_path.c libpp/profile/wall/unknown_path.h \
	libpp/profile/weights.c libpp/profile/weights.h
