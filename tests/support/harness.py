"""Runs the installed commands in a scratch directory, and reads what they print."""

import collections
import json
import os
import pathlib
import platform
import re
import shutil
import subprocess
import time

import pytest

from bounds import check_for_losses, expect_between, expect_near
from sharing import make_once

TESTS = pathlib.Path(__file__).resolve().parents[1]
TOP = TESTS.parent
PROGRAMS = TESTS / "programs"
BUILD = pathlib.Path(os.environ.get("OPSIGHT_BUILD", TOP / "build/release"))
NOBODY = 65534
IS_ROOT = os.geteuid() == 0
PARANOIA = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
SPLIT = {"sixty": 60, "thirty": 30, "ten": 10}
# With counters the default event is cycles, whose samples are scaled and exported as time.
CLOCK = "--event=cpu-clock"
# With whole copies of the stack, a ring is full once the recorder has stalled for 60 ms.
SMALL_STACKS = "-g", "--stack-size=8K"
COMMANDS = sorted(
    path.stem for folder in ("daemon/cmd", "pp") for path in (TOP / folder).glob("o*.c")
)
RECORDER = re.compile(r"\b(operf|oprofiled|opcontrol)\b|\bopdiff .*--run\b")
# In a script that operf runs, these are the pids that must be stopped to hold up the recorder.
RECORDER_PIDS = "$PPID $(pgrep -x -P $PPID op-parser)"

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
needs_hidden_kernel = pytest.mark.skipif(
    PARANOIA != 2, reason="needs perf_event_paranoid 2, where users cannot sample the kernel"
)
needs_namespaces = pytest.mark.skipif(
    not IS_ROOT or subprocess.run(["unshare", "-mpf", "true"]).returncode != 0,
    reason="needs root with the right to make namespaces",
)

Row = collections.namedtuple("Row", "samples percent image app name columns")


def parse_symbols(text):
    """The rows of "opreport -l". Image and application names must have no spaces."""
    lines = text.splitlines()
    start = next(i for i, line in enumerate(lines) if line.endswith("symbol name"))
    title = lines[start]
    numbers = 2 * title.count("samples")
    has_image, has_app = "image name" in title, "app name" in title
    rows = []
    for line in lines[start + 1 :]:
        fields = line.split(None, numbers + has_image + has_app)
        rows.append(
            Row(
                int(fields[0]),
                float(fields[1]),
                fields[numbers] if has_image else None,
                fields[-2] if has_app else None,
                fields[-1],
                [int(count) for count in fields[:numbers:2]],
            )
        )
    return rows


def assert_shares(rows, expected, tolerance=3):
    """Bounds the percentages of the functions in @expected, out of the samples in user code.

    The kernel's time is no part of what was planted, and varies with the machine.
    """
    user = [row for row in rows if row.image != "kallsyms"]
    whole = 100 - sum(row.percent for row in rows if row.image == "kallsyms")
    assert user, rows[:8]
    expect_between(75, whole, context=f"in {rows[:8]}")
    # The loader takes a few samples, which weigh more in a very short run.
    tolerance = max(tolerance, min(1200 / sum(row.samples for row in user), 8))
    found = {
        name: 100 * sum(row.percent for row in user if row.name == name) / whole
        for name in expected
    }
    expect_near(found, expected, abs=tolerance, context=f"in {rows[:8]}")


def parser_of(pid):
    """The pid of the parser of the recorder @pid, or None if it has none at present."""
    found = subprocess.run(["pgrep", "-x", "-P", str(pid), "op-parser"], capture_output=True).stdout
    return int(found) if found else None


def nanoseconds(text):
    number, unit = text.split()[:2]
    return float(number) * {"s": 1e9, "ms": 1e6}[unit]


class Workspace:
    """A directory in which one user builds, records and reports.

    Once a recorder has run here, the messages of every command are checked for losses.
    """

    def __init__(self, path, installed, cache, uid=None):
        self.path, self.installed, self.cache, self.uid = path, installed, cache, uid
        self.is_privileged = IS_ROOT and uid is None
        self.has_recorded = False
        self.environment = {
            "PATH": f"{installed}/bin:/usr/bin:/bin",
            "HOME": str(path),
            "LC_ALL": "C.UTF-8",
            "G_DEBUG": "fatal-warnings",
            "G_SLICE": "always-malloc",
            "TSAN_OPTIONS": "halt_on_error=1 io_sync=0",
            "GOCACHE": str(TOP / "build/go-cache"),
            "GOFLAGS": "-buildvcs=false",
        }

    def __truediv__(self, name):
        return self.path / name

    def start(self, *command, env=None, **options):
        if self.uid is not None:
            options.update(user=self.uid, group=self.uid, extra_groups=[])
        for stream in ("stdout", "stderr"):
            options.setdefault(stream, subprocess.PIPE)
        options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("cwd", self.path)
        words = [str(word) for word in command]
        self.has_recorded |= bool(RECORDER.search(" ".join(words)))
        return subprocess.Popen(
            words,
            encoding="utf-8",
            env={**self.environment, **(env or {})},
            **options,
        )

    def finish(self, process, status=0, text=None):
        """Waits for @process, which must end with @status unless that is None."""
        try:
            out, err = process.communicate(text, timeout=300)
        finally:
            process.kill()
        assert not re.search("Sanitizer|runtime error|CRITICAL", err or ""), err
        assert status in (None, process.returncode), (process.args, process.returncode, err)
        if self.has_recorded:
            check_for_losses(err or "")
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *command, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*command, **options), status, input)

    def shell(self, script, **options):
        return self.run("bash", "-ec", script, **options)

    def out(self, *command, **options):
        return self.run(*command, **options).stdout

    def error(self, *command, status=1, **options):
        """The last line that a failing command says."""
        return self.run(*command, status=status, **options).stderr.splitlines()[-1]

    def write(self, name, text):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        path.chmod(0o755)
        if self.uid is not None:
            os.chown(path, self.uid, self.uid)

    def source(self, name):
        """Copies a file of tests/programs here, and returns its name."""
        self.write(name, (PROGRAMS / name).read_bytes())
        return name

    def compile(self, output, *arguments, compiler="gcc"):
        """Builds with -O2 -g. A source that is not in the workspace is in tests/programs."""
        words = [
            str(PROGRAMS / word)
            if (PROGRAMS / word).is_file() and not (self / word).exists()
            else word
            for word in arguments
        ]
        command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{PROGRAMS}", *words]
        (self / output).unlink(missing_ok=True)
        subprocess.run([*command, "-o", output], cwd=self.path, check=True)
        if self.uid is not None:
            os.chown(self / output, self.uid, self.uid)

    def provide(self, name, *arguments, compiler="gcc"):
        """Like compile(), for a program that many tests use: it is built once."""
        key = "-".join([name, compiler, *arguments])
        self.provide_built(name, key, lambda: self.compile(name, *arguments, compiler=compiler))

    def provide_built(self, name, key, build):
        """Has @build make the file @name here, unless that was done under the same @key."""
        cached = self.cache / key.replace("/", "_")

        def build_and_keep():
            build()
            shutil.copy(self / name, cached)

        make_once(cached, build_and_keep)
        (self / name).unlink(missing_ok=True)
        self.write(name, cached.read_bytes())

    def symbols(self, *arguments):
        return parse_symbols(self.out("opreport", "-l", *arguments))

    def samples(self, *arguments):
        """The samples of each function in the first column of "opreport -l"."""
        return {row.name: row.samples for row in self.symbols(*arguments)}

    def profile(self, *command, **options):
        self.run("operf", *command, **options)
        return self.symbols()

    def json(self, *command):
        return json.loads(self.out(*command, "--json"))

    def figures(self, measure, *arguments, key="counts"):
        """The figure of each function for @measure, in its unit. Equal names are summed."""
        found = collections.Counter()
        for symbol in self.json("opreport", "-l", f"--measure={measure}", *arguments)["symbols"]:
            found[symbol["name"]] += symbol[key][0]["weight"]
        return found

    def inclusive(self, measure, *arguments):
        return self.figures(measure, "--inclusive", *arguments, key="inclusive")

    def quality(self, *arguments):
        """The lines of "opreport --quality" by their label; of the last event, if several."""
        lines = self.out("opreport", "--quality", *arguments).splitlines()
        return {line[:30].strip(): line[30:].strip() for line in lines}

    def count(self, label, *arguments):
        return int(self.quality(*arguments)[label].split()[0])

    def wait_for(self, condition, seconds=20):
        """Returns the first true result of @condition."""
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.05)
        return result

    def sessions(self):
        return sorted(path.name for path in (self / "oprofile_data/samples").iterdir())
