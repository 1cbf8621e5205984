"""A call as users see it: findings in sentences, the parties, the streams and the verdict."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, get_args

from monitor.calls.dialog import CALLEE, CALLER, Dialog
from monitor.results import AudioFault, Call, Finding, Party, Side, SipEvent, Stream
from monitor.verdict import policy
from monitor.verdict.call import MAX_STREAMS, Leg, Locate, OpenCall
from monitor.verdict.conversation import Turns, turns_of
from monitor.verdict.findings.fault import Fault
from monitor.verdict.flow import Flow, Place
from monitor.verdict.route import Hop, at_source
from monitor.verdict.spans import Spans, difference, union
from monitor.wire.sip import user_of

SIDES: tuple[Side, ...] = get_args(Side)
_UNRATED = 6.0
_MUSIC_SECONDS = 3.0  # Less may be a drawn-out word.


def utc(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def stream_rank(mos: float | None, network_mos: float | None, audio_fault: AudioFault | None) -> float:
    """Lower is worse: audio that never came, then the lower of the two MOS, then the unrated."""
    return 0.0 if audio_fault else min(mos or _UNRATED, network_mos or _UNRATED)


def audio_fault_of(faults: Sequence[Fault]) -> AudioFault | None:
    return next((f.kind for f in faults if f.severity == "bad" and f.kind in get_args(AudioFault)), None)  # type: ignore[misc]


def talk_of(hops: Sequence[Hop], side: int) -> Spans:
    """A party's talk spurts, without what the scorer heard as music."""
    flows = [flow for direction in at_source(hops, side) for flow in direction.flows]
    return union(*(difference(flow.talk, difference(flow.not_speech, [], _MUSIC_SECONDS)) for flow in flows))


class Report:
    """A call with its faults, at one moment."""

    def __init__(
        self, call: OpenCall, hops: Sequence[Hop], faults: Sequence[Fault], now: float, locate: Locate
    ) -> None:
        self.call, self.hops, self.faults, self._now, self._locate = call, hops, faults, now, locate
        self._first_leg = _first_leg(call, hops)
        starts = [flow.started_at for _, flow in call.flows()] + [fault.start for fault in faults]
        self._started_at = min(starts, default=self._first_leg.seen_since)

    def finding(self, fault: Fault) -> Finding:
        side = CALLER if fault.side is None else fault.side
        words: dict[str, Any] = {
            "talker": self._name(side),
            "listener": self._name(1 - side),
            "host": fault.place.host,
        }
        if (level_db := fault.measures.get("echo_level_db")) is not None:
            words["echo_delay"] = f"{round(1000 * fault.measures['echo_delay_seconds'], -1):.0f} ms"
            words["echo_level"] = f"{abs(level_db):.0f} dB {'down' if level_db < 0 else 'up'}"
        return Finding(
            kind=fault.kind,
            severity=fault.severity,
            host=fault.place.host,
            group=fault.place.group,
            start_seconds=fault.start - self._started_at,
            end_seconds=fault.end - self._started_at,
            summary=fault.sentence.format(
                length=_duration(fault.end - fault.start), **words, **fault.measures
            ),
            side=None if fault.side is None else SIDES[fault.side],
            measures=fault.measures,
        )

    def stream(self, leg: Leg, flow: Flow, stream: Stream) -> Stream:
        """The record of one of its streams, with what the call shows about it."""
        start, end = stream.started_at.timestamp(), stream.ended_at.timestamp()
        faults = [f for f in self.faults if flow in f.flows and f.start <= end + 1 and f.end >= start]
        kinds, cause = {fault.kind for fault in faults if fault.severity == "bad"}, stream.cause
        if "talker_echo" in kinds and cause in policy.OWN_CAUSES:
            cause = "echo"
        elif "dead_air" in kinds and stream.mos is None:
            cause = "dead_air"
        return replace(stream, side=SIDES[leg.side_of(flow)], audio_fault=audio_fault_of(faults), cause=cause)

    def absent_streams(self) -> list[Stream]:
        """A record that stands for the streams of an answered call that never had any."""
        fault, dialog = (
            next((fault for fault in self.faults if fault.kind == "missing"), None),
            self._first_leg.dialog,
        )
        if not (fault and fault.severity == "bad" and dialog) or any(self.call.flows()):
            return []
        paths = (own.direct_path for each in self.call.dialogs() for own in each.progress.agreements)
        src, dst = next(filter(None, paths))
        return [
            Stream(
                state="silent",
                src=str(src),
                dst=str(dst),
                ssrc=None,
                codec=None,
                group=fault.place.group,
                started_at=utc(fault.start),
                ended_at=utc(fault.end),
                audio_fault="missing",
                call_id=dialog.id,
                caller=dialog.caller,
                callee=dialog.callee,
                user_agent=dialog.user_agents[CALLER],
                end_reason=dialog.end_reason,
            )
        ]

    @cached_property
    def turns(self) -> list[tuple[Spans, Turns] | None]:
        """Each party's talk spurts and turns, if its audio was heard."""
        talk = [
            union(zip(past[::2], past[1::2], strict=True), talk_of(self.hops, side))
            for side, past in enumerate(self.call.settled_talk)
        ]
        heard = [
            any(flow.was_heard for own in at_source(self.hops, side) for flow in own.flows)
            for side in range(2)
        ]
        return [
            (talk[side], turns_of(talk[side], talk[1 - side])) if heard[side] else None for side in range(2)
        ]

    def outline(self, monitor: str) -> Call:
        """The call so far, without its streams, its SIP and the parties' talk, which are slow to gather."""
        call, dialog = self.call, self._first_leg.dialog
        has_evidence = any(flow.flowing and flow.is_voice for _, flow in call.flows())
        responded_at = dialog.progress.responded_at if dialog and dialog.progress.invited else None
        return Call(
            id=call.id,
            merged_ids=tuple(call.merged_ids),
            call=self._first_leg.key,
            call_id=dialog.id if dialog else None,
            call_ids=tuple(dict.fromkeys(own.id for own in (dialog, *call.dialogs()) if own)),
            caller=dialog.caller if dialog else None,
            callee=dialog.callee if dialog else None,
            started_at=utc(self._started_at),
            ended_at=utc(max(self._now, self._started_at)),
            in_progress=True,
            verdict=policy.verdict(self.faults, has_failed(call, self._now), has_evidence),
            findings=tuple(map(self.finding, self.faults)),
            parties=(self._party(CALLER), self._party(CALLEE)),
            status=dialog.progress.status if dialog else None,
            setup_seconds=responded_at - dialog.started_at if dialog and responded_at else None,
            audio_fault=audio_fault_of(self.faults),
            monitor=monitor,
        )

    def record(self, monitor: str, in_progress: bool) -> Call:
        call, outline = self.call, self.outline(monitor)
        running = [
            (leg, flow, source.record(in_progress=True))
            for leg, flow in call.flows()
            for source in flow.sources.values()
        ]
        streams = [
            self.stream(*each) for each in (call.ended_streams + running)[:MAX_STREAMS]
        ] + self.absent_streams()
        streams.sort(key=lambda stream: stream_rank(stream.mos, stream.network_mos, stream.audio_fault))
        ends = [flow.ended_at for _, flow in call.flows()] + [fault.end for fault in self.faults]
        ended_at = max(ends or [own.ended_at or own.active_at for own in call.dialogs()])
        messages = sorted(
            (message for own in call.dialogs() for message in own.progress.messages.values()),
            key=attrgetter("time"),
        )
        return replace(
            outline,
            ended_at=outline.ended_at
            if in_progress
            else max([utc(ended_at), *(stream.ended_at for stream in streams)]),
            in_progress=in_progress,
            parties=tuple(map(self._with_talk, outline.parties, self.turns)),
            mos=min((stream.mos for stream in streams if stream.mos), default=None),
            network_mos=min((stream.network_mos for stream in streams if stream.network_mos), default=None),
            cause=next((stream.cause for stream in streams if stream.cause), None),
            sip=tuple(
                SipEvent(
                    seconds=time - self._started_at, src=str(src), dst=str(dst), method=method, status=status
                )
                for time, src, dst, method, status in messages
            ),
            streams=tuple(streams),
        )

    def _with_talk(self, party: Party, heard: tuple[Spans, Turns] | None) -> Party:
        if heard is None:
            return party
        talk, turns = heard
        return replace(
            party,
            speech_seconds=turns.speech_seconds,
            response_seconds=turns.response_seconds,
            interruptions=turns.interruptions,
            speech=tuple(
                (round(start - self._started_at, 2), round(end - self._started_at, 2)) for start, end in talk
            ),
        )

    def _party(self, side: int) -> Party:
        leg, place = self._end(side)
        agent = leg.dialog.user_agents[side ^ leg.is_reversed] if leg.dialog else None
        return Party(host=place and place.host, group=place and place.group, user_agent=agent)

    def _end(self, side: int) -> tuple[Leg, Place | None]:
        """The leg that reaches a party, and where. After a transfer, that is the last."""
        if directions := at_source(self.hops, side):
            latest = max(directions, key=lambda own: own.hop.flowing[-1][1])
            return latest.hop.leg, latest.sender
        leg = self._first_leg if side == CALLER else self.call.legs[-1]
        progress = leg.dialog and leg.dialog.progress
        endpoint = progress and (progress.invited_by, progress.invited)[side]
        return leg, self._locate(endpoint, claim=side == CALLEE) if endpoint else None

    def _name(self, side: int) -> str:
        dialog = self._first_leg.dialog
        text = dialog and (dialog.caller, dialog.callee)[side]
        return (
            (text and user_of(text)) or ((place := self._end(side)[1]) and place.host) or f"the {SIDES[side]}"
        )


def has_failed(call: OpenCall, now: float) -> bool:
    """Whether no leg was answered, and the first ended through no doing of the parties."""
    dialogs = call.dialogs()
    return bool(dialogs) and not any(dialog.answered_at for dialog in dialogs) and is_failed(dialogs[0], now)


def is_failed(dialog: Dialog, now: float) -> bool:
    progress = dialog.progress
    if progress.status is not None:
        return policy.is_failure(progress.status, progress.has_rung)
    is_unanswered = not (dialog.answered_at or dialog.stream_count or progress.responded_at)
    return is_unanswered and now - dialog.active_at >= policy.TIMEOUT_SECONDS and dialog.is_heard_back


def _first_leg(call: OpenCall, hops: Sequence[Hop]) -> Leg:
    """The one nearest the caller, among those with SIP if any has it."""
    if len(call.legs) == 1:
        return call.legs[0]
    later = {
        hop.leg for hop in hops if any(own.hop.leg is not hop.leg for own in hop.directions[CALLER].upstream)
    }
    return min(call.legs, key=lambda leg: (not leg.dialog, leg in later, leg.is_reversed, leg.seen_since))


def _duration(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds - 0.5), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
