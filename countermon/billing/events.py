"""The rows of `countermon events`."""

from collections.abc import Sequence

from countermon.billing.fleet import Fleet
from countermon.billing.period import Calendar, Period
from countermon.billing.rows import EventRow
from countermon.store.reader import Name, Series
from countermon.store.records import StoredEvent


def event_rows(
    fleet: Fleet, calendar: Calendar, period: Period, words: Sequence[str]
) -> tuple[list[EventRow], list[str]]:
    """The events of the guests or interfaces that `words` name, oldest first, and warnings."""
    names: list[Name | Series] = [s for m in fleet.members for s in m.store.series() if s.name]
    names += fleet.names()
    name_of = {name.guest: name.name for name in names}
    keys_of = {
        word: {word, *(n.guest for n in names if word == n.name or word.lower() == n.uuid.lower())}
        for word in words
    }
    keys = {key for found in keys_of.values() for key in found if key}
    # A key may have been another guest's at the time. Format 1 does not say.
    uuids = {name.uuid.lower() for name in names} & {word.lower() for word in words}
    any_uuid = {key for word in words if word.lower() not in uuids for key in keys_of[word]}

    def is_wanted(event: StoredEvent) -> bool:
        theirs = event.guest in any_uuid or not event.uuid or event.uuid.lower() in uuids
        return (event.guest in keys and theirs) or event.device in keys_of

    warnings = list(fleet.warnings([period], calendar.show))
    found = []
    for member in fleet.members:
        start, end = max(period.start_ms, member.start_ms), min(period.end_ms, member.end_ms)
        events = [
            event
            for event in member.store.events(start, end)
            if not (words and event.device) or is_wanted(event)
        ]
        found += [(event, member.host(event.target)) for event in events]
        shown = keys | {event.guest for event in events}
        for target, guest, count, first_ms, last_ms in member.store.dropped_events():
            if first_ms < end and last_ms >= start and (not words or guest in shown):
                warnings.append(
                    f"{count} events of {guest or 'interfaces without a guest'} on "
                    f"{member.host(target)} between {calendar.show(first_ms)} and "
                    f"{calendar.show(last_ms)} were dropped, as there were too many"
                )
    fleet.confirm_unchanged()
    warnings += fleet.damage_warnings()
    seen = {word for event, _ in found for word in (event.guest, event.device)}.union(name_of)
    warnings += [
        f"{word} is no guest in the store, and no interface with an event in the period"
        for word, keys_meant in keys_of.items()
        if seen.isdisjoint(keys_meant)
    ]
    rows = [
        EventRow(
            time=calendar.show(event.time_ms, "milliseconds"),
            host=host,
            target=event.target,
            device=event.device,
            guest=event.guest or None,
            name=name_of.get(event.guest) or event.guest or None,
            kind=event.kind,
            message=event.message,
            elapsed_seconds=event.elapsed_ms / 1000,
            before=event.before,
            after=event.after,
        )
        for event, host in sorted(found, key=lambda pair: pair[0].time_ms)
    ]
    return rows, warnings
