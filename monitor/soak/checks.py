"""One figure against one limit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    value: float | None
    bound: Literal["at least", "at most"]
    limit: float
    passed: bool
    part: str | None = None
    """The phase and the path that it is about, where a run has several."""
    cause: str | None = None
    failed_calls: int | None = None
    """Of a check that each call must pass by itself. Its `value` is then the worst call's."""

    def __str__(self) -> str:
        value = "not measured" if self.value is None else f"{round(self.value, 3):g}"
        cause = f" ({self.cause})" if self.cause else ""
        calls = f", in {self.failed_calls} call{'s' * (self.failed_calls > 1)}" if self.failed_calls else ""
        return f"{self.title} is {value}, and must be {self.bound} {self.limit:g}{cause}{calls}"

    @property
    def title(self) -> str:
        return f"{self.part}: {self.name}" if self.part else self.name

    @property
    def margin(self) -> float:
        """How far it is on the right side of its limit."""
        if self.value is None:
            return float("-inf")
        return self.value - self.limit if self.bound == "at least" else self.limit - self.value


def most_telling(failed: Iterable[Check]) -> Check:
    """Dead air and a growing delay lower the MOS as well, so they come before what a MOS is put down to."""
    return min(failed, key=lambda check: (not check.cause, "mos" in check.name))


def at_least(name: str, value: float | None, limit: float | None, **about: Any) -> Iterator[Check]:
    """Nothing without a limit. A `cause` is kept only if the check fails."""
    if limit is not None:
        yield _check(name, value, "at least", limit, value is not None and value >= limit, **about)


def at_most(name: str, value: float | None, limit: float | None, **about: Any) -> Iterator[Check]:
    if limit is not None:
        yield _check(name, value, "at most", limit, value is not None and value <= limit, **about)


def _check(
    name: str,
    value: float | None,
    bound: Literal["at least", "at most"],
    limit: float,
    passed: bool,
    part: str | None = None,
    cause: str | None = None,
) -> Check:
    return Check(name, value, bound, limit, passed, part, None if passed else cause)
