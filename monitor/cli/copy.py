from pathlib import Path
from typing import Annotated

from typer import Argument

from monitor.cli import _options as shared
from monitor.errors import InputError


def command(
    file: Annotated[Path | None, Argument(help="A history in SQLite. By default `history_file`.")] = None,
    config: shared.Config = None,
) -> None:
    """Copy a host's call history into the shared one at `history_url`.

    A call that is already there is not added again.
    """
    from monitor.cli._output import note
    from monitor.config import load_settings
    from monitor.store.history import copy, history_path

    settings = load_settings(config)
    if not settings.history_url:
        raise InputError(
            "say where to copy it: set CALLSCOPE_HISTORY_URL, or history_url in the --config file"
        )
    note(f"Calls copied: {copy(file or history_path(settings), settings.history_url):,}")
