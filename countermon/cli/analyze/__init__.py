"""`countermon analyze`: the diagnosis of `check`, from recorded readings."""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

from countermon.cli import options
from countermon.cli.analyze.progress import progress_bar
from countermon.config.model import LOCAL, Config
from countermon.core.reading import SECOND_NS, Reading
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.errors import UserError
from countermon.history.log.interval import UsualStep
from countermon.history.log.reader import Log, Readings, open_log
from countermon.report.interface import interface_report
from countermon.report.model import InterfaceReport
from countermon.report.output import emit
from countermon.report.plot import drawing as plot

logger = logging.getLogger(__name__)

SOURCE = "log"

BATCH_ROWS = 1000

PREVIEW_ROWS = 20_000
"""The rows that suggest the log's own step before it is read. Most logs are shorter."""

SAME_STEP_WITHIN = 0.1
"""A preview that is further from the step of the whole log costs a second reading."""

FALLBACK_INTERVAL_NS = 300 * SECOND_NS
"""For a log of single readings: what `check` judges."""

SPREADSHEET_DAYS = range(36_526 * SECOND_NS, 73_051 * SECOND_NS)
SPREADSHEET_STEP_NS = SECOND_NS // 20
"""Days since 1900 for the years 2000 to 2099, read as seconds; an hour then looks like 42 ms."""


@dataclass(slots=True)
class Device:
    settings: Settings
    tracker: Tracker
    steps: UsualStep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV with the columns time, and rx_bytes or tx_bytes; - is standard input",
    )
    options.add_max_rate_option(parser)
    parser.add_argument(
        "--interval",
        type=options.duration,
        metavar="DURATION",
        help="the polling interval to judge (default: the log's own)",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--plot",
        type=options.path,
        metavar="FILE",
        help="draw the counter and the rates to a .png, .svg or .pdf file",
    )


def run(args: argparse.Namespace) -> int:
    if args.plot:
        plot.check_ready(args.plot)
    max_rate = args.max_rate or Config.max_bytes_per_second
    with progress_bar() as on_progress, open_log(args.file, on_progress) as log:
        devices = follow(log, max_rate, args.interval)
        entries = [_entry(name, devices[name]) for name in sorted(devices)]
        notes = log.warnings
        panels = []
        if args.plot:
            subjects = [_subject(entry, devices) for entry in plot.choose(entries)]
            panels = log.read(lambda readings: plot.trace(readings, subjects))
            if len(panels) < len(entries):
                notes.append(f"the plot shows the worst {len(panels)} of {len(entries)} devices")
    for note in notes:
        logger.warning("%s", note)
    code = emit(entries, as_json=args.json, nagios=False)
    if args.plot:
        plot.draw(panels, args.plot)
    return code


def follow(log: Log, max_rate: int, interval_ns: int | None) -> dict[str, Device]:
    """Each device's tracker, run to the end of the log."""

    def follow_at(window_ns: Callable[[str], int]) -> dict[str, Device]:
        return log.read(lambda rows: _track(rows, lambda name: Settings(max_rate, window_ns(name))))

    # A tracker needs its interval before its first reading, so a preview makes a guess.
    guessed_ns = _intervals(log.read(_preview), log.name)
    if interval_ns:
        return follow_at(lambda _: interval_ns)
    devices = follow_at(guessed_ns)
    own_ns = _intervals({name: device.steps for name, device in devices.items()}, log.name)
    if any(abs(guessed_ns(name) / own_ns(name) - 1) > SAME_STEP_WITHIN for name in devices):
        devices.clear()
        return follow_at(own_ns)
    return devices


def _preview(readings: Readings) -> dict[str, UsualStep]:
    steps: dict[str, UsualStep] = {}
    for name, reading in islice(readings, PREVIEW_ROWS):
        if name in steps:
            steps[name].add(reading.time_ns)
        else:
            steps[name] = UsualStep(reading.time_ns)
    return steps


def _intervals(steps: dict[str, UsualStep], log_name: str) -> Callable[[str], int]:
    """A device's own step, or else that of most devices."""
    if not steps:
        raise UserError(f"{log_name} has a header, but no readings of bytes")
    known = {name: step_ns for name, usual in steps.items() if (step_ns := usual.step_ns)}
    common_ns = sorted(known.values())[len(known) // 2] if known else FALLBACK_INTERVAL_NS
    if common_ns < SPREADSHEET_STEP_NS and all(
        usual.first_ns in SPREADSHEET_DAYS for usual in steps.values()
    ):
        raise UserError(
            f"{log_name}: the times look like a spreadsheet's day numbers; "
            "format the column as yyyy-mm-dd hh:mm:ss and save it again"
        )
    return lambda name: known.get(name, common_ns)


def _track(readings: Readings, settings_of: Callable[[str], Settings]) -> dict[str, Device]:
    devices: dict[str, Device] = {}
    rows = iter(readings)
    while batch := list(islice(rows, BATCH_ROWS)):
        by_device: dict[str, list[Reading]] = {}
        for name, reading in batch:
            if device := devices.get(name):
                device.steps.add(reading.time_ns)
            else:
                settings = settings_of(name)
                devices[name] = Device(settings, Tracker(settings), UsualStep(reading.time_ns))
            by_device.setdefault(name, []).append(reading)
        for name, own in by_device.items():
            devices[name].tracker.update_many(own)
    for device in devices.values():
        device.tracker.finish()
    return devices


def _entry(name: str, device: Device) -> InterfaceReport:
    return interface_report(device.tracker, device=name, source=SOURCE, target=LOCAL, guest=None)


def _subject(entry: InterfaceReport, devices: dict[str, Device]) -> plot.Subject:
    device = devices[entry.device]
    return plot.Subject(entry, device.settings, device.steps)
