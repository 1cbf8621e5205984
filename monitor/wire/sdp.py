"""The parts of a session description (RFC 8866) that say where media goes and how to read it."""

import re
from dataclasses import dataclass, field, replace

from monitor.wire.formats import PayloadFormat, payload_format
from monitor.wire.srtp import SUITES, SrtpKey, parse_key, suite_name

MAX_SECTIONS = 8
MAX_FORMATS = 48
MAX_KEYS = 16
MAX_ATTRIBUTES = 100
_MAX_LINE_CHARACTERS = 300

DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")
_MEDIA = re.compile(r"(\w+) +(\d{1,5})(?:/\d+)? +(\S+)(.*)", re.ASCII)
_SUITE = re.compile(r"\w{1,32}_\w{1,16}", re.ASCII)  # No key in base64 can match it.
_NUMBERED = re.compile(r"(\d{1,9})\s+(.+)", re.ASCII)


@dataclass(slots=True)
class MediaSection:
    """One `m=` line, with what it inherits from the session."""

    kind: str = ""
    """`audio`, `video`, `image` and so on."""
    host: str = ""
    """As written, so it may be a name, or empty."""
    port: int = 0
    """Zero declines the medium."""
    protocol: str = ""
    direction: str = "sendrecv"
    payload_types: tuple[int, ...] = ()
    """In order of preference."""
    formats: dict[int, PayloadFormat] = field(default_factory=dict)
    """Of the types that have an `rtpmap`."""
    keys: dict[int, SrtpKey] = field(default_factory=dict)
    """By the `crypto` attribute's tag: those of `all_keys` that callscope could answer as a party."""
    all_keys: tuple[SrtpKey, ...] = ()
    """Every key that the author may encrypt with."""
    unknown_suite: str = ""
    """One that the author names and callscope cannot decrypt."""
    format_list: str = ""
    """The end of the `m=` line as written, such as `0 8 101` or `t38`."""
    attributes: tuple[tuple[str, str], ...] = ()
    """The name and value of each `a=` line but the direction, with the session's first."""

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.attributes if key == name]

    def value(self, name: str) -> str | None:
        """The last of `values`, so a section's own before the session's."""
        return next(reversed(self.values(name)), None)

    @property
    def is_secure(self) -> bool:
        return "SAVP" in self.protocol


def parse_sdp(text: str) -> list[MediaSection]:
    """The media sections, in order. Lines that make no sense are left out."""
    section = session = MediaSection()
    sections: list[tuple[MediaSection, dict[int, str]]] = []
    fmtps: dict[int, str] = {}
    for line in text.splitlines():
        kind, _, value = line[:_MAX_LINE_CHARACTERS].strip().partition("=")
        if kind == "m":
            if len(sections) == MAX_SECTIONS:
                break
            section, fmtps = _open_section(session, value), {}
            sections.append((section, fmtps))
        elif kind == "c":
            section.host = value.rpartition(" ")[2].partition("/")[0].strip("[]")
        elif kind == "a":
            _read_attribute(section, fmtps, value)
    for section, fmtps in sections:
        for number in fmtps.keys() & section.formats.keys():
            section.formats[number] = replace(section.formats[number], parameters=fmtps[number])
    return [section for section, _ in sections if section.kind]


def _open_section(session: MediaSection, value: str) -> MediaSection:
    match = _MEDIA.match(value)
    if not match or int(match[2]) > 65535:
        return MediaSection()
    numbers = [int(number) for number in re.findall(r"\b[0-9]{1,3}\b", match[4])]
    return replace(
        session,
        kind=match[1].lower(),
        port=int(match[2]),
        protocol=match[3].upper(),
        payload_types=tuple(number for number in numbers if number < 128)[:MAX_FORMATS],
        format_list=match[4].strip(),
        formats={},
        keys={},
    )


def _read_attribute(section: MediaSection, fmtps: dict[int, str], attribute: str) -> None:
    name, _, value = attribute.partition(":")
    name = name.strip().lower()
    if name in DIRECTIONS:
        section.direction = name
        return
    if len(section.attributes) < MAX_ATTRIBUTES:
        section.attributes += ((name, value.strip()),)
    if match := _NUMBERED.match(value.strip()):
        number, rest = int(match[1]), match[2]
        if name == "rtpmap" and number < 128 and len(section.formats) < MAX_FORMATS:
            if found := payload_format(rest, video=section.kind == "video"):
                section.formats[number] = found
        elif name == "fmtp":
            fmtps[number] = rest
        elif name == "crypto":
            _read_crypto(section, number, rest)


def _read_crypto(section: MediaSection, tag: int, text: str) -> None:
    """A suite, then keys that semicolons separate, then session parameters (RFC 4568, 9.1)."""
    suite, key_parameters, *_ = *text.split(), ""
    if suite_name(suite) not in SUITES and _SUITE.fullmatch(suite):
        section.unknown_suite = suite
    keys = [key for written in key_parameters.split(";") for key in parse_key(f"{suite} {written}")]
    if keys and keys[0].has_session and len(section.keys) < MAX_KEYS:
        section.keys[tag] = keys[0]
    section.all_keys = (*section.all_keys, *keys)[:MAX_KEYS]
