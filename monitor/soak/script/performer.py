"""Takes one call through a script."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from monitor.sip.failure import Failure
from monitor.sip.invite import InviteSession
from monitor.soak.audit import Audit
from monitor.soak.script.ear import Ear
from monitor.soak.script.script import Script
from monitor.soak.script.steps import Recording, Step, StepResult, expected_recordings
from monitor.verdict import policy

_POLL_SECONDS = 0.1
_KEYING_SECONDS = 15.0
_TAIL_SECONDS = 0.3  # What comes this soon after our own sound is its echo, or was already on its way.
_MARGIN_SECONDS = 0.3
_QUIET_SECONDS = 1.0  # A pause this long ends the far end's turn.
_WORD_SECONDS = 0.5
_DIGIT_SECONDS = 0.5
_CLIP_SECONDS = 10.0

T = TypeVar("T")


class _Unmet(Exception):
    """What happened in place of what a step needs."""

    def __init__(self, words: str, echo_level_db: float | None = None) -> None:
        super().__init__(words)
        self.echo_level_db = echo_level_db


class Performer:
    def __init__(self, script: Script, session: InviteSession, audit: Audit, ear: Ear) -> None:
        self._script, self._session, self._audit, self._leg, self._ear = (
            script,
            session,
            audit,
            audit.leg,
            ear,
        )
        self._since = audit.answered_at
        """When the last step ended. A response is timed from there."""
        self._search_from = self._since - _MARGIN_SECONDS
        self._tail_seconds = 0.0

    async def run(self) -> Failure | None:
        """Stop at the first step that fails."""
        for step in self._script.steps:
            began = self._since
            try:
                self._audit.steps.append(await self._perform(step))
            except _Unmet as unmet:
                self._audit.steps.append(StepResult(step, False, echo_level_db=unmet.echo_level_db))
                self._audit.keep_failure(
                    self._ear.audio(max(began, time.time() - _CLIP_SECONDS), time.time())
                )
                if self._session.is_hung_up:
                    return Failure("dropped", f"{step.title}: the far end hung up, and {unmet}")
                return Failure("script", f"{step.title}: {unmet}")
            finally:
                self._audit.note_lapses(began, time.time())
        return None

    async def _perform(self, step: Step) -> StepResult:
        response = None
        match step.action, step.value:
            case "expect", Recording():
                response = await self._expect_recording(step)
            case "expect", "speech":
                response = await self._expect_speech(step.within)
            case "expect", _:
                response = await self._expect_hangup(step.within)
            case "listen", seconds:
                response = await self._listen(seconds)
            case "expect_dtmf", digits:
                response = await self._expect_digits(digits, step.within)
            case "echo", _:
                return await self._test_echo(step)
            case "wait", seconds:
                await self._pause_until(time.time() + seconds)
                self._move_on(time.time())
            case "transfer", target:
                await self._request(self._session.transfer(target))
            case "hold" | "resume", _:
                await self._request(self._session.set_hold(step.action == "hold"))
            case _:
                await self._send(step)
        return StepResult(step, True, response)

    def _move_on(self, since: float, search_from: float | None = None, tail_seconds: float = 0.0) -> None:
        self._since, self._tail_seconds = since, tail_seconds
        self._search_from = search_from or self._search_from

    async def _until(self, look: Callable[[], T | None], deadline: float) -> T | None:
        """Poll until all has been heard up to the `deadline`, or up to a hang-up."""
        while (found := look()) is None:
            if self._ear.heard_until > min(deadline, self._leg.ended_at + _MARGIN_SECONDS):
                break
            await asyncio.sleep(_POLL_SECONDS)
        return found

    async def _pause_until(self, when: float) -> None:
        while (left := when - time.time()) > 0:
            if self._session.is_hung_up:
                raise _Unmet("the step was cut short")
            await asyncio.sleep(min(left, _POLL_SECONDS))

    async def _request(self, request: Awaitable[str | None]) -> None:
        if complaint := await request:
            raise _Unmet(complaint)
        self._move_on(now := time.time(), now - _MARGIN_SECONDS)

    async def _send(self, step: Step) -> float:
        """Say something or key digits, and return when that began."""
        leg = self._leg
        talker = await self._until(lambda: leg.talker, time.time() + _KEYING_SECONDS)
        if not talker or not (terms := leg.terms):
            raise _Unmet("the call was on hold")
        if step.action == "dtmf" and terms.event_type is not None:
            clock_rate = terms.formats[terms.event_type].clock_rate
            started, seconds = talker.press(step.value, terms.event_type, clock_rate)
        else:
            started, seconds = talker.say(self._script.encoded[step, terms.codec])
        if not await self._until(lambda: started.done() or None, time.time() + _KEYING_SECONDS):
            raise _Unmet("it could not be sent")
        began = leg.media.time_of(started.result())
        # The far end may act on a digit, and hang up, before its last packets have left.
        await self._pause_until(began + seconds - _MARGIN_SECONDS)
        await asyncio.sleep(began + seconds + _POLL_SECONDS - time.time())
        self._move_on(began + seconds, began - _MARGIN_SECONDS, _TAIL_SECONDS)
        return began

    def _new_talk(self) -> list[tuple[float, float]]:
        return [spurt for spurt in self._ear.talk() if spurt[1] > self._since + self._tail_seconds]

    async def _expect_speech(self, within: float) -> float:
        spurts = await self._until(lambda: self._new_talk() or None, self._since + within + _WORD_SECONDS)
        if not spurts or (response := max(spurts[0][0] - self._since, 0.0)) > within:
            raise _Unmet(f"no speech came within {within:g} s")
        self._move_on(max(spurts[0][0], self._since))
        return response

    async def _listen(self, seconds: float) -> float:
        def end_of_turn() -> float | None:
            spurts = self._new_talk()
            return (
                spurts[-1][1] if spurts and self._ear.heard_until - spurts[-1][1] > _QUIET_SECONDS else None
            )

        deadline = self._since + seconds
        response = await self._expect_speech(seconds)
        end = await self._until(end_of_turn, deadline) or min(deadline, self._ear.heard_until)
        self._move_on(end + _POLL_SECONDS, end)
        return response

    async def _expect_recording(self, step: Step) -> float:
        recording, ear = step.value, self._ear
        deadline = self._since + step.within + recording.seconds + _MARGIN_SECONDS
        start = await self._until(lambda: ear.find(recording.pattern, self._search_from, deadline), deadline)
        if start is None or (response := max(start - self._since, 0.0)) > step.within:
            raise _Unmet(self._instead_of(recording, step.within))
        end = start + recording.seconds
        await self._until(lambda: None, end + _MARGIN_SECONDS)
        heard = ear.audio(start - _MARGIN_SECONDS, end + _MARGIN_SECONDS)
        score = await asyncio.to_thread(self._script.score, recording, heard)
        if score and score.mos is not None:
            self._audit.add_score(start, end, score.mos, score.cause)
        self._move_on(max(end, self._since), end - _MARGIN_SECONDS, _TAIL_SECONDS)
        return response

    def _instead_of(self, wanted: Recording, within: float) -> str:
        for other in expected_recordings(self._script.steps):
            if other is not wanted and self._ear.find(other.pattern, self._search_from):
                return f"{other.name} played instead"
        heard = "other speech came" if self._new_talk() else "no speech came"
        return f"it did not play within {within:g} s: {heard}"

    async def _expect_digits(self, digits: str, within: float) -> float:
        heard, deadline = self._ear.digits, self._since + within + _DIGIT_SECONDS * len(digits)
        await self._until(lambda: len(heard) >= len(digits) or None, deadline)
        taken = [heard.popleft() for _ in range(min(len(digits), len(heard)))]
        if len(taken) < len(digits):
            raise _Unmet(f"{len(taken)} of {len(digits)} digits came")
        if "".join(digit for _, digit in taken) != digits:
            raise _Unmet("other digits came")
        if (response := max(taken[0][0] - self._since, 0.0)) > within:
            raise _Unmet(f"no digit came within {within:g} s")
        self._move_on(max(taken[-1][0], self._since), taken[-1][0] - _MARGIN_SECONDS)
        return response

    async def _expect_hangup(self, within: float) -> float:
        await self._until(lambda: self._session.is_hung_up or None, self._since + within)
        if (response := max(self._leg.ended_at - self._since, 0.0)) > within:
            raise _Unmet(f"the far end did not hang up within {within:g} s")
        return response

    async def _test_echo(self, step: Step) -> StepResult:
        began = await self._send(step)
        await self._until(lambda: None, self._since)
        if self._leg.heard_at < began:
            raise _Unmet("no RTP came, so an echo could not be measured")
        if not (echo := self._ear.echo_of(self._script.sounds[step], began)):
            return StepResult(step, True)
        level = echo.level_db
        is_annoying = policy.is_annoying_echo(level, echo.delay_seconds) and level > policy.FAINTEST_ECHO_DB
        if is_annoying if step.max_echo is None else level > step.max_echo:
            delay = round(1000 * echo.delay_seconds, -1)
            raise _Unmet(f"our speech came back {delay:.0f} ms later at {level:.0f} dB", level)
        return StepResult(step, True, echo_level_db=level)
