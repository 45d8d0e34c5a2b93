"""Records that the store has not taken yet."""

from collections.abc import Sequence
from operator import add

from countermon.daemon.persistence.saved_state import SavedBatch, encode
from countermon.store.records import Batch, Incident, Span

MOST_SPANS = 200_000
"""About 50 MB. While the store is down, more are merged: bytes stay, their timing blurs."""

MOST_EVENTS = 20_000


class Backlog:
    """Batches, each with the number of the capture that took it from its target."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, Batch]] = []
        self._encoded: list[bytes] = []  # of the first entries; made when first needed

    @property
    def records(self) -> int:
        return sum(len(part) for _, batch in self._entries for part in batch)

    def add(self, number: int, batch: Batch) -> None:
        self._entries.append((number, batch))

    def batches(self) -> list[Batch]:
        return [batch for _, batch in self._entries]

    def encoded(self) -> Sequence[bytes]:
        self._encoded += [encode(SavedBatch(*e)) for e in self._entries[len(self._encoded) :]]
        return self._encoded

    def drop_through(self, number: int) -> None:
        self._entries = [entry for entry in self._entries if entry[0] > number]
        self._encoded = []

    def bound(self) -> None:
        """Call it only while no commit is under way."""
        batches = self.batches()
        spans = [span for batch in batches for span in batch.spans]
        events = [event for batch in batches for event in batch.events]
        if len(spans) <= MOST_SPANS and len(events) <= MOST_EVENTS:
            return
        names = {name[:2]: name for batch in batches for name in batch.names}
        claims = [claim for batch in batches for claim in batch.claims]
        incidents = [incident for batch in batches for incident in batch.incidents]
        # One incident covers every merge of this outage.
        earlier = [(each.start_ms, each.end_ms) for each in incidents if each.kind == "merged"]
        starts, ends = zip(
            *earlier,
            *((span.start_ms, span.end_ms) for span in spans),
            *((event.time_ms, event.time_ms + 1) for event in events),
            strict=True,
        )
        incidents = [each for each in incidents[-MOST_EVENTS:] if each.kind != "merged"]
        incidents.append(Incident("merged", min(starts), max(ends)))
        if len(spans) > MOST_SPANS:
            spans = _merge_pairs(spans)
        merged = Batch(list(names.values()), spans, claims, events[-MOST_EVENTS // 2 :], incidents)
        self._entries, self._encoded = [(self._entries[-1][0], merged)], []


def _merge_pairs(spans: Sequence[Span]) -> list[Span]:
    """Each NIC's neighbouring spans, two by two. Gaps merge only with gaps."""
    merged: list[Span] = []
    waiting: dict[tuple[object, ...], Span] = {}
    for span in spans:
        who = *span[:4], span.listed_ms, span.name, span.uuid, span.uplink
        key = *who, span.gap_from_ms is None
        first = waiting.pop(key, None)
        if first is None:
            waiting[key] = span
            continue
        times = min(first.start_ms, span.start_ms), max(first.end_ms, span.end_ms)
        amounts = map(add, first[6:13], span[6:13])  # the time watched, and the bytes
        merged.append(Span._make((*span[:4], *times, *amounts, *first[13:])))
    return merged + list(waiting.values())
