"""What keeping evidence adds to the CPU time of judging calls, on a simulated clock."""

import tempfile
import time
from itertools import groupby
from pathlib import Path

from benchmarks.common import RATE, Table
from monitor.engine.engine import Engine
from monitor.settings import Settings
from monitor.store.evidence.keeper import keeping
from monitor.synth.encode import encode
from monitor.wire.batch import Datagram, PacketBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, in_order, lose, rtp

SECONDS, BATCHES_A_SECOND, BATCHES_A_TICK = 50, 20, 4


def evidence(plan):
    calls, rows = plan.pick(20, 100), []
    for bad in (calls // 10, calls):
        batches = _traffic(plan, calls, bad)
        for audio in (True, False):
            with tempfile.TemporaryDirectory() as folder:
                settings = Settings(keep_evidence=Path(folder), audio=audio, pair_legs=False)
                _run(batches[:200], settings)  # Loads the kernels.
                engine_seconds, evidence_seconds = _run(batches, settings)
            name = f"{calls}, {bad} of them bad" + ("" if audio else ", with `--no-audio`")
            rows.append((name, engine_seconds, evidence_seconds, 100 * evidence_seconds / engine_seconds))
    yield Table(f"CPU time of {SECONDS} s of calls", ["Calls", "Engine, s", "Evidence, s", "%"], rows)


def _traffic(plan, calls, bad):
    payloads = [row.tobytes() for row in encode(plan.speech(2 * SECONDS), RATE, "PCMU").payloads]
    parts = []
    for number in range(calls):
        ends = [end._replace(port=end.port + 2 * number) for end in (ALICE, BOB)]
        dialog = Dialog(f"call-{number}", *ends)
        parts += dialog.invite(), dialog.bye(SECONDS)
        for side, (src, dst) in enumerate((ends, ends[::-1])):
            shift = 37 * number + 50 * SECONDS * side
            packets = [
                Datagram(
                    EPOCH + n / 50,
                    src,
                    dst,
                    rtp(n, 160 * n, payloads[(n + shift) % len(payloads)], ssrc=src.port),
                )
                for n in range(50 * SECONDS)
            ]
            parts.append(lose(packets, 0.2 if side and number < bad else 0, start=15, seed=number))
    steps = groupby(in_order(*parts), lambda own: int(own.time * BATCHES_A_SECOND))
    return [PacketBatch.of("test", list(due)) for _, due in steps]


def _run(batches, settings):
    """The engine's share is this thread's time in it. All else is the keeper's, on either of its threads."""
    engine, engine_seconds = Engine(settings), 0.0
    with keeping(settings) as keeper:
        began = time.process_time()
        for index, batch in enumerate(batches):
            keeper.add(batch)
            engine.feed(batch)
            if index % BATCHES_A_TICK == 0:
                engine_seconds -= time.thread_time()
                progress = engine.tick(batch.packets["time"][-1])
                engine_seconds += time.thread_time()
                keeper.take(progress, engine.snapshot)
                keeper.wait()
    return engine_seconds, time.process_time() - began - engine_seconds
