"""One-way and missing audio in answered calls, told apart from a capture that does not show everything."""

import logging
from collections import Counter
from collections.abc import Sequence

from monitor.calls.call import CALLER, Call
from monitor.engine.dead_line import is_dead
from monitor.engine.roster import Roster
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

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._missing: dict[Call, float] = {}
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
        self._saw_audio |= bool(self._roster.streams)
        for call in self._roster.dialogs.calls.values():
            if call.stream_count:
                changed += self._check_streams(call, min(now, call.ended_at or now))
            elif call.answered_at is not None and not call.is_settled:
                self._check_silence(call, now)
        self._warn(ONE_DIRECTION, len(self._one_way_ids) >= _CALLS_FOR_A_WARNING and not self._saw_both_ways)
        self._warn(NO_MEDIA, len(self._missing_ids) >= _CALLS_FOR_A_WARNING and not self._saw_audio)
        return changed, self._settle_missing(now, finishing)

    def believes_one_way(self) -> bool:
        return ONE_DIRECTION not in self._warnings

    def note_cut(self) -> None:
        self._warn(CUT, True)

    def _check_streams(self, call: Call, now: float) -> list[RtpStream]:
        streams = [stream for stream in self._roster.by_call[call] if stream.is_voice]
        call.is_settled = True
        self._missing.pop(call, None)
        self._saw_both_ways = self._saw_both_ways or len({s.tie.side for s in streams if s.tie}) > 1
        dead = is_dead(call, streams, now)
        for stream in streams:
            stream.on_dead_line = dead
        alone = self._one_way_streams(call, streams, now)
        if call.is_up and alone:
            self.counts.update({(stream.group, "one_way") for stream in alone})
        changed = [stream for stream in streams if (stream in alone) != stream.is_one_way]
        for stream in changed:
            stream.is_one_way, stream.was_one_way = not stream.is_one_way, True
        return changed

    def _one_way_streams(self, call: Call, streams: list[RtpStream], now: float) -> list[RtpStream]:
        # Where the SIP too is seen in one direction only, a lone stream counts against the capture alone.
        is_half_seen = call.saw_request != call.saw_response
        if now - call.agreed_at < FAULT_SECONDS or not (is_half_seen or call.is_two_way):
            return []
        alone = [stream for stream in streams if _is_alone(stream, streams, call.agreed_at, now)]
        if alone and len(self._one_way_ids) < _CALLS_FOR_A_WARNING:
            self._one_way_ids.add(call.id)
        return alone if self.believes_one_way() and not is_half_seen else []

    def _check_silence(self, call: Call, now: float) -> None:
        until = min(now, call.ended_at or now)
        is_due = call.is_two_way and until - call.agreed_at >= FAULT_SECONDS
        if is_due and (call in self._missing or call.audio_path()):
            self._missing[call] = until
            if len(self._missing_ids) < _CALLS_FOR_A_WARNING:
                self._missing_ids.add(call.id)
        elif call not in self._missing:
            call.is_settled = is_due or call.ended_at is not None

    def _settle_missing(self, now: float, finishing: bool) -> list[Stream]:
        records = []
        for call, until in list(self._missing.items()):
            path = call.audio_path()
            group = self._roster.groups.name(path[0]) if path and NO_MEDIA not in self._warnings else None
            if finishing or now > (call.ended_at or call.agreed_at + _MAX_MISSING_SECONDS):
                call.is_settled = True
                del self._missing[call]
                if path and group:
                    records.append(_missing_record(call, str(path[0]), str(path[1]), group, until))
            elif group and call.is_two_way:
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
    assert a.tie and b.tie
    returns, leaves = a.dst.host == b.src.host, a.src.host == b.dst.host
    if a.tie.side != b.tie.side:
        return returns or leaves
    return returns and leaves and a.src.host != a.dst.host  # The hosts are surer than the SDP.


def _missing_record(call: Call, src: str, dst: str, group: str, ended_at: float) -> Stream:
    return Stream(
        state="silent",
        src=src,
        dst=dst,
        ssrc=None,
        codec=None,
        group=group,
        started_at=utc(call.answered_at or call.started_at),
        ended_at=utc(ended_at),
        audio_fault="missing",
        call_id=call.id,
        caller=call.caller,
        callee=call.callee,
        user_agent=call.user_agents[CALLER],
        end_reason=call.end_reason,
    )
