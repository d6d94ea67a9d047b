daemon_libopd_a_SOURCES += \
	daemon/source/bpf/captures.c daemon/source/bpf/captures.h \
	daemon/source/bpf/forecast.c daemon/source/bpf/forecast.h \
	daemon/source/bpf/kernels.c daemon/source/bpf/kernels.h \
	daemon/source/bpf/load.h \
	daemon/source/bpf/pairing.c daemon/source/bpf/pairing.h \
	daemon/source/bpf/shared.h
EXTRA_DIST += daemon/source/bpf/cpython.bpf.c daemon/source/bpf/kernel.bpf.h

if WITH_BPF
daemon_libopd_a_SOURCES += daemon/source/bpf/load.c
nodist_daemon_libopd_a_SOURCES = bpf_program.c
else
daemon_libopd_a_SOURCES += daemon/source/bpf/left_out.c
endif

# The object is the same for every architecture. Its BTF comes with the debug information.
BPF_PROGRAM_FLAGS = $(BPF_TARGET_FLAGS) -I$(top_srcdir) -O2 -g -Wall $(filter -Werror,$(WARNINGS))
CLEANFILES += cpython.bpf.o bpf_program.c
cpython.bpf.o: daemon/source/bpf/cpython.bpf.c daemon/source/bpf/shared.h \
		daemon/source/bpf/kernel.bpf.h daemon/language/cpython/capture.h
	$(AM_V_GEN)$(CLANG) $(BPF_PROGRAM_FLAGS) -fdebug-compilation-dir=. -c -o $@ $<
bpf_program.c: cpython.bpf.o
	$(AM_V_GEN)$(EMBED); \
	echo "const unsigned long op_embedded_cpython_bpf_o_size = $$(wc -c <$<);" >>$@

print-bpf-flags:
	@echo -I$(abs_srcdir) $(BPF_PROGRAM_FLAGS)
