"""The first inputs of each fuzz target. The targets' comments give their layouts."""

import gzip
import pathlib
import struct
import subprocess
import tempfile

import made_jvm
import memprof_data
import perf_data
import pprof_data
from made_session import record, text, varints
from perf_data import words

TESTS = pathlib.Path(__file__).resolve().parent.parent
VIEWS = range(14)
KINDS = {
    0: "samples weight",
    1: "samples weight cpu blocked preempted",
    2: "samples weight count peak leaked leaks least-size greatest-size lifetimes lifetime"
    " least-lifetime greatest-lifetime",
    3: "samples weight depth",
    4: "samples space objects",
    5: "samples weight accesses cold least-size greatest-size lifetime least-lifetime"
    " greatest-lifetime",
}


def piece(data):
    return struct.pack("<H", len(data)) + data


def in_every_view(*inputs):
    return [bytes([view]) + data for data in inputs for view in VIEWS]


def sample_file(kind, first_image=()):
    measures = KINDS[kind].split()
    header = {
        1: "cpu-clock",
        6: 1000,
        10: 3,
        11: "made",
        12: 10**18,
        13: 10**8,
        17: 2,
        29: kind,
    }
    context = {1: "/app", 2: 7, 4: 7, 5: "app", 6: 1, 7: "/a", 8: 1, 9: "a\nb", 10: 1, 11: 1}
    jit = {1: 5, 2: "[jit]", 3: "ab", 8: 62, **dict(first_image)}
    mark = 10**18 + 1000
    blocks = {
        1: record(header)
        + varints(len(measures))
        + b"".join(record({1: name, 2: "count"}) for name in measures),
        2: varints(1)
        + record(jit)
        + varints(0)
        + record({2: "/app", 13: 1})
        + varints(1, 0, 99, 4096),
        3: varints(1, 32, 8) + text("named"),
        4: varints(2, 0x400000),
        11: varints(1, 2**63 + 16, 17),
        12: varints(1, 16) + text("made") + varints(4, 1, 2, 3, 4, 1, 0, 9) + text("a.js"),
        16: varints(2, 4, 7) + text("a.go") + varints(0, 2, 5, 9) + text("") + b"\1" + text("in"),
        5: varints(1, 3, 2, 3, 4, 2**63 + 16, 34, 5),
        6: varints(1, 4, 0, 0, 1, 1, 2, 0, 0, 0, 1),
        7: varints(1) + record(context) + record({**context, 4: 8, 11: 2}),
        8: varints(3, 0, 0, 2, 1, 1, 2, 2, 1, 4, *[1, 20, 300] * len(measures)),
        17: record({1: 7, 3: 10**18, 4: mark, 5: 1, 8: "/app", 9: "/app -a " + "b/c " * 20})
        + record({1: 7, 3: mark, 7: 3, 10: "app: idle"}),
        13: b"".join(
            varints(sort, step, 1, frame, 7, value) + text("n")
            for sort, step, frame, value in [(0, mark, 1, 10), (1, 5, 0, 3), (0, 10, 1, 60)]
        ),
        9: b"".join(varints(0, 1, counter, 321) for counter in range(42)),
        10: words(0, 2),
    }
    return b"".join(bytes([number]) + piece(payload) for number, payload in blocks.items())


def samples():
    files = [sample_file(kind) for kind in KINDS]
    # The first image as a script, and as the marker of scripts that were not read.
    files += [sample_file(0, {1: kind, 2: "/app.py", 7: "why"}) for kind in (9, 6)]
    return in_every_view(*files, files[0] + b"\xff" + files[0].replace(b"made", b"more"))


def recording(fields, machine):
    made = perf_data.Recording(fields, configs=(0, 1), host=("far", "5.0", machine))
    made.features[2] = perf_data.record(0, bytes(4) + b"i" * 20 + b"\x14\0\0\0/app\0\0\0\0", 2)
    made.features[11] = struct.pack("<II", 1, 8) + b"perf -a\0"
    made.features[12] = struct.pack("<IIII", 1, 0, 1, 8) + b"a:b:u\0\0\0" + words(1)
    made.features[29] = words(1, 10**18, 10**9)
    task = struct.pack("<IIII", perf_data.PID + 1, perf_data.PID, perf_data.PID + 1, perf_data.PID)
    made.execute("app")
    made.map("/app", 0x400000)
    made.map("//anon", 0x800000)
    made.map("[kernel.kallsyms]_stext", 2**63, offset=2**63, mode=perf_data.KERNEL)
    made.map("/lib/a.ko", 2**63 + 2**30, mode=perf_data.KERNEL)
    made.add(7, task + words(made.time))
    made.add(17, words(2**63 + 2**31) + struct.pack("<IHH", 64, 1, 0) + b"bpf_a\0\0\0")
    made.add(19, words(5) + b"/slice\0\0")
    made.sample(0x400010, callers=[0x400020, 0x800010])
    made.sample(2**63 + 16, event=1, mode=perf_data.KERNEL)
    made.add(2, words(1, 3))
    made.add(5, words(made.time, 1, 1))
    made.add(14, b"")
    made.add(4, task + words(made.time))
    return made


def with_stack_copy():
    fields = perf_data.USUAL | perf_data.REGS_USER | perf_data.STACK_USER
    made = recording(fields, "x86_64")
    made.records = made.records[:3]
    made.attrs = [attr[:80] + words(0xFF0FFF, 64) + attr[96:] for attr in made.attrs]
    registers = words(2, *[0x7000] * 8, 0x800010, *[0] * 11)
    stack = words(32, 0x7010, 0x800020, 0, 0x400010, 32)
    head = words(1, 0x800010, perf_data.PID * (2**32 + 1), made.time, 1000)
    made.records.append(perf_data.record(9, head + registers + stack, perf_data.USER))
    return made


def perf():
    usual = recording(perf_data.USUAL | perf_data.CALLCHAIN, "aarch64")
    full = recording(2**20 - 1 - perf_data.STACK_USER, "riscv64")
    packed = [
        usual.pipe_head() + b"".join(perf_data.compressed(b"".join(usual.records), 500, kind))
        for kind in (81, 83)
    ]
    probe = recording(perf_data.USUAL, "x86_64")
    probe.attrs = [struct.pack("<I", 2) + attr[4:] for attr in probe.attrs]
    probe.features = {1: perf_data.tracing_data({1: "probe:work"})}
    others = [probe.as_file(), full.as_file(), full.as_pipe(), with_stack_copy().as_pipe(), *packed]
    return in_every_view(usual.as_file()) + [b"\3" + data for data in others]


def folded():
    stacks = "\ufeff# note\r\nmain;parse;read_[k] 120\nmain;;a\\x3bb;[truncated] 3.0\nb; 1".encode()
    weights = b"a;b 2000000\na 3000000\n", b"a;b 7.5\na 1.250\nc 1e+06\n"
    others = [*weights, gzip.compress(stacks, mtime=0), b'{"nodes":[{"callFrame":1}]}']
    return in_every_view(stacks) + [b"\x80" + stacks] + [b"\1" + data for data in others]


def perf_script():
    stacks = (
        b"# hostname : far\n# cmdline : perf record\n"
        b"app 1  4242/4243  [001] U   100.001000:    1000000 cpu-clock:u: \n"
        b"\tffffffff81000010 read+0x1 ([kernel.kallsyms])\n  [kernel.kallsyms][10]\n"
        b"\t            1140 step+0x10\n  a.h:7 (inlined)\n"
        b"\t            1140 f(int)+0x10 (/opt/app (1))\n  a.c:9 (discriminator 1)\n"
        b"\t            7f00 js (/tmp/perf-1.map)\n insn: 90\n"
        b"app  4242/4242  [000]   100.201000: PERF_RECORD_LOST lost 3\n"
        b"app  4242/4242  [000]   100.301000: sched:sched_switch: a ==> b\n\n"
    )
    others = [
        b"      dd  12 1.5:  1 cycles:      1140 a (/b) =>             1150 c (/b)\n|1 x\n",
        b"\n\t            1140 work\n\t            1050 [unknown]\n\n\n\t  10 a\n",
        b"java 19983 cycles:\n7f72 a;b (/c)\n",
    ]
    return in_every_view(stacks) + [b"\1" + data for data in others]


def pprof():
    def made(*types, **options):
        profile = pprof_data.Profile(*types, period=1000, duration=10**9, **options)
        app = profile.mapping("/app", 4096, 0, "ab12")
        inlined = profile.location(("in", "a.go", 3, 2), ("out", "b.go", 9, 0), mapping=app)
        stack = [inlined, profile.location(mapping=app, address=5000), profile.location("main")]
        profile.sample(stack, *[2000] * len(types), labels={"thread": "t", "tid": 7, "a": "b"})
        return profile.sample([], *[1000] * len(types)).encode()

    cpu = made("samples/count", "cpu/nanoseconds", period_type="cpu/nanoseconds")
    heap = made("a/count", "b/bytes", "a/ms", period_type="s/bytes", usual="b", packed=False)
    return in_every_view(cpu, heap)


def memprof():
    segments = (0x1000, 0x2000, 0x1000, b"fuzz"), (0x7000, 0x8000, 0x6000, b"library")
    sites = [
        memprof_data.Site([0x1010, 0x1020, 0x7010], 2, 4096, 3, 2000, 2),
        memprof_data.Site([0x1010, 0x9000, 0x1F00], 9, 8, 700, 0),
    ]
    old, new = (memprof_data.dump(segments, sites, version) for version in (4, 5))
    return in_every_view(old) + [b"\1" + new, b"\1" + old + new]


def oprofile():
    def table(name, counts):
        nodes = [struct.pack("<QII", key, count, 0) for key, count in [(0, 0), *counts.items()]]
        head = struct.pack("<4sI24xdQ24xII24x", b"DAE\n", 0x13, 2000, 5, 128, len(nodes))
        return piece(name.encode()) + piece(head + b"".join(nodes))

    place, name = "{root}/app/{dep}/{root}/app/", "CYCLES.5000.0.7.7.all"
    return in_every_view(
        piece(b"sizeof_odb_node_t 16\noffsetof_node_key 0\nsizeof_struct_opd_header 72\n")
        + piece(b"Statistics --\nlost reported by perf_events kernel: 7\n")
        + table(place + name, {1: 60, 2: 30})
        + table(
            place + "{cg}/{root}/app/" + name, {3 << 32 | 1: 60, 1 << 32 | 2: 4, 2**32 + 1: 2}
        )
        + table("{root}/app/{dep}/{kern}/kallsyms/MISSES.10.1.all.all.0", {9: 1})
    )


SAMPLED = piece(words(0x1001, 20, 0x1008, 41, 0x2002, 60))


def jitdump():
    def entry(kind, time, body):
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    def dump(padding):
        lines = b"".join(words(0x1040 + at, at + 1) + text("/a.js") for at in (0, 4))
        lines += words(0x1048, 9) + b"\xff\0"
        return (
            struct.pack("<6IQQ", 0x4A695444, 1, 40, 62, padding, 1, 1, 0)
            + entry(2, 5, words(0x1000, 3) + lines)
            + entry(0, 10, words(0, 0, 0x1000, 16, 1) + text("JS:*f /a.js:1:2") + b"\x90" * 16)
            + entry(0, 30, words(0, 0, 0x1004, 8, 2) + text("g") + b"\xc3" * 8)
            + entry(1, 50, words(0, 0, 0x1004, 0x2000, 8, 2))
        )

    return in_every_view(SAMPLED + dump(0xDEADBEEF)) + [b"\x08" + SAMPLED + dump(0)]


def perf_map():
    return in_every_view(SAMPLED + b"\xef\xbb\xbf1000 10 first\r\n0x1004 8 a b\n2000 4 last")


def gopclntab():
    names, description = b"\0main.a\0", struct.pack("<II", 0, 1)
    return [
        struct.pack("<II", 0xFFFFFFF1, 8 << 24)
        + words(1, 0, 0, 72, 0, 0, 0, 80)
        + names
        + struct.pack("<III", 0, 12, 32)
        + description,
        struct.pack("<II", 0xFFFFFFFA, 8 << 24)
        + words(1, 0, 64, 0, 0, 0, 72)
        + names
        + words(0x1000, 24, 0x1020, 0x1000, 1),
    ]


GO_PROGRAM = """
.text; .globl _start; _start: .fill 48
.section .go.buildinfo, "a"; .byte 0
.section {section}, "aw"; .balign 8
table: .long 0xfffffff1; .byte 0, 0, {quantum}, 8
.quad 2, 0, _start, names - table, 0, 0, sizes - table, functions - table
names: .asciz "", "main.a", "main.b"
sizes: .byte 0, 2, 1, 32, 2, 31, 21, 0
functions: .long 0, a - functions, 24, b - functions, 48
a: .long 0, 1, 0, 0, 1
b: .long 24, 8, 0, 0, 1
"""


def go_program():
    command = "clang -static -nostdlib -fuse-ld=lld -Wl,-n,-s -xassembler - -o -".split()
    return [
        subprocess.check_output(
            command, input=GO_PROGRAM.format(section=section, quantum=quantum).encode()
        )
        for section, quantum in [(".gopclntab", 1), (".data.rel.ro", 4)]
    ]


PROGRAM = """
int outside(int), (*chosen(void))(int), indirect(int) __attribute__((ifunc("chosen")));
static inline __attribute__((always_inline)) int inner(int n) { return outside(n) + 1; }
static int local(int n) { char room[n]; return inner(room[0] = n) * inner(n + 1); }
int (*chosen(void))(int) { return local; }
int entry(int n) { while (n--) inner(indirect(n)); return n; }
#ifdef NAMES
#define TWIN(name) int name(int n) { return outside(n) * 3; }
TWIN(grid__relax) TWIN(camlGrid__relax_1) TWIN(__grid_MOD_relax) TWIN(daxpy_) TWIN(_Z1fi)
int gridB, camlGrid__frametable, __gnat_x;
__asm__(".text; .globl bare; bare: nop; bare.loop: nop; label: nop; entry.cold: ret");
#endif
"""


def built(*options, sections=()):
    """A small library, or those of its sections."""
    with tempfile.TemporaryDirectory() as folder:
        command = "clang -O1 -g -shared -fPIC -nostdlib -fuse-ld=lld -fdebug-compilation-dir=/b"
        command += " -Wl,--build-id,-z,max-page-size=4096,--image-base=0x1000 -o out -xc -"
        subprocess.run([*command.split(), *options], input=PROGRAM.encode(), cwd=folder, check=True)
        for name in sections:
            dump = ["llvm-objcopy", f"--dump-section={name}={name}", "out"]
            subprocess.run(dump, cwd=folder, check=True)
        return [pathlib.Path(folder, name).read_bytes() for name in sections or ["out"]]


def line_table():
    (old,) = built("-gdwarf-4", sections=[".debug_line"])
    seeds = [piece(b"") + old]
    for width in "-gdwarf32", "-gdwarf64":
        strings, lines = built("-gdwarf-5", width, sections=[".debug_line_str", ".debug_line"])
        seeds.append(piece(strings) + lines)
    return seeds


def package_of(version):
    names = "cu_index info.dwo abbrev.dwo str.dwo str_offsets.dwo rnglists.dwo".split()
    script = f"""clang -O2 -gdwarf-{version} -gsplit-dwarf -fPIC -c -o out.o -xc -
        clang -shared -nostdlib -fuse-ld=lld -o out out.o; llvm-dwp -o out.dwp out.dwo"""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["sh", "-ec", script], input=PROGRAM.encode(), cwd=folder, check=True)

        def section(file, name):
            dump = ["llvm-objcopy", f"--dump-section=.debug_{name}=-", file, "copy"]
            return subprocess.run(dump, cwd=folder, capture_output=True).stdout

        parts = [section("out.dwp", name) for name in names]
        parts += [section("out", "addr")[8 * (version > 4) :], section("out", "ranges")]
    slots = struct.unpack_from("<I", parts[0], 12)[0]
    return words(max(struct.unpack_from(f"<{slots}Q", parts[0], 16))) + b"".join(map(piece, parts))


def programs(*variants):
    return [
        built(f"--target={machine}-linux-gnu", *options.split())[0]
        for machine in ("x86_64", "aarch64")
        for options in variants
    ]


def without_sections(program):
    """The 64-bit @program with e_shoff, e_shnum and e_shstrndx set to 0."""
    return program[:40] + bytes(8) + program[48:60] + bytes(4) + program[64:]


def whole_files():
    bare = programs("-s -Wl,--hash-style=gnu", "-s -Wl,--hash-style=sysv")
    usual = programs("-gdwarf-4 -fno-asynchronous-unwind-tables", "-gdwarf-5", "-gz", "-s")
    return usual + [without_sections(program) for program in bare]


def container():
    header = struct.pack("<I22xHH", 0x04034B50, 4, 4062) + b"a.so" + bytes(4062)
    return [b"\1" + header + program for program in programs("-s")]


def walker():
    def seed(machine, pointer, stack_pointer, link):
        saves = bytes([pointer, 0, 0x70, link, 0, 0x78])
        by_offset = bytes([8, 0, 2, stack_pointer, 16, link]) + saves
        by_expression = bytes([8, 0, 18, 2, 0x70 + stack_pointer, 8, 0, 0x23, 8, 0, 0, 0, link])
        return (
            bytes([machine | 126])
            + piece(by_offset + by_expression + saves + bytes([0, 1, 4, 0]))
            + piece(words(2**33 - 1))
            + piece(words(0x100, 0x102))
            + words(0x7010, 0x101, 0x7020, 0x102, 0x7030, 0x103, 0x9000, 0x100)
        )

    return [seed(0, 6, 7, 16), seed(1, 29, 31, 30)]


def deriver():
    """Each function is called from the start of the code, and sampled at the offset 32."""
    x86 = [
        "53 4883ec10 48ffcf 75fb e8e1ffffff 4883c410 5b c3",  # a loop and a call
        "4889e0 4883e4e0 50 ffe1 488b2424 c3",  # an aligned stack and a computed jump
        "4c29dc 4c891c24 48032424 c9 ff2500000000",  # a computed size and a tail call
    ]
    aarch64 = [
        "fd7bbfa9 fd030091 e0ffffb4 fdffff97 fd7bc1a8 c0035fd6",
        "ef031eaa ff632ccb e02cdf4c 20001fd6 ff632c8b e0015fd6",
    ]
    start = {0: bytes(16) + b"\xe8\x0b\0\0\0" + b"\xc3" * 11, 1: bytes(16) + b"\4\0\0\x94" * 4}
    return [
        bytes([arch, 32]) + piece(words(0x1015 - arch) * 8) + start[arch] + bytes.fromhex(code)
        for arch, functions in enumerate([x86, aarch64])
        for code in functions
    ]


def runtime():
    def sent(kind, time, *values, extra=b""):
        return struct.pack("<IIQ", 48 + len(extra), kind, time) + words(*values) + extra

    def step(number, data):
        return bytes([number]) + piece(data)

    marks = b"".join(
        sent(1, 10 * at, mark, at, 0, 0, extra=b"name\0\0\0\0")
        for at, mark in enumerate([1, 3, 5, 6, 7, 4, 2, 1, 2], 1)
    )
    registers = words(*[0x7000] * 8, 0x1010)
    copy = struct.pack("<QQIIII", 0x1FF, 5, 0, 0, 0, 16) + registers + words(0x7010, 0x1020)
    listed = (
        struct.pack("<QQIIII", 0x1FF, 5, 1, 2, 8, 0) + registers + words(*[0x1010, 0x7000] * 2, 0)
    )
    heap = sent(2, 15, 1, 9000, 0, 0, extra=copy) + sent(2, 16, 2, 8, 77, 0, extra=listed)
    heap += sent(2, 17, 3, 8, 77, 0) + sent(2, 18, 4, 8, 78, 0)
    nodes = b"".join(
        struct.pack("<QQQII32x", function, 3, 50, parent, 1)
        for function, parent in [(0, 0), (0, 0), (0x1010, 0), (0x1020, 2)]
    )
    sample = step(3, struct.pack("<I", 25))
    return in_every_view(
        b"\0" + step(0, marks) + sample,
        b"\1" + step(0, marks) + sample,
        b"\2" + step(0, marks + heap + sent(3, 70, 1, 0, 0, 0)) + step(4, b"\x60"),
        b"\3"
        + step(2, nodes)
        + step(0, marks + sent(4, 20, 3, 1, 10, 2))
        + step(1, varints(0, 2, 2, 10, 3, 4)),
    )


def lines(*texts):
    return lambda: [each.encode() for each in texts]


def cpython():
    """Each word of the memory passes for a pointer, a length and the state of a string."""
    word = 0x64
    capture = words(1, 0, 1, word, word, word, 1) + words(word, 16, word, word)
    for minor in range(10, 16):
        version = 0x030000F0 | minor << 16
        for is_free_threaded in range(1 + (minor >= 13)):
            offsets = b"xdebugpy" + words(version, is_free_threaded, *[8, 16, 32] * 40)
            for choices in range(8):
                head = struct.pack("<IBB", version, choices, 0b101010 + choices % 2)
                for memory in words(word | 0x1900), struct.pack("<I", word) + bytes(8):
                    yield head + piece(offsets) + piece(capture) + memory * 16


SEEDS = {
    "samples": samples,
    "perf_data": perf,
    "oprofile": oprofile,
    "folded": folded,
    "perf_script": perf_script,
    "pprof": pprof,
    "memprof": memprof,
    "jitdump": jitdump,
    "perf_map": perf_map,
    "gopclntab": gopclntab,
    "go_program": go_program,
    "line_table": line_table,
    "package": lambda: [package_of(4), package_of(5)],
    "plt": lambda: programs("-g0", "-g0 -Wl,-z,now"),
    "elf": lambda: whole_files() + programs("-DNAMES -ffunction-sections -Wl,--icf=all"),
    "container": container,
    "walker": walker,
    "hotspot": made_jvm.seeds,
    "deriver": deriver,
    "runtime": runtime,
    "cpython": cpython,
    "profile_spec": lines(
        "image:a,./b\\,c\nlib-image-exclude:*.so\ncpu:0-3,all\nevent:CPU_CYCLES\nunit-mask:any",
        "session:a\narchive:b\ncgroup:/a\nrange:b\ncomm:a*\ntime:1.5s-2m\nname",
        "time:14:00-14:05:30",
        "time:2027-01-15T08:00..2027-01-16",
        "time:-5m",
    ),
    "event_spec": lines("\0cycles:100000:0:1:1", "\1page-faults:0:0", "\2cpu-clock", "\0r1a8:9000"),
    "quantities": lines("0x10", "1.5GiB", "250ms", "2.5%", "0-3,8"),
    "names": lines(
        "void std::vector<int, std::allocator<int> >::operator<<(a (*)[2]) const [clone .cold]",
        "(anonymous namespace)::a.(*T).b\x1b\\x\u202e;",
        "_D4grid4Cell5relaxMFiZv.part.0",
        "_ZN4java4lang6String7indexOfEJii",
        "__grid_MOD_relax._omp_fn.0@plt",
        "camlStdlib__List__$2b_81",
        "P$APP$_$TGRID_$_STEP$LONGINT_$$_NEST$crc1234$$BYTE",
        "grid__Oadd__2.17",
    ),
    "settings": lines(
        "\ufeff[daemon]\r\nEvent = cycles # a\nvmlinux='/a #b'\nimage=a\\\\,b,./c\npid=all\n",
        '[daemon]\nsession-dir="/a"\ncgroup=/b\\s\nretain=7d\n',
    ),
    "control": lines(
        "[opsight]\ncommand=save\nname=a%20b\n",
        "[opsight]\npid=1\nsamples=2\nevents=a\nsettings=b\nnote-0=c\nerror=d\n",
    ),
}
