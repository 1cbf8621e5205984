"""Reading the history, wherever it is kept."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs
from sqlalchemy import Connection

from monitor.settings import Settings
from monitor.store import sqlite
from monitor.store.query import Query
from monitor.store.search import Page, find
from monitor.store.writing import BATCH

Location = Path


def history_path(settings: Settings) -> Path:
    return settings.history_file or platformdirs.user_state_path("callscope") / "history.sqlite"


def location_of(settings: Settings) -> Location:
    return history_path(settings)


def reading(location: Location) -> AbstractContextManager[Connection]:
    """Raises `InputError` if the history cannot be read."""
    return sqlite.reading(location)


def search(location: Location, query: Query, limit: int = 50, after: str | None = None) -> Page:
    with reading(location) as db:
        return find(db, query, limit, after)


def pages(location: Location, query: Query, limit: int, after: str | None = None) -> Iterator[Page]:
    """Up to `limit` calls, a few at a time. A slow reader holds no transaction open."""
    while limit > 0:
        yield (page := search(location, query, min(limit, BATCH), after))
        limit, after = (limit - BATCH if page.next else 0), page.next
