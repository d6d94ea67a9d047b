"""The daemon's memory and open files during process churn, beside perf's. Needs root.

Usage: churn.py [SECONDS [DAEMON OPTION...]]
"""

import os
import pathlib
import signal
import subprocess
import sys
import time

from common import CHURN, cpu_seconds, family, quality, resident_bytes, scratch


def footprint(pid: int) -> str:
    parts = family(pid)
    resident = sum(map(resident_bytes, parts)) / 2**20
    files = sum(len(os.listdir(f"/proc/{part}/fd")) for part in parts)
    return f"{resident:7.1f} {files:6} {sum(map(cpu_seconds, parts)):7.2f}"


def main() -> None:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 600
    with scratch():
        ours = subprocess.Popen(
            [
                "oprofiled",
                "--foreground",
                "--session-dir=oprofile_data",
                "--frequency=19",
                "--retain=7d",
                *sys.argv[2:],
            ]
        )
        peer = subprocess.Popen(["perf", "record", "-qaN", "-F", "19", "-o", "perf.data"])
        churn = subprocess.Popen(["sh", "-c", CHURN])
        print(
            "            oprofiled              perf\n" + "second" + "     MiB  files   CPU s" * 2
        )
        try:
            for step in range(1, 11):
                time.sleep(seconds / 10)
                print(
                    f"{step * seconds // 10:6} {footprint(ours.pid)} {footprint(peer.pid)}",
                    flush=True,
                )
        finally:
            for process, how in (
                (churn, signal.SIGKILL),
                (ours, signal.SIGTERM),
                (peer, signal.SIGKILL),
            ):
                process.send_signal(how)
                process.wait()
        stored = sum(path.stat().st_size for path in pathlib.Path("oprofile_data").rglob("*"))
        print(
            f"{quality()['Processes']} processes; {stored >> 10} KiB stored, "
            f"perf {os.path.getsize('perf.data') >> 10} KiB"
        )


main()
