from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.store.sqlite import History


@pytest.fixture(params=["sqlite"])
def history(request, tmp_path):
    """An empty history in each database: its `location`, and how to `write` calls to it."""
    with closing(History(path := tmp_path / "history", 36500, 100)) as kept:
        yield SimpleNamespace(location=path, write=kept.write, env={"CALLSCOPE_HISTORY_FILE": str(path)})
