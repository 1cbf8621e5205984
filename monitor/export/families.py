"""Prometheus's metric families, from mappings whose keys are tuples with a text for each label."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from monitor.engine.snapshot import Histogram

Value = TypeVar("Value")


def gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"callscope_{name}", meaning, labels=labels), values)


def counter(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    return _filled(CounterMetricFamily(f"callscope_{name}", meaning, labels=labels), values)


def histogram(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"callscope_{name}", meaning, labels=labels)
    for key, (counts, total, edges) in _printable(values).items():
        family.add_metric(key, list(zip((*map(str, edges), "+Inf"), accumulate(counts), strict=True)), total)
    return family


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, float]) -> Metric:
    for key, value in _printable(values).items():
        family.add_metric(key, value)
    return family


def _printable(values: Mapping[Any, Value]) -> dict[tuple[str, ...], Value]:
    """Labels come from the wire and from file names, and the text format escapes no control but newline."""
    return {key if "".join(key).isprintable() else tuple(map(_masked, key)): v for key, v in values.items()}


def _masked(label: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in label)
