import os
import pathlib
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("bounds", "harness", "reruns", "sharing")

from harness import BUILD, COMMANDS, IS_ROOT, NOBODY, PARANOIA, Workspace  # noqa: E402
from made_programs import plant_demo  # noqa: E402
from sharing import make_once  # noqa: E402
from stand_in import pretend  # noqa: E402

# If this is a key of stand_in.MACHINES, our commands meet that processor in every test.
MACHINE = os.environ.get("OPSIGHT_MACHINE")


def pytest_configure(config):
    for name in "reruns", "sharing":
        config.pluginmanager.import_plugin(name)


def pytest_terminal_summary(terminalreporter):
    reports = (report for group in terminalreporter.stats.values() for report in group)
    files = {getattr(report, "nodeid", "").partition("::")[0] for report in reports}
    if any(name.endswith("test_hotspot.py") for name in files):
        import javas

        terminalreporter.write_line(f"Java versions found: {' '.join(javas.FOUND)}")
    if any(name.endswith("test_cpython.py") for name in files):
        import pythons

        terminalreporter.write_line(f"CPython versions found: {' '.join(pythons.FOUND)}")


@pytest.fixture(scope="session")
def installed(scratch):
    """The tests use what "make install" leaves, away from the checkout."""
    command = ["make", "-s", "-C", BUILD, "install", f"DESTDIR={scratch}", "prefix=/opsight"]
    return make_once(
        scratch / "opsight",
        lambda: subprocess.run(
            command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, "MAKEFLAGS": ""}
        ),
    )


@pytest.fixture(scope="session")
def machine_environment(scratch, installed):
    """The stand-in is linked into the commands, so that the programs they run do not get it."""
    (scratch / "cache").mkdir(exist_ok=True)
    if not MACHINE:
        return {}
    work = Workspace(pathlib.Path(tempfile.mkdtemp(dir=scratch)), installed, scratch / "cache")
    work.path.chmod(0o755)
    environment = pretend(work, MACHINE)
    del environment["LD_PRELOAD"]

    def link():
        for change in ("--add-needed", "stand_in.so"), ("--add-rpath", work.path):
            programs = [installed / "bin" / name for name in COMMANDS]
            subprocess.run(["patchelf", *change, *programs], check=True)

    make_once(scratch / "linked", link)
    return environment


@pytest.fixture(scope="session")
def new_workspace(scratch, installed, machine_environment):
    def make(as_ordinary_user=False):
        uid = NOBODY if as_ordinary_user and IS_ROOT else None
        if PARANOIA > 2 and (uid or not IS_ROOT):
            pytest.skip("perf_event_paranoid shuts out ordinary users")
        path = pathlib.Path(tempfile.mkdtemp(dir=scratch))
        path.chmod(0o755)
        if uid:
            os.chown(path, uid, uid)
        work = Workspace(path, installed, scratch / "cache", uid)
        work.environment.update(machine_environment)
        return work

    return make


@pytest.fixture
def work(new_workspace):
    """A workspace of whoever runs the tests."""
    return new_workspace()


@pytest.fixture
def user(new_workspace):
    """A workspace of an ordinary user."""
    return new_workspace(True)


@pytest.fixture(params=["root", "user"])
def anyone(request, new_workspace):
    """A workspace of root, and then one of an ordinary user."""
    if request.param == "root" and not IS_ROOT:
        pytest.skip("needs root")
    return new_workspace(request.param == "user")


@pytest.fixture(scope="session")
def demo(new_workspace):
    """Made-up sessions of demo.c that tests only read: current, threads, cpus and events."""
    work = new_workspace()
    plant_demo(work)
    return work


@pytest.fixture(scope="module")
def browser():
    import chromium

    driver = chromium.start()
    yield driver
    driver.quit()


@pytest.fixture
def cgroup():
    """An empty cgroup in the hierarchy that perf_event uses."""
    mounts = [line.split() for line in pathlib.Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if "perf_event" in mount[3].split(",")] or [
        mount[1] for mount in mounts if mount[2] == "cgroup2"
    ]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy")
    path = pathlib.Path(roots[0]) / f"opsight-test-{os.getpid()}"
    path.mkdir()
    yield path
    path.rmdir()


@pytest.fixture
def make_cgroup(cgroup):
    def make(path):
        (cgroup / path).mkdir(parents=True)
        return cgroup / path

    yield make
    for folder, children, _ in os.walk(cgroup, topdown=False):
        for child in children:
            os.rmdir(f"{folder}/{child}")
