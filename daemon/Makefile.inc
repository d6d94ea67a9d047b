noinst_LIBRARIES += daemon/libopd.a
LIBOPD = daemon/libopd.a

daemon_libopd_a_SOURCES = \
	daemon/child.c daemon/child.h \
	daemon/collector.c daemon/collector.h \
	daemon/counters.c daemon/counters.h \
	daemon/import/arcs.c daemon/import/arcs.h \
	daemon/import/folded.c \
	daemon/import/import.c daemon/import/import.h \
	daemon/import/job.c daemon/import/job.h \
	daemon/import/oprofile.c \
	daemon/import/oprofile_file.c daemon/import/oprofile_file.h \
	daemon/import/perf.c \
	daemon/import/perf_events.c daemon/import/perf_events.h \
	daemon/import/perf_file.c daemon/import/perf_file.h \
	daemon/import/perf_kernel.c daemon/import/perf_kernel.h \
	daemon/import/perf_origin.c daemon/import/perf_origin.h \
	daemon/import/perf_records.c daemon/import/perf_records.h \
	daemon/import/perf_stream.c daemon/import/perf_stream.h \
	daemon/import/perf_survey.c daemon/import/perf_survey.h \
	daemon/import/tally.c daemon/import/tally.h \
	daemon/keeper.c daemon/keeper.h \
	daemon/locator.c daemon/locator.h \
	daemon/measure/books.c daemon/measure/books.h \
	daemon/measure/calls.c daemon/measure/calls.h \
	daemon/measure/heap.c daemon/measure/heap.h \
	daemon/measure/marks.c daemon/measure/marks.h \
	daemon/measure/wait_stack.c daemon/measure/wait_stack.h \
	daemon/measure/wall.c daemon/measure/wall.h \
	daemon/order.c daemon/order.h \
	daemon/plan.c daemon/plan.h \
	daemon/preload.c daemon/preload.h \
	daemon/record.c daemon/record.h \
	daemon/recorder.c daemon/recorder.h \
	daemon/series.c daemon/series.h \
	daemon/service.c daemon/service.h \
	daemon/source/blocked.c daemon/source/blocked.h \
	daemon/source/channel.c daemon/source/channel.h \
	daemon/source/drain.c daemon/source/drain.h \
	daemon/source/perf_attr.c daemon/source/perf_attr.h \
	daemon/source/perf_decode.c daemon/source/perf_decode.h \
	daemon/source/perf_rings.c daemon/source/perf_rings.h \
	daemon/source/perf_source.c daemon/source/perf_source.h \
	daemon/source/ring.c daemon/source/ring.h \
	daemon/source/slot.c daemon/source/slot.h \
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
	daemon/tasks/v8_places.c daemon/tasks/v8_places.h \
	daemon/unwind/aarch64.c \
	daemon/unwind/arch.h \
	daemon/unwind/machine.c daemon/unwind/machine.h \
	daemon/unwind/rule.h \
	daemon/unwind/rules.c daemon/unwind/rules.h \
	daemon/unwind/walker.c daemon/unwind/walker.h \
	daemon/unwind/x86_64.c

RECORDER_LIBS = $(LIBCLI) $(LIBOPD) $(LIBOP)

RECORDER_SHARED = daemon/cmd/shared.c daemon/cmd/shared.h

bin_PROGRAMS += ocount opcontrol operf ophelp opimport oprofiled
ocount_SOURCES = daemon/cmd/ocount.c
ocount_LDADD = $(RECORDER_LIBS)
opcontrol_SOURCES = daemon/cmd/opcontrol.c $(RECORDER_SHARED)
opcontrol_LDADD = $(RECORDER_LIBS)
operf_SOURCES = daemon/cmd/operf.c $(RECORDER_SHARED)
operf_LDADD = $(RECORDER_LIBS)
ophelp_SOURCES = daemon/cmd/ophelp.c
ophelp_LDADD = $(RECORDER_LIBS)
opimport_SOURCES = daemon/cmd/opimport.c $(RECORDER_SHARED)
opimport_LDADD = $(RECORDER_LIBS)
oprofiled_SOURCES = daemon/cmd/oprofiled.c $(RECORDER_SHARED)
oprofiled_LDADD = $(RECORDER_LIBS)
