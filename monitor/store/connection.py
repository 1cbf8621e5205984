"""SQLAlchemy over one connection of a database's own driver."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext


def connect(dialect: str, open_driver: Callable[[], Any]) -> Connection:
    """Errors are the driver's own. SQLAlchemy's would quote a statement's values, which name callers."""
    engine = create_engine(f"{dialect}://", creator=open_driver, poolclass=NullPool, hide_parameters=True)
    event.listen(engine, "handle_error", _driver_error, retval=True)
    return engine.connect()


def _driver_error(context: ExceptionContext) -> BaseException:
    return context.original_exception
