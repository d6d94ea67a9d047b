"""Planted costs for the reports on scripts. The first argument names the work, and the second its seconds."""

import hashlib
import sys
import time


def spin(rounds):
    total = 0
    for i in range(rounds):
        total += i * i % 7
    return total


def sixty():
    total = 0
    for i in range(12000):
        total += i * i % 7 + i * i % 5 + i * i % 3  # the hot line
    return total


def thirty():
    total = 0
    for i in range(6000):
        total += i * i % 7 + i * i % 5 + i * i % 3
    return total


def ten():
    total = 0
    for i in range(2000):
        total += i * i % 7 + i * i % 5 + i * i % 3
    return total


def split():
    sixty()
    thirty()
    ten()


def digest():
    hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 20000)


def doze():
    time.sleep(0.09)  # the long wait


def nap():
    time.sleep(0.03)


def waits():
    doze()
    nap()
    spin(20000)


def large():
    return bytearray(3 << 20)  # the large block


def small():
    return bytearray(1 << 20)


def blocks():
    large()
    small()
    spin(20000)


def main():
    work = globals()[sys.argv[1]]
    clock = time.monotonic if work is waits else time.process_time
    end = clock() + float(sys.argv[2])
    while clock() < end:
        work()


main()
