"""The open models that the teacher is made of, and what they hear in a pair of recordings.

They run on a clip's own length and in bfloat16, which makes them about three times as fast.
"""

import sys
from functools import cache
from typing import NamedTuple
from unittest import mock

import numba
import numpy as np
import onnxruntime
import torch
from speechmos.plcmos import PLCMOS
from torch import Tensor
from torch.nn import functional
from transformers import WhisperModel
from transformers.audio_utils import mel_filter_bank

from monitor.audio.files import Audio, resample
from monitor.synth import damage
from training.material import NOMINAL_DBOV, at_level

with mock.patch.dict(sys.modules, torchaudio=mock.Mock()):  # Only its command line reads files with that.
    from distillmos import sqa

RATE = 16000
_PIECE, _FRAME = 4 * RATE, RATE // 50
_STEP_COST = 0.15
_MELS = torch.tensor(mel_filter_bank(201, 80, 0, 8000, RATE, norm="slaney", mel_scale="slaney").T).float()


class Heard(NamedTuple):
    distillmos: float
    plcmos: float
    distillmos_statistics: np.ndarray
    whisper_statistics: np.ndarray
    """The mean and the deviation over time, of Distill-MOS's last layer and of each of Whisper's."""


class Compared(NamedTuple):
    reference: Heard
    degraded: Heard
    distances: np.ndarray
    """For each of Whisper's layers: the mean and the 95th percentile in speech, and the mean in pauses."""


class Recording(NamedTuple):
    heard: Heard
    layers: Tensor
    """Whisper's layers x frames x channels, each frame of unit length."""
    is_speech: np.ndarray


@torch.no_grad()
def listen(audio: Audio, *, narrowband: bool = False) -> Recording:
    """On the narrowband scale the telephone band is perfect, so the models hear no more than that."""
    samples = resample(*audio, RATE)
    samples = at_level(
        damage.limit_band(samples, RATE, 250, 3500) if narrowband else samples, RATE, NOMINAL_DBOV
    )
    count = max(round(len(samples) / _PIECE), 1)
    length = len(samples) // count // (10 * _FRAME) * 10 * _FRAME
    pieces = [samples[start:][:length] for start in np.linspace(0, len(samples) - length, count, dtype=int)]
    scores, last = zip(*map(_distillmos, pieces), strict=True)
    layers = torch.cat([_whisper(piece) for piece in pieces], 1)
    plcmos = np.mean([_plcmos(piece) for piece in pieces])
    heard = Heard(np.mean(scores), plcmos, _statistics(torch.cat(last, 1)), _statistics(layers))
    powers = np.square(pieces).reshape(-1, _FRAME).mean(axis=1)
    unit = functional.normalize(layers - layers.mean(1, keepdim=True), dim=2)
    return Recording(heard, unit, powers > 10 ** ((NOMINAL_DBOV - 20) / 10))


def compare(reference: Recording, degraded: Recording) -> Compared:
    middle, is_speech = len(reference.layers) // 2, reference.is_speech
    path = _warped((1 - reference.layers[middle] @ degraded.layers[middle].T).numpy())
    distances = (1 - (reference.layers * degraded.layers[:, path]).sum(2)).numpy()
    spoken, pauses = distances[:, is_speech], distances[:, ~is_speech | is_speech.all()]
    summary = np.concatenate((spoken.mean(axis=1), np.quantile(spoken, 0.95, axis=1), pauses.mean(axis=1)))
    return Compared(reference.heard, degraded.heard, summary)


def _statistics(layers: Tensor) -> np.ndarray:
    return torch.stack(torch.std_mean(layers, 1)).flatten().numpy()


@numba.njit
def _warped(costs: np.ndarray) -> np.ndarray:
    """Dynamic time warping: for each row its column, which moves on by 0 to 3."""
    totals, steps = costs.copy(), np.zeros(costs.shape, np.int8)
    for row in range(1, len(costs)):
        for column in range(costs.shape[1]):
            best = np.float32(np.inf)
            for step in range(min(column, 3) + 1):
                total = totals[row - 1, column - step] + np.float32(0 if step == 1 else _STEP_COST)
                if total < best:
                    best = total
                    steps[row, column] = step
            totals[row, column] += best
    path = np.full(len(costs), totals[-1].argmin(), np.int64)
    for row in range(len(costs) - 1, 0, -1):
        path[row - 1] = path[row] - steps[row, path[row]]
    return path


def _distillmos(samples: np.ndarray) -> tuple[float, Tensor]:
    model, wave = _models()[0], torch.from_numpy(samples / (np.abs(samples).max() + 1e-8))[None]
    spectra = sqa._complex_compressed(wave, model.cnn.hop_length, model.cnn.win_length).permute(0, 3, 1, 2)
    values = (
        model.cnn.cnn(spectra.to(torch.bfloat16, memory_format=torch.channels_last)).flatten(1, 2).float()
    )
    head, transformer = model.transformer_pool_attn, model.transformer_pool_attn.transformer
    values = transformer.linear_proj(transformer.norm(head.norm_input(values)).mT)
    values = values + transformer.position_encoding.pe[:, : values.shape[1]]
    values = head.norm_trans(transformer.transformer_encoder(values.bfloat16()).float().mT).mT
    return float(1 + 4 * head.pool(values).sigmoid()), values


def _whisper(samples: np.ndarray) -> Tensor:
    spectra = torch.stft(
        torch.from_numpy(samples), 400, 160, window=torch.hann_window(400), return_complex=True
    )
    encoder, mels = _models()[1], (_MELS @ spectra[:, :-1].abs() ** 2).clamp(1e-10).log10()
    mels = ((mels.clamp(mels.max() - 8) + 4) / 4)[None].bfloat16()
    layers = [functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(mels)))).mT]
    values = layers[0] + encoder.embed_positions.weight[: layers[0].shape[1]]
    for layer in encoder.layers:
        layers.append(values := layer(values, None))
    return torch.cat(layers).float()


def _plcmos(samples: np.ndarray) -> float:
    """As its average rater would."""
    model, session = _models()[2:]
    spectra = np.float32(model.stft_transform(samples))[None, None]
    return session.run(None, {"degraded_audio": spectra, "rater_embed": np.zeros((1, 64), np.float32)})[
        0
    ].item()


@cache
def _models() -> tuple:
    distillmos, plcmos, options = sqa.ConvTransformerSQAModel().eval(), PLCMOS(), onnxruntime.SessionOptions()
    distillmos.cnn.to(torch.bfloat16, memory_format=torch.channels_last)
    distillmos.transformer_pool_attn.transformer.transformer_encoder.bfloat16()
    options.intra_op_num_threads = 1
    whisper = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.bfloat16().eval()
    return distillmos, whisper, plcmos, onnxruntime.InferenceSession(plcmos.model_path, options)
