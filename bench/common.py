"""What the benchmarks share."""

import contextlib
import os
import pathlib
import subprocess
import tempfile
from typing import Iterator

TOP = pathlib.Path(__file__).resolve().parent.parent
PROGRAMS = TOP / "tests/programs"


@contextlib.contextmanager
def scratch() -> Iterator[pathlib.Path]:
    """Works in a new directory, which is also the home of the settings."""
    with tempfile.TemporaryDirectory() as name:
        os.environ["PATH"] = f"{TOP}/build/release:{os.environ['PATH']}"
        os.environ["XDG_CONFIG_HOME"] = name
        os.chdir(name)
        yield pathlib.Path(name)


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


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process's live threads, without its children."""
    return (
        sum(
            int(path.read_text().split()[0])
            for path in pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )
