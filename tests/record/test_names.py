"""The situations that break symbol look-up, each with a planted profile."""

import os
import platform
import re

import pytest

from harness import CLOCK, SPLIT, assert_shares


@pytest.mark.statistical
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static", "-no-pie -Wl,-Ttext=0x7654000"])
def test_linkers_and_layouts(work, linker, kind):
    work.compile("split", "split.c", f"-fuse-ld={linker}", *kind.split())
    assert_shares(work.profile("./split", 300), SPLIT)


def address_of(work, program, name):
    return int(re.search(rf"(\w+) \w {name}$", work.out("nm", program), re.M)[1], 16)


@pytest.mark.statistical
def test_stripped_library_is_split_into_functions(work):
    work.write(
        "library.c",
        """#include "spin.h"
        static void hidden(long ms);
        void exported(void) { hidden(300); AFTERWARDS(); }
        KEEP static void hidden(long ms) { SPIN(ms); }""",
    )
    work.write("main.c", "void exported(void); int main(void) { exported(); }")
    work.compile("library.so", "library.c", "-shared", "-fPIC", "-fno-toplevel-reorder")
    work.compile("main", "main.c", "./library.so")
    hidden = address_of(work, "library.so", "hidden")
    assert hidden > address_of(work, "library.so", "exported")
    work.run("strip", "library.so")
    assert_shares(work.profile("./main"), {f"sub_{hidden:x}": 100, "exported": 0})


@pytest.mark.statistical
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a second common frame entry")
def test_unreadable_frame_entry_costs_only_its_own_functions(work):
    work.provide("split", "split.c")
    names = {f"sub_{address_of(work, 'split', name):x}": share for name, share in SPLIT.items()}
    work.shell("strip split; objcopy --dump-section .eh_frame=frames split copy")
    frames = (work / "frames").read_bytes()
    # The first common entry serves only _start on x86-64. 99 is no known version.
    image = (work / "split").read_bytes()
    work.write("split", image.replace(frames, frames[:8] + b"\x63" + frames[9:]))
    assert_shares(work.profile("./split", 500), names)


LOOPS = {"x86_64": "1: dec %rdi; jnz 1b; ret", "aarch64": "1: subs x0, x0, 1; b.ne 1b; ret"}


@pytest.mark.statistical
def test_assembly_symbols_without_sizes(work):
    loop = LOOPS[platform.machine()]
    work.write(
        "bare.s",
        f""".text; .globl first, last\nfirst: {loop}\nlast: {loop}
        .section .note.GNU-stack,"",%progbits\n""",
    )
    work.write(
        "main.c",
        """#include "spin.h"
        void first(long), last(long);
        #define RUN(f, ms) while (microseconds(CLOCK_THREAD_CPUTIME_ID) < ms * 1000) f(500000)
        int main(void) { RUN(first, 300); RUN(last, 400); }""",
    )
    work.compile("main", "main.c", "bare.s")
    assert_shares(work.profile("./main"), {"first": 75, "last": 25})


@pytest.mark.statistical
def test_static_functions_of_one_name(work):
    for name, ms in ("a", 300), ("b", 100):
        work.write(
            f"{name}.c",
            f"""#include "spin.h"
            KEEP static void helper(void) {{ SPIN({ms}); }} void {name}(void) {{ helper(); }}""",
        )
    work.write("main.c", "void a(void), b(void); int main(void) { a(); b(); }")
    work.compile("main", "main.c", "a.c", "b.c")
    assert_shares(work.profile("./main"), {"helper [a.c]": 75, "helper [b.c]": 25})


SEPARATE = "objcopy --only-keep-debug split split.debug; strip split;"
LINK = "objcopy --add-gnu-debuglink=split.debug split;"


@pytest.mark.statistical
@pytest.mark.parametrize(
    "script",
    [
        SEPARATE + LINK,
        SEPARATE + LINK + "mkdir .debug; mv split.debug .debug",
        SEPARATE + "xz split.debug; objcopy --add-section .gnu_debugdata=split.debug.xz split",
    ],
    ids=["debuglink", "dot-debug", "gnu-debugdata"],
)
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_separate_symbols_are_found_and_kept(work, script, build_id):
    work.provide("split", "split.c", f"-Wl,--build-id={build_id}")
    work.shell(script)
    work.run("operf", "./split", 300)
    work.shell("rm -rf split* .debug")
    assert_shares(work.symbols(), SPLIT)


def test_build_id_tree_names_the_c_library(work):
    work.write(
        "main.c",
        """#include <stdlib.h>
        int main(void) { for (int i = 0; i < 10000000; i++) { void *volatile p = malloc(2000);
        free(p); } }""",
    )
    work.compile("main", "main.c")
    assert "_int_free" in [row.name for row in work.profile("./main")]  # static, from libc6-dbg


@pytest.mark.statistical
@pytest.mark.parametrize("build_id, reason", [("sha1", "build id"), ("none", "checksum")])
def test_debug_file_of_another_build_is_refused(work, build_id, reason):
    work.provide("split", "split.c", f"-Wl,--build-id={build_id}")
    work.provide("other", "split.c", f"-Wl,--build-id={build_id}", "-DFIRST=impostor")
    sixty = address_of(work, "split", "sixty")
    work.shell(SEPARATE + LINK + "objcopy --only-keep-debug other split.debug")
    assert_shares(work.profile("./split", 300), {f"sub_{sixty:x}": 60, "impostor": 0})
    assert f"another build (its {reason} differs)" in work.run("opreport", "-l").stderr


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd",
        "-fuse-ld=lld",
        "-fuse-ld=gold",
        "-Wl,-z,now",
        "-static",
        "-fcf-protection -Wl,-z,ibtplt",
    ],
)
def test_hot_plt_stub(work, flags):
    if "ibt" in flags and platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    # A timer seldom lands on a one-instruction stub, but a page fault can be planted there.
    work.write(
        "main.c",
        """#include <string.h>
        #include <sys/mman.h>
        extern char __executable_start[], etext[];
        __attribute__((aligned(1 << 17))) int main(void) {
            for (int i = 0; i < 1000; i++) {
                madvise(__executable_start, etext - __executable_start, MADV_DONTNEED);
                volatile size_t length = strlen("");
            } }
        __attribute__((aligned(1 << 17))) void padding(void) {}""",
    )
    work.compile("main", "main.c", "-fno-builtin", "-O0", *flags.split())
    samples = {row.name: row.samples for row in work.profile("-e", "page-faults:1", "./main")}
    assert samples["strlen@plt"] == pytest.approx(1000, abs=2)


def test_vdso_has_names(anyone):
    anyone.provide("situations", "situations.c")
    rows = [row for row in anyone.profile("./situations", "reads-clock") if row.image == "[vdso]"]
    assert "clock_gettime" in " ".join(row.name for row in rows)
    assert "(no symbols)" not in rows[0].name


CHANGES = {
    "rebuilt-with-old-time": "touch -r split other; mv other split",
    "overwritten-in-place": "touch -r split other; cp -p other split",
    "deleted": "rm split",
}


@pytest.mark.statistical
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_session_outlives_its_program(work, change, build_id):
    work.provide("split", "split.c", f"-Wl,--build-id={build_id}")
    work.provide("other", "split.c", f"-Wl,--build-id={build_id}", "-DFIRST=impostor")
    work.run("operf", "./split", 300)
    work.run("operf", "-d", "bare", "--keep-images=none", "./split", 300)
    os.utime(work / "split", (1, 1))
    assert_shares(work.symbols("--session-dir=bare"), SPLIT)
    work.shell(CHANGES[change])
    assert_shares(work.symbols(), SPLIT)
    assert "split.c:" in work.out("opreport", "-lg")
    assert_shares(work.symbols("--session-dir=bare"), SPLIT)
    assert "/split" not in work.run("opreport", "-l", "--session-dir=bare").stderr
    assert re.search(
        "no lines, inlined functions or code for .*/split: .*(another build|No such file)",
        work.run("opreport", "-lg", "--session-dir=bare").stderr,
    )


@pytest.mark.statistical
@pytest.mark.parametrize("build_id", ["sha1", "none", "0x" + "ab" * 32])
def test_program_is_overwritten_during_the_recording(anyone, build_id):
    other_id = build_id.replace("ab", "cd")
    anyone.provide("split", "split.c", f"-Wl,--build-id={build_id}")
    anyone.provide("other", "split.c", f"-Wl,--build-id={other_id}", "-DFIRST=later")
    rows = anyone.profile("sh", "-c", "./split 400; cp other split; ./split 400")
    assert_shares(rows, {"sixty": 30, "later": 30})
    assert len([row for row in rows if row.name.startswith("thirty [build ")]) == 2


@pytest.mark.statistical
def test_dropped_function_leaves_live_names_alone(work):
    work.write("dead.c", "volatile int x; void dead(void) {" + "x++;\n" * 3000 + "}")
    work.compile("split", "dead.c", "split.c", "-ffunction-sections", "-Wl,--gc-sections")
    assert_shares(work.profile("./split", 300), SPLIT)


@pytest.mark.statistical
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_stripped_go_program(work, mode):
    work.shell(f"go build -buildmode={mode} -ldflags='-s -w' -o split {work.source('split.go')}")
    assert_shares(work.profile("./split"), {f"main.{name}": SPLIT[name] for name in SPLIT})


@pytest.mark.statistical
@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust_names(work, mangling):
    work.run("rustc", "-O", *mangling, work.source("split.rs"))
    assert_shares(work.profile("./split"), {f"split::{name}": SPLIT[name] for name in SPLIT})


@pytest.mark.statistical
def test_cpp_names(work):
    work.write(
        "main.cc",
        """#include "spin.h"
        namespace n { template <class T> struct S { KEEP void f(T ms) const { SPIN(ms); } }; }
        int main() { n::S<int>().f(300); n::S<long>().f(100); }""",
    )
    work.compile("main", "main.cc", compiler="g++")
    assert_shares(
        work.profile("./main"), {"n::S<int>::f(int) const": 75, "n::S<long>::f(long) const": 25}
    )


def test_code_without_a_file_is_in_a_row(work):
    work.write(
        "main.c",
        """#include <string.h>
        #include <sys/mman.h>
        #include "spin.h"
        KEEP static void loop(void) { BURN(500000000); }
        int main(void) { char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, loop, 64); __builtin___clear_cache(code, code + 64);
            ((void (*)(void))code)(); }""",
    )
    work.compile("main", "main.c")
    rows = work.profile(CLOCK, "./main")
    assert (rows[0].image, rows[0].name) == ("[jit]", "(no symbols)")
    assert sum(row.samples for row in rows) == work.count("stored")
