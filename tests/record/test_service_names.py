"""The services of real processes."""

import collections
import re
import sys

import pytest

from bounds import expect_between, expect_near
from harness import CLOCK, needs_namespaces

PODS = {
    "1cc28c65-8265-11e8-925f-080027ee32dc": "billing-7d9f8c6b54-x2k9p",
    "2dd39d76-8265-11e8-925f-080027ee32dc": "billing-7d9f8c6b54-q7wzn",
}
CONTAINER = "0123456789abcdef" * 4


def milliseconds(workspace, by, *words):
    found = collections.Counter()
    for row in workspace.json("opreport", f"--by={by}", *words)["rows"]:
        found[row["name"]] += row["counts"][0]["weight"] / 1e6
    return found


def expect_costs(found, expected):
    expect_near({name: found[name] for name in expected}, expected, rel=0.25, context=f"in {found}")


@pytest.mark.statistical
@needs_namespaces
def test_one_program_as_four_services(work, cgroup, make_cgroup):
    work.provide("server", "split.c")
    for uid, pod in PODS.items():
        work.write(f"var/log/pods/shop_{pod}_{uid}/server/0.log", "")
    work.write(f"var/lib/docker/containers/{CONTAINER}/config.v2.json", '{"Name": "/search"}')
    first, second = [make_cgroup(f"kubepods/burstable/pod{uid}/{CONTAINER}") for uid in PODS]
    mail = make_cgroup("system.slice/mail.service")
    starts = [
        (first, "./server 100"),
        (second, "./server 200"),
        (make_cgroup(f"system.slice/docker-{CONTAINER}.scope"), "./server 150"),
        (mail, "./server 100"),
        (mail, "env OTEL_SERVICE_NAME=spam ./server 200"),
    ]
    work.write(
        "start",
        "".join(f"(echo 0 >{path}/cgroup.procs; exec {words})\n" for path, words in starts),
    )
    record = f"operf -e cpu-clock --cgroup={cgroup.name} sh start"
    work.run("unshare", "-m", "sh", "-ec", f"mount --bind var /var; {record}")
    expected = {"billing": 300, "search": 150, "mail": 100, "spam": 200}
    expect_costs(milliseconds(work, "service"), expected)
    replicas = milliseconds(work, "instance", "service:billing")
    expect_costs(replicas, {f"shop/{pod}": ms for pod, ms in zip(PODS.values(), (100, 200))})
    assert milliseconds(work, "service", "cgroup:mail.service").keys() >= {"mail", "spam"}


@pytest.mark.statistical
def test_programs_scripts_and_rules(anyone):
    anyone.provide("check-rdb", "split.c")
    (anyone / "a-server-with-a-long-name").symlink_to("check-rdb")
    for folder in "billing", "search":
        anyone.write(f"{folder}/main.py", "import time\nwhile time.process_time() < 0.15: pass")
    anyone.write(
        "start",
        f"""./a-server-with-a-long-name 100
        {sys.executable} -S billing/main.py
        (cd search; exec {sys.executable} -S main.py)
        OTEL_SERVICE_NAME=overruled ./check-rdb 101
        OTEL_SERVICE_NAME=' old ' ./check-rdb 100
        OTEL_SERVICE_NAME= ./check-rdb 100
        """,
    )
    rules = "--service=ruled = Command:* 101", "--service=new=service:old"
    anyone.run("operf", CLOCK, *rules, "sh", "start")
    expected = {"a-server-with-a-long-name": 100, "ruled": 100, "new": 100, "check-rdb": 100}
    found = milliseconds(anyone, "service")
    expect_costs(found, expected)
    for name in "billing/main.py", "search/main.py":
        expect_between(20, found[name], context=f"in {found}")


def test_different_programs_at_one_path_are_rows_of_their_own(work):
    work.provide("split", "split.c")
    work.provide("other", "split.c", "-DFIRST=other")
    script = "for n in split other; do rm -f app; cp $n app; OTEL_SERVICE_NAME=$n ./app 150; done"
    work.run("operf", "sh", "-c", script)
    assert {"split", "other"} == set(re.findall(r" app \((.*)\)$", work.out("opreport"), re.M))
    assert " app (" not in work.out("opreport", "service:split")


def test_short_lived_children_keep_the_declared_name(work):
    script = "sleep 0.2; for i in $(seq 150); do /bin/true; done"
    # On a fast machine, true ends within the default period.
    clock = "-e", "cpu-clock", "-F", 5000
    work.run("operf", *clock, "sh", "-c", script, env={"OTEL_SERVICE_NAME": "job"})
    assert milliseconds(work, "service", "comm:true").keys() == {"job"}


@pytest.mark.parametrize(
    "rule, message",
    [("billing", "is no rule"), ("=image:a", "is no rule"), ("a=unit:b", "image.*cgroup")],
)
def test_bad_rules(work, rule, message):
    assert re.search(message, work.error("opcontrol", f"--service={rule}"))
