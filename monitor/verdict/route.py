"""The route of a call's audio: its flows paired into hops, and the hops in order from caller to callee."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from monitor.calls.dialog import CALLEE, CALLER
from monitor.verdict.call import Leg, OpenCall
from monitor.verdict.flow import Flow, Place
from monitor.verdict.hearing.activity import Sound
from monitor.verdict.spans import Spans, intersection, length, union

RUN_ON_SECONDS = 2.5
"""Media that a re-INVITE moves may flow on the old path for this long too."""


@dataclass(eq=False)
class Direction:
    """One party's voice on one hop. It has no flows if nothing was sent, and several if a port changed."""

    hop: "Hop"
    side: int
    flows: list[Flow] = field(default_factory=list)
    upstream: "list[Direction]" = field(default_factory=list)
    """The same voice on the hops before, the one nearest the talker first."""
    downstream: "list[Direction]" = field(default_factory=list)
    """On the hops after, the one nearest the listener first."""

    @property
    def back(self) -> "Direction":
        return self.hop.directions[1 - self.side]

    @property
    def sender(self) -> Place:
        return self.flows[-1].src if self.flows else self.back.flows[-1].dst

    @property
    def receiver(self) -> Place:
        return self.flows[-1].dst if self.flows else self.back.flows[-1].src

    def spans(self, of: Callable[[Flow], Spans]) -> Spans:
        return of(self.flows[0]) if len(self.flows) == 1 else union(*map(of, self.flows))

    @property
    def was_heard(self) -> bool:
        """Whether its audio was decoded. Comfort noise alone gives none, and is silence."""
        return any(flow.was_heard or not flow.unheard for flow in self.flows)

    def sound(self, sound: Sound) -> Spans:
        return self.spans(lambda flow: flow.sounds[sound])

    @cached_property
    def flowing(self) -> Spans:
        return self.spans(lambda flow: flow.flowing)

    @cached_property
    def talk(self) -> Spans:
        return self.spans(lambda flow: flow.talk)

    @cached_property
    def unheard(self) -> Spans:
        """When the monitor cannot tell what it held."""
        return self.spans(lambda flow: union(flow.unheard, flow.unseen))


class Hop:
    """Two hosts that exchange audio."""

    def __init__(self, leg: Leg) -> None:
        self.leg = leg
        self.directions = Direction(self, CALLER), Direction(self, CALLEE)

    @property
    def hosts(self) -> tuple[str, str]:
        """The one on the caller's side first."""
        return self.directions[CALLER].sender.host, self.directions[CALLEE].sender.host

    @cached_property
    def flowing(self) -> Spans:
        return union(*(direction.flowing for direction in self.directions))


def trace(call: OpenCall) -> list[Hop]:
    """The call's hops. Of those in series, the one nearest the caller comes first."""
    hops = [hop for leg in call.legs for hop in _pair(leg)]
    for one, other in combinations(hops, 2):
        if order := _order(one, other):
            near, far = (one, other) if order > 0 else (other, one)
            for side, (before, after) in enumerate(((near, far), (far, near))):
                after.directions[side].upstream.append(before.directions[side])
                before.directions[side].downstream.append(after.directions[side])
    directions = [direction for hop in hops for direction in hop.directions] if len(hops) > 1 else []
    places = {direction: len(direction.upstream) for direction in directions}
    for direction in directions:
        direction.upstream.sort(key=places.__getitem__)
        direction.downstream.sort(key=places.__getitem__, reverse=True)
    return sorted(hops, key=lambda hop: len(hop.directions[CALLER].upstream))


def at_source(hops: Iterable[Hop], side: int) -> list[Direction]:
    """A party's voice where the tap first sees it."""
    return [hop.directions[side] for hop in hops if not hop.directions[side].upstream]


def _pair(leg: Leg) -> list[Hop]:
    """Flows between the same two ports are a hop. A lone flow joins one that shares an end with it."""
    flows = {key: flow for key, flow in leg.flows.items() if flow.flowing}
    hops, lone = [], []
    for (src, dst), flow in flows.items():
        if not (opposite := flows.get((dst, src))) or opposite is flow:
            lone.append(flow)
        elif src < dst:
            hops.append(hop := Hop(leg))
            # Where SDP names the two ports for one side, the packets are the surer evidence.
            hop.directions[leg.side_of(flow)].flows.append(flow)
            hop.directions[1 - leg.side_of(flow)].flows.append(opposite)
    for flow in lone:
        directions = [hop.directions[leg.side_of(flow)] for hop in hops]
        directions += (own.back for own in directions.copy() if _is_reverse(flow, own))
        fit, direction = max(
            ((_fit(flow, own), own) for own in directions), key=lambda pair: pair[0], default=(0, None)
        )
        if not (fit and direction):
            hops.append(Hop(leg))
            direction = hops[-1].directions[leg.side_of(flow)]
        direction.flows.append(flow)
    return hops


def _is_reverse(flow: Flow, direction: Direction) -> bool:
    """Whether it goes back between the same two hosts. That is surer than the side that SDP gives it."""
    hosts = direction.receiver.host, direction.sender.host
    return (flow.src.host, flow.dst.host) == hosts and flow.src.host != flow.dst.host


def _fit(flow: Flow, direction: Direction) -> int:
    if any(length(intersection(flow.flowing, other.flowing)) > RUN_ON_SECONDS for other in direction.flows):
        return 0
    ends = (flow.src, direction.sender), (flow.dst, direction.receiver)
    return sum((own.host == other.host) + 2 * (own.address == other.address) for own, other in ends)


def _order(one: Hop, other: Hop) -> int:
    """1 if `one` lies between the caller and `other`, -1 if the reverse, and 0 if they are not in series."""
    if length(intersection(one.flowing, other.flowing)) <= RUN_ON_SECONDS:
        return 0
    (a, b), (c, d) = one.hosts, other.hosts
    if (b == c) != (d == a):
        return 1 if b == c else -1
    if (a == c or b == d) and b != c:  # Two forks, or two members of a conference.
        return 0
    pairs = [(one.directions[side], other.directions[side]) for side in (CALLER, CALLEE)]
    (forth, later), (back, earlier) = pairs
    votes = (
        _repeats(later, forth) + _repeats(back, earlier) - _repeats(forth, later) - _repeats(earlier, back)
    )
    if not votes:  # A relay sends nothing before it has received it.
        votes = sum(
            sign * (second.flows[0].started_at - first.flows[0].started_at)
            for sign, (first, second) in zip((1, -1), pairs, strict=True)
            if first.flows and second.flows
        ) or len(forth.flows) + len(earlier.flows) - len(later.flows) - len(back.flows)
    return 1 if votes >= 0 else -1


def _repeats(later: Direction, earlier: Direction) -> float:
    return float(any(not flow.earlier.isdisjoint(earlier.flows) for flow in later.flows))
