"""The folder of kept pcap files, each named by its call's `id`."""

import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from monitor.errors import InputError
from monitor.store.evidence.packets import FILE_HEADER, Packets

_NAME = re.compile(r"[0-9a-f]{32}\.pcap")
_SECONDS_A_DAY = 86_400


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def prepare(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"cannot keep evidence in {self.path}: {error.strerror}") from None

    def file(self, call_id: str) -> Path:
        return self.path / f"{call_id}.pcap"

    def find(self, call_id: str) -> Path | None:
        """`call_id` may be any text."""
        return file if _NAME.fullmatch(f"{call_id}.pcap") and (file := self.file(call_id)).is_file() else None

    def prune(self, max_days: float, max_bytes: float) -> None:
        """Remove the oldest files beyond these limits. Files with other names are not ours."""
        files = []
        for entry in os.scandir(self.path):
            with suppress(FileNotFoundError):
                if _NAME.fullmatch(entry.name):
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        total, oldest = 0, time.time() - max_days * _SECONDS_A_DAY
        for changed_at, size, path in sorted(files, reverse=True):
            if (total := total + size) > max_bytes or changed_at < oldest:
                Path(path).unlink(missing_ok=True)


def append(path: Path, packets: Packets) -> None:
    """Add all of them or, raising `OSError`, none. A new file is readable by its owner only."""
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.tell()
        try:
            file.write(b"" if size else FILE_HEADER)
            file.write(packets.data.data)
            file.flush()
        except OSError:
            with suppress(OSError):
                os.truncate(path, size)
            raise
