"""Calls and summaries as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from datetime import tzinfo

from monitor.results import Call
from monitor.store.terms import party_names

CALL_COLUMNS = (
    *("id", "started_at", "ended_at", "seconds", "caller", "callee", "verdict", "finding", "host", "group"),
    *("summary", "status", "setup_seconds", "mos", "network_mos", "caller_user_agent", "callee_user_agent"),
    *("codecs", "call_id", "monitor", "in_progress"),
)


def call_cells(call: Call, zone: tzinfo) -> list[object]:
    """The finding is the worst one."""
    worst = call.findings[0] if call.findings else None
    return [
        call.id,
        *(time.astimezone(zone).isoformat(timespec="seconds") for time in (call.started_at, call.ended_at)),
        (call.ended_at - call.started_at).total_seconds(),
        *party_names(call),
        call.verdict,
        *((worst.kind, worst.host, worst.group, worst.summary) if worst else [None] * 4),
        call.status,
        call.setup_seconds,
        call.mos,
        call.network_mos,
        *([party.user_agent for party in call.parties] or [None] * 2),
        " ".join(dict.fromkeys(stream.codec for stream in call.streams if stream.codec)),
        call.call_id,
        call.monitor,
        call.in_progress,
    ]


def csv_lines(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula, or dropping a number's + or 0."""
    if isinstance(value, float):
        return round(value, 3)
    if not isinstance(value, str):
        return value
    text = "".join(char if char.isprintable() else " " for char in value)
    loses_digits = text.isdecimal() and (text.startswith("0") or len(text) > 11)
    return f"'{text}" if loses_digits or text.lstrip().startswith(("=", "+", "-", "@")) else text
