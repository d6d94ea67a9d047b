"""The event catalog, ophelp and ocount."""

import os
import re
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

from bounds import expect_near
from harness import (
    SPLIT,
    assert_shares,
    needs_hidden_kernel,
    needs_namespaces,
    needs_root,
    needs_x86,
)


def has_counters(work):
    return work.out("ophelp", "-r") != "timer\n"


# The event codes and unit masks are those of the vendors' manuals. libpfm4 has the tables
# of x86 only on x86.
@pytest.mark.parametrize(
    "spec, kind, config",
    [
        pytest.param("skl::BR_MISP_RETIRED:100000:CONDITIONAL", 4, 0x01C5, marks=needs_x86),
        pytest.param("skl::l2_rqsts:100000:0x21", 4, 0x2124, marks=needs_x86),
        pytest.param("amd64_fam17h_zen2::LS_DISPATCH:100000:0x3", 4, 0x0329, marks=needs_x86),
        pytest.param("icl::LONGEST_LAT_CACHE:100000:miss", 4, 0x412E, marks=needs_x86),
        pytest.param(
            "amd64_fam17h_zen2::RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED", 4, 0xC3, marks=needs_x86
        ),
        pytest.param("amd64_fam19h_zen3::RETIRED_INSTRUCTIONS:500000", 4, 0xC0, marks=needs_x86),
        ("armv8::L1D_CACHE_REFILL:100000", 4, 0x03),
        ("ARMv8::stall_backend", 4, 0x24),
        ("cpu_clk_unhalted:100000:0:1:1", 0, 0),
        ("INST_RETIRED", 0, 1),
        ("BR_MIS_PRED", 0, 5),
        ("llc-load-misses", 3, 0x10002),
        ("r0011:100000", 4, 0x11),
        ("R0x1234", 4, 0x1234),
    ],
)
def test_encodings(work, spec, kind, config):
    found = dict(field.split("=") for field in work.out("ophelp", "--encode", spec).split())
    assert (int(found["type"]), int(found["config"], 0)) == (kind, config)


def test_listing_shows_what_opens(anyone):
    listed = re.findall(r"^(\S+): \(counter", anyone.out("ophelp"), re.M)
    assert {"cpu-clock", "page-faults", "TIMER"} <= set(listed)
    assert ("cycles" in listed) <= has_counters(anyone)
    for name in listed[:12]:
        anyone.run("operf", "-e", name, "true")
    assert anyone.out("opcontrol", "--list-events") == anyone.out("ophelp")
    events = ElementTree.fromstring(anyone.out("ophelp", "-X")).findall("event")
    assert [event.get("event_name") for event in events] == listed


def test_options(work):
    assert re.fullmatch(r"(cpu-clock:1003009|cycles:):0:[01]:1\n", work.out("ophelp", "-d"))
    assert work.out("ophelp", "major-faults") == "6\n"
    assert work.out("ophelp", "-e", "cpu-clock:100000", "page-faults:1") == "0 1\n"
    assert "at least 10000" in work.error("ophelp", "--check-events", "cpu-clock:1")
    assert "unknown CPU type" in work.error("ophelp", "-c", "z80")
    assert "did you mean INST_RETIRED" in work.error("ophelp", "inst_retird")


@needs_x86
def test_another_processors_events(work):
    assert re.search(
        r"^L2_RQSTS: .*\n.*\n\tUnit masks .*\n\t-+\n\t0x\w+: \(name=",
        work.out("ophelp", "-c", "skl"),
        re.M,
    )
    assert work.out("ophelp", "-c", "skl", "L2_RQSTS") == "36\n"
    assert work.out("ophelp", "-c", "skl", "-u", "INST_RETIRED") == "0\n"
    stalls = "skl::UOPS_ISSUED:100000:STALL_CYCLES"  # inverted, with a counter mask of 1
    assert work.out("ophelp", "-E", stalls, "llc-load-misses") == f"{1 << 23 | 1 << 24}\n0\n"
    masks = ElementTree.fromstring(work.out("ophelp", "-Xc", "skl")).findall(
        "event[@event_name='LONGEST_LAT_CACHE']/unit_masks/unit_mask"
    )
    assert {mask.get("name"): mask.get("mask") for mask in masks} == {
        "MISS": "65",
        "REFERENCE": "79",
    }
    assert "it has MISS (0x41)" in work.error("ophelp", "--encode", "skl::LONGEST_LAT_CACHE:9000:2")


@needs_x86
def test_xml_has_the_attributes_of_oprofiles_schema(work):
    root = ElementTree.fromstring(work.out("ophelp", "-Xc", "skl"))
    assert root.attrib == {"schemaversion": "2.0"} and root[0].tag == "header"
    assert {(node.tag, *sorted(node.attrib)) for node in root.iter()} == {
        ("help_events", "schemaversion"),
        ("header", "doc", "title"),
        ("event", "counter_mask", "desc", "event_name", "min_count"),
        ("unit_masks", "category", "default"),
        ("unit_mask", "desc", "mask", "name"),
    }


def test_missing_counters_are_the_reason(work):
    if has_counters(work):
        pytest.skip("needs a machine without hardware counters")
    for command in ["operf", "-e", "CPU_CLK_UNHALTED:100000", "true"], [
        "ocount",
        "-e",
        "r11",
        "true",
    ]:
        assert "no hardware counters" in work.error(*command)
    assert "Not available: this machine has no hardware" in work.out(
        "ophelp", "--describe", "cycles"
    )


@pytest.mark.statistical
def test_sampling_on_counters(work):
    if not has_counters(work):
        pytest.skip("needs hardware counters")
    work.provide("split", "split.c")
    assert_shares(
        work.profile("-e", "CPU_CLK_UNHALTED:1000003,INST_RETIRED", "./split", 1000),
        SPLIT,
        tolerance=6,
    )


@needs_namespaces
def test_tracepoints(work):
    script = """test -d /sys/kernel/tracing/events || mount -t tracefs none /sys/kernel/tracing
        grep -q sched_process_exec /sys/kernel/tracing/available_events || exit 77
        ocount -b -e SCHED:sched_process_exec sh -c '/bin/true; /bin/true; /bin/true; :'
        operf -e sched:sched_process_exec:1 sh -c '/bin/true; /bin/true; :'
        ! operf -e sched:sched_proces_exec true"""
    result = work.run("unshare", "-m", "sh", "-ec", script, status=None)
    if result.returncode in (32, 77):
        pytest.skip("needs tracefs")
    assert result.stdout == "sched:sched_process_exec,4,100.00\n" and work.count("stored") == 3
    assert "did you mean sched:sched_process_exec" in result.stderr


def brief(text):
    return [line.split(",") for line in text.splitlines()]


@pytest.mark.statistical
def test_count_a_command(anyone):
    anyone.provide("situations", "situations.c")
    clock, faults = brief(
        anyone.out(
            "ocount",
            "-b",
            "-e",
            "task-clock,faults",
            "sh",
            "-c",
            "./situations faults; exit 3",
            status=3,
        )
    )
    expect_near(int(clock[1]), 520e6, rel=0.15)
    assert clock[2] == "100.00"
    assert 5000 < int(faults[1]) < 5400
    anyone.run("ocount", "-f", "counts", "-c", "-e", "faults:0:0:1", "./situations", "faults")
    text = (anyone / "counts").read_text()
    assert "Event counts (actual) for ./situations:" in text
    counts = re.findall(r"^\tfaults:0:0:1 +\d+ +([\d,]+) +100.00$", text, re.M)
    assert len(counts) == os.cpu_count()
    assert 5000 < sum(int(count.replace(",", "")) for count in counts) < 5200


@needs_root
def test_count_shows_the_fields_that_were_given(work):
    for events in ["faults", "faults:0:1:0", "faults:0:0:1"], ["faults:0"], ["faults:0x0:1:1"]:
        rows = brief(work.out("ocount", "-b", "-e", ",".join(events), "true"))
        assert [row[0] for row in rows] == events


@pytest.mark.parametrize("interval, decimals", [(50, r"\.\d{3}"), (100, r"\.\d"), (1000, "")])
def test_timestamps_are_as_fine_as_the_interval(work, interval, decimals):
    rows = brief(work.out("ocount", "-b", "-i", interval, "true"))
    assert rows[0][0] == "timestamp" and re.fullmatch(r"\d{10}" + decimals, rows[0][1])


def test_count_gives_its_duration_in_oprofiles_units(work):
    assert re.search(r"counted for \d+ nanoseconds\.\n", work.out("ocount", "true"))
    assert re.search(r"counted for \d+\.\d seconds\.\n", work.out("ocount", "sleep", 1))


@pytest.mark.parametrize("command", ["operf", "ocount"])
def test_short_option_for_usage(work, command):
    assert work.out(command, "-u") == work.out(command, "--usage")


@pytest.mark.statistical
@pytest.mark.parametrize("mode", ["-p", "-r"])
def test_count_running_threads(anyone, mode):
    anyone.provide("situations", "situations.c")
    program = anyone.start("./situations", "awaits-without-main", stdin=subprocess.PIPE)
    assert program.stdout.readline() == "ready\n"
    worker = max(os.listdir(f"/proc/{program.pid}/task"), key=lambda tid: int(tid) != program.pid)
    counter = anyone.start(
        "ocount",
        "-bt",
        "-i",
        100,
        "-e",
        "task-clock",
        mode,
        program.pid if mode == "-p" else worker,
    )
    assert counter.stdout.readline().startswith("timestamp,")
    anyone.finish(program, text="\n")
    rows = [row for row in brief(counter.stdout.read()) if row[0] == worker]
    anyone.finish(counter)
    assert len(rows) >= 5
    expect_near(sum(int(row[2]) for row in rows), 500e6, rel=0.15)


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_count_cpus(work):
    rows = brief(work.out("ocount", "-s", "-cb", "-i", "200:2", "-e", "cpu-clock"))
    assert len(rows) == 2 * (1 + os.cpu_count())
    expect_near(int(rows[1][2]), 200e6, rel=0.5)
    assert "for CPUs 0:" in work.out("ocount", "-C", "0", "-i", "10:1")
    assert "CPU 4000 is offline or does not exist" in work.error("ocount", "-C", "4000")


@needs_hidden_kernel
def test_count_refusals(user):
    assert "use sudo" in user.error("ocount", "-s")
    assert "exactly one" in user.error("ocount", "-s", "true")
    assert "needs -p or -r" in user.error("ocount", "-t", "true")
    assert "cannot leave one out" in user.error("ocount", "-e", "task-clock:0:0:1", "true")
    assert "command not found" in user.error("ocount", "absent", status=127)
