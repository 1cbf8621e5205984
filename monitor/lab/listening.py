"""A listening test: the rows of a manifest, with what listeners said of each."""

import logging
from collections import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.errors import InputError
from monitor.export.plots import Scatter
from monitor.lab.manifest import Row, read_manifest
from monitor.lab.statistics import (
    PARAMETERS,
    Agreement,
    Mapping,
    Sample,
    Values,
    agreement,
    by_condition,
    fit_mapping,
)
from monitor.results import Score

OnBadRow = Callable[[Row, InputError], None]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """One model's scores beside one test's ratings on one scale."""

    manifest: Path
    rating: str
    model: str
    per: str
    """`file` or `condition`."""
    sample: Sample

    def agreements(self) -> dict[Mapping, Agreement]:
        """Under each mapping that there are enough points to judge."""
        points = len(self.sample.scores)
        return {name: agreement(self.sample, name) for name, count in PARAMETERS.items() if points > count}

    def scatter(self) -> Scatter:
        scores = self.sample.scores
        grid = np.linspace(scores.min(), scores.max(), 50)
        raw = agreement(self.sample)
        figures = f"RMSE {raw.rmse:.2f}" + ("" if raw.pearson is None else f", r {raw.pearson:.3f}")
        return Scatter(
            title=f"{Path(*self.manifest.parts[-2:])}\nper {self.per}: {figures}",
            x_label=self.model,
            y_label=f"listeners' {self.rating}",
            points=(scores, self.sample.ratings),
            curve=(grid, fit_mapping(self.sample, "cubic")(grid)),
        )


@dataclass(frozen=True)
class ListeningTest:
    manifest: Path
    rows: Sequence[Row]
    conditions: Sequence[str]
    """Each row's condition. A row that names none is a condition of its own."""
    numbers: dict[str, Values]
    """Columns by name, with NaN where a cell or the whole column is absent."""

    def compare_all(
        self,
        ratings: Sequence[str],
        scores: abc.Mapping[str, Sequence[Score | InputError]],
        columns: Sequence[str],
    ) -> list[Comparison]:
        """On each scale: each model's `scores` of the rows, and each column that holds another model's."""
        comparisons = []
        for rating in ratings:
            ours = {
                model: np.array([getattr(score, rating, None) for score in found], float)
                for model, found in scores.items()
            }
            for model, values in (ours | {column: self.numbers[column] for column in columns}).items():
                comparisons += (found := self.compare(rating, model, values))
                if not found:
                    _log.warning(
                        "%s: no row has both a %s rating and a score from %s", self.manifest, rating, model
                    )
        return comparisons

    def compare(self, rating: str, model: str, scores: Values) -> list[Comparison]:
        """Per file, and per condition if any has several files, over the rows that have both numbers."""
        known = np.flatnonzero(np.isfinite(scores + self.numbers[rating]))
        columns = (scores, *(self.numbers[name] for name in (rating, _interval_column(rating), "votes")))
        samples = {"file": Sample(*(column[known] for column in columns))} if len(known) else {}
        conditions = [self.conditions[index] for index in known.tolist()]
        if len(set(conditions)) < len(conditions):
            samples["condition"] = by_condition(samples["file"], conditions)
        return [Comparison(self.manifest, rating, model, per, sample) for per, sample in samples.items()]


def read_test(
    manifest: Path, required: Sequence[str], numeric: Sequence[str], on_bad_row: OnBadRow
) -> ListeningTest:
    """Read the `numeric` columns, and the votes and confidence intervals behind them."""
    names = [*numeric, *map(_interval_column, numeric), "votes"]
    rows, values = [], []
    for row in read_manifest(manifest, required):
        try:
            values.append([row.number(name) for name in names])
            rows.append(row)
        except InputError as error:
            on_bad_row(row, error)
    table = np.array(values, np.float64).reshape(len(rows), len(names))
    conditions = [row.text("condition").casefold() or f"line {row.line}" for row in rows]
    return ListeningTest(manifest, rows, conditions, dict(zip(names, table.T, strict=True)))


def _interval_column(rating: str) -> str:
    return "ci95" if rating == "mos" else f"{rating}_ci95"
