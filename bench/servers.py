"""Whole stacks and the cost of the systemd unit, on nginx, Redis and PostgreSQL. Needs root.

Usage: servers.py [SECONDS]

Each server is kept busy for that long, 30 s by default, while the unit's command line records.
"""

import contextlib
import os
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import time

from common import TOP, cpu_seconds, family, quality, resident_bytes, run, scratch, unit_command

PROGRAMS = {"nginx": "nginx", "redis": "redis-check-rdb", "postgres": "postgres"}
NOBODY = 65534
SETTLING_SECONDS = 3


def start_servers(folder: pathlib.Path) -> "subprocess.Popen[str]":
    folder.mkdir()
    os.chown(folder, NOBODY, NOBODY)
    shutil.copy(TOP / "tests/support/servers.sh", folder)
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PROGRAMS]
        ports = [str(each.getsockname()[1]) for each in sockets]
    return subprocess.Popen(
        ["./servers.sh", *ports],
        cwd=folder,
        user=NOBODY,
        group=NOBODY,
        extra_groups=[],
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def count_stacks(program: str) -> tuple[int, int]:
    """The samples of a program, and those of them whose stack lacks no caller."""
    samples = whole = 0
    for line in run("opexport", "--format=folded", f"image:{program}").splitlines():
        stack, count = line.rsplit(" ", 1)
        samples += int(count)
        whole += 0 if re.search(r"\[(truncated|unknown caller)\]", stack) else int(count)
    return samples, whole


def measure(servers: "subprocess.Popen[str]", daemon: int, seconds: int) -> None:
    assert servers.stdin and servers.stdout
    parts = family(daemon)
    print(f"{'':10} {'samples':>8} {'whole':>8} {'share':>8} {'CPU, of the machine':>20}")
    for server, program in PROGRAMS.items():
        began, before = time.monotonic(), sum(map(cpu_seconds, parts))
        print(server, seconds, file=servers.stdin, flush=True)
        if servers.stdout.readline() != "done\n":
            sys.exit(f"the client of {server} failed")
        cores = (sum(map(cpu_seconds, parts)) - before) / (time.monotonic() - began)
        run("opcontrol", "--session-dir", pathlib.Path.cwd() / "oprofile_data", "--dump")
        samples, whole = count_stacks(program)
        share = cores / (os.cpu_count() or 1)
        print(f"{server:10} {samples:8} {whole:8} {whole / samples:8.2%} {share:20.3%}")
    print(f"peak memory {sum(resident_bytes(pid, 'VmHWM') for pid in parts) / 1e6:.1f} MB")
    print(f"samples on the machine {quality()['stored']}")


def main() -> None:
    if os.geteuid():
        sys.exit("this benchmark needs root")
    with scratch() as folder:
        folder.chmod(0o755)
        with start_servers(folder / "servers") as servers:
            if not servers.stdout or servers.stdout.readline() != "ready\n":
                sys.exit("the servers did not start")
            with subprocess.Popen([*unit_command(), "--session-dir=oprofile_data"]) as daemon:
                try:
                    time.sleep(SETTLING_SECONDS)
                    measure(servers, daemon.pid, int(sys.argv[1]) if sys.argv[1:] else 30)
                finally:
                    daemon.terminate()


main()
