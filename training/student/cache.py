"""Keeps each stage's results on disk, so that a training can be resumed or repeated."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from training.student import calls

Result = TypeVar("Result")

SEEDS_PER_SHARD = 100
KINDS = {
    make.__name__: make
    for make in (
        calls.damaged,
        calls.healthy,
        calls.speechless,
        calls.retimed,
        calls.music,
        calls.recorded,
        calls.neural,
        calls.outage,
    )
}


class Cache:
    """Nothing in it is checked against the code: delete a stage's files when that stage changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def kept(self, name: str, make: Callable[[], Result]) -> Result:
        path = self._folder / f"{name}.pickle"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (partial := path.with_suffix(".partial")).write_bytes(pickle.dumps(make()))
            partial.replace(path)
        return pickle.loads(path.read_bytes())

    def calls(self, kind: str, shard: int) -> list[calls.Call]:
        seeds = range(shard * SEEDS_PER_SHARD, (shard + 1) * SEEDS_PER_SHARD)
        return self.kept(
            f"calls/{kind}-{shard}", lambda: [call for seed in seeds for call in KINDS[kind](seed)]
        )
