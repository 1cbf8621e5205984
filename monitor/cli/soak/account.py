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
from monitor.sip.uri import TRANSPORTS, Uri

PASSWORD_VARIABLE = "CALLSCOPE_SIP_PASSWORD"
_MAX_PASSWORD_BYTES = 4096
_WEBSOCKET_URL = re.compile(r"(wss?)://([^/]*)(/[!-~]*)?", re.IGNORECASE)


def parse_uri(text: str, tcp: bool = False) -> Uri:
    """A SIP URI, whose `sip:` may be left out."""
    text = re.sub(
        r"^(?:sip(s?):)?",
        lambda scheme: f"sip{(scheme[1] or '').lower()}:",
        text.strip().strip("<>"),
        count=1,
        flags=re.IGNORECASE,
    )
    if re.match(r"sips?:[^@]*:[^@]*@", text):  # The message leaves the URI out, since errors are logged.
        raise InputError(f"a password in a URI shows in the process list; put it in {PASSWORD_VARIABLE}")
    if not text.isprintable() or not (uri := Uri.parse(text)):
        raise InputError(f"{text!r} is not a SIP URI, such as sip:echo@192.0.2.1:5060")
    if uri.transport not in TRANSPORTS:
        raise InputError(f"{text!r}: the transport must be one of {', '.join(TRANSPORTS)}")
    return uri.over("tcp") if tcp and uri.transport == "udp" else uri


def account_of(options: TestOptions, target: Uri | None, variable: str = PASSWORD_VARIABLE) -> Account:
    """An account without a domain is in that of the `target`, or else of the proxy."""
    proxy = _proxy(options.proxy, target, options.tcp) if options.proxy else None
    if not (user := options.user):
        if options.password_file or options.register or options.auth_user:
            raise InputError("a password, --auth-user or --register needs --user")
        return Account(proxy=proxy)
    uri, home = parse_uri(user if "@" in user else f"{user}@invalid"), target or proxy
    name, password = uri.user or "", _password(options.password_file, variable)
    if options.auth_user and not options.auth_user.isprintable():
        raise InputError("--auth-user holds a control character")
    return Account(
        user=name,
        domain=uri._replace(user=None) if "@" in user else home and Uri(home.host, is_sips=home.is_sips),
        credentials=Credentials(options.auth_user or unquote(name), password) if password else None,
        proxy=proxy,
    )


def registrar_of(options: TestOptions, account: Account, target: Uri | None) -> Uri:
    if account.domain and "@" in (options.user or ""):
        return parse_uri(str(account.domain), options.tcp)
    if not (server := target or account.proxy):
        raise InputError("--register needs to know where: give --user NAME@DOMAIN, or --proxy")
    return server._replace(user=None)


def _proxy(text: str, target: Uri | None, tcp: bool) -> Uri:
    """A URI or a WebSocket's URL. One that names no transport is reached as the target would be."""
    if url := _WEBSOCKET_URL.fullmatch(text.strip()):
        proxy = parse_uri(f"{url[2]};transport={url[1].lower()}")._replace(path=url[3] or "/")
    elif not (proxy := parse_uri(text)).names_transport and target and target.names_transport:
        proxy = proxy.over(target.transport)
    elif tcp and proxy.transport == "udp":
        proxy = proxy.over("tcp")
    if target and target.is_sips and proxy.transport not in ("tls", "wss"):
        raise InputError("a sips: URI needs TLS all the way, so the proxy's transport must be tls or wss")
    return proxy


def _password(file: Path | None, variable: str) -> str | None:
    if file is None:
        return os.environ.get(variable)
    with naming(str(file)), file.open("rb") as opened:
        try:
            lines = opened.read(_MAX_PASSWORD_BYTES).decode("utf-8-sig").strip("\r\n").splitlines()
        except UnicodeDecodeError:  # Its own message would quote a part of the password.
            raise ValueError("is not UTF-8 text") from None
        if len(lines) != 1 or not lines[0].isprintable():
            raise ValueError("must hold the password alone, on one line")
    return lines[0]
