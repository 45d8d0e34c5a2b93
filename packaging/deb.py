"""Builds the Debian package. Run it with a Python that has countermon[dev] installed."""

import argparse
import os
import re
import shutil
from email.utils import formatdate
from functools import partial
from importlib.metadata import Distribution
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage
from staging import ROOT, BuildError, build_wheel, copy, deliver, pip, run

from countermon.cli.main import build_parser

# Debian's own builds get its security updates.
DEBIAN_DEPENDENCY = {
    "bcrypt": "python3-bcrypt",
    "cattrs": None,  # carried
    "cryptography": "python3-cryptography",
    "isal": None,  # recommended: zlib does without it
    "jinja2": "python3-jinja2",
    "numpy": "python3-numpy",
    "prometheus-client": "python3-prometheus-client",
    "pyasn1": None,  # carried
    "pysnmp": None,  # carried
    "python-dateutil": "python3-dateutil",
    "pyyaml": "python3-yaml",
    "rich": "python3-rich (>= 13)",
    "tornado": "python3-tornado",
    "tzdata": "tzdata",
    "voluptuous": "python3-voluptuous",
}

# Debian 12 and 13 have pysnmp 4. The newest 7.1 releases import AES from a module that
# Debian's cryptography lacks, and would have no SNMPv3 privacy.
# Debian 12's cattrs cannot give a named tuple its field names.
CARRIED = ("pysnmp==7.1.21", "pyasn1>=0.6.4,<0.7", "cattrs>=24.1,<24.2", "attrs>=23.1")

COMPLETIONS = {
    "bash": "usr/share/bash-completion/completions/countermon",
    "zsh": "usr/share/zsh/vendor-completions/_countermon",
}


def build(revision: int, work: Path) -> Path:
    wheel, version = build_wheel(work)
    source = work / "countermon"
    debian, tree = source / "debian", source / "tree"
    copy(ROOT / "packaging/debian", debian)
    dependencies = add_python_packages(wheel, tree / "usr/share/countermon", debian / "copyright")
    add_files(tree, debian)
    add_help(version, tree)
    describe(f"{version}-{revision}", dependencies, debian)
    # Debian's tools expect Debian's Python, not a virtual environment's.
    run("dpkg-buildpackage", "-b", "--no-sign", cwd=source, env={"PATH": "/usr/sbin:/usr/bin:/bin"})
    (package,) = work.glob("*.deb")
    return package


def add_python_packages(wheel: Path, folder: Path, copyright_file: Path) -> list[str]:
    """Returns the Debian packages that they need."""
    pip("install", "--no-compile", "--no-deps", "--target", folder, wheel, *CARRIED)
    shutil.rmtree(folder / "bin")
    for litter in list(folder.rglob(".DS_Store")):  # in pysnmp's wheel
        litter.unlink()
    (ours,) = folder.glob("countermon-*.dist-info")
    requirements = Distribution.at(ours).requires or []
    shutil.rmtree(ours)
    with copyright_file.open("a") as notices:
        for metadata in sorted(folder.glob("*.dist-info")):
            for licence in list(metadata.rglob("LICENSE*")):
                notices.write(f"\n{metadata.stem}:\n\n{licence.read_text()}")
            shutil.rmtree(metadata)
    needed = [debian_dependency(line) for line in requirements if "extra ==" not in line]
    return [dependency for dependency in needed if dependency]


def debian_dependency(requirement: str) -> str | None:
    name = re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")
    if name not in DEBIAN_DEPENDENCY:
        raise BuildError(f"packaging/deb.py does not say which Debian package provides {name}")
    return DEBIAN_DEPENDENCY[name]


def add_files(tree: Path, debian: Path) -> None:
    for source, target in {
        "packaging/debian/launcher": "usr/bin/countermon",
        "packaging/debian/countermon-guests.8": "usr/share/man/man8/countermon-guests.8",
        "sbin/countermon-guests": "usr/sbin/countermon-guests",
        "etc/countermon.yml": "etc/countermon/countermon.yml",
        "etc/snmpd-pass.conf": "etc/countermon/snmpd-pass.conf",
        "etc": "usr/share/doc/countermon/examples",
        "docs": "usr/share/doc/countermon/docs",
        "README.md": "usr/share/doc/countermon/README.md",
    }.items():
        copy(ROOT / source, tree / target)
    # debhelper puts each unit where this release of Debian wants it.
    for unit in (ROOT / "systemd").glob("*.service"):
        text = unit.read_text().replace("/usr/local/sbin/", "/usr/sbin/")
        text = re.sub(r"# env finds .*\n", "", text).replace("/usr/bin/env ", "/usr/bin/")
        (debian / f"countermon.{unit.name}").write_text(text)


def add_help(version: str, tree: Path) -> None:
    parser = build_parser()
    texts = {path: shtab.complete(parser, shell) for shell, path in COMPLETIONS.items()}
    parser.man_short_description = "traffic accounting for Xen guests"  # type: ignore[attr-defined]
    page = Manpage(parser)
    page.source, page.manual = f"countermon {version}", "User Commands"
    page.add_section("see also", ">", ".BR countermon\\-guests (8),\n.I /usr/share/doc/countermon")
    texts["usr/share/man/man1/countermon.1"] = str(page)
    for path, text in texts.items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text(text)


def describe(version: str, dependencies: list[str], debian: Path) -> None:
    name = os.environ.get("DEBFULLNAME", "countermon local build")
    maintainer = f"{name} <{os.environ.get('DEBEMAIL', 'nobody@localhost')}>"
    control = (debian / "control").read_text().replace("@MAINTAINER@", maintainer)
    (debian / "control").write_text(control.replace("@DEPENDS@", ", ".join(dependencies)))
    (debian / "changelog").write_text(
        f"countermon ({version}) unstable; urgency=medium\n\n"
        "  * Built from the source tree.\n\n"
        f" -- {maintainer}  {formatdate(localtime=True)}\n"
    )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    options.add_argument("--revision", type=int, default=1, help="the N of VERSION-N (default: 1)")
    args = options.parse_args()
    deliver(partial(build, args.revision), args.out)
