"""What each listener heard, as WAV files. Nothing else in the monitor stores a call's audio."""

import os
import re
from pathlib import Path

import numpy as np
import soundfile

from monitor.audio.files import Samples
from monitor.errors import InputError
from monitor.export.records import private

_MAX_NAME_CHARACTERS = 200  # A recording's label holds its whole path.


class Recordings:
    """A file for each stream and sample rate. None is held open, since there may be thousands."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: set[Path] = set()

    def add(self, stream_id: int, label: str, samples: Samples, rate: int, time: float) -> None:
        name = re.sub(r"[^\w.]+", "-", label, flags=re.ASCII).strip("-")[-_MAX_NAME_CHARACTERS:]
        path = self._folder / f"{stream_id:04}-{name}-{rate}Hz.wav"
        try:
            with self._open(path, rate) as file:
                file.seek(0, soundfile.SEEK_END)
                file.write(np.clip(samples, -1, 32767 / 32768))
        except (OSError, soundfile.LibsndfileError) as error:
            raise InputError(f"cannot write {path}: {error}") from None

    def _open(self, path: Path, rate: int) -> soundfile.SoundFile:
        if path in self.files:
            return soundfile.SoundFile(path, "r+")
        self.files.add(path)
        os.close(private(path, os.O_CREAT))
        return soundfile.SoundFile(path, "w", rate, channels=1, subtype="PCM_16")
