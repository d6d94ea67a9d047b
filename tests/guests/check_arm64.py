"""Opsight on aarch64 with hardware counters, where the default event is cycles.

The guest's PMU counts one cycle a nanosecond, and an instruction takes a fixed time. So true counts
follow from the times that the programs plant, and the bounds hold whatever the host does.
"""

import json
import re

import pytest

import arm64
from bounds import expect_between, expect_near
from guest_workspace import share
from harness import SMALL_STACKS, SPLIT, TOP, assert_shares, nanoseconds
from reports import diff, verdicts

CYCLES_A_MS = arm64.HZ // 1000
CYCLES_AN_INSTRUCTION = 2**arm64.SHIFT
COUNTERS = 7
ZEROS = "dd if=/dev/zero of=/dev/null bs=1M count=100".split()
# Each event that counts has a portable name and a raw code.
CYCLES, INSTRUCTIONS = ("cycles", "r11"), ("instructions", "r08")


def record_split(work, *options, ms=200):
    work.provide("split", "split.c")
    return work.run("operf", *options, "./split", ms)


def planted(total):
    return {name: total * share / 100 for name, share in SPLIT.items()}


def of_split(figures):
    return {name: figures[name] for name in SPLIT}


def counts(work, *arguments):
    """The count of each event that ocount prints, and the percentage of the time it was counted."""
    said = work.out("ocount", *arguments)
    rows = re.findall(r"^\t(\S+) +([\d,]+) +([\d.]+)", said, re.M)
    return [(name, int(count.replace(",", "")), float(part)) for name, count, part in rows]


@pytest.mark.quick
def test_the_default_event_is_cycles_and_splits_as_planted(arm_anyone):
    record_split(arm_anyone)
    quality = arm_anyone.quality()
    assert quality["Event"] == "cycles"
    assert ("kernel" in quality["code"].split(",")[0]) == arm_anyone.is_privileged
    assert_shares(arm_anyone.symbols(), SPLIT, tolerance=1.5)
    expect_near(
        of_split(arm_anyone.figures("cycles")), planted(200 * CYCLES_A_MS), abs=4 * CYCLES_A_MS
    )
    expect_between(96, float(quality["sampled"].split()[-1].rstrip("%")), 100)
    expect_near(float(quality["Mean clock speed"].split()[0]), arm64.HZ / 1e6, rel=0.05)


def test_a_users_times_are_right_while_a_child_still_runs(arm_user):
    """The inner shell holds the system time of dd, and the copy is made before it ends."""
    arm_user.provide("split", "split.c")
    inner = f"./split 400; {' '.join(ZEROS)}0; sleep 2; cp -r oprofile_data early"
    arm_user.run("operf", "sh", "-c", f"sh -c '{inner}'; true")
    for where in "early", "oprofile_data":
        option = f"--session-dir={where}"
        expect_between(100e6, nanoseconds(arm_user.quality(option)["kernel, hidden"]))
        expect_near(of_split(arm_user.figures("samples", option)), planted(400e6), abs=16e6)


def test_the_idle_task_is_no_cpu_time(arm_root):
    arm_root.provide("split", "split.c")
    arm_root.run("operf", "-s", "sh", "-c", "./split 400; sleep 1")
    assert "[idle]" in arm_root.out("opreport", "--by=service", "--measure=cycles")
    assert "[idle]" not in arm_root.out("opreport", "--by=service")
    expect_near(of_split(arm_root.figures("samples")), planted(400e6), abs=16e6)


def test_reports_of_varying_periods_read_well(arm_root):
    record_split(arm_root, *SMALL_STACKS)
    for view in "-l", "-c", "--tree", "--inclusive", "--by=line":
        assert not re.search(r"count 0\b| 0 MHz|\de-\d", arm_root.out("opreport", view)), view
    samples = [row.samples for row in arm_root.symbols()]
    assert samples == sorted(samples, reverse=True)
    expect_near(samples[:3], list(planted(sum(samples)).values()), abs=4)


def test_modifiers_choose_user_or_kernel_code(arm_root):
    record_split(arm_root, "-e", "cycles:u", ms=100)
    assert "kallsyms" not in {row.image for row in arm_root.symbols()}
    assert_shares(arm_root.symbols(), SPLIT, tolerance=2)
    rows = arm_root.profile("-e", "cycles:k", *ZEROS)
    assert {row.image for row in rows} <= {"kallsyms", "[skid]"} and "clear_user" in rows[0].name


def test_ophelp_offers_only_what_the_pmu_counts(arm_root):
    listed = set(re.findall(r"^(\S+): \(counter: all", arm_root.out("ophelp"), re.M))
    assert {"cycles", "instructions", "CPU_CYCLES", "INST_RETIRED"} <= listed
    assert not [name for name in listed if re.search("cache|tlb|branch|br_|mem|bus", name.lower())]
    assert "L1D_CACHE_REFILL" in arm_root.error("ocount", "-e", "L1D_CACHE_REFILL", "true")


def test_a_fixed_period_gives_the_true_number_of_samples(arm_root):
    """The interrupts take CPU time in which the PMU is stopped, so they have to be rare."""
    record_split(
        arm_root, "-e", f"cycles:{CYCLES_A_MS * 2}", "-e", f"instructions:{CYCLES_A_MS * 2}", ms=800
    )
    expect_near(of_split(arm_root.samples("event:cycles")), planted(400), rel=0.03, abs=3)
    expected = planted(400 / CYCLES_AN_INSTRUCTION)
    expect_near(of_split(arm_root.samples("event:instructions")), expected, rel=0.03, abs=3)


def test_debians_kernel_refuses_an_ordinary_user(arm, arm_user):
    arm.sysctl("kernel.perf_event_paranoid", 3)
    assert re.search("perf_event_paranoid is 3.*sudo", arm_user.error("operf", "true"))


def test_root_sees_where_the_kernel_spends_its_cycles(arm_root):
    arm_root.run("operf", *SMALL_STACKS, *ZEROS)
    expect_between(90, share(arm_root.stacks(), "dd;[^[]*;read;[^[]*;vfs_read;"))


@pytest.mark.parametrize("options", [(), SMALL_STACKS], ids=["flat", "stacks"])
def test_samples_that_skid_into_the_kernel_stay_in_user_code(arm_user, options):
    """QEMU raises the interrupt of instructions late, and dd is mostly in the kernel."""
    command = "dd if=/dev/zero of=/dev/null bs=1 count=30000".split()
    rows = arm_user.profile(*options, "-e", "instructions:50000", *command)
    assert {row.image for row in rows} <= {"dd", "libc.so.6", "ld-linux-aarch64.so.1"}
    assert sum(row.samples for row in rows) == arm_user.count("Samples taken") > 20
    assert {"read", "write"} <= {row.name for row in rows}


def test_samples_that_skid_out_of_the_kernel_have_their_own_row(arm_root):
    record_split(arm_root, "-e", "instructions:10000:0:1:0", ms=50)
    assert {row.image for row in arm_root.symbols()} == {"kallsyms", "[skid]"}


@pytest.mark.quick
def test_ocount_gives_the_true_counts(arm_anyone):
    arm_anyone.provide("split", "split.c")
    cycles, instructions = counts(arm_anyone, "-e", "cycles,instructions", "./split", 100)
    expect_near(cycles[1], 100 * CYCLES_A_MS, rel=0.06)
    expect_near(cycles[1] / instructions[1], CYCLES_AN_INSTRUCTION, rel=0.01)
    assert cycles[2] == instructions[2] == 100


def test_ocount_without_events_gives_instructions_a_cycle(arm_root):
    arm_root.provide("split", "split.c")
    said = arm_root.out("ocount", "./split", 100)
    ratio = re.search(r"([\d.]+) instructions a cycle", said)[1]
    expect_near(float(ratio), 1 / CYCLES_AN_INSTRUCTION, abs=0.01)
    expect_near(float(re.search(r"([\d.]+) GHz", said)[1]), arm64.HZ / 1e9, rel=0.03)
    assert "branch" not in said and "cache" not in said


def test_multiplexed_counts_are_scaled_to_the_truth(arm_root):
    events = [f"{name}:{mode}" for name in (*CYCLES, *INSTRUCTIONS) for mode in ("u", "k", "uk")]
    arm_root.provide("split", "split.c")
    found = counts(arm_root, "-e", ",".join(events), "./split", 300)
    assert len(found) == len(events)
    expect_near(sum(part for _, _, part in found), 100 * COUNTERS, rel=0.05)
    for event, (_, count, part) in zip(events, found):
        cycles = count * (CYCLES_AN_INSTRUCTION if event.startswith(INSTRUCTIONS) else 1)
        assert part < 100
        if not event.endswith(":k"):
            expect_near(cycles, 300 * CYCLES_A_MS, rel=0.03, context=event)


def test_multiplexed_samples_keep_their_shares_and_tell_of_the_gap(arm_root):
    events = [f"{name}:{mode}" for name in (*CYCLES, *INSTRUCTIONS) for mode in ("u", "k")]
    said = record_split(arm_root, "-e", ",".join(events), ms=400).stderr
    assert "take turns" in said
    assert_shares(arm_root.symbols("event:cycles:u"), SPLIT)
    missing = float(arm_root.quality("event:cycles:u")["multiplexed"].split()[-1].rstrip("%"))
    expect_near(missing, 100 * (1 - COUNTERS / len(events)), abs=3)


@pytest.mark.parametrize("flags", [(), ("-fomit-frame-pointer",)], ids=["fp", "no-fp"])
def test_wall_time_splits_as_the_program_timed_it(arm_anyone, flags):
    arm_anyone.provide("waits", "waits.c", *flags)
    timed = json.loads(arm_anyone.out("operf", "--wall", "./waits", "sleeps"))
    wall = arm_anyone.inclusive("wall-time")
    for name in "sleeper", "computer":
        expect_near(wall[name], 1000 * timed[name], abs=0.02 * wall["main"], context=wall)
    expect_near(wall["main"], 1000 * sum(timed.values()), rel=0.02)
    expect_near(arm_anyone.inclusive("blocked-time")["sleeper"], 800e6, rel=0.02)


def test_a_lock_has_its_symbol_and_its_holder(arm_root):
    arm_root.provide("causes", "causes.c")
    arm_root.run("operf", "--wall", "./causes", "lock")
    wait = next(
        row for row in arm_root.json("opreport", "--waits")["rows"] if row["call"] == "futex"
    )
    assert wait["objects"][0]["name"] == "table_lock" and wait["kernel_functions"]
    assert "take" in [function["name"] for function in wait["place"]]
    if (
        "opsight_waking"
        not in arm_root.shell("grep -ao opsight_waking $(command -v operf) || :").stdout
    ):
        pytest.skip("the wakers need a build with BPF")
    assert "hold_long" in [function["name"] for function in wait["wakers"][0]["place"]]


def test_heap_figures_are_exact(arm_user):
    arm_user.provide("heap", "heap.cc", "-w", compiler="g++")
    arm_user.run("operf", "--heap=1", "./heap")
    expected = {"churn": 120000, "tower": 10**7, "leak": 9100, "family": 2120, "objects": 1264}
    expected |= {"producer": 40000, "in_child": 4321, "after_exec": 8765}
    found = arm_user.figures("alloc-bytes")
    assert {name: found[name] for name in expected} == expected
    leaked = arm_user.figures("leaked-bytes")
    assert {name: leaked[name] for name in expected if leaked[name]} == {
        "leak": 9100,
        "in_child": 4321,
    }
    assert arm_user.count("whole") == arm_user.count("Stacks")


def test_traced_calls_are_exact(arm_user):
    arm_user.provide("calls", "calls.cc", "-finstrument-functions", compiler="g++")
    arm_user.run("operf", "--trace", "./calls")
    stacks = arm_user.stacks("--measure=calls")
    expected = {"main;outer;nap": 2, "main;jumper;leaf": 10, "main;catcher;leaf": 10}
    expected |= {"main;jumper" + ";dive" * 5: 10, "main;forker;leaf": 2, "worker;leaf": 3000}
    assert {path: stacks[f"calls;{path}"] for path in expected} == expected
    expect_near(arm_user.figures("total-time")["nap"], 100e6, rel=0.02)


def slow_frame(work, *arguments):
    work.provide("game", "game.c", f"-I{TOP}/daemon/runtime", "-DWORK=10000L")
    work.run("operf", *SMALL_STACKS, "./game", *arguments)
    report = work.json("opreport", "--frames")
    assert len(report["frames"]) == 600 and report["slowest"][0]["number"] == 417
    # The recorder shares the only CPU.
    expect_near(report["slowest"][0]["ns"], 150e6, rel=0.06)
    return report["slowest"][0]


def test_the_slow_frame_is_found_with_its_function(arm_user):
    cause = slow_frame(arm_user)["causes"][0]
    assert cause["name"] == "rebuild_cache"
    expect_near(cause["weight"], 150e6, rel=0.05)


def test_a_frame_that_waits_is_blamed_on_no_function(arm_user):
    assert sum(cause["weight"] for cause in slow_frame(arm_user, "wait")["causes"]) < 5e6
    assert "operf --wall" in arm_user.out("opreport", "--frames")


def test_the_gate_finds_the_function_that_got_slower(arm_user):
    source = "SPINNER(steady) SPINNER(changed) int main(void) { steady(30); changed(MS); }"
    arm_user.write("two.c", f'#include "spin.h"\n{source}')
    for name, ms in ("before", 20), ("same", 20), ("slower", 40):
        arm_user.compile("two", "two.c", f"-DMS={ms}")
        arm_user.run("operf", "--repeat=3", "-F", 4000, f"--save={name}", "./two")
    assert verdicts(diff(arm_user, "before", "same")) == {}
    document = diff(arm_user, "--fail-above=10", "before", "slower", status=1)
    assert verdicts(document) == {"changed": "slower"}
    assert re.search(
        r" \+(19|20|21) ms .* slower +changed\n", arm_user.out("opdiff", "before", "slower")
    )


def test_exports_have_the_planted_times(arm_user):
    record_split(arm_user, *SMALL_STACKS)
    folded = {stack.rpartition(";")[2]: n for stack, n in arm_user.stacks().items()}
    expect_near(of_split(folded), planted(200e6), abs=4e6)
    # Each format sums other rows, and the time of each row is rounded to a nanosecond.
    rounding = arm_user.count("stored")
    total = pytest.approx(sum(arm_user.stacks().values()), abs=rounding)
    (profile,) = json.loads(arm_user.out("opexport", "--format=speedscope"))["profiles"]
    assert (profile["unit"], sum(profile["weights"])) == ("nanoseconds", total)
    callgrind = arm_user.out("opexport", "--format=callgrind")
    assert int(re.search(r"\nsummary: (\d+) ", callgrind)[1]) == total
    assert "sixty" in arm_user.out("opexport", "--format=svg")
    arm_user.run("opexport", "--format=pprof", "-o", "cpu.pb.gz")
    arm_user.run("opimport", "cpu.pb.gz")
    assert of_split(arm_user.figures("samples")) == pytest.approx(of_split(folded), abs=rounding)


def test_instructions_are_listed_with_their_samples(arm_user):
    record_split(arm_user, ms=100)
    (function,) = arm_user.json("opannotate", "-i", "sixty")["symbols"]
    hot = [each["text"] for each in function["instructions"] if each["counts"][0]["samples"]]
    assert hot and {text.split()[0] for text in hot} <= {"subs", "b.ne", "mov", "cmp", "add"}
