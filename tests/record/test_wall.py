"""operf --wall, against the program's own stopwatch."""

import json
import os

import pytest

from bounds import expect_between, expect_near
from harness import needs_hidden_kernel, needs_root


def record(work, *arguments, flags=(), prefix=()):
    """What the program timed, in nanoseconds, and what operf said."""
    work.provide("waits", "waits.c", *flags)
    done = work.run("operf", "--wall", *prefix, "./waits", *arguments)
    return {name: 1000 * time for name, time in json.loads(done.stdout).items()}, done.stderr


@pytest.mark.alone
@pytest.mark.statistical
@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer",)], ids=str)
def test_sleeping_and_computing_split_as_planted(anyone, flags):
    timed, _ = record(anyone, flags=flags)
    wall, total = anyone.inclusive("wall-time"), sum(timed.values())
    for name in ("sleeper", "computer"):
        expect_near(wall[name] / total, timed[name] / total, abs=0.03, context=wall)
    expect_near(wall["main"] / total, 1, abs=0.03)
    expect_near(anyone.inclusive("cpu-time")["computer"], 400e6, rel=0.1)
    # The stopwatch also has the waits for a CPU that follow the sleeps.
    expect_near(anyone.inclusive("wait-time")["sleeper"], timed["sleeper"], rel=0.03)
    expect_near(anyone.inclusive("blocked-time")["sleeper"], 600e6, rel=0.03)


@pytest.mark.alone
@pytest.mark.statistical
def test_measures_add_up_to_the_life_of_the_thread(anyone):
    record(anyone)
    report = anyone.json("opreport", "--measure=all")
    total = {
        report["events"][column["event"]]["measure"]: cost["weight"]
        for column, cost in zip(report["classes"], report["totals"])
    }
    assert total["wall-time"] == total["cpu-time"] + total["wait-time"]
    assert total["wait-time"] == total["blocked-time"] + total.get("preempted-time", 0)
    expect_near(total["wall-time"], report["events"][0]["counters"]["wall_ns"], rel=0.01)


@pytest.mark.alone
@pytest.mark.statistical
def test_brief_waits_keep_their_share_beside_long_ones(anyone):
    timed, _ = record(anyone, "brief")
    wall, total = anyone.inclusive("wall-time"), sum(timed.values())
    unplaced = wall["[not sampled]"] + wall["[unseen wait]"]
    expect_near(wall["sleeper"], timed["sleeper"], abs=0.03 * total + unplaced)
    expect_near(wall["napper"], timed["napper"], abs=0.03 * total + unplaced)
    expect_between(timed["napper"] / 3, wall["napper"])


@pytest.mark.alone
@pytest.mark.statistical
def test_a_wait_that_never_ends_counts(anyone):
    timed, _ = record(anyone, "stuck")
    expect_near(anyone.inclusive("blocked-time")["stuck"], timed["sleeper"], rel=0.1)


@pytest.mark.alone
@pytest.mark.statistical
def test_preempted_is_told_from_blocked(anyone):
    cpu = min(os.sched_getaffinity(0))
    timed, _ = record(anyone, "rivals", prefix=("taskset", "-c", cpu))
    preempted = anyone.inclusive("preempted-time")["computer"]
    expect_near(preempted, timed["computer"] - 300e6, rel=0.15)
    assert preempted > 150e6
    expect_near(anyone.inclusive("wait-time")["computer"], preempted, rel=0.01)


@pytest.mark.alone
@pytest.mark.statistical
def test_attaching_finds_waits_that_began_before(work):
    work.provide("waits", "waits.c")
    target = work.start("./waits", "stuck", "60000")
    try:
        work.wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 2)
        work.run("operf", "--wall", f"--pid={target.pid}", "--duration=600ms")
    finally:
        target.kill()
        target.communicate()
    blocked = work.inclusive("blocked-time")
    # Yama lets a user read the memory only of its descendants.
    seen = (
        [blocked["stuck"], blocked["sleeper"]]
        if blocked["stuck"]
        else [blocked["[unseen wait]"] / 2]
    )
    length = work.json("opreport")["events"][0]["counters"]["wall_ns"]
    expect_near(seen, [length] * len(seen), rel=0.15)
    assert blocked["stuck"] or not work.is_privileged


@pytest.mark.alone
@pytest.mark.statistical
def test_a_long_wait_is_spread_over_its_time(work):
    record(work, "stuck", "1000")
    expect_near(work.inclusive("wall-time", "time:300ms-600ms")["stuck"], 300e6, rel=0.01)


@needs_hidden_kernel
def test_stacks_of_an_ordinary_user_are_called_approximate(user):
    _, said = record(user)
    assert "approximate stacks" in said
    assert "with approximate stacks for waits" in user.out("opreport", "-l")
    assert "Waits with approximate stacks" in user.quality()


@needs_root
def test_stacks_of_root_come_from_the_switch(work):
    _, said = record(work)
    assert "approximate" not in said + work.out("opreport", "-l")


def test_a_plain_recording_of_a_waiting_program_points_here(work):
    assert "operf --wall shows where" in work.run("operf", "sleep", "0.4").stderr
