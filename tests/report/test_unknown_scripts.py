"""Samples whose script function is unknown: the warning about them, and the gate."""

import pytest

from made_session import SampleFile, record, text, varints

UNKNOWN = "[unknown Python function]"
SCRIPT_STACKS, SCRIPTS_IN_DOUBT = 59, 60
FUNCTION_SIZE = 1 << 24


class ScriptFile(SampleFile):
    """All functions are in app.py, except UNKNOWN."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        for image, path in (2, "app.py"), (3, "[Python]"):
            self.append(2, varints(image) + record({1: 9, 2: path}) + varints(0))

    def define_frames(self, names):
        places = []
        for name in names:
            image, start = 2 + (name == UNKNOWN), self.frames[name] * FUNCTION_SIZE
            self.append(3, varints(image, start, FUNCTION_SIZE) + text(name))
            places.append((2 * image, start + 2))
        return places

    def samples(self, counts, *arguments, **options):
        self.count({SCRIPT_STACKS: sum(counts.values()), SCRIPTS_IN_DOUBT: counts.get(UNKNOWN, 0)})
        return super().samples(counts, *arguments, **options)


def test_the_warning_is_of_the_selected_service(work):
    file = ScriptFile(work)
    file.samples({"serve": 700}, task={12: "web"})
    file.samples({"pack": 150, UNKNOWN: 150}, task={12: "job"}).end()
    assert "15% of the samples in scripts" in work.run("opreport").stderr
    assert "50% of the samples in scripts" in work.run("opreport", "service:job").stderr
    assert "unknown function" not in work.run("opreport", "service:web").stderr
    assert "15% of the samples in scripts" in work.run("opreport", "app.py").stderr


@pytest.mark.parametrize(
    "before, after, status",
    [
        ({"work": 500, UNKNOWN: 2000}, {"work": 2450, UNKNOWN: 50}, 2),
        ({"work": 2450, UNKNOWN: 50}, {"work": 500, UNKNOWN: 2000}, 2),
        ({"work": 500, UNKNOWN: 200}, {"work": 2450, UNKNOWN: 50}, 1),
        ({"work": 2450, UNKNOWN: 100}, {"work": 2350, UNKNOWN: 200}, 0),
    ],
    ids=["became known", "became unknown", "really slower", "a few more unknown"],
)
def test_the_gate_fails_no_function_for_having_been_unknown(work, before, after, status):
    for folder, counts in ("old", before), ("new", after):
        ScriptFile(work, directory=folder).samples({"rest": 5000, **counts}).end()
    said = work.out("opdiff", "--fail-above=5", "old", "new", status=status)
    assert ("Samples whose function is unknown could explain" in said) == (status == 2)
