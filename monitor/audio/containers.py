"""The audio files that FFmpeg reads, through PyAV. It is slow to import and seldom needed, so that waits."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError

if TYPE_CHECKING:
    import av

HEADERLESS: dict[str, tuple[str, dict[str, str]]] = {
    ".g722": ("g722", {}),
    ".g729": ("g729", {}),
    ".ilbc": ("ilbc", {}),
    **{  # RFC 3551 packs G.726 from the low bit of each byte, and AAL2 from the high bit.
        f".{packing}g726-{8 * bits}": (demuxer, {"code_size": str(bits), "sample_rate": "8000"})
        for packing, demuxer in (("", "g726le"), ("aal2-", "g726"))
        for bits in (2, 3, 4, 5)
    },
}
"""The suffixes of PBXs' files of bare codec frames, with FFmpeg's demuxer and its options."""
_BLOCK_FRAMES = 1 << 15
_AMR_SILENCE_BYTES = 7  # A silence descriptor or an empty frame has at most this many. Speech has 13 or more.
_ILBC_FRAME_BYTES = {30: 50, 20: 38}  # By mode. Asterisk writes the first.


class Opened(NamedTuple):
    file: AbstractContextManager[Any]
    rate: int
    channels: int
    frames: Iterator[NDArray[np.float32]]
    """Blocks of samples x channels."""


def open_with_ffmpeg(path: Path, suffix: str) -> Opened:
    """`suffix` decides the format if it is one of `HEADERLESS`."""
    import av

    demuxer, options = HEADERLESS.get(suffix, (None, {}))
    source = _with_ilbc_header(path) if demuxer == "ilbc" else f"file:{path}"
    # The whitelist keeps a playlist from sending FFmpeg to the network.
    keywords: dict[str, Any] = {"format": demuxer, "options": {**options, "protocol_whitelist": "file"}}
    if av.__version__.startswith("18."):  # It fails on a tag that is not UTF-8. Later ones lack the option.
        keywords["metadata_errors"] = "replace"
    try:
        container = av.open(source, "r", **keywords)
    except av.FFmpegError:
        raise InputError(f"{path} is not an audio file in a known format") from None
    stream = next(iter(container.streams.audio), None)
    if not (stream and (codec := stream.codec_context) and codec.sample_rate and codec.channels):
        container.close()
        raise InputError(f"{path} is not an audio file in a known format")
    rate, channels, layout = codec.sample_rate, codec.channels, codec.layout

    def blocks() -> Iterator[NDArray[np.float32]]:
        converter = av.AudioResampler("flt", layout, rate, _BLOCK_FRAMES)
        try:
            for decoded in chain(_decode_all(container.demux(stream)), [None]):
                for frame in converter.resample(decoded):
                    yield np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, channels)
        except (av.FFmpegError, ValueError) as error:
            raise InputError(f"{path} is damaged or cut off: {getattr(error, 'strerror', error)}") from None

    return Opened(container, rate, channels, blocks())


def _decode_all(packets: "Iterator[av.Packet[av.AudioStream]]") -> "Iterator[av.AudioFrame]":
    """A recorder that is killed leaves part of a frame at the end. Only there is a bad packet no error."""
    import av

    for packet in packets:
        try:
            yield from _decode(packet)
        except av.FFmpegError:
            if any(later.size for later in packets):
                raise


def _decode(packet: "av.Packet[av.AudioStream]") -> "list[av.AudioFrame]":
    """AMR's frames without speech become 20 ms of silence. Some releases of FFmpeg refuse them."""
    import av

    codec = packet.stream.codec_context
    if not (0 < packet.size <= _AMR_SILENCE_BYTES and codec.name in ("amrnb", "amrwb")):
        return packet.decode()
    zeros = np.zeros((codec.channels, codec.sample_rate // 50), np.float32)
    silence = av.AudioFrame.from_ndarray(zeros, "fltp", codec.layout.name)
    silence.rate, silence.pts, silence.time_base = codec.sample_rate, packet.pts, packet.time_base
    return [silence]


def _with_ilbc_header(path: Path) -> io.BytesIO:
    """The frames in the storage format of RFC 3952, section 4.1. Only their size tells the mode."""
    frames = path.read_bytes() if path.is_file() else b""
    mode = next((mode for mode, size in _ILBC_FRAME_BYTES.items() if len(frames) % size == 0), 30)
    return io.BytesIO(b"#!iLBC%d\n" % mode + frames)
