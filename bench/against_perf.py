"""Opsight and perf in turn, at the same rate, against the project's targets."""

import argparse
import os
import pathlib
import re
import shlex
import signal
import statistics
import subprocess
import sys
import time
from typing import Callable, Optional, Sequence

from common import (
    CHURN,
    COMPILE,
    PROGRAMS,
    TOP,
    Usage,
    cpu_seconds,
    family,
    resident_bytes,
    run,
    scratch,
    session_bytes,
    stored_samples,
    timed,
)

Command = Sequence[str]

PYTHON = ["/usr/bin/python3", str(PROGRAMS / "work.py")]
WORKLOADS = {
    "g++": COMPILE,
    "clang": ["clang++", *COMPILE[1:]],
    "Python": PYTHON,
    "fork storm": ["sh", "-c", "for i in $(seq 1000); do /bin/true & /bin/true; wait; done"],
    "server": ["./server"],
}
OPERF = ["operf", "-e", "cpu-clock", "-F", "997"]
PERF = ["perf", "record", "-qN", "--no-bpf-event", "-e", "cpu-clock", "-F", "997"]
REPORT = ["perf", "report", "--stdio"]
# Both recorders' options, with the same size of stack copy.
MODES: dict[str, tuple[Command, Command]] = {
    "flat": ([], []),
    "stacks": (["-g", "--stack-size=65528"], ["--call-graph=dwarf,65528"]),
}
SETTLING_SECONDS = 3

options = argparse.Namespace()
missed: list[str] = []


def show(
    label: str,
    unit: str,
    ours: Sequence[float],
    theirs: Sequence[float],
    *,
    most: Optional[float] = None,
    most_ratio: Optional[float] = None,
) -> None:
    """Prints the medians, and holds Opsight's against @most, or the ratio against @most_ratio."""
    our, their = statistics.median(ours), statistics.median(theirs)
    line = f"{label:46} {unit:5} {our:9.3f} {their:9.3f} {our / their:7.3f}"
    limit = most if most_ratio is None else most_ratio * their
    if limit is not None:
        target = f"<= {most:g}" if most_ratio is None else f"<= {most_ratio:g} x"
        line += f"  {target:10} {'met' if our <= limit else 'MISSED'}"
        if our > limit:
            missed.append(label)
        if (
            most_ratio
            and min(ours) <= most_ratio * max(theirs)
            and (max(ours) >= most_ratio * min(theirs))
        ):
            line += ", but the runs overlap"
    print(line, flush=True)


def race(label: str, ours: Command, theirs: Command, most_ratio: Optional[float]) -> None:
    """Compares wall times, after one turn that warms the caches."""
    turns = [(timed(*ours), timed(*theirs)) for _ in range(options.runs + 1)][1:]
    for unit, field, target in (("ms", 0, most_ratio), ("ms", 1, None)):
        show(
            "  its CPU time" if field else label,
            unit,
            [1000 * our[field] for our, _ in turns],
            [1000 * their[field] for _, their in turns],
            most_ratio=target,
        )


def record_both(command: Command, ours: Command = (), theirs: Command = ()) -> None:
    timed(*OPERF, *ours, *command)
    timed(*PERF, *theirs, *command)


def profile(recorder: Command, command: Command) -> tuple[Usage, float]:
    """What @command used, as a shell around it saw it, and the CPU time of all the rest."""
    shell = ["bash", "-c", 'TIMEFORMAT="%R %U %S"; { time "$@" 2>&1; } 2>times', "-"]
    total = timed(*recorder, *shell, *command)
    wall, user, system = map(float, pathlib.Path("times").read_text().replace(",", ".").split())
    for path in pathlib.Path().glob("perf.data*"):
        path.unlink()
    return Usage(wall, user + system), total.cpu - user - system


def start() -> None:
    race("operf true", [*OPERF, "true"], [*PERF, "true"], 0.3)
    # With a sample in the kernel, its symbols must be read.
    brief = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=100"]
    race("operf dd, with kernel samples", [*OPERF, *brief], [*PERF, *brief], None)


def largest_hot_function(program: str) -> str:
    """The largest of the 50 functions with most samples, by its linker name."""
    listed = run("nm", "-DS", "--defined-only", program)
    sizes = {name: int(size, 16) for size, name in re.findall(r"^\S+ (\S+) T (\w+)", listed, re.M)}
    hot = [line.split()[-1] for line in run("opreport", "-l", "-D", "none").splitlines()[3:53]]
    return max(hot, key=lambda name: sizes.get(name, 0))


def race_annotation(label: str, function: str, most_ratio: Optional[float]) -> None:
    theirs = ["perf", "annotate", "--stdio", "--no-source", "--no-demangle", "-s", function]
    ours = ["opannotate", "--native", "-a", "-D", "none", "-i", function]
    lines = [run(*command).count("\n") for command in (ours, theirs)]
    race(label, ours, theirs, most_ratio)
    print(f"  {function}: {lines[0]} lines, and {lines[1]} from perf")


def reports() -> None:
    record_both(COMPILE)
    race("opreport -l", ["opreport", "-l"], REPORT, 0.25)
    compiler = run("g++", "-print-prog-name=cc1plus").strip()
    race_annotation("opannotate -a", largest_hot_function(compiler), 0.25)
    record_both(COMPILE, ["-g"], ["--call-graph=dwarf"])
    race("opreport -c", ["opreport", "-c"], [*REPORT, "--no-inline"], 0.1)


def lines() -> None:
    record_both(PYTHON)
    by_line = ["opreport", "--native", "--by=line"]
    if "ceval.c:" not in run(*by_line):
        sys.exit(f"{PYTHON[0]} has no debug data; install python3-dbg")
    race("opreport --by=line, Python", by_line, [*REPORT, "--sort", "srcline"], 0.05)
    race_annotation("opannotate -a, Python", "_PyEval_EvalFrameDefault", None)


def size() -> None:
    for mode, ours, theirs, most in (
        ("flat", (), ("-z",), 9),
        ("stacks", ("-g",), ("-z", "--call-graph=dwarf"), 50),
    ):
        record_both(COMPILE, ours, theirs)
        samples = run("perf", "script", "-G", "-F", "tid").count("\n")
        show(
            f"bytes a sample, {mode}",
            "B",
            [session_bytes() / stored_samples()],
            [os.path.getsize("perf.data") / samples],
            most=most,
        )


def collector() -> None:
    loop = f"while ((SECONDS < {options.seconds})); do {shlex.join(COMPILE)}; done"
    for (mode, (ours, theirs)), most in zip(MODES.items(), (0.3, 1)):
        shares = []
        for recorder in ([*OPERF, *ours], [*PERF, *theirs]):
            used, own = profile(recorder, ["bash", "-c", loop])
            shares.append([100 * own / used.cpu])
        show(f"collector CPU over {options.seconds} s, {mode}", "%", *shares, most=most)


def slowdown() -> None:
    run("gcc", "-O2", "-pthread", TOP / "bench/server.c", "-o", "server")
    recorders: dict[str, Command] = {"alone": []}
    for mode, (ours, theirs) in MODES.items():
        recorders |= {f"our {mode}": [*OPERF, *ours], f"their {mode}": [*PERF, *theirs]}
    for name in options.workload or WORKLOADS:
        has_target = name == "g++"
        walls: dict[str, list[float]] = {key: [] for key in recorders}
        shares: dict[str, list[float]] = {key: [] for key in recorders}
        for turn in range(options.runs if has_target else (options.runs + 1) // 2):
            for key in reversed(recorders) if turn % 2 else recorders:
                used, own = profile(recorders[key], WORKLOADS[name])
                walls[key].append(used.wall)
                shares[key].append(100 * own / used.cpu)
        alone = statistics.median(walls["alone"])
        for mode in MODES:
            sides = f"our {mode}", f"their {mode}"
            show(
                f"slowdown, {name} ({alone:.2f} s alone), {mode}",
                "x",
                *([wall / alone for wall in walls[side]] for side in sides),
                most_ratio=1 if has_target else None,
            )
            show("  collector CPU, with start-up", "%", *(shares[side] for side in sides))


def watch(recorder: Command, loads: Sequence[str]) -> tuple[float, float]:
    """A settled recorder's percentage of the machine, and its peak memory in MB."""
    quiet = subprocess.DEVNULL  # perf would write its data to a pipe
    running = [subprocess.Popen(recorder, stdout=quiet, stderr=quiet, start_new_session=True)]
    running += [subprocess.Popen(["sh", "-c", load], start_new_session=True) for load in loads]
    try:
        time.sleep(SETTLING_SECONDS)
        parts = family(running[0].pid)
        before = sum(map(cpu_seconds, parts))
        time.sleep(options.seconds)
        if running[0].poll() is not None:
            sys.exit(f"{shlex.join(recorder)} failed")
        share = (sum(map(cpu_seconds, parts)) - before) / options.seconds / (os.cpu_count() or 1)
        return 100 * share, sum(resident_bytes(pid, "VmHWM") for pid in parts) / 1e6
    finally:
        for process in running:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()


def always_on() -> None:
    if os.geteuid():
        print("always on: skipped, as it needs root")
        return
    daemon = ["oprofiled", "--foreground", "--session-dir=always", "-F", "19", "--retain=7d"]
    ours, theirs = MODES["stacks"]
    peer = ["perf", "record", "-qaN", "--no-bpf-event", "-e", "cpu-clock", "-F", "19", *theirs]
    busy = [f"while :; do {shlex.join(COMPILE)}; done"] * (os.cpu_count() or 1)
    for label, loads in (("g++ on each CPU", busy), ("with process churn", [*busy, CHURN])):
        our = watch([*daemon, "--callgraph", *ours[1:]], loads)
        their = watch(peer, loads)
        show(f"always on, {label}", "%", our[:1], their[:1], most=0.1)
        show("  peak memory", "MB", our[1:], their[1:], most=50)


ROWS: dict[str, Callable[[], None]] = {
    row.__name__.replace("_", "-"): row
    for row in (start, reports, lines, size, collector, slowdown, always_on)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench against_perf", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all of them")
    parser.add_argument("--runs", type=int, default=5, help="behind each median (5)")
    parser.add_argument("--seconds", type=int, default=30, help="of collector and always-on (30)")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="for slowdown")
    parser.parse_args(namespace=options)
    if set(options.rows) - set(ROWS):
        parser.error(f"the rows are {', '.join(ROWS)}")
    if min(options.runs, options.seconds) < 1:
        parser.error("--runs and --seconds must be at least 1")
    # The loads have sessions of their own, so only our clean-up ends them.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    began = time.monotonic()
    print(f"{run('perf', '--version').strip()}, Linux {os.uname().release}, {os.cpu_count()} CPUs")
    print(f"{'':52} {'Opsight':>9} {'perf':>9} {'ratio':>7}  target")
    for name in options.rows or ROWS:
        with scratch():
            ROWS[name]()
    print(f"missed: {'; '.join(missed) or 'none'}; {time.monotonic() - began:.0f} s")


main()
