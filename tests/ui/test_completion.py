"""The bash completion, which reads each command's --help."""

import os
import pty
import re
import select

import pytest

from harness import COMMANDS


def offers(work, line):
    command = line.split()[0]
    script = f"""source {work.installed}/share/bash-completion/completions/{command}
        complete -p {command} >/dev/null || exit
        COMP_LINE=$1 COMP_POINT=${{#1}}; _opsight {command}; echo "${{COMPREPLY[@]}}" """
    result = work.run("bash", "-uc", script, "-", line)
    assert result.stderr == ""
    return set(result.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_offered(work, command):
    listed = set(re.findall(r"[\[|](--[a-z0-9-]+)", work.out(command, "--usage")))
    assert {word.rstrip("=") for word in offers(work, f"{command} --")} == listed


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "line, expected",
    [
        ("operf --se", "--session-dir= --separate-thread --separate-cpu --service="),
        ("opreport --by=s", "service"),
        ("opdiff --by h", "host"),
        ("operf --hea", "--heap"),
        ("operf -e cpu-clock:1000 -g --unwind=", "dwarf fp"),
        ("operf --keep-images a", "auto all"),
        ("operf -g ls --", ""),
        ("operf -- --", ""),
        ("opreport session:a --tree=c", "callees callers"),
        ("opreport -D s", "smart"),
        ("opreport --sor", "--sort="),
        ("opreport --no-such=", ""),
        ("opcontrol --pid=", "all"),
        ("opcontrol --event=TASK", "task-clock"),
        ("ocount -e faults:u,major", "u,major-faults"),
        ("operf -e cpu-clock:", ""),
    ],
)
def test_options_and_values(work, line, expected):
    assert offers(work, line) == set(expected.split())


@pytest.mark.unsanitized
def test_tab_key_in_a_real_shell(work):
    (work / "somewhere").mkdir()
    work.write("something", "")
    work.write("rc", "source /usr/share/bash-completion/bash_completion; PS1='ready> '")
    ours, theirs = pty.openpty()
    shell = work.start(
        *("bash", "--rcfile", "rc", "-i"),
        env={"XDG_DATA_DIRS": f"{work.installed}/share", "TERM": "dumb", "COLUMNS": "200"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
    )
    seen = b""

    def has_shown(text):
        nonlocal seen
        while select.select([ours], [], [], 0)[0]:
            seen += os.read(ours, 4096)
        return text in seen

    try:
        work.wait_for(lambda: has_shown(b"ready> "))
        os.write(ours, b"operf --unw\td\t--session-d\tsome\t oprepo\t--qual\t")
        line = b"operf --unwind=dwarf --session-dir=somewhere/ opreport --quality"
        work.wait_for(lambda: has_shown(line))
    finally:
        shell.kill()
        os.close(ours)
        os.close(theirs)
