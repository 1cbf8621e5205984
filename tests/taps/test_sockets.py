"""Senders of each socket protocol, to a running monitor."""

import asyncio
import ipaddress
import uuid

import aiohttp
import pytest

from monitor.audio.files import resample
from monitor.errors import InputError
from monitor.export.server import MAX_CONNECTIONS
from monitor.run.live import running
from monitor.settings import Address, Settings
from monitor.taps.audiosocket import AudioSocketTap
from tests.taps import senders
from tests.taps.senders import audiosocket_message, pcm
from tests.verdict.conftest import voices  # noqa: F401

# ruff: noqa: F811

ANY_PORT = Address.at("127.0.0.1", 0)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.05)


def watch(act, count, waits=True, **settings):
    """The `count` calls that `act(monitor)` brings about, and the last snapshot."""
    calls = []

    async def run():
        options = {"listen": ANY_PORT, "history": False, **settings}
        async with running(Settings(**options), on_progress=lambda new: calls.extend(new.calls)) as monitor:
            await asyncio.sleep(0)
            await act(monitor)
            await until(lambda: len(calls) >= count * waits)
        return monitor.engine.snapshot

    snapshot = asyncio.run(run())
    assert len(calls) == count and not (snapshot.failed_calls or snapshot.failed_streams)
    return calls, snapshot


async def send(url, messages, **options):
    async with aiohttp.ClientSession() as session, session.ws_connect(url, **options) as socket:
        for message in messages:
            await (socket.send_bytes if isinstance(message, bytes) else socket.send_str)(message)
        return socket.protocol


def assert_is_a_good_conversation(call):
    assert call.verdict == "good" and [stream.mos > 3.5 for stream in call.streams] == [True, True]
    assert call.parties[1].response_seconds == pytest.approx(0.6, abs=0.2)


def test_each_dialect_of_media_stream_is_a_call(voices):
    talk = voices.conversation(12)

    async def act(monitor):
        url, twilio = f"{monitor.url}/media", senders.twilio(*talk)
        twilio[50:50] = "{", b"\0", '{"event": "media"}'
        _, _, protocol, _ = await asyncio.gather(
            send(f"{url}/s3cret", twilio),
            send(url, senders.telnyx(*talk), headers={"Authorization": "Bearer s3cret"}),
            send(f"{url}?token=s3cret", senders.jambonz(*talk), protocols=["audio.jambonz.org"]),
            send(f"{url}/s3cret?mixType=stereo&sampleRate=8000&callSid=fs", senders.stereo_frames(*talk)),
        )
        assert protocol == "audio.jambonz.org"
        for path in ("", "/wrong", "?token=wrong"):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                await send(url + path, [])

    calls, snapshot = watch(act, 4, media_streams=True, token="s3cret")
    number = "+12125550100"
    assert {call.call_id: call.caller for call in calls} == {
        "CA1": number,
        "v2:T0": number,
        "j-1": number,
        "fs": None,
    }
    for call in calls:
        assert_is_a_good_conversation(call)
    assert snapshot.taps["media"].malformed == 3


def test_streams_outlast_the_servers_limit_on_connections_and_other_sites_are_refused(voices):
    messages = senders.twilio(*voices.conversation(1))

    async def act(monitor):
        url = f"{monitor.url}/media"
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await send(url, [], origin="https://elsewhere.example")
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            sockets = []
            for _ in range(MAX_CONNECTIONS + 5):
                sockets.append(await session.ws_connect(url))
                await sockets[-1].send_str(messages[1])
            for message in messages[2:]:
                await sockets[0].send_str(message)
            await sockets[0].close()

    watch(act, 1, media_streams=True)


def test_two_audiosockets_with_one_uuid_are_a_call(voices):
    (caller, callee), id = voices.conversation(12), uuid.uuid4()

    async def act(monitor):
        (tap,), wide = monitor.taps, resample(callee, 8000, 16000)
        writers = []
        for count in (1, 2):
            writers.append((await asyncio.open_connection("127.0.0.1", tap.address.port))[1])
            writers[-1].write(audiosocket_message(0x01, id.bytes))
            await until(lambda count=count: id in tap.calls and len(tap.calls[id].connected) == count)
        reader, stranger = await asyncio.open_connection("127.0.0.1", tap.address.port)
        stranger.write(audiosocket_message(0x10, bytes(320)))
        assert await reader.read() == b""
        for writer, kind, frames in zip(
            writers, (0x10, 0x12), (caller.reshape(-1, 160), wide.reshape(-1, 320)), strict=True
        ):
            writer.write(b"".join(audiosocket_message(kind, pcm(frame)) for frame in frames))
            writer.write(audiosocket_message(0x03, b"5") + audiosocket_message(0x00))

    (call,), snapshot = watch(act, 1, audiosocket=ANY_PORT)
    assert call.call_id == str(id) and [tap.malformed for tap in snapshot.taps.values()] == [1]
    assert_is_a_good_conversation(call)


def test_audiosocket_serves_only_the_networks_that_it_is_given():
    with pytest.raises(InputError, match="--allow"):
        AudioSocketTap(Address.at("0.0.0.0", 0))

    async def act(monitor):
        reader, _writer = await asyncio.open_connection("127.0.0.1", monitor.taps[0].address.port)
        assert await reader.read() == b""

    _, snapshot = watch(act, 0, audiosocket=ANY_PORT, allow=(ipaddress.ip_network("127.0.0.2"),))
    assert [tap.malformed for tap in snapshot.taps.values()] == [1]
