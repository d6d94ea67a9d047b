"""Writes sample files from doc/format.md, for profiles that are slow or impossible to record."""

import ctypes
import struct
import subprocess
import time
import zlib

TRUNCATED = "<truncated>"
BUCKET_NS = 100_000_000
OFFSETS = {}  # by name, so that all files agree


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def text(value):
    return value.encode(errors="surrogateescape") + b"\0"


def record(fields):
    return (
        b"".join(
            varints(key << 1 | 1) + text(value)
            if isinstance(value, str)
            else varints(key << 1, value)
            for key, value in fields.items()
        )
        + b"\0"
    )


def checked(data):
    return data + struct.pack("<I", zlib.crc32(data))


def block(kind, payload):
    size = len(payload)
    return (
        checked(struct.pack("<HBBIII", 0xB10C, kind, 0, size, size, zlib.crc32(payload))) + payload
    )


def stamp_of(directory):
    """What a header says to show that it was recorded in @directory."""
    inode, birth = subprocess.check_output(["stat", "-c", "%i %.9W", directory]).split()
    return int(inode) + int(birth.replace(b".", b""))


class SampleFile:
    """A file of the session "current" that began at @start, by default ten minutes ago."""

    def __init__(
        self,
        workspace,
        name="00000001",
        start=None,
        event="cpu-clock",
        period=1_000_000,
        measures=(("samples", "count"), ("weight", "nanoseconds")),
        header=(),
        directory="oprofile_data",
    ):
        self.start = start or time.time_ns() - 600 * 10**9
        self.path = workspace / directory / f"samples/current/made/{name}.ops"
        self.frames, self.stacks, self.contexts, self.buckets = {}, {}, {}, []
        fields = {1: event, 6: period, 10: 3, 11: "made", 12: self.start, 13: BUCKET_NS}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        stamp = stamp_of(workspace / directory)
        self.path.write_bytes(
            checked(b"\x89OPS\r\n\x1a\n\1\0\0\0")
            + block(
                1,
                record({**fields, 17: 1, 21: "alpha", 30: stamp, **dict(header)})
                + varints(len(measures))
                + b"".join(record({1: name, 2: unit}) for name, unit in measures),
            )
            + block(2, varints(1) + record({1: 5, 2: "[jit]", 3: "ab"}) + varints(0))
        )

    def append(self, kind, payload):
        with self.path.open("ab") as out:
            out.write(block(kind, payload))

    def define_frames(self, names):
        """Returns the image and flag, and the offset, of each new frame.

        All are generated code, except that TRUNCATED is the root of a cut stack.
        """
        if TRUNCATED in names:
            self.append(2, varints(2) + record({1: 6, 2: "[truncated]"}) + varints(0))
        new = {name: OFFSETS.setdefault(name, len(OFFSETS) + 1) for name in names}
        self.append(3, b"".join(varints(1, at, 1) + text(name) for name, at in new.items()))
        return [(4, 0) if name == TRUNCATED else (2, at) for name, at in new.items()]

    def define(self, stacks):
        """Returns the ids of @stacks, whose names go from the outermost inward."""
        frames, known, ids = len(self.frames), len(self.stacks), []
        for names in stacks:
            stack = 0
            for name in names:
                frame = self.frames.setdefault(name, len(self.frames) + 1)
                stack = self.stacks.setdefault((stack, frame), len(self.stacks) + 1)
            ids.append(stack)
        places = self.define_frames([*self.frames][frames:])
        columns = [number for column in zip(*places) for number in column]
        self.append(5, varints(frames + 1, len(places), *columns))
        new = list(self.stacks.items())[known:]
        callers = [caller and i - caller for (caller, _), i in new]
        self.append(6, varints(known + 1, len(new), frames, *callers, *[key[1] for key, _ in new]))
        return ids

    def add(self, stacks, second=0, application="/bin/shop", cgroup="/shop.slice", task=()):
        """@stacks maps a tuple of names to a tuple with a value for each measure.

        @task has further fields of the context, by number.
        """
        rows = sorted(zip(self.define(stacks), stacks.values()))
        fields = {1: application, 2: 7, 4: 7, 7: cgroup, 8: 1, **dict(task)}
        context = self.contexts.setdefault(record(fields), len(self.contexts) + 1)
        self.append(7, varints(context) + record(fields))
        ids, bucket = [row[0] for row in rows], round(second * 10)
        self.append(
            8,
            varints(len(ids), bucket, *[0] * (len(ids) - 1), *[context] * len(ids))
            + varints(*[b - a for a, b in zip([0, *ids], ids)])
            + b"".join(varints(*column) for column in zip(*[row[1] for row in rows])),
        )
        return self.count({0: sum(row[1][0] for row in rows)}, second, fields[8])

    def count(self, amounts, second=0, run=1):
        """@amounts maps the numbers of counters to what they gain."""
        bucket = round(second * 10)
        self.append(9, b"".join(varints(bucket, run, *pair) for pair in amounts.items()))
        self.buckets.append(bucket)
        return self

    def samples(self, counts, *arguments, **options):
        """Like add(), from a count of 1 ms samples for each "outer;inner"."""
        stacks = {tuple(stack.split(";")): (n, n * 1_000_000) for stack, n in counts.items()}
        return self.add(stacks, *arguments, **options)

    def end(self):
        self.append(10, struct.pack("<QQ", min(self.buckets), max(self.buckets)))


def processes_in(path):
    """The payloads of the blocks of processes in a sample file."""
    data, at, found = path.read_bytes(), 16, b""
    while at < len(data):
        kind, is_packed, stored, size = struct.unpack_from("<BBII", data, at + 2)
        payload = data[at + 20 : at + 20 + stored]
        if kind == 17 and is_packed:
            room, unpack = (
                ctypes.create_string_buffer(size),
                ctypes.CDLL("libzstd.so.1").ZSTD_decompress,
            )
            unpack(room, ctypes.c_size_t(size), payload, ctypes.c_size_t(stored))
            payload = room.raw
        found += payload if kind == 17 else b""
        at += 20 + stored
    return found


def stored_processes(folder):
    return b"".join(processes_in(path) for path in folder.rglob("*.ops"))
