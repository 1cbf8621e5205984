"""What each step of a script did, over all of a run's calls."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.soak.script.steps import Step, StepResult
from monitor.soak.series import Distribution


@dataclass(frozen=True, slots=True)
class StepFigures:
    title: str
    runs: int
    passed: int
    response_seconds: float | None
    """The median."""
    longest_response_seconds: float | None
    echo_level_db: float | None
    """The loudest."""


class StepTally:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._passed, self._runs = dict.fromkeys(steps, 0), dict.fromkeys(steps, 0)
        self._responses, self._echoes = ({step: Distribution(2) for step in steps} for _ in range(2))

    def add(self, result: StepResult) -> None:
        self._runs[result.step] += 1
        self._passed[result.step] += result.passed
        if result.response_seconds is not None:
            self._responses[result.step].add(result.response_seconds)
        if result.echo_level_db is not None:
            self._echoes[result.step].add(result.echo_level_db)

    def figures(self) -> tuple[StepFigures, ...]:
        return tuple(
            StepFigures(
                step.title,
                runs,
                self._passed[step],
                self._responses[step].percentile(50),
                self._responses[step].percentile(100),
                self._echoes[step].percentile(100),
            )
            for step, runs in self._runs.items()
        )
