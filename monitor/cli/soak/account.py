"""Whom a test calls, and as whom: SIP URIs and passwords as users give them."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from monitor.cli.soak.options import TestOptions
from monitor.errors import InputError
from monitor.readers import naming
from monitor.sip.dialog import Account
from monitor.sip.digest import Credentials
from monitor.sip.uri import Uri

PASSWORD_VARIABLE = "CALLSCOPE_SIP_PASSWORD"
_MAX_PASSWORD_BYTES = 4096


def parse_uri(text: str, tcp: bool = False) -> Uri:
    """A SIP URI, whose `sip:` may be left out."""
    text = re.sub(r"^(sip:)?", "sip:", text.strip().strip("<>"), count=1, flags=re.IGNORECASE)
    if text.lower().startswith("sip:sips:"):
        raise InputError("SIP over TLS (sips:) is not supported; use UDP or TCP")
    if re.match(r"sip:[^@]*:[^@]*@", text):  # The message leaves the URI out, since errors are logged.
        raise InputError(f"a password in a URI shows in the process list; put it in {PASSWORD_VARIABLE}")
    if not text.isprintable() or not (uri := Uri.parse(text)):
        raise InputError(f"{text!r} is not a SIP URI, such as sip:echo@192.0.2.1:5060")
    if uri.transport not in ("udp", "tcp"):
        raise InputError(f"{text!r}: the transport must be udp or tcp")
    return uri.over_tcp() if tcp else uri


def account_of(options: TestOptions) -> Account:
    proxy = parse_uri(options.proxy, options.tcp) if options.proxy else None
    if not (user := options.user):
        if options.password_file or options.register:
            raise InputError("a password or --register needs --user")
        return Account(proxy=proxy)
    uri = parse_uri(user if "@" in user else f"{user}@invalid")
    name, password = uri.user or "", _password(options.password_file)
    return Account(
        user=name,
        domain=Uri(uri.host, uri.port) if "@" in user else None,
        credentials=Credentials(unquote(name), password) if password else None,
        proxy=proxy,
    )


def registrar_of(account: Account, target: Uri | None, tcp: bool) -> Uri:
    if account.domain:
        return account.domain.over_tcp() if tcp else account.domain
    if not (server := target or account.proxy):
        raise InputError("--register needs to know where: give --user NAME@DOMAIN, or --proxy")
    return server._replace(user=None)


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get(PASSWORD_VARIABLE)
    with naming(str(file)), file.open("rb") as opened:
        try:
            lines = opened.read(_MAX_PASSWORD_BYTES).decode("utf-8-sig").strip("\r\n").splitlines()
        except UnicodeDecodeError:  # Its own message would quote a part of the password.
            raise ValueError("is not UTF-8 text") from None
        if len(lines) != 1 or not lines[0].isprintable():
            raise ValueError("must hold the password alone, on one line")
    return lines[0]
