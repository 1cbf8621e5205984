"""The codec table: how the payload of each format is read."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from monitor.wire.formats import PayloadFormat

RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


class Kind(IntEnum):
    """How a payload is read. Kinds from `OPAQUE` on are voice, and from `FRAMED` on need FFmpeg."""

    OTHER = 0  # DTMF, video, or not known.
    COMFORT_NOISE = 1  # RFC 3389.
    OPAQUE = 2  # Voice that cannot be decoded.
    RED = 3  # RFC 2198: blocks of other payload types.
    ULAW = 4
    ALAW = 5
    LINEAR = 6
    OPUS = 7
    FRAMED = 8  # Frames of one size.
    G723 = 9
    SPEEX = 10
    AMR = 11
    AMR_ALIGNED = 12


class Codec(NamedTuple):
    kind: Kind
    clock_rate: int = 8000
    """Of the RTP timestamps."""
    sample_rate: int = 8000
    """Of the decoded audio, which is always mono."""
    frame_bytes: int = 1
    frame_samples: int = 1
    ffmpeg: str = ""
    """FFmpeg's name for it."""


# A `Codec` as kernels see it, with the number of its other framing, or 0.
CODEC = np.dtype([(name, "i8") for name in (*Codec._fields[:-1], "other_framing")])

_OTHER = Codec(Kind.OTHER)
_COMFORT_NOISE = Codec(Kind.COMFORT_NOISE)
_OPAQUE = {rate: Codec(Kind.OPAQUE, rate, rate) for rate in RATES}
_RED = {rate: Codec(Kind.RED, rate, rate) for rate in RATES}
# By name, clock rate, and the one thing more that changes the payload (see `_variant`).
_DECODABLE = {
    ("PCMU", 8000, ""): Codec(Kind.ULAW, ffmpeg="pcm_mulaw"),
    ("PCMA", 8000, ""): Codec(Kind.ALAW, ffmpeg="pcm_alaw"),
    ("opus", 48000, ""): Codec(Kind.OPUS, 48000, 16000),
    ("G722", 8000, ""): Codec(Kind.FRAMED, 8000, 16000, 1, 2, "g722"),
    ("G723", 8000, ""): Codec(Kind.G723, 8000, 8000, 24, 240, "g723_1"),
    ("G729", 8000, ""): Codec(Kind.FRAMED, 8000, 8000, 10, 80, "g729"),
    ("GSM", 8000, ""): Codec(Kind.FRAMED, 8000, 8000, 33, 160, "gsm"),
    ("iLBC", 8000, ""): Codec(Kind.FRAMED, 8000, 8000, 50, 240, "ilbc"),
    ("iLBC", 8000, "20 ms"): Codec(Kind.FRAMED, 8000, 8000, 38, 160, "ilbc"),
    **{  # RFC 3551 packs G.726 from the low bit of each byte, and AAL2 from the high bit.
        (f"{packing}G726-{8 * bits}", 8000, ""): Codec(Kind.FRAMED, 8000, 8000, bits, 8, ffmpeg)
        for packing, ffmpeg in (("", "g726le"), ("AAL2-", "g726"))
        for bits in (2, 3, 4, 5)
    },
    **{
        ("L16", rate, variant): Codec(Kind.LINEAR, rate, rate, frame_bytes, 1, "pcm_s16be")
        for rate in RATES
        for variant, frame_bytes in (("", 2), ("2 channels", 4))
    },
    **{
        ("speex", rate, ""): Codec(Kind.SPEEX, rate, rate, 1, rate // 50, "speex")
        for rate in (8000, 16000, 32000)
    },
    **{
        (name, rate, variant): Codec(kind, rate, rate, 1, rate // 50, ffmpeg)
        for name, rate, ffmpeg in (("AMR", 8000, "amrnb"), ("AMR-WB", 16000, "amrwb"))
        for variant, kind in (("", Kind.AMR), ("octet-aligned", Kind.AMR_ALIGNED))
    },
}
# Kernels know a codec by its place here.
CODECS = (_OTHER, _COMFORT_NOISE, *_OPAQUE.values(), *_RED.values(), *_DECODABLE.values())
CODEC_NUMBERS = {codec: number for number, codec in enumerate(CODECS)}
# The two sides of a call can disagree on these in SDP, so the payloads decide.
_FRAMINGS = [
    (_DECODABLE[name, rate, ""], _DECODABLE[name, rate, variant])
    for name, rate, variant in _DECODABLE
    if variant in ("20 ms", "octet-aligned")
]
_OTHER_FRAMING = {one: CODEC_NUMBERS[other] for pair in _FRAMINGS for one, other in (pair, pair[::-1])}
CODEC_TABLE = np.array([(*codec[:-1], _OTHER_FRAMING.get(codec, 0)) for codec in CODECS], CODEC)


def find_codec(payload: PayloadFormat) -> Codec:
    if payload.video or payload.is_event:
        return _OTHER
    if payload.is_comfort_noise:
        return _COMFORT_NOISE
    key = payload.name, payload.clock_rate, _variant(payload)
    if payload.in_red and (key in _DECODABLE or payload.name == "red"):
        return _RED.get(payload.clock_rate, _OTHER)
    return _DECODABLE.get(key) or _OPAQUE.get(payload.clock_rate, _OTHER)


def is_decodable(payload: PayloadFormat) -> bool:
    return find_codec(payload).kind > Kind.OPAQUE


def _variant(payload: PayloadFormat) -> str:
    # Opus is always announced as two channels (RFC 7587), and its decoder mixes them down.
    if payload.channels > 1 and payload.name != "opus":
        return f"{payload.channels} channels"
    if payload.name == "iLBC" and payload.parameter("mode") == "20":
        return "20 ms"
    if payload.name in ("AMR", "AMR-WB"):
        reordered = payload.parameter("interleaving") or payload.parameter("robust-sorting") == "1"
        if reordered or payload.parameter("crc") == "1":
            return "protected"
        if payload.parameter("octet-align") == "1":
            return "octet-aligned"
    return ""
