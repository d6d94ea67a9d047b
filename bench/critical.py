"""Whether critical-time predicts what a change gains, and the recorder's memory at many switches.

Usage: ./dev bench critical [ROUNDS]
It needs root and two CPUs, and exits with 1 if a prediction misses.
"""

import json
import pathlib
import statistics
import subprocess
import sys
import time

from common import family, resident_bytes, run, scratch, timed

# The first thread hands each item to a second and waits for it. A third works beside them, longer
# than any of their functions, and is joined at the end.
PROGRAM = """
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#define ITEMS 50
#define WORK(name) __attribute__((noipa)) static void name(long units) { \\
    unsigned long x = __LINE__; \\
    for (long i = 0; i < units * 100000; i++) { x = x * x + 1; __asm__ volatile("" : "+r"(x)); } }
WORK(parse)
WORK(merge)
WORK(print)
WORK(checksum)
static sem_t asked, answered;
static long merge_units, checksum_units;
static void *serve(void *unused)
{
    for (int i = 0; i < ITEMS; i++) { sem_wait(&asked); merge(merge_units); sem_post(&answered); }
    return unused;
}
static void *check(void *unused) { checksum(ITEMS * checksum_units); return unused; }
int main(int argc, char **argv)
{
    pthread_t server, checker;
    merge_units = atol(argv[1]);
    checksum_units = atol(argv[2]);
    pthread_create(&server, NULL, serve, NULL);
    pthread_create(&checker, NULL, check, NULL);
    for (int i = 0; i < ITEMS; i++) { parse(40); sem_post(&asked); sem_wait(&answered); print(40); }
    pthread_join(server, NULL);
    pthread_join(checker, NULL);
}
"""
UNITS = {"merge": 60, "checksum": 80}

# Two threads take turns 100,000 times a second, or as often as they can.
TURNS = """
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static sem_t turns[2];
static long now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}
static void *answer(void *unused) { for (;;) { sem_wait(&turns[0]); sem_post(&turns[1]); } }
int main(int argc, char **argv)
{
    pthread_t thread;
    long start = now(), seconds = atol(argv[1]), count = 0;
    pthread_create(&thread, NULL, answer, NULL);
    for (; now() < start + seconds * 1000000000; count += 2) {
        while (now() < start + count * 10000) {}
        sem_post(&turns[0]);
        sem_wait(&turns[1]);
    }
    printf("%ld\\n", count / seconds);
}
"""


def build(name: str, source: str) -> None:
    pathlib.Path(f"{name}.c").write_text(source)
    run("gcc", "-O2", "-g", "-pthread", f"{name}.c", "-o", name)


def seconds_of(measure: str) -> dict[str, float]:
    symbols = json.loads(run("opreport", "-l", "--json", f"--measure={measure}"))["symbols"]
    return {symbol["name"]: symbol["counts"][0]["weight"] / 1e9 for symbol in symbols}


def elapsed(halved: str | None) -> float:
    units = [amount // 2 if name == halved else amount for name, amount in UNITS.items()]
    return timed("./work", *units).wall


def predict(rounds: int) -> bool:
    build("work", PROGRAM)
    paths, cpus = [], []
    gains: dict[str, list[float]] = {name: [] for name in UNITS}
    for _ in range(rounds):
        run("operf", "--wall", "./work", *UNITS.values())
        paths.append(seconds_of("critical-time"))
        cpus.append(seconds_of("cpu-time"))
        whole = elapsed(None)
        for name in UNITS:
            gains[name].append(whole - elapsed(name))

    def median(profiles: list[dict[str, float]], name: str) -> float:
        return statistics.median(profile.get(name, 0) for profile in profiles)

    print(f"{'halved':10} {'cpu-time':>10} {'critical':>10} {'predicted':>10} {'gained':>10}")
    for name in UNITS:
        figures = median(cpus, name), median(paths, name), median(paths, name) / 2
        cells = (f"{1000 * each:7.0f} ms" for each in (*figures, statistics.median(gains[name])))
        print(f"{name:10}", *cells)
    predicted = median(paths, "merge") / 2
    return (
        max(paths[0], key=lambda name: median(paths, name)) == "merge"
        and median(cpus, "checksum") > median(cpus, "merge")
        and abs(statistics.median(gains["merge"]) - predicted) <= predicted / 5
        and abs(statistics.median(gains["checksum"])) <= predicted / 5
    )


def own_bytes(pid: int) -> int:
    """The anonymous memory of a process, which has none once it has ended."""
    try:
        return resident_bytes(pid, "RssAnon")
    except (IndexError, OSError):
        return 0


def watch_memory(seconds: int) -> None:
    build("turns", TURNS)
    command = ["operf", "--wall", "taskset", "-c", "0", "./turns", str(seconds)]
    recorder = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    for step in range(1, 4):
        time.sleep(seconds / 4)
        memory = sum(map(own_bytes, family(recorder.pid)))
        print(f"after {step * seconds / 4:.0f} s: {memory / 2**20:.1f} MiB")
    print(f"at {int(recorder.communicate()[0]):,} switches a second")


def main() -> None:
    with scratch():
        is_met = predict(int(sys.argv[1]) if len(sys.argv) > 1 else 7)
        watch_memory(20)
    sys.exit(0 if is_met else 1)


main()
