"""Root's recorder parses without privileges, and outlives the part that does."""

import errno
import os
import pathlib
import re
import select
import shutil
import signal
import subprocess

import pytest

from bounds import expect_between, expect_near
from harness import NOBODY, SPLIT, assert_shares, needs_namespaces, needs_root, parser_of

pytestmark = needs_root
IPC_LOCK = 1 << 14
PARSER = "$(pgrep -x -P $PPID op-parser)"
# Kills the parser, and waits until the next has begun its file.
KILL = f"""kill -KILL {PARSER}
    until test -e oprofile_data/samples/current/*/00000002.ops; do sleep 0.05; done"""
FLUSHED = "until opreport --quality >/dev/null 2>&1; do sleep 0.05; done"


def frail(work, **variables):
    work.provide("frail.so", "frail.c", "-shared", "-fPIC")
    preload = {"LD_PRELOAD": str(work / "frail.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return {**preload, **{f"FRAIL_{name}": value for name, value in variables.items()}}


def assert_confined(pid):
    threads = [path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/status")]
    assert len(threads) > 1
    is_limited = not re.search(
        r"locked memory +unlimited", pathlib.Path(f"/proc/{pid}/limits").read_text()
    )
    for status in threads:
        kept = IPC_LOCK if is_limited and "Name:\top-rings\n" in status else 0
        held = {name: int(bits, 16) for name, bits in re.findall(r"^Cap(\w+):\s(.*)", status, re.M)}
        assert held == {"Inh": 0, "Prm": kept, "Eff": kept, "Bnd": 0, "Amb": 0}
        assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status


def account(work, *arguments):
    return work.json("opreport", "--quality", *arguments)["events"][0]


def health(work):
    return work.json("opcontrol", "--status")


@pytest.fixture
def daemon(work):
    """Starts a daemon that records a shell, which runs the program @name on and on."""
    started = []

    def start(name, *options, env=None):
        work.provide(name, "split.c")
        loop = f"while :; do ./{name} 200; done"
        started.append(work.start("sh", "-c", loop, start_new_session=True))
        work.run("opcontrol", "--session-dir=data", "-e", "cpu-clock", f"--pid={started[0].pid}")
        work.run("opcontrol", *options, "--start", env=env)

    yield start
    work.run("opcontrol", "--shutdown", "--force", status=None)
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    assert "Sanitizer" not in (work / "data/oprofiled.log").read_text()


@pytest.mark.parametrize(
    "options",
    [["-g"], ["--wall"], ["--heap"], ["--trace"], ["--system-wide"], [f"--user={NOBODY}"]],
    ids=" ".join,
)
def test_parser_of_operf_has_nothing(work, user, options):
    command = "operf", *options, "sh", "-c", "echo ready; read go"
    recorder = work.start(*command, cwd=user.path, stdin=subprocess.PIPE)
    try:
        assert recorder.stdout.readline() == "ready\n"
        parser = parser_of(recorder.pid)
        assert_confined(parser)
        assert "Permission denied" in user.error("cat", f"/proc/{parser}/environ")
    finally:
        work.finish(recorder, text="\n")
    assert not os.path.exists(f"/proc/{parser}")


def test_ordinary_user_has_no_parser(user):
    assert user.out("operf", "sh", "-c", f"echo {PARSER}") == "\n"


@pytest.mark.parametrize("options", [["-g", "--vmlinux=split"], ["--trace"]], ids=" ".join)
def test_no_file_is_parsed_with_a_capability(work, options):
    """That goes for oparchive too, which keeps the sources."""
    work.compile("split", work.source("split.c"), "-finstrument-functions")
    said = work.run("operf", *options, "./split", 100, env=frail(work, TELL="1")).stderr
    parsed = re.findall("^parsed with (.*): (.*)", said, re.M)
    assert {rights for rights, _ in parsed} == {"0" * 16 + " 2"}
    assert str(work / "split") in {path for _, path in parsed}
    assert [*work.path.glob("oprofile_data/images/*.source-*")]


def test_parser_can_only_read(work):
    work.write("precious", "mine")
    before = (work / "precious").stat()
    said = work.run("operf", "--keep-images=none", "true", env=frail(work, TRY="precious")).stderr
    tried = {name: int(number) for name, number in re.findall(r"^tried (\w+): (\d+)", said, re.M)}
    assert tried.pop("read") == 0 and "exec" in tried
    assert tried == dict.fromkeys(tried, errno.EPERM)
    assert (work / "precious").stat().st_ctime_ns == before.st_ctime_ns
    assert not os.path.lexists(work / "made")


def test_report_is_that_of_a_recorder_in_one_piece(work, user):
    """Page faults are exact. The folder is closed to the parser, as a home may be."""
    user.compile("situations", user.source("situations.c"))
    user.path.chmod(0o700)
    command = (
        "operf",
        "-g",
        "--stack-size=2K",
        "-e",
        "page-faults:10:0:0:1",
        "./situations",
        "faults",
    )
    reports = []
    for who in user, work:
        who.run(*command, cwd=user.path)
        (user / "situations.c").rename(user / "aside")
        stacks = [
            line.rpartition(" ") for line in user.out("opexport", "-f", "folded").splitlines()
        ]
        touching = {stack: int(count) for stack, _, count in stacks if "touch_pages" in stack}
        reports.append((touching, "touch_pages(5000)" in user.out("opannotate", "--source")))
        (user / "aside").rename(user / "situations.c")
        shutil.rmtree(user / "oprofile_data")
    assert reports[1] == (pytest.approx(reports[0][0], abs=2), True)
    assert sum(reports[1][0].values()) == pytest.approx(500, abs=2)


def test_command_that_became_another_user_is_not_taken_to_have_ended(work):
    other = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
    recorder = work.start("operf", "--duration=1s", *other, "cat", stdin=subprocess.PIPE)
    try:
        assert any("session in" in line for line in recorder.stderr)
    finally:
        work.finish(recorder, text="")
    assert account(work)["counters"]["left_running"] == 0


@needs_namespaces
@pytest.mark.parametrize("hiding", ["hidepid=invisible,gid=12345", "hidepid=ptraceable"])
@pytest.mark.parametrize("target", ["--pid=$!", "--system-wide"])
def test_processes_that_proc_hides_from_the_parser(work, hiding, target):
    """The program is the child of the target, and was running before the recording."""
    work.provide("split", "split.c")
    script = f"""mount -t proc -o {hiding} proc /proc
        sh -c './split 600000; true' &
        until pgrep -x split; do sleep 0.05; done
        operf -e cpu-clock {target} sleep 1"""
    work.run("unshare", "--mount", "--pid", "--fork", "sh", "-ec", script)
    assert "sixty" in work.samples("image:split")


def test_large_rings_are_given_back_to_their_user(work):
    """The kernel keeps a user's account of locked memory for as long as that user has a process."""
    uid = 60000 + os.getpid() % 5000
    os.chown(work.path, uid, uid)
    become = (
        "prlimit",
        "--memlock=0",
        "setpriv",
        f"--reuid={uid}",
        f"--regid={uid}",
        "--clear-groups",
    )
    rights = "--inh-caps=+ipc_lock,+sys_admin", "--ambient-caps=+ipc_lock,+sys_admin"
    script = """operf -e cpu-clock --ring-size=8M true
        setpriv --inh-caps=-ipc_lock --ambient-caps=-ipc_lock operf -e cpu-clock true"""
    work.run(*become, *rights, "sh", "-ec", script)
    assert (work / "oprofile_data/samples/previous").is_dir()


@pytest.mark.statistical
def test_killed_parser_costs_a_counted_gap(work):
    """The parser is stopped while "lost" runs, so it has stored none of that."""
    for name in "lost", "after":
        work.provide(name, "split.c", f"-DFIRST={name}")
    script = f"{FLUSHED}; kill -STOP {PARSER}; ./lost 400; {KILL}; ./after 400; exit 3"
    said = work.run("operf", "-e", "cpu-clock", "sh", "-c", script, status=3).stderr
    assert "the parser died of signal 9" in said and "went unrecorded" in said
    event, quality = account(work), work.quality()
    assert event["counters"]["parser_restarts"] == 1 and quality["Parser restarts"] == "1"
    assert event["counters"]["outage_ns"] >= 400e6 and "in outages" in quality
    expect_between(370e6, event["coverage"]["outage"], 600e6)
    expect_between(0, event["coverage"]["unexplained"], 60e6)
    assert "lost" not in work.samples() and "went unrecorded" in work.run("opreport").stderr
    assert_shares(work.symbols("image:after"), {"after": 60, "thirty": 30})
    expect_near(sum(work.samples("image:after").values()), 400, abs=30)
    gate = "opdiff", "--fail-above=5", "{", "session:current", "}", "{", "session:current", "}"
    assert "recorded only in part" in work.error(*gate, status=2)


@pytest.mark.statistical
def test_outage_is_not_set_off_against_a_process_that_left_the_target(work):
    """The orphan is counted, but is in none of the kernel's totals for the target."""
    work.provide("split", "split.c")
    script = """read parser; (./split 500 &) | cat; sleep 7
        kill -STOP $parser; ./split 400; kill -KILL $parser
        until test -e oprofile_data/samples/current/*/00000002.ops; do sleep 0.05; done"""
    target = work.start("sh", "-c", script, stdin=subprocess.PIPE)
    recorder = work.start("operf", "-e", "cpu-clock", f"--pid={target.pid}")
    try:
        assert any("recording" in line for line in recorder.stderr)
        work.finish(target, text=f"{parser_of(recorder.pid)}\n")
        work.finish(recorder)
    finally:
        target.kill()
        recorder.kill()
    expect_between(370e6, account(work)["coverage"]["outage"], 600e6)


def test_wall_time_goes_on_after_a_kill(work):
    work.provide("split", "split.c")
    work.run("operf", "--wall", "sh", "-c", f"{FLUSHED}; {KILL}; ./split 200; sleep 0.3")
    assert account(work)["counters"]["parser_restarts"] == 1
    assert work.figures("wall-time")["sixty"] and work.figures("wait-time", "image:sleep")


def test_heap_profile_ends_with_its_parser_and_the_program_goes_on(work):
    work.provide("heap", "heap.cc", compiler="g++")
    script = f"{FLUSHED}; kill -KILL {PARSER}; ./heap churn 300000; sleep 0.2; echo done"
    result = work.run("operf", "--heap=1", "sh", "-c", script, status=1)
    assert result.stdout == "done\n" and "only the start of the run" in result.stderr
    counters = account(work)["counters"]
    assert counters["parser_restarts"] == 1 and counters["outage_ns"] >= 200e6


@pytest.mark.statistical
def test_file_that_crashes_the_parser_is_left_unread(work):
    work.provide("poison", "split.c", "-DFIRST=poison")
    work.provide("split", "split.c")
    script = """./poison 60000 &
        until test $(grep -c "parser died" said) = 2 && env -u LD_PRELOAD opreport image:poison; do sleep 0.1; done
        ./split 500; kill $!"""
    work.write("run", script)
    work.shell("operf -e cpu-clock sh run 2>said", env=frail(work, CRASH="poison"))
    assert account(work)["counters"]["parser_restarts"] == 2
    assert_shares(work.symbols("image:split"), SPLIT)
    (work / "poison").unlink()
    unread = work.run("opreport", "-l", "image:poison")
    assert "failed on it twice" in unread.stderr and "(no symbols)" in unread.stdout


def test_daemon_restarts_its_parser_and_tells(work, daemon):
    daemon("split", "--metrics-file=m.prom")
    first = health(work)
    assert first["parser_pid"] == parser_of(first["pid"]) and first["parser_restarts"] == 0
    assert_confined(first["parser_pid"])
    work.run("opcontrol", "--event=page-faults")
    os.kill(first["parser_pid"], signal.SIGKILL)
    second = work.wait_for(lambda: (now := health(work))["samples"] and now)
    assert_confined(second["parser_pid"])
    for key in "pid", "state", "started_ns", "events":
        assert second[key] == first[key]
    assert second["parser_restarts"] == 1 and second["cpu_ns"] > first["cpu_ns"]
    assert re.search(
        r"Parser restarts: 1, with .*s not recorded", work.out("opcontrol", "--status")
    )
    work.wait_for(lambda: "parser_restarts_total 1" in (work / "m.prom").read_text())
    work.run("opcontrol", "--stop")
    counters = account(work)["counters"]
    assert (counters["parser_restarts"], counters["outage_ns"]) == (1, second["outage_ns"])
    assert counters["outage_ns"] and "signal 9" in (work / "data/oprofiled.log").read_text()
    ids = {
        re.search(rb"[0-9a-f-]{36}", path.read_bytes())[0]
        for path in work.path.glob("data/samples/current/*/*.ops")
    }
    assert len(ids) == 2

    os.kill(second["parser_pid"], signal.SIGKILL)
    assert health(work)["state"] == "stopped"


def test_daemon_that_crashes_on_every_file_still_records(work, daemon):
    daemon("split", env=frail(work, CRASH="/"))
    assert (
        work.wait_for(lambda: health(work)["samples"] > 100 and health(work))["parser_restarts"]
        == 6
    )
    assert "reads no files" in work.run("opcontrol", "--status").stderr
    work.run("opcontrol", "--dump")
    assert account(work)["counters"]["parser_restarts"] == 6 and work.samples("image:split")


def test_daemon_in_a_folder_that_its_parser_cannot_enter(work, user):
    user.compile("split", user.source("split.c"))
    user.path.chmod(0o700)
    script = """trap 'opcontrol --shutdown --force' EXIT
        opcontrol --session-dir=data -e cpu-clock --retain=4s --pid=$$ --start
        until ls data/samples/current/*/*-*.ops >/dev/null 2>&1; do ./split 100; done
        opcontrol --save=one --force"""
    work.run(
        "timeout", 60, "sh", "-ec", script, cwd=user.path, env={"OPSIGHT_HOME": str(user.path)}
    )
    assert "sixty" in work.samples(f"--session-dir={user / 'data'}", "session:one")
    assert [*user.path.glob("data/images/*.source-*")]


def test_parser_ends_with_a_killed_daemon(work, daemon):
    daemon("split")
    running = health(work)
    parser = os.pidfd_open(running["parser_pid"])
    os.kill(running["pid"], signal.SIGKILL)
    assert select.select([parser], [], [], 20)[0]
    os.close(parser)
    assert health(work)["state"] == "dead"
