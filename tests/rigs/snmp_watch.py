"""The SNMP source and the real tracker, polled by hand."""

import pytest

from countermon.cli.check.snmp import Agents
from countermon.config.secret import Secret
from countermon.config.snmp.auth import SECRETS, Auth
from countermon.config.snmp.targets import SnmpTarget
from countermon.core.reading import SECOND_NS
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.report.interface import interface_report
from tests.reports import as_json

LIBRARIES = ["pysnmp", "gufo"]


def library_key(library):
    if library == "gufo":
        pytest.importorskip("gufo.snmp")
    return "auto" if library == "gufo" else "pysnmp"


def auth_of(keys):
    """From the keys of a config's entry."""
    kept = {k: Secret(v) if k in SECRETS else v for k, v in keys.items() if k != "security_level"}
    return Auth(**kept)


def target_for(port, library="pysnmp", auth=None, name="xen1", **keys):
    keys.setdefault("timeout_ns", 10 * SECOND_NS)  # a busy machine must not look like loss
    return SnmpTarget(
        name, port=port, auth=auth_of(auth or {}), library=library_key(library), **keys
    )


class Watch(Agents):
    """With `seconds`, each poll's readings are dated that long after the last one's."""

    def __init__(self, target, seconds=None):
        super().__init__([target])
        self.target = target
        self.seconds = seconds
        self.trackers = {}
        self._polls = 0

    def step(self):
        self._polls += 1
        (poll,) = self.poll()
        settings = Settings(25 * 10**9 // 8, 300 * SECOND_NS, cache_ns=3 * SECOND_NS)
        for device, reading, _ in poll.samples:
            if self.seconds:
                reading = reading._replace(time_ns=self._polls * self.seconds * SECOND_NS)
            self.trackers.setdefault(device, Tracker(settings)).update(reading)
        return poll

    def rows(self):
        """One whole poll: {device: sample}."""
        poll = self.step()
        assert poll.error is None
        assert len({sample.device for sample in poll.samples}) == len(poll.samples)
        return {sample.device: sample for sample in poll.samples}

    def report(self, device):
        self.trackers[device].finish()
        names = {"device": device, "source": "snmp", "target": "xen1", "guest": None}
        return as_json(interface_report(self.trackers[device], **names))

    def rx(self, device):
        return self.report(device)["rx_bytes"]
