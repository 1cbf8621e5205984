"""Keeping evidence as `watch` does, on a simulated clock."""

from itertools import groupby

from monitor.engine.engine import Engine
from monitor.settings import Settings
from monitor.store.evidence.keeper import keeping
from monitor.wire.batch import PacketBatch
from tests.captures import EPOCH, in_order


def kept(folder, *parts, **settings):
    """The calls of this traffic. Their evidence is in `folder`."""
    settings = Settings(keep_evidence=folder, **settings)
    engine, calls = Engine(settings), []
    seconds = {
        second: [*due] for second, due in groupby(in_order(*parts), lambda own: (own.time - EPOCH) // 1)
    }
    with keeping(settings) as keeper:
        for second in range(int(min(seconds)), int(max(seconds)) + 5):
            keeper.add(batch := PacketBatch.of("test", seconds.get(second, [])))
            engine.feed(batch)
            keeper.take(progress := engine.tick(EPOCH + second + 1), engine.snapshot)
            calls += progress.calls
            keeper.wait()
        keeper.take(progress := engine.finish(), engine.snapshot)
    return calls + progress.calls
