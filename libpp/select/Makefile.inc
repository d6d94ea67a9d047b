libpp_libpp_a_SOURCES += \
	libpp/select/late_names.c libpp/select/late_names.h \
	libpp/select/levels.c libpp/select/levels.h \
	libpp/select/measure.c libpp/select/measure.h \
	libpp/select/selection.c libpp/select/selection.h \
	libpp/select/sessions.c libpp/select/sessions.h \
	libpp/select/spec.c libpp/select/spec.h \
	libpp/select/window.c libpp/select/window.h
