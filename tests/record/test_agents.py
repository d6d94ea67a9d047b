"""OProfile's agent libraries: libopagent, and libjvmti_oprofile.so in a JVM."""

import fcntl
import os
import re

import pytest

from bounds import expect_between
from harness import assert_shares

JAVA = """package com.shop;
public class Cart {
  static long total(long n, String[][] names) { long h = 1;
    for (long i = 0; i < n; i++) h = (h * 31 + i) % 1000003;
    return h; }
  public static void main(String[] arguments) { long s = 0;
    for (int i = 0; i < 2000; i++) s += total(100000, null);
    System.out.println("done " + (s > 0)); } }
"""


@pytest.fixture
def runtime(user):
    folder = user.installed / "lib/oprofile"
    options = f"-I{user.installed}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lopagent"
    user.compile("agent", "agent.c", *options)
    user.environment["JITDUMPDIR"] = str(user.path)
    return user


@pytest.fixture
def java(user):
    if not (user.installed / "lib/libjvmti_oprofile.so").exists():
        pytest.skip("was configured without a JDK")
    user.environment["JITDUMPDIR"] = str(user.path)
    return user


def test_library_has_oprofiles_names(work):
    shown = work.out("readelf", "-Wd", "--dyn-syms", work.installed / "lib/libopagent.so")
    assert "soname: [libopagent.so.1]" in shown and "glib-2" not in shown
    assert set(re.findall(r" op_(\w+)@@OPAGENT_1\.0", shown)) == {
        *("open_agent", "close_agent", "major_version", "minor_version"),
        *("write_native_code", "write_debug_line_info", "unload_native_code"),
    }


@pytest.mark.statistical
@pytest.mark.parametrize("arguments", [[], ["fork"]])
def test_code_has_its_name_and_line_until_it_is_unloaded(runtime, arguments):
    rows = runtime.profile("./agent", *arguments)
    assert_shares(rows, {"first": 60, "second": 30, "(no symbols)": 10})
    by_line = runtime.out("opreport", "--by=line")
    assert re.search(r"up\.js:11 +first\n.*up\.js:22 +second\n", by_line)
    assert "ret" in runtime.out("opannotate", "--assembly", "-i", "second")


def test_only_old_files_of_ended_processes_are_removed(runtime):
    names = {kind: f"jit-1-opagent-{kind}.dump" for kind in ("old", "new", "held")}
    for name in *names.values(), "jit-1.dump":
        runtime.write(name, "")
        if name != names["new"]:
            os.utime(runtime / name, (0, 0))
    with open(runtime / names["held"]) as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        runtime.run("./agent")
    left = {path.name for path in runtime.path.glob("jit-1[.-]*")}
    assert left == {names["new"], names["held"], "jit-1.dump"}


@pytest.mark.statistical
@pytest.mark.parametrize(
    "flag, folder",
    [("-agentlib:jvmti_oprofile", "lib"), ("-agentpath:{}/libjvmti_oprofile.so", "lib/oprofile")],
)
def test_jvm_with_oprofiles_flag_is_profiled(java, flag, folder):
    java.write("Cart.java", JAVA)
    java.run("javac", "-d", ".", "Cart.java")
    folder = java.installed / folder
    command = "java", "-XX:-Inline", flag.format(folder), "com.shop.Cart"
    environment = {"LD_LIBRARY_PATH": str(folder)} if "agentlib" in flag else {}
    assert java.out("operf", *command, env=environment) == "done true\n"
    expect_between(50, sum(row.percent for row in java.symbols() if "Cart.total" in row.name))
    assert re.search(r"Cart\.java:\d+", java.out("opreport", "--by=line"))[0] == "Cart.java:4"
    (dump,) = java.path.glob("jit-*.dump")
    for text in b"long com.shop.Cart.total(long, java.lang.String[][])", b"com/shop/Cart.java":
        assert text + b"\0" in dump.read_bytes()


def test_jvm_starts_without_a_place_for_the_file(java):
    flag = f"-agentpath:{java.installed}/lib/oprofile/libjvmti_oprofile.so"
    said = java.run("java", flag, "-version", env={"JITDUMPDIR": "/absent"}).stderr
    assert "cannot make a jitdump file: No such file or directory; set JITDUMPDIR" in said
