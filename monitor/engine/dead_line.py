"""A call whose packets flow and carry nothing. With no reference, only the two sides together show it."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.calls.dialog import Dialog
from monitor.engine.listener import Samples
from monitor.engine.streams import RtpStream
from monitor.jit import kernel
from monitor.results import Window

DEAD_AFTER_SECONDS = 15.0
_SILENT_PEAK = 9 / 32768  # A-law has no zero: its quietest code is 8.
_RUNNING_SECONDS = 1.5
_USUAL_SPEECH_RATIO = 0.5


@kernel
def is_digital_silence(samples: Samples) -> bool:
    index = 0
    while index < len(samples) and abs(samples[index]) <= _SILENT_PEAK:
        index += 1
    return index == len(samples)


def is_dead(dialog: Dialog, streams: Sequence[RtpStream], now: float) -> bool:
    """Whether both sides have long sent digital silence. One side that does so is muted."""
    running = [stream for stream in streams if now - stream.last_time < _RUNNING_SECONDS]
    return (
        all(stream.silent_seconds >= DEAD_AFTER_SECONDS for stream in running)
        and len({stream.binding.side for stream in running if stream.binding}) == 2
        and dialog.is_two_way
        and now - dialog.agreed_at >= DEAD_AFTER_SECONDS
    )


def as_dead_air(window: Window, silent_seconds: float) -> Window:
    """A silent window of such a call. It weighs as much as one of ordinary talk."""
    measures = {"dead_air_seconds": silent_seconds, "speech_ratio": _USUAL_SPEECH_RATIO, "windows": 1}
    return replace(
        window,
        state="scored",
        mos=1.0,
        mos_min=1.0,
        cause="dead_air",
        method="no_reference",
        measures=measures,
    )
