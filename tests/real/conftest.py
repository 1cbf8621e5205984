import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.harness import require

CLONE_NEWNET = 0x40000000


@pytest.fixture(autouse=True)
def namespace():
    with own_network():
        yield


@contextmanager
def own_network():
    """Move the test, and all that it starts, into a network namespace that has only loopback.

    Nothing can leave the machine from there, and every port is free.
    """
    if sys.platform != "linux":
        pytest.skip("network namespaces need Linux")
    require("ip")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0
