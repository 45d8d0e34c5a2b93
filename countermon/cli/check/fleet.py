"""Watches the vifs of many agents at once, for a verdict on each host."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from countermon.cli.check.follow import Watch
from countermon.cli.check.timer import NAP_SECONDS, repeat
from countermon.config.model import Config
from countermon.config.snmp.targets import SnmpConfig, SnmpTarget
from countermon.core.physics import LATE_VALUE_NS
from countermon.core.reading import SECOND_NS
from countermon.report.model import HostReport
from countermon.sources.poll import Poll
from countermon.sources.snmp.poller import SnmpPoller

POLLS = 4
SHORTEST_STEP_NS = SECOND_NS // 4
"""A short survey has this many polls, unless they would come faster than this."""


def survey(
    targets: Sequence[SnmpTarget], config: Config, duration_ns: int, max_rate: int | None
) -> list[HostReport]:
    """It lasts for the duration, and until every target has answered or failed once."""
    step_ns = max(min(LATE_VALUE_NS, duration_ns // POLLS), SHORTEST_STEP_NS)
    watches = {each.name: Watch(each, config, step_ns, max_rate) for each in targets}
    unheard = set(watches)

    def deliver(poll: Poll) -> None:
        watches[poll.target].take_poll(poll)
        unheard.discard(poll.target)

    polled = tuple(replace(each, interval_ns=step_ns, include=("vif*",)) for each in targets)
    poller = SnmpPoller(deliver)
    try:
        poller.configure(SnmpConfig(polled))
        if repeat(lambda: None, duration_ns, SHORTEST_STEP_NS):
            with suppress(KeyboardInterrupt):
                while unheard:
                    # More polls of the others would only take CPU from these.
                    poller.configure(SnmpConfig(tuple(t for t in polled if t.name in unheard)))
                    time.sleep(NAP_SECONDS)
    finally:
        poller.stop()
    return [watch.finish() for watch in watches.values()]
