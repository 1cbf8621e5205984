"""Short-time spectra that add up to the samples again."""

import numpy as np
from scipy import fft, signal


def spectra(samples: np.ndarray, rate: int) -> np.ndarray:
    """One every 16 ms, of 32 ms each."""
    hop = rate * 16 // 1000
    blocks = np.pad(samples, (hop, hop + -len(samples) % hop)).reshape(-1, hop)
    return fft.rfft(np.hstack((blocks[:-1], blocks[1:])) * _window(2 * hop))


def samples(spectra: np.ndarray) -> np.ndarray:
    frames = fft.irfft(spectra)
    early, late = np.hsplit(frames * _window(frames.shape[1]), 2)
    return (late[:-1] + early[1:]).ravel()


def _window(size: int) -> np.ndarray:
    return signal.windows.cosine(size).astype(np.float32)
