"""opreport --html and opdiff --format=html, in Chromium. The text reports are the oracle."""

import collections
import json
import os
import pty
import re

import pytest
from selenium.webdriver import ActionChains, Keys

from harness import CLOCK
from html_page import Page, number
from jit_program import record
from made_cycles import CyclesFile, plant_cycles
from made_history import clock, hours_ago, record_minutes, record_night
from made_programs import HOSTILE, plant_app
from made_session import SampleFile
from planted import PID, PlantedFile, Program, plant, split
from pprof_data import Profile

MARKUP = [
    b"</script><script>document.title='run'</script>",
    b"<!--<script>",
    b"<img src=x onerror=document.title='run'>",
    b"&lt;",
    b"__proto__",
    "a\u2028\u202eb".encode(),
]


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page that a command writes. No page may log an error."""
    pages = []

    def open_page(work, *arguments, command=("opreport", "--html"), edit=str, status=0):
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(edit(work.out(*command, *arguments, status=status)))
        pages.append(Page(browser, path))
        return pages[-1]

    yield open_page
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    assert not pages[-1].complaints()


@pytest.fixture(scope="module")
def nested(new_workspace):
    """Two processes: one recurses, and the other is in inlined code. Nine samples were lost."""
    work = new_workspace()
    work.compile("stacks", work.source("stacks.c"))
    file = PlantedFile(work, ["stacks"])
    for path in "direct;" * 21, "ping;pong;" * 10 + "ping;":
        file.plant({f"_start;main;recurses;{path}spin": 150})
    inlines = {"_start;main;inlines": 300, "_start;main;inlines;spin": 100, "_start": 2}
    file.plant(inlines, 0.3, pid=PID + 1).count({2: 9}).end()
    return work


@pytest.fixture(scope="module")
def changed(new_workspace):
    work = new_workspace()
    plant_app(work, extra="old")
    plant_app(work, varies=250, right=200, extra="fresh")
    return work


def label(symbol):
    return symbol["name"] + "inlined" * symbol["inlined"]


def reported(work, *arguments):
    """The samples of each function, by opreport."""
    counts = collections.Counter()
    for symbol in work.json("opreport", "-l", *arguments)["symbols"]:
        counts[label(symbol)] += sum(cost["samples"] for cost in symbol["counts"])
    return +counts


def with_data(change):
    """An edit of a page's data, for what no small recording has."""

    def replace(match):
        data = json.loads(match[2])
        change(data)
        return match[1] + json.dumps(data).replace("<", "\\u003c")

    return lambda text: re.sub(r'(id="data">)([^<]*)', replace, text)


@pytest.mark.parametrize("session", ["current", "threads", "cpus"])
def test_totals_equal_the_text_report(demo, show, session):
    page = show(demo, f"session:{session}")
    expected = reported(demo, f"session:{session}", "--inline")
    assert page.counts() == expected and page.samples() == expected.total()
    assert page.frame("plugged")["percent"] == pytest.approx(50, abs=0.1)
    assert "library" in page.frame("plugged")["classes"]


def test_inlined_functions_are_marked_and_can_be_folded(nested, show):
    page = show(nested)
    assert "inlined" in page.frame("inner")["classes"]
    assert page.frame("inner")["depth"] == page.frame("middle")["depth"] + 1
    assert page.counts() == reported(nested, "--inline")
    page["inlines"].click()
    assert page.counts() == reported(nested) and not page.all(".frame.inlined")
    assert show(nested, "--no-inline").counts() == reported(nested)


@pytest.mark.unsanitized
def test_recursion_counts_once(nested, show):
    page = show(nested)
    report = nested.json("opreport", "-c", "--inline", "-%")["symbols"]
    totals = {row["Function"]: row["Total %"] for row in page.table()}
    for name in ("direct", "ping", "pong"):
        (symbol,) = [symbol for symbol in report if symbol["name"] == name]
        assert number(totals[name]) == pytest.approx(symbol["inclusive"][0]["percent"], abs=0.006)
        page.choose(name)
        for side, title in (("callers", "Caller"), ("callees", "Callee")):
            arcs = {label(arc): arc["counts"][0]["samples"] for arc in symbol[side]}
            assert page.counts(side, title) == arcs and arcs
    page["search"].send_keys("/^p[io]ng$/")
    assert page.text("found") == f"{totals['ping']} match"


@pytest.mark.unsanitized
def test_process_and_thread_filters(demo, nested, show):
    page = show(demo)
    page.pick("thread", "worker")
    assert page.counts() == reported(demo, "--inline", f"tid:{tid_of(page, 'thread')}")
    assert page.frame("plugged")["percent"] == pytest.approx(100)
    page = show(nested)
    page.pick("process", "stacks")
    assert page.counts() == reported(nested, "--inline", f"tgid:{tid_of(page, 'process')}")
    assert len(page.all("#thread option")) == 2


@pytest.mark.unsanitized
def test_service_and_host_filters(work, show):
    name = MARKUP[2].decode()
    for n, host in enumerate(["alpha", "beta"], 1):
        file = SampleFile(work, name=f"{n:08}", header={11: host, 21: host})
        file.samples({"charge": 10 * n}, task={12: name}).samples({"sell": n}).end()
    page = show(work)
    page.pick("service", "<img")
    assert page.counts() == reported(work, f"service:{name}")
    page.pick("host", "beta")
    assert page.counts() == reported(work, f"service:{name}", "host:beta")


def tid_of(page, menu):
    return page.all(f"#{menu} :checked")[0].text.split()[1]


def test_timeline_of_a_daemon_has_clock_time_services_and_gaps(work, show):
    work.environment["TZ"] = "XYZ-2"
    start = hours_ago(5)
    record_minutes(work, start - 1800, 20, 9, {21: "alpha"})
    record_night(work, start)
    page = show(work)
    local = [clock(start + 7200 + seconds)[:5] for seconds in (-1800, 720, 780)]
    assert page.all("#ticks span")[0].text.endswith(f" {local[0]}")
    keys = [key.text for key in page.all("#services li")]
    assert keys == ["web", "db", "billing", "cache", "not recorded"]
    assert len({page.colour(path, "fill")[0] for path in page.all("#bars-tasks path")}) == 4
    assert page.text("peak") == "peak 1.62 cores in 60.0 s"
    (gap,), width = page.all("#gaps div"), page["timeline"].size["width"]
    assert gap.size["width"] / width == pytest.approx(10 / 51, abs=0.005)
    spike = ActionChains(page.browser, 0).move_to_element_with_offset(
        page["timeline"], round(width * (42.5 / 51 - 0.5)), 0
    )
    spike.click().perform()
    assert page.text("range").endswith(f" {local[1]} to {local[2]}")
    assert page.text("total").startswith("1.62 cores")
    assert page.counts()["rebuild_invoices"] == 40_000


def test_timeline_selection_equals_a_time_specification(demo, show):
    page = show(demo)
    whole, width = page.samples(), page["timeline"].size["width"]
    drag = ActionChains(page.browser, 0).move_to_element_with_offset(
        page["timeline"], -width // 4, 0
    )
    drag.click_and_hold().move_by_offset(width // 3, 0).release().perform()
    window = "time:" + page.text("range").replace(" to ", "-").replace(" ", "")
    assert page.counts() == reported(demo, "--inline", window)
    assert 0 < page.samples() < whole
    selected = page.text("range"), page.samples()
    page["all-time"].click()
    assert page.samples() == whole
    page = show(demo, window)
    assert (page.text("range"), page.samples()) == selected


def test_each_event_has_its_own_figures(demo, show):
    page = show(demo, "session:events")
    for event in ("page-faults", "cpu-clock"):
        page.pick("event", event)
        assert page.counts() == reported(demo, "session:events", "--inline", f"event:{event}")
        assert (" ms " in page.text("total")) == (event == "cpu-clock")
    assert len(page.all(".account")) == 2


@pytest.mark.unsanitized
def test_zoom_search_invert_and_sort(demo, show):
    page = show(demo)
    page.frame("main")["element"].click()
    assert page.frame("main")["percent"] == pytest.approx(100) and page.text("chosen") == "main"
    assert page.frame("sixty")["percent"] == pytest.approx(66.7, abs=0.1)
    page["unzoom"].click()
    page["search"].send_keys("SIXT")
    assert {f["name"] for f in page.frames() if "match" in f["classes"]} == {"sixty"}
    assert [row["Function"] for row in page.table()] == ["sixty"]
    page["search"].send_keys(Keys.BACKSPACE * 4, "/(/")
    assert page["search"].get_attribute("aria-invalid") and not page.table()
    page["search"].send_keys(Keys.BACKSPACE * 3)
    page["invert"].click()
    assert [page.frame(name)["depth"] for name in ("sixty", "main", "worker")] == [1, 2, 2]
    assert page.frame("plugged")["percent"] == pytest.approx(
        number(page.table()[0]["Self %"]), abs=0.1
    )
    for is_reversed in (False, True):
        page.all("#functions th.wide button")[0].click()
        page.table()
        names = [name.get_attribute("textContent") for name in page.all("#functions .name")]
        assert names == sorted(names, reverse=is_reversed)


@pytest.mark.unsanitized
def test_everything_works_by_keyboard(demo, show):
    page = show(demo)
    page.tab_to("#timeline")
    page.press(Keys.RIGHT)
    page.press(Keys.RIGHT, holding=Keys.SHIFT)
    assert (
        page.samples()
        == reported(demo, "time:" + re.sub(" ", "", page.text("range")).replace("to", "-")).total()
    )
    page.press(Keys.ESCAPE)
    assert page.samples() == reported(demo).total()
    page.tab_to("#flame")
    page.press(Keys.DOWN * 3, Keys.UP, Keys.RIGHT)
    name = page.all("#frame-status b")[0].text
    page.press(Keys.ENTER)
    assert page.frame(name)["depth"] == 2 and page.frame(name)["percent"] == pytest.approx(100)
    page.press(Keys.ESCAPE)
    assert page.frame(name)["percent"] < 60
    page.tab_to("#functions tbody tr")
    page.press(Keys.DOWN, Keys.ENTER)
    assert page.text("chosen") == "sixty"
    page.tab_to("#callers tbody tr")
    page.press(Keys.ENTER)
    assert page.text("chosen") == "main"
    page.press("/", "plugged", Keys.ENTER, Keys.ENTER)
    page.tab_to("#tab-calls")
    page.press(Keys.RIGHT)
    assert "SPINNER(NAME)" in page["source"].text


def weights(page, panel):
    rows = page.all(f"#{panel} .sampled")
    return {
        row.find_element("css selector", ".place").text: int(row.get_attribute("data-weight"))
        for row in rows
    }


def test_code_has_the_costs_of_opannotate(demo, nested, show):
    page = show(demo)
    page.choose("sixty")
    page["tab-assembly"].click()
    (symbol,) = demo.json("opannotate", "-i", "sixty")["symbols"]
    listed = {i["address"][2:]: i["counts"][0]["weight"] for i in symbol["instructions"]}
    assert weights(page, "assembly") == {key: value for key, value in listed.items() if value}
    assert [row[2] for row in page.rows("assembly") if row[2]] == list(listed)
    page.pick("thread", "worker")
    assert page.text("chosen") == "plugged"

    page = show(nested)
    page["tab-source"].click()
    for name, text in (("inner", "/* the hot line */"), ("middle", "inner();")):
        page.choose(name)
        assert [row[0] for row in page.rows("source") if text in row[3]] == ["100.00%"]


def test_pprof_has_its_types_inlined_functions_and_lines(work, show):
    work.write("app.go", "func step() {\n\tgrow()\n}\nfunc main() {\n\tstep()\n}\n")
    profile = Profile("objects/count", "space/bytes")
    place = profile.location(("step", "/far/app.go", 2, 1), ("main", "/far/app.go", 5, 4))
    work.write("heap", profile.sample([place], 3, 2048).encode())
    work.run("opimport", "heap")
    page = show(work, "--measure=all", "--search-dirs=.")
    assert [option.text for option in page.all("#event option")] == ["space", "objects"]
    page["tab-source"].click()
    for name, text in ("step", "grow()"), ("main", "step()"):
        page.choose(name)
        assert "100.00%" in [row[0] for row in page.rows("source") if text in row[3]]


def test_the_timeline_draws_live_bytes_and_a_selection_has_them_at_its_end(work, show):
    work.write(
        "phases.c",
        """#include <stdlib.h>
        #include <unistd.h>
        void *volatile table, *volatile rest;
        void load(void) { table = malloc(3 << 20); }
        void keep(void) { rest = malloc(1 << 20); }
        int main(void) { load(); usleep(300000); keep(); free(table); usleep(300000); }""",
    )
    work.compile("phases", "phases.c", "-O0")
    work.run("operf", "--heap=1", "./phases")
    page = show(work)
    page.pick("event", "live-bytes")
    assert page.text("total") == "1.00 MiB" and page.text("peak") in (
        "peak 3.00 MiB",
        "peak 4.00 MiB",
    )
    assert "load" not in [row["Function"] for row in page.table()]
    page.tab_to("#timeline")
    page.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    assert page.text("total") == "3.00 MiB" and page.text("total-of").startswith("live-bytes at 0.")
    assert page.table()[0]["Function"] == "load"


def test_threshold_and_search_directories_decide_what_code_is_shown(work, show):
    work.compile("split", work.source("split.c"), f"-fdebug-prefix-map={work.path}=/gone")
    (work / "moved").mkdir()
    (work / "split.c").rename(work / "moved/split.c")
    plant(work, "split", split(500), has_stacks=False)
    page = show(work, "-t", 20)
    page["tab-source"].click()
    assert "cannot find /gone/split.c" in page["source"].text and weights(page, "source")
    page.choose("ten")
    assert "costliest functions only" in page["source"].text
    page = show(work, "--search-dirs=moved")
    page["tab-source"].click()
    assert "sixty" in page["source"].text and "cannot find" not in page["source"].text

    # It is also a profile without stacks.
    assert "no call stacks" in page["notes"].text and page.frame("sixty")["depth"] == 2
    assert page.counts() == reported(work, "--inline")
    plant(work, "split", split(500), has_stacks=False)
    page = show(work, command=("opdiff", "--format=html"))
    assert "no callers" in page["notes"].text and page.frame("sixty")["depth"] == 2


def test_quality_and_notes_are_those_of_the_text(nested, show):
    page = show(nested, "--focus=main")
    text = nested.run("opreport", "--quality", "--focus=main")
    shown = [" ".join(cells).split() for cells in page.rows("accounts")]
    assert shown == [line.split() for line in text.stdout.splitlines()]
    notes = [
        f"opreport: {note.get_attribute('textContent')[:-1]}" for note in page.all("#notes li")
    ]
    assert notes == text.stderr.splitlines() and notes


@pytest.mark.parametrize("kind, name", [("dump", "first"), ("map", "second one")])
def test_generated_code(work, show, kind, name):
    work.provide("jit", "jit.c")
    record(work, CLOCK, "./jit", kind)
    page = show(work)
    assert (
        page.counts() == reported(work, "--inline") and "generated" in page.frame(name)["classes"]
    )
    page["tab-assembly"].click()
    assert ("ret" if kind == "dump" else "Only addresses") in page["assembly"].text


def test_hostile_names_stay_text(work, show):
    names = HOSTILE + MARKUP
    calls = "".join(f"f{i}(25);" for i in range(len(names)))
    spinners = "".join(f"SPINNER(f{i}) /* </script><img src=x> */\n" for i in range(len(names)))
    work.write("<img>.c", f'#include "spin.h"\n{spinners}int main(void) {{ {calls} }}')
    work.compile("plain", "<img>.c")
    # The option's own syntax ends the old name at the first "=".
    renames = [os.fsdecode(b"--redefine-sym=f%d=%s" % pair) for pair in enumerate(names)]
    work.run("objcopy", *renames, "plain", "<img src=x>")
    for _ in range(2):
        counts = {f"main;f{i}": 25 for i in range(len(names))}
        program = Program(work / "<img src=x>", like=work / "plain")
        plant(work, program, counts, command="'./<img src=x>' '</title><img src=x>'")
    expected = {row["name"] for row in work.json("opreport", "-l", "-t", 3)["symbols"]}
    assert len(expected) == len(names)
    for command in (("opreport", "--html"), ("opdiff", "--format=html")):
        page = show(work, command=command)
        assert expected <= {frame["name"] for frame in page.frames()}
        frame = page.frame(MARKUP[2].decode())["element"]
        ActionChains(page.browser, 0).move_to_element(frame).perform()
        assert MARKUP[2].decode() in page["tip"].text
        if command[0] == "opreport":
            assert page.counts() == reported(work, "--inline")
            page["tab-source"].click()
            assert "/* </script><img src=x> */" in page["source"].text
        assert not page.all("img") and len(page.all("script")) == 2
        assert "</title><img src=x>" in page.browser.title and not page.complaints()


@pytest.mark.unsanitized
def test_policy_allows_nothing_but_the_page_itself(demo, show):
    page = show(demo, edit=lambda text: text + "<script>document.title='run'</script>")
    assert page.browser.title == "./demo · Opsight"
    assert not page.browser.execute_script("return performance.getEntriesByType('resource')")
    fetch = "fetch('data:,x').then(() => arguments[0]('read'), () => arguments[0]('refused'))"
    assert page.browser.execute_async_script(fetch) == "refused"
    assert all("Content Security Policy" in message for message in page.complaints())


def luminance(colour):
    linear = [c / 3294.6 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in colour]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.unsanitized
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_themes_follow_the_system_and_are_legible(demo, changed, browser, show, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    for work, command in ((demo, ("opreport", "--html")), (changed, ("opdiff", "-f", "html"))):
        page = show(work, command=command)
        for element in {str(f["classes"]): f["element"] for f in page.frames()}.values():
            dim, bright = sorted(
                luminance(page.colour(element, part)) for part in ("color", "backgroundColor")
            )
            assert (bright + 0.05) / (dim + 0.05) >= 4.5, element.get_attribute("class")
    for is_dark in (scheme == "dark", scheme != "dark"):
        assert (luminance(page.colour(page.all("html")[0])) < 0.1) == is_dark
        page["theme"].click()


@pytest.mark.unsanitized
def test_bytes_without_counts_and_a_crowd_of_narrow_frames(demo, show):
    def scatter(data):
        size = 3000
        data["events"][0]["unit"] = "bytes"
        data["functions"][2:] = [{"name": f"f{i}", "image": 2} for i in range(size)]
        data["nodes"] = {"steps": [0, 1, *range(1, size + 1)], "functions": list(range(size + 2))}
        data["rows"] = {column: [0] * size for column in data["rows"]}
        data["rows"].update(nodes=list(range(2, size + 2)), weights=[1 << 30] * size)
        data["listings"] = []

    page = show(demo, edit=with_data(scatter))
    assert page.text("total") == "2.93 TiB" and "samples" not in page["functions"].text.lower()
    assert page.frame("3,000 narrow frames")["percent"] == pytest.approx(100)
    page.frame("3,000 narrow frames")["element"].click()
    page.frame("375 narrow frames")["element"].click()
    assert len([frame for frame in page.frames() if frame["name"].startswith("f")]) == 375


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "unit, weight, total, cell",
    [
        ("count", 7, "7 calls", "7"),
        ("events", 12_345_678_901, "12.3 G events · 7 calls", "12.3 G"),
        ("bytes", 1536, "1.50 KiB · 7 calls", "1.50 KiB"),
    ],
)
def test_figures_carry_their_unit(demo, show, unit, weight, total, cell):
    def one_row(data):
        data["events"][0].update(unit=unit, counted="calls")
        data["rows"] = {name: column[:1] for name, column in data["rows"].items()}
        data["rows"].update(weights=[weight], counts=[7])

    page = show(demo, edit=with_data(one_row))
    row = page.table()[0]
    assert (page.text("total"), row["Self"], row["calls"]) == (total, cell, "7")


def test_long_names_are_shown_briefly_and_found_in_either_form(work, show):
    work.compile("plain", work.source("split.c"))
    work.run("objcopy", "--redefine-sym=sixty=_ZNSt6vectorIiSaIiEEixEm", "plain", "long")
    plant(work, Program(work / "long", like=work / "plain"), split(200))
    whole = "std::vector<int, std::allocator<int> >::operator[](unsigned long)"
    page = show(work)
    ActionChains(page.browser, 0).move_to_element(
        page.frame("vector::operator[]")["element"]
    ).perform()
    assert whole in page["tip"].text
    for text in ("vector::oper", "allocator<int>"):
        page["search"].clear()
        page["search"].send_keys(text)
        assert [row["Function"] for row in page.table()] == [whole]
        assert page.all("#functions .name")[0].text == "vector::operator[]"


def test_only_significant_change_has_colour(changed, show):
    page = show(changed, "--fail-above=5", command=("opdiff", "--format=html"), status=1)
    text = changed.out("opdiff", "--fail-above=5", status=1).splitlines()
    assert page.text("verdict") == text[0] and text[-1] in page["findings"].text
    tree = json.loads(changed.out("opdiff", "--tree", "-f", "json"))["rows"]
    signs = {"slower": "▲ ", "new": "▲ ", "faster": "▼ ", "gone": "▼ ", "unchanged": ""}
    expected = {
        (signs[row["changes"][0]["verdict"]] + os.path.basename(row["name"]), row["depth"] + 1)
        for row in tree
    }
    wide = [frame for frame in page.frames()[1:] if frame["percent"] > 3]
    assert {(frame["name"], frame["depth"]) for frame in wide} <= expected
    assert {"▲ changing", "▲ fresh", "▼ old", "steady", "left"} <= {f["name"] for f in wide}
    for frame in wide:
        red, _, blue = page.colour(frame["element"])
        sign = "▲" if red > blue + 30 else "▼" if blue > red + 30 else ""
        assert sign == re.match("[▲▼]?", frame["name"])[0]
    page.pick("widths", "Widths before")
    assert "▲ fresh" not in {frame["name"] for frame in page.frames()}
    assert page.frame("▼ old")["percent"] == pytest.approx(25, abs=0.1)


def test_weights_without_samples_get_no_colour_and_no_interval(work, show):
    work.write("old", "main;parse 7.5\nmain;draw 2.5\n")
    work.write("new", "main;parse 7500.25\nmain;draw 2.5\n")
    page = show(work, "old", "new", command=("opdiff", "--format=html"))
    assert "significance unknown" in page.text("verdict")
    assert {frame["name"] for frame in page.frames()} >= {"main", "parse"}
    row = page.table()[0]
    assert (row["Before"], row["95% interval"], row["Verdict"]) == ("7.5", "unknown", "untested")


def test_diff_has_the_measured_totals_and_tasks(changed, show):
    page = show(changed, "--by=thread", command=("opdiff", "--format=html"))
    assert "\nElapsed time: 58.3% slower, from 600 ms to 950 ms" in page["runs"].text
    assert [row["Thread"] for row in page.table()] == ["app"]


def test_diff_table_has_the_rows_of_the_chosen_view(changed, show):
    for view in ([], ["--inclusive"], ["--by=line"]):
        page = show(changed, *view, command=("opdiff", "--format=html"))
        rows = json.loads(changed.out("opdiff", "-f", "json", *view))["rows"]
        moved = [row for row in rows if row["changes"][0]["verdict"] != "unchanged"]
        shown = page.rows("functions")[1:]
        assert len(shown) == len(moved) > 0
        for cells, row in zip(shown, moved):
            change = row["changes"][0]
            assert cells[5].endswith("moved" if "moved" in change else change["verdict"])
            assert cells[6].endswith(row["name"])
        page["noise"].click()
        assert len(page.table()) == len(rows)
    assert show(changed, "--all", command=("opdiff", "--format=html"))["noise"].is_selected()


def test_misuse_is_refused_before_a_file_is_written(demo, work):
    for words, message in (
        (["-l"], "choose one view"),
        (["--json"], "excludes"),
        (["-i", "ten"], "--focus"),
        (["{", "}", "{", "}"], "opdiff"),
        (["session:absent"], "absent"),
    ):
        assert message in demo.error("opreport", "--html", "-o", work / "p.html", *words)
    assert not (work / "p.html").exists()
    screen, terminal = pty.openpty()
    assert "add -o" in demo.error("opreport", "--html", stdout=terminal)
    assert "add -o" in demo.error("opdiff", "-f", "html", stdout=terminal, status=2)
    os.close(screen)
    os.close(terminal)


def test_cycles_are_time_and_samples_of_equal_weight(work, show):
    work.provide("split", "split.c")
    plant_cycles(work, split(1000))
    page = show(work)
    assert page.text("total").endswith("1.00 s · 1,000 samples")
    assert page.counts() == {"sixty": 600, "thirty": 300, "ten": 100}


def test_scaled_samples_are_rounded_as_in_the_text_report(work, show):
    work.provide("split", "split.c")
    parts = {"sixty": 1_300_000, "thirty": 1_200_000, "ten": 1_100_000}
    CyclesFile(work).periods(
        {f"main;{name}": [3_000_000] * 50 + [n] for name, n in parts.items()}
    ).end()
    assert show(work).counts() == work.samples()
    assert sorted(work.samples().values()) == [50, 51, 51]
