"""Makes HTTP replies off the event loop, once for all the clients that wait for the same one."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass


@dataclass
class _Job:
    task: asyncio.Task[bytes]
    clients: int = 0


class ReplyQueue:
    """One thread's work. A request joins an equal one only if that has not begun, so no reply is stale.

    However many clients ask for one thing, each thus waits for it to be made twice at most.
    """

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._turn = asyncio.Lock()
        self._waiting: dict[Hashable, _Job] = {}
        self._tasks: set[asyncio.Task[bytes]] = set()

    async def get(self, key: Hashable, make: Callable[[], bytes]) -> bytes:
        if key not in self._waiting:
            self._tasks.add(task := asyncio.create_task(self._make(key, make)))
            task.add_done_callback(self._forget)
            self._waiting[key] = _Job(task)
        job = self._waiting[key]
        job.clients += 1
        try:
            return await asyncio.shield(job.task)
        finally:
            job.clients -= 1
            if not job.clients and self._waiting.get(key) is job:  # They all left before it began.
                self._waiting.pop(key).task.cancel()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _forget(self, task: asyncio.Task[bytes]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log a refusal whose client has left.

    async def _make(self, key: Hashable, make: Callable[[], bytes]) -> bytes:
        async with self._turn:
            del self._waiting[key]
            return await asyncio.get_running_loop().run_in_executor(self._executor, make)
