"""Debian's nginx, Redis and PostgreSQL, as the systemd unit records them."""

import contextlib
import shutil
import socket

import pytest

from always_on import SERVERS, expect_whole_stacks, running_servers, unit_command
from harness import needs_root

TOOLS = "/usr/sbin/nginx", "wrk", "redis-benchmark", "pgbench", "openssl"


def free_ports():
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in SERVERS]
        return [each.getsockname()[1] for each in sockets]


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
@pytest.mark.skipif(
    not all(map(shutil.which, TOOLS)), reason="needs nginx, wrk, redis-tools and postgresql"
)
def test_the_unit_gets_whole_stacks(work, user):
    """Only the rate differs from the unit's. The Debian guest runs the unit itself, for longer."""
    work.run("opcontrol", "--session-dir=data")
    with running_servers(user, free_ports()) as load:
        daemon = work.start(*unit_command(work, 199), "--session-dir=data")
        try:
            work.wait_for(lambda: "Profiler: running" in work.out("opcontrol", "--status"))
            expect_whole_stacks(work, load, seconds=4, samples=500)
        finally:
            daemon.terminate()
            work.finish(daemon)
