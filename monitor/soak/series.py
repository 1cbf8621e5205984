"""Summaries whose size does not grow with the length of a run."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

_MAX_STEPS = 240
_FIRST_STEP_SECONDS = 1.0
_MAX_POINTS = 128


class Distribution:
    """Counts values of a bounded range, rounded to `decimals`."""

    def __init__(self, decimals: int) -> None:
        self._decimals = decimals
        self._counts: Counter[float] = Counter()
        self._total = 0.0
        self.count = 0

    def add(self, value: float) -> None:
        self._counts[round(value, self._decimals)] += 1
        self._total += value
        self.count += 1

    @property
    def mean(self) -> float | None:
        return self._total / self.count if self.count else None

    def percentile(self, percent: float) -> float | None:
        seen = 0
        for value, count in sorted(self._counts.items()):
            seen += count
            if seen >= self.count * percent / 100:
                return value
        return None


class Series:
    """The means of named measures over time, in steps that double as the run grows."""

    def __init__(self) -> None:
        self._step_seconds = _FIRST_STEP_SECONDS
        self._sums: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, seconds: float, name: str, value: float) -> None:
        while seconds >= _MAX_STEPS * self._step_seconds:
            self._step_seconds *= 2
            self._sums, self._counts = _halved(self._sums), _halved(self._counts)
        step = int(max(seconds, 0) / self._step_seconds)
        self._sums[step][name] += value  # type: ignore[assignment]
        self._counts[step][name] += 1

    def steps(self) -> list[dict[str, float]]:
        return [
            {
                "start_seconds": step * self._step_seconds,
                "end_seconds": (step + 1) * self._step_seconds,
                **{name: total / self._counts[step][name] for name, total in sums.items()},
            }
            for step, sums in sorted(self._sums.items())
        ]

    def growth(self, name: str) -> float | None:
        return growth([step[name] for step in self.steps() if name in step])


class Trend:
    """A measure's values over one call. As they grow many, only every second, fourth and so on is kept."""

    __slots__ = ("_count", "_stride", "times", "values")

    def __init__(self) -> None:
        self.times: list[float] = []
        self.values: list[float] = []
        self._count, self._stride = 0, 1

    def add(self, time: float, value: float) -> None:
        if self._count % self._stride == 0:
            self.times.append(time)
            self.values.append(value)
        self._count += 1
        if len(self.values) > _MAX_POINTS:
            self.times, self.values, self._stride = self.times[::2], self.values[::2], 2 * self._stride


def growth(values: Sequence[float]) -> float | None:
    """The median of the last quarter, less that of the first."""
    quarter = len(values) // 4
    return statistics.median(values[-quarter:]) - statistics.median(values[:quarter]) if quarter else None


def _halved(steps: defaultdict[int, Counter[str]]) -> defaultdict[int, Counter[str]]:
    joined: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for step, values in steps.items():
        joined[step // 2].update(values)
    return joined
