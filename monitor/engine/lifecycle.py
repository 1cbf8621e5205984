"""What it means that a stream has stopped sending: a pause, dead air, or its end."""

from collections.abc import Sequence
from enum import Enum, auto

from monitor.engine.streams import RtpStream

IDLE_SECONDS = 0.5
"""A stream that sent more recently than this is running, whatever its signalling says."""
DEAD_AIR_AFTER_SECONDS = 3.0
"""Until then it may be a hang-up whose BYE is on its way."""
DEAD_AIR_UNTIL_SECONDS = 30.0
"""From then on the BYE is taken to have been missed."""
LONGEST_PAUSE_SECONDS = 3600.0
_RUN_ON_SECONDS = 2.0


class Silence(Enum):
    PAUSE = auto()
    DEAD_AIR = auto()
    END = auto()


def explain(stream: RtpStream, siblings: Sequence[RtpStream], now: float, timeout_seconds: float) -> Silence:
    """Without SIP to say that the call is up, a hang-up and an outage look alike until packets return."""
    dialog, idle_seconds = stream.binding.dialog if stream.binding else None, now - stream.last_time
    if dialog and dialog.is_up and stream.is_voice and not _is_replaced(stream, siblings):
        if dialog.on_hold or (_is_expected(stream) and stream.pauses):
            timeout_seconds = LONGEST_PAUSE_SECONDS
        elif _is_expected(stream) and idle_seconds <= DEAD_AIR_UNTIL_SECONDS:
            return Silence.DEAD_AIR if idle_seconds > DEAD_AIR_AFTER_SECONDS else Silence.PAUSE
        elif now - dialog.negotiated_at < timeout_seconds:  # It may be about to resume.
            return Silence.PAUSE
    elif stream.said_goodbye or (
        dialog and dialog.ended_at and stream.last_time < dialog.ended_at + timeout_seconds
    ):
        return Silence.END
    return Silence.END if idle_seconds > timeout_seconds else Silence.PAUSE


def _is_expected(stream: RtpStream) -> bool:
    """Whether the call as last negotiated needs this stream. One that a re-INVITE moves runs on a moment."""
    assert stream.binding
    dialog, side, _ = stream.binding
    is_current = max(stream.started_at, stream.last_time - _RUN_ON_SECONDS) > dialog.negotiated_at
    return is_current and dialog.sends(side) and not stream.said_goodbye


def _is_replaced(stream: RtpStream, siblings: Sequence[RtpStream]) -> bool:
    """Whether its sender has gone on with another SSRC or port."""
    last_time = stream.last_time
    return any(
        other.last_time > last_time and (other.src == stream.src or other.dst == stream.dst)
        for other in siblings
    )
