"""operf --wall beside "perf sched record -g", at 100,000 context switches a second. It needs root."""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys

from common import TOP, quality, run, scratch, session_bytes, timed

RATE = 100_000
# perf needs tracefs, which is mounted for it alone.
WITH_TRACEFS = ["unshare", "-m", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; "$@"', "-"]
PERF = "perf sched record -g"
OPERF = "operf --wall"


def program(turns: int, work: int) -> list[str]:
    """Both threads share one CPU, so that each byte is a switch and no CPU has to be woken."""
    cpu = max(os.sched_getaffinity(0))
    return ["sh", "-c", f"taskset -c {cpu} ./switches {turns} {work} >seconds"]


def seconds() -> float:
    return float(pathlib.Path("seconds").read_text())


def choose_work() -> int:
    """The work between switches that gives the wanted rate without a recorder."""
    costs = []
    for work in 0, 10_000:
        subprocess.run(program(10_000, work), check=True)
        costs.append(seconds() / 20_000)
    return max(round(10_000 * (1 / RATE - costs[0]) / (costs[1] - costs[0])), 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--operf", default="operf", help="the recorder to measure")
    options = parser.parse_args()
    recorders = {
        "alone": [],
        OPERF: [options.operf, "--wall"],
        PERF: [*WITH_TRACEFS, "perf", "sched", "record", "-g", "-qN", "--no-bpf-event", "--"],
    }
    with scratch():
        run("gcc", "-O2", "-g", "-pthread", TOP / "bench/switches.c", "-o", "switches")
        switches = round(RATE * options.seconds)
        command = program(switches // 2, choose_work())
        results: dict[str, list[list[float]]] = {name: [] for name in recorders}
        for _ in range(options.runs):
            for name, recorder in recorders.items():
                usage = timed(*recorder, *command)
                size = session_bytes() if name == OPERF else 0
                for data in pathlib.Path().glob("perf.data*"):
                    size = data.stat().st_size
                    data.unlink()
                figures = [seconds(), usage.cpu, usage.peak_bytes / 2**20, size / 2**20]
                results[name].append(figures)
        account = quality()
    medians = {name: [statistics.median(x) for x in zip(*runs)] for name, runs in results.items()}
    print(f"{switches / medians['alone'][0]:,.0f} switches a second without a recorder")
    print(f"{'':22}{'seconds':>12}{'all CPU s':>12}{'peak MiB':>12}{'stored MiB':>12}  each run")
    for name, figures in medians.items():
        each = " ".join(f"{one[0]:.2f}" for one in results[name])
        print(f"{name:22}{''.join(f'{figure:12.2f}' for figure in figures)}  {each}")
    for label in "Waits without stacks", "Waits with approximate stacks", "Waits without wakers":
        print(f"{label}: {account.get(label, 'none')}")
    is_met = medians[OPERF][0] <= medians[PERF][0]
    print("met" if is_met else "MISSED")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
