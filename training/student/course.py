"""Everything that the student learns from, made once and kept in a cache."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from monitor.quality.cognition import Weights, rate
from monitor.quality.frames import NARROW_BANDS
from monitor.quality.model import load_model
from monitor.quality.no_reference.network import Network
from training import corpus
from training.fitting import fit_ratings
from training.student import rated, teacher
from training.student.cache import Cache
from training.student.examples import Example, example_of
from training.student.labels import anchored, extended, label_of
from training.student.learning import Batch, Lessons, calibrate
from training.student.network import Student

# For each kind of call: how many shards are made, and how many of those the teacher hears itself.
SHARDS = {
    "damaged": (131, 17),
    "retimed": (12, 0),
    "recorded": (50, 0),
    "healthy": (110, 1),
    "speechless": (150, 0),
    "neural": (2, 2),
    "outage": (12, 0),
}
_MUSIC_SHARDS = 8


class Made(NamedTuple):
    kind: str
    example: Example
    applied: dict[str, float]
    pair: teacher.Compared | None

    @property
    def is_healthy(self) -> bool:
        return self.kind == "healthy" or (self.kind == "recorded" and not self.applied)


class Course:
    """Where a method takes `left_out`, that rated set plays no part in any fit behind its labels."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @cached_property
    def rated_sets(self) -> dict[str, rated.RatedSet]:
        sets = {}
        for name in corpus.SETS:
            files = rated.rated_files(name)
            pairs = self._cache.kept(f"heard/{name}", partial(rated.compared, files))
            windows = self._cache.kept(f"examples/{name}", partial(rated.windows_of, files))
            healthy = self._cache.kept(f"examples/{name}-healthy", partial(rated.healthy_windows, files))
            sets[name] = rated.RatedSet(
                name, np.array([file.ratings for file in files]), pairs, windows, healthy
            )
        return sets

    @cached_property
    def made(self) -> list[Made]:
        return [
            each
            for kind, (count, heard) in SHARDS.items()
            for shard in range(count)
            for each in self._shard(kind, shard, is_heard=shard < heard)
        ]

    def weights(self, left_out: str = "") -> Weights:
        """Of the measures' own model."""
        shipped = load_model().weights
        return (
            self._cache.kept("folds", _folds)[left_out]._replace(causes=shipped.causes)
            if left_out
            else shipped
        )

    def teacher(self, left_out: str = "") -> teacher.Teacher:
        sets, weights = self._others(left_out), self.weights(left_out)
        return teacher.Teacher(
            [pair for each in sets for pair in each.pairs],
            np.concatenate([each.measured(weights) for each in sets]),
            np.concatenate([each.ratings[:, 0] for each in sets]),
        )

    def made_lessons(self, left_out: str = "") -> Lessons:
        weights, taught = self.weights(left_out), self.taught(left_out)
        return Lessons(
            (
                each.example,
                label_of(each.example, each.applied, quality, weights, is_healthy=each.is_healthy),
            )
            for each, quality in zip(self.made, taught, strict=True)
        )

    def rated_lessons(self, left_out: str = "") -> Lessons:
        weights, judge = self.weights(left_out), self.teacher(left_out)
        labelled: list[Batch] = [
            pair for each in self._others(left_out) for pair in each.labelled(judge, weights)
        ]
        return Lessons(labelled)

    def healthy_lessons(self, left_out: str = "") -> Lessons:
        """Clean calls and music, by voices and instruments that the long training has hardly heard."""
        weights, lessons = self.weights(left_out), []
        for example, applied in chain(
            rated.prompt_windows(), *(each.healthy for each in self._others(left_out))
        ):
            measured = teacher.quality(rate(example.measures, weights)[0][0])
            label = label_of(example, applied, measured, weights, is_healthy=True)
            lessons.append((example, label._replace(compared_weight=np.float32(0))))
        music = (
            each for shard in range(_MUSIC_SHARDS) for each in self._shard("music", shard, is_heard=False)
        )
        return Lessons(
            lessons + [(each.example, label_of(each.example, {}, np.nan, weights)) for each in music]
        )

    def calibrated(self, student: Student, left_out: str = "") -> Network:
        lessons = (make(left_out) for make in (self.made_lessons, self.rated_lessons, self.healthy_lessons))
        return calibrate(student, *lessons).network()

    def taught(self, left_out: str = "") -> np.ndarray:
        """The quality of each made call, or NaN."""
        weights, qualities = self.weights(left_out), np.full(len(self.made), np.nan)
        is_rated = np.array([np.isfinite(each.example.measures[0]) for each in self.made])
        _, examples, applied, pairs = zip(*compress(self.made, is_rated), strict=True)
        measured = teacher.measured_qualities(np.array([each.measures for each in examples]), weights)
        judge, heard = self.teacher(left_out), np.full(len(pairs), np.nan)
        for is_narrow in False, True:
            chosen = [
                pair is not None and (example.bands == NARROW_BANDS) == is_narrow
                for example, pair in zip(examples, pairs, strict=True)
            ]
            heard[chosen] = judge.qualities(list(compress(pairs, chosen)), measured[chosen])
        qualities[is_rated] = anchored(
            extended(heard, measured, examples, applied), measured[:, 0], examples, applied
        )
        return qualities

    def _others(self, left_out: str) -> list[rated.RatedSet]:
        return [each for name, each in self.rated_sets.items() if name != left_out]

    def _shard(self, kind: str, shard: int, *, is_heard: bool) -> Iterator[Made]:
        def read() -> list[tuple[Example | None, dict]]:
            random = np.random.default_rng([shard, *kind.encode()])
            return [(example_of(call, random), call.applied or {}) for call in self._cache.calls(kind, shard)]

        examples = self._cache.kept(f"examples/{kind}-{shard}", read)
        pairs = [None] * len(examples)
        if is_heard:
            pairs = self._cache.kept(
                f"heard/{kind}-{shard}", lambda: teacher.compared(self._cache.calls(kind, shard))
            )
        for (example, applied), pair in zip(examples, pairs, strict=True):
            if example:
                yield Made(kind, example, applied, pair)


def _folds() -> dict[str, Weights]:
    clips = corpus.load(None)
    return {name: fit_ratings([clip for clip in clips if clip.source != name]) for name in corpus.SETS}
