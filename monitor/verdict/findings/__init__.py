"""The rules that find what was wrong in a call. Each is a pure function of the call's evidence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from monitor.verdict import policy
from monitor.verdict.call import OpenCall
from monitor.verdict.findings import damage, echo, network, silence
from monitor.verdict.findings.fault import Context, Fault
from monitor.verdict.route import Hop

MAX_FAULTS = 64
_SAME_SPELL_SECONDS = 3.0
# Where one of these is found, the low scores of the same voice have no other cause.
_EXPLAIN_LOW_SCORES = frozenset({"one_way", "missing", "no_speech", "garbled"})


def find_faults(call: OpenCall, hops: Sequence[Hop], context: Context) -> list[Fault]:
    """Those since the call was last settled."""
    faults = list(_measured(call, hops, context))
    directions = (direction for hop in hops for direction in hop.directions)
    heard = [fault for direction in directions for fault in damage.low_scores(direction)]
    faults += [fault for fault in heard if not any(_explains(other, fault) for other in faults)]
    return [fault for fault in faults if fault.end > call.settled_until]


def _measured(call: OpenCall, hops: Sequence[Hop], context: Context) -> Iterator[Fault]:
    for leg in call.legs:
        yield from silence.missing(leg, hops, context)
    yield from network.delay(hops)
    for hop in hops:
        for direction in hop.directions:
            yield from silence.no_packets(direction, context)
            yield from network.lost_packets(direction)
            yield from network.reported_loss(direction)
        if heard := [own for own in hop.directions if own.was_heard]:
            yield from silence.dead_line(hop, context)
        for direction in heard:
            yield from silence.no_speech(direction, context)
            yield from echo.talker_echo(direction)
            yield from damage.static(direction)


def _explains(fault: Fault, low_scores: Fault) -> bool:
    if fault.severity != "bad" or fault.side not in (None, low_scores.side):
        return False
    shared_seconds = min(fault.end, low_scores.end) - max(fault.start, low_scores.start)
    is_cause = fault.kind in _EXPLAIN_LOW_SCORES or (fault.kind, fault.place) == (
        "dropouts",
        low_scores.place,
    )
    return is_cause and 2 * shared_seconds > low_scores.end - low_scores.start


def merge(faults: Iterable[Fault]) -> list[Fault]:
    """One fault for each spell of one kind at one host, in the words of its worst part. Worst first."""
    merged: list[Fault] = []
    for fault in sorted(faults, key=lambda fault: -policy.rank(fault.severity)):
        for index, known in enumerate(merged):
            if is_same(known, fault):
                start, end = min(known.start, fault.start), max(known.end, fault.end)
                flows = tuple(dict.fromkeys(known.flows + fault.flows))
                merged[index] = replace(known, start=start, end=end, flows=flows)
                break
        else:
            merged.append(fault)
    return sorted(merged, key=lambda fault: (-policy.rank(fault.severity), fault.start - fault.end))[
        :MAX_FAULTS
    ]


def is_same(one: Fault, other: Fault) -> bool:
    has_one_cause = (one.kind, one.place.host, one.side) == (other.kind, other.place.host, other.side)
    return has_one_cause and max(one.start, other.start) <= min(one.end, other.end) + _SAME_SPELL_SECONDS
