"""What a script can do, and reading it from a scenario."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from monitor.audio.files import Audio, open_audio, resample
from monitor.readers import as_number, as_path, as_switch, as_text, naming, read_table
from monitor.sip.uri import Uri
from monitor.soak.spectra import Pattern
from monitor.synth.damage import BLOCK_SECONDS, speech_blocks
from monitor.synth.talker import DIGITS

MAX_STEPS = 200
MAX_WAIT_SECONDS = 120
_SHORTEST_RECORDING_SECONDS, _LONGEST_RECORDING_SECONDS = 0.3, 60
_MAX_DIGITS = 64
_MARGIN_BLOCKS = 2
_PATTERN_RATE = 8000
_SEPARATORS = re.compile(r"[\s,()-]")

Action = Literal[
    "say", "listen", "expect", "dtmf", "expect_dtmf", "hold", "resume", "transfer", "wait", "echo"
]
_ALLOWED_ON_HOLD = ("resume", "transfer", "wait")


@dataclass(frozen=True, eq=False, slots=True)
class Recording:
    """Without the silence at its ends."""

    name: str
    audio: Audio
    pattern: Pattern

    @property
    def seconds(self) -> float:
        return len(self.audio.samples) / self.audio.rate


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    title: str
    """It goes into logs and labels, so it holds no digit that is keyed and no number that is dialled."""
    action: Action
    value: Any
    """A `Recording`, a `Uri`, digits, seconds, or one of `expect`'s words."""
    within: float = 5.0
    max_echo: float | None = None


@dataclass(frozen=True, slots=True)
class StepResult:
    step: Step
    passed: bool
    response_seconds: float | None = None
    echo_level_db: float | None = None


def expected_recordings(steps: Sequence[Step]) -> list[Recording]:
    return [step.value for step in steps if step.action == "expect" and isinstance(step.value, Recording)]


def read_steps(tables: Sequence[Mapping[str, Any]], folder: Path) -> tuple[Step, ...]:
    """Files are found from `folder`. Raises `ValueError`."""
    load = cache(_recording)
    actions: dict[Action, Any] = {
        "say": lambda value: load(folder / as_path(value)),
        "listen": as_number(float, 1, MAX_WAIT_SECONDS),
        "expect": lambda value: _word(value) or load(folder / as_path(value)),
        "dtmf": _digits,
        "expect_dtmf": _digits,
        "hold": _yes,
        "resume": _yes,
        "transfer": _uri,
        "wait": as_number(float, 0, 86400),
        "echo": as_number(float, 4, 10),
    }
    extras = {
        "name": as_text,
        "within": as_number(float, 0, MAX_WAIT_SECONDS),
        "max_echo": as_number(float, -70, 0),
    }
    steps, is_holding = list[Step](), False
    for number, table in enumerate(tables, 1):
        with naming(f"step {number}"):
            values = read_table(table, {**actions, **extras})  # type: ignore[dict-item]
            if len(named := [action for action in actions if action in values]) != 1:
                raise ValueError(f"needs exactly one of {', '.join(actions)}")
            value = values.pop(action := named[0])
            detail = value.name if isinstance(value, Recording) else value if action == "expect" else ""
            title = values.pop("name", f"{action} {detail}".strip())
            if "max_echo" in values and action != "echo":
                raise ValueError("max_echo belongs to an echo step")
            if is_holding and action not in _ALLOWED_ON_HOLD:
                raise ValueError(f"cannot {action} while the call is on hold")
            if action == "resume" and not is_holding:
                raise ValueError("resumes a call that is not on hold")
            if steps and (steps[-1].action == "transfer" or steps[-1].value == "hangup"):
                raise ValueError("comes after the end of the call")
            is_holding = action == "hold" or (is_holding and action != "resume")
            steps.append(Step(f"step {number} ({title})", action, value, **values))
    return tuple(steps)


def _word(value: Any) -> str | None:
    word = re.sub(r"[\s_-]", "", as_text(value).lower())
    return word if word in ("speech", "hangup") else None


def _yes(value: Any) -> bool:
    if not as_switch(value):
        raise ValueError("can only be true")
    return True


def _digits(value: Any) -> str:
    digits = _SEPARATORS.sub("", as_text(value)).upper()
    if not 0 < len(digits) <= _MAX_DIGITS or not set(digits) <= set(DIGITS):  # They may be a PIN: no quoting.
        raise ValueError(f"must be up to {_MAX_DIGITS} of {DIGITS}")
    return digits


def _uri(value: Any) -> Uri:
    text = as_text(value).strip("<>")
    if (
        not text.isprintable()
        or not (uri := Uri.parse(text) or Uri.parse(f"sip:{text}"))
        or not (uri.user or ":" in text)
    ):
        raise ValueError("must be a SIP URI, such as sip:700@pbx.example")
    return uri


def _recording(file: Path) -> Recording:
    with open_audio(file) as reader:
        samples, rate = reader.read(most_seconds=_LONGEST_RECORDING_SECONDS)
    if len(samples) > _LONGEST_RECORDING_SECONDS * rate:
        raise ValueError(f"{file} is longer than {_LONGEST_RECORDING_SECONDS} s")
    if samples.any():
        spoken, block = np.flatnonzero(speech_blocks(samples, rate)[1]), round(rate * BLOCK_SECONDS)
        samples = samples[
            max(spoken[0] - _MARGIN_BLOCKS, 0) * block : (spoken[-1] + 1 + _MARGIN_BLOCKS) * block
        ]
    if not samples.any() or len(samples) < _SHORTEST_RECORDING_SECONDS * rate:
        raise ValueError(f"{file} holds under {_SHORTEST_RECORDING_SECONDS} s of sound")
    pattern = Pattern.of(Audio(resample(samples, rate, _PATTERN_RATE), _PATTERN_RATE))
    return Recording(file.name, Audio(samples, rate), pattern)
