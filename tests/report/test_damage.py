"""Damaged sample files and programs, special files in their place, and hostile archives."""

import os
import random
import re
import shutil
import struct

import pytest

from harness import CLOCK, TESTS, parse_symbols
from made_session import SampleFile, checked, record, varints

COUNTS = {"main;parse": 30, "main;draw": 12}
READERS = [
    "opreport",
    "opreport -l --json",
    "opreport -c --xml",
    "opreport --tree",
    "opreport --quality",
    "opreport --html",
    "opreport --sessions",
    "opreport -l time:1s-",
    "opreport -l image:shop",
    "opannotate -a",
    "opexport -f folded",
    "opdiff session:current session:current",
]


# libelf drops a few bytes on some corrupt files.
EXCUSED_LEAKS = {"LSAN_OPTIONS": f"suppressions={TESTS}/fuzz/leaks.supp:print_suppressions=0"}


def patiently(work, command, status=0):
    """A command that hangs ends with status 124."""
    return work.run("timeout", "-k1", "60", *command.split(), status=status)


def blocks_of(data):
    """The offset of each block's payload, and its size."""
    at = 16
    while at < len(data):
        size = struct.unpack_from("<I", data, at + 4)[0]
        yield at + 20, size
        at += 20 + size


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


@pytest.mark.parametrize("command", READERS)
def test_no_report_changes_in_silence(work, command):
    made = SampleFile(work).samples(COUNTS, application="/bin/other").samples(COUNTS, 2)
    made.append(200, b"from a later release")
    made.end()
    data, chance = made.path.read_bytes(), random.Random(command)
    whole = work.run(*command.split())
    # One place in each block, its head included, and one in the preamble.
    for start, size in [(20, -4), *blocks_of(data)]:
        at = chance.randrange(start - 20, start + size)
        made.path.write_bytes(flipped(data, at, chance.randrange(8)))
        result = work.run(*command.split(), status=None)
        assert result.returncode in (0, 1, 2)
        if command != "opreport --sessions" or result.stdout != whole.stdout:
            assert "00000001.ops is damaged" in result.stdout + result.stderr, at


def test_flipped_header_costs_nothing(work):
    made = SampleFile(work).samples(COUNTS)
    made.end()
    data, whole = made.path.read_bytes(), work.out("opreport", "-l")
    for at in 0, 8, 13, 18, 30, 40:
        made.path.write_bytes(flipped(data, at, 1))
        result = work.run("opreport", "-l")
        assert result.stdout == whole and "put right" in result.stderr
    made.path.write_bytes(flipped(flipped(data, 40), 41))
    assert "header is damaged" in work.error("opreport")


def test_damage_is_told_where_time_leaves_the_file_out(work):
    early = SampleFile(work).samples(COUNTS).samples(COUNTS, 5)
    SampleFile(work, "00000002", early.start).samples(COUNTS, 6).end()
    early.path.write_bytes(flipped(early.path.read_bytes(), early.path.stat().st_size - 1))
    assert "00000001.ops is damaged" in work.run("opreport", "time:4s-").stderr


def test_newer_format_says_so(work):
    made = SampleFile(work).samples(COUNTS)
    made.end()
    made.path.write_bytes(checked(b"\x89OPS\r\n\x1a\n\2\0\0\0") + made.path.read_bytes()[16:])
    for command in *READERS, "opgprof", "oparchive -o box":
        result = work.run(*command.split(), status=None)
        assert "it has format 2 and this Opsight reads up to 1" in result.stdout + result.stderr
        assert result.returncode or command == "opreport --sessions"


def test_kept_programs_outlive_a_damaged_list_of_them(work):
    work.provide("split", "split.c")
    work.run("operf", "--save=old", "./split", "20")
    (kept,) = (work / "oprofile_data/images").glob(
        f"*-{(work / 'split').stat().st_size}-" + "?" * 32
    )
    for path in (work / "oprofile_data/samples/old").rglob("*.ops"):
        data = path.read_bytes()
        for start, _ in blocks_of(data):
            data = flipped(data, start) if data[start - 18] == 2 else data
        path.write_bytes(data)
    work.shell("operf true; operf true")
    assert kept.exists()


def sections_of(work, program):
    pattern = r"\] (\.\S+) +(?!NOBITS)\S+ +\w+ (\w+) (\w+)"
    found = re.findall(pattern, work.out("readelf", "-SW", program))
    return {name: (int(offset, 16), int(size, 16)) for name, offset, size in found}


def scrambled(data, places, chance):
    data = bytearray(data)
    for offset, size in places:
        for _ in range(1 + size // 40):
            data[offset + chance.randrange(size)] = chance.choice([0, 1, 127, 128, 255])
    return bytes(data)


def assert_all_reports_count(work, samples):
    assert sum(row.samples for row in work.symbols("--inline")) == samples
    stacks = work.run("opexport", "-f", "folded", "--inline").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in stacks) == samples
    for command in "opreport --by=line", "opreport --html", "opannotate -as":
        patiently(work, command)


@pytest.mark.parametrize("options", [[], ["-gz"]])
def test_corrupt_program_costs_only_names(work, options):
    work.environment.update(EXCUSED_LEAKS)
    work.compile("split", "split.c", *options)
    work.run("operf", CLOCK, "-g", "--keep-images=none", "./split", "50")
    samples = sum(row.samples for row in work.symbols())
    data, sections, chance = (
        (work / "split").read_bytes(),
        sections_of(work, "split"),
        random.Random(1),
    )
    table = struct.unpack_from("<Q", data, 40)[0]
    groups = [[place] for name, place in sections.items() if re.search("debug_[ial]|tab", name)]
    groups += [[sections[".eh_frame"], sections[".rela.plt"]], [(table, len(data) - table)]]
    for broken in (
        *[scrambled(data, places, chance) for places in groups],
        *[data[:size] for size in (0, 40, 1000, sections[".debug_info"][0] + 9, len(data) - 1)],
    ):
        work.write("split", broken)
        assert_all_reports_count(work, samples)


@pytest.mark.parametrize("harm", ["rules", "table", "cut"])
def test_corrupt_program_is_recorded(work, harm):
    work.environment.update(EXCUSED_LEAKS)
    work.provide("split", "split.c")
    data, sections, chance = (
        (work / "split").read_bytes(),
        sections_of(work, "split"),
        random.Random(2),
    )
    table = struct.unpack_from("<Q", data, 40)[0]
    broken = {
        "rules": scrambled(data, [sections[".eh_frame"], sections[".eh_frame_hdr"]] * 4, chance),
        "table": scrambled(data, [(table, len(data) - table)] * 4, chance),
        "cut": data[: sections[".debug_info"][0]],
    }
    work.write("split", broken[harm])
    work.run("operf", CLOCK, "-g", "./split", "100")
    rows = work.symbols()
    samples = sum(row.samples for row in rows)
    assert sum(row.samples for row in rows if row.image in ("split", None)) > samples / 2
    assert_all_reports_count(work, samples)


def replace(path, kind):
    path.unlink()
    if kind == "fifo":
        os.mkfifo(path)
    else:
        path.symlink_to("/dev/zero")


@pytest.mark.parametrize("kind", ["fifo", "device"])
@pytest.mark.parametrize(
    "name, build",
    [
        ("split", ""),
        ("split.c", ""),
        ("split.dwo", "gcc -O2 -g -gsplit-dwarf -c split.c; gcc split.o -o split"),
        ("shared.dwz", "cp split twin; dwz -m shared.dwz -M $PWD/shared.dwz split twin"),
        (
            "split.debug",
            "objcopy --only-keep-debug split split.debug\n"
            "objcopy -S --add-gnu-debuglink=split.debug split",
        ),
    ],
    ids=["program", "source", "dwo", "dwz", "debug"],
)
def test_special_file_hangs_no_report(work, name, build, kind):
    work.source("spin.h")
    work.compile("split", work.source("split.c"), "-gdwarf-4")
    work.shell(f"{build}\noperf -g --keep-images=none ./split 30")
    samples = sum(row.samples for row in work.symbols())
    replace(work / name, kind)
    assert (
        sum(row.samples for row in parse_symbols(patiently(work, "opreport -l --inline").stdout))
        == samples
    )
    for command in "opreport --html", "opannotate -as", "oparchive -s -o box":
        patiently(work, command)


@pytest.mark.parametrize("swap", ["mkfifo split", "ln -s /dev/zero split"])
def test_special_file_hangs_no_recording(work, swap):
    work.provide("split", "split.c")
    # The path is the special file's by the time that the recorder learns of it.
    work.write("run", f"#!/bin/bash\nexec 3<split; rm split; {swap}; exec /dev/fd/3 100\n")
    patiently(work, "operf -g --keep-images=all ./run")
    assert re.search(r"(?m)^ *[1-9]\d+ +[\d.]+ split$", work.out("opreport"))


def test_special_files_in_a_session_hang_nothing(work):
    made = SampleFile(work).samples(COUNTS)
    made.end()
    os.mkfifo(made.path.with_name("00000002.ops"))
    work.shell("mkdir oprofile_data/images; mkfifo oprofile_data/images/ab-0")
    assert "not a regular file" in patiently(work, "opreport -l").stderr
    patiently(work, "oparchive -o box")
    patiently(work, "operf --append true", status=None)


def files_outside(work, *folders):
    return {
        path: path.is_file() and path.read_bytes()
        for path in work.path.rglob("*")
        if path.relative_to(work.path).parts[0] not in folders
    }


@pytest.mark.parametrize("name", ["../../../victim", "{}/victim", ".."])
def test_names_in_an_archive_lead_nowhere(work, name):
    name = name.format(work.path)
    made = SampleFile(work, event=name).samples(COUNTS, application=name)
    made.append(2, varints(2) + record({2: name, 3: name}) + varints(0))
    made.end()
    work.write("victim", "precious")
    before = files_outside(work, "out")
    work.run("oparchive", "-s", "-o", "out", "archive:oprofile_data")
    assert files_outside(work, "out") == before
    assert sum(row.samples for row in work.symbols("archive:out")) == 42


@pytest.fixture
def box(work):
    """An archive whose source file is called /box/door/split.c, by way of many dots."""
    work.source("spin.h")
    dots = "../" * 20 + "box/door"
    work.compile("split", work.source("split.c"), f"-fdebug-prefix-map={work.path}={dots}")
    work.shell(f"operf ./split 30; oparchive -s -d {work.path} -o box; mkdir private")
    work.write("private/split.c", "precious")
    return work / "box"


def test_source_names_stay_in_the_output_directory(work, box):
    before = files_outside(work, "out")
    work.run("opannotate", "-o", "out", "archive:box")
    assert (work / "out/box/door/split.c").exists()
    assert files_outside(work, "out") == before


def test_links_in_an_archive_are_not_written_through(work, box):
    (box / "door").symlink_to(work / "private")
    before = files_outside(work, "box")
    assert "door is a link" in work.error("opannotate", "-o", ".", "archive:box")
    assert files_outside(work, "box") == before
    # Adding to an archive that someone else made.
    work.run("operf", "./split", "30")
    before = files_outside(work, "box", "copy")
    for name in "writer.lock", "images", "samples", "samples/current", "samples/current/cpu-clock":
        shutil.rmtree(work / "copy", ignore_errors=True)
        shutil.copytree(box, work / "copy", symlinks=True)
        target = "private/new" if name == "writer.lock" else "private"
        work.shell(f"rm -rf copy/{name}; ln -s $PWD/{target} copy/{name}")
        work.run("oparchive", "-s", "-o", "copy", status=None)
        assert files_outside(work, "box", "copy") == before
    work.shell("cd box/images; for f in * .partial; do ln -sf ../../private/new $f; done")
    work.run("oparchive", "-s", "-o", "box")
    assert files_outside(work, "box", "copy") == before
