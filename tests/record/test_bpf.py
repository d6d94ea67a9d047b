"""Where the BPF program reads Python's frames, and where it stays away."""

import contextlib
import errno
import os
import pathlib
import re
import subprocess

import pytest

from always_on import unit_command
from bounds import expect_between
from harness import BUILD, SMALL_STACKS, needs_namespaces, needs_root, parser_of
from instant import PROGRAM, expect_instant_frames, share_missed

pytestmark = [needs_root, pytest.mark.statistical]
PYTHON = "/usr/bin/python3", "app.py", "0.6"
NAMESPACE = "unshare", "--pid", "--fork", "--mount-proc"


@pytest.fixture
def root(work):
    trial = BUILD / "tests/unit-tests", "-p", "/captures/each-sample-gets-its-own"
    if "# SKIP" in subprocess.run(trial, capture_output=True, text=True).stdout:
        pytest.skip("needs libbpf, and a kernel that suits the program")
    work.write("app.py", PROGRAM)
    work.write("go", "")
    return work


def test_command_from_its_start(root):
    root.write("launcher", f"#!/bin/sh\n{' '.join(PYTHON)}; true\n")
    root.run("operf", *SMALL_STACKS, "timeout", 200, "./launcher")
    expect_instant_frames(root)


def test_flat_recording(root):
    assert root.profile(*PYTHON)[0].name == "spin"
    expect_between(0, share_missed(root), 3)


@needs_namespaces
@pytest.mark.parametrize("outer, inner", [(NAMESPACE, ()), ((), NAMESPACE), (NAMESPACE, NAMESPACE)])
def test_pid_namespaces(root, outer, inner):
    root.run(*outer, "operf", *SMALL_STACKS, *inner, *PYTHON)
    expect_instant_frames(root)


def test_running_process(root):
    (root / "go").unlink()
    python = root.start(*PYTHON)
    try:
        root.wait_for((root / "ready").exists)
        until_its_end = f"touch go; tail -s 0.1 --pid={python.pid} -f /dev/null"
        operf = root.start("operf", *SMALL_STACKS, f"--pid={python.pid}", "sh", "-c", until_its_end)
        root.finish(python)
        root.finish(operf)
    finally:
        python.kill()
    expect_instant_frames(root)


def test_daemon_with_the_units_capabilities(root, cgroup):
    session = "--session-dir=data"
    options = session, f"--cgroup={cgroup}", "--stack-size=8K"
    daemon = root.start(*unit_command(root, 997), *options)
    try:
        root.wait_for(lambda: "running" in root.out("opcontrol", session, "--status", status=None))
        root.shell(f"echo $$ >{cgroup}/cgroup.procs; exec /usr/bin/python3 app.py 0")
        root.run("opcontrol", session, "--dump")
        root.run("opcontrol", session, "--reset", "--force")
        root.shell(f"echo $$ >{cgroup}/cgroup.procs; exec /usr/bin/python3 app.py 3")
    finally:
        daemon.terminate()
        root.finish(daemon, status=None)
    expect_instant_frames(root, session)


def test_waits(root):
    root.run("operf", "--wall", "--stack-size=8K", *PYTHON)
    expect_between(0.2e9, root.inclusive("blocked-time")["nap"], 0.5e9)
    expect_between(0, share_missed(root), 10)


def test_frames_are_read_from_outside_if_bpf_is_refused(root):
    root.provide("sandbox", "sandbox.c", "-DREFUSED=SYS_bpf")
    root.run("./sandbox", errno.EPERM, "operf", *PYTHON)
    assert root.symbols()[0].name == "spin" and share_missed(root) > 95


def test_native_program_keeps_its_samples_in_bpf_calls(root):
    root.provide("bpf_user", "bpf_user.c")
    root.run("operf", "-F", 1000, "./bpf_user")
    expect_between(470, root.count("stored"))


def test_time_in_bpf_calls_beside_python_is_named(root):
    root.provide("bpf_user", "bpf_user.c")
    root.run("operf", "-F", 1000, "sh", "-c", "./bpf_user; ./bpf_user; ./bpf_user # python")
    coverage = root.json("opreport", "--quality")["events"][0]["coverage"]
    expect_between(coverage["unexplained"] + 100e6, coverage["bpf"])


@pytest.mark.alone
def test_program_stays_away_from_tracers(root):
    root.provide("bpf_user", "bpf_user.c")
    if root.run("./bpf_user", "true", status=None).returncode:
        pytest.skip("needs a kernel with programs for tracepoints")
    root.run("./bpf_user", "operf", *PYTHON)
    assert root.symbols()[0].name == "spin" and share_missed(root) > 95


@contextlib.contextmanager
def recording_of(root, cgroup):
    """Records @cgroup, and gives a function that says whether the events have the program."""
    command = "operf", "-e", "cpu-clock", "-F", 1000, f"--cgroup={cgroup}", "sh", "-c"
    recorder = root.start(*command, "echo ready; read go", stdin=subprocess.PIPE)

    def is_attached():
        for fd in pathlib.Path(f"/proc/{parser_of(recorder.pid)}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if re.fullmatch("anon_inode:bpf.link", os.readlink(fd)):
                    return True
        return False

    try:
        assert recorder.stdout.readline() == "ready\n"
        yield is_attached
    finally:
        root.finish(recorder, text="\n")


@contextlib.contextmanager
def waiting_python(root, cgroup, seconds):
    """Has the program wait in @cgroup, and then spin for @seconds."""
    (root / "go").unlink()
    script = f"echo $$ >{cgroup}/cgroup.procs; exec /usr/bin/python3 app.py {seconds}"
    python = root.start("sh", "-c", script)
    try:
        yield
    finally:
        root.write("go", "")
        root.finish(python)


def test_program_goes_with_the_last_python_and_comes_with_the_next(root, cgroup):
    root.provide("bpf_user", "bpf_user.c")
    with recording_of(root, cgroup) as is_attached:
        with waiting_python(root, cgroup, 0):
            root.wait_for(is_attached)
        root.wait_for(lambda: not is_attached())
        root.shell(f"echo $$ >{cgroup}/cgroup.procs; exec ./bpf_user")
        with waiting_python(root, cgroup, 1):
            root.wait_for(is_attached)
    expect_between(450, sum(root.samples("comm:bpf_user").values()))
    expect_between(0, share_missed(root), 10)


@pytest.mark.alone
def test_program_gives_way_to_a_later_tracer(root, cgroup):
    root.provide("bpf_user", "bpf_user.c")
    if root.run("./bpf_user", "true", status=None).returncode:
        pytest.skip("needs a kernel with programs for tracepoints")
    with recording_of(root, cgroup) as is_attached, waiting_python(root, cgroup, 1):
        root.wait_for(is_attached)
        tracer = root.start("./bpf_user", "cat", stdin=subprocess.PIPE)
        try:
            root.wait_for(lambda: not is_attached())
        finally:
            root.finish(tracer, text="")
        root.wait_for(is_attached)
    expect_between(0, share_missed(root), 10)
