"""What all kinds of profile share: the runtime's manners, --measure, and every output."""

import json
import os
import signal

import pytest

RECORDINGS = {
    "wall": (["--wall", "./waits", "busy"], "wall-time", "wall ms", "computer"),
    # The innermost frame of a sleep is the kernel's for root, and libc's for others.
    "sleep": (["--wall", "./waits", "sleeps"], "wall-time", "wall ms", "nanosleep"),
    "heap": (["--heap=1", "./heap"], "alloc-bytes", "alloc bytes", "tower"),
    "trace": (["--trace", "./calls"], "self-time", "self ms", "nap"),
}


def provide(work):
    work.provide("waits", "waits.c")
    work.provide("heap", "heap.cc", "-w", compiler="g++")
    work.provide("calls", "calls.cc", "-finstrument-functions", compiler="g++")


@pytest.fixture(scope="module")
def kinds(new_workspace):
    work = new_workspace()
    provide(work)
    for name, (command, *_) in RECORDINGS.items():
        work.run("operf", f"--save={name}", *command)
    return work


@pytest.mark.parametrize("kind", RECORDINGS)
def test_every_output_shows_the_measure_with_its_unit(kinds, kind):
    _, measure, title, hottest = RECORDINGS[kind]
    session = f"session:{kind}"
    figures = kinds.figures(measure, session)
    if kind == "sleep":
        hottest = max((name for name in figures if hottest in name), key=figures.get)
    weight = figures[hottest]
    for view in ([], ["-l"], ["-d"], ["-c"], ["--by=line"], ["--by=thread"], ["-l", "-a"]):
        assert title in kinds.out("opreport", *view, session), view
    assert f"total {title.split()[1]}" in kinds.out("opreport", "--tree", session)
    assert f"<count>{weight}</count>" in kinds.out("opreport", "--xml", session)
    if hottest != "do_nanosleep":
        assert measure in kinds.out("opannotate", "-a", "-i", hottest, session)
    assert f"of {measure} a run" in kinds.out("opdiff", kind, kind)
    assert title in kinds.out("opreport", "{", session, "}", "{", session, "}")
    folded = [line.rsplit(" ", 1) for line in kinds.out("opexport", session).splitlines()]
    assert sum(int(n) for path, n in folded if path.endswith(f";{hottest}")) == weight
    for name in ("speedscope", "callgrind", "svg"):
        assert hottest in kinds.out("opexport", "-f", name, session)
    kinds.run("opexport", "-f", "pprof", "-o", "out.pb.gz", session)
    top = kinds.out("go", "tool", "pprof", "-top", "-symbolize=none", "out.pb.gz")
    assert f"Type: {measure}" in top and hottest in top.split("cum%")[1].splitlines()[1]


@pytest.mark.parametrize(
    "kind, amount", [("wall", " ms"), ("sleep", " ms"), ("heap", "9.54 MiB"), ("trace", " ms")]
)
def test_the_page_shows_the_measure(kinds, browser, kind, amount):
    kinds.run("opreport", "--html", "-o", "page.html", "--measure=all", f"session:{kind}")
    browser.get(f"file://{kinds / 'page.html'}")
    row = kinds.wait_for(
        lambda: browser.execute_script(
            "return document.querySelector('#functions tbody tr')?.innerText"
        )
    )
    assert RECORDINGS[kind][3] in row and amount in row
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def test_a_wrong_measure_gets_the_right_ones(kinds):
    assert "alloc-bytes, alloc-count" in kinds.error("opreport", "--measure=bytes", "session:heap")
    assert "operf --trace" in kinds.error("opreport", "--measure=calls", "session:heap")
    assert "does not add up" in kinds.error("opexport", "--measure=mean-size", "session:heap")
    assert "one measure" in kinds.error("opexport", "--measure=all", "session:heap")
    assert "different events" in kinds.error("opdiff", "heap", "wall", status=2)
    report = json.loads(kinds.out("opreport", "--json", "--measure= Peak-Bytes ,", "session:heap"))
    assert [event["measure"] for event in report["events"]] == ["peak-bytes"]


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--heap", "--wall", "true"], "exclude each other"),
        (["--wall", "-e", "page-faults", "true"], "excludes --events"),
        (["--heap", "--pid=1"], "command that operf starts"),
        (["--start-paused", "--pid=1"], "command that operf starts"),
        (["--heap=0", "true"], "at least 1"),
        (["--trace", "-F", "99", "true"], "neither --frequency"),
    ],
)
def test_senseless_options_are_refused(work, options, cause):
    assert cause in work.run("operf", *options, status=None).stderr
    assert not (work / "oprofile_data").exists()


def test_the_runtime_needs_libc_alone(work):
    folder = work.installed / "lib/opsight"
    libraries = set(folder.iterdir()) - {folder / "platforms"}
    assert len(libraries) == 3
    for library in libraries:
        needed = [
            line for line in work.out("readelf", "-d", library).splitlines() if "NEEDED" in line
        ]
        assert all("libc.so" in line or "ld-linux" in line for line in needed)


@pytest.mark.parametrize("option", ["--heap=1", "--trace"])
def test_the_program_finds_nothing_changed(work, option):
    script = "ls /proc/self/fd; grep -E 'Sig(Blk|Ign|Cgt)|Threads' /proc/self/status; exit 3"
    alone = work.out("sh", "-c", script, status=3)
    assert work.out("operf", option, "sh", "-c", script, status=3) == alone


def test_the_program_goes_on_when_the_collector_is_killed(work):
    provide(work)
    script = "echo ready; read go; ./heap churn 300000; echo done"
    recorder = work.start("operf", "--heap=1", "sh", "-c", script, stdin=-1)
    assert recorder.stdout.readline() == "ready\n"
    os.kill(recorder.pid, signal.SIGKILL)
    assert work.finish(recorder, status=-signal.SIGKILL, text="\n").stdout == "done\n"


def test_a_program_whose_ring_is_full_goes_on_when_the_collector_dies(work):
    provide(work)
    recorder = work.start("operf", "--heap=1", "sh", "-c", "./heap churn 10000000; echo done")
    work.wait_for(lambda: "churn" in work.run("opreport", "-l", status=None).stdout)
    os.kill(recorder.pid, signal.SIGKILL)
    assert work.finish(recorder, status=-signal.SIGKILL).stdout == "done\n"
    assert work.figures("alloc-count")["churn"] > 0


@pytest.mark.loses_samples
@pytest.mark.parametrize("option", ["--heap=1", "--trace"])
def test_the_collector_survives_a_program_that_overwrites_their_memory(work, option):
    work.compile(
        "vandal",
        "vandal.c",
        "-finstrument-functions-exclude-function-list=scribble",
        "-finstrument-functions",
    )
    script = "for seed in 1 2 3 4 5 6; do ./vandal $seed & done; wait"
    said = work.run("operf", option, "bash", "-c", script).stderr
    assert "overwrote the memory" in said
    assert "Threads with bad records" in work.quality()
