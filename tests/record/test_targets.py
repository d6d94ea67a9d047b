"""operf on running processes, cgroups, containers and the whole system."""

import ctypes
import fcntl
import os
import pathlib
import re
import signal
import stat
import subprocess
import sys
import time

import pytest

from bounds import assert_nothing_missing, expect_between
from harness import (
    SPLIT,
    assert_shares,
    needs_hidden_kernel,
    needs_namespaces,
    needs_root,
    parser_of,
)


def start_ready(workspace, *command):
    process = workspace.start(*command, stdin=subprocess.PIPE)
    if process.stdout.readline() != "ready\n" and process.wait() == 77:
        pytest.skip("this kernel or user cannot run the program")
    return process


def start_recorder(workspace, *options, limit="true"):
    recorder = workspace.start("bash", "-c", f'{limit}; exec operf "$@"', "-", *options)
    while "Ctrl-C" not in (line := recorder.stderr.readline()):
        assert line
    return recorder


@pytest.mark.statistical
@pytest.mark.parametrize("how", ["awaits", "awaits-without-main"])
def test_attach(anyone, how):
    anyone.provide("situations", "situations.c")
    program = start_ready(anyone, "./situations", how)
    (anyone / "situations").unlink()
    recorder = start_recorder(anyone, "--pid", program.pid)
    anyone.finish(program, text="\n")
    assert_nothing_missing(anyone.finish(recorder).stderr)
    assert_shares(anyone.symbols("image:situations"), SPLIT)


def test_attach_to_a_growing_crowd(anyone):
    anyone.provide("situations", "situations.c")
    program = start_ready(anyone, "./situations", "crowds")
    recorder = start_recorder(
        anyone, "-e", "page-faults:1", "-p", program.pid, limit="ulimit -Sn 256"
    )
    threads = int(anyone.finish(program, text="\n").stdout)
    anyone.finish(recorder)
    assert threads > 600
    assert sum(row.samples for row in anyone.symbols() if "touch_pages" in row.name) == 20 * threads


def test_too_many_threads_are_refused_with_the_limit_that_suffices(work):
    work.write("idle.py", "import threading as t\nfor _ in range(99): t.Timer(60, int).start()\n")
    program = start_ready(work, sys.executable, "-uc", "import idle; print('ready')")
    attach = f"exec operf --duration=10ms --pid={program.pid}"
    try:
        said = work.error("bash", "-c", f"ulimit -n 150; {attach}")
        assert "cannot watch 100 threads" in said
        enough = re.search(r'"ulimit -n" to (\d+)', said)[1]
        work.shell(f"ulimit -n {enough}; {attach}")
    finally:
        program.kill()
        work.finish(program, None)
    assert work.count("Threads") == 100


@pytest.mark.alone
@pytest.mark.statistical
def test_duration(work):
    work.provide("split", "split.c")
    program = work.start("./split", 20000)
    work.run("operf", "--duration=500ms", f"--pid={program.pid}")
    program.kill()
    work.finish(program, None)
    expect_between(101, work.count("stored"), 520)
    assert (
        "left"
        not in work.run(
            "operf", "--duration=0.3", "sh", "-c", "./split 1000; exit 4", status=4
        ).stderr
    )
    assert_shares(work.symbols(), {"sixty": 100, "thirty": 0})


@needs_hidden_kernel
def test_refusals(user):
    assert "there is no process 4194303" in user.error("operf", "--pid=4194303")
    assert "belongs to another user" in user.error("operf", "--pid=1")
    assert re.search("--pid=PID.* use sudo", user.error("operf", "-s"))
    assert "cannot watch a cgroup: kernel.perf_event_paranoid" in user.error("operf", "--cgroup=/")
    assert "exclude each other" in user.error("operf", "-s", "-p", "1")


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_whole_system_includes_running_processes_and_is_private(work, user):
    work.provide("situations", "situations.c")
    work.provide("other", "split.c", "-DFIRST=other")
    program = start_ready(work, "./situations", "awaits")
    recorder = start_recorder(work, "--system-wide")
    work.finish(program, text="\n")
    work.run("./other", 300)
    recorder.send_signal(signal.SIGINT)
    work.finish(recorder)
    assert_shares(work.symbols("image:situations"), SPLIT)
    assert_shares(work.symbols("image:other"), {"other": 60})
    for path in (work / "oprofile_data").rglob("*"):
        assert not path.is_file() or not path.stat().st_mode & stat.S_IROTH, path
    assert "private" in user.error("opreport", f"--session-dir={work / 'oprofile_data'}")
    work.run("operf", "-s", "--private=no", "./other", 100)
    assert user.symbols(f"--session-dir={work / 'oprofile_data'}", "other")[0].name == "other"


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_cgroup(work, cgroup):
    work.provide("split", "split.c")
    work.provide("other", "split.c", "-DFIRST=other")
    script = f"./other 500 & sh -c 'echo $$ >{cgroup}/cgroup.procs; sleep 1.2; exec ./split'; wait"
    assert_nothing_missing(work.run("operf", f"--cgroup={cgroup.name}", "sh", "-c", script).stderr)
    assert_shares(work.symbols(), {**SPLIT, "other": 0})
    work.run("operf", "-s", "sh", "-c", script)
    assert_shares(work.symbols(f"cgroup:{cgroup.name}"), {**SPLIT, "other": 0})
    assert 'no cgroup "nowhere"' in work.error("operf", "--cgroup=nowhere", "true")


def event_ids(pid):
    """Returns the kernel's ids of the events that a process has open."""
    getfd, get_id = 438, 0x80082407  # pidfd_getfd(2) and PERF_EVENT_IOC_ID
    ids, process = set(), os.pidfd_open(pid)
    for link in pathlib.Path(f"/proc/{pid}/fd").iterdir():
        if "perf_event" in os.path.realpath(link):
            event = ctypes.CDLL(None).syscall(getfd, process, int(link.name), 0)
            ids.add(fcntl.ioctl(event, get_id, bytes(8)))
            os.close(event)
    os.close(process)
    return ids


@needs_root
def test_idle_cgroup_keeps_its_events(work, cgroup):
    recorder = start_recorder(work, "-g", f"--cgroup={cgroup.name}")
    first = event_ids(parser_of(recorder.pid))
    time.sleep(2.5)
    later = event_ids(parser_of(recorder.pid))
    recorder.send_signal(signal.SIGINT)
    work.finish(recorder)
    assert first and later == first


@pytest.mark.statistical
@needs_namespaces
@pytest.mark.parametrize(
    "target",
    [[], pytest.param(["--system-wide"], marks=pytest.mark.alone)],
    ids=["command", "system"],
)
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_program_in_its_own_namespaces(work, target, build_id):
    work.provide("inner", "split.c", f"-Wl,--build-id={build_id}")
    work.provide("outer", "split.c", f"-Wl,--build-id={build_id}", "-DFIRST=impostor")
    work.shell("mkdir box; mv outer box/app")
    work.run(
        "operf",
        *target,
        "unshare",
        "-mpf",
        "sh",
        "-ec",
        "mount -t tmpfs none box; mv inner box/app; box/app",
    )
    assert_shares(work.symbols("image:app"), SPLIT)


@needs_root
@pytest.mark.parametrize("loaded", ["before", "during"])
def test_bpf_program(work, loaded):
    work.provide("filter", "filter.c")
    program = start_ready(work, "./filter")
    if loaded == "before":
        recorder = start_recorder(work, "-p", program.pid)
        work.finish(program, text="\n")
        work.finish(recorder)
    else:
        work.finish(program, text="\n")
        work.run("operf", "./filter")
    top = work.symbols()[0]
    assert top.image == "[bpf]" and top.name.endswith("_planted") and top.percent > 80
