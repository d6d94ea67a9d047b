"""Go's threads wait in its scheduler, and its goroutines wait unseen."""

import shutil

import pytest

from bounds import expect_between
from harness import needs_root


@needs_root
@pytest.mark.statistical
@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_an_idle_thread_waits_for_no_goroutine(work):
    work.run("go", "build", "-o", "idle", work.source("idle.go"))
    work.run("operf", "--wall", "./idle")
    blocked = work.inclusive("blocked-time")
    expect_between(200e6, blocked["runtime.schedule"])
    expect_between(200e6, blocked["main.inKernel"])
    # The three sleep for 1.2 s. They can block only while they hand their work to the runtime.
    expect_between(0, blocked["main.parked"], 100e6)
    assert "goroutines that wait" in work.run("opreport").stderr
    assert "goroutines" not in work.run("opreport", "--measure=cpu-time").stderr
