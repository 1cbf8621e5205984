"""A model's weights and name, and the file that holds them: versioned JSON, plain data only."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from monitor.errors import InputError
from monitor.quality.cognition import (
    CAUSES,
    CURVES,
    DIMENSIONS,
    INPUTS,
    OVRL_TERMS,
    RATINGS,
    SIG_TERMS,
    Weights,
)
from monitor.quality.forms import Regression, from_data, numbers_of, to_data
from monitor.readers import read_limited

FORMAT = 1
NAME = "callscope-2"
SHIPPED = Path(__file__).with_name("model.json")
"""The shipped model without its network, which is `callscope-1`."""
_MAX_MEGABYTES = 20
# Fitted weights are under 10. Within these limits, no product of a weight and a measure overflows float32.
_LARGEST_WEIGHT, _SMALLEST_SCALE, _LARGEST_EXPONENT = 1e6, 1e-6, 10
_CURVES = CURVES * len(INPUTS)
_SHAPES = {
    "scales": (len(INPUTS),),
    "tops": (len(RATINGS),),
    "dimensions": (len(DIMENSIONS), _CURVES),
    "shares": (len(DIMENSIONS),),
    "cognitive": (_CURVES,),
    "masking": (1,),
    "bak": (_CURVES,),
    "sig": (SIG_TERMS,),
    "ovrl": (OVRL_TERMS,),
    "causes": (len(CAUSES), _CURVES + 1),
}
_SIGNED = {"sig", "ovrl", "causes"}


@dataclass(frozen=True)
class Model:
    name: str
    weights: Weights
    mapping: Regression | None = None
    """If there is one, it gives the MOS, and the weights all the rest."""
    uses_network: bool = False
    """Only the shipped model does. A file holds no network, so its scores stay as they were fitted."""


def load_model(path: Path | None = None) -> Model:
    """A model that `callscope fit` wrote, or the shipped one."""
    return _read(Path(path)) if path else _shipped()


def save_model(model: Model, path: Path) -> None:
    weights = {
        name: np.round(array.astype(float), 5).tolist() for name, array in model.weights._asdict().items()
    }
    data = {"format": FORMAT, "name": model.name, "inputs": INPUTS, **weights}
    if model.mapping:
        data["mapping"] = to_data(model.mapping)
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in data.items())
    try:
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@cache
def _shipped() -> Model:
    return replace(_read(SHIPPED), name=NAME, uses_network=True)


def _read(path: Path) -> Model:
    try:
        content = read_limited(path, _MAX_MEGABYTES)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"the model {path} {error}") from None
    try:
        return _model(json.loads(content))
    except KeyError as error:
        raise InputError(f"{path} is not a callscope model: it has no {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a callscope model: {error}") from None


def _model(data: Any) -> Model:
    if data["format"] != FORMAT:
        raise ValueError(f"it has format {data['format']!r}, and this release reads format {FORMAT}")
    if tuple(data["inputs"]) != INPUTS:
        raise ValueError("its inputs are not those of its format")
    arrays = {name: numbers_of(data, name, _LARGEST_WEIGHT).astype(np.float32) for name in _SHAPES}
    for name, array in arrays.items():
        if array.shape != _SHAPES[name]:
            raise ValueError(f"{name} must be {' x '.join(map(str, _SHAPES[name]))} numbers")
        if name not in _SIGNED and (array < 0).any():
            raise ValueError(f"{name} must not be negative")
    weights = Weights(**arrays)
    if not 1 <= weights.tops.min() <= weights.tops.max() <= 5:
        raise ValueError("tops must be from 1 to 5")
    if not 1 <= weights.masking[0] <= _LARGEST_EXPONENT:
        raise ValueError(f"masking must be from 1 to {_LARGEST_EXPONENT}")
    if weights.scales.min() < _SMALLEST_SCALE:
        raise ValueError(f"scales must be {_SMALLEST_SCALE:g} or more")
    name = str(data["name"]).encode(errors="replace").decode()  # JSON allows half of a surrogate pair.
    return Model(name, weights, from_data(data["mapping"]) if "mapping" in data else None)
