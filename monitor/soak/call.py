"""One test call, placed or answered, from its INVITE to its BYE."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sipmessage import Message, Request, Response

from monitor.sip.agent import TIMEOUT_SECONDS, Agent, pauses, transaction_of
from monitor.sip.dialog import Account, Dialog
from monitor.sip.failure import Failure, refusal, unreachable
from monitor.sip.locate import Hop
from monitor.sip.offer import Encryption, Negotiation, Terms
from monitor.soak.audit import Audit
from monitor.soak.leg import Leg
from monitor.soak.media import Media
from monitor.soak.tally import Tally
from monitor.wire.sip import MAX_TEXT_CHARACTERS, media_sections, party

_CHECK_SECONDS = 2.0
_REPLY_SECONDS = 4.0  # Time for four tries over UDP.
_LAST_CHANCE_SECONDS = 0.5  # For an INVITE that cannot be cancelled, since nothing has answered it.
_QUIET_SECONDS = 5.0  # After this long without RTP, the far end is asked whether it is still there.
_GONE_STATUSES = (408, 481, 503)


@dataclass(frozen=True, slots=True, kw_only=True)
class Bench:
    """What the calls of a run share."""

    agent: Agent
    account: Account
    media: Media
    tally: Tally
    codecs: Sequence[str]
    encryption: Encryption | None
    stopping: asyncio.Event
    stopped: "asyncio.Future[Any]"
    """The same, for `asyncio.wait`."""


class Call:
    def __init__(self, bench: Bench, dialog: Dialog) -> None:
        self._bench, self._dialog = bench, dialog
        self._leg = Leg(bench.media, dialog.host, dialog.call_id, self._fail)
        self._negotiation = Negotiation(
            dialog.host, self._leg.port, bench.codecs, bench.encryption, bench.agent.transport.allows
        )
        self._is_ours = False
        self._user_agent: str | None = None
        self._said_goodbye = False
        self._failure: Failure | None = None
        self._ended: asyncio.Future[None] = asyncio.Future()  # Cancelled by a BYE or a failure.
        self._awaits_answer = False
        self._unacknowledged: dict[int, asyncio.Task[None]] = {}
        bench.agent.dialogs[dialog.call_id, dialog.tag] = self._take_request

    async def place(
        self, seconds: float, answer_seconds: float, last_start: float = math.inf
    ) -> Failure | None:
        """Call, talk for `seconds` or until the run stops, and hang up.

        A call that would end after `last_start`, when no other can follow, goes on until the run stops.
        """
        self._is_ours, placed_at, tally = True, time.monotonic(), self._bench.tally
        try:
            response, was_cancelled = await self._ring(answer_seconds)
            if isinstance(response, Failure):
                usual_seconds = (tally.setup_seconds.percentile(100) or 0.0) + _REPLY_SECONDS
                is_young = time.monotonic() - placed_at < usual_seconds
                if was_cancelled and is_young and self._bench.stopping.is_set() and tally.calls.answered:
                    return None  # The run ended before this call had had its time.
                tally.fail_call(response, self._dialog.call_id, time.time() - (time.monotonic() - placed_at))
                return response
            self._note_user_agent(response)
            self._agree(self._negotiation.take_answer(media_sections(response)))
            audit = tally.open_call(self._leg, time.monotonic() - placed_at)
            seconds = math.inf if time.monotonic() + seconds > last_start - _LAST_CHANCE_SECONDS else seconds
            return await self._converse(audit, 0.0 if was_cancelled else seconds)
        finally:
            self._close()

    def answer(self, invite: Request, hop: Hop) -> "asyncio.Task[Failure | None] | None":
        """Pick up at once. The task runs until the call has ended. A call that is refused has none."""
        self._note_user_agent(invite)
        if failure := self._renegotiate(invite, hop):
            self._bench.tally.fail_call(failure, self._dialog.call_id)
            self._close()
            return None
        talking = asyncio.create_task(self._converse(self._bench.tally.open_call(self._leg, None), math.inf))
        talking.add_done_callback(lambda _: self._close())
        return talking

    async def _ring(self, seconds: float) -> tuple[Response | Failure, bool]:
        """The 2xx response or why there is none, and whether we gave up first."""
        dialog, began = self._dialog, time.monotonic()
        invite = asyncio.create_task(dialog.request("INVITE", self._negotiation.offer()))
        await asyncio.wait(
            [invite, self._bench.stopped], timeout=seconds, return_when=asyncio.FIRST_COMPLETED
        )
        gave_up, was_ringing, waited = not invite.done(), dialog.ringing, time.monotonic() - began
        try:
            async with asyncio.timeout(_REPLY_SECONDS if was_ringing else _LAST_CHANCE_SECONDS):
                await dialog.cancel()
                response = await invite  # The answer may have crossed the CANCEL.
            if response.code < 300:
                return response, gave_up
            failure = refusal(response, "INVITE")
        except OSError as error:
            failure = unreachable(error, "INVITE")
        finally:
            invite.cancel()
        if was_ringing:
            failure = Failure("no_answer", f"no answer in {waited:.0f} s")
        return failure, gave_up

    async def _converse(self, audit: Audit, seconds: float) -> Failure | None:
        deadline, probed_at = time.monotonic() + seconds, time.time()
        ends = [self._ended, self._bench.stopped]
        while (left := deadline - time.monotonic()) > 0:
            timeout = min(_CHECK_SECONDS, left)
            if (await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED))[0]:
                break
            if time.time() - max(self._leg.heard_at, probed_at) > _QUIET_SECONDS:
                await self._probe()
                probed_at = time.time()
        self._leg.end(self._failure.reason if self._failure else "bye")
        # Its own BYE may cross ours.
        if not (self._said_goodbye or await self._is_answered("BYE") or self._said_goodbye):
            self._fail(Failure("dropped", "the far end was gone when the call was ended"))
        audit.close(self._failure)
        return self._failure

    def _fail(self, failure: Failure) -> None:
        self._failure = self._failure or failure
        self._ended.cancel()

    async def _probe(self) -> None:
        heard_at = self._leg.heard_at
        if not (await self._is_answered("OPTIONS") or self._leg.heard_at > heard_at or self._said_goodbye):
            self._fail(Failure("dropped", "the far end stopped sending audio and answering"))

    async def _is_answered(self, method: str) -> bool:
        with suppress(OSError):
            response = await asyncio.wait_for(self._dialog.request(method), _REPLY_SECONDS)
            return response.code not in _GONE_STATUSES
        return False

    def _take_request(self, request: Request, hop: Hop) -> None:
        if request.method == "ACK":
            self._take_ack(request)
        elif request.method == "INVITE" or (request.method == "UPDATE" and media_sections(request)):
            self._renegotiate(request, hop)
        else:
            self._bench.agent.respond(self._dialog.response(request, 200), hop)
        if request.method == "BYE":
            if self._is_ours and self._leg.ended_at == math.inf:
                self._fail(Failure("dropped", "the far end hung up"))
            self._said_goodbye = True
            self._ended.cancel()
            self._leg.end("bye")

    def _take_ack(self, ack: Request) -> None:
        if repeating := self._unacknowledged.pop(transaction_of(ack).sequence, None):
            repeating.cancel()
            if self._awaits_answer:
                self._awaits_answer = False
                self._agree(self._negotiation.take_answer(media_sections(ack)))

    def _renegotiate(self, request: Request, hop: Hop) -> Failure | None:
        """Answer an offer. An INVITE that has none gets ours, and the answer comes in its ACK."""
        agent, offer = self._bench.agent, media_sections(request)
        taken = self._negotiation.take_offer(offer) if offer else (None, self._negotiation.offer())
        if isinstance(taken, Failure):
            agent.respond(self._dialog.response(request, 488), hop)
            return taken
        terms, sdp = taken
        self._dialog.retarget(request)
        agent.respond(response := self._dialog.response(request, 200, sdp), hop)
        if request.method == "INVITE":
            self._stop_repeating()
            self._unacknowledged[transaction_of(request).sequence] = asyncio.create_task(
                self._repeat(response, hop)
            )
        self._awaits_answer = terms is None
        if terms:
            self._agree(terms)
        return None

    async def _repeat(self, response: Response, hop: Hop) -> None:
        """A 2xx is sent until its ACK comes, over any transport (RFC 3261, section 13.3.1.4)."""
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for seconds in pauses():
                    await asyncio.sleep(seconds)
                    self._bench.agent.transport.send(response, hop)
        self._fail(Failure("dropped", "the far end never acknowledged our answer"))

    def _stop_repeating(self) -> None:
        while self._unacknowledged:
            self._unacknowledged.popitem()[1].cancel()

    def _agree(self, terms: Terms | Failure) -> None:
        if isinstance(terms, Failure):
            self._fail(terms)
            return
        ours, theirs = party(self._dialog.local).text, party(self._dialog.remote).text
        self._leg.apply(
            terms,
            self._negotiation.ice,
            *((ours, theirs) if self._is_ours else (theirs, ours)),
            self._user_agent,
        )

    def _note_user_agent(self, message: Message) -> None:
        self._user_agent = (message.user_agent or message.server or "")[:MAX_TEXT_CHARACTERS] or None

    def _close(self) -> None:
        self._stop_repeating()
        self._leg.release()
        del self._bench.agent.dialogs[self._dialog.call_id, self._dialog.tag]
