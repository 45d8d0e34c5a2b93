import gzip
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from countermon.core.reading import BYTES, RX, SECOND_NS, Hints, Reading, values_of
from countermon.errors import UserError
from countermon.history.log import names
from countermon.history.log.reader import Recorder, open_log

G = 2**32
START = 1_700_000_000
HEADER = "time,device,rx_bytes,rx_packets"


def read_path(path):
    with open_log(path) as log:
        return log.read(list), log.warnings


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "log.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path)

    return read


def text(*lines):
    return "".join(f"{line}\n" for line in lines)


def rx(readings):
    return [reading.values[BYTES + RX] for _, reading in readings]


def wrapping_rows(device="a", count=60):
    return [f"{START + 10 * n},{device},{n * 700_000_000 % G},{n * 1000}" for n in range(count)]


def test_absent_columns_and_empty_cells_are_none_and_true_columns_are_ignored(read):
    readings, warnings = read(
        text("unix_time,true_tx_bytes,tx_bytes,rx_packets,ifindex", "1.5,9,5,,3", "2,9,6,7,")
    )
    assert readings == [
        ("unnamed", Reading(1_500_000_000, values_of(tx_bytes=5), Hints(ifindex=3))),
        ("unnamed", Reading(2_000_000_000, values_of(tx_bytes=6, rx_packets=7))),
    ]
    assert not warnings


@pytest.mark.parametrize(
    "content",
    [
        "time rx_bytes\n2024-03-21 14:05:09 1000\n2024-03-21  14:05:19   2000\n",
        "Date Time Rx Bytes\n2024-03-21 14:05:09 1000\n2024-03-21 14:05:19 2000\n",
        "Date;Time;rx_bytes\n21.03.2024;14:05:09;1 000\n21.03.2024;14:05:19;2 000\n",
        "date rx_bytes\nThu Mar 21 14:05:09 UTC 2024 1000\nThu Mar 21 14:05:19 UTC 2024 2000\n",
        "time,rx_bytes\ns,bytes\n1711029909,1000\ntime,rx_bytes\n1711029919,2000\nTotal,3000\n",
        "time,rx_bytes,remarks\n1711029909,1000\n1711029914,n/a\n1711029919,2000",
    ],
)
def test_a_log_reads_the_same_however_it_is_laid_out(read, content):
    readings, warnings = read(content)
    assert [reading.time_ns // SECOND_NS for _, reading in readings] == [1711029909, 1711029919]
    assert (rx(readings), warnings) == ([1000, 2000], [])


def test_a_date_far_down_the_file_settles_the_first_one(read):
    rows = [f"{day:02}/02/2024 {m // 60}:{m % 60:02},1" for day in range(1, 14) for m in range(500)]
    readings, _ = read(text("time,rx_bytes", *rows))
    assert readings[0][1].time_ns == 1706745600 * SECOND_NS  # date -ud 2024-02-01 +%s
    assert len(readings) == len(rows)


def by_device(readings):
    return sorted(readings, key=lambda pair: pair[0])


@pytest.mark.parametrize("order", ["newest first", "shuffled", "by device", "halves swapped"])
def test_rows_in_any_order_give_each_device_its_own_readings_in_order(read, order):
    pairs = zip(wrapping_rows("a"), wrapping_rows("b"), strict=True)
    rows = [row for pair in pairs for row in pair]
    expected, _ = read(text(HEADER, *rows))
    rows = {
        "newest first": rows[::-1],
        "shuffled": random.Random(1).sample(rows, len(rows)),
        "by device": rows[::2] + rows[1::2],
        "halves swapped": rows[50:] + rows[:70],
    }[order]
    readings, _ = read(gzip.compress(text(HEADER, *rows).encode()))
    assert by_device(readings) == by_device(expected)
    assert len(readings) == 120


def test_a_clock_that_was_set_back_is_named_and_not_sorted_into_falls(read):
    rows = [f"{START + 10 * n - 95 * (n >= 30)},a,{n * 1000},{n}" for n in range(60)]
    with pytest.raises(UserError, match="line 32: the time of a jumps back"):
        read(text(HEADER, *rows))


def test_the_hour_that_repeats_when_summer_time_ends_is_named_unless_zones_tell_it_apart(read):
    clocks = ["02:00 CEST", "02:20 CEST", "02:40 CEST", "02:00 CET", "02:20 CET", "02:40 CET"]
    content = text("time,rx_bytes", *(f"2024-10-27 {c},{n}" for n, c in enumerate(clocks)))
    assert rx(read(content)[0]) == [0, 1, 2, 3, 4, 5]
    with pytest.raises(UserError, match=r"line 5: .* set back"):
        read(content.replace(" CEST", "").replace(" CET", ""))


@pytest.mark.parametrize("step", [1, -1])
def test_readings_that_share_a_time_lose_no_bytes(read, step):
    rows = ["1,100", "1,150", "2,200", "2,200", "3,300", "3,350"]
    readings, _ = read(text("time,rx_bytes", *rows[::step]))
    assert rx(readings) == [100, 200, 300, 350]
    assert [reading.time_ns // SECOND_NS for _, reading in readings] == [1, 2, 3, 4]


def test_two_counters_under_one_name_are_refused(read):
    with pytest.raises(UserError, match="line 3: unnamed has different readings for one time"):
        read(text("time,rx_bytes", "1,100", "1,9000", "2,200", "2,9100"))


LAYOUTS = [
    "time,device,rx_packets,rx_bytes",
    "time,device,rx_bytes,ifindex",
    "rx_bytes,device,time",
    "time,rx_bytes,device",
    "time,device,rx_bytes,true_rx_bytes",
]


@pytest.mark.parametrize("header", LAYOUTS)
@pytest.mark.parametrize("start", [3_000_000_000, 9_650_000_000, 5 * 10**13])
def test_a_last_line_cut_anywhere_is_never_read_as_something_else(read, header, start):
    def row(n):
        cells = {"time": START + n, "device": "vif1.0", "ifindex": 13, "rx_packets": n}
        return ",".join(str(cells.get(name, start + n * 10**8)) for name in header.split(","))

    head = text(header, *map(row, range(4)))
    whole, _ = read(head + row(4) + "\n")
    assert read(head + row(4)) == (whole, [])
    for length in range(1, len(row(4))):
        readings, warnings = read(head + row(4)[:length])
        if readings != whole:
            assert readings == whole[:-1]
            assert "line 6: left out" in warnings[0]


@pytest.mark.parametrize("values", [(9000000000, 4805032704), (4200000000, 4290000000, 85032704)])
def test_a_true_wrap_in_a_last_line_without_a_line_end_is_kept(read, values):
    rows = (f"{10 * n},{value}" for n, value in enumerate(values))
    assert rx(read(text("time,rx_bytes", *rows).rstrip())[0]) == list(values)


def test_the_oldest_line_of_a_cut_copy_invents_no_traffic(read):
    assert rx(read("time,rx_bytes\n3,5300000\n2,5200000\n1,510")[0]) == [5200000, 5300000]


def test_a_line_cut_in_the_middle_of_the_file_is_left_out(read):
    readings, warnings = read(text(HEADER, "1,a,5000,1", "2,a,60", "3,a,7000,3"))
    assert rx(readings) == [5000, 7000]
    assert "line 3: left out" in warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,rx_packets\n", "line 1: the header needs a column named rx_bytes or tx_bytes"),
        ("time,rx_bytes\n1,5\n\n2,8.47E+09", r"line 4: rx_bytes: '8.47E\+09' has been rounded"),
        ("time,rx_bytes\n1,5\n2,-7\n", "line 3: rx_bytes: '-7' is negative"),
        (f"time,rx_bytes\n1,5\n2,{2**64}\n", "line 3: rx_bytes .* does not fit in 64 bits"),
        ("time,rx_bytes\n01/02/2024 10:00,5\n", "line 2: time: '01/02/2024' could be day first"),
        ("time,rx_bytes\n1,5\n,6\n", "line 3: time: '' is not a time"),
        ("time,device,rx_bytes\n1,a,5\n2,,6\n", "line 3: some rows name a device and some do not"),
        ("time,rx_bytes,tx_bytes\n1,2,3\ntime,tx_bytes,rx_bytes\n", "line 3: rx_bytes"),
        (f"time,device,rx_bytes\n1,{'x' * 1025},5\n", "line 2: a name of more than"),
    ],
)
def test_a_fault_is_named_with_its_line(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_too_many_devices_are_refused_at_the_first_one_over(read, monkeypatch):
    monkeypatch.setattr(names, "MAX_DEVICES", 50)
    with pytest.raises(UserError, match="line 52: more than 50 devices"):
        read(text("time,device,rx_bytes", *(f"1,d{n},5" for n in range(60))))


counter = st.integers(0, 2**64 - 1)
label = st.text(min_size=1, max_size=12).filter(str.isprintable)
TEXTS = ("boot_id", "byte_columns", "packet_columns")
HINTS = {**dict.fromkeys(TEXTS, label), **dict.fromkeys(("carrier", "is_vif"), st.integers(0, 1))}
hints = st.builds(Hints, *(st.none() | HINTS.get(name, counter) for name in Hints._fields))
values = st.tuples(*(counter if n == BYTES else st.none() | counter for n in range(8)))
device = label | st.sampled_from(["=1+1", "total", "# a", 'a "b", c ', "'", "time"])


@given(st.lists(st.tuples(device, values, hints), max_size=6))
def test_a_recording_reads_back_identically_though_the_wall_clock_steps(tmp_path, rows):
    path = tmp_path / "recorded.csv"
    path.unlink(missing_ok=True)
    start_ns, boot_ns = START * SECOND_NS + 123_456_789, 77
    with Recorder(path) as recorder:
        for n, (name, *rest) in enumerate(rows):
            recorder.write(start_ns - n * 3600 * SECOND_NS, name, Reading(boot_ns + n, *rest))
    expected = [(name, Reading(start_ns + n, *rest)) for n, (name, *rest) in enumerate(rows)]
    assert read_path(path) == (expected, [])


def test_a_recorded_name_is_no_formula_and_is_on_disk_at_once(tmp_path):
    with Recorder(path := tmp_path / "r.csv") as recorder:
        recorder.write(SECOND_NS, "=1+1", Reading(5, values_of(rx_bytes=7)))
        header, row = path.read_text().splitlines()
    assert header.startswith("time,device,rx_bytes,tx_bytes,rx_packets,tx_packets,")
    assert row.startswith("1.000000000,'=1+1,7,,")


def test_the_recorder_leaves_an_existing_file_alone(tmp_path):
    (path := tmp_path / "r.csv").write_text("precious")
    with pytest.raises(UserError, match="exists already"), Recorder(path):
        pass
    assert path.read_text() == "precious"


def test_a_full_disk_is_named():
    with pytest.raises(UserError, match="cannot record to /dev/full"), Recorder("/dev/full"):
        pass


CELLS = ["", "a", "1", "2", "30", "1.000", "-1", "1e9", "10:00", "1/2/24", '"', "total", "\0", " "]
HEADERS = [*LAYOUTS, "date,time,tx_bytes,boot_id", "rx_bytes,time"]


@given(
    st.sampled_from(HEADERS),
    st.lists(st.lists(st.sampled_from(CELLS + CELLS[2:5] * 12), max_size=4), max_size=8),
    st.sampled_from(",; "),
    st.sampled_from(["", "\n"]),
)
def test_any_rows_give_rising_times_or_a_clear_error(read, header, rows, separator, end):
    lines = [separator.join(cells) for cells in [header.split(","), *rows]]
    try:
        readings, _ = read("\n".join(lines) + end)
    except UserError as error:
        assert "log.csv, line " in str(error)
        return
    latest = {}
    for name, reading in readings:
        assert reading.time_ns > latest.get(name, -1)
        latest[name] = reading.time_ns
