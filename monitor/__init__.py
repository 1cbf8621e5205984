"""callscope's Python API. Names load on first use, so that importing the package costs nothing."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Call": "monitor.results",
    "CallJudge": "monitor.api.call",
    "Finding": "monitor.results",
    "InputError": "monitor.errors",
    "RecordingScore": "monitor.api",
    "Score": "monitor.results",
    "Stream": "monitor.results",
    "StreamScorer": "monitor.api",
    "Window": "monitor.results",
    "analyze": "monitor.taps.replay",
    "run_soak": "monitor.soak.api",
    "analyze_calls": "monitor.taps.replay",
    "score": "monitor.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
