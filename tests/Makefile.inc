include tests/unit/Makefile.inc

check_PROGRAMS += tests/probe
tests_probe_SOURCES = tests/probe.c
tests_probe_LDADD = $(tests_unit_tests_LDADD)

# Only "./dev fuzz" builds this, with clang.
EXTRA_PROGRAMS += tests/fuzzer
tests_fuzzer_SOURCES = \
	tests/fuzz/control.c \
	tests/fuzz/cpython.c \
	tests/fuzz/deriver.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/hotspot.c \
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
EXTRA_DIST += tests/fuzz/leaks.supp

EXTRA_DIST += setup.cfg tests/data tests/programs tests/support/glib_for_tsan.h \
	tests/support/servers.sh \
	$(wildcard $(srcdir)/tests/*.py $(srcdir)/tests/*/*.py $(srcdir)/tests/guests/*.sh)

# These need no more than the build does. "./dev test" runs all the others too.
check-local: tests/unit-tests
	tests/unit-tests
