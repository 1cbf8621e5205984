"""The general-purpose mappings that `callscope fit` offers beside the default form. Each gives the MOS alone.

This is their prediction and their plain data. `monitor.lab.fitting` fits them.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.quality.cognition import COLUMNS, INPUTS
from monitor.quality.frames import Floats
from monitor.quality.svr import SupportVectors

Values = NDArray[np.float64]

_DISSIMILARITY = COLUMNS[INPUTS.index("dissimilarity")]
_LARGEST_PARAMETER = 1e20  # Far above any fit, and far from overflowing float64.


@dataclass(frozen=True)
class Cubic:
    """A polynomial of NSIM, which is held to the range that it was fitted on."""

    coefficients: Values
    """From the constant term up, for that range taken as -1..1."""
    nsim_range: Values

    def predict(self, nsim: Values) -> float:
        return float(np.polyval(self.coefficients[::-1], np.interp(nsim.item(), self.nsim_range, (-1, 1))))


@dataclass(frozen=True)
class Network:
    """One hidden layer of tanh units, and a linear output."""

    hidden_weights: Values
    """Inputs x units."""
    hidden_biases: Values
    output_weights: Values
    output_bias: float

    def predict(self, inputs: Values) -> float:
        hidden = np.tanh(inputs @ self.hidden_weights + self.hidden_biases)
        return float(hidden @ self.output_weights + self.output_bias)


Regression = Cubic | SupportVectors | Network
FORMS: dict[str, type[Regression]] = {"cubic": Cubic, "svr": SupportVectors, "network": Network}
# The shape of each array in a model file. "n" is the number of support vectors or of hidden units.
_SHAPES: dict[str, dict[str, tuple[int | str, ...]]] = {
    "cubic": {"coefficients": ("n",), "nsim_range": (2,)},
    "svr": {"coefficients": ("n",), "vectors": ("n", len(INPUTS)), "gamma": (), "bias": ()},
    "network": {
        "hidden_biases": ("n",),
        "hidden_weights": (len(INPUTS), "n"),
        "output_weights": ("n",),
        "output_bias": (),
    },
}


def inputs_of(form: type[Regression], measures: Floats, scales: Floats) -> Values:
    """What a form reads of a window: NSIM, or all inputs, each pressed into 0..1 so that none dominates."""
    if form is Cubic:
        return np.array([1 - float(measures[_DISSIMILARITY])])
    sizes: Values = np.maximum(measures[COLUMNS] / scales, 0, dtype=np.float64)
    return sizes / (1 + sizes)


def mos_of(regression: Regression, measures: Floats, scales: Floats) -> float:
    return min(max(regression.predict(inputs_of(type(regression), measures, scales)), 1.0), 5.0)


def to_data(regression: Regression) -> dict[str, Any]:
    (form,) = (name for name, kind in FORMS.items() if isinstance(regression, kind))
    return {"form": form, **{name: np.round(value, 7).tolist() for name, value in asdict(regression).items()}}


def from_data(data: Any) -> Regression:
    """Raises `KeyError`, `TypeError` or `ValueError` for data that `to_data` would not write."""
    if data["form"] not in FORMS:
        raise ValueError(f"its mapping's form is not one of {', '.join(FORMS)}")
    shapes = _SHAPES[data["form"]]
    if unknown := data.keys() - {"form", *shapes}:
        raise ValueError(f"its mapping has an unknown key {min(unknown)!r}")
    arrays: dict[str, Any] = {name: numbers_of(data, name, _LARGEST_PARAMETER) for name in shapes}
    count = next(iter(arrays.values())).size
    for name, shape in shapes.items():
        if not count or arrays[name].shape != tuple(count if size == "n" else size for size in shape):
            raise ValueError("its mapping's arrays do not fit together")
    if arrays.get("gamma", 0) < 0:
        raise ValueError("gamma must not be negative")
    return FORMS[data["form"]](**arrays)


def numbers_of(data: Any, name: str, largest: float) -> Values:
    """One array of a model file. Raises `ValueError` for NaN, or for a magnitude over `largest`."""
    with suppress(OverflowError):  # JSON's integers have no limit.
        array = np.array(data[name], np.float64)
        if (np.abs(array) <= largest).all():
            return array
    raise ValueError(f"{name} must hold numbers from {-largest:g} to {largest:g}")
