"""Audio files in and out. In memory, audio is mono float32 with full scale at 1."""

import io
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from monitor.audio import containers
from monitor.errors import InputError

Samples = NDArray[np.float32]

MIN_RATE, MAX_RATE = 4_000, 384_000
_MAX_PEAK = 1000.0  # Floats may pass full scale, but not by 60 dB.
_BLOCK_SAMPLES = 1 << 18  # Over all channels.
_ASTERISK_RATES = (12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
# The headerless files of Asterisk, FreeSWITCH and SIPp: the suffix gives libsndfile's encoding and the rate.
_HEADERLESS = {
    **dict.fromkeys((".ulaw", ".ul", ".ulw", ".mu", ".pcmu"), ("ULAW", 8000)),
    **dict.fromkeys((".alaw", ".al", ".alw", ".pcma"), ("ALAW", 8000)),
    **dict.fromkeys((".sln", ".slin", ".r8"), ("PCM_16", 8000)),
    **{f".sln{rate // 1000}": ("PCM_16", rate) for rate in _ASTERISK_RATES},
    ".r16": ("PCM_16", 16000),
    ".r24": ("PCM_24", 24000),  # In these two, FreeSWITCH takes the number for the bits as well.
    ".r32": ("PCM_32", 32000),
    ".gsm": ("GSM610", 8000),
    ".vox": ("VOX_ADPCM", 8000),
}
# Some PBX gives each of these a meaning, and other programs use them for any encoding or rate.
_AMBIGUOUS = (".raw", ".pcm", ".l16")
_SIGNATURES = (b"RIFF", b"OggS", b"fLaC", b"FORM", b".snd", b"#!AMR", b"#!iLBC")
_WRITTEN = (".wav", ".flac", ".ogg", ".mp3", ".aiff", ".au", *_HEADERLESS)
_ONLY_READ = ".3gp .aac .aif .amr .awb .caf .m4a .oga .opus .spx .wav49 .webm .wma"
SUFFIXES = (*_WRITTEN, *_ONLY_READ.split(), *containers.HEADERLESS)
"""What counts as audio in a folder. A file that is named outright is judged by its content."""


class Audio(NamedTuple):
    samples: Samples
    rate: int


@dataclass(frozen=True)
class AudioReader:
    """An open file, to be read once from start to end."""

    path: Path
    rate: int
    channels: int
    _frames: Iterator[Samples]
    _channel: int | None

    def frames(self) -> Iterator[Samples]:
        """The audio a few seconds at a time, as samples x channels."""
        empty = True
        for frames in filter(len, self._frames):
            empty = False
            check_samples(frames, str(self.path))
            yield frames
        if empty:
            raise InputError(f"{self.path} holds no samples")

    def blocks(self, rate: int | None = None) -> Iterator[Samples]:
        """Mono audio a few seconds at a time, at `rate` if one is given."""
        return resample_blocks((mono(frames, self._channel) for frames in self.frames()), self.rate, rate)

    def read(self, rate: int | None = None, most_seconds: float = math.inf) -> Audio:
        """The audio, at `rate` if one is given: all of it, or up to the block that passes `most_seconds`."""
        whole = bytearray()  # Grows in place, where joining the blocks would hold the file twice.
        for block in self.blocks(rate):
            whole += block.data
            if len(whole) > most_seconds * (rate or self.rate) * block.itemsize:
                break
        return Audio(np.frombuffer(whole, np.float32), rate or self.rate)


@contextmanager
def open_audio(
    path: Path, start_seconds: int = 0, end_seconds: int | None = None, *, channel: int | None = None
) -> Iterator[AudioReader]:
    """Open a file of any common format, rate, depth and channel count.

    Its channels are averaged, unless `channel` names one, counting from 1.
    Only a file that has `seekable_seconds` can be read in part.
    """
    suffix = _format_suffix(path)
    if (sound := _open_with_libsndfile(path, suffix)) is not None:
        frames = _read_blocks(sound, path, start_seconds, end_seconds)
        opened = containers.Opened(sound, sound.samplerate, sound.channels, frames)
    elif suffix in _AMBIGUOUS:
        raise InputError(
            f"{path} has no header, and {suffix} does not say how it is encoded: rename it to .ulaw or "
            ".alaw, or for 16-bit samples to .sln (8 kHz), .sln16 or .sln48"
        )
    else:
        opened = containers.open_with_ffmpeg(path, suffix)
    with opened.file:
        check_rate(opened.rate, str(path))
        check_channel(channel, opened.channels, str(path))
        yield AudioReader(path, opened.rate, opened.channels, opened.frames, channel)


def seekable_seconds(path: Path) -> int:
    """The file's length if it can be read from any sample on, with the same result. Otherwise 0."""
    if (file := _open_with_libsndfile(path, _format_suffix(path))) is None:
        return 0
    with file:
        is_exact = file.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        return int(file.frames // file.samplerate) if is_exact else 0


def read_audio(path: Path, rate: int | None = None, *, channel: int | None = None) -> Audio:
    """A whole file, at `rate` if one is given."""
    with open_audio(path, channel=channel) as reader:
        return reader.read(rate)


def write_audio(path: Path, samples: Samples, rate: int) -> None:
    """Write in the format that the suffix names, with 16 bits where there is a choice."""
    suffix = path.suffix.lower()
    if suffix not in _WRITTEN:
        raise InputError(f"cannot write {path}: its name must end in one of {' '.join(_WRITTEN)}")
    if implied_rate(path) not in (None, rate):
        raise InputError(f"cannot write {path} at {rate} Hz: a {suffix} file is {implied_rate(path)} Hz")
    encoded = io.BytesIO()  # So that a refusal by the encoder leaves an existing file as it was.
    options = _headerless_options(suffix) or {"format": suffix[1:], "samplerate": rate, "channels": 1}
    try:
        with soundfile.SoundFile(encoded, "w", **options) as file:
            for start in range(0, len(samples), _BLOCK_SAMPLES):
                file.write(np.clip(samples[start : start + _BLOCK_SAMPLES], -1, 32767 / 32768))
        path.write_bytes(encoded.getbuffer())
    except soundfile.LibsndfileError as error:
        raise InputError(f"cannot write {path}: {error.error_string}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def implied_rate(path: Path) -> int | None:
    """The rate that the suffix of a headerless file stands for."""
    return _headerless_options(path.suffix.lower()).get("samplerate")


def resample(samples: Samples, from_rate: float, to_rate: float) -> Samples:
    """The same audio at another rate, with no delay."""
    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def resample_blocks(blocks: Iterable[Samples], from_rate: int, to_rate: int | None) -> Iterator[Samples]:
    if to_rate in (None, from_rate):
        yield from blocks
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def check_rate(rate: int, source: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"{source}: a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")


def check_samples(samples: Samples, source: str) -> None:
    peak = max(samples.max(), -samples.min())
    if not np.isfinite(peak):
        raise InputError(f"{source} has NaN or infinite samples")
    if peak > _MAX_PEAK:
        raise InputError(f"{source} has samples far beyond a full scale of 1: up to {peak:.0f}")


def check_channel(channel: int | None, channels: int, source: str) -> None:
    if channel is not None and channel not in range(1, channels + 1):
        raise InputError(f"{source} has no channel {channel}: it has {channels}, counted from 1")


def mono(frames: Samples, channel: int | None = None) -> Samples:
    """One channel of samples x channels, counted from 1, or the mean of all."""
    channels = frames.shape[1]
    if channel or channels == 1:
        return np.ascontiguousarray(frames[:, (channel or 1) - 1])
    return frames @ np.full(channels, 1 / channels, np.float32)


def _format_suffix(path: Path) -> str:
    """The suffix in lower case, or "" if a header says what the file holds. Refuses an unreadable file."""
    try:
        if path.is_fifo():  # A pipe can be opened only once.
            return "" if path.suffix.lower() in _AMBIGUOUS else path.suffix.lower()
        with path.open("rb") as file:
            start = file.read(8)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if not start:
        raise InputError(f"{path} is empty")
    return "" if start.startswith(_SIGNATURES) else path.suffix.lower()


def _headerless_options(suffix: str) -> dict[str, Any]:
    if suffix not in _HEADERLESS:
        return {}
    subtype, rate = _HEADERLESS[suffix]
    return {"format": "RAW", "subtype": subtype, "endian": "LITTLE", "samplerate": rate, "channels": 1}


class _SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after every read, which is slow and fails if a header has no length."""
        return False


def _open_with_libsndfile(path: Path, suffix: str) -> _SequentialFile | None:
    """The quick way, for what libsndfile reads well: not pipes, nor MP3, which it may cut short."""
    # soundfile demands an encoding for any file that is named .raw.
    if suffix in (".mp3", *containers.HEADERLESS) or path.suffix.lower() == ".raw" or path.is_fifo():
        return None
    try:
        name = os.fsencode(path) if os.name == "posix" else path  # A name need not be valid UTF-8.
        file = _SequentialFile(name, **_headerless_options(suffix))
    except soundfile.LibsndfileError:
        return None
    if file.format == "MP3" or not file.frames:  # A recorder that was killed leaves a length of zero.
        file.close()
        return None
    return file


def _read_blocks(
    file: _SequentialFile, path: Path, start_seconds: int, end_seconds: int | None
) -> Iterator[Samples]:
    size = _BLOCK_SAMPLES // file.channels
    left = sys.maxsize if end_seconds is None else (end_seconds - start_seconds) * file.samplerate
    try:
        if start_seconds:
            file.seek(start_seconds * file.samplerate)
        while len(frames := file.read(min(size, left), "float32", always_2d=True)):
            left -= len(frames)
            yield frames
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} is damaged or cut off: {error.error_string}") from None
