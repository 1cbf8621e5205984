"""One-way and missing audio in answered calls, told apart from a capture that does not show everything."""

import logging
from collections import Counter
from collections.abc import Sequence

from monitor.calls.dialog import CALLER, Dialog
from monitor.engine.dead_line import is_dead
from monitor.engine.registry import StreamRegistry
from monitor.engine.streams import RtpStream, utc
from monitor.results import AudioFault, Stream

FAULT_SECONDS = 4.0
_ACTIVE_SECONDS = 1.5
_MAX_MISSING_SECONDS = 300.0  # After which its BYE is taken to have been missed.
_CALLS_FOR_A_WARNING = 3

ONE_DIRECTION = "the capture shows audio in one direction only, so one-way calls are not flagged"
NO_MEDIA = "the capture shows SIP but no RTP, so calls with missing audio are not flagged"
CUT = "the capture's snap length cuts packets short, so their audio is not scored"

log = logging.getLogger("monitor")


class Faults:
    """A fault that every call has, once there are a few, is the capture's and not the calls'."""

    def __init__(self, registry: StreamRegistry) -> None:
        self._registry = registry
        self._missing: dict[Dialog, float] = {}
        self._one_way_ids: set[str] = set()
        self._missing_ids: set[str] = set()
        self._saw_both_ways = self._saw_audio = False
        self._warnings: dict[str, None] = {}
        self.counts: Counter[tuple[str, AudioFault]] = Counter()

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self._warnings)

    def check(self, now: float, finishing: bool = False) -> tuple[list[RtpStream], list[Stream]]:
        """Returns the streams whose fault changed, and a record of each ended call that had no audio."""
        self.counts, changed = Counter(), []
        self._saw_audio |= bool(self._registry.streams)
        for dialog in self._registry.dialogs.by_call_id.values():
            if dialog.stream_count:
                changed += self._check_streams(dialog, min(now, dialog.ended_at or now))
            elif dialog.answered_at is not None and not dialog.is_settled:
                self._check_silence(dialog, now)
        self._warn(ONE_DIRECTION, len(self._one_way_ids) >= _CALLS_FOR_A_WARNING and not self._saw_both_ways)
        self._warn(NO_MEDIA, len(self._missing_ids) >= _CALLS_FOR_A_WARNING and not self._saw_audio)
        return changed, self._settle_missing(now, finishing)

    def believes_one_way(self) -> bool:
        return ONE_DIRECTION not in self._warnings

    def note_cut(self) -> None:
        self._warn(CUT, True)

    def _check_streams(self, dialog: Dialog, now: float) -> list[RtpStream]:
        streams = [stream for stream in self._registry.by_dialog[dialog] if stream.is_voice]
        dialog.is_settled = True
        self._missing.pop(dialog, None)
        self._saw_both_ways = self._saw_both_ways or len({s.binding.side for s in streams if s.binding}) > 1
        dead = is_dead(dialog, streams, now)
        for stream in streams:
            stream.on_dead_line = dead
        alone = self._one_way_streams(dialog, streams, now)
        if dialog.is_up and alone:
            self.counts.update({(stream.group, "one_way") for stream in alone})
        changed = [stream for stream in streams if (stream in alone) != stream.is_one_way]
        for stream in changed:
            stream.is_one_way, stream.was_one_way = not stream.is_one_way, True
        return changed

    def _one_way_streams(self, dialog: Dialog, streams: list[RtpStream], now: float) -> list[RtpStream]:
        # Where the SIP too is seen in one direction only, a lone stream counts against the capture alone.
        is_half_seen = dialog.saw_request != dialog.saw_response
        if now - dialog.agreed_at < FAULT_SECONDS or not (is_half_seen or dialog.is_two_way):
            return []
        alone = [stream for stream in streams if _is_alone(stream, streams, dialog.agreed_at, now)]
        if alone and len(self._one_way_ids) < _CALLS_FOR_A_WARNING:
            self._one_way_ids.add(dialog.id)
        return alone if self.believes_one_way() and not is_half_seen else []

    def _check_silence(self, dialog: Dialog, now: float) -> None:
        until = min(now, dialog.ended_at or now)
        is_due = dialog.is_two_way and until - dialog.agreed_at >= FAULT_SECONDS
        if is_due and (dialog in self._missing or dialog.audio_path()):
            self._missing[dialog] = until
            if len(self._missing_ids) < _CALLS_FOR_A_WARNING:
                self._missing_ids.add(dialog.id)
        elif dialog not in self._missing:
            dialog.is_settled = is_due or dialog.ended_at is not None

    def _settle_missing(self, now: float, finishing: bool) -> list[Stream]:
        records = []
        for dialog, until in list(self._missing.items()):
            path = dialog.audio_path()
            group = self._registry.groups.name(path[0]) if path and NO_MEDIA not in self._warnings else None
            if finishing or now > (dialog.ended_at or dialog.agreed_at + _MAX_MISSING_SECONDS):
                dialog.is_settled = True
                del self._missing[dialog]
                if path and group:
                    records.append(_missing_record(dialog, str(path[0]), str(path[1]), group, until))
            elif group and dialog.is_two_way:
                self.counts[group, "missing"] += 1
        return records

    def _warn(self, warning: str, applies: bool) -> None:
        if not applies:
            self._warnings.pop(warning, None)
        elif warning not in self._warnings:
            self._warnings[warning] = None
            log.warning(warning)


def _is_alone(stream: RtpStream, streams: Sequence[RtpStream], since: float, now: float) -> bool:
    """Whether it is running, and nothing has come the other way for a while."""
    if now - stream.last_time > _ACTIVE_SECONDS or now - stream.started_at < FAULT_SECONDS:
        return False
    return not any(
        _opposes(other, stream)
        and (
            now - other.last_time < FAULT_SECONDS
            or (other.pauses and other.last_time > since)
            or _is_hidden(other, stream)
        )
        for other in streams
    )


def _is_hidden(stream: RtpStream, seen: RtpStream) -> bool:
    """Whether the capture lost its link, and not that of a stream that is still seen."""
    return stream.last_time <= stream.blind_until > seen.blind_until


def _opposes(a: RtpStream, b: RtpStream) -> bool:
    """Whether two streams of a call are the two directions of one leg."""
    assert a.binding and b.binding
    returns, leaves = a.dst.host == b.src.host, a.src.host == b.dst.host
    if a.binding.side != b.binding.side:
        return returns or leaves
    return returns and leaves and a.src.host != a.dst.host  # The hosts are surer than the SDP.


def _missing_record(dialog: Dialog, src: str, dst: str, group: str, ended_at: float) -> Stream:
    return Stream(
        state="silent",
        src=src,
        dst=dst,
        ssrc=None,
        codec=None,
        group=group,
        started_at=utc(dialog.answered_at or dialog.started_at),
        ended_at=utc(ended_at),
        audio_fault="missing",
        call_id=dialog.id,
        caller=dialog.caller,
        callee=dialog.callee,
        user_agent=dialog.user_agents[CALLER],
        end_reason=dialog.end_reason,
    )
