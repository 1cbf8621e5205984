"""An install, a home and a kernel cache in which nothing can be written, even by root."""

import sys

from tests.harness import CALLSCOPE, ROOT, START_SECONDS


def read_only(*folders):
    mounts = "".join(f"mount --bind -o ro '{folder}' '{folder}' && " for folder in folders)
    return "unshare", "--mount", "sh", "-c", f'{mounts} exec "$@"', "-"


def test_watch_runs_and_says_that_it_keeps_no_history(spawn, tmp_path):
    (state := tmp_path / "state").mkdir()
    watch = spawn(
        *(*read_only(ROOT / "monitor", state), *CALLSCOPE, "watch", "--udp", "5004", "--duration", 0.1),
        env={"XDG_STATE_HOME": str(state), "CALLSCOPE_HISTORY_FILE": ""},
    )
    assert watch.wait(START_SECONDS) == 0
    assert "Read-only file system" in watch.output and "cannot write the history" in watch.output


def test_a_kernel_that_cannot_be_cached_still_runs(spawn, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    program = "from monitor.wire.octets import wrapped; print(wrapped(255, 8))"
    command = (*read_only(ROOT / "monitor", cache), sys.executable, "-c", program)
    process = spawn(*command, env={"NUMBA_CACHE_DIR": str(cache)})
    assert (process.wait(START_SECONDS), process.output) == (0, "-1\n")
