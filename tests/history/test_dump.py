"""The lines are those that the real programs print, with other numbers."""

from datetime import datetime, timedelta

import pytest

from tests.history.logs import BOTH, ROWS, RX_ONLY, G, log

NET_DEV = """\
Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop
vif1.0:{rx} 0    0    0    0     0          0         0 {tx} 0    0    0    0     0   0   0"""
IP = """\
7: vif1.0@if2: <BROADCAST,UP,LOWER_UP> mtu 1500 qdisc mq state UP mode DEFAULT qlen 32
    link/ether fe:ff:ff:ff:ff:ff brd ff:ff:ff:ff:ff:ff
    RX:  bytes packets errors dropped  missed   mcast
    {rx}       0      0       0       0       0
    TX:  bytes packets errors dropped carrier collsns
    {tx}       0      0       0       0       0"""
HEAD = """\
==> /sys/class/net/vif1.0/statistics/tx_bytes <==
{tx}

==> /sys/class/net/vif1.0/statistics/rx_bytes <==
{rx}"""
WALK = """\
IF-MIB::ifName.7 = STRING: vif1.0
IF-MIB::ifInOctets.7 = Counter32: 12
IF-MIB::ifHCInOctets.7 = Counter64: {rx}
IF-MIB::ifHCInUcastPkts.7 = Counter64: 4
IF-MIB::ifHCOutOctets.7 = Counter64: {tx}"""


def dated(pattern, row):
    """It passes midnight, and the end of a month."""
    first = datetime(2024, 3, 31, 23, 59, 20)
    return "".join(
        row.format(t=(first + timedelta(seconds=10 * n)).strftime(pattern), rx=rx) + "\n"
        for n, (_, rx, _) in enumerate(ROWS)
    )


@pytest.mark.parametrize("row", ["{t}\n{rx}", "{t} {rx}"])
@pytest.mark.parametrize(
    "pattern",
    [
        "%a %b %e %T UTC %Y",
        "%a %d %b %Y %I:%M:%S %p CEST",
        "%a, %d %b %Y %T +0200",
        "%FT%T,000000000+02:00",
        "%F_%H-%M-%S",
        "%Y%m%d-%H%M%S",
        "%Y%m%d%H%M%S",
        "%D %T",
        "%b %e %T",
    ],
)
def test_date_and_cat(analyze, pattern, row):
    assert analyze(dated(pattern, row)) == {"unnamed": RX_ONLY}
    assert "taken as rx_bytes" in analyze.said


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("So 31. Mär 23:59:50 CEST 2024", "Mo 1. Apr 00:00:10 CEST 2024"),
        ("lun. 30 sept. 2024 23:59:50 CEST", "mar. 01 oct. 2024 00:00:10 CEST"),
        ("lun 28 feb 2022 23:59:50 CET", "mar 01 mar 2022 00:00:10 CET"),
        ("ven 31 mag 2024, 23:59:50, CEST", "sab 1 giu 2024, 00:00:10, CEST"),
        ("Пн 31 мар 2025 23:59:50 MSK", "Вт 01 апр 2025 00:00:10 MSK"),
        ("2024年  3月 31日 日曜日 23:59:50 JST", "2024年  4月  1日 月曜日 00:00:10 JST"),
        ("2024年03月31日 星期日 23时59分50秒", "2024年04月01日 星期一 00时00分10秒"),
        ("Sun Oct 27 02:59:50 CEST 2024", "Sun Oct 27 02:00:10 CET 2024"),
    ],
)
def test_dates_in_other_languages_and_zones(analyze, before, after):
    assert analyze(f"{before}\n1000\n{after}\n5000\n") == {"unnamed": (20, 4000, 0)}


@pytest.mark.parametrize(
    ("device", "row"),
    [
        ("unnamed", "{t}\n{rx}\n{tx}"),
        ("unnamed", "{t}.250000000\n{rx}\n{tx}"),
        ("unnamed", "{t}\nCounter64: {rx}\nCounter64: {tx}"),
        ("unnamed", '{t}\n"{rx:,}"\n{tx}.00'),
        ("unnamed", "{t} snetio(bytes_sent={tx}, bytes_recv={rx}, errin=0)"),
        ("vif1.0", "{t} {{'vif1.0': snetio(bytes_sent={tx}, bytes_recv={rx})}}"),
        ("vif1.0", "=== {t} ===\n" + NET_DEV),
        ("vif1.0", "{t} " + NET_DEV.splitlines()[-1]),
        ("vif1.0", "{t}\n" + IP),
        ("vif1.0", "\x1b[32m{t}\x1b[0m\n" + IP),
        ("vif1.0", "{t}\nvif1.0  Link encap:Ethernet\n  RX bytes:{rx} (3 GiB)  TX bytes:{tx}"),
        ("vif1.0", "{t}\nvif1.0/statistics/rx_bytes:{rx}\nvif1.0/statistics/tx_bytes:{tx}"),
        ("vif1.0", "{t}\n" + HEAD),
        ("vif1.0", "{t}\n" + WALK),
        ("if#7", "{t} ifInOctets.7 {rx} ifOutOctets.7 {tx}"),
        (
            "if#7",
            "{t}\niso.3.6.1.2.1.31.1.1.1.6.7 = Counter64: {rx}\n"
            ".1.3.6.1.2.1.31.1.1.1.10.7 = Counter64: {tx}",
        ),
        (
            "vif1.0",
            '{t}\nnode_network_receive_bytes_total{{device="vif1.0"}} {rx:.9e}\n'
            'node_network_transmit_bytes_total{{device="vif1.0"}} {tx}',
        ),
    ],
)
def test_the_output_of_other_programs(analyze, device, row):
    assert analyze(log(row)) == {device: BOTH}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dump_that_windows_saved_again(analyze, encoding):
    text = log("{t}\n" + NET_DEV).rstrip().replace("\n", "\r\n")
    assert analyze(text.encode(encoding)) == {"vif1.0": BOTH}


def test_a_walk_may_have_many_lines_before_the_octets(analyze):
    others = "".join(f"IF-MIB::ifIndex.{n} = INTEGER: {n}\n" for n in range(300))
    assert analyze(log("{t}\n" + others + WALK)) == {"vif1.0": BOTH}


def test_columns_names_the_numbers_after_each_time(analyze):
    text = log("{t}\n{tx}\n7\n{rx}")
    assert "3 numbers follow each time. Name them with --columns" in analyze.refusal(text)
    assert analyze(text, "--columns=time,tx_bytes,-,rx_bytes") == {"unnamed": BOTH}


def test_a_failed_cat_leaves_out_only_its_reading(analyze):
    text = dated("%F %T", "{t}\n{rx}").replace(str(ROWS[2][1]), "cat: rx_bytes: No such device")
    assert analyze(text) == {"unnamed": RX_ONLY}
    assert "line 6: no counter can be read here" in analyze.said


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("IF-MIB::ifOutOctets.7 = Counter32: {tx}", "line 1: one direction is left out"),
        ("IF-MIB::ifHCOutOctets.7 = Hex-STRING: 00 00 01 7F", "line 3: ifHCOutOctets is left out"),
    ],
)
def test_octets_that_are_not_read_are_named_once(analyze, line, warning):
    text = log("{t}\nIF-MIB::ifHCInOctets.7 = Counter64: {rx}\n" + line)
    assert analyze(text) == {"if#7": RX_ONLY}
    assert warning in analyze.said
    assert analyze.said.count("\n") == 1


def test_a_whole_walk_gets_no_warning(analyze):
    analyze(log("{t}\n" + WALK + "\nIF-MIB::ifOutOctets.7 = No Such Instance currently exists"))
    assert not analyze.said


@pytest.mark.parametrize("hosts", [2, 3, 5])
@pytest.mark.parametrize("before", ["", "IF-MIB::ifHCInOctets.7 = Counter64: "])
def test_hosts_in_turn_are_not_taken_for_one_in_silence(analyze, hosts, before):
    lines = [
        f"2024-03-21 14:{minute:02}:{host:02}\n{before}{G * host // hosts + minute * 10**6 + 5}\n"
        for minute in range(20)
        for host in range(hosts)
    ]
    analyze("".join(lines))
    assert "several interfaces or hosts in turn" in analyze.said


@pytest.mark.parametrize(
    "row", ["{t}", '{t}\n[{{"ifname":"lo","stats64":{{"rx":{{"bytes":{rx}}}}}}}]', "{t} lo {rx}"]
)
def test_the_year_is_no_counter_and_a_name_is_no_date(analyze, row):
    assert "Name the columns with --columns" in analyze.refusal(dated("%a %b %e %T UTC %Y", row))


def test_a_damaged_time_leaves_out_only_the_readings_round_it(analyze):
    text = dated("%F %T", "{t}\n{rx}").replace("2024-03-31 23:59:40", "???")
    assert analyze(text) == {"unnamed": RX_ONLY}
    assert "line 3: left out" in analyze.said


def test_numbers_above_the_first_time_are_left_out_with_a_warning(analyze):
    assert analyze("7\n" + dated("%F %T", "{t}\n{rx}")) == {"unnamed": RX_ONLY}
    assert "above the first time" in analyze.said


def test_a_last_number_that_is_cut_is_left_out(analyze):
    assert analyze(log("{t}\n{rx}")[:-4]) == {"unnamed": (80, 560_000_000, 0)}
    assert "may be cut short" in analyze.said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (log(NET_DEV), "no time between"),
        (log("{t}\n" + IP.replace("{rx}", "3.90G")), "without -h"),
        (dated("%F %T", "{t}\n{rx:.2E}"), "line 2: '3.90E+09' has been rounded"),
        (log("{t}\n" + NET_DEV.replace("{rx}", " {rx:.2E}")), "line 4: a spreadsheet"),
        (log("{t}\nReceived {rx}"), "no header"),
        (log("{t}\n{rx}").replace(f"{ROWS[3][1]}\n", ""), "a line is missing above"),
        (dated("%T", "{t}\n{rx}"), "line 9: the times start again"),
        ("Dec 31 23:59:50\n5\nJan  1 00:00:00\n6\n", "line 3: the times start again"),
    ],
    ids=[
        "no times",
        "ip -h",
        "rounded",
        "rounded in a line",
        "only times",
        "failed cat",
        "midnight",
        "new year",
    ],
)
def test_refusals(analyze, text, cause):
    assert cause in analyze.refusal(text)
