"""Past the limits of doc/limits.md, input is refused in little time and memory."""

import itertools
import lzma
import os
import struct
import zlib

import pytest

import perf_data
from harness import BUILD, CLOCK
from made_session import SampleFile, checked, varints

MIB = 1 << 20
COUNTS = {"main;parse": 30, "main;draw": 12}
# AddressSanitizer reserves terabytes of addresses, and is several times slower.
IS_SANITIZED = "-fsanitize=address" in (BUILD / "Makefile").read_text()
CAP = [] if IS_SANITIZED else ["prlimit", f"--as={10**9}", "--cpu=30"]
large = pytest.mark.skipif(IS_SANITIZED, reason="measures memory, which the sanitizers change")


def capped(work, command, status=0):
    return work.run(*CAP, *command.split(), status=status)


def zstd(*parts, is_last=True):
    """A frame of @parts: bytes, or a byte value with how often it comes."""
    blocks = []
    for part in parts:
        if isinstance(part, bytes):
            blocks.append((len(part) << 3, part))
        else:
            sizes = [min(part[1] - at, 1 << 17) for at in range(0, part[1], 1 << 17)]
            blocks += [(size << 3 | 2, bytes([part[0]])) for size in sizes]
    blocks += [(1, b"")] * is_last
    return b"\x28\xb5\x2f\xfd\x00\x58" + b"".join(h.to_bytes(3, "little") + b for h, b in blocks)


def packed_block(kind, *parts):
    size = sum(len(part) if isinstance(part, bytes) else part[1] for part in parts)
    stored = zstd(*parts)
    head = struct.pack("<HBBIII", 0xB10C, kind, 1, len(stored), size, zlib.crc32(stored))
    return checked(head) + stored


def rows(count):
    """Each in a bucket of its own, and without samples."""
    return packed_block(8, varints(count), (1, 3 * count), (0, 2 * count))


def stacks(first, count, caller):
    return packed_block(6, varints(first, count, 0), (caller, count), (1, count))


BOMBS = {
    "rows": (rows(3 * MIB), "2^20 entries"),
    "contexts": (packed_block(7, varints(9), (0, 15 * MIB)), "2^20 entries"),
    "lines": (packed_block(12, varints(1, 0, 0, 0, 15 * MIB), (0, 15 * MIB)), "2^20 entries"),
    "ratio": (rows(MIB) * 2000, "over 4096 times"),
    "unknown": (packed_block(200, (0, 16 * MIB)) * 2000, "over 4096 times"),
    "depth": (stacks(9, MIB, 1), "16384 frames"),
    "ids": (stacks(2**24, 100, 0), "2^24 ids"),
    "size": (packed_block(8, (0, 17 * MIB)), "1 of its blocks had to be skipped"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_sample_file(work, name):
    bomb, message = BOMBS[name]
    made = SampleFile(work).samples(COUNTS)
    made.path.write_bytes(made.path.read_bytes() + bomb)
    made.end()
    for command in "opreport --html", "oparchive -o box", "opexport -f folded":
        result = capped(work, command)
        assert message in result.stderr
    assert result.stdout == "shop;main;draw 12\nshop;main;parse 30\n"


def test_deepest_stack_reaches_every_report(work):
    SampleFile(work).samples({";".join(["a", "b"] * 8192): 5}).end()
    assert capped(work, "opexport -f folded").stdout == "shop" + ";a;b" * 8192 + " 5\n"
    for view in "-c", "--tree", "--tree=callers --json", "--html":
        assert "limit" not in capped(work, f"opreport {view}").stderr
    for form in "pprof", "speedscope", "callgrind", "svg":
        assert "limit" not in capped(work, f"opexport -f {form} -o out").stderr


@pytest.mark.parametrize("start, gib", [(b"PERFILE2", 64), (b"main;work 1\n" * 9, 1)])
def test_large_import(work, start, gib):
    work.write("large", start)
    os.truncate(work / "large", (gib << 30) + 1)
    assert f"limit of {gib} GiB" in capped(work, "opimport large", 1).stderr


def test_perf_data_that_unpacks_too_far(work):
    # Bytes of 0x20 are records of an unknown type, of 0x2020 bytes each.
    bomb = perf_data.record(81, zstd((0x20, 1900 * MIB), is_last=False))
    work.write("bomb", perf_data.Recording().pipe_head() + bomb)
    assert "limit of 4096 times" in capped(work, "opimport bomb", 1).stderr


@pytest.mark.parametrize("packing", ["gzip", "zstd"])
def test_import_that_unpacks_too_far(work, packing):
    member = zlib.compress(bytes(MIB), wbits=31)
    work.write("bomb", member * 300 if packing == "gzip" else zstd((0x20, 1900 * MIB)))
    assert "limit of 256 times" in capped(work, "opimport bomb", 1).stderr


def names():
    return (";".join(map(str, range(at, at + 64))) + " 1\n" for at in range(0, 2200000, 64))


def paths():
    return (f"f{number}" + ";a" * 4000 + " 1\n" for number in range(2200))


@large
@pytest.mark.parametrize(
    "lines, message",
    [
        (names, "2097152 different names"),
        (paths, "8388608 call paths"),
        (lambda: itertools.repeat("a", 5 * MIB), "limit of 4 MiB"),
    ],
    ids=["names", "paths", "line"],
)
def test_folded_stacks(work, lines, message):
    work.write("stacks", "".join(lines()))
    assert message in capped(work, "opimport stacks", 1).stderr


@large
def test_oprofile_addresses(work):
    count = 2**22 + 2
    head = struct.pack("<4sI64xII24x", b"DAE\n", 0x13, 0, count)
    nodes = b"".join(map(struct.Struct("<QII").pack, range(count), *[itertools.repeat(1)] * 2))
    work.write("old/samples/current/{root}/a/{dep}/{root}/a/C.1.0.all.all.all", head + nodes)
    assert "limit of 4194304 addresses" in capped(work, "opimport old", 1).stderr


def test_sections_that_unpack_too_far(work):
    work.provide("split", "split.c")
    work.run("operf", CLOCK, "--keep-images=none", "./split", "30")
    samples = sum(row.samples for row in work.symbols())
    packer = lzma.LZMACompressor(preset=0)
    work.write("xz", b"".join(packer.compress(bytes(MIB)) for _ in range(260)) + packer.flush())
    work.shell("objcopy -S --add-section .gnu_debugdata=xz split stripped")
    work.shell("objcopy --compress-debug-sections=zlib split packed")
    data = bytearray((work / "packed").read_bytes())
    table, count = struct.unpack_from("<Q12xH", data, 40)
    for at in range(table, table + 64 * count, 64):
        flags, _, offset = struct.unpack_from("<QQQ", data, at + 8)
        if flags & 0x800:
            struct.pack_into("<Q", data, offset + 8, 1 << 36)
    for program in data, (work / "stripped").read_bytes():
        work.write("split", bytes(program))
        lines = capped(work, "opexport -f folded --inline").stdout.splitlines()
        assert sum(int(line.split()[-1]) for line in lines) == samples


def test_long_name_of_generated_code_is_cut(work):
    made = perf_data.Recording()
    made.execute("app")
    made.map("//anon", 0x800000)
    made.sample(0x800000)
    made.sample(0x800010)
    work.write("perf.data", made.as_file())
    work.write(f"maps/perf-{perf_data.PID}.map", f"800000 8 {'x' * 17 * MIB}\n800010 8 short\n")
    capped(work, "opimport -p maps perf.data")
    assert sorted(row.name for row in work.symbols()) == ["short", "x" * 65536]


@pytest.mark.parametrize(
    "text, message",
    [
        ("#" * 70000, "at most 64 KiB"),
        ("[daemon]\nimage=a\\q\\\nnonsense=1\n", "must be doubled"),
    ],
    ids=["large", "escape"],
)
def test_settings(work, text, message):
    work.write(".config/opsight/daemon.conf", text)
    assert message in capped(work, "opcontrol --status", 1).stderr


def test_quoted_setting_may_hold_any_letter(work):
    work.write(".config/opsight/daemon.conf", f'[daemon]\nsession-dir="{work.path}/Åsa"\n')
    assert f"{work.path}/Åsa" in work.out("opcontrol", "--status", status=None)
