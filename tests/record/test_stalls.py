"""Nothing is lost to a demanding program, a slow disk or a busy machine.

The harness fails each of these tests if a recording reports a loss.
"""

import os
import shutil
import subprocess

import pytest

import pythons
from bounds import expect_between
from harness import needs_root
from jit_program import record


def slow_disk(work):
    work.provide("slow.so", "slow_disk.c", "-shared", "-fPIC")
    work.write("held", "0")
    return {"LD_PRELOAD": str(work / "slow.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def test_names_are_complete_after_a_map_of_50_megabytes(work):
    work.provide("demanding", "demanding.c")
    record(work, "./demanding", "map", 300)
    assert [row.name for row in work.symbols() if row.image == "[jit]"] == ["last"]


@pytest.mark.alone
@needs_root
@pytest.mark.parametrize("target", [[], ["--system-wide"]], ids=["command", "system"])
def test_flood_of_mappings(work, target):
    work.provide("demanding", "demanding.c")
    work.run("operf", *target, "./demanding", "mappings", 50)
    assert work.count("Task records lost") == 0 and "work" in work.samples("image:demanding")


@pytest.mark.statistical
def test_deep_stacks_outlast_a_disk_that_hangs(anyone):
    """The samples of that time take about 70 MB."""
    anyone.provide("demanding", "demanding.c")
    anyone.write("hold-writes", "")
    anyone.run("operf", "-g", "./demanding", "stack", 1200, env=slow_disk(anyone))
    expect_between(1000, anyone.samples()["work"])


@pytest.mark.statistical
@pytest.mark.parametrize("comment", ["", "python"], ids=["outside", "bpf_if_allowed"])
def test_python_that_ends_before_the_collector_hears_of_it(anyone, comment):
    """Each interpreter forks a child, and then runs another interpreter in its own place."""
    anyone.write(
        "brief",
        """import os, sys, time
def spin():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        for i in range(2000):
            i * i
def first(): spin()
def child(): spin()
def second(): spin()
if sys.argv[1:]:
    second()
elif os.fork():
    first()
    os.wait()
    os.execv(sys.executable, [sys.executable, "-S", "brief", "again"])
else:
    child()
""",
    )
    anyone.write(
        "job",
        f"""until grep -q 1 held; do sleep 0.05; done
        {pythons.SYSTEM} -S brief; {pythons.SYSTEM} -S brief; rm hold-writes""",
    )
    anyone.write("hold-writes", "")
    anyone.run("operf", "-g", "sh", "job", comment, env=slow_disk(anyone))
    stacks = pythons.stacks_of(anyone)
    for caller in "first", "child", "second":
        whole = f"<module> (brief);{caller} (brief);spin (brief)"
        count = sum(n for stack, n in stacks.items() if whole in ";".join(stack))
        # Each has 200 samples. Under load, half of a user's may be read too late for callers.
        expect_between(100 if anyone.is_privileged else 40, count)


@pytest.mark.alone
@needs_root
def test_daemon_writes_and_answers_during_a_roll_up(work):
    work.provide("split", "split.c")
    work.write("hold-syncs", "")
    options = "--foreground", "--session-dir=data", "--retain=4s"
    work.run("opcontrol", "--session-dir=data")
    daemon = work.start("oprofiled", *options, env=slow_disk(work))
    try:
        work.wait_for(lambda: (work / "held").read_text() == "1")
        work.run("./split", 200)
        work.wait_for(lambda: "sixty" in work.out("opreport", "-l", "split", status=None))
        assert "running" in work.out("opcontrol", "--status")
    finally:
        (work / "hold-syncs").unlink()
        daemon.terminate()
    work.finish(daemon)


@pytest.mark.alone
@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
def test_compiler_beside_a_busy_loop_on_each_cpu(anyone):
    """This is a short form of bench/loss.py."""
    anyone.write("text.cc", "#include <string>\nstd::string text = std::to_string(1);\n")
    spin = ["sh", "-c", "while :; do :; done"]
    loops = {cpu: subprocess.Popen(spin) for cpu in os.sched_getaffinity(0)}
    try:
        for cpu, loop in loops.items():
            os.sched_setaffinity(loop.pid, {cpu})
        anyone.run("operf", "-g", "clang", "-O2", "-c", "text.cc")
    finally:
        for loop in loops.values():
            loop.kill()
            loop.wait()
    assert anyone.count("lost in the kernel") == 0 and anyone.count("stored") > 20


@pytest.mark.alone
@pytest.mark.skipif(os.sysconf("SC_PAGESIZE") != 4096, reason="needs pages of 4 KiB")
@pytest.mark.parametrize("cpus", [64, 256])
def test_ordinary_user_with_the_memory_of_a_large_machine(user, cpus):
    """Each CPU here gets the share of "ulimit -l 8192" that it would have there."""
    user.provide("split", "split.c")
    limit = 8192 // cpus * os.cpu_count()
    jobs = "./split 150 & " * 2 * min(os.cpu_count(), 8)
    user.shell(f"ulimit -l {limit} || exit; operf -g sh -c '{jobs} wait'")
    assert user.count("Stack copy, in bytes") == 16384
    assert user.count("lost in the kernel") == 0 and user.count("stored") > 200


@pytest.mark.statistical
@needs_root
def test_full_queue_cuts_stacks_and_loses_no_sample(work, cgroup):
    """A cgroup has a queue of 96 MiB, and the samples of that time would take 130 MB."""
    work.provide("demanding", "demanding.c")
    work.write("hold-writes", "")
    script = f"echo $$ >{cgroup}/cgroup.procs; exec ./demanding stack 2200"
    command = "operf", "-g", f"--cgroup={cgroup.name}", "sh", "-c", script
    said = work.run(*command, env=slow_disk(work)).stderr
    assert "most of them cut as the recorder was behind" in said
    expect_between(400, work.count("as the recorder was behind"))
    expect_between(2000, work.samples()["work"])
