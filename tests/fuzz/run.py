"""Runs the fuzz targets, one after the other: run.py BUILD [SECONDS [TARGET...]]."""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import time

from seeds import SEEDS

# Without SECONDS, each target gets this many inputs from a fixed seed.
USUAL_RUNS = 20000
FEWER_RUNS = {
    **dict.fromkeys("samples perf_data oprofile folded jitdump perf_map runtime".split(), 1500),
    **dict.fromkeys("elf go_program control quantities settings deriver".split(), 1500),
    **dict.fromkeys(["perf_script", "pprof", "memprof", "cpython", "hotspot"], 1500),
    "event_spec": 100,
}
# Stack depth counts as coverage, and varies with addresses. Some containers cannot fix those.
SAME_ADDRESSES = [] if subprocess.call(["setarch", "-R", "true"]) else ["setarch", "-R"]


def fuzz(build, name, seconds):
    """Prints the target's figures and whatever it found. Returns whether it found nothing."""
    corpus = build / ("corpus" if seconds else "short") / name
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    leaks = ""
    options = ["-timeout=25", "-rss_limit_mb=2048", "-malloc_limit_mb=1024", "-reload=0"]
    options += ["-print_final_stats=1", f"-artifact_prefix={build}/{name}-"]
    if name in ("container", "elf", "go_program", "package", "plt"):
        # libelf and libdw drop a few bytes on some corrupt files. Our own leaks show at the exit.
        options += ["-detect_leaks=0"]
        leaks = f"suppressions={pathlib.Path(__file__).resolve().with_name('leaks.supp')}"
    if seconds:
        options += [f"-max_total_time={seconds}"]
    else:
        # Compared addresses and leak checks differ from run to run. Leaks still show at the exit.
        options += [
            "-seed=1",
            "-use_cmp=0",
            "-detect_leaks=0",
            f"-runs={FEWER_RUNS.get(name, USUAL_RUNS)}",
        ]
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        result = subprocess.run(
            [*SAME_ADDRESSES, build / "tests/fuzzer", *options, corpus],
            env={
                "PATH": os.environ["PATH"],
                "OPSIGHT_FUZZ_TARGET": name,
                "OPSIGHT_FUZZ_SCRATCH": scratch,
                "G_SLICE": "always-malloc",
                "LSAN_OPTIONS": leaks,
                "UBSAN_OPTIONS": "print_stacktrace=1",
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    runs = re.findall(r"number_of_executed_units: (\d+)", result.stdout) or [0]
    edges = re.findall(r" cov: (\d+)", result.stdout) or [0]
    print(f"{name:14}{runs[-1]:>10} runs{time.monotonic() - start:6.0f} s{edges[-1]:>7} edges")
    if result.returncode:
        print(re.sub(r"(?m)^#\d+\t.*\n", "", result.stdout))
    return not result.returncode


def main(build, seconds="0", *names):
    if not seconds.isdigit() or set(names) - set(SEEDS):
        sys.exit(f"usage: ./dev fuzz [SECONDS [TARGET...]]; the targets are {' '.join(SEEDS)}")
    results = [fuzz(pathlib.Path(build).resolve(), name, int(seconds)) for name in names or SEEDS]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
