"""The memory of a small made-up JVM, in the form that tests/fuzz/hotspot.c takes."""

import collections
import pathlib
import re
import struct

from perf_data import words

LAYOUT = pathlib.Path(__file__).resolve().parents[2] / "daemon/language/hotspot/layout.c"
BASE, STACK, SEGMENT_BITS = 0x1000, 0x200000, 9
VARIABLES = r"AbstractInterpreter|Abstract_VM_Version|CodeCache|JVMFlag::(flags|numFlags)"
VARIABLES += "|Universe|PerfMemory|JvmtiExport"
# A function with a frame of 32 bytes, and the offset to which its call returns.
FUNCTIONS = {
    "x86-64": (bytes.fromhex("55 4883ec10 e8f0ffffff 4883c410 5d c3"), 10),
    "aarch64": (bytes.fromhex("ff8300d1 fd7b01a9 ffffff97 fd7b41a9 ff830091 c0035fd6"), 12),
}


class Jvm:
    """Each field that layout.c names is a word of its structure."""

    def __init__(self):
        self.memory, self.offsets = bytearray(13 * 8), {}
        self.sizes = collections.Counter()
        for name in dict.fromkeys(re.findall(r'"([\w<>]+::[^"]+)"', LAYOUT.read_text())):
            if not re.match(VARIABLES, name) and "_body" not in name:
                owner = re.sub("nmethod|CompiledMethod", "CodeBlob", name.split("::")[0])
                self.offsets[name] = self.sizes[owner]
                self.sizes[owner] += 8
        self.offsets.update({"Symbol::_body[0]": 8, "CodeHeap::_segmap": 32})
        self.offsets["CodeHeap::_log2_segment_size"] = 64
        self.sizes.update(CodeHeap=48)

    def put(self, data):
        self.memory += bytes(-len(self.memory) % 8)
        self.memory += data
        return BASE + len(self.memory) - len(data)

    def text(self, text):
        return self.put(text.encode() + b"\0")

    def pack(self, owner, **fields):
        data = bytearray(self.sizes[owner])
        owners = "CodeBlob|nmethod|CompiledMethod" if owner == "CodeBlob" else owner
        for field, value in fields.items():
            for name, offset in self.offsets.items():
                if re.fullmatch(rf"({owners})::(Header::)?_?{field}(\._flags)?", name):
                    struct.pack_into("<Q", data, offset, value)
        return bytes(data)

    def symbol(self, text):
        return self.put(words(len(text)) + text.encode())

    def method(self):
        holder = self.put(self.pack("Klass", name=self.symbol("a/B$$Lambda$1+0x1")))
        header = self.pack("ConstantPool", pool_holder=holder, length=3, source_file_name_index=2)
        pool = self.put(header + words(0, self.symbol("run"), self.symbol("B.java")))
        fields = dict(constants=pool, constMethod_size=16, flags=1, code_size=8, name_index=1)
        constant = self.put(self.pack("ConstMethod", **fields) + bytes(8) + b"\1\xff\5\xc8\1\0")
        return self.put(self.pack("Method", constMethod=constant))

    def describe(self, variables):
        rows = [(name, 0, offset) for name, offset in self.offsets.items()]
        rows += [(name, 1, self.put(words(value))) for name, value in variables.items()]
        fields = b"".join(
            words(*map(self.text, name.rsplit("::", 1)), *rest) for name, *rest in rows
        )
        types = b"".join(words(self.text(name), size) for name, size in self.sizes.items())
        tables = self.put(fields + bytes(8)), self.put(types + bytes(8))
        self.memory[: 13 * 8] = words(tables[0], 32, 0, 8, 8, 16, 24, 24, tables[1], 16, 0, 12, 8)


def piece(data):
    return struct.pack("<H", len(data)) + data


def seed(version, architecture, offset):
    """A sample at @offset of a compiled method that itself, the interpreter and a stub called."""
    jvm, (code, returns) = Jvm(), FUNCTIONS[architecture]
    method, size = jvm.method(), 1 << SEGMENT_BITS
    names = [jvm.text(name) for name in ("nmethod", "Interpreter", "StubRoutines")]
    scopes = bytes(byte + (version >= 20) for byte in (0, 0, 1, 1, 1, 1, 3))
    records = jvm.pack("PcDesc", pc_offset=returns, scope_decode_offset=4)
    heap = jvm.put(b"")
    for number, name in enumerate(names):
        start = heap + number * size + 8
        fields = dict(name=name, size=size - 8, frame_size=4 * (not number), method=method)
        fields.update(code_begin=start + 320, code_offset=320, data_offset=400, stub_offset=400)
        fields.update(scopes_pcs_offset=416, dependencies_offset=432, scopes_data_offset=432)
        fields.update(scopes_data_begin=start + 432, immutable_data=start, mutable_data=start + 400)
        fields.update(metadata_offset=400 * (version < 23))
        blob = jvm.pack("CodeBlob", **fields).ljust(304, b"\0")
        blob += jvm.pack("InterpreterCodelet", size=96, description=name) + code.ljust(80, b"\0")
        jvm.put((words(1) + blob + words(method, 0) + records + scopes).ljust(size, b"\0"))
    entries = [heap + number * size + 328 for number in range(3)]
    spaces = words(heap, heap + 3 * size, 0, 0, jvm.put(bytes(3)), 0, 0, 0, SEGMENT_BITS)
    jvm.offsets.update({"CodeHeap::_memory": 0, "VirtualSpace::_low_boundary": 0})
    jvm.offsets["VirtualSpace::_high_boundary"] = 8
    heaps = jvm.put(words(jvm.put(words(jvm.put(spaces))), 1))
    jvm.offsets.update({"GrowableArray<int>::_data": 0, "GenericGrowableArray::_len": 8})
    queue = jvm.put(jvm.pack("StubQueue", stub_buffer=entries[1] - 16, queue_end=96))
    entry = jvm.pack("PerfDataEntry", entry_length=64, name_offset=24, data_offset=56)
    prologue = jvm.pack("PerfDataPrologue", accessible=1, used=88, entry_offset=24)
    counters = jvm.put(prologue + entry + b"java.cls.unloadedClasses".ljust(40, b"\0"))
    jvm.describe(
        {
            "AbstractInterpreter::_code": queue,
            "Abstract_VM_Version::_vm_major_version": version,
            "CodeCache::_heaps": heaps,
            "JVMFlag::flags": 0,
            "JVMFlag::numFlags": 0,
            "Universe::_collectedHeap": jvm.put(words(0)),
            "PerfMemory::_prologue": counters,
            "JvmtiExport::_can_hotswap_or_post_breakpoint": 0,
        }
    )
    compiled = [0, 0, 0, entries[0] + returns, 0, 0, STACK + 144, entries[1] + returns]
    interpreted = [0] * 7 + [method, 0, STACK + 160, 0, entries[2] + returns]
    stack = words(*compiled, *interpreted, 0, 0, 0, 2 * STACK)
    is_arm = architecture == "aarch64"
    registers = [0] * (31 if is_arm else 7) + [STACK, entries[0] + offset]
    change = struct.pack("<HB", heap + 8 + jvm.offsets["nmethod::_compile_id"] - BASE, 1)
    return bytes([is_arm]) + piece(words(*registers)) + piece(stack) + piece(change) + jvm.memory


def seeds():
    return [
        seed(version, architecture, offset)
        for version in (17, 23, 25)
        for architecture, (_, returns) in FUNCTIONS.items()
        for offset in (0, returns - 4 - (architecture == "x86-64"), returns)
    ]
