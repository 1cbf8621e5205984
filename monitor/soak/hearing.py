"""What came back of one call on one path, against what was sent."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.results import Window
from monitor.soak.checks import Check, at_least, at_most
from monitor.soak.leg import Leg, Spell
from monitor.soak.rules import AudioPath, Part, Rules
from monitor.soak.series import Trend, growth
from monitor.soak.silences import Silences

_IN_FLIGHT_SECONDS = 1.0  # What is sent this shortly before the end is not expected back.
_FINDING_SECONDS = 2.0  # The engine needs this much of each spell to find the prompt.
_FADE_SECONDS = 0.15  # Either end of a phrase may be too faint to count as sound.
_FEWEST_WINDOWS = 3


class Rating(NamedTuple):
    """The score of a stretch of one call. Times are the system's."""

    start: float
    end: float
    mos: float
    cause: str | None
    delay_seconds: float | None
    part: Part | None
    place: float
    """Of its end, in seconds of what the call has sent. Runs with one seed have the same faults there."""


@dataclass(slots=True)
class _Share:
    """One call's share of a stage."""

    windows: int = 0
    mos_sum: float = 0.0
    causes: Counter[str] = field(default_factory=Counter)
    dead_air_seconds: float = 0.0
    delays: Trend = field(default_factory=Trend)


class Hearing:
    def __init__(self, rules: Rules, leg: Leg, path: AudioPath, answered_at: float) -> None:
        self._rules, self._leg, self._path = rules, leg, path
        self.silences = Silences(answered_at)
        self.heard_until = self._first_heard_at = -math.inf
        """The end of the latest window in which the prompt was found."""
        self.sent_seconds = self.scored_seconds = self.dead_air_seconds = 0.0
        self._excused_seconds, self._dead_since = 0.0, math.inf
        self._shares: defaultdict[int, _Share] = defaultdict(_Share)
        self._delays, self._windows, self._mos_sum = Trend(), 0, 0.0

    @property
    def mos(self) -> float | None:
        return self._mos_sum / self._windows if self._windows else None

    def add_window(self, window: Window, end: float) -> Rating | None:
        """Its rating, unless it is not of what should be heard, or the tester has spoilt it."""
        rules, prompt = self._rules, self._rules.prompt
        start, delay = end - (window.end_seconds - window.start_seconds), None
        if window.mos is None:
            return None
        if (place := window.reference_seconds) is not None and window.reference == prompt.name:
            self.scored_seconds += prompt.speech_seconds(place - (end - max(start, self.heard_until)), place)
            self._first_heard_at = end if self.heard_until < 0 else self._first_heard_at
            self.heard_until = end
            delay = self._leg.delay_seconds(place, end) if self._path == rules.looped_path else None
        elif rules.expects_prompt:
            return None
        if delay is not None:
            self._delays.add(end, delay)
        if rules.pace.spoils(start, end):
            return None
        rating = self.add_score(start, end, window.mos, window.cause, delay)
        # A window sees no more dead air than its own length, so those that are all dead are added up.
        is_dead = window.cause == "dead_air" and window.mos == 1
        self._dead_since = min(self._dead_since, end) if is_dead else math.inf
        seconds = (window.measures.get("dead_air_seconds") or 0.0) + max(end - self._dead_since, 0)
        self._add_dead_air(rating.part and rating.part.stage, seconds)
        return rating

    def add_score(
        self, start: float, end: float, mos: float, cause: str | None, delay: float | None = None
    ) -> Rating:
        self._windows, self._mos_sum = self._windows + 1, self._mos_sum + mos
        if part := self._rules.part_of(start, end, self._path):
            share = self._shares[part.stage]
            share.windows, share.mos_sum = share.windows + 1, share.mos_sum + mos
            share.causes.update([cause] if cause else [])
            if delay is not None:
                share.delays.add(end, delay)
        return Rating(start, end, mos, cause, delay, part, end - (delay or 0.0) - self._leg.started_at)

    def review(self, until: float, is_last: bool = False) -> None:
        """Find the dead air that no window shows: before the prompt is first found, and after a hold."""
        for start, end in self.silences.take(until, is_last):
            for spell in self._leg.spells:
                if min(end, spell.end) > max(start, spell.start):
                    self._add_silence(spell, max(start, spell.start), min(end, spell.end))

    def close_spell(self, spell: Spell) -> None:
        rules, prompt, shift = self._rules, self._rules.prompt, spell.place - spell.start
        if rules.expects_prompt:
            end = spell.end - max(_IN_FLIGHT_SECONDS, self._delay_at(spell.end))
            self.sent_seconds += (sent := prompt.speech_seconds(spell.place, end + shift))
            outages = rules.outages_between(spell.start, end)
            cut = sum(prompt.speech_seconds(began + shift, ended + shift) for began, ended in outages)
            self._excused_seconds += min(_FINDING_SECONDS + cut + rules.pace.was_deaf(spell.start, end), sent)

    def checks(self) -> Iterator[Check]:
        rules, stages = self._rules, self._rules.plan.stages
        for index, share in sorted(self._shares.items()):
            limits, part = stages[index].limits, rules.title(Part(index, self._path))
            if rules.plan.limits_mos and share.windows >= min(_FEWEST_WINDOWS, self._windows) > 0:
                cause = next((cause for cause, _ in share.causes.most_common(1)), None)
                mos = share.mos_sum / share.windows
                yield from at_least("call_mos", mos, limits.lowest_call_mos, part=part, cause=cause)
            if rules.plan.steps:
                continue
            dead_air = share.dead_air_seconds
            yield from at_most("dead_air_seconds", dead_air, limits.max_dead_air, part=part, cause="dead_air")
            if (grown := growth(share.delays.values)) is not None:
                most = limits.most_call_delay_growth
                yield from at_most("call_delay_growth_seconds", grown, most, part=part, cause="delay")
        if self.sent_seconds:
            percent = min(100 * (self.scored_seconds + self._excused_seconds) / self.sent_seconds, 100.0)
            part = self._path if len(rules.paths) > 1 else None
            yield from at_least("call_scored_percent", percent, rules.plan.limits.min_scored, part=part)

    def _add_silence(self, spell: Spell, start: float, end: float) -> None:
        rules, prompt = self._rules, self._rules.prompt
        # A caller that was playing the prompt before a hold should play it afterwards.
        is_resuming = start == spell.start and 0 < self._first_heard_at < spell.start + _FINDING_SECONDS
        if rules.plan.steps or not (rules.expects_prompt or is_resuming):
            return
        deaf, delay, shift = rules.pace.was_deaf(start, end), self._delay_at(end), spell.place - spell.start
        for index, began, ended in rules.stages_between(max(start - delay, spell.start), end - delay):
            if self._path != rules.looped_path:  # We cannot know where in the prompt it should be.
                seconds = ended - began - prompt.longest_pause_seconds
            else:
                inside = prompt.speaking_seconds(began + _FADE_SECONDS + shift, ended - _FADE_SECONDS + shift)
                seconds = inside and inside + 2 * _FADE_SECONDS
            self._add_dead_air(index if rules.plan.stages[index].is_judged else None, seconds - deaf)

    def _add_dead_air(self, stage: int | None, seconds: float) -> None:
        self.dead_air_seconds = max(self.dead_air_seconds, seconds)
        if stage is not None:
            share = self._shares[stage]
            share.dead_air_seconds = max(share.dead_air_seconds, seconds)

    def _delay_at(self, time: float) -> float:
        times, delays = self._delays.times, self._delays.values
        return delays[min(bisect.bisect(times, time), len(times) - 1)] if delays else 0.0
