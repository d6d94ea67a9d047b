"""The arguments, parents and times of a command's processes. unit/daemon/processes.c has the rules."""

import pytest

from harness import CLOCK

MAKEFILE = """
all: lexer parser server
lexer parser:
\t@./job stay -I include --password=hunter2 $@.c
server:
\t@exec ./job serve --port=80 --pad=........................
"""


def processes(work):
    """What is known of each process with a row, by its pid and program. It may be too early."""
    result = work.run("opreport", "--by=process", "--json", status=None)
    rows = work.json("opreport", "--by=process")["rows"] if not result.returncode else []
    return {(row["number"], row["name"].split("/")[-1]): row.get("process", {}) for row in rows}


def texts(found):
    return {each.get("title") or each.get("command") for each in found.values()}


@pytest.mark.parametrize("kind", [CLOCK, "--wall"])
def test_a_build_and_a_server(anyone, kind):
    anyone.provide("job", "job.c")
    anyone.write("Makefile", MAKEFILE)
    wanted = {f"./job stay -I include --password=*** {name}.c" for name in ("lexer", "parser")}
    recorder = anyone.start("operf", kind, "make", "-j3")
    try:
        anyone.wait_for(lambda: texts(processes(anyone)) >= {*wanted, "job: worker --token ***"})
    finally:
        anyone.write("go", "")
        pids = {
            last: int(pid)
            for pid, last in map(str.split, anyone.finish(recorder).stdout.splitlines())
        }
    found = processes(anyone)
    lexer, parser = (found[pids[name], "job"] for name in ("lexer.c", "parser.c"))
    assert lexer["command"].endswith("lexer.c") and parser["command"].endswith("parser.c")
    assert lexer["parent"] == parser["parent"]
    assert 0 < lexer["start_ns"] < lexer["end_ns"] - 50e6 and not lexer["ends_in_exec"]
    (worker,) = (each for each in found.values() if each.get("title"))
    assert worker["parent"] == pids["--pad=........................"]
    for path in (anyone / "oprofile_data").rglob("*.ops"):
        assert b"hunter2" not in path.read_bytes()


def test_a_brief_process_never_gets_another_ones_arguments(user):
    user.provide("job", "job.c")
    script = "for i in $(seq 100); do ./job brief a$i & env ./job brief b$i; wait; done"
    lines = user.out("operf", "--wall", "sh", "-c", script).splitlines()
    found = processes(user)
    for pid, last in map(str.split, lines):
        assert found[int(pid), "job"]["command"] in (None, f"./job brief {last}")
        assert found.get((int(pid), "env"), {}).get("command") in (None, f"env ./job brief {last}")


def test_the_command_itself_is_known_however_brief(work):
    work.run("operf", "--wall", "true", "a b")
    assert "true 'a b'" in texts(processes(work))
