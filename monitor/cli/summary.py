import math
from typing import Annotated, Any

from typer import Context, Option

from monitor.cli import _options as shared
from monitor.cli import _search as search

_BARS = "▁▂▃▄▅▆▇█"
_CSV_COLUMNS = ("calls", "bad_ratio", "top_finding", "failed_ratio", "setup_seconds")


def command(
    context: Context,
    by: Annotated[str, Option(metavar="KEY", help="group, user_agent, party, codec or day.")] = "group",
    at: search.At = None,
    since: search.Since = None,
    until: search.Until = None,
    number: search.Number = None,
    text: search.Text = None,
    verdict: search.Verdicts = None,
    finding: search.Findings = None,
    user_agent: search.UserAgent = None,
    group: search.Group = None,
    party: search.Party = None,
    codec: search.Codec = None,
    worse_than: search.WorseThan = None,
    limit: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Show the worst N.")] = 50,
    config: shared.Config = None,
    as_json: shared.Json = False,
    as_csv: search.Csv = False,
) -> None:
    """Rank the groups, user agents, parties, codecs or days of past calls."""
    import sys

    from monitor.cli._output import note, out, print_json, table
    from monitor.config import load_settings
    from monitor.store.history import location_of, reading
    from monitor.store.query import read_query
    from monitor.store.spreadsheet import csv_lines
    from monitor.store.summary import read_key, summarise

    search.check_one_format(as_json, as_csv)
    query, by = read_query(search.parameters(context.params)), read_key(by)
    with reading(location_of(load_settings(config))) as db:
        rows = summarise(db, query, by, limit).rows
    if as_csv:
        columns = (by, *_CSV_COLUMNS)
        sys.stdout.buffer.write(
            csv_lines([columns, *([row[name] for name in columns] for row in rows)]).encode()
        )
    elif as_json:
        for row in rows:
            print_json(row)
    elif rows:
        headers = [
            by.replace("_", " ").capitalize(),
            "Calls",
            "Bad",
            "Top finding",
            "Failed",
            "Set-up s",
            "Trend",
        ]
        out.print(table(headers, ([row[by], *_cells(row)] for row in rows)))
    if not rows:
        note("No call matches.")


def _cells(row: dict[str, Any]) -> list[Any]:
    highest = max(filter(None, row["trend"]), default=1)
    bars = (
        " " if own is None else _BARS[math.ceil(own / highest * (len(_BARS) - 1))] for own in row["trend"]
    )
    bad, failed = (f"{row[name]:6.1%}" for name in ("bad_ratio", "failed_ratio"))
    return [row["calls"], bad, row["top_finding"], failed, row["setup_seconds"], "".join(bars)]
