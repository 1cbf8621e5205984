"""Two-way calls with no prompt: talk from recordings that no rule was fitted to, as RTP with SIP."""

from functools import cache
from itertools import cycle

import numpy as np

from monitor.audio.files import read_audio, resample
from monitor.synth.damage import amplify, limit_band, speech_blocks
from monitor.synth.encode import encode
from monitor.wire.batch import Datagram, Endpoint
from tests.captures import ALICE, BOB, EPOCH, Dialog, judged, rtp

RATE = 8000
RELAY_OUTSIDE, RELAY_INSIDE = Endpoint.of("192.0.2.200", 30000), Endpoint.of("198.51.100.200", 30002)
CAROL = Endpoint.of("203.0.113.3", 40000)


@cache
def _phrase(path):
    """The speech of a recording at -26 dBov, without its pauses."""
    samples = resample(*read_audio(path), RATE)
    powers, is_speech = speech_blocks(samples, RATE)
    spoken = samples[np.repeat(is_speech, RATE // 50)[: len(samples)]]
    return amplify(spoken, -26 - 10 * np.log10(powers[is_speech].mean()))


class Voices:
    def __init__(self, folder):
        self._paths, self._random = cycle(sorted(folder.glob("*.flac"))[::-1]), np.random.default_rng(0)

    def hiss(self, seconds):
        return self._random.normal(0, 10 ** (-66 / 20), round(seconds * RATE)).astype(np.float32)

    def saying(self, seconds, *spurts):
        """Hiss, with talk from each start to each end."""
        samples = self.hiss(seconds)
        for start, end in spurts:
            part, talk = samples[round(start * RATE) : round(end * RATE)], np.empty(0, np.float32)
            while len(talk) < len(part):
                talk = np.r_[talk, _phrase(next(self._paths))]
            fade = np.minimum(np.minimum(np.arange(len(part)), np.arange(len(part))[::-1]) / 160, 1)
            part += talk[: len(part)] * fade
        return samples

    def monologue(self, seconds):
        return self.saying(seconds, (0.3, seconds))

    def conversation(self, seconds, wait=0.6):
        """Turns of 3.4 s."""
        turns = [(start, start + 3.4) for start in np.arange(0.3, seconds - 1, 3.4 + wait)]
        return self.saying(seconds, *turns[::2]), self.saying(seconds, *turns[1::2])

    def calling_out(self, seconds):
        return self.saying(seconds, *((start, start + 0.7) for start in np.arange(1, seconds - 1, 3)))


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def tone(seconds, *frequencies, level_db=-18):
    waves = np.sin(2 * np.pi * np.outer(np.arange(round(seconds * RATE)) / RATE, frequencies))
    return amplify(waves.sum(axis=1).astype(np.float32), level_db + 10 * np.log10(2 / len(frequencies)))


def echo_of(samples, delay_seconds, level_db):
    return amplify(
        np.r_[silence(delay_seconds), limit_band(samples, RATE, 250, 3500)][: len(samples)], level_db
    )


def sent(samples, src=ALICE, dst=BOB, start=0.0, ssrc=1):
    """As PCMU. The sequence numbers are those of a stream that began at time 0."""
    first, payloads = round(start * 50), encode(samples, RATE, "PCMU").payloads if len(samples) else ()
    return [
        Datagram(
            EPOCH + start + n / 50,
            src,
            dst,
            rtp(1000 + first + n, 160 * (first + n), row.tobytes(), ssrc=ssrc),
        )
        for n, row in enumerate(payloads)
    ]


def with_header(datagrams, line):
    first, *rest = datagrams
    return [first._replace(payload=first.payload.replace(b"\r\n", f"\r\n{line}\r\n".encode(), 1)), *rest]


def direct(forth, back, seconds=None):
    """Alice calls Bob. Each direction is samples, or datagrams."""
    call = Dialog()
    streams = [
        sent(own, *ends, ssrc=ssrc) if isinstance(own, np.ndarray) else own
        for own, ends, ssrc in ((forth, (ALICE, BOB), 1), (back, (BOB, ALICE), 2))
    ]
    last = max((datagram.time - EPOCH for stream in streams for datagram in stream[-1:]), default=0)
    return [*call.invite(), *streams[0], *streams[1], *call.bye(seconds or last + 0.05)]


def relayed(forth, back, passed_forth=None, passed_back=None, link="X-CID: outer", number="100"):
    """Through a B2BUA, which passes the audio on unless it is told what else to send."""
    outer, inner = Dialog("outer", ALICE, RELAY_OUTSIDE), Dialog("inner", RELAY_INSIDE, BOB)
    opening = [
        own._replace(payload=own.payload.replace(b"sip:100@", f"sip:{number}@".encode()))
        for own in inner.invite()
    ]
    seconds = len(back) / RATE
    return [
        *outer.invite(),
        *(with_header(opening, link) if link else opening),
        *(sent(forth, ALICE, RELAY_OUTSIDE) if isinstance(forth, np.ndarray) else forth),
        *sent(forth if passed_forth is None else passed_forth, RELAY_INSIDE, BOB, 0.04),
        *sent(back, BOB, RELAY_INSIDE),
        *sent(back if passed_back is None else passed_back, RELAY_OUTSIDE, ALICE, 0.04),
        *outer.bye(seconds + 0.1),
        *inner.bye(seconds + 0.1),
    ]


def only_call(*parts, **settings):
    (call,) = judged(*parts, **settings)
    return call


def blamed(call):
    """The kind and the endpoint's host of each bad finding."""
    return [(finding.kind, finding.host) for finding in call.findings if finding.severity == "bad"]


def host(endpoint):
    return str(endpoint.address)
