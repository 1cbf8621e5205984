"""SDP offers and answers (RFC 3264) for one audio stream, with SDES keys (RFC 4568)."""

import base64
import ipaddress
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from monitor.sip.failure import Failure
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat
from monitor.wire.sdp import MediaSection
from monitor.wire.srtp import SUITES, SrtpKey

# What can be sent, in order of preference.
CODECS = {
    **{number: STATIC_FORMATS[number] for number in (0, 8, 9)},
    111: PayloadFormat("opus", 48000, 2, "useinbandfec=1"),
}
_DTMF = {101: PayloadFormat("telephone-event", 8000, parameters="0-16")}
_SUITE = "AES_CM_128_HMAC_SHA1_80"
_REVERSED = {"sendonly": "recvonly", "recvonly": "sendonly"}


class Terms(NamedTuple):
    """What both ends have agreed on."""

    peer: tuple[str, int]
    codec: str
    payload_type: int
    formats: Mapping[int, PayloadFormat]
    """Of all that the far end may send."""
    our_key: SrtpKey | None
    their_key: SrtpKey | None
    on_hold: bool
    """The far end wants no audio."""


class Negotiation:
    """Our side of one call's offers and answers. Media goes only to hosts that it `allows`."""

    def __init__(
        self, host: str, port: int, codecs: Sequence[str], needs_srtp: bool, allows: Callable[[str], bool]
    ) -> None:
        self._host, self._port, self._needs_srtp, self._allows = host, port, needs_srtp, allows
        offered = {number: known for name in codecs for number, known in CODECS.items() if known.name == name}
        self._ours = {known.name: known for known in offered.values()}
        self._formats = offered | _DTMF
        self._secret = secrets.token_bytes(max(suite.material_bytes for suite in SUITES.values()))
        self._crypto = (1, self._key(_SUITE)) if needs_srtp else None
        self._protocol = "RTP/SAVP" if needs_srtp else "RTP/AVP"
        self._declined: tuple[list[str], list[str]] = [], []  # The other media before and after ours.
        self._session, self._version, self._described = secrets.randbits(31), 0, ""

    def describe(self, direction: str = "sendrecv") -> bytes:
        """Our offer or, after `take_offer`, our answer."""
        lines = [f"m=audio {self._port} {self._protocol} {' '.join(map(str, self._formats))}"]
        for number, known in self._formats.items():
            channels = f"/{known.channels}" * (known.channels > 1)
            lines.append(f"a=rtpmap:{number} {known.name}/{known.clock_rate}{channels}")
            lines += [f"a=fmtp:{number} {known.parameters}"] * bool(known.parameters)
        if self._crypto:
            tag, key = self._crypto
            lines.append(f"a=crypto:{tag} {key.suite} inline:{base64.b64encode(key.material).decode()}")
        before, after = self._declined
        media = "\r\n".join([*before, *lines, "a=ptime:20", f"a={direction}", *after])
        self._version += media != self._described
        self._described = media
        address = f"IN IP{6 if ':' in self._host else 4} {self._host}"
        origin = f"o=- {self._session} {self._version} {address}"
        return "\r\n".join(["v=0", origin, "s=callscope", f"c={address}", "t=0 0", media, ""]).encode()

    def take_offer(self, sections: Sequence[MediaSection]) -> tuple[Terms, bytes] | Failure:
        """The terms, and our answer. An offer that is refused changes nothing."""
        if isinstance(terms := self.take_answer(sections), Failure):
            return terms
        audio = _audio(sections)
        assert audio
        events = {
            number: _DTMF[101]
            for number, known in audio.formats.items()
            if known.is_event and known.clock_rate == 8000
        }
        self._formats = {terms.payload_type: self._ours[terms.codec], **events}
        self._protocol = audio.protocol
        self._crypto = (next(iter(audio.keys)), terms.our_key) if terms.our_key else None
        declined = [
            f"m={other.kind} 0 {other.protocol} {' '.join(map(str, other.payload_types)) or '0'}"
            for other in sections
        ]
        index = sections.index(audio)
        self._declined = declined[:index], declined[index + 1 :]
        return terms, self.describe(_REVERSED.get(audio.direction, audio.direction))

    def take_answer(self, sections: Sequence[MediaSection]) -> Terms | Failure:
        if not (audio := _audio(sections)):
            return Failure("no_audio", "the far end's SDP has no audio")
        theirs = {**STATIC_FORMATS, **audio.formats}
        names = {number: theirs[number].name for number in audio.payload_types if number in theirs}
        number = next((number for number, name in names.items() if self._can_send(theirs[number])), None)
        if number is None:
            named = ", ".join(name for name in names.values() if name != "telephone-event")
            asked = " or ".join(self._ours)
            return Failure(
                "wrong_codec", f"asked for {asked}, and the far end has {named or 'no known codec'}"
            )
        their_key = next(iter(audio.keys.values()), None)
        if not their_key and (self._needs_srtp or audio.is_secure):
            return Failure("not_encrypted", "the far end's SDP has no SDES key that callscope can use")
        try:
            host = ipaddress.ip_address(audio.host.partition("%")[0])  # Its zone means nothing here.
        except ValueError:
            return Failure("rejected", "the far end's SDP names no IP address for the audio")
        on_hold = audio.direction in ("sendonly", "inactive") or host.is_unspecified
        is_reachable = (host.version == 6) == (":" in self._host) and self._allows(str(host))
        if not host.is_unspecified and not is_reachable:
            return Failure(
                "rejected", f"the far end asked for audio at {host}, which is not allowed or reachable"
            )
        our_key = self._key(their_key.suite) if their_key else None
        formats = {**self._formats, **theirs}
        return Terms((str(host), audio.port), names[number], number, formats, our_key, their_key, on_hold)

    def _can_send(self, theirs: PayloadFormat) -> bool:
        return theirs.name in self._ours and theirs.clock_rate == self._ours[theirs.name].clock_rate

    def _key(self, suite: str) -> SrtpKey:
        return SrtpKey(suite, self._secret[: SUITES[suite][1]])


def _audio(sections: Sequence[MediaSection]) -> MediaSection | None:
    return next((section for section in sections if section.kind == "audio" and section.port), None)
