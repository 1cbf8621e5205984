"""What makes a ticket, and what is only the way that a group has always been."""

from tests.alerts.scrapes import PBX, Scraped, attempt, call, ends, moved, trunk
from tests.captures import Dialog, lose, receiver_report, voice
from tests.verdict.scenes import Voices, sent, silence


def test_failures_and_set_up_time_are_compared_with_the_groups_own_past(tmp_path):
    calls = []
    for start in range(1, 25 * 60, 20):
        is_late = start > 15 * 60
        calls += attempt(1, start, 503 if is_late else 486), attempt(2, start, 486, 6 if is_late else 0.3)
        calls += attempt(3, start, 486, 6), attempt(4, start, 404 if start % 120 == 1 else 486)
    scraped = Scraped(calls, 25, step=30)
    failing = f"N of the calls to {trunk(1)} fail, most with status 503"
    slow = f"Calls to {trunk(2)} take N s to ring, far longer than before"
    scraped.fires(22 * 60, "CallscopeCallsFailing", "warning", ({"group": trunk(1)}, failing))
    scraped.fires(22 * 60, "CallscopeSetupSlow", "warning", ({"group": trunk(2)}, slow))
    scraped.only("warning", ("CallscopeCallsFailing", trunk(1)), ("CallscopeSetupSlow", trunk(2)))
    scraped.only("page")
    scraped.check(tmp_path)


def test_notes_are_compared_with_the_groups_own_past(tmp_path):
    """The second trunk leads to a recorder, which has always sent a moment of audio and then nothing."""
    calls = []
    for start in range(1, 24 * 60, 60):
        calls += (
            call(1, start, 20, back=3) if start > 16 * 60 else call(1, start, 3),
            call(2, start, 20, back=3),
        )
    scraped = Scraped(calls, 24, step=30, monitors=4)
    words = f"Calls in {trunk(1)} get N notes of one_way each, far more than before"
    scraped.fires(23 * 60, "CallscopeNotesRose", "warning", ({"group": trunk(1), "kind": "one_way"}, words))
    scraped.only("warning", ("CallscopeNotesRose", trunk(1)))
    scraped.only("page")
    scraped.check(tmp_path)


def test_one_long_one_way_call_and_loss_that_a_receiver_denies_only_warn(tmp_path):
    denied = call(2, 0.2, 360, change=lambda own: lose(own, 0.04))
    pbx, far = (end._replace(port=end.port + 1) for end in (denied[2].src, denied[2].dst))
    reports = [receiver_report(time, 0, 995 + 50 * time, ssrc=2) for time in range(5, 360, 5)]
    scraped = Scraped([call(1, 1, 360, back=0), denied, moved(reports, 0, pbx, far)], 6)
    scraped.only("warning", ("CallscopeOneWayAudio", trunk(1)), ("CallscopeCaptureLoss", trunk(2)))
    scraped.only("page")
    scraped.check(tmp_path)


def test_one_call_that_is_never_answered_with_speech_only_warns(data, tmp_path):
    pbx, far = ends(1)
    calling_out = Voices(data / "speech/en_librispeech").calling_out(220)
    streams = sent(calling_out, pbx, far, 1), sent(silence(220), far, pbx, 1)
    scraped = Scraped([Dialog("call", pbx, far).invite(0.9), *streams], 3.6, audio=True)
    scraped.only("warning", ("CallscopeDeadAir", trunk(1)))
    scraped.only("page")
    scraped.check(tmp_path)


def test_a_mos_that_falls_under_the_groups_own_past_warns(tmp_path):
    scraped = Scraped([lose(voice(1020, *ends(1)), 0.06, 330)], 17, step=30, monitors=5, audio=True)
    scraped.only("warning", ("CallscopeGroupMosFell", PBX))
    scraped.check(tmp_path)
