noinst_LIBRARIES += daemon/libopd.a
LIBOPD = daemon/libopd.a $(BPF_LIBS) $(ZYDIS_LIBS) $(JSON_LIBS)

daemon_libopd_a_SOURCES = daemon/record.c daemon/record.h

include daemon/source/Makefile.inc
include daemon/tasks/Makefile.inc
include daemon/unwind/Makefile.inc
include daemon/language/Makefile.inc
include daemon/language/cpython/Makefile.inc
include daemon/collect/Makefile.inc
include daemon/privileged/Makefile.inc
include daemon/run/Makefile.inc
include daemon/import/Makefile.inc
include daemon/runtime/Makefile.inc
include daemon/cmd/Makefile.inc
