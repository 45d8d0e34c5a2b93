import socket
import subprocess

import pytest

from countermon.config.model import Config
from countermon.snmp_pass import columns
from countermon.snmp_pass.columns import IF_X_ENTRY, Columns
from tests.rigs.needs import COUNTERMON
from tests.web.rig import FakeBackend, serving

VIF = 70_000  # an index that no real interface has here
ENTRY = {"device": "vif1.0", "ifindex": VIF, "epoch": "a"}
COUNTS = {"rx_bytes": 2**40, "rx_packets": 2, "tx_bytes": 3, "tx_packets": 4}
FRESH = {"schema": 1, "age_seconds": 0.5, "interval_seconds": 1, "interfaces": [ENTRY | COUNTS]}


@pytest.fixture(autouse=True)
def _own_ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("SNMP_PERSISTENT_DIR", str(tmp_path / "snmp"))
    monkeypatch.setattr(columns, "CACHE_SECONDS", 0)
    monkeypatch.setattr(columns, "REST_AFTER_FAILURE", 0)
    monkeypatch.setattr(columns, "TIMEOUT_SECONDS", 30)


class Rig:
    def __init__(self, backend, server, caplog):
        self.backend, self.server, self._caplog = backend, server, caplog
        self.columns = Columns(lambda: Config(listen_address=server.address))

    @property
    def problems(self):
        return self._caplog.messages

    def row(self, ifindex=VIF):
        values = self.columns.table().values
        return {oid[-2]: value for oid, value in values.items() if oid[-1] == ifindex}


@pytest.fixture
def rig(caplog):
    backend = FakeBackend()
    backend.totals_document = FRESH
    with serving(backend) as server:
        yield Rig(backend, server, caplog)


def test_the_totals_stand_in_the_columns_of_the_if_mib(rig):
    assert IF_X_ENTRY == (1, 3, 6, 1, 2, 1, 31, 1, 1, 1)
    assert rig.row() == {6: 2**40, 7: 2, 10: 3, 11: 4}


def test_a_counter_that_the_source_lacks_has_no_value(rig):
    rig.row()
    rig.backend.totals_document = FRESH | {"interfaces": [ENTRY | COUNTS | {"rx_packets": None}]}
    assert set(rig.row()) == {6, 10, 11}


@pytest.mark.parametrize("fault", [{"age_seconds": 6}, {"age_seconds": None}, {"interfaces": [{}]}])
def test_stale_or_strange_totals_give_no_value_and_are_reported_once(rig, fault):
    assert rig.row()
    rig.backend.totals_document = FRESH | fault
    assert rig.row() == rig.row() == {}
    assert len(rig.problems) == 1
    rig.backend.totals_document = FRESH | {"age_seconds": 70, "interval_seconds": 60}
    assert rig.row()


def test_with_the_daemon_down_only_unwatched_interfaces_have_values(rig):
    rig.server.stop()
    oids = [oid for oid in rig.columns.table().values if oid[:-2] == IF_X_ENTRY]
    assert {oid[-1] for oid in oids} == {socket.if_nametoindex("lo")}
    assert "no daemon listens" in rig.problems[0]


def test_nothing_is_served_that_could_not_be_remembered(rig, tmp_path):
    (tmp_path / "snmp" / f"countermon-{rig.server.address[1]}.new").mkdir(parents=True)
    assert rig.row() == {}
    assert str(tmp_path) in rig.problems[0]


def test_a_complaint_never_reaches_the_pipe_that_snmpd_reads(tmp_path):
    command = [*COUNTERMON, "snmp-pass", f"--config.file={tmp_path}/absent.yml"]
    asked = {"input": "PING\nget\n.1\nPING\n", "text": True, "stdout": subprocess.PIPE}
    assert subprocess.run(command, stderr=subprocess.STDOUT, **asked).stdout == "PONG\nNONE\nPONG\n"
    assert "absent.yml" in subprocess.run(command, stderr=subprocess.PIPE, **asked).stderr
