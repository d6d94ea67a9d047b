daemon_libopd_a_SOURCES += \
	daemon/language/cpython/build.c daemon/language/cpython/build.h \
	daemon/language/cpython/capture.h \
	daemon/language/cpython/codes.c daemon/language/cpython/codes.h \
	daemon/language/cpython/cpython.c daemon/language/cpython/cpython.h \
	daemon/language/cpython/frames.c daemon/language/cpython/frames.h \
	daemon/language/cpython/layout.c daemon/language/cpython/layout.h \
	daemon/language/cpython/layouts.inc \
	daemon/language/cpython/lines.c daemon/language/cpython/lines.h \
	daemon/language/cpython/loops.c daemon/language/cpython/loops.h \
	daemon/language/cpython/outside.c daemon/language/cpython/outside.h \
	daemon/language/cpython/states.c daemon/language/cpython/states.h
EXTRA_DIST += daemon/language/cpython/derive_layouts.py
