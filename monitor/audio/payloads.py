"""What is inside a payload: how much audio, and the frames in the form that FFmpeg takes."""

from monitor.audio.codecs import Kind
from monitor.jit import kernel
from monitor.wire.batch import Bytes, Row
from monitor.wire.octets import copy_bytes

MAX_PACKET_SECONDS = 0.5

# Bits of each AMR frame type (RFC 4867, section 3.6): the speech modes, then silence descriptors.
_AMR_BITS = (95, 103, 118, 134, 148, 159, 204, 244, 39, 43, 38, 37, -1, -1, -1, 0)
_AMR_WB_BITS = (132, 177, 253, 285, 317, 365, 397, 461, 477, 40, -1, -1, -1, -1, 0, 0)
_AMR_SMALLEST_SPEECH_BITS = 95
# By the two low bits of a frame (RFC 3551, section 4.5.3): 6.3 and 5.3 kbit/s, silence descriptor, nothing.
_G723_BYTES = (24, 20, 4, 1)
# Bits of a narrowband frame and of each layer above it, by mode, with their headers.
_SPEEX_BITS = (5, 43, 119, 160, 220, 300, 364, 492, 79)
_SPEEX_LAYER_BITS = (4, 36, 112, 192, 352)
# An Opus frame in units of 2.5 ms, by the configuration in its first byte (RFC 6716, section 3.1).
_OPUS_UNITS = (4, 8, 16, 24) * 3 + (4, 8) * 2 + (1, 2, 4, 8) * 4
_OPUS_MAX_UNITS = 48


@kernel
def measure(codec: Row, payload: Bytes) -> tuple[int, int]:
    """The samples of pause that a payload starts with, and the samples of audio that follow.

    A silence descriptor holds no audio, and a malformed payload holds -1 samples.
    """
    kind, size = codec["kind"], len(payload)
    pause = 0
    if size == 0:  # A keep-alive (RFC 6263).
        return 0, 0
    if kind == Kind.OPUS:
        samples = _opus_units(payload) * codec["sample_rate"] // 400
    else:
        if kind >= Kind.AMR:
            pause, frames, _ = _walk_amr(codec, payload, payload[:0])
        elif kind == Kind.SPEEX:
            frames = _speex_frames(payload)
        elif kind == Kind.G723:
            frames = _g723_frames(payload)[0]
        else:  # What is left over is G.729's silence descriptor.
            frames = size // codec["frame_bytes"]
        samples = frames * codec["frame_samples"]
    if samples < 0 or samples > MAX_PACKET_SECONDS * codec["sample_rate"]:
        return 0, -1
    return pause * codec["frame_samples"], samples


@kernel
def is_framed_as(codec: Row, payload: Bytes) -> bool:
    """Whether an iLBC or AMR payload is whole frames of this codec, and nothing else."""
    if len(payload) % codec["frame_bytes"] or measure(codec, payload)[1] < 0:
        return False
    # At 4.75 kbit/s both packings have one size. Read wrongly, the octet-aligned one is a damaged frame.
    return not (codec["kind"] == Kind.AMR and len(payload) > 1 and payload[0] & 15 == 0 and payload[1] == 4)


@kernel
def unpack(codec: Row, payload: Bytes, out: Bytes) -> int:
    """Write the frames that `measure` counted, and return their size: at most twice the payload's."""
    if codec["kind"] >= Kind.AMR:
        return _walk_amr(codec, payload, out)[2]
    if codec["kind"] == Kind.G723:
        size = _g723_frames(payload)[1]
    else:
        size = len(payload) - len(payload) % codec["frame_bytes"]
    return copy_bytes(payload, 0, size, out, 0)


@kernel
def _bits(payload: Bytes, start: int, count: int) -> int:
    """Up to 8 bits from bit `start` on, with zeros past the end."""
    pair = 0
    for index in range(start >> 3, (start >> 3) + 2):
        pair = pair << 8 | (payload[index] if index < len(payload) else 0)
    return pair >> (16 - (start & 7) - count) & ((1 << count) - 1)


@kernel
def _opus_units(payload: Bytes) -> int:
    code = payload[0] & 3
    frames = 1 if code == 0 else 2
    if code == 3:
        frames = payload[1] & 63 if len(payload) > 1 else 0
    units: int = frames * _OPUS_UNITS[payload[0] >> 3]
    return units if 0 < units <= _OPUS_MAX_UNITS else -1


@kernel
def _g723_frames(payload: Bytes) -> tuple[int, int]:
    """The number and size of the whole frames. A silence descriptor counts: the decoder makes its noise."""
    frames = size = 0
    while size < len(payload) and size + _G723_BYTES[payload[size] & 3] <= len(payload):
        size += _G723_BYTES[payload[size] & 3]
        frames += 1
    return frames if frames else -1, size


@kernel
def _speex_frames(payload: Bytes) -> int:
    frames = at = 0
    while at + 5 <= 8 * len(payload):
        is_layer = _bits(payload, at, 5) >= 16
        mode = _bits(payload, at, 5) >> 1 & 7 if is_layer else _bits(payload, at, 5)
        if mode >= (len(_SPEEX_LAYER_BITS) if is_layer else len(_SPEEX_BITS)):  # Mode 15 ends the payload.
            break
        at += _SPEEX_LAYER_BITS[mode] if is_layer else _SPEEX_BITS[mode]
        frames += not is_layer
    return frames if at <= 8 * len(payload) else -1


@kernel
def _walk_amr(codec: Row, payload: Bytes, out: Bytes) -> tuple[int, int, int]:
    """Read either packing of RFC 4867, section 4.

    Returns the frames of pause before the speech, the frames of speech, and their size in the storage
    format of section 5.3. They are written to `out` unless it is empty.
    """
    aligned = codec["kind"] == Kind.AMR_ALIGNED
    sizes = _AMR_BITS if codec["sample_rate"] == 8000 else _AMR_WB_BITS
    first, step = (8, 8) if aligned else (4, 6)
    at = first
    while _bits(payload, at, 6) >= 32:  # Another entry follows in the table of contents.
        at += step
    at += step
    pause = frames = size = 0
    for entry in range(first, at, step):
        frame_type = _bits(payload, entry, 6) >> 1 & 15
        bits = sizes[frame_type]
        if bits < 0 or at + bits > 8 * len(payload):
            return 0, -1, 0
        if bits >= _AMR_SMALLEST_SPEECH_BITS:
            if len(out):
                out[size] = frame_type << 3 | 4
                for index in range((bits + 7) // 8):
                    out[size + 1 + index] = _bits(payload, at + 8 * index, 8)
            frames += 1
            size += 1 + (bits + 7) // 8
        elif frames == 0:
            pause += 1
        at += (bits + 7) // 8 * 8 if aligned else bits
    return pause, frames if (at + 7) // 8 == len(payload) else -1, size
