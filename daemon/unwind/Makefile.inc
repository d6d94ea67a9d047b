daemon_libopd_a_SOURCES += \
	daemon/unwind/aarch64.c \
	daemon/unwind/arch.h \
	daemon/unwind/derive/a64.c \
	daemon/unwind/derive/deriver.c daemon/unwind/derive/deriver.h \
	daemon/unwind/derive/extent.c daemon/unwind/derive/extent.h \
	daemon/unwind/derive/instruction.h \
	daemon/unwind/derive/paths.c daemon/unwind/derive/paths.h \
	daemon/unwind/derive/reader.c daemon/unwind/derive/reader.h \
	daemon/unwind/derive/state.c daemon/unwind/derive/state.h \
	daemon/unwind/derive/x86.c \
	daemon/unwind/derived_steps.c daemon/unwind/derived_steps.h \
	daemon/unwind/debug_frames.c daemon/unwind/debug_frames.h \
	daemon/unwind/ending.c daemon/unwind/ending.h \
	daemon/unwind/frame_entries.c daemon/unwind/frame_entries.h \
	daemon/unwind/generated_steps.c daemon/unwind/generated_steps.h \
	daemon/unwind/go.c daemon/unwind/go.h \
	daemon/unwind/i386.c \
	daemon/unwind/machine.c daemon/unwind/machine.h \
	daemon/unwind/rule.h \
	daemon/unwind/rule_budget.c daemon/unwind/rule_budget.h \
	daemon/unwind/rule_pool.c daemon/unwind/rule_pool.h \
	daemon/unwind/rules.c daemon/unwind/rules.h \
	daemon/unwind/start_code.c daemon/unwind/start_code.h \
	daemon/unwind/steps.c daemon/unwind/steps.h \
	daemon/unwind/walk.h \
	daemon/unwind/walker.c daemon/unwind/walker.h \
	daemon/unwind/x86_64.c
