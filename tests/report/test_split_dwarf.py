"""Inlined functions that a .dwo file or a .dwp package describes."""

import re

import pytest

from planted import plant

SOURCE = """#include "spin.h"
static inline __attribute__((always_inline)) void tucked(void) { SPIN(60); }
KEEP void outer(void) { tucked(); %s }
int main(void) { outer(); return 0; }
"""
MISSING = ".dwp, .dwo or dwz file"
PACKED = {
    "gcc-4": ("gcc", "-gdwarf-4", "dwp"),
    "gcc-5": ("gcc", "-gdwarf-5", "llvm-dwp"),
    "clang-4": ("clang", "-gdwarf-4", "dwp"),
    "clang-5": ("clang", "-gdwarf-5", "llvm-dwp"),
}


def build(work, compiler="gcc", *flags, head="", tail=""):
    work.write("app.c", head + SOURCE % tail)
    work.compile("app.o", "-c", "app.c", "-gsplit-dwarf", *flags, compiler=compiler)
    work.compile("app", "app.o")


def has_inlined(work, *arguments):
    result = work.run("opreport", "-l", "--inline", *arguments)
    is_shown = "tucked [inlined]" in result.stdout
    assert is_shown != (MISSING in result.stderr), result
    return is_shown


@pytest.mark.parametrize("compiler, version, packer", PACKED.values(), ids=PACKED)
def test_a_package_is_read_and_archived(work, compiler, version, packer):
    build(work, compiler, version)
    plant(work, "app", {"main;outer": 100})
    work.shell(f"{packer} -o packed app.dwo; rm app.dwo")
    assert not has_inlined(work)
    work.shell("mkdir away; cp packed away/app.dwp")
    assert has_inlined(work, "--image-path=away")
    work.shell("mv packed app.dwp; oparchive -o box; rm -r app app.dwp away")
    assert has_inlined(work, "archive:box")


@pytest.mark.parametrize("how", ["packed", "unpacked"])
def test_rust(work, how):
    work.write(
        "app.rs",
        """#![no_std]
        #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }
        #[inline(always)] fn tucked(n: u64) -> u64 { n.wrapping_mul(n) ^ n >> 3 }
        #[no_mangle] pub extern "C" fn outer(n: u64) -> u64 { tucked(n) }""",
    )
    options = f"-Csplit-debuginfo={how} -Cpanic=abort -Clink-arg=-Wl,--build-id"
    # Before version 1.65, the first of these options counts as unstable.
    options += " -Zunstable-options"
    work.shell(f"RUSTC_BOOTSTRAP=1 rustc -O -g --crate-type=cdylib {options} -o app app.rs")
    plant(work, "app", {"outer": 100})
    assert "app::tucked" in work.out("opreport", "--tree", "--inline")


def test_a_recording_keeps_its_files(work):
    build(work)
    work.run("operf", "./app")
    build(work, head="\n", tail="SPIN(1);")
    assert has_inlined(work)
    work.shell("rm app app.o app.dwo; oparchive -o box; rm -r oprofile_data")
    assert has_inlined(work, "archive:box")
    assert len(list(work.path.glob("box/images/*.dwo-*"))) == 1


def test_a_history_keeps_its_files_before_a_deploy(work):
    build(work)
    work.write(
        "script",
        """trap 'opcontrol --shutdown --force' EXIT
        opcontrol --session-dir=oprofile_data --event=cpu-clock --max-size=15M --pid=$$ --start
        until ls oprofile_data/images/*.dwo-* oprofile_data/images/*.source-*; do ./app; done""",
    )
    work.run("timeout", "100", "sh", "-e", "script")
    work.shell("rm app app.o app.dwo app.c")
    assert has_inlined(work)
    assert "SPIN" in work.out("opannotate", "--source")


def unit_id(work):
    return re.search(r"DWO_id = (\w+)", work.out("llvm-dwarfdump", "app.dwo"))[1]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", ["app.dwo", "app.dwp"])
@pytest.mark.parametrize("tail, keeps_id", [("SPIN(1);", False), ('__asm__("nop; nop");', True)])
def test_a_file_of_another_build_is_not_used(work, compiler, name, tail, keeps_id):
    build(work, compiler, tail=tail)
    other = unit_id(work)
    work.shell("llvm-dwp -o other app.dwo" if name == "app.dwp" else "cp app.dwo other")
    build(work, compiler, tail='__asm__("nop");')
    assert (unit_id(work) == other) == keeps_id
    plant(work, "app", {"main;outer": 100})
    assert has_inlined(work)
    work.shell(f"rm app.dwo; mv other {name}")
    assert not has_inlined(work)


def test_a_file_that_was_compiled_after_the_link_is_not_used(work):
    """Clang's id leaves out line numbers, and a comment changes no function's size."""
    build(work, "clang")
    plant(work, "app", {"main;outer": 100})
    work.write("app.c", "/* More. */\n" + SOURCE % "")
    work.compile("app.o", "-c", "app.c", "-gsplit-dwarf", compiler="clang")
    assert not has_inlined(work)


@pytest.mark.parametrize("keep", ["llvm-dwp -o away/app.dwp app.dwo", "cp app.dwo away"])
def test_a_file_from_before_an_edit_that_shifted_lines_is_not_used(work, keep):
    build(work, "clang")
    old = unit_id(work)
    work.shell(f"mkdir away; {keep}; touch -d -1min away/*")
    build(work, "clang", head="/* More. */\n")
    assert unit_id(work) == old
    plant(work, "app", {"main;outer": 100})
    work.shell("rm app.dwo")
    assert not has_inlined(work, "--image-path=away")
    # To be older than the program is no fault, as a program may be stripped after its link.
    work.shell("touch -d -2min app.c spin.h")
    assert has_inlined(work, "--image-path=away")


def test_a_package_with_one_outdated_unit_is_not_kept(work):
    work.write("more.c", "int more(int n) { return n + 1; }")
    work.compile("more.o", "-c", "more.c", "-gsplit-dwarf", compiler="clang")
    build(work, "clang")
    work.shell(
        "llvm-dwp -o app.dwp more.dwo app.dwo; touch -d -2min more.c; touch -d -1min app.dwp"
    )
    build(work, "clang", head="/* More. */\n")
    work.compile("app", "more.o", "app.o")
    plant(work, "app", {"more": 50, "main;outer": 50})
    work.shell("rm *.dwo; oparchive -o box; rm app.dwp")
    assert not has_inlined(work, "archive:box")


def test_a_package_that_is_cut_during_a_report_costs_only_inlined_functions(work):
    build(work)
    plant(work, "app", {"main;outer": 100})
    work.shell("llvm-dwp -o whole.dwp app.dwo; rm app.dwo; touch empty")
    work.provide("spoiler.so", "spoiler.c", "-shared", "-fPIC")
    environment = {
        "LD_PRELOAD": str(work / "spoiler.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "SPOIL_FILE": "app.dwp",
        "SPOIL_WITH": "empty",
    }
    notes = ""
    for moment in range(1, 6):
        work.run("cp", "whole.dwp", "app.dwp")
        result = work.run(
            "opreport",
            "-ln",
            "--inclusive",
            "--inline",
            env=environment | {"SPOIL_AFTER": str(moment)},
        )
        assert re.search(r"^100 .* outer$", result.stdout, re.M)
        notes += result.stderr
    assert "app.dwp changed while it was being read" in notes


def test_types_in_sections_of_their_own(work):
    build(work, "gcc", "-fdebug-types-section")
    plant(work, "app", {"main;outer": 100})
    assert has_inlined(work)
