"""A daemon's history in clock time: --by=time, windows, the span and cores."""

import calendar
import gzip
import json
import re
import time

import pytest

from made_history import DISK_FULL_SAMPLES, SECOND, SPIKE, STEADY, WALL
from made_history import clock, hours_ago, open_recording, record_minutes, record_night, roll_up
from made_session import TRUNCATED, SampleFile, varints

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


@pytest.fixture(autouse=True)
def in_utc(work):
    work.environment["TZ"] = "UTC"


def report(work, *arguments, command="opreport"):
    flag = "--json" if command == "opreport" else "--format=json"
    return json.loads(work.out(command, flag, *arguments))


def codes(document):
    return [note["code"] for note in document["note_details"]]


def window(start, first, last):
    return f"time:{clock(start + first)}-{clock(start + last)}"


def utc(text):
    return calendar.timegm(time.strptime(text, "%Y-%m-%d %H:%M"))


@pytest.mark.parametrize("tier, hours", [("raw", 5), ("seconds", 5), ("minutes", 60)])
def test_a_spike_is_found_with_its_time_service_and_function(work, tier, hours):
    start = hours_ago(hours)
    record_night(work, start)
    if tier != "raw":
        roll_up(work)

    timeline = report(work, "--by=time", "time:-12h")
    busiest = max(timeline["slices"], key=lambda each: each["rate"] or 0)
    assert sum(each["samples"] for each in timeline["slices"]) == 1200 * 950 + 40_000
    assert busiest["start"] == start + 720 and busiest["services"][0]["name"] == "billing"
    assert busiest["rate"] == pytest.approx(0.95 + 40 * SECOND / timeline["slice_ns"])
    assert timeline["slices"][3]["rate"] == pytest.approx(0.95)
    if tier != "minutes":
        peak = {"start": start + SPIKE[0], "rate": 4.95, "service": "billing"}
        assert busiest["peak"] == peak
        line = (
            rf"^{clock(start + 720)} +68500 +2.283 +#+-+ +4.950 +{clock(peak['start'])} +billing "
        )
        assert re.search(line, work.out("opreport", "--by=time"), re.M)

    during = window(start, 600, 900)
    services = report(work, "--by=service", during)
    expected = {name: ms / 1000 for name, ms in STEADY.items()} | {"billing": 0.1 + 40 / 300}
    cores = {row["name"]: row["counts"][0]["cores"] for row in services["rows"]}
    assert cores == pytest.approx(expected) and "window-widened" not in codes(services)
    text = work.out("opreport", "--by=service", during)
    assert f"{clock(start + 600)} to {clock(start + 900)} UTC (5 min), 1.083 cores in use\n" in text
    assert re.search(r"^70000 +21.5385 +0.233 +billing$", text, re.M)

    sides = "{", window(start, 0, 600), "}", "{", during, "}"
    top = report(work, *sides, "service:billing", command="opdiff")["rows"][0]
    assert top["name"] == "rebuild_invoices"
    assert top["changes"][0]["after"] == pytest.approx(40e9 / 300)
    text = work.out("opdiff", *sides, "service:billing")
    assert re.findall(r"\d +uneven +(\w+)", text) == ["rebuild_invoices"], text
    assert re.search(r" uneven +billing$", work.out("opdiff", "--by=service", *sides), re.M)
    assert "uneven" not in work.out("opdiff", *sides, "service:web")

    narrow = window(start, SPIKE.start, SPIKE.stop)
    document = report(work, "--by=process", narrow)
    cores = 0.95 + 40 / (60 if tier == "minutes" else 10)
    assert document["span"]["cores"] == pytest.approx(cores)
    assert ("window-widened" in codes(document)) == (tier == "minutes")
    assert document["rows"][0].get("number") == (None if tier == "minutes" else 3)
    total = report(work, "{", window(start, 70, 80), "}", "{", narrow, "}", command="opdiff")
    change = total["total"]["changes"][0]
    assert (change["before"], change["after"]) == pytest.approx((0.95e9, cores * 1e9))


def record_a_job(work, start):
    """Two minutes of "web", in the second of which "job" runs. Half of its stacks are cut."""
    file = open_recording(work, start)
    for second in range(120):
        file.samples({"main;serve": 900}, second, task={12: "web"})
        if second >= 60:
            file.samples({"main;pack": 20, f"{TRUNCATED};pack": 20}, second, task={12: "job"})
        file.count({WALL: SECOND}, second + 0.9)
    file.end()


def test_a_service_may_be_idle_in_one_window(work):
    start = hours_ago(3)
    record_a_job(work, start)
    idle, busy = ("{", window(start, 0, 60), "}"), ("{", window(start, 60, 120), "}")
    for sides, verdict in ((*idle, *busy), "new"), ((*busy, *idle), "gone"):
        (row,) = report(work, *sides, "service:job", command="opdiff")["rows"]
        change = row["changes"][0]
        assert (row["name"], change["verdict"]) == ("pack", verdict)
        assert sorted([change["before"], change["after"]]) == pytest.approx([0, 0.04e9], rel=0.02)
        for view in "--tree", "--inclusive", "--by=service", "--by=line", "--format=html":
            work.run("opdiff", view, *sides, "service:job")
    work.run("opdiff", "--fail-above=5", *idle, *busy, "service:job", status=1)

    def refusal(*words):
        return work.error("opdiff", *words, status=2)

    assert "no samples match service:jobs" in refusal(*idle, *busy, "service:jobs")
    assert "nothing was recorded" in refusal("{", window(start, 600, 660), "}", *busy)
    mistyped = "{", "service:jobs", busy[1], "}"
    assert "no samples match service:jobs" in refusal(*busy, *mistyped, "service:job")


def test_warning_on_cut_stacks_is_of_the_selection(work):
    record_a_job(work, hours_ago(3))
    assert "50% of the selected stacks hang" in work.run("opreport", "-c", "service:job").stderr
    assert "truncated" not in work.run("opreport", "-c", "service:web").stderr


def test_a_date_is_a_whole_day(work):
    """Summer time ends on this one."""
    work.environment["TZ"] = BERLIN
    record_minutes(work, utc("2025-10-25 20:00"), 30 * 60)
    assert report(work, "time:2025-10-26")["span"]["recorded_ns"] == 25 * 3600 * SECOND


def test_time_without_a_recording_is_not_idle(work):
    start = hours_ago(20)
    record_minutes(work, start, 127)
    # The daemon comes back at another rate, and finds the machine idle at first.
    idle = open_recording(work, start + 5 * 3600, 2, {13: 60 * SECOND, 27: 5})
    for minute in range(60):
        idle.count({WALL: 60 * SECOND, DISK_FULL_SAMPLES: 100 * (minute >= 45)}, minute / 10)
    idle.end()
    record_minutes(work, start + 6 * 3600, 360, 3, period=2_000_000)
    document = report(work, "--by=time")
    rates = [each["rate"] for each in document["slices"]]
    assert rates == [0.5] * 9 + [None] * 11 + [0] * 3 + [None] + [0.5] * 24
    assert document["span"]["recorded_ns"] == 547 * 60 * SECOND
    text = work.out("opreport", "--by=time")
    assert "(12 h, of which 9 h 7 min recorded), 0.445 cores in use" in text
    assert "web 0.500 (only 7 min recorded)\n" in text
    assert re.search(rf"^{clock(start + 8100)[:5]} +not recorded for 2 h 45 min$", text, re.M)
    assert re.search(r" 0 +- +- +\(1500 samples not stored\)", text)
    assert "when nothing was recorded" in work.error("opreport", window(start, 9000, 9900))


def test_minutes_that_are_off_the_clock_keep_their_rate(work):
    start = hours_ago(3)
    record_minutes(work, start + 20, 10, header={27: 1})
    assert [each["rate"] for each in report(work, "--by=time")["slices"]][:10] == [0.5] * 10
    result = work.run("opreport", window(start, 100, 110))
    assert f"{clock(start + 80)} to {clock(start + 140)} UTC (1 min), 0.500 cores" in result.stdout
    assert re.search(f"widened to .* {clock(start + 80)} to .* only to 1 min", result.stderr)


def test_hosts_that_record_side_by_side_add_up(work):
    for number, host in enumerate(["alpha", "beta"], 1):
        record_minutes(work, hours_ago(3), 10, number, {11: host, 21: host})
    assert {each["rate"] for each in report(work, "--by=time")["slices"]} == {1}
    assert report(work, "host:beta")["span"]["cores"] == 0.5


def test_the_cores_of_a_host_are_of_its_own_time(work):
    for number, (host, minutes) in enumerate({"alpha": 40, "beta": 10}.items(), 1):
        record_minutes(work, hours_ago(3), minutes, number, {11: host, 21: host})
    document = report(work, "--by=host")
    assert [row["counts"][0]["cores"] for row in document["rows"]] == [0.5, 0.5]
    assert document["span"]["cores"] == 0.625
    assert re.search(r" 0.500 +beta$", work.out("opreport", "--by=host"), re.M)


def test_cycles_of_the_idle_task_are_no_cores(work):
    measures = ("samples", "count"), ("weight", "events")
    file = open_recording(work, hours_ago(3), event="cycles", period=3_000_000, measures=measures)
    file.add({("serve",): (250, 750_000_000)})
    file.add({("idle",): (500, 1_500_000_000)}, application="/proc/kallsyms", task={2: 0, 4: 0})
    cycles = {1: 2_250_000_000, 9: 2_250_000_000, 54: 1_500_000_000}
    file.count({WALL: SECOND, 7: SECOND // 4, **cycles}, 0.9).end()
    document = report(work, "--by=time")
    assert document["span"]["cores"] == 0.25
    assert sum(each["weight"] for each in document["slices"]) == SECOND // 4


def test_a_window_says_if_it_is_not_the_latest(work):
    start = hours_ago(30)
    record_minutes(work, start, 10)
    for spec in "time:-1m", window(start, 60, 120):
        said = work.run("opreport", spec).stderr
        assert re.search(f"ended at .* {clock(start + 600)}, so {spec} counts back from then", said)
    assert "begins before the oldest samples" in work.run("opreport", "time:-1h").stderr
    assert not codes(report(work, "time:1m-2m"))

    live = open_recording(work, int(time.time()) - 100, 2)
    for second in range(100):
        live.samples({"serve": 10}, second).count({WALL: SECOND}, second + 1)
    live.end()
    assert not codes(report(work, "time:-1m"))


@pytest.mark.parametrize(
    "end, spec, first, last",
    [
        ("2025-01-10 06:00", "03:10-03:15", "2025-01-10 02:10", "2025-01-10 02:15"),
        ("2025-01-10 02:00", "3:10-3:15", "2025-01-09 02:10", "2025-01-09 02:15"),
        ("2025-01-10 06:00", "23:50-00:10", "2025-01-09 22:50", "2025-01-09 23:10"),
        # On 30 March the clock jumps from 02:00 to 03:00, and the day has 23 hours.
        ("2025-03-30 22:30", "12:00-12:05", "2025-03-30 10:00", "2025-03-30 10:05"),
        ("2025-03-30 06:00", "01:30-03:30", "2025-03-30 00:30", "2025-03-30 01:30"),
        ("2025-03-30 06:00", "01:30-02:30", "2025-03-30 00:30", "2025-03-30 01:00"),
        ("2025-03-30 06:00", "02:10-02:15", "2025-03-29 01:10", "2025-03-29 01:15"),
        # On 26 October it goes back from 03:00 to 02:00.
        ("2025-10-26 06:00", "02:10-02:15", "2025-10-26 01:10", "2025-10-26 01:15"),
        ("2025-10-26 00:50", "02:10-02:15", "2025-10-26 00:10", "2025-10-26 00:15"),
        ("2025-10-26 06:00", "00:10-00:05", "2025-10-25 22:10", "2025-10-26 06:00"),
    ],
)
def test_a_time_of_day_is_the_latest_such_time(work, end, spec, first, last):
    work.environment["TZ"] = BERLIN
    file = open_recording(work, utc(end) - 48 * 3600, header={13: 300 * SECOND, 27: 5})
    for bucket in range(48 * 12):
        file.count({WALL: 300 * SECOND}, bucket / 10)
    file.samples({"serve": 1}, (utc(first) - file.start // SECOND) // 300 / 10).end()
    span = report(work, f"time:{spec}")["span"]
    assert (span["start"], span["end"]) == (utc(first), utc(last))


def test_slices_name_the_date_and_the_zone_where_they_change(work):
    work.environment["TZ"] = BERLIN
    record_minutes(work, utc("2025-10-25 21:00"), 300)
    text = work.out("opreport", "--by=TIME")
    assert "Span: 2025-10-25 23:00:00 CEST to 2025-10-26 03:00:00 CET (5 h)," in text
    for pair in "services\n2025-10-25 CEST\n23:00", "\n2025-10-26 CEST\n00:00", " CET\n02:00":
        assert pair in text
    assert len(re.findall(r"^02:30 +150000 +0.500 ", text, re.M)) == 2


def test_columns_stay_as_they_are_in_a_pipe(work):
    record_minutes(work, hours_ago(3), 10)
    for view in [], ["-l"], ["--tree"], ["--by=cgroup"]:
        plain, more = (work.out("opreport", "-n", *view, *flag) for flag in ([], ["--cores"]))
        assert "0.500" not in plain and more.split()[:3] == ["300000", "100.000", "0.500"]


def test_a_command_is_sliced_from_its_start_and_filters_apply(work):
    file = SampleFile(work)
    for second in range(40):
        file.samples({"main;parse": 200, "main;draw": 500 * (second == 7)}, second)
        file.count({WALL: SECOND}, second + 0.9)
    file.end()
    lines = work.out("opreport", "-n", "--by=time", "--focus=draw").splitlines()
    assert [line.split()[:3] for line in lines[6:8]] == [
        ["6s", "0", "0.000"],
        ["7s", "500", "0.500"],
    ]
    assert "no samples match" in work.error("opreport", "--by=time", "lib-image:other")
    assert "Span" not in work.out("opreport") and "span" not in report(work)


def test_pprof_has_the_length_of_long_buckets(work):
    record_minutes(work, hours_ago(3), 2)
    work.run("opexport", "-f", "pprof", "-o", "out")
    duration = varints(10 << 3, 120 * SECOND)
    assert duration in gzip.decompress((work / "out").read_bytes())
