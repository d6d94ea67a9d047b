"""What counts as one function: its cold part, its labels, and the functions folded with it."""

import json
import platform
import re
import shutil

import pytest

from harness import needs_x86
from planted import Program, plant


COLD = """#include "spin.h"
__attribute__((cold, noinline)) static void mark(void) { __asm__ volatile(""); }
KEEP static void leaf(void) { SPIN(20); }
static volatile int always = 1;
#define BODY { SPIN(30); if (always) { mark(); SPIN(60); leaf(); } __asm__ volatile(""); }
"""
COLD_PROGRAM = COLD + "KEEP void work(void) BODY\nint main(void) { work(); return 0; }\n"


def plant_cold(work):
    work.write("app.c", COLD_PROGRAM)
    work.compile("app", "app.c", "-freorder-blocks-and-partition")
    counts = {"main;work": 30, "main;work.cold": 60, "main;work.cold;leaf": 10}
    plant(work, "app", counts)


def test_every_view_counts_a_cold_part_with_its_function(work):
    plant_cold(work)
    assert work.samples() == {"work": 90, "leaf": 10}
    for pattern in "work", "work.cold":
        assert work.samples("-i", pattern) == {"work": 90}
    folded = work.out("opexport", "-f", "folded").splitlines()
    assert sorted(line.split(";", 1)[1] for line in folded) == ["main;work 90", "main;work;leaf 10"]
    for command in (
        *(f"opreport {view}" for view in "-c --tree -d --by=line -lg -Xd --demangle=none".split()),
        *(f"opexport -f {format}" for format in ("callgrind", "speedscope")),
        "opannotate -s",
    ):
        assert "work.cold" not in work.out(*command.split()), command


def test_a_cold_part_is_listed_after_its_function(work):
    plant_cold(work)
    functions = Program(work / "app").functions
    listed = work.json("opannotate", "-a", "--json", "-i", "work")["symbols"][0]["instructions"]
    addresses = [int(each["address"], 16) for each in listed]
    text = work.out("opannotate", "-a", "-i", "work")
    body, part = re.split(r"<work\.cold>:$", text, flags=re.M)
    assert addresses[0] == functions["work"][0].address
    assert functions["work.cold"][0].address in addresses
    assert re.search(r"<work>: /\* work total: +90 ", body)
    assert [re.findall(r"^ +(\d+) +[\d.]+ +:", each, re.M) for each in (body, part)] == [
        ["30"],
        ["60"],
    ]


def test_the_page_has_the_code_of_both_parts_and_none_between(work):
    plant_cold(work)
    functions = Program(work / "app").functions
    data = json.loads(
        re.search(r'id="data">(.*?)</script>', work.out("opreport", "--html"), re.S)[1]
    )
    shown = {int(each["address"], 16) for each in data["instructions"]}
    for name in "work", "work.cold", "main":
        assert bool(shown & {each.address for each in functions[name]}) == (name != "main")


def test_gprof_counts_a_cold_part_with_its_function(work):
    plant_cold(work)
    work.run("opgprof", "app")
    flat = work.out("gprof", "-b", "-p", "app", "gmon.out")
    assert re.findall(r"^ *([\d.]+) .* (\S+)$", flat, re.M)[:2] == [
        ("90.00", "work"),
        ("10.00", "leaf"),
    ]


def test_parts_find_their_functions_once_the_program_is_gone(work):
    """The constructor's part is named after an alias, and each file has its own helper."""
    work.write("a.cc", COLD + "KEEP static void helper() BODY\nvoid a() { helper(); }")
    work.write(
        "b.cc",
        COLD + "KEEP static void helper() BODY\nvoid a(); struct Grid { KEEP Grid(); };\n"
        "Grid::Grid() BODY\nint main() { a(); helper(); Grid grid; }",
    )
    work.compile("app", "a.cc", "b.cc", "-freorder-blocks-and-partition", compiler="g++")
    assert "_ZN4GridC2Ev.cold" in work.out("nm", "app")
    work.run("operf", "--keep-images=none", "./app")
    with_file = work.samples()
    assert {"Grid::Grid()", "helper() [a.cc]", "helper() [b.cc]"} <= set(with_file)
    assert "cold" not in "".join(with_file)
    work.run("rm", "app")
    assert work.samples() == with_file


def test_a_go_function_named_cold_is_no_part(work):
    work.write("app.c", COLD_PROGRAM + '__asm__(".section .go.buildinfo; .byte 0; .text");')
    work.compile("app", "app.c", "-freorder-blocks-and-partition")
    plant(work, "app", {"work": 30, "work.cold": 60})
    assert work.samples() == {"work": 30, "work.cold": 60}


NASM = """section .text
%macro spin 0
    nop
%%again: dec rdi
    jnz %%again
%endmacro
global first:function, second
first: nop
.rows: nop
.columns: dec rdi
    jnz .columns
    spin
    call helper
    ret
helper: nop
.loop: dec rdi
    jnz .loop
    ret
second: nop
inner: dec rdi
    jnz inner
    ret
section .note.GNU-stack noalloc noexec nowrite progbits
"""
GAS = {
    "x86_64": ("dec %rdi; jnz", "call", "jmp"),
    "aarch64": ("subs x0, x0, 1; b.ne", "bl", "b"),
}


def owners(work, labels):
    """The function that a report names for the first instruction of each label."""
    plant(work, "app", {label: 1 << number for number, label in enumerate(labels)})
    return {
        name: [label for number, label in enumerate(labels) if samples >> number & 1]
        for name, samples in work.samples().items()
    }


@needs_x86
@pytest.mark.skipif(not shutil.which("nasm"), reason="needs nasm")
@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_labels_of_nasm(work, linker):
    work.write("code.asm", NASM)
    work.run("nasm", "-f", "elf64", "code.asm")
    work.compile("app", "-shared", "code.o", f"-fuse-ld={linker}")
    macro = re.search(r"\.\.@\d+\.again", work.out("nm", "app"))[0]
    expected = {
        "first": ["first", "first.rows", "first.columns", macro],
        "helper": ["helper", "helper.loop"],
        "second": ["second", "inner"],
    }
    assert owners(work, sum(expected.values(), [])) == expected


def test_labels_of_gas(work):
    loop, call, jump = GAS[platform.machine()]
    work.write(
        "code.s",
        f"""
        .globl first; first: nop
        rows: {loop} rows; {call} called; {jump} done; nop
        done: ret
        called: {loop} called; ret
        in_table: nop; ret
        .globl hidden; .hidden hidden; hidden: {loop} hidden; ret
        .data; .quad in_table; .section .note.GNU-stack
        """,
    )
    work.compile("app", "-shared", "code.s")
    expected = {
        "first": ["first", "rows", "done"],
        **{name: [name] for name in ("called", "in_table", "hidden")},
    }
    assert owners(work, sum(expected.values(), [])) == expected


def test_a_function_without_a_size_does_not_swallow_a_stripped_one(work):
    _, call, _ = GAS[platform.machine()]
    work.write(
        "code.s",
        f""".globl first; first: {call} stripped; ret
        .globl fill; fill: .rept 40; nop; .endr; ret
        stripped: nop; ret; .section .note.GNU-stack""",
    )
    work.compile("whole", "-shared", "code.s")
    work.run("strip", "-o", "app", "whole")
    plant(work, Program(work / "app", like=work / "whole"), {"fill+40": 1, "stripped": 2})
    assert work.samples() == {"fill": 1, "(no symbols)": 2}


TWINS = """#include "spin.h"
#define TWIN(name, ms) __attribute__((noinline)) void name(void) { SPIN(ms); }
TWIN(parse, 20) TWIN(scan, 20) TWIN(real, 21)
static TWIN(left, 22) static TWIN(right, 22)
void another(void) __attribute__((alias("real")));
void faint(void) __attribute__((weak, alias("real")));
void __hidden(void) __attribute__((alias("real")));
static void *choose(void) { return real; }
void chosen(void) __attribute__((ifunc("choose")));
int main(void) { parse(); scan(); real(); left(); right(); return 0; }
"""
APART = "-fno-ipa-icf"
FOLDING = ("-ffunction-sections", "-Wl,--icf=all")


def build_twins(work, *flags, compiler="gcc"):
    work.write("app.c", TWINS)
    work.compile("app", "app.c", *flags, compiler=compiler)


def plant_names(work, counts, **options):
    """objdump knows one name for an address, which may be any of them."""
    program = Program(work / "app")
    addresses = {
        name: int(at, 16) for at, name in re.findall(r"(\w+) . (\S+)", work.out("nm", "app"))
    }
    known = {body[0].address: name for name, body in program.functions.items() if body}
    plant(work, program, {known[addresses[name]]: n for name, n in counts.items()}, **options)


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_functions_say_so_and_aliases_do_not(work, linker):
    build_twins(work, *FOLDING, f"-fuse-ld={linker}")
    plant_names(work, {"parse": 50, "real": 30, "left": 20, "chosen": 1})
    name = "scan [folded with parse]"
    assert work.samples() == {name: 50, "real": 30, "left [folded with right]": 20, "chosen": 1}
    for pattern in "parse", "scan", "pa*", name:
        assert work.samples("-i", pattern) == work.samples("--focus", pattern) == {name: 50}
    assert name not in work.samples("-e", "parse")
    assert "no sampled function matches" in work.error("opreport", "-i", "*old*", status=None)
    first = work.json("opreport", "-l", "--json")["symbols"][0]
    assert (first["linker_name"], first["folded_with"]) == ("scan", [{"name": "parse"}])


def test_the_compiler_folds_too_and_no_debug_data_is_needed(work):
    build_twins(work, "-g0", "-fuse-ld=bfd")
    work.run("operf", "--keep-images=none", "./app")
    work.run("rm", "app")
    assert {"parse", "scan", "real", "left [folded with right]"} <= set(work.samples())


def test_constructors_and_instances(work):
    work.write(
        "app.cc",
        """#include "spin.h"
        struct Grid { __attribute__((noinline)) Grid(); };
        Grid::Grid() { SPIN(1); }
        template <class T> __attribute__((noinline)) void sum() { SPIN(2); }
        int main() { Grid grid; sum<int>(); sum<long>(); sum<char>(); }""",
    )
    work.compile("app", "app.cc", *FOLDING, APART, "-fuse-ld=lld", compiler="g++")
    plant_names(work, {"_ZN4GridC1Ev": 1, "_Z3sumIiEvv": 2})
    name = "void sum<char>() [folded with void sum<int>() and others]"
    assert work.samples() == {"Grid::Grid()": 1, name: 2}
    assert work.samples("-i", "void sum<long>()") == {name: 2}
    assert work.samples("-Dnone", "-i", "sum") == {
        "_Z3sumIcEvv [folded with _Z3sumIiEvv and others]": 2
    }


@pytest.mark.parametrize("options", [[], ["-i", "parse"], ["--focus", "scan"], ["-e", "real"]])
@pytest.mark.parametrize("order", [1, -1], ids=["folded", "unfolded"])
def test_a_diff_compares_a_folded_function_with_all_that_it_holds(work, order, options):
    builds = [
        ([APART], {"parse": 300, "scan": 200, "real": 100}),
        ([*FOLDING, "-fuse-ld=lld"], {"parse": 500, "real": 100}),
    ]
    for flags, counts in builds[::order]:
        build_twins(work, *flags)
        plant_names(work, counts, keep=True)
    text = work.out("opdiff", "--all", "--fail-above=5", *options)
    (row,) = [line for line in text.splitlines() if re.search("scan|parse", line) and " ms" in line]
    assert row.endswith("scan [folded with parse]") and row.count("500") == 2, text
