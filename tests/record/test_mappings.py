"""Code that is not simply mapped from a whole, ordinary file: bare, embedded, moved or shared."""

import collections
import os
import platform
import re
import struct
import zipfile

import pytest

from bounds import expect_between
from harness import RECORDER_PIDS, SMALL_STACKS, assert_shares

LIBRARY = """#include "spin.h"
KEEP static void hidden(long ms) { SPIN(ms); }
SPINNER(exported)
void entry(void) { exported(300); hidden(100); AFTERWARDS(); }
__attribute__((section(".text.spare"))) const char spare_byte[4] = { 1 };
"""


def address_of(work, program, name):
    return int(re.search(rf"(\w+) \w {name}$", work.out("nm", program), re.M)[1], 16)


def hottest_stack(work):
    return max(work.out("opexport").splitlines(), key=lambda line: int(line.split()[-1]))


@pytest.mark.statistical
@pytest.mark.parametrize("linker, style", [("bfd", "gnu"), ("lld", "sysv")])
def test_library_without_section_headers(work, linker, style):
    work.write("library.c", LIBRARY)
    work.write("main.c", "void entry(void); int main(void) { entry(); }")
    flags = f"-fuse-ld={linker}", f"-Wl,--hash-style={style}"
    work.compile("library.so", "library.c", "-shared", "-fPIC", *flags)
    work.compile("main", "main.c", "./library.so")
    hidden = f"sub_{address_of(work, 'library.so', 'hidden'):x}"
    work.shell("mkdir whole; cp library.so whole; llvm-objcopy --strip-sections library.so")
    assert_shares(work.profile(*SMALL_STACKS, "./main"), {"exported": 75, hidden: 25})
    assert ";main;entry;exported " in hottest_stack(work)
    assert re.search(r"\d : +\w+:\t\w", work.out("opannotate", "-a", "-i", "exported"))
    assert_shares(work.symbols("--image-path=whole"), {"exported": 75, "hidden": 25})
    work.shell("rm library.so oprofile_data/images/*")
    assert_shares(work.symbols(), {"exported": 75, hidden: 25})


MEMBER = """#include "spin.h"
static const char tables[300000] = { 1 };
KEEP static void NAME(long (*now)(void)) {
    for (long end = now() + MS * 1000; now() < end;) BURN(500000); }
const char *enter(long (*now)(void)) { NAME(now); AFTERWARDS(); return tables; }
"""
ALIGNMENT = 1 << 16


def build_members(work):
    """Two libraries, of which the second has its code far behind its start."""
    work.provide("embedder", "embedder.c")
    work.write("member.c", MEMBER)
    for name, ms, linker in ("first", 300, "bfd"), ("second", 100, "lld"):
        flags = f"-shared -fPIC -nostdlib -Wl,-e,enter -DNAME={name} -DMS={ms} -fuse-ld={linker}"
        work.compile(f"lib{name}.so", "member.c", *flags.split())
    return {name: (work / name).read_bytes() for name in ("libfirst.so", "libsecond.so")}


def pack_zip(work, members):
    with zipfile.ZipFile(work / "app.zip", "w") as archive:
        for name, contents in members.items():
            entry = zipfile.ZipInfo(f"lib/{name}")
            padding = -(archive.fp.tell() + 30 + len(entry.filename) + 4) % ALIGNMENT
            entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            archive.writestr(entry, contents)
    return [(work / "app.zip").read_bytes().index(contents) for contents in members.values()]


@pytest.mark.statistical
def test_libraries_in_a_zip(anyone):
    offsets = pack_zip(anyone, build_members(anyone))
    rows = anyone.profile(*SMALL_STACKS, "./embedder", "app.zip", *offsets)
    assert_shares(rows, {"first": 75, "second": 25})
    assert {row.name: row.image for row in rows}["second"] == "libsecond.so"
    assert ";main;run;enter;first " in hottest_stack(anyone)
    assert "/app.zip!/lib/libfirst.so" in anyone.out("opreport", "-f")
    copies = [path.read_bytes() for path in (anyone / "oprofile_data/images").iterdir()]
    assert (anyone / "libfirst.so").read_bytes() in copies
    anyone.shell("rm app.zip lib*.so; oparchive -o box")
    assert re.search(r"member\.c:4 +first", anyone.out("opreport", "--by=line", "archive:box"))
    anyone.shell("rm oprofile_data/images/*")
    assert anyone.symbols() == rows


@pytest.mark.statistical
@pytest.mark.parametrize("head", ["program", "data"])
def test_libraries_at_the_end_of_another_file(work, head):
    members = build_members(work).values()
    bundle = (work / "embedder").read_bytes() if head == "program" else b"data"
    offsets = []
    for contents in members:
        bundle += bytes(-len(bundle) % ALIGNMENT)
        offsets.append(len(bundle))
        bundle += contents
    work.write("bundle", bundle)
    rows = work.profile("./bundle" if head == "program" else "./embedder", "bundle", *offsets)
    assert_shares(rows, {"first": 75, "second": 25})
    assert rows[0].image == f"bundle!{offsets[0]:#x}"


def test_member_of_a_private_zip_stays_private(work):
    offsets = pack_zip(work, build_members(work))
    (work / "app.zip").chmod(0o600)
    work.run("operf", "./embedder", "app.zip", offsets[1])
    member = (work / "libsecond.so").read_bytes()
    kept = [
        path for path in (work / "oprofile_data/images").iterdir() if path.read_bytes() == member
    ]
    assert [path.stat().st_mode & 0o077 for path in kept] == [0]
    assert work.symbols()[0].name == "second"


def build_mover(work, *flags):
    work.write("library.c", LIBRARY)
    work.compile("library.so", "library.c", "-shared", "-fPIC", *flags)
    work.compile("mover", "mover.c", "-fPIC", "./library.so")


def assert_is_named(work):
    rows = work.symbols()
    assert rows[0].image == "library.so" and "[jit]" not in {row.image for row in rows}
    assert re.search(";main;entry;(exported|hidden) ", hottest_stack(work))
    lines = work.out("opreport", "--by=line", "--no-inline")
    assert re.search(r"library\.c:(3 +exported|2 +hidden)", lines)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "how", ["fill", "fill-late", "fill fork", "mremap", "mremap-protect", "memfd", "shared-memfd"]
)
def test_moved_text_keeps_its_names_lines_and_callers(user, how):
    # In this layout the copy begins with the file's ELF header and build id.
    build_mover(user, "-Wl,-z,noseparate-code")
    user.run("operf", *SMALL_STACKS, "./mover", *how.split())
    assert_shares(user.symbols(), {"exported": 75, "hidden": 25})
    assert_is_named(user)


@pytest.mark.statistical
@pytest.mark.parametrize("how", ["fill", "mremap", "shared-memfd"])
def test_other_code_in_the_place_of_a_file_does_not_get_its_names(work, how):
    build_mover(work, "-Wl,-z,separate-code")
    rows = work.profile("./mover", how, "changed")
    assert rows[0].image == "[jit]"
    assert_shares(rows, {"(no symbols)": 100})


@pytest.mark.statistical
def test_a_move_long_after_the_last_record_is_found(work):
    build_mover(work, "-Wl,-z,separate-code")
    rows = work.profile("sh", "-c", "./mover mremap-only changed late forever & sleep 2.4; kill $!")
    expect_between(60, sum(row.percent for row in rows if row.image == "[jit]"))


OVERWRITER = """#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include "spin.h"
/* Its loop follows the bytes that a patch changes. */
__attribute__((aligned(4096), patchable_function_entry(8))) KEEP void victim(long n) {
    BURN(n); __asm__ volatile(".rept 256; nop; .endr"); }
KEEP void other(long n) { for (long i = 0; i < n; i++) __asm__ volatile(".rept 16; cld; stc; .endr"); }
KEEP void neighbour(long n) { BURN(n); }
#define RUN(function, ms) for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + ms * 1000; \\
    microseconds(CLOCK_THREAD_CPUTIME_ID) < end;) function(100000)
int main(int argc, char **argv) {
    char *code = (char *)victim;
    if (!strcmp(argv[1], "mem"))
        pwrite(open("/proc/self/mem", O_RDWR), other, 224, (off_t)code);
    else
        mprotect(code, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (!strcmp(argv[1], "mprotect"))
        memcpy(code, other, 224);
    if (!strcmp(argv[1], "patch"))
        memcpy(code, "\\x0f\\x1f\\x84\\0\\0\\0\\0\\0", 8);
    if (argc > 2 && write(1, "\\n", 1)) RUN(victim, 60000);
    RUN(neighbour, 150); RUN(victim, 150); }"""


@pytest.fixture
def overwriter(work):
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    work.write("main.c", OVERWRITER)
    work.compile("main", "main.c", "-fcf-protection=none")
    return work


@pytest.mark.statistical
@pytest.mark.parametrize(
    "how, name", [("mprotect", "(no symbols)"), ("mem", "(no symbols)"), ("patch", "victim")]
)
def test_overwritten_code_loses_its_name_but_patched_code_does_not(overwriter, how, name):
    assert_shares(overwriter.profile("./main", how), {name: 50, "neighbour": 50})


def test_code_that_was_overwritten_before_the_attach(overwriter):
    with overwriter.start("./main", "mem", "forever") as main:
        try:
            main.stdout.readline()
            overwriter.run("operf", f"--pid={main.pid}", "--duration=200ms")
        finally:
            main.kill()
    assert overwriter.symbols()[0].image == "[jit]" and "victim" not in overwriter.samples()


@pytest.mark.statistical
@pytest.mark.parametrize("how, image", [("fill", "library.so"), ("mremap changed", "[jit]")])
def test_move_while_the_recorder_is_held_up(work, how, image):
    build_mover(work, "-Wl,-z,separate-code")
    script = f'p="{RECORDER_PIDS}"; kill -STOP $p; ./mover {how} forever & sleep 0.3; kill -CONT $p'
    rows = work.profile("sh", "-c", f"{script}; sleep 0.5; kill $!")
    moved = collections.Counter()
    for row in rows:
        moved[row.image] += row.samples
    expect_between(0.95, moved[image] / (moved["library.so"] + moved["[jit]"]))


@pytest.mark.statistical
@pytest.mark.parametrize(
    "how, layout",
    [
        ("fill", "-Wl,-z,separate-code"),
        ("fill", "-Wl,-z,noseparate-code"),
        ("memfd", "-fuse-ld=lld"),
        ("fill changed", "-Wl,-z,separate-code"),
    ],
)
def test_text_that_was_moved_before_the_attach(work, how, layout):
    build_mover(work, layout)
    with work.start("./mover", *how.split(), "forever") as mover:
        try:
            assert mover.stdout.readline() == "moved\n"
            work.run("operf", *SMALL_STACKS, f"--pid={mover.pid}", "--duration=300ms")
        finally:
            mover.kill()
    if "changed" in how:
        assert_shares(work.symbols(), {"(no symbols)": 100})
    else:
        assert_is_named(work)


def test_program_that_moved_all_its_segments_before_the_attach(work):
    work.write(
        "main.c",
        """#include <link.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        #include "spin.h"
        SPINNER(hot)
        static int move(struct dl_phdr_info *program, size_t unused, void *none) {
            for (int i = 0; i < program->dlpi_phnum; i++) {
                const ElfW(Phdr) *part = &program->dlpi_phdr[i];
                size_t start = program->dlpi_addr + part->p_vaddr, slack = start % getpagesize();
                size_t size = slack + part->p_memsz;
                if (part->p_type != PT_LOAD) continue;
                char *copy = mmap(0, size, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                memcpy(copy, (char *)start - slack, size);
                __builtin___clear_cache(copy, copy + size);
                mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start - slack); }
            return 1; }
        int main(void) { dl_iterate_phdr(move, 0); while (write(1, "\\n", 1)) hot(1000); }""",
    )
    work.compile("main", "main.c", "-Wl,-z,now")
    with work.start("./main") as main:
        try:
            main.stdout.readline()
            assert "/main" not in work.out("cat", f"/proc/{main.pid}/maps")
            work.run("operf", f"--pid={main.pid}", "--duration=300ms")
        finally:
            main.kill()
    assert work.symbols()[0].name == "hot"


@pytest.mark.statistical
def test_node_with_large_pages(user):
    script = "for (let i = 0; i < 150000; i++) JSON.parse(JSON.stringify({ i, text: 'x' + i }))"
    check = "console.log(require('fs').readFileSync('/proc/self/maps', 'utf8'))"
    maps = user.out("operf", "node", "--use-largepages=on", "-e", f"{script}; {check}")
    if not re.search(r"/node\n\w+-\w+ r-xp 0+ 00:00 0 *\n", maps):
        pytest.skip("this node does not move its text here")
    rows = user.symbols()
    expect_between(15, sum(row.percent for row in rows if "Json" in row.name))


@pytest.mark.statistical
def test_code_that_is_moved_into_a_gap_of_a_file_is_not_charged_to_the_file(work):
    """The kernel reports the whole length of this program as code, with the gap before its data."""
    work.write(
        "main.c",
        """#include <string.h>
        #include <sys/mman.h>
        #include "spin.h"
        extern char etext[];
        KEEP __attribute__((aligned(64))) static void loop(void) { BURN(500000); }
        int main(void) {
            char *gap = (char *)(((unsigned long)etext | 0xffff) + 0x10001);
            char *code = mmap(0, 65536, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, loop, 64);
            if (mremap(code, 65536, 65536, MREMAP_MAYMOVE | MREMAP_FIXED, gap) != gap) return 1;
            __builtin___clear_cache(gap, gap + 64);
            while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 300000) ((void (*)(void))gap)(); }""",
    )
    work.compile("main", "main.c", "-pie", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000")
    rows = work.profile("./main")
    assert (rows[0].image, rows[0].name) == ("[jit]", "(no symbols)")
    assert_shares(rows, {"(no symbols)": 100})


@pytest.mark.statistical
@pytest.mark.parametrize("closing", ["", "close(fd);"])
def test_generated_code_in_a_file_that_is_mapped_twice(user, closing):
    user.write(
        "main.c",
        """#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        #include "spin.h"
        KEEP __attribute__((aligned(64))) static void loop(void) { BURN(500000); }
        int main(void) {
            int fd = memfd_create("twice", 0), size = 1 << 16;
            char path[64];
            if (ftruncate(fd, 2 * size)) return 1;
            char *code = mmap(0, size, PROT_READ | PROT_EXEC, MAP_SHARED, fd, size);
            memcpy(mmap(0, size, PROT_WRITE, MAP_SHARED, fd, size), loop, 64);
            %s
            __builtin___clear_cache(code, code + 64);
            sprintf(path, "/tmp/perf-%%d.map", getpid());
            fprintf(fopen(path, "w"), "%%p 40 generated\\n", code);
            printf("%%s", path);
            while (microseconds(CLOCK_THREAD_CPUTIME_ID) < 300000) ((void (*)(void))code)(); }"""
        % closing,
    )
    user.compile("main", "main.c")
    os.unlink(user.out("operf", "./main"))
    assert_shares(user.symbols(), {"generated": 100})
    assert "memfd" not in user.run("opreport", "-l").stderr
