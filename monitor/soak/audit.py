"""Judges one call by itself, so that no average can hide it."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from monitor.audio.files import Audio, Samples
from monitor.engine.snapshot import LiveStream
from monitor.results import Call, Finding, Window
from monitor.sip.failure import ZRTP, Failure
from monitor.soak.checks import Check, most_telling
from monitor.soak.clips import Clip, RecentAudio
from monitor.soak.clocks import RtpClock
from monitor.soak.findings import bad_findings
from monitor.soak.hearing import Hearing, Rating
from monitor.soak.leg import Leg
from monitor.soak.rules import AudioPath, Rules
from monitor.soak.script.ear import Ear
from monitor.soak.script.steps import StepResult, expected_recordings

_AUDIBLE_CALL_SECONDS = 5.0  # Of a call this long, something must have been heard.
_HANDSHAKE_SECONDS = 2.5  # And a call this long must have its keys.
_UNHEARD_SECONDS = 10.0
_REVIEW_SECONDS = 4.0  # How often, and how far behind the clock.
_HEAD_SECONDS, _LAST_WINDOW_SECONDS = 8.0, 3.0
_CLIPPED_MOS = 4.0
_STEP_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Trouble:
    """Why a call did not pass. `reason` is a `Failure`'s, a finding's kind, or a check's cause or name."""

    reason: str
    detail: str


class Audit:
    """`on_rating` gets each score of the call as it comes. A scripted call has an `ear`."""

    def __init__(
        self, rules: Rules, leg: Leg, on_rating: Callable[["Audit", Rating], None], ear: Ear | None
    ) -> None:
        self._rules, self.leg, self._on_rating, self.ear = rules, leg, on_rating, ear
        self.steps: list[StepResult] = []
        self.answered_at = self._reviewed_at = time.time()
        self.closed_at = math.inf
        self.hearings = {path: Hearing(rules, leg, path, self.answered_at) for path in rules.paths}
        self.codecs: set[str] = set()
        """That the far end has sent."""
        self.clock = RtpClock()
        self.stage_seconds: defaultdict[int, float] = defaultdict(float)
        """For how long audio should have flowed in each stage."""
        self.recent = {path: RecentAudio() for path in rules.paths if rules.keeps_clips}
        self.clips: dict[str, Clip] = {}
        """The worst moment for each of the call's own checks, by name."""
        self.head: list[Audio] | None = None
        """The start of its audio, while that is being kept for `wrong_speed`."""
        self.wrong_speed: Future[str | None] | None = None
        self._failure: Failure | None = None
        self._had_rtp, self._has_record = True, False
        self.findings: list[Finding] = []
        """The bad ones that count."""

    @property
    def prompt(self) -> Audio:
        return self._rules.prompt.audio

    @property
    def wants_samples(self) -> bool:
        return bool(self.recent or self.ear) or self.head is not None

    @property
    def awaits_record(self) -> bool:
        return self._had_rtp and not self._has_record

    @property
    def follows_prompt(self) -> bool:
        return all(each.heard_until > 0 and (each.mos or 0) > 3 for each in self.hearings.values())

    @property
    def mos(self) -> float | None:
        return min(filter(None, (hearing.mos for hearing in self.hearings.values())), default=None)

    def hear(self, path: AudioPath, when: float, powers: Samples, audio: Audio | None) -> None:
        if path not in self.hearings:
            return
        self.hearings[path].silences.hear(when, powers)
        if audio and self.ear:
            self.ear.hear(when, audio)
        if audio and self.recent:
            self.recent[path].hear(*audio)
        if audio and self.head is not None and path == self._rules.paths[0]:
            self.head.append(audio)

    def take_head(self, at_once: bool) -> Audio | None:
        """The first seconds, once they are complete."""
        is_complete = time.time() > min(
            self.answered_at + _HEAD_SECONDS, self.closed_at + _LAST_WINDOW_SECONDS
        )
        if self.head is None or not (is_complete or at_once):
            return None
        pieces, self.head = self.head or [Audio(np.zeros(0, np.float32), 8000)], None
        rate = pieces[-1].rate
        return Audio(np.concatenate([piece.samples for piece in pieces if piece.rate == rate]), rate)

    def add_window(self, path: AudioPath, stream: LiveStream) -> None:
        if path == "rtp" and self.leg.terms:
            reporter = self.leg.reporter
            reporter.received, reporter.lost = stream.packets, stream.lost
            reporter.jitter_ticks = round((stream.jitter_seconds or 0) * self.leg.clock_rate)
        if path not in self.hearings:
            return
        self.codecs.update([stream.codec] if stream.codec else [])
        window, end, hearing = stream.score, stream.heard_at, self.hearings[path]
        if not isinstance(window, Window) or end is None:
            return
        if self.ear and (window.cause == "dead_air" or expected_recordings(self._rules.plan.steps)):
            return  # A script's steps know when there should be speech, and score what they expect.
        if rating := hearing.add_window(window, end):
            self._add_rating(path, rating)
        elif self._rules.expects_prompt and hearing.heard_until < end:
            for name in ("failed_calls", "call_scored_percent", "dead_air_seconds"):
                self._keep_clip(name, path, end, None, None)

    def add_finding(self, call: Call, finding: Finding) -> None:
        self.findings = self.findings or bad_findings(self._rules, call, [finding])

    def take_record(self, call: Call) -> None:
        self.findings, self._has_record = bad_findings(self._rules, call, call.findings), True

    def add_score(self, start: float, end: float, mos: float, cause: str | None) -> None:
        """Of a recording that the present step expected. Other runs will have it at the same step."""
        if not self._rules.pace.was_deaf(start, end):
            rating = self.hearings["rtp"].add_score(start, end, mos, cause)
            self._add_rating("rtp", rating._replace(place=_STEP_SECONDS * len(self.steps)))

    def note_lapses(self, start: float, end: float) -> None:
        """A step counts as a window does towards the share that the tester has spoilt."""
        self._rules.pace.spoils(start, end)

    def keep_failure(self, audio: Audio) -> None:
        if self.recent:
            self.clips["failed_calls"] = Clip(
                None, None, time.time() - self._rules.started_at, self.leg.number, audio
            )

    def sample(self, now: float) -> bool:
        """Call it each second. Returns whether the audio so far has been reviewed."""
        if self.leg.terms and self.leg.ended_at == math.inf:
            self.clock.sample(self.leg.latest, self.leg.clock_rate)
        if is_due := now - self._reviewed_at >= _REVIEW_SECONDS and self.closed_at == math.inf:
            self._reviewed_at = now
            self._review(min(now - _REVIEW_SECONDS, self.leg.ended_at))
        return is_due

    def close(self, failure: Failure | None) -> None:
        self._failure, self._had_rtp, self.closed_at = failure, self.leg.heard_at > 0, time.time()
        if failure and failure.reason == "script" and self.leg.keying.heard_zrtp and not self._had_rtp:
            self._failure = ZRTP
        if not failure and self._seconds >= _HANDSHAKE_SECONDS:
            self._failure = self.leg.keying.unfinished

    def conclude(self) -> tuple[Failure | None, list[Check]]:
        """Once its last windows have come. A call that has failed is not held to any limit as well."""
        self._review(min(self.leg.ended_at, time.time()), is_last=True)
        failure = self._failure or self._audio_failure()
        return failure, [] if failure else self._checks()

    def trouble_so_far(self, now: float) -> Trouble | None:
        spells, patience = self.leg.spells, _UNHEARD_SECONDS + self._rules.prompt.longest_pause_seconds
        if self._rules.expects_prompt and spells and spells[-1].end == math.inf:
            for path, hearing in self.hearings.items():
                since = max(spells[-1].start, hearing.heard_until)
                if now - since - self._rules.pace.was_deaf(since, now) > patience:
                    return Trouble(*_unheard(path))
        return trouble_of(None, self._checks(), self.findings)

    @property
    def _seconds(self) -> float:
        return self.leg.ended_at - self.answered_at

    def _add_rating(self, path: AudioPath, rating: Rating) -> None:
        self._on_rating(self, rating)
        if rating.part and rating.mos < _CLIPPED_MOS:
            for name in ("call_mos", "bad_calls", "dead_air_seconds")[: 2 + (rating.cause == "dead_air")]:
                self._keep_clip(name, path, rating.end, rating.mos, rating.cause)

    def _checks(self) -> list[Check]:
        return [check for hearing in self.hearings.values() for check in hearing.checks()]

    def _review(self, until: float, is_last: bool = False) -> None:
        for hearing in self.hearings.values():
            hearing.review(until, is_last)
        spells = self.leg.spells
        # A spell is kept until every silence that reaches into it has ended.
        quiet_since = min(hearing.silences.quiet_since for hearing in self.hearings.values())
        while spells and (is_last or spells[0].end <= quiet_since):
            spell = spells.pop(0)
            spell.end = min(spell.end, until)
            for hearing in self.hearings.values():
                hearing.close_spell(spell)
            for index, began, ended in self._rules.stages_between(spell.start, spell.end):
                self.stage_seconds[index] += ended - began

    def _audio_failure(self) -> Failure | None:
        rules, leg = self._rules, self.leg
        if others := self.codecs.difference(rules.codecs):
            return Failure("wrong_codec", f"the far end sent {', '.join(sorted(others))}, unasked")
        wrong_speed = self.wrong_speed and self.wrong_speed.result()
        if wrong_rate := wrong_speed or (leg.terms and self.clock.wrong_rate(leg.clock_rate)):
            return Failure("wrong_sample_rate", wrong_rate)
        if self.ear or self._seconds < _AUDIBLE_CALL_SECONDS or not (failure := self._silence_failure()):
            return None
        return ZRTP if leg.keying.heard_zrtp or (leg.terms and leg.terms.offers_zrtp) else failure

    def _silence_failure(self) -> Failure | None:
        rules = self._rules
        if "rtp" in self.hearings and not self._had_rtp:
            return Failure("no_audio", "no RTP came from the far end")
        if rules.expects_prompt and not self.stage_seconds:
            return Failure("no_audio", "the far end kept the call on hold from its start")
        unheard = [
            path for path, each in self.hearings.items() if each.sent_seconds and not each.scored_seconds
        ]
        return _unheard(unheard[0]) if unheard and not rules.pace.complaint() else None

    def _keep_clip(
        self, name: str, path: AudioPath, end: float, mos: float | None, cause: str | None
    ) -> None:
        is_worse = name not in self.clips or (mos or 0) < (self.clips[name].mos or 0)
        if self.recent and is_worse and (audio := self.recent[path].audio()):
            self.clips[name] = Clip(mos, cause, end - self._rules.started_at, self.leg.number, audio)


def trouble_of(failure: Failure | None, checks: list[Check], findings: list[Finding]) -> Trouble | None:
    if failure:
        return Trouble(*failure)
    if not (failed := [check for check in checks if not check.passed]):
        return Trouble(findings[0].kind, f"the call is bad, with {findings[0].kind}") if findings else None
    check = most_telling(failed)
    return Trouble(check.cause or check.name, str(check))


def _unheard(path: AudioPath) -> Failure:
    where = "in the far end's RTP" if path == "rtp" else "on the sound device"
    return Failure("no_audio", f"the prompt was not heard {where}")
