"""A script that is ready to run: its sounds encoded, and the kernels that it needs compiled."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from monitor.api import score
from monitor.audio.files import Audio
from monitor.errors import InputError
from monitor.quality.model import load_model
from monitor.results import Score
from monitor.settings import Settings
from monitor.soak.prompt import PACKET_SECONDS
from monitor.soak.script.ear import Ear
from monitor.soak.script.steps import Recording, Step, expected_recordings
from monitor.synth.encode import encode
from monitor.synth.talker import dtmf_tones

# An echo test speaks the prompt lower and slower, since the phone's microphone may get the prompt too.
_OTHER_VOICE_SPEED = 0.875


class Script:
    def __init__(
        self, steps: Sequence[Step], codecs: Sequence[str], prompt: Audio, settings: Settings
    ) -> None:
        self.steps, self._settings, self._model = steps, settings, load_model(settings.model)
        self.sounds = {step: sound for step in steps if (sound := _sound_of(step, prompt))}
        self.encoded = {
            (step, codec): encode(*sound, codec, packet_seconds=PACKET_SECONDS)
            for step, sound in self.sounds.items()
            for codec in codecs
        }
        quiet = np.zeros(4000, np.float32)
        self.silence = {codec: encode(quiet, 8000, codec, packet_seconds=PACKET_SECONDS) for codec in codecs}
        Ear.warm_up(prompt)
        for recording in expected_recordings(steps)[:1]:
            self.score(recording, recording.audio)

    def score(self, recording: Recording, heard: Audio) -> Score | None:
        """`None` for a recording that cannot be rated, such as a beep."""
        with suppress(InputError):
            reference, rate = recording.audio
            scale = self._settings.scale
            return score(
                reference, heard.samples, rate, degraded_rate=heard.rate, scale=scale, model=self._model
            )
        return None


def _sound_of(step: Step, prompt: Audio) -> Audio | None:
    if step.action == "echo":
        rate = round(prompt.rate * _OTHER_VOICE_SPEED)
        return Audio(np.resize(prompt.samples, round(step.value * rate)), rate)
    return (
        step.value.audio
        if step.action == "say"
        else dtmf_tones(step.value)
        if step.action == "dtmf"
        else None
    )
