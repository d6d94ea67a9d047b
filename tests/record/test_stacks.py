"""Call stacks: the situations that break walkers, real programs, and the reports on them."""

import collections
import platform
import re
import subprocess

import pytest

from bounds import expect_between, expect_near
from harness import BUILD, CLOCK, PROGRAMS, SMALL_STACKS, assert_shares, needs_root
from workloads import WORKLOADS, prepare

BUILDS = {
    "gcc": ("gcc", []),
    "clang": ("clang", []),
    "gcc-fp": ("gcc", ["-fno-omit-frame-pointer"]),
    "static-lld": ("clang", ["-static", "-fuse-ld=lld"]),
    "debug-frame": ("gcc", ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-gz"]),
}


@pytest.fixture(params=BUILDS)
def built(request, user):
    compiler, flags = BUILDS[request.param]
    user.provide("stacks", "stacks.c", *flags, compiler=compiler)
    return user


def folded(workspace, *arguments):
    lines = workspace.out("opexport", "--format=folded", *arguments).splitlines()
    return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}


def record(workspace, situation, *options):
    workspace.run("operf", CLOCK, *(options or SMALL_STACKS), "./stacks", situation)
    return {
        re.sub(r"\.(constprop|isra)\.\d+", "", stack): count
        for stack, count in folded(workspace).items()
    }


def check(stacks, function, pattern):
    """Every sample in @function must have the stack @pattern."""
    found = {stack: count for stack, count in stacks.items() if stack.endswith(";" + function)}
    assert sum(found.values()) >= 20, stacks
    assert [stack for stack in found if not re.fullmatch(pattern, stack)] == []


ROOT = "stacks;_start;[^[]*;main;"


@pytest.mark.parametrize(
    "situation, function, path",
    [
        ("leaves", "bare_leaf", "leaves;leaf_caller"),
        ("prologues", "framed", "prologues;framed_caller"),
        ("ends_in_call", "never_returns", "ends_in_call"),
        ("signals", "spin", r"signals;handle_alarm;interrupted;\w+;handler"),
        ("sorts", "spin", "sorts;.*sort.*;compare"),
        ("allocates", "spin", "allocates;use"),
        ("aligns", "spin", "aligns;use"),
    ],
)
def test_true_callers(built, situation, function, path):
    check(record(built, situation, *SMALL_STACKS, "-F", 4000), function, f"{ROOT}{path};{function}")


@pytest.mark.parametrize(
    "situation, near, far",
    [("large", "large;use;spin", ""), ("alternate", "handler;spin", "alternate;.*")],
)
def test_whole_or_marked_as_cut(built, situation, near, far):
    stacks = record(built, situation, "-g")
    # Beyond the copy, frame pointers lead as far as the function that calls main().
    root = f"({ROOT}|stacks;__libc_start_call_main;main;)"
    check(
        stacks, "spin", rf"({root}{far}|stacks;\[truncated\];(interrupted;\w+;|\w+;main;)?){near}"
    )
    cut = sum(count for stack, count in stacks.items() if "[truncated]" in stack)
    assert built.count("Stacks") - built.count("whole") == cut
    assert (cut > 20) == ("hang under [truncated]" in built.run("opreport").stderr)


def test_frame_pointers_reach_beyond_the_copy(user):
    user.provide("stacks", "stacks.c", "-fno-omit-frame-pointer")
    check(record(user, "large", "-g"), "spin", r"stacks;.*;main;large;use;spin")
    check(
        record(user, "leaves", "-g", "--unwind=fp"),
        "bare_leaf",
        ".*;main;leaves;leaf_caller;bare_leaf",
    )
    check(
        record(user, "recurses", "-g", "--stack-size=64"),
        "spin",
        ".*;main;recurses;((direct;){21}|(ping;pong;){10}ping;)spin",
    )


def test_the_end_of_the_kernels_chain_is_a_limit_of_depth(user):
    source = "KEEP void down(int n) { if (n) down(n - 1); else SPIN(200); AFTERWARDS(); }"
    user.write("deep.c", f'#include "spin.h"\n{source}\nint main(void) {{ down(300); }}')
    user.compile("deep", "deep.c", "-fno-omit-frame-pointer")
    assert "cut at the depth limit" in user.run("operf", "--unwind=fp", "./deep").stderr


def test_code_without_rules_is_walked_by_frame_pointers(user):
    user.provide(
        "stacks",
        "stacks.c",
        "-fno-omit-frame-pointer",
        "-g0",
        "-fno-asynchronous-unwind-tables",
        "-fno-unwind-tables",
    )
    check(record(user, "leaves"), "bare_leaf", ROOT + "leaves;leaf_caller;bare_leaf")
    check(record(user, "sorts"), "spin", ROOT + "sorts;.*;compare;spin")


def test_cheap_mode_invents_no_caller(user):
    user.provide("stacks", "stacks.c", "-fomit-frame-pointer")
    check(
        record(user, "allocates", "-g", "--unwind=fp"),
        "spin",
        r"stacks;\[truncated\];(main;)?allocates;use;spin",
    )
    assert "--unwind=dwarf needs none" in user.run("opreport").stderr


def call_graph(workspace, name):
    """The callers and callees of @name, with their samples."""
    entry = workspace.json("opreport", "-c", "-i", name)["symbols"][0]
    return [
        {arc["name"]: arc["counts"][0]["samples"] for arc in entry[side]}
        for side in ("callers", "callees")
    ]


def inclusive(workspace, *arguments):
    rows = workspace.json("opreport", "--inclusive", *arguments)["symbols"]
    text = workspace.out("opreport", "-l", "--inclusive", "-n", *arguments)
    totals = [row["inclusive"][0]["samples"] for row in rows]
    assert (
        [int(line.split()[0]) for line in text.splitlines()]
        == totals
        == sorted(totals, reverse=True)
    )
    return {row["name"]: row["inclusive"][0]["percent"] for row in rows}


@pytest.mark.statistical
def test_recursion_counts_a_sample_once(built):
    record(built, "recurses")
    shares = inclusive(built)
    expect_near(
        [shares[name] for name in ("main", "direct", "ping", "pong")], [100, 50, 50, 50], abs=3
    )
    callers, callees = call_graph(built, "direct")
    assert callers["direct"] == callees["direct"] == callers["recurses"] == callees["spin"]
    callers, callees = call_graph(built, "ping")
    assert set(callers) == {"recurses", "pong"} and "ping" not in callees


@pytest.mark.statistical
def test_call_that_never_returns_has_its_own_line(built):
    record(built, "ends_in_call")
    assert "next_function" not in built.out("opreport", "--tree", "-t", 0)
    expect_between(97, inclusive(built, "--inline")["ends_in_call"])


@pytest.mark.statistical
def test_inlined_functions(built):
    stacks = record(built, "inlines")
    check(stacks, "inlines", ROOT + "inlines")
    assert re.search(
        "% of inlines is code inlined into it; --inline", built.run("opreport", "-l").stderr
    )
    assert_shares(built.symbols("--inline"), {"inner [inlined]": 75, "spin": 25, "inlines": 0})
    check(folded(built, "--inline"), "inner", ROOT + "inlines;middle;inner")
    assert re.search(
        r"\|- middle \[inlined\]\n.*\|  inner \[inlined\]\n", built.out("opreport", "--tree")
    )
    assert "inner" not in built.out("opreport", "--tree", "--no-inline")
    assert_shares(built.symbols("--focus=midd*"), {"inlines": 100})
    assert_shares(built.symbols("--ignore=middle"), {"spin": 100})
    lines = built.json("opreport", "--by=line", "-i", "inlines")["rows"]
    assert sum(line["counts"][0]["samples"] for line in lines) == built.symbols()[0].samples
    assert "did you mean inlines" in built.error("opreport", "--by=line", "-i", "inlnes")


@pytest.mark.statistical
def test_trees_and_filters(user):
    user.provide("stacks", "stacks.c")
    total = sum(record(user, "recurses").values())
    down = user.run("opreport", "--tree", "-n")
    assert len(down.stdout.splitlines()) <= 60 and down.stdout.split()[0] == str(total)
    everything = user.out("opreport", "--tree", "-n", "-t", 0).splitlines()
    assert sum(int(line.split()[2]) for line in everything) == total
    up = user.out("opreport", "--tree", "callers", "-n", "-t", 20)
    assert re.search(r"- spin\n.*\|- (direct|ping)\n", up) and "main" in up
    kept, dropped = (sum(folded(user, f"--{how}=pong").values()) for how in ("focus", "ignore"))
    assert kept + dropped == total
    expect_near(kept, total / 2, rel=0.06)
    assert f" {kept} 100.000 stacks" in user.out("opreport", "--focus=pong")
    assert "did you mean pong?" in user.error("opreport", "--focus=pongg")
    user.run("operf", "./stacks", "recurses")
    assert "no call stacks; record them with operf -g" in user.run("opreport", "-c").stderr


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_kernel_and_user_stacks_are_joined_and_depth_is_limited(work):
    work.provide("situations", "situations.c")
    work.run("operf", "-g", "./situations", "in-kernel")
    stacks = folded(work)
    assert re.search(
        ";main;in_kernel;_*(libc_)?read;.*sys_read;vfs_read", max(stacks, key=stacks.get)
    )
    work.shell(
        """trap 'opcontrol -h' EXIT; opcontrol --session-dir=d -c 2 --start
        ./situations in-kernel"""
    )
    stacks = folded(work, "--session-dir=d", "image:situations")
    assert max(stack.count(";") for stack in stacks) == 4
    expect_between(701, work.count("at the depth limit", "--session-dir=d"))


@pytest.mark.statistical
@pytest.mark.parametrize(
    "name, least",
    [
        ("g++", 99.5),
        ("python", 99),
        ("xz", 99),
        ("rust", 99),
        ("go", 99),
    ],
)
def test_real_programs_reach_their_outermost_frames(anyone, name, least):
    if name in WORKLOADS:
        command = prepare(anyone, name)
    else:
        build, source = (
            (["rustc", "-O"], "work.rs") if name == "rust" else (["go", "build"], "work.go")
        )
        build += ["-o", anyone / "work", PROGRAMS / source]
        anyone.provide_built(
            "work", source, lambda: subprocess.run(build, env=anyone.environment, check=True)
        )
        command = ["./work"]
    anyone.run("operf", "-g", *command)
    expect_between(least, 100 * anyone.count("whole") / anyone.count("Stacks"))
    assert anyone.count("lost in the kernel") == 0
    roots = collections.Counter(stack.split(";")[1] for stack in folded(anyone))
    assert not [stack for stack in folded(anyone) if re.search(r";.*;runtime\.mstart\.", stack)]
    assert all(
        re.search(r"start|clone|goexit|rt0|mcall|morestack|truncated|^sub_|^\[", root)
        for root in roots
    ), roots


@pytest.mark.parametrize(
    "machine, flags",
    [
        ("aarch64", ""),
        ("aarch64", "-mbranch-protection=standard"),
        ("aarch64", "-fomit-frame-pointer"),
        ("x86_64", ""),
        ("x86_64", "-fno-omit-frame-pointer"),
    ],
)
def test_saved_stacks_of_both_architectures_match_libgcc(work, machine, flags):
    work.compile(
        "snapshots", "snapshots.c", "-static", *flags.split(), compiler=f"{machine}-linux-gnu-gcc"
    )
    emulator = [] if machine == platform.machine() else [f"qemu-{machine}", "-cpu", "max"]
    with open(work / "saved", "wb") as saved:
        work.run(*emulator, "./snapshots", stdout=saved, env={"QEMU_SINGLESTEP": "1"})
    with open(work / "saved", "rb") as saved:
        results = [
            line.split()
            for line in work.out(
                BUILD / "tests/probe", "walk", "snapshots", stdin=saved
            ).splitlines()
        ]
    assert len(results) == 400 and {result[0] for result in results} == {"whole"}
    # libgcc gives up in a PLT stub, which has no rules.
    assert [result for result in results if result[1] != "same" and int(result[5]) > 1] == []
    assert len({result[3] for result in results}) > 20
    if emulator:
        assert any(result[2] == "signed" for result in results) == ("protection" in flags)
