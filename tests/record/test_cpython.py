"""Python programs with known profiles, in each CPython that is found, with and without BPF."""

import collections
import os
import re
import signal
import subprocess

import pytest

import pythons
from bounds import expect_between, expect_near
from harness import SMALL_STACKS, SPLIT, needs_namespaces, needs_root
from pythons import PROGRAM, UNKNOWN, python_for, scripts_of, share, split_of, stacks_of

# A batch thread preempts no other, so the recorder reads only once the program has blocked or has
# used up its time slice.
LATE_OPERF = "chrt", "--batch", 0, "operf"
USUAL_SCHEDULING = "chrt", "--other", 0

pytestmark = pytest.mark.statistical


@pytest.fixture(params=pythons.KNOWN)
def version(request):
    return request.param


def record(work, python, *arguments, options=("-g",), operf=("operf",)):
    command = *([] if operf[0] == "operf" else USUAL_SCHEDULING), python, work.source(PROGRAM)
    return work.run(*operf, *options, *command, *arguments)


def test_split_and_hot_lines(anyone, version, record_property):
    record(anyone, python_for(anyone, version), "split", 0.7, options=("-F", 4000))
    record_property("figures", pythons.expect_split(anyone))


def test_callers_of_brief_functions(anyone, version, record_property):
    record(anyone, python_for(anyone, version), "brief", 2.6, options=(*SMALL_STACKS, "-F", 3000))
    stacks = stacks_of(anyone)
    record_property("figures", (split_of(stacks), share(stacks, lambda stack: UNKNOWN in stack)))
    expect_near(split_of(stacks), SPLIT, abs=3)


# The callers of spin(), below <module> and everything() on the main thread.
TRUE_CALLERS = [
    "callbacks callbacks.<locals>.key callbacks.<locals>.compare",
    "threads.<locals>.first",
    "threads.<locals>.second",
    "generators generators.<locals>.outer generators.<locals>.inner",
    "coroutines coroutines.<locals>.left coroutines.<locals>.step",
    "coroutines coroutines.<locals>.right coroutines.<locals>.step",
    "forks forks.<locals>.child",
    "objects Größe.__init__ Größe.測定",
    " ".join(["recursion"] * 201),
    *(f"passing <module> (<piece {number}>)" for number in range(3)),
]


def test_true_stacks(anyone, version, record_property):
    record(anyone, python_for(anyone, version), "everything", 0.12)
    spinning = collections.Counter(
        {stack: n for stack, n in stacks_of(anyone).items() if "spin" in scripts_of(stack)[-1:]}
    )
    expected = {
        f"{'' if callers.startswith('threads') else '<module> everything '}{callers} spin"
        for callers in TRUE_CALLERS
    }
    if pythons.minor_of(version) == 10:
        expected = {re.sub(r"\S+\.", "", stack) for stack in expected}
    assert {" ".join(scripts_of(stack)) for stack in spinning if UNKNOWN not in stack} == expected
    for stack in spinning:
        if any(name.endswith("compare") for name in scripts_of(stack)) and UNKNOWN not in stack:
            assert re.search(r"key \(.*;ffi_call;.*qsort.*compare \(", ";".join(stack)), stack
    doubt = share(spinning, lambda stack: UNKNOWN in stack)
    record_property("figures", doubt)
    expect_between(0, doubt, 1 if anyone.is_privileged else 30)
    # The line table of each piece makes one long jump.
    lines = anyone.out("opreport", "--by=line")
    for number in range(3):
        assert f"<piece {number}>:{1000 * (number + 1) + 1}" in lines


def record_native_spin(work, version, situation, options):
    work.provide("libneighbours.so", "neighbours.c", "-shared", "-fPIC")
    record(work, python_for(work, version), situation, options=options)
    stacks = stacks_of(work)
    spinning = collections.Counter({s: n for s, n in stacks.items() if "native_spin" in s})
    expect_between(200, spinning.total())
    return spinning


def test_a_native_thread_does_not_get_its_neighbours_frames(anyone, version):
    """Its stack is cut, so the walk does not show where it ends."""
    spinning = record_native_spin(anyone, version, "neighbours", ("-g", "--stack-size=8K"))
    assert all("[truncated]" in stack and not scripts_of(stack) for stack in spinning), spinning


def test_a_native_thread_with_a_whole_stack_has_no_script_frames(user):
    spinning = record_native_spin(user, next(iter(pythons.KNOWN)), "neighbours", ("-g",))
    assert not any(scripts_of(stack) for stack in spinning), spinning


def test_frames_are_found_from_far_down_the_stack(user, version):
    spinning = record_native_spin(user, version, "far_down", ("-g", "--stack-size=8K"))
    callers = {tuple(scripts_of(stack)) for stack in spinning}
    assert callers - {(UNKNOWN,)} == {("<module>", "far_down")}


def test_numpy(anyone, version):
    python = python_for(anyone, version)
    if subprocess.run([python, "-c", "import numpy"], capture_output=True).returncode:
        pytest.skip("needs numpy")
    record(anyone, python, "arrays", 0.3)
    stacks = stacks_of(anyone)
    sines = [
        stack for stack in stacks if scripts_of(stack)[-1:] and "sines" in scripts_of(stack)[-1]
    ]
    assert {tuple(scripts_of(stack)[:-1]) for stack in sines} - {(UNKNOWN,)} == {
        ("<module>", "arrays")
    }
    # The time is in numpy's own code, or in the library that it calls.
    expect_between(200, sum(stacks[stack] for stack in sines if "sines" not in stack[-1]))


def check_sleeper(work, result, record_property):
    stacks = stacks_of(work)
    napping = collections.Counter(
        {s: n for s, n in stacks.items() if {"naps", "worker", "sleeper"} & set(scripts_of(s))}
    )
    found = share(napping, lambda stack: "sleeper" in scripts_of(stack))
    record_property("figures", (found, float(result.stdout)))
    expect_between(0, found, float(result.stdout) + 3)
    expect_between(50, share(stacks, lambda stack: "worker" in scripts_of(stack)))


def test_sleeper_gets_only_its_own_time(anyone, version, record_property):
    check_sleeper(anyone, record(anyone, python_for(anyone, version), "naps", 0.6), record_property)


@pytest.mark.parametrize("situation", ["naps", "short_naps"])
def test_late_reads_are_not_charged_to_the_sleeper(user, version, situation, record_property):
    result = record(user, python_for(user, version), situation, 0.6, operf=LATE_OPERF)
    stacks = stacks_of(user)
    found = share(stacks, lambda stack: "sleeper" in scripts_of(stack))
    doubt = sum(count for stack, count in stacks.items() if UNKNOWN in stack)
    record_property("figures", (found, float(result.stdout), 100 * doubt / stacks.total()))
    expect_between(0, found, float(result.stdout) + 3)
    assert user.count("with an unknown function") == doubt > 0


def test_late_reads_keep_the_innermost_function(user, version, record_property):
    record(user, python_for(user, version), "split", 0.7, options=("-F", 4000), operf=LATE_OPERF)
    stacks = stacks_of(user)
    record_property("figures", (split_of(stacks), share(stacks, lambda stack: UNKNOWN in stack)))
    expect_near(split_of(stacks), SPLIT, abs=3)


def test_a_recorder_that_is_always_late_finds_the_functions(user, record_property):
    """Debian's build has its instruction pointer in a register in only half of the samples."""
    process = user.start(pythons.SYSTEM, user.source(PROGRAM), "split", 60)
    try:
        user.run(*LATE_OPERF, *SMALL_STACKS, "-F", 3000, f"--pid={process.pid}", "--duration=1.5s")
    finally:
        process.kill()
        process.communicate()
    nameless = share(stacks_of(user), lambda stack: scripts_of(stack)[-1:] == [UNKNOWN])
    record_property("figures", nameless)
    expect_between(0, nameless, 20)


@needs_root
def test_stacks_of_a_real_program_are_whole(work, version, record_property):
    record(work, pythons.KNOWN[version], "library", 1.5)
    stacks = stacks_of(work)
    whole = share(stacks, lambda stack: not any(re.match(r"\[(unk|trunc)", f) for f in stack))
    record_property("figures", whole)
    expect_between(99, whole)
    expect_between(
        80, share(stacks, lambda stack: scripts_of(stack)[:2] == ["<module>", "library"])
    )


@pytest.mark.parametrize("is_contained", [False, pytest.param(True, marks=needs_namespaces)])
def test_attach(anyone, is_contained):
    """The container has pids of its own, and its program is in a file system that only it sees."""
    program = anyone.source(PROGRAM)
    script = f"exec {pythons.SYSTEM} {program} split 60"
    command = "sh", "-c", script
    if is_contained:
        if not anyone.is_privileged:
            pytest.skip("needs root")
        inside = f"mount -t tmpfs none /mnt; cp {pythons.SYSTEM} {program} /mnt; cd /mnt"
        script = f"{inside}; PYTHONHOME=/usr exec ./python3 {program} split 60"
        command = "unshare", "-mpf", "--kill-child", "sh", "-ec", script
    process = anyone.start(*command)
    try:
        anyone.run("operf", *SMALL_STACKS, "-F", 3000, f"--pid={process.pid}", "--duration=2s")
    finally:
        process.kill()
        process.communicate()
    stacks = stacks_of(anyone)
    expect_near(split_of(stacks), SPLIT, abs=4)
    expect_between(60, share(stacks, lambda s: scripts_of(s)[:2] == ["<module>", "split"]))


@pytest.mark.alone
def test_a_stalled_recorder_holds_up_only_one_allocation(user):
    user.write(
        "app.py",
        """import ctypes, threading, time
for _ in range(100):
    bytearray(1 << 24)
    time.sleep(0.01)
print("ready", flush=True)
input()
waits = 0
for _ in range(3):
    start = time.monotonic()
    thread = threading.Thread(target=ctypes.CDLL(None).malloc, args=(1 << 24,))
    thread.start()
    thread.join()
    waits += time.monotonic() - start > 3
print(waits, flush=True)
""",
    )
    recorder = user.start("operf", "--heap", pythons.SYSTEM, "app.py", stdin=subprocess.PIPE)
    assert recorder.stdout.readline() == "ready\n"
    os.kill(recorder.pid, signal.SIGSTOP)
    try:
        print(file=recorder.stdin, flush=True)
        waits = recorder.stdout.readline()
    finally:
        os.kill(recorder.pid, signal.SIGCONT)
    user.finish(recorder)
    assert waits == "1\n"


def test_old_version_is_said_to_be_unknown(work):
    if not pythons.OLD:
        pytest.skip("needs a CPython before 3.10")
    work.run("operf", pythons.OLD[-1], "-c", "for i in range(5000000): pass")
    report = work.run("opreport", "-l")
    assert "versions of CPython before 3.10 are not known" in report.stderr
    assert "<module>" not in report.stdout


def test_future_version_is_said_to_be_unknown(work):
    work.write(
        "future.c",
        """const unsigned long Py_Version = 0x036300f0;
        const char *Py_GetVersion(void) { return "3.99.0"; }
        int main(void) { for (volatile int i = 0; i < 100000000; i++) continue; }""",
    )
    work.compile("future", "future.c", "-rdynamic")
    work.run("operf", "./future")
    assert "this build of CPython 3.99 is not known" in work.run("opreport", "-l").stderr
