daemon_libopd_a_SOURCES += \
	daemon/language/cpython/capture.h \
	daemon/source/arguments.c daemon/source/arguments.h \
	daemon/source/blocked.c daemon/source/blocked.h \
	daemon/source/source.h \
	daemon/source/sources.c daemon/source/sources.h \
	daemon/source/channel/bell.c daemon/source/channel/bell.h \
	daemon/source/channel/channel.c daemon/source/channel/channel.h \
	daemon/source/channel/held.c daemon/source/channel/held.h \
	daemon/source/channel/slot.c daemon/source/channel/slot.h \
	daemon/source/perf/attr.c daemon/source/perf/attr.h \
	daemon/source/perf/counters.c daemon/source/perf/counters.h \
	daemon/source/perf/decode.c daemon/source/perf/decode.h \
	daemon/source/perf/drain.c daemon/source/perf/drain.h \
	daemon/source/perf/elapsed.c daemon/source/perf/elapsed.h \
	daemon/source/perf/speeds.c daemon/source/perf/speeds.h \
	daemon/source/perf/totals.c daemon/source/perf/totals.h \
	daemon/source/perf/usage.c daemon/source/perf/usage.h \
	daemon/source/perf/family.c daemon/source/perf/family.h \
	daemon/source/perf/hotplug.c daemon/source/perf/hotplug.h \
	daemon/source/perf/prompt.c daemon/source/perf/prompt.h \
	daemon/source/perf/ring.c daemon/source/perf/ring.h \
	daemon/source/perf/rings.c daemon/source/perf/rings.h \
	daemon/source/perf/sizes.c daemon/source/perf/sizes.h \
	daemon/source/perf/source.c daemon/source/perf/source.h

include daemon/source/bpf/Makefile.inc
include daemon/source/scheduler/Makefile.inc
