"""The runtime leaves a program as it would be without it, and still records all of it."""

import collections
import os
import re
import shutil
import signal
import subprocess

import pytest

import pythons
from harness import TOP, needs_root, needs_x86
from pythons import stacks_of

KINDS = {"heap": ["--heap=1"], "trace": ["--trace"], "marks": []}
every_kind = pytest.mark.parametrize("kind", KINDS)


def record(work, kind, situation):
    """Returns the recording's output, and how often it has work(), if it counts that."""
    hooks = ["-finstrument-functions"] * (kind == "trace")
    work.provide("guarded", "guarded.c", f"-I{TOP}/daemon/runtime", *hooks)
    result = work.run("operf", *KINDS[kind], "./guarded", situation)
    assert "lost" not in result.stderr
    measure = {"heap": "alloc-count", "trace": "calls"}.get(kind)
    return result, measure and work.figures(measure)["work"]


@every_kind
def test_a_sandbox_allows_all_that_the_runtime_does(work, kind):
    result, count = record(work, kind, "sandbox")
    assert count in (None, 50003) and "threads without" not in result.stderr


def test_fibers_are_whole_though_their_neighbours_cannot_be_read(anyone):
    result, count = record(anyone, "heap", "fibers")
    assert count == 101 and "kernel" not in result.stderr
    stacks = stacks_of(anyone, "--measure=alloc-count")
    assert {stack[1:] for stack in stacks if "work" in stack} == {
        ("fiber_main", *["descend"] * 4, "work")
    }


@every_kind
def test_a_hundred_busy_threads_take_little_memory_and_lose_nothing(work, kind):
    result, count = record(work, kind, "threads")
    assert count in (None, 30000) and "threads without" not in result.stderr
    alone = work.out("./guarded", "threads")
    for field in "VmSize", "VmRSS":
        before, after = (
            int(re.findall(rf"{field}:\s*(\d+)", s)[0]) for s in (alone, result.stdout)
        )
        # A mapping takes whole pages, and a thread has up to four.
        assert after - before < (24 << 10) + 400 * os.sysconf("SC_PAGESIZE") // 1024, field


def test_a_child_that_libc_did_not_make_is_recorded(work):
    assert record(work, "heap", "bare-clone")[1] == 2
    assert work.count("whole") == work.count("Stacks")


@needs_root
def test_forked_children_in_another_pid_namespace_are_counted(work):
    if subprocess.run(["unshare", "--pid", "true"], capture_output=True).returncode:
        pytest.skip("needs pid namespaces")
    result, count = record(work, "heap", "namespace")
    assert count == 1 and "threads without marks, allocations or calls: 2;" in result.stderr


FOREIGN = [
    pytest.param("musl-gcc", [], "programs that are linked with musl: 1;", id="musl"),
    pytest.param(
        "gcc",
        ["-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"],
        "32-bit programs: 1;",
        id="32-bit",
        marks=needs_x86,
    ),
]
MARKER = """#include <stdio.h>
#include <stdlib.h>
#include "opsight.h"
int main(void) { void *volatile kept = malloc(9); opsight_frame(); return puts("ran") < 0; }"""


@pytest.mark.parametrize("compiler, flags, reason", FOREIGN)
def test_a_foreign_program_runs_unharmed_and_the_reason_is_given(work, compiler, flags, reason):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    work.write("marker.c", MARKER)
    work.compile("foreign", "marker.c", f"-I{TOP}/daemon/runtime", *flags, compiler=compiler)
    assert work.out("operf", "./foreign") == "ran\n"
    for option in "--heap=1", "--trace":
        for command in ["./foreign"], ["sh", "-c", "./foreign 2>&1; exit"]:
            result = work.run("operf", option, *command)
            assert result.stdout == "ran\n"
            assert reason in result.stderr and "did not load" not in result.stderr


def test_a_static_child_gets_its_own_reason(work):
    work.write("empty.c", "int main(void) { return 0; }")
    work.compile("alone", "empty.c", "-static")
    said = work.run("operf", "--heap", "sh", "-c", "./alone; exit").stderr
    assert "linked statically: 1;" in said and "did not load" not in said


def recorder_processes(work, recorder, command):
    children = map(int, work.out("pgrep", "-P", recorder.pid).split())
    return [recorder.pid, *(pid for pid in children if pid != command)]


def test_python_sends_known_stacks_without_the_recorder(work):
    """A thread that had to wait for a stopped recorder would give up after 3 s."""
    work.write(
        "app.py",
        """import os, time
def allocate(): bytearray(1 << 24)
for turn in range(60):
    if turn == 30:
        print(os.getpid(), flush=True)
        os.read(0, 1)
        start = time.monotonic()
    allocate()
    time.sleep(0.01 * (turn < 30))
print(time.monotonic() - start < 3, flush=True)""",
    )
    recorder = work.start("operf", "--heap", pythons.SYSTEM, "app.py", stdin=subprocess.PIPE)
    stopped = recorder_processes(work, recorder, int(recorder.stdout.readline()))
    try:
        for each in stopped:
            os.kill(each, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "True\n"
    finally:
        for each in stopped:
            os.kill(each, signal.SIGCONT)
    work.finish(recorder)
    assert work.inclusive("alloc-bytes")["allocate"] >> 24 == 60


def test_a_program_that_is_stopped_with_the_recorder_loses_nothing(work):
    work.provide("heap", "heap.cc", "-w", compiler="g++")
    script = "echo $$; read go; exec ./heap churn 300000"
    recorder = work.start("operf", "--heap=1", "sh", "-c", script, stdin=subprocess.PIPE)
    pid = int(recorder.stdout.readline())
    stopped = recorder_processes(work, recorder, pid)
    try:
        for each in stopped:
            os.kill(each, signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        work.wait_for(lambda: "(heap) S" in open(f"/proc/{pid}/stat").read())
        stopped.insert(0, pid)
        os.kill(pid, signal.SIGSTOP)
        work.run("sleep", "3.3")
    finally:
        for each in stopped:
            os.kill(each, signal.SIGCONT)
    work.finish(recorder)
    assert work.figures("alloc-count")["churn"] == 300000


PLUGIN = """#include <stdlib.h>
void *NAME(void) { volatile char frame[SIZE]; frame[0] = 0; void *b = malloc(7); return frame[0] ? 0 : b; }"""
HOST = """#include <dlfcn.h>
#include <stdlib.h>
int main(int count, char **words) {
    for (int i = 1; i < count; i += 2) {
        void *library = dlopen(words[i], RTLD_NOW), *(*get)(void) = dlsym(library, words[i + 1]);
        for (int turn = 0; turn < 50000; turn++) free(get());
        dlclose(library);
    }
}"""


def test_a_library_that_takes_the_place_of_another_has_its_own_stacks(work):
    work.write("plugin.c", PLUGIN)
    work.write("host.c", HOST)
    work.compile("host", "host.c")
    for name, size in ("one", 1000), ("two", 3000):
        work.compile(
            f"{name}.so", "plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}"
        )
    work.run("operf", "--heap=1", "./host", "./one.so", "one", "./two.so", "two")
    stacks = stacks_of(work, "--measure=alloc-count")
    found = {stack[-2:]: count for stack, count in stacks.items() if stack[-1] in ("one", "two")}
    assert found == {("main", "one"): 50000, ("main", "two"): 50000}


SCRIPT = """import ctypes, threading
SIZE = 100003
get, get_with_gil = ctypes.CDLL(None).malloc, ctypes.PyDLL(None).malloc
def leaf(): get_with_gil(SIZE)
def left(): leaf()
def right(): leaf(); leaf()
def without_gil(): get(SIZE)
def run():
    for _ in range(100): left(); right()
    for _ in range(10): without_gil()
run()
thread = threading.Thread(target=run)
thread.start()
thread.join()
for number in range(20):
    exec(f"def brief{number}(): leaf()\\n" + "\\n" * number + f"brief{number}()", {"leaf": leaf})
"""


@pytest.mark.parametrize("version", pythons.KNOWN)
def test_each_allocation_of_python_has_its_own_frames(work, version):
    """The functions that exec() makes are freed at once, and the script ends soon after."""
    work.write("app.py", SCRIPT)
    work.run("operf", "--heap=1", pythons.python_for(work, version), "-S", "app.py")
    found = collections.Counter()
    for stack, size in stacks_of(work).items():
        names = [name.split()[0] for name in stack if name.endswith(("(app.py)", "(<string>)"))]
        assert pythons.UNKNOWN not in stack
        found[tuple(name for name in names if name != "<module>")] += size // 100003
    assert +found - collections.Counter({(): found[()]}) == {
        ("run", "left", "leaf"): 200,
        ("run", "right", "leaf"): 400,
        ("run", "without_gil"): 20,
        **{(f"brief{number}", "leaf"): 1 for number in range(20)},
    }
