"""opimport on the raw profiles of clang -fmemory-profile."""

import collections
import glob
import json
import re
import struct

import pytest

from harness import needs_x86
from html_page import Page
from memprof_data import Site, dump

BASE, LIBRARY = 0x555500000000, 0x7F0000000000
BUILD_ID = bytes(range(20))
RUNTIMES = glob.glob("/usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.memprof-x86_64.a")
CLANGS = sorted({number for path in RUNTIMES if (number := int(re.findall(r"\d+", path)[0])) >= 19})
FIELDS = {
    "alloc-count": ("AllocCount", sum, 1),
    "alloc-bytes": ("TotalSize", sum, 1),
    "access-count": ("TotalAccessCount", sum, 1),
    "least-size": ("MinSize", min, 1),
    "greatest-size": ("MaxSize", max, 1),
    "total-lifetime": ("TotalLifetime", sum, 1000),
    "least-lifetime": ("MinLifetime", min, 1000),
    "greatest-lifetime": ("MaxLifetime", max, 1000),
}


@needs_x86
@pytest.mark.skipif(not CLANGS, reason="needs clang-19, libclang-rt-19-dev and llvm-19")
@pytest.mark.parametrize("clang", CLANGS or [19])
def test_the_figures_are_llvms(work, clang):
    options = "-O1", "-fmemory-profile", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"
    work.compile("accesses", "accesses.c", *options, compiler=f"clang-{clang}")
    work.run("./accesses")
    (raw,) = work.path.glob("memprof.profraw.*")
    shown = work.out(
        f"llvm-profdata-{clang}", "show", "--memory", raw, "--profiled-binary=accesses"
    )
    sites = collections.defaultdict(list)
    for site in shown.split("Callstack:")[1:]:
        figures = re.findall(r"(\w+): (\d+)", site.split("MemInfoBlock:")[1])
        sites[re.search(r"SymbolName: (\w+)", site)[1]].append(dict(figures))
    assert sorted(sites) == ["cold", "hot", "make"]

    work.run("opimport", raw)
    for measure, (field, join, scale) in FIELDS.items():
        found = work.figures(measure)
        for name, own in sites.items():
            assert found[name] == join(int(site[field]) for site in own) * scale, (measure, name)
    density = work.inclusive("access-density")
    assert [density[name] for name in ("small", "large", "make")] == [16e6, 0, 0.1e6]
    assert work.figures("cold-bytes")["cold"] == 4 << 20
    source = work.out("opannotate", "-s", "--measure=access-density")
    assert re.search(r" 3\.90625 .*malloc\(256\)", source)


class Program:
    """A build of accesses.c in the folder "bin", for made-up profiles."""

    def __init__(self, work):
        self.work = work
        work.provide("app", "accesses.c", "-O0", "-pie", f"-Wl,--build-id=0x{BUILD_ID.hex()}")
        (work / "bin").mkdir()
        (work / "app").rename(work / "bin/app")
        symbols = re.findall(r"(\w+) [tT] (\w+)", work.out("nm", "bin/app"))
        self.places = {name: BASE + int(address, 16) + 4 for address, name in symbols}
        self.places.update(library=LIBRARY + 16, nowhere=16)

    def site(self, names, *figures):
        return Site([self.places[name] for name in ["touch", *names.split()]], *figures)

    def usual(self, cold_ms=5000):
        return [
            self.site("cold main", 2, 1 << 20, 100, cold_ms, 3),
            self.site("hot main", 10, 100, 5000, 2000),
            self.site("make small main", 1, 100, 1600, 0, 1),
            self.site("make large main", 1, 15900, 0, 999),
        ]

    def dump(self, sites, version=4, id=BUILD_ID):
        segments = (BASE, BASE + 2**20, BASE, id), (LIBRARY, LIBRARY + 99, LIBRARY, b"\xab" * 8)
        return dump(segments, sites, version)

    def load(self, data):
        self.work.write("raw", data)
        return self.work.run("opimport", "--image-path=bin", "raw").stderr


@pytest.fixture
def program(work):
    return Program(work)


@pytest.mark.parametrize("version", [4, 5])
def test_a_density_is_accesses_by_bytes_at_every_level(work, program, version):
    said = program.load(program.dump(program.usual(), version) * 2)
    assert "at most 255 accesses" in said and "never freed" in said
    assert work.figures("alloc-count") == {"cold": 4, "hot": 20, "make": 4}
    assert work.figures("access-density") == {"cold": 48, "hot": 5e6, "make": 0.1e6}
    assert work.inclusive("access-density")["main"] == round(6700e6 / (2**21 + 17000))
    assert work.figures("cold-bytes") == {"cold": 4 << 20}
    assert work.figures("mean-lifetime")["make"] == 499500
    for command in ("opreport", "--tree"), ("opexport",):
        assert "does not add up" in work.error(*command, "--measure=access-density")
    assert "operf --heap" in work.error("opreport", "--measure=peak-bytes")


def test_the_page_divides_its_sums(work, program, browser):
    program.load(program.dump(program.usual()))
    work.run("opreport", "--html", "-o", "page.html")
    rows = {row["Function"]: row for row in Page(browser, work / "page.html").table()}
    densities = [rows[name]["access-density"] for name in ("small", "large", "make", "hot")]
    assert densities == ["16", "0", "0.1", "5"]
    assert rows["cold"]["mean-lifetime"] == "5.00 s"


def test_a_diff_shows_what_went_cold(work, program):
    for cold_ms in 10, 5000:
        program.load(program.dump(program.usual(cold_ms)))
    top = json.loads(work.out("opdiff", "--measure=cold-bytes", "--format=json"))["rows"][0]
    assert top["name"] == "cold"
    assert [top["changes"][0][side] for side in ("before", "after")] == [0, 2 << 20]


def test_what_is_not_known_has_its_own_frames(work, program):
    stacks = "library main", "nowhere main", "", "hot " * 29
    said = program.load(program.dump([program.site(names, 1, 8, 0, 0) for names in stacks]))
    assert "[build id abababababababab] has no names" in said and "malloc_context_size" in said
    lines = work.out("opexport", "--format=folded").splitlines()
    assert len(lines) == 4 and all(line.endswith(" 8") for line in lines)
    assert sum("[truncated]" in line for line in lines) == 2
    assert "app;main;[unmapped] 8" in lines


def test_the_program_is_found_by_its_build_id(work, program):
    work.write("elsewhere/raw", program.dump(program.usual()))
    assert BUILD_ID.hex() in work.error("opimport", "elsewhere/raw")
    assert not (work / "oprofile_data").exists()
    work.run("objcopy", "--only-keep-debug", "bin/app", "elsewhere/a.debug")
    work.run("strip", "-o", "elsewhere/b", "bin/app")
    work.write("elsewhere/c", (work / "bin/app").read_bytes())
    for options, name in ((), "c"), (["--image-path=bin/app"], "app"):
        work.run("opimport", *options, "elsewhere/raw")
        assert work.json("opreport", "--by=process")["rows"][0]["name"].endswith(f"/{name}")


def test_bad_input_is_refused_with_its_cause(work, program):
    sound = program.dump(program.usual())
    sites = struct.unpack_from("<Q", sound, 32)[0]
    for data, cause in [
        *[(program.dump([], version), f"of version {version},") for version in (1, 3, 6)],
        (sound[:-8], "cut short"),
        (sound[:12], "cut short"),
        (sound + b"==1==ERROR", "something else follows"),
        (sound[:sites] + b"\xff" * 8 + sound[sites + 8 :], "allocation sites is damaged"),
        (sound[: sites + 8] + b"\xff" * 8 + sound[sites + 16 :], "allocation sites is damaged"),
        (program.dump([program.site("hot " * 4096, 1, 1, 1, 1)]), "limit of 4096 frames"),
        (program.dump([program.site("hot", 1, 1, 2**62, 1)] * 2), "limit of 2^63"),
        (program.dump([]), "made no allocation"),
        (program.dump(program.usual(), id=b""), "--build-id"),
        (sound + program.dump([], id=b"other"), "several programs"),
    ]:
        work.write("raw", data)
        assert cause in work.error("opimport", "--image-path=bin", "raw")
