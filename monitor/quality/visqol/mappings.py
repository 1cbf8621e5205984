"""From ViSQOL's features to MOS: the built-in exponential, a LIBSVM model, or Google's lattice."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.errors import InputError
from monitor.quality.svr import parse_libsvm
from monitor.quality.visqol.patches import Features
from monitor.quality.visqol.spectrogram import AUDIO, SPEECH, Mode

_MAX_FILE_BYTES = 20_000_000


class Mapping(NamedTuple):
    name: str
    mode: Mode
    predict: Callable[[Features], float]


def _unscaled(features: Features) -> float:
    return -262.847869 + math.exp(0.0154302525 * (features.vnsim + 361.063949))


EXPONENTIAL = Mapping("exponential", SPEECH, lambda features: 1.245063 * _unscaled(features))
UNSCALED = Mapping("unscaled", SPEECH, _unscaled)


def load_mapping(source: str | None, mode: Mode) -> Mapping:
    """The mapping that `--mapping` names: `exponential` (the default), `unscaled`, or a file."""
    if source is None and mode == AUDIO:
        raise InputError(
            "audio mode has no built-in mapping: add --mapping with a LIBSVM model, "
            "such as model/libsvm_nu_svr_model.txt of github.com/google/visqol"
        )
    source = source or EXPONENTIAL.name
    builtin = {mapping.name: mapping for mapping in (EXPONENTIAL, UNSCALED)}
    mapping = builtin.get(source.lower()) or _read_mapping(Path(source))
    if mapping.mode != mode:
        advice = "add --audio" if mapping.mode == AUDIO else "leave out --audio"
        raise InputError(f"{source} is a mapping for {mapping.mode.name} mode: {advice}")
    return mapping


def _read_mapping(path: Path) -> Mapping:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        if len(content) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES // 10**6} MB")
        return _lattice(content) if content[4:8] == b"TFL3" else _svr(content.decode("utf-8-sig"))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not a LIBSVM model or ViSQOL's lattice: {error}") from None


def _svr(text: str) -> Mapping:
    model = parse_libsvm(text)
    for mode in (SPEECH, AUDIO):
        if model.vectors.shape[1] == mode.bands:
            return Mapping("svr", mode, lambda features: model.predict(features.fvnsim))
    raise ValueError(f"it has {model.vectors.shape[1]} features, not {SPEECH.bands} or {AUDIO.bands}")


def _lattice(content: bytes) -> Mapping:
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ImportError:
        raise InputError("a lattice mapping needs LiteRT: pip install ai-edge-litert") from None
    # The default delegate gains nothing on so small a model, and prints a banner.
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    run = Interpreter(model_content=content, experimental_op_resolver_type=plain).get_signature_runner(
        "predict"
    )
    prefixes = ("fvnsim", "fvnsim10_", "fstdnsim", "fvdegenergy")
    names = [f"{prefix}{band}" for prefix in prefixes for band in range(SPEECH.bands)]
    if set(run.get_input_details()) != {*names, "tau"}:
        raise ValueError("its inputs are not ViSQOL's features")

    def predict(features: Features) -> float:
        values = np.concatenate(features, dtype=np.float32)[:, np.newaxis]
        median = np.full(1, 0.5, np.float32)  # The quantile of estimate to predict.
        return float(run(tau=median, **dict(zip(names, values, strict=True)))["predictions"].item())

    return Mapping("lattice", SPEECH, predict)
