"""Debian's Python on arm64, whose kernel also has an older scheduler than most hosts."""

import pytest

import arm64
import pythons
from bounds import expect_between, expect_near
from harness import SMALL_STACKS, SPLIT
from pythons import UNKNOWN, scripts_of, share, split_of, stacks_of


@pytest.fixture(scope="module")
def arm(cross_built):
    with arm64.booted("arm64-python", cross_built, packages=["python3-minimal"]) as guest:
        yield guest


def record(work, situation, *options):
    """The guest has no .pyc files, so Python takes 0.15 s to start."""
    command = pythons.SYSTEM, "-S", work.source(pythons.PROGRAM), situation, 2
    return work.run("operf", "-e", "cpu-clock:700001", *options, *command)


def test_the_split_and_its_lines(arm_anyone, record_property):
    record(arm_anyone, "split")
    record_property("figures", pythons.expect_split(arm_anyone))


def test_callers_of_brief_functions(arm_anyone, record_property):
    record(arm_anyone, "brief", *SMALL_STACKS)
    stacks = stacks_of(arm_anyone)
    rooted = share(stacks, lambda stack: scripts_of(stack)[:2] == ["<module>", "brief"])
    record_property("figures", (split_of(stacks), share(stacks, lambda stack: UNKNOWN in stack)))
    expect_near(split_of(stacks), SPLIT, abs=3)
    # This scheduler often lets the program run on before a user's recorder, which has no other CPU.
    expect_between(85 if arm_anyone.is_privileged else 60, rooted)


def test_sleeper_gets_only_its_own_time(arm_user, record_property):
    truth = float(record(arm_user, "naps", *SMALL_STACKS).stdout)
    found = share(stacks_of(arm_user), lambda stack: "sleeper" in scripts_of(stack))
    record_property("figures", (found, truth))
    expect_between(0, found, truth + 3)
