"""Keeps an exception in one stream's scorer from reaching the other streams."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from monitor.engine.listener import Listener


def _guarded(method: Callable[..., Any], fallback: Callable[[], Any] = lambda: None) -> Any:
    def call(self: "GuardedListener", *arguments: Any, **options: Any) -> Any:
        if self.error is None:
            try:
                return method(self, *arguments, **options)
            except Exception as error:
                self.fail(error)
        return fallback()

    return call


class GuardedListener(Listener):
    """A listener that raises nothing. After its first exception it ignores all audio and has no score."""

    error: Exception | None = None

    hear = _guarded(Listener.hear)
    take_windows = _guarded(Listener.take_windows, list)
    interrupt = _guarded(Listener.interrupt)
    rest = _guarded(Listener.rest)
    confirm = _guarded(Listener.confirm)
    forget = _guarded(Listener.forget)
    finish = _guarded(Listener.finish)
    summary = _guarded(Listener.summary)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        scorer, self._scorer = self._scorer, None
        if scorer:
            with suppress(Exception):
                scorer.stop()  # Other streams must no longer find it as their reference.
