"""One test call, placed or answered: its signalling, its audio, and its audit."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sipmessage import Request

from monitor.sip.agent import Agent
from monitor.sip.dialog import Account, Dialog
from monitor.sip.failure import Failure
from monitor.sip.invite import REPLY_SECONDS, InviteSession
from monitor.sip.locate import Hop
from monitor.sip.offer import Encryption, Negotiation, Terms
from monitor.soak.audit import Audit
from monitor.soak.leg import Leg, Parties
from monitor.soak.media import Media
from monitor.soak.script.ear import Ear
from monitor.soak.script.performer import Performer
from monitor.soak.script.script import Script
from monitor.soak.tally import Tally

_CHECK_SECONDS = 2.0
_HANG_UP_SECONDS = 0.5
_QUIET_SECONDS = 5.0  # After this long without RTP, the far end is asked whether it is still there.


@dataclass(frozen=True, slots=True, kw_only=True)
class Bench:
    """What the calls of a run share."""

    agent: Agent
    account: Account
    media: Media
    tally: Tally
    codecs: Sequence[str]
    encryption: Encryption | None
    script: Script | None = None
    stopping: asyncio.Event
    stopped: "asyncio.Future[Any]"
    """The same, for `asyncio.wait`."""


class Call:
    def __init__(self, bench: Bench, dialog: Dialog) -> None:
        self._bench, script = bench, bench.script
        silence = script.silence if script else None
        self._leg = Leg(bench.media, dialog.host, dialog.call_id, self.on_failure, silence)
        self._ear = Ear(time.time() - REPLY_SECONDS) if script else None
        self._leg.on_packet = self._take_packet if script else None
        self._negotiation = Negotiation(
            dialog.host, self._leg.port, bench.codecs, bench.encryption, bench.agent.transport.allows
        )
        self._session = InviteSession(dialog, self._negotiation, self)
        self._failure: Failure | None = None
        self._ended: asyncio.Future[None] = asyncio.Future()  # Cancelled by a BYE or a failure.

    async def place(
        self, seconds: float, answer_seconds: float, last_start: float = math.inf
    ) -> Failure | None:
        """Call, talk for `seconds` or until the run stops, and hang up.

        A call that would end after `last_start`, when no other can follow, goes on until the run stops.
        """
        placed_at, tally = time.monotonic(), self._bench.tally
        try:
            failure, was_cancelled = await self._session.ring(answer_seconds, self._bench.stopped)
            waited = time.monotonic() - placed_at
            if failure:
                is_young = waited < (tally.setup_seconds.percentile(100) or 0.0) + REPLY_SECONDS
                if was_cancelled and is_young and self._bench.stopping.is_set() and tally.calls.answered:
                    return None  # The run ended before this call had had its time.
                tally.fail_call(failure, self._leg.call_id, time.time() - waited)
                return failure
            audit = tally.open_call(self._leg, waited, self._ear)
            seconds = math.inf if time.monotonic() + seconds + _HANG_UP_SECONDS > last_start else seconds
            return await self._converse(audit, 0.0 if was_cancelled else seconds)
        finally:
            self._close()

    def answer(self, invite: Request, hop: Hop) -> "asyncio.Task[Failure | None] | None":
        """Pick up at once. The task runs until the call has ended. A call that is refused has none."""
        if failure := self._session.answer(invite, hop):
            self._bench.tally.fail_call(failure, self._leg.call_id)
            self._close()
            return None
        audit = self._bench.tally.open_call(self._leg, None, self._ear)
        talking = asyncio.create_task(self._converse(audit, math.inf))
        talking.add_done_callback(lambda _: self._close())
        return talking

    def on_terms(self, terms: Terms) -> None:
        session = self._session
        self._leg.apply(
            terms, self._negotiation.ice, Parties(*session.parties, session.user_agent, session.is_ours)
        )

    def on_failure(self, failure: Failure) -> None:
        self._failure = self._failure or failure
        self._ended.cancel()

    def on_info(self, body: bytes) -> None:
        if self._ear:
            self._ear.take_info(time.time(), body)

    def on_bye(self) -> None:
        if self._session.is_ours and self._leg.ended_at == math.inf and not self._bench.script:
            self.on_failure(Failure("dropped", "the far end hung up"))
        self._ended.cancel()
        self._leg.end("bye")

    async def _converse(self, audit: Audit, seconds: float) -> Failure | None:
        deadline, probed_at, session = time.monotonic() + seconds, time.time(), self._session
        ends, script = [self._ended, self._bench.stopped], self._bench.script
        if script and self._ear:
            ends.append(performing := asyncio.create_task(Performer(script, session, audit, self._ear).run()))
        while (left := deadline - time.monotonic()) > 0:
            timeout = min(_CHECK_SECONDS, left)
            if (await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED))[0]:
                break
            if time.time() - max(self._leg.heard_at, probed_at) > _QUIET_SECONDS:
                await self._probe()
                probed_at = time.time()
        if script:
            await self._finish_script(performing)
        self._leg.end(self._failure.reason if self._failure else "bye")
        # Its own BYE may cross ours.
        if not (session.is_hung_up or await session.is_answered("BYE") or session.is_hung_up):
            self.on_failure(Failure("dropped", "the far end was gone when the call was ended"))
        audit.close(self._failure)
        return self._failure

    async def _finish_script(self, performing: "asyncio.Task[Failure | None]") -> None:
        """After the far end's BYE, the last steps may still be met by what was heard before it."""
        if self._session.is_hung_up:
            await asyncio.wait([performing, self._bench.stopped], return_when=asyncio.FIRST_COMPLETED)
        if not performing.cancel() and (failure := performing.result()):
            self.on_failure(failure)

    async def _probe(self) -> None:
        heard_at, session = self._leg.heard_at, self._session
        if not (await session.is_answered("OPTIONS") or self._leg.heard_at > heard_at or session.is_hung_up):
            self.on_failure(Failure("dropped", "the far end stopped sending audio and answering"))

    def _take_packet(self, packet: bytes) -> None:
        if self._ear and self._leg.terms:
            self._ear.take_packet(time.time(), packet, self._leg.terms.formats)

    def _close(self) -> None:
        self._leg.release()
        self._session.close()
