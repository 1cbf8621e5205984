"""Follows SIP dialogs, and ties streams to them by the addresses in their SDP."""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from sipmessage import Request, Response

from monitor.calls.dialog import CALLEE, CALLER, NO_AUDIO, CallBinding, Dialog, Media, Transaction
from monitor.calls.links import call_id_link, invite_links, refer_links
from monitor.calls.progress import Message
from monitor.calls.recording import RecordingSession
from monitor.wire.batch import CallEnded, Endpoint, ExpectedMedia
from monitor.wire.sdp import MediaSection
from monitor.wire.sip import MAX_TEXT_CHARACTERS, cseq, media_sections, party
from monitor.wire.siprec import is_recording_session

MAX_ENDPOINTS = 24
"""Of one call."""
_MAX_HOPS = 8
_MAX_LINKS = 32
_MAX_CANDIDATES = 64
_METHODS = ("INVITE", "ACK", "BYE", "UPDATE", "PRACK", "CANCEL", "REFER")
_UNSPECIFIED = ("0.0.0.0", "::")  # RFC 2543's way to hold.

# How long a call without streams is kept after its last sign of life.
_ENDED_SECONDS, _RINGING_SECONDS, _ANSWERED_SECONDS = 15.0, 300.0, 3600.0
_STRAGGLER_SECONDS = 1.0
_MAX_SUITE_WARNINGS = 16

_log = logging.getLogger(__name__)


class DialogTable:
    """At most `capacity` calls. A new one displaces one without streams, and an unanswered one first."""

    def __init__(self, capacity: int, link_headers: Sequence[str] = ()) -> None:
        self._capacity, self._link_headers = capacity, link_headers
        self.changed: dict[Dialog, None] = {}
        """The dialogs that have had news since this was last emptied."""
        self.by_call_id: dict[str, Dialog] = {}
        # The calls without streams, oldest first: those that are not up, and those that are.
        self._evictable: tuple[OrderedDict[str, Dialog], ...] = OrderedDict(), OrderedDict()
        self._by_endpoint: dict[Endpoint, dict[str, Dialog]] = {}
        self._unknown_suites: set[str] = set()
        self._has_seen_responses = False

    def receive(
        self,
        time: float,
        src: Endpoint,
        dst: Endpoint,
        message: Request | Response,
        is_mirrored: bool = False,
    ) -> Dialog | None:
        """Follow one message. Returns its dialog if the media of that may have changed."""
        headers = message.headers
        number, method = cseq(headers.get("CSeq") or "")
        call_id = (headers.get("Call-ID") or "").strip()[:MAX_TEXT_CHARACTERS]
        if method not in _METHODS or not call_id:
            return None
        sections = media_sections(message) if isinstance(message, Request) or message.code < 300 else []
        sender, recipient = party(headers.get("From") or ""), party(headers.get("To") or "")
        is_request, dialog = isinstance(message, Request), self.by_call_id.get(call_id)
        if not dialog and method == "INVITE" and (is_request or sections):
            dialog = self._open(
                Dialog(call_id, time, sender.text or None, recipient.text or None, sender.tag)
            )
            if dialog:
                dialog.is_only_mirrored = is_mirrored
            if dialog and isinstance(message, Request):
                dialog.recording = RecordingSession() if is_recording_session(message) else None
                dialog.was_two_way = bool(recipient.tag)  # First seen at a re-INVITE.
                dialog.links += invite_links(message, src, self._link_headers)
        if not dialog:
            return None
        self._has_seen_responses |= not is_request
        dialog.is_only_mirrored &= is_mirrored
        dialog.is_heard_back = self._has_seen_responses
        requester = CALLEE if recipient.tag and recipient.tag == dialog.caller_tag != sender.tag else CALLER
        author = requester if is_request else 1 - requester
        caller, callee = (sender, recipient) if requester == CALLER else (recipient, sender)
        fork = callee.tag if caller.tag == dialog.caller_tag else ""
        transaction = Transaction(requester, method, number, fork)
        dialog.active_at, was_on_hold = time, dialog.on_hold
        agent = headers.get("User-Agent") or headers.get("Server")
        if agent and (sections or is_request) and not dialog.user_agents[author]:
            dialog.user_agents[author] = agent[:MAX_TEXT_CHARACTERS]
        is_answer = isinstance(message, Response) and method == "INVITE" and message.code >= 200
        if dialog.recording:
            self._follow_recording(dialog, transaction, author, message.body, sections, time)
        elif sections and (
            not dialog.is_losing_fork(fork) or (is_answer and fork not in dialog.hung_up_forks)
        ):
            dialog.remember_direction(transaction, author)
            self._describe(dialog, author, (src, dst), sections, time)
        if isinstance(message, Request):
            _follow_request(
                dialog, transaction, message, bool(recipient.tag), Message(time, src, dst, method, None)
            )
        else:
            _follow_response(dialog, transaction, Message(time, src, dst, method, message.code))
        dialog.was_two_way |= dialog.is_up and set(dialog.directions) - {None} == {"sendrecv"}
        if dialog.is_up:
            dialog.progress.note_agreement(dialog.agreement(time))
        self._rank(dialog)
        self.changed[dialog] = None
        return dialog if sections or dialog.on_hold != was_on_hold else None

    def take(self, notice: ExpectedMedia | CallEnded) -> Dialog | None:
        """Take a tap's own word for a call, and return that call."""
        if isinstance(notice, ExpectedMedia):
            return self._expect(notice)
        if dialog := self.by_call_id.get(notice.call_id):
            dialog.end(notice.reason, notice.time)
            self._rank(dialog)
        return dialog

    def bind(self, src: Endpoint, dst: Endpoint, time: float) -> CallBinding | None:
        """The call of a stream that is running at `time`: the latest that names both ends, or else one."""
        to_dst, from_src = self._by_endpoint.get(dst, {}), self._by_endpoint.get(src, {})
        candidates = [
            dialog
            for calls in (to_dst, from_src)
            for dialog in islice(reversed(calls.values()), _MAX_CANDIDATES)
            if dialog.ended_at is None or time < dialog.ended_at + _STRAGGLER_SECONDS
        ]
        if not candidates:
            return None

        def likelihood(dialog: Dialog) -> tuple[int, bool, bool, float]:
            ends = sum(2 - dialog.media[at].is_alias for at in (src, dst) if at in dialog.media)
            is_running = dialog.started_at <= time < (dialog.ended_at or time + 1)
            return ends, is_running, dst in dialog.media, dialog.started_at

        return max(candidates, key=likelihood).bind(src, dst)

    def count_stream(self, dialog: Dialog, change: int) -> None:
        dialog.stream_count += change
        self._rank(dialog)

    def expire(self, now: float) -> None:
        for dialog in [dialog for dialog in self.by_call_id.values() if not dialog.stream_count]:
            limit = (
                _ENDED_SECONDS if dialog.ended_at else _ANSWERED_SECONDS if dialog.is_up else _RINGING_SECONDS
            )
            if abs(now - dialog.active_at) > limit:
                self._forget(dialog)

    def shift_times(self, seconds: float) -> None:
        """Follow a step of the clock, so that calls in progress do not seem to be long over."""
        for dialog in self.by_call_id.values():
            dialog.shift_times(seconds)

    def _expect(self, expected: ExpectedMedia) -> Dialog | None:
        if dialog := self.by_call_id.get(expected.call_id) or self._open(
            Dialog(expected.call_id, expected.time)
        ):
            dialog.caller, dialog.callee = expected.caller, expected.callee
            sender, receiver = (CALLEE, CALLER) if expected.from_callee else (CALLER, CALLEE)
            dialog.user_agents[sender] = expected.user_agent
            dialog.answered_at, dialog.was_two_way = dialog.answered_at or expected.time, True
            dialog.active_at = dialog.negotiated_at = expected.time
            dialog.directions[receiver] = "inactive" if expected.on_hold else "sendrecv"
            dialog.add_keys(expected.srtp_keys)
            media = Media(receiver, expected.formats, is_audio=True, is_secure=bool(expected.srtp_keys))
            self._announce(dialog, expected.dst, media)
            self._rank(dialog)
        return dialog

    def _open(self, dialog: Dialog) -> Dialog | None:
        if len(self.by_call_id) >= self._capacity:
            if not (evictable := self._evictable[0] or self._evictable[1]):
                return None
            self._forget(next(iter(evictable.values())))
        self.by_call_id[dialog.id], self.changed[dialog] = dialog, None
        dialog.links.append(call_id_link(dialog.id))
        return dialog

    def _rank(self, dialog: Dialog) -> None:
        for calls in self._evictable:
            calls.pop(dialog.id, None)
        if not dialog.stream_count:
            self._evictable[dialog.is_up][dialog.id] = dialog

    def _forget(self, dialog: Dialog) -> None:
        del self.by_call_id[dialog.id], self._evictable[dialog.is_up][dialog.id]
        dialog.is_forgotten = True
        for endpoint in list(dialog.media):
            self._withdraw(dialog, endpoint)

    def _describe(
        self,
        dialog: Dialog,
        side: int,
        hop: tuple[Endpoint, Endpoint],
        sections: list[MediaSection],
        time: float,
    ) -> None:
        before = dialog.directions[side], dialog.audio_endpoints(side)[-1:]
        dialog.directions[side], audio_at = NO_AUDIO, None
        for section in reversed(sections):
            if not section.port or "RTP" not in section.protocol:
                continue
            is_audio = section.kind == "audio"
            if is_audio:
                dialog.directions[side] = "inactive" if section.host in _UNSPECIFIED else section.direction
            dialog.add_keys(section.all_keys)
            if section.unknown_suite and not section.all_keys:
                self._warn_of_suite(section.unknown_suite)
            alias = Endpoint(*hop[0].host, section.port)
            try:
                stated = Endpoint.of(section.host, section.port)
            except ValueError:  # A host name, which only the alias can stand for.
                stated = None
            if alias != stated and (alias not in dialog.media or dialog.media[alias].is_alias):
                self._announce(dialog, alias, Media(side, section.formats, is_audio, section.is_secure, True))
            if stated:
                first_type = next(iter(section.payload_types), None)
                media = Media(side, section.formats, is_audio, section.is_secure, first_type=first_type)
                self._announce(dialog, stated, media)
                audio_at = stated if is_audio else audio_at
        if (hosts := frozenset(end.host for end in hop)) in dialog.hops or len(dialog.hops) < _MAX_HOPS:
            dialog.hops.setdefault(hosts, [None, None])[side] = audio_at
        if before != (dialog.directions[side], dialog.audio_endpoints(side)[-1:]):
            dialog.negotiated_at = time

    def _follow_recording(
        self,
        dialog: Dialog,
        transaction: Transaction,
        author: int,
        body: bytes,
        sections: list[MediaSection],
        time: float,
    ) -> None:
        """Here the `CALLER` is the recording client. Each of its streams is one side of the recorded call."""
        recording = dialog.recording
        assert recording
        if author == CALLER:
            recording.metadata.update(body)
            if sections:
                recording.take_offer(sections)
            dialog.caller, dialog.callee = recording.parties()
        if not sections:
            return
        dialog.remember_direction(transaction, author)
        direction = recording.direction(sections) or ("sendrecv" if author == CALLER else None)
        if direction != dialog.directions[author]:
            dialog.directions[author], dialog.negotiated_at = direction, time
        for at, section in enumerate(sections):
            dialog.add_keys(section.all_keys)
            if section.port and (side := recording.sides.get(at)) is not None:
                media = Media(
                    side if author == CALLER else 1 - side, section.formats, True, section.is_secure
                )
                with suppress(ValueError):  # A host name.
                    self._announce(dialog, Endpoint.of(section.host, section.port), media)

    def _warn_of_suite(self, suite: str) -> None:
        if suite not in self._unknown_suites and len(self._unknown_suites) < _MAX_SUITE_WARNINGS:
            self._unknown_suites.add(suite)
            _log.warning("the SRTP suite %s is not supported, so streams that use it stay encrypted", suite)

    def _announce(self, dialog: Dialog, endpoint: Endpoint, media: Media) -> None:
        if endpoint in dialog.media:
            self._withdraw(dialog, endpoint)
        elif len(dialog.media) >= MAX_ENDPOINTS:
            self._withdraw(dialog, next(iter(dialog.media)))
        dialog.media[endpoint] = media
        self._by_endpoint.setdefault(endpoint, {})[dialog.id] = dialog

    def _withdraw(self, dialog: Dialog, endpoint: Endpoint) -> None:
        del dialog.media[endpoint], self._by_endpoint[endpoint][dialog.id]
        if not self._by_endpoint[endpoint]:
            del self._by_endpoint[endpoint]


def _follow_request(
    dialog: Dialog, transaction: Transaction, request: Request, in_dialog: bool, seen: Message
) -> None:
    progress = dialog.progress
    progress.note_message(seen, transaction.number)
    if seen.method == "INVITE" and not in_dialog and dialog.answered_at is None:
        progress.note_invite(seen.src, seen.dst)
    elif seen.method == "REFER" and len(dialog.links) < _MAX_LINKS:
        dialog.links += refer_links(request, seen.dst)
        progress.referred_at = seen.time
    dialog.follow_request(transaction, in_dialog, seen.time)


def _follow_response(dialog: Dialog, transaction: Transaction, seen: Message) -> None:
    assert seen.status is not None
    is_set_up = dialog.answered_at is not None
    dialog.progress.note_message(seen, transaction.number)
    dialog.follow_response(transaction, seen.status, seen.dst.host, seen.time)
    if seen.method == "INVITE" and not is_set_up:
        is_final = seen.status >= 200 and (dialog.answered_at or dialog.ended_at) is not None
        dialog.progress.note_response(seen.status, seen.time, is_final)
