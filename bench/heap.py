"""How much operf --heap and heaptrack slow programs that do little but allocate.

Usage: ./dev bench heap [default|all] [python|c++] [ROUNDS]

"default" measures --heap, and "all" puts --heap=1 beside heaptrack. Without words, it does all.
"""

import math
import os
import resource
import statistics
import sys
import time
from typing import NamedTuple

from common import TOP, run, scratch

# With PYTHONMALLOC=malloc each Python object comes from malloc(). The programs time themselves.
SCRIPT = """
import ast, inspect, time
source = inspect.getsource(inspect)
start, used = time.perf_counter(), time.process_time()
for _ in range(12):
    ast.dump(ast.parse(source))
print("took", time.perf_counter() - start, time.process_time() - used)
"""
PROGRAMS = {"python": ["/usr/bin/python3", "-c", SCRIPT], "c++": ["./allocate"]}
WAYS: dict[str, list[str]] = {
    "alone": [],
    "operf --heap": ["operf", "--heap"],
    "operf --heap=1": ["operf", "--heap=1"],
    "heaptrack": ["heaptrack", "-o", "theirs"],
}


class Times(NamedTuple):
    """The seconds that the program's loop took, and those of the whole command with the tool."""

    wall: float
    cpu: float
    whole_wall: float
    whole_cpu: float


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(program: str, way: str) -> Times:
    start, used = time.perf_counter(), children_cpu()
    words = run(*WAYS[way], *PROGRAMS[program]).split()
    wall, cpu = map(float, words[words.index("took") + 1 :][:2])
    return Times(wall, cpu, time.perf_counter() - start, children_cpu() - used)


def take_turns(program: str, ways: list[str], rounds: int) -> dict[str, list[Times]]:
    times: dict[str, list[Times]] = {way: [] for way in ways}
    for turn in range(rounds):
        for way in ways[:: 1 if turn % 2 else -1]:
            times[way].append(measure(program, way))
    return times


def describe_cost(ratios: list[float]) -> str:
    """The median, between the ranks that hold the true one with a chance of at least 95%."""
    costs = sorted(100 * (ratio - 1) for ratio in ratios)
    rank = max(0, math.floor((len(costs) - 1.96 * math.sqrt(len(costs))) / 2) - 1)
    return f"{statistics.median(costs):+.1f}% ({costs[rank]:+.1f} to {costs[-1 - rank]:+.1f})"


def show_default(program: str, rounds: int) -> None:
    times = take_turns(program, ["alone", "operf --heap"], rounds)
    pairs = list(zip(times["alone"], times["operf --heap"]))
    print(
        f"{program}, {rounds} pairs of {statistics.median(a.wall for a, _ in pairs):.2f} s:"
        f" operf --heap adds {describe_cost([b.cpu / a.cpu for a, b in pairs])} CPU time"
        f" and {describe_cost([b.wall / a.wall for a, b in pairs])} wall time"
    )


def median_of(runs: list[Times]) -> Times:
    columns: list[list[float]] = [list(column) for column in zip(*runs)]
    return Times(*(statistics.median(column) for column in columns))


def show_all(program: str, rounds: int) -> None:
    times = take_turns(program, ["alone", "operf --heap=1", "heaptrack"], rounds)
    count = int(run("opreport", "--measure=alloc-count", "-n").split()[0])
    medians = {way: median_of(each) for way, each in times.items()}
    alone = medians.pop("alone")
    print(f"{program}, {count:,} allocations in {alone.wall:.2f} s, medians of {rounds}:")
    for way, each in medians.items():
        print(
            f"  {way:16} {each.wall / alone.wall:5.1f} times as slow; the whole command takes"
            f" {each.whole_wall:.2f} s, and {each.whole_cpu:.2f} s of CPU time"
        )


def main() -> None:
    words = sys.argv[1:]
    rounds = next((int(word) for word in words if word.isdigit()), 0)
    os.environ.update(PYTHONMALLOC="malloc", PYTHONHASHSEED="1")
    with scratch():
        for program in [name for name in PROGRAMS if name in words] or list(PROGRAMS):
            if program == "c++":
                run("g++", "-O2", TOP / "bench/allocate.cc", "-o", "allocate")
            if "all" not in words:
                show_default(program, rounds or 100)
            if "default" not in words:
                show_all(program, rounds or 5)


main()
