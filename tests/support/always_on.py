"""What the systemd unit runs, and how whole it finds the stacks of Debian's servers."""

import contextlib
import re

from bounds import expect_between
from harness import TESTS

# The file of each server, in the order of the ports of servers.sh.
SERVERS = {"nginx": "nginx", "redis": "redis-check-rdb", "postgres": "postgres"}
# After the application come two frames of start code. A thread's have no names in a stripped libc.
WHOLE = re.compile(r"[^;]+;([^;]+;(__libc_start_main|start_thread)|sub_\w+;sub_\w+);")
LACKS_A_CALLER = re.compile(r"\[(truncated|unknown caller)\]")


def unit_command(work, frequency=None):
    """The installed unit's command line, under its capabilities, and at its own or another rate."""
    unit = (work.installed / "lib/systemd/system/oprofiled.service").read_text()
    options = re.search(r"^ExecStart=\S+/oprofiled (.*)", unit, re.M)[1]
    if frequency:
        options = re.sub(r"--frequency=\d+", f"--frequency={frequency}", options)
    capabilities = re.search("^CapabilityBoundingSet=(.*)", unit, re.M)[1].lower()
    bounds = "--bounding-set=-all," + capabilities.replace("cap_", "+").replace(" ", ",")
    return "setpriv", "--no-new-privs", bounds, "oprofiled", *options.split()


@contextlib.contextmanager
def running_servers(user, ports):
    """Runs servers.sh as @user, also in a guest. Gives a function that loads a server for a time."""

    def expect(answer):
        said = user.out("bash", "-c", 'read -rt 280 line <>answers; echo "$line"')
        assert said == f"{answer}\n", user.out("cat", "log")

    def load(server, seconds):
        user.shell(f"echo {server} {seconds} 1<>requests")
        expect("done")

    user.write("servers.sh", (TESTS / "support/servers.sh").read_text())
    # The lock is held until the script has ended. The timeout is for a test that is killed.
    user.shell(
        f"""mkfifo requests answers; exec 9>lock; flock 9
        timeout 30m ./servers.sh {" ".join(map(str, ports))} <>requests 1<>answers 2>log &
        echo $! >pid"""
    )
    try:
        expect("ready")
        yield load
    finally:
        user.shell('kill "$(cat pid)" || true; flock lock true')


def expect_whole_stacks(root, load, seconds, samples):
    """Loads each server for @seconds at a time, until the daemon has that many @samples of it."""
    for server, program in SERVERS.items():
        for _ in range(60):
            load(server, seconds)
            root.run("opcontrol", "--dump")
            lines = root.out("opexport", "--format=folded", f"image:{program}").splitlines()
            stacks = [(stack, int(n)) for stack, n in (line.rsplit(" ", 1) for line in lines)]
            if (total := sum(count for _, count in stacks)) >= samples:
                break
        assert total >= samples, server
        cut = [row for row in stacks if LACKS_A_CALLER.search(row[0]) or not WHOLE.match(row[0])]
        whole = total - sum(count for _, count in cut)
        expect_between(99, 100 * whole / total, context=f"for {server}: {cut[:20]}")
