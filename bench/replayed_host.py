"""The programs of the host that week.py replays, and the pool of their samples."""

import ctypes
import mmap
import os
import pathlib
import platform
import random
import signal
import struct
import subprocess
import time
from typing import Callable, Iterator

from common import run

LAYERS, FUNCTIONS_A_LAYER = 16, 250
PROGRAM_BYTES = 30 << 20
MAP_BYTES = 52_000_000
BUILD_ID = bytes(range(20))

PYTHON_WORK = """
import ast, json, re
text = open(re._parser.__file__).read()
while True:
    json.loads(json.dumps(re.findall(r"\\w+", ast.dump(ast.parse(text)))))
"""

NODE_WORK = """
const handlers = Array.from({ length: 300 }, (_, i) => new Function(`
  return function release0_handler_${i}(n) {
    let sum = 0;
    for (let k = 0; k < n; k++) sum += JSON.stringify({ k, id: ${i} }).length;
    return sum;
  }`)());
for (;;) for (const handler of handlers) handler(200);
"""

RUST_WORK = """
use std::collections::{BTreeMap, HashMap};
fn main() {
    let words: HashMap<String, usize> = std::env::args().zip(0..).collect();
    let sorted: BTreeMap<usize, String> = words.into_iter().map(|(a, b)| (b, a)).collect();
    println!("{:?}", sorted);
}
"""


def build_server() -> bytes:
    """A program whose four threads go down random paths, a few of them far more often."""
    choose = random.Random(1)
    lines = [
        "#include <pthread.h>",
        "static __thread unsigned long state;",
        "#define NEXT ((state = state * 6364136223846793005 + 1) >> 58)",
    ]

    def name(layer: int, number: int) -> str:
        return f"release0_shop_orders_detail_handler_of_layer_{layer}_for_route_{number}"

    for layer in range(LAYERS):
        for number in range(FUNCTIONS_A_LAYER):
            a, b = (name(layer - 1, choose.randrange(FUNCTIONS_A_LAYER)) for _ in range(2))
            calls = f"if (NEXT < 48) {a}(); else {b}();" if layer else ""
            lines.append(f"void {name(layer, number)}(void) {{ while (NEXT); {calls} }}")
    routes = ", ".join(name(LAYERS - 1, number) for number in range(64))
    lines += [
        f"static void (*const routes[])(void) = {{ {routes} }};",
        "static void *serve(void *unused) { for (;;) routes[NEXT](); }",
        "int main(void) { pthread_t thread;",
        "for (int i = 0; i < 3; i++) pthread_create(&thread, 0, serve, 0); serve(0); }",
    ]
    pathlib.Path("server.c").write_text("\n".join(lines))
    build_id = f"-Wl,--build-id=0x{BUILD_ID.hex()}"
    run("gcc", "-g", "-fomit-frame-pointer", "-pthread", build_id, "server.c", "-o", "server")
    return pathlib.Path("server").read_bytes()


def open_event(attr: bytes, pid: int, cpu: int) -> int:
    number = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    words = [ctypes.c_long(word) for word in (pid, cpu, -1, 8)]
    fd = int(ctypes.CDLL(None, use_errno=True).syscall(number, attr, *words))
    if fd < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open")
    return fd


class Sampler:
    """Samples a process and its threads as the daemon would with @attr, but far more often."""

    RING = 16 << 20
    DISABLED, INHERIT, FREQUENCY, PERIOD_FIELD = 1, 2, 1 << 10, 1 << 8

    def __init__(self, attr: bytes, pid: int, period: int) -> None:
        own = bytearray(attr)
        rate, fields, _, flags = struct.unpack_from("4Q", own, 16)
        self.period = 10**9 // rate if flags & self.FREQUENCY else rate
        self.has_period = bool(fields & self.PERIOD_FIELD)
        self.register_bytes = 8 * bin(struct.unpack_from("Q", own, 80)[0]).count("1")
        struct.pack_into("Q", own, 16, period)
        struct.pack_into("Q", own, 40, flags & ~(self.DISABLED | self.FREQUENCY) | self.INHERIT)
        self.pid = pid
        self.rings = []
        for cpu in os.sched_getaffinity(0):
            fd = open_event(bytes(own), pid, cpu)
            self.rings.append(mmap.mmap(fd, mmap.PAGESIZE + self.RING))
            os.close(fd)

    def read(self, ring: mmap.mmap, position: int, size: int) -> bytes:
        at = mmap.PAGESIZE + position % self.RING
        part = ring[at : at + size]
        return part + ring[mmap.PAGESIZE : mmap.PAGESIZE + size - len(part)]

    def trim(self, record: bytes) -> bytes:
        """Leaves out the unused part of the stack's copy, and sets the daemon's period."""
        chain = 32 + 8 * self.has_period
        at = chain + 8 + 8 * struct.unpack_from("Q", record, chain)[0]
        at += 8 + self.register_bytes * bool(struct.unpack_from("Q", record, at)[0])
        (room,) = struct.unpack_from("Q", record, at)
        used = struct.unpack_from("Q", record, at + 8 + room)[0] if room else 0
        kept = min(room, used // 8 * 8 + 8)
        short = bytearray(record[: at + 8 + kept] + record[at + 8 + room :])
        struct.pack_into("Q", short, at, kept)
        struct.pack_into("H", short, 6, len(short))
        if self.has_period:
            struct.pack_into("Q", short, 32, self.period)
        return bytes(short)

    def take(self) -> Iterator[bytes]:
        for ring in self.rings:
            head, tail = struct.unpack_from("QQ", ring, 1024)
            while tail < head:
                kind, _, size, _, pid = struct.unpack("IHHQI", self.read(ring, tail, 20))
                if kind == 9 and pid == self.pid:
                    yield self.trim(self.read(ring, tail, size))
                tail += size
            struct.pack_into("Q", ring, 1032, tail)


class Host:
    """Starts programs and samples them. They then stand still, so that the samples stay true."""

    def __init__(self, attr: bytes, server: bytes) -> None:
        self.attr, self.server = attr, server
        self.running: list[subprocess.Popen[bytes]] = []

    def start(
        self, service: str, command: list[str], period: int, is_enough: Callable[[int], bool]
    ) -> list[bytes]:
        process = subprocess.Popen(
            ["sh", "-c", 'read go; exec "$@"', "sh", *command],
            stdin=subprocess.PIPE,
            env={**os.environ, "OTEL_SERVICE_NAME": service},
            start_new_session=True,
        )
        self.running.append(process)
        sampler = Sampler(self.attr, process.pid, period)
        assert process.stdin
        process.stdin.close()
        samples: list[bytes] = []
        while not is_enough(len(samples)):
            if process.poll() is not None:
                raise SystemExit(f"{command[0]} ended early")
            time.sleep(0.005)
            samples += sampler.take()
        process.send_signal(signal.SIGSTOP)
        # The first ones are those of the shell and the loader.
        return samples[len(samples) // 8 :]

    def deploy(self, release: int) -> list[bytes]:
        """Replaces all services by new builds, whose functions are named after @release."""
        self.stop()
        word, samples = f"release{release % 10}", []
        for number, (service, replicas) in enumerate({"web": 2, "billing": 1, "search": 1}.items()):
            program = self.server.replace(b"release0", word.encode())
            pathlib.Path(service).unlink(missing_ok=True)
            with open(service, "wb") as file:
                file.write(program.replace(BUILD_ID, bytes([release, number] * 10)))
                file.truncate(PROGRAM_BYTES)
            os.chmod(service, 0o755)
            for _ in range(replicas):
                samples += self.start(service, [f"./{service}"], 100_000, lambda n: n > 2000)
        python = ["/usr/bin/python3", "-c", PYTHON_WORK]
        samples += self.start("reports", python, 100_000, lambda n: n > 2000)
        node = ["node", "--perf-basic-prof", "-e", NODE_WORK.replace("release0", word)]
        samples += self.start("gateway", node, 200_000, lambda n: n > 2500)
        with open(f"/tmp/perf-{self.running[-1].pid}.map", "a") as names:
            for line in range(MAP_BYTES // 80):
                names.write(f"{(1 << 40) + 512 * line:x} 1c0 JS:*{'x' * 52}{line:07}\n")
        return samples

    def build(self) -> list[bytes]:
        """Has rustc compile a program, up to where it waits for a linker that never ends."""
        linking = pathlib.Path("linking")
        linking.unlink(missing_ok=True)
        pathlib.Path("work.rs").write_text(RUST_WORK)
        pathlib.Path("linker").write_text("#!/bin/sh\ntouch linking\nexec sleep infinity\n")
        os.chmod("linker", 0o755)
        rustc = run("rustc", "--print", "sysroot").strip() + "/bin/rustc"
        command = [rustc, "-O", "-Ccodegen-units=1", "-Clinker=./linker", "work.rs"]
        return self.start("build", command, 200_000, lambda _: linking.exists())

    def stop(self, count: int = 0) -> None:
        """Ends the last @count programs, or all."""
        for process in self.running[-count:]:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
        del self.running[-count:]
