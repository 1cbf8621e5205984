"""Offers, forks and white space in SIP dialogs."""

import re

import pytest

from monitor.calls.dialog_table import DialogTable
from monitor.wire.batch import Endpoint
from monitor.wire.sip import SipFramer, parse_sip
from tests.captures import ALICE, BOB, Dialog, finished, sdp, voice

CAROL, PROXY = Endpoint.of("198.51.100.3", 30000), Endpoint.of("203.0.113.1", 5060)


def message(number, method, code=None, body="", *, fork="b", time=0.0, ends=(ALICE, BOB)):
    made = Dialog("call-1", *ends).message(time, method, code, body)
    text = made.payload.replace(b"CSeq: 0", b"CSeq: %d" % number)
    to = "To: <sip:200@example.org>" + (f";tag={fork}" if fork else "")
    return made._replace(payload=re.sub(rb"To: [^\r]*", to.encode(), text))


def follow(*messages):
    dialogs = DialogTable(10)
    for time, src, dst, payload in messages:
        dialogs.receive(time, src, dst, parse_sip(payload))
    (call,) = dialogs.by_call_id.values()
    return call


INVITE, ANSWER = message(1, "INVITE", body=sdp(ALICE), fork=""), message(1, "INVITE", 200, sdp(BOB))
HOLD = message(2, "INVITE", body=sdp(ALICE, "inactive")), message(2, "INVITE", 200, sdp(BOB, "inactive"))


@pytest.mark.parametrize(("method", "code"), [("UPDATE", 407), ("INVITE", 491), ("PRACK", 481)])
def test_a_failure_does_not_undo_an_answer_in_the_ack(method, code):
    resume = message(3, "INVITE"), message(3, "INVITE", 200, sdp(BOB)), message(3, "ACK", body=sdp(ALICE))
    call = follow(INVITE, ANSWER, *HOLD, *resume, message(4, method), message(4, method, code))
    assert call.is_up and call.directions == ["sendrecv", "sendrecv"]


def test_a_repeated_challenge_does_not_undo_the_next_offer():
    first, second = (message(number, "INVITE", body=sdp(ALICE)) for number in (3, 4))
    challenge = message(3, "INVITE", 407)
    assert follow(INVITE, ANSWER, *HOLD, first, challenge).on_hold
    resumed = message(4, "INVITE", 200, sdp(BOB))
    assert not follow(INVITE, ANSWER, *HOLD, first, challenge, second, challenge, resumed).on_hold


@pytest.mark.parametrize(("dropped", "kept"), ["bc", "cb"])
def test_a_bye_ends_only_its_own_fork(dropped, kept):
    second = message(1, "INVITE", 200, sdp(CAROL), fork="c")
    refusal = message(1, "ACK", body=sdp(ALICE, "inactive"), fork=dropped)
    bye = message(2, "BYE", fork=dropped), message(2, "BYE", 200, fork=dropped)
    repeated = second if dropped == "c" else ANSWER
    so_far = INVITE, ANSWER, second, refusal, *bye, repeated
    call = follow(*so_far)
    assert call.is_up and not call.on_hold
    assert follow(*so_far, message(3, "BYE", fork=kept)).end_reason == "bye"


def test_a_fork_that_lost_changes_nothing():
    late_offer = message(1, "INVITE", fork=""), ANSWER, message(1, "ACK", body=sdp(ALICE))
    ringing = message(1, "INVITE", 183, sdp(CAROL, "sendonly"), fork="c")
    call = follow(*late_offer, ringing, message(1, "INVITE", 487, fork="c"), message(2, "BYE", fork="c"))
    assert call.is_up and call.is_two_way


def test_a_call_rings_on_until_the_proxy_passes_a_failure_to_the_caller():
    ringing = [message(1, "INVITE", 180, fork=fork, ends=(PROXY, BOB)) for fork in "bc"]
    so_far = INVITE, *ringing, message(1, "INVITE", 487, fork="c", ends=(PROXY, BOB))
    assert follow(*so_far).ended_at is None
    assert follow(*so_far, message(1, "INVITE", 486, fork="p")).end_reason == "rejected_486"


def test_an_outage_is_found_after_a_second_fork_is_hung_up():
    second = message(1, "INVITE", 200, sdp(CAROL), fork="c", time=0.1), message(2, "BYE", fork="c", time=0.2)
    parts = [INVITE, ANSWER, *second, message(3, "BYE", time=16)], voice(16), voice(6, BOB, ALICE)
    caller, callee = finished(*parts)
    assert caller.mos_min > 4 and callee.mos_min < 2


@pytest.mark.parametrize("space", [b"\t", b"  ", b" \t ", b"\r\n ", b" \r\n\t"])
@pytest.mark.parametrize("before_colon", [b"", b" \t"])
def test_any_white_space_between_the_words_of_a_header(space, before_colon):
    def spaced(datagram):
        head, _, body = datagram.payload.partition(b"\r\n\r\n")
        first, *lines = head.split(b"\r\n")
        lines = [line.replace(b";tag=", b" ; tag = ").replace(b" ", space) + b"\t" for line in lines]
        lines = [line.replace(b":", before_colon + b":", 1) for line in lines]
        text = b"\r\n".join([first, *lines, b"", body])
        assert SipFramer().feed(text) == [text]
        return datagram._replace(payload=text)

    call = follow(spaced(INVITE), ANSWER, spaced(HOLD[0]), spaced(HOLD[1]), spaced(message(3, "BYE")))
    assert (call.id, call.caller, call.caller_tag) == ("call-1", "Alice <sip:100@example.org>", "a")
    assert call.on_hold and call.end_reason == "bye"
