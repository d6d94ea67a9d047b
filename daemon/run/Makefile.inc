daemon_libopd_a_SOURCES += \
	daemon/run/child.c daemon/run/child.h \
	daemon/run/counting.c daemon/run/counting.h \
	daemon/run/ledger.c daemon/run/ledger.h \
	daemon/run/metrics.c daemon/run/metrics.h \
	daemon/run/plan.c daemon/run/plan.h \
	daemon/run/preload.c daemon/run/preload.h \
	daemon/run/ratios.c daemon/run/ratios.h \
	daemon/run/recorder.c daemon/run/recorder.h \
	daemon/run/runs.c daemon/run/runs.h \
	daemon/run/server.c daemon/run/server.h \
	daemon/run/service.c daemon/run/service.h \
	daemon/run/supervisor.c daemon/run/supervisor.h \
	daemon/run/upkeep.c daemon/run/upkeep.h \
	daemon/run/user.c daemon/run/user.h
