"""Everything that the full-reference model is fitted to or checked on, measured window by window."""

import pickle
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from monitor.api import score_blocks
from monitor.audio.files import Audio, read_audio
from monitor.audio.prompt import builtin_prompt
from monitor.lab.manifest import read_manifest
from monitor.lab.parallel import on_all_cores
from monitor.quality.cognition import RATINGS
from training import anchors, ladders, remade
from training.material import DATA, measures_model, talkers

SETS = ("tcd_voip", "tu_berlin", "voicemos24", "genspeech")
# So many conditions of each set were not looked at while the measures were being chosen.
_UNTOUCHED = dict(zip(SETS, (10, 6, 1, 1), strict=True))
_TALKERS = {"en_librispeech": 24, "de_kerstin": 5, "nl_flemishguy": 5}
_ANCHOR_TALKERS = {"en_librispeech": 90, "de_kerstin": 15, "nl_flemishguy": 15}


@dataclass
class Clip:
    source: str
    """A rated set, `remade`, `anchor`, `ladder`, `mixture` or, for talkers that no fit hears, `check`."""
    condition: str
    measures: np.ndarray
    window_weights: np.ndarray
    ratings: dict[str, float] = field(default_factory=dict)
    limits: tuple[float, float] = (1, 5)
    cause: str = ""
    amount: float = 0
    talker: int = 0
    parts: list["Clip"] = field(default_factory=list)
    """The faults of a mixture, each alone."""


def load(cache: Path | None) -> list[Clip]:
    """The whole corpus. `cache` keeps it for the next run, and must be deleted when a measure changes."""
    if cache and cache.exists():
        return pickle.loads(cache.read_bytes())
    jobs = [
        *((_rated, name) for name in SETS),
        *((_remade, row, seed) for seed, row in enumerate(remade.conditions())),
        *((_anchors, clip, seed) for seed, clip in enumerate(_voices(_ANCHOR_TALKERS, checks=False))),
        *((_ladders, clip, seed, False) for seed, clip in enumerate(_voices(_TALKERS, checks=False))),
        *((_ladders, clip, seed, True) for seed, clip in enumerate(_voices(_TALKERS, checks=True))),
    ]
    with on_all_cores(_run, jobs) as results:
        clips = [clip for result in results for clip in result if len(clip.measures)]
    if cache:
        cache.write_bytes(pickle.dumps(clips))
    return clips


def untouched(clips: list[Clip]) -> set[str]:
    chosen = set()
    for name, count in _UNTOUCHED.items():
        conditions = {clip.condition for clip in clips if clip.source == name}
        chosen.update(sorted(conditions, key=lambda condition: zlib.crc32(condition.encode()))[:count])
    return chosen


def _voices(counts: dict[str, int], *, checks: bool) -> list[Audio]:
    voices = [clip for folder, count in counts.items() for clip in talkers(folder, checks=checks)[:count]]
    prompt, rate = builtin_prompt()
    return voices if checks else [*voices, *(Audio(part, rate) for part in np.array_split(prompt, 5))]


def _run(job: tuple) -> list[Clip]:
    return list(job[0](*job[1:]))


def _measured(reference: Audio, degraded: Audio) -> tuple[np.ndarray, np.ndarray]:
    found = []
    score_blocks(
        [reference.samples],
        [degraded.samples],
        reference.rate,
        degraded_rate=degraded.rate,
        model=measures_model(),
        on_window=lambda _, evidence: found.append(evidence),
    )
    return np.array([each.measures for each in found]), np.array([each.speech_ratio for each in found])


def _rated(name: str) -> Iterator[Clip]:
    for row in read_manifest(DATA / "rated" / name / "manifest.csv", ["mos"]):
        ratings = {rating: value for rating in RATINGS if (value := row.number(rating)) is not None}
        if "sig" in ratings:
            ratings["ovrl"] = ratings["mos"]
        measured = _measured(read_audio(row.path("reference")), read_audio(row.path("degraded")))
        yield Clip(name, row.text("condition"), *measured, ratings)


def _remade(row: dict[str, str], seed: int) -> Iterator[Clip]:
    measures, weights = _measured(*remade.remake(row, seed))
    yield Clip("remade", str(seed), measures[::2], weights[::2], remade.ratings(row))


def _anchors(clip: Audio, seed: int) -> Iterator[Clip]:
    for name, limits, cause, degraded in anchors.anchors(clip, seed):
        yield Clip("anchor", name, *_measured(clip, degraded), limits=limits, cause=cause, talker=seed)
    for mixture in ladders.mixtures(clip, seed):
        *parts, both = (
            Clip("mixture", "", *_measured(clip, rung.degraded), cause=rung.cause) for rung in mixture
        )
        yield replace(both, parts=parts)


def _ladders(clip: Audio, seed: int, checks: bool) -> Iterator[Clip]:
    for ladder, cause, amount, degraded in ladders.rungs(clip, seed, checks=checks):
        source = "check" if checks else "ladder"
        yield Clip(source, ladder, *_measured(clip, degraded), cause=cause, amount=amount, talker=seed)
