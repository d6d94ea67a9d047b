"""The JDKs that the tests profile, and the known profiles of tests/programs/Planted.java."""

import collections
import glob
import os
import pathlib
import re
import shutil
import subprocess

from bounds import expect_between, expect_near
from harness import PROGRAMS, SPLIT
from sharing import make_once

SOURCE = (PROGRAMS / "Planted.java").read_text().splitlines()
LACKS_A_FRAME = re.compile(r"\[(truncated|unknown|jit)")
# From the thread's root to the frame in which Planted.java spends its time.
ROOT = r"java;[^[]*JavaMain;[^[]*Planted\.main;(Planted\.\w+;)*Planted\.spend;"
# Whatever the frames in the "calls" situation end at, they begin like this.
CALLS = "Planted.first Planted$$Lambda.area lambda Planted.second Planted.third Planted.fourth"
WAYS_TO_CALL = {
    "interpreted": "-Xint",
    "c1": "-XX:TieredStopAtLevel=1 -XX:-Inline",
    "c2": "-XX:-Inline",
    "adapters": "-XX:-Inline -XX:CompileCommand=exclude,Planted::third"
    " -XX:CompileCommand=exclude,Planted::lambda*",
}
WAYS_TO_C = "-Xint", "-Xcomp -XX:CompileCommand=compileonly,Planted::*"


def version_of(home):
    said = subprocess.run([f"{home}/bin/java", "-fullversion"], capture_output=True, text=True)
    found = re.search(r'"(?:1\.)?(\d+(\.\d+)*)', said.stderr)
    return found[1] if found else None


def find():
    """The system's and those in OPSIGHT_JAVAS, or else in /usr/lib/jvm, by their versions."""
    named, system = os.environ.get("OPSIGHT_JAVAS"), shutil.which("javac", path="/usr/bin")
    homes = [pathlib.Path(system).resolve().parents[1]] if system else []
    homes += named.split(":") if named else sorted(glob.glob("/usr/lib/jvm/*"))
    found = {}
    for home in homes:
        if os.path.exists(f"{home}/bin/javac") and (version := version_of(home)):
            found.setdefault(version, pathlib.Path(home).resolve())
    return found


def major_of(version):
    return int(version.split(".")[0])


FOUND = find()
KNOWN = {version: home for version, home in FOUND.items() if 11 <= major_of(version) <= 25}
UNKNOWN = {version: home for version, home in FOUND.items() if version not in KNOWN}


def plant(work):
    """Puts Planted.java, its classes and its native library in @work."""
    home = next(iter(KNOWN.values()))
    command = home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "--release", "11", "-d"
    classes = work.cache / "planted-classes"
    make_once(
        classes, lambda: subprocess.run([*command, classes, PROGRAMS / "Planted.java"], check=True)
    )
    for path in classes.iterdir():
        work.write(path.name, path.read_bytes())
    work.source("Planted.java")
    headers = f"-I{home}/include", f"-I{home}/include/linux"
    work.provide("libplanted.so", "planted_jni.c", "-shared", "-fPIC", *headers)


def line_of(mark):
    return next(number for number, line in enumerate(SOURCE, 1) if line.endswith(f"// {mark}"))


def stacks_of(work, *arguments):
    """The samples of each folded stack, without the frames of an interrupt."""
    found = collections.Counter()
    for line in work.out("opexport", "--format=folded", *arguments).splitlines():
        stack, count = line.rsplit(" ", 1)
        found[re.sub(r" \([\w/]+\.java\)|;(asm_|el0t_).*", "", stack)] += int(count)
    return found


def count(stacks, pattern):
    return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack))


def expect_whole(stacks):
    """Bounds the stacks that lack no frame. Those in the JDK's classes need a larger copy."""
    java = {
        stack: n
        for stack, n in stacks.items()
        if re.search(r"Planted|Java f|\[jit", stack) and not re.search(r";(java|jdk|sun)\.", stack)
    }
    cut = {stack: n for stack, n in java.items() if LACKS_A_FRAME.search(stack)}
    expect_between(99, 100 - 100 * sum(cut.values()) / sum(java.values()), context=str(cut))


def expect_split(work, *arguments):
    """Bounds the split, out of all samples in the planted functions and in those of unknown name."""
    rows = work.symbols(*arguments)
    named = {row.name: row.samples for row in rows}
    whole = sum(named.get(f"Planted.{name}", 0) for name in (*SPLIT, "split"))
    unsure = r"\[(unknown Java|jit|loop in or below Planted)"
    whole += sum(row.samples for row in rows if re.search(unsure, row.name))
    expect_between(150, whole, context=str(rows[:8]))
    found = {name: 100 * named.get(f"Planted.{name}", 0) / whole for name in SPLIT}
    expect_near(found, SPLIT, abs=3, context=str(rows[:8]))
    expect_hot_lines(work, named, *arguments)
    return found


def expect_hot_lines(work, named, *arguments):
    """@named has the samples of each function."""
    text = work.out("opreport", "--by=line", *arguments)
    for name in SPLIT:
        hottest = re.search(rf"(\d+) .* Planted\.java:(\d+) +Planted\.{name}$", text, re.M)
        assert int(hottest[2]) == line_of(f"hot: {name}"), text
        expect_between(90, 100 * int(hottest[1]) / named[f"Planted.{name}"], context=text)


def check_calls(stacks):
    """No stack of the "calls" situation has a wrong frame, or lacks one without saying so."""
    for stack in stacks:
        names = re.sub(r"Planted\.lambda\$static\$\d", "lambda", stack).split(";")
        ours = [name for name in names if name in CALLS.split()]
        if ours and not LACKS_A_FRAME.search(stack):
            assert re.match(ROOT + r"Planted\$\$Lambda\.applyAsLong;Planted\.first", stack), stack
            assert ours == CALLS.split()[: len(ours)], stack
    expect_between(100, count(stacks, r"Planted\.first"))
    expect_whole(stacks)


def check_native(stacks):
    """All stacks of the "native" situation lead from Java through C, and back."""
    native = ROOT + r"[^;]+;Planted\.inC;Java_Planted_inC;"
    assert count(stacks, native + "work_in_c$") and count(stacks, native + r"[^[]*Planted\.ten$")
    assert count(stacks, r"^[^[]*(work_in_c|calledBack)") == count(
        stacks, native + r"(work_in_c|[^[]*Planted\.calledBack)"
    )
    expect_whole(stacks)
