"""The daemon's health, in opcontrol --status, its JSON and the file for Prometheus."""

import os
import re
import signal
import stat

import pytest
from prometheus_client.parser import text_string_to_metric_families

import pyroscope
from harness import needs_namespaces

FAULTS = "--event=page-faults:1:0:0:1", "--keep-images=none"


@pytest.fixture
def target(work):
    """A shell that runs the lines that it is given."""
    os.mkfifo(work / "orders")
    shell = work.start("sh", "-c", "exec <>orders; while read line; do eval $line; done")
    work.run("opcontrol", "--session-dir=data")
    yield shell
    shell.kill()
    shell.communicate()


@pytest.fixture
def start(work, target):
    """Starts a daemon with a command line of its own, as a service manager does."""
    started = []

    def start_daemon(*options, env=None):
        words = "oprofiled", "-f", "--session-dir=data", f"--pid={target.pid}", *options
        started.append(work.start(*words, env=env, umask=0o077))
        work.wait_for(lambda: health(work)["state"] == "recording")
        return started[-1]

    yield start_daemon
    for daemon in started:
        daemon.kill()
        daemon.wait()


def obey(work, line):
    work.shell(f"echo '{line}; touch done' >orders; until rm done; do sleep .05; done 2>/dev/null")


def health(work):
    return work.json("opcontrol", "--status")


def by_label(text):
    return dict(line.partition(": ")[::2] for line in text.splitlines())


def status(work):
    return by_label(work.out("opcontrol", "--status"))


def metrics(path):
    """The values in the file by their name less the prefix, and its state. None if it is absent."""
    if not path.exists():
        return None
    found = {}
    for family in text_string_to_metric_families(path.read_text()):
        assert family.documentation and family.type in ("counter", "gauge")
        for sample in family.samples:
            assert (family.type == "counter") == sample.name.endswith("_total")
            if not sample.labels:
                found[sample.name.removeprefix("opsight_")] = sample.value
            elif sample.value:
                assert found.setdefault("state", sample.labels["state"]) == sample.labels["state"]
    return found


def await_state(work, path, state):
    work.wait_for(lambda: (metrics(path) or {}).get("state") == state)
    return metrics(path)


def test_text_json_and_metrics_agree_with_the_session(work, start):
    work.provide("split", "split.c")
    daemon = start(*FAULTS, "--callgraph", "--stack-size=8K", "--metrics-file=health.prom")
    assert health(work)["last_sample_ns"] is None and status(work)["Last sample"] == "none"
    before = health(work)["time_ns"]
    obey(work, "./split 20")
    work.run("opcontrol", "--stop")
    file, document, text = (
        await_state(work, work / "health.prom", "stopped"),
        health(work),
        status(work),
    )
    counters = work.json("opreport", "--quality")["events"][0]["counters"]
    stored, whole = counters["samples"], counters["stacks_whole"]
    assert document["state"] == text["Profiler"] == "stopped" and document["pid"] == daemon.pid
    assert document["samples"] == file["samples_total"] == int(text["Samples"].split()[0]) == stored
    assert document["stacks_whole"] == file["whole_stacks_total"] == whole > 0
    assert text["Whole stacks"].startswith(f"{whole} of {stored} ")
    assert document["stacks"] == file["stacks_total"] == stored
    assert document["lost_samples"] == file["kernel_lost_samples_total"] == counters["lost_samples"]
    assert document["started_ns"] < before < document["last_sample_ns"] < document["time_ns"]
    assert file["last_sample_timestamp_seconds"] == pytest.approx(
        document["last_sample_ns"] / 1e9, abs=0.002
    )
    files = [*work.path.glob("data/samples/current/*/*"), *work.path.glob("data/images/*")]
    size = sum(path.stat().st_size for path in files)
    assert document["store_bytes"] == file["store_size_bytes"] == size
    parts = [(daemon.pid, "RssAnon"), (document["parser_pid"], "VmRSS")]
    resident = sum(
        int(re.search(rf"{field}:\s+(\d+)", open(f"/proc/{pid}/status").read())[1])
        for pid, field in (parts if work.is_privileged else [(daemon.pid, "VmRSS")])
    )
    assert document["memory_bytes"] == pytest.approx(resident * 1024, rel=0.25)
    assert 0 < file["daemon_cpu_seconds_total"] <= document["cpu_ns"] / 1e9
    assert document["push_lag_ns"] is None and "push_lag_seconds" not in file
    assert stat.S_IMODE((work / "health.prom").stat().st_mode) == 0o644
    assert not re.search("/|split", (work / "health.prom").read_text())


def test_status_shows_the_daemons_own_settings(work, start):
    work.run("opcontrol", "--separate=cpu", "--event=page-faults")
    start("-e", "cpu-clock", "--separate=kernel", "--callgraph=7", "--max-size=1M")
    text, document = status(work), health(work)
    assert (text["Separate options"], text["Call-graph depth"]) == ("kernel", "7")
    assert "--max-size=1M" in text["Settings in use"] and "=cpu" in text["Saved settings"]
    assert document["settings"]["separate"] == "kernel" and document["store_limit_bytes"] == 2**20
    assert document["saved_settings"]["separate"] == "cpu"
    assert document["events"] == [text["Event 0"]] and text["Event 0"].startswith("cpu-clock")


def test_daemon_that_ended_is_down_and_one_that_was_killed_is_dead(work, start):
    (work / "run").mkdir()
    path, manager = work / "run/oprofiled.prom", {"RUNTIME_DIRECTORY": f"{work.path}/run:/other"}
    assert health(work)["state"] == "down" and "Profiler" not in status(work)
    daemon = start(env=manager)
    await_state(work, path, "recording")
    daemon.terminate()
    work.finish(daemon)
    assert health(work)["state"] == metrics(path)["state"] == "down"
    daemon = start(env=manager)
    await_state(work, path, "recording")
    daemon.send_signal(signal.SIGKILL)
    daemon.wait()
    document, text = health(work), status(work)
    assert document["state"] == text["Profiler"] == "dead" and "Daemon not running" in text
    assert document["samples"] is None and document["last_write_ns"] and document["store_bytes"]
    assert "killed" in document["problem"] and os.listdir(work / "run") == [path.name]


@pytest.mark.loses_samples
@needs_namespaces
def test_full_disk_shows_in_each_even_if_the_metrics_lie_on_it(work):
    work.write(
        "script",
        f"""mkdir disk; mount -t tmpfs -o size=256k x disk
        sh -c 'while :; do /bin/true; sleep .01; done' & target=$!
        trap 'kill $target; opcontrol --shutdown' EXIT
        opcontrol {" ".join(FAULTS)} -s --pid=$target --session-dir=disk/data \\
            --metrics-file=disk/m.prom
        await() {{ until grep -qs "$1\\"}} 1" disk/m.prom; do sleep .1; done; }}
        await recording; sleep .2
        cat /dev/zero >disk/filler || true
        await paused
        cp disk/m.prom .; opcontrol --status >text; opcontrol --status --json >json
        rm disk/filler
        await recording""",
    )
    work.run("timeout", "60", "unshare", "-m", "bash", "-e", "script")
    file, text = metrics(work / "m.prom"), by_label((work / "text").read_text())
    assert file["state"] == text["Profiler"] == work.out("jq", "-j", ".state", "json") == "paused"
    assert "No space left" in text["Problem"] and file["store_free_bytes"] == 0
    assert 0 < file["disk_lost_samples_total"] <= int(text["Lost to a full disk"])


def test_push_lag_is_that_of_the_oldest_unsent_sample(work, start):
    server = pyroscope.Server()
    start(*FAULTS, "--metrics-file=m.prom", "--push-state-dir=state")
    obey(work, "true")
    work.run("opcontrol", "--dump")
    first = health(work)
    options = f"--push={server.url}", "--follow", "--interval=100ms", "--state-dir=state"
    pusher = work.start("opexport", *options)
    try:
        work.wait_for(lambda: health(work)["push_running"])
        behind = health(work)
        assert behind["time_ns"] - behind["push_lag_ns"] < first["last_sample_ns"]
        assert behind["push_sent_samples"] == 0
        work.run("opcontrol", "--stop")
        assert await_state(work, work / "m.prom", "stopped")["push_lag_seconds"] > 0
        server.open()
        work.wait_for(lambda: health(work)["push_sent_samples"] == health(work)["samples"])
        assert status(work)["Samples pushed"] == f"{server.count()} sent, 0 skipped, 0 unconfirmed"
        work.wait_for(
            lambda: (now := health(work))["time_ns"] - now["push_lag_ns"] > behind["time_ns"]
        )
    finally:
        pusher.kill()
        pusher.wait()
        server.close()
    earlier, later = health(work), health(work)
    assert later["push_running"] == 0 and status(work)["Pusher"] == "not running"
    assert later["push_lag_ns"] - earlier["push_lag_ns"] == later["time_ns"] - earlier["time_ns"]


def test_saved_metrics_file_is_checked_and_moves_with_the_setting(work, target):
    assert "needs --status" in work.error("opcontrol", "--json")
    assert "end the name in .prom" in work.error("opcontrol", "--metrics-file=notes.txt")
    work.run("opcontrol", f"--pid={target.pid}", "--metrics-file=absent/a.prom")
    assert "no metrics can be kept in" in work.run("opcontrol", "--start", status=1).stderr
    try:
        work.run("opcontrol", "--metrics-file=a.prom", "--start")
        await_state(work, work / "a.prom", "recording")
        work.run("opcontrol", "--metrics-file=b.prom", "--stop", "--start")
        await_state(work, work / "b.prom", "recording")
        assert not (work / "a.prom").exists()
    finally:
        work.run("opcontrol", "--shutdown")
