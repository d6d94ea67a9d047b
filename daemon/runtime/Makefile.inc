include_HEADERS = daemon/runtime/opsight.h

runtimedir = $(exec_prefix)/lib/opsight
runtime_DATA = libopsight-marks.so libopsight-heap.so libopsight-trace.so
CLEANFILES += $(runtime_DATA)

RUNTIME_SHARED = daemon/runtime/link.c daemon/runtime/marks.c daemon/runtime/ring.c \
	daemon/runtime/channel.h daemon/runtime/link.h
RUNTIME_ENTRY_POINTS = daemon/runtime/heap.c \
	daemon/runtime/functions.c daemon/runtime/functions.h \
	daemon/runtime/hooks.c daemon/runtime/hooks.h daemon/runtime/mapping_tag.h \
	daemon/runtime/objects.c daemon/runtime/objects.h \
	daemon/runtime/thunks.c daemon/runtime/thunks.h
RUNTIME_HEAP = $(RUNTIME_ENTRY_POINTS) \
	daemon/runtime/blocks.c daemon/runtime/sampler.c daemon/runtime/snapshot.c \
	daemon/runtime/blocks.h daemon/runtime/sampler.h daemon/runtime/snapshot.h \
	daemon/runtime/own_stack.c daemon/runtime/python.c daemon/runtime/sent.c \
	daemon/runtime/own_stack.h daemon/runtime/python.h daemon/runtime/sent.h \
	daemon/runtime/unload.c daemon/runtime/walk.c daemon/runtime/walk.h \
	daemon/runtime/stack.h daemon/language/cpython/capture.h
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

# LD_PRELOAD names these links by ${PLATFORM}, which only glibc's loader expands. So musl's finds
# nothing, and says nothing. That of a 32-bit program gets an empty library, and does not complain.
ARCHITECTURE = $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
PLATFORMS = $(ARCHITECTURE) $(if $(filter x86_64,$(ARCHITECTURE)),haswell xeon_phi)
OTHER_PLATFORMS = $(if $(filter x86_64,$(ARCHITECTURE)),i586 i686)

platforms: daemon/runtime/Makefile.inc
	$(AM_V_GEN)rm -rf $@ && mkdir $@ && for name in libopsight-heap.so libopsight-trace.so; do \
		for each in $(PLATFORMS); do ln -s ../$$name $@/$$each-$$name || exit; done; \
		for each in $(OTHER_PLATFORMS); do ln -s empty-32 $@/$$each-$$name || exit; done; done
	$(AM_V_at)$(if $(OTHER_PLATFORMS),$(CC) -m32 -shared -nostdlib -s -xc /dev/null -o $@/empty-32 \
		&& chmod -x $@/empty-32)
all-local: platforms
install-exec-local: platforms
	$(MKDIR_P) "$(DESTDIR)$(runtimedir)/platforms"
	cp -Pf platforms/* "$(DESTDIR)$(runtimedir)/platforms"
	chmod -R a+rX "$(DESTDIR)$(runtimedir)/platforms"
uninstall-platforms:
	rm -rf "$(DESTDIR)$(runtimedir)/platforms"
mostlyclean-local:
	rm -rf platforms

include daemon/runtime/opagent/Makefile.inc
