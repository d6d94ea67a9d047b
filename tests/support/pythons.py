"""The CPython interpreters that the tests profile."""

import glob
import os
import subprocess

SYSTEM = "/usr/bin/python3"
PLACES = "/usr/bin/python3.*", "/usr/local/bin/python3.*", "~/.pyenv/versions/3.*/bin/python3"
DESCRIBE = """import sys
shared = "libpython" in open("/proc/self/maps").read()
print("%d.%d.%d" % sys.version_info[:3] + sys.abiflags + ("-shared" if shared else ""))"""


def find():
    """The system's and those in OPSIGHT_PYTHONS, or else in the usual places, by their versions."""
    named = os.environ.get("OPSIGHT_PYTHONS")
    usual = (path for place in PLACES for path in sorted(glob.glob(os.path.expanduser(place))))
    paths = named.split(":") if named else [path for path in usual if "config" not in path]
    found = {}
    for path in SYSTEM, *paths:
        result = subprocess.run([path, "-c", DESCRIBE], capture_output=True, text=True)
        if not result.returncode:
            found.setdefault(result.stdout.strip(), path)
    return found


def minor_of(version):
    return int(version.split(".")[1])


FOUND = find()
KNOWN = {version: path for version, path in FOUND.items() if 10 <= minor_of(version) <= 15}
OLD = [path for version, path in FOUND.items() if minor_of(version) < 10]
