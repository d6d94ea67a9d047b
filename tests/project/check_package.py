"""Builds the last commit as its users would. It takes minutes, so only "./dev package" runs it."""

import os
import re
import socket
import subprocess

import pytest

from harness import COMMANDS, SMALL_STACKS, SPLIT, TOP, assert_shares
from sharing import make_once

JOBS = len(os.sched_getaffinity(0))
# "./dev test" checks the optimised code, so these builds can be quick. Debian's _FORTIFY_SOURCE
# takes effect only with some optimisation.
QUICKLY = "CFLAGS=-O0"
DEBIAN_QUICKLY = "DEB_CFLAGS_APPEND='-Og -g1'"


def run(script, directory, status=0):
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env={**os.environ, "MAKEFLAGS": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == status, result.stdout[-6000:]
    return result.stdout


def folder_from(path, script):
    """The new folder @path after @script has run in it. A second run of a test finds it made."""
    path.mkdir(exist_ok=True)
    return make_once(path, lambda: run(script, path))


@pytest.fixture(scope="module")
def clone(scratch):
    return folder_from(scratch / "clone", f"git clone -q '{TOP.as_uri()}' .; autoreconf -fi")


@pytest.fixture(scope="module")
def package(scratch):
    """The folder with the results of dpkg-buildpackage, and the package unpacked in root/."""
    return folder_from(
        scratch / "debian",
        f"""git clone -q '{TOP.as_uri()}' opsight; cd opsight
        {DEBIAN_QUICKLY} dpkg-buildpackage --no-sign --jobs={JOBS} -Zgzip -z1
        git status --porcelain >../changed
        cd ..; rm -rf opsight; dpkg-deb --raw-extract opsight_*.deb root""",
    )


@pytest.fixture(scope="module")
def tarball(scratch, clone):
    """The folder in which "make distcheck" has run with Clang."""
    flags = f"CC=clang {QUICKLY} --enable-werror"
    return folder_from(
        scratch / "tarball",
        f"""{clone}/configure {flags}
        make -j{JOBS} distcheck DISTCHECK_CONFIGURE_FLAGS='{flags}' | tee log
        test ${{PIPESTATUS[0]}} = 0""",
    )


@pytest.fixture(scope="module")
def minimal(scratch, tarball):
    """The prefix of the tarball's installation by GCC, without the optional libraries.

    Its sources are gone.
    """
    return folder_from(
        scratch / "minimal",
        f"""tar xf {tarball}/opsight-*.tar.gz; prefix=$PWD; cd opsight-*
        ./configure --prefix=$prefix --without-libcurl --without-ncurses --without-libbpf \\
            --without-java --enable-werror {QUICKLY}
        make -j{JOBS} install; cd ..; rm -rf opsight-*""",
    )


@pytest.fixture(scope="session")
def installed(scratch):
    """In place of the checkout's installation, a link that each test points at its own."""
    return scratch / "installed"


@pytest.fixture(params=["package", "minimal"])
def customer(request, user):
    built = request.getfixturevalue(request.param)
    user.installed.unlink(missing_ok=True)
    user.installed.symlink_to(built / "root/usr" if request.param == "package" else built)
    return user


@pytest.mark.statistical
def test_ordinary_user_records_and_reports(customer):
    customer.compile("split", customer.source("split.c"))
    assert_shares(customer.profile(*SMALL_STACKS, "./split"), SPLIT)
    assert "SPINNER(FIRST)" in customer.out("opannotate", "--source")
    assert "<sixty>" in customer.out("opannotate", "--assembly")
    schema = customer.installed / "share/opsight/opreport.xsd"
    customer.shell(f"opreport -X -l | xmllint --noout --schema {schema} -")


def test_header_and_runtimes_work(customer):
    customer.compile("game", "game.c", f"-I{customer.installed}/include", "-finstrument-functions")
    customer.run("operf", "./game")
    assert "417" in customer.out("opreport", "--frames")
    for option, function in ("--heap=1", "read_level"), ("--trace", "physics"):
        customer.run("operf", option, "./game", "wait")
        assert function in customer.out("opreport", "-l")


def test_optional_parts_are_left_out(minimal, tmp_path):
    assert not list(minimal.rglob("libjvmti*"))
    assert not list(minimal.rglob("optop")) and not list(minimal.rglob("oprof_start"))
    run(f"{minimal}/bin/operf true", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        assert "needs libcurl" in run(f"{minimal}/bin/opexport --push={url}", tmp_path, 1)


def test_package_has_everything(package):
    wanted = [
        "usr/include/opagent.h",
        "usr/include/opsight.h",
        *(f"usr/lib/{folder}libopagent.so.1" for folder in ("", "oprofile/")),
        *(f"usr/lib/{folder}libjvmti_oprofile.so" for folder in ("", "oprofile/")),
        "usr/share/man/man3/opsight.3.gz",
        "usr/share/opsight/opreport.xsd",
        *(f"usr/share/opsight/events/{path.name}" for path in (TOP / "events").iterdir()),
        *(f"usr/share/doc/opsight/{path.name}" for path in (TOP / "doc").glob("*.md")),
        *(f"usr/lib/opsight/libopsight-{name}.so" for name in ("heap", "marks", "trace")),
    ]
    for name in {*COMMANDS, *os.listdir(package / "root/usr/bin")}:
        wanted += [f"usr/bin/{name}", f"usr/share/man/man1/{name}.1.gz"]
        wanted += [f"usr/share/bash-completion/completions/{name}"]
    assert [name for name in wanted if not (package / "root" / name).exists()] == []
    for name in "oprofiled", "opexport-push":
        (unit,) = (package / "root").rglob(f"{name}.service")
        assert "\nExecStart=/usr/bin/op" in unit.read_text()


def test_package_enables_no_service_and_stops_them_on_removal(package):
    scripts = package / "root/DEBIAN"
    # Only a unit that an earlier version's user has enabled is enabled again.
    assert (scripts / "postinst").read_text().count("if deb-systemd-helper debian-installed") == 2
    assert re.search(r"deb-systemd-invoke stop .*oprofiled", (scripts / "prerm").read_text())


def test_lintian_is_content(package):
    run("lintian --fail-on error,warning opsight_*.changes", package)


def test_package_build_leaves_the_checkout_clean(package):
    assert (package / "changed").read_text() == ""


def test_distcheck(tarball):
    log = (tarball / "log").read_text()
    assert "archives ready for distribution" in log and "\nok 1 /" in log


@pytest.mark.parametrize("folder, pattern", [("tarball", "opsight-*"), ("package", "opsight_*")])
def test_source_archive_has_every_file(request, clone, folder, pattern):
    names = run(f"tar tf {pattern}.tar.gz", request.getfixturevalue(folder)).split()
    packed = {name.partition("/")[2] for name in names}
    assert set(run("git ls-files ':!.*'", clone).split()) - packed == set()


@pytest.fixture(scope="module")
def configure_without(scratch, clone):
    """Returns a function that gives what configure says if pkg-config does not know a module."""
    # What one run has learnt of the compiler and the C library saves the others most of their time.
    site = folder_from(
        scratch / "site",
        f"""{clone}/configure -q --config-cache
        grep -Ev 'pkg_cv_|PKG_CONFIG|ac_cv_env_|ac_cv_lib_|CLANG' config.cache >config.site""",
    )

    def configure(directory, module, arguments="", status=1):
        fake = directory / "pkg-config"
        fake.write_text(
            f'#!/bin/sh\ncase " $* " in *" {module} "*) exit 1; esac\npkg-config "$@"\n'
        )
        fake.chmod(0o755)
        command = f"{clone}/configure -q PKG_CONFIG={fake} {arguments}"
        return run(f"CONFIG_SITE={site}/config.site {command}", directory, status)

    return configure


@pytest.mark.parametrize(
    "module, arguments, debian, fedora",
    [
        ("glib-2.0", "", "libglib2.0-dev", "glib2-devel"),
        ("popt", "", "libpopt-dev", "popt-devel"),
        ("libelf", "", "libelf-dev", "elfutils-libelf-devel"),
        ("libdw", "", "libdw-dev", "elfutils-devel"),
        ("libzstd", "", "libzstd-dev", "libzstd-devel"),
        ("libdeflate", "", "libdeflate-dev", "libdeflate-devel"),
        ("liblzma", "", "liblzma-dev", "xz-devel"),
        ("libxml-2.0", "", "libxml2-dev", "libxml2-devel"),
        ("json-c", "", "libjson-c-dev", "json-c-devel"),
        ("libcurl", "--with-libcurl", "libcurl4-openssl-dev", "libcurl-devel"),
        ("ncursesw", "--with-ncurses", "libncurses-dev", "ncurses-devel"),
        ("none", "--with-java=/absent", "default-jdk-headless", "java-devel"),
        ("none", "--with-libbpf CLANG=false", "libbpf-dev and clang", "libbpf-devel and clang"),
        ("none", "ac_cv_lib_pfm_pfm_get_os_event_encoding=no", "libpfm4-dev", "libpfm-devel"),
        ("none", "ac_cv_lib_bfd_bfd_demangle=no", "binutils-dev", "binutils-devel"),
        ("none", "PKG_CONFIG=false", "pkgconf", "pkgconf-pkg-config"),
    ],
)
def test_configure_names_what_is_missing(
    configure_without, tmp_path, module, arguments, debian, fedora
):
    said = configure_without(tmp_path, module, arguments)
    assert f"is missing: install {debian} (Debian) or {fedora} (Fedora)" in said


@pytest.mark.parametrize(
    "module, debian", [("libcurl", "libcurl4-openssl-dev"), ("ncursesw", "libncurses-dev")]
)
def test_configure_goes_on_without_an_optional_library(configure_without, tmp_path, module, debian):
    said = configure_without(tmp_path, module, status=0)
    assert "is left out" in said and debian in said
