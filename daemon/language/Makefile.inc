daemon_libopd_a_SOURCES += \
	daemon/language/ahead.c daemon/language/ahead.h \
	daemon/language/hotspot/blobs.c daemon/language/hotspot/blobs.h \
	daemon/language/hotspot/bytecodes.c daemon/language/hotspot/bytecodes.h \
	daemon/language/hotspot/frames.c daemon/language/hotspot/frames.h \
	daemon/language/hotspot/frees.c daemon/language/hotspot/frees.h \
	daemon/language/hotspot/history.c daemon/language/hotspot/history.h \
	daemon/language/hotspot/hotspot.c daemon/language/hotspot/hotspot.h \
	daemon/language/hotspot/jvm.h \
	daemon/language/hotspot/layout.c daemon/language/hotspot/layout.h \
	daemon/language/hotspot/methods.c daemon/language/hotspot/methods.h \
	daemon/language/hotspot/paths.c daemon/language/hotspot/paths.h \
	daemon/language/hotspot/scopes.c daemon/language/hotspot/scopes.h \
	daemon/language/hotspot/sites.c daemon/language/hotspot/sites.h \
	daemon/language/language.h \
	daemon/language/languages.c daemon/language/languages.h \
	daemon/language/machine.c daemon/language/machine.h \
	daemon/language/memory.c daemon/language/memory.h \
	daemon/language/pages.c daemon/language/pages.h \
	daemon/language/remote.c daemon/language/remote.h \
	daemon/language/scout.c daemon/language/scout.h \
	daemon/language/script_files.c daemon/language/script_files.h \
	daemon/language/scripts.c daemon/language/scripts.h \
	daemon/language/table.c daemon/language/table.h
