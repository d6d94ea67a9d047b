"""Each format of opexport, read by the tool that it is for."""

import base64
import collections
import json
import os
import random
import re

import pytest
from selenium.webdriver import ActionChains, Keys

from go_pprof import own_samples, pprof, top
from harness import CLOCK, PROGRAMS, TOP
from made_session import SampleFile
from planted import PID, PlantedFile, Program, plant, split

FORMATS = "folded", "pprof", "speedscope", "callgrind", "svg", "llvm-sample"
SPEEDSCOPE = TOP / "node_modules/speedscope/dist/release/index.html"
TOTALS = {"hot": 50, "often": 40, "seldom": 10, "host": 30, "descend": 20, "main": 80}
HOSTILE = {
    "a b 5": "a b 5",
    "a;b": "a;b",
    " lead": " lead",
    "(7) x": "(7) x",
    "#x": "#x",
    "9:1:2": "9:1:2",
    "a\nfn=b": "a\\x0afn=b",
    "a\x1b[31mb": "a\\x1b[31mb",
    "a\udcffb": "a\\xffb",
    "a\\xffb": "a\\x5cxffb",
    "\"'%s\\": "\"'%s\\",
    "]]><script>alert(1)</script>&amp;": "]]><script>alert(1)</script>&amp;",
    "größe<" + "x" * 3000 + ">": "größe<" + "x" * 3000 + ">",
}


@pytest.fixture(scope="module")
def planted(new_workspace):
    work = new_workspace()
    work.compile("planted", "planted.c")
    file = PlantedFile(work, ["planted"])
    file.plant({"_start;main;often;hot": 400, "_start;main;seldom;hot": 100})
    file.plant({"_start;main;host": 300}, 0.5)
    file.plant({"work;" + "descend;" * 6 + "bottom": 200}, 0.8, tid=PID + 1, thread="worker").end()
    return work


@pytest.fixture(scope="module")
def hostile(new_workspace):
    """A program, a source file and equally hot functions, all with awkward names."""
    work, numbers = new_workspace(), range(len(HOSTILE))
    labels = ["".join(f"\\{byte:03o}" for byte in os.fsencode(name)) for name in HOSTILE]
    work.write(
        "a<b>\n.c",
        '#include "spin.h"\n'
        + "".join(f'void f{i}(long) __asm__("{labels[i]}");\nSPINNER(f{i})\n' for i in numbers)
        + f"int main(void) {{ {''.join(f'f{i}(40);' for i in numbers)} }}",
    )
    work.compile("p <;\x1b", "a<b>\n.c", compiler="clang")
    program = Program(work / "p <;\x1b")
    counts = {("main", name): 40 for name in program.spinners()}
    plant(work, program, counts, command="'./p <;\x1b' '</svg>\nevents: x'")
    return work


def export(workspace, form, *arguments):
    workspace.run("opexport", "-f", form, "-o", f"out.{form}", *arguments)
    return workspace / f"out.{form}"


def assert_near(found, expected, tolerance=0):
    assert {name: found.get(name) for name in expected} == pytest.approx(expected, abs=tolerance)


def shares(counts, whole):
    return {name: 100 * count / whole for name, count in counts.items()}


def reported(workspace, *arguments):
    counts = collections.Counter()
    for row in workspace.symbols(*arguments):
        counts[row.name.removesuffix(" [inlined]")] += row.samples
    return counts


def line_of(program, text):
    lines = (PROGRAMS / program).read_text().splitlines()
    return next(i + 1 for i, line in enumerate(lines) if text in line)


def speedscope(browser, workspace, path):
    """The rows of its tables: [total, self] by function, and [name, weight] by number of view."""
    content = base64.b64encode(path.read_bytes()).decode()
    workspace.write("load.js", f'speedscope.loadFileFromBase64("{path.name}", "{content}")')
    browser.get("about:blank")
    browser.get(f"file://{SPEEDSCOPE}#localProfilePath={workspace / 'load.js'}&view=sandwich")
    script = (
        "return [...document.querySelectorAll('tr')].map(r => [...r.cells].map(c => c.textContent))"
    )
    workspace.wait_for(lambda: "%" in str(browser.execute_script(script)), 60)
    rows = browser.execute_script(script)
    functions = {row[2]: row[:2] for row in rows if row[0].endswith("%)")}
    return functions, [row[1] for row in rows if row[0].isdigit()]


def percent(cell):
    return float(re.search(r"([\d.]+)%", cell)[1])


def callgrind(workspace, *options, event="samples"):
    """The figure of @event by function."""
    options += (f"--show={event}",)
    result = workspace.run(
        "callgrind_annotate", "--threshold=100", "--auto=no", *options, "out.callgrind"
    )
    assert result.stderr == ""
    rows = re.findall(r"([\d,]+) \( *[\d.]+%\)  [^:\n]*:(.*?)(?: \[.*\])?$", result.stdout, re.M)
    counts = collections.Counter()
    for count, name in rows:
        counts[name] += int(count.replace(",", ""))
    return counts


def frames(browser):
    """(name, percent of the width, tooltip) for each frame that is drawn."""
    return browser.execute_script(
        """const all = [...document.querySelectorAll(".frame")];
        const width = (frame) => frame.querySelector("rect").getBoundingClientRect().width;
        return all.filter(width).map((frame) => [frame.querySelector("text").textContent,
            100 * width(frame) / width(all[0]), frame.querySelector("title").textContent]);"""
    )


def widths(browser):
    sums = collections.Counter()
    for name, width, _ in frames(browser):
        sums[name] += width
    return {name: round(width, 1) for name, width in sums.items()}


def test_pprof_has_every_sample_and_its_callers(planted):
    path, stored = export(planted, "pprof"), planted.count("stored")
    rows = top(planted, path)
    assert_near(shares({name: row[1] for name, row in rows.items()}, stored), TOTALS)
    assert sum(own for own, _ in rows.values()) == stored
    assert_near(own_samples(planted, path), reported(planted, "--inline", "-t", 10))
    assert top(planted, path, index="cpu")["hot"][0] == rows["hot"][0] * 1_000_000
    assert rows["guest (inline)"][0] == 300


def test_pprof_has_lines_labels_and_the_program(planted):
    path = export(planted, "pprof")
    line = f"guest {PROGRAMS}/planted.c:{line_of('planted.c', 'the inlined line')}"
    assert own_samples(planted, "-lines", path)[line] == own_samples(planted, path)["guest"]
    worker = own_samples(planted, "-tagfocus=thread=worker", path)
    assert worker["bottom"] == reported(planted, "--inline")["bottom"] and "hot" not in worker
    tags = re.findall(r"^ (\w+): Total", pprof(planted, "-tags", path), re.M)
    assert {"application", "cpu", "host", "pid", "service", "thread", "tid"} <= set(tags)
    build_id = re.search(r"Build ID: \w+", planted.out("readelf", "-n", "planted"))[0]
    assert pprof(planted, "-top", path).startswith(f"File: planted\n{build_id}\nType: cpu\n")


@pytest.mark.parametrize("form", ["speedscope", "folded"])
def test_speedscope(planted, browser, form):
    functions, views = speedscope(browser, planted, export(planted, form, "--inline"))
    inlined = "guest" if form == "folded" else "guest [inlined]"
    assert_near(
        {name: percent(row[0]) for name, row in functions.items()}, {"hot": 50, inlined: 30}
    )
    assert percent(functions["bottom"][1]) == 20
    if form == "folded":
        assert int(functions["hot"][1].split()[0]) == reported(planted, "--inline")["hot"]
    else:
        assert float(functions["hot"][1].split("ms")[0]) == reported(planted, "--inline")["hot"]
        assert views[0] == "All threads" and views[2].endswith(" worker")


def test_callgrind_counts_a_recursion_once(planted):
    export(planted, "callgrind")
    own, stored = callgrind(planted), planted.count("stored")
    assert sum(own.values()) == stored
    assert_near(own, reported(planted, "-t", 10))
    assert_near(shares(callgrind(planted, "--inclusive=yes"), stored), TOTALS)


def test_callgrind_lists_a_function_once_beside_its_source(work):
    work.compile("split", work.source("split.c"))
    plant(work, "split", split(200))
    export(work, "callgrind")
    listing = work.out("callgrind_annotate", "--inclusive=yes", "--auto=no", "out.callgrind")
    assert len(re.findall(r"split\.c:sixty\b", listing)) == 1


def test_callgrind_annotates_the_inlined_line(planted):
    export(planted, "callgrind", "--inline")
    source = planted.out("callgrind_annotate", "--auto=yes", "out.callgrind")
    assert percent(re.search(".*the inlined line", source)[0]) == 30


def test_svg_draws_zooms_and_searches(planted, browser):
    browser.get(export(planted, "svg", "--inline").as_uri())
    assert_near(widths(browser), {"hot": 50, "often": 40, "guest [inlined]": 30, "bottom": 20})
    ActionChains(browser).click(
        browser.find_element("xpath", "//*[*[.='main']]/*[name()='rect']")
    ).perform()
    assert_near(widths(browser), {"main": 100, "often": 50, "hot": 62.5})
    assert "bottom" not in widths(browser)
    assert browser.find_element("css selector", "#details").text.startswith("main (")
    button = browser.find_element("css selector", ".button")
    button.click()
    browser.switch_to.alert.send_keys("DESCEND")
    browser.switch_to.alert.accept()
    assert percent(button.text) == 20
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    assert_near(widths(browser), {"main": 80, "bottom": 20})


def test_llvm_sample_tells_what_it_leaves_out(demo):
    said = demo.run("opexport", "-f", "llvm-sample", "session:events", "event:page-faults")
    assert re.findall(r"left out (\d+)", said.stderr) == ["3"]


def test_llvm_profdata_finds_the_shares(planted):
    said = planted.run("opexport", "-f", "llvm-sample", "-o", "out.prof").stderr
    shown = planted.out("llvm-profdata", "show", "--sample", "out.prof")
    totals = {name: int(n) for name, n in re.findall(r"^Function: (\S+): (\d+)", shown, re.M)}
    assert sum(totals.values()) == 1000 and "left out" not in said
    assert_near(shares(totals, planted.count("stored")), {"hot": 50, "host": 30, "bottom": 20})
    inlined = int(re.search(r" 2: inlined callee: guest: (\d+)", shown)[1])
    assert inlined == totals["host"] == 300


def test_clang_applies_the_samples_and_learns_the_likely_branch(work):
    flags = "-O2", "-gline-tables-only", "-fdebug-info-for-profiling", PROGRAMS / "biased.c"
    work.run("clang", *flags, "-o", "biased")
    work.run("operf", CLOCK, "./biased")
    use = f"-fprofile-sample-use={export(work, 'llvm-sample')}"
    result = work.run(
        "clang", *flags, use, "-Rpass-analysis=sample-profile", "-S", "-emit-llvm", "-o", "-"
    )
    applied = re.findall(r"biased.c:(\d+):\d+: remark: Applied (\d+) samples", result.stderr)
    inlined = reported(work, "--inline")["likely_work"]
    assert (str(line_of("biased.c", "\tSTEP();")), str(inlined)) in applied and inlined > 100
    assert sum(int(count) for _, count in applied) > 0.9 * reported(work)["decide"]
    branch = re.search(r"and i64 %\w+, 1023.*?br i1 [^\n]*!prof (!\d+)", result.stdout, re.S)[1]
    weights = re.search(
        rf'^{branch} = !{{!"branch_weights", i32 (\d+), i32 (\d+)', result.stdout, re.M
    )
    assert int(weights[2]) > 10 * int(weights[1])


def test_llvm_sample_without_debug_data_leaves_the_old_file(work):
    work.compile("split", "split.c", "-g0")
    plant(work, "split", split(50))
    work.write("old", "kept")
    assert "clang -g" in work.error("opexport", "-x", "-f", "llvm-sample", "-o", "old")
    assert (work / "old").read_text() == "kept"


@pytest.mark.parametrize("form", FORMATS)
def test_hostile_names_stay_text_and_distinct(hostile, browser, form):
    path, names = export(hostile, form), list(HOSTILE.values())
    stored = hostile.count("stored")
    if form == "pprof":
        found = shares(own_samples(hostile, path), stored)
    elif form == "callgrind":
        found, names = shares(callgrind(hostile), stored), [
            re.sub("^ ", r"\\x20", n) for n in names
        ]
    elif form == "svg":
        browser.get(path.as_uri())
        found = widths(browser)
        assert browser.execute_script("return document.querySelectorAll('script').length") == 1
    elif form == "llvm-sample":
        shown = hostile.out("llvm-profdata", "show", "--sample", path)
        rows = re.findall(r"^Function: (.*): (\d+), \d+, \d+ sampled", shown, re.M)
        found = shares({name: int(count) for name, count in rows}, stored)
        names = [re.sub("^[ #9]", lambda start: f"\\x{ord(start[0]):02x}", n) for n in names]
    else:
        found = {
            name: percent(row[1]) for name, row in speedscope(browser, hostile, path)[0].items()
        }
        names = [name.replace(";", "\\x3b") if form == "folded" else name for name in names]
    # speedscope shows a percentage with two digits.
    assert_near(found, dict.fromkeys(names, 100 / len(names)), 0.05)


@pytest.mark.parametrize(
    "measures, period, small, large, unit, total",
    [
        ([("samples", "count"), ("weight", "bytes")], 0, (9, 1024), (1, 3072), "bytes", "3.00 KB"),
        (
            [("samples", "count"), ("weight", "bytes")],
            1024,
            (1, 1024),
            (3, 3072),
            "bytes",
            "3.00 KB",
        ),
        ([("size", "bytes")], 0, (1024,), (3072,), "bytes", "3.00 KB"),
        (
            [("samples", "count"), ("weight", "nanoseconds")],
            0,
            (0, 1024),
            (0, 3072),
            "nanoseconds",
            "3.07µs",
        ),
        ([("samples", "count"), ("weight", "events")], 0, (9, 1024), (1, 3072), "events", "3,072"),
    ],
)
def test_other_units_are_divided_by_weight(
    work, browser, measures, period, small, large, unit, total
):
    file = SampleFile(work, event="other", period=period, measures=measures)
    file.add({("main", "small"): small, ("main", "large"): large}).end()
    folded = work.run("opexport")
    assert folded.stdout == "shop;main;large 3072\nshop;main;small 1024\n"
    assert f"({unit}), not samples" in folded.stderr
    types = pprof(work, "-raw", export(work, "pprof")).split("Samples:\n")[1].splitlines()[0]
    counted = "samples/count " * (len(large) == 2 and large[0] > 0)
    assert types == counted + "other/" + unit.replace("events", "count")
    assert re.search(r" 75.00% .* large$", pprof(work, "-top", "out.pprof"), re.M)
    export(work, "callgrind")
    assert callgrind(work, event=f"other_{unit}")["large"] == 3072
    assert speedscope(browser, work, export(work, "speedscope"))[0]["large"][1] == f"{total} (75%)"
    browser.get(export(work, "svg").as_uri())
    assert_near(widths(browser), {"large": 75, "small": 25})


def test_random_recursive_stacks_keep_their_totals(work):
    draw = random.Random(7)
    stacks = {
        ";".join(draw.choices("abcdefgh", k=draw.randint(1, 12))): draw.randint(1, 99)
        for _ in range(500)
    }
    SampleFile(work).samples(stacks).end()
    truth = {
        name: (
            sum(count for stack, count in stacks.items() if stack.endswith(name)),
            sum(count for stack, count in stacks.items() if name in stack),
        )
        for name in "abcdefgh"
    }
    assert top(work, export(work, "pprof")) == truth
    export(work, "callgrind")
    own, total = callgrind(work), callgrind(work, "--inclusive=yes")
    assert {name: (own[name], total[name]) for name in truth} == truth
    assert work.out("opexport").splitlines() == sorted(f"shop;{s} {n}" for s, n in stacks.items())


def test_svg_says_what_is_too_narrow_to_draw(work, browser):
    SampleFile(work).samples({"main;wide": 99999, "main;thin": 1}).end()
    browser.get(export(work, "svg").as_uri())
    assert frames(browser)[-1][2] == "wide (100.00%, 100.00 s, 99999 samples)"
    assert "under 0.01% are not drawn" in browser.find_element("css selector", "#summary").text


@pytest.mark.parametrize("form", FORMATS[:-1])
def test_profile_that_weighs_nothing(work, form):
    measures = ("samples", "count"), ("weight", "bytes")
    SampleFile(work, event="heap", measures=measures).add({("main",): (1, 0)}).end()
    content = export(work, form).read_bytes()
    assert content and not re.search(rb"\b(nan|inf)\b", content)


def test_focus_and_specification_select(planted):
    worker = own_samples(planted, export(planted, "pprof", "comm:worker"))
    assert "bottom" in worker and "hot" not in worker
    focused = json.loads(export(planted, "speedscope", "--focus=seldom").read_text())
    assert focused["profiles"][0]["endValue"] == 100e6


def test_refusals(demo):
    assert "llvm-sample" in demo.error("opexport", "-f", "flame")
    assert "event:" in demo.error("opexport", "-f", "pprof", "session:events")
    assert "cannot write" in demo.error("opexport", "-f", "pprof", "-o", "no/such")
    for form in FORMATS:
        assert "No space" in demo.error("opexport", "-f", form.upper(), "-o", "/dev/full")
    ours, theirs = os.openpty()
    assert "-o FILE" in demo.error("opexport", "-f", "pprof", stdout=theirs)
    os.close(ours)
    os.close(theirs)
