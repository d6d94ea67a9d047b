"""How much operf slows a Python program and javac, beside py-spy at the same rate.

Usage: ./dev bench languages [SECONDS [PROGRAM...]]

Each program, python or javac, gets about SECONDS. py-spy and perf are left out unless they are in
PATH. perf reads no Python frames, so it shows what the interrupts alone cost.
"""

import os
import pathlib
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from common import TOP, quality, scratch

RATE = "997"
MARK_PERCENT = 5
NOBODY = 65534
FEWEST_ROUNDS = 3
# A lap takes about 30 ms. Under py-spy it takes up to 60 times as long, so that gets fewer.
LAPS, SPY_LAPS = 40, 2

# Both programs time themselves, so a profiler's own start and end do not count. Python gives
# the mean time of a lap.
PYTHON = """
import ast, difflib, io, pprint, sys, time, tokenize
source, laps = open(pprint.__file__).read(), int(sys.argv[1])
start = time.perf_counter()
for _ in range(laps):
    again = ast.unparse(ast.parse(source))
    pprint.pformat(list(tokenize.generate_tokens(io.StringIO(again).readline))[:2000])
    list(difflib.unified_diff(source.splitlines(), again.splitlines()))
print("took", int(1e6 * (time.perf_counter() - start) / laps), flush=True)
"""
JAVA = "class Many {{ {} }}".format(
    "\n".join(
        f"long m{i}(java.util.List<String> l) {{ return l.stream().map(s -> s + {i}).count(); }}"
        for i in range(100)
    )
)
JAVAC = "s=${EPOCHREALTIME/[.,]}; javac Many.java && echo took $((${EPOCHREALTIME/[.,]} - s))"
PROGRAMS = {"python": ["/usr/bin/python3", "work.py"], "javac": ["bash", "-c", JAVAC]}


class Way(NamedTuple):
    words: tuple[str, ...]
    uid: int

    @property
    def is_ours(self) -> bool:
        return self.words[:1] == ("operf",)

    @property
    def is_slow(self) -> bool:
        return self.words[:1] == ("py-spy",)

    @property
    def label(self) -> str:
        flags = [word for word in self.words if word in ("-g", "--native")]
        return f"{' '.join([self.words[0], *flags])}, {'user' if self.uid else 'root'}"

    @property
    def folder(self) -> pathlib.Path:
        return pathlib.Path(self.label if self.words else "alone").resolve()


def list_ways(program: str) -> list[Way]:
    uids = [os.geteuid()] if os.geteuid() else [0, NOBODY]
    operf = ["operf", "-e", "cpu-clock", "-F", RATE]
    ways = [Way((*operf, *flags.split()), uid) for uid in uids for flags in ("", "-g")]
    if shutil.which("perf"):
        perf = "perf", "record", "--no-bpf-event", "-BN", "-o", "theirs", *operf[1:]
        ways.append(Way(perf, uids[0]))
    if program == "python" and shutil.which("py-spy"):
        spy = "py-spy", "record", "--rate", RATE, "--format", "raw", "--output", "theirs"
        ways += [Way((*spy, *flags.split(), "--"), uids[0]) for flags in ("", "--native")]
    return ways


def seconds(program: str, way: Way) -> float:
    way.folder.mkdir(exist_ok=True)
    os.chown(way.folder, way.uid, -1)
    (way.folder / "work.py").write_text(PYTHON)
    (way.folder / "Many.java").write_text(JAVA)
    other = way.uid if way.uid != os.geteuid() else None
    laps = SPY_LAPS if way.is_slow else LAPS
    result = subprocess.run(
        [*way.words, *PROGRAMS[program], str(laps)],
        cwd=way.folder,
        user=other,
        group=other,
        capture_output=True,
        text=True,
    )
    took = re.search(r"took (\d+)", result.stdout)
    # py-spy may fail at the end of its program.
    if not took or (way.is_ours and result.returncode):
        raise SystemExit(f"{' '.join(result.args)} failed:\n{result.stderr}")
    return int(took[1]) / 1e6


def describe_frames(way: Way) -> str:
    """A recording that found no script frames would be cheap, so the last one is looked at."""
    lines = quality(f"--session-dir={way.folder}/oprofile_data")
    stored, found, later, unknown = (
        int(lines.get(label, "0").split()[0])
        for label in (
            "stored",
            "Samples with script frames",
            "read after the sample",
            "with an unknown function",
        )
    )
    return f"{stored} samples, {found} with script frames: {later} read later, {unknown} in doubt"


def compare(program: str, budget: float) -> None:
    """Each round runs every way once, in a new order. py-spy is slow, and gets only the first."""
    alone, ways = Way((), os.geteuid()), list_ways(program)
    times: dict[Way, list[float]] = {way: [] for way in [alone, *ways]}
    deadline, order = time.monotonic() + budget, random.Random(1)
    seconds(program, alone)
    while len(times[alone]) < FEWEST_ROUNDS or time.monotonic() < deadline:
        is_early = len(times[alone]) < FEWEST_ROUNDS
        turn = [alone, *(way for way in ways if is_early or not way.is_slow)]
        for way in order.sample(turn, len(turn)):
            times[way].append(seconds(program, way))
    whole = statistics.median(times[alone]) * (LAPS if program == "python" else 1)
    print(f"{program} takes {whole:.2f} s alone. At {RATE} Hz:")
    for way in ways:
        changes = [100 * (mine / its - 1) for mine, its in zip(times[way], times[alone])]
        low, middle, high = statistics.quantiles(changes, n=4, method="inclusive")
        line = f"  {way.label:22} {middle:+7.1f}% (quartiles {low:+.1f}% and {high:+.1f}%"
        line += f" of {len(changes)})"
        if way.is_ours:
            line += f" {'met' if middle <= MARK_PERCENT else 'MISSED'}; {describe_frames(way)}"
        print(line, flush=True)


def main() -> None:
    budget = float(sys.argv[1]) if len(sys.argv) > 1 else 120
    programs = sys.argv[2:] or list(PROGRAMS)
    if not set(programs) <= set(PROGRAMS):
        raise SystemExit(__doc__)
    if not shutil.which("py-spy"):
        print("py-spy is not in PATH, and is left out. conda-forge has it.", file=sys.stderr)
    with scratch() as path:
        # An ordinary user may have no way into the checkout.
        path.chmod(0o755)
        shutil.copy(TOP / "build/release/operf", path)
        os.environ.update(PATH=f"{path}:{os.environ['PATH']}", PYTHONHASHSEED="1")
        for program in programs:
            compare(program, budget)


main()
