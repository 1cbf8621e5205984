"""`analyze --cut` and `--keep-evidence`: calls out of a capture, each as a pcap of its own."""

import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.cli._output import note
from monitor.errors import InputError
from monitor.export.recordings import Recordings
from monitor.results import Call
from monitor.settings import Settings
from monitor.store.evidence.cutting import cut
from monitor.store.evidence.folder import append
from monitor.store.evidence.signalling import without_secrets
from monitor.store.query import read_query
from monitor.taps.replay import examine

_MAX_NAME_CHARACTERS = 60


class Choice:
    """The calls that `text` finds or, without it, the bad ones."""

    def __init__(self, capture: Path, text: str | None) -> None:
        if str(capture) == "-" or capture.is_fifo():
            raise InputError("cutting calls out reads the capture twice, so it cannot be a pipe")
        self._text, self._query = text, read_query({"q": text} if text else {"verdict": "bad"})
        self._found: list[Call] = []

    def add(self, calls: Sequence[Call]) -> None:
        self._found += filter(self._query.matches, calls)

    def calls(self) -> list[Call]:
        """A whole Call-ID means that call, and not those whose Call-IDs contain it."""
        if self._text and not self._found:
            raise InputError(f"no call in the capture matches {self._text!r}; --calls lists them")
        return [call for call in self._found if self._text in call.call_ids] or self._found


def cut_calls(capture: Path, calls: Sequence[Call], folder: Path, audio_settings: Settings | None) -> None:
    """With `audio_settings`, a folder beside each pcap gets what each listener heard. Raises `OSError`."""
    files = {call.id: folder / f"{_name(call)}.pcap" for call in calls}
    for file in files.values():
        file.unlink(missing_ok=True)
    # The audio of an SRTP call needs the keys that the kept pcap lacks.
    with TemporaryDirectory() as with_keys:
        for call, sip, media in cut(capture, calls):
            append(files[call.id], media.merge([*map(without_secrets, sip)]))
            if audio_settings:
                append(Path(with_keys, call.id), media.merge(sip))
        for call in calls:
            if not (file := files[call.id]).exists():
                continue
            note(f"Call: {file}")
            if audio_settings and any(stream.packets for stream in call.streams):
                _save_audio(Path(with_keys, call.id), file.with_suffix(""), audio_settings)


def _save_audio(pcap: Path, folder: Path, settings: Settings) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    recordings = Recordings(folder)
    for _ in examine(pcap, settings, on_audio=recordings.add):
        pass
    note(f"Audio: {len(recordings.files)} files in {folder}")


def _name(call: Call) -> str:
    key = re.sub(r"[^\w.]+", "-", call.call, flags=re.ASCII)[:_MAX_NAME_CHARACTERS]
    return f"{call.started_at:%Y%m%dT%H%M%S.%f}Z-{key}"
