import json

import pytest

from tests.history.logs import BOTH, ROWS, RX_ONLY, log

RECEIVE, TRANSMIT = "node_network_receive_bytes_total", "node_network_transmit_bytes_total"


def series(name, column=1, rows=ROWS, **labels):
    values = [[row[0], str(row[column])] for row in rows]
    return {"metric": {"__name__": name, "device": "eth0", **labels}, "values": values}


def answer(*result, indent=None):
    data = {"resultType": "matrix", "result": result}
    return json.dumps({"status": "success", "data": data}, indent=indent)


@pytest.mark.parametrize("indent", [None, 2])
def test_the_series_of_one_port_are_joined(analyze, indent):
    text = answer(series(RECEIVE), series(TRANSMIT, 2), series("up"), indent=indent)
    assert analyze(text) == {"eth0": BOTH}
    assert "left out, such as up" in analyze.said


def test_answers_may_follow_each_other_and_overlap(analyze):
    text = answer(series(RECEIVE, rows=ROWS[4:])) + "\n" + answer(series(RECEIVE, rows=ROWS[:6]))
    assert analyze(text) == {"eth0": RX_ONLY}


@pytest.mark.parametrize(
    ("label", "names"),
    [("instance", ("a eth0", "b eth0")), ("job", ("eth0 (job=a)", "eth0 (job=b)"))],
)
def test_any_label_tells_namesakes_apart(analyze, label, names):
    text = answer(series(RECEIVE, **{label: "a"}), series(RECEIVE, 2, **{label: "b"}))
    assert analyze(text) == {names[0]: RX_ONLY, names[1]: (90, 27_000, 0)}


@pytest.mark.parametrize(
    ("device", "titles"),
    [
        ("eth0", f'"{RECEIVE}{{device=""eth0""}}","{TRANSMIT}{{device=""eth0""}}"'),
        ("Gi0/1", '"ifHCInOctets{ifName=""Gi0/1""}","ifHCOutOctets{ifName=""Gi0/1""}"'),
        ("vif1.0", "vif1.0 rx_bytes,vif1.0 tx_bytes"),
    ],
)
def test_grafanas_columns(analyze, device, titles):
    assert analyze(log("{t}000,{rx},{tx}", f'\ufeffsep=,\n"Time",{titles}')) == {device: BOTH}


def test_a_column_that_is_no_series_is_named_and_left_out(analyze):
    assert analyze(log("{t},{rx},x", f"Time,{RECEIVE}{{}},Notes")) == {"unnamed": RX_ONLY}
    assert "'Notes' is left out" in analyze.said


def test_titles_that_only_begin_alike_are_two_ports(analyze):
    found = analyze(log("{t},{rx},{tx}", "Time,dom0_eth0_rx_bytes,dom0_eth1_tx_bytes"))
    assert found == {"dom0_eth0": RX_ONLY, "dom0_eth1": (90, 0, 27_000)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (answer(series("")), "rates or differences"),
        (answer(series(RECEIVE, rows=[(1, 0.5)])), "rates or differences"),
        (answer(series(RECEIVE))[:-30], "cut short"),
        (answer(), "no readings"),
        (answer(series("up")), "such as up; query"),
        ('{"status": "error", "error": "parse error"}', "Prometheus answered: parse error"),
        ('{"rows": []}', "no answer of Prometheus's API"),
        (log("{t},{tx}", f"Time,rate({RECEIVE}[5m])"), "rates or differences"),
        (log("{t},3.63 GiB", f"Time,{RECEIVE}"), "turn off 'Formatted data'"),
    ],
    ids=range(9),
)
def test_refusals(analyze, text, cause):
    assert cause in analyze.refusal(text)


def test_a_warning_of_prometheus_is_passed_on(analyze):
    values = [[t, str(rx)] for t, rx, _ in ROWS]
    series = {"metric": {"__name__": "ifHCInOctets", "ifName": "vif1.0"}, "values": values}
    answer = {"status": "success", "warnings": ["results truncated"], "data": {"result": [series]}}
    assert analyze(json.dumps(answer)) == {"vif1.0": RX_ONLY}
    assert "Prometheus warned: results truncated" in analyze.said
