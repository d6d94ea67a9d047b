"""Cycles at a frequency read as the clock does, in every report, export and comparison."""

import json
import os
import re

import pytest

import pyroscope
from bounds import expect_between, expect_near
from go_pprof import top
from made_cycles import (
    CPU,
    ENABLED,
    EVENTS,
    IDLE,
    MS,
    RUNNING,
    WALL,
    CyclesFile,
    TimedFile,
    plant_cycles,
)
from made_session import text, varints
from planted import PID, PlantedFile, new_session, plant, split
from reports import diff, total, valid_xml, verdicts
from stand_in import pretend

SHARES = {"sixty": 600, "thirty": 300, "ten": 100}


@pytest.fixture
def work(work):
    work.provide("split", "split.c")
    return work


def times(work, *arguments):
    """The milliseconds of each function that has any."""
    figures = work.figures("samples", *arguments).items()
    return {name: round(weight / MS) for name, weight in figures if round(weight / MS)}


@pytest.mark.parametrize(
    "command",
    [
        "opreport",
        "opreport -l -a -t 0.1",
        "opreport -d -i sixty,ten",
        "opreport -c",
        "opreport --tree",
        "opreport --by=thread",
        "opreport --by=line",
        "opannotate --source",
        "opannotate --assembly -i thirty",
    ],
)
def test_the_figures_are_those_of_the_clock(work, command):
    def figures():
        """Each number of samples with its percentage."""
        found = re.findall(r"\b([1-9]\d*) +(\d+\.\d{3,})\b", work.out(*command.split()))
        return [(int(samples), round(float(percent), 2)) for samples, percent in found]

    plant(work, "split", {**split(1000), "read_[k]": 250})
    expected = figures()
    plant_cycles(work, {**split(1000), "read_[k]": 250})
    assert figures() == expected != []


def test_the_first_short_periods_add_nothing_and_are_still_told(work):
    plant_cycles(work, split(1000))
    report = work.run("opreport", "-l")
    assert report.stderr == ""
    assert report.stdout.splitlines()[0] == "CPU: Made-up CPU, speed 3000 MHz (estimated)"
    assert "count 2999983 (1200 samples with varying counts, scaled to this one)" in report.stdout
    assert re.search(r"\n0 +0\.0006 +kallsyms +exec\n", report.stdout)
    assert work.samples() == {**SHARES, "exec": 0}
    assert "cycles:2999983|" in work.out("opreport")

    quality = work.quality()
    assert (quality["Samples taken"], quality["Mean clock speed"]) == ("1200", "3000 MHz")
    document = work.json("opreport", "-l")
    (event,) = document["events"]
    assert (event["weight_unit"], event["sample_weight"]) == ("nanoseconds", 999994)
    assert event["cycle_ns"] == pytest.approx(1 / 3)
    assert [row["counts"][0]["samples"] for row in document["symbols"]] == [600, 300, 100, 200]
    assert times(work) == SHARES
    assert work.figures("Cycles")["sixty"] == 1800 * MS

    root = valid_xml(work, "-l")
    assert (root.get("mhz"), root.find("*/eventsetup").get("setupcount")) == ("3000.00", "2999983")
    assert total(root.findall(".//symbol/count")) == total(root.findall("binary/count")) == 1000


def test_rounded_samples_add_up_in_the_order_of_their_shares(work):
    light = {f"main;f{i}_[k]": [1_200_000] for i in range(10)}
    lines = {f"main;sixty+{i}": [3 * MS] * 100 + [1_200_000] for i in range(3)}
    CyclesFile(work).periods({**light, **lines}).count({CPU: 305 * MS, EVENTS: 915 * MS}).end()
    whole = int(re.search(r"(\d+) 100\.000 split", work.out("opreport"))[1])
    assert whole == 308
    rows = work.symbols()
    assert [row.samples for row in rows] == [304] + [1] * 4 + [0] * 6
    for view in "--by=line", "--by=file":
        figures = re.findall(r"^(\d+) ", work.out("opreport", view), re.M)
        assert sum(map(int, figures)) == whole
    details = re.findall(r"^  [0-9a-f]+ (\d+) ", work.out("opreport", "-d"), re.M)
    assert sum(map(int, details)) == whole


def test_time_is_that_of_the_code_which_was_counted(work):
    plant_cycles(work, split(1000), hidden_ms=3000)
    assert times(work) == SHARES
    assert work.quality()["kernel, hidden"].split()[:2] == ["3.00", "s"]

    new_session(work)
    CyclesFile(work).spend(split(1000)).measure(counters={CPU: 1500 * MS}).end()
    assert times(work) == SHARES

    new_session(work)
    turns = {CPU: 4000 * MS, ENABLED: 4000 * MS, RUNNING: 1000 * MS}
    CyclesFile(work).spend(split(1000)).measure(counters=turns).end()
    assert times(work) == {name: 4 * time for name, time in SHARES.items()}
    assert work.samples() == SHARES
    assert work.quality()["Mean clock speed"] == "3000 MHz"

    new_session(work)
    system = CyclesFile(work, header={14: 4}).spend({**split(1000), "idle_[k]": 500})
    system.measure(counters={CPU: 1000 * MS, IDLE: 1500 * MS}).end()
    assert times(work) == {**SHARES, "idle": 500}
    assert work.quality()["sampled"].split()[-1] == "100.00%"

    new_session(work)
    CyclesFile(work, header={14: 1}).spend(split(1000)).measure(counters={EVENTS: 0}).end()
    assert times(work) == SHARES


def plant_hybrid(work):
    """In a second, each of two kinds of core is busy for half of the time."""
    file = TimedFile(work).run("big", 500, ghz=3).run("small", 500, ghz=1, cpu=1)
    file.run("idle", 200, ghz=1, cpu=1).count({WALL: 1000 * MS}, 0.9).end()


def test_measured_times_reach_every_output(work):
    plant_hybrid(work)
    assert times(work) == work.samples() == {"big": 500, "small": 500}
    assert work.figures("cycles") == {"big": 1500 * MS, "small": 500 * MS, "idle": 200 * MS}
    scopes = json.loads(work.out("opexport", "-f", "speedscope"))["profiles"]
    assert {weight for scope in scopes for weight in scope["weights"]} == {500 * MS}
    assert [row["counts"][0]["cores"] for row in work.json("opreport", "-l")["symbols"]] == [
        0.5
    ] * 2
    assert sum(each["weight"] for each in work.json("opreport", "--by=time")["slices"]) == 1000 * MS
    assert work.quality()["sampled"].split()[-1] == "100.00%"

    work.run("oparchive", "-o", "kept", "cpu:0")
    assert times(work, "archive:kept") == {"big": 500}
    coverage = work.json("opreport", "archive:kept", "--quality")["events"][0]["coverage"]
    assert [round(coverage[part] / MS) for part in ("sampled", "filtered")] == [500, 500]


def test_the_idle_task_is_left_out_with_a_note(work):
    plant_hybrid(work)
    assert "idle task uses no CPU time" in work.run("opreport").stderr
    assert "idle task uses no CPU time" in work.error("opreport", "tgid:0")
    assert "idle" not in work.run("opreport", "--measure=cycles").stderr


def test_cycles_without_a_measured_time_get_the_mean(work):
    TimedFile(work).run("big", 100, 3).run("small", 100, 1).run(
        "early", 100, 2, is_timed=False
    ).end()
    assert times(work) == {"big": 100, "small": 100, "early": 100}


def test_cycles_stay_cycles_without_cpu_time_or_beside_a_clock(work):
    def units():
        return [event["weight_unit"] for event in work.json("opreport")["events"]]

    CyclesFile(work).spend(split(1000), ramps=50).end()
    assert (units(), work.samples()) == (["events"], {**SHARES, "exec": 0})
    assert work.out("opreport").startswith("CPU: Made-up CPU\n")
    assert "mhz" not in valid_xml(work, "-l").attrib
    new_session(work)
    cycles = CyclesFile(work).spend(split(1000)).measure()
    PlantedFile(work, ["split"], name="00000002", beside=cycles).plant(split(1000)).end()
    cycles.end()
    assert units() == ["events", "nanoseconds"]


def test_a_frame_that_waited_is_not_blamed_on_a_function(work):
    file = CyclesFile(work)
    for frame in range(1, 9):
        file.spend({"main;sixty": 4, "main;ten": 1 + 2 * (frame == 5)}, frame=frame)
        length = (157 if frame == 5 else 5) * MS
        # The steps are signed, and a last byte of 0 keeps them positive.
        signed = [varints(n | 1 << 63)[:-1] + b"\0" for n in (file.start + frame, frame, length)]
        mark = varints(0), signed[0], varints(1), signed[1], varints(PID), signed[2], text("")
        file.append(13, b"".join(mark))
    file.measure().end()
    report = work.out("opreport", "--frames")
    assert re.search(r"more ms .*\n +2\.000 +3\.000 +1\.000  ten < main\n", report)
    assert "No samples explain 150.0 ms of it; if it waited" in report


def test_exports_have_cpu_time(work):
    plant_cycles(work, split(1000))
    work.run("opexport", "-f", "pprof", "-o", "cpu.pb.gz")
    assert top(work, "cpu.pb.gz", index="cpu")["sixty"] == (600 * MS, 600 * MS)
    assert f"split;main;ten {100 * MS}\n" in work.out("opexport", "-f", "folded")
    assert "events: cpu_nanoseconds samples\n" in work.out("opexport", "-f", "callgrind")
    assert "600 ms, 600 samples" in work.out("opexport", "-f", "svg")
    scope = json.loads(work.out("opexport", "-f", "speedscope"))["profiles"][0]
    assert (scope["unit"], round(scope["endValue"] / MS)) == ("nanoseconds", 1000)
    work.run("opgprof", "split")
    assert re.search(r"60\.00 +0\.60 +0\.60 .*sixty", work.out("gprof", "-bp", "split"))

    server = pyroscope.Server().open()
    try:
        work.run("opexport", f"--push={server.url}")
    finally:
        server.close()
    (profile,) = server.profiles
    assert profile.labels["__name__"] == "process_cpu"
    assert profile.types == ["samples/count", "cpu/nanoseconds"]
    (work / "pushed.pb.gz").write_bytes(profile.packed)
    assert top(work, "pushed.pb.gz", index="cpu")["main"][1] == 1000 * MS


def test_an_archive_keeps_the_time(work):
    plant_cycles(work, {**split(1000), "main;read_[k]": 500})
    work.run("oparchive", "-o", "kept", "image-exclude:*kallsyms")
    assert times(work, "archive:kept")["sixty"] == 600


def test_tiny_samples_are_no_evidence_of_a_change(work):
    plant_cycles(work, {"main;sixty": 20}, ramps=1000)
    plant_cycles(work, {"main;sixty": 26}, ramps=1000)
    assert verdicts(diff(work)) == {}
    plant_cycles(work, {"main;sixty": 80}, ramps=1000)
    assert verdicts(diff(work)) == {"sixty": "slower"}


def test_each_run_is_compared_at_its_own_clock_speed(work):
    plant_cycles(work, split(1000), ghz=(2, 3, 4), hidden_ms=500)
    plant_cycles(work, {**split(1000), "main;ten": 200}, ghz=(4, 4.5, 1), hidden_ms=500)
    document = diff(work, "--fail-above=5", status=1)
    assert verdicts(document) == {"ten": "slower"}
    rows = {row["name"]: row["changes"][0] for row in document["rows"]}
    assert round(rows["[not sampled]"]["after"] / MS) == 500
    assert "from 1.50 s to 1.60 s of CPU time a run" in work.out("opdiff")


def test_the_error_of_the_tick_is_no_change(work):
    """The 1000 ticks of 4 s give a quarter of it to the kernel, give or take 55 ms a run."""
    plant_cycles(work, {"main;sixty": 3000}, hidden_ms=1000)
    plant_cycles(work, {"main;sixty": 2860}, ghz=(3 * 3000 / 2860,), hidden_ms=1140)
    assert verdicts(diff(work)) == {}


def test_cycles_are_compared_with_the_clock(work):
    plant(work, "split", split(1000), runs=2)
    plant_cycles(work, {**split(1000), "main;ten": 200}, ghz=(3, 2))
    result = work.run("opdiff", "--format=json")
    assert verdicts(json.loads(result.stdout)) == {"ten": "slower"}
    assert "cpu-clock before and cycles after are compared as CPU time" in result.stderr


def test_cycles_without_cpu_time_are_compared_as_cycles(work):
    CyclesFile(work).spend(split(1000)).end()
    plant_cycles(work, {**split(1000), "main;ten": 300})
    assert re.search(r"Total: 20\.0% slower, .* of cycles a run", work.out("opdiff"))


def test_page_faults_at_a_frequency(work):
    command = "for i in 1 2 3 4 5 6 7 8; do /bin/true; done; dd if=/dev/zero of=/dev/null bs=30M"
    rows = work.profile("-e", "page-faults", "-F", "997", "sh", "-c", f"{command} count=1")
    (event,) = work.json("opreport")["events"]
    figures = [row.samples for row in rows]
    assert figures == sorted(figures, reverse=True)
    assert all(abs(row.samples - row.percent / 100 * sum(figures)) < 1.6 for row in rows)
    assert sum(figures) <= event["counters"]["samples"]


@pytest.mark.statistical
def test_a_recording_gives_the_planted_times(anyone):
    anyone.provide("split", "split.c")
    anyone.run("operf", "./split", "400", env=pretend(anyone, "intel"))
    found = times(anyone)
    expect_near({name: found[name] for name in SHARES}, dict(sixty=240, thirty=120, ten=40), abs=25)
    expect_between(2700, anyone.count("Mean clock speed"), 3300)


def test_a_recorder_counts_its_own_time_on_a_shared_cpu(work):
    def own_time(cpus):
        work.run("taskset", "-c", ",".join(map(str, cpus)), "operf", "./split", "20")
        return work.json("opreport")["events"][0]["counters"]["recorder_ns"]

    cpus = sorted(os.sched_getaffinity(0))
    assert own_time(cpus[:1]) > 0
    assert len(cpus) == 1 or own_time(cpus) == 0
