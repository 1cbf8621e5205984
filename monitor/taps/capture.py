"""Packets from a capture file or a pipe, of any size, in constant memory."""

import gzip
import io
import logging
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from os import PathLike
from typing import cast

import numpy as np

from monitor.errors import InputError
from monitor.wire.batch import TCP, UDP, Bytes, PacketBatch
from monitor.wire.frames import LINK_TYPES, FrameDecoder
from monitor.wire.pcap import reader_for

_PIECE_BYTES = 1 << 21
_PIPE_WAIT_SECONDS = 0.2
_LEAST_PIECE_BYTES = 24
_GZIP_MAGIC = b"\x1f"

_log = logging.getLogger(__name__)


class Contents:
    """A count of what a capture holds, to tell a user who expected RTP in it."""

    def __init__(self) -> None:
        self._frames = 0
        self._by_port = {"UDP": np.zeros(1 << 16, np.int64), "TCP": np.zeros(1 << 16, np.int64)}

    def add(self, frames: int, batch: PacketBatch) -> None:
        self._frames += frames
        packets = batch.packets
        ports = np.minimum(packets["src_port"], packets["dst_port"])  # A service usually has the lower one.
        for name, protocol in (("UDP", UDP), ("TCP", TCP)):
            counts = np.bincount(ports[packets["protocol"] == protocol])
            self._by_port[name][: len(counts)] += counts

    def __str__(self) -> str:
        parts, others = [], self._frames
        for name, counts in self._by_port.items():
            if total := int(counts.sum()):
                ports = [str(port) for port in np.argsort(-counts, kind="stable")[:3] if counts[port]]
                parts.append(f"{total} {name} (busiest ports: {', '.join(ports)})")
                others -= total
        if others:
            parts.append(f"{others} with no UDP or TCP data")
        return f"its packets are {', '.join(parts)}" if parts else "it has no packets at all"


def read_capture(
    path: str | PathLike[str],
    on_progress: Callable[[int], None] | None = None,
    contents: Contents | None = None,
) -> Iterator[PacketBatch]:
    """The packets of a pcap or pcapng file, gzipped or not; `-` is standard input.

    `on_progress` is told how many bytes of the file have been read.
    """
    is_pipe = str(path) == "-"
    name = "standard input" if is_pipe else str(path)
    try:
        with nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if is_pipe else open(path, "rb") as file:
            source = _Source(gzip.GzipFile(fileobj=file) if file.peek(1)[:1] == _GZIP_MAGIC else file)
            for batch in _batches(name, source, contents):
                if on_progress:
                    on_progress(file.tell() if file.seekable() else source.bytes_read)
                yield batch
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from None


class _Source:
    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.bytes_read = 0
        self.ended = False
        self.broken = False

    def read_after(self, rest: Bytes) -> Bytes:
        """A new buffer with `rest`, and then a piece of the file, or as much as a slow pipe has ready."""
        data = np.empty(len(rest) + _PIECE_BYTES, np.uint8)
        data[: len(rest)] = rest
        filled, deadline = len(rest), time.monotonic() + _PIPE_WAIT_SECONDS
        while not self.ended and filled < len(data):
            try:
                count = self._file.readinto1(data.data[filled:])
            except (EOFError, zlib.error, gzip.BadGzipFile):
                count, self.broken = 0, True
            self.ended = count == 0
            self.bytes_read += count
            filled += count
            if filled >= _LEAST_PIECE_BYTES and time.monotonic() > deadline:
                break
        return data[:filled]


def _batches(name: str, source: _Source, contents: Contents | None) -> Iterator[PacketBatch]:
    data = source.read_after(np.empty(0, np.uint8))
    if not (reader := reader_for(data[:_LEAST_PIECE_BYTES].tobytes())):
        is_empty = not len(data) and not source.broken
        raise InputError(f"{name} is empty" if is_empty else f"{name} is not a pcap or pcapng capture")
    decoder = FrameDecoder("capture")
    while True:
        frames, used = reader.read(data)
        if len(frames) and not reader.link_types & LINK_TYPES.keys():
            raise InputError(f"{name} has link type {min(reader.link_types)}, which callscope cannot read")
        batch = decoder.decode(frames, data)
        if contents:
            contents.add(len(frames), batch)
        yield batch
        if source.ended or reader.damaged:
            break
        data = source.read_after(data[used:])
    if reader.damaged:
        good_bytes = source.bytes_read - len(data) + used
        _log.warning("%s is damaged after %d bytes; these are the results so far", name, good_bytes)
    elif used < len(data) or source.broken:
        _log.warning("%s is cut off in the middle of a packet; these are the results so far", name)
    if unknown := reader.link_types - LINK_TYPES.keys():
        _log.warning("%s has link type %d, whose packets were skipped", name, min(unknown))
