"""What a traced call costs in time and space, under operf --trace and under uftrace.

Usage: ./dev bench trace [ROUNDS]
"""

import pathlib
import shutil
import statistics
import sys

from common import run, scratch

CALLS = 7049155
PROGRAM = """
#include <stdio.h>
#include <time.h>
__attribute__((noinline)) long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
int main(void)
{
    struct timespec a, b;
    clock_gettime(CLOCK_MONOTONIC, &a);
    long result = fib(32);
    clock_gettime(CLOCK_MONOTONIC, &b);
    printf("%ld %ld\\n", (b.tv_sec - a.tv_sec) * 1000000000 + b.tv_nsec - a.tv_nsec, result);
}
"""
WAYS: dict[str, tuple[list[str], str]] = {
    "alone": ([], "none"),
    "operf --trace": (["operf", "--trace"], "oprofile_data/samples"),
    "uftrace record": (["uftrace", "record", "--no-libcall"], "uftrace.data"),
}


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 9
    times: dict[str, list[int]] = {way: [] for way in WAYS}
    sizes = {}
    with scratch():
        pathlib.Path("fib.c").write_text(PROGRAM)
        run("gcc", "-O2", "-g", "-finstrument-functions", "fib.c", "-o", "fib")
        for _ in range(rounds):
            for way, (prefix, output) in WAYS.items():
                shutil.rmtree(output, ignore_errors=True)
                times[way].append(int(run(*prefix, "./fib").split()[0]))
                files = [path for path in pathlib.Path(output).rglob("*") if path.is_file()]
                sizes[way] = sum(path.stat().st_size for path in files)
        whole = sum(
            p.stat().st_size for p in pathlib.Path("oprofile_data").rglob("*") if p.is_file()
        )
    costs = {
        way: (statistics.median(times[way]) - statistics.median(times["alone"])) / CALLS
        for way in WAYS
    }
    for way in list(WAYS)[1:]:
        print(f"{way:16} {costs[way]:6.1f} ns a call {sizes[way]:14,} bytes")
    print(
        f"ratio {costs['operf --trace'] / costs['uftrace record']:.2f};"
        f" with the kept program and source, the session has {whole:,} bytes"
    )


main()
