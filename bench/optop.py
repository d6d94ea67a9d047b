"""What it costs to watch a busy system with optop, beside perf top. Needs root.

Usage: optop.py [SECONDS]
"""

import os
import pathlib
import re
import signal
import subprocess
import sys
import time

from common import PROGRAMS, run, scratch

WARM_UP = 5
LOAD = f"""while :; do g++ -O2 -c {PROGRAMS}/regex.cc -o /dev/null; ls -lR /usr/share | xz -1 >/dev/null
    for i in $(seq 200); do /bin/true; done; done"""

# A title, the daemon's call graph, keys for optop, options for perf top, and what optop then shows.
SCENES: list[tuple[str, str, list[str], list[str], str]] = [
    ("last 5 s", "0", [], [], "last 5 s"),
    ("whole session", "0", ["w"], [], "whole session"),
    ("stacks, last 5 s", "all", [], ["--call-graph=dwarf"], "last 5 s"),
    ("stacks, whole session", "all", ["w"], ["--call-graph=dwarf"], "whole session"),
]


def tmux(*arguments: str) -> str:
    return run("tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *arguments)


def show(*command: str) -> tuple[str, int]:
    """Runs a command on a terminal of its own. Returns its pane and its process."""
    pane, pid = tmux(
        "new-session", "-dPF", "#{pane_id} #{pane_pid}", "-x80", "-y24", *command
    ).split()
    return pane, int(pid)


def spent(pid: int) -> float:
    """The CPU time of a process, with that of its threads that have ended."""
    fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return (
        int(re.findall(r"VmHWM:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())[0])
        / 1024
    )


def measure(seconds: int, depth: str, keys: list[str], options: list[str], sign: str) -> str:
    status = run(
        "opcontrol",
        "--session-dir=data",
        "--event=cpu-clock",
        f"--callgraph={depth}",
        "--reset",
        "--start",
        "--status",
    )
    pane, ours = show("env", "optop")
    _, peer = show("perf", "top", "-e", "cpu-clock", "-F", "997", "-d", "1", *options)
    pids = [ours, int(re.findall(r"pid (\d+)", status)[0]), peer]
    try:
        time.sleep(WARM_UP)
        for key in keys:
            tmux("send-keys", "-t", pane, key)
        before = [spent(pid) for pid in pids]
        time.sleep(seconds)
        shares = [100 * (spent(pid) - start) / seconds for pid, start in zip(pids, before)]
        screen = tmux("capture-pane", "-p", "-t", pane)
        assert sign in screen and "recording" in screen, screen
        rate = re.findall(r"(\d+)/s", screen)[0]
        return f"{rate:>10}" + "".join(
            f"{share:9.2f} {peak_mib(pid):6.0f}" for pid, share in zip(pids, shares)
        )
    finally:
        os.kill(peer, signal.SIGKILL)
        os.kill(ours, signal.SIGTERM)
        run("opcontrol", "--shutdown")


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    with scratch():
        loads = [
            subprocess.Popen(["sh", "-c", LOAD], start_new_session=True)
            for _ in os.sched_getaffinity(0)
        ]
        show("sleep", "infinity")  # keeps the server alive between scenes
        print(f"{'':32}{'optop':>16}{'oprofiled':>16}{'perf top':>16}")
        print(f"{'':22}{'samples/s':>10}" + "   % core    MiB" * 3)
        try:
            for title, depth, keys, options, sign in SCENES:
                print(f"{title:22}{measure(seconds, depth, keys, options, sign)}", flush=True)
        finally:
            for load in loads:
                os.killpg(load.pid, signal.SIGKILL)
            tmux("kill-server")


main()
