"""Fits the shipped units and snmpd lines to where the bundle is installed."""

import re

PREFIX = "/opt/countermon"

_COMMAND = f"{PREFIX}/bin/countermon"

# The install script makes a fixed user, whose store stays in /var/lib/countermon or wherever
# `state_dir` says. A dynamic user's would move, and `strict` would make any other read-only.
_NOT_FOR_A_FIXED_USER = re.compile(
    r"^(DynamicUser=yes|ProtectSystem=strict|# .*`strict`.*|# env finds .*)\n", re.MULTILINE
)


def unit(shipped: str) -> str:
    text = _NOT_FOR_A_FIXED_USER.sub("", shipped) if "DynamicUser=" in shipped else shipped
    text = text.replace("/usr/bin/env countermon ", f"{_COMMAND} ")
    return text.replace("/usr/local/sbin/", f"{PREFIX}/sbin/")


def snmpd_pass(shipped: str) -> str:
    """`env` stays, for the user's variables."""
    return shipped.replace("/usr/bin/env countermon ", f"/usr/bin/env {_COMMAND} ")
