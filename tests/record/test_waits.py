"""The reasons and the causes of waits, against what planted programs measure of themselves."""

import collections
import json
import pathlib
import signal

import pytest

from bounds import expect_between, expect_near
from harness import IS_ROOT, needs_hidden_kernel, needs_namespaces, needs_root

HOSTILE_NAME = 'a\x1b[2J<b>"\n.lock'
HOLDER = """
import threading, time
lock, is_held = threading.Lock(), threading.Event()
def hold():
    with lock:
        is_held.set()
        time.sleep(0.02)
def holder():
    while True:
        hold()
        time.sleep(0.005)
def take():
    with lock:
        is_held.clear()
threading.Thread(target=holder, daemon=True).start()
for _ in range(20):
    is_held.wait()
    take()
"""


def record(work, *arguments, prefix=()):
    work.provide("causes", "causes.c")
    return json.loads(work.out(*prefix, "operf", "--wall", "./causes", *arguments))


def names(entry):
    return [function["name"] for function in entry["place"]]


def wait_in(work, function, *selection):
    """The longest blocked row of --waits whose place has @function."""
    rows = work.json("opreport", "--waits", *selection)["rows"]
    found = [row for row in rows if function in names(row) and row["reason"] != "cpu"]
    assert found, rows
    return found[0]


def times_of_threads(work):
    """The wall time of each thread, and that of the recording."""
    report = work.json("opreport", "--by=thread")
    times = collections.Counter()
    for row in report["rows"]:
        times[row.get("number", 0)] += row["counts"][0]["weight"]
    del times[0], times[2**32 - 1]
    return times, report["events"][0]["counters"]["wall_ns"]


@pytest.fixture(scope="module")
def sees_wake_ups(new_workspace):
    if not IS_ROOT:
        pytest.skip("needs root")
    probe = new_workspace()
    probe.run("operf", "--wall", "sleep", "0.2")
    if probe.json("opreport", "--waits")["rows"][0]["wakers"][0]["waker"] == "unknown":
        needs = pathlib.Path("/sys/kernel/btf/vmlinux"), probe.installed / "bin/operf"
        assert not (needs[0].exists() and b"opsight_waking" in needs[1].read_bytes() and suits())
        pytest.skip("needs BPF")


def suits():
    """Whether the kernel is surely one that the programs are loaded on."""
    release = pathlib.Path("/proc/sys/kernel/osrelease").read_text().split("-")[0].split(".")
    return (int(release[0]), int(release[1])) >= (6, 5)


@pytest.mark.alone
def test_a_lock_is_named_by_its_symbol(anyone):
    record(anyone, "lock")
    wait = wait_in(anyone, "take")
    assert (wait["reason"], wait["call"]) == ("lock", "futex")
    assert [each["name"] for each in wait["objects"]] == ["table_lock"]
    assert wait["mean_ns"] <= wait["longest_ns"] <= wait["ns"]
    assert wait_in(anyone, "hold_long")["reason"] in ("timer", "lock")
    text = anyone.out("opreport", "--waits")
    assert "table_lock at 0x" in text
    assert all(len(line) <= 80 for line in text.splitlines() if " < " in line.strip())


@pytest.mark.alone
@pytest.mark.statistical
def test_the_holder_of_a_lock_causes_the_wait(work, sees_wake_ups):
    held = record(work, "lock")
    wait = wait_in(work, "take")
    total = 1000 * sum(held.values())
    shares = {name: 1000 * time / total for name, time in held.items()}
    caused = work.inclusive("caused-wait-time")
    expect_near({name: caused[name] / total for name in held}, shares, abs=0.03)
    assert {(each["waker"], each["name"]) for each in wait["wakers"]} == {("thread", "holder")}
    assert "hold_long" in names(wait["wakers"][0])
    assert "futex" in wait["kernel_functions"][0]["name"]
    expect_near(wait["count"], 40, abs=2)


@pytest.mark.alone
@pytest.mark.statistical
def test_waiting_for_a_cpu_after_a_wake_up_is_preempted_time(anyone):
    timed = record(anyone, "starve")
    rows = anyone.json("opreport", "--by=thread", "--measure=preempted-time")["rows"]
    first = min(rows, key=lambda row: row.get("number", 0))
    # The thread also waits for a CPU before and after the loop that it has timed.
    expect_between(0.97e3 * timed["queued"], first["counts"][0]["weight"])
    blocked = anyone.figures("blocked-time", f"tid:{first['number']}")
    asleep = 200e6 + 1000 * (timed["elapsed"] - timed["queued"])
    expect_near(sum(blocked.values()), asleep, abs=0.03e3 * timed["elapsed"])


def test_a_timer_is_not_the_doing_of_the_thread_that_it_interrupts(work, sees_wake_ups):
    record(work, "starve")
    assert {each["waker"] for each in wait_in(work, "doze")["wakers"]} == {"timer"}


@pytest.mark.alone
@pytest.mark.statistical
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_slow_writer_in_another_process_causes_the_wait(work, sees_wake_ups, kind):
    timed = record(work, kind)
    wait = wait_in(work, "consume")
    assert (wait["reason"], wait["call"]) == (kind, "read")
    expect_near(wait["ns"], 1000 * timed["blocked"], rel=0.03)
    expect_near(work.inclusive("caused-wait-time")["produce"], 1000 * timed["blocked"], rel=0.03)
    assert "produce" in names(wait["wakers"][0])


@pytest.mark.alone
def test_a_socket_has_its_kind_and_port(anyone):
    port = record(anyone, "socket")["port"]
    name = wait_in(anyone, "consume")["objects"][0]["name"]
    assert name in (f"TCP port {port}", f"TCP to port {port}")


@pytest.mark.alone
def test_the_path_of_a_file_stays_text(anyone):
    record(anyone, "flock", HOSTILE_NAME)
    wait = wait_in(anyone, "flock")
    escaped = f'{anyone.path}/a\\x1b[2J<b>"\\x0a.lock'
    assert (wait["reason"], wait["objects"][0]["name"]) == ("lock", escaped)
    assert escaped in anyone.out("opreport", "--waits")


@needs_hidden_kernel
@pytest.mark.alone
@pytest.mark.statistical
def test_short_waits_never_go_to_the_place_of_long_ones(user):
    timed = {name: 1000 * time for name, time in record(user, "mix").items()}
    wall, error = user.inclusive("wall-time"), 0.03 * sum(timed.values())
    unplaced = wall["[not sampled]"] + wall["[unseen wait]"]
    for name, time in timed.items():
        expect_between(time - unplaced - error, wall[name], time + error, context=str(wall))


@needs_hidden_kernel
@pytest.mark.loses_samples
def test_threads_whose_exits_are_lost_gain_no_time(user):
    user.provide("causes", "causes.c")
    said = user.run("operf", "--wall", "--ring-size=64K", "./causes", "flood").stderr
    assert "records of processes and mappings were lost" in said
    times, elapsed = times_of_threads(user)
    assert max(times.values()) <= 1.02 * elapsed
    # All threads share one CPU, and leave it idle for most of half a second.
    assert sum(user.figures("cpu-time").values()) < elapsed
    assert sum(user.figures("critical-time").values()) == elapsed


@pytest.mark.alone
def test_a_waker_in_python_has_its_own_function(work, sees_wake_ups):
    work.write("app.py", HOLDER)
    work.run("operf", "--wall", "/usr/bin/python3", "app.py")
    first = wait_in(work, "take")["wakers"][0]
    assert "hold" in names(first), first


@needs_hidden_kernel
def test_an_ordinary_user_is_told_what_root_would_add(user):
    record(user, "pipe")
    for view in "--waits", "--measure=caused-wait-time":
        assert "only root sees wake-ups" in user.run("opreport", view).stderr


@needs_root
@pytest.mark.alone
def test_without_bpf_the_switch_gives_the_kernel_and_proc_the_reason(work):
    record(work, "flock", "file", prefix=["setpriv", "--bounding-set=-bpf,-sys_admin"])
    wait = wait_in(work, "flock")
    assert wait["objects"][0]["name"] == str(work / "file") and wait["kernel_functions"]
    assert "CAP_BPF" in work.run("opreport", "--waits").stderr


def test_a_waker_that_is_not_recorded_is_only_named(work, sees_wake_ups):
    work.provide("causes", "causes.c")
    work.shell("mkfifo fifo; ./causes pipe >fifo & operf --wall cat fifo")
    rows = work.json("opreport", "--waits")["rows"]
    wakers = [each for row in rows if row["reason"] == "pipe" for each in row["wakers"]]
    assert {(each["waker"], each["name"], len(each["place"])) for each in wakers} <= {
        ("outside", "causes", 0)
    }
    assert set(work.figures("caused-wait-time")) <= {"[not recorded]", "[none]"}


@needs_namespaces
def test_wake_ups_are_seen_in_a_pid_namespace(work, sees_wake_ups):
    record(work, "pipe", prefix=["unshare", "-pf", "--mount-proc"])
    assert "produce" in names(wait_in(work, "consume")["wakers"][0])


@pytest.mark.alone
@pytest.mark.parametrize("is_cgroup", [True, False], ids=["cgroup", "system"])
def test_a_cgroup_and_the_system_have_waits(work, sees_wake_ups, cgroup, is_cgroup):
    work.provide("causes", "causes.c")
    target = f"--cgroup={cgroup}" if is_cgroup else "--system-wide"
    # Until it has read all running processes, the recorder is behind and may take no stacks.
    started = "until find oprofile_data -name '*.ops' -size +0 | grep -q .; do sleep 0.1; done"
    script = f"{started}; sleep 0.5; echo $$ >{cgroup}/cgroup.procs; exec ./causes lock"
    work.run("operf", "--wall", target, "sh", "-c", script)
    wait = wait_in(work, "take", "image:causes")
    assert wait["objects"][0]["name"] == "table_lock"
    assert "hold_long" in names(wait["wakers"][0])
    times, elapsed = times_of_threads(work)
    assert max(times.values()) <= 1.02 * elapsed
    assert (len(times) == 2) == is_cgroup


@pytest.mark.alone
def test_a_contended_row_of_postgresql(work, user, sees_wake_ups):
    found = sorted(pathlib.Path("/usr/lib/postgresql").glob("*/bin/pgbench"))
    if not found:
        pytest.skip("needs PostgreSQL")
    tools = found[-1].parent
    user.run(tools / "initdb", "--no-sync", "--auth=trust", "--locale=C", "data")
    user.write("update.sql", "update one set n = n + 1;\n")
    # Its only socket is in the workspace. Commits wait for the disk.
    server = user.start(tools / "postgres", "-D", "data", "-h", "", "-k", user.path)
    client = ["-h", user.path, "postgres"]
    try:
        user.wait_for(
            lambda: not user.run(tools / "pg_isready", *client[:2], status=None).returncode
        )
        user.run(tools / "psql", "-c", "create table one as select 0 n", *client)
        load = user.start(tools / "pgbench", "-n", "-f", "update.sql", "-c", 4, "-T", 600, *client)
        try:
            work.run("operf", "--wall", f"--pid={server.pid}", "--duration=1s")
        finally:
            load.kill()
            load.communicate()
    finally:
        server.send_signal(signal.SIGQUIT)
        server.communicate()
    wakers = wait_in(work, "ProcSleep")["wakers"]
    assert (wakers[0]["waker"], wakers[0]["name"]) == ("thread", "postgres")
    assert any("ProcLockWakeup" in names(each) for each in wakers), wakers
    if work.out("stat", "-f", "-c", "%T", user.path) != "tmpfs\n":
        assert "/pg_wal/" in wait_in(work, "fdatasync")["objects"][0]["name"]
