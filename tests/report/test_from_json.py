import json

import pytest

from countermon.errors import UserError
from countermon.report.from_json import daemon_report
from tests.golden.test_golden import FILES
from tests.reports import as_json


@pytest.fixture
def document():
    return json.loads((FILES / "api-interfaces.json").read_text())


def test_a_report_is_read_as_it_was_sent(document):
    assert json.dumps(as_json(daemon_report(document))) == json.dumps(document)


def test_an_older_or_a_newer_daemon_is_understood(document):
    entry = document["interfaces"][0]
    del entry["rx_bytes"]["stuck"], entry["rx_bytes"]["wraps_suspected"], entry["reconnects"]
    entry["a_later_key"] = 1
    report = daemon_report(document).interfaces[0]
    assert (report.rx_bytes.stuck, report.rx_bytes.total) == (False, entry["rx_bytes"]["total"])


@pytest.mark.parametrize("interfaces", [None, [1], [{}], "text"])
def test_anything_else_is_an_error_for_the_user(document, interfaces):
    with pytest.raises(UserError, match="the daemon's report"):
        daemon_report(document | {"interfaces": interfaces})
