"""Verdicts on files that the real rrdtool and MRTG wrote, from traffic whose truth is known."""

import csv
import gzip
from collections import defaultdict
from dataclasses import replace
from datetime import timezone

import numpy as np
import pytest

from bench import audit_graphs as graphs
from bench.audit import ALL_TIME, CASES, trial
from bench.audit_graphs import DAY, MBIT, POLLS_A_DAY, START
from countermon.audit.model import Months
from countermon.audit.rates import audit_graph
from countermon.billing.period import Calendar
from countermon.history.graphs.files import read_graphs
from countermon.history.graphs.graph import Graph
from examples import regenerate_mrtg
from tests.rigs import needs

ALWAYS, NEVER = slice(None), slice(0)


def judge(graph):
    return audit_graph(graph, ALL_TIME, Months(Calendar(timezone.utc)), draw=False)


@pytest.fixture
def stored(tmp_path):
    def store(rates, queues=1, narrow=NEVER, offset=0, **options):
        needs.program("rrdtool")
        rng = np.random.default_rng(5)
        polled = graphs.poll(rng, rates, queues, narrow, offset=offset)
        quiet = graphs.poll(rng, np.full(len(rates), 1000.0), 1, NEVER)
        graphs.write_rrd(
            tmp_path / "t.rrd", {"traffic_in": polled, "traffic_out": quiet}, **options
        )
        return read_graphs(str(tmp_path / "t.rrd"))[0]

    return store


def grows(shape, quiet_days, busy_days, mbit):
    rates = graphs.traffic(np.random.default_rng(4), shape, quiet_days + busy_days, mbit)
    rates[: quiet_days * POLLS_A_DAY] *= 15 / mbit
    return rates


@pytest.mark.parametrize("shape", [graphs.smooth, graphs.noisy])
@pytest.mark.parametrize(("queues", "mbit"), [(1, 300), (2, 400), (2, 110), (4, 900)])
def test_lost_wraps_are_found_with_their_start(stored, shape, queues, mbit):
    graph = stored(grows(shape, 5, 7, mbit), queues, ALWAYS)
    for audit in judge(graph), judge(replace(graph, last_reading=None)):
        assert audit.verdict == "suspect"
        assert 0 <= audit.since_ms / 1000 - (START + 5 * DAY) <= DAY
        assert 2 * DAY < audit.suspect_seconds <= 7 * DAY
        assert audit.total is audit.total_max is None


@pytest.mark.parametrize("queues", [1, 2])
@pytest.mark.parametrize("functions", [("AVERAGE", "MAX"), ("AVERAGE",)])
def test_a_start_in_the_consolidated_archives(stored, queues, functions):
    rates = grows(graphs.noisy, 40, 30, 500)
    audit = judge(stored(rates, queues, ALWAYS, functions=functions))
    assert abs(audit.since_ms / 1000 - (START + 40 * DAY)) <= DAY
    assert [month.suspect_seconds > 0 for month in audit.months] == [False, True, True]


@pytest.mark.parametrize("queues", [1, 2])
def test_damage_that_a_fix_ended_long_ago(stored, queues):
    rates = graphs.traffic(np.random.default_rng(2), graphs.noisy, 110, 500)
    audit = judge(stored(rates, queues, slice(10 * POLLS_A_DAY, 31 * POLLS_A_DAY)))
    assert abs(audit.since_ms / 1000 - (START + 10 * DAY)) <= DAY
    assert [round(month.suspect_seconds / DAY) for month in audit.months] == [21, 0, 0, 0]


def test_derive_drops_a_poll_at_every_wrap(stored):
    rates = graphs.traffic(np.random.default_rng(3), graphs.noisy, 2, 25)
    assert [*judge(stored(rates, narrow=ALWAYS, kind="DERIVE")).evidence] == ["drops"]


@pytest.mark.parametrize("offset", [0, 4, 200])
def test_derive_drops_most_polls_of_a_full_port(stored, offset):
    rates = np.full(5 * POLLS_A_DAY, 98.0 * MBIT)
    audit = judge(stored(rates, narrow=ALWAYS, offset=offset, kind="DERIVE"))
    assert audit.counted_bytes < rates.sum() * 300 / 2
    assert [*audit.evidence] == ["drops"]
    assert audit.since_ms / 1000 - START <= DAY
    assert judge(stored(rates, offset=offset, kind="DERIVE")).verdict == "sound"


def test_a_quiet_day_on_a_wide_counter_is_not_the_start(stored):
    rates = graphs.traffic(np.random.default_rng(2), graphs.noisy, 50, 400)
    rates[5 * POLLS_A_DAY : 7 * POLLS_A_DAY] /= 6
    audit = judge(stored(rates, narrow=slice(20 * POLLS_A_DAY, None)))
    assert abs(audit.since_ms / 1000 - (START + 20 * DAY)) <= DAY


@pytest.mark.parametrize("offset", [0, 2, 200])
def test_failed_polls_are_no_wraps(stored, offset):
    rates = graphs.traffic(np.random.default_rng(3), graphs.smooth, 3, 40)
    graph = stored(rates, narrow=ALWAYS, offset=offset, failed=frozenset(range(0, len(rates), 6)))
    assert judge(graph).verdict == "sound"


@pytest.mark.parametrize("shape", [*graphs.SHAPES, *graphs.HELD_OUT_SHAPES])
def test_healthy_traffic_is_sound_and_counted_whole(stored, shape):
    rng = np.random.default_rng(6)
    full_port = np.minimum(graphs.traffic(rng, shape, 4, 90), 100 * MBIT)
    assert judge(stored(full_port, narrow=ALWAYS)).verdict == "sound"
    for mbit in (45, 70, 400):
        rates = np.minimum(graphs.traffic(rng, shape, 4, mbit), 9000 * MBIT)
        audit = judge(stored(rates))
        assert (audit.verdict, audit.since_ms, audit.suspect_seconds) == ("sound", None, 0)
        assert audit.counted_bytes == pytest.approx(rates[1:].sum() * 300, rel=0.01)


def test_an_hour_is_too_little(stored):
    assert judge(stored(np.full(12, 1e6))).verdict == "unknown"


def test_the_example_that_mrtg_wrote():
    rx, tx = map(judge, read_graphs(str(regenerate_mrtg.LOG)))
    sent, received = regenerate_mrtg.polls()
    first_loss = sent.times[sent.moved >= graphs.WRAP][0]
    assert (rx.verdict, tx.verdict) == ("suspect", "sound")
    assert abs(rx.since_ms / 1000 - first_loss) <= DAY
    assert tx.counted_bytes == pytest.approx(received.moved.sum(), rel=0.01)


def test_the_benchmark_runs():
    needs.program("rrdtool")
    assert trial(CASES[0], [graphs.noisy], 1).accused
    assert not trial(CASES[-1], [graphs.noisy], 1).accused


def test_a_real_mrtg_log_is_sound():
    found = read_graphs(str(needs.recorded("public/ixp-manager-mrtg.log")))
    assert [judge(graph).verdict for graph in found] == ["sound", "sound"]


def recorded_traffic():
    """Each series' bytes in each step."""
    with needs.recorded("public/nab-ec2_network_in_257a54.csv").open() as file:
        yield np.array([float(row["value"]) for row in csv.DictReader(file)])
    for name in ("pcp-nas-1s.csv", "pcp-kvm-host-60s.csv.gz", "cisco-leaf7-10s.csv.gz"):
        counters = defaultdict(list)
        with (gzip.open if name.endswith("gz") else open)(
            needs.recorded(f"public/{name}"), "rt"
        ) as file:
            for row in csv.DictReader(file):
                for column in ("rx_bytes", "tx_bytes"):
                    counters[row["device"], column].append(float(row[column] or "nan"))
        for steps in map(np.diff, counters.values()):
            if len(steps := steps[steps >= 0]) > 300 and steps.any():
                yield steps
    for graph in read_graphs(str(needs.recorded("public/ixp-manager-mrtg.log"))):
        yield graph.means[-600:]


def test_real_traffic_is_not_accused_at_the_hardest_scales():
    """Each step stands for a poll, scaled so that the bursts lie around one wrap."""
    verdicts = []
    for steps in recorded_traffic():
        ends, ones = START + 300.0 * np.arange(len(steps)), np.ones(len(steps))
        for level in (0.5, 0.7, 1.4, 2, 4):
            rates = steps / np.percentile(steps[steps > 0], 99) * level * graphs.WRAP / 300
            graph = Graph("real", "rx", 300, ends - 300, ends, ones, rates, rates, 10**13)
            verdicts.append(judge(graph).verdict)
    assert len(verdicts) > 300
    assert verdicts.count("suspect") == 0
