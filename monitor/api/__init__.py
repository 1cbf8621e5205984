"""Scoring from Python: whole files or arrays, or chunks as they come."""

from collections.abc import Iterable
from os import PathLike, fsdecode
from pathlib import Path

from numpy.typing import ArrayLike

from monitor.api.comparer import Comparer, library_of, parse_scale, reference_track
from monitor.api.recordings import RecordingScore, score_recordings
from monitor.audio.files import check_rate
from monitor.audio.recording import Recording
from monitor.errors import InputError
from monitor.quality.frames import Floats
from monitor.quality.model import Model, load_model
from monitor.quality.scorer import OnWindow, Scorer
from monitor.results import Scale, Score, Window

__all__ = ["RecordingScore", "StreamScorer", "parse_scale", "score", "score_blocks"]

Source = ArrayLike | str | PathLike[str]
"""Samples, or the path of an audio file."""
_REFERENCE = "the reference"


def score(
    reference: Source | None,
    degraded: Source,
    sample_rate: int | None = None,
    *,
    degraded_rate: int | None = None,
    scale: Scale | None = None,
    model: Model | Path | str | None = None,
    unprocessed: Source | None = None,
    channel: int | None = None,
) -> RecordingScore:
    """Score a recording against the audio that it should sound like, or by itself if `reference` is `None`.

    Each is a path, or an array at `sample_rate`: floats with a full scale of 1, or integers that fill their
    type, with any channels in the second dimension. `channel` picks one of `degraded`'s, counting from 1.
    `unprocessed` is the input of a noise suppressor whose output is `degraded`, and adds `snr_gain_db` to the
    measures. `model` is a file that `callscope fit` wrote.
    """
    sent = None if reference is None else _recording(reference, sample_rate, _REFERENCE)
    heard = _recording(
        degraded, sample_rate if degraded_rate is None else degraded_rate, "the degraded audio"
    )
    noisy = None if unprocessed is None else _recording(unprocessed, heard.rate, "the unprocessed audio")
    return score_recordings(sent, heard.pick(channel), parse_scale(scale), _model(model), unprocessed=noisy)[
        0
    ]


class StreamScorer:
    """Scores audio as it comes, in sliding windows: against the reference where that is found, or alone."""

    def __init__(
        self,
        reference: Source | None,
        sample_rate: int,
        *,
        reference_rate: int | None = None,
        window_seconds: float = 4.0,
        hop_seconds: float = 1.0,
        scale: Scale | None = None,
        model: Model | Path | str | None = None,
    ) -> None:
        check_rate(sample_rate, "the degraded audio")
        self._rate, track = sample_rate, None
        if reference is not None:
            known = _recording(
                reference, sample_rate if reference_rate is None else reference_rate, _REFERENCE
            )
            track = reference_track(known.blocks(), known.rate)
        self._scorer = Scorer(
            library_of(track),
            sample_rate,
            window_seconds=window_seconds,
            hop_seconds=hop_seconds,
            scale=parse_scale(scale),
            model=_model(model),
        )

    def push(self, samples: ArrayLike) -> list[Window]:
        """Take a chunk of any size, and return the windows that it completes."""
        blocks = Recording.of_array(samples, self._rate, "the chunk").blocks()
        return [window for block in blocks for window in self._scorer.push(block)]

    def finish(self) -> list[Window]:
        """Return the last windows. What is pushed after this starts afresh, as after a pause."""
        return self._scorer.skip(0.0)

    def summary(self) -> Score:
        """The windows so far, pooled."""
        return self._scorer.summary()


def score_blocks(
    reference: Iterable[Floats] | None,
    degraded: Iterable[Floats],
    sample_rate: int,
    *,
    degraded_rate: int | None = None,
    scale: Scale | None = None,
    model: Model | None = None,
    on_window: OnWindow | None = None,
) -> tuple[Score, list[Window]]:
    """`score` for blocks of checked mono samples. Also returns the windows."""
    track = None if reference is None else reference_track(reference, sample_rate)
    return Comparer(track, degraded_rate or sample_rate, scale, model).run(degraded, on_window=on_window)[:2]


def _recording(source: Source, rate: int | None, name: str) -> Recording:
    if isinstance(source, str | PathLike):
        return Recording.of_file(Path(fsdecode(source)))
    if rate is None:
        raise InputError(f"{name} is not a path, so it needs a sample_rate")
    return Recording.of_array(source, rate, name)


def _model(model: Model | Path | str | None) -> Model:
    return model if isinstance(model, Model) else load_model(Path(model) if model else None)
