"""Reading back what a run has written: its verdict and its windows."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from monitor.readers import naming
from monitor.soak.verdict import VERSION, Verdict
from monitor.soak.windows import MAX_WINDOWS, WINDOWS_FILE, WindowRow

_MAX_VERDICT_BYTES = 10 << 20
_MAX_LINE_BYTES = 10_000
_LARGEST = 1e18


def parse_verdict(text: bytes) -> Verdict:
    """From the JSON of this release or an earlier one. Raises `ValueError`."""
    document = _json(text)
    if not isinstance(document, dict) or "checks" not in document:
        raise ValueError("is not the verdict of a soak test")
    if document.get("version") != VERSION:
        raise ValueError(f"version: this callscope reads version {VERSION}, not {document.get('version')!r}")
    verdict: Verdict = _typed(Verdict, document, "the verdict")
    return verdict


def read_report(path: Path) -> tuple[Verdict, list[WindowRow] | None]:
    """`path` is a report's folder or a verdict's file. There are windows only in a folder that has them."""
    file = path / "verdict.json" if path.is_dir() else path
    with naming(str(file)), file.open("rb") as opened:
        if len(text := opened.read(_MAX_VERDICT_BYTES + 1)) > _MAX_VERDICT_BYTES:
            raise ValueError("is over the limit of 10 MB")
        verdict = parse_verdict(text)
    if file.name != "verdict.json" or not (windows := file.with_name(WINDOWS_FILE)).is_file():
        return verdict, None
    rows = []
    with naming(str(windows)), windows.open("rb") as opened:
        for number, line in enumerate(iter(lambda: opened.readline(_MAX_LINE_BYTES), b""), 1):
            if number > MAX_WINDOWS:
                raise ValueError(f"is over the limit of {MAX_WINDOWS} lines")
            if line.strip():
                with naming(f"line {number}"):
                    rows.append(_typed(WindowRow, _json(line), "a window"))
    return verdict, rows


def _json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None


_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def _typed(kind: Any, value: Any, name: str) -> Any:
    """A JSON value as the type that an annotation names."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        fits = (each for each in arguments if isinstance(value, each))
        return _typed(next(fits, arguments[0]), value, name)
    if (dataclasses.is_dataclass(kind) or kind is WindowRow) and isinstance(value, dict):
        fields = {key: _typed(each, value[key], key) for key, each in _hints(kind).items() if key in value}
        try:
            return kind(**fields)  # type: ignore[operator]
        except TypeError:
            raise ValueError(f"{name} lacks a field") from None
    if origin in (tuple, list) and isinstance(value, list):
        return origin(_typed(arguments[0], item, name) for item in value)
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: _typed(arguments[1], item, key) for key, item in value.items()}
    if kind is datetime and isinstance(value, str):
        return datetime.fromisoformat(value)
    if kind is float and isinstance(value, int | float) and abs(value) < _LARGEST:
        return value
    if (origin is Literal and value in arguments) or (
        kind in (int, str, bool, NoneType) and type(value) is kind
    ):
        return value
    raise ValueError(f"{name} has a value of the wrong kind")
