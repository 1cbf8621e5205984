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
