"""Whether each target of test calls works, for Prometheus. docs/probes.md describes each metric."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import Metric

from monitor.export.families import counter, gauge

_GAUGES = {
    "success": "1 if the latest test call passed, and 0 if it did not.",
    "registered": "1 if the account's latest registration was accepted.",
    "mos": "The latest test call's mean MOS.",
    "setup_seconds": "The latest test call's time from INVITE to answer.",
    "delay_seconds": "The latest test call's audio delay, there and back.",
    "first_audio_seconds": "The latest test call's time from answer to the first sound.",
    "timestamp_seconds": "When the latest result came.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """`None` leaves a metric out."""

    success: bool | None = None
    reason: str | None = None
    registered: bool | None = None
    mos: float | None = None
    setup_seconds: float | None = None
    delay_seconds: float | None = None
    first_audio_seconds: float | None = None
    timestamp_seconds: float | None = None
    response_seconds: Mapping[str, float] = field(default_factory=dict)
    """By step."""
    results: Mapping[str, int] = field(default_factory=Counter)
    """Calls so far that were `pass`, `fail` or `inconclusive`."""


class ProbeMetrics:
    """The scrape's thread calls `read`, for the status by target."""

    def __init__(self, read: Callable[[], Mapping[str, Status]]) -> None:
        self._read = read

    def collect(self) -> Iterator[Metric]:
        statuses = self._read().items()
        for name, meaning in _GAUGES.items():
            values = {(t,): float(value) for t, s in statuses if (value := getattr(s, name)) is not None}
            yield gauge(f"probe_{name}", meaning, ["target"], values)
        reasons = {(target, status.reason): 1 for target, status in statuses if status.reason}
        yield gauge("probe_failure", "Why the latest test call did not pass.", ["target", "reason"], reasons)
        waits = {(t, step): seconds for t, s in statuses for step, seconds in s.response_seconds.items()}
        yield gauge("probe_response_seconds", "How long a script's step waited.", ["target", "step"], waits)
        results = {
            (target, result): status.results.get(result, 0)
            for target, status in statuses
            for result in ("pass", "fail", "inconclusive")
        }
        yield counter("probe_calls", "Test calls that have been judged.", ["target", "result"], results)


def label_of(uri: str) -> str:
    """A URI without what may be a phone number. An extension stays."""
    user, at, host = uri.rpartition("@")
    return re.sub(r"\d(?:[-.() ]*\d){6,}", "x", user) + at + host
