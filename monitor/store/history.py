"""Reading the history, wherever it is kept."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs
from sqlalchemy import Connection

from monitor.settings import Settings
from monitor.store import sqlite
from monitor.store.query import Query
from monitor.store.search import Page, find
from monitor.store.writing import BATCH, store

Location = Path | str
"""An SQLite file, or the URL of a PostgreSQL database."""


def history_path(settings: Settings) -> Path:
    return settings.history_file or platformdirs.user_state_path("callscope") / "history.sqlite"


def location_of(settings: Settings) -> Location:
    """Raises `InputError` for a URL that can never work."""
    if settings.history_url:
        from monitor.store import postgres  # Its driver is optional.

        postgres.describe(settings.history_url)
    return settings.history_url or history_path(settings)


def reading(location: Location) -> AbstractContextManager[Connection]:
    """Raises `InputError` if the history cannot be read."""
    if isinstance(location, Path):
        return sqlite.reading(location)
    from monitor.store import postgres

    return postgres.reading(location)


def prepare(location: Location) -> None:
    """Upgrade a file or create a database's tables, ahead of the first search."""
    if isinstance(location, Path):
        search(location, Query(), 1)
        return
    from monitor.store import postgres

    with postgres.explained(location, "open"), postgres.writable(location):
        pass


def copy(path: Path, url: str) -> int:
    """Store a file's calls in PostgreSQL, and return how many. It can be repeated."""
    from monitor.store import postgres

    count = 0
    prepare(path)
    with postgres.explained(url, "write"), postgres.writable(url) as db:
        for page in pages(path, Query(), sys.maxsize):
            with db.begin():
                store(db, page.calls)
            count += len(page.calls)
    return count


def search(location: Location, query: Query, limit: int = 50, after: str | None = None) -> Page:
    with reading(location) as db:
        return find(db, query, limit, after)


def pages(location: Location, query: Query, limit: int, after: str | None = None) -> Iterator[Page]:
    """Up to `limit` calls, a few at a time. A slow reader holds no transaction open."""
    while limit > 0:
        yield (page := search(location, query, min(limit, BATCH), after))
        limit, after = (limit - BATCH if page.next else 0), page.next
