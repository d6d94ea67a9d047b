daemon_libopd_a_SOURCES += \
	daemon/source/scheduler/attach.h \
	daemon/source/scheduler/calls.c daemon/source/scheduler/calls.h \
	daemon/source/scheduler/messages.c daemon/source/scheduler/messages.h \
	daemon/source/scheduler/polled_calls.c daemon/source/scheduler/polled_calls.h \
	daemon/source/scheduler/shared.h \
	daemon/source/scheduler/source.c daemon/source/scheduler/source.h
EXTRA_DIST += daemon/source/scheduler/scheduler.bpf.c

if WITH_BPF
daemon_libopd_a_SOURCES += daemon/source/scheduler/attach.c
nodist_daemon_libopd_a_SOURCES += scheduler_program.c
else
daemon_libopd_a_SOURCES += daemon/source/scheduler/left_out.c
endif

# Atomic changes of single bits need the third version of the instruction set.
CLEANFILES += scheduler.bpf.o scheduler_program.c
scheduler.bpf.o: daemon/source/scheduler/scheduler.bpf.c daemon/source/bpf/kernel.bpf.h \
		daemon/source/scheduler/shared.h
	$(AM_V_GEN)$(CLANG) $(BPF_PROGRAM_FLAGS) -mcpu=v3 -fdebug-compilation-dir=. -c -o $@ $<
scheduler_program.c: scheduler.bpf.o
	$(AM_V_GEN)$(EMBED); \
	echo "const unsigned long op_embedded_scheduler_bpf_o_size = $$(wc -c <$<);" >>$@
