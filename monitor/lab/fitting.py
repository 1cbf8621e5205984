"""Fit a model to listening tests, and cross-validate it by condition."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.lab import default_form
from monitor.lab.laboratories import by_anchors, by_offset_and_slope
from monitor.lab.listening import Comparison, ListeningTest
from monitor.lab.manifest import Row
from monitor.lab.parallel import on_all_cores
from monitor.lab.scoring import Files, Streaming
from monitor.lab.statistics import Values, rising_cubic
from monitor.quality.forms import FORMS, Cubic, Network, Regression, inputs_of
from monitor.quality.model import SHIPPED, Model, load_model
from monitor.quality.svr import SupportVectors
from monitor.quality.window_score import Evidence, judge

MIN_FILES, MIN_CONDITIONS = 10, 3
_NU, _COST = 0.6, 2.0
_HIDDEN_UNITS, _WEIGHT_DECAY = 16, 1.0


class Example(NamedTuple):
    """One rated file."""

    windows: Sequence[Evidence]
    rating: float
    condition: str
    test: int
    line: int


@dataclass(frozen=True)
class Recipe:
    name: str
    form: str
    """`default`, or one of `FORMS`."""
    offset_and_slope: bool
    """Whether each test has its own."""
    from_nothing: bool = False
    """Whether the default form owes nothing to the shipped MOS."""

    def fit(self, examples: Sequence[Example]) -> Model:
        base = load_model(SHIPPED)
        if self.form == "default":
            return self._fit_default(examples, base)
        ratings = np.array([example.rating for example in examples])
        if self.offset_and_slope:
            # A flexible form would learn to tell the tests apart, so the default form is the yardstick.
            scores = predict(self._fit_default(examples, base), examples)
            ratings = by_offset_and_slope(ratings, scores, np.array([example.test for example in examples]))
        read = partial(inputs_of, FORMS[self.form], scales=base.weights.scales)
        inputs = np.array([_pooled(example, lambda window: read(window.measures)) for example in examples])
        if np.ptp(inputs, axis=0).max() < 1e-6:
            raise InputError("the files all measure the same, so there is nothing to fit")
        return replace(base, name=self.name, mapping=_FITTERS[self.form](inputs, ratings))

    def _fit_default(self, examples: Sequence[Example], base: Model) -> Model:
        files = [
            default_form.Rated(
                measures=np.array([window.measures for window in example.windows]),
                window_weights=np.array([window.speech_ratio for window in example.windows]),
                lowest=example.rating,
                highest=example.rating,
                test=f"test {example.test}" if self.offset_and_slope else "",
            )
            for example in examples
        ]
        return default_form.fit(files, base, self.name, self.from_nothing)


def measure_row(scorer: Streaming, row: Row) -> list[Evidence]:
    """The measures of each scored window of a row's files."""
    if not 1 <= (row.number("mos") or 0) <= 5:
        raise InputError(f"mos is {row.text('mos')!r}, but must be a number from 1 to 5")
    windows: list[Evidence] = []
    scorer.run(
        Files.of(row), lambda _, evidence: windows.append(evidence._replace(pairs=evidence.pairs[:0].copy()))
    )
    if not windows:
        raise InputError("its audio has no speech to score")
    return windows


def examples_of(
    tests: Sequence[ListeningTest],
    measure: Callable[[Sequence[Row]], Iterable[list[Evidence] | InputError]],
    anchored: bool,
) -> list[Example]:
    """The rows that could be measured. An anchor counts as one condition, whatever each test calls it."""
    ratings = by_anchors(tests) if anchored else [test.numbers["mos"] for test in tests]
    return [
        Example(windows, float(rating), row.text("anchor").casefold() or condition, number, row.line)
        for number, test in enumerate(tests)
        for row, condition, rating, windows in zip(
            test.rows, test.conditions, ratings[number], measure(test.rows), strict=True
        )
        if not isinstance(windows, InputError)
    ]


def predict(model: Model, examples: Sequence[Example]) -> Values:
    """What `score` would give each file."""
    return np.array([_pooled(example, lambda window: judge(window, model)["mos"]) for example in examples])


def cross_validate(recipe: Recipe, examples: Sequence[Example], folds: int) -> Values:
    """Each file's score from a model that was fitted without its condition."""
    recipe = replace(recipe, from_nothing=True)  # The shipped model may have been fitted to these very files.
    names, condition, sizes = np.unique(
        [e.condition for e in examples], return_inverse=True, return_counts=True
    )
    if len(examples) < MIN_FILES or len(names) < MIN_CONDITIONS:
        raise InputError(
            f"fitting needs {MIN_FILES} files in {MIN_CONDITIONS} conditions, "
            f"and there are {len(examples)} in {len(names)}"
        )
    # Conditions are dealt out in order of their rating, so that each fold spans the scale.
    means = np.bincount(condition, [example.rating for example in examples]) / sizes
    fold = means.argsort().argsort()[condition] % folds
    left_out = [fold == number for number in np.unique(fold)]
    scores = np.empty(len(examples))
    with on_all_cores(partial(_predict_left_out, recipe, examples), left_out) as results:
        for mask, result in zip(left_out, results, strict=True):
            if isinstance(result, InputError):
                raise result
            scores[mask] = result
    return scores


def compare_examples(
    tests: Sequence[ListeningTest], examples: Sequence[Example], scores: Values, model: str
) -> list[Comparison]:
    """The examples' scores beside each test's own ratings."""
    by_row = {(example.test, example.line): score for example, score in zip(examples, scores, strict=True)}
    comparisons = []
    for number, test in enumerate(tests):
        own = np.array([by_row.get((number, row.line)) for row in test.rows], float)
        comparisons += test.compare("mos", model, own)
    return comparisons


def _predict_left_out(recipe: Recipe, examples: Sequence[Example], mask: NDArray[np.bool_]) -> Values:
    return predict(recipe.fit(list(compress(examples, ~mask))), list(compress(examples, mask)))


def _pooled(example: Example, value_of: Callable[[Evidence], float | Values]) -> Values:
    weights = [window.speech_ratio for window in example.windows]
    return np.asarray(np.average([value_of(window) for window in example.windows], axis=0, weights=weights))


def _fit_cubic(nsim: Values, ratings: Values) -> Cubic:
    cubic = rising_cubic(nsim[:, 0], ratings)
    return Cubic(cubic.coef.astype(np.float64), cubic.domain.astype(np.float64))


def _fit_svr(inputs: Values, ratings: Values) -> SupportVectors:
    from sklearn.svm import NuSVR

    gamma = float(0.25 / inputs.var(axis=0).sum())  # Two files at the usual distance have a kernel of 0.6.
    svr = NuSVR(nu=_NU, C=_COST, gamma=gamma).fit(inputs, ratings)
    if not len(svr.support_):  # All ratings are the same.
        return SupportVectors(inputs[:1], np.zeros(1), gamma, float(ratings.mean()))
    return SupportVectors(svr.support_vectors_, svr.dual_coef_[0], gamma, float(svr.intercept_[0]))


def _fit_network(inputs: Values, ratings: Values) -> Network:
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(
        hidden_layer_sizes=[_HIDDEN_UNITS],
        activation="tanh",
        solver="lbfgs",
        alpha=_WEIGHT_DECAY,
        max_iter=1000,
        random_state=0,
    )
    with warnings.catch_warnings(
        action="ignore"
    ):  # The last iterations gain nothing that listeners can tell.
        network.fit(inputs, ratings)
    (hidden, output), (hidden_biases, output_bias) = network.coefs_, network.intercepts_
    return Network(hidden, hidden_biases, output[:, 0], float(output_bias[0]))


_FITTERS: dict[str, Callable[[Values, Values], Regression]] = {
    "cubic": _fit_cubic,
    "svr": _fit_svr,
    "network": _fit_network,
}
