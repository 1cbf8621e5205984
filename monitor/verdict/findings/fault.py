"""What the rules in this package find. `record` turns a fault into the finding that users see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from monitor.results import FindingKind, Severity
from monitor.verdict.flow import Flow, Place
from monitor.verdict.route import Direction
from monitor.verdict.spans import Spans
from monitor.verdict.suspicion import Suspicion
from monitor.wire.batch import Endpoint


class Context(NamedTuple):
    """What the rules know beyond the call."""

    now: float
    heard_until: float
    """Up to this time the call's audio has been sorted into sounds."""
    locate: Callable[[Endpoint], Place]
    suspicion: Suspicion
    blind: Spans
    """When a tap missed packets."""


@dataclass(frozen=True, slots=True)
class Fault:
    """Times are on the capture's clock."""

    kind: FindingKind
    severity: Severity
    start: float
    end: float
    place: Place
    """Where it entered."""
    side: int | None
    """Whose voice suffered."""
    sentence: str
    """A template. It may name `talker`, `listener`, `host`, `length` and the `measures`."""
    measures: Mapping[str, float] = field(default_factory=dict)
    flows: tuple[Flow, ...] = ()
    """Those that it marks."""
    rests_on_absence: bool = False
    """Whether its only evidence is packets that did not come, which a faulty mirror port explains too."""


def first_to_show(direction: Direction, shows: Callable[..., bool], *arguments: Any) -> Direction:
    """Where a fault entered: the hop nearest the talker for which `shows(hop, *arguments)` holds."""
    return next((earlier for earlier in direction.upstream if shows(earlier, *arguments)), direction)
