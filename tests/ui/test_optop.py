"""optop, driven in tmux."""

import os
import re
import signal

import pytest

from harness import BUILD, PROGRAMS, needs_root, parser_of
from made_cycles import TimedFile, plant_cycles
from made_session import SampleFile
from planted import Program, plant, split
from terminal import Terminal

pytestmark = pytest.mark.skipif(not (BUILD / "optop").exists(), reason="built without ncursesw")

HOT_LINE = next(
    number
    for number, line in enumerate((PROGRAMS / "phases.c").read_text().splitlines(), 1)
    if "the hot line" in line
)


@pytest.fixture
def terminal():
    opened = []

    def make(workspace, *command, **options):
        opened.append(Terminal(workspace, *command, **options))
        return opened[-1]

    yield make
    for each in opened:
        each.close()


@pytest.fixture
def phases():
    """Starts phases.c in a workspace that has a session directory of its own for the daemon."""
    started = []

    def start(workspace):
        workspace.compile("phases", workspace.source("phases.c"))
        workspace.run("opcontrol", "--session-dir=data")
        started.append((workspace, workspace.start("./phases", start_new_session=True)))
        return started[-1][1].pid

    yield start
    for workspace, process in started:
        process.kill()
        process.communicate()
        workspace.run("opcontrol", "--shutdown", status=None)


@pytest.fixture
def reader(work, demo):
    """A workspace of its own that sees the sessions of demo."""
    (work / "oprofile_data").symlink_to(demo / "oprofile_data")
    work.run("opcontrol", "--session-dir=data")
    return work


def saved_settings(workspace):
    return re.search(r"Saved settings: (.*)", workspace.out("opcontrol", "--status"))[1]


def daemon_pid(workspace):
    return int(re.search(r"pid (\d+)", workspace.out("opcontrol", "--status"))[1])


def assert_agrees_with_opreport(screen, workspace, *spec):
    """The screen must be tall enough for all functions, and wide enough for their names."""
    rows = workspace.symbols("--merge=all", *spec)
    screen.see(rf"whole session: .* in {sum(row.samples for row in rows)} samples")
    screen.until(lambda: len(screen.lines()) == len(rows))
    shown = sorted((line.name, line.percent) for line in screen.lines())
    for (name, percent), row in zip(shown, sorted(rows, key=lambda row: (row.name, row.percent))):
        assert (name, percent) == (row.name, pytest.approx(row.percent, abs=0.0051))


def test_from_choosing_an_event_to_a_saved_session(user, phases, terminal):
    pid = phases(user)
    screen = terminal(user, "oprof_start")
    screen.see(r"set-up +no daemon")
    screen.press("/")
    screen.type("TASK-cl")
    screen.press("Enter", "Right", "Enter")
    screen.type("500000")
    screen.go_to(" Call graph")
    screen.press("Enter")
    screen.type("all")
    screen.go_to(" Processes")
    screen.press("Enter")
    screen.type(str(pid))
    screen.see(rf"--event=task-clock:500000\s+--callgraph=all\s+--pid={pid}\s+--start")

    screen.press("s")
    screen.see_first("early")
    screen.see(r"recording\n task-clock, last 5 s: .* samples +[1-9]\d*/s, 0 lost")
    user.write("turn", "")
    screen.see_first("planted")
    screen.press("Enter")
    screen.see(r"Called by\n.* driver +phases\n.* planted +phases\n>.* in its own code")
    screen.press("Enter")
    screen.see(rf"^>.* {HOT_LINE} +BURN\(10000000\); /\* the hot line")
    screen.press("Enter")
    screen.see(rf"Assembly of planted(.*\n)+> *\d.* [0-9a-f]+  \w+(.*\n)+.*phases.c:{HOT_LINE} ")

    screen.press("d")
    screen.see("all samples so far are written")
    screen.press("t")
    samples = int(screen.see(r"profiler stopped after .*: (\d+) samples")[1])
    screen.see(rf"stopped\n.*whole session: .* in {samples} samples")
    screen.press("S")
    screen.type("first try")
    screen.see('saved; read it with "opreport session:first try"')
    screen.quit()
    rows = user.symbols("session:first try")
    assert {row.name for row in rows[:2]} == {"early", "planted"}
    assert sum(row.samples for row in rows) == samples

    # With no current session and no daemon, the saved one is the last.
    user.run("opcontrol", "--shutdown")
    screen = terminal(user, "optop")
    screen.see(rf'session "first try" .* stored\n.* in {samples} samples')
    screen.quit()


def test_outlives_resets_and_a_daemon_that_hangs_or_dies(work, phases, terminal):
    work.run("opcontrol", f"--pid={phases(work)}", "--start")
    screen = terminal(work, "optop")
    screen.see_first("early")
    screen.press("w", "Enter")
    screen.see("Source of early")
    work.write("turn", "")
    work.run("opcontrol", "--stop", "--reset")
    screen.see("There is no current session")
    screen.press("1", "s")
    screen.see_first("planted")
    assert "early" not in screen.text()

    pid = daemon_pid(work)
    os.kill(parser_of(pid) or pid, signal.SIGSTOP)
    try:
        screen.see(r"nothing written for \d+ s")
        screen.press("2")
        screen.see_first("phases")
    finally:
        os.kill(pid, signal.SIGKILL)
    screen.see(r"no daemon\n(.*\n)+.*a recording has no end")
    screen.see_first("phases")

    screen.press("R", "n")
    assert work.symbols()[0].name == "planted"
    screen.press("s")
    screen.see("recording$")
    screen.press("R")
    screen.see(r"Reset\? \(y/n\)")
    screen.press("y")
    screen.see("the session is reset")
    screen.see_first("phases")
    screen.press("n")
    assert "has no end" not in screen.see(r"notes on(.*\n)+")[0]
    screen.quit()
    assert "Profiler: running" in work.out("opcontrol", "--status")


@pytest.mark.alone
@needs_root
def test_following_the_system_ends_in_the_figures_of_opreport(work, phases, terminal):
    phases(work)
    work.run("opcontrol", "--start")
    screen = terminal(work, "optop", "comm:phases,find", size=(200, 900))
    screen.see_first("early")
    screen.press("w")
    work.shell("touch turn; find /usr/include /usr/share/man -size +1G")
    screen.see(" planted ")
    screen.press("t")
    assert screen.see("profiler stopped")
    assert_agrees_with_opreport(screen, work, "comm:phases,find")
    assert len([line for line in screen.lines() if line.aside == "kallsyms"]) > 3
    screen.quit()


def test_command_is_profiled_with_its_output_kept_aside(work, terminal):
    work.provide("split", "split.c")
    work.run("operf", "./split", "100")
    work.compile("phases", work.source("phases.c"))
    screen = terminal(work, "optop", "--window=1s", "-o", "log", "./phases")
    screen.until(lambda: screen.lines())
    assert screen.lines()[0].name != "sixty"
    screen.see_first("early")

    screen.press("Space")
    screen.see("FROZEN")
    frozen = screen.text()
    work.write("turn", "")
    work.wait_for(
        lambda: any(row.name == "planted" and row.samples > 600 for row in work.symbols())
    )
    assert screen.text() == frozen and "noise" not in frozen
    screen.press("Space")
    screen.until(lambda: screen.see_first("planted") and "early" not in screen.text())
    screen.press("w")
    screen.see(r"whole session(.*\n)+.* early ")

    screen.press("S")
    screen.see("stop the recording with t")
    screen.press("o")
    screen.see(r"\\x1b\[2Jnoise on stderr")
    screen.press("Escape")
    work.write("finish", "")
    screen.see("ended with status 3")
    screen.press("S")
    screen.type("kept")
    screen.see("saved; ")
    assert "samples cover" in screen.quit(3)
    assert work.sessions() == ["current", "kept", "previous"]
    log = (work / "log").read_text()
    assert "noise on stderr" in log and "noise on the terminal" not in log + screen.text()


def test_leaving_detaches_from_a_process(work, phases, terminal):
    pid = phases(work)
    screen = terminal(work, "optop", "--pid", str(pid))
    screen.see_first("early")
    screen.press("3")
    assert screen.see_first("phases").aside == str(pid)
    screen.quit()
    os.kill(pid, 0)
    assert work.symbols()[0].name == "early"


@pytest.mark.loses_samples
def test_lost_samples_are_shown(work, phases, terminal):
    work.run("opcontrol", f"--pid={phases(work)}", "-F", "5000", "--ring-size=16K", "--start")
    screen = terminal(work, "optop")
    screen.see(r"/s, \d+ lost")
    pid = parser_of(daemon_pid(work)) or daemon_pid(work)
    os.kill(pid, signal.SIGSTOP)
    try:
        screen.see("nothing written")
    finally:
        os.kill(pid, signal.SIGCONT)
    screen.press("t")
    lost = int(screen.see(r"profiler stopped .* (\d+) lost")[1])
    assert lost > 0
    screen.see(rf"whole session: .* {lost} lost$")
    screen.press("n")
    screen.see(rf"{lost} \S+ samples .* were lost")
    screen.quit()


def test_leaving_ends_even_a_stubborn_command(work, terminal):
    screen = terminal(
        work, "optop", "bash", "-c", "trap '' TERM; echo $$ >child; while :; do :; done"
    )
    screen.until(screen.lines)
    screen.press("q")
    screen.until(lambda: "Ctrl-C kills its command" in screen.said())
    screen.press("C-c")
    assert "samples cover" in screen.finish()
    assert not os.path.exists(f"/proc/{int((work / 'child').read_text())}")
    assert "has no end" not in work.run("opreport").stderr


def test_generated_code_is_renamed_when_its_names_come(work, terminal):
    work.provide("jit", "jit.c")
    screen = terminal(work, "optop", "./jit", "dump", size=(160, 200))
    screen.until(screen.lines)
    screen.press("w")  # so that the sums of the whole session begin before the names come
    screen.see("ended with status 0")
    if "last 5 s" in screen.text():  # the program had ended before the key came
        screen.press("w")
    assert_agrees_with_opreport(screen, work)
    screen.see_first("first")
    screen.press("Enter")
    screen.see(r"Assembly of first(.*\n)+.*up\.js:11")
    screen.quit()


def test_rankings_of_a_stored_session(reader, terminal):
    screen = terminal(reader, "optop", "session:threads", size=(160, 200))
    assert_agrees_with_opreport(screen, reader, "session:threads")
    for key, expected in (
        ("2", {"libplugged.so": 50, "demo": 50}),
        ("3", {"demo": 100}),
        ("4", {"worker": 50, "demo": 50}),
    ):
        screen.press(key)
        screen.see(rf"\[{key} ")
        shares = {line.name: line.percent for line in screen.lines()}
        assert shares == expected
    screen.press("/")
    screen.type("WORK")
    screen.see(r"/WORK: 50\.00%")
    screen.press("Enter")
    screen.see(r"Functions in thread \d+ \(worker\)")
    assert screen.lines()[0].name == "plugged" and " sixty " not in screen.text()
    screen.press("Left", "Left")
    screen.until(lambda: "/WORK" not in screen.text() and " demo " in screen.text())
    screen.press("R")
    screen.see("this is not the daemon's session")
    screen.quit()


def test_callers_and_lines_have_the_figures_of_the_reports(reader, terminal):
    own = {row.name: row.percent for row in reader.symbols()}
    screen = terminal(reader, "optop", size=(100, 150))
    screen.see_first("plugged")
    screen.press("Down", "Enter")
    screen.see("Callers and callees of sixty")
    screen.press("Home", "Down", "Enter")
    screen.see("Callers and callees of main")
    shares = {line.name: line.percent for line in screen.lines()}
    assert (shares["sixty"], shares["ten"]) == (33.33, 16.67)
    screen.press("Left", "Left", "a", "a")
    screen.see("Assembly of sixty")
    hottest = next(line for line in screen.lines() if line.is_chosen)
    assert hottest.percent == max(line.percent for line in screen.lines())
    screen.press("Left")
    screen.see("Source of sixty")
    files = [line.percent for line in screen.lines() if line.name in ("demo.c", "spin.h")]
    assert sum(files) == pytest.approx(own["sixty"], abs=0.01)
    screen.quit()


def test_one_key_steps_through_the_events(reader, terminal):
    screen = terminal(reader, "optop", "session:events")
    screen.see(r"cpu-clock \[1/2\], whole session: \d+ ms in .*\n.*\n +% +time ")
    faults = sum(row.samples for row in reader.symbols("session:events", "event:page-faults"))
    screen.press("e")
    screen.see(rf"page-faults \[2/2\], whole session: {faults} in {faults} .*\n.*\n +% +events ")
    screen.press("e")
    screen.see_first("plugged")
    screen.quit()


def test_the_same_key_steps_through_measures(work, terminal):
    work.write(
        "blocks.c",
        """#include <stdlib.h>
        void *volatile kept;
        void small(void) { for (int i = 0; i < 1024; i++) free(kept = malloc(256)); }
        void large(void) { for (int i = 0; i < 3; i++) kept = malloc(256 << 10); }
        int main(void) { small(); large(); return 0; }""",
    )
    work.compile("blocks", "blocks.c", "-O0", "-finstrument-functions")
    screen = terminal(work, "optop", "--heap=1", "./blocks", env={"LC_ALL": "C"})
    screen.see(r"ended with status 0\n alloc-bytes \[1/\d+\], whole session: 1.0 MiB")
    assert [line[1:4] for line in screen.lines()] == [
        (75, "768.0 KiB", "large"),
        (25, "256.0 KiB", "small"),
    ]
    screen.press("e")
    assert screen.see_first("small").figure == "1024"
    screen.press("e")
    screen.see(r"live-bytes \[3/\d+\], at the end: 768.0 KiB")
    assert [line.name for line in screen.lines()] == ["large"]
    screen.press(*"eeeeeE", "e")
    screen.see(r"mean-size .*\n.*\n +bytes +function .*\n> +256.0 KiB #+ large .*\n +256 B +small")
    screen.quit()

    screen = terminal(work, "optop", "--trace", "./blocks")
    screen.see(r"ended with status 0\n self-time ")
    screen.press("e")
    screen.see(r"calls \[2/\d\], whole session: 3 ")
    assert sorted(line.name for line in screen.lines()) == ["large", "main", "small"]
    screen.quit()


def test_follows_a_resize(reader, terminal):
    screen = terminal(reader, "optop")
    screen.see_first("plugged")
    for columns, rows in (130, 40), (20, 5), (1, 1), (50, 14), (80, 24):
        screen.tmux("resize-window", "-x", columns, "-y", rows)
        if columns == 20:
            screen.see(r"needs 50\s+columns")
        elif columns > 20:
            screen.see(rf"\A.{{{columns - 7}}}stored\n(.*\n){{{rows - 2}}} Enter open")
        screen.press("Enter", "Enter", "Enter", "1", "?", "x", "Tab", "Right", "End", "Tab")
        screen.until(lambda: columns < 50 or screen.lines())
    screen.quit()


def test_colour_and_unicode_are_optional(reader, terminal):
    colour = re.compile(r"\x1b\[(\d+;)*3[1-8][;m]")
    for env in {}, {"NO_COLOR": "1"}, {"TERM": "vt100", "LC_ALL": "C"}:
        screen = terminal(reader, "optop", env=env)
        assert screen.see_first("plugged").is_chosen
        assert bool(colour.search(screen.text("-e"))) == (not env)
        assert ("########" in screen.text()) == screen.text().isascii() == ("TERM" in env)
        screen.quit()


def test_names_stay_text(work, terminal):
    name = "a\x1b]2;x\a\x1b[2J\u6f22"
    work.provide("split", "split.c")
    work.run("objcopy", f"--redefine-sym=sixty={name}", "split", "b\n\x1b[1m")
    plant(work, Program(work / "b\n\x1b[1m", like=work / "split"), split(200))
    screen = terminal(work, "optop", "--session-dir=oprofile_data")
    assert screen.see_first("a\\x1b]2;x\\x07\\x1b[2J\u6f22").aside == r"b\x0a\x1b[1m"
    screen.press("Enter", "Enter", "Enter")
    screen.see(r"Assembly of a\\x1b\]2;x")
    screen.press("4")
    screen.see_first(r"b\x0a\x1b[1m")
    assert screen.tmux("display", "-p", "#{pane_title}") != "x\n"
    screen.quit()


@pytest.mark.parametrize(
    "name, status", [("INT", 0), ("TERM", 0), ("HUP", 0), ("QUIT", 131), ("SEGV", 139)]
)
def test_terminal_is_restored_after_a_signal(reader, terminal, name, status):
    screen = terminal(reader, "prlimit", "--core=0", "optop")
    screen.see_first("plugged")
    screen.signal(signal.Signals[f"SIG{name}"])
    screen.finish(status)


def test_recording_is_completed_when_the_terminal_goes(work, terminal):
    work.compile("phases", "phases.c")
    screen = terminal(work, "optop", "./phases")
    screen.see_first("early")
    screen.close()
    work.wait_for(lambda: re.search("samples cover|Sanitizer|runtime error", screen.said()))
    assert "samples cover" in screen.said()
    assert "has no end" not in work.run("opreport").stderr


def test_set_up_checks_what_is_typed(work, terminal):
    work.run("opcontrol", "--session-dir=data", "--retain=1h")
    screen = terminal(work, "optop", "--setup")
    screen.see(r"set-up(.*\n)+>\[ \] cpu-clock(.*\n)+ CPU time, by timer \(least count 10000\)")
    screen.press("Enter", "Right", "Enter")
    screen.type("9999")
    screen.see("the count of cpu-clock must be a whole number of at least 10000")
    screen.press("Down", "Space", "Down", "Space")
    screen.see("cpu-clock must sample kernel or user code")
    screen.go_to(" Buffer size")
    screen.press("Enter")
    screen.type("lots")
    screen.see("Not saved: --ring-size must be a size")
    assert "lots" not in saved_settings(work)
    screen.press("Enter")
    screen.type(" 2m ")
    screen.go_to(r" \[ \] thread")
    screen.press("Space")
    wanted = "--event=cpu-clock::0:0:1 --separate=thread --retain=1h --ring-size=2m"
    screen.until(lambda: saved_settings(work).endswith(wanted))
    command = screen.see(r"\$ (opcontrol[^$]*--start)")[1]
    assert command.split() == ["opcontrol", *saved_settings(work).split(), "--start"]

    work.run("opcontrol", "--event=page-faults:7", "--separate=none")
    screen.see(r"\[x\] page-faults")
    screen.see("Count +7$")
    assert screen.quit() == ""


def test_set_up_shows_a_processor_that_is_not_there(work, terminal):
    """libpfm4 is told to describe one, and the kernel refuses its events."""
    if os.uname().machine != "x86_64" or "cycles" in work.out("ophelp", "--get-default-event"):
        pytest.skip("needs an x86-64 machine without counters")
    loads = ["cycles", "instructions", "branches", "branch-misses", "cache-misses"]
    events = ",".join(["INST_RETIRED", *loads, "bus-cycles", "ref-cycles", "cache-references"])
    work.write(
        ".config/opsight/daemon.conf", f"[daemon]\nsession-dir={work.path}\nevent={events}\n"
    )
    screen = terminal(work, "oprof_start", env={"LIBPFM_FORCE_PMU": "skl"})
    screen.see("--event=INST_RETIRED,")
    screen.press("/")
    screen.type("L2_RQSTS")
    screen.see(r"> -  L2_RQSTS(.*\n)+ Not available: this machine has no hardware counters")
    screen.press("Enter")
    screen.see("cannot sample L2_RQSTS")
    screen.press("Right")
    screen.go_to(r" \[ \] mask 0x01 PREC_DIST")
    screen.press("Space")
    screen.see(r"> \[x\] mask 0x01 PREC_DIST(.*\n)+.*--event=INST_RETIRED::PREC_DIST,")
    screen.see("Not saved: ")
    assert "the settings are not saved: cannot open INST_RETIRED" in screen.quit()


def test_with_nothing_to_show_it_opens_the_set_up(user, terminal):
    if os.path.exists("/var/lib/oprofile/samples"):
        pytest.skip("the system's daemon has sessions")
    screen = terminal(user, "optop")
    screen.see(r"set-up +no daemon")
    screen.press("?")
    screen.see(r"keys\n(.*\n)+.*search the names(.*\n)+ q +leave")
    screen.press("x", "Tab")
    screen.see("There is no current session")
    screen.quit()


def test_mended_settings_are_taken_up(work, terminal):
    work.write(".config/opsight/daemon.conf", "nonsense")
    screen = terminal(work, "oprof_start", "--session-dir=data")
    screen.see("cannot read the settings")
    work.write(".config/opsight/daemon.conf", "[daemon]\nfrequency=49\n")
    screen.see("Frequency +49$")
    screen.press("Enter")
    assert screen.quit() == ""
    saved = (work / ".config/opsight/daemon.conf").read_text()
    assert saved.split() == ["[daemon]", "event=cpu-clock", "frequency=49"]


def test_without_a_terminal_it_points_to_opreport(work):
    assert "use opreport" in work.error("optop", "touch", "ran")
    assert not (work / "ran").exists()


@pytest.mark.parametrize(
    "command, status, message",
    [
        ("TERM=dumb optop", 1, "cannot show a screen; set TERM, or use opreport"),
        ("optop nowhere", 127, "cannot run nowhere: command not found"),
        ("optop -e cpu-clok true", 1, "did you mean cpu-clock"),
        ("optop -d . session:none", 1, "no session"),
        ("optop --session-dir=none", 1, "no session in none"),
        ("optop sesion:x", 1, "did you mean session:"),
        ("optop event:x -w 2s", 1, "put -w before the profile specification"),
        ("optop -g", 1, "need a command or --pid"),
        ("optop --window=0", 1, "--window must be from 1s to 10m"),
        ("oprof_start true", 1, "the set-up screen is for the daemon"),
    ],
)
def test_mistakes_are_explained(work, terminal, command, status, message):
    work.run("opcontrol", "--session-dir=data")
    assert message in terminal(work, *command.split()).finish(status)


def test_cycles_are_time_and_samples_of_equal_weight(work, terminal):
    work.provide("split", "split.c")
    plant_cycles(work, split(1000))
    screen = terminal(work, "optop", "--session-dir=oprofile_data")
    screen.see(r"cycles, whole session: 1\.00 s in 1000 samples")
    screen.see(r"60\.00 +600 ms .*sixty")


def test_cycles_have_their_measured_time_and_no_idle_task(work, terminal):
    TimedFile(work).run("big", 600, ghz=3).run("small", 400, ghz=1).run("idle", 200, ghz=1).end()
    screen = terminal(work, "optop", "--session-dir=oprofile_data")
    screen.see(r"1\.00 s in 1000 samples(.*\n)+.*60\.00 +600 ms .*big.*\n.*40\.00 +400 ms .*small")


def test_services_and_hosts(work, terminal):
    for number, (host, count) in enumerate([("alpha", 30), ("beta", 10)], 1):
        file = SampleFile(work, name=f"{number:08}", header={11: host, 21: host})
        file.samples({"charge": count}, task={12: "billing"}).samples({"sell": 5}).end()
    screen = terminal(work, "optop", "session:current")
    screen.see("charge")
    screen.press("6")
    screen.see(r"70.00 .* alpha")
    screen.press("5")
    screen.see(r"80.00 .* billing")
    screen.press("Enter")
    screen.see("Functions in service billing")
    assert [line.name for line in screen.lines()] == ["charge"]


def test_keys_leave_an_always_on_daemon_alone(work, terminal):
    target = f"--pid={os.getpid()}", "--no-children", "--event=cpu-clock"
    work.run("opcontrol", "--session-dir=data", "--retain=1h", "--start", *target)
    try:
        screen = terminal(work, "optop", "--setup")
        screen.see("set-up")
        screen.press("t")
        screen.see("--stop would end the always-on recording")
        screen.press("R", "y")
        screen.see("--reset would delete the always-on history")
        assert "Profiler: running" in work.out("opcontrol", "--status")
    finally:
        work.run("opcontrol", "--shutdown", "--force")
