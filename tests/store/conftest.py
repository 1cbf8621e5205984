from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.store.postgres import SharedHistory
from monitor.store.sqlite import History
from tests.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres("fsync=off")) as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def history(request, tmp_path):
    """An empty history in each database: its `location`, how to `write` calls, and a command's `env`."""
    if request.param == "sqlite":
        with closing(History(path := tmp_path / "history", 36500, 100)) as kept:
            yield SimpleNamespace(location=path, write=kept.write, env={"CALLSCOPE_HISTORY_FILE": str(path)})
    else:
        with closing(SharedHistory(url := request.getfixturevalue("url"), "run", "test", 14)) as kept:
            env = {"CALLSCOPE_HISTORY_URL": url}
            yield SimpleNamespace(location=url, write=lambda calls: kept.write(calls, []), env=env)
