"""The metrics that count every call and stream, by group."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, product
from typing import Any, get_args

from prometheus_client import Metric

from monitor.engine.snapshot import SETUP_EDGES, Histogram, Snapshot
from monitor.engine.totals import STATUS_LABELS
from monitor.export.families import counter, gauge, histogram
from monitor.results import AudioFault, Cause, FindingKind, State, Verdict
from monitor.verdict.live import Quality

_KINDS = get_args(FindingKind)
_FINDING_LABELS = ("group", "kind", "severity")
_NO_SETUPS = Histogram((0,) * (len(SETUP_EDGES) + 1), 0.0, SETUP_EDGES)


def fleet_metrics(snapshot: Snapshot, named_groups: Collection[str]) -> Iterator[Metric]:
    calls, open_findings = snapshot.calls_by_quality(), snapshot.open_findings()
    keys = chain(
        snapshot.packets, snapshot.windows, snapshot.findings, snapshot.verdicts, calls, open_findings
    )
    invited = sorted({*named_groups, *(group for group, _ in snapshot.attempts)})
    groups = sorted({*invited, *(key[0] for key in keys)})

    yield gauge(
        "calls", "Calls in progress.", ["group", "quality"], _zeroed(calls, groups, get_args(Quality))
    )
    still_open = _zeroed(open_findings, groups, _KINDS, ["bad"])
    yield gauge("open_findings", "Calls in progress with an open finding.", _FINDING_LABELS, still_open)
    yield from _verdict_metrics(snapshot, groups)
    yield from _signalling_metrics(snapshot, invited)
    yield from _stream_metrics(snapshot, groups)


def _zeroed(counts: Mapping[Any, int], *labels: Iterable[str]) -> dict[tuple[str, ...], int]:
    """With zeros for what has not happened: `rate` misses the first step of a series that starts at 1."""
    return {**dict.fromkeys(product(*labels), 0), **counts}


def _verdict_metrics(snapshot: Snapshot, groups: Collection[str]) -> Iterator[Metric]:
    faults = _zeroed(snapshot.audio_faults, groups, get_args(AudioFault))
    yield gauge("audio_faults", "Calls with one-way or missing audio.", ["group", "kind"], faults)
    findings = _zeroed(snapshot.findings, groups, _KINDS, ["bad", "note"])
    yield counter("findings", "Findings, by the group at fault.", _FINDING_LABELS, findings)
    bad = _zeroed(snapshot.bad_calls, groups, _KINDS)
    yield counter("bad_calls", "Calls, at their first bad finding of a kind.", ["group", "kind"], bad)
    verdicts = _zeroed(snapshot.verdicts, groups, get_args(Verdict))
    yield counter("finished_calls", "Calls that have ended.", ["group", "verdict"], verdicts)
    party = ["group", "side"]
    yield histogram("response_seconds", "Each wait before a party answers.", party, snapshot.response_seconds)
    yield histogram(
        "interruptions", "How often a party interrupted in a call.", party, snapshot.interruptions
    )


def _signalling_metrics(snapshot: Snapshot, groups: Collection[str]) -> Iterator[Metric]:
    attempts = _zeroed(snapshot.attempts, groups, STATUS_LABELS)
    yield counter("call_attempts", "INVITEs to a group, by final status.", ["group", "status"], attempts)
    failed = _zeroed(snapshot.failed_attempts, groups)
    yield counter("failed_call_attempts", "INVITEs that the service failed to connect.", ["group"], failed)
    setups = {**dict.fromkeys(product(groups), _NO_SETUPS), **snapshot.setup_seconds}
    yield histogram("call_setup_seconds", "From an INVITE to ringing or a final response.", ["group"], setups)


def _stream_metrics(snapshot: Snapshot, groups: Collection[str]) -> Iterator[Metric]:
    states = {(state,): count for state, count in snapshot.streams_by_state().items()}
    yield gauge("streams", "Streams in progress.", ["state"], _zeroed(states, get_args(State)))
    windows = _zeroed(snapshot.windows, groups, ("none", *get_args(Cause)))
    yield counter("windows", "Scored windows, by the cause of a low score.", ["group", "cause"], windows)
    yield histogram("window_mos", "MOS of every window.", ["group", "codec", "method"], snapshot.window_mos)
    yield histogram(
        "window_network_mos", "Network MOS of every window.", ["group", "codec"], snapshot.window_network_mos
    )
    for count, meaning in {
        "received": "RTP packets received.",
        "lost": "RTP packets that the network lost.",
        "late": "RTP packets too late for the jitter buffer.",
        "reported_lost": "RTP packets that receivers report lost in RTCP.",
        "capture_lost": "RTP packets that the tap did not see, and that count as no loss.",
    }.items():
        values = {labels: getattr(counts, count) for labels, counts in snapshot.packets.items()}
        yield counter(f"packets_{count}", meaning, ["group", "codec"], values)
