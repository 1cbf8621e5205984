"""What a call can be found by, and what typed text looks for. Live calls and past ones share these rules."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from monitor.engine.snapshot import LiveStream
from monitor.results import Call, Stream
from monitor.wire.sip import user_of

Streams = Iterable[Stream | LiveStream]

MAX_NAME_LENGTH = 200
_MAX_NUMBERS_LENGTH, _MAX_WORDS_LENGTH = 500, 8000
_PUNCTUATION = re.compile(r"\(0\)|[\s+().\-/\u2010-\u2015]")  # With the trunk prefix in +44 (0)20.
_LOCAL_DIGITS, _MAX_PREFIX_DIGITS = 7, 12
_DIGITS_AFTER_PREFIX = 5  # Zeros before fewer digits than this are part of what is sought.


class Term(NamedTuple):
    """Met by a call whose `numbers` hold any of these numbers, or whose `words` hold this word."""

    numbers: tuple[str, ...]
    word: str | None = None

    def is_met(self, numbers: str, words: str) -> bool:
        return any(own in numbers for own in self.numbers) or (self.word is not None and self.word in words)


def number_term(text: str) -> Term:
    """Part of a number, or a whole one with a prefix that the call lacked: 00, 0, +1 or an area code."""
    typed = _dialled(user_of(text)) or clean(text)
    if not typed.isdecimal() or len(bare := typed.lstrip("0")) < _DIGITS_AFTER_PREFIX:
        return Term((typed,))
    cuts = range(1, min(len(bare) - _LOCAL_DIGITS, _MAX_PREFIX_DIGITS) + 1)
    return Term((bare, *(f" {bare[cut:]} " for cut in cuts)))


def text_terms(text: str) -> list[Term]:
    """A call must meet them all. A number is one term however it is spaced, and so is each other word."""
    parts = [text.strip()] if _dialled(text).isdecimal() else text.split()
    return [
        Term(number_term(part).numbers if _dialled(part).isdecimal() else (), folded(part)) for part in parts
    ]


def numbers_of(call: Call, streams: Streams) -> str:
    """The numbers or user names on all legs, each between spaces, with and without its leading zeros."""
    parties = dict.fromkeys(text for leg in (call, *streams) for text in (leg.caller, leg.callee) if text)
    numbers = [_dialled(user_of(party)) for party in parties]
    spellings = dict.fromkeys(own for number in numbers for own in (number, number.lstrip("0")) if own)
    return f" {' '.join(spellings)[:_MAX_NUMBERS_LENGTH]} "


def words_of(call: Call, streams: Streams) -> str:
    """All else that a call may be known by."""
    names = [call.call, *call.call_ids, call.caller, call.callee, call.monitor, call.verdict]
    names.append(str(call.status) if call.status and call.status >= 300 else None)
    kinds: list[str | None] = [finding.kind for finding in call.findings]
    for party in call.parties:
        names += party.host, party.group, party.user_agent
    for stream in streams:
        names += stream.caller, stream.callee, stream.src, stream.dst, stream.ssrc
        names += stream.call_id, stream.group, stream.codec, stream.user_agent
        kinds += stream.audio_fault, (stream.score if isinstance(stream, LiveStream) else stream).cause
    names += (own for kind in filter(None, kinds) for own in (kind, kind.replace("_", "-")))
    names += (own for finding in call.findings for own in (finding.group, finding.summary))
    return folded("\n".join(dict.fromkeys(filter(None, names))))[:_MAX_WORDS_LENGTH]


def labels_of(call: Call, streams: Streams) -> set[tuple[str, str]]:
    """Its groups, user agents, parties and codecs, and the names of its other legs."""
    return {(label, clean(name)[:MAX_NAME_LENGTH]) for label, name in _labels(call, streams) if name}


def party_names(call: Call) -> list[str | None]:
    """The caller's and the callee's number or user name, or without SIP their addresses."""
    hosts = [party.host for party in call.parties] or [None, None]
    texts = call.caller, call.callee
    return [(text and user_of(text)) or host for text, host in zip(texts, hosts, strict=False)]


def worst_mos(call: Call, streams: Streams) -> float | None:
    """The lowest MOS or network MOS, and 0 where audio was one-way or missing."""
    scores = [call.mos, call.network_mos]
    for stream in streams:
        scores += (stream.score if isinstance(stream, LiveStream) else stream).mos, stream.network_mos
    return 0.0 if call.audio_fault else min(filter(None, scores), default=None)


def folded(text: str) -> str:
    """Without letter case and accents."""
    text = clean(text).casefold()
    if text.isascii():
        return text
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def clean(text: str) -> str:
    """Text that both databases take: valid Unicode with no NUL."""
    return text.encode(errors="replace").decode().replace("\0", "\ufffd")


def _labels(call: Call, streams: Streams) -> Iterator[tuple[str, str | None]]:
    yield from (("merged_id", id) for id in call.merged_ids)
    yield from (("call_id", id) for id in call.call_ids if id != call.call)
    yield from (("party", name) for name in party_names(call))
    yield from (("group", finding.group) for finding in call.findings)
    for party in call.parties:
        yield from (("group", party.group), ("user_agent", party.user_agent))
    for stream in streams:
        yield from (("group", stream.group), ("user_agent", stream.user_agent), ("codec", stream.codec))


def _dialled(text: str) -> str:
    """Text that is copied from a contact card holds invisible marks."""
    return "".join(filter(str.isprintable, _PUNCTUATION.sub("", folded(text))))
