from contextlib import ExitStack

import av
import numpy as np
import pytest

from monitor.audio.files import Audio, write_audio
from monitor.audio.prompt import builtin_prompt
from monitor.errors import InputError
from monitor.soak.plan import make_plan
from monitor.soak.spectra import Pattern, spectra_of
from monitor.synth.damage import add_noise
from monitor.synth.encode import encode
from monitor.synth.network import Impairments
from monitor.synth.offline import transmit
from tests.soak.commands import answer, reasons, soak, verdict
from tests.soak.phone import Phone, muted
from tests.soak.sentences import script, sentences, write_sentences

OWN_SPEECH = np.roll(builtin_prompt(8000).samples, -160_000)
TONE = encode((0.2 * np.sin(np.arange(160) * 2 * np.pi / 20)).astype(np.float32), 8000).payloads[0].tobytes()
DECODED = av.CodecContext.create("pcm_mulaw", "r")
DECODED.sample_rate, DECODED.layout = 8000, "mono"
LINEAR = DECODED.decode(av.Packet(bytes(range(256))))[0].to_ndarray()[0] / 32768


def talking(echo_db):
    """A phone with speech of its own, which returns ours 160 ms later."""
    heard = [np.zeros(160)] * 8

    def bug(call, packet):
        heard.append(LINEAR[np.frombuffer(packet[12:], np.uint8)])
        mix = OWN_SPEECH[160 * call.packets :][:160] + 10 ** (echo_db / 20) * heard.pop(0)
        return [(0, packet[:12] + np.abs(mix[:, None] - LINEAR).argmin(axis=1).astype(np.uint8).tobytes())]

    return bug


def test_two_scripts_talk_to_each_other_and_broken_phones_fail(spawn, tmp_path):
    write_sentences(tmp_path, "greeting", "question", "reply")
    bot = [
        {"say": "greeting.wav"},
        {"listen": 10},
        {"say": "reply.wav"},
        {"expect_dtmf": "11#"},
        {"dtmf": "*"},
    ]
    caller = [{"expect": "speech"}, {"listen": 10}, {"say": "question.wav"}, {"expect": "reply.wav"}]
    caller += [{"dtmf": "1 1 #"}, {"expect_dtmf": "*"}, {"expect": "hangup"}]
    answerer = answer(spawn, *script(tmp_path, "bot", *bot))
    holding = [{"hold": True}, {"wait": 0.5}, {"resume": True}, {"say": "reply.wav"}]
    holding = script(tmp_path, "holding", *holding, {"expect": "reply.wav", "within": 1})
    echo, speech = (
        script(tmp_path, "echo", {"echo": 6}),
        script(tmp_path, "speech", {"expect": "speech", "within": 2}),
    )
    with ExitStack() as stack:
        runs = [
            soak(spawn, stack.enter_context(Phone(bug)).uri, *options, seconds=None)
            for bug, options in (
                (lambda call, packet: [(0, muted(packet) if call.resumed else packet)], holding),
                (lambda call, packet: [(0, packet[:12] + TONE)], speech),
                (talking(-15), echo),
                (talking(-90), echo),
            )
        ]
        options = *script(tmp_path, "caller", *caller), "--codec", "opus", "--dtls"
        talk = verdict(soak(spawn, f"sip:127.0.0.1:{answerer.port}", *options, seconds=None))
        silent, beeping, echoing, cancelling = map(verdict, runs)
    answerer.terminate()

    assert talk["verdict"] == verdict(answerer)["verdict"] == "pass", talk["reasons"]
    assert 1 < talk["steps"][3]["response_seconds"] < 2.2  # The bot waits for a second of quiet.
    assert talk["first_audio_seconds"] < 1 and talk["mos"] > 4
    assert reasons(silent) == reasons(beeping) == reasons(echoing) == {"script"}
    assert silent["reasons"][0].startswith("step 5 (expect reply.wav): it did not play within 1 s: no speech")
    assert echoing["steps"][0]["echo_level_db"] == pytest.approx(-15, abs=4)
    assert (cancelling["verdict"], cancelling["steps"][0]["echo_level_db"]) == ("pass", None)


def test_a_recording_is_found_through_a_poor_call_but_not_with_a_word_changed():
    first, second, *_ = sentences()
    pattern, changed = Pattern.of(Audio(first, 8000)), first.copy()
    changed[8000:10_400] = second[8000:10_400]
    for samples, is_same in ((first, True), (changed, False), (second, False)):
        noisy = add_noise(np.pad(0.3 * samples, (8000, 30_000)), 8000, 20)
        match = pattern.find(spectra_of(*transmit(noisy, 8000, "G723", Impairments(loss=0.03))))
        assert match.is_good == is_same
        assert not is_same or match.frame == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([{"within": 1}], "step 1: needs exactly one of say, listen"),
        ([{"say": "absent.wav"}], "absent.wav"),
        ([{"expect": "silent.wav"}], "under 0.3 s of sound"),
        ([{"dtmf": "1234x"}], "dtmf: must be up to 64 of"),
        ([{"hold": True}, {"dtmf": 1}], "step 2: cannot dtmf while the call is on hold"),
        ([{"resume": True}], "not on hold"),
        ([{"transfer": "700"}], "must be a SIP URI"),
        ([{"expect": "Hang up"}, {"wait": 1}], "after the end of the call"),
    ],
)
def test_a_bad_step_is_refused_by_number(tmp_path, steps, message):
    write_audio(tmp_path / "silent.wav", np.zeros(8000, np.float32), 8000)
    with pytest.raises(InputError, match=message):
        make_plan({}, script(tmp_path, "bad", *steps)[1])
