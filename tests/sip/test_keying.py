"""Two ends key each other over a path in memory that loses datagrams."""

import asyncio
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.sip.keying import RTP, Keying
from monitor.sip.offer import Negotiation
from monitor.wire.sdp import parse_sdp


async def handshake(edit=lambda sdp: sdp, loss=0.0, noise=()):
    """The flow or failure of the offerer and of the answerer."""
    loop, chance, ends, outcomes = asyncio.get_running_loop(), random.Random(1), {}, {}

    def end(port):
        def send(component, data, peer):
            if chance.random() >= loss:
                loop.call_soon(
                    ends[peer[1] & ~1].receive, component, data, ("127.0.0.1", port + component - 1)
                )

        def settle(result):
            if result and not outcomes[port].done():
                outcomes[port].set_result(result)

        outcomes[port] = loop.create_future()
        ends[port] = Keying(send, lambda: settle(ends[port].flow(RTP)), settle)
        return Negotiation("127.0.0.1", port, ["PCMU"], "dtls", lambda host: True)

    offerer, answerer = end(4000), end(5000)
    terms, answer = answerer.take_offer(parse_sdp(edit(offerer.offer().decode())))
    ends[5000].apply(terms, answerer.ice)
    await asyncio.sleep(0.01)  # Its first datagrams overtake its answer.
    ends[4000].apply(offerer.take_answer(parse_sdp(edit(answer.decode()))), offerer.ice)
    results = [await outcome for outcome in outcomes.values()]
    for data in noise:
        ends[4000].receive(RTP, data, ("127.0.0.1", 5000))
    assert not noise or ends[4000].flow(RTP) == results[0]
    return results


@pytest.mark.parametrize(
    ("edit", "loss"),
    [
        (lambda sdp: sdp, 0.15),
        (lambda sdp: sdp.replace("a=ice-", "a=x-").replace("a=rtcp-mux", "a=x"), 0),
        (lambda sdp: sdp + "a=ice-lite\r\n", 0),  # Both ends then take control, and must settle that.
    ],
)
def test_both_ends_get_the_same_keys(edit, loss):
    ours, theirs = asyncio.run(handshake(edit, loss))
    assert (ours.peer[1], theirs.peer[1]) == (5000, 4000)
    assert ours.our_key == theirs.their_key != ours.their_key == theirs.our_key


def test_a_certificate_that_is_not_the_one_in_the_sdp_fails():
    results = asyncio.run(handshake(lambda sdp: sdp.replace("sha-256 ", "sha-256 00:")))
    assert [result.reason for result in results] == ["certificate"] * 2


@given(
    st.lists(
        st.tuples(
            st.sampled_from([b"\0\1\0\x08\x21\x12\xa4\x42", b"\x16\xfe\xfd", b"\x10"]), st.binary(min_size=7)
        )
    )
)
def test_stray_datagrams_change_no_flow(noise):
    asyncio.run(handshake(noise=[head + rest for head, rest in noise]))
