"""Hardware counters of several makes, as the stand-in for the kernel plays them."""

import json
import pathlib
import re
import signal

import pytest

from bounds import assert_nothing_missing, expect_between, expect_near
from harness import SPLIT, assert_shares, nanoseconds, needs_root
from stand_in import (
    BIG_CPU,
    BIG_MHZ,
    DEVICES,
    MACHINES,
    SMALL_CPU,
    SMALL_MHZ,
    changed,
    files_of,
    pretend,
)

# A user's time in the kernel is known only by ticks, and its error has to be small beside this.
MS = 300
ON_BOTH = f"taskset -c {BIG_CPU} ./big {MS}; taskset -c {SMALL_CPU} ./small {MS}"
BIG_CYCLES, SMALL_CYCLES = 1000 * MS * BIG_MHZ, 1000 * MS * SMALL_MHZ
CYCLES = BIG_CYCLES + SMALL_CYCLES
ONLINE = "/sys/devices/system/cpu/online"
RATE_LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate"

# Arm's drivers take a PMU's type in the config of an event since Linux 6.6.
several_kinds = pytest.mark.parametrize(
    "machine, release",
    [("hybrid", "6.12"), ("big.LITTLE", "6.12"), ("big.LITTLE", "6.1"), ("m1", "6.12")],
)


def on_both(work, machine, *arguments, **variables):
    """Like pretend(), and provides the programs of ON_BOTH."""
    for name in "big", "small":
        work.provide(name, "split.c", f"-DFIRST=on_{name}")
    return pretend(work, machine, *arguments, **variables)


def weights(work):
    """The events in the programs of ON_BOTH, going by the 60% that one function of each has."""
    found = work.figures("cycles" if "cycles" in work.quality()["Event"] else "samples")
    return [found.get(name, 0) / 0.6 for name in ("on_big", "on_small")]


def times(work, *arguments):
    """The milliseconds of the programs of ON_BOTH, found as in weights()."""
    found = work.figures("samples", *arguments)
    return [found.get(name, 0) / 0.6e6 for name in ("on_big", "on_small")]


def counts(work, env, events, *arguments):
    """The value and the percentage of the time counted, for each line of ocount."""
    out = work.out("ocount", "-b", "-e", events, *arguments, env=env)
    return [[float(field) for field in line.split(",")[-2:]] for line in out.splitlines()]


@pytest.mark.statistical
@pytest.mark.parametrize("machine", ["intel", "amd", "arm"])
def test_cycles_are_the_default(user, machine):
    user.provide("split", "split.c")
    said = user.run("operf", "./split", 300, env=pretend(user, machine)).stderr
    assert_nothing_missing(said)
    assert user.quality()["Event"] == "cycles"
    assert_shares(user.symbols("image:split"), SPLIT)


@pytest.mark.statistical
@several_kinds
def test_every_kind_of_core_is_sampled(user, machine, release):
    env = on_both(user, machine, OLD_KERNEL=release)
    assert_nothing_missing(user.run("operf", "sh", "-c", ON_BOTH, env=env).stderr)
    expect_near(weights(user), [BIG_CYCLES, SMALL_CYCLES], rel=0.1)
    expect_near(times(user), [MS, MS], rel=0.1)


@pytest.mark.statistical
def test_time_on_each_kind_outlasts_turns_and_an_archive(anyone):
    env = on_both(anyone, changed("hybrid", counters=[2, 1]))
    anyone.run("operf", "-e", "cycles,instructions", "sh", "-c", ON_BOTH, env=env)
    expect_near(times(anyone, "event:cycles"), [MS, MS], rel=0.1)
    anyone.run("oparchive", "-o", "kept", "event:cycles", "image:small")
    assert times(anyone, "archive:kept") == [0, times(anyone, "event:cycles")[1]]


@pytest.mark.statistical
@pytest.mark.parametrize("machine", ["intel", "amd", "arm"])
def test_code_at_a_lower_clock_speed_gets_its_time(anyone, machine):
    env = on_both(anyone, machine, STAND_IN_SLOW_AFTER=str(MS + 5))
    pinned = "taskset", "-c", BIG_CPU, "sh", "-c", f"./big {MS}; echo; read line; ./small {MS}"
    recorder = anyone.start("operf", *pinned, env=env, stdin=-1)
    recorder.stdout.readline()
    anyone.wait_for(lambda: cpu_time(anyone) >= MS * 1e6)
    anyone.finish(recorder, text="\n")
    expect_near(weights(anyone), [BIG_CYCLES, BIG_CYCLES / 2], rel=0.12)
    expect_near(times(anyone), [MS, MS], rel=0.12)
    samples = anyone.samples()
    expect_near([samples["on_big"], samples["on_small"]], [0.6 * MS, 0.6 * MS], rel=0.12)


@pytest.mark.statistical
def test_time_on_each_kind_outlasts_a_roll_up(work):
    env = on_both(work, "hybrid")
    work.write(
        "script",
        f"""trap 'opcontrol --shutdown --force' EXIT
        opcontrol --session-dir=data --retain=8s --frequency=997 --pid=$$ --start
        {ON_BOTH}
        until ls data/samples/current/*/00000001-*.ops; do sleep 0.1; done""",
    )
    work.run("sh", "-e", "script", env=env)
    assert "rolled up" in work.run("opreport", "--session-dir=data", "--by=cpu").stderr
    expect_near(times(work, "--session-dir=data"), [MS, MS], rel=0.1)


def counters_so_far(work):
    out = work.shell("opreport --quality --json", status=None).stdout
    return json.loads(out)["events"][0]["counters"] if out else {}


def cpu_time(work):
    return counters_so_far(work).get("cpu_ns", 0)


@pytest.mark.parametrize("is_attached", [False, True])
def test_system_time_of_running_children_is_known_and_counted_once(user, is_attached):
    """The inner shell stays, with the time of the dd that it has waited for."""
    inner = "dd if=/dev/zero of=/dev/null bs=1M count=6000 2>/dev/null; times; read line"
    command = "sh", "-c", f"echo; read line; sh -c '{inner}'; read line"
    env = pretend(user, "intel")
    if is_attached:
        program = user.start(*command, stdin=-1)
        recorder = user.start("operf", "--pid", program.pid, env=env)
        while "Ctrl-C" not in (line := recorder.stderr.readline()):
            assert line
    else:
        program = recorder = user.start("operf", *command, env=env, stdin=-1)

    def go_on():
        program.stdin.write("\n")
        program.stdin.flush()

    go_on()
    lines = [program.stdout.readline() for _ in range(3)]
    system = float(re.fullmatch(r"\S+ 0m([\d.]+)s\n", lines[2])[1]) * 1e9
    assert system > 0
    user.wait_for(lambda: counters_so_far(user).get("system_ns", 0) >= system - 20e6)
    go_on()
    wall = counters_so_far(user)["wall_ns"]
    user.wait_for(lambda: counters_so_far(user)["wall_ns"] > wall)
    user.finish(program, text="\n")
    if is_attached:
        user.finish(recorder)
    expect_near(counters_so_far(user)["system_ns"], system, abs=40e6)


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
@pytest.mark.parametrize("option", ["--system-wide", "--per-cpu", "--cgroup"])
def test_whole_cpus_of_every_kind_are_sampled(work, option, request):
    script = ON_BOTH
    if option == "--cgroup":
        cgroup = request.getfixturevalue("cgroup")
        option, script = f"--cgroup={cgroup.name}", f"echo $$ >{cgroup}/cgroup.procs; {script}"
    said = work.run("operf", option, "sh", "-c", script, env=on_both(work, "hybrid")).stderr
    assert "take turns" not in said
    expect_near(weights(work), [BIG_CYCLES, SMALL_CYCLES], rel=0.1)
    expect_near(times(work), [MS, MS], rel=0.15)


@pytest.mark.statistical
def test_attached_process_is_sampled_on_every_kind(user):
    env = on_both(user, "hybrid")
    program = user.start("sh", "-c", f"read line; {ON_BOTH}", stdin=-1)
    recorder = user.start("operf", "--pid", program.pid, env=env)
    while "Ctrl-C" not in (line := recorder.stderr.readline()):
        assert line
    user.finish(program, text="\n")
    assert_nothing_missing(user.finish(recorder).stderr)
    expect_near(weights(user), [BIG_CYCLES, SMALL_CYCLES], rel=0.1)
    expect_near(times(user), [MS, MS], rel=0.1)


@pytest.mark.alone
@needs_root
def test_daemon_samples_a_kind_of_core_that_comes_online(work):
    env = on_both(work, "hybrid", {ONLINE: f"0-{SMALL_CPU - 1}", f"{DEVICES}/cpu_atom/cpus": ""})
    daemon = work.start("oprofiled", "-f", "--session-dir=oprofile_data", "--event=cycles", env=env)

    def is_sampled(name, cpu):
        work.run("taskset", "-c", cpu, f"./{name}", 20)
        # The small CPU works while it is said to be offline, and the report rightly warns of that.
        return f"on_{name}" in work.shell(f"opreport -l image:{name} 2>err", status=None).stdout

    try:
        work.wait_for(lambda: is_sampled("big", BIG_CPU))
        assert not is_sampled("small", SMALL_CPU)
        pathlib.Path(env["STAND_IN"] + ONLINE).write_text(pathlib.Path(ONLINE).read_text())
        work.wait_for(lambda: is_sampled("small", SMALL_CPU))
    finally:
        daemon.send_signal(signal.SIGTERM)
    work.finish(daemon)


def without_sysfs():
    return {name: None for name in files_of(MACHINES["hybrid"]) if name.startswith(DEVICES)}


@pytest.mark.statistical
def test_clock_is_the_default_unless_cycles_open_on_every_cpu(user):
    env = on_both(user, "hybrid", without_sysfs())
    said = user.run("operf", "sh", "-c", ON_BOTH, env=env).stderr
    assert "cycles cannot be counted on CPU" in said and "uses cpu-clock" in said
    expect_near(weights(user), [MS * 1e6, MS * 1e6], rel=0.1)


@pytest.mark.statistical
@several_kinds
def test_counts_of_every_kind_are_added(user, machine, release):
    env = on_both(user, machine, OLD_KERNEL=release)
    cycles, instructions = counts(user, env, "cycles,instructions", "sh", "-c", ON_BOTH)
    expect_near([cycles[0], instructions[0]], [CYCLES, 2 * CYCLES], rel=0.1)
    assert cycles[1] == instructions[1] == 100


@pytest.mark.statistical
def test_each_kind_is_scaled_for_its_own_turns(user):
    env = on_both(user, changed("hybrid", counters=[4, 1]))
    events = "cycles,instructions,branches,branch-misses"
    cycles = counts(user, env, events, "sh", "-c", ON_BOTH)[0]
    expect_near(cycles, [CYCLES, (100 + 25) / 2], rel=0.08)


@pytest.mark.statistical
@pytest.mark.parametrize(
    "machine, event, per_cycle, lacking",
    [
        ("hybrid", "r1c2", 0.1, "cpu_atom"),
        ("hybrid", "r412e", 0.1, None),
        ("hybrid", "L1-dcache-load-misses", 0.025, "cpu_atom"),
        ("big.LITTLE", "r3b", 0.1, "armv8_cortex_a55"),
        ("big.LITTLE", "r8", 0.1, None),
    ],
)
def test_event_is_counted_only_where_it_means_the_same(user, machine, event, per_cycle, lacking):
    env = on_both(user, machine)
    done = user.run("ocount", "-e", event, "sh", "-c", ON_BOTH, env=env)
    assert (f"{event} is not counted on {lacking} (CPU" in done.stderr) == bool(lacking)
    assert "Event counts (actual)" in done.stdout
    value, percent = next(line for line in done.stdout.splitlines() if event in line).split()[1:3]
    expected = [per_cycle * BIG_CYCLES, 50] if lacking else [per_cycle * CYCLES, 100]
    expect_near([int(value.replace(",", "")), float(percent)], expected, rel=0.1)


@needs_root
def test_cpu_that_lacks_the_event_has_a_line_of_its_own(work):
    env = pretend(work, "hybrid")
    for target in ["-s", "-i", "20:1"], ["taskset", "-c", SMALL_CPU, "true"]:
        out = work.out("ocount", "-bce", "r1c2", *target, env=env)
        assert f"\n{SMALL_CPU},r1c2,,0.00" in out


@pytest.mark.parametrize("machine", [(), "intel"])
def test_lowered_limit_lowers_the_usual_rate(work, machine):
    env = pretend(work, machine, {RATE_LIMIT: 750})
    assert "perf_event_max_sample_rate is only 750" in work.run("operf", "true", env=env).stderr
    assert 100 < work.count("rate") < 750
    assert "limit of 750" in work.error("operf", "-F", 997, "true", env=env)
    for option in "--heap", "--trace":
        assert "max_sample_rate" not in work.run("operf", option, "true", env=env).stderr


@pytest.mark.statistical
@pytest.mark.parametrize(
    "event, option, lacking, expected",
    [
        ("r1c2", "--", "cpu_atom", [BIG_CYCLES / 10, 0]),
        ("cpu_atom/r1c2/", "--", "cpu_core", [0, SMALL_CYCLES / 10]),
        ("CPU_CORE/cycles/u", "--", "cpu_atom", [BIG_CYCLES, 0]),
        ("cpu_atom/cycles/", "--", "cpu_core", [0, SMALL_CYCLES]),
        pytest.param("r1c2", "--per-cpu", "cpu_atom", [BIG_CYCLES / 10, 0], marks=needs_root),
    ],
)
def test_time_on_cores_without_the_event_is_named(work, event, option, lacking, expected):
    env = on_both(work, "hybrid")
    said = work.run("operf", "-e", event, option, "sh", "-c", ON_BOTH, env=env).stderr
    missing = [line for line in said.splitlines() if "is missing" in line]
    assert len(missing) == 1 and f"is not counted on {lacking} (CPU" in missing[0], said
    expect_near(weights(work), expected, rel=0.1)
    expect_near(nanoseconds(work.quality()["on other cores"]), MS * 1e6, rel=0.15)
    if "cycles" in event:
        expect_near(nanoseconds(work.quality()["sampled"]), MS * 1e6, rel=0.15)


def test_only_a_count_of_cycles_of_several_kinds_of_core_get_a_note_about_time(user):
    for machine, event, has_note in (
        ("hybrid", "cycles:1000000", True),
        ("hybrid", "cycles", False),
        ("hybrid", "cpu_core/cycles/:1000000", False),
        ("hybrid", "instructions", False),
        ("intel", "cycles:1000000", False),
    ):
        said = user.run("operf", "-e", event, "true", env=on_both(user, machine)).stderr
        assert ("one mean speed" in said) == has_note


def test_summary_tells_events_of_time_apart(user):
    said = user.run(
        "operf", "-e", "cycles:u,cpu-clock:u", "true", env=pretend(user, "intel")
    ).stderr
    assert "cpu-clock (user code): " in said and "cycles (user code): " in said


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_systems_time_on_cores_without_the_event_is_counted(work):
    work.run("operf", "-s", "-e", "r1c2", "sh", "-c", ON_BOTH, env=on_both(work, "hybrid"))
    counters = work.json("opreport")["events"][0]["counters"]
    expect_between(0.7 * MS * 1e6, counters["other_cores_ns"], counters["cpu_ns"] - 0.7 * MS * 1e6)


def test_kinds_of_core_are_counted_apart_on_request(user):
    env = on_both(user, "hybrid")
    events = "cpu_core/cycles/,cpu_atom/instructions/"
    out = user.out("ocount", "-e", events, "taskset", "-c", BIG_CPU, "./big", 10, env=env)
    assert "cpu_core/cycles/" in out and "cpu_atom/instructions/" in out and "#" not in out
    assert user.error("ocount", "-e", "cycles/period=9000/", "true").endswith("write cycles")
    assert "write cpu_atom/r1c2/" in user.error(
        "ocount", "-e", "cpu_atom/event=0xc2,umask=1/", "true", env=env
    )
