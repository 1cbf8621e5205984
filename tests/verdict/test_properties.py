"""Spans and the hearing kernels, on any input."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.verdict import spans
from monitor.verdict.flow import Flow, Place
from monitor.verdict.hearing.envelope import LEVEL, Envelope

pairs = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 8)).map(lambda pair: (pair[0], sum(pair))))


def seconds_in(stretches):
    return {second for start, end in stretches for second in range(start, end)}


@given(pairs, pairs)
def test_spans_behave_as_sets(these, those):
    one, other, grown = spans.union(these), spans.union(those), []
    for span in these:
        spans.extend(grown, *span)
    assert grown == one and spans.length(one) == len(seconds_in(these))
    assert seconds_in(spans.intersection(one, other)) == seconds_in(these) & seconds_in(those)
    assert seconds_in(spans.difference(one, other)) == seconds_in(these) - seconds_in(those)


@given(st.sampled_from([8000, 11025, 16000, 44100, 48000]), st.lists(st.integers(1, 4000), max_size=8))
def test_an_envelope_has_the_level_of_the_audio_at_any_rate_in_any_chunks(rate, cuts):
    samples = (0.1 * np.sqrt(2) * np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)).astype(np.float32)
    envelope, done = Envelope(), 0
    for chunk in np.split(samples, np.cumsum(cuts, dtype=int)):
        envelope.add(chunk, rate, 100 + done / rate)
        done += len(chunk)
    levels = envelope.rows(4990, 5060)[:, LEVEL]
    assert (
        np.abs(levels[11:58] + 20).max() < 0.5 and (levels[:10] == -100).all() and (levels[60:] == -100).all()
    )


@given(
    st.lists(st.tuples(st.booleans(), st.floats(-30, 30), st.integers(0, 9000), st.floats(0, 1)), max_size=8)
)
def test_sounds_stay_in_order_however_the_audio_jumps(pieces):
    flows, time = [Flow(Place("", "", ""), Place("", "", ""), side, 100.0) for side in (0, 1)], 100.0
    for side, jump, length, gain in pieces:
        time += jump
        bursts = np.random.default_rng(length).normal(0, gain, length) * (np.arange(length) % 2400 < 1600)
        flows[side].add_audio(bursts.astype(np.float32), 8000, time)
        flows[side].listen(time + 1, flows[1 - side])
    for heard in (own for flow in flows for own in flow.sounds):
        assert heard == spans.union(heard) and all(100 <= start < end for start, end in heard)
