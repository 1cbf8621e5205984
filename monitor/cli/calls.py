from typing import Annotated

from typer import Context, Option

from monitor.cli import _options as shared
from monitor.cli import _search as search


def command(
    context: Context,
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
    id: Annotated[str | None, Option("--id", metavar="ID", help="The call whose record has this id.")] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Show the latest N. By default 50, or all with --csv.")
    ] = None,
    after: Annotated[str | None, Option(metavar="CURSOR", help="Go on where a search stopped.")] = None,
    config: shared.Config = None,
    as_json: shared.Json = False,
    as_csv: search.Csv = False,
) -> None:
    """Find past calls in the history that `watch` keeps."""
    import sys

    from monitor.cli._calls import call_row, call_table
    from monitor.cli._output import Cell, note, out, print_json, printable
    from monitor.cli._streams import stream_table
    from monitor.config import load_settings
    from monitor.store.history import location_of, pages
    from monitor.store.query import read_query
    from monitor.store.spreadsheet import CALL_COLUMNS, call_cells, csv_lines

    search.check_one_format(as_json, as_csv)
    query, limit = read_query(search.parameters(context.params)), limit or (sys.maxsize if as_csv else 50)
    rows: list[list[Cell]] = []
    count = 0
    for index, page in enumerate(pages(location_of(load_settings(config)), query, limit, after)):
        count += len(page.calls)
        if as_csv:
            cells = [call_cells(call, query.zone) for call in page.calls]
            sys.stdout.buffer.write(csv_lines(cells if index else [CALL_COLUMNS, *cells]).encode())
        elif as_json:
            for call in page.calls:
                print_json(call)
        else:
            rows += map(call_row, page.calls)
    if rows:
        out.print(call_table(rows))
    if len(rows) == 1 and page.calls:
        for other in page.calls[0].findings[1:]:
            out.print(f"{other.severity} at {other.start_seconds:.0f} s: {printable(other.summary)}")
        if page.calls[0].streams:
            out.print(stream_table(page.calls[0].streams))
    if not count:
        note("No call matches.")
    if page.next:
        note(f"These are the latest {limit}; --limit shows more, and --after {page.next} the next.")
