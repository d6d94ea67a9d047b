"""The layout of the sources: includes point one way, and libraries neither print nor exit."""

import collections
import graphlib
import re

import pytest

from harness import TOP

LARGEST_FOLDER = 20

# Each layer may include itself and the layers that it names. A file belongs to the layer with the
# longest name that its path starts with.
TASKS = ["libop", "daemon", "daemon/unwind", "daemon/tasks"]
DAEMON = [*TASKS, "daemon/language", "daemon/runtime", "daemon/collect"]
PROFILE = ["libop", "libpp/image", "libpp/select", "libpp/profile"]
OUTPUT = [*PROFILE, "libpp/view", "libpp/diff", "libpp/output"]
MAY_INCLUDE = {
    "libop": [],
    "cli": ["libop"],
    "daemon": ["libop"],
    "daemon/runtime": [],
    "daemon/runtime/jvmti": ["daemon/runtime"],
    "daemon/unwind": ["libop"],
    "daemon/tasks": ["libop", "daemon", "daemon/unwind"],
    "daemon/language": TASKS,
    "daemon/collect": DAEMON,
    "daemon/source": DAEMON,
    "daemon/import": [*DAEMON, "daemon/source"],
    "daemon/privileged": [*DAEMON, "daemon/source"],
    "daemon/run": [*DAEMON, "daemon/source", "daemon/privileged"],
    "daemon/cmd": ["libop", "cli", "daemon/source", "daemon/import", "daemon/run"],
    "libpp/image": ["libop"],
    "libpp/select": ["libop"],
    "libpp/profile": PROFILE,
    "libpp/view": PROFILE,
    "libpp/live": PROFILE,
    "libpp/diff": [*PROFILE, "libpp/view"],
    "libpp/output": OUTPUT,
    "libpp/push": [*OUTPUT, "libpp/live"],
    "pp/shared": [*OUTPUT, "libpp/push", "cli"],
    "pp/top": [*PROFILE, "libpp/view", "libpp/live", "cli"],
    "pp": [*OUTPUT, "cli", "pp/shared", "pp/top"],
}
# These describe what code outside the recorder sends to it.
STANDING_ALONE = ["daemon/language/cpython/capture.h"]
FRONT_ENDS = ["cli", "daemon/cmd", "daemon/runtime/jvmti", "pp", "pp/shared", "pp/top"]

SOURCES = {
    str(path.relative_to(TOP)): path.read_text()
    for top in ("libop", "cli", "daemon", "libpp", "pp")
    for path in (TOP / top).rglob("*.[ch]")
}


def layer_of(path):
    return max((name for name in MAY_INCLUDE if path.startswith(f"{name}/")), key=len)


def sources(layer):
    found = [path for path in SOURCES if layer_of(path) == layer]
    assert found
    return found


def includes(path):
    return re.findall(r'#include "(.*)"', SOURCES[path])


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_includes_point_one_way(layer):
    for path in sources(layer):
        for header in includes(path):
            if header in STANDING_ALONE:
                assert not includes(header)
                continue
            assert layer_of(header) in [layer, *MAY_INCLUDE[layer]], f"{path} includes {header}"
        if layer != "libpp/image":
            assert not re.search(r"#include <(bfd|dis-asm)\.h>", SOURCES[path]), path


def test_no_files_include_each_other_in_a_circle():
    """A source file and its header count as one, so this finds calls in a circle too."""
    graph = collections.defaultdict(set)
    for path in SOURCES:
        graph[path[:-2]] |= {header[:-2] for header in includes(path)} - {path[:-2]}
    graphlib.TopologicalSorter(graph).prepare()


def test_no_folder_is_crowded():
    sizes = collections.Counter(path.rpartition("/")[0] for path in SOURCES if path.endswith(".c"))
    assert {folder: size for folder, size in sizes.items() if size > LARGEST_FOLDER} == {}


@pytest.mark.parametrize("layer", sorted(set(MAY_INCLUDE) - set(FRONT_ENDS)))
def test_libraries_neither_print_nor_exit(layer):
    for path in sources(layer):
        code = re.sub(r'/\*.*?\*/|"(\\.|[^"\\\n])*"', "", SOURCES[path], flags=re.S)
        assert not re.search(
            r"\b(stdout|stderr|(exit|printf|puts|perror|g_print\w*)\()", code
        ), path
