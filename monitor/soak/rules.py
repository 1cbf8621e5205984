"""What every call of a test is held against."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from monitor.soak.pace import Pace
from monitor.soak.plan import Plan
from monitor.soak.prompt import Prompt
from monitor.synth.source import Phase, phase_at, phases_between

AudioPath = Literal["rtp", "speaker"]
"""Where audio is heard: in the RTP that comes to us, or on the softphone's own output."""

_EDGE_SECONDS = 0.5  # The damage of a phase takes a moment to come back.


class Part(NamedTuple):
    """What has checks of its own: one phase, heard on one path."""

    stage: int
    path: AudioPath


@dataclass(slots=True, kw_only=True)
class Rules:
    """Times are the system's."""

    plan: Plan
    codecs: Sequence[str]
    prompt: Prompt
    expects_prompt: bool
    """Whether the prompt must come back on each of `paths`. If not, any speech is scored."""
    paths: Sequence[AudioPath]
    looped_path: AudioPath | None
    """The one that carries our own audio, and so has a delay."""
    pace: Pace
    keeps_clips: bool = False
    started_at: float = field(default_factory=time.time)
    _phases: list[Phase] = field(init=False)

    def __post_init__(self) -> None:
        self._phases = [stage.phase for stage in self.plan.stages]

    def title(self, part: Part) -> str | None:
        names = [self.plan.stages[part.stage].name, part.path if len(self.paths) > 1 else None]
        return ", ".join(filter(None, names)) or None

    def part_of(self, start: float, end: float, path: AudioPath) -> Part | None:
        """The part that a window lies wholly in."""
        index, left = phase_at(self._phases, max(start - _EDGE_SECONDS - self.started_at, 0))
        is_inside = end - start + _EDGE_SECONDS <= left and self.plan.stages[index].is_judged
        return Part(index, path) if is_inside or len(self._phases) == 1 else None

    def stages_between(self, start: float, end: float) -> Iterator[tuple[int, float, float]]:
        """The index, start and end of each stage's share of a stretch."""
        return self._between(self._phases, start, end)

    def impairments_between(self, start: float, end: float) -> Iterator[tuple[int, float, float]]:
        """The same for the plan's `phases`, which differ from its stages under `--outage`."""
        return self._between(self.plan.phases, start, end)

    def outages_between(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """When we sent nothing, by plan."""
        for index, began, ended in self.impairments_between(start, end):
            if self.plan.phases[index].impairments.loss == 1:
                yield began, ended

    def _between(
        self, phases: Sequence[Phase], start: float, end: float
    ) -> Iterator[tuple[int, float, float]]:
        origin = self.started_at
        for index, began, ended in phases_between(phases, max(start - origin, 0), end - origin):
            yield index, origin + began, origin + ended
