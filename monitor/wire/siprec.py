"""The metadata of a SIPREC recording session (RFC 7865): who sends the stream with each SDP label."""

import re
from xml.etree import ElementTree

from sipmessage import Request

from monitor.wire.sip import MAX_TEXT_CHARACTERS, party

MAX_ENTRIES = 64
"""Participants, and streams, of one session."""
_ROOT = re.compile(rb"<((?:[\w.-]{1,32}:)?recording)[\s>]")


def is_recording_session(invite: Request) -> bool:
    """RFC 7866 asks for both the option tag and the feature tag. Not every client sends both."""
    headers = invite.headers
    return (
        any("siprec" in value.lower() for value in headers.getlist("Require"))
        or "+sip.src" in (headers.get("Contact") or "")
        or b"urn:ietf:params:xml:ns:recording" in invite.body
    )


class Metadata:
    """All that has been said so far. The forms of the RFC's drafts, which SBCs still send, are read too."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """Of the participants, by id, in the order of their first mention."""
        self._labels: dict[str, str] = {}
        self._senders: dict[str, str] = {}

    def sender_of(self, label: str | None) -> str | None:
        """The participant's id."""
        streams = (stream for stream, own in reversed(self._labels.items()) if own == label)
        return next(filter(None, map(self._senders.get, streams)), None)

    def update(self, body: bytes) -> None:
        """Take a complete or partial snapshot from a message's body. A malformed one changes nothing."""
        if (root := _root(body)) is None:
            return
        senders: dict[str, str] = {}
        for element in root.iter():
            kind, id = _name(element), (element.get("participant_id") or element.get("id") or "").strip()
            if kind == "stream" and (label := element.findtext("{*}label")):
                _put(self._labels, (element.get("stream_id") or id).strip(), label.strip())
            elif kind in ("participant", "participantstreamassoc"):
                if (name := element.find("{*}nameID")) is not None:
                    _put(self.names, id, _party_text(name))
                for sent in element.iterfind(
                    "{*}send"
                ):  # Of a mixed stream, the first sender stands for all.
                    senders.setdefault("".join(sent.itertext()).strip(), id)
        for stream, id in senders.items():
            _put(self._senders, stream, id)


def _root(body: bytes) -> ElementTree.Element | None:
    """Only the root element is parsed. So there is no document type, and no entity can be declared."""
    if not (start := _ROOT.search(body)) or (end := body.rfind(b"</" + start[1])) < 0:
        return None
    try:
        return ElementTree.fromstring(
            (body[start.start() : end] + b"</%s>" % start[1]).decode(errors="replace")
        )
    except ElementTree.ParseError:
        return None


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _party_text(name_id: ElementTree.Element) -> str:
    uri, name = party(name_id.get("aor") or "").text, " ".join((name_id.findtext("{*}name") or "").split())
    uri = uri if ":" in uri or not uri else f"sip:{uri}"
    return f"{name} <{uri}>" if name and uri else uri or name


def _put(table: dict[str, str], key: str, value: str) -> None:
    if key in table or len(table) < MAX_ENTRIES:
        table[key] = value[:MAX_TEXT_CHARACTERS]
