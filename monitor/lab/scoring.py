"""Score audio files with a chosen model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from monitor.api import parse_scale
from monitor.api.recordings import RecordingScore, Shortcut, choose_channels, score_recordings
from monitor.audio.recording import Recording
from monitor.errors import InputError
from monitor.lab.manifest import Row
from monitor.lab.sections import score_in_sections
from monitor.quality.frames import RATES, band_count
from monitor.quality.model import Model, load_model
from monitor.quality.scorer import OnWindow
from monitor.quality.visqol import measure
from monitor.quality.visqol.mappings import Mapping, load_mapping
from monitor.quality.visqol.signal import spooled
from monitor.quality.visqol.spectrogram import AUDIO, SPEECH
from monitor.results import Scale, Window


class Files(NamedTuple):
    reference: Path | None
    degraded: Path
    unprocessed: Path | None = None

    @classmethod
    def of(cls, row: Row) -> "Files":
        if not (degraded := row.path("degraded")):
            raise InputError("it names no degraded file")
        return cls(row.path("reference"), degraded, row.path("unprocessed"))


@dataclass(frozen=True)
class Judge(ABC):
    """A model with its options. It holds only names, so that it is cheap to send to another process."""

    model: str
    scale: Scale | None
    channel: int | None = field(default=None, kw_only=True)
    """Of the degraded file, counted from 1."""

    @abstractmethod
    def load(self) -> object:
        """Read the model's file, once in a process."""

    @abstractmethod
    def score(self, files: Files) -> RecordingScore: ...

    def score_row(self, row: Row) -> RecordingScore:
        return self.score(Files.of(row))


@dataclass(frozen=True)
class Streaming(Judge):
    """The live scorer, with the shipped model or a fitted one, run over the files block by block."""

    scale_by_rate: bool = False
    """Whether a file alone is rated on its sample rate's scale, as in a listening test, whatever it holds."""

    @cache  # noqa: B019 (a process has only a few judges)
    def load(self) -> Model:
        return load_model(None if self.model == "default" else Path(self.model))

    def score(self, files: Files) -> RecordingScore:
        return self.run(files, shortcut=score_in_sections)[0]

    def run(
        self, files: Files, on_window: OnWindow | None = None, shortcut: Shortcut | None = None
    ) -> tuple[RecordingScore, list[Window]]:
        reference = Recording.of_file(files.reference) if files.reference else None
        degraded = Recording.of_file(files.degraded).pick(self.channel)
        noisy = Recording.of_file(files.unprocessed) if files.unprocessed else None
        scale = self.scale or (_filled_scale(degraded.rate) if self.scale_by_rate and not reference else None)
        return score_recordings(
            reference, degraded, scale, self.load(), unprocessed=noisy, on_window=on_window, shortcut=shortcut
        )


def _filled_scale(rate: int) -> Scale:
    """The widest scale whose bands this rate fills. At 24 kHz that is wideband."""
    return next(scale for scale in reversed(RATES) if band_count(RATES[scale]) <= band_count(rate))


@dataclass(frozen=True)
class Visqol(Judge):
    mapping: str | None
    audio: bool

    @cache  # noqa: B019 (a process has only a few judges)
    def load(self) -> Mapping:
        return load_mapping(self.mapping, AUDIO if self.audio else SPEECH)

    def score(self, files: Files) -> RecordingScore:
        if not files.reference:
            raise InputError("ViSQOL needs a reference")
        if files.unprocessed:
            raise InputError("ViSQOL takes no unprocessed file")
        reference = Recording.of_file(files.reference)
        degraded = Recording.of_file(files.degraded).pick(self.channel)
        if not self.audio:
            reference, degraded = choose_channels(reference, degraded)
        elif reference.channels == degraded.channels:  # Music is mixed to mono, as ViSQOL does.
            reference = reference.pick(self.channel)
        rate = measure.working_rate(self.load().mode, reference.rate, degraded.rate, self.scale)
        with spooled(reference.blocks(rate)) as sent, spooled(degraded.blocks(rate)) as heard:
            score = measure.score(sent, heard, rate, self.load())
        return RecordingScore.of(score, channel=degraded.channel, reference_channel=reference.channel)


def choose_judges(
    models: Sequence[str],
    scale: str | None,
    mapping: str | None,
    audio: bool,
    *,
    channel: int | None = None,
    scale_by_rate: bool = False,
) -> list[Judge]:
    """What the options ask for, loaded, so that a bad model is refused before any audio is read."""
    band = parse_scale(scale)
    judges: list[Judge] = [
        Visqol(name, band, mapping, audio, channel=channel)
        if name == "visqol"
        else Streaming(name, band, scale_by_rate, channel=channel)
        for name in models
    ]
    if (mapping or audio) and not any(isinstance(judge, Visqol) for judge in judges):
        raise InputError("--mapping and --audio belong to --model visqol")
    for judge in judges:
        judge.load()
    return judges
