"""The messages of one WebSocket that carries a call's audio.

Twilio and Telnyx send JSON events, with timestamps. jambonz and mod_audio_stream send one text of metadata,
and then 16-bit samples in binary messages.
"""

import time
from binascii import a2b_base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from monitor.audio.files import MAX_RATE, MIN_RATE
from monitor.calls.dialog import CALLEE, CALLER
from monitor.taps.listening import MAX_LEAD_SECONDS
from monitor.taps.tap import Deliver
from monitor.taps.tracks import Encoding, Tracks
from monitor.wire.batch import Endpoint
from monitor.wire.feed import AudioCall
from monitor.wire.sip import MAX_TEXT_CHARACTERS

MAX_MESSAGE_BYTES = 1 << 20
_SKEW_SECONDS = 3.0
_SIDES = {"inbound": CALLER, "outbound": CALLEE}
_ENCODINGS: dict[str, Encoding] = {
    "audio/x-mulaw": "PCMU",
    "pcmu": "PCMU",
    "audio/x-alaw": "PCMA",
    "pcma": "PCMA",
}


class Malformed(ValueError):
    """A message that is skipped. The text quotes nothing of it."""


class Unusable(Malformed):
    """One that leaves nothing of the stream to be heard."""


class MediaStream:
    """`parameters` are those of its URL. They stand in for metadata that the sender leaves out."""

    def __init__(self, tap: str, peer: Endpoint, parameters: Mapping[str, str], deliver: Deliver) -> None:
        self._tap, self._peer, self._deliver = tap, peer, deliver
        self._metadata: dict[str, Any] = dict(parameters)
        self.tracks: Tracks | None = None
        self._sides: set[int] = set()
        self._channels = 0
        """Of binary messages. Zero in a stream of events."""
        self._first_ms: float | None = None
        self._limit_seconds = 0.0
        self.has_stopped = False

    def take_text(self, text: str | bytes) -> None:
        try:
            message = orjson.loads(text)
            if (event := message.get("event")) == "media":
                self._take_media(message["media"])
            elif event == "start" and not self.tracks:
                self._start(message["start"])
            elif event == "stop":
                self.has_stopped = True
            elif event is None and not self.tracks:
                self._metadata = message | self._metadata
        except Malformed:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            raise Malformed("it is not JSON, or lacks a field that its event needs") from None

    def take_binary(self, data: bytes) -> None:
        if not self.tracks:
            self._channels = 2 if str(self._metadata.get("mixType")).lower() == "stereo" else 1
            self._open(self._metadata, "L16", self._metadata.get("sampleRate"), range(self._channels))
        if not (self.tracks and self._channels) or len(data) % (2 * self._channels):
            raise Malformed("it is not whole 16-bit samples, or is in a stream of JSON events")
        if self.tracks.delivered_seconds > self._limit_seconds:
            self._check_lead(self.tracks, self.tracks.delivered_seconds)
        samples, step = np.frombuffer(data, "<i2"), self._channels * self.tracks.sample_rate
        for start in range(0, len(samples), step):  # In turns, so that a long message is no skew.
            for side in range(self._channels):
                self.tracks.append(side, samples[start + side : start + step : self._channels].tobytes())

    def end(self) -> None:
        if self.tracks:
            self.tracks.end("bye" if self.has_stopped or self._channels else "disconnected")

    def _start(self, start: dict[str, Any]) -> None:
        form = start.get("mediaFormat") or start.get("media_format") or {}
        if not (encoding := _ENCODINGS.get(str(form.get("encoding", "PCMU")).lower())):
            raise Unusable("its encoding is neither PCMU nor PCMA")
        custom = start.get("customParameters") or start.get("custom_parameters") or {}
        names = {key.lower(): value for key, value in custom.items()} | start | self._metadata
        sides = [_SIDES[track] for track in start.get("tracks") or () if track in _SIDES]
        self._open(names, encoding, form.get("sampleRate") or form.get("sample_rate") or 8000, sides)

    def _open(self, names: dict[str, Any], encoding: Encoding, rate: Any, sides: range | list[int]) -> None:
        if not (str(rate).isdecimal() and len(str(rate)) < 7 and MIN_RATE <= int(rate) <= MAX_RATE):
            raise Unusable(f"it needs a sampleRate from {MIN_RATE} to {MAX_RATE}, in its metadata or its URL")
        call = AudioCall(
            tap=self._tap,
            origin=str(self._peer),
            group=self._peer,
            call_id=_text(names, "callSid", "call_control_id", "call_sid"),
            caller=_text(names, "from"),
            callee=_text(names, "to"),
            codec=encoding,
        )
        self.tracks = Tracks(call, time.time(), encoding, int(rate), _SKEW_SECONDS, self._deliver)
        self._sides = set(sides)
        for side in sorted(self._sides):
            self.tracks.open(side)

    def _take_media(self, media: dict[str, Any]) -> None:
        if not (tracks := self.tracks) or self._channels:
            raise Malformed("media came before the start event")
        side, data = _SIDES[media.get("track", "inbound")], a2b_base64(media["payload"], strict_mode=True)
        ms = float(media["timestamp"])
        if not 0 <= ms < 1e15:
            raise Malformed("its timestamp is no time")
        if self._first_ms is None:
            self._first_ms = ms
        seconds = (ms - self._first_ms) / 1000
        if max(seconds, tracks.delivered_seconds) > self._limit_seconds:
            self._check_lead(tracks, max(seconds, tracks.delivered_seconds))
        if side not in self._sides:  # Telnyx does not announce its tracks.
            self._sides.add(side)
            tracks.open(side)
        tracks.place(side, data, seconds)

    def _check_lead(self, tracks: Tracks, seconds: float) -> None:
        self._limit_seconds = time.time() - tracks.started_at + MAX_LEAD_SECONDS
        if seconds > self._limit_seconds:
            raise Malformed(f"its audio is over {MAX_LEAD_SECONDS} s ahead of real time")


def _text(names: dict[str, Any], *keys: str) -> str | None:
    values = (names.get(key) for key in keys)
    return next((value[:MAX_TEXT_CHARACTERS] for value in values if value and isinstance(value, str)), None)
