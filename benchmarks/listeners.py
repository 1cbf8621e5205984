"""CPU and memory of `callscope watch`, held to one core, under media streams and HEP sent from another."""

import base64
import itertools
import json
import socket
import threading
import time
from contextlib import ExitStack, contextmanager

from benchmarks.common import RATE, Table
from benchmarks.streams import RAMP_SECONDS, SETTLE_SECONDS, shuffled, watching
from monitor.synth.encode import encode
from monitor.wire.batch import Endpoint
from tests.captures import EPOCH, Dialog, receiver_report, sdp
from tests.harness import free_port
from tests.taps import senders

_STEP_SECONDS = 0.02
_UPGRADE = (
    "GET /media HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
)


def listeners(plan):
    seconds = plan.pick(4, 40, 300)  # The counters move once a second, which would blur a short reading.
    calls, rate = plan.pick((20, 500), (500, 10_000))
    hep_port = free_port()
    yield Table(
        f"Listeners: a load held for {seconds} s on one core",
        ["Load", "Messages a second", "% of the core", "MB", "Dropped or malformed", "Scoring lag, s"],
        [
            hold(plan, f"{calls} two-way media streams", seconds, ["--media-streams"], media_steps, calls),
            hold(
                plan,
                "HEP on UDP: SIP of whole calls, and RTCP",
                seconds,
                ["--hep", f":{hep_port}"],
                hep_steps,
                (hep_port, rate),
            ),
        ],
    )


def hold(plan, name, seconds, options, steps, load):
    with watching(plan, *options) as watch, paced(steps(plan, watch, load)):
        time.sleep(RAMP_SECONDS + SETTLE_SECONDS)
        first, *_, last = watch.read_for(seconds)
    elapsed = last.time - first.time
    return (
        name,
        (last.total("tap_packets_total") - first.total("tap_packets_total")) / elapsed,
        100 * (last.cpu_seconds - first.cpu_seconds) / elapsed,
        last.megabytes,
        last.total("tap_dropped_packets_total") + last.total("tap_malformed_packets_total"),
        last.total("scoring_lag_seconds"),
    )


@contextmanager
def paced(steps):
    """Take one of a generator's steps every 20 ms, on a thread. Its first step may take long."""
    done = threading.Event()

    def run():
        began = time.monotonic()
        for number, _ in enumerate(steps, 1):
            if done.wait(began + number * _STEP_SECONDS - time.monotonic()):
                return

    next(steps)
    (thread := threading.Thread(target=run)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        steps.close()


def media_steps(plan, watch, calls):
    """As Twilio sends both tracks. Both parties talk all the time, and no two say the same."""

    def frame(text):
        return b"\x81\xfe" + len(text).to_bytes(2) + bytes(4) + text  # With a mask of zeros.

    speech = encode(plan.speech(40), RATE, "PCMU")
    texts = {row.tobytes(): base64.b64encode(row) for row in speech.payloads}
    tracks = [[texts[row.tobytes()] for row in shuffled(speech, seed).payloads] for seed in range(2 * calls)]
    form = b'{"event":"media","sequenceNumber":"%d","streamSid":"MZ%032d","media":{"track":"%s","chunk":"%d",'
    form += b'"timestamp":"%d","payload":"%s"}}'
    with ExitStack() as stack:
        streams = []
        for step in itertools.count():
            yield
            while len(streams) < min(calls, calls * step * _STEP_SECONDS / RAMP_SECONDS):
                sock = stack.enter_context(socket.create_connection(("127.0.0.1", watch.http_port)))
                sock.sendall(_UPGRADE.encode())
                assert b" 101 " in sock.recv(4096)
                start = {"callSid": f"CA{len(streams):0100}", "tracks": ["inbound", "outbound"]}
                sock.sendall(frame(json.dumps({"event": "start", "start": start}).encode()))
                streams.append((sock, step))
            for number, (sock, first) in enumerate(streams):
                chunk, data = step - first, b""
                for track, name in enumerate((b"inbound", b"outbound"), 2 * number):
                    payload = tracks[track][chunk % len(tracks[track])]
                    data += frame(form % (2 * chunk, number, name, chunk, 20 * chunk, payload))
                sock.sendall(data)


def hep_steps(plan, watch, load):
    """Calls of 12 s, each of 14 SIP messages on both sides of a proxy, and 4 reports from its endpoints."""
    port, rate = load
    caller, proxy, callee = (Endpoint.of(f"192.0.2.{host}", 11_110) for host in (1, 2, 3))
    script = []
    for ends in ((caller, proxy), (proxy, callee)):
        dialog = Dialog("call-########", *ends)
        invite, answer = dialog.invite(0, sdp(caller), sdp(callee), answered_after=1)
        ringing = [dialog.message(0.1, "INVITE", 100), dialog.message(0.2, "INVITE", 180)]
        datagrams = [invite, *ringing, answer, dialog.message(1.1, "ACK"), *dialog.bye(12)]
        script += [(own.time, senders.hep(own)) for own in datagrams]
    for seconds, ends in itertools.product((6, 11), ((caller, callee), (callee, caller))):
        src, dst = (end._replace(port=end.port + 1) for end in ends)
        report = receiver_report(seconds, 0, 50 * seconds)._replace(src=src, dst=dst)
        block = {"source_ssrc": 1, "highest_seq_no": 50 * seconds}
        payload = json.dumps({"ssrc": 2, "sdes": "########", "report_blocks": [block]}).encode()
        script.append(
            (report.time, senders.hep(report._replace(payload=payload), 5, more=[(17, b"call-########")]))
        )
    script = [(round((time - EPOCH) / _STEP_SECONDS), message) for time, message in script]
    per_step = rate * _STEP_SECONDS / len(script)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        for step in itertools.count():
            yield
            for delay, message in script:
                age = step - delay
                for number in range(max(int(age * per_step), 0), int((age + 1) * per_step)):
                    own = message.replace(b"########", b"%08d" % number).replace(
                        b" 11110 ", b" %d " % (10_000 + number % 25_000 * 2)
                    )
                    sock.sendto(own, ("127.0.0.1", port))
