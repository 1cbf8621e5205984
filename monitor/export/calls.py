"""Streams seen as calls: which belong together, and which are worst."""

from collections.abc import Iterable
from typing import TypeVar

from monitor.engine.snapshot import LiveStream
from monitor.results import Score, Stream
from monitor.verdict.record import stream_rank

Leg = TypeVar("Leg", Stream, LiveStream)


def score_of(stream: Stream | LiveStream) -> Score:
    return stream.score if isinstance(stream, LiveStream) else stream


def call_key(stream: Stream | LiveStream) -> str:
    """What a leg's streams share. Without SIP, that is their pair of addresses."""
    if isinstance(stream, LiveStream) and stream.call:
        return stream.call
    return stream.call_id or " ".join(sorted((stream.src, stream.dst)))


def rank(stream: Stream | LiveStream) -> float:
    return stream_rank(score_of(stream).mos, stream.network_mos, stream.audio_fault)


def worst_calls(streams: Iterable[Leg]) -> list[list[Leg]]:
    """The streams of each call, with the worst call first and its worst stream first."""
    calls: dict[str, list[Leg]] = {}
    for stream in sorted(streams, key=rank):
        calls.setdefault(call_key(stream), []).append(stream)
    return list(calls.values())
