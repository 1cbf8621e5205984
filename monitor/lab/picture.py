"""Gathers what `score --plot` draws, while the files are scored."""

from pathlib import Path

import numpy as np

from monitor.api import RecordingScore
from monitor.errors import InputError
from monitor.export.plots import check_plot_path, save_score_plot
from monitor.lab.scoring import Files, Judge, Streaming
from monitor.quality.frames import CENTRES_HZ, FRAMES_PER_SECOND, Floats
from monitor.quality.matching.pairs import FACED
from monitor.quality.measures.comparison import compare
from monitor.quality.measures.distortion import similarity_map
from monitor.quality.window_score import Evidence
from monitor.results import Window

_MAX_COLUMNS = 4000  # More than the picture has pixels for.


def score_and_plot(judge: Judge, files: Files, path: Path) -> RecordingScore:
    if not isinstance(judge, Streaming):
        raise InputError("--plot draws scores over time, which ViSQOL does not give")
    check_plot_path(path)
    pieces: list[tuple[int, Floats]] = []

    def keep(window: Window, evidence: Evidence) -> None:
        first = round(window.start_seconds * FRAMES_PER_SECOND)
        seen = max(pieces[-1][0] + pieces[-1][1].shape[2] - first, 0) if pieces else 0
        pieces.append((first + seen, _maps_of(evidence)[:, :, seen:].copy()))

    score, windows = judge.run(files, keep)
    maps = _joined(pieces, round(windows[-1].end_seconds * FRAMES_PER_SECOND)) if pieces else None
    save_score_plot(path, files.degraded.name, score, windows, maps, CENTRES_HZ)
    return score


def _maps_of(evidence: Evidence) -> Floats:
    """(Reference, degraded, NSIM) x bands x frames, with NaN for a frame that faces no reference."""
    faced = np.array(similarity_map(compare(evidence.pairs, evidence.bands, evidence.level)))
    maps = np.full((*faced.shape[:2], len(evidence.pairs)), np.nan, np.float32)
    maps[:, :, evidence.pairs[:, FACED] > 0] = faced
    return maps


def _joined(pieces: list[tuple[int, Floats]], frames: int) -> Floats:
    """The pieces side by side, with NaN where nothing was scored. Of a long file, every so many frames."""
    step = -(-frames // _MAX_COLUMNS)
    maps = np.full((*pieces[0][1].shape[:2], frames // step + 1), np.nan, np.float32)
    for first, piece in pieces:
        maps[:, :, (first + np.arange(piece.shape[2])) // step] = piece
    return maps
