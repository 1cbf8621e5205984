"""The signalling of one call, placed or answered: offers and answers, hold, transfer and BYE."""

import asyncio
import itertools
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from sipmessage import Message, Request, Response

from monitor.sip.agent import TIMEOUT_SECONDS, pauses, transaction_of
from monitor.sip.dialog import Dialog
from monitor.sip.failure import Failure, refusal, unreachable
from monitor.sip.locate import Hop
from monitor.sip.offer import Negotiation, Terms
from monitor.sip.uri import Uri
from monitor.wire.sip import MAX_TEXT_CHARACTERS, media_sections, party

REPLY_SECONDS = 4.0
"""Time for four tries over UDP."""
_LAST_CHANCE_SECONDS = 0.5  # For an INVITE that cannot be cancelled, since nothing has answered it.
_GONE_STATUSES = (408, 481, 503)
_REQUEST_PENDING, _GLARE_ATTEMPTS = 491, 3
_GLARE_SECONDS = {True: (2.1, 4.0), False: (0.0, 2.0)}  # By whether the call is ours (section 14.1).
_FINAL_STATUS = re.compile(rb"\s*SIP/2\.0 ([2-6]\d\d)")


class Listener(Protocol):
    """Whoever handles the call's media."""

    def on_terms(self, terms: Terms) -> None: ...
    def on_failure(self, failure: Failure) -> None: ...
    def on_info(self, body: bytes) -> None: ...
    def on_bye(self) -> None: ...


class InviteSession:
    """It takes the dialog's requests until it is closed."""

    def __init__(self, dialog: Dialog, negotiation: Negotiation, listener: Listener) -> None:
        self._dialog, self._negotiation, self._listener = dialog, negotiation, listener
        self.is_ours = False
        self.user_agent: str | None = None
        """The far end's."""
        self._bye: asyncio.Future[None] = asyncio.Future()
        self._transferred: asyncio.Future[int] | None = None
        self._is_offering = self._awaits_answer = False
        self._unacknowledged: dict[int, asyncio.Task[None]] = {}
        dialog.agent.dialogs[dialog.call_id, dialog.tag] = self._take_request

    @property
    def is_hung_up(self) -> bool:
        """By the far end."""
        return self._bye.done()

    @property
    def parties(self) -> tuple[str, str]:
        """The caller and the callee."""
        ours, theirs = party(self._dialog.local).text, party(self._dialog.remote).text
        return (ours, theirs) if self.is_ours else (theirs, ours)

    async def ring(self, seconds: float, stopped: "asyncio.Future[Any]") -> tuple[Failure | None, bool]:
        """Why the call was not answered, if it was not, and whether we gave up first."""
        self.is_ours, dialog, began = True, self._dialog, time.monotonic()
        invite = asyncio.create_task(dialog.request("INVITE", self._negotiation.offer()))
        await asyncio.wait([invite, stopped], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        gave_up, was_ringing, waited = not invite.done(), dialog.ringing, time.monotonic() - began
        try:
            async with asyncio.timeout(REPLY_SECONDS if was_ringing else _LAST_CHANCE_SECONDS):
                await dialog.cancel()
                response = await invite  # The answer may have crossed the CANCEL.
            if response.code < 300:
                self._note_user_agent(response)
                self._take_answer(response)
                return None, gave_up
            failure = refusal(response, "INVITE")
        except OSError as error:
            failure = unreachable(error, "INVITE")
        finally:
            invite.cancel()
        return Failure("no_answer", f"no answer in {waited:.0f} s") if was_ringing else failure, gave_up

    def answer(self, invite: Request, hop: Hop) -> Failure | None:
        """Pick up at once, or refuse the offer."""
        self._note_user_agent(invite)
        return self._take_offer(invite, hop)

    async def set_hold(self, is_holding: bool) -> str | None:
        """Returns why it failed, if it did."""
        negotiation = self._negotiation
        for attempt in itertools.count(1):
            negotiation.is_holding, self._is_offering = is_holding, True
            response = await self._ask("INVITE", negotiation.offer())
            self._is_offering = False
            if isinstance(response, str):
                return response
            if response.code < 300:
                self._take_answer(response)
                return None
            negotiation.is_holding = not is_holding
            if response.code != _REQUEST_PENDING or attempt == _GLARE_ATTEMPTS:
                break
            await asyncio.sleep(random.uniform(*_GLARE_SECONDS[self.is_ours]))
        assert isinstance(response, Response)
        return refusal(response, "INVITE").detail

    async def transfer(self, target: Uri) -> str | None:
        """A blind transfer (RFC 3515). Returns why it failed, unless the target has answered."""
        self._transferred = reported = asyncio.get_running_loop().create_future()
        headers = {"Refer-To": f"<{target}>", "Referred-By": self._dialog.local}
        if isinstance(response := await self._ask("REFER", headers=headers), str):
            return response
        if response.code >= 300:
            return refusal(response, "REFER").detail
        await asyncio.wait(
            [reported, self._bye], timeout=TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        if self.is_hung_up:  # The report may follow the BYE.
            await asyncio.wait([reported], timeout=REPLY_SECONDS)
        if not reported.done():
            return "the far end never reported how the transfer ended"
        return None if reported.result() < 300 else f"the transfer's target gave {reported.result()}"

    async def is_answered(self, method: str) -> bool:
        """Send a request, such as BYE, and say whether the far end still knows the call."""
        with suppress(OSError):
            response = await asyncio.wait_for(self._dialog.request(method), REPLY_SECONDS)
            return response.code not in _GONE_STATUSES
        return False

    def close(self) -> None:
        self._stop_repeating()
        del self._dialog.agent.dialogs[self._dialog.call_id, self._dialog.tag]

    async def _ask(self, method: str, sdp: bytes = b"", headers: Mapping[str, str] = {}) -> Response | str:
        """The final response, or why there is none."""
        if self.is_hung_up:
            return f"no {method} could be sent"
        try:
            return await asyncio.wait_for(self._dialog.request(method, sdp, headers), 2 * REPLY_SECONDS)
        except OSError as error:
            return unreachable(error, method).detail

    def _take_request(self, request: Request, hop: Hop) -> None:
        if request.method == "ACK":
            self._take_ack(request)
        elif request.method == "INVITE" or (request.method == "UPDATE" and media_sections(request)):
            self._take_offer(request, hop)
        else:
            self._dialog.agent.respond(self._dialog.response(request, 200), hop)
        if request.method == "INFO":
            self._listener.on_info(request.body)
        elif request.method == "NOTIFY" and (status := _FINAL_STATUS.match(request.body)):
            if self._transferred and not self._transferred.done():
                self._transferred.set_result(int(status[1]))
        elif request.method == "BYE" and not self.is_hung_up:
            self._bye.set_result(None)
            self._listener.on_bye()

    def _take_ack(self, ack: Request) -> None:
        if repeating := self._unacknowledged.pop(transaction_of(ack).sequence, None):
            repeating.cancel()
            if self._awaits_answer:
                self._awaits_answer = False
                self._take_answer(ack)

    def _take_answer(self, message: Message) -> None:
        if isinstance(terms := self._negotiation.take_answer(media_sections(message)), Failure):
            self._listener.on_failure(terms)
        else:
            self._listener.on_terms(terms)

    def _take_offer(self, request: Request, hop: Hop) -> Failure | None:
        """An INVITE that has no offer gets ours, and the answer comes in its ACK."""
        agent, offer = self._dialog.agent, media_sections(request)
        if self._is_offering:  # Both ends have made an offer at once (RFC 3261, section 14.2).
            agent.respond(self._dialog.response(request, _REQUEST_PENDING), hop)
            return None
        taken = self._negotiation.take_offer(offer) if offer else (None, self._negotiation.offer())
        if isinstance(taken, Failure):
            agent.respond(self._dialog.response(request, 488), hop)
            return taken
        terms, sdp = taken
        self._dialog.retarget(request)
        agent.respond(response := self._dialog.response(request, 200, sdp), hop)
        if request.method == "INVITE":
            self._stop_repeating()
            repeating = asyncio.create_task(self._repeat(response, hop))
            self._unacknowledged[transaction_of(request).sequence] = repeating
        self._awaits_answer = terms is None
        if terms:
            self._listener.on_terms(terms)
        return None

    async def _repeat(self, response: Response, hop: Hop) -> None:
        """A 2xx is sent until its ACK comes, over any transport (RFC 3261, section 13.3.1.4)."""
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for seconds in pauses():
                    await asyncio.sleep(seconds)
                    self._dialog.agent.transport.send(response, hop)
        self._listener.on_failure(Failure("dropped", "the far end never acknowledged our answer"))

    def _stop_repeating(self) -> None:
        while self._unacknowledged:
            self._unacknowledged.popitem()[1].cancel()

    def _note_user_agent(self, message: Message) -> None:
        self.user_agent = (message.user_agent or message.server or "")[:MAX_TEXT_CHARACTERS] or None
