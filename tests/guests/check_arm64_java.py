"""Debian's Java on arm64."""

import pytest

import arm64
import javas

JAVA = "/usr/lib/jvm/default-java/bin/java", "-XX:+UseG1GC", "-Xmx32m", "-Djava.library.path=."
# The guest's one slow CPU leaves the recorder seconds behind, and it can read only a living JVM.
LINGER = "-Dlinger=20000"
# In so short a run, the method that is compiled last would take more than its share.
COMPILED_AT_ONCE = "-Xcomp -XX:-TieredCompilation -XX:CompileCommand=compileonly,Planted::*"


@pytest.fixture(scope="module")
def arm(cross_built):
    with arm64.booted(
        "arm64-java", cross_built, packages=["default-jre-headless"], shift=2
    ) as guest:
        yield guest


def record(work, *arguments):
    javas.plant(work)
    work.run("operf", "-g", "--stack-size=8K", "-e", "cpu-clock:500000", *JAVA, LINGER, *arguments)


@pytest.mark.parametrize("mode", ["-Xint", COMPILED_AT_ONCE], ids=["interpreted", "compiled"])
def test_the_split_and_its_lines(arm_user, mode):
    record(arm_user, *mode.split(), "Planted", "split", 1000)
    javas.expect_split(arm_user)
    javas.expect_whole(javas.stacks_of(arm_user))


@pytest.mark.parametrize("flags", javas.WAYS_TO_CALL.values(), ids=javas.WAYS_TO_CALL)
def test_prologues_epilogues_and_stubs_have_their_true_callers(arm_root, flags):
    record(arm_root, "-Xbatch", *flags.split(), "Planted", "calls", 400)
    javas.check_calls(javas.stacks_of(arm_root))


@pytest.mark.parametrize("mode", javas.WAYS_TO_C)
def test_java_calls_c_which_calls_java(arm_root, mode):
    record(arm_root, *mode.split(), "Planted", "native", 300)
    javas.check_native(javas.stacks_of(arm_root))
