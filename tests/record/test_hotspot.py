"""Java programs, recorded as they are. OPSIGHT_JAVAS lists the folders of more JDKs, with colons."""

import re
import signal

import pytest

import javas
from bounds import expect_between, expect_near
from harness import SMALL_STACKS, needs_namespaces, needs_root
from javas import ROOT, check_calls, count, expect_split, expect_whole, line_of, plant, stacks_of

pytestmark = [
    pytest.mark.statistical,
    pytest.mark.skipif(not javas.KNOWN, reason="needs a JDK from 11 to 25"),
]
# In the 8,000 samples of this many ms, 3 points of a share are over five standard deviations.
OFTEN, LONG = ("-F", 3999), 2000
FIRST = next(iter(javas.KNOWN.values()), None)


@pytest.fixture(params=javas.KNOWN)
def java(request):
    return javas.KNOWN[request.param] / "bin/java"


def record(work, java, *arguments, options=SMALL_STACKS, **more):
    """The JVM lingers, since compiled code has no name after the recorder's last look at it."""
    plant(work)
    flags = "-Djava.library.path=.", "-Dlinger=50"
    return work.run("operf", *options, java, *flags, *arguments, **more)


def test_the_split_and_its_lines(anyone, java, record_property):
    said = record(anyone, java, "Planted", "split", LONG, options=SMALL_STACKS + OFTEN).stderr
    assert "Java" not in said and "-XX" not in anyone.run("opreport").stderr
    record_property("split", expect_split(anyone))
    stacks = stacks_of(anyone)
    expect_whole(stacks)
    for stack in stacks:
        if re.search(r"Planted\.(sixty|thirty|ten)$", stack) and "[" not in stack:
            assert re.fullmatch(ROOT + r"[^;]+;[^;]+;Planted\.split;Planted\.\w+", stack)


def test_the_split_without_stacks(user):
    record(user, FIRST / "bin/java", "Planted", "split", LONG, options=OFTEN)
    expect_split(user)
    assert re.search(r"^ *\d+ .*// hot: sixty", user.out("opannotate", "-s"), re.M)


def test_the_split_in_the_interpreter(user, java):
    record(user, java, "-Xint", "Planted", "split", LONG, options=SMALL_STACKS + OFTEN)
    expect_split(user)
    expect_whole(stacks_of(user))


def test_callers_of_inlined_methods_have_their_lines(user):
    flags = "-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,Planted::*", "-Xbatch"
    record(user, FIRST / "bin/java", *flags, "Planted", "split", LONG, options=SMALL_STACKS + OFTEN)
    expect_split(user)
    text = user.out("opexport", "--format=callgrind")
    calls = re.findall(r"^calls=.*\n(?:\S+ )?(\d+) ", text, re.M)
    assert {line_of(f"calls: {name}") for name in ("sixty", "thirty", "ten")} <= {*map(int, calls)}


@pytest.mark.parametrize("flags", javas.WAYS_TO_CALL.values(), ids=javas.WAYS_TO_CALL)
def test_prologues_epilogues_and_stubs_have_their_true_callers(user, java, flags):
    record(user, java, *flags.split(), "Planted", "calls", 600)
    check_calls(stacks_of(user))


def test_inlined_code_without_records_is_not_given_to_a_neighbour(user, java):
    flags = "-XX:CompileCommand=dontinline,Planted::kept", "-XX:-TieredCompilation", "-Xbatch"
    record(user, java, *flags, "Planted", "neighbours", 600)
    stacks = stacks_of(user)
    whole = count(stacks, r"Planted\.neighbours")
    assert count(stacks, r"Planted\.bystander") < 0.15 * whole

    exact = "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"
    record(user, java, *flags, *exact, "Planted", "neighbours", 600, options=SMALL_STACKS + OFTEN)
    stacks = stacks_of(user)
    whole = count(stacks, r"Planted\.neighbours")
    # Java 25 has no record for the last of the twelve, which then counts for the outer method.
    expect_between(0.8, count(stacks, r"Planted\.straight$") / whole)
    expect_between(0, count(stacks, r"Planted\.bystander$") / whole, 0.05)


def test_code_between_two_rounds_of_a_call_is_not_given_to_it(user, java):
    flags = "-XX:CompileCommand=dontinline,Planted::kept", "-XX:-TieredCompilation", "-Xbatch"
    record(user, java, *flags, "-XX:+UseSerialGC", "Planted", "follower", 400)
    stacks = stacks_of(user)
    expect_between(0, count(stacks, r"\.bystander") / count(stacks, r"Planted\.follower"), 0.15)


def test_a_loop_without_a_safepoint_has_its_line_or_a_mark(user, java):
    flags = "-XX:+UseSerialGC", "-XX:-TieredCompilation", "-Xbatch"
    record(user, java, *flags, "-XX:-Inline", "Planted", "split", 500, options=OFTEN)
    javas.expect_hot_lines(user, user.samples())

    inlined = "-XX:CompileCommand=inline,Planted::*", "-XX:CompileThreshold=1000"
    record(user, java, *flags, *inlined, "Planted", "split", 500)
    stacks = stacks_of(user)
    marked = count(stacks, r";([\w.$]+);\[loop in or below \1\]$")
    named = count(stacks, r"Planted\.(sixty|thirty|ten)$")
    expect_between(100, marked)
    expect_between(0.95, (marked + named) / count(stacks, r"Planted\.spend"))


@pytest.mark.parametrize("mode", javas.WAYS_TO_C)
def test_java_calls_c_which_calls_java(user, java, mode):
    record(user, java, *mode.split(), "Planted", "native", 500)
    javas.check_native(stacks_of(user))
    assert "JavaCalls::call_helper" in user.out("opexport", "--native")


def test_code_that_is_given_up_and_compiled_again(user, java):
    record(user, java, "Planted", "recompile", LONG, options=SMALL_STACKS + OFTEN)
    stacks = stacks_of(user)
    found = {name: count(stacks, rf"changing;Planted\.{name}$") for name in ("sixty", "thirty")}
    expect_near(100 * found["thirty"] / sum(found.values()), 33.3, abs=3, context=str(found))
    expect_whole(stacks)


UNLOADING = "-XX:+UseG1GC", "-Xmx32m"


def guests_of(stacks):
    """The samples of each class that was unloaded. None may have the name of the one after it."""
    mixed = r"Planted\.even;.*Guest\d\d[13579]|Planted\.odd;.*Guest\d\d[02468]"
    assert not [stack for stack in stacks if re.search(mixed, stack)]
    return [count(stacks, rf"Guest{number}\.applyAsLong") for number in range(100, 112)]


@pytest.mark.alone
@pytest.mark.parametrize("mode", ["-Xint", "-Xbatch"])
def test_an_unloaded_class_keeps_its_name(user, java, mode):
    ran = record(user, java, mode, *UNLOADING, "-Drest=40", "Planted", "unload", 1200)
    assert int(ran.stdout) >= 11
    expect_near(guests_of(stacks_of(user)), [100] * 12, rel=0.35)


@pytest.mark.loses_samples
@pytest.mark.parametrize("mode", ["-Xint", "-Xbatch", "-Xbatch -XX:-UsePerfData"])
def test_code_that_came_and_went_unseen_is_unknown(user, java, mode):
    """The recorder is stopped while five classes follow each other at one address."""
    flags = *mode.split(), *UNLOADING, "-Dstop=2", "-Dresume=7"
    record(user, java, *flags, "Planted", "unload", 480, options=("-g", "--stack-size=4K"))
    stacks = stacks_of(user)
    found = guests_of(stacks)
    assert found[3:8] == [0] * 5
    expect_between(1, sum(found[8:]))
    unknown = count(stacks, r"\[unknown Java function")
    assert unknown == user.count("with an unknown function")
    expect_between(100, unknown)


def test_a_jvm_that_is_killed_keeps_its_names(user, java):
    record(
        user, java, "Planted", "killed", LONG, options=SMALL_STACKS + OFTEN, status=-signal.SIGKILL
    )
    expect_split(user)
    expect_whole(stacks_of(user))


def test_a_jvm_that_is_slow_to_start_is_read_once_it_has(user):
    agent = f"-agentpath:{user / 'libplanted.so'}"
    record(user, FIRST / "bin/java", agent, "Planted", "split", 300)
    expect_between(200, count(stacks_of(user), r"Planted\.(sixty|thirty|ten)$"))


def test_a_stack_that_is_deeper_than_the_copy_is_cut(user):
    record(user, FIRST / "bin/java", "Planted", "deep", 500)
    stacks = stacks_of(user)
    expect_between(200, count(stacks, r"^java;\[truncated\];(Planted\.descend;){50}.*\.ten$"))
    assert count(stacks, r"Planted\.ten") == count(stacks, r"^java;\[truncated\].*Planted\.ten")


def test_frame_pointers_lead_beyond_the_copy(user):
    flags = "-XX:+PreserveFramePointer", "-Xcomp", "-XX:CompileCommand=compileonly,Planted*::*"
    small = "-g", "--stack-size=128"
    record(user, FIRST / "bin/java", *flags, "-XX:-Inline", "Planted", "split", 500, options=small)
    stacks = stacks_of(user)
    expect_between(0.95, count(stacks, r"Planted\.spend;.*\.sixty") / count(stacks, r"\.sixty"))


def test_a_virtual_thread(user):
    version = max(javas.KNOWN, key=javas.major_of)
    if javas.major_of(version) < 21:
        pytest.skip("needs Java 21")
    record(user, javas.KNOWN[version] / "bin/java", "Planted", "virtual", 1000)
    stacks = stacks_of(user)
    expect_between(50, count(stacks, r"(Planted\.descend;){4}Planted\.ten"))
    # Frames that were put aside at a yield come back to the stack only when they are returned to.
    for stack in stacks:
        if "Planted.ten" in stack and "[truncated]" not in stack:
            assert re.search(r"Continuation\.run;.*VirtualThread\.run.*;Planted\.lambda", stack)


def running(work, *prefix):
    plant(work)
    process = work.start(*prefix, FIRST / "bin/java", "Planted", "announce", 120_000)
    assert process.stdout.readline() == "running\n"
    return process


def test_a_running_jvm(anyone):
    process = running(anyone)
    try:
        anyone.run("operf", *SMALL_STACKS, f"--pid={process.pid}", "--duration=4s", *OFTEN)
    finally:
        process.kill()
        anyone.finish(process, None)
    if "may not read" in anyone.run("opreport").stderr and not anyone.is_privileged:
        pytest.skip("an ordinary user may not trace a process that is not a descendant")
    expect_split(anyone)
    expect_whole(stacks_of(anyone))


@needs_namespaces
def test_the_daemon_reads_a_jvm_in_a_container(work):
    """The JDK is at a path that only the container has."""
    (work / "jdk").mkdir()
    script = f'mount --rbind {FIRST} jdk; shift; exec jdk/bin/java "$@"'
    container = "unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-ec", script, "sh"
    process = running(work, *container)
    try:
        work.run("opcontrol", "--session-dir=oprofile_data")
        daemon = work.start(
            *"oprofiled --foreground --session-dir=oprofile_data --event=cpu-clock:250000".split(),
            *("--callgraph=200", "--stack-size=8K", f"--pid={process.pid}"),
        )
        try:
            work.wait_for(lambda: "Profiler: running" in work.out("opcontrol", "--status"))
            work.wait_for(lambda: work.run("opcontrol", "--dump") and has_samples(work, 8000), 90)
        finally:
            daemon.terminate()
            work.finish(daemon)
    finally:
        process.kill()
        work.finish(process, None)
    expect_split(work)
    expect_whole(stacks_of(work))


def has_samples(work, least):
    found = re.search(r"stored +(\d+)", work.out("opreport", "--quality", status=None))
    return found and int(found[1]) >= least


@needs_root
def test_the_stacks_of_javac_are_whole(work, java, record_property):
    """A few native stacks are cut as the JVM starts, so the run must be long enough beside them."""
    body = "(java.util.List<String> l) { return l.stream().map(s -> s + 1).count(); }"
    work.write("Many.java", "class Many {%s}" % "".join(f"long m{i}{body}" for i in range(200)))
    sources = work.source("Planted.java"), "Many.java"
    work.run("operf", "-g", java.with_name("javac"), "-d", ".", *sources)
    stacks = stacks_of(work)
    cut = {stack: n for stack, n in stacks.items() if re.search(r"\[(truncated|unknown)", stack)}
    whole = 100 - 100 * sum(cut.values()) / sum(stacks.values())
    record_property("whole", whole)
    expect_between(99, whole, context=str([stack[:200] for stack in cut]))
    assert count(stacks, r"JavaMain;[^[]*javac\.Main\.main;.*javac\.comp\.Attr\.attribTree") > 10


@pytest.mark.skipif(not javas.UNKNOWN, reason="needs a JDK that is older than 11 or newer than 25")
def test_a_version_that_is_not_known_is_said_to_be(user):
    user.write("Empty.java", "class Empty {}")
    user.run("operf", next(iter(javas.UNKNOWN.values())) / "bin/javac", "Empty.java")
    assert re.search("HotSpot.* is a version that is not known", user.run("opreport").stderr)
