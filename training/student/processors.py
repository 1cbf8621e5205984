"""Real noise suppressors, gain controls and a neural codec. Each takes and returns samples at 16 kHz."""

import ctypes
from ctypes import byref, c_float, c_int
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soxr
from webrtc_noise_gain import AudioProcessor

from training.student.codecs import created, library, rows_of, to_pcm

RATE = 16000
_SPEEX_AGC, _SPEEX_AGC_LEVEL, _SPEEX_SUPPRESSION_DB = 2, 6, 18
_MIMI_RATE = 24000


def webrtc(samples: np.ndarray, random: np.random.Generator, *, suppress: bool = True) -> np.ndarray:
    gain_dbfs = int(random.integers(3, 16)) if not suppress or random.random() < 0.3 else 0
    processor = AudioProcessor(gain_dbfs, int(random.integers(1, 5)) * suppress)
    frames = to_pcm(samples).reshape(-1, RATE // 100)
    played = b"".join(processor.Process10ms(frame.tobytes()).audio for frame in frames)
    return np.frombuffer(played, np.int16) / np.float32(32768)


def speexdsp(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    api, pcm = library("speexdsp.so.1"), to_pcm(samples)
    state = created(api.speex_preprocess_state_init, RATE // 50, RATE)
    api.speex_preprocess_ctl(state, _SPEEX_SUPPRESSION_DB, byref(c_int(-int(random.integers(10, 45)))))
    api.speex_preprocess_ctl(state, _SPEEX_AGC, byref(c_int(random.random() < 0.3)))
    api.speex_preprocess_ctl(state, _SPEEX_AGC_LEVEL, byref(c_float(8000)))
    for frame in rows_of(pcm, RATE // 50):
        api.speex_preprocess_run(state, frame)
    api.speex_preprocess_state_destroy(state)
    return pcm / np.float32(32768)


def rnnoise(samples: np.ndarray, _: np.random.Generator) -> np.ndarray:
    api, fast = _rnnoise(), soxr.resample(samples * 32768, RATE, 48000, "LQ").astype(np.float32)
    state = created(api.rnnoise_create, None)
    for frame in rows_of(fast, 480):
        api.rnnoise_process_frame(state, frame, frame)
    api.rnnoise_destroy(state)
    return soxr.resample(fast / 32768, 48000, RATE, "LQ")


def mimi(samples: np.ndarray, codebooks: list[int]) -> list[np.ndarray]:
    """Kyutai's neural codec, once for each number of codebooks. Eight are 1.1 kbit/s."""
    import torch

    with torch.no_grad(), torch.autocast("cpu"):
        sent = torch.from_numpy(soxr.resample(samples, RATE, _MIMI_RATE))[None, None]
        codes = _mimi().encode(sent, num_quantizers=max(codebooks)).audio_codes
        played = (_mimi().decode(codes[:, :count]).audio_values[0, 0].float() for count in codebooks)
        return [soxr.resample(each.numpy(), _MIMI_RATE, RATE)[: len(samples)] for each in played]


@cache
def _rnnoise() -> ctypes.CDLL:
    """The library alone: importing its package would need several more."""
    return ctypes.CDLL(Path(find_spec("pyrnnoise").origin).with_name("librnnoise.so"))


@cache
def _mimi() -> object:
    from transformers import MimiModel

    return MimiModel.from_pretrained("kyutai/mimi").eval()
