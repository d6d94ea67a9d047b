"""What the benchmarks share."""

import contextlib
import os
import pathlib
import re
import subprocess
import tempfile
import time
from typing import Iterator, NamedTuple

TOP = pathlib.Path(__file__).resolve().parent.parent
PROGRAMS = TOP / "tests/programs"
COMPILE = ["g++", "-O2", "-c", str(PROGRAMS / "regex.cc"), "-o", "/dev/null"]

# Besides 50 short processes, each turn runs a program from a path that is never used again.
CHURN = """n=0; while :; do n=$((n + 1)); cp /bin/ls "ls$n"; "./ls$n" -lR /usr/share/man/man2 >/dev/null
    rm "ls$n"; for i in $(seq 50); do /bin/true; done; sleep 0.1; done"""


class Usage(NamedTuple):
    """Times are in seconds. All figures include the children that were waited for."""

    wall: float
    cpu: float
    peak_bytes: float = 0
    read_bytes: float = 0


@contextlib.contextmanager
def scratch() -> Iterator[pathlib.Path]:
    """Works in a new directory, which is also the home of the settings."""
    with tempfile.TemporaryDirectory() as name:
        os.environ["PATH"] = f"{TOP}/build/release:{os.environ['PATH']}"
        os.environ["XDG_CONFIG_HOME"] = name
        os.chdir(name)
        yield pathlib.Path(name)


def unit_command() -> list[str]:
    """The command line of the systemd unit."""
    unit = (TOP / "systemd/oprofiled.service.in").read_text()
    return str(re.findall(r"^ExecStart=@bindir@/(.*)", unit, re.M)[0]).split()


def run(*command: object) -> str:
    """The standard output of a command that must succeed."""
    return subprocess.run(
        [str(word) for word in command],
        check=True,
        capture_output=True,
        text=True,
        errors="replace",
    ).stdout


def quality(*arguments: str) -> dict[str, str]:
    lines = run("opreport", "--quality", *arguments).splitlines()
    return {line[:30].strip(): line[30:].strip() for line in lines}


def bytes_read() -> int:
    return int(pathlib.Path("/proc/self/io").read_text().split()[1])


def timed(*command: object) -> Usage:
    """Runs a command that must succeed, and drops its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as said:
        start = time.perf_counter()
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=said,
        )
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall = time.perf_counter() - start
        # A child's reads are added to ours when it is waited for.
        read_before = bytes_read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        read = bytes_read() - read_before
        if process.returncode:
            said.seek(0)
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{said.read()}")
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, read)


def stored_samples(*arguments: str) -> int:
    return int(quality(*arguments)["stored"].split()[0])


def session_bytes(directory: str = "oprofile_data") -> int:
    """The size of the current session's sample files."""
    return sum(path.stat().st_size for path in pathlib.Path(directory).glob("*/current/*/*"))


def family(pid: int) -> list[int]:
    """A process and its descendants. Root's recorder has a parser among those."""
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return [pid, *(member for child in listed for member in family(int(child)))]


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process with all threads that it has had, without its children."""
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(3) gives


def resident_bytes(pid: int, field: str = "VmRSS") -> int:
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) << 10
