"""Which failures get a second run, on toy tests with a made-up stall, and what counts as a stall."""

import os
import subprocess
import sys
import time

import pytest

import stalls
from harness import RECORDER_PIDS, TESTS

pytestmark = pytest.mark.unsanitized

CONFTEST = """import pytest, stalls
pytest_plugins = ["reruns", "sharing"]
stalls.Meter.read = lambda self: stalls.Stall(elapsed=1, steal={steal}, run_queue=0)
@pytest.fixture
def broken_teardown():
    yield
    assert False
"""
# The claim is false in the first run, and in the second only if it says so.
TOY = """import pathlib, pytest
from bounds import *
{marks}
def test_it(request):
    with open("runs", "a") as runs:
        runs.write("x")
    is_first = pathlib.Path("runs").read_text() == "x"
    if is_first or {always}:
        {claim}
"""
STATISTICAL = "@pytest.mark.statistical"
MISS = "expect_near(50, 60, abs=3)"
LOST = "'operf: 1 cpu-clock samples (0.2%) were lost: the recorder fell behind and the kernel'"
GAP = "'operf: 90% of the CPU time ({}) is missing: the kernel sent no samples and gave no reason'"
HIDDEN = "'operf: 90% of the CPU time (90 ms) is missing: it was in the kernel'"


def run_pytest(directory, *arguments):
    return subprocess.run(
        [sys.executable, "-B", "-m", "pytest", *arguments],
        cwd=directory,
        env={
            "PATH": os.defpath,
            "PYTHONPATH": str(TESTS / "support"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        },
        capture_output=True,
        text=True,
    )


def run_toy(directory, claim, marks=STATISTICAL, steal=0.1, always=False):
    """How often the toy ran, whether it passed, and what pytest printed."""
    (directory / "conftest.py").write_text(CONFTEST.format(steal=steal))
    (directory / "test_it.py").write_text(TOY.format(marks=marks, claim=claim, always=always))
    result = run_pytest(directory)
    return len((directory / "runs").read_text()), result.returncode == 0, result.stdout


@pytest.mark.parametrize("claim", [MISS, f"assert_nothing_missing({GAP.format('90.0 ms')})"])
def test_missed_bound_in_a_stall_gets_a_second_run_that_is_listed(tmp_path, claim):
    runs, passed, printed = run_toy(tmp_path, claim)
    assert (runs, passed) == (2, True)
    assert "test_it.py::test_it: passed after 100 ms of steal time" in printed


def test_second_run_is_the_last(tmp_path):
    runs, passed, printed = run_toy(tmp_path, MISS, always=True)
    assert (runs, passed) == (2, False)
    assert "test_it: failed after 100 ms" in printed and "50 is not between 57 and 63" in printed


@pytest.mark.parametrize(
    "marks, steal",
    [("", 0.1), (STATISTICAL, 0), (STATISTICAL, stalls.TICK)],
    ids=["unmarked", "no-stall", "one-tick"],
)
def test_missed_bound_fails_without_both_the_marker_and_a_stall(tmp_path, marks, steal):
    assert run_toy(tmp_path, MISS, marks, steal)[:2] == (1, False)


FAULTS = {
    "no-samples": "expect_between(100, 0)",
    "function-without-samples": "expect_near({'a': 100, 'b': 0}, {'a': 60, 'b': 40}, abs=3)",
    "samples-for-an-impostor": "expect_near(60, 0, abs=3)",
    "lost-sample": f"check_for_losses({LOST})",
    "more-time-missing-than-stolen": f"assert_nothing_missing({GAP.format('0.90 s')})",
    "missing-time-that-the-test-ignores": f"check_for_losses({GAP.format('900 ms')})",
    "missing-time-with-a-cause": f"assert_nothing_missing({HIDDEN})",
    "plain-comparison": "assert 50 > 57",
    "wrong-count-after-a-missed-bound": f"{MISS}; assert 202 == 203",
    "crash-after-a-missed-bound": f"{MISS}; raise OSError",
    "skip-after-a-missed-bound": f"{MISS}; pytest.skip()",
    "fault-in-teardown": f"{MISS}; request.getfixturevalue('broken_teardown')",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_fails_at_once_even_in_a_stall(tmp_path, fault):
    assert run_toy(tmp_path, FAULTS[fault])[:2] == (1, False)


def test_planted_loss_is_allowed(tmp_path):
    marks = "@pytest.mark.loses_samples"
    assert run_toy(tmp_path, FAULTS["lost-sample"], marks)[:2] == (1, True)


def test_harness_notices_a_real_loss(work):
    work.provide("split", "split.c")
    script = f'p="{RECORDER_PIDS}"; kill -STOP $p; ./split 100; kill -CONT $p'
    with pytest.raises(pytest.fail.Exception, match="the recording has a loss"):
        work.run("operf", "-e", "cpu-clock:100000", "--ring-size=4K", "sh", "-c", script)


def test_steal_time_is_read_from_its_column(tmp_path, monkeypatch):
    monkeypatch.setattr(stalls, "PROC", tmp_path)
    meter = stalls.Meter()
    (tmp_path / "stat").write_text("cpu  1 2 3 4 5 6 7 8 9 10\ncpu0 1 2 3 4 5 6 7 8 9 10\n")
    meter.start(with_run_queue=True)
    (tmp_path / "stat").write_text("cpu  99 99 99 99 99 99 99 13 99 99\n")
    assert meter.read().steal == pytest.approx(5 * stalls.TICK)


@pytest.mark.parametrize("is_outsider", [False, True])
def test_only_outsiders_cause_run_queue_time(monkeypatch, is_outsider):
    """A daemon that a test starts has its own process group, as the burner here does."""
    real = stalls.cpu_seconds_by_process
    pids = []

    def burners():
        return {key: seconds for key, seconds in real().items() if int(key[0]) in pids}

    monkeypatch.setattr(stalls, "cpu_seconds_by_process", burners)
    monkeypatch.setattr(stalls, "run_queue_seconds", time.monotonic)
    early_meter = stalls.Meter()
    burner = subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
    try:
        pids.append(burner.pid)
        meter = stalls.Meter() if is_outsider else early_meter
        meter.start(with_run_queue=True)
        until = sum(burners().values()) + 0.1
        while sum(burners().values()) < until:
            time.sleep(0.02)
        run_queue = meter.read().run_queue
    finally:
        burner.kill()
        burner.wait()
    assert run_queue > 0.05 if is_outsider else run_queue == 0


OVERLAPS = """import os, pathlib, time, pytest
def occupy():
    mine = pathlib.Path(f"busy-{os.getpid()}")
    mine.touch()
    time.sleep(0.1)
    found = list(pathlib.Path().glob("busy-*"))
    mine.unlink()
    return found == [mine]
@pytest.mark.alone
@pytest.mark.parametrize("turn", range(4))
def test_alone(turn):
    assert occupy()
@pytest.mark.parametrize("turn", range(3))
def test_shared(turn):
    occupy()
"""


def test_no_test_overlaps_one_that_runs_alone(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST.format(steal=0))
    (tmp_path / "test_it.py").write_text(OVERLAPS)
    assert "7 passed" in run_pytest(tmp_path, "-p", "xdist.plugin", "-n", "2").stdout
