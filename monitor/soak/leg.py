"""The audio of one call: a prompt, an echo or a script's words going out, and the engine told the rest."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pylibsrtp import Error as SrtpError
from pylibsrtp import Session

from monitor.sip import ice
from monitor.sip.failure import Failure
from monitor.sip.keying import RTCP, RTP, Flow, Keying
from monitor.sip.offer import Peer, Terms
from monitor.soak.echo import Echo
from monitor.soak.media import Media
from monitor.soak.ports import Latest
from monitor.soak.prompt import PACKET_SECONDS
from monitor.soak.rtcp import Reporter
from monitor.synth.encode import Encoded
from monitor.synth.sender import Sending
from monitor.synth.source import Source
from monitor.synth.talker import Talker
from monitor.wire.batch import CallEnded, Datagram, Endpoint, ExpectedMedia
from monitor.wire.srtp import SrtpKey

_MAX_DELAY_SECONDS = 5.0
_EARLIEST_SECONDS = -0.02
_RTCP_SECONDS = 5.0  # On average (RFC 3550, section 6.2).
_MAX_SESSIONS = 8
_LEAD_SECONDS = 0.06  # To make the first packets in. In a burst, they would upset a jitter buffer.


class Parties(NamedTuple):
    """As `ExpectedMedia` takes them."""

    caller: str
    callee: str
    user_agent: str | None
    from_callee: bool


@dataclass(slots=True)
class Spell:
    """A stretch of a call in which audio should flow: from its start or a resume, to its end or a hold."""

    start: float
    place: float
    """Where in the prompt it begins."""
    end: float = math.inf


class Leg:
    """With `silence` in each codec, it sends that until its `talker` is given something to say."""

    def __init__(
        self,
        media: Media,
        host: str,
        call_id: str,
        on_failure: Callable[[Failure], None],
        silence: Mapping[str, Encoded] | None = None,
    ) -> None:
        self.media, self.call_id, self._silence = media, call_id, silence
        self.number = media.next_number()
        """Counted through the run. With the seed, it decides the call's impairments."""
        self.port = media.ports.take(self._take_control)
        self.address = Endpoint.of(host, self.port)
        self.keying, self.reporter = Keying(self._send, self._follow, on_failure), Reporter()
        self.terms: Terms | None = None
        self.codecs: set[str] = set()
        """Each that has been agreed on."""
        self.spells: list[Spell] = []
        """Whoever has judged one may remove it."""
        self.started_at = self.ended_at = math.inf
        self.talker: Talker | None = None
        self.on_packet: Callable[[bytes], None] | None = None
        """Takes each RTP packet, decrypted. Set it before the audio starts."""
        self._parties = Parties("", "", None, False)
        self._expected: tuple[object, ...] = ()
        self._carried: tuple[Flow, str, int] | None = None  # What is being sent: the way, codec and type.
        self._starts, self._began = 0, 0.0
        self._sending: Sending | None = None
        self._echo: Echo | None = None
        self._sessions: dict[tuple[SrtpKey, bool], Session] = {}
        self._next_report: asyncio.TimerHandle | None = None

    @property
    def latest(self) -> Latest | None:
        return self.media.ports.latest(self.port)

    @property
    def heard_at(self) -> float:
        """When the last RTP packet arrived, or 0."""
        return latest.time if (latest := self.latest) else 0.0

    @property
    def clock_rate(self) -> int:
        assert self.terms
        return self.terms.formats[self.terms.payload_type].clock_rate

    def apply(self, terms: Terms, credentials: ice.Credentials, parties: Parties) -> None:
        """Start the audio as soon as there are keys, or change it as a later offer has asked."""
        if self.ended_at == math.inf:
            self.terms, self._parties = terms, parties
            self.codecs.add(terms.codec)
            self.keying.apply(terms, credentials)

    def end(self, reason: str) -> None:
        """Stop listening. Sending goes on until `release`, so that the far end never hears it break off."""
        if self.ended_at == math.inf:
            self.ended_at = time.time()
            self._end_spell()
            self.media.ports.mute(self.port)
            if self._expected:
                self.media.feed(CallEnded(self.ended_at, self.call_id, reason))

    def release(self) -> None:
        self.end("bye")
        self._stop_sending()
        self.keying.close()
        if self._next_report:
            self._next_report.cancel()
        self.media.ports.release(self.port)

    def place_at(self, when: float) -> float | None:
        """Where in the prompt we were at a recent time."""
        if not self._sending or self._silence:
            return None
        source = self._sending.source
        place = self.media.seconds - (time.time() - when) + source.lead_seconds
        return place % (len(source.encoded) * PACKET_SECONDS)

    def delay_seconds(self, place_seconds: float, heard_at: float) -> float | None:
        """How long ago this place in the prompt was sent, unless what was heard cannot have been ours."""
        if (sent_place := self.place_at(heard_at)) is None or not self._sending or not self.media.prompt:
            return None
        loop_seconds = len(self._sending.source.encoded) * PACKET_SECONDS
        delay = (sent_place - place_seconds % self.media.prompt.seconds - _EARLIEST_SECONDS) % loop_seconds
        return max(delay + _EARLIEST_SECONDS, 0.0) if delay < _MAX_DELAY_SECONDS else None

    def _follow(self) -> None:
        """Bring the audio in line with the terms and keys. Most later offers change neither."""
        terms, flow = self.terms, self.keying.flow(RTP)
        if not terms or not flow or self.ended_at < math.inf:
            return
        if self.started_at == math.inf:
            self._begin()
        self._expect(terms)
        carried = None if terms.on_hold else (flow, terms.codec, terms.payload_type)
        if carried == self._carried:
            return
        self._stop_sending()
        if not carried:
            self._end_spell()
        elif not self._carried:
            self.spells.append(Spell(time.time(), self.media.seconds - self._began))
        if carried:
            self._start_sending(terms, flow, 0.0 if self._carried else _LEAD_SECONDS)
        self._carried = carried

    def _begin(self) -> None:
        self.started_at, self._began = time.time(), self.media.seconds
        self.media.ports.listen(self.port)
        if self.on_packet or not (self.media.prompt or self._silence):
            self.media.ports.takers[self.port] = self._take_rtp
        self._schedule_report(_RTCP_SECONDS / 2)

    def _expect(self, terms: Terms) -> None:
        flows = filter(None, map(self.keying.flow, (RTP, RTCP)))
        keys = tuple(dict.fromkeys(flow.their_key for flow in flows if flow.their_key))
        if (expected := (terms.formats, keys, terms.on_hold, terms.peer)) != self._expected:
            self._expected = expected
            self.media.feed(
                ExpectedMedia(
                    time=time.time(),
                    call_id=self.call_id,
                    dst=self.address,
                    formats=terms.formats,
                    srtp_keys=keys,
                    on_hold=terms.on_hold,
                    **self._parties._asdict(),
                )
            )

    def _start_sending(self, terms: Terms, flow: Flow, after_seconds: float) -> None:
        """Each start has a new SSRC, so no key stream is used twice. The prompt runs on through a hold."""
        media, now, number = self.media, self.media.seconds + after_seconds, terms.payload_type
        seed, self._starts = (media.seed << 64) + (self.number << 32) + self._starts, self._starts + 1
        protect = flow.our_key.session(outbound=True).protect if flow.our_key else None
        source: Source
        if self._silence:
            before = (
                self._sending.source if self._sending and isinstance(self._sending.source, Talker) else None
            )
            source = self.talker = Talker(
                self._silence[terms.codec],
                media.phases,
                seed=seed,
                payload_type=number,
                seconds=now,
                before=before,
            )
        elif media.prompt:
            encoded, first = media.prompt.encoded[terms.codec], round((now - self._began) / PACKET_SECONDS)
            source = Source(encoded, media.phases, seed=seed, payload_type=number, first=first, seconds=now)
        else:
            self._echo = Echo(media, seed, self.clock_rate, protect, lambda p: self._send(RTP, p, flow.peer))
            return
        self._sending = media.sender.add(
            source, media.ports.socket(self.port), flow.peer, after_seconds=after_seconds, protect=protect
        )

    def _stop_sending(self) -> None:
        if self._echo:
            self._echo.is_open = False
        if self._sending and not self._sending.is_over:
            self.media.sender.remove(self._sending)
        self._echo = self.talker = None

    def _end_spell(self) -> None:
        if self.spells:
            self.spells[-1].end = min(self.spells[-1].end, time.time())

    def _send(self, component: int, data: bytes, peer: Peer) -> None:
        if self.media.ports.allows(peer[0]):
            with suppress(OSError):
                self.media.ports.socket(self.port + component - RTP).sendto(data, peer)

    def _session(self, key: SrtpKey, outbound: bool = False) -> Session:
        if (key, outbound) not in self._sessions:
            if len(self._sessions) >= _MAX_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            self._sessions[key, outbound] = key.session(outbound)
        return self._sessions[key, outbound]

    def _take_rtp(self, packet: bytes) -> None:
        if not (flow := self.keying.flow(RTP)):
            return
        try:
            packet = self._session(flow.their_key).unprotect(packet) if flow.their_key else packet
        except (SrtpError, ValueError):
            return
        if self._echo:
            self._echo.take(packet)
        if self.on_packet:
            self.on_packet(packet)

    def _take_control(self, datagram: Datagram) -> None:
        when, src, dst, data = datagram
        if data[0] >> 6 != 2:
            self.keying.receive(RTP + dst.port - self.port, data, (str(src.address), src.port))
        elif flow := self.keying.flow(RTCP):
            with suppress(SrtpError, ValueError):
                key = flow.their_key
                self.reporter.receive(self._session(key).unprotect_rtcp(data) if key else data, when)

    def _schedule_report(self, seconds: float) -> None:
        delay = seconds * random.uniform(0.5, 1.5)
        self._next_report = asyncio.get_running_loop().call_later(delay, self._report)

    def _report(self) -> None:
        self._schedule_report(_RTCP_SECONDS)
        flow = self.keying.flow(RTCP)
        if not flow or flow.peer[0] in ("0.0.0.0", "::"):
            return
        source = self._echo or (self._sending.source if self._sending and self._carried else None)
        sent = source.sent_by(self.media.seconds) if source else None
        packet = self.reporter.report(time.time(), sent, self.latest)
        with suppress(SrtpError):
            packet = self._session(flow.our_key, True).protect_rtcp(packet) if flow.our_key else packet
            self._send(flow.component, packet, flow.peer)
