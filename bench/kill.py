"""Kills the daemon at random moments, and measures what each death costs. Needs root.

Usage: kill.py [TIMES]
"""

import os
import random
import re
import signal
import subprocess
import sys
import time

from common import cpu_seconds, run, scratch


def stored_samples() -> int:
    """The busy loop's samples. This fails unless the session opens."""
    report = run("opreport", "--quality", "image:*/yes")
    assert re.search(r"^  damaged blocks +0$", report, re.M)
    return int(re.findall(r"^  selected +(\d+)", report, re.M)[0])


def main() -> None:
    chance = random.Random(1)
    losses = []
    with scratch():
        busy = subprocess.Popen(["yes"], stdout=subprocess.DEVNULL)
        before = 0
        try:
            for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 100):
                status = run(
                    "opcontrol",
                    "--session-dir=data",
                    "--event=cpu-clock:1000000",
                    "--start",
                    "--status",
                )
                start = cpu_seconds(busy.pid)
                time.sleep(chance.uniform(0, 3))
                os.kill(int(re.findall(r"pid (\d+)", status)[0]), signal.SIGKILL)
                spent = cpu_seconds(busy.pid) - start
                after = stored_samples()
                losses.append(spent - (after - before) / 1000)
                before = after
        finally:
            busy.kill()
    print(
        f"{len(losses)} kills: the session always opened; CPU time lost: "
        f"median {sorted(losses)[len(losses) // 2]:.2f} s, worst {max(losses):.2f} s"
    )


main()
