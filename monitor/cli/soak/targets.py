"""The file of targets that `probe` calls."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor.cli.soak.account import PASSWORD_VARIABLE, parse_uri
from monitor.cli.soak.options import TestOptions
from monitor.cli.soak.setup import make_test
from monitor.errors import InputError
from monitor.readers import as_number, as_path, as_switch, as_tables, as_text, naming, read_table, read_toml
from monitor.soak.plan import LIMITS
from monitor.soak.prober import Target
from monitor.soak.roles import Caller

VERSION = 1
MAX_TARGETS = 1000
_MAX_NAME_CHARACTERS = 100
_INTERVAL_SECONDS, _CALL_SECONDS, _ANSWER_SECONDS = 60.0, 10.0, 15.0
_ONE_CALL_LIMITS = ("min_mos", "min_mos_p5", "max_dead_air", "max_delay", "max_setup", "min_scored")


def read_targets(file: Path, shared: TestOptions) -> list[Target]:
    """Keys above the first `[[target]]` apply to all. Files are found from the folder of this one."""
    readers = {
        "interval": as_number(float, 1, 86400),
        "call_duration": as_number(float, 3, 3600),
        "answer_timeout": as_number(float, 0.1, 300),
        **dict.fromkeys(("user", "auth_user", "password_variable", "proxy", "codec"), as_text),
        **dict.fromkeys(("register", "tcp", "srtp", "dtls"), as_switch),
        **dict.fromkeys(("password_file", "ca_file", "scenario"), lambda value: file.parent / as_path(value)),
        **{name: LIMITS[name] for name in (*_ONE_CALL_LIMITS, "max_delay_growth")},
    }
    with naming(str(file)):
        defaults = read_table(
            read_toml(file, version=VERSION), {**readers, "target": as_tables("target", MAX_TARGETS)}
        )
        if not (tables := defaults.pop("target", None)):
            raise ValueError("needs tables, each headed [[target]]")
        targets: dict[str, Target] = {}
        for number, table in enumerate(tables, 1):
            with naming(f"target {number}"):
                values = read_table(table, {**readers, "name": as_text, "uri": as_text})
                target = _target({**defaults, **values}, shared)
                if targets.setdefault(target.name, target) is not target:
                    raise ValueError(f"the name {target.name!r} is taken")
    if (ports := target.test.rtp_ports) and len(ports[ports[0] % 2 :]) < 2 * len(targets):
        raise InputError(f"--rtp-ports needs an even and an odd port for each of {len(targets)} targets")
    return list(targets.values())


def _target(given: Mapping[str, Any], shared: TestOptions) -> Target:
    values = dict(given)
    name, uri = values.pop("name", None), values.pop("uri", None)
    if not name or not uri:
        raise ValueError("needs a name and a uri")
    if len(name) > _MAX_NAME_CHARACTERS or not name.isprintable():
        raise ValueError(f"name: must be one line of at most {_MAX_NAME_CHARACTERS} characters")
    if (variable := values.pop("password_variable", None)) and not os.environ.get(variable):
        raise ValueError("password_variable: the environment has no variable of that name")
    interval, max_setup = values.pop("interval", _INTERVAL_SECONDS), values.pop("max_setup", None)
    caller = Caller(
        target=parse_uri(uri, values.get("tcp", False)),
        calls=1,
        rate=1,
        call_seconds=values.pop("call_duration", 0 if "scenario" in values else _CALL_SECONDS),
        answer_seconds=values.pop("answer_timeout", _ANSWER_SECONDS),
        repeats=False,
    )
    test = make_test(
        caller, None, 0, replace(shared, **values), variable or PASSWORD_VARIABLE, max_setup=max_setup
    )
    return Target(name, test, interval)
