"""Hands what the engine hears and scores to the audit of each test call."""

import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from monitor.audio.files import Audio, Samples
from monitor.engine.snapshot import Progress
from monitor.soak.audit import Audit
from monitor.soak.clocks import wrong_speed
from monitor.soak.rules import AudioPath
from monitor.soak.silences import block_powers

_SETTLE_SECONDS = 5.0  # A call's last windows have come by this long after its end.
_RECORD_SECONDS = 10.0  # How much longer the engine's record of the call is waited for.
# Trying other sample rates takes a third of a second, so only a few calls are examined.
_MAX_HEADS, _DIAGNOSIS_SECONDS = 2, 10.0


class Router:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Audit, Callable[[Audit], None]]] = {}  # By Call-ID.
        self._by_address: dict[str, Audit] = {}
        self._speaker: Audit | None = None  # With a sound device there is one call at a time.
        self._heard: deque[tuple[Audit, AudioPath, float, Samples, Audio | None]] = deque()
        self._listening: set[Audit] = set()  # Those with an ear.
        self._ticked_at = 0.0
        self._heads: set[Audit] = set()
        self._diagnoses, self._diagnosed_at = ThreadPoolExecutor(1, "diagnosis"), -math.inf

    def add(self, audit: Audit, on_settled: Callable[[Audit], None]) -> None:
        """`on_settled` is called when the call has closed, and nothing more will be heard of it."""
        if earlier := self._open.get(audit.leg.call_id):  # A caller that uses a Call-ID again.
            self._settle(earlier[0])
        self._open[audit.leg.call_id] = audit, on_settled
        self._by_address[str(audit.leg.address)] = audit
        self._speaker = audit if "speaker" in audit.hearings else None
        if audit.ear:
            self._listening.add(audit)
        elif len(self._heads) < _MAX_HEADS:
            self._heads.add(audit)
            audit.head = []

    def hear(self, stream_id: int, label: str, samples: Samples, rate: int, when: float) -> None:
        """The engine's thread calls this. An RTP stream's label is its source, destination and SSRC."""
        *_, dst, ssrc = "", *label.split()
        path: AudioPath = "rtp" if ssrc.startswith("0x") else "speaker"
        if audit := self._by_address.get(dst) if path == "rtp" else self._speaker:
            audio = Audio(samples.copy(), rate) if audit.wants_samples else None
            self._heard.append((audit, path, when, block_powers(samples, rate), audio))

    def take(self, progress: Progress) -> None:
        # This tick began after the last one ended, so it has taken all that had come by then.
        ticked_before, self._ticked_at = self._ticked_at, time.time()
        while self._heard:
            audit, path, when, powers, audio = self._heard.popleft()
            audit.hear(path, when, powers, audio)
        for audit in self._listening:
            assert audit.ear
            audit.ear.pass_time(ticked_before)
        for stream in progress.windows:
            if stream.ssrc and (found := self._open.get(stream.call_id or "")):
                found[0].add_window("rtp", stream)
            elif not stream.ssrc and (speaker := self._on_speaker(stream.heard_at or 0.0)):
                speaker.add_window("speaker", stream)
        for call, finding in progress.opened:
            if found := self._open.get(call.call_id or ""):
                found[0].add_finding(call, finding)
        for call in progress.calls:
            if found := self._open.get(call.call_id or ""):
                found[0].take_record(call)
        for audit in list(self._heads):
            self._diagnose(audit)
        self.settle(time.time() - _SETTLE_SECONDS)

    def settle(self, closed_before: float) -> None:
        for audit in [audit for audit, _ in self._open.values() if audit.closed_at < closed_before]:
            if not audit.awaits_record or audit.closed_at < closed_before - _RECORD_SECONDS:
                self._settle(audit)

    def _on_speaker(self, heard_at: float) -> Audit | None:
        audits = (audit for audit, _ in reversed(self._open.values()))
        return next((audit for audit in audits if audit.leg.started_at < heard_at - 1), None)

    def _diagnose(self, audit: Audit, at_once: bool = False) -> None:
        if head := audit.take_head(at_once):
            self._heads.remove(audit)
            is_due = time.monotonic() > self._diagnosed_at + _DIAGNOSIS_SECONDS
            if is_due and head.samples.any() and not audit.follows_prompt:
                self._diagnosed_at = time.monotonic()
                audit.wrong_speed = self._diagnoses.submit(wrong_speed, audit.prompt, head)

    def _settle(self, audit: Audit) -> None:
        self._diagnose(audit, at_once=True)
        self._listening.discard(audit)
        if self._by_address.get(address := str(audit.leg.address)) is audit:
            del self._by_address[address]
        self._open.pop(audit.leg.call_id)[1](audit)
