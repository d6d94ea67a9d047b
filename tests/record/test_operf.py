"""operf's options, sessions and messages, and the layout of the first reports."""

import re

import pytest

from bounds import assert_nothing_missing, expect_near
from harness import CLOCK, SPLIT, assert_shares, needs_hidden_kernel


@pytest.fixture
def work(work):
    work.provide("split", "split.c")
    work.provide("other", "split.c", "-DFIRST=other")
    return work


def kept_files(work):
    return len(list((work / "oprofile_data/images").iterdir()))


@pytest.mark.statistical
def test_closing_line(anyone):
    anyone.provide("split", "split.c")
    result = anyone.run("operf", CLOCK, "./split", 1000)
    line = re.fullmatch(
        r"operf: (\d+) samples cover ([\d.]+) m?s of ([\d.]+) s CPU time, in "
        r"[\d.]+ s wall time; session in oprofile_data/samples/current",
        result.stderr.splitlines()[-1],
    )
    expect_near([int(line[1]), float(line[3])], [997, 1], rel=0.05)
    assert int(line[1]) == sum(row.samples for row in anyone.symbols())
    assert result.stdout == ""
    assert_nothing_missing(result.stderr)


def test_the_last_ten_runs_are_kept_and_unused_copies_go(work):
    work.run("operf", "./split", 100)
    work.run("operf", "--", "./other", 100)
    assert work.symbols("session:previous")[0].name == "sixty"
    assert work.symbols()[0].name == "other"
    copies = {path.read_bytes() for path in (work / "oprofile_data/images").iterdir()}
    assert {(work / name).read_bytes() for name in ("split", "other")} <= copies
    for number in range(8):
        work.run("operf", "--keep-images=none", "false", number, status=1)
    listed = work.json("opreport", "--sessions")["sessions"]
    names = [f"unsaved-{number}" for number in range(1, 9)] + ["previous", "current"]
    assert [session["name"] for session in listed] == names
    assert [session["command"] for session in listed[:3]] == [
        "./split 100",
        "./other 100",
        "false 0",
    ]
    assert work.symbols("session:unsaved-1")[0].name == "sixty"
    assert "are for older runs" in work.error("operf", "--save=unsaved-20", "true")

    (work / "oprofile_data/samples/unsaved-2").rename(work / "oprofile_data/samples/unsaved-02")
    for _ in range(3):
        work.run("operf", "--keep-images=none", "true")
    names = ["current", "previous", "unsaved-02"] + [f"unsaved-{n}" for n in range(4, 12)]
    assert work.sessions() == sorted(names)
    copies = {path.read_bytes() for path in (work / "oprofile_data/images").iterdir()}
    assert (work / "split").read_bytes() not in copies


@pytest.mark.statistical
def test_append_and_save(work):
    work.run("operf", "--save=first run", "./split", 200)
    work.run("operf", "-a", "./other", 200)
    assert work.sessions() == ["current", "first run"]
    assert_shares(work.symbols(), {"sixty": 30, "other": 30})
    assert_shares(work.symbols("session:first run"), SPLIT)
    assert "exists" in work.error("operf", "--save=first run", "touch", "ran")
    assert "cannot name a session" in work.error("operf", "--save=../x", "touch", "ran")
    assert not (work / "ran").exists()


@pytest.mark.statistical
@pytest.mark.parametrize(
    "options, samples",
    [
        (["-F", "4000"], 1200),
        (["--freq=100", CLOCK], 30),
        (["-e", "CPU-CLOCK:500000"], 600),
        (["--events=task-clock:250000:0:0:1", "-l", "-V", "all"], 1200),
    ],
)
def test_rates(work, options, samples):
    rows = work.profile(*options, "./split", 300)
    expect_near(sum(row.samples for row in rows), samples, rel=0.08)


def test_copies_obey_policy_and_quota(work):
    work.run(
        "operf", "--keep-images=all", "-e", "page-faults:1", "sh", "-c", "ls /usr/bin >/dev/null"
    )
    assert kept_files(work) >= 3
    said = work.run("operf", "-d", "small", "--keep-quota=1K", "./split", 50).stderr
    assert re.search("/split is not kept .*--keep-quota", said)


@pytest.mark.parametrize(
    "command, status, message",
    [
        (["no-such-program"], 127, "cannot run no-such-program: command not found"),
        (["other"], 127, r"put \./ before"),
        (["./text"], 127, "interpreter or loader is missing"),
        (["/etc/passwd"], 126, "cannot run /etc/passwd: Permission denied"),
        ([], 1, "nothing to profile"),
        (["-e", "cpu-clokc", "true"], 1, 'unknown event "cpu-clokc"; did you mean cpu-clock?'),
        (["-e", "cpu-clock:5", "true"], 1, "count of cpu-clock must be .* at least 10000"),
        (["-e", "cpu-clock:100000:7", "true"], 1, 'no unit mask "7"'),
        (["-e", "cpu-clock:100000:0:0:0", "true"], 1, "turned off for both"),
        (["-e", "cpu-clock:100000:0:1:1:1", "true"], 1, "too many fields"),
        (["-e", "cs,CS", "true"], 1, "given twice|use sudo"),
        (["-F", "0", "true"], 1, "--frequency must be"),
        (["-F", "99999999", "true"], 1, "at most|above this kernel's limit"),
        (["-k", "text", "true"], 1, "text is not an ELF file"),
        (["--apend", "true"], 1, "did you mean --append"),
        (["-d", "text/sub", "true"], 1, "cannot write to the session directory text/sub"),
    ],
)
def test_run_that_fails_to_start_replaces_nothing(work, command, status, message):
    work.write("text", "#!/no/such/shell\n")
    work.run("operf", "./split", 30)
    assert re.search(message, work.error("operf", *command, status=status))
    assert work.sessions() == ["current"] and work.symbols()[0].name == "sixty"


def test_unwritable_directory(user):
    assert re.search(
        r"cannot write to the session directory /usr/here \(.*Permission denied",
        user.error("operf", "-d", "/usr/here", "true"),
    )


@needs_hidden_kernel
def test_privileged_options_say_what_is_needed(user):
    assert "paranoid=0" in user.error("operf", "--per-cpu", "true")
    assert "paranoid=1" in user.error("operf", "-e", "cpu-clock:100000:0:1:0", "true")
    assert "paranoid=1" in user.error("operf", "-e", "context-switches", "true")


def test_oprofiles_own_directory_is_left_alone(work):
    work.write("oprofile_data/samples/current/{root}/a", "samples")
    assert "written by OProfile" in work.error("operf", "true")
    assert "written by OProfile" in work.error("opreport")
    assert work.sessions() == ["current"]


def test_three_kinds_of_nothing(work):
    assert "no session in oprofile_data; record one" in work.error("opreport")
    work.run("operf", "-e", "cpu-clock:1000000000", "true")
    assert 'session "current" has no samples: cpu-clock gave none' in work.error("opreport")
    assert work.count("stored") == 0
    work.run("operf", "-e", "cpu-clock,page-faults", "./split", 50)
    assert work.error("opreport", "event:cycles") == (
        'opreport: no samples match event:cycles; session "current" has cpu-clock and page-faults'
    )
    assert re.search("no samples match libz.so; .* has .*split", work.error("opreport", "libz.so"))
    assert "which has current, previous" in work.error("opreport", "session:old")


def test_thread_and_cpu_columns(work):
    work.run("operf", "-t", "sh", "-c", "./split 100; ./other 100")
    assert work.out("opreport", "-l").count("Processes with a thread ID of") >= 2
    columns = {row.name: row.columns for row in work.symbols()}
    assert not any(a and b for a, b in zip(columns["sixty"], columns["other"]))
    work.run("operf", "-c", "./split", 100)
    assert re.search(r"^Samples on CPU \d+$", work.out("opreport", "-l"), re.M)


def test_closed_pipe_is_quiet_and_full_disk_is_not(work):
    work.run("operf", "./split", 50)
    said = work.shell("env --default-signal=PIPE opreport -l | true").stderr
    assert "pipe" not in said.lower() and "cannot" not in said
    assert "No space left" in work.shell("opreport >/dev/full", status=1).stderr


def test_damage_is_reported(work):
    work.run("operf", "-e", "cpu-clock", "./split", 1300)
    path = work / "oprofile_data/samples/current/cpu-clock/00000001.ops"
    data = bytearray(path.read_bytes())
    data[-60] ^= 1
    path.write_bytes(data)
    assert "is damaged: 1 of its blocks" in work.run("opreport").stderr
    path.write_bytes(data[:-100])
    assert "has no end" in work.run("opreport").stderr


@pytest.mark.statistical
def test_time_window_has_no_false_gap(work):
    work.run("operf", "./split", 1500)
    assert_nothing_missing(work.run("opreport", "-l", "time:0.9s-1.2s").stderr)


def test_saved_session_is_not_counted_twice(work):
    work.run("operf", "--save=copy", "./split", 100)
    assert work.symbols("session:copy,current") == work.symbols()


def test_warnings_survive_a_closed_pipe(work):
    work.run("operf", "sh", "-c", "./split 20; sleep 0.5")
    assert (
        "waiting"
        in work.shell("(sleep 0.2; exec env --default-signal=PIPE opreport -l) | true").stderr
    )
