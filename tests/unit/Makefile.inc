check_PROGRAMS += tests/unit-tests
tests_unit_tests_SOURCES = \
	tests/unit/daemon/captures.c \
	tests/unit/daemon/collector.c \
	tests/unit/daemon/cpython.c \
	tests/unit/daemon/critical.c \
	tests/unit/daemon/decode.c \
	tests/unit/daemon/derive.c \
	tests/unit/daemon/jit.c \
	tests/unit/daemon/jvm_bytecodes.c \
	tests/unit/daemon/jvm_history.c \
	tests/unit/daemon/kernel.c \
	tests/unit/daemon/kinds.c \
	tests/unit/daemon/waits.c \
	tests/unit/daemon/levels.c \
	tests/unit/daemon/processes.c \
	tests/unit/daemon/ring.c \
	tests/unit/daemon/rules.c \
	tests/unit/daemon/scripts.c \
	tests/unit/daemon/services.c \
	tests/unit/daemon/sizes.c \
	tests/unit/daemon/sources.c \
	tests/unit/daemon/speeds.c \
	tests/unit/libop/account.c \
	tests/unit/libop/privilege.c \
	tests/unit/libop/retention.c \
	tests/unit/libop/secrets.c \
	tests/unit/libop/slices.c \
	tests/unit/libop/specs.c \
	tests/unit/libop/store.c \
	tests/unit/libop/tables.c \
	tests/unit/libop/text.c \
	tests/unit/libpp/archive.c \
	tests/unit/libpp/cursor.c \
	tests/unit/libpp/decision.c \
	tests/unit/libpp/live.c \
	tests/unit/libpp/names.c \
	tests/unit/libpp/pairing.c \
	tests/unit/libpp/statistics.c \
	tests/unit/fixture.c tests/unit/fixture.h \
	tests/unit/main.c
tests_unit_tests_LDADD = $(LIBOPD) $(LIBPP) $(LIBOP)
