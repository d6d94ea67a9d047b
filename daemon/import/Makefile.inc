daemon_libopd_a_SOURCES += \
	daemon/import/formats.c daemon/import/formats.h \
	daemon/import/import.c daemon/import/import.h \
	daemon/import/job.c daemon/import/job.h \
	daemon/import/options.h \
	daemon/import/tally.c daemon/import/tally.h \
	daemon/import/unpack.c daemon/import/unpack.h \
	daemon/import/memprof/memprof.c \
	daemon/import/memprof/raw.c daemon/import/memprof/raw.h \
	daemon/import/memprof/search.c daemon/import/memprof/search.h \
	daemon/import/named/counts.c daemon/import/named/counts.h \
	daemon/import/named/folded.c \
	daemon/import/named/lines.c daemon/import/named/lines.h \
	daemon/import/named/pprof.c \
	daemon/import/named/pprof_file.c daemon/import/named/pprof_file.h \
	daemon/import/named/pprof_types.c daemon/import/named/pprof_types.h \
	daemon/import/named/script.c \
	daemon/import/named/script_line.c daemon/import/named/script_line.h \
	daemon/import/named/sums.c daemon/import/named/sums.h \
	daemon/import/oprofile/arcs.c daemon/import/oprofile/arcs.h \
	daemon/import/oprofile/file.c daemon/import/oprofile/file.h \
	daemon/import/oprofile/oprofile.c \
	daemon/import/perf/events.c daemon/import/perf/events.h \
	daemon/import/perf/file.c daemon/import/perf/file.h \
	daemon/import/perf/kernel.c daemon/import/perf/kernel.h \
	daemon/import/perf/origin.c daemon/import/perf/origin.h \
	daemon/import/perf/perf.c \
	daemon/import/perf/records.c daemon/import/perf/records.h \
	daemon/import/perf/stream.c daemon/import/perf/stream.h \
	daemon/import/perf/survey.c daemon/import/perf/survey.h \
	daemon/import/perf/tracepoints.c daemon/import/perf/tracepoints.h
