"""opexport --push, against the loopback server of pyroscope.py."""

import base64
import collections
import fcntl
import re
import ssl
import time

import pytest

import pyroscope
from bounds import expect_near
from go_pprof import own_samples, top
from harness import NOBODY, SMALL_STACKS, SPLIT, needs_root
from made_cycles import CPU, IDLE, MS
from made_session import SampleFile
from pprof_data import Profile
from stand_in import pretend

MINUTE = 60 * 10**9
CPU_TIME = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
CPU_SAMPLES = "process_cpu:samples:count:cpu:nanoseconds"
SECRET = "s3cret: #=word"
BASIC = "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()


@pytest.fixture
def closed_server():
    server = pyroscope.Server()
    yield server
    server.close()
    assert server.faults == []


@pytest.fixture
def server(closed_server):
    return closed_server.open()


@pytest.fixture
def three(work):
    """A session that makes three requests, of 1, 10 and 100 samples."""
    file = SampleFile(work)
    for i in range(3):
        file.samples({f"main;f{i}": 10**i}, 20 * i)
    file.end()
    return work


@pytest.fixture
def many(work):
    """A session that makes one request, whose 40 series s0 to s39 have 1 to 40 samples."""
    file = SampleFile(work)
    for i in range(40):
        file.samples({"main": i + 1}, task={12: f"s{i}"})
    file.end()
    return work


@pytest.fixture
def follow(work, closed_server):
    started = []

    def start(*options):
        url = f"--push={closed_server.url}"
        started.append(work.start("opexport", url, "--follow", "--interval=100ms", *options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def push(workspace, server, *options, **more):
    return workspace.run("opexport", f"--push={server.url}", *options, **more).stderr


def stop(workspace, process):
    process.terminate()
    return workspace.finish(process).stderr


def test_each_file_is_labelled_with_its_own_host(work, server):
    for i, host in enumerate(["localhost", "web1", "web1", "web2"]):
        file = SampleFile(work, f"{i + 1:08}", header={21: host})
        file.samples({"main": 10**i}, 200 * i)
        file.end()
    push(work, server)
    found = collections.Counter()
    for profile in server.profiles:
        found[profile.labels["host"]] += profile.count
    assert found == {"localhost": 1, "web1": 110, "web2": 1000}


@pytest.mark.statistical
def test_planted_shares_arrive_once(work, server):
    work.provide("split", "split.c")
    work.run("operf", *SMALL_STACKS, "./split")
    stored = work.count("stored")
    assert f"sent {stored} samples" in push(work, server, "--label", " env = prod ")
    labels = server.profiles[0].labels
    assert (labels["__name__"], labels["service_name"]) == ("process_cpu", "split")
    assert labels["env"] == "prod" and labels["host"] == work.out("uname", "-n").strip()
    assert server.profiles[0].types == ["samples/count", "cpu/nanoseconds"]
    rows = top(work, *server.save(work))
    expect_near({name: 100 * rows[name][1] / stored for name in SPLIT}, SPLIT, abs=3)
    assert "nothing was sent" in push(work, server)
    work.run("operf", "--append", *SMALL_STACKS, "./split", 100)
    push(work, server)
    stored = work.count("stored")
    assert server.count() == stored
    work.run("operf", "./split", 100)
    push(work, server, "session:previous")
    push(work, server)
    assert server.count() == stored + work.count("stored")


def test_applications_and_cgroups_are_series(work, server):
    file = SampleFile(work).samples({"a": 1}).samples({"a": 2}, cgroup="/other")
    file.samples({"x\n\udcff": 4}, application='/bin/"\n\udcff' + "é" * 2000).end()
    push(work, server)
    found = {p.count: (p.labels["service_name"][:10], p.labels["cgroup"]) for p in server.profiles}
    assert found == {
        1: ("shop", "/shop.slice"),
        2: ("shop", "/other"),
        4: ('"\\x0a\\xffé', "/shop.slice"),
    }
    assert own_samples(work, *server.save(work)) == {"a": 3, "x\\x0a\\xff": 4}


def test_labels_that_make_series_alike_lose_nothing(work, server):
    SampleFile(work).samples({"a": 1}).samples({"a": 2}, application="/bin/b", cgroup="/b").end()
    push(work, server, "--label=service_name=all", "--label=application=", "--label=cgroup=")
    assert server.count() == 3
    assert server.profiles[0].labels == {
        "__name__": "process_cpu",
        "service_name": "all",
        "host": "alpha",
    }


@pytest.mark.parametrize(
    "recording, measures",
    [
        ("--wall ./split 50", {"wall:wall:nanoseconds:wall:nanoseconds": "wall-time"}),
        (
            "--heap=1 ls -R /etc/ld.so.conf.d",
            {
                "memory:alloc_space:bytes:space:bytes": "alloc-bytes",
                "memory:alloc_objects:count:space:bytes": "alloc-count",
                "memory:inuse_space:bytes:space:bytes": "live-bytes",
            },
        ),
        ("--trace ./traced 5", {"wall:self_time:nanoseconds:wall:nanoseconds": "self-time"}),
        (
            "-e page-faults:1:0:0:1 ./split 5",
            {
                "events:page_faults:count:page_faults:count": "samples",
                "events:samples:count:page_faults:count": "samples",
            },
        ),
    ],
    ids=["wall", "heap", "trace", "faults"],
)
def test_each_kind_of_recording_arrives_whole_under_its_type(work, server, recording, measures):
    work.provide("split", "split.c")
    work.provide("traced", "split.c", "-finstrument-functions")
    work.run("operf", *recording.split())
    said = push(work, server)
    assert server.totals() == {
        kind: sum(work.figures(measure).values()) for kind, measure in measures.items()
    }
    assert len(server.totals()) == len(measures)
    if "heap" in recording:
        assert f"sent {sum(work.figures('alloc-count').values())} samples" in said


def test_all_measures_that_add_up_can_be_pushed(work, server):
    work.run("operf", "--heap=1", "ls")
    push(work, server, "--measure=all")
    assert server.totals()["memory:peak_bytes:bytes:space:bytes"] == sum(
        work.figures("peak-bytes").values()
    )
    work.run("operf", "--wall", "ls")
    push(work, server, "--measure=all")
    assert server.totals()[CPU_TIME] == sum(work.figures("cpu-time").values()) > 0


def test_each_choice_of_measures_has_its_own_position(work, server):
    work.run("operf", "--heap=1", "ls")
    push(work, server)
    push(work, server, "--measure=peak-bytes,leaked-bytes")
    assert "nothing was sent" in push(work, server, "--measure=leaked-bytes,peak-bytes")
    for kind, measure in ("peak_bytes", "peak-bytes"), ("alloc_space", "alloc-bytes"):
        total = sum(work.figures(measure).values())
        assert server.totals()[f"memory:{kind}:bytes:space:bytes"] == total


def test_imported_heap_profile_keeps_its_types(work, server):
    types = "alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"
    profile = Profile(*types, period_type="space/bytes")
    profile.sample("main", 3, 300, 1, 100)
    work.write("heap.pb", profile.encode())
    work.run("opimport", "heap.pb")
    push(work, server)
    assert server.totals() == {
        f"memory:{kind.replace('/', ':')}:space:bytes": total
        for kind, total in zip(types, [3, 300, 1, 100])
    }


def test_cpu_time_arrives_once_however_it_was_sampled(work, server):
    start = time.time_ns() - MINUTE
    for index, (event, scope) in enumerate([("cpu-clock", 1), ("cpu-clock", 2), ("task-clock", 3)]):
        header = {3: index, 10: scope}
        file = SampleFile(work, f"{index + 1:08}", start, event, header=header)
        file.samples({"main": 10**index}).end()
    push(work, server)
    assert server.totals()[CPU_TIME] == 11 * MS
    assert server.totals()["events:task_clock_3:nanoseconds:task_clock_3:nanoseconds"] == 100 * MS


def test_events_with_other_unit_masks_stay_apart(work, server):
    for mask in 0x21, 0x41:
        measures = ("samples", "count"), ("weight", "events")
        file = SampleFile(work, f"{mask:08}", event="l2:a.b", measures=measures, header={4: mask})
        file.add({("main",): (1, mask)}).end()
    push(work, server)
    for mask in 0x21, 0x41:
        name = f"l2_a_b_{mask:#x}:count"
        assert server.totals()[f"events:{name}:{name}"] == mask


def test_cycles_of_the_idle_task_are_no_cpu_time(work, server):
    measures = ("samples", "count"), ("weight", "events")
    file = SampleFile(work, event="cycles", measures=measures, header={14: 4})
    kernel = {"application": "/proc/kallsyms"}
    file.samples({"main": 100}, task={12: "[idle]"})
    file.samples({"idle": 50}, task={2: 0, 4: 0, 12: "[idle]"}, **kernel)
    file.samples({"work": 10}, task={12: "[kernel]"}, **kernel)
    file.count({1: 160 * MS, 9: 160 * MS, CPU: 110 * MS, IDLE: 50 * MS}).end()
    assert "idle task" in push(work, server)
    assert server.totals() == {CPU_SAMPLES: 110, CPU_TIME: 110 * MS}
    push(work, server, "--measure=cycles", "--state-dir=other")
    assert server.totals()["events:cycles:count:cycles:count"] == 160 * MS


@pytest.mark.alone
@needs_root
def test_recorded_cycles_of_the_system_arrive_without_the_idle_task(work, server):
    work.provide("split", "split.c")
    work.run("operf", "-s", "sh", "-c", "./split 100; sleep .2", env=pretend(work, "intel"))
    push(work, server)
    time = work.json("opreport", "--quality")["events"][0]["coverage"]["sampled"]
    assert server.totals()[CPU_TIME] == pytest.approx(time, rel=0.01)


@pytest.mark.parametrize("stacks, length", [(17000, 1), (500, 9000)])
def test_large_profile_is_split(work, server, stacks, length):
    truth = {f"f{i}_".ljust(length, "x"): 1 + i % 3 for i in range(stacks)}
    SampleFile(work).samples({f"main;{name}": n for name, n in truth.items()}).end()
    push(work, server)
    assert 1 < len(server.profiles) <= 4
    assert own_samples(work, *server.save(work)) == truth


def test_deep_stack_keeps_its_innermost_frames(work, server):
    stacks = {";".join(["root", *["r"] * (n - 2), f"at{n}"]): n for n in (1000, 1001)}
    SampleFile(work).samples(stacks).end()
    push(work, server)
    rows = top(work, *server.save(work))
    assert (rows["root"], rows["[truncated]"], rows["at1001"]) == (
        (0, 1000),
        (0, 1001),
        (1001, 1001),
    )


def test_what_cannot_be_sent_is_counted(work, server):
    start = time.time_ns() - 90 * MINUTE
    SampleFile(work, start=start).samples({"old": 5}).end()
    file = SampleFile(work, "00000002", start).samples({"old": 2}, 60)
    file.samples({"new": 3, "x" * 2_000_000: 11}, 80 * 60).end()
    said = push(work, server, status=1)
    assert re.search("skipped 7 samples .* too old", said) and server.count() == 3
    assert re.search("skipped 11 samples .* exceed", said)
    assert "nothing was sent" in push(work, server)


def test_backs_off_and_honours_retry_after(three, server):
    server.script = [(503, "down"), (500, ""), None, (429, "slow down", {"Retry-After": 2})]
    said = push(three, server)
    gaps = [b - a for a, b in zip(server.arrivals, server.arrivals[1:])]
    assert gaps[0] >= 0.5 and gaps[1] >= 1 and gaps[3] >= 2
    assert server.count() == 111 and "429 (slow down)" in said


def test_next_run_resumes_after_an_outage(three, closed_server):
    assert "goes on from here" in push(three, closed_server, "--retries=0", status=1)
    server = closed_server.open()
    server.script = [None, (503, "")]
    assert "sent 1 sample " in push(three, server, "--retries=0", status=1)
    assert "sent 110 samples" in push(three, server)
    assert own_samples(three, *server.save(three)) == {"f0": 1, "f1": 10, "f2": 100}
    assert [path.name for path in (three / ".local/state/opsight").glob("*/*")] == ["state"]


def test_rejected_request_does_not_block_the_rest(three, server):
    server.script = [None, (400, "bad\x1b[2J\nthing")]
    said = push(three, server, status=1)
    assert re.search(r"skipped 10 samples .* 400 \(bad\\x1b\[2J", said) and server.count() == 101


def by_service(server):
    found = collections.Counter()
    for profile in server.profiles:
        found[int(profile.labels["service_name"][1:])] += profile.count
    return found


def refusing(**codes):
    """Refuses the series whose number a function of @codes accepts, with that function's name."""
    return lambda labels: next(
        (code for code, test in codes.items() if test(int(labels["service_name"][1:]))), None
    )


def test_partial_rate_limit_sends_only_the_rest_again(many, server):
    server.script = [refusing(resource_exhausted=lambda i: i >= 4)]
    assert "sent 10 samples" in push(many, server, "--retries=0", status=1)
    server.script = [refusing(resource_exhausted=lambda i: i % 2)]
    said = push(many, server)
    assert "sent 810 samples" in said and "skipped" not in said
    assert by_service(server) == {i: i + 1 for i in range(40)}


@pytest.mark.parametrize("invalid", [0, 39], ids=["status 400", "status 429"])
def test_each_series_of_a_mixed_answer_has_its_own_fate(many, server, invalid):
    server.script = [
        refusing(
            invalid_argument=lambda i: i == invalid,
            deadline_exceeded=lambda i: i == 9,
            resource_exhausted=lambda i: 10 <= i < 20,
        )
    ]
    said = push(many, server, status=1)
    assert re.findall(r"skipped (\d+) ", said) == [str(invalid + 1)]
    assert "unconfirmed: 10 samples" in said and f"sent {809 - invalid} samples" in said
    assert by_service(server) == {i: i + 1 for i in range(40) if i != invalid}


def test_list_of_failures_that_was_cut_short_confirms_nothing(many, server):
    server.script, server.longest_answer = [refusing(resource_exhausted=lambda i: i < 2)], 150
    said = push(many, server, status=1)
    assert "unconfirmed: 819 samples" in said and "sent 1 sample " in said
    assert set(by_service(server)) == set(range(40)) - {1}


def test_gateway_that_times_out_costs_one_request_and_counts_none_twice(three, server):
    server.script = ["store and time out", (502, "")]
    said = push(three, server, "--retries=1", status=1)
    assert "unconfirmed: 1 sample " in said and "skipped" not in said
    assert "sent 110 samples" in push(three, server) and server.count() == 111


def test_silent_server_costs_one_request(three, server):
    server.script = ["hang up"] * 3
    assert "unconfirmed: 1 sample " in push(three, server, "--retries=1", status=1)
    assert "unconfirmed" not in push(three, server)
    assert server.count() == 110


@pytest.mark.parametrize("how", ["timeout", "kill"])
def test_request_in_doubt_is_not_sent_twice(three, server, follow, how):
    server.script = ["store and stall"]
    if how == "kill":
        follower = follow()
        three.wait_for(server.count)
        follower.kill()
        follower.wait()
    said = push(three, server, "--timeout=2s", status=1)
    assert "the server may have them" in said and "skipped" not in said
    assert server.count() == 111


def test_follows_a_growing_file_through_an_outage_and_a_restart(work, closed_server, follow):
    follower = follow()
    assert "waiting for samples" in follower.stderr.readline()
    file = SampleFile(work).samples({"a": 1})
    with file.path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stop(work, follower)
        follower = follow()
        assert "trying again" in follower.stderr.readline()
        server = closed_server.open()
        work.wait_for(lambda: server.count() == 1)
        assert "another opexport" in push(work, server, status=1)
        file.samples({"a": 2})  # late, for a bucket that was sent
        work.wait_for(lambda: server.count() == 3)
        stop(work, follower)
        file.samples({"b": 4}, 1).end()
    SampleFile(work, "00000002", file.start).samples({"c": 8}, 2).end()
    follower = follow()
    work.wait_for(lambda: server.count() == 15)
    assert "skipped" not in stop(work, follower)
    assert own_samples(work, *server.save(work)) == {"a": 3, "b": 4, "c": 8}


def test_removed_and_rolled_up_files(work, server):
    first = SampleFile(work).samples({"a": 1})
    first.end()
    push(work, server)
    first.path.unlink()
    SampleFile(work, "00000001-00000002", first.start).samples({"a": 1}).samples({"b": 2}, 60).end()
    assert "a roll-up has merged" in push(work, server, status=1)
    (first.path.parent / "00000001-00000002.ops").unlink()
    SampleFile(work, "00000004", first.start).samples({"d": 8}, 180).end()
    assert "removed before they were read" in push(work, server, status=1)
    assert own_samples(work, *server.save(work)) == {"a": 1, "b": 2, "d": 8}


@pytest.mark.alone
@pytest.mark.statistical
@needs_root
def test_follows_the_daemon_across_save(work, server, follow):
    work.provide("split", "split.c")
    ours = "--session-dir=data", f"image:{work / 'split'}"
    follower = follow(*ours)
    try:
        work.shell("opcontrol --session-dir=data -e cpu-clock -s; ./split 300; opcontrol -d")
        work.wait_for(server.count)
        work.shell("./split 200; opcontrol --save=one; ./split 300")
    finally:
        work.run("opcontrol", "--shutdown", status=None)
    stop(work, follower)
    stored = 0
    for session in "session:one", "session:current":
        push(work, server, *ours, session, status=None)
        stored += sum(row.samples for row in work.symbols(*ours, session))
    assert server.count() == stored
    expect_near(stored, 800, abs=50)


@pytest.mark.parametrize(
    "text",
    [
        f"OPSIGHT_PUSH_USER=ada\nOPSIGHT_PUSH_PASSWORD={SECRET}\nOPSIGHT_PUSH_TENANT=team",
        f"\ufeff# ours\r\n\r\nexport OPSIGHT_PUSH_USER = ada \r\nopsight_push_password='{SECRET}'\r\n",
    ],
)
def test_credentials_from_a_file_come_before_the_environment(three, server, text):
    server.required = {"Authorization": BASIC, "X-Scope-OrgID": "team"}
    environment = {"OPSIGHT_PUSH_USER": "bob", "OPSIGHT_PUSH_TENANT": "team"}
    three.write("secrets", text)
    assert SECRET not in push(
        three, server, "--credentials=secrets", "--verbose=all", env=environment
    )
    assert server.count() == 111


def test_wrong_credentials_or_url_lose_nothing(three, server):
    server.required["Authorization"] = "Bearer right"
    said = push(three, server, "--follow", env={"OPSIGHT_PUSH_TOKEN": "wrong"}, status=1)
    assert "401" in said and "check the credentials" in said and "wrong" not in said
    server.script = [(302, "", {"Location": server.url + "/elsewhere"})]
    assert "check the URL" in push(three, server, status=1) and len(server.arrivals) == 2
    three.run(
        "opexport", f"--push={server.url}{pyroscope.PATH}/", env={"OPSIGHT_PUSH_TOKEN": "right"}
    )
    assert server.count() == 111 and "nothing was sent" in push(three, server)


def test_certificate_is_checked(three, closed_server):
    three.shell(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
        " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    server, context = closed_server, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(three / "cert", three / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.open().url.replace("http", "https")
    assert "OPSIGHT_PUSH_CA_FILE" in push(three, server, status=1) and not server.arrivals
    push(three, server, env={"OPSIGHT_PUSH_CA_FILE": "cert"})
    assert server.count() == 111


def test_refusals_send_nothing(three, server):
    url = f"--push={server.url}"
    three.write("typo", f"OPSIGHT_PUSH_PASSWD={SECRET}")
    three.write("half", "OPSIGHT_PUSH_USER=ada")
    for *options, cause in [
        ("--follow", "no default server"),
        ("--push=", "needs a URL"),
        (url.replace("http://", ""), "needs a URL"),
        (url.replace("//", "//ada:s3cret@"), "password in a URL"),
        (url, "--label=env", "NAME=VALUE"),
        (url, "--label=a-b=c", "letters"),
        (url, "--label=a=1", "--label=a=2", "twice"),
        (url, "--label=service_name=", "requires a value"),
        (url, *[f"--label=l{i}=x" for i in range(24)], "23 can be yours"),
        (url, "--credentials=typo", "line 1 of typo"),
        (url, "--credentials=half", "go together"),
        (url, "--credentials=none", "cannot read none"),
        (url, "--state-dir=half", "cannot keep"),
        (url, "--interval=1s", "needs --follow"),
        (url, "--timeout=0", "above 0"),
        (url, "-f", "svg", "no other format"),
        (url, "--focus=main", "no --focus"),
        (url, "session:none", "none"),
    ]:
        said = three.error("opexport", *options)
        assert cause in said and "s3cret" not in said
    assert "line break" in push(three, server, env={"OPSIGHT_PUSH_TENANT": "a\nb"}, status=1)
    assert not server.arrivals
    push(three, server, *[f"--label=l{i}=x" for i in range(23)])
    assert len(server.profiles[0].labels) == 28  # no instance, and no __delta__
    next((three / ".local/state/opsight").glob("*/state")).write_text("garbage")
    assert "removing it sends recent samples again" in push(three, server, status=1)


@needs_root
def test_unit_runs_with_its_own_capabilities(three, server):
    unit = (three.installed / "lib/systemd/system/opexport-push.service").read_text()
    command = re.search(r"^ExecStart=\S+/(opexport .*)", unit, re.M)[1]
    capabilities = re.search("^CapabilityBoundingSet=CAP_(.*)", unit, re.M)[1].lower()
    three.shell(
        f"chown -R {NOBODY} oprofile_data; chmod 700 oprofile_data; mv oprofile_data oprofile"
    )
    follower = three.start(
        *f"setpriv --no-new-privs --bounding-set=-all,+{capabilities} bash -c".split(),
        "exec " + command.replace("/var/lib/", ""),
        env={"OPSIGHT_PUSH_URL": server.url, "OPSIGHT_PUSH_OPTIONS": "--label env=prod"},
    )
    try:
        three.wait_for(lambda: server.count() == 111)
    finally:
        stop(three, follower)
    assert server.profiles[0].labels["env"] == "prod"
