import io
import os
import subprocess
import time

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.settings import Settings
from monitor.store.evidence.audio import clip
from monitor.store.evidence.buffer import MediaBuffer
from monitor.store.evidence.folder import Folder, append
from monitor.store.evidence.packets import Packets
from monitor.store.evidence.signalling import without_secrets
from monitor.taps.capture import read_capture
from monitor.taps.replay import analyze_calls
from monitor.wire.batch import Datagram, Endpoint, datagrams
from tests.captures import ALICE, BOB, EPOCH, Dialog, frame, in_order, lose, pcap, voice
from tests.engine.test_srtp import key_for, offer, sealed
from tests.export.made import serving
from tests.export.test_server import status
from tests.harness import CALLSCOPE, ROOT, require
from tests.store.evidence import kept

CAROL, DAVE = ALICE._replace(port=12000), BOB._replace(port=22000)


def call(seconds, back, name="call-1", caller=ALICE, callee=BOB):
    dialog = Dialog(name, caller, callee)
    answers = back(voice(seconds, callee, caller, ssrc=callee.port))
    return [
        *dialog.invite(),
        *voice(seconds, caller, callee, ssrc=caller.port),
        *answers,
        *dialog.bye(seconds),
    ]


def lossy(start, end):
    return lambda packets: lose(packets, 0.25, start, end)


def packets_in(file):
    return [own for batch in read_capture(file) for own in datagrams(batch.packets, batch.data)]


def faults(record):
    begin = record.started_at.timestamp() - EPOCH
    found = (
        (own.kind, own.host, begin + own.start_seconds) for own in record.findings if own.severity == "bad"
    )
    return [(kind, host, pytest.approx(start, abs=2)) for kind, host, start in sorted(found)]


@pytest.mark.parametrize(
    ("seconds", "back"),
    [
        (150, lossy(70, 80)),
        (170, lambda packets: lossy(130, 140)(lossy(40, 50)(packets))),
        (20, lossy(10, 20)),
        (60, lambda packets: []),
    ],
    ids=["in the middle", "twice", "at the end", "one-way"],
)
def test_only_a_bad_call_is_kept_and_shows_the_same_faults_and_no_others(tmp_path, seconds, back):
    calls = kept(tmp_path, call(seconds, back), call(seconds, list, "good", CAROL, DAVE), audio=False)
    (bad,) = (own for own in calls if own.verdict == "bad")
    (file,) = tmp_path.iterdir()
    assert (file.stem, file.stat().st_mode & 0o777) == (bad.id, 0o600)
    (again,) = analyze_calls(file, audio=False)
    assert faults(again) == [(kind, host, start.expected) for kind, host, start in faults(bad)]
    assert [own.method for own in again.sip] == ["INVITE", "INVITE", "BYE", "BYE"]
    sent = [own for own in packets_in(file) if own.src == ALICE]
    assert len(sent) <= 50 * 46 * len(bad.findings) and not any(own.src == CAROL for own in packets_in(file))


def test_tshark_reads_it_and_it_sounds_as_the_call_did(tmp_path):
    require("tshark")
    (record,) = kept(tmp_path, call(60, lossy(30, 40)), audio=False)
    file = tmp_path / f"{record.id}.pcap"
    fields = [
        "-T",
        "fields",
        "-e",
        "_ws.col.Protocol",
        "-e",
        "ip.checksum.status",
        "-o",
        "ip.check_checksum:true",
    ]
    lines = subprocess.run(["tshark", "-r", file, *fields], check=True, capture_output=True, text=True).stdout
    assert set(lines.splitlines()) - {"DISCARD\t1", "UDP\t1"} == {"SIP/SDP\t1", "SIP\t1", "RTP\t1"}

    sound, rate = soundfile.read(io.BytesIO(clip(file, Settings(), EPOCH + 20, 20, (str(BOB), str(ALICE)))))
    left, right = sound.T  # Both speak the same prompt, and the left one loses packets from the tenth second.
    assert len(sound) == 20 * rate and right.std() > 0.01
    assert np.abs(left - right)[: 9 * rate].max() < 0.01 < np.abs(left - right)[11 * rate :].max()
    with pytest.raises(InputError, match="no audio was kept"):
        clip(file, Settings(), EPOCH, 5, (str(BOB), str(ALICE)))


def secure_call():
    (ours, our_text), (theirs, their_text), dialog = key_for(), key_for(first=1), Dialog()
    invite = dialog.invite(offer=offer(ALICE, ours, our_text), answer=offer(BOB, theirs, their_text))
    media = sealed(voice(15), ours) + lose(sealed(voice(15, BOB, ALICE, ssrc=2), theirs), 0.25)
    return [*invite, *media, *dialog.bye(15)], (our_text, their_text)


def test_srtp_is_kept_encrypted_and_without_its_keys(tmp_path):
    traffic, keys = secure_call()
    (record,) = kept(tmp_path, traffic)
    file = tmp_path / f"{record.id}.pcap"
    assert record.mos and not any(key[:12].encode() in file.read_bytes() for key in keys)
    assert {own.payload for own in packets_in(file) if own.src == ALICE} <= {own.payload for own in traffic}
    (again,) = analyze_calls(file)
    assert {own.state for own in again.streams} == {"encrypted"} and again.findings[0].kind == "dropouts"


@pytest.mark.parametrize(
    "line",
    [
        'Authorization: Digest username="a",\r\n response="SECRET"',
        "proxy-authorization :Bearer SECRET",
        "X-Auth-Token: SECRET",
        "Contact: <sip:alice:SECRET@example.org>",
        "\r\na=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:SECRET|2^20|1:4;inline:SECRET",
        "\r\nk=base64:SECRET",
        "\r\na=key-mgmt:mikey SECRET",
        "Content-Encoding: gzip\r\n\r\nSECRET",
    ],
)
def test_secrets_are_overwritten(line):
    text = f"INVITE sip:bob@example.org SIP/2.0\r\nCall-ID: kept\r\n{line}\r\n".encode()
    cleaned = without_secrets(Datagram(0, ALICE, BOB, text)).payload
    assert b"SECRET" not in cleaned and b"Call-ID: kept" in cleaned and len(cleaned) == len(text)


def between(version):
    ends = st.builds(Endpoint.of, st.ip_addresses(v=version).map(str), st.integers(1, 65535))
    ends = ends.filter(lambda end: end.address.version == version)
    return st.builds(
        Datagram, st.integers(0, 4000).map(lambda n: EPOCH + n / 4), ends, ends, st.binary(min_size=1)
    )


@given(st.lists(between(4) | between(6), min_size=1, max_size=8))
def test_what_is_written_is_read_back(tmp_path_factory, sent):
    file = tmp_path_factory.mktemp("evidence") / "file"
    append(file, Packets.of_datagrams(sent[3:]).merge(sent[:3]))
    assert packets_in(file) == in_order(sent)


def test_the_buffer_is_bounded_and_a_short_one_makes_no_false_fault(tmp_path):
    for limit, most in ((1e5, 1e5), (1e9, 62 * 50 * 240)):
        buffer = MediaBuffer(limit)
        for second in range(100):
            buffer.add(Packets.of_datagrams(voice(1, start=second)))
        assert 0.8 * most < buffer.size_bytes <= most
    kept(tmp_path, call(70, lossy(30, 60)), audio=False, evidence_buffer_megabytes=0.15)
    (again,) = analyze_calls(next(tmp_path.iterdir()), audio=False)
    assert [fault[:2] for fault in faults(again)] == [("dropouts", "198.51.100.2")]


def test_old_files_go_and_then_the_oldest_and_no_other(tmp_path):
    names = [f"{days:032x}.pcap" for days in (0, 1, 2, 9)] + ["mine.pcap"]
    for name, days in zip(names, (0, 1, 2, 9, 99), strict=True):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    for max_bytes, left in ((1000, 3), (250, 2)):
        Folder(tmp_path).prune(7, max_bytes)
        assert sorted(os.listdir(tmp_path)) == [*names[:left], "mine.pcap"]


def test_evidence_is_behind_the_token_and_only_our_files_are_served(tmp_path):
    for name in ("a" * 32, "mine"):
        (tmp_path / f"{name}.pcap").write_bytes(b"data")
    with serving(keep_evidence=tmp_path, token="s3cret") as server:
        url, token = f"{server.url}/api/evidence", {"Authorization": "Bearer s3cret"}
        assert [status(f"{url}/{'a' * 32}.pcap", **headers) for headers in ({}, token)] == [401, 200]
        assert {status(f"{url}/{name}", **token) for name in ("mine.pcap", "b" * 32)} == {404}
        assert status(f"{url}/{'a' * 32}.wav?start=1&seconds=1e9", **token) == 400


def test_analyze_cuts_out_one_call_with_its_audio_or_each_bad_one(tmp_path):
    traffic, keys = secure_call()
    traffic = in_order(traffic, call(15, list, "call-10", CAROL, DAVE))
    (capture := tmp_path / "all.pcap").write_bytes(pcap(map(frame, traffic)))

    def analyze(folder, *options):
        command = [*CALLSCOPE, "analyze", capture, "--keep-evidence", tmp_path / folder, *options]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    for folder, options, sounds in (("one", ["--cut", "call-1"], 2), ("bad", [], 0)):
        assert analyze(folder, *options).returncode == 0
        (file,) = (tmp_path / folder).glob("*.pcap")
        assert len(packets_in(file)) == len(secure_call()[0]) and keys[0].encode() not in file.read_bytes()
        assert [soundfile.info(own).duration > 14 for own in file.parent.glob("*/*.wav")] == [True] * sounds
    assert "no call in the capture matches" in analyze("none", "--cut", "nobody").stderr
