"""Every view of a real Python or Java program has its functions, files and lines."""

import collections
import json
import os
import re
import shutil
import xml.etree.ElementTree as ElementTree

import pytest

import pyroscope
from bounds import expect_between, expect_near
from go_pprof import own_samples, pprof
from harness import BUILD, NOBODY, PROGRAMS, SPLIT, needs_namespaces, needs_root
from html_page import Page
from terminal import Terminal

PYTHON = "/usr/bin/python3"

# Without this mark, tests run as batch threads, and a user's recorder reads every sample late.
pytestmark = pytest.mark.statistical


class Language(collections.namedtuple("Language", "source prefix interpreter")):
    def prepare(self, work):
        """Puts the program in @work, and returns its command."""
        work.source(self.source)
        if self is not JAVA:
            return [PYTHON, self.source]
        if not shutil.which("javac"):
            pytest.skip("needs a JDK")
        work.provide_built("Shop.class", "Shop.class", lambda: work.run("javac", self.source))
        return ["java", "-XX:+UseG1GC", "Shop"]

    def line(self, remark):
        lines = (PROGRAMS / self.source).read_text().splitlines()
        return next(number for number, text in enumerate(lines, 1) if remark in text)

    def name(self, function):
        return self.prefix + function


CPYTHON = Language("shop.py", "", r"(lib)?python3")
JAVA = Language("Shop.java", "Shop.", r"libjvm")


@pytest.fixture(scope="module", params=[CPYTHON, JAVA], ids=["python", "java"])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def shop(new_workspace, language):
    """An ordinary user's sessions of the split: previous without stacks, and current with them."""
    work = new_workspace(True)
    command = language.prepare(work)
    work.run("operf", *command, "split", 1)
    work.run("operf", "-g", *command, "split", 1)
    return work


def expect_split(language, counts):
    """The runtime's start and its own threads are no part of what was planted."""
    planted = {name: counts.get(language.name(name), 0) for name in SPLIT}
    total = sum(planted.values())
    assert total, counts
    expect_near({name: 100 * count / total for name, count in planted.items()}, SPLIT, abs=6)


def hottest(language, work, *arguments):
    return work.samples(*arguments)[language.name("sixty")]


@pytest.mark.parametrize("session", ["session:previous", "session:current"])
def test_functions_are_rows_in_their_file(shop, language, session):
    rows = shop.symbols(session)
    assert (rows[0].name, rows[0].image) == (language.name("sixty"), language.source)
    expect_split(language, shop.samples(session))
    assert {row.image for row in shop.symbols(session, language.source)} <= {language.source, None}
    assert hottest(language, shop, session, "-x") == rows[0].samples
    summary = shop.run("opreport", session)
    assert re.search(r"^\t +\d+ +\S+ (\S+)", summary.stdout, re.M)[1] == language.source
    assert "-XX:" not in summary.stderr and "has no names" not in summary.stderr


@pytest.mark.parametrize("session", ["session:previous", "session:current"])
def test_native_shows_the_same_samples_in_the_interpreter(shop, language, session):
    plain, native = shop.symbols(session), shop.symbols(session, "--native")

    def split_up(rows):
        own = re.compile(rf"{language.interpreter}|\[(jit|Python|Java)\]|<|.*\.(py|java)$")
        others = {(row.image, row.name): row.samples for row in rows if not own.match(row.image)}
        return others, sum(row.samples for row in rows)

    assert split_up(plain) == split_up(native)
    if language is CPYTHON:
        assert re.match(language.interpreter, native[0].image)
        assert language.source not in {row.image for row in native}


def test_stacks_lead_through_the_script(shop, language):
    path = ";".join(
        rf"{language.name(f)} \({language.source}\)" for f in ("main", "split", "sixty")
    )
    folded = shop.out("opexport")
    lines = re.findall(rf"{path} (\d+)$", folded, re.M)
    expect_between(0.9, sum(map(int, lines)) / hottest(language, shop), 1)
    assert re.search(rf"[-`] {language.name('sixty')}$", shop.out("opreport", "--tree"), re.M)
    focused = shop.samples("--focus", language.name("thirty"))
    assert language.name("thirty") in focused and language.name("sixty") not in focused
    if language is CPYTHON:
        native = shop.out("opexport", "--native")
        assert "split (shop.py);sixty (shop.py);_PyEval_EvalFrameDefault" in native


def test_lines(shop, language):
    hot = language.line("the hot line")
    assert re.search(r"(\S+:\d+) ", shop.out("opreport", "-n", "--by=line"))[1].endswith(
        f"{language.source}:{hot}"
    )
    assert f"{language.source}:{hot}" in shop.out("opreport", "-d", "-i", language.name("sixty"))
    for options in [], ["-s"]:
        lines = re.findall(r"^ *(\d+) +[\d.]+ :(.*)", shop.out("opannotate", *options), re.M)
        assert "the hot line" in max(lines, key=lambda line: int(line[0]))[1]
    assert "--native" in shop.run("opannotate", "-a", "-i", language.name("ten")).stderr


def test_quality_counts_script_frames(shop, language):
    counters = shop.json("opreport")["events"][0]["counters"]
    stacks = [line.rpartition(" ") for line in shop.out("opexport").splitlines()]

    def count(pattern):
        return sum(int(number) for stack, _, number in stacks if re.search(pattern, stack))

    unknown = r"\[unknown (Python|Java) function\]"
    assert counters["scripts_in_doubt"] == count(unknown) == shop.count("with an unknown function")
    assert counters["script_stacks"] == shop.count("Samples with script frames")
    assert count(r"\.(py|java)\)") <= counters["script_stacks"] <= counters["samples"]
    assert counters["scripts_unread"] == 0


def test_exports(shop, language):
    name, samples = language.name("sixty"), hottest(language, shop)
    hot = language.line("the hot line")
    shop.run("opexport", "-f", "pprof", "-o", "shop.pprof")
    assert own_samples(shop, "shop.pprof")[name] == samples
    assert re.search(rf"{name} \S*{language.source}:{hot}\b", pprof(shop, "-raw", "shop.pprof"))
    frames = json.loads(shop.out("opexport", "-f", "speedscope"))["shared"]["frames"]
    assert [frame["file"].endswith(language.source) for frame in frames if frame["name"] == name]
    callgrind = shop.out("opexport", "-f", "callgrind")
    assert re.search(rf"fn=\(\d+\) {name}$", callgrind, re.M) and language.source in callgrind
    assert f"{name} ({language.source})" in shop.out("opexport", "-f", "svg")
    symbols = ElementTree.fromstring(shop.out("opreport", "-X", "-g")).iter("symboldata")
    assert [each.get("file") for each in symbols if each.get("name") == name][0].endswith(
        language.source
    )
    shop.run("opgprof")


def test_push(shop, language):
    server = pyroscope.Server().open()
    try:
        shop.run("opexport", f"--push={server.url}")
    finally:
        server.close()
    assert server.faults == []
    pushed = own_samples(shop, *server.save(shop))
    assert pushed[language.name("sixty")] == hottest(language, shop)


def test_page(shop, language, browser, tmp_path):
    name = language.name("sixty")
    (tmp_path / "shop.html").write_text(shop.out("opreport", "--html"))
    page = Page(browser, tmp_path / "shop.html")
    assert page.counts()[name] == hottest(language, shop)
    assert "script" in page.frame(name)["classes"]
    page.choose(name)
    page["tab-source"].click()
    assert "the hot line" in page.text("source") and not page.complaints()


@pytest.mark.skipif(not (BUILD / "optop").exists(), reason="built without ncursesw")
def test_optop(shop, language):
    screen = Terminal(shop, "optop", "session:previous")
    try:
        screen.see_first(language.name("sixty"))
        screen.press("Enter")
        screen.see(rf"^>.* {language.line('the hot line')}  ")
        screen.quit()
    finally:
        screen.close()


def test_an_archive_has_the_names_and_takes_sources_only_if_asked(shop, language, user):
    text = (PROGRAMS / language.source).read_bytes()
    for folder, options in ("bare", []), ("full", ["--sources"]), ("part", [language.source]):
        user.run("oparchive", "-o", folder, f"--session-dir={shop / 'oprofile_data'}", *options)
        assert hottest(language, user, f"archive:{folder}") == hottest(language, shop)
        copies = [path.read_bytes() for path in (user / folder / "images").iterdir()]
        assert (text in copies) == (folder == "full")
    assert user.samples("archive:bare", "--native") == shop.samples("--native")
    assert "the hot line" in user.out("opannotate", "-s", "archive:full")
    user.run("oparchive", "-o", "both", "archive:bare", "archive:full")
    assert hottest(language, user, "archive:both") == hottest(language, shop)


def test_waits(anyone, language):
    anyone.run("operf", "--wall", *language.prepare(anyone), "waits", 0.7)
    waits = anyone.inclusive("wait-time")
    expect_near(waits[language.name("doze")] / waits[language.name("nap")], 3, rel=0.25)


def test_allocations(anyone, language):
    anyone.run("operf", "--heap=64K", *language.prepare(anyone), "blocks", 0.3)
    sizes = anyone.inclusive("alloc-bytes")
    assert sizes[language.name("large")] / sizes[language.name("small")] == pytest.approx(3, 0.1)


def test_a_held_thread_goes_on_without_the_recorder(user):
    user.write(
        "app.py",
        """import os, time
time.sleep(0.3); bytearray(1 << 24); os.kill(os.getppid(), 9)
print(sum(len(bytearray(1 << 24)) for _ in range(8)))""",
    )
    assert user.out("operf", "--heap", PYTHON, "app.py", status=-9) == f"{8 << 24}\n"


def test_a_library_keeps_its_row(user):
    user.run("operf", *CPYTHON.prepare(user), "digest", 0.3)
    assert user.symbols()[0].image.startswith("libcrypto")
    user.run("operf", "-g", *CPYTHON.prepare(user), "digest", 0.3)
    assert re.search(r"main \(shop.py\);digest \(shop.py\);.*PKCS5_PBKDF2", user.out("opexport"))


def test_stacks_change_no_share(user):
    """The json module is an extension that spends most of its time in the interpreter."""
    user.write("app.py", "import json\nfor _ in range(900): json.loads('[' + '[1],' * 9999 + '1]')")
    shares = []
    for options in [], ["-g"]:
        rows = user.profile(*options, PYTHON, "app.py")
        shares.append(sum(row.percent for row in rows if row.name.endswith("raw_decode")))
    expect_between(30, shares[0])
    expect_near(*shares, abs=12)


def test_sources_outlive_an_edit(user):
    command = [*CPYTHON.prepare(user), "split", 0.2]
    user.run("operf", "--keep-images=none", *command)
    assert "was changed" not in user.shell("touch shop.py; opannotate -s").stderr
    assert "shop.py was changed" in user.shell("sed -i '1i#' shop.py; opannotate -s").stderr
    user.run("operf", *command)
    kept = user.shell("sed -i '1i#' shop.py; opannotate -s")
    assert re.search(r"\d :.*the hot line", kept.stdout) and "was changed" not in kept.stderr
    user.run("operf", "--append", *command)
    assert len([name for name in user.samples() if name.startswith("sixty [build ")]) == 2


def test_attaching_to_a_script_that_was_edited_meanwhile(anyone):
    program = anyone.start(*CPYTHON.prepare(anyone), "split", 60)
    try:
        stat = f"/proc/{program.pid}/stat"
        anyone.wait_for(lambda: int(anyone.out("cut", "-d", " ", "-f14", stat)) > 10)
        anyone.write("shop.py", "\n\n" + (PROGRAMS / "shop.py").read_text())
        anyone.run("operf", f"--pid={program.pid}", "--duration=0.5s")
    finally:
        program.kill()
        program.communicate()
    assert anyone.symbols()[0].name == "sixty"
    assert "after its process began" in anyone.run("opannotate", "-s").stderr


@needs_namespaces
def test_sources_come_from_the_container(work):
    """Outside, the path has another file, and so has the target of the absolute link."""
    work.source("shop.py")
    work.write("app/v2/shop.py", "outside\n" * 100)
    script = f"""mount -t tmpfs x app; mkdir app/v2; cp shop.py app/v2
        ln -s {work / "app/v2"} app/live; sleep 0.05; {PYTHON} app/live/shop.py split 1.3"""
    work.run("operf", "unshare", "-mpf", "sh", "-ec", script)
    shown = work.run("opannotate", "-s", "--include-file=shop.py")
    assert re.search(r"\d :.*the hot line", shown.stdout) and "shop.py" not in shown.stderr


@needs_root
def test_a_file_that_the_process_cannot_read_is_not_kept(work):
    modes = {"open.py": 0o644, "closed.py": 0o600, "hidden/open.py": 0o644}
    for name, mode in modes.items():
        work.write(name, f"# {name}")
        (work / name).chmod(mode)
    (work / "hidden").chmod(0o700)
    code = f"for name in {list(modes)}: exec(compile('for _ in range(2000000): 0', name, 'exec'))"
    user = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
    # Without -S, a sample may fall in a start-up file of the distribution, which has comments too.
    work.run("operf", *user, PYTHON, "-S", "-c", code)
    assert len([row for row in work.symbols("*.py") if row.samples > 10]) == len(modes)
    copies = (work / "oprofile_data/images").glob("*.source-*")
    assert [path.read_text() for path in copies] == ["# open.py"]
    shown = work.run("opannotate", "-s")
    assert re.findall(r":# (\S+)", shown.stdout) == ["open.py"]
    assert "closed.py is not read" in shown.stderr
    assert "# closed.py" not in work.out("opreport", "--html")
    work.run("oparchive", "--sources", "-o", "packed")
    assert b"# closed.py" not in [path.read_bytes() for path in (work / "packed/images").iterdir()]
    assert ":# closed.py" in work.out("opannotate", "-s", "--search-dirs=.")


@needs_root
def test_a_private_file_cannot_take_a_scripts_place(work):
    work.run("operf", "--keep-images=none", *CPYTHON.prepare(work), "split", 0.3)
    (work / "shop.py").chmod(0o600)
    assert "the hot line" in work.out("opannotate", "-s")
    work.write("private.txt", "private\n" * 100)
    (work / "private.txt").chmod(0o600)
    (work / "shop.py").unlink()
    (work / "shop.py").symlink_to("private.txt")
    shown = work.run("opannotate", "-s")
    assert ":private" not in shown.stdout and "shop.py is not read" in shown.stderr


@needs_root
def test_daemon(work, language):
    command = language.prepare(work)
    work.run(
        "opcontrol", "--session-dir=data", f"--image={work / '*'},{language.source}", "--start"
    )
    try:
        work.run(*command, "split", 1)
    finally:
        work.run("opcontrol", "--shutdown")
    (work / language.source).unlink()
    assert work.symbols()[0].name == language.name("sixty")
    assert re.search(r"\d :.*the hot line", work.out("opannotate", "-s"))


VERSION = """{head}
def steady():
    for i in range(1500000): i * i

def part():
    for i in range({rounds}):
        i * i

first = lambda: [i * i for i in range(300000)]
second = lambda: [i + i for i in range(300000)]
steady(); part(); first(); second()
"""


def test_the_gate_finds_the_function_that_got_slower(user):
    user.write("old.py", VERSION.format(head="", rounds=1000000))
    user.write("new.py", VERSION.format(head="\n\n", rounds=3000000))
    options = "--format=json", "--all", "--fail-above=20", "--gate=functions", "--repeat=4"
    commands = f"{PYTHON} old.py", f"{PYTHON} new.py"
    rows = json.loads(user.out("opdiff", *options, "--run", *commands, status=1))["rows"]
    changes = {row["name"]: row["changes"][0] for row in rows if row["image"].endswith(".py")}
    assert rows[0]["name"] == "part"
    expect_between(2, changes["part"]["after"] / changes["part"]["before"], 4)
    expect_near(changes["steady"]["after"], changes["steady"]["before"], rel=0.4)
    namesakes = [name for name in changes if re.search(r"\[line 1[12]\]", name)]
    assert len(namesakes) >= 2
    assert all(changes[name]["before"] and changes[name]["after"] for name in namesakes[:2])
    assert "i * i" in user.out("opdiff", "--by=line")


@pytest.fixture(scope="module")
def packages(new_workspace):
    """Two packages with files and functions of the same names."""
    work = new_workspace(True)
    spin = "def get():\n    for i in range(2000000): i * i\nget()\n"
    for name in "cart/__init__.py", "cart/views.py", "till/views.py", "till/sums.py":
        work.write(name, spin)
    work.write("app.py", "import time; time.sleep(0.5); import cart.views, till.views, till.sums")
    work.run("operf", "-g", PYTHON, "-B", "app.py")
    return work


SHORT_PATHS = {"cart/__init__.py", "cart/views.py", "till/views.py", "sums.py"}


def test_files_of_one_name_are_told_apart(packages):
    assert {row.image for row in packages.symbols() if row.name == "get"} == SHORT_PATHS
    lines = packages.out("opreport", "--by=line")
    assert set(re.findall(r"(\S+):2 +get$", lines, re.M)) == SHORT_PATHS
    assert set(re.findall(r";get \((\S+)\)", packages.out("opexport"))) == SHORT_PATHS
    same = packages.out("opdiff", "--all", "session:current", "session:current")
    assert set(re.findall(r" get  \((\S+) in ", same)) == SHORT_PATHS


def test_the_page_tells_them_apart(packages, browser, tmp_path):
    (tmp_path / "packages.html").write_text(packages.out("opreport", "--html"))
    page = Page(browser, tmp_path / "packages.html")
    assert all(path in page.text("functions") for path in SHORT_PATHS) and not page.complaints()


def test_the_end_of_a_path_selects_a_script_from_any_folder(packages, user):
    def files(*words):
        shown = user.run("opreport", "-l", f"--session-dir={packages / 'oprofile_data'}", *words)
        assert "excludes nothing" not in shown.stderr
        return set(re.findall(r"(\S+) +get$", shown.stdout, re.M))

    assert files("cart/views.py") == {"cart/views.py"}
    assert files("till/") == {"till/views.py", "sums.py"}
    assert files("image-exclude:till/*") == {"cart/__init__.py", "cart/views.py"}
    assert "no samples match" in packages.run("opreport", "art/views.py", status=1).stderr


def test_a_source_with_a_relative_name_is_selected_by_its_path(user):
    """Java's sources have such names."""
    spin = "compile('for i in range(2000000): i * i', 'com/shop/cart.py', 'exec')"
    user.run("operf", PYTHON, "-c", f"import time; time.sleep(0.5); exec({spin})")
    for path in "com/shop/cart.py", "src/main/com/shop/cart.py", "com/shop/*":
        assert list(user.samples(path)) == ["<module>"]


def test_names_are_left_as_they_are(user):
    names = "_Z3foov", "_QQmain", "a@@b", "<b>;x"
    lines = [f"f.__code__ = f.__code__.replace(co_name={n!r}, **more({n!r})); f()" for n in names]
    user.write(
        "odd.py",
        "def f():\n    for i in range(1500000): pass\n"
        "more = lambda name: {'co_qualname': name} if hasattr(f.__code__, 'co_qualname') else {}\n"
        + "\n".join(lines),
    )
    user.run("operf", PYTHON, "odd.py")
    assert set(names) <= set(user.samples())
    assert r"<b>\x3bx (odd.py)" in user.out("opexport")


def test_output_files_are_those_with_text_and_have_harmless_names(user):
    user.write(
        "a\033b.py",
        "for i in range(1500000): pass\n"
        "code = compile('for i in range(1500000): pass', '/gone/lost.py', 'exec')\n"
        "exec(code.replace(co_linetable=b''))\n",
    )
    user.run("operf", PYTHON, "a\033b.py")
    assert "lost.py" in user.run("opannotate", "-s", "-o", "out").stderr
    names = {path.name for path in (user / "out").rglob("*")}
    assert r"a\x1bb.py" in names and "lost.py" not in names
    assert re.search(r"lost\.py +<module>", user.out("opreport", "--by=line"))


def test_a_perf_map_doubles_no_frame(user):
    language = JAVA
    *java, main = language.prepare(user)
    flags = "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:+PreserveFramePointer"
    user.run("operf", "-g", *java, *flags, main, "split", 0.4)
    for pid in re.findall(r"tgid:(\d+)", user.out("opreport", "--separate=tgid")):
        if os.path.exists(f"/tmp/perf-{pid}.map"):
            os.unlink(f"/tmp/perf-{pid}.map")
    stacks = [line for line in user.out("opexport", "--native").splitlines() if "sixty" in line]
    assert stacks and {line.count("sixty") for line in stacks} == {1}
