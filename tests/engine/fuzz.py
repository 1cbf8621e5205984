"""Mutated packets and files through the whole road. Run it with bounds checks, which Numba lacks by default:

NUMBA_BOUNDSCHECK=1 python -m tests.engine.fuzz PACKETS [CAPTURE...] [--seed N]
"""

import argparse
import gzip
import logging
import random
import re
import struct
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

from monitor.engine import scoring
from monitor.engine.engine import Engine
from monitor.errors import InputError
from monitor.export.metrics import Metrics
from monitor.export.page import report_page
from monitor.settings import Settings
from monitor.store.sqlite import History
from monitor.taps.capture import read_capture
from monitor.taps.replay import replay
from monitor.wire.batch import Datagram, datagrams
from tests.captures import (
    ALICE,
    BOB,
    EPOCH,
    Dialog,
    frame,
    in_order,
    ip,
    pcap,
    pcapng,
    receiver_report,
    sdp,
    streams_of,
    udp,
    voice,
)
from tests.engine.test_formats import with_redundancy
from tests.engine.test_srtp import key_for, offer, sealed
from tests.wire.test_frames import WRAPPED, ipv4_pieces

CODECS = [
    "opus/48000/2",
    "AMR/8000",
    "AMR-WB/16000",
    "speex/16000",
    "iLBC/8000",
    "G726-24/8000",
    "L16/44100/2",
    "G729/8000",
    "G723/8000",
    "GSM/8000",
    "CN/8000",
    "red/8000",
]
# Random bytes seldom make the words and punctuation that lead a parser of text astray.
WORDS = [
    *(bytes([mark]) for mark in b' \t\r\n\0"\\<>[]:;,=@/%?|-'),
    *(b"\r\n", b"\r\n\r\n", b"\r\n ", b";self", b";tag=", b"tel:", b"::1%x", b"0", b"9" * 5000, b"a;" * 2000),
    *(b"\r\nm=audio 0 ", b"\r\na=inactive", b"\r\nRequire: x", b"\r\nl: 99999", "\u0663\u2028".encode()),
]


def made_traffic(chance):
    """Calls that reach every parser. Opus is announced as any codec, to which it is as good as noise."""
    call, secure, carol = Dialog(), Dialog("secure", ALICE._replace(port=4000)), ALICE._replace(port=4000)
    dynamic = f"rtpmap:96 {chance.choice(CODECS)}", f"fmtp:96 octet-align={chance.randrange(2)}"
    described = sdp(BOB, *dynamic, "rtpmap:63 red/8000", "fmtp:63 0/0/0")
    key, text = key_for()
    turn = b"\0\x17\0\xb0\x21\x12\xa4\x42" + bytes(12) + b"\0\x13\0\xac"
    extended = struct.pack("!BBHIBxHI28x", 0x80, 207, 10, 2, 7, 8, 1)
    farewell = struct.pack("!BBH6I", 0x80, 200, 6, 1, 2, 3, 4, 5, 6) + struct.pack("!BBHI", 0x81, 203, 1, 1)
    sealed_report = key.session(outbound=True).protect_rtcp(farewell)
    return in_order(
        call.invite(answer=described)
        + call.invite(2, sdp(ALICE, "sendonly"))
        + call.invite(2.5)
        + call.bye(5),
        secure.invite(offer=offer(carol, key, text)) + sealed(voice(5, carol), key),
        voice(3) + voice(2, start=3, codec="G722", payload_type=9),
        voice(5, codec="opus", payload_type=96, ssrc=3),
        with_redundancy(voice(4, ssrc=4), (2, 1))[::2],
        [datagram._replace(payload=turn + datagram.payload) for datagram in voice(1, BOB, ALICE)],
        [receiver_report(n / 10, n, 1000 + 4 * n) for n in range(50)],
        [Datagram(EPOCH + n / 10, BOB, ALICE, extended) for n in range(20)],
        [Datagram(EPOCH + n / 5, ALICE, BOB, farewell) for n in range(20)],
        [Datagram(EPOCH + n / 5, carol, BOB, sealed_report) for n in range(20)],
    )


def mutate(data, chance, reach):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(min(len(data), chance.choice([reach, len(data)])) or 1)
        choice = chance.random()
        if choice < 0.7:
            data[at : at + 1] = [chance.choice([0, 0xFF, 0x80, chance.randrange(256), chance.randrange(256)])]
        elif choice < 0.85:
            del data[at:]
        else:
            data[at:at] = chance.randbytes(chance.randrange(8))
    return bytes(data)


def mutate_text(data, chance):
    """Replace a few of the words or marks."""
    parts = re.split(rb"(\W)", data)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(parts))
        parts[at : at + chance.randrange(3)] = [chance.choice(chance.choice([WORDS, WORDS, parts]))]
    return b"".join(parts)


def frames_of(traffic, chance):
    """Yields each frame, and whether it was mutated."""
    share, tcp_sequence = chance.choice([0.05, 0.3, 0.9]), 0
    for datagram in traffic:
        if is_mutated := chance.random() < share:
            by_words = b"SIP/" in datagram.payload and chance.random() < 0.7
            payload = (
                mutate_text(datagram.payload, chance) if by_words else mutate(datagram.payload, chance, 20)
            )
            datagram = datagram._replace(payload=payload)
            datagram = datagram._replace(time=datagram.time + chance.choice([0] * 50 + [-0.3, 0.3, -5, 20]))
        yield frame(datagram), is_mutated
        if b"SIP/" in datagram.payload:
            header = struct.pack("!HHI4xBB6x", 5060, 5060, tcp_sequence, 0x50, 0x18)
            tcp_sequence += len(datagram.payload)
            for data in (
                bytes(12) + b"\x08\0" + ip(header + datagram.payload, protocol=6),
                *ipv4_pieces(udp(datagram)),
            ):
                yield (datagram.time, mutate(data, chance, 60) if is_mutated else data), is_mutated
        if chance.random() < 0.2:
            yield (datagram.time, mutate(chance.choice(list(WRAPPED.values()))[1], chance, 90)), True


def file_of(frames, chance, is_damaged):
    link_type = chance.choice([1] * 20 + [link_type for link_type, _ in WRAPPED.values()])
    order, snap = chance.choice("<<>"), chance.choice([65535, 65535, 58])
    content = pcapng(frames, order) if chance.random() < 0.6 else pcap(frames, link_type, order, snap=snap)
    content = gzip.compress(content, 1) if chance.random() < 0.2 else content
    return mutate(content, chance, 200) if is_damaged else content


def damage_files(chance, path, count):
    """Short files, so that many mutations fall on their headers."""
    frames = [frame(datagram) for datagram in voice(0.06)]
    for _ in range(count):
        path.write_bytes(file_of(frames, chance, is_damaged=True))
        with suppress(InputError):
            list(read_capture(path))


def main(packets, captures, seed):
    logging.disable(logging.WARNING)  # A stream's exception is logged as an error.
    if not captures:  # Compiling the scorer once more would take most of a short run.
        scoring.Library, scoring.Scorer, scoring.GuardedListener.hear = Mock(), Mock(), lambda *_: []
    batches = (batch for path in captures for batch in read_capture(path))
    recorded = [list(datagrams(batch.packets, batch.data))[:2000] for batch in batches]
    mutated = streams = 0
    with tempfile.TemporaryDirectory() as folder:
        damage_files(random.Random(seed), Path(folder, "capture"), packets // 10)
        history = History(Path(folder, "history"), days=1, megabytes=10)
        while mutated < packets:
            chance = random.Random(seed := seed + 1)
            made = list(
                frames_of(chance.choice(recorded) if recorded and seed % 2 else made_traffic(chance), chance)
            )
            frames, mutated = [frame for frame, _ in made], mutated + sum(flag for _, flag in made)
            is_damaged = seed % 5 == 0
            (path := Path(folder, "capture")).write_bytes(file_of(frames, chance, is_damaged))
            try:
                engine = Engine(Settings(max_streams=64), references={})
                ended = streams_of(steps := list(replay(engine, read_capture(path), 0.5)))
            except InputError:
                assert is_damaged
                continue
            assert not (engine.snapshot.failed_streams or engine.snapshot.failed_calls)
            history.write(calls := [call for progress in steps for call in progress.calls])
            assert report_page("", calls) and Metrics(Settings()).render(engine.snapshot)
            streams += len(ended)
    print(f"{mutated} mutated packets, {streams} streams")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("packets", type=int)
    parser.add_argument("captures", nargs="*", help="Real traffic to mutate too. With any, audio is scored.")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
