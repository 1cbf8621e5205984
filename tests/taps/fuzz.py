"""Mutated messages to each listening tap, and on through the engine: python -m tests.taps.fuzz ROUNDS"""

import asyncio
import json
import logging
import random
import sys
import time
from contextlib import closing, suppress
from unittest.mock import Mock

import numpy as np

from monitor.engine.engine import Engine
from monitor.export.homer import _entry
from monitor.export.metrics import Metrics
from monitor.export.records import to_json
from monitor.settings import Address, Settings
from monitor.sip.locate import Hop
from monitor.sip.recorder import Recorder
from monitor.taps.audiosocket import AudioSocketTap
from monitor.taps.hep import HepTap
from monitor.taps.media_stream import Malformed, MediaStream
from monitor.wire.batch import PacketBatch
from tests.captures import ALICE, BOB, EPOCH, Dialog, receiver_report, voice
from tests.engine.fuzz import mutate, mutate_text
from tests.taps import senders

ANY_PORT = Address.at("127.0.0.1", 0)
NOISE = np.random.default_rng(0).normal(0, 0.05, 12_000).astype(np.float32)
RECORDING = senders.multipart(
    senders.recording_sdp(ALICE.address, (10000, 10002)), senders.recording_metadata()
)


def spoil(data, chance, share=0.3):
    if chance.random() > share:
        return data
    return mutate_text(data, chance) if chance.random() < 0.6 else mutate(data, chance, 100)


def connect(tap):
    """A connection with no socket behind it."""
    transport, protocol = Mock(asyncio.Transport), tap._connect()
    transport.get_extra_info = lambda name: Mock() if name == "socket" else ("127.0.0.1", 9)
    transport.is_closing = lambda: transport.close.called
    protocol.connection_made(transport)
    return protocol


def pour(protocol, messages, chance):
    data, at = b"".join(messages), 0
    while at < len(data):
        protocol.data_received(data[at : (at := at + chance.randrange(1, 2000))])


def signalling(name):
    plain, recorded = Dialog(name), Dialog(f"{name}-recorded")
    answer = senders.recording_sdp(BOB.address, (20000, 20002), "recvonly")
    return [*plain.invite(), *recorded.invite(0, RECORDING, answer), *recorded.invite(1, RECORDING, answer)]


def mirror(tap, name, chance, now):
    messages = [senders.hep(own._replace(payload=spoil(own.payload, chance))) for own in signalling(name)]
    for number in range(1, 12):
        report = receiver_report(number, 5 * number, 1000 + 50 * number, ratio=0.1, stamp=1)
        block = {
            "source_ssrc": 1,
            "packets_lost": number,
            "highest_seq_no": 99 * number,
            "lsr": 65536,
            "dlsr": 9,
        }
        fields = {"ssrc": 2, "sender_information": {"ntp_timestamp_sec": 1}, "report_blocks": [block]}
        for payload in (report.payload, json.dumps(fields).encode()):
            messages.append(
                senders.hep(report._replace(payload=spoil(payload, chance)), 5, more=[(17, name.encode())])
            )
    for message in messages:
        tap.take(spoil(message, chance, 0.1), ALICE._replace(low=0xFFFF7F000001), now)
    pour(connection := connect(tap), (spoil(message, chance, 0.1) for message in messages), chance)
    connection.connection_lost(None)


def record(recorder, name, chance):
    agent, dialog = recorder.agents[0], Dialog(name)
    agent.transport.send = lambda message, hop: bytes(message)
    for number, method in enumerate(("INVITE", "ACK", "UPDATE", "INVITE", "INFO", "BYE")):
        tag = next((f";tag={tag}" for call_id, tag in agent.dialogs if call_id == name), "")
        more = f"{tag}\r\nVia: SIP/2.0/UDP h;branch=z9hG4bK{number}\r\nContact: <sip:h>;+sip.src\r\nCall-ID"
        payload = dialog.message(0, method, body=RECORDING).payload.replace(b"\r\nCall-ID", more.encode())
        agent.transport.receive(spoil(payload, chance, 0.5), Hop("127.0.0.1", 9))


def stream_audio(tap, deliver, chance):
    connections, id = [connect(tap), connect(tap)], senders.audiosocket_message(1, chance.randbytes(16))
    for connection in connections:
        kinds = (chance.choice([0x10] * 9 + [0x12, 0x18, 3]) for _ in range(80))
        messages = [id, *(senders.audiosocket_message(kind, senders.pcm(NOISE[:320])) for kind in kinds)]
        pour(
            connection,
            (mutate(own, chance, 3) if chance.random() < 0.02 else own for own in messages),
            chance,
        )
    for connection in connections:
        connection.connection_lost(None)
    stream = MediaStream("media", ALICE, {}, deliver)
    for message in chance.choice([senders.twilio, senders.telnyx, senders.jambonz])(NOISE, NOISE):
        with suppress(Malformed):
            if isinstance(message, bytes):
                stream.take_binary(spoil(message, chance, 0.05))
            else:
                stream.take_text(spoil(message.encode(), chance, 0.1 if "payload" in message else 0.4))
    stream.end()


async def main(rounds, seed=0):
    """Returns the number of calls that came of it."""
    logging.disable(logging.WARNING)
    engine, calls, began = Engine(Settings(max_dialogs=32), references={}), [], time.time()
    recorder = Recorder(Settings(siprec=ANY_PORT))
    with closing(HepTap(ANY_PORT)) as hep, closing(AudioSocketTap(ANY_PORT)) as audio, closing(recorder):
        await recorder.open()
        hep._deliver = audio._deliver = recorder.deliver = engine.feed
        for number in range(rounds):
            chance, now = random.Random(seed + number), began + 5 * number
            mirror(hep, f"call-{number}", chance, now)
            record(recorder, f"served-{number}", chance)
            stream_audio(audio, engine.feed, chance)
            packets = [own._replace(time=own.time - EPOCH + now) for own in voice(1, ssrc=number)]
            for batch in (*hep.reader.read(), PacketBatch.of("test", packets if number % 4 == 0 else [])):
                engine.feed(batch)
            calls += engine.tick(now + 1).calls
    assert Metrics(Settings()).render(engine.snapshot)
    calls += engine.finish().calls
    logging.disable(logging.NOTSET)
    assert not (engine.snapshot.failed_streams or engine.snapshot.failed_calls)
    assert all(to_json(call) and _entry(call) for call in calls)
    return len(calls)


if __name__ == "__main__":
    print(asyncio.run(main(int(sys.argv[1]))), "calls")
