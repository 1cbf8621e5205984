"""The engine's snapshot as Prometheus metrics. docs/metrics.md describes each one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from monitor.engine.snapshot import LiveStream, Snapshot
from monitor.export.families import counter, gauge
from monitor.export.fleet import fleet_metrics
from monitor.export.outputs import RecoveringHistory
from monitor.export.series import STREAM_LABELS, StreamSeries, labels_of
from monitor.export.spool import Output
from monitor.settings import Settings
from monitor.verdict.capture import Doubt

_MAX_LABEL_LENGTH = 128
_INFO_LABELS = (*STREAM_LABELS, "codec", "call_id", "state", "method", "reference", "scale", "cause")

_STREAM_GAUGES: Mapping[str, tuple[str, Callable[[LiveStream], float | None]]] = {
    "mos": ("How the latest window sounds, from 1 to 5.", lambda s: s.score.mos),
    "nsim": ("Similarity to the reference, from 0 to 1.", lambda s: s.score.nsim),
    "noisiness": ("Freedom from noise, from 1 to 5.", lambda s: s.score.noisiness),
    "discontinuity": ("Freedom from gaps, from 1 to 5.", lambda s: s.score.discontinuity),
    "coloration": ("Naturalness of the spectrum, from 1 to 5.", lambda s: s.score.coloration),
    "loudness": ("Comfort of the level, from 1 to 5.", lambda s: s.score.loudness),
    "network_mos": ("The E-model's MOS, from packets alone.", lambda s: s.network_mos),
    "loss_ratio": ("Share of the latest window's packets that were lost.", lambda s: s.loss_ratio),
    "jitter_seconds": ("RFC 3550 interarrival jitter.", lambda s: s.jitter_seconds),
    "delay_seconds": ("Lag behind the reference.", lambda s: s.score.delay_seconds),
    "round_trip_seconds": ("Round-trip time from RTCP.", lambda s: s.round_trip_seconds),
    "reported_loss_ratio": (
        "Loss that the receiver reports in RTCP.",
        lambda s: s.reported.loss_ratio if s.reported else None,
    ),
    "reported_jitter_seconds": (
        "Jitter that the receiver reports in RTCP.",
        lambda s: s.reported.jitter_seconds if s.reported else None,
    ),
    "reported_mos": (
        "Listening quality that the receiver reports in RTCP XR.",
        lambda s: s.reported.mos if s.reported else None,
    ),
}


class Metrics:
    """Renders scrapes, one at a time."""

    def __init__(
        self,
        settings: Settings,
        spools: Sequence[Output] = (),
        collectors: Iterable[Collector] = (),
        history: RecoveringHistory | None = None,
    ) -> None:
        self._series = StreamSeries(settings.max_stream_series, settings.max_new_series_per_minute)
        self._spools, self._history, self._snapshot = spools, history, Snapshot()
        self._groups = {group.name for group in settings.groups}
        self._collectors = ProcessCollector(registry=None), *collectors

    def render(self, snapshot: Snapshot) -> bytes:
        self._snapshot = snapshot
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        snapshot = self._snapshot
        chosen = self._series.choose(snapshot.streams, snapshot.time)
        yield from _stream_metrics(chosen)
        yield from fleet_metrics(snapshot, self._groups)
        yield from _health_metrics(snapshot, self._spools)
        damaged = {(): self._history.damaged_files if self._history else 0}
        yield counter("damaged_histories", "History files that were set aside as damaged.", (), damaged)
        unlisted = {(): len(snapshot.streams) - len(chosen)}
        yield gauge("streams_without_series", "Streams that only the fleet metrics count.", (), unlisted)
        for collector in self._collectors:
            yield from collector.collect()


def _stream_metrics(streams: Sequence[LiveStream]) -> Iterator[Metric]:
    labelled = [(labels_of(stream), stream) for stream in streams]
    for name, (meaning, read) in _STREAM_GAUGES.items():
        values = {labels: value for labels, stream in labelled if (value := read(stream)) is not None}
        yield gauge(f"stream_{name}", meaning, STREAM_LABELS, values)
    info = {(*labels, *_details(stream)): 1 for labels, stream in labelled}
    yield gauge("stream_info", "What a stream is, and how it is being scored.", _INFO_LABELS, info)


def _details(stream: LiveStream) -> Iterator[str]:
    score = stream.score
    texts = stream.codec, stream.call_id, score.state, score.method, score.reference, score.scale, score.cause
    return ((text or "")[:_MAX_LABEL_LENGTH] for text in texts)


def _health_metrics(snapshot: Snapshot, spools: Sequence[Output]) -> Iterator[Metric]:
    for name, count, meaning in (
        ("tap_packets", "packets", "Packets that a tap delivered."),
        ("tap_dropped_packets", "dropped", "Packets that the monitor itself lost."),
        ("tap_malformed_packets", "malformed", "Packets that could not be parsed."),
    ):
        values = {(tap,): getattr(counts, count) for tap, counts in snapshot.taps.items()}
        yield counter(name, meaning, ["tap"], values)
    yield counter(
        "skipped_windows", "Windows left unscored under overload.", (), {(): snapshot.skipped_windows}
    )
    yield counter("refused_streams", "New streams that found no room.", (), {(): snapshot.refused_streams})
    yield counter(
        "failed_streams", "Streams whose decoder or scorer failed.", (), {(): snapshot.failed_streams}
    )
    yield counter("failed_calls", "Calls that the monitor failed to judge.", (), {(): snapshot.failed_calls})
    doubts = {(doubt,): int(doubt in snapshot.doubts) for doubt in get_args(Doubt)}
    yield gauge("capture_doubt", "1 while the capture may be missing part of every call.", ["doubt"], doubts)
    lag = {(): snapshot.scoring_lag_seconds}
    yield gauge("scoring_lag_seconds", "How long the oldest unscored packet has waited.", (), lag)
    failing = {(spool.name,): int(spool.failing) for spool in spools}
    yield gauge(
        "output_failing", "1 while the records or the history cannot be written.", ["output"], failing
    )
    dropped = {(spool.name,): spool.dropped for spool in spools}
    yield counter("output_dropped_streams", "Finished streams that were never written.", ["output"], dropped)
