# OProfile's agents, in OProfile's folder. Links in libdir put them where the loader looks.
agentdir = $(libdir)/oprofile
agent_DATA = libopagent.so.1
include_HEADERS += daemon/runtime/opagent.h
if WITH_JVMTI
agent_DATA += libjvmti_oprofile.so
endif
CLEANFILES += libopagent.so.1 libjvmti_oprofile.so

OPAGENT = daemon/runtime/opagent/dump.c daemon/runtime/opagent/opagent.c \
	daemon/runtime/opagent/dump.h daemon/runtime/opagent/opagent.map
EXTRA_DIST += $(OPAGENT) daemon/runtime/jvmti/agent.c

libopagent.so.1: $(OPAGENT) daemon/runtime/opagent.h
	$(LINK_RUNTIME) -fvisibility=default \
		-Wl,-soname,$@,-z,nodelete,--version-script=$(filter %.map,$^)
libjvmti_oprofile.so: daemon/runtime/jvmti/agent.c libopagent.so.1
	$(LINK_RUNTIME) $(JVMTI_CFLAGS) libopagent.so.1 -Wl,-rpath,'$$ORIGIN'

install-data-hook:
	ln -sf libopagent.so.1 "$(DESTDIR)$(agentdir)/libopagent.so"
	for name in $(agent_DATA) libopagent.so; do \
		ln -sf oprofile/$$name "$(DESTDIR)$(libdir)/$$name" || exit; done
uninstall-agent-links:
	rm -f "$(DESTDIR)$(agentdir)/libopagent.so"
	for name in $(agent_DATA) libopagent.so; do rm -f "$(DESTDIR)$(libdir)/$$name"; done
