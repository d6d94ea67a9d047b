"""Has commands meet another kernel or processor, through programs/stand_in.c.

    work.run("operf", "./split", env=pretend(work, "hybrid"))

Hardware events occur at steady rates. In a cycle there are 2 instructions, 0.4 branches, 0.008
branch misses, 0.02 cache references, 0.002 cache misses, 0.5 accesses and 0.025 misses of each
cache, and 0.1 of any raw event. With two kinds of core, SMALL_CPU and those after it are small.
"""

import collections
import os
import pathlib
import tempfile

import pytest

BIG_CPU, SMALL_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
BIG_MHZ, SMALL_MHZ = 3000, 2000
LAST_CPU = os.sysconf("SC_NPROCESSORS_CONF") - 1
CPUS = {"all": (0, LAST_CPU), "big": (0, SMALL_CPU - 1), "small": (SMALL_CPU, LAST_CPU)}
DRIVERS = "intel", "amd", "arm", "apple"
DEVICES = "/sys/bus/event_source/devices"

X86_FORMAT = {"event": "config:0-7", "umask": "config:8-15"}
X86_EVENTS = {
    "cpu-cycles": "event=0x3c",
    "instructions": "event=0xc0",
    "cache-references": "event=0x2e,umask=0x4f",
    "cache-misses": "event=0x2e,umask=0x41",
    "branch-instructions": "event=0xc4",
    "branch-misses": "event=0xc5",
}
ARM_EVENTS = {
    "l1d_cache_refill": "event=0x0003",
    "l1d_cache": "event=0x0004",
    "inst_retired": "event=0x0008",
    "br_mis_pred": "event=0x0010",
    "cpu_cycles": "event=0x0011",
}
APPLE_EVENTS = {"cycles": "event=0x0002", "instructions": "event=0x008c"}

Pmu = collections.namedtuple("Pmu", "name driver type cores counters max_precise events")

# The kernel offers an event to the PMUs in this order.
MACHINES = {
    "intel": [Pmu("cpu", "intel", 4, "all", 8, 3, X86_EVENTS)],
    "amd": [Pmu("cpu", "amd", 4, "all", 6, 0, X86_EVENTS)],
    "hybrid": [
        Pmu("cpu_core", "intel", 4, "big", 8, 3, X86_EVENTS),
        Pmu("cpu_atom", "intel", 10, "small", 6, 3, X86_EVENTS),
    ],
    "arm": [Pmu("armv8_pmuv3_0", "arm", 8, "all", 7, None, ARM_EVENTS)],
    "big.LITTLE": [
        Pmu("armv8_cortex_a55", "arm", 8, "small", 7, None, ARM_EVENTS),
        Pmu("armv8_cortex_a76", "arm", 9, "big", 7, None, {**ARM_EVENTS, "op_spec": "event=0x3b"}),
    ],
    "m1": [
        Pmu("apple_icestorm_pmu", "apple", 8, "small", 10, None, APPLE_EVENTS),
        Pmu("apple_firestorm_pmu", "apple", 9, "big", 10, None, APPLE_EVENTS),
    ],
}


def changed(machine, **fields):
    """The PMUs of @machine with other fields, each given as a list with a value for each PMU."""
    return [
        pmu._replace(**{name: values[i] for name, values in fields.items()})
        for i, pmu in enumerate(MACHINES[machine])
    ]


def files_of(pmus):
    """What the kernel shows of a machine with @pmus, and what stand_in_pmu.c needs to know."""
    files = {"/pmus": "", "/proc/cpuinfo": "model name\t: Stand-in\nflags\t\t: fpu\n"}
    for pmu in pmus:
        first, last = CPUS[pmu.cores]
        speed = SMALL_MHZ if pmu.cores == "small" else BIG_MHZ
        driver = DRIVERS.index(pmu.driver)
        fields = driver, pmu.type, speed, pmu.counters, pmu.max_precise or 0, first, last
        files["/pmus"] += " ".join(map(str, fields)) + "\n"
        formats = X86_FORMAT if pmu.driver in ("intel", "amd") else {"event": "config:0-15"}
        own = {
            "type": pmu.type,
            "cpus": None if pmu.name == "cpu" else f"{first}-{last}",
            "caps/max_precise": pmu.max_precise,
            **{f"format/{name}": bits for name, bits in formats.items()},
            **{f"events/{name}": terms for name, terms in pmu.events.items()},
        }
        files.update({f"{DEVICES}/{pmu.name}/{name}": text for name, text in own.items()})
        files[f"/sys/devices/system/cpu/cpu{first}/cpu_capacity"] = 1024 * speed // BIG_MHZ
        if pmu.driver == "amd":
            files[f"{DEVICES}/ibs_op/type"] = 11
    return files


def pretend(work, machine=(), files=None, **variables):
    """Returns the environment in which a command meets @machine: a key of MACHINES, or PMUs.

    @files replace those of /proc and /sys, and None removes one of the machine's own. They are
    below the folder STAND_IN of the result, where a test may change them. @variables are those
    that stand_in.c and stand_in_pmu.c describe.
    """
    pmus = MACHINES[machine] if isinstance(machine, str) else machine
    if len(pmus) > 1 and BIG_CPU == SMALL_CPU:
        pytest.skip("needs two CPUs")
    # By its soname, a preloaded copy takes the place of one that a command is linked with.
    flags = "-shared", "-fPIC", "-Wl,-soname,stand_in.so"
    work.provide("stand_in.so", "stand_in.c", "stand_in_pmu.c", *flags)
    root = pathlib.Path(tempfile.mkdtemp(dir=work.path))
    root.chmod(0o755)
    for name, text in {**(files_of(pmus) if pmus else {}), **(files or {})}.items():
        if text is not None:
            work.write(f"{root.name}{name}", f"{text}".rstrip("\n") + "\n")
    return {
        "LD_PRELOAD": str(work / "stand_in.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "STAND_IN": str(root),
        **variables,
    }
