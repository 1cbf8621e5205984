"""Adds up a run's calls and windows, in memory that does not grow with its length."""

import logging
import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from monitor.sip.failure import Failure
from monitor.soak.audit import Audit, Trouble, trouble_of
from monitor.soak.checks import Check
from monitor.soak.clips import Clip, Clips, Topic
from monitor.soak.hearing import Rating
from monitor.soak.leg import Leg
from monitor.soak.router import Router
from monitor.soak.rules import Part, Rules
from monitor.soak.script.ear import Ear
from monitor.soak.script.figures import StepTally
from monitor.soak.series import Distribution, Series
from monitor.soak.windows import WindowRow

MAX_KINDS_OF_FAILURE = 50
MAX_PROBLEM_CALLS = 100
_LOG_SECONDS = 10.0  # One reason is logged no more often.

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class CallCounts:
    total: int = 0
    answered: int = 0
    failed: int = 0
    dropped: int = 0


@dataclass(frozen=True, slots=True)
class ProblemCall:
    """A call that failed, was dropped, or broke a limit by itself."""

    call_id: str | None
    started_at: datetime
    ended_at: datetime
    reason: str
    detail: str
    findings: tuple[str, ...] = ()
    """The summary of each bad one."""


class Sound:
    """The windows of a run, or of one phase and path."""

    def __init__(self) -> None:
        self.mos, self.delay_seconds = Distribution(2), Distribution(3)
        self.causes: Counter[str] = Counter()
        """Weighted by how low the scores are, so that light damage in many windows hides no outage."""

    def add(self, rating: Rating) -> None:
        self.mos.add(rating.mos)
        if rating.delay_seconds is not None:
            self.delay_seconds.add(rating.delay_seconds)
        if rating.cause:
            self.causes[rating.cause] += round(10 * (5 - rating.mos) ** 2)


class Tally:
    """It logs the calls that do not pass, unless it `is_quiet`."""

    def __init__(self, rules: Rules, router: Router, is_quiet: bool = False) -> None:
        self.rules, self._router, self._is_quiet = rules, router, is_quiet
        self.calls, self.failures = CallCounts(), Counter[Failure]()
        self.bad_calls = Counter[str]()
        """Calls that have a bad finding and did not fail, by the kind of their worst."""
        self.problem_calls: list[ProblemCall] = []
        self.call_checks: dict[Topic, Check] = {}
        """The worst call's value for each check that calls must pass by themselves."""
        self.codecs: set[str] = set()
        self.sound, self.series, self.clips = Sound(), Series(), Clips()
        self.parts: defaultdict[Part, Sound] = defaultdict(Sound)
        self.stage_seconds: defaultdict[int, float] = defaultdict(float)
        self.setup_seconds, self.first_audio_seconds = Distribution(3), Distribution(2)
        self.steps, self.dead_air_seconds = StepTally(rules.plan.steps), 0.0
        self.drift_ppm: float | None = None
        """The furthest from zero."""
        self.rows: list[WindowRow] | None = None
        """If it is a list, each window is appended for whoever drains it."""
        self.open: dict[Leg, Audit] = {}
        self.trouble: Trouble | None = None
        """The latest, until a call that began after it has proved good."""
        self.has_result, self.results = False, Counter[str]()
        self.latest_mos: float | None = None
        self.latest_setup_seconds: float | None = None
        self._sent_seconds = self._scored_seconds = self._trouble_at = 0.0
        self._logged_at: dict[str, float] = {}

    @property
    def scored_share(self) -> float | None:
        """Of the speech that ended calls have sent."""
        return self._scored_seconds / self._sent_seconds if self._sent_seconds else None

    @property
    def legs_up(self) -> list[Leg]:
        return [leg for leg in self.open if leg.terms and leg.ended_at == math.inf]

    def fail_call(
        self, failure: Failure, call_id: str | None = None, started_at: float | None = None
    ) -> None:
        """Count a call that was never up."""
        self.calls.total += 1
        self._count_failure(failure)
        self._list(Trouble(*failure), call_id, started_at or time.time(), time.time())

    def open_call(self, leg: Leg, setup_seconds: float | None, ear: Ear | None = None) -> Audit:
        self.calls.total += 1
        self.calls.answered += 1
        if setup_seconds is not None:
            self.setup_seconds.add(setup_seconds)
        self.latest_setup_seconds = setup_seconds
        audit = self.open[leg] = Audit(self.rules, leg, self._add_rating, ear)
        self._router.add(audit, self._settle)
        return audit

    def sample(self) -> None:
        """Call it each second."""
        now = time.time()
        self.series.add(now - self.rules.started_at, "calls", len(self.legs_up))
        for audit in self.open.values():
            if audit.sample(now) and (
                (trouble := audit.trouble_so_far(now)) or (audit.mos and not audit.ear)
            ):
                self._note(trouble, audit.answered_at, audit.mos)

    def _add_rating(self, audit: Audit, rating: Rating) -> None:
        seconds, part = (rating.start + rating.end) / 2 - self.rules.started_at, rating.part
        self.sound.add(rating)
        self.series.add(seconds, "mos", rating.mos)
        if rating.delay_seconds is not None:
            self.series.add(seconds, "delay_seconds", rating.delay_seconds)
        if not part:
            return
        self.parts[part].add(rating)
        title, number = self.rules.title(part), audit.leg.number
        if self.rows is not None:
            self.rows.append(WindowRow(number, title or "", rating.place, rating.mos, rating.delay_seconds))
        wanted = audit.recent and self.clips.wants((title, "mos"), rating.mos)
        if wanted and (audio := audit.recent[part.path].audio()):
            self.clips.add((title, "mos"), Clip(rating.mos, rating.cause, seconds, number, audio))

    def _settle(self, audit: Audit) -> None:
        leg = self.open.pop(audit.leg).leg
        failure, checks = audit.conclude()
        self.codecs |= audit.codecs | leg.codecs
        for hearing in audit.hearings.values():
            self._sent_seconds += hearing.sent_seconds
            self._scored_seconds += min(hearing.scored_seconds, hearing.sent_seconds)
            self.dead_air_seconds = max(self.dead_air_seconds, hearing.dead_air_seconds)
            if hearing.silences.first_sound_at:
                self.first_audio_seconds.add(hearing.silences.first_sound_at - audit.answered_at)
        for index, seconds in audit.stage_seconds.items():
            self.stage_seconds[index] += seconds
        if (drift := audit.clock.drift_ppm) is not None:
            self.drift_ppm = max(drift, self.drift_ppm or 0.0, key=abs)
        if failure:
            self._count_failure(failure)
        for result in audit.steps:
            self.steps.add(result)
        for check in checks:
            self._add_check(check)
        failed = [(None, "failed_calls")] if failure else [(c.part, c.name) for c in checks if not c.passed]
        if audit.findings and not failure:
            self.bad_calls[audit.findings[0].kind] += 1
            failed.append((None, "bad_calls"))
        for topic in failed:
            if clip := audit.clips.get(topic[1]):
                self.clips.add(topic, clip)
        if trouble := trouble_of(failure, checks, audit.findings):
            self._list(trouble, leg.call_id, audit.answered_at, min(leg.ended_at, time.time()), audit)
        else:
            self.results["pass"] += 1
            self._note(None, audit.answered_at, audit.mos)

    def _add_check(self, check: Check) -> None:
        before = self.call_checks.get((check.part, check.name), check)
        worst = min(before, check, key=lambda each: each.margin)
        failed_calls = (before.failed_calls or 0) + (not check.passed)
        self.call_checks[check.part, check.name] = replace(worst, failed_calls=failed_calls)

    def _count_failure(self, failure: Failure) -> None:
        self.calls.dropped += failure.reason == "dropped"
        self.calls.failed += failure.reason != "dropped"
        is_listed = failure in self.failures or len(self.failures) < MAX_KINDS_OF_FAILURE
        self.failures[failure if is_listed else failure._replace(detail="others")] += 1

    def _list(
        self, trouble: Trouble, call_id: str | None, start: float, end: float, audit: Audit | None = None
    ) -> None:
        self.results["fail"] += 1
        if len(self.problem_calls) < MAX_PROBLEM_CALLS:
            summaries = tuple(finding.summary for finding in audit.findings) if audit else ()
            started_at, ended_at = (datetime.fromtimestamp(when, UTC) for when in (start, end))
            self.problem_calls.append(
                ProblemCall(call_id, started_at, ended_at, trouble.reason, trouble.detail, summaries)
            )
        self._note(trouble, start, audit.mos if audit else None, end)

    def _note(
        self, trouble: Trouble | None, started_at: float, mos: float | None, when: float | None = None
    ) -> None:
        self.has_result, self.latest_mos, now = True, mos, time.time()
        if not trouble:
            self.trouble = self.trouble if started_at < self._trouble_at else None
            return
        self.trouble, self._trouble_at = trouble, when or now
        if not self._is_quiet and now - self._logged_at.get(trouble.reason, 0) >= _LOG_SECONDS:
            self._logged_at[trouble.reason] = now
            _log.warning("a test call is failing with %s: %s", trouble.reason, trouble.detail)
