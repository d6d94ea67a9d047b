"""perf, recording the same run of a real program, is the oracle."""

import collections
import math
import re

import pytest

from bounds import expect_near
from workloads import WORKLOADS, prepare


def is_named(name):
    return not re.match(r"sub_|0x|\(no symbols", name)


@pytest.mark.statistical
@pytest.mark.parametrize("workload", WORKLOADS)
def test_hot_symbols_agree(work, workload):
    work.run(
        "operf",
        "-e",
        "cpu-clock:501001:0:0:1",
        "perf",
        "record",
        "-q",
        "-N",
        "--all-user",
        "--no-bpf-event",
        "-o",
        "perf.data",
        "-e",
        "cpu-clock",
        "-c",
        "433003",
        "--",
        *prepare(work, workload),
    )
    lines = work.out(
        "perf", "script", "-i", "perf.data", "-F", "ip,sym,dso", "--no-demangle"
    ).splitlines()
    theirs = collections.Counter()
    for line in lines:
        name, path = re.fullmatch(r" *\w+ (.*) \((.*)\)", line).groups()
        theirs[path.split("/")[-1], None] += 1
        theirs[path.split("/")[-1], name.split("@@")[0]] += 1
    rows = work.symbols("--native", "-D", "none", "image-exclude:perf")
    ours = collections.Counter()
    for row in rows:
        ours[row.image, None] += row.samples
        ours[row.image, row.name] += row.samples
    total = sum(row.samples for row in rows)
    # Aliases may have either name, so a function is compared where both know it by the same.
    compared = [
        key
        for key, _ in ours.most_common(25)
        if key[1] is None or (is_named(key[1]) and key in theirs)
    ]
    assert len(compared) >= (1 if workload == "xz" else 6)
    for key in compared:
        share = (ours[key] + theirs[key]) / (total + len(lines))
        error = math.sqrt(share * (1 - share) * (1 / total + 1 / len(lines)))
        expect_near(
            ours[key] / total, theirs[key] / len(lines), abs=4.5 * error + 0.002, context=key
        )
