"""Writes the raw profiles of LLVM's MemProf."""

import collections
import struct

MAGIC = b"\x81rforpm\xff"

# All blocks of a site have one size and one lifetime. A stack's addresses begin with the innermost.
Site = collections.namedtuple("Site", "stack count size accesses life_ms histogram", defaults=[0])


def table(entries):
    data = struct.pack("<Q", len(entries)) + b"".join(entries)
    return data + bytes(-len(data) % 8)


def sums(site, version):
    count, size, life = site.count, site.size, site.life_ms
    figures = count, site.accesses, count * size, size, size, count * life, life, life
    packed = struct.pack("<IQ16xQII8xQII64xI8x", *figures, site.histogram)
    return packed + b"\7" * site.histogram * (8 if version == 4 else 2)


def dump(segments, sites, version=4):
    """Each of @segments is its start, end, base and build id. The program's is first."""
    tables = [
        table([struct.pack("<4Q32s", *place, len(id), id) for *place, id in segments]),
        table([struct.pack("<Q", 9 + i) + sums(site, version) for i, site in enumerate(sites)]),
        table(
            [
                struct.pack(f"<{2 + len(site.stack)}Q", 9 + i, len(site.stack), *site.stack)
                for i, site in enumerate(sites)
            ]
        ),
    ]
    starts = [48 + sum(map(len, tables[:i])) for i in range(4)]
    return MAGIC + struct.pack("<5Q", version, starts[3], *starts[:3]) + b"".join(tables)
