"""Event specifications in OProfile's and perf's spellings, and what ocount makes of its counts."""

import re

import pytest

from bounds import expect_near
from harness import needs_hidden_kernel, needs_namespaces, needs_root, needs_x86
from stand_in import BIG_MHZ, SMALL_CPU, changed, pretend

HARDWARE = ["cycles", "instructions", "branches", "branch-misses"]
HARDWARE += ["cache-references", "cache-misses"]


def encode(work, pmu, spec, status=0):
    return work.run("ophelp", "--encode", spec, env={"LIBPFM_FORCE_PMU": pmu}, status=status)


# The codes are those of the vendors' manuals.
@needs_x86
@pytest.mark.parametrize(
    "pmu, spec, kind, config",
    [
        ("skl", "l2_rqsts.miss:u", 4, 0x3F24),
        ("skl", "idq_uops_not_delivered.cycles_0_uops_deliv.core", 4, 0x400019C),
        ("skl", "cpu_clk_unhalted.ref_tsc", 0, 9),
        ("skl", "inst_retired:2000003:any", 0, 1),
        ("skl", "cpu_clk_unhalted:2000003:one_thread_active", 4, 0x23C),
        ("skl", "l1d_replacement:2000003", 4, 0x151),
        ("skl", "fp_assist_any:100003:0x1e:1:1", 4, 0x1001ECA),
        ("skl", "fp_arith_inst_retired:2000003:u128b_packed_double", 4, 0x4C7),
        ("skl", "mem_load_retired:100003:l1_miss_pebs", 4, 0x8D1),
        ("skl", "LLC_MISSES:10000:0x41", 0, 3),
        ("skl", "LLC_REFS:10000:0x4f", 0, 2),
        ("skl", "UNHALTED_REFERENCE_CYCLES:100000:0x01", 0, 6),
        ("skl", "skl::L2_RQSTS", 4, 0xFF24),
        ("icl", "MEM_INST_RETIRED", 4, 0x83D0),
        ("hsw", "BR_INST_RETIRED:400009", 0, 4),
        ("hsw", "l2_lines_in:100003:S", 4, 0x2F1),
        ("amd64_fam10h_istanbul", "DATA_CACHE_MISSES:500", 4, 0x41),
        ("amd64_fam10h_istanbul", "DATA_CACHE_LINES_EVICTED:500:0x1f", 4, 0x1F44),
    ],
)
def test_spellings_keep_their_meaning(work, pmu, spec, kind, config):
    result = encode(work, pmu, spec)
    found = dict(field.split("=") for field in result.stdout.split())
    assert (int(found["type"]), int(found["config"], 0), result.stderr) == (kind, config, "")


@needs_x86
@pytest.mark.parametrize(
    "pmu, spec, advice",
    [
        ("skl", "l2_rqsts:200003", "DEMAND_DATA_RD_MISS (0x21)"),
        ("skl", "uops_retired:2000003:0", "needs a unit mask"),
        ("skl", "l2_rqsts:200003:0x42", "r4224"),
        ("skl", "l2_rqsts:miss", "write L2_RQSTS.MISS"),
        ("skl", "cycle_activity:2000003:0x4", "STALLS_TOTAL"),
        ("skl", "idq:2000003:0x10", "write IDQ.MS_DSB_UOPS_CYCLES for"),
        ("skl", "l1d_replacement:2000003:0x2", "cannot take"),
        ("skl", "LLC_MISSES:10000:0x4f", "no unit mask"),
        ("hsw", "br_inst_retired:400009", "write BR_INST_RETIRED.CONDITIONAL for"),
        ("amd64_fam10h_istanbul", "CYCLES_FPU_EMPTY:500", "CYCLES_NO_FPU_OPS_RETIRED"),
        ("skl", "cpu/event=0x24,umask=0x21,cmask=1,inv,period=9000/u", "write r1802124:9000:u"),
        ("skl", "cycles/period=9000/", "write cycles:9000"),
        ("skl", "cycles:u:9000", "the modifiers must come last"),
        ("skl", "msr/tsc/", "no equivalent"),
        ("skl", "{cycles,instructions}:u", "write cycles:u,instructions:u"),
        ("skl", "cycles:uG", "the modifier G"),
        ("skl", "cycles:pppp", "the precision"),
        ("skl", "cycles::0:1:0:u", "contradict"),
        ("skl", "cyclez:u", "did you mean cycles?"),
    ],
)
def test_refusals_give_the_equivalent(work, pmu, spec, advice):
    assert advice in encode(work, pmu, spec, status=1).stderr


@needs_x86
def test_a_revised_code_is_announced(work):
    env = pretend(work, "intel", LIBPFM_FORCE_PMU="skl")
    for event, is_announced in ("l2_rqsts:rfo_hit", True), ("l2_rqsts.rfo_hit", False):
        done = work.run("ocount", "-e", event, "true", env=env)
        assert ("r4224 for OProfile's" in done.stderr) == is_announced


@needs_x86
def test_pebs_masks_ask_for_precision(work):
    env = pretend(work, "intel", LIBPFM_FORCE_PMU="skl")
    event = "mem_load_retired:100003:l1_miss_pebs:0:1"
    done = work.run("operf", "-V", "all", "-e", event, "true", env=env)
    assert "MEM_LOAD_RETIRED:100003:L1_MISS:0:1:pp" in done.stderr


@needs_x86
def test_reports_select_by_a_name_with_its_mask(work):
    work.provide("split", "split.c")
    events = "l2_rqsts.miss:100000:u,l2_rqsts.references:100000:u"
    work.run(
        "operf", "-e", events, "./split", 50, env=pretend(work, "intel", LIBPFM_FORCE_PMU="skl")
    )
    for tag in "event:l2_rqsts.miss:u", "event:L2_RQSTS_MISS":
        assert re.findall(r"unit mask of (\w+)", work.out("opreport", tag)) == ["0x3f"]


@needs_x86
def test_oprofiles_ophelp_options(work):
    skylake = "ophelp", "-c", "i386/skylake"
    assert work.out(*skylake, "-e", "LLC_MISSES:10000:0x41", "l2_rqsts:200003:miss") == "0 1\n"
    assert work.out(*skylake, "-i", "-e", "l2_rqsts:0x21:0:1") == "0\n"
    assert "needs a unit mask" in work.error(*skylake, "-e", "l2_rqsts:200003")
    assert work.out(*skylake, "-u", "l2_rqsts:200003:miss", "LLC_MISSES:10000") == "63\n65\n"
    assert work.out(*skylake, "-iE", "uops_issued:stall_cycles") == f"{1 << 23 | 1 << 24}\n"
    assert work.out("ophelp", "-c", "arm/armv8-ca53", "L1D_CACHE") == "4\n"
    assert work.out("ophelp", "--ignore-count", "--check-events", "faults:0:0:1") == "0\n"


def test_a_list_keeps_perfs_terms_together(work):
    assert "write r2124:u" in work.error("ocount", "-e", "cs,cpu/event=0x24,umask=0x21/u", "true")


@needs_namespaces
def test_a_tracepoint_may_begin_like_an_event(work):
    script = """test -d /sys/kernel/tracing/events || mount -t tracefs none /sys/kernel/tracing
        grep -q timer:hrtimer_start /sys/kernel/tracing/available_events || exit 77
        ocount -b -e timer:hrtimer_start:k sleep 0.001"""
    result = work.run("unshare", "-m", "sh", "-ec", script, status=None)
    if result.returncode in (32, 77):
        pytest.skip("needs tracefs")
    assert re.fullmatch(r"timer:hrtimer_start:k,[1-9]\d*,100.00\n", result.stdout)


@needs_root
def test_modifiers_choose_what_is_recorded_and_reported(work):
    zeros = "dd", "if=/dev/zero", "of=/dev/null", "bs=4M", "count=1"
    work.run("operf", "-e", "faults:1:u,faults:1:k", *zeros)
    user, kernel = (work.symbols(f"event:page-faults:{letter}") for letter in "uk")
    assert user and kernel and not {row.name for row in user} & {row.name for row in kernel}
    assert len(re.findall("^Counted ", work.out("opreport", "event:faults"), re.M)) == 2


@needs_root
def test_the_daemon_keeps_the_modifiers(work):
    env = pretend(work, "intel")
    try:
        work.run("opcontrol", "--session-dir=data", "--event=cycles:3000000:upp", env=env)
        assert "Event 0: cycles:3000000:upp\n" in work.out("opcontrol", "--status")
        work.run("opcontrol", "--start", env=env)
        assert "Event 0: cycles:3000000:0:0:1:pp\n" in work.out("opcontrol", "--status")
    finally:
        work.run("opcontrol", "--shutdown", status=None)


def test_arm_offers_only_what_it_counts(work):
    env = pretend(work, "arm")
    listed = set(re.findall(r"^(\S+): \(counter", work.out("ophelp", env=env), re.M))
    assert "L1D_CACHE" in listed and not {"L2D_CACHE", "STALL_BACKEND"} & listed
    for command in "ocount", "operf":
        assert "does not count" in work.error(command, "-e", "stall_backend", "true", env=env)
    work.run("ocount", "-e", "l1d_cache,r24", "true", env=env)


def counted(workspace, *arguments, **options):
    """Maps the events of ocount's table to their count and the figure after it."""
    rows = re.findall(
        r"^\t(\S+) +([\d,]+|uncounted) +[\d.]+(?: +# (.*))?$",
        workspace.out("ocount", *arguments, **options),
        re.M,
    )
    return {name: (count, figure) for name, count, figure in rows}


def figure(row, unit):
    return float(re.fullmatch(rf"(?:about )?([\d.]+){unit}", row[1])[1])


@needs_root
@pytest.mark.statistical
@pytest.mark.parametrize("counters", [8, 3])
def test_usual_events_and_their_ratios(work, counters):
    work.provide("split", "split.c")
    rows = counted(work, "./split", 200, env=pretend(work, changed("intel", counters=[counters])))
    assert (
        list(rows) == ["cpu-clock", "context-switches", "cpu-migrations", "page-faults"] + HARDWARE
    )
    assert 0 < figure(rows["cpu-clock"], " CPUs used") <= 1
    expect_near(figure(rows["cycles"], " GHz"), BIG_MHZ / 1000, rel=0.05)
    expect_near(figure(rows["instructions"], " instructions a cycle"), 2, rel=0.05)
    expect_near(figure(rows["branch-misses"], "% missed"), 2, rel=0.05)
    expect_near(figure(rows["cache-misses"], "% missed"), 10, rel=0.05)
    assert rows["instructions"][1].startswith("about") == (counters < len(HARDWARE))


@needs_root
@pytest.mark.statistical
def test_only_counts_of_the_same_code_are_divided(work):
    work.provide("split", "split.c")
    events = "task-clock,cycles:u,instructions,L1-dcache-loads:u,L1-dcache-load-misses:u"
    rows = counted(work, "-e", events, "./split", 100, env=pretend(work, "intel"))
    assert rows["cycles:u"][1] == rows["instructions"][1] == ""
    expect_near(figure(rows["L1-dcache-load-misses:u"], "% missed"), 5, rel=0.05)


@needs_root
def test_counts_that_lack_a_kind_of_core_are_not_divided(work):
    work.provide("split", "split.c")
    env = pretend(work, changed("hybrid", counters=[8, 0]))
    rows = counted(
        work, "-e", "cpu-clock,cycles", "taskset", "-c", SMALL_CPU, "./split", 20, env=env
    )
    assert rows["cycles"][1] == ""


@needs_hidden_kernel
def test_usual_events_of_a_user_who_may_not_see_the_kernel(user):
    env = pretend(user, "intel")
    rows = counted(user, "true", env=env)
    assert list(rows) == ["cpu-clock"] + [f"{name}:0:0:1" for name in ["page-faults"] + HARDWARE]
    assert rows["cycles:0:0:1"][1] == "" and "a cycle" in rows["instructions:0:0:1"][1]
    assert "context-switches, cpu-migrations" in user.run("ocount", "true", env=env).stderr


def test_brief_format_keeps_its_one_default_event(work):
    assert re.fullmatch(r"(cpu-clock|cycles)[:01]*,\d+,[\d.]+\n", work.out("ocount", "-b", "true"))
