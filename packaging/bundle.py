"""Builds an archive that runs on an old x86-64 dom0: glibc 2.17, systemd 219, no Python.

It holds an ordinary Python, not a frozen program, so whatever is imported by name or read
from a package's files (our commands, pysnmp's MIB modules) is there without being listed.
"""

import argparse
import json
import platform
import re
import shutil
import tarfile
from pathlib import Path

import bundle_layout
from bundle_layout import PREFIX
from staging import ROOT, BuildError, build_wheel, copy, deliver, pip, run

PYTHON_VERSION = "3.13"
PYTHON = f"python{PYTHON_VERSION}"
GLIBC_VERSION = "2.17"
WHEEL_PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_17_x86_64")

COMPILER_LIBRARIES = ("lib/libgcc_s.so.1", "lib/libstdc++.so.6")
"""Wheels expect these of the host. With them, the bundle needs glibc alone."""

# What countermon never imports: a dom0's disk is small.
UNUSED_STDLIB = (
    "site-packages", "config-*", "ensurepip", "idlelib", "pydoc_data", "test", "tkinter",
    "turtle*", "venv", "curses", "_curses*", "_tkinter*", "readline.*", "_test*", "_ctypes_test*",
    "xx*", "__pycache__",
)  # fmt: skip


def build(work: Path) -> Path:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BuildError("the bundle can be built only on x86-64 Linux")
    wheel, version = build_wheel(work)
    bundle = work / f"countermon-{version}-linux-x86_64"
    add_python(work / "conda", bundle)
    add_packages(wheel, bundle / "python")
    for name in ("README.md", "docs", "etc", "sbin"):
        copy(ROOT / name, bundle / name)
    copy(ROOT / "packaging/bundle_files/install", bundle / "install")
    copy(ROOT / "packaging/bundle_files/countermon", bundle / "bin/countermon")
    (bundle / "systemd").mkdir()
    for unit in (ROOT / "systemd").glob("*.service"):
        (bundle / "systemd" / unit.name).write_text(bundle_layout.unit(unit.read_text()))
    snmpd_pass = bundle / "etc/snmpd-pass.conf"
    snmpd_pass.write_text(bundle_layout.snmpd_pass(snmpd_pass.read_text()))
    run(bundle / "bin/countermon", "--version")
    archive = work / f"{bundle.name}.tar.gz"
    with tarfile.open(archive, "w:gz", format=tarfile.GNU_FORMAT, compresslevel=6) as tar:
        tar.add(bundle, bundle.name, filter=owned_by_root)
    return archive


def add_python(environment: Path, bundle: Path) -> None:
    """conda-forge builds its Python against an old glibc, and finds libraries by relative path."""
    # Without the final prefix, OpenSSL would look for its config under /tmp, where anyone writes.
    run(
        *("micromamba", "create", "--yes", "--quiet", "--prefix", environment),
        *("--relocate-prefix", f"{PREFIX}/python", "--override-channels"),
        *("--channel", "conda-forge", f"python={PYTHON_VERSION}", "libstdcxx"),
        env={"CONDA_OVERRIDE_GLIBC": GLIBC_VERSION},
    )
    python, stdlib = bundle / "python", f"lib/{PYTHON}"
    shutil.copytree(
        environment / stdlib, python / stdlib, ignore=shutil.ignore_patterns(*UNUSED_STDLIB)
    )
    copy(environment / "bin" / PYTHON, python / "bin/python")
    modules = sorted((python / stdlib).glob("lib-dynload/*.so"))
    originals = [environment / module.relative_to(python) for module in modules]
    linked = run("ldd", environment / "bin" / PYTHON, *originals)
    libraries = {Path(path).name for path in re.findall(r"=> (.+) \(0x", linked)}
    # Only their own copies, by way of their relative path; the rest is glibc, which is the host's.
    shipped = {f"lib/{name}" for name in libraries if (environment / "lib" / name).exists()}
    shipped.update(COMPILER_LIBRARIES)
    for library in shipped:
        copy(environment / library, python / library)
    run("strip", python / "bin/python", *(python / name for name in COMPILER_LIBRARIES), *modules)
    add_licences(environment, shipped | {f"bin/{PYTHON}"}, bundle / "licences")


def add_licences(environment: Path, shipped_files: set[str], folder: Path) -> None:
    """Those of the conda packages that we took files from. A wheel's is in its dist-info."""
    for record_file in (environment / "conda-meta").glob("*.json"):
        record = json.loads(record_file.read_text())
        if shipped_files.isdisjoint(record["files"]):
            continue
        target = folder / f"{record['name']}-{record['version']}"
        texts = Path(record["extracted_package_dir"], "info/licenses")
        if texts.is_dir():
            copy(texts, target)
        target.mkdir(parents=True, exist_ok=True)
        (target / "SPDX").write_text(f"{record['license']}\n")


def add_packages(wheel: Path, python: Path) -> None:
    site_packages = python / "lib" / PYTHON / "site-packages"
    platforms = [f"--platform={name}" for name in WHEEL_PLATFORMS]
    pip(
        *("install", "--no-compile", "--only-binary=:all:", *platforms),
        *(f"--python-version={PYTHON_VERSION}", "--target", site_packages, wheel),
    )
    shutil.rmtree(site_packages / "bin")
    for build_path_record in site_packages.glob("countermon-*.dist-info/direct_url.json"):
        build_path_record.unlink()
    # The service cannot write bytecode, and copying changes the times that would validate it.
    run(
        *(python / "bin/python", "-I", "-B", "-m", "compileall", "-q", "-f"),
        *("--invalidation-mode=unchecked-hash", "-s", python, "-p", f"{PREFIX}/python"),
        python / "lib",
    )


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    deliver(build, parser.parse_args().out)
