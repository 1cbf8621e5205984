"""Faults that the packets and RTCP show: loss ahead of the tap, loss beyond it, and delay."""

from collections.abc import Iterator, Sequence
from statistics import median

from monitor.verdict import policy
from monitor.verdict.findings.fault import Fault, first_to_show
from monitor.verdict.flow import Flow, Loss
from monitor.verdict.route import Direction, Hop
from monitor.verdict.spans import overlap

_SPELL_GAP_SECONDS = 3.0
_FEWEST_PACKETS = 12  # A sender that suppresses silence may send only a few in all.
_REPAIRABLE_RATIO, _REPAIRED_SHARE = 0.2, 0.8
_FEWEST_LOOPS = 2


def lost_packets(direction: Direction) -> Iterator[Fault]:
    """Packets that were lost or too late when they passed the tap."""
    for flow in direction.flows:
        for start, end, ratio in _spells(flow.losses):
            scored_seconds = overlap(flow.scored, start, end)
            sounds_clear = overlap(flow.clear, start, end) > _REPAIRED_SHARE * scored_seconds > 0
            origin = first_to_show(direction, loses_over, ratio / 2, start, end)
            yield Fault(
                "dropouts",
                "note" if sounds_clear and flow.corrects_errors and ratio < _REPAIRABLE_RATIO else "bad",
                start,
                end,
                origin.sender,
                direction.side,
                "{loss_ratio:.0%} of the packets with {talker}'s voice were lost or late for {length}, "
                "on the way from {host}",
                {"loss_ratio": ratio},
                (flow, *origin.flows),
            )


def reported_loss(direction: Direction) -> Iterator[Fault]:
    """Loss that only the receiver saw. A relay may pass on the report of the receiver behind it."""
    for flow in direction.flows:
        for start, end, ratio in _spells(flow.reported_losses):
            later_flows = (own for later in direction.downstream for own in later.flows)
            if all(
                _ratio(own.losses + own.reported_losses, own, start, end) < ratio / 2 for own in later_flows
            ):
                yield Fault(
                    "dropouts",
                    "bad",
                    start,
                    end,
                    flow.dst,
                    direction.side,
                    "{host} reported that {reported_loss_ratio:.0%} of the packets with {talker}'s voice "
                    "were lost beyond the tap, for {length}",
                    {"reported_loss_ratio": ratio},
                    (flow,),
                )


def delay(hops: Sequence[Hop]) -> Iterator[Fault]:
    """Half of the round trips from the tap to each party, by RTCP or by the delay of an echo."""
    if not any(flow.loops or flow.echoes for hop in hops for own in hop.directions for flow in own.flows):
        return
    last_hops = [[own for hop in hops if not (own := hop.directions[side]).downstream] for side in range(2)]
    seconds = sum(max(map(round_trip_seconds, side), default=0.0) for side in last_hops) / 2
    if seconds > policy.BAD_DELAY_SECONDS:
        far = max(last_hops[0] + last_hops[1], key=round_trip_seconds)
        yield Fault(
            "delay",
            "bad",
            far.hop.flowing[0][0],
            far.hop.flowing[-1][1],
            far.receiver,
            None,
            "Speech took {delay_seconds:.2f} s each way, most of it between the tap and {host}",
            {"delay_seconds": seconds},
            tuple(far.flows),
        )


def round_trip_seconds(direction: Direction) -> float:
    """From the tap to the receiver and back, or 0 if nothing shows it."""
    loops = [seconds for flow in direction.flows for seconds in flow.loops[1::2]]
    if len(loops) < _FEWEST_LOOPS:
        echoes = (echo for flow in direction.back.flows for *_, echo in flow.echoes)
        loops = [echo.delay_seconds for echo in echoes if not echo.is_loopback]
    return median(loops) if len(loops) >= _FEWEST_LOOPS else 0.0


def loses_over(direction: Direction, ratio: float, start: float, end: float) -> bool:
    return any(_ratio(flow.losses, flow, start, end) > ratio for flow in direction.flows)


def _ratio(losses: Sequence[Loss], flow: Flow, start: float, end: float) -> float:
    lost_seconds = sum(loss.lost_seconds for loss in losses if loss.start < end and loss.end > start)
    return lost_seconds / max(overlap(flow.flowing, start, end), 1.0)


def _spells(losses: Sequence[Loss]) -> Iterator[tuple[float, float, float]]:
    """The start, end and loss ratio of each stretch that is lossy enough for long enough."""
    spell: list[Loss] = []
    for loss in losses:
        if loss.missing >= policy.BAD_LOSS_RATIO / 2 * loss.expected:
            if spell and loss.start - spell[-1].end > _SPELL_GAP_SECONDS:
                yield from _judged(spell)
                spell = []
            spell.append(loss)
    if spell:
        yield from _judged(spell)


def _judged(spell: Sequence[Loss]) -> Iterator[tuple[float, float, float]]:
    """The part of a spell that exceeds the limit by most, so that light loss around it cannot dilute it."""
    best, first, excess = (0.0, 0, 0), 0, 0.0
    for index, loss in enumerate(spell):
        excess -= policy.BAD_LOSS_RATIO * (max(loss.start - spell[index - 1].end, 0.0) if index else 0.0)
        if excess <= 0:
            first, excess = index, 0.0
        excess += loss.lost_seconds - policy.BAD_LOSS_RATIO * loss.seconds
        best = max(best, (excess, first, index + 1))
    part = spell[best[1] : best[2]]
    is_long = sum(loss.seconds for loss in part) >= policy.FAULT_SECONDS
    if is_long and sum(loss.missing for loss in part) >= _FEWEST_PACKETS:
        start, end = part[0].start, part[-1].end
        yield start, end, sum(loss.lost_seconds for loss in part) / (end - start)
