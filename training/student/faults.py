"""Random chains of faults, from a talker's room to the listener's loudspeaker."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage, signal

from monitor.audio.files import Audio, resample
from monitor.synth import damage
from monitor.synth.network import CLEAN, Impairments
from monitor.synth.offline import transmit
from training.material import NOMINAL_DBOV, at_level
from training.remade import modulated_noise
from training.student import codecs, processors, sounds, stft, voices

_CODECS = {
    "narrowband": {"PCMU": 0.39, "PCMA": 0.39, "": 0.14, "G726": 0.05, "G723": 0.01, "opus": 0.02},
    "wideband": {"": 0.72, "G722": 0.15, "opus": 0.06, "PCMA": 0.06, "G726": 0.01},
    "fullband": {"": 0.78, "G722": 0.09, "opus": 0.03, "PCMA": 0.1},
}
_NARROW_UPSTREAM = {
    "G.729": 30,
    "AMR": 22,
    "low-rate AMR": 10,
    "narrow Opus": 9,
    "GSM": 6,
    "spandsp": 10,
    "narrow Speex": 7,
    "Codec 2": 6,
}
_WIDE_UPSTREAM = {
    **{name: odds / 3 for name, odds in _NARROW_UPSTREAM.items()},
    "AMR-WB": 15,
    "low-rate AMR-WB": 6,
    "Opus": 18,
    "low-rate Opus": 20,
    "Speex": 14,
}


class Chain:
    """Each fault takes samples and returns them damaged by a random amount."""

    def __init__(self, random: np.random.Generator, rate: int, checks: bool) -> None:
        self.random, self.rate, self.checks = random, rate, checks
        self.applied: dict[str, float] = {}
        """What has been done, by name: 1, or the share of the speech that was lost or skipped."""

    def draw(self, odds: dict) -> object:
        shares = np.array(list(odds.values()))
        return list(odds)[self.random.choice(len(odds), p=shares / shares.sum())]

    def before_the_codec(self, samples: np.ndarray, count: int) -> np.ndarray:
        """So many different faults, in the order in which a call meets them."""
        odds: dict[Callable, float] = {
            self.reverberation: 0.7,
            self.second_talker: 0.8,
            self.noise: 3.6,
            self.suppressed_noise: 1.7,
            self.handset: 1.5,
            self.gain_control: 0.2,
            self.echo: 1.4,
            self.filter: 1.2,
            self.modulated_noise: 1.0,
            self.smearing: 0.3,
            self.coding_noise: 0.3,
            self.clipping: 1.0,
            self.chopping: 1.4,
            self.zeroed_frames: 1.4,
        }
        faults, shares = list(odds), np.array(list(odds.values()))
        for index in sorted(self.random.choice(len(faults), count, replace=False, p=shares / shares.sum())):
            self.applied[faults[index].__name__] = 1
            samples = faults[index](samples).astype(np.float32)
        return samples

    def retimed(self, samples: np.ndarray) -> np.ndarray:
        """With short pieces skipped or played twice, as by a jitter buffer. It may be a fifth shorter."""
        random, size = (
            self.random,
            round(self.rate * self.random.choice([0.01, 0.02, 0.02, 0.02, 0.03, 0.04])),
        )
        share, fade = self._between(0.008, 0.18), round(self.rate * random.choice([0, 0, 0, 0.001, 0.004]))
        count = (len(samples) - fade) // size
        is_hit = random.random(count) < share
        if random.random() < 0.3:
            is_hit = (np.arange(count) + random.integers(count)) % round(1 / share) == 0
        kind = self.draw({"skipped": 0.65, "repeated": 0.35})
        self.applied[kind] = self._share_of_speech(samples, is_hit, size)
        order = np.arange(count).repeat(np.where(is_hit, 0 if kind == "skipped" else 2, 1))
        pieces = samples[size * order[:, np.newaxis] + np.arange(size + fade)]
        pieces[1:, :fade] += (pieces[:-1, size:] - pieces[1:, :fade]) * np.linspace(1, 0, fade)
        return pieces[:, :size].ravel()

    def upstream(self, samples: np.ndarray, name: str = "", loss_odds: float = 0.5) -> np.ndarray:
        """Through a codec ahead of the tap, which conceals its own loss."""
        name = name or self.draw(_NARROW_UPSTREAM if self.rate < voices.RATE else _WIDE_UPSTREAM)
        codec, self.applied[name] = codecs.CODECS[name], 1
        lost = np.zeros(len(samples) * 50 // self.rate, bool)
        if self.random.random() < loss_odds:
            lost = self.losses(len(lost), 0.03 + self._between(0.005, 0.4) - 0.02 * self.random.random())
            self._note_loss("concealed", samples, lost)
        pcm = codecs.to_pcm(resample(samples, self.rate, codec.rate))
        pcm = codec.run(pcm, lost, *codec.settings[self.random.integers(len(codec.settings))])
        return np.resize(resample(pcm / np.float32(32768), codec.rate, self.rate), len(samples))

    def zeroed_frames(self, samples: np.ndarray) -> np.ndarray:
        share = self._between(0.01, 0.5) if self.random.random() < 0.7 else self.random.uniform(0.4, 0.85)
        lost = self.losses(len(samples) * 50 // self.rate, share)
        self.applied["zeroed_frames"] = 0
        self._note_loss("zeroed_frames", samples, lost)
        is_kept = np.resize(~lost.repeat(self.rate // 50), len(samples))
        return samples * np.roll(is_kept, self.random.integers(2) * self.random.integers(self.rate // 50))

    def handset(self, samples: np.ndarray) -> np.ndarray:
        """In a street or a pub, through a real noise suppressor."""
        suppressor = self.draw({processors.webrtc: 0.55, processors.speexdsp: 0.3, processors.rnnoise: 0.15})
        return self._processed(self.noise(samples, 25), suppressor)

    def gain_control(self, samples: np.ndarray) -> np.ndarray:
        return self._processed(samples, partial(processors.webrtc, suppress=False))

    def _processed(self, samples: np.ndarray, processor: Callable) -> np.ndarray:
        """The processor hears the last second first, and so has settled when the call starts."""
        wide = resample(samples.astype(np.float32), self.rate, processors.RATE)
        played = processor(np.concatenate((wide[-processors.RATE :], wide)), self.random)[processors.RATE :]
        return np.resize(self._at_rate(played), len(samples))

    def losses(self, count: int, share: float, burst: int | None = None) -> np.ndarray:
        """Gilbert's model: runs of lost and of delivered packets, each of a geometric length."""
        burst = max(burst or self.random.choice([1, 1, 2, 3, 5, 8]), 1 / (1 - share))
        means = np.tile([burst * (1 - share) / share, burst], count)
        lost = np.tile([False, True], count).repeat(self.random.geometric(1 / means))
        return lost[self.random.integers(count) :][:count]

    def _note_loss(self, name: str, samples: np.ndarray, lost: np.ndarray) -> None:
        share = self._share_of_speech(samples, lost, self.rate // 50)
        self.applied[name] = self.applied.get(name, 0) + share

    def _share_of_speech(self, samples: np.ndarray, is_hit: np.ndarray, size: int) -> float:
        loudness = np.square(samples[: len(is_hit) * size]).reshape(-1, size).mean(axis=1) ** 0.3
        return float(loudness @ is_hit / (loudness.sum() + 1e-9))

    def terminal(self, samples: np.ndarray) -> np.ndarray:
        """Many devices and laboratories trim both ends of the band, which also rounds off a fault's edges."""
        if self.random.random() < 0.65:
            return samples
        high_hz = self.random.uniform(0.42, 0.48) * self.rate
        if self.rate > voices.RATE and self.random.random() < 0.6:
            high_hz = self._between(6500, high_hz)
        return damage.limit_band(samples, self.rate, self.random.uniform(20, 90), high_hz)

    def transcoded(self, samples: np.ndarray) -> Audio:
        codec = self.random.choice(["", "G722", "opus"], p=[0.45, 0.4, 0.15])
        if codec:
            return transmit(samples, self.rate, codec)
        return Audio(resample(samples, self.rate, voices.RATE), voices.RATE)

    def level(self, samples: np.ndarray) -> np.ndarray:
        is_wrong = self.random.random() < 0.1
        dbov = self.random.uniform(-66, -6) if is_wrong else self.random.normal(NOMINAL_DBOV + 2, 4.5)
        return at_level(samples, self.rate, dbov)

    def carried(self, samples: np.ndarray, scale: str, loss_odds: float = 0.2) -> np.ndarray:
        """Through a codec and a network, or as a 16-bit file."""
        random, codec = self.random, self.draw(_CODECS[scale])
        if not codec:
            return (np.round(samples * 32768) / 32768).astype(np.float32)
        self.applied[codec] = 1
        if codec == "G726":
            codec += f"-{random.choice([16, 24, 32, 32, 40])}"
        if codec != "opus" and codec != "G722" and random.random() < 0.4:
            samples = damage.limit_band(
                samples, self.rate, random.uniform(100, 320), random.uniform(3300, 3900)
            )
        network = CLEAN
        if random.random() < loss_odds:
            network = Impairments(loss=self._between(0.01, 0.4), burst_packets=random.choice([None, 2, 3, 6]))
            self.applied["lost"] = network.loss
        bit_rate = round(self._between(14000, 48000))
        heard: Audio = transmit(
            samples, self.rate, codec, network, bit_rate=bit_rate, seed=int(random.integers(1 << 30))
        )
        return np.resize(resample(*heard, self.rate), len(samples))

    def reverberation(self, samples: np.ndarray) -> np.ndarray:
        decay_seconds, level_db = self._between(0.25, 1.2), self.random.uniform(-12, 6)
        return voices.reverberant(samples, self.rate, decay_seconds, level_db, self.random)

    def second_talker(self, samples: np.ndarray) -> np.ndarray:
        return damage.add_noise(
            samples, self.rate, self.random.uniform(5, 45), self._talkers(len(samples), 1)
        )

    def noise(self, samples: np.ndarray, highest_snr_db: float = 50) -> np.ndarray:
        if self.random.random() < 0.2:
            noise = self._talkers(len(samples), round(self._between(3, 14)))
            if self.random.random() < 0.5:
                noise = voices.reverberant(noise, self.rate, 0.5, 6, self.random)
        else:
            noise = self._at_rate(sounds.scene(self.random, self._voice_length(len(samples)), self.checks))
        return damage.add_noise(samples, self.rate, self.random.uniform(-4, highest_snr_db), noise)

    def suppressed_noise(self, samples: np.ndarray) -> np.ndarray:
        random = self.random
        speech, noisy = stft.spectra(samples, self.rate), stft.spectra(self.noise(samples, 22), self.rate)
        noise_power = np.abs(noisy - speech) ** 2 + 1e-14
        if (kind := random.random()) < 0.15:
            gains = self._subtraction(np.abs(noisy) ** 2 / noise_power.mean(axis=0))
        elif kind < 0.32:
            gains = self._wiener(np.abs(noisy) ** 2 / noise_power.mean(axis=0))
        else:
            gains = self._learnt_mask(np.abs(speech) ** 2, noise_power)
        gains = np.maximum(gains, self._between(0.003, 0.3)) ** random.uniform(0.5, 1.2)
        return stft.samples(noisy * gains)[: len(samples)]

    def _subtraction(self, snrs: np.ndarray) -> np.ndarray:
        snrs = ndimage.uniform_filter1d(snrs, self.random.integers(1, 5), axis=0)
        return 1 - self.random.uniform(1, 4) / (np.abs(snrs) + 1e-9)

    def _wiener(self, snrs: np.ndarray) -> np.ndarray:
        """With Ephraim and Malah's decision-directed estimate, and a noise level that may be set too low."""
        snrs, memory = snrs * self._between(0.7, 4), self.random.uniform(0.9, 0.98)
        gains, before = np.empty_like(snrs), 0
        for gain, snr, excess in zip(gains, snrs, (1 - memory) * np.maximum(snrs - 1, 0), strict=True):
            prior = memory * before + excess
            np.divide(prior, 1 + prior, out=gain)
            before = gain * gain * snr
        return gains

    def _learnt_mask(self, speech_power: np.ndarray, noise_power: np.ndarray) -> np.ndarray:
        """One that knows the speech roughly, as a network's does, and takes some noise for speech."""
        random = self.random
        blur = (random.integers(1, 4), random.choice([1, 3, 7, 15, 41]))
        power = np.abs(ndimage.uniform_filter(speech_power, blur))
        error = ndimage.uniform_filter(random.standard_normal(power.shape, np.float32), (4, 12))
        power = (power + self._between(1e-4, 0.1) * noise_power) * np.exp(
            random.uniform(0, 2.5) * error / error.std()
        )
        return power / (power + self._between(0.3, 6) * ndimage.uniform_filter(noise_power, 3).clip(1e-14))

    def echo(self, samples: np.ndarray) -> np.ndarray:
        delay, level_db = self._between(0.02, 0.45), self.random.uniform(-36, -3)
        samples = damage.add_echo(samples, self.rate, delay, level_db)
        if self.random.random() < 0.3:  # It comes round again.
            samples = damage.add_echo(samples, self.rate, 2 * delay, level_db - self.random.uniform(1, 15))
        return samples

    def filter(self, samples: np.ndarray) -> np.ndarray:
        kind = self.random.integers(5)
        if kind == 0:
            return voices.coloured(samples, self.random, 10)
        low_hz = self._between(80, 1200) if kind <= 2 else 0
        high_hz = self._between(1000, 0.45 * self.rate) if kind >= 2 else np.inf
        return damage.limit_band(samples, self.rate, low_hz, max(high_hz, 2.5 * low_hz))

    def modulated_noise(self, samples: np.ndarray) -> np.ndarray:
        return modulated_noise(samples, self.random.uniform(3, 50), self.random)

    def smearing(self, samples: np.ndarray) -> np.ndarray:
        """The rough, watery sound of a starved transform codec or a vocoder."""
        spectra = stft.spectra(samples, self.rate)
        turns = self.random.standard_normal(spectra.shape, np.float32) * self.random.uniform(0.2, 1.6)
        holes = self.random.random(spectra.shape) < self.random.uniform(0, 0.3)
        return stft.samples(spectra * np.exp(1j * turns) * ~holes)[: len(samples)]

    def coding_noise(self, samples: np.ndarray) -> np.ndarray:
        """Noise in the shape of the speech takes the place of its harmonics, as in a starved CELP codec."""
        random, spectra = self.random, stft.spectra(samples, self.rate)
        shape = np.abs(ndimage.uniform_filter(np.abs(spectra) ** 2, (random.integers(1, 4), 11)))
        rise = (np.arange(spectra.shape[1], dtype=np.float32) / 32) ** random.uniform(0, 2)
        share = np.minimum(self._between(0.01, 0.8) * rise, 1)
        noise = random.standard_normal((*spectra.shape, 2), np.float32).view(np.complex64)[..., 0]
        return stft.samples(spectra * np.sqrt(1 - share) + noise * np.sqrt(share * shape))[: len(samples)]

    def clipping(self, samples: np.ndarray) -> np.ndarray:
        overload_db = self.random.uniform(1, 28)
        if self.random.random() < 0.8:
            return damage.clip(samples, overload_db)
        return np.tanh(samples / np.abs(samples).max() * 10 ** (overload_db / 20))

    def chopping(self, samples: np.ndarray) -> np.ndarray:
        """Stretches zeroed, overwritten with what came before, or cut out."""
        random, samples = self.random, samples.copy()
        kind = random.choice(["zeroed", "repeated", "cut"], p=[0.46, 0.27, 0.27])
        length = round(self.rate * self._between(0.01, 0.25 if kind == "zeroed" else 0.06))
        count = int(
            np.clip(self._between(0.3, 8) * len(samples) / self.rate, 1, 0.35 * len(samples) / length)
        )
        gap = 1 - signal.windows.tukey(length, random.choice([0, 0, 0.1, 0.3]))
        for start in random.integers(length, len(samples) - length, count):
            if kind == "cut":
                samples[start:-length] = samples[start + length :]
            elif kind == "repeated":
                samples[start : start + length] = samples[start - length : start]
            else:
                samples[start : start + length] *= gap
        return samples

    def _between(self, low: float, high: float) -> float:
        """Evenly spread on a logarithmic scale."""
        return float(low * (high / low) ** self.random.random())

    def _talkers(self, length: int, count: int) -> np.ndarray:
        clips, length = voices.recordings("en_librispeech", self.checks), self._voice_length(length)
        chosen = (clips[index] for index in self.random.integers(len(clips), size=count))
        return self._at_rate(
            sum(np.resize(np.roll(clip, self.random.integers(len(clip))), length) for clip in chosen)
        )

    def _voice_length(self, length: int) -> int:
        return length * voices.RATE // self.rate

    def _at_rate(self, samples: np.ndarray) -> np.ndarray:
        if self.rate > voices.RATE:
            return voices.widened(samples, self.random)
        return resample(samples.astype(np.float32), voices.RATE, self.rate)
