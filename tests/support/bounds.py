"""Statistical bounds on measured figures, and the losses that no test may overlook.

A stall of the machine can move a true figure out of its bounds. It cannot excuse a crash, a wrong
count or name, or a lost sample. So a bound is stated with expect_near() or expect_between(), and
everything else with a plain assertion. A missed bound is noted and the test goes on, so that its
plain assertions still see the same recording. reruns.py fails the test afterwards.
"""

import dataclasses
import math
import re
import traceback

import pytest

LOSS = re.compile(
    r"were lost: (the recorder fell behind|they could not be written)"
    r"|records of processes and mappings were lost(?!.*record again)"
    r"|the kernel dropped records of context switches"
    r"|(marks or allocations lost|threads whose records are missing|calls missed): \d"
    r"|profiler stopped after .* samples, [1-9]\d* lost"
)
UNEXPLAINED_GAP = re.compile(r"\(([\d.]+) (m?s)\) is missing: the kernel (sent no|skipped) samples")


@dataclasses.dataclass
class Attempt:
    """What one run of a test has met so far."""

    may_lose_samples: bool = False
    missed_bounds: list = dataclasses.field(default_factory=list)
    # The most CPU time, in seconds, that a recording lacked without a known cause.
    unexplained_gap: float = 0


# reruns.py replaces this before each test.
attempt = Attempt()


def miss_bound(text):
    """Notes a missed bound, with the line of the test that states it."""
    callers = [call for call in traceback.extract_stack() if call.name.startswith("test_")]
    place = "".join(f"{call.filename}:{call.lineno}: " for call in callers[-1:])
    attempt.missed_bounds.append(place + text)


def expect_between(least, measured, most=math.inf, context=""):
    """Expects a figure from @least to @most. No stall explains a figure of 0, which fails at once."""
    if not least <= measured <= most:
        text = f"{measured:g} is not between {least:g} and {most:g} {context}".rstrip()
        assert measured != 0, text
        miss_bound(text)


def expect_near(measured, expected, *, abs=0, rel=0, context=""):
    """Expects a figure within @abs of @expected, or within the fraction @rel of it.

    Lists and dictionaries are compared item by item. No stall explains a figure where none is
    expected, which fails at once.
    """
    if isinstance(expected, dict):
        assert measured.keys() == expected.keys(), context
        for key in expected:
            expect_near(
                measured[key], expected[key], abs=abs, rel=rel, context=f"({key}) {context}"
            )
    elif isinstance(expected, list):
        for pair in zip(measured, expected, strict=True):
            expect_near(*pair, abs=abs, rel=rel, context=context)
    else:
        error = max(abs, rel * math.fabs(expected))
        assert expected != 0 or math.fabs(measured) <= error, f"{measured:g} is not 0 {context}"
        expect_between(expected - error, measured, expected + error, context)


def check_for_losses(said):
    """Examines the messages about a real recording. A loss fails the test at once."""
    for line in said.splitlines():
        if LOSS.search(line) and not attempt.may_lose_samples:
            pytest.fail(f"the recording has a loss: {line}")
        if gap := UNEXPLAINED_GAP.search(line):
            seconds = float(gap[1]) / (1000 if gap[2] == "ms" else 1)
            attempt.unexplained_gap = max(attempt.unexplained_gap, seconds)


def assert_nothing_missing(said):
    """Of all that can be missing, only time without a known cause may be the hypervisor's doing."""
    check_for_losses(said)
    for line in said.splitlines():
        if UNEXPLAINED_GAP.search(line):
            miss_bound(line)
        else:
            assert "missing" not in line, said
