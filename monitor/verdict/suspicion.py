"""Which of two groups is likelier at fault when no audio flows between them. One call cannot tell."""

from collections.abc import Iterable
from dataclasses import dataclass

_MAX_GROUPS = 20_000
_MEMORY = 0.98  # What a group's earlier calls weigh at each new one, so about 50 count.
_STRAGGLER_SECONDS = 1.0


@dataclass(slots=True)
class _Group:
    sent_at: float = 0.0
    calls: float = 0.0
    missing: float = 0.0


class Suspicion:
    def __init__(self) -> None:
        self._groups: dict[str, _Group] = {}

    def note_packet(self, group: str, time: float) -> None:
        own = self._group(group)
        own.sent_at = max(own.sent_at, time)

    def note_call(self, groups: Iterable[str], was_missing: bool) -> None:
        for own in map(self._group, groups):
            own.calls, own.missing = _MEMORY * own.calls + 1, _MEMORY * own.missing + was_missing

    def of(self, group: str, since: float) -> tuple[bool, float]:
        """Higher for a group that has sent nothing since then in any call, or else lost audio more often."""
        own = self._groups.get(group) or _Group()
        return own.sent_at <= since + _STRAGGLER_SECONDS, (own.missing + 1) / (own.calls + 1)

    def _group(self, name: str) -> _Group:
        if name not in self._groups and len(self._groups) >= _MAX_GROUPS:
            del self._groups[next(iter(self._groups))]
        return self._groups.get(name) or self._groups.setdefault(name, _Group())
