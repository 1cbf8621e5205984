"""Compiles, or loads, every kernel on the road, so that the first call does not wait for one."""

import struct

import numpy as np

from monitor.audio import playout
from monitor.calls.probation import Probation
from monitor.calls.table import StreamTable
from monitor.quality import scorer
from monitor.verdict.flow import Flow, Place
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
        flow = Flow(Place("", "", ""), Place("", "", ""), 0, 0.0)
        flow.add_audio(np.zeros(8000, np.float32), 8000, 0.0)
        flow.listen(1.0, flow)
        scorer.compile_kernels()
