from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from monitor.cli import _options

_COLOURS = {"no_worse": "green", "worse": "red", "inconclusive": "yellow"}


def command(
    a: Annotated[Path, Argument(metavar="A", help="The --report folder of the build to compare with.")],
    b: Annotated[Path, Argument(metavar="B", help="That of the new build, run with the same options.")],
    tolerance: Annotated[
        float, Option(min=0, max=4, metavar="X", help="A loss of MOS up to this is no regression.")
    ] = 0.05,
    as_json: _options.Json = False,
) -> None:
    """Compare the soak reports of two builds, window by window.

    Exit status: 0 B is no worse, 1 B is worse, 2 bad usage, 3 inconclusive.
    """
    from monitor.cli._output import out, print_json, printable, table, warn
    from monitor.soak.comparison import EXIT_STATUSES, compare
    from monitor.soak.stored import read_report

    result = compare(read_report(a), read_report(b), tolerance)
    if as_json:
        print_json(result)
        raise Exit(EXIT_STATUSES[result.verdict])
    for warning in result.warnings:
        warn(warning)
    rows = [
        (
            ": ".join(filter(None, (each.part, each.name))),
            each.a,
            each.b,
            f"{each.difference:+.3f}",
            None if each.low is None else f"{each.low:+.3f} to {each.high:+.3f}",
            each.windows,
        )
        for each in result.differences
    ]
    if rows:
        out.print(table(("Measure", "A", "B", "B - A", "95% interval", "Windows"), rows))
    out.print(result.verdict.replace("_", " ").upper(), style=f"bold {_COLOURS[result.verdict]}")
    for reason in result.reasons:
        out.print(f"  {printable(reason)}", soft_wrap=True)
    raise Exit(EXIT_STATUSES[result.verdict])
