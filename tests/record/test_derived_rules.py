"""Stacks through code whose call-frame rules are missing or wrong."""

import collections
import platform
import re
import subprocess

import pytest

import pythons
from bounds import expect_between
from harness import BUILD, PROGRAMS, SMALL_STACKS, needs_x86
from rule_oracle import compare_rules

PROBE = BUILD / "tests/probe"
SHAPES = re.findall(r"\bX\((\w+)\)", (PROGRAMS / "shapes.c").read_text())
FRAME_POINTERS = ["-fomit-frame-pointer", "-fno-omit-frame-pointer"]


def provide_shapes(workspace, *flags):
    workspace.provide("shapes", "shapes.c", "shapes_x86_64.S", "-static", *flags)


def walk(workspace, mode, program, *command, **options):
    """For each snapshot that @command writes: the verdict, and the frames that were not found."""
    with open(workspace / "saved", "wb") as saved:
        workspace.run(*command, stdout=saved, **options)
    with open(workspace / "saved", "rb") as saved:
        lines = workspace.out(PROBE, mode, program, stdin=saved).splitlines()
    return [(words[6], int(words[5]) - int(words[7])) for words in map(str.split, lines)]


def stacks_in(workspace, function):
    lines = workspace.out("opexport", "--format=folded").splitlines()
    stacks = {line.rpartition(" ")[0] for line in lines}
    return {stack.partition(";main;")[2] for stack in stacks if stack.endswith(f";{function}")}


@needs_x86
@pytest.mark.parametrize("flag", FRAME_POINTERS)
def test_each_instruction_has_its_true_callers(work, flag):
    provide_shapes(work, flag)
    verdicts = {}
    for name in SHAPES:
        walks = walk(work, "walk", "shapes", "./shapes", "step", name)
        verdicts[name] = collections.Counter(verdict for verdict, _ in walks)
    # Only the two instructions before its frame pointer is set have no rule, in each of two calls.
    passes = verdicts.pop("passes_on_the_stack")
    assert passes.total() - passes["right"] <= 4 and not passes["wrong"], passes
    for name in ("interprets", "hides_its_return"):
        assert set(verdicts.pop(name)) == {"right", "marked" if "no-omit" in flag else "short"}
    assert {name: set(each) for name, each in verdicts.items()} == dict.fromkeys(
        verdicts, {"right"}
    )
    assert len(verdicts) > 10 and min(each["right"] for each in verdicts.values()) > 15


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
@pytest.mark.parametrize("flag", FRAME_POINTERS)
def test_a_walk_by_derived_rules_alone_matches_libgcc(work, machine, flag):
    work.compile("snapshots", "snapshots.c", "-static", flag, compiler=f"{machine}-linux-gnu-gcc")
    emulator = [] if machine == platform.machine() else [f"qemu-{machine}", "-cpu", "max"]
    command = [*emulator, "./snapshots"]
    walks = walk(work, "walk-without-rules", "snapshots", *command, env={"QEMU_SINGLESTEP": "1"})
    assert len(walks) == 400 and "wrong" not in dict(walks)
    # main() never returns, so its three callers may be missing.
    assert [missing for _, missing in walks if missing > 3] == []


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
def test_derived_rules_agree_with_the_compilers(work, machine):
    compiler = f"{machine}-linux-gnu-gcc"
    library = subprocess.check_output([compiler, "-print-file-name=libresolv.so.2"], text=True)
    verdicts = compare_rules(PROBE, library.strip(), f"{machine}-linux-gnu-objdump")
    total = sum(map(len, verdicts.values()))
    assert total > 3000 and len(verdicts["same"]) > 0.9 * total
    assert len(verdicts["differs"]) < 0.002 * total, verdicts["differs"]


def test_rules_of_aarch64_assembly_are_derived_exactly(work):
    source = PROGRAMS / "shapes_aarch64.S"
    work.run("aarch64-linux-gnu-gcc", "-shared", "-nostdlib", "-o", "shapes.so", source)
    verdicts = compare_rules(PROBE, work / "shapes.so", "aarch64-linux-gnu-objdump")
    assert list(verdicts) == ["same"] and len(verdicts["same"]) > 50, verdicts


@needs_x86
@pytest.mark.parametrize(
    "name, mode, caller",
    [
        ("pushes", "dwarf", "call_pushes"),
        ("pushes", "fp", "call_pushes"),
        ("reads_the_red_zone", "dwarf", "call_reads_the_red_zone"),
        ("hides_its_return", "dwarf", "[unknown caller]"),
    ],
)
def test_recorded_assembly_has_its_caller_or_a_mark(user, name, mode, caller):
    provide_shapes(user, "-fno-omit-frame-pointer")
    options = SMALL_STACKS if mode == "dwarf" else ["--unwind=fp"]
    user.run("operf", *options, "./shapes", "run", name)
    assert stacks_in(user, name) == {f"{caller};{name}"}


@needs_x86
def test_generated_trampolines_need_no_frame_pointer(user):
    provide_shapes(user)
    user.run("operf", *SMALL_STACKS, "./shapes", "generate")
    assert stacks_in(user, "flat") == {"generate;[jit];inner;flat"}


def test_trampolines_of_python(user):
    newer = [version for version in pythons.KNOWN if pythons.minor_of(version) >= 12]
    if not newer:
        pytest.skip("needs Python 3.12 or later")
    user.write("a.py", "def leaf(): sum(i * i for i in range(5000000))\ndef top(): leaf()\ntop()\n")
    user.run("operf", "-g", pythons.python_for(user, newer[0]), "-X", "perf", "a.py")
    lines = user.out("opexport", "--native").splitlines()
    # A sample in a trampoline itself has the name from the perf map, and may have no caller.
    in_leaf = [line for line in lines if re.search(r"leaf \(a.py\)(?!.*;py::[^;]*$)", line)]
    assert in_leaf and all(re.search(r"Py_BytesMain.*top \(.*leaf \(", line) for line in in_leaf)
    # The perf map names each function again, and that must not be a second frame.
    assert not [line for line in in_leaf if re.search("py::(top|leaf).*;", line)]


@pytest.mark.statistical
def test_stacks_in_the_sha512_of_openssl_are_whole(user):
    user.run("operf", "-g", "openssl", "speed", "-seconds", 1, "-bytes", 16384, "sha512")
    expect_between(99, 100 * user.count("whole") / user.count("Stacks"))
    assert "[unknown caller]" not in user.out("opexport", "--format=folded")
