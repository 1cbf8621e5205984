"""What every live tap offers to the runner."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from monitor.wire.batch import Datagram, PacketBatch
from monitor.wire.feed import Feed

POLL_SECONDS = 0.1
MAX_WAITING_DATAGRAMS = 100_000

Item = TypeVar("Item")
Deliver = Callable[[Feed], None]


class Tap(Protocol):
    """A source of batches. Its constructor opens the source, or raises `InputError`."""

    name: str
    """The `tap` label of its metrics, such as `udp:127.0.0.1:5004`."""

    async def run(self, deliver: Deliver) -> None:
        """Deliver batches until cancelled, and then whatever is still waiting."""

    def close(self) -> None:
        """Release the source."""


class DatagramQueue:
    """Makes batches for a tap that gets its packets one at a time."""

    def __init__(self, tap: str) -> None:
        self._tap = tap
        self._datagrams: list[Datagram] = []
        self._dropped = 0

    def add(self, datagram: Datagram) -> None:
        if len(self._datagrams) < MAX_WAITING_DATAGRAMS:
            self._datagrams.append(datagram)
        else:
            self._dropped += 1

    def read(self) -> list[PacketBatch]:
        waiting, dropped = self._datagrams, self._dropped
        self._datagrams, self._dropped = [], 0
        return [PacketBatch.of(self._tap, waiting, dropped)] if waiting else []


async def poll(
    read: Callable[[], Iterable[Item]], deliver: Callable[[Item], None], seconds: float = POLL_SECONDS
) -> None:
    """Run a tap whose packets wait, timestamped, in a buffer: a timer costs far less than waking for each."""
    try:
        while True:
            for batch in read():
                deliver(batch)
            await asyncio.sleep(seconds)
    finally:
        for batch in read():
            deliver(batch)
