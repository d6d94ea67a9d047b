"""The situations that break recorders, each with a planted profile."""

import os
import re
import signal

import pytest

from bounds import expect_between, expect_near
from harness import (
    SPLIT,
    assert_shares,
    nanoseconds,
    needs_hidden_kernel,
    needs_root,
    parse_symbols,
)


@pytest.fixture
def situation(anyone):
    anyone.provide("situations", "situations.c")
    anyone.provide("split", "split.c")
    for name in SPLIT:
        anyone.provide(f"lib{name}.so", "plugin.c", "-shared", "-fPIC", f"-DNAME={name}")
    return anyone


@pytest.mark.statistical
def test_libraries_take_turns_at_one_address_across_cpus(situation):
    addresses = situation.out("operf", "./situations", "plugins").split()
    rows = situation.symbols()
    assert len(set(addresses)) == 1
    assert_shares(rows, SPLIT)
    assert [row.image for row in rows[:3]] == ["libsixty.so", "libthirty.so", "libten.so"]
    assert situation.count("in no mapping") == 0


@pytest.mark.statistical
@pytest.mark.parametrize("how", ["exec-chain", "thread-execs"])
def test_script_execs_launcher_execs_program(situation, how):
    situation.provide("first", "situations.c", "-no-pie")
    situation.provide("second", "situations.c", "-no-pie", "-O1")
    situation.write("script", f"#!/bin/sh\nexec env ./first {how} ./second\n")
    rows = situation.profile("./script")
    assert_shares(rows, SPLIT)
    assert [row.app for row in rows[:3]] == ["first", "second", "second"]


@pytest.mark.statistical
@pytest.mark.parametrize("how", ["renames", "main-exits"])
def test_threads_keep_their_application(situation, how):
    situation.run("operf", "./situations", how)
    assert_shares(situation.symbols("image:situations"), SPLIT)
    assert situation.count("selected", "image:situations") == situation.count("stored")


@pytest.mark.alone
@pytest.mark.statistical
def test_short_children_and_an_orphan(situation):
    samples = {row.name: row.samples for row in situation.profile("./situations", "children")}
    assert situation.count("in no mapping") < 0.01 * situation.count("stored")
    assert situation.count("Processes") == 203
    expect_near(samples["thirty"], 300, abs=15)
    expect_between(401, samples["sixty"])


def test_process_left_running_is_reported(work):
    assert (
        "left 1 of its processes running"
        in work.run("operf", "sh", "-c", "sleep 1 >/dev/null 2>&1 &").stderr
    )


@pytest.mark.statistical
@pytest.mark.parametrize(
    "how",
    [
        ["deletes-itself", "situations"],
        ["is-renamed-over", "other", "situations"],
        ["runs-from-memory", "split"],
    ],
    ids=lambda how: how[0],
)
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_file_that_ran_is_gone(situation, how, build_id):
    situation.provide("situations", "situations.c", f"-Wl,--build-id={build_id}")
    situation.provide("split", "split.c", f"-Wl,--build-id={build_id}")
    situation.provide("other", "split.c", "-DFIRST=impostor")
    assert_shares(situation.profile("./situations", *how), SPLIT)


@pytest.mark.statistical
def test_code_moved_by_mremap(situation):
    assert_shares(situation.profile("./situations", "remaps"), {"leaf": 100})


@pytest.mark.alone
@pytest.mark.statistical
def test_work_that_repeats_every_millisecond(situation):
    samples = {row.name: row.samples for row in situation.profile("./situations", "periodic")}
    expect_near(samples["tenth"] / (samples["tenth"] + samples["rest"]), 0.1, abs=0.03)


# Beside other tests, the kernel takes a different share of each run.
@pytest.mark.alone
@pytest.mark.statistical
def test_two_events_match_their_solo_runs(situation):
    def record(events):
        rows = situation.profile("-e", events, "./situations", "faults")
        return {re.sub(r"\..*", "", row.name): row.columns for row in rows}

    both, clock, faults = map(record, ["cpu-clock,page-faults:10", "cpu-clock", "page-faults:10"])
    assert faults["touch_pages"][0] == pytest.approx(500, abs=2)
    assert both["touch_pages"][1] == pytest.approx(500, abs=2)
    for name in SPLIT:
        expect_near(both[name][0], clock[name][0], abs=15)


@pytest.mark.statistical
@pytest.mark.loses_samples
@pytest.mark.parametrize("flood", [[], ["flood"]], ids=["samples", "mappings-too"])
def test_recorder_is_stopped(situation, flood):
    said = situation.run(
        "operf",
        "-e",
        "cpu-clock",
        "-F",
        4000,
        "--ring-size=32K",
        "./situations",
        "stops-recorder",
        *flood,
    ).stderr
    quality = situation.quality()
    seen = situation.count("Samples taken") * 1e9 / 4000 + nanoseconds(
        quality.get("kernel, hidden", "0 s")
    )
    assert situation.count("lost in the kernel") > 2000
    expect_near(seen, nanoseconds(quality["CPU time"]), rel=0.05)
    assert (situation.count("Task records lost") > 0) == bool(flood)
    expect_between(1801, situation.symbols("libsixty.so")[0].samples)
    for text in [said] + [situation.run("opreport", *how).stderr for how in ([], ["-l"])]:
        assert re.search(r"\d+ cpu-clock samples \(\d+\.\d%\) were lost", text)
        assert ("ulimit -l" in text) != situation.is_privileged


# All recorders of one user share the memory that the kernel lets them lock beyond "ulimit -l".
@pytest.mark.statistical
@pytest.mark.parametrize("limit", [pytest.param("-l 0", marks=pytest.mark.alone), "-n 32"])
def test_low_limits_are_enough(situation, limit):
    situation.shell(f"ulimit {limit}; operf -F 4000 ./split")
    assert_shares(situation.symbols(), SPLIT)


def test_too_low_a_file_limit_is_named_and_leaves_no_child(situation):
    said = situation.shell("ulimit -n 9; exec operf touch ran", status=1).stderr
    assert "ulimit -n" in said
    assert not (situation / "ran").exists() and situation.sessions() == []


@pytest.mark.alone
@pytest.mark.statistical
def test_two_recorders_at_once(situation):
    situation.provide("other", "split.c", "-DFIRST=other")
    first = situation.start("bash", "-c", "ulimit -l 0; exec operf ./situations announces")
    assert first.stdout.readline() == "ready\n", first.stderr.read()
    assert "another recorder" in situation.error("operf", "./other")
    situation.shell("ulimit -l 200; operf -d second ./other")
    first.terminate()
    situation.finish(first, -signal.SIGTERM)
    assert_shares(situation.symbols(), SPLIT)
    assert_shares(situation.symbols("--session-dir=second"), {"other": 60})


@pytest.mark.statistical
@pytest.mark.parametrize("how, status", [("exits-3", 3), ("aborts", -signal.SIGABRT)])
def test_status_is_the_programs(situation, how, status):
    assert_shares(situation.profile("./situations", how, status=status), SPLIT)


@pytest.mark.statistical
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to-operf", "to-group"])
def test_interrupt_keeps_the_samples(situation, send):
    process = situation.start(
        "env", "--default-signal=INT", "operf", "./situations", "announces", start_new_session=True
    )
    assert process.stdout.readline() == "ready\n"
    assert wait_for_rows(situation)[0].name == "sixty"
    send(process.pid, signal.SIGINT)
    situation.finish(process, -signal.SIGINT)
    assert_shares(situation.symbols(), SPLIT)


def wait_for_rows(workspace):
    """A report runs while recording goes on. The first flush may hold only a sample or two."""

    def rows():
        done = workspace.run("opreport", "-l", status=None)
        found = [] if done.returncode else parse_symbols(done.stdout)
        return sum(row.samples for row in found) >= 50 and found

    return workspace.wait_for(rows)


def test_program_keeps_its_streams_signals_limits_and_descriptors(anyone):
    probe = (
        "cat; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -Sn; ls /proc/self/fd; echo e >&2"
    )
    direct, profiled = (
        anyone.run(
            "bash", "-c", f'ulimit -Sn 100; exec {prefix} sh -c "$0"', probe, input="typed\n"
        )
        for prefix in ("", "operf --")
    )
    assert profiled.stdout == direct.stdout
    assert "\ne\n" in "\n" + profiled.stderr


@pytest.mark.alone
@pytest.mark.statistical
@needs_hidden_kernel
def test_hidden_kernel_time_is_reported(user):
    user.provide("situations", "situations.c")
    said = user.run("operf", "./situations", "in-kernel").stderr
    assert said.count("only user code is sampled") == 1
    for text in said, user.run("opreport").stderr:
        share = re.search(r"(\d+)% of the CPU time .* it was in the kernel.*use sudo", text)
        expect_near(int(share[1]), 75, abs=6)


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_kernel_is_named(work):
    work.provide("situations", "situations.c")
    rows = work.profile("./situations", "in-kernel")
    expect_near(sum(row.percent for row in rows if row.image == "kallsyms"), 75, abs=4)
    assert re.search("zero|clear|stos", rows[0].name)


def test_waiting_is_reported(situation):
    said = situation.run("operf", "./situations", "waits").stderr
    assert int(re.search(r"waiting for (\d+)% of its wall time", said)[1]) >= 80


THOUSAND_RUNS = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_short_processes_are_seen_by_cpu_and_reported_otherwise(work):
    assert "--per-cpu" in work.run("operf", "-e", "cpu-clock", *THOUSAND_RUNS).stderr
    assert "ended within a sampling period" in work.run("opreport", status=None).stderr
    work.provide("split", "split.c")
    stranger = work.start("./split", 2000)
    work.run("operf", "--per-cpu", *THOUSAND_RUNS)
    stranger.kill()
    work.finish(stranger, None)
    expect_between(80, float(work.quality()["sampled"].split()[-1].rstrip("%")))
    assert {row.app for row in work.symbols()} <= {"dash", "bash", "true", "seq"}


@needs_hidden_kernel
def test_short_processes_are_not_blamed_on_the_kernel(user):
    # The period is well above the life of a process, even on a slow machine.
    said = user.run("operf", "-e", "cpu-clock:5000000", *THOUSAND_RUNS).stderr
    assert "ended within a sampling period" in said and "it was in the kernel" not in said


@pytest.mark.alone
@needs_root
def test_per_cpu_claims_no_total_that_it_lacks(work):
    said = work.run("operf", "--per-cpu", "-e", "page-faults:1", "true").stderr
    assert re.search(r" (\d+) samples cover \1 page-faults, in", said)
