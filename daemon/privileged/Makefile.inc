daemon_libopd_a_SOURCES += \
	daemon/privileged/errands.c daemon/privileged/errands.h \
	daemon/privileged/metrics_file.c daemon/privileged/metrics_file.h \
	daemon/privileged/sources.c daemon/privileged/sources.h
