EXTRA_PROGRAMS += bench/unwind
CLEANFILES += $(EXTRA_PROGRAMS)
bench_unwind_SOURCES = bench/unwind.c
bench_unwind_LDADD = $(LIBOPD) $(LIBOP)
EXTRA_DIST += $(wildcard $(srcdir)/bench/*.py $(srcdir)/bench/*.c)
