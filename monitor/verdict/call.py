"""A call in progress: its legs, and the evidence that they have gathered."""

import math
import uuid
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from monitor.calls.dialog import Dialog
from monitor.calls.progress import Agreement
from monitor.results import Stream
from monitor.verdict.flow import Flow, Place
from monitor.verdict.spans import Span, Spans, union
from monitor.wire.batch import Endpoint

if TYPE_CHECKING:
    from monitor.verdict.findings.fault import Fault

MAX_LEGS = 16
MAX_FLOWS = 32
"""Of one leg. Further ones are not judged, though their streams are recorded."""
MAX_STREAMS = 100
"""In one call's record."""


class Locate(Protocol):
    def __call__(self, endpoint: Endpoint, claim: bool = True) -> Place:
        """Without `claim`, a subnet that has no group gets none."""


@dataclass(slots=True, eq=False)
class Leg:
    """One dialog or, without SIP, the traffic between two ports."""

    call: "OpenCall"
    key: str
    """The Call-ID, or the two addresses."""
    dialog: Dialog | None
    seen_since: float
    flows: dict[tuple[str, str], Flow] = field(default_factory=dict)
    running: int = 0
    """How many of its streams are in progress."""
    is_reversed: bool = False
    """Whether its own caller is on the side of the call's callee."""
    sparse_sides: set[int] = field(default_factory=set)
    """Those that sent a lone packet, as one does that suppresses silence from the start."""

    def side_of(self, flow: Flow) -> int:
        """Whose voice a flow carries, in the call as a whole."""
        return flow.side ^ self.is_reversed

    def opposite_of(self, flow: Flow) -> Flow | None:
        """What comes back: between the same ports, or else the one running flow of the other side."""
        if exact := self.flows.get((flow.dst.address, flow.src.address)):
            return exact
        others = [other for other in self.flows.values() if other.side != flow.side and other.envelope]
        return others[0] if len(others) == 1 else None

    def agreements(self, until: float) -> Iterator[tuple[Span, Agreement]]:
        """Each time in which both sides had agreed to send audio. Without SIP there is none."""
        if dialog := self.dialog:
            agreements = dialog.progress.agreements
            ends = [*(later.since for later in agreements[1:]), dialog.ended_at or math.inf]
            for agreement, end in zip(agreements, ends, strict=False):
                if agreement.is_two_way and (start := max(agreement.since, self.seen_since)) < min(
                    end, until
                ):
                    yield (start, min(end, until)), agreement

    def two_way(self, until: float) -> Spans:
        """When the parties could expect to hear each other. Without SIP, that is taken to be always."""
        if not self.dialog:
            return [(self.seen_since, until)]
        return union(span for span, _ in self.agreements(until))


class Placement(NamedTuple):
    """Where a stream is in its call."""

    leg: Leg
    flow: Flow

    @property
    def side(self) -> int:
        return self.leg.side_of(self.flow)


@dataclass(slots=True, eq=False)
class OpenCall:
    opened_at: float
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    legs: list[Leg] = field(default_factory=list)
    merged_ids: list[str] = field(default_factory=list)
    ended_streams: list[tuple[Leg, Flow, Stream]] = field(default_factory=list)
    """The first `MAX_STREAMS`."""
    unpublished: list[tuple[Leg, Flow, Stream]] = field(default_factory=list)
    """Ended streams that wait for the call's findings."""

    # A long call is settled in parts, so that its evidence stays small.
    settled_until: float = -math.inf
    settled_faults: "list[Fault]" = field(default_factory=list)
    settled_talk: tuple["array[float]", "array[float]"] = field(
        default_factory=lambda: (array("d"), array("d"))
    )
    """The start and end of each party's talk spurts."""

    own_time: float | None = None
    """Of a call that comes as samples: how far they have come. It is judged by that, and not by the clock."""
    listened_until: float = 0.0
    judged_at: float = 0.0
    saved_at: float = 0.0
    has_raised: bool = False
    has_had_record: bool = False
    """Whether it only holds the last packets of a call that is over."""
    announced: "list[Fault]" = field(default_factory=list)
    """The faults that have been counted and logged."""

    def flows(self) -> Iterator[tuple[Leg, Flow]]:
        return ((leg, flow) for leg in self.legs for flow in leg.flows.values())

    def dialogs(self) -> list[Dialog]:
        return [leg.dialog for leg in self.legs if leg.dialog]

    def release(self) -> None:
        """Let go of the evidence now. Its parts refer to each other, so the collector would be slow."""
        for leg in self.legs:
            for flow in leg.flows.values():
                flow.envelope = None
                flow.earlier.clear()
            leg.flows.clear()
        self.legs, self.ended_streams, self.announced, self.settled_faults = [], [], [], []

    def absorb(self, other: "OpenCall") -> None:
        """Take over the legs of what was thought to be another call."""
        for leg in other.legs:
            leg.call = self
        self.legs, other.legs = self.legs + other.legs, []
        self.merged_ids += [*other.merged_ids, other.id]
        self.ended_streams = (self.ended_streams + other.ended_streams)[:MAX_STREAMS]
        self.unpublished += other.unpublished
        self.settled_faults += other.settled_faults
        self.announced += other.announced
