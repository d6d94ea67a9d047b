"""Keeps all of a recorder's threads busy at once. "./dev races" runs this under ThreadSanitizer."""

import subprocess

import pytest

import javas
import pythons
from harness import TESTS, needs_root

# The sanitizer makes the recorder many times slower, and some rings here are small on purpose.
pytestmark = pytest.mark.loses_samples


def test_sanitizer_sees_through_glib_and_still_finds_a_race(work):
    glib = work.out("pkg-config", "--cflags", "--libs", "glib-2.0").split()
    work.compile(
        "race", "race.c", "-fsanitize=thread", f"-include{TESTS}/support/glib_for_tsan.h", *glib
    )
    work.run("./race")
    careless = subprocess.run([work / "race", "careless"], capture_output=True, text=True)
    assert "ThreadSanitizer: data race" in careless.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--callgraph --keep-images=all",
        "--keep-images=all --keep-quota=1K --repeat=2",
        "-e cpu-clock:100000,page-faults:1 --ring-size=16K",
        "--wall",
        "--heap=4K",
        "--trace",
        pytest.param("--system-wide --keep-images=all", marks=[needs_root, pytest.mark.alone]),
        pytest.param("--per-cpu --unwind=fp", marks=[needs_root, pytest.mark.alone]),
    ],
)
def test_recording_while_programs_come_and_go(work, options):
    work.provide("split", "split.c", "-finstrument-functions")
    script = "for n in $(seq 8); do ./split 100 & ls -R /usr/include | sort | cksum; wait; done"
    work.run("operf", *options.split(), "sh", "-c", script)
    assert len(work.out("opreport", "-l", "--no-header").splitlines()) > 2


def test_attaching_to_threads_that_come_and_go(work):
    work.provide("situations", "situations.c")
    program = work.start("./situations", "crowds", stdin=subprocess.PIPE)
    assert program.stdout.readline() == "ready\n"
    recorder = work.start("operf", "-g", "-p", program.pid)
    while "Ctrl-C" not in (line := recorder.stderr.readline()):
        assert line and "Sanitizer" not in line
    work.finish(program, text="\n")
    work.finish(recorder)
    assert work.count("stored") > 0


@pytest.mark.parametrize("options", ["--callgraph", "--wall", "--heap=64K"])
def test_recording_python_processes_that_come_and_go(anyone, options):
    python = f"{pythons.SYSTEM} {anyone.source(pythons.PROGRAM)}"
    script = (
        f"for n in 1 2 3; do {python} forks & {python} threads & {python} library 0.3; wait; done"
    )
    anyone.run("operf", options, "sh", "-c", script)
    assert pythons.PROGRAM in anyone.out("opreport", "-l")


@pytest.mark.skipif(not javas.KNOWN, reason="needs a JDK from 11 to 25")
def test_recording_java_beside_python(anyone):
    javas.plant(anyone)
    java = next(iter(javas.KNOWN.values())) / "bin/java"
    python = f"{pythons.SYSTEM} {anyone.source(pythons.PROGRAM)}"
    script = f"{python} split 0.5 & {java} -Djava.library.path=. Planted split 2000; wait"
    anyone.run("operf", "--callgraph", "sh", "-c", script)
    assert "Planted.sixty" in anyone.out("opreport", "-l")
