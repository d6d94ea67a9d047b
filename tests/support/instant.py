"""A Python program, and the check that BPF has read its frames. Guests use them too."""

from bounds import expect_between

# It makes the file "ready" once it has started, and takes its seconds of CPU time as an argument.
PROGRAM = """import os, sys, threading, time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for i in range(5000):
            i * i

def in_thread(seconds): spin(seconds)
def in_child(seconds): spin(seconds)
def nap(): time.sleep(0.002)

open("ready", "w").close()
while not os.path.exists("go"):
    time.sleep(0.01)
seconds = float(sys.argv[1]) / 2
if not os.fork():
    in_child(seconds)
    os._exit(0)
thread = threading.Thread(target=in_thread, args=[seconds])
thread.start()
thread.join()
for _ in range(100):
    nap()
os.wait()
"""


def share_missed(work, *arguments):
    """The percentage of the samples with Python's frames that had them read later, or in doubt."""
    found = work.count("Samples with script frames", *arguments)
    labels = "read after the sample", "with an unknown function"
    return 100 * sum(work.count(label, *arguments) for label in labels) / found


def expect_instant_frames(work, *arguments):
    """Checks a recording of PROGRAM that has stacks."""
    expect_between(0, share_missed(work, *arguments), 3)
    lines = work.out("opexport", "--format=folded", *arguments).splitlines()
    stacks = {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}

    def count(part):
        return sum(count for stack, count in stacks.items() if part in stack)

    callers = count(";in_thread (app.py);spin"), count("<module> (app.py);in_child (app.py);spin")
    assert sum(callers) == count(";spin") > 0, stacks
    expect_between(35, 100 * callers[0] / sum(callers), 65)
