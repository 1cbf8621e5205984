"""What finished and live streams have in common: a score, a call, and a rank."""

from monitor.engine.snapshot import LiveStream
from monitor.results import Score, Stream
from monitor.verdict.record import stream_rank


def score_of(stream: Stream | LiveStream) -> Score:
    return stream.score if isinstance(stream, LiveStream) else stream


def call_key(stream: Stream | LiveStream) -> str:
    """What a leg's streams share. Without SIP, that is their pair of addresses."""
    if isinstance(stream, LiveStream) and stream.call:
        return stream.call
    return stream.call_id or " ".join(sorted((stream.src, stream.dst)))


def rank(stream: Stream | LiveStream) -> float:
    return stream_rank(score_of(stream).mos, stream.network_mos, stream.audio_fault)
