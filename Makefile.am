LIBRARY_CFLAGS = $(GLIB_CFLAGS) $(POPT_CFLAGS) $(DW_CFLAGS) $(ZSTD_CFLAGS) $(LZMA_CFLAGS) \
	$(XML_CFLAGS) $(JSON_CFLAGS) $(CURL_CFLAGS) $(DEFLATE_CFLAGS) $(XXHASH_CFLAGS) \
	$(CAP_CFLAGS) $(SECCOMP_CFLAGS) $(filter -I%,$(NCURSES_CFLAGS)) $(BPF_CFLAGS)

# Other projects' headers are not held to our warnings.
AM_CPPFLAGS = -I$(top_srcdir) -include config.h -DBINDIR='"$(bindir)"' \
	$(LIBRARY_CFLAGS:-I%=-isystem %)
AM_CFLAGS = -std=gnu17 -pthread $(WARNINGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
noinst_LIBRARIES =
dist_man_MANS =
CLEANFILES =
EXTRA_DIST = README.md dev eslint.config.mjs package.json package-lock.json tsconfig.json \
	debian/changelog debian/control debian/copyright debian/opsight.lintian-overrides \
	debian/rules debian/source

# Makes a C string named op_embedded_<file name> of each prerequisite.
EMBED = for file in $^; do \
	echo "const char op_embedded_$$(basename $$file | tr .- __)[] = {"; \
	od -An -v -tx1 $$file | sed "s/ \(..\)/'\\\\x\1',/g"; echo "0 };"; done >$@

include libop/Makefile.inc
include cli/Makefile.inc
include daemon/Makefile.inc
include libpp/Makefile.inc
include pp/Makefile.inc
include systemd/Makefile.inc
include completion/Makefile.inc
include doc/Makefile.inc
include tests/Makefile.inc
include bench/Makefile.inc

# For tools that must see the code as the compiler does.
print-flags:
	@echo -I$(abs_builddir) -I$(abs_srcdir) $(AM_CPPFLAGS) $(AM_CFLAGS) $(JVMTI_CFLAGS)
