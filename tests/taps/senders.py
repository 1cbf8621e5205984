"""What voice platforms send, written from their documentation."""

import base64
import json
import struct

import numpy as np

from monitor.synth.encode import encode


def pcm(*channels):
    return (np.column_stack(channels).clip(-1, 0.9999) * 32768).astype("<i2").tobytes()


def media_events(caller, callee, **more):
    rows = [encode(samples, 8000, "PCMU").payloads for samples in (caller, callee)]
    for number in range(max(map(len, rows))):
        for track, own in zip(("inbound", "outbound"), rows, strict=True):
            if number < len(own):
                media = {"track": track, "chunk": str(number + 1), "timestamp": str(5 + 20 * number)}
                media["payload"] = base64.b64encode(own[number]).decode()
                yield json.dumps({"event": "media", "sequenceNumber": str(number), "media": media, **more})


def twilio(caller, callee, call_sid="CA1"):
    start = {
        "callSid": call_sid,
        "tracks": ["inbound", "outbound"],
        "customParameters": {"From": "+12125550100", "To": "+18005550199"},
        "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
    }
    return [
        json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}),
        json.dumps({"event": "start", "start": start}),
        *media_events(caller, callee, streamSid="MZ" + 32 * "0"),
        json.dumps({"event": "stop", "stop": {"callSid": call_sid}}),
    ]


def telnyx(caller, callee):
    start = {"call_control_id": "v2:T0", "from": "+12125550100", "to": "+18005550199"}
    start["media_format"] = {"encoding": "PCMU", "sample_rate": 8000, "channels": 1}
    return [
        json.dumps({"event": "start", "start": start}),
        *media_events(caller, callee),
        '{"event": "stop"}',
    ]


def stereo_frames(caller, callee):
    return [pcm(caller[at : at + 160], callee[at : at + 160]) for at in range(0, len(caller), 160)]


def jambonz(caller, callee):
    metadata = {"callSid": "j-1", "from": "+12125550100", "sampleRate": 8000, "mixType": "stereo"}
    return [json.dumps(metadata), *stereo_frames(caller, callee)]


def audiosocket_message(kind, payload=b""):
    return struct.pack("!BH", kind, len(payload)) + payload


def hep(datagram, protocol=1, *, clock_error=0.0, more=()):
    """`more` is further chunks, as (type, bytes)."""
    time, src, dst, payload = datagram
    seconds, fraction = divmod(time + clock_error, 1)
    chunks = [
        *((1, b"\2"), (2, b"\x11"), (3, src.address.packed), (4, dst.address.packed)),
        *((7, src.port.to_bytes(2)), (8, dst.port.to_bytes(2)), (9, int(seconds).to_bytes(4))),
        *(
            (10, int(fraction * 1e6).to_bytes(4)),
            (11, bytes([protocol])),
            (12, bytes(4)),
            *more,
            (15, payload),
        ),
    ]
    body = b"".join(struct.pack("!HHH", 0, kind, 6 + len(value)) + value for kind, value in chunks)
    return b"HEP3" + (6 + len(body)).to_bytes(2) + body


def recording_metadata(caller_label=1, callee_label=2, callee="sip:200@example.org"):
    """In the form of RFC 7865, section 8.1."""
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<recording xmlns='urn:ietf:params:xml:ns:recording:1'>
  <datamode>complete</datamode>
  <session session_id="c2Vzc2lvbg=="/>
  <participant participant_id="cDE=">
    <nameID aor="sip:100@example.org"><name>Front desk</name></nameID>
  </participant>
  <participant participant_id="cDI="><nameID aor="{callee}"/></participant>
  <stream stream_id="czE=" session_id="c2Vzc2lvbg=="><label>{caller_label}</label></stream>
  <stream stream_id="czI=" session_id="c2Vzc2lvbg=="><label>{callee_label}</label></stream>
  <participantstreamassoc participant_id="cDE="><send>czE=</send><recv>czI=</recv></participantstreamassoc>
  <participantstreamassoc participant_id="cDI="><send>czI=</send><recv>czE=</recv></participantstreamassoc>
</recording>"""


def recording_sdp(host, ports, direction="sendonly", protocol="RTP/AVP", more=()):
    lines = ["v=0", f"o=- 1 1 IN IP4 {host}", "s=-", f"c=IN IP4 {host}", "t=0 0"]
    for label, port in enumerate(ports, 1):
        lines += [f"m=audio {port} {protocol} 0", f"a={direction}", f"a=label:{label}", *more]
    return "".join(f"{line}\r\n" for line in lines)


def multipart(sdp, metadata):
    parts = ("application/sdp", sdp), ("application/rs-metadata+xml", metadata)
    return (
        "".join(f"--part\r\nContent-Type: {kind}\r\n\r\n{body}\r\n" for kind, body in parts) + "--part--\r\n"
    )
