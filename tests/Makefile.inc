check_PROGRAMS += tests/unit-tests
tests_unit_tests_SOURCES = \
	tests/unit/account.c \
	tests/unit/collector.c \
	tests/unit/decode.c \
	tests/unit/fixture.c tests/unit/fixture.h \
	tests/unit/kernel.c \
	tests/unit/live.c \
	tests/unit/main.c \
	tests/unit/measures.c \
	tests/unit/retention.c \
	tests/unit/statistics.c \
	tests/unit/store.c \
	tests/unit/tables.c \
	tests/unit/text.c
tests_unit_tests_LDADD = $(LIBOPD) $(LIBPP) $(LIBOP)

check_PROGRAMS += tests/probe
tests_probe_SOURCES = tests/probe.c
tests_probe_LDADD = $(tests_unit_tests_LDADD)

# Only "./dev fuzz" builds this, with clang.
EXTRA_PROGRAMS += tests/fuzzer
tests_fuzzer_SOURCES = \
	tests/fuzz/control.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/images.c \
	tests/fuzz/imports.c \
	tests/fuzz/jit.c \
	tests/fuzz/main.c \
	tests/fuzz/report.c \
	tests/fuzz/runtime.c \
	tests/fuzz/samples.c \
	tests/fuzz/text.c \
	tests/fuzz/walker.c
tests_fuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
tests_fuzzer_LDADD = $(tests_unit_tests_LDADD)
EXTRA_DIST += tests/fuzz/leaks.supp tests/fuzz/run.py tests/fuzz/seeds.py

EXTRA_DIST += setup.cfg tests/data tests/glib_for_tsan.h tests/programs \
	$(wildcard $(srcdir)/tests/*.py)

# These need no more than the build does. "./dev test" runs all the others too.
check-local: tests/unit-tests
	tests/unit-tests
