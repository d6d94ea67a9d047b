"""A real spike in last night's history of the unit's daemon, and what the morning finds of it."""

import os
import shutil
import time

import pytest

from always_on import unit_command
from bounds import expect_between
from harness import needs_namespaces
from html_page import Page
from made_history import clock

DAY = 86400
PODS = {
    "1cc28c65-8265-11e8-925f-080027ee32dc": "billing-7d9f8c6b54-x2k9p",
    "2dd39d76-8265-11e8-925f-080027ee32dc": "billing-7d9f8c6b54-q7wzn",
}
CONTAINER = "0123456789abcdef" * 4
BEFORE, DURING = "time:03:00-03:10", "time:03:10-03:15"


def with_clock(work, now):
    """The words that run a command whose clock shows @now, in seconds since 1970."""
    work.provide("other_day.so", "other_day.c", "-shared", "-fPIC")
    ahead = f"CLOCK_AHEAD={now - int(time.time())}"
    return (
        "env",
        f"LD_PRELOAD={work / 'other_day.so'}",
        "ASAN_OPTIONS=verify_asan_link_order=0",
        ahead,
    )


def record_night(work, cgroup, make_cgroup, incident):
    """Records from 8 s before @incident. One replica of billing spikes from 1 s after it on."""
    for uid, pod in PODS.items():
        work.write(f"var/log/pods/shop_{pod}_{uid}/server/0.log", "")
    work.write(f"var/lib/docker/containers/{CONTAINER}/config.v2.json", '{"Name": "/search"}')
    places = [
        *(f"kubepods/burstable/pod{uid}/{CONTAINER}" for uid in PODS),
        f"system.slice/docker-{CONTAINER}.scope",
        "system.slice/mail.service",
        "system.slice/web.service",
    ]
    folders = [make_cgroup(place) for place in places]
    shifted = with_clock(work, incident - 8)
    start = incident - int(shifted[-1].split("=")[1]) + 1
    daemon = work.start(
        *("unshare", "-m", "sh", "-ec", 'mount --bind var /var; exec "$@"', "sh"),
        *(*shifted, *unit_command(work), "--session-dir=oprofile_data", f"--cgroup={cgroup.name}"),
    )
    try:
        work.shell(
            "".join(
                f"(echo 0 >{folder}/cgroup.procs; "
                f"exec ./server {start} {start + 10 * (folder == folders[0])} {start + 12}) & "
                for folder in folders
            )
            + "wait"
        )
    finally:
        daemon.terminate()
    work.finish(daemon)


def roll_up(work, now):
    """Has a daemon roll the history up as of @now, and removes what that daemon recorded."""
    current = work / "oprofile_data/samples/current"

    def files():
        return {entry.inode() for entry in os.scandir(current / "cpu-clock")}

    before = files()
    options = "-f --session-dir=oprofile_data --retain=7d --no-children -e page-faults".split()
    daemon = work.start(*with_clock(work, now), "oprofiled", *options, f"--pid={os.getpid()}")
    try:
        work.wait_for(lambda: daemon.poll() or not files() & before)
    finally:
        daemon.terminate()
    work.finish(daemon)
    shutil.rmtree(current / "page-faults")


def find_incident(work, browser, incident, bucket):
    """Asks the four questions of data that knows the time to @bucket seconds."""
    timeline = work.json("opreport", "--by=time", "time:-12h")
    length = timeline["slice_ns"] / 1e9
    assert length <= max(bucket, 1)
    billing = {
        each["start"] - incident: service["weight"]
        for each in timeline["slices"]
        for service in each["services"]
        if service["name"] == "billing"
    }
    within = sum(weight for at, weight in billing.items() if 1 - length < at < 11)
    expect_between(0.6, within / sum(billing.values()), context=f"in {billing}")
    busiest = max(timeline["slices"], key=lambda each: each["rate"] or 0)
    expect_between(1 - length, busiest["start"] - incident, 11, context=f"in {billing}")
    assert busiest["services"][0]["name"] == "billing"

    services = [row["name"] for row in work.json("opreport", "--by=service", DURING)["rows"]]
    assert services[0] == "billing" and {"search", "mail", "web"} <= set(services)
    replicas = work.json("opreport", "--by=instance", "service:billing")["rows"]
    assert [row["name"] for row in replicas] == [f"shop/{pod}" for pod in PODS.values()]

    diff = work.out("opdiff", "{", BEFORE, "}", "{", DURING, "}", "service:billing")
    rows = [line for line in diff.splitlines() if line.endswith(("rebuild_invoices", " serve"))]
    assert rows[0].endswith("rebuild_invoices"), diff

    work.run("opreport", "--html", "-o", "night.html", "time:-12h")
    page = Page(browser, work / "night.html")
    assert page.all("#services li")[0].text == "billing"
    assert any(clock(incident)[:5] in tick.text for tick in page.all("#ticks span"))
    page.pick("service", "billing")
    counts = page.counts()
    assert max(counts, key=counts.get) == "rebuild_invoices"
    return work.samples()


@pytest.mark.alone
@pytest.mark.statistical
@needs_namespaces
def test_a_spike_is_found_after_roll_up_and_a_deploy(work, browser, cgroup, make_cgroup):
    work.environment["TZ"] = "UTC"
    incident = (int(time.time()) // DAY - 1) * DAY + 3 * 3600 + 600
    work.compile("server", "spike.c")
    record_night(work, cgroup, make_cgroup, incident)
    samples = find_incident(work, browser, incident, 0.1)

    work.compile("server", "spike.c", "-Drebuild_invoices=decoy", "-Dserve=other_decoy")
    roll_up(work, incident + 5 * 3600)
    assert find_incident(work, browser, incident, 1) == samples

    # A full store gives up its copies of old programs.
    shutil.rmtree(work / "oprofile_data/images")
    roll_up(work, incident + 3 * DAY)
    assert find_incident(work, browser, incident, 60) == samples
