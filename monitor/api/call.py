"""One call, judged from its two parties' audio as a program pushes it."""

import time
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from monitor.audio.files import check_rate
from monitor.audio.recording import Recording
from monitor.calls.dialog import CALLEE, CALLER
from monitor.engine.engine import Engine
from monitor.errors import InputError
from monitor.results import Call, Finding
from monitor.settings import Settings
from monitor.taps.recording import without_call_ids
from monitor.taps.tracks import Tracks
from monitor.wire.feed import AudioCall, CallAudio, CallAudioEnded

MAX_SKEW_SECONDS = 600
"""A party whose audio is further behind the other's is taken to have been silent."""


class CallJudge:
    """Gives the record that `analyze --calls` would give for a recording of the same audio.

    Each party's audio starts at the same moment and goes on without a break, so push its silence too.
    """

    def __init__(
        self,
        sample_rate: int,
        *,
        call_id: str | None = None,
        caller: str | None = None,
        callee: str | None = None,
        reference: str | PathLike[str] | None = None,
    ) -> None:
        check_rate(sample_rate, "the call")
        self._engine = Engine(Settings(references=(Path(reference),) if reference else ()))
        call = AudioCall(
            tap="api", origin=call_id or "call", group="api", call_id=call_id, caller=caller, callee=callee
        )
        self._tracks = Tracks(call, time.time(), "float32", sample_rate, MAX_SKEW_SECONDS, self._tick)
        self._tracks.open(CALLER)
        self._tracks.open(CALLEE)
        self._opened: list[Finding] = []
        self._record: Call | None = None

    def push(self, caller: ArrayLike | None = None, callee: ArrayLike | None = None) -> list[Finding]:
        """Take the next chunk, of any size, of either party or both. Returns the findings that it opens."""
        if self._record:
            raise InputError("the call has been finished: make a new CallJudge for the next")
        chunks = {
            side: b"".join(Recording.of_array(chunk, self._tracks.sample_rate, name).blocks())  # type: ignore[arg-type]
            for side, name, chunk in ((CALLER, "caller", caller), (CALLEE, "callee", callee))
            if chunk is not None
        }
        step = 4 * self._tracks.sample_rate  # In turns, so that a long chunk is no skew.
        for start in range(0, max(map(len, chunks.values()), default=0), step):
            for side, data in chunks.items():
                self._tracks.append(side, data[start : start + step])
        opened, self._opened = self._opened, []
        return opened

    def finish(self) -> Call:
        """End the call, and return its record."""
        if not self._record:
            self._tracks.end("finished")
        if not self._record:
            raise InputError("no audio was pushed")
        return self._record

    def _tick(self, feed: CallAudio | CallAudioEnded) -> None:
        self._engine.feed(feed)
        progress = self._engine.tick(self._tracks.started_at + self._tracks.delivered_seconds)
        self._opened += (finding for _, finding in progress.opened)
        for record in (progress if self._tracks.call.call_id else without_call_ids(progress)).calls:
            self._record = record
