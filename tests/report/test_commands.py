"""What --by=process, archives and diffs make of the stored entries of processes."""

import json
import re

from made_session import SampleFile, record, stored_processes

START = 1_700_000_000 * 10**9
MS = 10**6
CC1 = "/usr/lib/gcc/cc1 -quiet -I include -imultiarch x86_64-linux-gnu {0} -O2 -o /tmp/cc{1}.s"


def add(file, pid, samples, command=None, start=0, program="/usr/lib/gcc/cc1", more=()):
    start = START + start * MS
    entry = {1: pid, 2: start, 3: start, 4: start + 250 * MS, 5: 99, 8: program, **dict(more)}
    file.append(17, record({**entry, **({9: command} if command else {})}))
    if samples:
        file.samples({"main": samples}, application=program, task={2: pid, 3: start, 4: pid})


def build(work, name="00000001"):
    file = SampleFile(work, name, start=START)
    add(file, 101, 60, CC1.format("src/lexer.c", "Qx1"))
    add(file, 102, 50, CC1.format("src/parser.c", "a7B"), start=10)
    add(file, 101, 40, CC1.format("a/" * 40 + "deep.c", "zz9"), start=1500)
    add(file, 104, 30)
    add(file, 105, 20, "db -D data", program="/bin/db", more={10: "db: writer"})
    add(file, 106, 0, "ssh private.example", program="/bin/ssh")
    return file


def rows(work, *options):
    return work.out("opreport", "--by=process", "--no-header", *options).splitlines()


def test_rows_show_what_tells_them_apart(work):
    build(work).end()
    lines = rows(work)
    assert max(map(len, lines)) <= 80
    assert [line.split(None, 2)[2] for line in lines] == [
        "101  99     0.000 0.250 cc1 ... src/lexer.c ...",
        "102  99     0.010 0.260 cc1 ... src/parser.c ...",
        "101  99     1.500 1.750 cc1 ... .../a/a/a/a/a/a/a/a/a/a/deep.c",
        "104  99     0.000 0.250 cc1 [unknown]",
        "105  99     0.000 0.250 db: writer",
    ]
    assert rows(work, "-f")[0].endswith(CC1.format("src/lexer.c", "Qx1"))
    assert work.json("opreport", "--by=process")["rows"][4]["process"] == {
        "command": "db -D data",
        "is_cut": False,
        "title": "db: writer",
        "parent": 99,
        "start_ns": 0,
        "end_ns": 250 * MS,
        "ends_in_exec": False,
    }


def test_the_only_row_of_a_program_keeps_its_file(work):
    file = SampleFile(work, start=START)
    options = "-quiet -imultiarch x86_64-linux-gnu -D_GNU_SOURCE slow.cc -quiet -dumpbase-ext .cc"
    add(file, 1, 1, f"cc1plus {options}")
    file.end()
    assert " slow.cc " in rows(work)[0]


def test_arguments_stay_text(work):
    file = SampleFile(work, start=START)
    add(file, 1, 2, "cc1 \x1b[2J\n\udcff")
    add(file, 2, 1, "cc1 " + "\x1b\u202e" * 500)
    file.end()
    first, second = rows(work)
    assert first.endswith(r"cc1 \x1b[2J\x0a\xff")
    assert second.isascii() and second.isprintable() and len(second) <= 80


def test_an_archive_has_only_the_arguments_of_what_was_selected(work):
    build(work).end()

    def held():
        return stored_processes(work / "packed")

    work.run("oparchive", "-o", "packed", "tgid:102")
    assert b"parser.c" in held() and not re.search(b"lexer|private|writer", held())
    work.run("oparchive", "-o", "packed")
    assert held().count(b"parser.c") == held().count(b"private") == 1
    assert rows(work, "archive:packed") == rows(work)
    assert "not added again" in work.run("oparchive", "-o", "packed").stderr


def test_a_window_has_the_end_of_a_process_from_a_later_file(work):
    first = SampleFile(work, start=START)
    add(first, 7, 5, "make", more={4: 0})
    first.end()
    second = SampleFile(work, "00000002", start=START)
    add(second, 7, 0, "make", more={4: START + 9000 * MS})
    second.buckets += [80, 90]
    second.end()
    assert rows(work, "time:0s-2s")[0].split()[-3:] == ["0.000", "9.000", "make"]


def test_diffs_match_processes_by_program(work):
    build(work).end()
    (work / "oprofile_data/samples/current").rename(work / "oprofile_data/samples/previous")
    build(work).end()
    document = json.loads(work.out("opdiff", "--by=process", "--format=json"))
    names = [row["name"] for row in document["rows"]]
    assert sorted(names) == ["/bin/db", "/usr/lib/gcc/cc1"]
