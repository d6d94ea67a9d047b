daemon_libopd_a_SOURCES += \
	daemon/language/language.h \
	daemon/language/languages.c daemon/language/languages.h \
	daemon/language/remote.c daemon/language/remote.h \
	daemon/language/script_files.c daemon/language/script_files.h \
	daemon/language/scripts.c daemon/language/scripts.h
