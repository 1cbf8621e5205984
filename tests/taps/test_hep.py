import asyncio
import contextlib
import gzip
import ipaddress
import json
import socket
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.engine.engine import Engine
from monitor.settings import Address, Settings
from monitor.taps.hep import HepReader
from monitor.taps.listening import Access
from monitor.wire import hep
from monitor.wire.batch import Datagram, Endpoint, PacketBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, in_order, receiver_report, voice
from tests.taps import senders
from tests.taps.test_sockets import ANY_PORT, until, watch

LOCAL = Access("--hep", ANY_PORT, ())


def calls_of(messages, packets=(), seconds=70):
    """`messages` are pairs of an arrival time and HEP's bytes. `packets` pass another tap."""
    engine, reader, calls = Engine(Settings()), HepReader("hep", LOCAL), []
    for now in (EPOCH + second for second in range(-1, seconds)):
        for arrived_at, data in sorted(messages):
            if now - 1 <= arrived_at < now:
                reader.add(data, "127.0.0.1", arrived_at)
        for batch in (
            *reader.read(),
            PacketBatch.of("test", [own for own in packets if now - 1 <= own.time < now]),
        ):
            engine.feed(batch)
        calls += engine.tick(now).calls
    assert not (engine.finish().calls or engine.snapshot.failed_calls)
    return calls


def mirrored(datagrams, protocol=1, delay=0.001, **options):
    return [(own.time + delay, senders.hep(own, protocol, **options)) for own in datagrams]


def reports(ratio, form):
    """Bob's, every 5 s for 30 s."""
    for seconds in range(5, 31, 5):
        lost, highest = round(ratio * 50 * seconds), 1000 + 50 * seconds
        report = receiver_report(seconds, lost, highest, ratio=ratio)
        if form == "json":
            block = {"source_ssrc": 1, "fraction_lost": round(256 * ratio), "packets_lost": lost}
            fields = {"ssrc": 2, "type": 201, "report_blocks": [{**block, "highest_seq_no": highest}]}
            report = report._replace(payload=json.dumps(fields).encode())
        yield from mirrored([report], hep.RTCP, more=[(17, b"call-1")])


@pytest.mark.parametrize("clock_error", [0, -4000, 4000])
def test_sip_that_is_late_and_comes_twice_names_another_taps_rtp(clock_error):
    dialog = Dialog()
    setup, end = dialog.invite(), dialog.bye(12)
    messages = mirrored(setup, delay=2.5, clock_error=clock_error) + mirrored(end, clock_error=clock_error)
    messages += mirrored(setup, delay=3.5, clock_error=clock_error)
    (call,) = calls_of(messages, voice(12), seconds=20)
    assert (call.call_id, call.caller, call.status) == ("call-1", "Alice <sip:100@example.org>", 200)
    assert [(own.kind, own.host) for own in call.findings] == [("one_way", "198.51.100.2")]
    assert call.setup_seconds == pytest.approx(0.05, abs=0.01)


def test_sip_alone_gives_calls_and_failures_and_no_missing_audio():
    answered, refused = Dialog(), Dialog("call-2")
    calls = calls_of(mirrored(answered.invite() + answered.bye(30) + refused.invite(answer="", code=503)))
    assert {call.call_id: call.verdict for call in calls} == {"call-1": "unscored", "call-2": "failed"}


@pytest.mark.parametrize(
    ("ratio", "form", "has_sip"), [(0, "raw", True), (0.12, "json", True), (0.12, "raw", False)]
)
def test_reports_alone_give_a_network_mos(ratio, form, has_sip):
    dialog = Dialog()
    (call,) = calls_of([*mirrored(dialog.invite() + dialog.bye(32)) * has_sip, *reports(ratio, form)])
    (stream,) = call.streams
    assert (stream.src, stream.dst, stream.side, stream.mos) == (str(ALICE), str(BOB), "caller", None)
    assert stream.codec == ("PCMU" if has_sip else None) and call.call_id == "call-1"
    assert stream.reported.loss_ratio == pytest.approx(ratio, abs=0.002)
    assert call.network_mos < 3.6 if ratio else call.network_mos > 4.3
    assert [(own.kind, own.host) for own in call.findings] == [("dropouts", "198.51.100.2")] * bool(ratio)


def test_reports_about_a_stream_that_a_tap_sees_go_to_that_stream():
    early = mirrored([receiver_report(0.01, 0, 1000)], hep.RTCP, more=[(17, b"call-1")])
    (call,) = calls_of([*early, *reports(0.12, "json")], voice(31))
    assert [(stream.packets, stream.reported.lost) for stream in call.streams] == [(1550, 180)]


@pytest.mark.parametrize(
    ("allow", "key", "token", "accepted"),
    [
        ("192.0.2.0/24", None, None, {"inside", "inside k"}),
        ("192.0.2.0/24", "k", None, {"inside k"}),
        ("192.0.2.0/24", None, "k", {"inside", "inside k", "outside k"}),
        (None, "k", None, {"inside k", "outside k"}),
    ],
)
def test_who_may_send(allow, key, token, accepted):
    access = Access("--hep", Address.at("0.0.0.0", 0), [ipaddress.ip_network(allow)] if allow else [], True)
    found = set()
    for name, host in (("inside", "192.0.2.9"), ("outside", "198.51.100.9")):
        for offered in ("", "k"):
            with contextlib.suppress(ValueError):
                data = senders.hep(Dialog().invite()[0], more=[(14, offered.encode())])
                HepReader("hep", access, key, token).add(data, host, EPOCH)
                found.add(f"{name} {offered}".strip())
    assert found == accepted


def test_a_compressed_payload_is_read_up_to_a_limit():
    def packed(payload):
        return senders.hep(Datagram(EPOCH, ALICE, BOB, b""), more=[(16, gzip.compress(payload))])

    assert hep.parse_hep(packed(b"INVITE")).payload == b"INVITE"
    with pytest.raises(ValueError, match="too long"):
        hep.parse_hep(packed(bytes(1 << 20)))


@given(st.ip_addresses(), st.ip_addresses(), st.binary(min_size=1), st.binary())
def test_what_is_built_is_parsed(src, dst, payload, key):
    message = hep.HepMessage(
        EPOCH + 0.5, Endpoint.of(str(src), 1), Endpoint.of(str(dst), 2), 100, payload, 7, b"id", key
    )
    assert hep.parse_hep(hep.build_hep(message)) == message


def test_udp_and_tcp_are_received_and_verdicts_are_sent_on():
    def call(name):
        dialog = Dialog(name)
        datagrams = in_order(dialog.invite(-9), dialog.bye(-1))
        return [senders.hep(own, clock_error=time.time() - EPOCH, more=[(14, b"k")]) for own in datagrams]

    async def act(monitor):
        place = "127.0.0.1", monitor.taps[0].address.port
        for message in (b"noise", *call("udp")):
            homer.sendto(message, place)
        _, writer = await asyncio.open_connection(*place)
        data = b"noise".join(call("tcp"))
        for start in range(0, len(data), 100):
            writer.write(data[start : start + 100])
            await asyncio.sleep(0)
        writer.close()
        await until(lambda: [tap.packets for tap in monitor.snapshot.taps.values()] == [9])

    with socket.socket(type=socket.SOCK_DGRAM) as homer:
        homer.bind(("127.0.0.1", 0))
        homer.settimeout(30)
        calls, snapshot = watch(
            act, 2, waits=False, hep=ANY_PORT, hep_key="k", hep_out=Address.at(*homer.getsockname())
        )
        sent = [hep.parse_hep(homer.recv(65535)) for _ in calls]
    assert {own.correlation_id: json.loads(own.payload)["status"] for own in sent} == {
        b"udp": 200,
        b"tcp": 200,
    }
    assert [(tap.packets, tap.malformed >= 4) for tap in snapshot.taps.values()] == [(9, True)]
