"""Python programs whose profiles are known: situations.py NAME [SECONDS]."""

import os
import sys
import time

SECONDS = float(sys.argv[2]) if sys.argv[2:] else 0.15


def lasting(seconds=SECONDS):
    end = time.thread_time() + seconds
    return iter(lambda: time.thread_time() < end, False)


def spin(seconds=SECONDS):
    for _ in lasting(seconds):
        for i in range(2000):
            i * i


def sixty(count, x=1):
    for _ in range(count):
        x = (x * x + 12345) % 1000003 * 7 % 999983 * 11 % 999979  # sixty's hot line


def thirty(count, x=1):
    for _ in range(count):
        x = (x * x + 12345) % 1000003 * 7 % 999983 * 11 % 999979  # thirty's hot line


def ten(count, x=1):
    for _ in range(count):
        x = (x * x + 12345) % 1000003 * 7 % 999983 * 11 % 999979  # ten's hot line


def split():
    for _ in lasting():
        sixty(6000)
        thirty(3000)
        ten(1000)


def shared(x):
    return x * x % 1000003


class Brief:
    """Each call lasts a microsecond, and has its frames where the last one had."""

    def sixty(self):
        return shared(shared(shared(shared(12345))))

    def thirty(self):
        return shared(shared(shared(shared(12345))))

    def ten(self):
        return shared(shared(shared(shared(12345))))


def brief():
    calls = Brief()
    for _ in lasting():
        for _ in range(100):
            calls.sixty(), calls.thirty(), calls.sixty(), calls.sixty(), calls.thirty()
            calls.sixty(), calls.ten(), calls.sixty(), calls.thirty(), calls.sixty()


def worker(count):
    for i in range(count):
        i * i


def sleeper(seconds):
    time.sleep(seconds)


def naps(work=0.0005, sleep=0.001):
    """Prints the sleeper's percentage of the CPU time."""
    count, slept, begin = 100, 0, time.thread_time()
    for _ in lasting():
        start = time.thread_time()
        worker(count)
        middle = time.thread_time()
        sleeper(sleep)
        slept += time.thread_time() - middle
        count += (count // 16 + 1) * (1 if middle - start < work else -1)
    print(100 * slept / (time.thread_time() - begin))


def short_naps():
    naps(0.00005, 0.0001)


def callbacks():
    import ctypes

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        spin()
        return 0

    def key(item):
        ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)

    sorted([1], key=key)


def threads():
    import threading

    def first():
        spin()

    def second():
        spin()

    started = [threading.Thread(target=target) for target in (first, second)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def generators():
    def inner():
        for _ in range(10):
            yield spin(SECONDS / 10)

    def outer():
        yield from inner()

    for _ in outer():
        pass


def coroutines():
    import asyncio

    async def step():
        spin(SECONDS / 10)
        await asyncio.sleep(0)

    async def left():
        for _ in range(10):
            await step()

    async def right():
        for _ in range(10):
            await step()

    async def both():
        await asyncio.gather(left(), right())

    asyncio.run(both())


def forks():
    def child():
        spin()
        os._exit(0)

    if not os.fork():
        child()
    os.wait()


class Größe:
    def __init__(self, slow):
        if slow:
            self.測定()

    def 測定(self):
        spin()


def objects():
    """The interpreter specialises a constructor that is called often, and adds a frame."""
    for i in range(100):
        Größe(i == 99)


def recursion(depth=200):
    return recursion(depth - 1) if depth else spin()


def passing():
    """Each piece of code is freed as soon as it has run, and has its loop far down."""
    for number in range(3):
        source = "spin(SECONDS / 3)" + "\n" * 1000 * (number + 1) + "for i in range(10**6): pass"
        exec(compile(source, f"<piece {number}>", "exec"))


def neighbours():
    import ctypes

    native = ctypes.CDLL("./libneighbours.so")

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def bystander(unused):
        native.spin_below()

    # Until the recorder has recognised the interpreter, no thread is known to be native.
    spin(0.5)
    native.call_above(bystander)


def far_down():
    import ctypes

    ctypes.CDLL("./libneighbours.so").spin_far_down()


def arrays():
    import numpy

    def sines(values):
        for _ in lasting():
            numpy.sin(values)

    sines(numpy.arange(100000.0))


def library():
    """Real code, with many short functions, generators and calls through C."""
    import ast
    import difflib
    import io
    import pprint
    import tokenize

    with open(pprint.__file__) as file:
        source = file.read()
    for _ in lasting():
        again = ast.unparse(ast.parse(source))
        pprint.pformat(list(tokenize.generate_tokens(io.StringIO(again).readline))[:500])
        list(difflib.unified_diff(source.splitlines(), again.splitlines()))


def everything():
    for situation in callbacks, threads, generators, coroutines, forks, objects, recursion, passing:
        situation()


globals()[sys.argv[1]]()
