"""Results as JSON, and the file of finished streams."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.results import Stream

VERSION = 1


def to_json(record: Any) -> str:
    """One line of JSON for a dataclass, mapping or sequence."""
    return json.dumps(plain(record), allow_nan=False)


def plain(value: Any) -> Any:
    """`value` in JSON's own types. Floats keep six decimals, and one that is not finite becomes `None`."""
    if isinstance(value, float):
        return round(float(value), 6) if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if names := _field_names(value.__class__):
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)  # NumPy values; paths


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that name callers: only their owner may read them."""
    return os.open(path, flags, 0o600)


class RecordFile:
    """Appends a line for each stream. The file is opened anew for each write, which follows any rotation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.write([])
        except OSError as error:
            raise InputError(f"cannot write records to {path}: {error.strerror}") from error

    def write(self, streams: Sequence[Stream]) -> None:
        """Append all of the lines, or none and raise `OSError`."""
        records = ({"version": VERSION, **plain(stream)} for stream in streams)
        lines = "".join(json.dumps(record) + "\n" for record in records).encode()
        with open(self.path, "a+b", buffering=0, opener=private) as file:
            size = os.fstat(file.fileno()).st_size
            if size and lines:
                file.seek(size - 1)
                if file.read(1) != b"\n":  # A killed writer left half a line, which must not spoil the next.
                    lines = b"\n" + lines
            try:
                while lines:
                    lines = lines[file.write(lines) :]
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise
