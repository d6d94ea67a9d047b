"""opimport on perf.data. perf, reading the same file, is the oracle."""

import collections
import gzip
import os
import random
import re
import signal
import struct
import subprocess
import time

import pytest

import perf_data
from harness import SPLIT, TOP, assert_shares, needs_root
from perf_data import (
    CONTEXT_KERNEL,
    CONTEXT_USER,
    EXACT,
    KERNEL,
    PID,
    USER,
    Recording,
    record,
    words,
)

HARDWARE = TOP.parent / "shared/perf-data"
RECORD = ["perf", "record", "-q", "--no-bpf-event"]
USER_ONLY = ["--all-user", "--user-callchains"]
CLOCK = [*USER_ONLY, "-e", "cpu-clock", "-c", "500000"]
PROGRAM, LIBRARY = 0x400000, 0x7F0000000000


def perf_record(work, *options, command=("./split", 200)):
    work.provide("split", "split.c", "-fno-omit-frame-pointer")
    work.run(*RECORD, "-N", "-o", "perf.data", *options, "--", *command)


def plain(event):
    return re.sub(r"(:[upH]+)?/?$", "", event)


def totals_of_perf(work, path="perf.data"):
    totals = collections.defaultdict(lambda: [0, 0])
    for line in work.out("perf", "script", "-f", "-i", path, "-F", "event,period").splitlines():
        period, event = line.split()
        totals[plain(event[:-1])][0] += 1
        totals[plain(event[:-1])][1] += int(period)
    return dict(totals)


def totals(work):
    """[samples, weight] of each event that has any."""
    report = work.json("opreport")
    return {
        report["events"][column["event"]]["name"]: [cost["samples"], cost["weight"]]
        for column, cost in zip(report["classes"], report["totals"])
        if cost["samples"]
    }


def counter(work, name):
    return [event["counters"][name] for event in work.json("opreport", "--quality")["events"]]


def stacks(work, *specification):
    lines = work.out("opexport", "-f", "folded", *specification).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def imported(work, data, *options):
    """Returns what opimport says."""
    work.write("made.data", data)
    return work.run("opimport", *options, "made.data").stderr


def started(**options):
    recording = Recording(**options)
    recording.execute("app")
    recording.map("/far/app", PROGRAM)
    recording.map("/far/lib.so", LIBRARY)
    return recording


@pytest.mark.parametrize(
    "options",
    [
        CLOCK,
        [*CLOCK, "-z"],
        [*CLOCK, "--buildid-mmap", "-d", "-W", "-I", "--sample-cpu", "--switch-events", "-s"],
        [*CLOCK, "--per-thread", "-k", "mono"],
        [*CLOCK, "--overwrite"],
        ["-e", "cpu-clock:u,page-faults:u", "-F", "2000"],
        [*USER_ONLY, "-e", "{cpu-clock,page-faults}", "-c", "500000", "-g"],
        ["-e", "{cpu-clock,page-faults,task-clock}:Su", "-c", "500000"],
    ],
    ids=" ".join,
)
def test_counts_equal_perfs(user, options):
    perf_record(user, *options)
    user.run("opimport", "perf.data")
    assert totals(user) == totals_of_perf(user)
    theirs = user.out("perf", "script", "-G", "-F", "event,ip,sym")
    ours = {row.name: row.samples for row in user.symbols("event:cpu-clock")}
    for name in SPLIT:
        assert ours[name] == len(re.findall(rf"cpu-clock\S* +\w+ {name}$", theirs, re.M))


@pytest.mark.statistical
@pytest.mark.parametrize("options", ["", "-z"])
def test_pipe(user, options):
    user.provide("split", "split.c")
    command = " ".join([*RECORD, *CLOCK, options, "-o - ./split 200"])
    user.shell(f"set -o pipefail; {command} | tee perf.data | opimport -")
    assert totals(user) == totals_of_perf(user)
    assert_shares(user.symbols(), SPLIT)
    assert (user / "oprofile_data/samples/current").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "method, root", [("fp", ""), ("dwarf", "_start;"), ("dwarf -z", "_start;")]
)
def test_stacks(user, method, root):
    perf_record(user, *CLOCK, "--call-graph", *method.split())
    user.run("opimport", "perf.data")
    assert totals(user) == totals_of_perf(user)
    found = stacks(user)
    for row in user.symbols("-i", ",".join(SPLIT)):
        pattern = f"split;{root}.*;main;{row.name}"
        assert sum(found[s] for s in found if re.fullmatch(pattern, s)) == row.samples > 0


@pytest.mark.alone
@needs_root
def test_whole_system_and_kernel_functions(work):
    work.write("zeros", "#!/bin/sh\nsleep 0.01; head -c 300M /dev/zero >/dev/null")
    perf_record(work, "-a", "-e", "cpu-clock,context-switches/period=1/", command=["./zeros"])
    work.run("opimport", "perf.data")
    assert sorted(totals(work).values()) == sorted(totals_of_perf(work).values())
    theirs = work.out("perf", "script", "-F", "event,ip,sym")
    ours = [row for row in work.symbols("event:cpu-clock", "-m", "all") if row.image == "kallsyms"]
    name = ours[0].name
    assert sum(row.samples for row in ours if row.name == name) == len(
        re.findall(rf"cpu-clock\S* +\w+ {re.escape(name)}$", theirs, re.M)
    )


def test_losses_are_perfs(user):
    script = "kill -STOP $PPID; ./split 100; kill -CONT $PPID; ./split 100"
    perf_record(user, *CLOCK, "-m", 1, "--call-graph", "dwarf,512", command=["sh", "-c", script])
    assert "were lost" in user.run("opimport", "perf.data").stderr
    dump = user.out("perf", "report", "-D")
    by_ring = sum(map(int, re.findall(r"PERF_RECORD_LOST: .* lost:(\d+)", dump)))
    by_event = sum(map(int, re.findall(r"PERF_RECORD_LOST_SAMPLES: .* :(\d+)", dump)))
    assert counter(user, "lost_samples") == [by_event or by_ring] != [0]
    assert totals(user) == totals_of_perf(user)


def test_import_does_not_count_towards_recorded_cpu_time(user):
    perf_record(user, *CLOCK)
    user.run("opimport", "perf.data")
    user.run("operf", "--append", "-e", "cpu-clock:500000:0:0:1", "./split", 100)
    assert [bool(time) for time in counter(user, "cpu_ns")] == [False, True]


def test_each_loss_counts_once_for_its_event(work):
    recording = started(configs=(0, 1))
    recording.sample(PROGRAM)
    recording.sample(PROGRAM, event=1)
    recording.add(2, words(2, 30))
    recording.add(13, words(4))
    imported(work, recording.as_file())
    assert counter(work, "lost_samples") == [4, 30]
    recording.add(13, words(32), event=1, time=0)  # the sum that perf writes last
    imported(work, recording.as_file())
    assert counter(work, "lost_samples") == [4, 32]


@pytest.mark.parametrize("path", sorted(HARDWARE.glob("perf.data.*")), ids=lambda path: path.name)
def test_files_from_real_hardware(work, path):
    work.run("opimport", path)
    expected = totals_of_perf(work, path)
    assert totals(work) == {name.removeprefix("cpu_core/"): expected[name] for name in expected}


def test_one_event_on_several_kinds_of_core_is_joined(work):
    big, small = 4 << 32, 7 << 32
    recording = started(configs=[big, big | 1, small, small | 1])
    for event, period in enumerate([1, 20, 300, 4000]):
        recording.sample(PROGRAM, period, event, mode=USER | (EXACT if event % 2 else 0))
    imported(work, recording.as_file())
    assert totals(work) == {"cycles": [2, 301], "instructions": [2, 4020]}
    assert [event["skid"] for event in work.json("opreport")["events"]] == ["any", "none"]


def test_precise_address_keeps_only_the_callers_that_are_its_own(work):
    recording = started(fields=perf_data.USUAL | perf_data.CALLCHAIN)
    recording.map(
        "[kernel.kallsyms]_text", 2**64 - 2**31, offset=2**64 - 2**31, mode=KERNEL
    )
    recording.map("[ext4]", 2**64 - 2**30, mode=KERNEL)
    user = CONTEXT_USER, LIBRARY + 64, PROGRAM + 64
    in_kernel = CONTEXT_KERNEL, 2**64 - 2**31 + 64, 2**64 - 2**31 + 640, *user
    recording.sample(LIBRARY, 1, mode=USER | EXACT, chain=user)
    recording.sample(PROGRAM, 2, mode=USER | EXACT, chain=user)
    recording.sample(2**64 - 2**30, 3, mode=KERNEL | EXACT, chain=in_kernel)
    recording.sample(2**64 - 2**30, 4, mode=KERNEL | EXACT, chain=user)
    recording.sample(LIBRARY + 64, 10, mode=USER | EXACT, chain=in_kernel)
    imported(work, recording.as_file())
    assert stacks(work) == {
        "app;[app];[lib.so]": 11,
        "app;[truncated];[unknown caller];[app]": 2,
        "app;[app];[lib.so];[unknown caller];[ext4]": 3,
        "app;[truncated];[unknown caller];[ext4]": 4,
    }


@pytest.mark.parametrize("seed", range(12))
def test_unused_fields_are_skipped(work, seed):
    chance = random.Random(seed)
    optional = [1 << bit for bit in (3, 4, 7, 9, 10, 11, 12, 14, 15, 17, 18, 19)]
    fields = perf_data.USUAL & ~perf_data.IDENTIFIER | perf_data.CALLCHAIN
    fields |= chance.choice([perf_data.ID, perf_data.IDENTIFIER])
    recording = started(fields=fields | sum(chance.sample(optional, 6)), configs=(0, 1))
    expected = {"cycles": [0, 0], "instructions": [0, 0]}
    for _ in range(100):
        event, period = chance.randrange(2), chance.randrange(1, 2**40)
        recording.sample(LIBRARY + 16, period, event, callers=[PROGRAM + 16])
        recording.records.append(record(chance.choice([40, 68, 200]), words(perf_data.JUNK)))
        expected[list(expected)[event]][0] += 1
        expected[list(expected)[event]][1] += period
    if seed % 3:
        data = b"".join(recording.records)
        recording.records = perf_data.compressed(
            data, chance.randint(50, 500), [81, 83][seed % 3 - 1]
        )
    imported(work, recording.as_pipe() if seed % 2 else recording.as_file())
    assert totals(work) == expected
    assert stacks(work, "event:cycles") == {"app;[app];[lib.so]": expected["cycles"][1]}


def test_records_are_taken_in_order_of_time(work):
    recording = started()
    recording.sample(LIBRARY)
    recording.map("/far/other.so", LIBRARY)
    recording.sample(LIBRARY)
    recording.sample(LIBRARY)
    recording.records.reverse()
    imported(work, recording.as_file())
    assert stacks(work) == {"app;[lib.so]": 1, "app;[other.so]": 2}


@pytest.mark.parametrize("form", ["as_file", "as_pipe"])
def test_cut_file_gives_its_whole_samples(work, form):
    recording = started()
    for number in range(10):
        recording.sample(PROGRAM + number)
    data = getattr(recording, form)()
    for whole, extra in (1, 1), (4, 7), (7, 8), (9, 47):
        end = data.index(recording.records[3 + whole]) + extra
        assert "cut short" in imported(work, data[:end])
        assert totals(work) == {"cycles": [whole, whole * 1000]}
    assert "cut short" not in imported(work, data)


@pytest.mark.statistical
def test_file_of_a_killed_perf(user):
    perf_record(user, *CLOCK, "--buildid-mmap")
    data = (user / "perf.data").read_bytes()
    end = sum(struct.unpack_from("<QQ", data, 40))
    assert "cut short" in imported(user, data[:48] + words(0) + data[56:end])
    assert totals(user) == totals_of_perf(user)
    assert_shares(user.symbols(), SPLIT)


def test_interrupt_waits_for_the_writer(work):
    recording = started()
    recording.sample(PROGRAM)
    recording.records += [record(68, bytes(60000))] * 20  # more than a pipe holds
    process = work.start("opimport", "-", stdin=subprocess.PIPE)
    process.stdin.buffer.write(recording.as_pipe())
    process.send_signal(signal.SIGINT)
    assert "1 sample of cycles" in work.finish(process).stderr


@pytest.mark.statistical
def test_only_the_recorded_build_gives_names(user):
    perf_record(user, *CLOCK)
    user.shell("mkdir old; mv split old")
    user.provide("split", "split.c", "-DFIRST=impostor")
    user.run("opimport", "perf.data")
    assert stacks(user)["split;[split]"] > 0.9 * totals(user)["cpu-clock"][0]
    assert "--image-path" in user.run("opreport", "-l").stderr
    user.run("opimport", "--image-path=old", "perf.data")
    user.shell("rm -r old")
    assert_shares(user.symbols(), SPLIT)


@pytest.mark.parametrize(
    "age, host, has_names", [(0, None, True), (0, "far", False), (1, None, False)]
)
def test_inode_names_only_a_file_that_is_unchanged_and_here(work, age, host, has_names):
    work.provide("split", "split.c")
    address = int(re.search(r"(\w+) T sixty", work.out("nm", "split"))[1], 16)
    here = os.uname()
    # The file is new either way, as a copy is, but its times may lie before the program's.
    recording = Recording(
        host=(host or here.nodename, here.release, here.machine),
        time=1 if age else time.monotonic_ns(),
    )
    time.sleep(0.02)
    recording.execute("split")
    recording.map(work / "split", PROGRAM, inode=(work / "split").stat().st_ino)
    recording.sample(PROGRAM + address)
    imported(work, recording.as_file())
    assert stacks(work) == {"split;sixty" if has_names else "split;[split]": 1}


def test_file_without_build_id_is_taken_from_where_the_user_points(work):
    work.provide("split", "split.c")
    work.shell("mkdir -p tree/far; cp split tree/far")
    address = int(re.search(r"(\w+) T sixty", work.out("nm", "split"))[1], 16)

    def recorded(offset=0, inodes=(77,)):
        recording = Recording()
        recording.execute("split")
        for inode in inodes:
            recording.map("/far/split", PROGRAM, inode=inode, offset=offset)
        recording.sample(PROGRAM + address)
        return recording.as_file()

    for option in "--root=tree", "--image-path=tree/far":
        assert "another build ran: tree/far/split" in imported(work, recorded(), option)
        assert stacks(work) == {"split;sixty": 1}
    for data, options in [
        (recorded(), []),
        (recorded(offset=1 << 30), ["--root=tree"]),
        (recorded(inodes=(77, 78)), ["--root=tree"]),
    ]:
        assert "another build" not in imported(work, data, *options)
        assert stacks(work) == {"split;[split]": 1}


def test_probes_are_named_from_the_tracing_data_and_compared_by_name(work):
    for number, is_piped in (2420, False), (2500, True):
        recording = started(configs=(number,))
        recording.attrs = [struct.pack("<I", 2) + attr[4:] for attr in recording.attrs]
        recording.sample(PROGRAM)
        data = perf_data.tracing_data({7: "sched:sched_switch", number: "probe_app:peek"})
        if is_piped:
            recording.records.insert(0, record(66, words(len(data))) + data)
        else:
            recording.features = {1: data, **recording.features}
        imported(work, recording.as_pipe() if is_piped else recording.as_file())
        assert totals(work) == {"probe_app:peek": [1, 1000]}
    assert "of probe_app:peek" in work.out("opdiff")


def test_architecture_whose_name_is_no_text(work):
    recording = started(host=("far", "5.0", b"i68\xf0"))
    recording.sample(PROGRAM)
    imported(work, recording.as_file())
    assert sum(stacks(work).values()) == 1


def test_kernel_of_another_machine(work):
    work.write(
        "kernel.c",
        "void _text(void) {}\nint _stext(void) { return 1; }\nint hot(void) { return 2; }",
    )
    work.compile(
        "vmlinux", "kernel.c", "-nostdlib", "-static", "-Wl,-e,hot", "-fno-toplevel-reorder"
    )
    linked = {
        name: int(at, 16) for at, name in re.findall(r"(\w+) T (\w+)", work.out("nm", "vmlinux"))
    }
    text, module = 0xFFFFFFFF81000000, 0xFFFFFFFFC0000000
    recording = started()
    recording.map("[kernel.kallsyms]_text", text, offset=text, mode=KERNEL)
    recording.map("/lib/modules/5.0/snd-pcm.ko.xz", module, mode=KERNEL)
    recording.sample(text + linked["hot"] - linked["_text"], mode=KERNEL)
    recording.sample(module + 16, mode=KERNEL)
    imported(work, recording.as_file())
    assert stacks(work) == {"app;[kallsyms]": 1, "app;[snd_pcm]": 1}
    assert "nothing shows" in work.error("opimport", "--vmlinux=vmlinux", "made.data")
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", work.out("readelf", "-n", "vmlinux"))[1])
    body = bytes(4) + build_id.ljust(24, b"\0") + perf_data.padded("[kernel.kallsyms]")
    recording.features = {2: record(0, body, KERNEL), **recording.features}
    imported(work, recording.as_file(), "--vmlinux=vmlinux")
    assert stacks(work) == {"app;hot": 1, "app;[snd_pcm]": 1}


def test_vdso_of_this_boot_needs_no_build_id(user):
    user.write(
        "clock.c",
        '#include "spin.h"\nint main(void) {\n'
        "for (int i = 0; i < 20000000; i++) microseconds(CLOCK_MONOTONIC_COARSE); }",
    )
    user.compile("clock", "clock.c")
    user.run(*RECORD, *CLOCK, "-z", "--call-graph", "dwarf", "-o", "perf.data", "./clock")
    user.run("opimport", "perf.data")
    assert "[vdso]" in user.out("opreport")
    assert "no symbols for [vdso]" not in user.run("opreport", "-l").stderr


@pytest.mark.statistical
def test_perf_map_names_generated_code(user):
    user.provide("jit", "jit.c")
    path = user.out(*RECORD, "-N", "-o", "perf.data", *CLOCK, "./jit", "map").strip()
    try:
        assert path in user.run("opimport", "perf.data").stderr
        user.shell(f"mkdir maps; cp {path} maps")
    finally:
        os.unlink(path)
    assert_shares(user.symbols(), {"second one": 100})
    user.run("opimport", "perf.data")
    assert_shares(user.symbols(), {"(no symbols)": 100})
    user.run("opimport", "-p", "maps", "perf.data")
    assert_shares(user.symbols(), {"second one": 100})


@needs_root
def test_perf_map_of_another_user_must_be_asked_for(work):
    work.provide("jit", "jit.c")
    path = work.out(*RECORD, "-N", "-o", "perf.data", *CLOCK, "./jit", "map", "foreign").strip()
    try:
        assert path not in work.run("opimport", "perf.data").stderr
        assert path in work.run("opimport", "-p", "/tmp", "perf.data").stderr
    finally:
        os.unlink(path)


def test_folders_of_perf(work):
    recording = started()
    recording.sample(PROGRAM)
    work.write("folder/data", recording.as_file())
    work.write("folder/kcore_dir/kallsyms", "")
    assert "1 sample of cycles" in work.run("opimport", "folder").stderr
    work.write("folder/data.0", "")
    assert "--threads" in work.error("opimport", "folder")


def test_refusals_name_the_cause_and_leave_the_sessions(work):
    recording = started()
    empty = recording.as_pipe()
    recording.sample(PROGRAM)
    good = recording.as_pipe()
    imported(work, good)
    recording.time += 400 * 86400 * 10**9
    recording.sample(PROGRAM)
    for data, cause in [
        (b"", "empty"),
        (b"2ELIFREP" + good[8:], "big-endian"),
        (gzip.compress(good), "gzip"),
        (b"\x7fELF\2\1\1\0", "a program"),
        (bytes(100), "neither perf.data nor"),
        (recording.as_file()[:150], "head is damaged or cut short"),
        (empty, "no samples"),
        (good[:-1], "ends before its first sample"),
        (empty + record(71, words(8, 0, 0, 0, 0)) + words(0), "hardware trace"),
        (good + bytes(16), "its size is 0"),
        (good + record(9, words(1, PROGRAM)), "too short for its fields"),
        (good + record(81, b"not zstd"), "cannot be unpacked"),
        (Recording(configs=[0] * 257).as_file(), "limit of 256 events"),
        (recording.as_file(), "limit of 366 days"),
    ]:
        work.write("bad", data)
        assert cause in work.error("opimport", "bad")
        assert work.sessions() == ["current"]
    assert totals(work) == {"cycles": [1, 1000]}


def test_damage_is_imported_or_refused(work):
    chance = random.Random(1)
    recording = started(fields=perf_data.USUAL | perf_data.CALLCHAIN, configs=(0, 1))
    for number in range(6):
        recording.sample(LIBRARY, event=number % 2, callers=[PROGRAM + 1])
    for _ in range(40):
        data = bytearray(chance.choice([recording.as_file, recording.as_pipe])())
        for _ in range(3):
            data[chance.randrange(8, len(data))] = chance.choice([0, 1, 127, 255])
        work.write("bad", bytes(data))
        result = work.run("opimport", "bad", status=None)
        assert ("session in", "cannot import bad: ")[result.returncode] in result.stderr
        if not result.returncode:
            assert sum(samples for samples, _ in totals(work).values()) <= 6


def test_stray_samples_are_told_of(work):
    recording = started(configs=(0, 1))
    recording.sample(PROGRAM)
    recording.sample(PROGRAM, event=5)
    assert "1 samples are left out" in imported(work, recording.as_file())
    assert work.json("opreport", "--by=process")["rows"][0]["number"] == PID
