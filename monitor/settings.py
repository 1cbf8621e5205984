"""Everything that a user can set, as one frozen value. Importing this module costs nothing."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from monitor.errors import InputError
from monitor.results import Scale

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True, slots=True)
class Address:
    """A host with one port or a range of them."""

    host: str
    ports: range

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `HOST:PORT`, `[IPV6]:PORT` or `HOST:LOW-HIGH`. With no host, it is loopback."""
        host, _, ports = text.strip().rpartition(":")
        if ":" in host and not host.startswith("["):
            raise InputError(f"{text!r} is ambiguous: write an IPv6 address as [ADDRESS]:PORT")
        try:
            return cls(host.strip("[]") or "127.0.0.1", parse_ports(ports))
        except InputError:
            raise InputError(f"{text!r} is not HOST:PORT or HOST:LOW-HIGH with ports up to 65535") from None

    @classmethod
    def parse_one(cls, text: str) -> "Address":
        """`parse`, where a range makes no sense."""
        if len((address := cls.parse(text)).ports) > 1:
            raise InputError(f"{text!r} is a range: give one port")
        return address

    @classmethod
    def at(cls, host: str, port: int) -> "Address":
        return cls(host, range(port, port + 1))

    @property
    def port(self) -> int:
        return self.ports[0]

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" + (f"-{self.ports[-1]}" if len(self.ports) > 1 else "")


def parse_ports(text: str) -> range:
    """Read `PORT` or `LOW-HIGH`."""
    bounds = [bound.strip() for bound in text.split("-")]
    if len(bounds) <= 2 and all(bound.isdecimal() and len(bound) <= 5 for bound in bounds):
        low, high = int(bounds[0]), int(bounds[-1])
        if low <= high <= 65535:
            return range(low, high + 1)
    raise InputError(f"{text!r} is not a port or a range LOW-HIGH, up to 65535")


@dataclass(frozen=True, slots=True)
class Group:
    """A name for senders, such as a trunk or a site.

    A sender belongs if it is in one of the networks and on one of the ports. An empty list admits all.
    """

    name: str
    networks: tuple[Network, ...] = ()
    ports: tuple[range, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """docs/configuration.md describes each field, under the same name."""

    # Where the audio comes from
    udp: tuple[Address, ...] = ()
    interfaces: tuple[str, ...] = ()
    filter: str | None = None
    devices: tuple[str, ...] = ()
    play_device: str | None = None
    whip: bool = False
    hep: Address | None = None
    hep_key: str | None = field(default=None, repr=False)
    siprec: Address | None = None
    siprec_tls: Address | None = None
    siprec_ports: range | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    audiosocket: Address | None = None
    media_streams: bool = False
    allow: tuple[Network, ...] = ()
    stun_server: str | None = None
    payloads: Mapping[int, str] = field(default_factory=dict)
    """Dynamic payload types where no SDP names them, as in an rtpmap: `{111: "opus", 96: "L16/16000"}`."""
    srtp_keys: tuple[str, ...] = field(default=(), repr=False)

    # How it is scored
    audio: bool = True
    references: tuple[Path, ...] = ()
    """Audio files, or folders of them. Empty means the built-in prompt."""
    pair_legs: bool = True
    model: Path | None = None
    scale: Scale | None = None
    window_seconds: float = 4.0
    hop_seconds: float = 1.0
    jitter_buffer_seconds: float = 0.2
    """The most that the adaptive jitter buffer may hold."""
    stream_timeout_seconds: float = 10.0
    groups: tuple[Group, ...] = ()
    link_headers: tuple[str, ...] = ()
    """SIP headers by which a B2BUA links its legs, besides Session-ID and X-CID."""

    # Bounds
    max_streams: int = 20_000
    max_dialogs: int = 20_000
    max_groups: int = 50
    max_stream_series: int = 200
    max_new_series_per_minute: int = 200

    # Where the results go
    name: str | None = None
    """Of this monitor, in its calls' records. By default the host's name."""
    listen: Address = Address("127.0.0.1", range(9890, 9891))
    token: str | None = field(default=None, repr=False)
    hep_out: Address | None = None
    hep_out_key: str | None = field(default=None, repr=False)
    records: Path | None = None
    history: bool = True
    history_file: Path | None = None
    history_url: str | None = field(default=None, repr=False)
    history_days: float = 14.0
    history_megabytes: float = 2000.0
    keep_evidence: Path | None = None
    evidence_days: float = 7.0
    evidence_megabytes: float = 2000.0
    evidence_buffer_megabytes: float = 500.0
