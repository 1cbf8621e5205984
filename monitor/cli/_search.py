"""The options by which `calls` and `summary` choose calls."""

from typing import Annotated, Any

from typer import Option

from monitor.errors import InputError


def _option(metavar: str, help: str, **more: Any) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Which calls", **more)


At = Annotated[
    str | None, _option("TIME", "In progress around then: 5pm, 'yesterday 14:05', 'Jan 4', 17:30-18:00.")
]
Since = Annotated[str | None, _option("TIME", "In progress then or later: 2h, monday, 'last week'.")]
Until = Annotated[str | None, _option("TIME", "Begun before then. A day is included.")]
Number = Annotated[str | None, _option("DIGITS", "Part of a party's number.")]
Text = Annotated[str | None, _option("TEXT", "Part of a number, name, address, Call-ID, codec or finding.")]
Verdicts = Annotated[
    list[str] | None,
    Option(
        "--verdict",
        metavar="VERDICT",
        rich_help_panel="Which calls",
        help="good, poor, bad, failed or unscored.",
    ),
]
Findings = Annotated[
    list[str] | None,
    Option(
        "--finding",
        metavar="KIND",
        rich_help_panel="Which calls",
        help="With a finding such as talker_echo or one_way.",
    ),
]
UserAgent = Annotated[str | None, _option("TEXT", "Part of a user agent's name.")]
Group = Annotated[str | None, _option("NAME", "Through this group.")]
Party = Annotated[str | None, _option("NAME", "With this party, as `summary --by party` names it.")]
Codec = Annotated[str | None, _option("NAME", "With a stream in this codec.")]
WorseThan = Annotated[
    float | None, _option("MOS", "Either MOS is under this, or audio is missing.", min=1, max=5)
]
Csv = Annotated[bool, Option("--csv", help="Print CSV for a spreadsheet.")]


def parameters(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options under the names that the API has for them."""
    lists = {name: ",".join(options[name] or ()) for name in ("verdict", "finding")}
    return {**options, **lists, "q": options["text"]}


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("give --json or --csv, not both")
