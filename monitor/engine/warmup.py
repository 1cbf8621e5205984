"""Compiles, or loads, every kernel on the road, so that the first call does not wait for one."""

import struct

import numpy as np

from monitor.audio import playout
from monitor.calls.probation import Probation
from monitor.calls.table import StreamTable
from monitor.engine.dead_line import is_digital_silence
from monitor.quality import scorer
from monitor.wire.batch import Datagram, Endpoint, PacketBatch
from monitor.wire.rtp import Sorter


def compile_kernels(with_scorer: bool) -> None:
    end = Endpoint(0, 0, 0)
    batch = PacketBatch.of("", [Datagram(0.0, end, end, struct.pack("!BBH8x", 0x80, 0, n)) for n in (1, 2)])
    packets, table, probation = Sorter().sort(batch).rtp, StreamTable(1, 1.0), Probation()
    probation.add(table.look_up(packets, batch.tap), batch.data)
    probation.release(0.0, 1, 1)
    table.close(table.open(packets[0]))
    table.report(table.count(packets), np.zeros(0, np.bool_))
    playout.compile_kernels()
    if with_scorer:
        is_digital_silence(np.zeros(1, np.float32))
        scorer.compile_kernels()
