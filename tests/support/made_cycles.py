"""Makes up sessions of cycles at a frequency, each with the profile that a clock would give."""

from made_session import SampleFile
from planted import KERNEL, PID, USER, PlantedFile, new_session, save_session

MS = 1_000_000
RAMP = 1, 1, 11, 335
# The numbers of the counters.
WEIGHT, LOST, WALL, CPU, SYSTEM, EVENTS, ENABLED, RUNNING, THREADS, IDLE = (
    1, 2, 6, 7, 8, 9, 10, 11, 13, 54,
)  # fmt: skip


class CyclesFile(PlantedFile):
    """Cycles at 1000 samples a second, on a machine that does not tell its speed."""

    def __init__(self, work, program="split", ghz=3, header=(), **options):
        self.cycles_in_ms, self.sampled = round(ghz * MS), 0
        fields = {7: 1000, 25: 0, **dict(header)}
        super().__init__(work, [program], "cycles", period=0, header=fields, **options)

    def periods(self, periods, second=0, run=1, frame=0):
        """@periods maps stacks to the periods of their samples. Each sample is a row of its own."""
        application = str(self.programs[0].path)
        context = {2: PID, 4: PID, 5: "split", 6: 1, 8: run, 10: 1, 11: frame}
        for stack, each in periods.items():
            names = stack.split(";")
            places = tuple(self.place_of(*pair) for pair in zip(names, [*names[1:], None]))
            for period in set(each):
                row = each.count(period), each.count(period) * period
                self.add({places: row}, second, application, "/", context)
            self.count({WEIGHT: sum(each), 20: len(each)}, second, run)
        return self

    def spend(self, times, ramps=0, **place):
        """Samples @times, in ms by stack, after @ramps starts of the event in the kernel."""
        periods = {stack: [self.cycles_in_ms] * time for stack, time in times.items()}
        self.sampled += sum(times.values())
        return self.periods({**periods, **({"exec_[k]": RAMP * ramps} if ramps else {})}, **place)

    def measure(self, hidden_ms=0, counters=(), run=1, second=0):
        """Counts what was spent, and @hidden_ms in a kernel that the event leaves out."""
        time = (self.sampled + hidden_ms) * MS
        amounts = {WALL: time, CPU: time, SYSTEM: hidden_ms * MS, ENABLED: time, RUNNING: time}
        amounts[EVENTS], self.sampled = self.sampled * self.cycles_in_ms, 0
        return self.count({**amounts, **dict(counters)}, second, run)


class TimedFile(SampleFile):
    """Cycles of the whole system with their measured times, and made-up functions."""

    def __init__(self, work, **options):
        measures = [("samples", "count"), ("weight", "events"), ("timed-weight", "events")]
        header = {7: 1000, 8: 0, 10: USER | KERNEL, 14: 4}
        super().__init__(
            work,
            event="cycles",
            period=0,
            measures=[*measures, ("time", "nanoseconds")],
            header=header,
            **options,
        )

    def run(self, name, ms, ghz, is_timed=True, cpu=0):
        """@name runs for @ms. The function "idle" is the idle task, which has no CPU time."""
        cycles, is_idle = ms * ghz * MS, name == "idle"
        timed = (cycles, ms * MS) if is_timed and not is_idle else (0, 0)
        application, pid = ("/proc/kallsyms", 0) if is_idle else (f"/bin/{name}", 7)
        task = {2: pid, 4: pid, 6: cpu + 1}
        self.add({(name,): (ms, cycles, *timed)}, application=application, task=task)
        return self.count(
            {WEIGHT: cycles, EVENTS: cycles, **({IDLE: cycles} if is_idle else {CPU: ms * MS})}
        )


def plant_cycles(work, times, ghz=(3,), ramps=50, hidden_ms=None, save=None, **options):
    """Stands in for operf, with a run for each of the speeds @ghz. @hidden_ms is as for nobody."""
    new_session(work)
    scope = USER | KERNEL if hidden_ms is None else USER
    for run, speed in enumerate(ghz, 1):
        file = CyclesFile(work, ghz=speed, name=f"{run:08}", scope=scope, **options)
        file.spend(times, ramps, run=run).measure(hidden_ms or 0, run=run).end()
    if save:
        save_session(work, save)
