"""The CPython interpreters that the tests profile, and the profiles of situations.py."""

import collections
import glob
import os
import re
import subprocess

import pytest

from bounds import expect_between, expect_near
from harness import PROGRAMS, SPLIT

PROGRAM = "situations.py"
UNKNOWN = "[unknown Python function]"
SYSTEM = "/usr/bin/python3"
PLACES = "/usr/bin/python3.*", "/usr/local/bin/python3.*", "~/.pyenv/versions/3.*/bin/python3"
DESCRIBE = """import sys
shared = "libpython" in open("/proc/self/maps").read()
print("%d.%d.%d" % sys.version_info[:3] + sys.abiflags + ("-shared" if shared else ""))"""


def find():
    """The system's and those in OPSIGHT_PYTHONS, or else in the usual places, by their versions."""
    named = os.environ.get("OPSIGHT_PYTHONS")
    usual = (path for place in PLACES for path in sorted(glob.glob(os.path.expanduser(place))))
    paths = named.split(":") if named else [path for path in usual if "config" not in path]
    found = {}
    for path in SYSTEM, *paths:
        result = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True)
        if not result.returncode:
            found.setdefault(result.stdout.strip(), path)
    return found


def minor_of(version):
    return int(version.split(".")[1])


FOUND = find()
KNOWN = {version: path for version, path in FOUND.items() if 10 <= minor_of(version) <= 15}
OLD = [path for version, path in FOUND.items() if minor_of(version) < 10]


def python_for(work, version):
    path = KNOWN[version]
    try:
        work.run(path, "-c", "")
    except PermissionError:
        pytest.skip(f"this user may not run {path}")
    return path


def stacks_of(work, *arguments):
    """The samples of each stack, as a tuple of names from the root."""
    found = collections.Counter()
    for line in work.out("opexport", "--format=folded", *arguments).splitlines():
        stack, _, count = line.rpartition(" ")
        found[tuple(stack.split(";"))] += int(count)
    return found


def scripts_of(stack):
    """The planted functions in @stack, and the unknown ones."""
    names = (re.sub(r" \[line \d+\]", "", name) for name in stack)
    return [
        name.removesuffix(f" ({PROGRAM})")
        for name in names
        if name.endswith((f"({PROGRAM})", ">)")) and "frozen" not in name or name == UNKNOWN
    ]


def share(stacks, test):
    return 100 * sum(count for stack, count in stacks.items() if test(stack)) / stacks.total()


def split_of(stacks):
    """The percentages of the three functions of the split, out of their sum."""
    shares = {
        name: share(stacks, lambda stack: any(f.endswith(name) for f in scripts_of(stack)))
        for name in SPLIT
    }
    return {name: 100 * value / sum(shares.values()) for name, value in shares.items()}


def expect_split(work):
    """Checks the rows and lines of "split". Returns the split, and the percentage in doubt."""
    samples = work.samples()
    planted = sum(samples[name] for name in SPLIT)
    split = {name: 100 * samples[name] / planted for name in SPLIT}
    expect_near(split, SPLIT, abs=3)
    expect_between(85, 100 * planted / sum(samples.values()))
    source = (PROGRAMS / PROGRAM).read_text().splitlines()
    hottest = re.findall(rf"{PROGRAM}:(\d+)", work.out("opreport", "--by=line"))
    comments = [source[int(number) - 1].partition("# ")[2] for number in hottest[:2]]
    assert comments == ["sixty's hot line", "thirty's hot line"]
    return split, 100 * samples.get(UNKNOWN, 0) / planted
