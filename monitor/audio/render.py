"""From scheduled payloads to samples, for all streams in one pass."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.audio.codecs import CODEC_TABLE, CODECS, Kind
from monitor.audio.conceal import (
    GAP,
    begin_gap,
    end_gap,
    fill_gap,
    history_size,
    remember,
)
from monitor.audio.ffmpeg import FFmpegDecoder
from monitor.audio.files import Samples
from monitor.audio.opus import libopus, new_decoder
from monitor.audio.payloads import unpack
from monitor.jit import kernel
from monitor.wire.batch import Bytes, Records, Row


def _g711_tables() -> Samples:
    """The value of each byte in µ-law and in A-law (G.711, tables 1 and 2)."""
    ulaw, alaw = np.arange(256) ^ 0xFF, np.arange(256) ^ 0x55
    ulaw_size = (((ulaw & 15) * 8 + 132) << (ulaw >> 4 & 7)) - 132
    segment = alaw >> 4 & 7
    alaw_size = ((alaw & 15) * 16 + 8 + 256 * (segment > 0)) << np.maximum(segment - 1, 0)
    values = [np.where(ulaw & 128, -ulaw_size, ulaw_size), np.where(alaw & 128, alaw_size, -alaw_size)]
    return np.array(values, np.float32) / np.float32(32768)


_G711 = _g711_tables()
_DECODER = np.dtype([("codec", "i8"), ("opus_address", "u8")])


class Renderer:
    """The decoder and the concealment of each slot."""

    def __init__(self, capacity: int) -> None:
        self._decoders = np.zeros(capacity, _DECODER)
        self._gaps = np.zeros(capacity, GAP)
        # The latest audio, and then a copy of it from before the present gap.
        self._histories = np.zeros((0, 0), np.float32)
        self._opus: dict[int, Bytes] = {}
        self._ffmpeg: dict[int, FFmpegDecoder] = {}
        self.errors: dict[int, Exception] = {}
        """What decoders raised in the latest `render`, by slot. Those slots' samples are undefined."""

    def reset(self, slot: int) -> None:
        self._decoders[slot] = self._gaps[slot] = 0
        self._opus.pop(slot, None)
        self._ffmpeg.pop(slot, None)

    def render(self, runs: Records, steps: Records, data: Bytes) -> Samples:
        """The audio of consecutive runs. Their places, and their steps', then count from the first run."""
        steps, self.errors = _rebase(runs, steps), {}
        out = np.empty(runs["end"][-1], np.float32)
        # A stream that changes codec has several runs, and needs a new decoder between them.
        slots, numbers = runs["slot"], runs["codec"]
        (changes,) = ((slots[1:] == slots[:-1]) & (numbers[1:] != numbers[:-1])).nonzero()
        for first, end in pairwise([0, *(changes + 1), len(runs)]):
            self._render(runs[first:end], steps, data, out)
        return out

    def _render(self, runs: Records, steps: Records, data: Bytes, out: Samples) -> None:
        slots, numbers = runs["slot"], runs["codec"]
        for index in (self._decoders["codec"][slots] != numbers).nonzero()[0]:
            self._attempt(int(slots[index]), self._start, int(slots[index]), numbers[index])
        if self._ffmpeg:
            framed = runs[CODEC_TABLE["kind"][numbers] >= Kind.FRAMED]
            self._decode_with_ffmpeg(framed, steps, data, out)
        if self.errors:
            runs = runs[~np.isin(slots, list(self.errors))]
        tables = CODEC_TABLE, _G711, libopus().opus_decode_float
        _render(self._decoders, self._gaps, self._histories, *tables, runs, steps, data, out)

    def _attempt(self, slot: int, work: Callable[..., None], *arguments: Any) -> None:
        try:
            work(*arguments)
        except Exception as error:
            self.errors[slot] = error
            self.reset(slot)

    def _start(self, slot: int, number: int) -> None:
        self.reset(slot)
        codec = CODECS[number]
        self._decoders["codec"][slot] = number
        self._clear_history(slot, 2 * history_size(codec.sample_rate))
        if codec.kind == Kind.OPUS:
            self._opus[slot] = new_decoder(codec.sample_rate)
            self._decoders["opus_address"][slot] = self._opus[slot].ctypes.data
        elif codec.kind >= Kind.FRAMED:
            self._ffmpeg[slot] = FFmpegDecoder(codec)

    def _clear_history(self, slot: int, size: int) -> None:
        """The table grows with the slots in use and their rates."""
        old, (rows, columns) = self._histories, self._histories.shape
        if slot >= rows or size > columns:
            self._histories = np.zeros(
                (rows if slot < rows else 2 * slot + 1, max(size, columns)), np.float32
            )
            self._histories[:rows, :columns] = old
        self._histories[slot] = 0

    def _decode_with_ffmpeg(self, runs: Records, steps: Records, data: Bytes, out: Samples) -> None:
        """Leave each run's audio at the end of its part of `out`, without its gaps."""
        frames = np.empty(2 * steps["length"].sum(), np.uint8)
        ends = np.empty(len(steps), np.int64)
        sizes = np.zeros((len(runs), 3), np.int64)
        _gather(CODEC_TABLE, runs, steps, data, frames, ends, sizes)
        spans = runs[["slot", "first_step", "end_step", "end"]].tolist()
        for (slot, first, last, end), (start, stop, samples) in zip(spans, sizes.tolist(), strict=True):
            if samples and slot not in self.errors:
                arguments = frames[start:stop], ends[first:last], out[end - samples : end]
                self._attempt(slot, self._ffmpeg[slot].decode, *arguments)


def _rebase(runs: Records, steps: Records) -> Records:
    first_step, start = int(runs["first_step"][0]), int(runs["start"][0])
    own = steps[first_step : runs["end_step"][-1]]
    own["start"] -= start
    for name, base in (
        ("first_step", first_step),
        ("end_step", first_step),
        ("start", start),
        ("end", start),
    ):
        runs[name] -= base
    return own


@kernel
def _gather(
    codecs: Records,
    runs: Records,
    steps: Records,
    data: Bytes,
    frames: Bytes,
    ends: NDArray[np.int64],
    sizes: NDArray[np.int64],
) -> None:
    """Join each run's `frames`. Give where each step `ends` in them, and the run's start, end and samples."""
    size = 0
    for index in range(len(runs)):
        run = runs[index]
        sizes[index, 0] = size
        for number in range(run["first_step"], run["end_step"]):
            step = steps[number]
            if step["samples"]:
                size += unpack(codecs[run["codec"]], _payload(step, data), frames[size:])
            ends[number] = size - sizes[index, 0]
            sizes[index, 2] += step["samples"]
        sizes[index, 1] = size


@kernel
def _payload(step: Row, data: Bytes) -> Bytes:
    return data[step["offset"] : step["offset"] + step["length"]]


@kernel
def _render(
    decoders: Records,
    gaps: Records,
    histories: Samples,
    codecs: Records,
    g711: Samples,
    opus_decode: Any,
    runs: Records,
    steps: Records,
    data: Bytes,
    out: Samples,
) -> None:
    for run in runs:
        slot, codec = run["slot"], codecs[run["codec"]]
        own = steps[run["first_step"] : run["end_step"]]
        if codec["kind"] == Kind.OPUS:
            _decode_opus(opus_decode, decoders[slot]["opus_address"], codec["sample_rate"], own, data, out)
        else:
            _decode(codec, g711, own, data, out[: run["end"]])
            _fill_gaps(gaps[slot], histories[slot], codec["sample_rate"], own, out[: run["end"]])


@kernel
def _decode(codec: Row, g711: Samples, steps: Records, data: Bytes, out: Samples) -> None:
    """Put each step's audio in its place."""
    decoded_at = len(out)
    for step in steps:
        decoded_at -= step["samples"]
    for step in steps:
        payload, start = _payload(step, data), step["start"] + step["gap"]
        audio = out[start : start + step["samples"]]
        if codec["kind"] == Kind.LINEAR:
            _decode_linear(payload, codec["frame_bytes"], audio)
        elif codec["kind"] < Kind.LINEAR:
            table = g711[1 if codec["kind"] == Kind.ALAW else 0]
            for index in range(len(audio)):
                audio[index] = table[payload[index]]
        elif decoded_at != start:
            for index in range(len(audio)):
                audio[index] = out[decoded_at + index]
        decoded_at += len(audio)


@kernel
def _decode_linear(payload: Bytes, frame_bytes: int, audio: Samples) -> None:
    for index in range(len(audio)):
        total = 0
        for at in range(index * frame_bytes, (index + 1) * frame_bytes, 2):
            total += np.int8(payload[at]) * 256 + np.int64(payload[at + 1])
        audio[index] = total / (frame_bytes * 16384)


@kernel
def _fill_gaps(gap: Row, memory: Samples, rate: int, steps: Records, out: Samples) -> None:
    size = history_size(rate)
    history, before = memory[:size], memory[size : 2 * size]
    remembered = steps[0]["start"]
    for step in steps:
        start, end = step["start"], step["start"] + step["gap"]
        if step["gap"]:
            if gap["samples"] == 0:
                remember(history, out[remembered:start])
                remember(before, history)
                remembered = start
                begin_gap(gap, before, rate, step["lost"])
            fill_gap(gap, before, rate, step["noise_level"], out[start:end])
        if gap["samples"] and step["samples"]:
            end_gap(gap, before, rate, out[end : end + step["samples"]])
    remember(history, out[remembered:])


@kernel
def _decode_opus(decode: Any, decoder: int, rate: int, steps: Records, data: Bytes, out: Samples) -> None:
    """libopus fills its own gaps, and rebuilds the end of a loss from the next packet's FEC."""
    for step in steps:
        payload, end = _payload(step, data), step["start"] + step["gap"]
        gap, audio = out[step["start"] : end], out[end : end + step["samples"]]
        whole = len(gap) - len(gap) % (rate // 400)  # It works in units of 2.5 ms.
        fec_length = len(payload) if step["lost"] else 0
        filled = decode(decoder, payload.ctypes, fec_length, gap.ctypes, whole, 1) if whole else 0
        for index in range(max(filled, 0), len(gap)):
            gap[index] = 0
        if len(audio) and decode(decoder, payload.ctypes, len(payload), audio.ctypes, len(audio), 0) < 0:
            decode(decoder, payload.ctypes, 0, audio.ctypes, len(audio), 0)  # Malformed, so concealed.
