"""Payload formats, as SDP or the user names them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from monitor.errors import InputError


@dataclass(frozen=True, slots=True)
class PayloadFormat:
    """What one RTP payload type carries: SDP's `rtpmap` and `fmtp`."""

    name: str
    """As IANA spells it where callscope knows it (`PCMU`, `opus`, `AMR-WB`); see `payload_format`."""
    clock_rate: int
    channels: int = 1
    parameters: str = ""
    video: bool = False
    in_red: bool = False
    """Whether its payloads come wrapped in RED (RFC 2198)."""

    @property
    def is_event(self) -> bool:
        return self.name == "telephone-event"

    @property
    def is_comfort_noise(self) -> bool:
        return self.name == "CN"

    @property
    def is_signal(self) -> bool:
        """Whether it accompanies a stream's codec, and is not that codec."""
        return self.is_event or self.is_comfort_noise

    def parameter(self, name: str) -> str | None:
        """The value of one `fmtp` parameter, such as `octet-align`."""
        pairs = (item.partition("=") for item in self.parameters.split(";"))
        return next((value.strip() for key, _, value in pairs if key.strip().lower() == name), None)


# The clock rate that a name has unless it is given one.
_CLOCK_RATES = {
    **dict.fromkeys(["PCMU", "PCMA", "G722", "G723", "G729", "GSM", "iLBC", "speex", "AMR", "L16"], 8000),
    **{f"{packing}G726-{rate}": 8000 for packing in ("", "AAL2-") for rate in (16, 24, 32, 40)},
    "AMR-WB": 16000,
    "opus": 48000,
    "red": 48000,
    "CN": 8000,
    "telephone-event": 8000,
}
_SPELLINGS = {name.lower(): name for name in _CLOCK_RATES} | {"g729a": "G729", "g729b": "G729"}
_RTPMAP = re.compile(r"([\w.+-]{1,32})(?:/(\d{1,6})(?:/([1-8]))?)?", re.ASCII)
_LOWEST_CLOCK_RATE, _HIGHEST_CLOCK_RATE = 1000, 192_000

# RFC 3551, tables 4 and 5. Type 2 was G.726-32 in RFC 1890, and gateways still send it.
STATIC_FORMATS: Mapping[int, PayloadFormat] = {
    0: PayloadFormat("PCMU", 8000),
    2: PayloadFormat("G726-32", 8000),
    3: PayloadFormat("GSM", 8000),
    4: PayloadFormat("G723", 8000),
    5: PayloadFormat("DVI4", 8000),
    6: PayloadFormat("DVI4", 16000),
    7: PayloadFormat("LPC", 8000),
    8: PayloadFormat("PCMA", 8000),
    9: PayloadFormat("G722", 8000),
    10: PayloadFormat("L16", 44100, 2),
    11: PayloadFormat("L16", 44100),
    12: PayloadFormat("QCELP", 8000),
    13: PayloadFormat("CN", 8000),
    14: PayloadFormat("MPA", 90000),
    15: PayloadFormat("G728", 8000),
    16: PayloadFormat("DVI4", 11025),
    17: PayloadFormat("DVI4", 22050),
    18: PayloadFormat("G729", 8000),
    **{
        number: PayloadFormat(name, 90000, video=True)
        for number, name in {
            25: "CelB",
            26: "JPEG",
            28: "nv",
            31: "H261",
            32: "MPV",
            33: "MP2T",
            34: "H263",
        }.items()
    },
}


def payload_format(rtpmap: str, parameters: str = "", video: bool = False) -> PayloadFormat | None:
    """The format written `NAME[/RATE[/CHANNELS]]`, in any letter case, or `None` if it is not one."""
    if not (match := _RTPMAP.fullmatch(rtpmap.strip())):
        return None
    name = _SPELLINGS.get(match[1].lower().replace(".", ""), match[1])
    clock_rate = int(match[2] or _CLOCK_RATES.get(name, 0))
    if name == "G722":  # RFC 3551 fixes its clock at 8 kHz, though some write the audio's 16 kHz.
        clock_rate = 8000
    if not _LOWEST_CLOCK_RATE <= clock_rate <= _HIGHEST_CLOCK_RATE:
        return None
    return PayloadFormat(name, clock_rate, int(match[3] or 1), parameters.strip(), video)


def name_redundancy(formats: Mapping[int, PayloadFormat]) -> dict[int, PayloadFormat]:
    """With each RED type standing for the codec that it wraps, which is the first that its `fmtp` lists."""
    named = dict(formats)
    for number, payload in formats.items():
        if payload.name == "red" and not payload.video:
            first = re.match(r"[0-9]{1,3}", payload.parameters)
            primary = formats.get(int(first[0]), payload) if first else payload
            named[number] = replace(primary, in_red=True)
    return named


def parse_payload_option(text: str) -> tuple[int, PayloadFormat]:
    """A user's `111=opus`, `96=L16/16000` or `97=AMR;octet-align=1`."""
    number, _, description = text.partition("=")
    rtpmap, _, parameters = description.partition(";")
    if not re.fullmatch(r"[0-9]{1,3}", number.strip()) or int(number) > 127:
        raise InputError(f"payload {text!r}: write TYPE=CODEC with a type from 0 to 127, as in 111=opus")
    found = payload_format(rtpmap, parameters)
    if found is None or found.name not in _CLOCK_RATES:
        raise InputError(
            f"payload {text!r}: write CODEC[/RATE[/CHANNELS]], with one of {', '.join(_CLOCK_RATES)}"
        )
    return int(number), found
