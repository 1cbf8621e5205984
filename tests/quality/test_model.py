"""Model files that `fit` would never write."""

import json
from pathlib import Path

import numpy as np
import pytest

import monitor
from monitor.audio.prompt import builtin_prompt
from monitor.errors import InputError
from monitor.quality.cognition import INPUTS, RATINGS
from monitor.quality.model import SHIPPED, load_model
from monitor.quality.svr import parse_libsvm
from monitor.synth.damage import add_noise

pytestmark = pytest.mark.filterwarnings("error")

SVR = {"form": "svr", "vectors": [[0] * len(INPUTS)], "coefficients": [1], "gamma": 1, "bias": 3}


def changed(folder, **changes):
    """The shipped model, in which a number stands for a whole array of that number."""
    data = json.loads(SHIPPED.read_text())
    for name, value in changes.items():
        data[name] = np.full(np.shape(data.get(name)), value, object).tolist()
    (folder / "model.json").write_text(json.dumps(data))
    return folder / "model.json"


def test_a_file_without_end_is_refused():
    with pytest.raises(InputError, match="over the limit of 20 MB"):
        load_model(Path("/dev/zero"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shares": 10**400}, "shares must hold numbers"),
        ({"sig": 1e300}, "sig must hold numbers"),
        ({"causes": -3e38}, "causes must hold numbers"),
        ({"bak": float("nan")}, "bak must hold numbers"),
        ({"scales": 1e-44}, "scales must be"),
        ({"masking": 1e5}, "masking must be"),
        ({"mapping": SVR | {"bias": 10**400}}, "bias must hold numbers"),
        ({"mapping": SVR | {"gamma": -1e9}}, "gamma must not be negative"),
        ({"mapping": SVR | {"vectors": [[[0] * len(INPUTS)]]}}, "do not fit together"),
        ({"mapping": {"form": "cubic", "coefficients": [1e308] * 4, "nsim_range": [0, 1]}}, "coefficients"),
    ],
)
def test_extreme_numbers_are_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_model(changed(tmp_path, **changes))


def test_the_most_extreme_model_that_loads_gives_ratings_in_range(tmp_path):
    largest = dict.fromkeys(("dimensions", "shares", "cognitive", "bak", "sig", "ovrl", "causes"), 1e6)
    model = changed(tmp_path, **largest, scales=1e-6, masking=10, name="half a pair: \ud800")
    speech = builtin_prompt().samples[:64000]
    result = monitor.score(speech, add_noise(speech, 16000, 0), 16000, model=model)
    assert all(1 <= getattr(result, name) <= 5 for name in RATINGS)
    assert result.model == "half a pair: ?"


@pytest.mark.parametrize(
    ("gamma", "rows", "message"),
    [
        ("-1e9", ["1 1:0"], "in range"),
        ("1", ["1e308 1:1e200"], "in range"),
        ("1", ["1"] * 50_001, "more than"),
    ],
)
def test_an_extreme_libsvm_model_is_refused(gamma, rows, message):
    header = f"svm_type nu_svr\nkernel_type rbf\ngamma {gamma}\nrho 0\ntotal_sv {len(rows)}\nSV\n"
    with pytest.raises(ValueError, match=message):
        parse_libsvm(header + "\n".join(rows))
