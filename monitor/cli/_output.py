"""What every command prints with. Text from users or the wire stays text: no markup, no escape codes."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.export.records import to_json
from monitor.results import SATISFACTION, satisfaction

Cell = Text | str | int | float | None

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
if not out.is_terminal and "COLUMNS" not in os.environ:
    out.width = 400  # A file or pipe gets each row on one line.

_COLOURS = dict(
    zip(
        (words for _, words in SATISFACTION),
        ("green", "green", "yellow", "dark_orange", "red", "red"),
        strict=True,
    )
)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive the terminal or forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def note(message: str) -> None:
    """Tell the user something on standard error, which leaves standard output to the results."""
    err.print(printable(message), soft_wrap=True)


def warn(message: str) -> None:
    err.print(f"warning: {printable(message)}", style="yellow", soft_wrap=True)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


logging.getLogger("monitor").addHandler(_Warnings(logging.WARNING))


@contextmanager
def compile_notice(then: Callable[[], None] | None = None) -> Iterator[None]:
    """Explain the wait, once, if a kernel is not in the cache. In that case `then` compiles any others."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, compiling: Any) -> None:
            if not self.told:
                self.told = True
                note("Compiling for this machine. That takes up to a minute, the first time only.")

        def on_end(self, compiled: Any) -> None:
            pass

    with event.install_listener("numba:compile", listener := Listener()):
        yield
    if listener.told and then:
        then()


def print_json(record: Any) -> None:
    """Print a dataclass or mapping as one line of JSON."""
    print(to_json(record), flush=True)


def log_line(event: str, fields: Mapping[str, object]) -> str:
    """The event, and `name=value` for each field that is known."""
    values = {name: f"{value:.2f}" if isinstance(value, float) else value for name, value in fields.items()}
    pairs = (
        f"{name}={printable(str(value))}".replace(" ", r"\x20")
        for name, value in values.items()
        if value is not None
    )
    return " ".join((event, *pairs))


def mos_cell(mos: float | None, *, words: bool = False) -> Cell:
    """A MOS in the colour of its G.107 satisfaction class, and on request with that class's words."""
    if mos is None:
        return None
    rating = satisfaction(mos)
    return Text(f"{mos:.2f} {rating}" if words else f"{mos:.2f}", style=_COLOURS[rating])


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, title: str | None = None) -> Table:
    """A table for `out.print`. Floats get two decimals, `None` a dash, and columns of numbers align right."""
    rows = list(rows)
    result = Table(box=box.SIMPLE_HEAD, title=title and as_text(title), pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        numeric = any(isinstance(row[index], int | float) for row in rows)
        result.add_column(as_text(header), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(as_text, row))
    return result


def as_text(cell: Cell) -> Text:
    match cell:
        case Text():
            return cell
        case None:
            return Text("-", style="dim")
        case float():
            return Text(f"{cell:.2f}")
        case _:
            return Text(printable(str(cell)))
