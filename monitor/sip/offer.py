"""SDP offers and answers (RFC 3264) for one audio stream."""

import ipaddress
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from monitor.sip import dtls, ice, sdes
from monitor.sip.failure import ZRTP, Failure
from monitor.wire.formats import STATIC_FORMATS, PayloadFormat
from monitor.wire.sdp import MediaSection
from monitor.wire.srtp import SrtpKey

Encryption = Literal["sdes", "dtls"]
Peer = tuple[str, int]

# What can be sent, in order of preference.
CODECS = {
    **{number: STATIC_FORMATS[number] for number in (0, 8, 9)},
    111: PayloadFormat("opus", 48000, 2, "useinbandfec=1"),
}
_EVENT_TYPES = {8000: 101, 48000: 110}  # By clock rate, which is the codec's (RFC 4733, section 2.1).
_PROTOCOLS = {None: "RTP/AVP", "sdes": "RTP/SAVP", "dtls": "UDP/TLS/RTP/SAVPF"}
_DIRECTIONS = {(1, 1): "sendrecv", (1, 0): "sendonly", (0, 1): "recvonly", (0, 0): "inactive"}


class Terms(NamedTuple):
    """What both ends have agreed on. `Keying` turns it into addresses and keys."""

    peer: Peer
    rtcp_peer: Peer | None
    """`None` if RTCP shares the RTP ports (RFC 5761)."""
    codec: str
    payload_type: int
    event_type: int | None
    """Of the telephone events that the far end takes."""
    formats: Mapping[int, PayloadFormat]
    """Of all that the far end may send."""
    on_hold: bool
    """The far end wants no audio, or we have put it on hold."""
    our_key: SrtpKey | None = None
    their_key: SrtpKey | None = None
    dtls: "dtls.Parameters | None" = None
    ice: "ice.Parameters | None" = None
    offers_zrtp: bool = False


class Negotiation:
    """Our side of one call's offers and answers. Media goes only to hosts that it `allows`.

    Without a `required` encryption, it offers none and takes any.
    """

    def __init__(
        self,
        host: str,
        port: int,
        codecs: Sequence[str],
        required: Encryption | None,
        allows: Callable[[str], bool],
    ) -> None:
        self._host, self._port, self._required, self._allows = host, port, required, allows
        offered = {number: known for name in codecs for number, known in CODECS.items() if known.name == name}
        self._ours = {known.name: known for known in offered.values()}
        rates = sorted({known.clock_rate for known in offered.values()})
        self._offered = self._formats = offered | {_EVENT_TYPES[rate]: _events(rate) for rate in rates}
        self._encryption, self._protocol, self._sdes = required, _PROTOCOLS[required], sdes.Sdes()
        self._uses_ice = self._muxes = required == "dtls"  # As WebRTC needs. Other phones ignore both.
        self._mid: str | None = "0" if self._uses_ice else None
        self._is_bundled = False
        self.ice = ice.Credentials.new()
        self.is_holding = False
        """Whether we keep the far end on hold."""
        self._terms: Terms | None = None
        self._declined: tuple[list[str], list[str]] = [], []  # The other media before and after ours.
        self._session, self._version, self._described = secrets.randbits(31), 0, ""

    def offer(self) -> bytes:
        return self._describe(_DIRECTIONS[True, not self.is_holding], "actpass")

    def take_offer(self, sections: Sequence[MediaSection]) -> tuple[Terms, bytes] | Failure:
        """The terms, and our answer. An offer that is refused changes nothing."""
        if isinstance(chosen := self._choose(sections, is_offer=True), Failure):
            return chosen
        index, terms = chosen
        audio, before = sections[index], self._terms
        if terms.ice and before and before.ice and before.ice.theirs != terms.ice.theirs:  # An ICE restart.
            self.ice = ice.Credentials.new()
        self._formats = {terms.payload_type: self._ours[terms.codec]}
        if terms.event_type is not None:
            self._formats[terms.event_type] = _events(audio.formats[terms.event_type].clock_rate)
        self._protocol, self._mid = audio.protocol, audio.value("mid")
        self._is_bundled = any(self._mid in group.split()[1:] for group in audio.values("group"))
        declined = list(map(declining, sections))
        self._declined = declined[:index], declined[index + 1 :]
        self._agree(terms, audio)
        sends = audio.direction in ("sendrecv", "recvonly")
        receives = audio.direction in ("sendrecv", "sendonly") and not self.is_holding
        setup = "active" if terms.dtls and terms.dtls.is_client else "passive"
        return terms, self._describe(_DIRECTIONS[sends, receives], setup)

    def take_answer(self, sections: Sequence[MediaSection]) -> Terms | Failure:
        if isinstance(chosen := self._choose(sections, is_offer=False), Failure):
            return chosen
        self._agree(chosen[1], sections[chosen[0]])
        return chosen[1]

    def _agree(self, terms: Terms, audio: MediaSection) -> None:
        self._terms, self._uses_ice, self._muxes = terms, bool(terms.ice), not terms.rtcp_peer
        self._encryption = "dtls" if terms.dtls else "sdes" if terms.our_key else None
        if terms.our_key and (crypto := sdes.first_usable(audio)):
            self._sdes.suites = {crypto[0]: terms.our_key.suite}

    def _describe(self, direction: str, setup: str) -> bytes:
        lines = [f"m=audio {self._port} {self._protocol} {' '.join(map(str, self._formats))}"]
        for number, known in self._formats.items():
            lines += format_attributes(number, known)
        lines += self._sdes.attributes() if self._encryption == "sdes" else []
        lines += dtls.attributes(setup) if self._encryption == "dtls" else []
        if self._uses_ice:
            components = 1 if self._muxes and self._terms else 2
            lines += ice.attributes(self.ice, self._host, self._port, components)
        lines += ["a=rtcp-mux"] * self._muxes + [f"a=mid:{self._mid}"] * bool(self._mid)
        before, after = self._declined
        bundle = [f"a=group:BUNDLE {self._mid}"] * self._is_bundled
        media = "\r\n".join([*bundle, *before, *lines, "a=ptime:20", f"a={direction}", *after])
        self._version += media != self._described
        self._described = media
        return session_description(self._host, self._session, self._version, media)

    def _choose(self, sections: Sequence[MediaSection], is_offer: bool) -> tuple[int, Terms] | Failure:
        """The first audio section that can be used, and an encrypted one before a plain one."""
        audible = [index for index, each in enumerate(sections) if each.kind == "audio" and each.port]
        failures = []
        for index in sorted(audible, key=lambda index: not sections[index].is_secure):
            if isinstance(terms := self._terms_of(sections[index], is_offer), Terms):
                return index, terms
            failures.append(terms)
        return failures[0] if failures else Failure("no_audio", "the far end's SDP has no audio")

    def _terms_of(self, audio: MediaSection, is_offer: bool) -> Terms | Failure:
        theirs = {**STATIC_FORMATS, **audio.formats}
        listed = {number: theirs[number] for number in audio.payload_types if number in theirs}
        number = next((number for number, known in listed.items() if self._can_send(known)), None)
        if number is None:
            named = ", ".join(known.name for known in listed.values() if not known.is_event)
            asked = " or ".join(self._ours)
            return Failure(
                "wrong_codec", f"asked for {asked}, and the far end has {named or 'no known codec'}"
            )
        try:
            host = ipaddress.ip_address(audio.host.partition("%")[0])  # Its zone means nothing here.
        except ValueError:
            return Failure("rejected", "the far end's SDP names no IP address for the audio")
        events = [each for each, known in listed.items() if known.is_event]
        events.sort(key=lambda each: listed[each].clock_rate != listed[number].clock_rate)
        muxes = audio.value("rtcp-mux") is not None and (is_offer or self._muxes)
        terms = self._secured(
            Terms(
                peer=(str(host), audio.port),
                rtcp_peer=None if muxes else (str(host), _rtcp_port(audio)),
                codec=listed[number].name,
                payload_type=number,
                event_type=events[0] if events else None,
                formats={**self._offered, **theirs},
                on_hold=self.is_holding or audio.direction in ("sendonly", "inactive"),
                offers_zrtp=audio.value("zrtp-hash") is not None,
            ),
            audio,
            is_offer,
        )
        if isinstance(terms, Failure) or terms.ice:  # ICE finds the address, and checks each by itself.
            return terms
        if host.is_unspecified:  # RFC 2543's way to hold.
            return terms._replace(on_hold=True)
        if (host.version == 6) != (":" in self._host) or not self._allows(str(host)):
            return Failure(
                "rejected", f"the far end asked for audio at {host}, which is not allowed or reachable"
            )
        return terms

    def _secured(self, terms: Terms, audio: MediaSection, is_offer: bool) -> Terms | Failure:
        accepted = (
            ("dtls", "sdes") if is_offer and not self._required else (self._required or self._encryption,)
        )
        before, crypto = self._terms, sdes.first_usable(audio)
        prefers_sdes = crypto and "sdes" in accepted and "TLS" not in audio.protocol
        handshake = dtls.parameters_of(audio, is_offer, before and before.dtls)
        if "dtls" in accepted and handshake and not prefers_sdes:
            is_controlling = before.ice.is_controlling if before and before.ice else not is_offer
            return terms._replace(dtls=handshake, ice=ice.parameters_of(audio, is_controlling))
        if crypto and "sdes" in accepted and (is_offer or crypto[1].suite in self._sdes.suites.values()):
            return terms._replace(our_key=self._sdes.key(crypto[1].suite), their_key=crypto[1])
        if not self._required and not audio.is_secure:
            return terms
        if terms.offers_zrtp:
            return ZRTP
        wanted = {"sdes": "SDES key", "dtls": "DTLS fingerprint", None: "key or fingerprint"}[self._required]
        return Failure("not_encrypted", f"the far end's SDP has no {wanted} that callscope can use")

    def _can_send(self, theirs: PayloadFormat) -> bool:
        return theirs.name in self._ours and theirs.clock_rate == self._ours[theirs.name].clock_rate


def session_description(host: str, session: int, version: int, media: str) -> bytes:
    address = f"IN IP{6 if ':' in host else 4} {host}"
    origin = f"o=- {session} {version} {address}"
    return "\r\n".join(["v=0", origin, "s=callscope", f"c={address}", "t=0 0", media, ""]).encode()


def format_attributes(number: int, known: PayloadFormat) -> list[str]:
    channels = f"/{known.channels}" * (known.channels > 1)
    rtpmap = f"a=rtpmap:{number} {known.name}/{known.clock_rate}{channels}"
    return [rtpmap, f"a=fmtp:{number} {known.parameters}"] if known.parameters else [rtpmap]


def _events(clock_rate: int) -> PayloadFormat:
    return PayloadFormat("telephone-event", clock_rate, parameters="0-16")


def _rtcp_port(audio: MediaSection) -> int:
    """RFC 3605's attribute, or else the port after RTP's."""
    port = (audio.value("rtcp") or "").partition(" ")[0]
    return int(port) if port.isdecimal() and 0 < int(port) < 65536 else min(audio.port + 1, 65535)


def declining(section: MediaSection) -> str:
    """An answer repeats the protocol and formats of what it declines, such as `udptl t38`."""
    protocol = "udptl" if section.protocol == "UDPTL" else section.protocol
    mid = f"\r\na=mid:{name}" if (name := section.value("mid")) else ""
    return f"m={section.kind} 0 {protocol} {section.format_list or 0}{mid}"
