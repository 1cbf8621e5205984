"""A search, as the command line and the API spell it, and the same search among calls in progress."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from typing import Any, get_args

from monitor.engine.snapshot import LiveStream
from monitor.readers import as_number, naming, several
from monitor.results import Call, FindingKind, Stream, Verdict
from monitor.store import terms, when

MAX_TEXT_LENGTH = 300
EXACT_LABELS = ("group", "party", "codec")


@dataclass(frozen=True, kw_only=True)
class Query:
    """A call must meet every condition that is given."""

    text: str | None = None
    number: str | None = None
    verdicts: tuple[str, ...] = ()
    """Any of them, as with `findings`."""
    findings: tuple[str, ...] = ()
    user_agent: str | None = None
    """Part of one."""
    group: str | None = None
    party: str | None = None
    codec: str | None = None
    worse_than: float | None = None
    since: datetime | None = None
    """In progress at some time from `since` to before `until`."""
    until: datetime | None = None
    id: str | None = None
    call: str | None = None
    zone: tzinfo = UTC
    """The asker's, in which a summary counts days."""

    @cached_property
    def terms(self) -> list[terms.Term]:
        return terms.text_terms(self.text or "") + ([terms.number_term(self.number)] if self.number else [])

    @property
    def labels(self) -> list[tuple[str, str]]:
        return [(label, name) for label in EXACT_LABELS if (name := getattr(self, label))]

    def matches(self, call: Call, streams: Sequence[Stream | LiveStream] | None = None) -> bool:
        """Whether the history would find it. A live call's record has no streams, so they are given apart."""
        streams = call.streams if streams is None else streams
        if self.terms:
            numbers, words = terms.numbers_of(call, streams), terms.words_of(call, streams)
            if not all(term.is_met(numbers, words) for term in self.terms):
                return False
        if self.labels or self.user_agent:
            labels = terms.labels_of(call, streams)
            agents = "\n".join(name for label, name in labels if label == "user_agent")
            if not labels.issuperset(self.labels) or (self.user_agent or "").lower() not in agents.lower():
                return False
        if self.worse_than and ((mos := terms.worst_mos(call, streams)) is None or mos >= self.worse_than):
            return False
        return (
            (not self.verdicts or call.verdict in self.verdicts)
            and (not self.findings or any(finding.kind in self.findings for finding in call.findings))
            and (not self.since or call.ended_at >= self.since)
            and (not self.until or call.started_at < self.until)
            and self.id in (None, call.id, *call.merged_ids)
            and self.call in (None, call.call, *call.call_ids)
        )


def read_query(parameters: Mapping[str, Any]) -> Query:
    """From the parameters of `/api/calls`. An empty one is no condition. Raises `InputError`."""

    def read(name: str, reader: Callable[[str], Any] = str) -> Any:
        value = parameters.get(name)
        if value is None or not (text := terms.clean(str(value)).strip()):
            return None
        with naming(name):
            if len(text) > MAX_TEXT_LENGTH:
                raise ValueError(f"is over the limit of {MAX_TEXT_LENGTH} characters")
            return reader(text)

    offset = read("utc_offset", lambda text: timezone(timedelta(minutes=as_number(int, -1439, 1439)(text))))
    now = datetime.now(read("zone", when.zone_named) or offset or when.local_zone())
    at = read("at", lambda text: when.span_of(text, now)) or (None, None)
    starts = at[0], read("since", lambda text: when.start_of(text, now))
    ends = at[1], read("until", lambda text: when.end_of(text, now, starts[1]))
    return Query(
        text=read("q"),
        number=read("number"),
        verdicts=read("verdict", several(one_of(get_args(Verdict)))) or (),
        findings=read("finding", several(one_of(get_args(FindingKind)))) or (),
        user_agent=read("user_agent"),
        group=read("group"),
        party=read("party"),
        codec=read("codec"),
        worse_than=read("worse_than", as_number(float, 1, 5)),
        since=max(filter(None, starts), default=None),
        until=min(filter(None, ends), default=None),
        id=read("id"),
        call=read("call"),
        zone=now.tzinfo or UTC,
    )


def one_of(names: Collection[str]) -> Callable[[str], str]:
    def read(text: str) -> str:
        if (name := re.sub(r"[\s-]+", "_", text.strip().lower())) not in names:
            raise ValueError(f"must be one of {', '.join(names)}, not {text!r}")
        return name

    return read
