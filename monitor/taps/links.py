"""Which of the host's network links have gone down, from Linux's rtnetlink(7) notifications."""

import errno
import socket
import struct

_RTMGRP_LINK, _RTM_NEWLINK, _RTM_DELLINK = 1, 16, 17
IFF_RUNNING = 0x40  # Up, and with a carrier.
# An `nlmsghdr` and an `ifinfomsg`, of which this reads the type, the link's index and its flags.
_LINK_MESSAGE = struct.Struct("4xH10x4xiI4x")


class LinkEvents:
    """Notifications queue up, so a link that was down only between two looks is noticed too."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.setblocking(False)
        self._socket.bind((0, _RTMGRP_LINK))

    def take_lost(self) -> frozenset[int] | None:
        """The indexes of links that went down or away since the last call. `None` if any may have."""
        lost: set[int] = set()
        overflowed = False
        while True:
            try:  # Each notification is a datagram, and the attributes after its header are not needed.
                kind, index, flags = _LINK_MESSAGE.unpack(self._socket.recv(_LINK_MESSAGE.size))
            except BlockingIOError:
                return None if overflowed else frozenset(lost)
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                overflowed = True
                continue
            if kind == _RTM_DELLINK or (kind == _RTM_NEWLINK and not flags & IFF_RUNNING):
                lost.add(index)

    def close(self) -> None:
        self._socket.close()
