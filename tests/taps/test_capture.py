import csv
import gzip

import pytest

import monitor
from monitor.export.records import to_json
from monitor.settings import Settings
from monitor.taps import capture
from monitor.verdict.capture import WARNINGS
from tests.captures import ALICE, BOB, Dialog, ethernet, frame, ip, pcap, pcapng, voice

FRAMES = [frame(datagram) for datagram in voice(4)]
FORMATS = {
    "pcap": pcap(FRAMES),
    "big-endian pcap in nanoseconds": pcap(FRAMES, order=">", nanoseconds=True),
    "modified pcap": pcap(FRAMES, modified=True),
    "big-endian modified pcap": pcap(FRAMES, order=">", modified=True),
    "pcapng": pcapng(FRAMES),
    "pcapng in two sections": pcapng(FRAMES[:90], ">") + pcapng(FRAMES[90:]),
    "gzip": gzip.compress(pcapng(FRAMES)),
}


@pytest.fixture
def analyze(tmp_path):
    def run(content, audio=False):
        (tmp_path / "capture").write_bytes(content)
        return list(monitor.analyze(tmp_path / "capture", audio=audio))

    return run


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("piece_bytes", [100, 1 << 20])
def test_formats(name, piece_bytes, analyze, monkeypatch, caplog):
    monkeypatch.setattr(capture, "_PIECE_BYTES", piece_bytes)
    (stream,) = analyze(FORMATS[name])
    assert (stream.src, stream.dst, stream.packets, stream.lost) == (str(ALICE), str(BOB), 200, 0)
    assert stream.started_at.isoformat() == "2023-11-14T22:13:20+00:00"
    assert stream.state is None and not caplog.messages


@pytest.mark.parametrize("name", ["pcap", "pcapng", "gzip"])
def test_a_capture_cut_off_gives_the_results_so_far(name, analyze, caplog):
    (stream,) = analyze(FORMATS[name][:-1001])
    assert 150 < stream.packets < 200 and "cut off" in caplog.text


def test_a_damaged_capture_gives_the_results_so_far(analyze, caplog):
    (stream,) = analyze(pcap(FRAMES) + b"\xff" * 1000)
    assert stream.packets == 200 and f"damaged after {len(pcap(FRAMES))} bytes" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"RIFF" + bytes(99), "not an audio file"),
        (b"\x1fno", "not a pcap"),
        (pcap(FRAMES, 127), "link type 127"),
    ],
    ids=["empty", "audio", "nearly gzip", "radio"],
)
def test_what_is_no_capture_is_refused(content, cause, analyze):
    with pytest.raises(monitor.InputError, match=cause):
        analyze(content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(monitor.InputError, match="No such file"):
        list(monitor.analyze(tmp_path / "absent.pcap", audio=False))


def test_a_pipe(callscope):
    result = callscope("analyze", "-", "--no-audio", "--json", input=FORMATS["gzip"], text=False)
    assert result.returncode == 0 and b'"packets": 200' in result.stdout


def test_a_short_snap_length_leaves_the_statistics(analyze, caplog):
    (stream,) = analyze(pcap(FRAMES, snap=96), audio=True)
    assert (stream.packets, stream.state, stream.mos) == (200, "unsupported_codec", None)
    assert caplog.messages == [WARNINGS["cut_packets"]]


def test_captures_joined_out_of_order(analyze):
    later = [(time + 10**6, data) for time, data in FRAMES]
    assert [(s.packets, s.lost) for s in analyze(pcap(later + FRAMES + later))] == [(200, 0)] * 3


def test_sip_over_tcp_on_any_port(analyze):
    stream = b"\r\n\r\n".join(datagram.payload for datagram in Dialog().invite())
    header = b"\x30\0\x40\0%b\0\0\0\0\x50\x18" + bytes(6)
    segments = [header % at.to_bytes(4) + stream[at : at + 300] for at in range(0, len(stream), 300)]
    (found,) = analyze(
        pcap([(FRAMES[0][0], ethernet(ip(segment, protocol=6))) for segment in segments] + FRAMES)
    )
    assert found.call_id == "call-1"


# Where tshark is not the truth: it lets duplicates cancel loss, and miscounts the jitter of DTMF and video.
TRUE_LOSS = {
    "0x0025B105": 11,
    "0x00612603": 3,
    "0x40C1B512": 1,
    "0x401DD106": 1,
    "0x3EDD3882": 0,
    "0x0E05384E": 0,
    "0x37ED87F3": 193,
}
OTHER_JITTER = ("0x3EDD3882", "0x5711BF84", "0x5482ECE0")


def test_public_captures_agree_with_tshark(data):
    with open(data / "captures" / "tshark.csv") as file:
        rows = {(row["file"], row["ssrc"], row["src"], row["dst"]): row for row in csv.DictReader(file)}
    streams = {
        (path.name, stream.ssrc, stream.src, stream.dst): stream
        for path in (data / "captures").glob("*.pcap*")
        for stream in monitor.analyze(path)
    }
    assert streams.keys() == rows.keys()
    for key, row in rows.items():
        stream = streams[key]
        assert (stream.packets, stream.lost) == (
            int(row["packets"]),
            TRUE_LOSS.get(stream.ssrc, int(row["lost"])),
        ), key
        assert stream.audio_fault is None, key
        if row["mean_jitter_ms"] and stream.ssrc not in OTHER_JITTER:
            ours = 1000 * stream.jitter_mean_seconds, 1000 * stream.jitter_max_seconds
            theirs = float(row["mean_jitter_ms"]), float(row["max_jitter_ms"])
            assert ours == pytest.approx(theirs, rel=0.1, abs=0.1), key
    encrypted = {key[0] for key, stream in streams.items() if stream.state == "encrypted"}
    assert encrypted == {
        "rtpproxy_call1_g722_srtp.a.rtp.pcap",
        "rtpproxy_srtp1.a.rtp.pcap",
        "ndpi_stun_dtls_rtp.pcapng",
    }


@pytest.mark.parametrize("name", ["pcmu", "g722", "opus", "srtp"])
def test_softphone_calls_are_scored(name, data):
    streams = list(
        monitor.analyze(data / "calls" / f"baresip-{name}.pcap", reference=data / "calls" / "prompt.flac")
    )
    assert [(stream.reference, stream.end_reason, stream.mos >= 4.1) for stream in streams] == [
        ("prompt", "bye", True)
    ] * 2
    assert all(stream.round_trip_seconds < 0.01 and "inline" not in to_json(stream) for stream in streams)


def test_a_transcoders_legs_are_paired(data):
    streams = sorted(
        monitor.analyze(data / "calls" / "baresip-transcode.pcap"), key=lambda s: s.reference == "leg"
    )
    assert [stream.reference for stream in streams] == [None, "leg", "leg", "leg"]
    assert streams[0].src == "127.0.0.1:26042" and all(stream.hop_mos > 4 for stream in streams[1:])


def test_a_published_srtp_key(data):
    settings = Settings(srtp_keys=("UHXu88YuDj8guQxhCqEeue0CSr+JcQ/Uii4NdaS5",))
    heard = []
    path = data / "captures" / "rtpproxy_call1_g722_srtp.a.rtp.pcap"
    (stream,) = monitor.analyze(path, settings, on_audio=lambda *piece: heard.append(len(piece[2])))
    assert stream.state != "encrypted" and sum(heard) == 1168 * 320


def test_a_dense_capture_loses_nothing(analyze, monkeypatch):
    monkeypatch.setattr(capture, "_PIECE_BYTES", 1000)
    monkeypatch.setattr("monitor.taps.replay._MAX_TICK_BYTES", 4000)
    monkeypatch.setattr("monitor.engine.inbox.MAX_BYTES", 32_000)
    assert [stream.packets for stream in analyze(pcap([(1.0, data) for _, data in FRAMES]))] == [200]


@pytest.mark.parametrize(("calls", "fault"), [(1, "one_way"), (4, None)])
def test_calls_in_a_row_that_are_all_one_way_are_the_captures_fault(calls, fault, analyze):
    traffic = []
    for n in range(calls):
        call = Dialog(str(n))
        traffic += call.invite(20 * n) + voice(6, start=20 * n + 1, ssrc=n) + call.bye(20 * n + 7)
    assert [stream.audio_fault for stream in analyze(pcap(map(frame, traffic)))] == [fault] * calls
