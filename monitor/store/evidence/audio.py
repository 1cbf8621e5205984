"""What a stretch of a kept pcap sounds like, through the monitor's own jitter buffer and decoders."""

import io
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from monitor.audio.files import Samples
from monitor.engine.engine import Engine
from monitor.errors import InputError
from monitor.settings import Settings
from monitor.taps.capture import read_capture
from monitor.taps.replay import FILE_TIMEOUT_SECONDS, replay
from monitor.verdict.call import MAX_STREAMS

MAX_CLIP_SECONDS = 60.0
_RATE = 16_000
_JOIN_SECONDS = 0.5  # Arrival times wander by the jitter, which must not tear a stream's audio.


def clip(pcap: Path, settings: Settings, start: float, seconds: float, between: tuple[str, str]) -> bytes:
    """A WAV file: on the left what went from one address to the other, on the right what came back."""
    channels = {" ".join(reversed(between)): 1, " ".join(between): 0}
    runs: dict[tuple[int, int, int], list[tuple[float, list[Samples]]]] = {}
    ends: dict[int, float] = {}

    def hear(stream_id: int, label: str, samples: Samples, rate: int, time: float) -> None:
        channel = channels.get(label.rpartition(" ")[0])  # Without the SSRC.
        if channel is not None and start - len(samples) / rate < time < start + seconds:
            own = runs.setdefault((stream_id, channel, rate), [])
            if not own or abs(time - ends[stream_id]) > _JOIN_SECONDS:
                own.append((time, []))
                ends[stream_id] = time
            own[-1][1].append(samples.copy())
            ends[stream_id] += len(samples) / rate

    settings = replace(
        settings, audio=True, max_streams=MAX_STREAMS, stream_timeout_seconds=FILE_TIMEOUT_SECONDS
    )
    batches = takewhile(lambda batch: (batch.packets["time"][:1] < start + seconds).all(), read_capture(pcap))
    for _ in replay(Engine(settings, {}, hear, publishes=False), batches, 1.0):
        pass
    if not runs:
        raise InputError("no audio was kept of that time, or it is encrypted")
    sound = np.zeros((round(seconds * _RATE), 2), np.float32)
    for (_, channel, rate), own in runs.items():
        for time, pieces in own:
            at = round((time - start) * _RATE)
            samples = soxr.resample(np.concatenate(pieces), rate, _RATE)[max(-at, 0) : len(sound) - at]
            sound[max(at, 0) : max(at, 0) + len(samples), channel] += samples
    soundfile.write(file := io.BytesIO(), sound.clip(-1, 1), _RATE, "PCM_16", format="WAV")
    return file.getvalue()
