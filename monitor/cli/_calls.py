"""Calls in a terminal, as a table and as log lines."""

from collections.abc import Iterable
from datetime import timedelta

from rich.table import Table
from rich.text import Text

from monitor.cli._output import Cell, log_line, mos_cell, table
from monitor.results import Call, Finding, Verdict
from monitor.wire.sip import user_of

_COLOURS: dict[Verdict, str] = {
    "good": "green",
    "poor": "yellow",
    "bad": "red",
    "failed": "red",
    "unscored": "dim",
}
HEADERS = ("Started", "Length", "From", "To", "Verdict", "MOS", "What happened")


def call_table(rows: Iterable[list[Cell]]) -> Table:
    return table(HEADERS, rows)


def call_row(call: Call) -> list[Cell]:
    names = (
        user_of(text) if text else party.host
        for text, party in zip((call.caller, call.callee), call.parties, strict=True)
    )
    return [
        f"{call.started_at.astimezone():%Y-%m-%d %H:%M:%S}",
        str(timedelta(seconds=round((call.ended_at - call.started_at).total_seconds())))
        + "+" * call.in_progress,
        *names,
        Text(call.verdict, style=_COLOURS.get(call.verdict, "")),
        mos_cell(call.mos),
        _what_happened(call),
    ]


def _what_happened(call: Call) -> str | None:
    if call.verdict == "failed":
        return f"The call was refused with {call.status}" if call.status else "The INVITE got no answer"
    if call.findings:
        worst, more = call.findings[0], len(call.findings) - 1
        return (
            f"At {timedelta(seconds=int(worst.start_seconds))}: {worst.summary}"
            + f" (and {more} more)" * bool(more)
        )
    return f"Not answered: {call.status}" if call.status and call.status >= 300 else None


def finding_line(call: Call, finding: Finding) -> str:
    """Without the finding's sentence, which names the parties."""
    fields = {
        "kind": finding.kind,
        "host": finding.host,
        "group": finding.group,
        "at_seconds": finding.start_seconds,
    }
    return log_line(finding.severity, {**fields, **finding.measures, "call": call.call})


def end_line(call: Call) -> str:
    fields = {
        "verdict": call.verdict,
        "kinds": ",".join(dict.fromkeys(own.kind for own in call.findings if own.severity != "note")) or None,
        "status": call.status,
        "seconds": (call.ended_at - call.started_at).total_seconds(),
        "mos": call.mos,
        "network_mos": call.network_mos,
        "call": call.call,
    }
    return log_line("ended", fields)
