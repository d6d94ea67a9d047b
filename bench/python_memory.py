"""The memory that Python programs add to the daemon, as the systemd unit runs it. Needs root.

Usage: python_memory.py [SECONDS [PROCESSES [DAEMON OPTION...]]]

The daemon first sees a native program for 2 s, and then PROCESSES copies of mypy for SECONDS. It
samples at 997 Hz, so each second stands for almost a minute at the unit's rate.
"""

import contextlib
import importlib.util
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time
from typing import Iterator

from common import TOP, family, quality, resident_bytes, run, scratch, unit_command

SESSION = "--session-dir=data"
NATIVE = "while :; do gzip -c /usr/bin/python3; done"
MYPY = f"while :; do /usr/bin/python3 -m mypy --strict --cache-dir=/dev/null {TOP}/bench; done"


def copy_mypy() -> None:
    """The copy lacks the compiled modules, so all of it runs in the interpreter."""
    found = importlib.util.find_spec("mypy")
    if not found or not found.origin:
        raise SystemExit("mypy is not installed")
    package = pathlib.Path(found.origin).parent
    shutil.copytree(package, "mypy", ignore=shutil.ignore_patterns("*.so"))


@contextlib.contextmanager
def running(script: str, count: int) -> Iterator[None]:
    shells = [
        subprocess.Popen(["sh", "-c", script], stdout=subprocess.DEVNULL, start_new_session=True)
        for _ in range(count)
    ]
    try:
        yield
    finally:
        for shell in shells:
            os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()


def peak_after(daemon: int, script: str, count: int, seconds: float) -> float:
    """Returns the peak so far of the broker and the parser together, in MB."""
    with running(script, count):
        time.sleep(seconds)
        run("opcontrol", SESSION, "--dump")
    return sum(resident_bytes(pid, "VmHWM") for pid in family(daemon)) / 1e6


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 20
    count = int(sys.argv[2]) if sys.argv[2:] else 4
    with scratch():
        copy_mypy()
        daemon = subprocess.Popen([*unit_command(), SESSION, "--frequency=997", *sys.argv[3:]])
        try:
            native = peak_after(daemon.pid, NATIVE, 2, 2)
            python = peak_after(daemon.pid, MYPY, count, seconds)
        finally:
            daemon.terminate()
            daemon.wait()
        lines = quality(SESSION)
    print(f"peak {native:.1f} MB with gzip, and {python - native:.1f} MB more with {count} of mypy")
    for label in "stored", "Samples with script frames", "with an unknown function":
        print(f"  {label}: {lines.get(label, '0').split()[0]}")


main()
