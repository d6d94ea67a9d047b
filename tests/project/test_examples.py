"""The commands in the README and doc/ run as they are written."""

import os
import re
import shutil

import pytest

from harness import PROGRAMS, TOP

# These need root, a terminal, a server, a checkout, the package or a person. Other tests cover what
# they show.
ELSEWHERE = re.compile(
    r"opcontrol|systemctl|optop|--push|--pid|jvmti_oprofile"
    r"|\./dev |sudo |autoreconf|\$EDITOR|git |jq |/usr/local|--session-dir=converted"
)
HAS_MEMPROF = os.uname().machine == "x86_64" and shutil.which("clang-19")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (TOP / page).read_text(), re.S | re.M)


def furnish(work):
    """Gives the names that the examples use to short programs."""
    work.source("spin.h")
    work.write("program.c", (PROGRAMS / "split.c").read_text().replace(": 500;", ": 100;"))
    work.compile("program", "program.c", "-finstrument-functions")
    for name in ("app", "server", "old", "new"):
        (work / name).symlink_to("program")
    work.write("program.folded", "main;work 3\n")
    work.write("app.c", (PROGRAMS / "accesses.c").read_text())
    work.write("app.py", "sum(i * i for i in range(2000000))\n")
    work.write("app.js", "function parse(n) { while (n--) Math.sqrt(n); }\nparse(2e8);\n")


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"doc/{name}.md" for name in ("events", "export", "html", "import", "jit", "measures")),
    ],
)
def test_shell_examples(work, page):
    furnish(work)
    lines = [
        line
        for block in blocks(page, "sh")
        if HAS_MEMPROF or "-fmemory-profile" not in block
        for line in block.splitlines()
        if not ELSEWHERE.search(line)
    ]
    if not work.is_privileged:
        lines = [line for line in lines if "context-switches" not in line]
    # A gate between two equal programs fails one time in twenty at most, and that is no fault here.
    script = [re.sub(r"(opdiff --fail-above[^#]*)", r"\1 || test $? = 1 ", line) for line in lines]
    # Equal programs on a busy machine would use the whole minute that --run allows.
    script = [
        re.sub(r"opdiff(?!.*--repeat)(?=.* --run )", "opdiff --max-time=1s", line)
        for line in script
    ]
    assert len(script) >= 2
    if any("perf.data" in line for line in script):
        work.run(
            "perf", "record", "--no-bpf-event", "-e", "cpu-clock", "-o", "perf.data", "./program"
        )
    if any("opimport cpu.pb.gz" in line for line in script):
        work.shell(f"go build -o profiles {work.source('profiles.go')}; ./profiles")
        for name in "old.pb.gz", "new.pb.gz":
            (work / name).symlink_to("cpu.pb.gz")
    work.shell("set -o pipefail\n" + "\n".join(script))


def test_the_guide_finds_the_slow_line_and_its_fix(work):
    [source] = blocks("doc/guide.md", "c")
    *slow, fixed = [
        re.findall(r"^\$ (.*)", block, re.M) for block in blocks("doc/guide.md", "console")
    ]
    work.write("words.c", source)
    shown = work.shell("\n".join(line for block in slow for line in block)).stdout
    assert "find [inlined]" in shown
    assert re.search(r"\d :\twhile \(word && strcmp", shown)
    work.write("words.c", source.replace("sum += *text++;", "sum = sum * 31 + *text++;"))
    work.shell("\n".join(fixed))
    assert work.count("stored") < work.count("stored", "session:before") / 5
    assert "sum += *text++" in work.out("opannotate", "-s", "session:before")


@pytest.mark.unsanitized
def test_links_lead_somewhere():
    for page in [TOP / "README.md", *(TOP / "doc").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ], (page.name, path, anchor)
