"""Three monitors' outputs store 100,000 calls, while PostgreSQL stops for a minute and one is killed."""

import sys
import time
import uuid
from contextlib import ExitStack, closing
from dataclasses import replace

from benchmarks.common import Table, median_seconds
from monitor.config import load_settings
from monitor.export.outputs import open_outputs
from monitor.store.history import prepare, search
from monitor.store.query import Query
from tests.export.made import past_call
from tests.harness import Process, wait_for
from tests.postgres import Postgres

CALLS, BATCH, OUTAGE_SECONDS, CALLS_A_SECOND = 100_000, 50, 60, 250
SHARES = (0, 33_300, 66_600, CALLS)


def outage(plan):
    with closing(Postgres()) as server, ExitStack() as stack:
        prepare(url := server.new_database())

        def start(monitor, first):
            env = {
                "CALLSCOPE_HISTORY_URL": url,
                "CALLSCOPE_HISTORY_FILE": str(plan.folder / f"history-{monitor}"),
            }
            command = sys.executable, "-m", "benchmarks.outage", first, SHARES[monitor + 1]
            process = Process(command, plan.folder / f"monitor-{first}.log", env=env)
            stack.callback(process.kill_group)
            return process

        def count(what="*"):
            return server.sql(f"SELECT count({what}) FROM calls", url)[0][0]

        def is_drained():
            time.sleep(3)
            return count() >= CALLS

        monitors = [start(monitor, first) for monitor, first in enumerate(SHARES[:-1])]
        wait_for(lambda: time.sleep(1) or count() > CALLS // 10, 600)
        server.stop("immediate")
        time.sleep(OUTAGE_SECONDS / 2)
        monitors[0].kill_group()
        start(0, max(int(line) for line in monitors[0].output.splitlines() if line.isdecimal()))
        time.sleep(OUTAGE_SECONDS / 2)
        server.start()
        wait_for(is_drained, 1200)
        server.sql("VACUUM ANALYZE", url)
        rows = [
            ("Calls that ended", CALLS),
            ("Rows", count()),
            ("Different Call-IDs", count("DISTINCT call")),
            ("Bytes a call", server.sql("SELECT pg_database_size(current_database())", url)[0][0] // CALLS),
            (
                "A search by text, ms",
                1000 * median_seconds(lambda: search(url, Query(text="nobody")), runs=3),
            ),
        ]
    yield Table("A shared history through an outage", ["", "Count"], rows)


def store(first, last):
    """Prints how far it has come, once those calls are on its own disk."""
    made = past_call(timeline=(), callee="sip:100@pbx.example")
    with open_outputs(load_settings()) as outputs:
        for start in range(first, last, BATCH):
            outputs.history.write(
                [
                    replace(
                        made,
                        id=uuid.uuid5(uuid.NAMESPACE_OID, str(n)).hex,
                        call=f"call-{n}",
                        caller=f"tel:{n:09}",
                    )
                    for n in range(start, start + BATCH)
                ]
            )
            print(start + BATCH, flush=True)
            time.sleep(BATCH / CALLS_A_SECOND)
        time.sleep(3600)


if __name__ == "__main__":
    store(*map(int, sys.argv[1:]))
