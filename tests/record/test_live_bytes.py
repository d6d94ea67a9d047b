"""The measure live-bytes: of a program that runs, that has ended, and whose recorder was killed."""

import json
import pathlib
import re
import subprocess
import time
import types

import pytest

from harness import parser_of
from made_session import stored_processes

TABLE = 10_000_000
LIVE = "--measure=live-bytes"


def held(work, *arguments):
    """The live bytes of the server's own functions, or nothing while the session is empty."""
    said = work.run("opreport", "-l", "--json", LIVE, *arguments, status=None).stdout
    symbols = json.loads(said)["symbols"] if said else []
    names = "load_table", "parse_request", "remember_client"
    return {s["name"]: s["counts"][0]["weight"] for s in symbols if s["name"] in names}


def holding(leaked):
    return {"load_table": TABLE, "remember_client": leaked}


@pytest.fixture(scope="module")
def server(new_workspace):
    """What was seen of a server while it leaked. Its recorder is then killed."""
    work = new_workspace(True)
    work.provide("server", "leaky_server.c")
    began = time.time()
    recorder = work.start("operf", "--heap=1", "./server", stdin=subprocess.PIPE)
    seen = types.SimpleNamespace(work=work, windows=[])
    try:
        for leaked in 20_000, 40_000:
            recorder.stdin.write("200\n")
            recorder.stdin.flush()
            assert recorder.stdout.readline() == "served\n"
            work.wait_for(lambda: held(work) == holding(leaked))
            # The window lies ahead, and the server is idle until it has been recorded.
            end = int(10 * (time.time() - began)) + 3
            seen.windows.append(f"time:{end - 1}00ms-{end}00ms")
            work.wait_for(lambda: held(work, seen.windows[-1]))
            time.sleep(0.2)
        seen.diff = work.out("opdiff", LIVE, "{", seen.windows[0], "}", "{", seen.windows[1], "}")
        seen.peak = work.error("opreport", "-l", "--measure=peak-bytes")
        seen.all = work.run("opreport", "-l", "--measure=alloc-bytes,leaked-bytes")
        subprocess.run(["kill", "-KILL", str(recorder.pid), str(parser_of(recorder.pid))])
    finally:
        recorder.kill()
        recorder.communicate()
    return seen


def test_two_windows_of_a_running_server_show_its_leak(server):
    assert re.search(r"20000 B +40000 B +\+20000 B .* more +remember_client", server.diff)
    assert re.search(r"9\.5 MiB +9\.5 MiB +\+0 B", server.diff)
    assert "parse_request" not in server.diff and "a second" not in server.diff
    assert not re.search(r"(more|less) +load_table", server.diff)


def test_peaks_and_leaks_of_a_running_program_are_not_given_as_zero(server):
    assert "peak-bytes is not known" in server.peak and "live-bytes" in server.peak
    assert (
        "leaked bytes" not in server.all.stdout
        and "running processes are unknown" in server.all.stderr
    )


def test_a_killed_recorder_leaves_the_levels(server):
    work = server.work
    assert held(work) == holding(40_000)
    assert held(work, server.windows[0]) == holding(20_000)
    assert "is not known" in work.error("opreport", "--measure=leaked-bytes", server.windows[0])


def test_time_has_the_level_at_the_end_of_each_slice(server):
    # A slice may end while a request's block is live.
    lasting = "--ignore=parse_request"
    document = server.work.json("opreport", "--by=time", LIVE, lasting)
    levels = [each["weight"] for each in document["slices"]]
    assert document["rate_unit"] == "level" and levels == sorted(levels)
    assert levels[-1] == server.work.figures("live-bytes").total()
    assert levels[-1] - 20_000 in levels
    assert "with the level at their end" in server.work.out("opreport", "--by=time", LIVE)


def test_exports_have_the_level(server):
    work = server.work
    folded = work.out("opexport", LIVE, server.windows[0])
    assert re.search(r"main;remember_client 20000\n", folded) and "parse_request" not in folded
    work.run("opexport", "-f", "pprof", "-o", "live.pb", LIVE)
    work.run("opimport", "--session-dir=again", "live.pb")
    assert held(work, "--session-dir=again") == holding(40_000)


def test_an_archive_of_some_time_has_its_level_and_can_be_added_to(server):
    work, (first, second) = server.work, server.windows
    work.run("oparchive", "-o", "kept", first)
    assert held(work, "archive:kept") == holding(20_000)
    assert not work.figures("alloc-bytes", "archive:kept").total()
    work.run("oparchive", "-o", "kept")
    assert held(work, "archive:kept", first) == holding(20_000)
    assert held(work, "archive:kept", second) == holding(40_000)
    assert "not added again" in work.run("oparchive", "-o", "kept").stderr


def test_an_archive_of_some_time_lacks_the_arguments_of_earlier_programs(work):
    work.write("script", "sleep 0.5421; sleep 1; ls")
    work.run("operf", "--heap=1", "sh", "script")
    work.run("oparchive", "-o", "kept", "time:-500ms")
    shown = "opreport", "--by=process", "--measure=all", "--json"
    assert "0.5421" in work.out(*shown)
    assert b"0.5421" not in stored_processes(work / "kept")


def test_what_ends_with_the_command_keeps_its_level_and_earlier_processes_do_not(work):
    work.provide("server", "leaky_server.c")
    work.run("operf", "--heap=1", "./server", input="10\n")
    assert held(work) == holding(1000)
    work.write("50", "50\n")
    work.write("20", "20\n")
    work.run("operf", "--heap=1", "sh", "-c", "./server <50; ./server <20; exit")
    assert held(work) == holding(2000)


def test_a_report_has_the_last_run_and_a_diff_has_each(work):
    work.provide("server", "leaky_server.c")
    for requests in "30", "50":
        work.write("in", requests + "\n")
        work.run("operf", "--heap=1", "--repeat=2", "sh", "-c", "exec ./server <in")
    assert held(work) == holding(5000)
    assert re.search(r"3000 B +5000 B .* more +remember_client", work.out("opdiff", LIVE))


def test_a_session_without_levels_opens_and_says_so(work):
    old = f"--session-dir={pathlib.Path(__file__).parents[1] / 'data/format-1/heap'}"
    assert "live-bytes" not in work.out("opreport", "-l", "--measure=all", old)
    assert '"live-bytes"' not in work.out("opreport", "--html", old)
    assert "without live-bytes" in work.error("opreport", LIVE, old)


GROWER = """#include <stdlib.h>
#include <unistd.h>
void *volatile kept;
static void *cache[256];
#define EACH(count) for (int i = 0; i < (count); i++)
__attribute__((noipa)) void store(int count) { EACH(count) kept = malloc(1 << 18); }
__attribute__((noipa)) void renew(void) { EACH(256) free(cache[i]), cache[i] = malloc(1 << 18); }
int main(void) {
    char step;
    for (int count = 1024; read(0, &step, 1) > 0; count = 256) {
        store(count);
        renew();
        if (write(1, "done\\n", 5) < 0) return 1;
    }
}"""


def test_a_small_leak_shows_beside_a_large_heap_at_the_usual_rate(work):
    """store() holds 256 MiB and leaks 64 MiB. renew() replaces all of its 64 MiB."""
    work.write("grower.c", GROWER)
    work.compile("grower", "grower.c")
    began = time.time()
    recorder = work.start("operf", "--heap", "./grower", stdin=subprocess.PIPE)
    try:
        print(file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "done\n"
        end = int(10 * (time.time() - began)) + 2
        early, past = f"time:0-{end}00ms", f"time:{end + 1}00ms-"
        work.wait_for(lambda: work.run("opreport", LIVE, past, status=None).stdout)
        print(file=recorder.stdin, flush=True)
    finally:
        recorder.communicate()
    for first, second, verdict in (early, "time:-1ms", "slower"), ("time:0-", early, "faster"):
        said = work.out("opdiff", LIVE, "--format=json", "{", first, "}", "{", second, "}")
        rows = {row["name"]: row["changes"][0] for row in json.loads(said)["rows"]}
        store, renew = rows["store"], rows["renew"]
        assert store["verdict"] == verdict
        for row, resampled in (
            (store, abs(store["after"] - store["before"])),
            (renew, renew["after"] + renew["before"]),
        ):
            margin = (row["high"] - row["low"]) / 2
            assert margin == pytest.approx(1.96 * (resampled * 2**19) ** 0.5, rel=0.01)


def test_a_running_program_is_warned_of_once(work):
    work.write(
        "own.c",
        """#include <stdio.h>
        void *__libc_malloc(size_t);
        void *malloc(size_t size) { return __libc_malloc(size); }
        int main(void) { return getchar() != EOF; }""",
    )
    work.compile("own", "own.c")
    recorder = work.start("operf", "--heap", "./own", stdin=subprocess.PIPE)
    warning = "of their own: 1;"
    try:
        work.wait_for(lambda: warning in work.run("opreport", LIVE, status=None).stderr)
    finally:
        recorder.communicate()
    assert warning in work.run("opreport", LIVE).stderr


def test_a_running_process_is_told_what_works(work):
    assert "-e page-faults -g" in work.error("operf", "--heap", "--pid=1")
