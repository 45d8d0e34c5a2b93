"""What one target has for the store, until the persister takes it."""

from countermon.store.records import Batch, Claim, GuestName, Incident, Span, StoredEvent

MILLISECOND_NS = 1_000_000


class Outbox:
    def __init__(self) -> None:
        self.wall_offset_ns = 0  # Unix time less our clock, as of the last poll
        self.names: list[GuestName] = []
        self.spans: list[Span] = []
        self.claims: list[Claim] = []
        self.events: list[StoredEvent] = []
        self.incidents: list[Incident] = []

    def wall_ms(self, time_ns: int) -> int:
        return (time_ns + self.wall_offset_ns) // MILLISECOND_NS

    def take(self) -> Batch | None:
        batch = Batch(self.names, self.spans, self.claims, self.events, self.incidents)
        self.names, self.spans, self.claims, self.events, self.incidents = [], [], [], [], []
        return batch if any(batch) else None
