"""Follows SIP dialogs, and ties streams to them by the addresses in their SDP."""

import logging
from collections import OrderedDict
from itertools import islice

from sipmessage import Request, Response

from monitor.calls.call import CALLEE, CALLER, NO_AUDIO, Call, Media, Tie, Transaction
from monitor.wire.batch import CallEnded, Endpoint, ExpectedMedia
from monitor.wire.sdp import MediaSection
from monitor.wire.sip import MAX_TEXT_CHARACTERS, cseq, media_sections, party

MAX_ENDPOINTS = 24
"""Of one call."""
_MAX_HOPS = 8
_MAX_CANDIDATES = 64
_METHODS = ("INVITE", "ACK", "BYE", "UPDATE", "PRACK")
_UNSPECIFIED = ("0.0.0.0", "::")  # RFC 2543's way to hold.

# How long a call without streams is kept after its last sign of life.
_ENDED_SECONDS, _RINGING_SECONDS, _ANSWERED_SECONDS = 15.0, 300.0, 3600.0
_STRAGGLER_SECONDS = 1.0
_MAX_SUITE_WARNINGS = 16

_log = logging.getLogger(__name__)


class Dialogs:
    """At most `capacity` calls. A new one displaces one without streams, and an unanswered one first."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.calls: dict[str, Call] = {}
        # The calls without streams, oldest first: those that are not up, and those that are.
        self._evictable: tuple[OrderedDict[str, Call], ...] = OrderedDict(), OrderedDict()
        self._by_endpoint: dict[Endpoint, dict[str, Call]] = {}
        self._unknown_suites: set[str] = set()

    def receive(self, time: float, src: Endpoint, dst: Endpoint, message: Request | Response) -> Call | None:
        """Follow one message. Returns its call if the media of that may have changed."""
        headers = message.headers
        number, method = cseq(headers.get("CSeq") or "")
        call_id = (headers.get("Call-ID") or "").strip()[:MAX_TEXT_CHARACTERS]
        if method not in _METHODS or not call_id:
            return None
        sections = media_sections(message) if isinstance(message, Request) or message.code < 300 else []
        sender, recipient = party(headers.get("From") or ""), party(headers.get("To") or "")
        is_request, call = isinstance(message, Request), self.calls.get(call_id)
        if not call and method == "INVITE" and (is_request or sections):
            call = self._open(Call(call_id, time, sender.text or None, recipient.text or None, sender.tag))
            if call and is_request and recipient.tag:  # Joined at a re-INVITE.
                call.was_two_way = True
            elif call and is_request:
                call.origin = src.host
        if not call:
            return None
        requester = CALLEE if recipient.tag and recipient.tag == call.caller_tag != sender.tag else CALLER
        author = requester if is_request else 1 - requester
        caller, callee = (sender, recipient) if requester == CALLER else (recipient, sender)
        fork = callee.tag if caller.tag == call.caller_tag else ""
        transaction = Transaction(requester, method, number, fork)
        call.active_at, was_on_hold = time, call.on_hold
        if len(call.hops) < _MAX_HOPS:
            call.hops.add(frozenset((src.host, dst.host)))
        agent = headers.get("User-Agent") or headers.get("Server")
        if agent and (sections or is_request) and not call.user_agents[author]:
            call.user_agents[author] = agent[:MAX_TEXT_CHARACTERS]
        is_answer = isinstance(message, Response) and method == "INVITE" and message.code >= 200
        if sections and (not call.is_losing_fork(fork) or (is_answer and fork not in call.hung_up_forks)):
            call.remember_direction(transaction, author)
            self._describe(call, author, src, sections, time)
        if isinstance(message, Request):
            call.follow_request(transaction, bool(recipient.tag), time)
        else:
            call.follow_response(transaction, message.code, dst.host, time)
        call.was_two_way |= call.is_up and set(call.directions) - {None} == {"sendrecv"}
        self._rank(call)
        return call if sections or call.on_hold != was_on_hold else None

    def take(self, notice: ExpectedMedia | CallEnded) -> Call | None:
        """Take a tap's own word for a call, and return that call."""
        if isinstance(notice, ExpectedMedia):
            return self._expect(notice)
        if call := self.calls.get(notice.call_id):
            call.end(notice.reason, notice.time)
            self._rank(call)
        return call

    def tie(self, src: Endpoint, dst: Endpoint, time: float) -> Tie | None:
        """The call of a stream that is running at `time`: the latest that names both ends, or else one."""
        to_dst, from_src = self._by_endpoint.get(dst, {}), self._by_endpoint.get(src, {})
        candidates = [
            call
            for calls in (to_dst, from_src)
            for call in islice(reversed(calls.values()), _MAX_CANDIDATES)
            if call.ended_at is None or time < call.ended_at + _STRAGGLER_SECONDS
        ]
        if not candidates:
            return None

        def likelihood(call: Call) -> tuple[int, bool, bool, float]:
            ends = sum(2 - call.media[at].is_alias for at in (src, dst) if at in call.media)
            is_running = call.started_at <= time < (call.ended_at or time + 1)
            return ends, is_running, dst in call.media, call.started_at

        return max(candidates, key=likelihood).tie(src, dst)

    def count_stream(self, call: Call, change: int) -> None:
        call.stream_count += change
        self._rank(call)

    def expire(self, now: float) -> None:
        for call in [call for call in self.calls.values() if not call.stream_count]:
            limit = _ENDED_SECONDS if call.ended_at else _ANSWERED_SECONDS if call.is_up else _RINGING_SECONDS
            if abs(now - call.active_at) > limit:
                self._forget(call)

    def shift_times(self, seconds: float) -> None:
        """Follow a step of the clock, so that calls in progress do not seem to be long over."""
        for call in self.calls.values():
            call.shift_times(seconds)

    def _expect(self, expected: ExpectedMedia) -> Call | None:
        if call := self.calls.get(expected.call_id) or self._open(Call(expected.call_id, expected.time)):
            call.caller, call.callee = expected.caller, expected.callee
            call.user_agents[CALLER] = expected.user_agent
            call.answered_at, call.was_two_way = call.answered_at or expected.time, True
            call.active_at = call.negotiated_at = expected.time
            call.directions[CALLEE] = "inactive" if expected.on_hold else "sendrecv"
            call.add_keys(expected.srtp_keys)
            media = Media(CALLEE, expected.formats, is_audio=True, is_secure=bool(expected.srtp_keys))
            self._announce(call, expected.dst, media)
            self._rank(call)
        return call

    def _open(self, call: Call) -> Call | None:
        if len(self.calls) >= self._capacity:
            if not (evictable := self._evictable[0] or self._evictable[1]):
                return None
            self._forget(next(iter(evictable.values())))
        self.calls[call.id] = call
        return call

    def _rank(self, call: Call) -> None:
        for calls in self._evictable:
            calls.pop(call.id, None)
        if not call.stream_count:
            self._evictable[call.is_up][call.id] = call

    def _forget(self, call: Call) -> None:
        del self.calls[call.id], self._evictable[call.is_up][call.id]
        for endpoint in list(call.media):
            self._withdraw(call, endpoint)

    def _describe(
        self, call: Call, side: int, origin: Endpoint, sections: list[MediaSection], time: float
    ) -> None:
        before = call.directions[side], call.audio_endpoints(side)[-1:]
        call.directions[side] = NO_AUDIO
        for section in reversed(sections):
            if not section.port or "RTP" not in section.protocol:
                continue
            is_audio = section.kind == "audio"
            if is_audio:
                call.directions[side] = "inactive" if section.host in _UNSPECIFIED else section.direction
            call.add_keys(section.all_keys)
            if section.unknown_suite and not section.all_keys:
                self._warn_of_suite(section.unknown_suite)
            alias = Endpoint(*origin.host, section.port)
            try:
                stated = Endpoint.of(section.host, section.port)
            except ValueError:  # A host name, which only the alias can stand for.
                stated = None
            if alias != stated and (alias not in call.media or call.media[alias].is_alias):
                self._announce(call, alias, Media(side, section.formats, is_audio, section.is_secure, True))
            if stated:
                self._announce(call, stated, Media(side, section.formats, is_audio, section.is_secure))
        if before != (call.directions[side], call.audio_endpoints(side)[-1:]):
            call.negotiated_at = time

    def _warn_of_suite(self, suite: str) -> None:
        if suite not in self._unknown_suites and len(self._unknown_suites) < _MAX_SUITE_WARNINGS:
            self._unknown_suites.add(suite)
            _log.warning("the SRTP suite %s is not supported, so streams that use it stay encrypted", suite)

    def _announce(self, call: Call, endpoint: Endpoint, media: Media) -> None:
        if endpoint in call.media:
            self._withdraw(call, endpoint)
        elif len(call.media) >= MAX_ENDPOINTS:
            self._withdraw(call, next(iter(call.media)))
        call.media[endpoint] = media
        self._by_endpoint.setdefault(endpoint, {})[call.id] = call

    def _withdraw(self, call: Call, endpoint: Endpoint) -> None:
        del call.media[endpoint], self._by_endpoint[endpoint][call.id]
        if not self._by_endpoint[endpoint]:
            del self._by_endpoint[endpoint]
