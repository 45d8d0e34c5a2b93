"""Which column is which, whose rows they are, and in what units."""

import random

import pytest

from countermon.history.log import rows as log_rows
from countermon.history.log.reader import open_log
from tests.history.logs import BOTH, RX_ONLY, log

QUIET = 90, 27_000, 0


@pytest.mark.parametrize(
    ("header", "row", "flag"),
    [
        (None, "{t} x {tx} {rx}", "time,-,tx_bytes,rx_bytes"),
        ("When;In;Out", "{t};{rx};{tx}", "time,rx_bytes,tx_bytes"),
        (
            "Out,When,Bytes in port",
            "{tx},{t},{rx}",
            "time=When,rx_bytes=Bytes in port,tx_bytes=Out",
        ),
    ],
)
def test_a_refusal_names_the_flag_that_reads_the_table(analyze, header, row, flag):
    assert "--columns" in analyze.refusal(log(row, header))
    assert analyze(log(row, header), "--columns", flag) == {"unnamed": BOTH}


@pytest.mark.parametrize("separator", " \t,;")
def test_two_columns_need_no_header(analyze, separator):
    assert analyze(log(f"{{t}}{separator}{{rx}}")) == {"unnamed": RX_ONLY}


def test_two_columns_with_the_time_last_are_not_guessed(analyze):
    assert "--columns" in analyze.refusal(log("{rx} {t}"))
    assert analyze(log("{rx} {t}"), "--columns=rx_bytes,time") == {"unnamed": RX_ONLY}


def test_psutils_names(analyze):
    assert analyze(log("{t},{tx},{rx}", "time,bytes_sent,bytes_recv")) == {"unnamed": BOTH}


@pytest.mark.parametrize(
    ("titles", "first", "second", "names"),
    [
        ("agent_host,ifDescr", "sw,Gi0/1", "sw,Gi0/2", ("Gi0/1", "Gi0/2")),
        ("host,device", "a,eth0", "b,eth0", ("a eth0", "b eth0")),
        ("ifName,ifDescr", "e,one", "e,two", ("e (one)", "e (two)")),
        ("ifIndex", "1", "2", ("if#1", "if#2")),
    ],
)
def test_ports_are_told_apart(analyze, titles, first, second, names):
    text = log(f"{{t}},{first},{{rx}}\n{{t}},{second},{{tx}}", f"time,{titles},rx_bytes")
    assert analyze(text) == {names[0]: RX_ONLY, names[1]: QUIET}


def test_an_unknown_column_that_tells_ports_apart_is_named(analyze):
    text = log("{t},a,eth0,{rx}\n{t},b,eth0,{tx}", "time,machine,device,rx_bytes")
    assert "--columns 'host=machine'" in analyze.refusal(text)
    assert analyze(text, "--columns=host=machine") == {"a eth0": RX_ONLY, "b eth0": QUIET}


def test_ports_in_turn_are_noticed_though_no_value_falls(analyze):
    text = log("{t},a,{tx}0\n{t},b,{tx}5", "time,port,rx_bytes")
    assert "--columns 'device=port'" in analyze.refusal(text)


def test_a_column_of_remarks_makes_no_devices(analyze):
    assert analyze(log("{t},{rx},at {t}", "time,rx_bytes,description")) == {"unnamed": RX_ONLY}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("time,rx_bytes\nms,bytes\n0,5\n2500,9\n", 2.5),
        ("time,rx_bytes\n[min],[B]\n0,5\n2,9\n", 120),
        ("time (ms),rx_bytes\n0,5\n2500,9\n", 2.5),
        ("date,rx_bytes\n20240229,5\n20240301,9\n", 86_400),
        ("date,time,rx_bytes\n20240321,135950,5\n20240321,140000,9\n", 10),
        ("time,rx_bytes\n135940,5\n135950,6\n135960,9\n", 20),
        ("time_s,rx_bytes\n135940,5\n135950,6\n140000,9\n", 4060),
    ],
)
def test_units_of_time_and_compact_dates(analyze, text, seconds):
    assert analyze(text) == {"unnamed": (seconds, 4, 0)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,rx_bytes\ns,kB\n0,5\n1,9\n", "line 2: rx_bytes is in 'kB'"),
        ("time,rx_bytes\ns,blocks\n0,5\n1,9\n", "line 2: rx_bytes is in 'blocks'"),
        ("time,rx_bytes\ns,B/s\n0,5\n1,9\n", "rates or differences"),
        ("time,rx_bytes/s\n0,5\n1,9\n", "rates or differences"),
        ("time,rx_bytes\n0,5.25\n1,9.5\n", "rates or differences"),
        ("time,rx_bytes\n135940,5\n135950,6\n140000,9\n", "line 2: '135940' looks like a date"),
        ("date,rx_bytes\n240321,5\n240322,9\n", "looks like a date"),
        ("time,rx_bytes\n21032024,5\n22032024,9\n", "looks like a date"),
    ],
)
def test_refusals(analyze, text, cause):
    assert cause in analyze.refusal(text)


@pytest.mark.parametrize("seed", range(10))
def test_reading_by_column_gives_what_reading_by_row_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(log_rows, "BATCH_ROWS", 0)
    monkeypatch.setattr(log_rows, "BATCH_ROWS_PER_DEVICE", 0)
    rng, lines = random.Random(seed), ["time,device,rx_bytes,tx_bytes,ifindex"]
    for n in range(600):
        clean = f"{1_700_000_000 + n},{rng.choice('ab')},{n * 1000},{n},{n // 250}"
        odd = ["", lines[0], lines[-1], f'{1_700_000_000 + n},"a",{n * 1000},,1', clean + ","]
        lines.append(rng.choice(odd) if rng.random() < 0.01 else clean)
    (path := tmp_path / "log.csv").write_text("\n".join(lines) + "\n" * (seed % 2))
    with open_log(path) as opened:
        by_row, pieces = opened.read(list), opened.read_series(list)
    by_column = [(name, reading) for name, series in pieces for reading in series.readings()]
    assert len(by_row) > 550
    assert sorted(by_column, key=lambda each: each[1].time_ns) == by_row
