"""Replays a week with daily deploys through the daemon, as the systemd unit runs it. Needs root.

Usage: week.py [DAYS [DAEMON OPTION...]]
QUIET_CORES in the environment sets the load outside the two busy spells of each day.

The daemon is the real one, with fast_forward.c preloaded. The samples are real ones of the programs
in replayed_host.py, which are taken anew after each deploy and then repeated for the rest of the day.
"""

import contextlib
import ctypes
import datetime
import itertools
import json
import mmap
import os
import pathlib
import re
import struct
import subprocess
import sys
import time
from typing import NamedTuple

from common import TOP, resident_bytes, run, scratch, unit_command
from replayed_host import Host, build_server

MOST_MEMORY = 50_000_000
MINUTE, HOUR, DAY = 60, 3600, 86400
IDLE_PROCESSES = 300
QUIET_CORES = float(os.environ.get("QUIET_CORES", 0.03))
STORE = "--session-dir=store"
MAPPING = re.compile(
    r"^(\w+)-(\w+) \S+ (\w+ \S+ \d+)(.*)\n(?:.*\n)*?Shared_Clean: +(\d+).*\n"
    r"Shared_Dirty: +(\d+).*\n(?:.*\n)*?Anonymous: +(\d+)",
    re.M,
)


class Control(ctypes.Structure):
    """The struct control of fast_forward.c."""

    _fields_ = [
        *((name, ctypes.c_uint64) for name in "ahead left interval pool samples children".split()),
        ("attr", ctypes.c_ubyte * 256),
    ]


class Day(NamedTuple):
    start: float
    end: float
    samples: int
    memory: int
    store: int


def family_of(pid: int) -> list[int]:
    lists = pathlib.Path(f"/proc/{pid}/task").glob("*/children")
    children: list[int] = []
    with contextlib.suppress(OSError):
        for path in lists:
            children += map(int, path.read_text().split())
    return [pid, *itertools.chain.from_iterable(map(family_of, children))]


def memory_of(pid: int, shared: dict[str, int]) -> int:
    """The peak since the last call and the rings, less the shared pages, which go into @shared.

    Those are noted by their file and offset or, if a fork shares them, by their address.
    """
    mappings = pathlib.Path(f"/proc/{pid}/smaps").read_text()
    # An exit or an exec cuts the list short. The new program's peak is then taken next time.
    if "[stack]" not in mappings:
        return 0
    peak = resident_bytes(pid, "VmHWM")
    pathlib.Path(f"/proc/{pid}/clear_refs").write_text("5")
    for found in MAPPING.finditer(mappings):
        start, end, place, name, clean, dirty, anonymous = found.groups()
        size = int(clean) + int(dirty) << 10
        key = start if int(anonymous) else place
        if name.endswith("[perf_event]"):
            size, key = int(end, 16) - int(start, 16), start
        else:
            peak -= size
        shared[key] = max(shared.get(key, 0), size)
    return peak


def size_of(folder: str) -> int:
    size = 0
    for path in pathlib.Path(folder).rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


class Daemon:
    def __init__(self, command: list[str]) -> None:
        source = TOP / "bench/fast_forward.c"
        run("gcc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", "fast_forward.so")
        pathlib.Path("pool").touch()
        pathlib.Path("control").write_bytes(bytes(mmap.PAGESIZE))
        with open("control", "r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        variables = {
            "LD_PRELOAD": os.path.abspath("fast_forward.so"),
            "FAST_FORWARD_CONTROL": "control",
            "FAST_FORWARD_POOL": os.path.abspath("pool"),
            "RUNTIME_DIRECTORY": os.getcwd(),
        }
        self.process = subprocess.Popen([*command, STORE], env={**os.environ, **variables})
        self.memory = self.store = 0
        while "Profiler: running" not in run("opcontrol", STORE, "--status"):
            self.check()

    def check(self) -> None:
        if self.process.poll() is not None:
            raise SystemExit("the daemon has ended")

    def now(self) -> float:
        return time.time() + int(self.control.ahead) / 1e9

    def measure(self) -> None:
        """Adds up the peaks of the daemon's processes since the last call. A page counts once."""
        memory = 0
        shared: dict[str, int] = {}
        for pid in family_of(self.process.pid):
            # A helper may end at any moment.
            with contextlib.suppress(OSError, IndexError):
                memory += memory_of(pid, shared)
        self.memory = max(self.memory, memory + sum(shared.values()))
        self.store = max(self.store, size_of("store"))

    def load(self, samples: list[bytes]) -> None:
        offsets = itertools.accumulate(map(len, samples), initial=8 * len(samples) + 8)
        with open("pool", "r+b") as file:
            file.write(struct.pack(f"{len(samples) + 1}Q", *offsets))
            file.writelines(samples)
        self.control.pool = len(samples)

    def replay(self, seconds: float, cores: float) -> None:
        self.control.interval = round(1e9 / 19 / cores)
        self.control.left = round(seconds * 1e9)
        while self.control.left:
            self.check()
            time.sleep(0.3)
            self.measure()

    def warm_up(self, samples: list[bytes]) -> None:
        """Gives the daemon the time for new programs that it would have outside a replay."""
        self.load(samples)
        self.replay(4 * MINUTE, 2)
        run("opcontrol", "--dump")


def replay_day(daemon: Daemon, host: Host, number: int, midnight: float) -> Day:
    daemon.memory = daemon.store = 0
    start, before = daemon.now(), daemon.control.samples
    services = host.deploy(number)
    daemon.warm_up(services)
    daemon.replay(11 * MINUTE, 2)
    daemon.replay(90 * MINUTE, QUIET_CORES)
    daemon.warm_up(services + host.build())
    daemon.replay(2 * MINUTE, 2)
    run("opcontrol", "--dump")
    host.stop(1)
    daemon.load(services)
    daemon.replay(midnight - daemon.now(), QUIET_CORES)
    # Two minutes without a sample keep the days apart in buckets of a minute.
    daemon.control.ahead += 2 * MINUTE * 10**9
    run("opcontrol", "--dump")
    daemon.measure()
    samples = daemon.control.samples - before
    return Day(start - MINUTE, daemon.now() - MINUTE, samples, daemon.memory, daemon.store)


def check_names(day: Day, number: int) -> tuple[int, int, int, int]:
    """A day's stored samples: all, the unnamed, those with its release's names, and with others."""
    first, last = (
        datetime.datetime.fromtimestamp(moment // MINUTE * MINUTE, datetime.timezone.utc)
        for moment in (day.start, day.end)
    )
    window = f"time:{first.isoformat()}..{last.isoformat()}"
    total = unnamed = own = foreign = 0
    for symbol in json.loads(run("opreport", "-l", "--json", window))["symbols"]:
        count = sum(cost["samples"] for cost in symbol["counts"])
        release = re.search(r"release(\d)", symbol["name"])
        total += count
        unnamed += count * (symbol["name"] == "(no symbols)")
        own += count * bool(release and int(release[1]) == number % 10)
        foreign += count * bool(release and int(release[1]) != number % 10)
    return total, unnamed, own, foreign


def setting(command: list[str], name: str, units: dict[str, int]) -> int:
    number, unit = re.findall(rf"--{name}=(\d+)(\w)", " ".join(command))[-1]
    return int(number) * units[unit]


def report(days: list[Day], command: list[str]) -> bool:
    bound = setting(command, "max-size", {"M": 1 << 20, "G": 1 << 30})
    expired = days[-1].end - setting(command, "retain", {"h": HOUR, "d": DAY})
    is_met = True
    print("day  memory MB  store MB  replayed    stored  unnamed  own release  other release")
    for number, day in enumerate(days, 1):
        line = f"{number:3} {day.memory / 1e6:10.1f} {day.store / 1e6:9.0f} {day.samples:9}"
        is_met &= day.memory < MOST_MEMORY and day.store <= bound
        if day.start + HOUR < expired:
            print(line, "  expired")
            continue
        total, unnamed, own, foreign = check_names(day, number)
        print(f"{line} {total:9} {unnamed:8} {own:12} {foreign:14}")
        is_met &= total == day.samples and unnamed < total / 100 and own > 0 and not foreign
    return is_met


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 8
    command = [*unit_command(), *sys.argv[2:]]
    began = time.monotonic()
    with scratch(), contextlib.ExitStack() as stack:
        for _ in range(IDLE_PROCESSES):
            stack.callback(stack.enter_context(subprocess.Popen(["sleep", "infinity"])).kill)
        server = build_server()
        daemon = Daemon(command)
        stack.callback(stack.enter_context(daemon.process).terminate)
        host = Host(bytes(daemon.control.attr), server)
        stack.callback(host.stop)
        start, days = daemon.now(), []
        for number in range(1, count + 1):
            days.append(replay_day(daemon, host, number, start + number * DAY - 2 * MINUTE))
            print(f"day {number}: {days[-1].memory / 1e6:.1f} MB", file=sys.stderr, flush=True)
        host.stop()
        status = json.loads(run("opcontrol", "--status", "--json"))
        is_met = report(days, command)
        print(
            f"{daemon.control.children} short processes; "
            f"{size_of('store/samples') / 1e6:.0f} MB of samples and "
            f"{size_of('store/images') / 1e6:.0f} MB of copies at the end; "
            f"{100 * status['stacks_whole'] / status['stacks']:.1f}% whole stacks; "
            f"{time.monotonic() - began:.0f} s"
        )
    sys.exit(0 if is_met else "a target was missed")


main()
