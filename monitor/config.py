"""Fill `Settings` from a TOML file, the environment and flags. Each beats the one before."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from monitor.errors import InputError
from monitor.readers import (
    Reader,
    as_number,
    as_path,
    as_switch,
    as_text,
    naming,
    parse_toml,
    read_table,
    read_toml,
    several,
)
from monitor.results import Scale
from monitor.settings import Address, Group, Network, Settings, parse_ports
from monitor.wire.formats import parse_payload_option

VERSION = 1


def load_settings(file: Path | None = None, /, **flags: Any) -> Settings:
    """`flags` are named as the settings are. `None` and an empty list mean that one was not given."""
    if file is None and (named := os.environ.get("CALLSCOPE_CONFIG")):
        file = Path(named)
    values = _read_file(file) if file else {}
    for key, read in READERS.items():
        variable = f"CALLSCOPE_{key.upper()}"
        if written := os.environ.get(variable):
            with naming(variable):
                values[key] = read(written)
    for key, value in flags.items():
        if value is not None and value != []:
            with naming(key):
                values[key] = READERS[key](value)
    settings = Settings(**values)
    if settings.hop_seconds > settings.window_seconds:
        raise InputError("hop_seconds is longer than window_seconds, so some audio would never be scored")
    return settings


def _read_file(file: Path) -> dict[str, Any]:
    with naming(str(file)):
        values = read_table(read_toml(file, VERSION), READERS)
    return {key: _relative_to(file.parent, value) for key, value in values.items()}


def _relative_to(folder: Path, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_relative_to(folder, item) for item in value)
    return folder / value if isinstance(value, Path) else value


def _scale(value: Any) -> str:
    if (scale := as_text(value).lower()) not in get_args(Scale):
        raise ValueError(f"must be one of {', '.join(get_args(Scale))}, not {value!r}")
    return scale


def _model(value: Any) -> Path | None:
    if as_text(value) == "visqol":
        raise ValueError("visqol scores files only; streams take default, or a file made by `callscope fit`")
    return None if as_text(value) == "default" else as_path(value)


def _one_address(value: Any) -> Address:
    return Address.parse_one(as_text(value))


def _networks(value: Any) -> tuple[Network, ...]:
    listed = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    networks: tuple[Network, ...] = several(lambda item: ipaddress.ip_network(item.strip(), strict=False))(
        listed
    )
    return networks


def _device_names(value: Any) -> tuple[str, ...]:
    """Text is one name, since names hold commas."""
    return tuple(map(as_text, value if isinstance(value, list) else [value]))


def _srtp_key(value: Any) -> str:
    from monitor.wire.srtp import parse_srtp_key  # Slow to import, and seldom needed.

    parse_srtp_key(as_text(value))
    return as_text(value)


def _history_url(value: Any) -> str:
    """No complaint quotes it, since it may hold a password."""
    if not (url := re.fullmatch(r"postgres(?:ql)?(?:\+psycopg)?://(.*)", as_text(value), re.IGNORECASE)):
        raise ValueError(
            "must be like postgresql://USER:PASSWORD@HOST/DATABASE; for SQLite, set history_file"
        )
    # libpq would take the rest of such a password for the host or the database, and name those in errors.
    if re.search("[@/].*@", re.sub("[?&](user|password)=.*", "", url[1])):
        raise ValueError("write an @ in the user or the password as %40, and a / as %2F")
    return f"postgresql://{url[1]}"


def _payloads(value: Any) -> dict[int, str]:
    if isinstance(value, dict):
        # A line that is added to the end of a file lands in its last table, and its value may be a secret.
        if strays := [key for key in value if not key.strip().isdecimal()]:
            raise ValueError(f"{strays[0]!r} is no payload type; a setting belongs above the first [table]")
        value = [f"{number}={codec}" for number, codec in value.items()]
    return {parse_payload_option(item)[0]: item.partition("=")[2].strip() for item in several(as_text)(value)}


def _groups(value: Any) -> tuple[Group, ...]:
    if isinstance(value, str):  # A variable holds the table inline.
        value = parse_toml(f"groups = {value}")["groups"]
    if not isinstance(value, dict):
        raise ValueError("must be tables, as in [groups.NAME] with networks, ports or both")
    return tuple(_group(name, members) for name, members in value.items())


def _group(name: str, members: Any) -> Group:
    readers = {
        "networks": _networks,
        "ports": several(lambda item: parse_ports(as_text(item))),
    }
    with naming(name):
        if not name.strip() or not isinstance(members, dict) or not any(members.values()):
            raise ValueError("a group needs a name, and networks, ports or both")
        if misplaced := READERS.keys() & members.keys():
            raise ValueError(f"{misplaced.pop()} belongs above the first [table] of the file")
        return Group(name, **read_table(members, readers))


READERS: Mapping[str, Reader] = {
    "udp": several(lambda value: Address.parse(as_text(value))),
    "interfaces": several(as_text),
    "filter": as_text,
    "devices": _device_names,
    "play_device": as_text,
    "whip": as_switch,
    "hep": _one_address,
    "hep_key": as_text,
    "siprec": _one_address,
    "siprec_tls": _one_address,
    "siprec_ports": lambda value: parse_ports(as_text(value)),
    "cert_file": as_path,
    "key_file": as_path,
    "audiosocket": _one_address,
    "media_streams": as_switch,
    "allow": _networks,
    "stun_server": lambda value: str(Address.parse_one(as_text(value).removeprefix("stun:"))),
    "payloads": _payloads,
    "srtp_keys": several(_srtp_key),
    "audio": as_switch,
    "references": several(as_path),
    "pair_legs": as_switch,
    "model": _model,
    "scale": _scale,
    "window_seconds": as_number(float, 1, 30),
    "hop_seconds": as_number(float, 0.2, 30),
    "jitter_buffer_seconds": as_number(float, 0.02, 1),
    "stream_timeout_seconds": as_number(float, 1, 3600),
    "groups": _groups,
    "link_headers": several(as_text),
    "max_streams": as_number(int, 1, 1_000_000),
    "max_dialogs": as_number(int, 1, 1_000_000),
    "max_groups": as_number(int, 1, 10_000),
    "max_stream_series": as_number(int, 0, 100_000),
    "max_new_series_per_minute": as_number(int, 0, 100_000),
    "name": as_text,
    "listen": _one_address,
    "token": as_text,
    "hep_out": _one_address,
    "hep_out_key": as_text,
    "records": as_path,
    "history": as_switch,
    "history_file": as_path,
    "history_url": _history_url,
    "history_days": as_number(float, 0.01, 3650),
    "history_megabytes": as_number(float, 1, 1_000_000),
    "keep_evidence": as_path,
    "evidence_days": as_number(float, 0.01, 3650),
    "evidence_megabytes": as_number(float, 1, 1_000_000),
    "evidence_buffer_megabytes": as_number(float, 1, 1_000_000),
}
