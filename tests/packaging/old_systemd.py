"""What an old systemd makes of a unit: it skips each setting that came after it."""

OLDEST = 219

# Each setting of our units, or a value that came later than its setting, by its first version.
SINCE = {
    OLDEST: """
        After CapabilityBoundingSet ConditionPathIsDirectory Description Environment ExecReload
        ExecStart LimitCORE NoNewPrivileges PrivateDevices PrivateTmp ProtectHome=yes
        ProtectSystem=full Restart RestartPreventExitStatus RestartSec RestrictAddressFamilies
        RuntimeDirectory StartLimitInterval SyslogIdentifier SystemCallArchitectures
        SystemCallErrorNumber SystemCallFilter TimeoutStopSec Type=notify UMask User WantedBy
        WatchdogSec
    """,
    231: "MemoryDenyWriteExecute ReadWritePaths RestrictRealtime",
    232: """
        DynamicUser ProtectControlGroups ProtectKernelModules ProtectKernelTunables
        ProtectSystem=strict
    """,
    233: "RestrictNamespaces",
    235: "LockPersonality StateDirectory StateDirectoryMode",
    242: "ProtectHostname RestrictSUIDSGID",
    243: "OOMPolicy",
    244: "ProtectKernelLogs",
    245: "ProtectClock",
    247: "ProtectProc",
}
VARIABLES_SINCE = {"JOURNAL_STREAM": 231, "STATE_DIRECTORY": 240}


def settings(unit):
    return [line for line in unit.splitlines() if "=" in line and not line.startswith("#")]


def since(setting):
    """None for a setting that nobody has looked up."""
    names = {setting, setting.partition("=")[0]}
    return next((version for version, known in SINCE.items() if names & {*known.split()}), None)


def as_read_by(version, unit):
    skipped = {setting for setting in settings(unit) if since(setting) > version}
    text = "".join(f"{line}\n" for line in unit.splitlines() if line not in skipped)
    unset = " ".join(name for name, first in VARIABLES_SINCE.items() if first > version)
    return text.replace("[Service]\n", f"[Service]\nUnsetEnvironment={unset}\n")
