"""The file of a run's windows, from which two runs are compared."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from monitor.export.records import private, to_json

WINDOWS_FILE = "windows.jsonl"
MAX_WINDOWS = 1_000_000


class WindowRow(NamedTuple):
    call: int
    """Counted through the run."""
    part: str
    seconds: float
    """Where it ends, in what the call has sent."""
    mos: float
    delay_seconds: float | None


def append_windows(folder: Path, rows: Sequence[WindowRow]) -> None:
    with open(folder / WINDOWS_FILE, "a", encoding="utf-8", opener=private) as file:
        file.writelines(to_json(row._asdict()) + "\n" for row in rows)
