"""A stock Debian of the host's architecture under systemd, and the checkout's package for it."""

import contextlib
import hashlib
import os
import re
import shutil
import time

from bounds import LOSS
from guest_workspace import GuestWorkspace
from harness import TESTS, TOP
from machine import Guest
from packages import Archive, cached, run
from sharing import locked

ARCHITECTURE = run("dpkg", "--print-architecture").strip()
PROCESSORS = {"amd64": "qemu64", "arm64": "cortex-a72"}
SYSTEM = "apt dbus init libcurl4 procps python3 sudo systemd-sysv udev usr-is-merged".split()
# These are only unpacked, so no system service of theirs starts.
SERVERS = "nginx openssl postgresql redis-tools tzdata wrk".split()
USER, UID = "ann", 1000
PORT = 4040
# The guest's seconds after which a condition is given up. They pass while a busy host stalls it.
PATIENCE = 300
# Mitigations and the HPET are slow to emulate, and a busy host makes every start slow.
COMMAND_LINE = (
    "guest_init=/sbin/init mitigations=off tsc=reliable no_timer_check"
    f" systemd.default_timeout_start_sec={PATIENCE}"
)

UNIT = "[Service]\nExecStart={}\n[Install]\nWantedBy=multi-user.target\n"
SET_UP = f"""
    cd "$1"
    echo debian >etc/hostname
    echo '127.0.0.1 localhost debian' >etc/hosts
    echo '{USER}:x:{UID}:{UID}::/home/{USER}:/bin/bash' >>etc/passwd
    echo '{USER}:*:1::::::' >>etc/shadow
    echo '{USER}:x:{UID}:' >>etc/group
    echo '{USER} ALL=(ALL:ALL) NOPASSWD: ALL' >etc/sudoers.d/{USER}
    install -d -m 700 -o {UID} -g {UID} home/{USER}
    echo '{UNIT.format("/run/guest/agent")}' >etc/systemd/system/agent.service
    ln -s ../agent.service etc/systemd/system/multi-user.target.wants
"""
# It writes a line for each profile that it accepts, and for each fault in one that it does not.
RECEIVER = f"""#!/usr/bin/python3
import gzip, json, time, pyroscope

server, done = pyroscope.Server({PORT}).open(), 0
with open("/var/log/received", "a", buffering=1) as log:
    while not time.sleep(0.5):
        for profile in server.profiles[done:]:
            done += 1
            strings = pyroscope.message(gzip.decompress(profile.packed))[6]
            line = dict(profile.labels, types=profile.types, count=profile.count)
            print(json.dumps(dict(line, names=[text.decode() for text in strings])), file=log)
        while server.faults:
            print(json.dumps(dict(fault=repr(server.faults.pop()))), file=log)
"""


class DebianWorkspace(GuestWorkspace):
    """This guest runs on the host's clock, and is not told when the host stalls it.

    A stall looks like CPU time without samples, so only a loss fails a test here.
    """

    def check_recording(self, said):
        assert not LOSS.search(said), said


def build_package():
    """The .deb of the working tree. A change to the tests alone does not build it again."""
    folder = TOP / "build/guests/package"
    listed = run("git", "ls-files", "-coz", "--exclude-standard", cwd=TOP).split("\0")
    names = sorted(name for name in listed if (TOP / name).is_file())
    digest = hashlib.sha256()
    for name in names:
        if not re.fullmatch(r"tests/.*\.(py|sh)", name):
            digest.update(name.encode() + (TOP / name).read_bytes())
    package = folder / f"{digest.hexdigest()[:12]}.deb"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        if not package.exists():
            shutil.rmtree(folder, ignore_errors=True)
            for name in names:
                (folder / "opsight" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(TOP / name, folder / "opsight" / name)
            settings = {
                "DEB_BUILD_OPTIONS": "nocheck noautodbgsym",
                "DEB_CFLAGS_APPEND": "-O1 -g0",
                "DPKG_DEB_COMPRESSOR_TYPE": "zstd",
                "MAKEFLAGS": "",
            }
            command = "dpkg-buildpackage", "-b", "--no-sign", "--no-pre-clean"
            run(*command, cwd=folder / "opsight", env={**os.environ, **settings})
            shutil.rmtree(folder / "opsight")
            next(folder.glob("opsight_*.deb")).rename(package)
    return package


def dependencies(package):
    depends = run("dpkg-deb", "--field", package, "Depends")
    return sorted({need.split()[0] for need in depends.split(",")})


def system_disk(archive, packages):
    """A disk on which dpkg has installed @packages and the essential ones. It has SERVERS too."""

    def make(path):
        (path / "debs").mkdir()
        for file in archive.download(["?essential", *packages]):
            shutil.copy(file, path / "debs" / file.name.replace("%", "_"))
        (path / "debs/Packages").write_text(run("dpkg-scanpackages", ".", cwd=path / "debs"))
        run(
            *"mmdebstrap --variant=essential --skip=chroot/mount".split(),
            "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr",
            f"--include={','.join(packages)}",
            f"--customize-hook=set -e;{SET_UP}",
            *("", path / "root.tar", f"deb [trusted=yes] copy://{path}/debs ./"),
        )
        script = """mkdir root; tar -xpf root.tar --numeric-owner --exclude='./dev/*' -C root
            tar -cf servers.tar -C "$0" --exclude=systemd --exclude=tmpfiles.d usr
            tar -xpf servers.tar --skip-old-files --no-same-owner -C root
            /sbin/mke2fs -q -t ext4 -d root disk 4G; rm -rf root ./*.tar debs"""
        run("fakeroot", "sh", "-ec", script, archive.tree(SERVERS), cwd=path)

    return cached(f"system-{ARCHITECTURE}", (packages, SERVERS, SET_UP), make) / "disk"


def wait_for(condition):
    """Returns the first true result of @condition."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)
    return result


def finish_booting(guest):
    wait_for(
        lambda: guest.run("systemctl", "is-active", "multi-user.target", status=None).stdout
        == "active\n"
    )


def start_receiver(guest):
    """Enables a service that takes pushes on the guest's loopback address."""
    guest.put(TESTS / "support/pyroscope.py", "/opt")
    guest.write("/opt/receiver", RECEIVER)
    guest.shell("cat >/etc/systemd/system/receiver.service", input=UNIT.format("/opt/receiver"))
    guest.run("systemctl", "enable", "--now", "receiver")


@contextlib.contextmanager
def booted(package):
    """The guest, with the file @package in /root, and all that it depends on installed."""
    archive = Archive(ARCHITECTURE)
    disk = system_disk(archive, [*SYSTEM, *dependencies(package)])
    options = "-cpu", PROCESSORS[ARCHITECTURE], "-smp", "2"
    with Guest("debian", archive, disk, options, COMMAND_LINE) as guest:
        guest.write("/root/opsight.deb", package.read_bytes())
        finish_booting(guest)
        yield guest
