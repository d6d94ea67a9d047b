AC_PREREQ([2.69])
AC_INIT([Opsight], [0.1.0], [], [opsight])
AC_CONFIG_SRCDIR([libop/store/schema.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_LN_S
PKG_PROG_PKG_CONFIG

dnl OP_MISSING(library, Debian package, Fedora package)
AC_DEFUN([OP_MISSING], [AC_MSG_ERROR([$1 is missing: install $2 (Debian) or $3 (Fedora)])])
dnl OP_NEED(variable, pkg-config module, Debian package, Fedora package)
AC_DEFUN([OP_NEED], [PKG_CHECK_MODULES([$1], [$2], [], [OP_MISSING([$2], [$3], [$4])])])

AS_IF([test -z "$PKG_CONFIG"], [OP_MISSING([pkg-config], [pkgconf], [pkgconf-pkg-config])])
OP_NEED([GLIB], [glib-2.0 >= 2.70], [libglib2.0-dev], [glib2-devel])
OP_NEED([POPT], [popt], [libpopt-dev], [popt-devel])
OP_NEED([ELF], [libelf], [libelf-dev], [elfutils-libelf-devel])
OP_NEED([DW], [libdw >= 0.175], [libdw-dev], [elfutils-devel])
OP_NEED([ZSTD], [libzstd], [libzstd-dev], [libzstd-devel])
OP_NEED([DEFLATE], [libdeflate], [libdeflate-dev], [libdeflate-devel])
OP_NEED([LZMA], [liblzma], [liblzma-dev], [xz-devel])
OP_NEED([XXHASH], [libxxhash], [libxxhash-dev], [xxhash-devel])
OP_NEED([CAP], [libcap >= 2.30], [libcap-dev], [libcap-devel])
OP_NEED([SECCOMP], [libseccomp >= 2.5], [libseccomp-dev], [libseccomp-devel])
OP_NEED([XML], [libxml-2.0], [libxml2-dev], [libxml2-devel])
OP_NEED([JSON], [json-c >= 0.14], [libjson-c-dev], [json-c-devel])
AC_CHECK_LIB([pfm], [pfm_get_os_event_encoding], [AC_SUBST([PFM_LIBS], [-lpfm])],
	[OP_MISSING([libpfm4], [libpfm4-dev], [libpfm-devel])])
dnl The function is new in Zydis 4.
AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeFull], [AC_SUBST([ZYDIS_LIBS], [-lZydis])],
	[OP_MISSING([Zydis 4], [libzydis-dev], [zydis-devel])])
AC_CHECK_LIB([bfd], [bfd_demangle], [AC_SUBST([BFD_LIBS], [-lbfd])],
	[OP_MISSING([libbfd], [binutils-dev], [binutils-devel])])
AC_CHECK_LIB([opcodes], [disassembler], [BFD_LIBS="-lopcodes $BFD_LIBS"],
	[OP_MISSING([libopcodes], [binutils-dev], [binutils-devel])], [$BFD_LIBS])
dnl binutils changes these between releases.
AC_CHECK_TYPE([enum disassembler_style],
	[AC_DEFINE([HAVE_STYLED_DISASSEMBLY], [1], [init_disassemble_info() takes four arguments.])],
	[], [#include <dis-asm.h>])
AC_CHECK_DECL([disassemble_free_target],
	[AC_DEFINE([HAVE_DISASSEMBLE_FREE_TARGET], [1], [libopcodes has disassemble_free_target().])],
	[], [#include <dis-asm.h>])
AC_CHECK_DECL([PERF_FORMAT_LOST], [],
	[OP_MISSING([perf_event.h of Linux 6.0 or later], [linux-libc-dev], [kernel-headers])],
	[#include <linux/perf_event.h>])

dnl Only its header is needed here: opexport loads the library when it pushes.
AC_ARG_WITH([libcurl], [AS_HELP_STRING([--without-libcurl], [leave out opexport --push])])
AS_IF([test "$with_libcurl" != no], [PKG_CHECK_MODULES([CURL], [libcurl >= 7.66],
	[AC_DEFINE([HAVE_LIBCURL], [1], [libcurl's header is there.])],
	[AS_IF([test "$with_libcurl" = yes],
		[OP_MISSING([libcurl], [libcurl4-openssl-dev], [libcurl-devel])],
		[AC_MSG_WARN([opexport --push is left out: it needs libcurl4-openssl-dev (Debian) or libcurl-devel (Fedora)])])])])

AC_ARG_WITH([ncurses], [AS_HELP_STRING([--without-ncurses], [leave out optop])], [],
	[with_ncurses=check])
AS_IF([test "$with_ncurses" = yes],
	[OP_NEED([NCURSES], [ncursesw], [libncurses-dev], [ncurses-devel])],
	[test "$with_ncurses" != no],
	[PKG_CHECK_MODULES([NCURSES], [ncursesw], [], [with_ncurses=no
		AC_MSG_WARN([optop is left out, as ncursesw is missing: install libncurses-dev (Debian) or ncurses-devel (Fedora)])])])
AM_CONDITIONAL([WITH_OPTOP], [test "$with_ncurses" != no])

dnl clang compiles the BPF program, with the kernel headers of the machine that builds.
AC_ARG_WITH([libbpf], [AS_HELP_STRING([--without-libbpf], [read Python only from outside])])
AC_ARG_VAR([CLANG], [The compiler for BPF])
have_bpf=no
AS_IF([test "$with_libbpf" != no], [
	AC_CHECK_PROG([CLANG], [clang], [clang], [false])
	PKG_CHECK_MODULES([BPF], [libbpf >= 1.0], [have_bpf=yes], [have_bpf=no])
	BPF_TARGET_FLAGS="-target bpf -ffreestanding $BPF_CFLAGS -idirafter /usr/include/$(uname -m)-linux-gnu"
	echo '#include <linux/bpf.h>' | $CLANG $BPF_TARGET_FLAGS -xc -c -o conftest.o - \
		2>&AS_MESSAGE_LOG_FD || { have_bpf=no; BPF_LIBS=; }
	AS_IF([test "$have_bpf" = yes], [], [test "$with_libbpf" = yes],
		[OP_MISSING([libbpf 1.0 or clang], [libbpf-dev and clang], [libbpf-devel and clang])],
		[AC_MSG_WARN([BPF is left out, so Python is read only from outside: install libbpf-dev and clang (Debian) or libbpf-devel and clang (Fedora)])])])
AC_SUBST([BPF_TARGET_FLAGS])
AM_CONDITIONAL([WITH_BPF], [test "$have_bpf" = yes])

dnl Only the JDK's headers are needed, and any JDK's will do.
AC_ARG_WITH([java], [AS_HELP_STRING([--with-java=JDK], [build libjvmti_oprofile.so with the headers of that JDK])])
AS_CASE([$with_java], [no], [jdks=], [yes|""],
	[jdks="$JAVA_HOME /usr/lib/jvm/default-java /usr/lib/jvm/java /usr/lib/jvm/*"], [jdks=$with_java])
for jdk in $jdks; do
	AS_IF([test -z "$JVMTI_CFLAGS" && test -f "$jdk/include/jvmti.h"],
		[JVMTI_CFLAGS="-isystem $jdk/include -isystem $jdk/include/linux"])
done
AS_IF([test -n "$JVMTI_CFLAGS" || test "$with_java" = no], [], [test -n "$with_java"],
	[OP_MISSING([jvmti.h], [default-jdk-headless], [java-devel])],
	[AC_MSG_WARN([libjvmti_oprofile.so is left out: it needs default-jdk-headless (Debian) or java-devel (Fedora)])])
AC_SUBST([JVMTI_CFLAGS])
AM_CONDITIONAL([WITH_JVMTI], [test -n "$JVMTI_CFLAGS"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wstrict-prototypes"
WARNINGS="$WARNINGS -Wmissing-prototypes -Wwrite-strings -Wvla -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
