"""The name under which a sender's streams are added up."""

import ipaddress
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from monitor.settings import Group
from monitor.wire.batch import Endpoint

OTHER = "other"
IDLE_SECONDS = 300.0
"""A subnet keeps its group for so long after its last stream, which bounds the churn of metric series."""
_SUBNET_BITS = {4: 24, 6: 64}


class Groups:
    """The first configured group that holds a sender; else its subnet, for `limit` subnets at a time."""

    def __init__(self, configured: Sequence[Group], limit: int) -> None:
        self._configured, self._limit = configured, limit
        self._used_at: OrderedDict[str, float] = OrderedDict()  # By subnet, the longest idle first.
        self._now = 0.0
        self._retired: list[str] = []

    def name(self, sender: Endpoint, claim: bool = True) -> str:
        """Without `claim`, a subnet that has no group gets none. That is for hosts that anyone can be."""
        address = sender.address
        for group in self._configured:
            in_network = not group.networks or any(address in network for network in group.networks)
            if in_network and (not group.ports or any(sender.port in ports for ports in group.ports)):
                return group.name
        subnet = _subnet(address)
        if subnet not in self._used_at and not (claim and self._make_room()):
            return OTHER
        self._use(subnet)
        return subnet

    def advance(self, now: float, in_use: Iterable[str]) -> None:
        """Take the time, and the groups that have streams in progress."""
        self._now = now
        for subnet in self._used_at.keys() & in_use:
            self._use(subnet)

    def take_retired(self) -> list[str]:
        """The subnets that have given up their groups since the last call."""
        retired, self._retired = self._retired, []
        return retired

    def _use(self, subnet: str) -> None:
        self._used_at[subnet] = self._now
        self._used_at.move_to_end(subnet)

    def _make_room(self) -> bool:
        if len(self._used_at) >= self._limit:
            oldest = next(iter(self._used_at.values()), self._now)
            if abs(self._now - oldest) < IDLE_SECONDS:  # The clock may have been set back.
                return False
            self._retired.append(self._used_at.popitem(last=False)[0])
        return True


@lru_cache(maxsize=4096)
def _subnet(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> str:
    return str(ipaddress.ip_network((address, _SUBNET_BITS[address.version]), strict=False))
