"""The SIP headers that say that two dialogs are legs of one call."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from sipmessage import Request

from monitor.wire.batch import Endpoint
from monitor.wire.sip import MAX_TEXT_CHARACTERS, party, user_of

_SESSION_UUID = re.compile(r"\s*([0-9a-f]{32})\b", re.IGNORECASE)
_REPLACED_CALL_ID = re.compile(r"[?&]replaces=([^&>]*)", re.IGNORECASE)


class Link(NamedTuple):
    """A dialog that seeks a key joins the call of the latest dialog that offered it."""

    key: tuple[object, ...]
    is_offered: bool = True
    is_sought: bool = True


def call_id_link(call_id: str) -> Link:
    return Link(("id", call_id.strip()[:MAX_TEXT_CHARACTERS]))


def invite_links(invite: Request, src: Endpoint, link_headers: Sequence[str]) -> Iterator[Link]:
    """Of a dialog's first INVITE. Each of `link_headers` holds a Call-ID, or a value that legs share."""
    headers = invite.headers
    # RFC 7989. The remote UUID is left alone, since all members of a conference share their focus's.
    if (session := _SESSION_UUID.match(headers.get("Session-ID") or "")) and int(session[1], 16):
        yield Link(("session", session[1].lower()))
    yield from (call_id_link(value) for name in ("X-CID", *link_headers) if (value := headers.get(name)))
    if replaces := headers.get("Replaces"):  # RFC 3891.
        yield call_id_link(replaces.partition(";")[0])
    yield Link(("transfer", src.host, user_of(party(headers.get("To") or "").text)), is_offered=False)


def refer_links(refer: Request, dst: Endpoint) -> Iterator[Link]:
    """Of a transfer (RFC 3515): its recipient will call the target, or take over a consultation with it."""
    target = (refer.headers.get("Refer-To") or refer.headers.get("r") or "")[: 4 * MAX_TEXT_CHARACTERS]
    if replaces := _REPLACED_CALL_ID.search(target):
        yield call_id_link(unquote(replaces[1]).partition(";")[0])
    if user := user_of(party(target).text):
        yield Link(("transfer", dst.host, user), is_sought=False)
