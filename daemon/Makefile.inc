noinst_LIBRARIES += daemon/libopd.a
LIBOPD = daemon/libopd.a

daemon_libopd_a_SOURCES = \
	daemon/child.c daemon/child.h \
	daemon/collector.c daemon/collector.h \
	daemon/counters.c daemon/counters.h \
	daemon/keeper.c daemon/keeper.h \
	daemon/locator.c daemon/locator.h \
	daemon/order.c daemon/order.h \
	daemon/plan.c daemon/plan.h \
	daemon/record.c daemon/record.h \
	daemon/recorder.c daemon/recorder.h \
	daemon/series.c daemon/series.h \
	daemon/service.c daemon/service.h \
	daemon/source/drain.c daemon/source/drain.h \
	daemon/source/perf_attr.c daemon/source/perf_attr.h \
	daemon/source/perf_decode.c daemon/source/perf_decode.h \
	daemon/source/perf_rings.c daemon/source/perf_rings.h \
	daemon/source/perf_source.c daemon/source/perf_source.h \
	daemon/source/ring.c daemon/source/ring.h \
	daemon/tasks/cgroups.c daemon/tasks/cgroups.h \
	daemon/tasks/files.c daemon/tasks/files.h \
	daemon/tasks/image.c daemon/tasks/image.h \
	daemon/tasks/jit.c daemon/tasks/jit.h \
	daemon/tasks/jit_files.c daemon/tasks/jit_files.h \
	daemon/tasks/kallsyms.c daemon/tasks/kallsyms.h \
	daemon/tasks/kernel.c daemon/tasks/kernel.h \
	daemon/tasks/procfs.c daemon/tasks/procfs.h \
	daemon/tasks/space.c daemon/tasks/space.h \
	daemon/tasks/tasks.c daemon/tasks/tasks.h \
	daemon/unwind/aarch64.c \
	daemon/unwind/arch.h \
	daemon/unwind/machine.c daemon/unwind/machine.h \
	daemon/unwind/rule.h \
	daemon/unwind/rules.c daemon/unwind/rules.h \
	daemon/unwind/walker.c daemon/unwind/walker.h \
	daemon/unwind/x86_64.c

RECORDER_LIBS = $(LIBCLI) $(LIBOPD) $(LIBOP)

RECORDER_SHARED = daemon/cmd/shared.c daemon/cmd/shared.h

bin_PROGRAMS += ocount opcontrol operf ophelp oprofiled
ocount_SOURCES = daemon/cmd/ocount.c
ocount_LDADD = $(RECORDER_LIBS)
opcontrol_SOURCES = daemon/cmd/opcontrol.c $(RECORDER_SHARED)
opcontrol_LDADD = $(RECORDER_LIBS)
operf_SOURCES = daemon/cmd/operf.c $(RECORDER_SHARED)
operf_LDADD = $(RECORDER_LIBS)
ophelp_SOURCES = daemon/cmd/ophelp.c
ophelp_LDADD = $(RECORDER_LIBS)
oprofiled_SOURCES = daemon/cmd/oprofiled.c $(RECORDER_SHARED)
oprofiled_LDADD = $(RECORDER_LIBS)
