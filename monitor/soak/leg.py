"""The audio of one call: the prompt or an echo going out, and the engine told what comes in."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from pylibsrtp import Error as SrtpError

from monitor.audio.files import Audio
from monitor.sip.offer import Terms
from monitor.soak.ports import Ports
from monitor.synth.damage import BLOCK_SECONDS, speech_blocks
from monitor.synth.encode import encode
from monitor.synth.network import CLEAN, Path
from monitor.synth.sender import Sender, Sending
from monitor.synth.source import HEADER, Phase, Source, phase_at
from monitor.taps.tap import Deliver
from monitor.wire.batch import CallEnded, Endpoint, ExpectedMedia

_PACKET_SECONDS = 0.02
_IN_FLIGHT_SECONDS = 1.0  # What is sent this shortly before the end is not expected back.
_MAX_DELAY_SECONDS = 5.0
_EARLIEST_SECONDS = -0.02
_RTCP_TYPES = range(192, 224)


class Prompt:
    """What calls play, in a loop."""

    def __init__(self, audio: Audio, codecs: Sequence[str]) -> None:
        self.seconds = len(audio.samples) / audio.rate
        self.encoded = {codec: encode(*audio, codec, packet_seconds=_PACKET_SECONDS) for codec in codecs}
        self._spoken = np.r_[0, speech_blocks(*audio)[1].cumsum() * BLOCK_SECONDS]

    def speech_seconds(self, start: float, end: float) -> float:
        """How much speech lies between two places, which may be many loops from the first."""
        loops, rest = np.divmod([start, max(start, end)], self.seconds)
        before, until = loops * self._spoken[-1] + self._spoken[(rest / BLOCK_SECONDS).astype(int)]
        return float(until - before)


@dataclass(slots=True, kw_only=True)
class Media:
    """What all legs share."""

    ports: Ports
    sender: Sender
    feed: Deliver
    prompt: Prompt | None
    """Without one, legs echo."""
    phases: Sequence[Phase]
    seeds: "itertools.count[int]"
    started_at: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        """The clock of the phases."""
        return time.monotonic() - self.started_at


class Leg:
    def __init__(self, media: Media, host: str, call_id: str) -> None:
        self._media, self._host, self.call_id = media, host, call_id
        self.port = media.ports.take()
        self.terms: Terms | None = None
        self.codecs: set[str] = set()
        """Each that has been agreed on."""
        self.sent_speech_seconds = 0.0
        self.started_at = self.ended_at = math.inf
        self._began = self._sending_since = 0.0
        self._sending: Sending | None = None
        self._echo: _Echo | None = None

    @property
    def heard_at(self) -> float:
        return self._media.ports.heard_at(self.port)

    def apply(self, terms: Terms, caller: str, callee: str, user_agent: str | None) -> None:
        """Start the audio, or change it as a later offer has asked."""
        media = self._media
        if self.ended_at < math.inf:
            return
        if self.terms is None:
            self.started_at, self._began = time.time(), media.seconds
            media.ports.listen(self.port)
        # Most later offers only refresh the session, and must not disturb the audio.
        is_new = not self.terms or self.terms._replace(formats=terms.formats) != terms
        if terms == self.terms:
            return
        self.terms = terms
        self.codecs.add(terms.codec)
        media.feed(
            ExpectedMedia(
                time=time.time(),
                call_id=self.call_id,
                dst=Endpoint.of(self._host, self.port),
                formats=terms.formats,
                srtp_keys=(terms.their_key,) if terms.their_key else (),
                on_hold=terms.on_hold,
                caller=caller,
                callee=callee,
                user_agent=user_agent,
            )
        )
        if is_new:
            self._stop_sending(0.0)
            if not terms.on_hold:
                self._start_sending(terms)

    def end(self, reason: str) -> None:
        """Stop listening. Sending goes on until `release`, so that the far end never hears it break off."""
        if self.terms and self.ended_at == math.inf:
            self.ended_at = time.time()
            self._media.ports.mute(self.port)
            self._media.feed(CallEnded(self.ended_at, self.call_id, reason))

    def release(self) -> None:
        self._stop_sending(_IN_FLIGHT_SECONDS + max(time.time() - self.ended_at, 0))
        self._media.ports.release(self.port)

    def delay_seconds(self, place_seconds: float, heard_at: float) -> float | None:
        """How long ago this place in the prompt was sent, unless what was heard cannot have been ours."""
        if not self._sending or not self._media.prompt:
            return None
        source = self._sending.source
        sent_place = self._media.seconds - (time.time() - heard_at) + source.lead_seconds
        loop_seconds = len(source.encoded) * _PACKET_SECONDS
        delay = (sent_place - place_seconds % self._media.prompt.seconds - _EARLIEST_SECONDS) % loop_seconds
        return max(delay + _EARLIEST_SECONDS, 0.0) if delay < _MAX_DELAY_SECONDS else None

    def _start_sending(self, terms: Terms) -> None:
        """Each start has a new SSRC, so no key stream is used twice. The prompt runs on through a hold."""
        media, via = self._media, self._media.ports.socket(self.port)
        if not media.prompt:
            self._echo = media.ports.echoes[self.port] = _Echo(
                media, terms, lambda packet: via.sendto(packet, terms.peer)
            )
            return
        self._sending_since = media.seconds
        source = Source(
            media.prompt.encoded[terms.codec],
            media.phases,
            seed=next(media.seeds),
            payload_type=terms.payload_type,
            first=round((self._sending_since - self._began) / _PACKET_SECONDS),
            seconds=self._sending_since,
        )
        protect = terms.our_key.session(outbound=True).protect if terms.our_key else None
        self._sending = media.sender.add(source, via, terms.peer, protect=protect)

    def _stop_sending(self, unheard_seconds: float) -> None:
        media = self._media
        if self._echo:
            self._echo.is_open = False
        if media.prompt and self._sending and not self._sending.is_over:
            media.sender.remove(self._sending)
            start, end = self._sending_since - self._began, media.seconds - self._began - unheard_seconds
            self.sent_speech_seconds += media.prompt.speech_seconds(start, end)


class _Echo:
    """Sends each RTP packet back under another SSRC, through the impairments of the moment."""

    def __init__(self, media: Media, terms: Terms, send: Callable[[bytes], object]) -> None:
        self._media, self._send, self._path = media, send, Path(next(media.seeds))
        self._unprotect = terms.their_key.session().unprotect if terms.their_key else bytes
        self._protect = terms.our_key.session(outbound=True).protect if terms.our_key else bytes
        self._ssrc_mask = secrets.randbits(32)
        self.is_open = True

    def __call__(self, packet: bytes) -> None:
        if len(packet) < HEADER.itemsize or packet[0] >> 6 != 2 or packet[1] in _RTCP_TYPES:
            return
        try:
            packet = self._unprotect(packet)
            ssrc = int.from_bytes(packet[8:12]) ^ self._ssrc_mask
            packet = self._protect(packet[:8] + ssrc.to_bytes(4) + packet[12:])
        except (SrtpError, ValueError):
            return
        phases = self._media.phases
        impairments = phases[phase_at(phases, self._media.seconds)[0]].impairments
        if impairments == CLEAN:
            self._leave(packet)
            return
        for delay in self._path.carry(np.zeros(1), _PACKET_SECONDS, impairments)[1]:
            asyncio.get_running_loop().call_later(delay, self._leave, packet)

    def _leave(self, packet: bytes) -> None:
        if self.is_open:
            with suppress(OSError):
                self._send(packet)
