EXTRA_PROGRAMS += bench/replay bench/unwind
CLEANFILES += $(EXTRA_PROGRAMS)
bench_replay_SOURCES = bench/replay.c
bench_replay_LDADD = $(LIBOPD) $(LIBOP)
bench_unwind_SOURCES = bench/unwind.c
bench_unwind_LDADD = $(LIBOPD) $(LIBOP)
EXTRA_DIST += $(wildcard $(srcdir)/bench/*.py $(srcdir)/bench/*.c $(srcdir)/bench/*.cc)
