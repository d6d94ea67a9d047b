"""Whole stacks, bytes a sample and unwinding time on a C++ compile, beside perf."""

import os
import re

from common import COMPILE, TOP, quality, run, scratch, session_bytes


def measure_opsight(*options: str) -> None:
    run("operf", "-e", "cpu-clock", *options, *COMPILE)
    account = quality()
    size = session_bytes()
    whole = account["whole"].split()[1] if "whole" in account else "-"
    print(
        f"{' '.join(('operf', *options)):38} {size / int(account['stored'].split()[0]):8.1f} {whole:>8}"
    )


def measure_perf(*options: str) -> None:
    run(
        "perf", "record", "-qN", "-e", "cpu-clock", "-F", 997, "-o", "perf.data", *options, *COMPILE
    )
    text = run("perf", "script", "-i", "perf.data", "-F", "comm,ip,sym", "--no-inline")
    samples = text.strip().split("\n\n" if "--call-graph=dwarf" in options else "\n")
    reached = sum(
        bool(re.search(r"\b(_start|__libc_start_main\w*|_dl_start\w*)\b", sample))
        for sample in samples
    )
    whole = f"{100 * reached / len(samples):.2f}%" if "--call-graph=dwarf" in options else "-"
    print(
        f"{' '.join(('perf record', *options)):38} "
        f"{os.path.getsize('perf.data') / len(samples):8.1f} {whole:>8}"
    )


def main() -> None:
    run("make", "-C", TOP / "build/release", "bench/unwind")
    with scratch():
        print(f"{'':38} {'B/sample':>8} {'whole':>8}")
        measure_opsight()
        measure_perf("-z")
        measure_opsight("-g")
        measure_perf("--call-graph=dwarf", "-z")
        print(run(TOP / "build/release/bench/unwind", *COMPILE), end="")


main()
