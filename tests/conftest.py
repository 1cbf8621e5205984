import os
import subprocess

import pytest
from hypothesis import settings

from tests.harness import CALLSCOPE, ROOT, Process

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of other people's recordings, which is no part of the repository."""
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the test recordings are not beside this checkout, in ../shared/data")
    return path


@pytest.fixture(scope="session")
def callscope():
    """Run the command as a user does, and return the finished process."""

    def run(*arguments, **options):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "COLUMNS": "200", **options.pop("env", {})}
        options = {"capture_output": True, "text": True, "timeout": 300, "env": environment, **options}
        return subprocess.run([*CALLSCOPE, *map(str, arguments)], **options)

    return run


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """Keep the tests' calls out of the user's own history."""
    monkeypatch.setenv("CALLSCOPE_HISTORY_FILE", str(tmp_path_factory.mktemp("state") / "history.sqlite"))
    monkeypatch.delenv("CALLSCOPE_HISTORY_URL", raising=False)


@pytest.fixture
def spawn(tmp_path):
    """Start background processes that end with the test. A failed test shows what they printed."""
    processes = []

    def start(*command, **options):
        processes.append(Process(command, tmp_path / f"process-{len(processes)}.log", **options))
        return processes[-1]

    start.folder = tmp_path
    yield start
    for process in reversed(processes):
        process.kill_group()
        print(f"$ {' '.join(process.args)}\n{process.output[-3000:]}")
