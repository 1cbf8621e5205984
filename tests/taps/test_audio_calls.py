"""Calls that come as samples: recordings, chunks from Python, and the messages of media streams."""

import contextlib
import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import monitor
from monitor.engine.engine import Engine
from monitor.settings import Settings
from monitor.taps.media_stream import Malformed, MediaStream, Unusable
from monitor.wire.feed import CallAudio
from tests.captures import ALICE
from tests.taps import senders
from tests.verdict.conftest import voices  # noqa: F401
from tests.verdict.scenes import RATE, echo_of, silence

# ruff: noqa: F811


def feeds_of(messages, **parameters):
    feeds = []
    stream = MediaStream("media", ALICE, parameters, feeds.append)
    for message in messages:
        (stream.take_binary if isinstance(message, bytes) else stream.take_text)(message)
    stream.end()
    return feeds


def heard(messages):
    audio = [feed for feed in feeds_of(messages) if isinstance(feed, CallAudio)]
    return [np.concatenate([feed.sides[side] for feed in audio]) for side in range(2)]


def streamed(messages, stall_after=None, **parameters):
    """The call, and the findings that opened on the way. With a stall, the rest comes 40 s late."""
    engine, feeds, ticks = Engine(Settings()), feeds_of(messages, **parameters), []
    now = feeds[0].time
    for number, feed in enumerate(feeds):
        engine.feed(feed)
        for _ in range(40 if number == stall_after else 1 if number < (stall_after or np.inf) else 0):
            ticks.append(engine.tick(now := now + 1))
    ticks.append(engine.tick(now + 1))
    (call,) = [call for progress in ticks for call in progress.calls]
    return call, [finding for progress in ticks for _, finding in progress.opened]


def recorded(path, *channels):
    soundfile.write(path, np.column_stack(channels), RATE)
    return path


def pushed(caller, callee):
    judge = monitor.CallJudge(RATE)
    for start in range(0, len(caller), 777):
        judge.push(caller=caller[start : start + 777])
        judge.push(callee=callee[start : start + 777])
    return judge.finish()


@pytest.mark.parametrize("kind", [None, "talker_echo", "no_speech"])
def test_each_way_in_gives_the_same_verdict(voices, tmp_path, kind):
    caller, callee = voices.conversation(24)
    if kind == "talker_echo":
        callee = callee + echo_of(caller, 0.3, -15)
    elif kind == "no_speech":
        caller, callee = voices.calling_out(24), silence(24)
    (from_file,) = monitor.analyze_calls(recorded(tmp_path / "call.wav", caller, callee))
    from_stream, _ = streamed(senders.twilio(caller, callee))
    for call, host in ((from_file, "channel 2"), (from_stream, "callee"), (pushed(caller, callee), "callee")):
        faults = [(own.kind, own.host) for own in call.findings if own.severity != "note"]
        assert (call.verdict, faults) == (("bad", [(kind, host)]) if kind else ("good", []))
        assert call.network_mos is None and len(call.streams) == 2
    assert (from_file.call, from_file.call_ids) == (str(tmp_path / "call.wav"), ())
    assert (from_stream.call_id, from_stream.caller) == ("CA1", "+12125550100")


@pytest.mark.parametrize("wait", [0.3, 1.2, 5.0])
def test_response_times_are_measured(voices, wait):
    call = pushed(*voices.conversation(4 * (3.4 + wait), wait))
    assert [party.response_seconds for party in call.parties] == pytest.approx([wait, wait], abs=0.2)


def test_a_recording_that_is_not_listened_to_is_unscored(tmp_path):
    (call,) = monitor.analyze_calls(recorded(tmp_path / "call.wav", silence(20), silence(20)), audio=False)
    assert call.verdict == "unscored"


def test_a_stall_changes_nothing(voices):
    messages = senders.twilio(*voices.conversation(30))
    (steady, _), (stalled, opened) = streamed(messages), streamed(messages, stall_after=8)
    assert (stalled.verdict, stalled.mos, opened) == ("good", steady.mos, [])
    np.testing.assert_allclose(stalled.parties[1].speech, steady.parties[1].speech, atol=0.1)


def test_timestamps_place_chunks_that_are_late_repeated_or_missing(voices):
    messages = senders.twilio(*voices.conversation(4))
    caller, callee = heard(messages)
    messages[100], messages[104] = messages[104], messages[100]
    messages[200:200] = messages[196:200]
    del messages[306]
    caller[150 * 160 : 151 * 160] = 0
    np.testing.assert_array_equal(heard(messages), [caller, callee])


def test_a_track_that_sends_nothing_between_its_turns_keeps_its_place(voices):
    messages = senders.twilio(*voices.conversation(12))
    caller, callee = heard(messages)
    del messages[3 : 3 + 2 * 400 : 2]
    callee[: 400 * 160] = 0
    np.testing.assert_array_equal(heard(messages), [caller, callee])


def test_a_format_that_is_not_known_is_refused():
    for messages in ([b"\0\0"], ['{"event": "start", "start": {"media_format": {"encoding": "OPUS"}}}']):
        with pytest.raises(Unusable):
            feeds_of(messages)


def test_a_folder_goes_on_past_a_bad_file(voices, tmp_path, callscope):
    caller, callee = voices.conversation(9)
    (folder := tmp_path / "calls" / "monday").mkdir(parents=True)
    recorded(folder / "a.WAV", caller, callee)
    recorded(folder / "mixed.flac", caller + callee)
    recorded(folder / "three.wav", caller, callee, caller / 2)
    (folder / "broken.wav").write_text("no audio")
    (folder / "notes.txt").write_text("no audio")
    result = callscope("analyze", folder.parent, "--calls", "--json")
    assert [len(json.loads(line)["streams"]) for line in result.stdout.splitlines()] == [2, 1]
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert all(words in result.stderr for words in ("broken.wav", "3 channels", "2 of the 4"))


_VALUES = st.recursive(
    st.none()
    | st.integers()
    | st.floats()
    | st.sampled_from(["inbound", "AAAA", "nan", "1e99", "8000", "²", ""]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["encoding", "sampleRate"]), inner)
    ),
    max_leaves=3,
)
_FIELDS = "track timestamp payload tracks mediaFormat customParameters callSid sampleRate mixType"
_BODIES = st.dictionaries(st.sampled_from(_FIELDS.split()), _VALUES) | _VALUES
_EVENTS = st.builds(
    lambda name, body: {"event": name, name: body}, st.sampled_from(["start", "media"]), _BODIES
)


@given(st.booleans(), st.lists((_EVENTS | _BODIES).map(json.dumps) | st.binary() | st.text(), max_size=12))
def test_any_message_is_taken_or_counted(has_started, messages):
    feeds = []
    stream = MediaStream("media", ALICE, {}, feeds.append)
    for message in senders.twilio(silence(0.1), silence(0.1))[:-1] * has_started + messages:
        with contextlib.suppress(Malformed):
            (stream.take_binary if isinstance(message, bytes) else stream.take_text)(message)
    stream.end()
    assert all(len(set(map(len, feed.sides.values()))) == 1 for feed in feeds[:-1])
