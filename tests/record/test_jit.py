"""Generated code: perf maps, jitdump files, Node and Java."""

import json
import pathlib
import re
import shutil

import pytest

from bounds import expect_between
from harness import CLOCK, assert_shares, needs_namespaces, needs_root
from jit_program import record

SCRIPT = """function hot(n) { let h = 1;
  for (let i = 0; i < n; i++) h = (h * 31 + i) % 1000003;
  return h; }
function driver() { let s = 0;
  while (process.cpuUsage().user < 1200000) s += [hot][s % 1](200000); return s; }
driver(); console.log(process.pid);
"""

JAVA = """public class Work {
  static long hot(long n) { long h = 1; for (long i = 0; i < n; i++) h = (h * 31 + i) % 1000003; return h; }
  public static void main(String[] arguments) { long s = 0;
    for (int i = 0; i < 4000; i++) s += hot(100000);
    System.out.println(ProcessHandle.current().pid() + " " + s); } }
"""


def share(workspace, pattern):
    return sum(row.percent for row in workspace.symbols() if re.search(pattern, row.name))


@pytest.mark.statistical
def test_jitdump_names_both_users_of_an_address(anyone):
    anyone.provide("jit", "jit.c")
    record(anyone, CLOCK, "./jit", "dump")
    assert_shares(anyone.symbols(), {"first": 60, "second": 40})
    assert re.search(
        r"up\.js:11 +first\n.*up\.js:22 +second\n", anyone.out("opreport", "--by=line")
    )
    samples = {row.name: row.samples for row in anyone.symbols()}
    for function in anyone.json("opannotate", "-t", 10)["symbols"]:
        counts = [record["counts"][0]["samples"] for record in function["instructions"]]
        assert sum(counts) == samples[function["name"]] and "ret" in [
            r["text"] for r in function["instructions"]
        ]
    anyone.run("oparchive", "-o", "box")
    assert anyone.symbols("archive:box") == anyone.symbols()


@pytest.mark.statistical
def test_last_line_of_a_map_names_an_address(anyone):
    anyone.provide("jit", "jit.c")
    record(anyone, "./jit", "map")
    assert_shares(anyone.symbols(), {"second one": 100})
    assert "no names" not in anyone.run("opreport").stderr


@pytest.mark.statistical
@needs_root
def test_map_of_another_user_is_ignored(work):
    work.provide("jit", "jit.c")
    record(work, "./jit", "map", "foreign")
    assert_shares(work.symbols(), {"(no symbols)": 100})
    assert "as the user that it runs as" in work.run("opreport").stderr


@pytest.mark.statistical
@needs_namespaces
def test_map_is_read_through_the_namespaces(work):
    work.provide("jit", "jit.c")
    work.run(
        "operf",
        "unshare",
        "-mpf",
        "sh",
        "-c",
        "mount -t tmpfs none /tmp; exec ./jit map",
    )
    assert_shares(work.symbols("image:jit"), {"second one": 100})


@pytest.mark.statistical
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof", "--no-warnings"])
def test_node(user, flag):
    user.write("work.js", SCRIPT)
    record(
        user,
        "node",
        flag,
        "--no-turbo-inlining",
        "--interpreted-frames-native-stack",
        "work.js",
    )
    if "perf" not in flag:
        assert "run node with --perf-basic-prof" in user.run("opreport").stderr
        return
    expect_between(70, share(user, r"\bhot\b"))
    stacks = user.out("opexport").splitlines()
    assert re.search(
        r";_start;.*driver.*;.*hot", max(stacks, key=lambda line: int(line.split()[-1]))
    )
    if flag == "--perf-prof":
        assert re.match(r"\d+ +[\d.]+ +work\.js:2 ", user.out("opreport", "-n", "--by=line"))
        assert re.search(r"\d :  for \(let i", user.out("opannotate", "-s", "-i", "*hot*"))
        assert re.search(r"\d :\w+:\t\w", user.out("opannotate", "-a", "-i", "*hot*"))


def test_node_inlines_from_a_module_of_another_folder(user):
    user.write(
        "my lib/step.mjs",
        "\n" * 8 + "export const step = (h, i) => (h * 31 + i) % 1000003;",
    )
    body = SCRIPT.replace("(h * 31 + i) % 1000003", "step(h, i)")
    user.write("work.mjs", "import { step } from './my lib/step.mjs'; " + body)
    record(user, "node", "--perf-prof", "--always-sparkplug", "work.mjs")
    assert re.match(r"\d+ +[\d.]+ +step\.mjs:9 ", user.out("opreport", "-n", "--by=line"))
    (user / "my lib/step.mjs").unlink()
    assert re.search(r"\d :export const step", user.out("opannotate", "-s"))


@pytest.mark.statistical
def test_a_map_names_what_a_killed_node_had_not_dumped(user):
    user.write("work.js", SCRIPT + "process.kill(process.pid, 'SIGKILL');")
    flags = "--perf-prof", "--perf-basic-prof", "--no-turbo-inlining"
    record(user, "sh", "-c", f"node {' '.join(flags)} work.js; true")
    expect_between(70, share(user, r"\bhot\b"))


@pytest.mark.statistical
def test_java(user):
    user.write("Work.java", JAVA)
    user.run("javac", "Work.java")
    flags = [
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit",
        "-XX:+PreserveFramePointer",
    ]
    record(user, "java", "-XX:-Inline", *flags, "Work")
    expect_between(70, share(user, r"Work\.hot"))


def test_an_old_session_shows_the_old_script(user):
    user.write("work.js", SCRIPT)
    record(user, "node", "--perf-prof", "--no-turbo-inlining", "work.js")
    user.write("work.js", "// one\n// two\n" + SCRIPT)
    shown = user.run("opannotate", "-s", "-i", "*hot*")
    assert re.search(r"\d :  for \(let i", shown.stdout) and "was changed" not in shown.stderr
    user.shell("rm oprofile_data/images/*.source-*")
    said = user.run("opannotate", "-s", "-i", "*hot*").stderr
    assert "work.js was changed or copied after its process began" in said


def test_generated_functions_match_wherever_their_script_is(user):
    for path, head in ("base/work.js", ""), ("work.js", "\n\n"):
        user.write(path, head + SCRIPT)
        record(user, "node", "--perf-basic-prof", "--no-turbo-inlining", path)
    rows = json.loads(user.out("opdiff", "--format=json"))["rows"]
    hot = [row for row in rows if "hot" in row["name"] and row["image"] == "[jit]"]
    assert [row["name"] for row in hot] == ["JS:hot work.js"]
    assert min(hot[0]["changes"][0][side] for side in ("before", "after")) > 0.5e9


BITCODE = """long hot(long n) {
  volatile long a = n * 3;
  volatile long b = a + 7, c = b * a;
  volatile long d = c - b, e = d * a;
  long h = a + b + c + d + e;
  for (long i = 0; i < n; i++) h = (h * 31 + i) % 1000003;
  return h; }
int main(void) { return hot(50000000) < 0; }
"""


@pytest.mark.statistical
@pytest.mark.skipif(not shutil.which("lli"), reason="needs LLVM's lli")
def test_lines_of_llvm(work):
    work.write("hot.c", BITCODE)
    work.run("clang", "-O1", "-g", "-fno-inline", "-emit-llvm", "-c", "hot.c")
    work.run("operf", "lli", "-jit-kind=mcjit", "hot.bc", env={"JITDUMPDIR": str(work.path)})
    if not list(work.path.rglob("jit-*.dump")):
        pytest.skip("this LLVM was built without its listener for perf")
    lines = re.findall(r"^(\d+) .* hot\.c:(\d+) ", work.out("opreport", "--by=line"), re.M)
    in_loop = sum(int(count) for count, line in lines if line == "6")
    expect_between(0.7, in_loop / work.samples()["hot"])


CSHARP = """class Work {
  static long Hot(long n) { long h = 1; for (long i = 0; i < n; i++) h = (h * 31 + i) % 1000003; return h; }
  static void Main() { long s = 0; for (int i = 0; i < 1000; i++) s += Hot(100000);
    System.Console.WriteLine(System.Environment.ProcessId + " " + s); } }
"""


@pytest.mark.statistical
@pytest.mark.skipif(not shutil.which("dotnet"), reason="needs the .NET SDK")
def test_dotnet(work):
    dotnet = pathlib.Path(shutil.which("dotnet")).resolve()
    compilers = list(dotnet.parent.glob("sdk/*/Roslyn/bincore/csc.dll"))
    if not compilers:
        pytest.skip("needs the .NET SDK")
    runtime = max(dotnet.parent.glob("shared/Microsoft.NETCore.App/*"))
    work.environment.update(DOTNET_SYSTEM_GLOBALIZATION_INVARIANT="1")
    work.write("work.cs", CSHARP)
    parts = [
        f"-r:{runtime}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime", "Console")
    ]
    work.run(dotnet, compilers[0], "-out:work.dll", *parts, "work.cs")
    framework = {"name": "Microsoft.NETCore.App", "version": runtime.name}
    work.write(
        "work.runtimeconfig.json",
        json.dumps({"runtimeOptions": {"framework": framework}}),
    )
    record(work, dotnet, "work.dll")
    assert "set DOTNET_PerfMapEnabled=1" in work.run("opreport").stderr
    record(work, "env", "DOTNET_PerfMapEnabled=3", dotnet, "work.dll")
    expect_between(50, share(work, r"Work::Hot"))
    assert re.search(r"Work::Main.*;.*Work::Hot", work.out("opexport"))
