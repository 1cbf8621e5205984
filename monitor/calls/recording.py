"""A SIPREC dialog (RFC 7866). Both its streams flow to the recorder, and each carries one party of a call."""

from collections.abc import Sequence

from monitor.wire.sdp import MediaSection
from monitor.wire.siprec import Metadata


class RecordingSession:
    def __init__(self) -> None:
        self.metadata = Metadata()
        self.sides: dict[int, int] = {}
        """Whose voice each media section carries, by its place in the SDP. Further ones are no party's."""
        self._labels: dict[int, str | None] = {}

    def take_offer(self, sections: Sequence[MediaSection]) -> None:
        """Of the recording client. The first participant in the metadata is taken for the caller."""
        offered = [at for at, section in enumerate(sections) if section.kind == "audio" and section.port]
        self.sides = {at: side for at, side in self.sides.items() if at in offered}
        self._labels = {at: sections[at].value("label") for at in offered}
        caller = next(iter(self.metadata.names), None)
        new = [at for at in offered if at not in self.sides][: 2 - len(self.sides)]
        for at in sorted(new, key=lambda at: self.metadata.sender_of(self._labels[at]) != caller):
            sender = self.metadata.sender_of(self._labels[at])
            is_lone_callee = len(offered) == 1 and sender not in (None, caller)
            self.sides[at] = int(0 in self.sides.values() or is_lone_callee)

    def parties(self) -> list[str | None]:
        """The names of the caller and the callee: who sends each side's stream, or else who is left."""
        names = self.metadata.names
        senders = {side: self.metadata.sender_of(self._labels[at]) for at, side in self.sides.items()}
        others = (id for id in names if id not in senders.values())
        return [names.get(senders.get(side) or next(others, "")) or None for side in range(2)]

    def direction(self, sections: Sequence[MediaSection]) -> str | None:
        """That of an ordinary call in the same state: a pause is a hold, and one stream is not two-way."""
        recorded = [sections[at] for at in self.sides if at < len(sections) and sections[at].port]
        if any(section.direction == "inactive" for section in recorded):
            return "inactive"
        return "sendrecv" if len(recorded) == 2 else None
