"""Support vector regression with a Gaussian kernel: prediction from plain arrays, and LIBSVM's model file."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MAX_FEATURES, _MAX_VECTORS = 100, 50_000  # ViSQOL's own models have at most 32, and a few hundred.
_LARGEST_NUMBER = 1e20


@dataclass(frozen=True)
class SupportVectors:
    vectors: NDArray[np.float64]
    """Vectors x features."""
    coefficients: NDArray[np.float64]
    gamma: float
    bias: float

    def predict(self, features: NDArray[np.float64]) -> float:
        distances = np.square(self.vectors - features).sum(axis=1)
        return float(self.coefficients @ np.exp(-self.gamma * distances) + self.bias)


def parse_libsvm(text: str) -> SupportVectors:
    """Read a regression model as LIBSVM saves it. Raises `ValueError`, saying what is wrong."""
    lines = [words for line in text.splitlines() if (words := line.split())]
    if ["SV"] not in lines:
        raise ValueError("it has no line SV")
    split = lines.index(["SV"])
    header, rows = {words[0]: words[-1] for words in lines[:split]}, lines[split + 1 :]
    if header.get("svm_type") not in ("nu_svr", "epsilon_svr") or header.get("kernel_type") != "rbf":
        raise ValueError("it is not a regression with an rbf kernel")
    if header.get("total_sv") != str(len(rows)):
        raise ValueError(f"it has {len(rows)} support vectors, but total_sv is {header.get('total_sv')}")
    if len(rows) > _MAX_VECTORS:
        raise ValueError(f"it has more than {_MAX_VECTORS} support vectors")
    cells = [[cell.partition(":") for cell in row[1:]] for row in rows]
    sparse = [{int(index): float(value) for index, _, value in row} for row in cells]
    width = max((index for row in sparse for index in row), default=0)
    if not 0 < width <= _MAX_FEATURES:
        raise ValueError(f"it has {width} features")
    model = SupportVectors(
        vectors=np.array([[row.get(index + 1, 0.0) for index in range(width)] for row in sparse]),
        coefficients=np.array([float(row[0]) for row in rows]),
        gamma=float(header.get("gamma", "nan")),
        bias=-float(header.get("rho", "nan")),
    )
    numbers = np.r_[model.vectors.ravel(), model.coefficients, model.gamma, model.bias]
    if not (np.abs(numbers) <= _LARGEST_NUMBER).all() or model.gamma < 0:
        raise ValueError("gamma, rho or a coefficient is missing or not a number in range")
    return model
