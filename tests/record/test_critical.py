"""critical-time and idle threads, against the program's own stopwatch."""

import os
import re
import signal

import pytest

from bounds import expect_near
from harness import needs_hidden_kernel, needs_root, parser_of

MAKEFILE = """
FILES = slow.o a.o b.o c.o d.o e.o f.o
all: $(FILES)
\t@./critical link
%.o:
\t@./critical $*.c
"""


def record(work, *command):
    """What the program timed, in nanoseconds."""
    work.provide("critical", "critical.c")
    lines = work.out("operf", "--wall", *command).splitlines()
    return {name: 1000 * int(time) for name, time in map(str.split, lines)}


def elapsed(work, *words):
    return work.json("opreport", *words)["events"][0]["counters"]["wall_ns"]


def assert_path(work, timed, off_path):
    path, total = work.inclusive("critical-time"), elapsed(work)
    assert sum(work.figures("critical-time").values()) == total
    shares = {name: path[name] / total for name in [*timed, *off_path]}
    truth = {name: timed.get(name, 0) / total for name in shares}
    expect_near(shares, truth, abs=0.03, context=path)


@pytest.mark.alone
@pytest.mark.statistical
def test_a_serial_phase_and_the_slower_worker_are_the_path(anyone):
    timed = record(anyone, "./critical", "phases")
    assert_path(anyone, timed, ["shorter", "background", "idle", "tick"])
    window = anyone.figures("critical-time", "time:200ms-500ms")
    expect_near(sum(window.values()), 300e6, rel=0.001)

    head = re.search(r"^Threads: 6, of which (\S+) were running.*", anyone.out("opreport"), re.M)
    assert "--measure=critical-time" in head[0]
    cpu = sum(anyone.figures("cpu-time").values())
    expect_near(float(head[1]), cpu / elapsed(anyone), abs=0.1)


@pytest.mark.alone
@pytest.mark.statistical
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_the_slow_file_and_the_link_are_the_path_of_a_build(anyone):
    anyone.write("Makefile", MAKEFILE)
    assert_path(anyone, record(anyone, "make", "-j2"), ["quick_file"])


@needs_root
@pytest.mark.alone
@pytest.mark.statistical
def test_the_slowest_stage_is_the_path_of_a_pipeline(work):
    assert_path(work, record(work, "./critical", "pipeline"), ["produce", "[unknown waker]"])


@needs_hidden_kernel
def test_an_ordinary_user_is_told_what_was_not_followed(user):
    record(user, "./critical", "pipeline")
    path = user.inclusive("critical-time")
    assert path["[unknown waker]"] > 0 and path["consume"] > 0
    assert sum(user.figures("critical-time").values()) == elapsed(user)
    said = user.run("opreport", "-l", "--measure=critical-time").stderr
    assert "only forks and exits" in said and "as root it also follows locks" in said
    assert "forks and exits" not in user.run("opreport", "-l").stderr


def test_each_repeated_run_has_its_own_path(work):
    work.run("operf", "--wall", "--repeat=3", "sh", "-c", "sleep 0.05 & sleep 0.01; wait")
    assert sum(work.figures("critical-time").values()) == elapsed(work) > 150e6
    assert "[unknown path]" not in work.figures("critical-time")
    folded = work.out("opexport", "--format=folded", "--measure=critical-time")
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == elapsed(work)
    assert "critical-time" in work.out("opdiff", "--measure=critical-time", "current", "current")


def test_an_archive_of_what_is_off_the_path_gains_none_of_it(work):
    work.run(
        "operf",
        "--wall",
        "sh",
        "-c",
        "cp /bin/sleep bystander; ./bystander 1 >&- 2>&- & sleep 0.5",
    )
    work.run("oparchive", "-o", "kept", "comm:bystander")
    assert work.figures("wall-time", "archive:kept").total() > 0
    # The two sleeps start together, so one may wait for the other for a moment.
    path = work.figures("critical-time", "archive:kept")
    assert "[unknown path]" not in path and path.total() < elapsed(work) / 2


def test_one_thread_gets_no_word_of_threads(work):
    work.run("operf", "--wall", "--repeat=2", "sleep", "0.02")
    assert "Threads:" not in work.out("opreport")


def test_a_killed_recorder_leaves_an_unknown_path(work):
    recorder = work.start("operf", "--wall", "sh", "-c", "read line", stdin=-1)
    try:
        work.wait_for(lambda: "wall ms" in work.out("opreport", status=None))
        said = work.run("opreport", "--measure=critical-time").stderr
        assert "the recording is still going on" in said
    finally:
        parser = parser_of(recorder.pid)
        recorder.send_signal(signal.SIGKILL)
        if parser:
            work.run("kill", "-KILL", parser, status=None)
        recorder.communicate()
    work.wait_for(lambda: "was killed before" in work.run("opreport", "--measure=all").stderr)
    assert work.figures("critical-time") == {"[unknown path]": elapsed(work)}


def test_an_attached_process_has_a_path_to_its_exit(work):
    target = work.start("sh", "-c", "read line; sleep 0.2; exit 0", stdin=-1)
    try:
        recorder = work.start("operf", "--wall", f"--pid={target.pid}")
        work.wait_for(lambda: list((work / "oprofile_data").glob("samples/current/*/*.ops")))
    finally:
        target.communicate("\n")
    work.finish(recorder)
    assert "[unknown path]" not in work.figures("critical-time")
    assert 200e6 <= sum(work.figures("critical-time").values())
    assert sum(work.figures("critical-time", "comm:sleep").values()) >= 200e6


@pytest.fixture(scope="module")
def server(new_workspace):
    work = new_workspace()
    work.provide("critical", "critical.c")
    target = work.start("./critical", "server")
    try:
        work.wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 3)
        work.run("operf", "--wall", f"--pid={target.pid}", "--duration=700ms")
    finally:
        target.kill()
        target.communicate()
    return work


def test_a_server_that_runs_on_has_no_path(server):
    assert server.figures("critical-time") == {"[unknown path]": elapsed(server)}
    assert server.figures("critical-time", "time:200ms-500ms") == {"[unknown path]": 300e6}
    assert "until the program exits" in server.run("opreport", "--measure=critical-time").stderr


@needs_root
def test_threads_that_only_wait_for_work_are_set_aside(server):
    text = server.out("opreport", "--by=thread")
    count, aside, whole = re.search(r"Set aside: (\d) .* (\S+) of the (\S+) ms", text).groups()
    shown = [float(line.split()[0]) for line in text.splitlines() if re.match(r" *\d", line)]
    assert len(shown) == 3 - int(count) and not re.search(r" idle$", text, re.M)
    assert sum(shown) + float(aside) == pytest.approx(float(whole), abs=0.01)
    assert "await_database" in server.out("opreport", "--tree")
    assert "set aside" in server.run("opreport", "-l", "-n").stderr

    everything = server.json("opreport")["totals"][0]["weight"]
    assert everything == pytest.approx(float(whole) * 1e6, abs=1000)
    for words in ["--measure=wall-time"], ["comm:idle"], ["--focus=idle"]:
        text = server.out("opreport", "--tree", *words)
        assert "Set aside" not in text and re.search(r" idle\b", text)
