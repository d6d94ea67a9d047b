"""The Debian package on a stock Debian under systemd: the units, privileges and CPU hotplug.

All tests share one guest, and each leaves it as it found it. The last one removes the package.
"""

import contextlib
import json
import re

import pytest

import debian
import instant
from always_on import expect_whole_stacks, running_servers
from bounds import expect_between
from debian import UID, USER, DebianWorkspace, wait_for
from harness import TOP

UNITS = "oprofiled", "opexport-push"
SYSTEM = "--session-dir=/var/lib/oprofile"
PARANOIA = "kernel.perf_event_paranoid"
YAMA = "kernel.yama.ptrace_scope"
CPU = "/sys/devices/system/cpu/cpu1/online"
PUSH_SETTINGS = f"""OPSIGHT_PUSH_URL=http://127.0.0.1:{debian.PORT}
OPSIGHT_PUSH_OPTIONS=--interval=10s
"""
# Emulation makes each sample costly.
SLOWLY = "-F", 100
IN_KERNEL = "dd if=/dev/zero of=/dev/null bs=1M count=300 status=none"


@pytest.fixture(scope="module")
def guest(scratch):
    with debian.booted(debian.build_package()) as guest:
        guest.run("dpkg", "--install", "/root/opsight.deb")
        work = DebianWorkspace(guest, scratch)
        work.compile("split", "split.c")
        work.run("cp", "split", "/usr/local/bin")
        yield guest


@pytest.fixture
def root(guest, scratch):
    return DebianWorkspace(guest, scratch)


@pytest.fixture
def ann(guest, scratch):
    """The workspace of an ordinary user who may use sudo."""
    return DebianWorkspace(guest, scratch, UID)


@pytest.fixture
def sysctl(guest):
    """Sets a value for one test. What the test's own commands change is put back too."""
    names = PARANOIA, YAMA, "kernel.kptr_restrict", "kernel.perf_event_mlock_kb"
    before = guest.out("sysctl", *names, "kernel.perf_event_max_sample_rate")
    yield guest.sysctl
    guest.run("sysctl", "-p", "-", input=before)


def state(guest, unit):
    out = guest.out("systemctl", "show", "-p", "ActiveState,UnitFileState,NRestarts", unit)
    return dict(line.split("=") for line in out.splitlines())


def assert_running(guest):
    for unit in UNITS:
        wanted = {"ActiveState": "active", "UnitFileState": "enabled", "NRestarts": "0"}
        assert state(guest, unit) == wanted, guest.out("journalctl", "-b", "-u", unit)


@contextlib.contextmanager
def started(guest):
    guest.run("systemctl", "start", "oprofiled")
    try:
        yield
    finally:
        guest.shell("systemctl stop oprofiled; opcontrol --reset --force")


@pytest.fixture(scope="class")
def fleet(guest):
    """Both units, enabled as the manual says, and a receiver."""
    debian.start_receiver(guest)
    guest.shell("umask 77; mkdir -p /etc/opsight; cat >/etc/opsight/push.env", input=PUSH_SETTINGS)
    guest.run("systemctl", "enable", "--now", *UNITS)
    yield
    guest.run("systemctl", "disable", "--now", "receiver", *UNITS)
    guest.run("opcontrol", "--reset", "--force")


def received(guest, program):
    lines = [json.loads(line) for line in guest.out("cat", "/var/log/received").splitlines()]
    assert [line for line in lines if "fault" in line] == []
    return [line for line in lines if line.get("application") == f"/home/{USER}/{program}"]


def run_and_find(root, program):
    """Runs split as the user, from her closed home, and returns what the receiver got of it."""
    guest, path = root.guest, f"/home/{USER}/{program}"
    guest.shell(f"cp /usr/local/bin/split {path}; {path} 3000", uid=UID)
    root.run("opcontrol", "--dump")
    stored = root.samples(SYSTEM, f"image:{path}")
    assert max(stored, key=stored.get) == "sixty"
    wait_for(
        lambda: sum(line["count"] for line in received(guest, program)) >= sum(stored.values())
    )
    profiles = received(guest, program)
    assert sum(line["count"] for line in profiles) == sum(stored.values())
    assert {line["__name__"] for line in profiles} == {"process_cpu"}
    # The guest's commands run in the unit of the agent.
    assert {line["service_name"] for line in profiles} == {"agent"}
    assert {"main", "sixty"} <= {name for line in profiles for name in line["names"]}
    return profiles


def test_installing_starts_nothing(guest):
    assert guest.out("sysctl", "-n", PARANOIA) == "3\n"
    for unit in UNITS:
        found = state(guest, unit)
        assert (found["ActiveState"], found["UnitFileState"]) == ("inactive", "disabled")


@pytest.mark.usefixtures("fleet")
class TestUnits:
    def test_they_record_and_push(self, root, ann):
        assert {line["host"] for line in run_and_find(root, "first")} == {"debian"}
        assert_running(root.guest)
        assert root.symbols(SYSTEM, "lib-image:kallsyms")[0].name != "(no symbols)"
        assert "use sudo" in ann.error("opreport")
        assert "first" in ann.out("sudo", "opreport")

    def test_anyone_can_read_their_health(self, guest):
        def metrics():
            lines = guest.out("cat", "/run/opsight/oprofiled.prom", uid=UID).splitlines()
            return dict(line.split() for line in lines if not line.startswith("#"))

        wait_for(lambda: guest.out("ls", "/run/opsight"))
        wait_for(lambda: metrics().get("opsight_push_running") == "1")
        assert metrics()['opsight_daemon_state{state="recording"}'] == "1"
        assert int(metrics()["opsight_store_size_bytes"]) > 0
        guest.run("systemctl", "stop", "oprofiled")
        assert metrics()['opsight_daemon_state{state="down"}'] == "1"
        guest.run("systemctl", "start", "oprofiled")

    def test_they_come_back_after_a_reboot_and_follow_a_late_name(self, guest, scratch):
        before = run_and_find(DebianWorkspace(guest, scratch), "before")
        guest.reboot("systemctl reboot")
        debian.finish_booting(guest)
        assert_running(guest)
        root = DebianWorkspace(guest, scratch)
        guest.run("hostname", "web1")
        wait_for(lambda: guest.out("grep", "-lr", "web1", "/var/lib/oprofile/samples", status=None))
        assert {line["host"] for line in run_and_find(root, "after")} == {"web1"}
        guest.run("hostname", "debian")
        assert "sixty" in root.samples(SYSTEM, "image:before")
        assert received(guest, "before") == before


@pytest.mark.statistical
def test_the_unit_gets_whole_stacks_of_servers(root, ann):
    with running_servers(ann, (8443, 6379, 5432)) as load, started(root.guest):
        expect_whole_stacks(root, load, seconds=40, samples=500)


@pytest.mark.parametrize(
    "fault, remedy",
    [
        ("CapabilityBoundingSet=~CAP_SYS_ADMIN", "CapabilityBoundingSet=CAP_SYS_ADMIN"),
        ("SystemCallFilter=~perf_event_open", "SystemCallFilter=perf_event_open"),
    ],
)
def test_start_fails_if_no_event_opens(guest, fault, remedy):
    folder = "/run/systemd/system/oprofiled.service.d"

    def start(*lines):
        guest.write(f"{folder}/test.conf", "\n".join(["[Service]", *lines]))
        guest.shell(f"chmod 644 {folder}/*; systemctl daemon-reload")
        status = guest.run("systemctl", "start", "oprofiled", status=None).returncode
        guest.shell("systemctl stop oprofiled; systemctl reset-failed")
        return status

    try:
        assert start(fault) != 0
        said = wait_for(lambda: guest.out("journalctl", "-qo", "cat", "-g", remedy, status=None))
        assert "oprofiled: cannot watch the whole system" in said and "sudo" not in said
        assert start(fault, remedy) == 0
    finally:
        guest.shell(f"rm -r {folder}; systemctl daemon-reload; opcontrol --reset --force")


def advised_sysctl(message):
    return re.search(r'"(sudo sysctl [^"]*)"', message)[1]


@pytest.mark.parametrize(
    "command, level",
    [
        ("operf true", 2),
        ("ocount -e page-faults true", 2),
        ("operf -e context-switches true", 1),
        ("operf --per-cpu true", 0),
        ("operf -s true", 0),
        ("ocount -s -i 10:1", 0),
    ],
)
def test_each_level_refuses_or_allows_and_the_advice_lifts_it(ann, sysctl, command, level):
    for paranoia in 3, 2, 1:
        sysctl(PARANOIA, paranoia)
        if paranoia > level:
            message = ann.error(*command.split())
            assert f"{PARANOIA} is {paranoia};" in message
            assert ann.out("sh", "-c", advised_sysctl(message)) == f"{PARANOIA} = {level}\n"
        ann.run(*command.split())


@pytest.mark.parametrize(
    "options, name", [("-F 100", "sixty"), ("-s -F 100", "sixty"), ("--heap=1", "dash")]
)
def test_advised_sudo_gives_the_user_a_report(ann, options, name):
    message = ann.error("operf", *options.split(), "sh", "-c", "id -un; split 300")
    assert ann.out("sh", "-c", message.partition("or use sudo: ")[2]) == f"{USER}\n"
    assert name in ann.out("opreport", "-l")
    ann.run("rm", "-r", "oprofile_data")


def test_plain_sudo_gives_the_user_a_report(ann):
    assert ann.out("sudo", "operf", *SLOWLY, "sh", "-c", "id -un; split 300") == "root\n"
    assert "sixty" in ann.samples()
    ann.run("rm", "-rf", "oprofile_data")


def test_first_command_of_the_readme(ann):
    """The installed commands stand in for a build, which would take an hour here."""
    ann.write("dev", (TOP / "dev").read_text())
    ann.write("tools/dpkg-query", "#!/bin/sh\necho installed\n")
    ann.write("tools/mine", '#!/bin/sh\necho "I am $(id -un), $NOTE"; split 500\n')
    ann.shell(
        """mkdir -p build/release; touch Makefile.in build/release/Makefile
        ln -s /bin/true configure; ln -s /bin/true tools/make
        ln -s /usr/bin/op* /usr/bin/ocount build/release"""
    )
    result = ann.shell('NOTE=kept PATH="$PWD/tools:$PATH" ./dev profile mine')
    assert f"I am {USER}, kept\n" in result.stdout and " sixty\n" in result.stdout
    assert "through sudo" in result.stderr
    assert ann.out("find", "oprofile_data", "!", "-user", USER) == ""
    assert ann.out("sysctl", "-n", PARANOIA) == "3\n"


@pytest.mark.statistical
@pytest.mark.parametrize("recorder", ["operf", "unit"])
def test_bpf_reads_pythons_frames(root, recorder):
    root.write("app.py", instant.PROGRAM)
    root.write("go", "")
    if recorder == "operf":
        root.run("operf", "-g", *SLOWLY, "python3", "app.py", 10)
        instant.expect_instant_frames(root)
        return
    with started(root.guest):
        root.run("python3", "app.py", 40)
        root.run("opcontrol", "--dump")
        instant.expect_instant_frames(root, SYSTEM)


def test_units_parser_is_confined_and_restarted(root):
    def health():
        return root.json("opcontrol", "--status")

    with started(root.guest):
        first = health()
        status = root.out("cat", f"/proc/{first['parser_pid']}/status")
        assert re.findall(r"^Cap\w+:\s(.*)", status, re.M) == ["0" * 16] * 5
        assert "NoNewPrivs:\t1" in status
        main = root.out("cat", f"/proc/{first['pid']}/status")
        filters = [int(re.search(r"Seccomp_filters:\s(\d+)", text)[1]) for text in (main, status)]
        assert filters[1] == filters[0] + 1
        root.run("kill", "-KILL", first["parser_pid"])
        second = health()
        assert (second["pid"], second["parser_restarts"]) == (first["pid"], 1)
        root.shell("split 3000; opcontrol --dump")
        assert "sixty" in root.samples(SYSTEM, "image:split")
        counters = root.json("opreport", "--quality", SYSTEM)["events"][0]["counters"]
        assert counters["outage_ns"] == second["outage_ns"] > 0


def test_loader_finds_oprofiles_agents(ann):
    script = "import ctypes; print(ctypes.CDLL('libjvmti_oprofile.so').op_major_version())"
    assert ann.out("python3", "-c", script) == "1\n"


def test_advice_on_the_hidden_kernel(ann, sysctl):
    sysctl(PARANOIA, 2)
    said = ann.shell(f"operf -F 100 {IN_KERNEL}").stderr
    ann.shell(advised_sysctl(re.search("only user code.*", said)[0]))
    assert "only user code" not in ann.shell(f"operf -F 100 {IN_KERNEL}").stderr
    assert ann.symbols("lib-image:kallsyms")[0].name != "(no symbols)"


@pytest.mark.parametrize("who, level", [("ann", 1), ("ann", 2), ("root", 2)])
def test_advice_on_kptr_restrict(request, sysctl, who, level):
    work = request.getfixturevalue(who)
    sysctl(PARANOIA, 1)
    sysctl("kernel.kptr_restrict", level)
    said = work.shell(f"operf -F 100 {IN_KERNEL}; opreport -l").stderr
    assert f"kernel.kptr_restrict is {level}" in said and ("sudo" in said) == (who == "ann")
    work.shell(re.search('"((sudo )?sysctl [^"]*)"', said)[1])
    work.shell(f"operf -F 100 {IN_KERNEL}")
    assert work.symbols("lib-image:kallsyms")[0].name != "(no symbols)"


def longest_wait(work):
    return work.figures("blocked-time").most_common(1)[0][0]


@pytest.mark.parametrize(
    "scope, script",
    [
        (1, "sleep 1000 & trap 'kill $!' EXIT; sleep 1; operf --wall --pid=$! --duration=1s"),
        (2, "operf --wall sleep 1"),
    ],
)
def test_advice_on_yama(ann, sysctl, scope, script):
    sysctl(PARANOIA, 2)
    sysctl(YAMA, scope)
    said = re.search("waits may have no stacks.*", ann.shell(script).stderr)[0]
    assert f"{YAMA} is {scope};" in said and longest_wait(ann) == "[unseen wait]"
    assert ann.out("sh", "-c", advised_sysctl(said)) == f"{YAMA} = {scope - 1}\n"
    assert YAMA not in ann.shell(script).stderr
    assert "nanosleep" in longest_wait(ann)


def test_wake_ups_are_seen_without_tracefs(root):
    root.compile("causes", "causes.c")
    hidden = "umount -a -t tracefs,debugfs; operf --wall -F 100 ./causes socket"
    root.run("unshare", "-m", "sh", "-c", hidden)
    rows = root.json("opreport", "--waits")["rows"]
    wait = next(row for row in rows if row["reason"] == "socket")
    assert wait["objects"][0]["name"].startswith("TCP") and wait["kernel_functions"]
    assert "produce" in [function["name"] for function in wait["wakers"][0]["place"]]
    sleep = next(row for row in rows if row["reason"] == "timer")
    assert sleep["wakers"][0]["waker"] == "timer"


def test_advice_on_locked_memory(ann, sysctl):
    sysctl(PARANOIA, 2)
    sysctl("kernel.perf_event_mlock_kb", 0)
    script = "ulimit -l 0; operf -g true"
    ann.shell(advised_sysctl(ann.error("bash", "-c", script)))
    ann.shell(script)


def test_lowered_sample_rate(root, sysctl):
    sysctl("kernel.perf_event_max_sample_rate", 250)
    said = root.run("operf", "split", 1000).stderr
    assert "perf_event_max_sample_rate" in said
    (event,) = root.json("opreport", "--quality")["events"]
    assert event["frequency"] <= 250 and event["counters"]["samples"] > 0
    root.run("operf", "--heap", "true")
    assert "perf_event_max_sample_rate" in root.error("operf", "-F", 1000, "true")
    with started(root.guest):
        assert "Profiler: running" in root.out("opcontrol", "--status")


# The second CPU goes away for two seconds, and then twice too briefly for the recorder's own check.
# Each time, another program gets it as soon as it is back, until a report shows that.
# The script prints when the CPU was away, and takes the session directory.
HOTPLUG = f"""
    for step in long:2000 brief:0 again:0; do
        cp /usr/local/bin/split ${{step%:*}}
        left=$EPOCHREALTIME; echo 0 >{CPU}
        split ${{step#*:}}
        echo 1 >{CPU}; echo $left $EPOCHREALTIME
        for try in {{1..30}}; do
            taskset -c 1 ./${{step%:*}} 1500
            opreport --session-dir=${{1:-oprofile_data}} cpu:1 image:${{step%:*}} &>/dev/null && break
        done
    done
"""


def assert_hotplug_lost_nothing(root, spans, is_whole_system, *session):
    for program in "long", "brief", "again":
        assert {"sixty", "thirty", "ten"} & {*root.samples(*session, "cpu:1", f"image:{program}")}
    counters = root.json("opreport", "--quality", *session)["events"][0]["counters"]
    assert counters["lost_samples"] == counters["lost_task_records"] == 0
    if is_whole_system:
        # A busy host costs the guest samples, but the clocks run on. So they tell what was covered.
        away = sum(float(end) - float(start) for start, end in map(str.split, spans.splitlines()))
        covered = counters["events"] / 1e9
        expect_between(2 * counters["wall_ns"] / 1e9 - away - 1, covered)


@pytest.mark.statistical
@pytest.mark.parametrize("target", ["", "--per-cpu", "--system-wide", "--cgroup=/system.slice"])
def test_cpu_hotplug_under_operf(root, target):
    spans = root.out("operf", *SLOWLY, *target.split(), "bash", "-ec", HOTPLUG)
    assert_hotplug_lost_nothing(root, spans, target == "--system-wide")


@pytest.mark.statistical
def test_cpu_hotplug_under_the_daemon(root):
    with started(root.guest):
        spans = root.out("bash", "-ec", HOTPLUG, "bash", "/var/lib/oprofile")
        root.run("opcontrol", "--stop", "--force")
        assert_hotplug_lost_nothing(root, spans, True, SYSTEM)


def test_idle_time_of_the_root_cgroup_is_no_cpu_time(root):
    root.run("operf", *SLOWLY, "--cgroup=/", "sleep", 10)
    counters = root.json("opreport", "--quality")["events"][0]["counters"]
    assert counters["cpu_ns"] < counters["wall_ns"]


def test_removing_stops_the_units_and_purging_leaves_only_data(guest):
    guest.shell("mkdir -p /etc/opsight; cat >/etc/opsight/push.env", input=PUSH_SETTINGS)
    guest.run("systemctl", "enable", "--now", *UNITS)
    guest.run("dpkg", "--remove", "opsight")
    guest.run("pgrep", "oprofiled|opexport", status=1)
    guest.run("dpkg", "--purge", "opsight")
    pattern = ".*(opsight|oprof|opexport)[^/]*"
    left = guest.out("find", "/etc", "/usr", "/var/lib", "-regextype", "egrep", "-regex", pattern)
    assert {*left.split()} == {"/etc/opsight", "/var/lib/oprofile", "/var/lib/opsight-push"}
