"""Who is paged, when and with what words."""

from tests.alerts.scrapes import PBX, Scraped, call, ends, moved, trunk
from tests.captures import Dialog, lose, receiver_report, voice
from tests.verdict.scenes import Voices, echo_of, sent, silence


def bad(number, kind):
    return {
        "group": trunk(number)
    }, f"N calls are bad, and the fault is on the side of {trunk(number)}: {kind}"


def without_audio(group, kind):
    words = f"N calls have one-way or missing audio, and the fault is on the side of {group}: {kind}"
    return {"group": group}, words


def collapsed(group, after=""):
    return {"group": group}, f"The traffic from {group} collapsed, to N packets a second{after}"


def test_echo_and_silence_each_page_their_own_trunk(data, tmp_path):
    voices, calls = Voices(data / "speech/en_librispeech"), []
    near, far = voices.conversation(24)
    sounds = (near, far + echo_of(near, 0.3, -15)), (voices.calling_out(24), silence(24))
    for number, (forth, back) in enumerate([map(sent, pair) for pair in sounds], 1):
        for start in range(1, 240, 24):
            pbx, other = ends(number)
            dialog = Dialog(f"call-{pbx.port}", pbx, other)
            calls += dialog.invite(start - 0.1), dialog.bye(start + 24)
            calls += moved(forth, start, pbx, other), moved(back, start, other, pbx)
    scraped = Scraped(calls, 4, monitors=6, audio=True)
    scraped.fires(180, "CallscopeGroupBad", "page", bad(1, "talker_echo"), bad(2, "no_speech"))
    scraped.only("page", ("CallscopeGroupBad", trunk(1)), ("CallscopeGroupBad", trunk(2)))
    scraped.check(tmp_path)


def test_loss_beyond_the_tap_pages_the_receivers_group_until_it_is_mended(tmp_path):
    calls = []
    for start in range(1, 400, 60):
        calls.append(own := call(1, start, 60))
        pbx, far = (end._replace(port=end.port + 1) for end in (own[2].src, own[2].dst))
        for time in range(5, 60, 5):
            ratio = 0.2 * (start < 180)
            report = receiver_report(
                start + time, round(50 * time * ratio), 995 + 50 * (start + time), ratio=ratio
            )
            calls.append(moved([report], 0, far, pbx))
    scraped = Scraped(calls, 6.5, monitors=5)
    scraped.fires(180, "CallscopeGroupBad", "page", bad(1, "dropouts"))
    scraped.fires(390, "CallscopeGroupBad", "page")
    scraped.only("page", ("CallscopeGroupBad", trunk(1)))
    scraped.check(tmp_path)


def test_short_one_way_calls_page_once_though_five_are_never_up_together(tmp_path):
    calls = [call(2, 1, 2), *(call(1, start, 6, back=0) for start in range(5, 240, 8))]
    scraped = Scraped(calls, 4)
    scraped.fires(180, "CallscopeGroupWithoutAudio", "page", without_audio(trunk(1), "one_way"))
    scraped.only("page", ("CallscopeGroupWithoutAudio", trunk(1)))
    scraped.only("warning")
    scraped.check(tmp_path)


def test_a_trunk_with_one_call_at_a_time_pages_within_three_minutes(tmp_path):
    calls = [call(1, start, 18, change=lambda own: lose(own, 0.2)) for start in range(20, 180, 20)]
    scraped = Scraped(calls, 3)
    scraped.fires(180, "CallscopeGroupBad", "page", bad(1, "dropouts"))
    scraped.check(tmp_path)


def test_audio_that_stops_before_the_hang_up_pages(tmp_path):
    calls = [call(2, 1, 10), *(call(1, start, 45, forth=32, back=32) for start in range(1, 200, 20))]
    scraped = Scraped(calls, 3.5, monitors=2)
    scraped.fires(32 + 178, "CallscopeGroupWithoutAudio", "page", without_audio(trunk(1), "missing"))
    scraped.only("page", ("CallscopeGroupWithoutAudio", trunk(1)))
    scraped.check(tmp_path)


def test_a_glitch_in_every_call_does_not_page_when_those_calls_end(tmp_path):
    calls = [call(1, start, 120, change=lambda own: lose(own, 0.3, 100, 115)) for start in range(1, 160, 30)]
    scraped = Scraped(calls, 5, monitors=3)
    scraped.only("page")
    scraped.check(tmp_path)


def test_a_few_calls_that_are_bad_again_and_again_do_not_page(tmp_path):
    def fitful(datagrams):
        for start in range(5, 240, 20):
            datagrams = lose(datagrams, 0.3, start, start + 8)
        return datagrams

    scraped = Scraped([call(1, 1, 240, change=fitful)], 4, monitors=4)
    scraped.only("page")
    scraped.check(tmp_path)


def test_a_trunk_that_dies_is_paged_and_the_pbx_that_goes_quiet_with_it_is_not(tmp_path):
    scraped = Scraped([call(1, 1, 220, back=200)], 10, monitors=12)
    scraped.fires(600, "CallscopeTrafficCollapsed", "page", collapsed(trunk(1), ", after calls with one_way"))
    scraped.only("page", ("CallscopeTrafficCollapsed", trunk(1)))
    scraped.check(tmp_path)


def test_callers_who_give_up_on_a_one_way_trunk_cause_no_second_page(tmp_path):
    calls = [call(1, 1, 200), call(1, 1, 200), *(call(1, start, 5, back=0) for start in range(202, 480, 40))]
    scraped = Scraped(calls, 8, monitors=6)
    scraped.has_data("count(max_over_time(group:callscope_packets:collapsed[1h])) == 2")
    scraped.only("page", ("CallscopeGroupWithoutAudio", trunk(1)))
    scraped.check(tmp_path)


def test_where_no_call_shows_which_end_failed_both_are_named_until_the_traffic_is_back(tmp_path):
    scraped = Scraped([call(1, 1, 200), call(1, 600, 60)], 11, monitors=12)
    scraped.fires(590, "CallscopeTrafficCollapsed", "page", collapsed(PBX), collapsed(trunk(1)))
    scraped.fires(660, "CallscopeTrafficCollapsed", "page")
    scraped.check(tmp_path)


def unseen(kind, group):
    words = f"Every call that m0 sees has {kind} audio, most on the side of {group}"
    return f"{words}: an outage, or a faulty mirror port"


def test_a_monitor_that_starts_in_a_total_one_way_outage_pages_once(tmp_path):
    scraped = Scraped([call(1, start, 20, back=0) for start in range(1, 240, 5)], 4)
    labels = {"instance": "m0", "doubt": "one_direction"}
    scraped.fires(180, "CallscopeAudioUnseen", "page", (labels, unseen("one_way", trunk(1))))
    scraped.only("page", ("CallscopeAudioUnseen", None))
    scraped.check(tmp_path)


def only_sip(minutes):
    return [call(1, start, 50, forth=0, back=0) for start in range(1, 60 * minutes, 20)]


def test_a_mirror_port_that_never_shows_rtp_pages_and_then_only_warns(tmp_path):
    scraped = Scraped(only_sip(70), 70, step=60)
    labels = {"instance": "m0", "doubt": "no_media"}
    scraped.fires(300, "CallscopeAudioUnseen", "page", (labels, unseen("missing", PBX)))
    scraped.fires(4200, "CallscopeAudioUnseen", "page")
    scraped.fires(
        4200, "CallscopeCaptureIncomplete", "warning", (labels, "m0 cannot judge all of the audio: no_media")
    )
    scraped.check(tmp_path)


def test_a_monitor_that_is_fed_only_sip_by_hep_raises_nothing(tmp_path):
    scraped = Scraped(only_sip(20), 20, step=30, tap="hep:127.0.0.1:9060")
    scraped.only("page")
    scraped.only("warning")
    scraped.check(tmp_path)


def test_one_call_pages_only_if_it_is_a_test_call_and_only_while_it_is_bad(tmp_path):
    pbx, far = ends(1)
    test_call = lose(voice(90, far, pbx), 0.2, 20, 60)
    scraped = Scraped([test_call], 1.5, step=2, audio=True)
    scraped.only("page", ("CallscopeTestCallBad", trunk(1)))
    scraped.only("info", ("CallscopeStreamBad", trunk(1)))
    words = f"A test call from {trunk(1)} has a MOS of N: {far} to {pbx}, cause dropouts"
    scraped.fires(40, "CallscopeTestCallBad", "page", ({"group": trunk(1)}, words))
    scraped.fires(80, "CallscopeTestCallBad", "page")
    scraped.check(tmp_path)

    unheard = Scraped([test_call], 1.5, step=2)
    unheard.only("page")
    unheard.check(tmp_path)
