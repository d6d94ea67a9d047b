"""opimport on pprof. "go tool pprof", reading the same file, is the oracle."""

import fcntl
import collections
import gzip
import json
import os
import random
import re
import signal

import pytest

from planted import plant
from pprof_data import Profile, blob, numbers

CPU = "samples/count", "cpu/nanoseconds"
HEAP = "alloc_objects/count", "alloc_space/bytes", "inuse_objects/count", "inuse_space/bytes"


@pytest.fixture(scope="module")
def go(new_workspace):
    """The profiles that Go's runtime writes."""
    work = new_workspace()
    work.shell(f"go build -o profiles {work.source('profiles.go')}; ./profiles")
    return work


def top_of_pprof(work, path, index, *options):
    """The own and the inclusive figure of each function, in nanoseconds, bytes or counts."""
    unit = {"cpu": "ns", "delay": "ns"}.get(index, "B" if "space" in index else "minimum")
    command = ["-top", "-nodefraction=0", f"-unit={unit}", f"-sample_index={index}", *options]
    text = work.out("go", "tool", "pprof", "-symbolize=none", *command, path)
    rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(\S+)", text, re.M)
    own = {name: int(figure) for figure, _, name in rows if int(figure)}
    return own, {name: int(figure) for _, figure, name in rows if int(figure)}


def own_weights(work, *options):
    found = collections.Counter()
    for symbol in work.json("opreport", "-l", *options)["symbols"]:
        found[symbol["name"]] += symbol["counts"][0]["weight"]
    return +found


def imported(work, profile, *options):
    work.write("made.pb", profile.encode())
    return work.run("opimport", *options, "made.pb").stderr


def folded(work, *options):
    lines = work.out("opexport", "-f", "folded", *options).splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


@pytest.mark.parametrize(
    "name, index",
    [
        ("cpu", "cpu"),
        *(("heap", each.split("/")[0]) for each in HEAP),
        ("block", "delay"),
        ("block", "contentions"),
        ("mutex", "delay"),
        ("goroutine", "goroutine"),
    ],
)
def test_figures_equal_pprofs(go, name, index):
    path = f"{name}.pb.gz"
    go.run("opimport", path)
    measure = "samples" if name == "cpu" else index
    own, _ = top_of_pprof(go, path, index)
    assert own and own_weights(go, "--inline", f"--measure={measure}") == own
    own, inclusive = top_of_pprof(go, path, index, "-noinlines")
    assert own_weights(go, f"--measure={measure}") == own
    assert +go.inclusive(measure) == inclusive


def test_lines_and_labels_of_go(go):
    go.run("opimport", "cpu.pb.gz")
    text = go.out("go", "tool", "pprof", "-top", "-lines", "-sample_index=samples", "cpu.pb.gz")
    theirs = collections.Counter()
    for count, line in re.findall(r"^ *(\d+) .*/profiles\.go:(\d+)", text, re.M):
        theirs[line] += int(count)
    ours = re.findall(r"^(\d+) .* profiles\.go:(\d+)", go.out("opreport", "--by=line"), re.M)
    assert {line: int(count) for count, line in ours} == +theirs != {}
    labelled, _ = top_of_pprof(go, "cpu.pb.gz", "cpu", "-tagfocus=stage=first")
    assert own_weights(go, "--inline", "range:stage=first") == labelled != {}


def test_sources_are_read_only_where_the_user_says(go):
    go.run("opimport", "cpu.pb.gz")
    unasked = go.run("opannotate", "--source", status=None)
    assert "sink +=" not in unasked.stdout and "--search-dirs" in unasked.stderr
    assert "sink +=" in go.out("opannotate", "--source", "--search-dirs=.")


def test_default_type_is_the_usual_measure(go):
    for name, usual in ("heap", "inuse_space"), ("allocs", "alloc_space"):
        go.run("opimport", f"{name}.pb.gz")
        assert go.json("opreport")["events"][0]["measure"] == usual
        assert len(go.json("opreport", "--measure=all")["events"]) == 4
    assert "alloc_objects" in go.error("opreport", "--measure=absent")
    assert go.quality()["Samples taken"] == "not recorded"
    assert "MiB of alloc_space" in go.quality()["Total"]
    go.shell("opexport -f pprof | opimport -")
    assert go.json("opreport")["totals"] == go.json("opreport", "session:previous")["totals"]
    assert "of alloc_space" in go.out("opdiff")


@pytest.mark.parametrize("seed", range(6))
def test_any_profile_keeps_its_stacks(work, seed):
    chance = random.Random(seed)
    profile = Profile("a/count", "b/bytes", "c/milliseconds", packed=seed % 2)
    names = ["main", "f(int, char)", "<&>", "日本", "a b", "main.func1.2"]
    expected = [collections.Counter() for _ in range(3)]
    for _ in range(200):
        frames = [
            chance.choices(names, k=chance.randint(1, 3)) for _ in range(chance.randint(1, 4))
        ]
        values = [chance.choice([0, chance.randrange(2**30)]) for _ in expected]
        lines = [[(name, "a.go", chance.randint(1, 3), 0) for name in each] for each in frames]
        profile.sample([profile.location(*each) for each in lines], *values)
        for sums, value, factor in zip(expected, values, (1, 1, 10**6)):
            sums[";".join(["[pprof]", *reversed(sum(frames, []))])] += value * factor
    chance.shuffle(tail := profile.fields[3:])
    profile.fields[3:] = tail
    data = profile.encode(strings_first=seed % 3 == 0)
    work.write("made", gzip.compress(data[:99]) + gzip.compress(data[99:]) if seed < 3 else data)
    work.shell("cat made | opimport - && oparchive -o box")
    for measure, sums in zip("abc", expected):
        assert folded(work, "--inline", f"--measure={measure}") == +sums
    assert folded(work, "--inline", "archive:box") == +expected[2]


def test_own_export_survives_a_round_trip(work):
    work.provide("split", "split.c")
    plant(work, "split", {"main;sixty": 60, "main;thirty": 30, "main;thirty;ten": 10})
    views = ["opexport --inline", "opreport --by=line", "opreport --by=thread"]

    def seen():
        return [re.sub(r"(?m)^(CPU:|Counted).*", "", work.out(*view.split())) for view in views]

    before, weight = seen(), work.json("opreport")["totals"]
    work.shell("opexport -f pprof -o own.pb.gz; opimport own.pb.gz")
    assert (seen(), work.json("opreport")["totals"]) == (before, weight)


def test_addresses_are_named_from_the_file_with_their_build_id(work):
    work.provide("split", "split.c")
    at = {
        name: int(start, 16)
        for start, name in re.findall(r"(\w+) T (\w+)", work.out("nm", "split"))
    }
    build_id = re.search(r"Build ID: (\w+)", work.out("readelf", "-n", "split"))[1]
    for claimed, expected in (build_id, "split;main;sixty"), ("ab12", "split;[split];[split]"):
        profile = Profile(*CPU)
        mapping = profile.mapping("/far/split", 0x6200, 0x200, claimed)
        places = at["sixty"], at["main"] + 5
        stack = [profile.location(mapping=mapping, address=0x6000 + place) for place in places]
        imported(work, profile.sample(stack, 3, 3))
        assert folded(work, "--image-path=.") == {expected: 3}


def test_functions_of_two_images_stay_apart_and_of_two_imports_are_one(work):
    for session, paths in ("a", ["/app", "/lib.so"]), ("b", ["/lib.so", "/app"]):
        profile = Profile("samples/count")
        for path in paths:
            profile.sample(
                [profile.location("in", "init", mapping=profile.mapping(path))], len(path)
            )
        imported(work, profile, f"--save={session}")
    for options, name in ([], "init"), (["--inline"], "in [inlined]"):
        rows = [row for row in work.symbols("session:a,b", "-m", "lib", *options) if row.samples]
        assert [(row.name, row.image, row.samples) for row in rows] == [
            (name, "lib.so", 14),
            (name, "app", 8),
        ]


def test_labels(work):
    profile = Profile("samples/count")
    profile.sample("a", 1, labels={"thread": "pool", "tid": 7, "pid": "5", "z": "1", "k": "x\ny"})
    profile.sample("b", 2, labels={"bytes": 64, "cpu": "0"}).sample([], 4)
    imported(work, profile)
    for tag in "comm:pool", "tid:7", "tgid:5", "range:z=1", "range:k=x y":
        assert work.samples(tag) == {"a": 1}
    assert work.samples("cpu:0") == {"b": 2}
    assert work.samples() == {"a": 1, "b": 2, "(no symbols)": 4}


def verdicts(work, *arguments, status=0):
    diff = json.loads(work.out("opdiff", "-f", "json", "--fail-above=5", *arguments, status=status))
    return {row["name"]: row["changes"][0]["verdict"] for row in diff["rows"]}


def test_opdiff_compares_files(work):
    for name, parse, seconds in ("old", 400, 1), ("same", 410, 1), ("new", 800, 2):
        profile = Profile(
            *CPU, period_type="cpu/nanoseconds", period=10**7, duration=seconds * 10**9
        )
        profile.sample("main;parse", parse, parse * 10**7).sample("main;draw", 900, 9 * 10**9)
        work.write(f"{name}.pb.gz", gzip.compress(profile.encode()))
    (work / "tmp").mkdir()
    work.environment["TMPDIR"] = str(work / "tmp")
    assert verdicts(work, "old.pb.gz", "same.pb.gz") == {"parse": "unchanged", "draw": "unchanged"}
    assert verdicts(work, "old.pb.gz", "new.pb.gz", status=1)["parse"] == "slower"
    said = work.shell("opdiff <(cat old.pb.gz) new.pb.gz").stderr
    assert "lasted 1.00 s and 2.00 s" in said
    work.write("junk", bytes(9))
    assert "cannot import junk" in work.error("opdiff", "old.pb.gz", "junk", status=2)
    assert not list((work / "tmp").iterdir()) and not (work / "oprofile_data").exists()
    work.run("opimport", "--save=junk", "new.pb.gz")
    assert verdicts(work, "old.pb.gz", "junk", status=1)["parse"] == "slower"


def test_an_export_keeps_the_duration(work):
    for name, ms in ("long", 30000), ("short", 1530):
        profile = Profile(
            *CPU, period_type="cpu/nanoseconds", period=10**7, duration=ms * 10**6
        )
        work.write(name, profile.sample("main;parse", 100, 10**9).encode())
    work.run("opimport", "short")
    work.run("opexport", "-f", "pprof", "-o", "again")
    assert "lasted 30.00 s and 1.53 s" in work.run("opdiff", "long", "again").stderr


def test_an_interrupted_diff_of_files_leaves_no_session(work):
    (work / "tmp").mkdir()
    work.write("old", "main;f 5\n")
    os.mkfifo(work / "new")
    work.environment["TMPDIR"] = str(work / "tmp")
    diff = work.start("opdiff", "old", "new", start_new_session=True)
    with open(work / "new", "wb", buffering=0) as new:
        # That is more than a pipe holds, so the import is under way when the write returns.
        new.write(b"main;f 5\n" * (fcntl.fcntl(new, fcntl.F_GETPIPE_SZ) // 8))
        assert len(os.listdir(work / "tmp")) == 2
        os.killpg(diff.pid, signal.SIGTERM)
        work.finish(diff, -signal.SIGTERM)
    work.wait_for(lambda: not os.listdir(work / "tmp"))


def test_an_export_makes_up_no_duration(work):
    work.write("timeless", Profile(*CPU, period_type="cpu/nanoseconds").sample("f", 5, 5).encode())
    work.write("script", f"{'app':>16} 11236 {250000:10} cpu-clock: {401000:17} f (/bin/app)\n")
    work.write("folded", "main;f 5\n")
    for name in "timeless", "script", "folded":
        work.run("opimport", name)
        work.run("opexport", "-f", "pprof", "-o", "again")
        report = work.out("go", "tool", "pprof", "-symbolize=none", "-top", "again")
        assert "Showing nodes" in report and "Duration" not in report


def test_only_sampled_bytes_of_a_heap_are_tested(work):
    for name, blocks, usual in ("old", 100, None), ("same", 104, "alloc_space"), ("new", 200, None):
        profile = Profile(*HEAP, period_type="space/bytes", period=2**19, usual=usual)
        work.write(
            name, profile.sample("main;keep", *[blocks * 999, blocks * 2**19] * 2).encode()
        )
    assert verdicts(work, "old", "same", "--measure=inuse_space") == {"keep": "unchanged"}
    assert verdicts(work, "old", "new", status=1) == {"keep": "slower"}
    assert verdicts(work, "old", "new", "--measure=inuse_objects") == {"keep": "untested"}


def test_refusals(work):
    good = Profile(*CPU).sample("a", 1, 1)
    imported(work, good)
    deep = Profile(*CPU)
    for data, cause in [
        (good.encode()[:-3], "cut short"),
        (good.encode() + blob(2, numbers(99) + blob(2, b"\1\1")), "damaged"),
        (gzip.compress(good.encode())[:-9], "gzip, and is damaged or cut short"),
        (gzip.compress(gzip.compress(good.encode())), "unpack it first"),
        (Profile(*CPU).sample("a", 1).encode(), "damaged"),
        (Profile(*CPU).sample("a", -1, -5).encode(), "give both profiles to opdiff"),
        (Profile(*CPU).sample("a", 0, 0).encode(), "no samples"),
        (Profile("a/seconds").sample("a", 2**40).encode(), "limit of 2^63"),
        (Profile(*CPU).sample("a", 2**62, 1).sample("b", 2**62, 1).encode(), "limit of 2^63"),
        (Profile(*["a/count"] * 16).encode(), "limit of 15 sample types"),
        (Profile(*CPU).sample("a;" * 5000 + "b", 1, 1).encode(), "limit of 4096 frames"),
        (deep.sample([deep.location(*["a"] * 300)], 1, 1).encode(), "limit of 256"),
        (Profile(*CPU).sample("a" * 70000, 1, 1).encode(), "limit of 64 KiB"),
        (
            Profile("a/b").sample("a", 1, labels={str(n): "x" for n in range(33)}).encode(),
            "32 labels",
        ),
    ]:
        work.write("bad", data)
        assert cause in work.error("opimport", "bad")
        assert work.sessions() == ["current"]
