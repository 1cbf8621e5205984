"""Decides which legs are one call: by their headers, their media addresses or their speech."""

from monitor.calls.links import Link
from monitor.verdict.call import MAX_LEGS, Leg, Placement
from monitor.verdict.flow import Flow
from monitor.wire.sip import user_of

_ANSWERED_TOGETHER_SECONDS = 2.0
_TURN_SECONDS = 20.0
_MAX_KEYS = 64  # Of one leg, and so many matches of its speech too.

_Key = tuple[object, ...]


class Joiner:
    def __init__(self) -> None:
        self._offers: dict[_Key, Leg] = {}
        self._keys: dict[Leg, set[_Key]] = {}
        self._matches: dict[Leg, dict[tuple[int, Leg, int], float]] = {}
        """For a leg: when a side of it last carried speech that a side of another leg had carried before."""

    def follow_signalling(self, leg: Leg) -> None:
        assert leg.dialog
        links, leg.dialog.links = leg.dialog.links, []
        for link in links:
            if link.is_sought and (other := self._offers.get(link.key)):
                join(other, leg)
            self._offer(link, leg)
        self._follow_media(leg)

    def _follow_media(self, leg: Leg) -> None:
        """A B2BUA that steps out of the media path leaves both its dialogs with the same two endpoints."""
        dialog = leg.dialog
        if not (dialog and dialog.is_up and dialog.progress.agreements):
            return
        endpoints = dialog.progress.agreements[-1].endpoints
        link = Link(("media", endpoints))
        if len(endpoints) != 2 or link.key in self._keys.get(leg, ()):
            return
        other = self._offers.get(link.key)
        # A load generator gives all its calls the same ports, but they also share their SIP's hosts.
        if other and other.dialog and other.dialog.is_up and other.dialog.hops.keys().isdisjoint(dialog.hops):
            join(other, leg)
            self._offer(link, leg)
            del self._offers[link.key]
        else:
            self._offer(link, leg)

    def _offer(self, link: Link, leg: Leg) -> None:
        if link.is_offered and len(keys := self._keys.setdefault(leg, set())) < _MAX_KEYS:
            keys.add(link.key)
            self._offers[link.key] = leg

    def follow_speech(self, later: Placement, earlier: Placement) -> None:
        """One flow carries speech that another carried a moment before.

        That alone may be an announcement that two callers hear. A relay passes speech on in both directions.
        """
        (leg, flow), (earlier_leg, earlier_flow) = later, earlier
        if leg.call is not earlier_leg.call and _may_be_relayed(flow, earlier_flow):
            now, matches = flow.listened_until, self._matches.setdefault(leg, {})
            matches[flow.side, earlier_leg, earlier_flow.side] = now
            if len(matches) > _MAX_KEYS:
                del matches[next(iter(matches))]
            mirrored_at = self._matches.get(earlier_leg, {}).get((1 - earlier_flow.side, leg, 1 - flow.side))
            if (mirrored_at and now - mirrored_at < _TURN_SECONDS) or _is_plainly_relayed(later, earlier):
                join(earlier_leg, leg, is_reversed=later.side != earlier.side)
        if leg.call is earlier_leg.call and len(flow.earlier) < _MAX_KEYS:
            flow.earlier.add(earlier_flow)

    def forget(self, leg: Leg) -> None:
        self._matches.pop(leg, None)
        for key in self._keys.pop(leg, ()):
            if self._offers.get(key) is leg:
                del self._offers[key]


def join(one: Leg, other: Leg, is_reversed: bool = False) -> None:
    """The older call goes on. With `is_reversed`, the caller of each is on the side of the other's callee."""
    older, newer = sorted((one.call, other.call), key=lambda call: call.opened_at)
    if older is not newer and len(older.legs) + len(newer.legs) <= MAX_LEGS:
        for leg in newer.legs:
            leg.is_reversed ^= is_reversed
        older.absorb(newer)


def _may_be_relayed(flow: Flow, earlier: Flow) -> bool:
    """Two flows from one host, or to one, are side by side, unless the audio passes through that host."""
    is_parallel = flow.src.host == earlier.src.host or flow.dst.host == earlier.dst.host
    return flow.src.host == earlier.dst.host or not is_parallel


def _is_plainly_relayed(later: Placement, earlier: Placement) -> bool:
    """Whether the same speech in one direction is proof enough, as it has to be when the other is broken."""
    (leg, flow), (earlier_leg, earlier_flow) = later, earlier
    has_one_sender = flow.src.host == earlier_flow.src.host
    if (dialog := leg.dialog) and (other := earlier_leg.dialog):
        if has_one_sender or not (
            dialog.caller and other.caller and dialog.answered_at and other.answered_at
        ):
            return False
        is_together = abs(dialog.answered_at - other.answered_at) < _ANSWERED_TOGETHER_SECONDS
        return (
            is_together and flow.side == earlier_flow.side and user_of(dialog.caller) == user_of(other.caller)
        )
    passes_a_host = flow.src.host == earlier_flow.dst.host
    if passes_a_host and not has_one_sender:
        return True
    are_lone = not (
        dialog or earlier_leg.dialog or leg.opposite_of(flow) or earlier_leg.opposite_of(earlier_flow)
    )
    return are_lone and (passes_a_host or not has_one_sender)
