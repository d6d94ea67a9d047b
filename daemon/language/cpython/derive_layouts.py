#!/usr/bin/env python3
"""Prints layouts.inc, the table of CPython's layouts, from the headers of each version.

Usage: derive_layouts.py INCLUDE-DIRECTORY...

Each directory has the Python.h of one minor version. A small C program is compiled against it, and
prints where the fields are. From 3.13 on, that is where _Py_DebugOffsets has each field's offset,
and the free-threaded build gets a row too.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

FIRST_WITH_DEBUG_OFFSETS = 13


class Field(NamedTuple):
    """A member of struct opd_cpython_offsets, as a C expression for each range of versions."""

    name: str
    since: dict[int, str | None]


def at(structure: str, member: str) -> str:
    return f"offsetof({structure}, {member})"


def debug(member: str) -> str:
    return at("_Py_DebugOffsets", member)


def frame(member: str) -> str:
    return at("_PyInterpreterFrame", member)


def code(member: str) -> str:
    return at("PyCodeObject", member)


def thread(member: str) -> str:
    return at("PyThreadState", member)


def simple(name: str, structure: str, member: str, in_debug_offsets: str) -> Field:
    return Field(name, {10: at(structure, member), 13: debug(in_debug_offsets)})


FIELDS = [
    simple(
        "runtime_interpreters",
        "_PyRuntimeState",
        "interpreters.head",
        "runtime_state.interpreters_head",
    ),
    simple("interpreter_next", "PyInterpreterState", "next", "interpreter_state.next"),
    Field(
        "interpreter_threads",
        {
            10: at("PyInterpreterState", "tstate_head"),
            11: at("PyInterpreterState", "threads.head"),
            13: debug("interpreter_state.threads_head"),
        },
    ),
    simple("thread_next", "PyThreadState", "next", "thread_state.next"),
    simple("thread_id", "PyThreadState", "thread_id", "thread_state.thread_id"),
    Field(
        "thread_native_id",
        {11: thread("native_thread_id"), 13: debug("thread_state.native_thread_id")},
    ),
    Field(
        "thread_frame",
        {10: thread("frame"), 11: thread("cframe"), 13: debug("thread_state.current_frame")},
    ),
    simple("thread_interpreter", "PyThreadState", "interp", "thread_state.interp"),
    Field("thread_base_frame", {15: debug("thread_state.base_frame")}),
    Field("thread_cframe", {10: thread("cframe"), 13: None}),
    Field("cframe_frame", {11: at("_PyCFrame", "current_frame"), 13: None}),
    Field(
        "frame_previous",
        {
            10: at("PyFrameObject", "f_back"),
            11: frame("previous"),
            13: debug("interpreter_frame.previous"),
        },
    ),
    Field(
        "frame_code",
        {
            10: at("PyFrameObject", "f_code"),
            11: frame("f_code"),
            13: debug("interpreter_frame.executable"),
        },
    ),
    Field(
        "frame_instruction",
        {
            10: at("PyFrameObject", "f_lasti"),
            11: frame("prev_instr"),
            13: debug("interpreter_frame.instr_ptr"),
        },
    ),
    Field("frame_owner", {11: frame("owner"), 13: debug("interpreter_frame.owner")}),
    Field("frame_is_entry", {11: frame("is_entry"), 12: None}),
    Field("frame_tlbc", {14: f"IF_FREE_THREADED({debug('interpreter_frame.tlbc_index')})"}),
    Field(
        "code_name",
        {10: code("co_name"), 11: code("co_qualname"), 13: debug("code_object.qualname")},
    ),
    simple("code_file", "PyCodeObject", "co_filename", "code_object.filename"),
    simple("code_lines", "PyCodeObject", "co_linetable", "code_object.linetable"),
    simple("code_first_line", "PyCodeObject", "co_firstlineno", "code_object.firstlineno"),
    Field(
        "code_bytecode",
        {
            10: code("co_code"),
            11: code("co_code_adaptive"),
            13: debug("code_object.co_code_adaptive"),
        },
    ),
    Field("code_tlbc", {14: f"IF_FREE_THREADED({debug('code_object.co_tlbc')})"}),
    simple("object_type", "PyObject", "ob_type", "pyobject.ob_type"),
    simple("object_size", "PyVarObject", "ob_size", "bytes_object.ob_size"),
    simple("bytes_data", "PyBytesObject", "ob_sval", "bytes_object.ob_sval"),
    simple("str_state", "PyASCIIObject", "state", "unicode_object.state"),
    Field(
        "str_ascii_data",
        {10: "sizeof(PyASCIIObject)", 13: debug("unicode_object.asciiobject_size")},
    ),
]

CONSTANTS = {
    "str_kind_bit": "BIT(kind)",
    "str_compact_bit": "BIT(compact)",
    "str_ascii_bit": "BIT(ascii)",
    "str_wide_header": "sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject)",
}

PROLOGUE = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <stddef.h>
#ifdef Py_GIL_DISABLED
#define IF_FREE_THREADED(offset) offset
#else
#define IF_FREE_THREADED(offset) -1
#endif
#define BIT(field) ({ PyASCIIObject text; unsigned state; memset(&text, 0, sizeof(text)); \\
    text.state.field = 1; memcpy(&state, &text.state, sizeof(state)); __builtin_ctz(state); })
"""


def minor_of(headers: Path) -> int:
    found = re.search(r"define\s+PY_MINOR_VERSION\s+(\d+)", (headers / "patchlevel.h").read_text())
    if not found:
        sys.exit(f"{headers}/patchlevel.h has no version")
    return int(found[1])


def expression_of(field: Field, minor: int) -> str:
    versions = [version for version in field.since if version <= minor]
    return (field.since[max(versions)] if versions else None) or "-1"


def evaluate(headers: Path, is_free_threaded: bool, expressions: list[str]) -> list[int]:
    """Returns the values of C expressions, as the headers define them."""
    prints = "".join(f'printf("%d\\n", (int)({text}));\n' for text in expressions)
    flags = ["-DPy_GIL_DISABLED=1"] if is_free_threaded else []
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/offsets"
        subprocess.run(
            [os.environ.get("CC", "cc"), *flags, f"-I{headers}", f"-I{headers}/internal/mimalloc"]
            + ["-xc", "-", "-o", program],
            input=f"{PROLOGUE}int main(void) {{\n{prints}}}\n",
            text=True,
            check=True,
        )
        return [int(word) for word in subprocess.check_output([program]).split()]


def row(headers: Path, is_free_threaded: bool) -> str:
    """Returns the initialiser of a struct opd_cpython_layout."""
    minor = minor_of(headers)
    expressions = [expression_of(field, minor) for field in FIELDS] + list(CONSTANTS.values())
    names = [f"at.{field.name}" for field in FIELDS] + list(CONSTANTS)
    members = [f".minor = {minor},", f".is_free_threaded = {str(is_free_threaded).lower()},"]
    for name, value in zip(names, evaluate(headers, is_free_threaded, expressions)):
        members.append(f".{name} = {'ABSENT' if value < 0 else value},")
    lines = [""]
    for member in members:
        if len(lines[-1]) + len(member) > 96:
            lines.append("")
        lines[-1] += f" {member}"
    return "{" + "\n ".join(lines) + " },\n"


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    print("/* Made by derive_layouts.py from CPython's headers. Do not edit. */")
    for headers in sorted(map(Path, sys.argv[1:]), key=minor_of):
        print(row(headers, False), end="")
        if minor_of(headers) >= FIRST_WITH_DEBUG_OFFSETS:
            print(row(headers, True), end="")


if __name__ == "__main__":
    main()
