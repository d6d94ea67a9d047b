"""Calibrates opdiff's gate on real runs of 1 s, 5 a side, with --fail-above=5.

Beside it stands what a gate on perf's shares would do with one run a side.

Usage: gate.py [TRIALS]
"""

import collections
import json
import re
import resource
import subprocess
import sys

from common import PROGRAMS, run, scratch


def rounds_for_a_second() -> int:
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    run("./thirds", 10**8, 100)
    return int(10**8 / (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before))


def gate(*arguments: str) -> str:
    """Whether the gate names "parse" first, or an "other"; "" if it passes."""
    result = subprocess.run(
        ["opdiff", "--fail-above=5", "--format=json", *arguments], capture_output=True, text=True
    )
    assert result.returncode in (0, 1), result.stderr
    document = json.loads(result.stdout)
    failures = document["gate"]["failures"]
    if result.returncode == 0:
        return ""
    return "parse" if failures[0]["name"] == document["rows"][0]["name"] == "parse" else "other"


def perf_gate(before: str, after: str) -> str:
    for name, command in ("old", before), ("new", after):
        run("perf", "record", "-qN", "-e", "cpu-clock", "-F", 997, "-o", name, *command.split())
    rows = re.findall(
        r"([\d.]+)% +([-+][\d.]+)% .* (\S+)$", run("perf", "diff", "old", "new"), re.M
    )
    slower = [
        name
        for share, change, name in rows
        if float(share) >= 1 and float(change) > 0.05 * float(share)
    ]
    return "" if not slower else "parse" if slower[0] == "parse" else "other"


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    results: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with scratch():
        run("gcc", "-O2", "-g", PROGRAMS / "thirds.c", "-o", "thirds")
        rounds = rounds_for_a_second()
        same, more = f"./thirds {rounds} 100", f"./thirds {rounds} 120"
        for trial in range(trials):
            for directory, command in ("same", same), ("base", same), ("more", more):
                run("operf", "--repeat=5", "-d", directory, *command.split())
            results["identical, stored"][gate("./base", "./same")] += 1
            results["20% more, stored"][gate("./base", "./more")] += 1
            for label, command in ("identical", same), ("20% more", more):
                results[f"{label}, interleaved"][gate("--run", same, command)] += 1
                if trial < 5:
                    results[f"{label}, perf diff"][perf_gate(same, command)] += 1
            print(f"trial {trial + 1}:", {k: dict(v) for k, v in results.items()}, file=sys.stderr)
    print(f"{'':24} {'trials':>6} {'failed':>6} {'parse first':>12}")
    for label, counts in sorted(results.items()):
        total = sum(counts.values())
        print(f"{label:24} {total:6} {total - counts['']:6} {counts['parse']:12}")


main()
