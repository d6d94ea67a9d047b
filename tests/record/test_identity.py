"""Sampled files are told apart and keep their names, and recording them costs nobody anything."""

import os
import re
import shutil
import subprocess

import pytest

from harness import NOBODY, SMALL_STACKS, needs_namespaces, needs_root

FIXED_ID = "-Wl,--build-id=0x0123456789abcdef"
BARE = "--keep-images=none"


def build(work, program, function, *flags):
    """Builds a program that spends the milliseconds in its argument in @function."""
    work.write(
        "one.c",
        """#include <stdlib.h>
        #include "spin.h"
        SPINNER(WORK)
        int main(int argc, char **argv) { WORK(atol(argv[1])); return 0; }""",
    )
    work.provide(program, "one.c", f"-DWORK={function}", *flags)


def hottest(work, *arguments):
    """The kernel is left out, since one stall in it can outlast a brief program."""
    return work.symbols(*arguments, "image-exclude:kallsyms")[0].name


def has_name(work, name):
    return f" {name}\n" in work.out("opreport", "-l", status=None)


def kept(work, directory="oprofile_data"):
    return {path.read_bytes() for path in (work / directory / "images").iterdir()}


def report_without_files(work, *command):
    """Asserts that @command says the same once the program "app" and all copies are gone."""
    before = work.out(*command)
    work.shell("rm -rf app app.debug oprofile_data/images")
    assert work.out(*command) == before
    return before


@pytest.mark.parametrize(
    "keep, deploy", [("auto", "mv next app"), ("none", "touch -r app next; cp -p next app")]
)
def test_builds_with_one_id_and_size_keep_their_own_names(anyone, keep, deploy):
    build(anyone, "app", "alpha", FIXED_ID)
    build(anyone, "next", "omega", FIXED_ID)
    assert (anyone / "app").stat().st_size == (anyone / "next").stat().st_size
    script = f"./app 50; read line; {deploy}; ./app 50"
    recorder = anyone.start(
        "operf", f"--keep-images={keep}", "sh", "-c", script, stdin=subprocess.PIPE
    )
    anyone.wait_for(lambda: has_name(anyone, "alpha"))
    anyone.finish(recorder, text="\n")
    named = anyone.samples()
    assert named["alpha"] > 25 and named["omega"] > 25
    (anyone / "app").unlink()
    assert anyone.samples() == named


def test_rebuild_with_the_same_id_and_code_gives_no_names_or_lines(work):
    build(work, "app", "alpha", FIXED_ID)
    work.run("operf", BARE, "./app", 50)
    build(work, "app", "a_name_" + "long" * 10, FIXED_ID)
    said = work.run("opreport", "-lg")
    assert " alpha" in said.stdout and "a_name" not in said.stdout and "one.c" not in said.stdout
    assert "another build" in said.stderr


def test_stripped_program_takes_names_from_its_original_and_no_other(work):
    build(work, "whole", "alpha", FIXED_ID)
    build(work, "other", "omega", FIXED_ID, "-O0")
    work.shell(f"strip whole -o app; operf {BARE} ./app 50; mv other app")
    assert hottest(work).startswith("sub_")
    work.shell("mv whole app")
    assert hottest(work) == "alpha"


@pytest.mark.parametrize("when", ["before", "after"])
def test_debug_file_of_another_build_with_the_same_id_is_refused(work, when):
    build(work, "app", "alpha", FIXED_ID)
    build(work, "other", "omega", FIXED_ID)
    work.shell("objcopy --only-keep-debug app app.debug")
    work.shell("objcopy --strip-all --add-gnu-debuglink=app.debug app")
    steps = ["objcopy --only-keep-debug other app.debug", f"operf {BARE} ./app 50"]
    work.shell("; ".join(steps if when == "before" else reversed(steps)))
    assert re.match("sub_" if when == "before" else "alpha", hottest(work))


def test_runs_of_equal_files_are_one_build(work):
    build(work, "app", "alpha", "-Wl,--build-id=none")
    work.shell("operf ./app 30; cp app copy; mv copy app; operf --append ./app 30")
    assert [row.name for row in work.symbols() if "alpha" in row.name] == ["alpha"]


def bytes_read(work, command):
    """What a shell and the @command that it waits for have read."""
    return int(work.shell(f"{command} >/dev/null; grep rchar /proc/$$/io").stdout.split()[1])


def test_large_file_is_hashed_once(work):
    size = 64 << 20
    build(work, "app", "alpha", "-Wl,--build-id=none")
    os.truncate(work / "app", size)
    assert bytes_read(work, f"operf {BARE} ./app 30") > size
    assert bytes_read(work, f"operf {BARE} ./app 30") < size / 2
    assert bytes_read(work, "opreport -lg") < size / 2
    assert "one.c:" in work.out("opreport", "-lg")


def test_samples_and_names_are_written_while_a_huge_file_is_hashed(work):
    build(work, "app", "alpha", "-Wl,--build-id=none")
    os.truncate(work / "app", 1 << 40)
    recorder = work.start("operf", BARE, "sh", "-c", "./app 50; read line", stdin=subprocess.PIPE)
    try:
        work.wait_for(lambda: has_name(work, "alpha"))
        (work / "app").unlink()
        work.wait_for(lambda: has_name(work, "alpha"))
    finally:
        recorder.kill()
        work.finish(recorder, None)
    assert hottest(work) == "alpha"


@pytest.mark.parametrize(
    "prepare, leaf",
    [
        ("true", "alpha"),
        ("strip app", "sub_"),
        (
            "objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app",
            "alpha",
        ),
    ],
    ids=["symbols", "stripped", "debug-file"],
)
def test_every_frame_keeps_its_name(work, prepare, leaf):
    build(work, "app", "alpha")
    work.shell(prepare)
    work.run("operf", *SMALL_STACKS, "./app", 60)
    assert f";{leaf}" in report_without_files(work, "opexport", "--format=folded")


def test_namesakes_that_never_ran_still_keep_functions_apart(work):
    """The one helper that each side samples must not be taken for the other."""
    for name in "ab":
        work.write(
            f"{name}.c",
            f"""#include "spin.h"
            KEEP static void helper(void) {{ SPIN(60); }}
            void {name}(void) {{ helper(); AFTERWARDS(); }}""",
        )
    work.write("main.c", "void a(void), b(void); int main(int n, char **v) { n > 1 ? a() : b(); }")
    work.compile("app", "main.c", "a.c", "b.c", "-g0")
    work.shell("operf ./app a; operf ./app")
    report = report_without_files(work, "opdiff", "previous", "current")
    assert "helper [a.c]" in report and "helper [b.c]" in report


def test_archive_keeps_names(work):
    build(work, "app", "alpha")
    work.shell(f"operf {BARE} ./app 50; rm app; oparchive -o box; rm -r oprofile_data")
    assert hottest(work, "archive:box") == "alpha"


def test_oldest_copies_make_room_and_all_names_stay(work):
    builds = []
    for name in "first", "second", "third":
        build(work, "app", name)
        os.truncate(work / "app", 400 << 10)
        builds.append((work / "app").read_bytes())
        work.run("operf", "--keep-quota=1M", f"--save={name}", "./app", 40)
    (work / "app").unlink()
    assert [each in kept(work) for each in builds] == [False, True, True]
    assert hottest(work, "session:first") == "first"


@pytest.mark.parametrize("flag, is_kept", [("-g0", False), ("-g", True)])
def test_large_library_is_copied_only_for_its_lines(work, flag, is_kept):
    build(work, "libbig.so", "alpha", "-shared", "-fPIC", "-Dmain=run", flag)
    work.write("main.c", "int run(int, char **); int main(int n, char **v) { return run(n, v); }")
    work.provide("uses-big", "main.c", "./libbig.so")
    os.truncate(work / "libbig.so", 17 << 20)
    work.shell("operf ./uses-big 40; rm libbig.so")
    assert (max(map(len, kept(work)), default=0) == 17 << 20) == is_kept
    assert hottest(work) == "alpha"


@needs_namespaces
@pytest.mark.parametrize("folder, is_kept", [(".tools", False), (".cache", True), ("src", True)])
def test_program_without_lines_is_copied_unless_it_was_installed_in_a_home(work, folder, is_kept):
    build(work, "app", "alpha", "-g0")
    os.truncate(work / "app", 2 << 20)
    path = f"/home/ann/{folder}"
    script = f"mount -t tmpfs x /home; mkdir -p {path}; cp app {path}; operf {path}/app 30"
    work.run("unshare", "-m", "sh", "-ec", script)
    assert ((work / "app").read_bytes() in kept(work)) == is_kept
    assert hottest(work) == "alpha"


# If the volume stays, emptying the program spares the recorder the hash of a terabyte.
ON_A_VOLUME = """mkdir -p volume; mount -t tmpfs x volume; cp app volume
    {run}; sleep 0.1; umount volume || ( : >volume/app; exit 1 ); touch unmounted"""


@pytest.mark.alone
@needs_namespaces
@pytest.mark.parametrize(
    "options, run",
    [
        (SMALL_STACKS, "volume/app 100; volume/app 50"),
        ([BARE], "truncate -s 1T volume/app; volume/app 100"),
        (["--wall"], "volume/app 100"),
    ],
    ids=["stacks", "unfinished-hash", "wall"],
)
def test_volume_can_be_unmounted_once_its_program_has_ended(work, options, run):
    build(work, "app", "alpha")
    work.run("unshare", "-m", "operf", *options, "sh", "-ec", ON_A_VOLUME.format(run=run))
    assert (work / "unmounted").exists()
    assert has_name(work, "alpha")


@pytest.mark.alone
@needs_namespaces
def test_perf_map_pins_no_mount(work):
    work.write(
        "jit.c",
        r"""#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        #include "spin.h"
        KEEP void burn(void) { BURN(300000); }
        int main(void)
        {
            char path[64], *code = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

            __builtin___clear_cache(code, memcpy(code, burn, 128) + 128);
            while (clock() < CLOCKS_PER_SEC / 2)
                ((void (*)(void))code)();
            sprintf(path, "/tmp/perf-%d.map", getpid());
            fprintf(fopen(path, "w"), "%lx 80 generated\n", (long)code);
        }""",
    )
    work.compile("jit", "jit.c")
    script = "mount -t tmpfs x /tmp; ./jit; sleep 0.1; umount -c /tmp"
    work.run("unshare", "-m", "operf", "sh", "-ec", script)
    assert hottest(work) == "generated"


@needs_root
@pytest.mark.parametrize(
    "closing", ["chmod 700 home", "chmod 705 home", "chmod 700 home/app home/one.c"]
)
def test_others_get_no_names_or_copies_of_what_they_cannot_reach(work, user, closing):
    os.chmod(work.path, 0o755)
    build(work, "app", "secret_plan")
    work.shell("mkdir home; mv app one.c home")
    work.compile("home/app", "home/one.c", "-DWORK=secret_plan")
    if "705" in closing:
        os.chown(work / "home", 0, NOBODY)
    work.shell(f"{closing}; umask 022; operf -d shared home/app 50; rm -r home")
    work.shell("umask 022; oparchive --session-dir=shared -o box")
    for place in work / "shared", work / "box":
        said = user.out("opreport", "-l", f"--session-dir={place}")
        assert "(no symbols)" in said and "secret_plan" not in said
        assert not user.out("grep", "-rls", "secret_plan\\|SPINNER(WORK)", place, status=None)
        assert "one.c:" in work.out("opreport", "-lg", f"--session-dir={place}")
        for copy in (place / "images").iterdir():
            if copy.suffix != ".names":
                copy.unlink()
        assert hottest(work, f"--session-dir={place}") == "secret_plan"


def test_session_in_a_closed_folder_holds_the_names_of_its_neighbours(work):
    os.chmod(work.path, 0o700)
    build(work, "app", "alpha")
    work.shell("umask 022; operf ./app 40; rm app")
    assert all(path.stat().st_mode & 4 for path in (work / "oprofile_data/images").iterdir())
    shutil.rmtree(work / "oprofile_data/images")
    assert hottest(work) == "alpha"


@pytest.mark.alone
@needs_namespaces
def test_daemon_frees_a_volume_and_keeps_names_through_a_roll_up(work):
    build(work, "app", "alpha")
    work.write(
        "script",
        f"""trap 'opcontrol --shutdown --force' EXIT
        opcontrol --session-dir=data {BARE} --retain=8s --image=app --start
        {ON_A_VOLUME.format(run="volume/app 100")}
        for turn in $(seq 100); do ls data/samples/current/*/*-*.ops && break; sleep 0.1; done""",
    )
    assert ".ops" in work.out("unshare", "-m", "sh", "-e", "script")
    assert (work / "unmounted").exists()
    assert has_name(work, "alpha")


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_import_keeps_names(work):
    build(work, "app", "alpha")
    work.shell("perf record -o perf.data -N --no-bpf-event -e cpu-clock:u -F 1000 ./app 50")
    work.shell(f"opimport {BARE} perf.data; rm app")
    assert hottest(work) == "alpha"
