"""`countermon analyze`: the diagnosis of `check`, from recorded readings."""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from countermon.cli import options
from countermon.cli.analyze.progress import progress_bar
from countermon.config.model import LOCAL, Config
from countermon.core.reading import SECOND_NS
from countermon.core.series import Series
from countermon.core.settings import Settings
from countermon.core.tracker import Tracker
from countermon.errors import UserError
from countermon.history.log.falls import Falls
from countermon.history.log.interval import UsualStep
from countermon.history.log.layout import parse_columns
from countermon.history.log.reader import Log, Pieces, open_log
from countermon.report.interface import interface_report
from countermon.report.model import InterfaceReport
from countermon.report.output import emit
from countermon.report.plot import drawing as plot

logger = logging.getLogger(__name__)

SOURCE = "log"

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
        help="a table of times and byte counters, Prometheus's JSON, or the output of date with "
        "cat, /proc/net/dev, ip, ifconfig or snmpwalk; - is standard input",
    )
    parser.add_argument(
        "--columns",
        type=options.argument_type(parse_columns),
        metavar="NAMES",
        help="what the columns hold: in order, as time,-,rx_bytes where - skips one; "
        "or by title, as time=When,rx_bytes=In",
    )
    parser.add_argument(
        "--trust-counters",
        action="store_true",
        help="read the columns as counters even if they fall as often as rates do",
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
    with (
        progress_bar() as on_progress,
        open_log(args.file, on_progress, args.columns, args.trust_counters) as log,
    ):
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
        return log.read_series(
            partial(_track, settings_of=lambda n: Settings(max_rate, window_ns(n)))
        )

    # A tracker needs its interval before its first reading, so a preview makes a guess.
    steps, falls = log.read_series(_preview)
    guessed_ns = _intervals(steps, log.name)
    if not log.trusted:
        for warning in falls.check(log.name):
            logger.warning("%s", warning)
    if interval_ns:
        return follow_at(lambda _: interval_ns)
    devices = follow_at(guessed_ns)
    own_ns = _intervals({name: device.steps for name, device in devices.items()}, log.name)
    if any(abs(guessed_ns(name) / own_ns(name) - 1) > SAME_STEP_WITHIN for name in devices):
        devices.clear()
        return follow_at(own_ns)
    return devices


def _preview(pieces: Pieces) -> tuple[dict[str, UsualStep], Falls]:
    steps: dict[str, UsualStep] = {}
    falls, rows = Falls(), 0
    for name, series in pieces:
        if name in steps:
            steps[name].add_many(series.times_ns)
        else:
            steps[name] = _steps_of(series)
        falls.add(name, series)
        rows += len(series.times_ns)
        if rows >= PREVIEW_ROWS:
            break
    return steps, falls


def _steps_of(series: Series) -> UsualStep:
    steps = UsualStep(series.times_ns[0])
    steps.add_many(series.times_ns[1:])
    return steps


def _intervals(steps: dict[str, UsualStep], log_name: str) -> Callable[[str], int]:
    """A device's own step, or else that of most devices."""
    if not steps:
        raise UserError(f"{log_name} has no readings of bytes")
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


def _track(pieces: Pieces, settings_of: Callable[[str], Settings]) -> dict[str, Device]:
    devices: dict[str, Device] = {}
    for name, series in pieces:
        if name in devices:
            devices[name].steps.add_many(series.times_ns)
        else:
            settings = settings_of(name)
            devices[name] = Device(settings, Tracker(settings), _steps_of(series))
        devices[name].tracker.update_series(series)
    for device in devices.values():
        device.tracker.finish()
    return devices


def _entry(name: str, device: Device) -> InterfaceReport:
    return interface_report(device.tracker, device=name, source=SOURCE, target=LOCAL, guest=None)


def _subject(entry: InterfaceReport, devices: dict[str, Device]) -> plot.Subject:
    device = devices[entry.device]
    return plot.Subject(entry, device.settings, device.steps)
