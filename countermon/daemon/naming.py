"""Decides whose traffic each of a target's interfaces carries, and tells the ledger."""

import logging

from countermon.config.model import Config
from countermon.core.reading import SECOND_NS
from countermon.daemon.ledger import Ledger
from countermon.daemon.series import Series
from countermon.errors import UserError
from countermon.guests.owners import Directory

log = logging.getLogger(__name__)

NAME_WAIT_NS = 30 * SECOND_NS
NAME_WAIT_POLLS = 4
"""A new vif's bytes wait for the helper to name it, for the longer of these."""


class Naming:
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger = ledger
        self.directory = Directory(config.guest_key, ())
        self._has_mapping = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        static = config.static_guests_of(self._ledger.target)
        self.directory.configure(config.guest_key, static)
        self._static_devices = {guest.device for guest in static}

    def load_mapping(self, text: str) -> None:
        """It applies to each series at its next `attribute`."""
        try:
            self.directory.load(text)
        except UserError as error:
            log.warning("ignoring the guest mapping of %s: %s", self._ledger.target, error)
        else:
            self._has_mapping = True

    def attribute(self, series: Series, time_ns: int, interval_ns: int) -> None:
        """An owner stays when the mapping loses sight of it, but not when the config drops it."""
        owner = self.directory.owner(series.device, series.info.vif, series.hints.any_index)
        if series.billed and (series.foreign or (series.static and not owner)):
            self._ledger.disown(series, time_ns)
        static = series.device in self._static_devices
        if static != series.static:
            series.static, series.saved = static, None
        if series.foreign is not False:
            return
        if not series.billed and (owner or series.info.vif):
            series.billed = True
            patience_ns = max(NAME_WAIT_NS, NAME_WAIT_POLLS * interval_ns)
            series.waiting_ns = time_ns + (patience_ns if self._has_mapping else 0)
            # It was no guest's until last booked. That is negative just after a restart at zero.
            series.base = max(series.booked[0], 0), max(series.booked[1], 0)
            series.touch()
        if owner and owner != series.owner:
            self._ledger.name(series, owner, time_ns)
