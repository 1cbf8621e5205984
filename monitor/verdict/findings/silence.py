"""Faults of absence: a side that sends no packets or no speech, and a call with no audio at all.

Mute, silence suppression and a recorder look the same in the silent direction. So the evidence is elsewhere:
in a party that calls out in vain, in speech that enters a relay, or in a sender that had never paused.
"""

import math
from collections.abc import Iterator, Sequence

from monitor.calls.dialog import CALLER
from monitor.results import FindingKind, Severity
from monitor.verdict import policy
from monitor.verdict.call import Leg
from monitor.verdict.findings.fault import Context, Fault
from monitor.verdict.findings.pauses import (
    enters_relay,
    follows_a_beep,
    is_passed_on,
    may_pause,
    suppresses_silence,
    tries_in_vain,
)
from monitor.verdict.flow import Flow, Place
from monitor.verdict.hearing.activity import Sound
from monitor.verdict.route import RUN_ON_SECONDS, Direction, Hop
from monitor.verdict.spans import Span, difference, intersection, length, overlap, union

_TOGETHER_SECONDS = 1.0


def no_packets(direction: Direction, context: Context) -> Iterator[Fault]:
    """One side's packets flow while the other's do not."""
    back, shortest = direction.back, policy.NO_PACKETS_SECONDS
    for agreed, _ in direction.hop.leg.agreements(context.now):
        for gap in difference([agreed], direction.flowing, shortest):
            alone = difference(intersection([gap], back.flowing), direction.spans(lambda flow: flow.unseen))
            if length(alone) < shortest or is_passed_on(direction, stretch := (alone[0][0], alone[-1][1])):
                continue
            is_proved = tries_in_vain(back, stretch) or enters_relay(direction, stretch)
            if is_proved or _is_outage(direction, gap, agreed, context):
                sentence = "{listener} did not hear {talker} for {length}: no packets came from {host}"
                yield _fault("one_way", "bad", direction, stretch, sentence, not is_proved)
            elif length(alone) >= policy.SILENCE_SECONDS:
                sentence = "{host} sent no packets for {length}, as a recorder or a silent listener may"
                yield _fault("one_way", "note", direction, stretch, sentence)


def no_speech(direction: Direction, context: Context) -> Iterator[Fault]:
    """Packets flow, and hold nothing but silence or steady noise."""
    back, two_way = direction.back, direction.hop.leg.two_way(context.heard_until)
    two_way = intersection(two_way, [(direction.hop.leg.call.settled_until, math.inf)])
    if not (stretches := difference(two_way, direction.talk, policy.FAULT_SECONDS)):
        return
    stretches = intersection(stretches, union(direction.flowing, bridge=policy.NO_PACKETS_SECONDS))
    others = union(direction.spans(Flow.signs_of_life), direction.sound(Sound.STATIC), direction.unheard)
    for stretch in difference(stretches, others, policy.FAULT_SECONDS):
        if is_passed_on(direction, stretch):
            continue
        if enters_relay(direction, stretch):
            sentence = "{talker}'s voice went into {host}, and for {length} only silence came out"
            yield _fault("no_speech", "bad", direction, stretch, sentence)
        elif tries_in_vain(back, stretch) and not follows_a_beep(direction, stretch[0]):
            sentence = "{listener} kept calling out for {length}, and {host} sent no speech in reply"
            yield _fault("no_speech", "bad", direction, stretch, sentence)
        elif stretch[1] - stretch[0] >= policy.SILENCE_SECONDS:
            has_spoken = any(flow.has_talked for flow in direction.flows)
            if (
                not has_spoken or overlap(back.talk, *stretch) < policy.FAULT_SECONDS
            ):  # Else it was listening.
                yield _fault("no_speech", "note", direction, stretch, "{talker} said nothing for {length}")


def dead_line(hop: Hop, context: Context) -> Iterator[Fault]:
    """Neither side has ever sent anything but digital silence, which no microphone gives."""
    forth, back = hop.directions
    flows = (*forth.flows, *back.flows)
    if forth.upstream or back.upstream or any(flow.has_made_a_sound for flow in flows) or not hop.leg.dialog:
        return
    both = intersection(intersection(forth.flowing, back.flowing), hop.leg.two_way(context.heard_until))
    for start, end in difference(both, union(forth.unheard, back.unheard), policy.SILENCE_SECONDS):
        place = forth.sender
        sentence = "Both sides sent nothing but digital silence for {length}"
        yield Fault("dead_air", "bad", start, end, place, None, sentence, {}, flows)


def missing(leg: Leg, hops: Sequence[Hop], context: Context) -> Iterator[Fault]:
    """No packets flow either way, though the dialog is up and the tap should see them."""
    for agreed, agreement in leg.agreements(context.now):
        addresses = {str(endpoint) for endpoint in agreement.endpoints} if len(leg.call.legs) > 1 else ()
        own = [hop for hop in hops if hop.leg is leg or hop.directions[CALLER].sender.address in addresses]
        flowing = own[0].flowing if len(own) == 1 else union(*(hop.flowing for hop in own))
        for start, end in difference([agreed], flowing, policy.NO_PACKETS_SECONDS):
            if overlap(context.blind, start, end):
                continue
            if before := [hop for hop in own if overlap(hop.flowing, agreed[0] + RUN_ON_SECONDS, start)]:
                yield from _stopped(before[-1], (start, end), context)
            elif agreement.direct_path and not (suppresses_silence(leg, 0) or suppresses_silence(leg, 1)):
                caller, callee = map(context.locate, agreement.direct_path)
                place = _likelier(caller, callee, start, context)
                is_only_late = end < agreed[1] and end - start < policy.SILENCE_SECONDS
                severity: Severity = "note" if is_only_late else "bad"
                sentence = "The call was answered, but for {length} no packets flowed to or from {host}"
                yield Fault("missing", severity, start, end, place, None, sentence, rests_on_absence=True)


def _stopped(hop: Hop, stretch: Span, context: Context) -> Iterator[Fault]:
    """Until a BYE or a packet shows that the call was still up, the capture may have missed a hang-up."""
    start, end = stretch
    flows = tuple(flow for own in hop.directions for flow in own.flows)
    if end - start < policy.FAULT_SECONDS or any(flow.said_goodbye for flow in flows):
        return
    steady = [own for own in hop.directions if own.flows and not suppresses_silence(hop.leg, own.side)]
    stopped_together = sum(overlap(own.flowing, start - _TOGETHER_SECONDS, start) > 0 for own in steady) == 2
    if places := [own.sender for own in steady if stopped_together or not may_pause(own, start)]:
        place = _likelier(places[0], places[-1], start, context)
        severity: Severity = "bad" if end < context.now else "note"
        sentence = "All audio to and from {host} stopped for {length} while the call was up"
        yield Fault("missing", severity, start, end, place, None, sentence, {}, flows)


def _is_outage(direction: Direction, gap: Span, agreed: Span, context: Context) -> bool:
    """Whether a sender that has no reason to pause sent nothing."""
    (start, end), leg = gap, direction.hop.leg
    # One that began before the call was last settled has been judged, with evidence that is now gone.
    if start < leg.call.settled_until or any(flow.said_goodbye for flow in direction.flows):
        return False
    if start - agreed[0] > RUN_ON_SECONDS:
        return start <= context.heard_until and not may_pause(direction, start)
    # A PBX may answer, and wait a moment before it plays anything.
    is_only_late = end < agreed[1] and end - start < policy.SILENCE_SECONDS
    return not (is_only_late or suppresses_silence(leg, direction.side))


def _likelier(one: Place, other: Place, since: float, context: Context) -> Place:
    """Of two ends that are both silent."""
    return max(one, other, key=lambda place: context.suspicion.of(place.group, since))


def _fault(
    kind: FindingKind,
    severity: Severity,
    silent: Direction,
    stretch: Span,
    sentence: str,
    by_absence: bool = False,
) -> Fault:
    """A `one_way` marks the flow that goes unanswered, and any other kind the silent one."""
    marked = tuple((silent.back if kind == "one_way" else silent).flows)
    return Fault(kind, severity, *stretch, silent.sender, silent.side, sentence, {}, marked, by_absence)
