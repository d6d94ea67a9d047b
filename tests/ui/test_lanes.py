"""The lanes of the HTML page, on sessions that are written from doc/format.md."""

import pytest
from selenium.webdriver import Keys

from html_page import Page
from made_session import SampleFile, record, varints

WALL = [("samples", "count")] + [
    (name, "nanoseconds") for name in ("weight", "cpu", "blocked", "preempted")
]
PARTS = "running", "runnable", "blocked", "lost", "critical"
MARKUP = "<img src=x>"

# The share of the plot's width in which a shape covers some height of a lane.
COVERED = """const [shape, row] = [document.getElementById(arguments[0]), arguments[1]];
    const isIn = (x) => [0.3, 0.6, 0.8].some((y) => shape.isPointInFill(new DOMPoint(x, row + y)));
    return [...Array(1000).keys()].filter((x) => isIn(x + 0.5)).length / 1000;"""


def signed(number):
    out = bytearray()
    while not -64 <= number < 64:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes(out) + bytes([number & 127])


def plant(work, threads, programs={}):
    """@threads has, by name, the stretches of each: their start and end in ms, and their part."""
    file = SampleFile(
        work, start=1_800_000_000 * 10**9, event="wall-clock", measures=WALL, header={29: 1}
    )
    contexts = [
        record({1: programs.get(name, "/app"), 2: 7, 4: 7 + i, 5: name})
        for i, name in enumerate(threads)
    ]
    file.append(7, varints(1) + b"".join(contexts))
    (stack,) = file.define([["main"]])
    file.append(8, varints(2, 0, 9, 1, 1, stack, stack, 1, 1, *[10**6] * 4, *[0] * 4))
    payload, last = b"", 0
    for context, stretches in enumerate(threads.values(), 1):
        for start, end, part in stretches:
            at, length = file.start // 1000 + 1000 * start, 1000 * (end - start)
            payload += varints(context) + signed(at - last)
            payload += varints(length, *(length * (part == each) for each in PARTS))
            last = at
    file.append(18, payload)
    file.buckets += [0, 9]
    file.end()


@pytest.fixture
def show(browser, tmp_path):
    def open_page(work, *words):
        (tmp_path / "page.html").write_text(work.out("opreport", "--html", *words))
        return Page(browser, tmp_path / "page.html")

    yield open_page
    assert not browser.get_log("browser")


def names(page):
    return [label.get_attribute("textContent") for label in page.all("#lane-names li")]


def covered(page, part, row):
    return page.browser.execute_script(COVERED, f"lane-{part}", row)


TWO = {
    "main": [(0, 600, "blocked"), (600, 1000, "running"), (600, 1000, "critical")],
    MARKUP: [(0, 100, "runnable"), (100, 600, "running"), (0, 600, "critical")],
}


def test_lanes_show_the_states_and_the_path(work, show):
    plant(work, TWO)
    page = show(work)
    assert names(page) == ["main 7", f"{MARKUP} 8"]
    assert page.text("lane-count") == "2, with 0.90 running on average"
    assert [covered(page, part, 0) for part in PARTS] == [0.4, 0, 0.6, 0, 0.4]
    assert [covered(page, part, 1) for part in PARTS] == [0.5, 0.1, 0, 0, 0.6]
    assert "running 500 ms · runnable 100 ms · on the path 600 ms" in page.text("lane-status")
    page.tab_to("#lanes")
    page.press(Keys.UP)
    assert "running 400 ms · blocked 600 ms" in page.text("lane-status")

    page["timeline"].send_keys(Keys.LEFT)
    assert names(page) == ["main 7"] and covered(page, "running", 0) == 1
    page["timeline"].send_keys(Keys.ESCAPE)
    page.pick("thread", "<img")
    assert names(page) == [f"{MARKUP} 8"]


def test_hundreds_of_lanes_fit_and_can_be_listed(work, show):
    threads = {f"job{i}": [(3 * i, 3 * i + 3, "running")] for i in range(300)}
    threads["job150"].append((450, 453, "critical"))
    plant(work, threads)
    page = show(work)
    assert page["lane-sheet"].size["height"] <= 360
    assert "job150 157" in names(page) and len(names(page)) < 30
    page.pick("lane-layout", "All, as a list")
    assert len(names(page)) == 300
    page.pick("lane-layout", "On the critical path")
    assert names(page) == ["job150 157"]


def test_an_archive_gets_each_stretch_once(work, show):
    plant(work, TWO)
    work.run("oparchive", "-o", "kept", "comm:main")
    assert names(show(work, "archive:kept")) == ["main 7"]
    work.run("oparchive", "-o", "kept")
    assert show(work, "archive:kept").text("lane-count") == "2, with 0.90 running on average"


def test_a_program_that_is_left_out_has_no_lane(work, show):
    plant(work, TWO, {MARKUP: "/login"})
    assert names(show(work, "image:app")) == names(show(work, "image-exclude:login")) == ["main 7"]
    work.run("oparchive", "-o", "kept", "image:app")
    assert names(show(work, "archive:kept")) == ["main 7"]


def test_a_session_from_before_the_path_says_so(work):
    plant(work, TWO)
    assert "has a recording without critical-time" in work.error(
        "opreport", "--measure=critical-time"
    )
    assert "critical" not in work.out("opreport", "--measure=all")
