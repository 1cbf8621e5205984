"""Sends planned packets at their times, from a thread that never takes the GIL.

A thread that needs the GIL waits whenever a busy machine suspends its holder. Packets then leave 30 ms late,
a softphone's jitter buffer runs dry, and the softphone is blamed.
"""

import ctypes
import math
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from monitor.jit import kernel
from monitor.wire.batch import Records, Row

DEPARTURE = np.dtype([("time", "f8"), ("pointer", "u8"), ("length", "i8")])
"""One packet. Its time is on the clock of `time.monotonic`."""

_MAX_PLANNED = 512  # Of one stream. Enough for 10 ms packets, all duplicated, with a second of jitter.
_PAUSE_MICROSECONDS = 2000
_BEHIND_SECONDS = 0.05
_ADDRESS_BYTES = 28  # Of a `sockaddr_in6`.
_ROUTE = np.dtype(
    [
        ("due", "f8"),  # Of its next packet, or infinity.
        ("socket", "i8"),
        ("address", "u1", _ADDRESS_BYTES),
        ("address_size", "i8"),
        ("next", "i8"),
        ("planned", "i8"),
    ],
    align=True,
)
_CLOCK_MONOTONIC, _FOREVER = 1, -1
_POINTER = ctypes.c_ssize_t


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    """CPython's own locks work on every system, and without the GIL."""
    return ctypes.CFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new_lock = _python_function("PyThread_allocate_lock", _POINTER)
_acquire = _python_function(
    "PyThread_acquire_lock_timed", ctypes.c_int, _POINTER, ctypes.c_longlong, ctypes.c_int
)
_release = _python_function("PyThread_release_lock", None, _POINTER)


class Timetable:
    """One thread at a time may change it. The memory of a packet must stay until the packet has left."""

    def __init__(self, capacity: int) -> None:
        self._routes, self._plans = np.zeros(capacity, _ROUTE), np.zeros((capacity, _MAX_PLANNED), DEPARTURE)
        self._routes["due"] = math.inf
        self.counts = np.zeros(2, np.int64)
        """The packets that have left, and those of them that were over 50 ms late."""
        self._lock, self._running = _new_lock(), _new_lock()
        self._thread = threading.Thread(target=self._run, name="timetable", daemon=True)

    def start(self) -> None:
        self.clear(0)  # These three compile the kernels before anything is due.
        self.add(0, self._plans[0, :0])
        self._send_until_stopped()  # It leaves `_running` held.
        self._thread.start()

    def stop(self) -> None:
        _release(self._running)
        self._thread.join()

    def open(self, slot: int, descriptor: int, address: bytes) -> None:
        """The slot must be clear. `address` is what `socket_address` gives."""
        route = self._routes[slot]
        route["socket"], route["address_size"] = descriptor, len(address)
        route["address"] = list(address.ljust(_ADDRESS_BYTES, b"\0"))

    def add(self, slot: int, departures: Records) -> float:
        """Returns the time of the slot's first packet that has not left."""
        return _merge(_acquire, _release, self._lock, self._routes[slot], self._plans[slot], departures)

    def clear(self, slot: int) -> None:
        _clear(_acquire, _release, self._lock, self._routes[slot])

    def _run(self) -> None:
        if sys.platform == "linux":
            with suppress(PermissionError):  # As audio programs do. It takes root, or a limit for real time.
                os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
        self._send_until_stopped()

    def _send_until_stopped(self) -> None:
        _keep_sending(
            _system_sendto(),
            _system_clock(),
            _acquire,
            _release,
            self._lock,
            self._running,
            self._routes,
            self._plans,
            self.counts,
        )


def _system_clock() -> Any:
    """C's `clock_gettime`. Off Linux its clock is not Python's, so Python stands in for it."""

    def read(clock: int, timespec: int) -> int:
        (ctypes.c_int64 * 2).from_address(timespec)[:] = list(divmod(time.monotonic_ns(), 10**9))
        return 0

    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, _POINTER)
    is_native = sys.platform == "linux" and sys.maxsize > 2**32
    return signature(("clock_gettime", ctypes.CDLL(None))) if is_native else signature(read)


def _system_sendto() -> Any:
    sendto = (ctypes.CDLL("ws2_32") if sys.platform == "win32" else ctypes.CDLL(None)).sendto
    size, pointer, number = ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_int
    sendto.argtypes = [size, pointer, size, number, pointer, number]
    return sendto


def socket_address(family: socket.AddressFamily, host: str, port: int) -> bytes:
    """C's `sockaddr_in` or `sockaddr_in6`."""
    packed = socket.inet_pton(family, host)
    rest = port.to_bytes(2) + (
        packed + bytes(8) if family == socket.AF_INET else bytes(4) + packed + bytes(4)
    )
    has_length = sys.platform not in ("linux", "win32")
    return (bytes([2 + len(rest), family]) if has_length else family.to_bytes(2, sys.byteorder)) + rest


@kernel
def _merge(acquire: Any, release: Any, lock: int, route: Row, plan: Records, new: Records) -> float:
    """Merge `new` departures into those not yet sent, by time, and return the time of the first."""
    acquire(lock, _FOREVER, 0)
    count = 0
    for index in range(route["next"], route["planned"]):
        plan[count] = plan[index]
        count += 1
    for index in range(min(len(new), len(plan) - count)):
        at = count
        while at and plan[at - 1]["time"] > new[index]["time"]:
            plan[at] = plan[at - 1]
            at -= 1
        plan[at] = new[index]
        count += 1
    route["next"], route["planned"] = 0, count
    route["due"] = due = float(plan[0]["time"]) if count else np.inf
    release(lock)
    return due


@kernel
def _clear(acquire: Any, release: Any, lock: int, route: Row) -> None:
    acquire(lock, _FOREVER, 0)
    route["due"], route["next"], route["planned"] = np.inf, 0, 0
    release(lock)


@kernel
def _keep_sending(
    sendto: Any,
    clock: Any,
    acquire: Any,
    release: Any,
    lock: int,
    running: int,
    routes: Records,
    plans: Records,
    counts: Records,
) -> None:
    """Waiting for the `running` lock is the pause between rounds. A packet that is refused is lost."""
    timespec = np.zeros(2, np.int64)
    while not acquire(running, _PAUSE_MICROSECONDS, 0):
        clock(_CLOCK_MONOTONIC, timespec.ctypes.data)
        now = timespec[0] + 1e-9 * timespec[1]
        for slot in range(len(routes)):
            route = routes[slot]
            if route["due"] > now:
                continue
            acquire(lock, _FOREVER, 0)
            while route["due"] <= now:
                packet, address = plans[slot, route["next"]], route["address"].ctypes
                sendto(
                    route["socket"], packet["pointer"], packet["length"], 0, address, route["address_size"]
                )
                counts[0] += 1
                counts[1] += now - packet["time"] > _BEHIND_SECONDS
                route["next"] += 1
                route["due"] = (
                    plans[slot, route["next"]]["time"] if route["next"] < route["planned"] else np.inf
                )
            release(lock)
