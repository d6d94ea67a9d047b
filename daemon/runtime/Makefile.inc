include_HEADERS = daemon/runtime/opsight.h

runtimedir = $(exec_prefix)/lib/opsight
runtime_DATA = libopsight-marks.so libopsight-heap.so libopsight-trace.so
CLEANFILES += $(runtime_DATA)

RUNTIME_SHARED = daemon/runtime/link.c daemon/runtime/marks.c \
	daemon/runtime/channel.h daemon/runtime/link.h
RUNTIME_ENTRY_POINTS = daemon/runtime/heap.c \
	daemon/runtime/functions.c daemon/runtime/functions.h \
	daemon/runtime/hooks.c daemon/runtime/hooks.h daemon/runtime/mapping_tag.h \
	daemon/runtime/objects.c daemon/runtime/objects.h \
	daemon/runtime/thunks.c daemon/runtime/thunks.h
RUNTIME_HEAP = $(RUNTIME_ENTRY_POINTS) \
	daemon/runtime/blocks.c daemon/runtime/sampler.c daemon/runtime/snapshot.c \
	daemon/runtime/blocks.h daemon/runtime/sampler.h daemon/runtime/snapshot.h
RUNTIME_TRACE = daemon/runtime/jumps.c daemon/runtime/trace.c daemon/runtime/unload.c \
	daemon/runtime/trace.h
EXTRA_DIST += $(RUNTIME_SHARED) $(RUNTIME_HEAP) $(RUNTIME_TRACE) daemon/runtime/LICENSE

# These go into other people's programs, so they link libc alone, and never a sanitizer.
LINK_RUNTIME = $(AM_V_CCLD)$(CC) -I$(top_srcdir) -D_GNU_SOURCE -std=gnu17 $(WARNINGS) $(CPPFLAGS) \
	$(filter-out -fsanitize% -fno-sanitize%,$(CFLAGS) $(LDFLAGS)) -U_FORTIFY_SOURCE \
	-fPIC -fvisibility=hidden -shared -Wl,-z,defs,-z,now -o $@ $(filter %.c,$^)

libopsight-marks.so: $(RUNTIME_SHARED) daemon/runtime/opsight.h
	$(LINK_RUNTIME)
libopsight-heap.so: $(RUNTIME_SHARED) $(RUNTIME_HEAP) daemon/runtime/opsight.h
	$(LINK_RUNTIME)
libopsight-trace.so: $(RUNTIME_SHARED) $(RUNTIME_TRACE) daemon/runtime/opsight.h
	$(LINK_RUNTIME)

include daemon/runtime/opagent/Makefile.inc
