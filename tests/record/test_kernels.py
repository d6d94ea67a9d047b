"""What older kernels lack, and how perf_event_open(2) may fail, through programs/stand_in.c."""

import errno
import signal

import pytest

import stand_in
from bounds import expect_near
from harness import RECORDER_PIDS, SMALL_STACKS, SPLIT, assert_shares, needs_root

OLDEST = "4.1"


def pretend(work, **variables):
    work.provide("split", "split.c")
    return stand_in.pretend(work, **variables)


@pytest.mark.statistical
@pytest.mark.parametrize("release", [OLDEST, "5.4", "5.10", "5.15"])
def test_samples_and_stacks(anyone, release):
    anyone.run("operf", *SMALL_STACKS, "./split", 500, env=pretend(anyone, OLD_KERNEL=release))
    assert release in anyone.out("opreport", "--quality")
    assert_shares(anyone.symbols("image:split"), SPLIT)
    assert "main;sixty " in anyone.out("opexport", "-f", "folded")


@pytest.mark.statistical
def test_rebuilt_program_is_told_apart_without_the_kernels_build_ids(work):
    old = pretend(work, OLD_KERNEL=OLDEST)
    work.provide("other", "split.c", "-DFIRST=other")
    work.run("operf", "sh", "-c", "./split 500; cp other split; ./split 500; rm split", env=old)
    assert_shares(work.symbols("image:split"), {"sixty": 30, "other": 30})


@pytest.mark.statistical
@pytest.mark.loses_samples
def test_losses_at_the_very_end_are_counted(anyone):
    script = f'p="{RECORDER_PIDS}"; kill -STOP $p; ./split 600; kill -CONT $p'
    old = pretend(anyone, OLD_KERNEL="5.15")
    anyone.run("operf", "-e", "cpu-clock:200000", "--ring-size=4K", "sh", "-c", script, env=old)
    lost = anyone.count("lost in the kernel")
    assert lost > 1000
    expect_near(lost + anyone.count("stored"), 3000, rel=0.15)


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_whole_system_without_cgroup_ids(work):
    work.run("operf", "-s", "./split", 500, env=pretend(work, OLD_KERNEL=OLDEST))
    assert_shares(work.symbols(f"image:{work / 'split'}"), SPLIT)
    assert "no samples match cgroup:/" in work.error("opreport", "cgroup:/")


@pytest.mark.statistical
@needs_root
def test_one_cgroup_without_cgroup_ids(work, cgroup):
    script = f"echo $$ >{cgroup}/cgroup.procs; exec ./split"
    old = pretend(work, OLD_KERNEL=OLDEST)
    work.run("operf", f"--cgroup={cgroup.name}", "sh", "-c", script, env=old)
    assert_shares(work.symbols("image:split"), SPLIT)


@pytest.mark.statistical
def test_marked_program_is_still_sampled_without_the_runtime(work):
    work.compile("game", "game.c", f"-I{work.installed}/include")
    work.run("operf", "./game", "pause", env=pretend(work, OLD_KERNEL="4.9"))
    assert_shares(work.symbols("image:game"), {"loading": 67, "wanted": 33})


@needs_root
def test_bpf_program_is_named_without_the_kernels_records(work):
    work.provide("filter", "filter.c")
    old = pretend(work, OLD_KERNEL="4.19")
    if work.run("operf", "./filter", env=old, status=None).returncode == 77:
        pytest.skip("this kernel cannot run the program")
    assert work.symbols()[0].name.endswith("_planted")


def test_counting_and_the_daemon(work):
    old = pretend(work, OLD_KERNEL=OLDEST)
    counted = work.run("ocount", "-e", "page-faults", "true", env=old)
    assert "page-faults" in counted.stdout + counted.stderr
    program = work.start("./split", 20000)
    daemon = work.start(
        "oprofiled", "-f", "--session-dir=oprofile_data", f"--pid={program.pid}", env=old
    )
    try:
        work.wait_for(lambda: "sixty" in work.out("opreport", "-l", status=None))
    finally:
        daemon.send_signal(signal.SIGTERM)
        program.kill()
    work.finish(daemon)


@pytest.mark.parametrize(
    "option, before, first",
    [
        ("--callgraph", "4.0.9", OLDEST),
        ("--heap", "4.9.337", "4.14"),
        ("--trace", "4.13", "4.14"),
        ("--start-paused", "4.13", "4.14"),
        ("--wall", "4.4.0-210", "4.17"),
        ("--wall", "4.16.18", "4.17"),
    ],
)
def test_what_cannot_be_right_is_refused(work, option, before, first):
    message = work.error("operf", option, "touch", "ran", env=pretend(work, OLD_KERNEL=before))
    assert f"Linux {first} or later" in message and not (work / "ran").exists()
    work.run("operf", option, "touch", "ran", env=pretend(work, OLD_KERNEL=first))
    assert (work / "ran").exists()


@pytest.mark.parametrize(
    "number, event, cause",
    [
        (errno.EBUSY, "cycles", "another program has the counters"),
        (errno.EINVAL, "LLC-stores", "lacks the event, or refuses its settings"),
        (errno.ENOSYS, "cpu-clock", "cannot copy call stacks"),
        pytest.param(errno.EPERM, "cycles:100000:0:0:1", "ask for both", marks=needs_root),
    ],
)
def test_failure_to_open_names_its_cause(work, number, event, cause):
    env = pretend(work, OPEN_ERRNO=str(number))
    assert cause in work.error("operf", "-g", "-e", event, "true", env=env)
