import argparse
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module

import pytest

from countermon.report_process import Limits, Output
from countermon.web import connection, report_queue
from countermon.web.report_routes import REPORT_ROUTES
from tests.rigs.needs import ROOT
from tests.rigs.processes import eventually
from tests.store.rig import MARCH, ask, event, span, write
from tests.web.rig import MUTUAL_TLS, TLS, FakeBackend, get, login, serving, users

OPTIONAL_CERT = MUTUAL_TLS.replace("RequireAndVerifyClientCert", "VerifyClientCertIfGiven")
MONTH = "month=2024-03&timezone=UTC"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    spans = [span("web1", MARCH, 700, 50), span("--csv", MARCH, 3), span("db1", MARCH, 9)]
    return write(tmp_path_factory.mktemp("state"), spans, events=[event(MARCH)])


@pytest.fixture
def backend(state):
    return FakeBackend(state_dir=state)


def test_usage_is_the_commands_json_with_the_configs_plans(server, backend, state, tmp_path):
    (plans := tmp_path / "plans.csv").write_text("guest,quota\nweb1,1kB\n")
    backend.config = replace(backend.config, plans_file=plans)
    answer = get(server, f"/api/v1/usage?{MONTH}&guest=web1&guest=--csv")
    rows = json.loads(answer.body)["usage"]
    assert [(r["guest"], r["sent_bytes"], r["quota_used_ratio"]) for r in rows] == [
        ("--csv", 3, None),
        ("web1", 700, 0.75),
    ]
    flags = "--month=2024-03", "--json", f"--plans={plans}", "--", "web1", "--csv"
    assert answer.body.decode() == ask("usage", state, *flags).out.replace(str(plans), "plans_file")
    over = get(server, f"/api/v1/usage?{MONTH}&over=50%25")  # the command exits 1
    assert [row["guest"] for row in json.loads(over.body)["usage"]] == ["web1"]


def test_a_download_is_named_for_its_guest_in_safe_letters(server):
    answer = get(server, f"/api/v1/usage?by=day&guest=web1&{MONTH}&format=csv")
    assert answer.headers["Content-Disposition"].endswith('"usage-web1-2024-03-day.csv"')
    answer = get(server, f"/api/v1/events?guest=..%2Fa%22%0D%0Ab%C3%A9&{MONTH}&format=csv")
    assert answer.headers["Content-Disposition"].endswith('"events-a-b-2024-03.csv"')


def test_csv_is_a_download_that_counts_its_warnings(server, state):
    answer = get(server, "/api/v1/events?from=2024-03-01&timezone=UTC&guest=web1&format=csv")
    assert answer.body.decode() == ask("events", state, "--from=2024-03-01", "--csv").out
    assert answer.body.count(b"it fell") == 1
    assert answer.headers["Content-Disposition"] == 'attachment; filename="events-web1.csv"'
    assert answer.headers["Countermon-Warnings"] == "1"  # the store ends before now
    strict = get(server, "/api/v1/usage?from=2024-03-01&strict=true")
    assert strict.status == 500 and strict.body.startswith(b"strict: the store of xen1")


@pytest.mark.parametrize(
    ("query", "start"),
    [
        ("cycle_day=40", "cycle-day: '40' is not"),
        ("to=2024-03-01T14:30+01:00", "to: '2024-03-01T14:30 01:00'"),  # the + became a space
        ("from=2024-03-01&month=2024-03", "from and to cannot be combined with month"),
        ("month=2024-03&month=2024-04", "month is given more than once"),
        ("over=80", "over needs plans_file"),
        ("guest=nobody", "no guest in the store has"),
        ("guest=", "guest needs a value"),
        ("guest=--", "guest needs a value"),
        ("strict=maybe", "strict: 'maybe' is neither"),
        ("format=xml", "format must be one of json, csv"),
        *[
            (f"{name}=x", f"unknown parameter '{name}'")
            for name in ("plans", "state.dir", "config.file", "url", "hosts", "help", "mon")
        ],
    ],
)
def test_a_bad_parameter_is_named(server, query, start):
    answer = get(server, f"/api/v1/usage?{query}")
    assert (answer.status, answer.body.decode()[: len(start)]) == (400, start)


@pytest.mark.parametrize("command", ["usage", "events"])
def test_every_flag_is_a_parameter_unless_it_names_a_file_a_host_or_a_format(command):
    parser = argparse.ArgumentParser(add_help=False)
    import_module(f"countermon.cli.{command}").add_arguments(parser)
    route = REPORT_ROUTES[f"/api/v1/{command}"]
    kept_out = {"plans", "state.dir", "config.file", "url", "hosts", "csv", "json"}
    served = {*route.flags, *route.switches}
    assert served == {flag[2:] for flag in parser._option_string_actions} - kept_out
    assert all(f"`{name}`" in (ROOT / "docs/api.md").read_text() for name in served)


def test_a_fault_of_the_host_and_too_large_a_question_are_told_apart(
    server, backend, tmp_path, monkeypatch
):
    for path in ("/api/v1/usage", "/api/v1/snapshot"):
        small = replace(REPORT_ROUTES[path], limits=Limits(output_bytes=500))
        monkeypatch.setitem(REPORT_ROUTES, path, small)
    for target in (f"/api/v1/usage?{MONTH}", "/api/v1/snapshot"):
        answer = get(server, target)
        assert answer.status == 422 and b"MiB of output" in answer.body
    backend.config = replace(backend.config, state_dir=tmp_path / "absent")
    answer = get(server, "/api/v1/usage")
    assert answer.status == 500 and b"absent" in answer.body


@pytest.mark.parametrize(
    ("setting", "host", "web", "served"),
    [
        ("auto", "127.0.0.1", "", True),
        ("auto", "0.0.0.0", "", False),
        ("auto", "", "", False),
        ("auto", "0.0.0.0", TLS, False),
        ("auto", "0.0.0.0", OPTIONAL_CERT, False),
        ("auto", "0.0.0.0", MUTUAL_TLS, True),
        ("auto", "0.0.0.0", users(panel="pw"), True),
        ("true", "0.0.0.0", "", True),
        ("false", "127.0.0.1", users(panel="pw"), False),
    ],
    ids=range(9),
)
def test_who_is_served(site, setting, host, web, served):
    site.issue("panel")
    tls = site.trust(site.folder / "panel") if "tls" in web else None
    with serving(FakeBackend(web_usage=setting), site.config(web) if web else None, host) as server:
        for path in REPORT_ROUTES:
            answer = get(server, f"{path}?x=1", login("panel", "pw"), tls=tls, host="127.0.0.1")
            assert answer.status == (400 if served else 403)
            assert served or b"web.usage" in answer.body


class Reports:
    """In place of the child processes, so that the test says when they end."""

    def __init__(self, folder, monkeypatch, size=2):
        self.started, self.go, self.path = [], threading.Event(), folder / "output"
        self.outputs = []
        self.path.write_bytes(bytes(size))
        monkeypatch.setattr(report_queue, "run_report", self.run)

    def run(self, arguments, *_):
        self.started.append(arguments)
        self.go.wait()
        self.outputs.append(output := Output(self.path, 0, []))
        return output


def test_two_run_at_once_some_wait_and_scrapes_go_on(server, tmp_path, monkeypatch):
    reports = Reports(tmp_path, monkeypatch)
    monkeypatch.setattr(report_queue, "MAX_WAITING", 3)
    with ThreadPoolExecutor(6) as pool:
        asked = []
        for count in range(1, 7):
            asked.append(pool.submit(get, server, "/api/v1/usage"))
            eventually(lambda count=count: len(reports.started) == min(count, 2))
        eventually(lambda: any(each.done() for each in asked))
        assert get(server).status == 200 and len(reports.started) == 2
        reports.go.set()
    assert sorted(each.result().status for each in asked) == [200] * 5 + [503]


@pytest.mark.parametrize("how", ["leaves at once", "leaves midway", "stalls", "is given up"])
def test_a_client_that_does_not_finish_gives_its_turn_back(server, tmp_path, monkeypatch, how):
    reports = Reports(tmp_path, monkeypatch, size=32 * 2**20)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "RESPONSE_SECONDS", 0.2)
        if how == "is given up":
            patch.setattr(server, "seconds_for", lambda _: 0.05)
        clients = [socket.create_connection(server.address, 30) for _ in range(2)]
        for client in clients:
            client.sendall(b"GET /api/v1/backup HTTP/1.1\r\nHost: x\r\n\r\n")
        eventually(lambda: len(reports.started) == 2)
        for client in clients:
            if how == "leaves at once":
                client.close()
            elif how == "is given up":
                assert client.recv(1) == b""
        reports.go.set()
        for client in clients if how in ("leaves midway", "stalls") else ():
            client.recv(1)
            if how == "leaves midway":
                client.close()
        if how == "stalls":  # each piece sets its deadline anew, so the short one must stay
            eventually(lambda: not any(output._free.alive for output in reports.outputs))
    assert get(server, "/api/v1/backup", method="HEAD").status == 200
    reports.go.clear()
    with ThreadPoolExecutor(2) as pool:
        asked = [pool.submit(get, server, "/api/v1/backup") for _ in range(2)]
        eventually(lambda: len(reports.started) == 5)
        reports.go.set()
    assert [len(each.result().body) for each in asked] == [32 * 2**20] * 2
    for client in clients:
        client.close()
