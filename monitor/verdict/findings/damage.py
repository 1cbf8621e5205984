"""Faults that the audio shows: low scores that last, and static."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from monitor.results import Cause, Severity
from monitor.verdict import policy
from monitor.verdict.findings.echo import has_echo, is_loopback
from monitor.verdict.findings.fault import Fault, first_to_show
from monitor.verdict.findings.network import loses_over
from monitor.verdict.flow import Flow, LowWindow
from monitor.verdict.hearing.activity import Sound
from monitor.verdict.route import Direction
from monitor.verdict.spans import difference, length, overlap

_SMEAR_SECONDS = 3.0  # Windows overlap, so a fault lowers them for this much longer than it lasts.
_GOOD_GAP_SECONDS, _FITFUL_GAP_SECONDS, _FITFUL_SHARE, _PAUSE_SECONDS = 2.5, 7.5, 0.4, 15.0
_OTHER_TALK_SECONDS, _RELAY_DELAY_SECONDS = 1.5, 1.0
_TRACE_RATIO = 0.02  # From here up, loss on an earlier hop can explain damage on a later one.
_LEAST_HARM = 0.1
_COSTS_OF_A_CODEC = ("distortion", "bandwidth")

_SYMPTOMS: dict[Cause, str] = {
    "dropouts": "broke up",
    "dead_air": "fell silent",
    "noise": "was covered by noise",
    "echo": "sounded echoing or hollow",
    "clipping": "was clipped",
    "bandwidth": "sounded muffled or thin",
    "too_quiet": "was too quiet",
    "too_loud": "was too loud",
    "distortion": "was distorted",
}


def low_scores(direction: Direction) -> Iterator[Fault]:
    for flow in direction.flows:
        for spell in _spells(flow, direction):
            harm: Counter[Cause] = Counter()
            for window in spell:
                harm.update({window.cause: policy.BAD_MOS - window.mos + _LEAST_HARM})
            cause = harm.most_common(1)[0][0]
            origin = _origin(direction, spell, cause)
            measures = {"mos": fmean(window.mos for window in spell)}
            sentence = f"{{talker}}'s voice {_SYMPTOMS[cause]} for {{length}} (MOS {{mos:.1f}}) "
            if origin is direction and _share(spell, "leg") > 0.5:
                sentence += "as it passed through {host}"
                measures |= _gain(flow)
            else:
                sentence += "as it came from {host}"
            times, flows = (spell[0].start, spell[-1].end), (flow, *origin.flows)
            yield Fault(
                cause,
                _severity(spell, cause),
                *times,
                origin.sender,
                direction.side,
                sentence,
                measures,
                flows,
            )


def static(direction: Direction) -> Iterator[Fault]:
    for start, end in direction.sound(Sound.STATIC):
        if end - start >= policy.FAULT_SECONDS and not _is_data_call(direction, start, end):
            place = first_to_show(direction, _has_static, start, end).sender
            sentence = (
                "{host} sent static in place of {talker}'s voice for {length}: a wrong key, codec or packing"
            )
            yield Fault(
                "garbled", "bad", start, end, place, direction.side, sentence, {}, tuple(direction.flows)
            )


def _is_data_call(direction: Direction, start: float, end: float) -> bool:
    """A fast modem sounds like static. But tones go before it, and nobody talks to it."""
    handshakes = (own.spans(lambda flow: flow.not_speech) for own in direction.hop.directions)
    has_handshake = any(overlap(spans, -math.inf, start + _SMEAR_SECONDS) for spans in handshakes)
    return (
        has_handshake and overlap(direction.back.spans(lambda flow: flow.scored), start, end) < _SMEAR_SECONDS
    )


def _has_static(direction: Direction, start: float, end: float) -> bool:
    return 2 * overlap(direction.sound(Sound.STATIC), start, end) > end - start


def _severity(spell: Sequence[LowWindow], cause: Cause) -> Severity:
    """What differs from a known prompt, or from the leg before, is the path's doing whatever its cause."""
    is_transcoding = cause in _COSTS_OF_A_CODEC and _share(spell, "leg") > 0.5
    if _share(spell, None) < 0.5 and not is_transcoding:
        return "bad"
    if cause in policy.OWN_CAUSES:
        return "poor"
    is_ruined = _is_long([window for window in spell if window.mos < policy.RUINED_MOS])
    return "bad" if cause == "dropouts" or is_ruined else "poor"


def _share(spell: Sequence[LowWindow], reference: str | None) -> float:
    return sum(window.reference == reference for window in spell) / len(spell)


def _origin(direction: Direction, spell: Sequence[LowWindow], cause: Cause) -> Direction:
    start, end = spell[0].start, spell[-1].end
    seconds = length((window.start, window.end) for window in spell)

    def shows(earlier: Direction) -> bool:
        # A relay conceals the loss that reaches it in its own way, and so differs from the leg before.
        if cause not in policy.OWN_CAUSES and loses_over(earlier, _TRACE_RATIO, start, end):
            return True
        low = sorted((window.start, window.end) for flow in earlier.flows for window in flow.low_windows)
        return _share(spell, "leg") <= 0.5 and overlap(low, start, end) > seconds / 3

    if is_loopback(direction) and shows(direction.back):
        direction = direction.back
    return first_to_show(direction, shows)


def _gain(flow: Flow) -> dict[str, float]:
    levels = [earlier.level_dbov for earlier in flow.earlier if earlier.level_dbov is not None]
    return {"gain_db": flow.level_dbov - max(levels)} if levels and flow.level_dbov is not None else {}


def _spells(flow: Flow, direction: Direction) -> Iterator[list[LowWindow]]:
    """Unbroken runs of low windows, and longer ones that come in fits, as bursts of loss do."""
    for fits in _runs(flow.low_windows, flow, _FITFUL_GAP_SECONDS):
        seconds = length((window.start, window.end) for window in fits)
        is_dense = seconds >= _FITFUL_SHARE * overlap(flow.scored, fits[0].start, fits[-1].end)
        is_fitful = is_dense and round(seconds, 1) >= 2 * policy.FAULT_SECONDS
        for spell in [fits] if is_fitful else _runs(fits, flow, _GOOD_GAP_SECONDS):
            yield from _judged(spell, direction)


def _runs(windows: Sequence[LowWindow], flow: Flow, good_seconds: float) -> list[list[LowWindow]]:
    """Split wherever more good speech than that, or a long pause, lies between two windows."""
    runs: list[list[LowWindow]] = []
    for window in windows:
        end = runs[-1][-1].end if runs else -math.inf
        if window.start - end > _PAUSE_SECONDS or overlap(flow.scored, end, window.start) > good_seconds:
            runs.append([])
        runs[-1].append(window)
    return runs


def _judged(spell: list[LowWindow], direction: Direction) -> Iterator[list[LowWindow]]:
    """The spell, if it is long enough without the windows that an echo or a conference's mix explains."""
    if not _is_long(spell):
        return
    if has_echo(direction, spell[0].start, spell[-1].end) and not is_loopback(direction):
        spell = [window for window in spell if window.reference not in (None, "leg")]
    if direction.upstream and _is_mix(direction):
        spell = [window for window in spell if window.reference != "leg"]
    if _is_long(spell):
        yield spell


def _is_mix(direction: Direction) -> bool:
    """Whether it holds talk that the hop before does not."""
    before = direction.upstream[-1]
    known = [(start - _RELAY_DELAY_SECONDS, end + _RELAY_DELAY_SECONDS) for start, end in before.talk]
    return length(difference(difference(direction.talk, known), before.unheard)) > _OTHER_TALK_SECONDS


def _is_long(spell: Sequence[LowWindow]) -> bool:
    seconds = sum(window.end - window.start for window in spell)
    return round(seconds, 1) >= policy.FAULT_SECONDS + _SMEAR_SECONDS
