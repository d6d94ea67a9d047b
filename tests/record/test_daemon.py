"""opcontrol and oprofiled."""

import os
import random
import re
import select
import signal
import socket
import subprocess
import time

import pytest

from always_on import unit_command
from bounds import assert_nothing_missing, expect_between, expect_near
from harness import (
    NOBODY,
    SPLIT,
    assert_shares,
    needs_hidden_kernel,
    needs_namespaces,
    needs_root,
    parse_symbols,
)


@pytest.fixture
def root(work):
    work.provide("split", "split.c")
    work.provide("other", "split.c", "-DFIRST=other")
    work.run("opcontrol", "--session-dir=data")
    yield work
    work.run("opcontrol", "--shutdown", status=None)
    for log in work.path.glob("data/oprofiled.log*"):
        assert "Sanitizer" not in log.read_text(errors="replace")


def status(workspace):
    return dict(
        line.partition(": ")[::2] for line in workspace.out("opcontrol", "--status").splitlines()
    )


def daemon_pid(workspace):
    return int(status(workspace)["Daemon running"].split()[1])


def samples_of(workspace, *spec):
    return sum(row.samples for row in workspace.symbols(*spec))


@pytest.mark.alone
@pytest.mark.statistical
@needs_namespaces
def test_script_for_oprofile_runs_unchanged(work):
    for name in "before", "during", "after":
        work.provide(name, "split.c", f"-DFIRST={name}")
    result = work.run(
        "unshare",
        "-m",
        "bash",
        "-ec",
        """
        mount -t tmpfs none /var/lib; trap 'opcontrol --shutdown' EXIT
        opcontrol --init
        opcontrol --setup --no-vmlinux --event=default --separate=kernel --buffer-size=65536 \\
            --cpu-buffer-size=8192 --buffer-watershed=256 --kernel-range=c0100000,c0400000
        opcontrol --reset
        opcontrol --start-daemon --verbose
        ./before 200
        opcontrol --start
        ./during 500
        opcontrol --dump
        opreport -l image:during >dumped
        opcontrol --stop
        ./after 200
        opcontrol --save=first
        opcontrol --reset
        opcontrol --shutdown
        opcontrol --deinit
        test -d /var/lib/oprofile/samples/first
        opreport -l session:first""",
    )
    assert_shares(parse_symbols((work / "dumped").read_text()), {"during": 60, "ten": 10})
    samples = {row.name: row.samples for row in parse_symbols(result.stdout)}
    expect_near(samples["during"], 300, abs=15)
    assert "before" not in samples and "after" not in samples


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_start_adds_until_save_or_reset(root):
    root.shell("opcontrol -s; ./split 200; opcontrol -t; opcontrol -s; ./split 200; opcontrol -d")
    expect_near(samples_of(root, "split"), 400, abs=20)
    root.shell("./split 100; opcontrol --save=one; ./other 200; opcontrol --dump")
    expect_near(samples_of(root, "split", "session:one"), 500, abs=30)
    assert_shares(root.symbols("split", "other"), {"other": 60, "sixty": 0})
    assert "exists" in root.error("opcontrol", "--save=one")
    root.shell("opcontrol --reset; ./split 200; opcontrol -h")
    assert_shares(root.symbols("split", "other"), {"other": 0, "sixty": 60})
    assert_nothing_missing(root.run("opreport").stderr)
    root.run("opcontrol", "--save=two")
    assert "which has one, two" in root.error("opreport")


@pytest.mark.alone
@needs_root
def test_status_and_settings(root):
    assert "Daemon not running" in status(root)
    root.run(
        "opcontrol",
        "-e",
        "cpu-clock:500000",
        "--event=page-faults",
        "-p",
        "LIB,thread",
        "-i",
        "./spl*",
    )
    root.shell("opcontrol --start; ./split 300; ./other 100; opcontrol --dump")
    shown = status(root)
    assert os.readlink(f"/proc/{daemon_pid(root)}/exe").endswith("oprofiled")
    assert (shown["Event 0"], shown["Event 1"]) == (
        "cpu-clock:500000:0:1:1",
        "page-faults:31:0:1:1",
    )
    assert shown["Image filter"] == str(root / "spl*") and shown["Samples lost"] == "0"
    assert int(shown["Sample rate"].split()[0]) > 0
    assert "other" not in root.out("opreport", "-l") and root.count("left out by a filter") > 0
    assert "Processes with a thread ID" in root.out("opreport")
    assert (
        "after --stop and --start" in root.run("opcontrol", "--event=default", "-i", "all").stderr
    )
    root.run("opcontrol", "--stop", "--reset", "--start")
    assert "Event 1" not in status(root)
    for bad in "--event=nope", "--separate=much", "--retain=soon", "--vmlinux=absent":
        before = status(root)["Saved settings"]
        root.run("opcontrol", bad, status=1)
        assert status(root)["Saved settings"] == before


@pytest.mark.parametrize(
    "text",
    [
        "[daemon]\nfrequency=19\nseparate=cpu\n",
        "# mine\r\n\r\n[Daemon]\r\n  Frequency = 19  \r\n\r\nSEPARATE =cpu",
        "\ufeff[daemon]\rfrequency = 19  # low\rseparate = 'cpu' ; each\r",
    ],
)
def test_settings_file_as_people_write_it(work, text):
    work.write(".config/opsight/daemon.conf", text)
    assert status(work)["Saved settings"] == "--frequency=19 --separate=cpu"
    work.write(".config/opsight/daemon.conf", text + "\nfrequncy=3\n")
    assert re.search('daemon.conf: .* not "frequncy"', work.error("opcontrol", "--status"))


def test_paths_in_the_settings_file(work):
    path = f"{work.path}/run #2"
    work.run("opcontrol", f"--session-dir={path}")
    assert status(work)["Session-dir"] == path
    work.write(".config/opsight/daemon.conf", f'[daemon]\nsession-dir = "{path}"  # new\n')
    assert status(work)["Session-dir"] == path
    for value, cause in (path, "put the path in quotes"), ("~/profiles", "begins with /"):
        work.write(".config/opsight/daemon.conf", f"[daemon]\nsession-dir={value}\n")
        assert cause in work.error("opcontrol", "--status")


@pytest.mark.statistical
@needs_hidden_kernel
def test_ordinary_user_with_a_process_of_their_own(user):
    user.provide("situations", "situations.c")
    assert re.search("--pid=PID.* use sudo", user.error("opcontrol", "--start"))
    assert "Daemon not running" in status(user)
    program = user.start("./situations", "awaits", stdin=subprocess.PIPE)
    assert program.stdout.readline() == "ready\n"
    try:
        user.run("opcontrol", "--start", f"--pid={program.pid}")
        user.finish(program, text="\n")
        user.wait_for(lambda: status(user)["Profiler"] == "stopped")
        assert f"no process {program.pid}" in user.error("opcontrol", "--start")
    finally:
        user.run("opcontrol", "--shutdown")
    assert_shares(user.symbols(), SPLIT)
    assert (user / ".local/share/opsight/samples/current").is_dir()


@needs_root
def test_one_writer_one_owner_and_a_long_path(root, user):
    directory = root / ("long name " * 20) / ("x" * 200)
    root.run("opcontrol", f"--session-dir={directory}", "--start-daemon")
    assert "another recorder" in root.error("operf", "-d", directory, "true")
    assert "only its owner and root" in user.error("opcontrol", f"--session-dir={directory}", "-t")
    (directory / "control.sock").chmod(0o666)
    user.run("opcontrol", "--shutdown")
    assert status(root)["Profiler"] == "stopped"


@needs_root
def test_unsound_requests_leave_the_daemon_serving(root):
    root.run("opcontrol", "--start-daemon")
    for request in b"\xff\0", b"[opsight]\ncommand=dance\n", b"[opsight]\ncommand=save\n":
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect(str(root / "data/control.sock"))
            client.send(request)
            assert b"error=" in client.recv(65536)
    assert status(root)["Profiler"] == "stopped"


@pytest.mark.alone
@needs_root
@pytest.mark.parametrize(
    "link",
    [
        "data",
        "data/samples",
        "data/images",
        "data/writer.lock",
        "data/samples/current",
        "data/samples/current/cpu-clock",
        "data/oprofiled.log",
        "data/control.sock",
        "data/images/.partial",
    ],
)
def test_planted_links_are_not_followed(root, link):
    (root / "precious").mkdir()
    (root / "precious/file").write_text("mine")
    (root / link).parent.mkdir(parents=True, exist_ok=True)
    (root / link).symlink_to(root / ("precious/file" if "." in link else "precious"))
    os.lchown(root / link, NOBODY, NOBODY)
    root.shell(
        "opcontrol -s -e cpu-clock; ./split 100; opcontrol -d; opcontrol --reset", status=None
    )
    assert [path.read_text() for path in (root / "precious").iterdir()] == ["mine"]


@pytest.mark.alone
@needs_root
def test_survives_being_killed(root):
    """bench/kill.py does this 100 times, at moments up to three seconds in."""
    chance = random.Random(1)
    program = root.start("./split", 600000)
    before = 0
    try:
        for longest in [0.05] * 8 + [2.5] * 3:
            root.run("opcontrol", "--start")
            started = time.monotonic()
            pid = daemon_pid(root)
            time.sleep(chance.uniform(longest * 0.8, longest))
            os.kill(pid, signal.SIGKILL)
            lived = time.monotonic() - started
            quality = root.quality()
            wall = float(quality["Wall time"].split()[0]) / (
                1000 if "ms" in quality["Wall time"] else 1
            )
            assert wall - before >= lived - 2 and quality["damaged blocks"] == "0"
            before = wall
    finally:
        program.kill()
        root.finish(program, None)
    assert "has no end" in root.run("opreport", "-l").stderr
    assert root.symbols("split")[0].name == "sixty"


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_foreground_daemon_keeps_its_bounds_and_reports_stay_consistent(root):
    daemon = root.start("oprofiled", "--foreground", "--session-dir=data", "--retain=4s")
    try:
        root.wait_for(lambda: status(root).get("Profiler") == "running")
        assert status(root)["Settings in use"].endswith("--retain=4s")
        root.run("./other", 200)
        program = root.start("./split", 8000)
        names = set()
        while program.poll() is None:
            result = root.run("opreport", "--quality")
            assert re.search(r"in damaged blocks +0 ", result.stdout)
            # Any program on the machine may be sampled, and then be deleted.
            assert "cannot read" not in re.sub(".*no symbols for .*", "", result.stderr)
            names |= {path.name for path in (root / "data/samples/current").rglob("*.ops")}
            time.sleep(0.1)
        root.finish(program)
    finally:
        daemon.terminate()
    root.finish(daemon)
    assert any("-" in name for name in names), "nothing was rolled up"
    assert "no samples match other" in root.error("opreport", "other")
    expect_between(1501, samples_of(root, "split"), 6499)
    assert (root / "other").read_bytes() not in [
        path.read_bytes() for path in (root / "data/images").iterdir()
    ]


@pytest.mark.parametrize("event, news", [("cpu-clock", [b"READY=1"]), ("no-such-event", [])])
def test_service_manager_hears_only_of_a_start_that_succeeded(work, event, news):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(work / "notify"))
        options = f"-f --session-dir=data --pid={os.getpid()} --no-children -e {event}".split()
        daemon = work.start("oprofiled", *options, env={"NOTIFY_SOCKET": "notify"})
        try:
            work.wait_for(lambda: daemon.poll() or select.select([manager], [], [], 0)[0])
            assert (work / "data/samples/current").exists() == bool(news)
        finally:
            daemon.terminate()
        work.finish(daemon, 0 if news else 1)
        assert [ready.recv(100) for ready in select.select([manager], [], [], 0)[0]] == news


@needs_namespaces
def test_samples_follow_the_hosts_name(work):
    work.provide("split", "split.c")
    script = """./split 200; hostname web1
        timeout 60 sh -c "until test -e oprofile_data/*/*/*/*2.ops; do sleep 0.1; done"
        ./split 200"""
    work.run("unshare", "-u", "sh", "-ec", 'hostname early; operf sh -ec "$0"', script)
    first, last = sorted(work.path.glob("oprofile_data/samples/current/*/*.ops"))
    for other, host in (last, "early"), (first, "web1"):
        other.rename(work / "aside")
        assert work.quality()["host"] == host and work.count("stored") > 100
        (work / "aside").rename(other)


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_unit_runs_with_its_own_capabilities(root):
    daemon = root.start(*unit_command(root), "--session-dir=data")
    root.wait_for(lambda: daemon.poll() or status(root).get("Profiler") == "running")
    root.shell(
        "./split 1000; timeout 0.5 dd if=/dev/zero of=/dev/null bs=1M || true; opcontrol -h --force"
    )
    root.finish(daemon)
    expect_near(samples_of(root, "image:split"), 19, abs=3)
    assert root.symbols("lib-image:kallsyms")[0].name != "(no symbols)"


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_rate_is_right_from_the_start(root):
    root.shell("opcontrol -e cpu-clock --start; ./split 500")
    expect_between(501, int(status(root)["Sample rate"].split()[0]), 1000 * os.cpu_count())
