"""How much operf --heap and heaptrack slow a program that does little but allocate.

Usage: ./dev bench heap [ROUNDS]
"""

import os
import statistics
import sys

from common import run, scratch

# With PYTHONMALLOC=malloc each Python object comes from malloc(). The program times itself.
PROGRAM = """
import ast, inspect, time
source = inspect.getsource(inspect)
start = time.perf_counter()
for _ in range(12):
    ast.dump(ast.parse(source))
print("took", time.perf_counter() - start)
"""
WAYS: dict[str, list[str]] = {
    "alone": [],
    "operf --heap": ["operf", "--heap"],
    "operf --heap=1": ["operf", "--heap=1"],
    "heaptrack": ["heaptrack", "-o", "theirs"],
}
SLOW_ROUNDS = 3


def seconds(way: str) -> float:
    words = run(*WAYS[way], "/usr/bin/python3", "-c", PROGRAM).split()
    return float(words[words.index("took") + 1])


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    os.environ.update(PYTHONMALLOC="malloc", PYTHONHASHSEED="1")
    with scratch():
        for way in list(WAYS)[1:]:
            pairs = []
            for turn in range(rounds if way == "operf --heap" else SLOW_ROUNDS):
                times = {each: seconds(each) for each in ["alone", way][:: 1 if turn % 2 else -1]}
                pairs.append((times["alone"], times[way]))
            ratios = [100 * (recorded / alone - 1) for alone, recorded in pairs]
            low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
            alone = statistics.median(pair[0] for pair in pairs)
            print(
                f"{way:16} {middle:+7.1f}% (quartiles {low:+.1f}% and {high:+.1f}%)"
                f" on {alone:.2f} s, in {len(pairs)} pairs"
            )
            if way == "operf --heap=1":
                count = run("opreport", "--measure=alloc-count", "-n").split()[0]
                print(f"{'':16} the program makes {int(count):,} allocations")


main()
