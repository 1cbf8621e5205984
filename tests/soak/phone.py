"""An echoing G.711 phone in which a test plants a bug."""

import heapq
import itertools
import select
import socket
import threading
import time
from dataclasses import dataclass, field

from sipmessage import Response

from monitor.sip.agent import response_to
from monitor.wire.sip import media_sections, parse_sip

SILENCE = b"\xff" * 160


@dataclass(eq=False)
class Call:
    number: int
    rtp: socket.socket
    peer: tuple
    began: float = field(default_factory=time.monotonic)
    resumed: bool = False
    packets: int = 0
    rtcp: list = field(default_factory=list)

    @property
    def seconds(self):
        return time.monotonic() - self.began


def sound(call, packet):
    """A bug takes a call and a packet that has come, and gives the delay and bytes of each that goes back."""
    return [(0, packet)]


def muted(packet):
    return packet[:12] + SILENCE


class Phone(threading.Thread):
    def __init__(self, bug=sound):
        super().__init__(daemon=True)
        self._bug, self._sip, self._by_socket, self._due = bug, _bound(), {}, []
        self.uri = "sip:phone@{}:{}".format(*self._sip.getsockname())
        self.calls, self._is_open, self._tickets = {}, True, itertools.count()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._is_open = False
        self.join()
        for each in (self._sip, *self._by_socket):
            each.close()

    def run(self):
        while self._is_open:
            wait = max(self._due[0][0] - time.monotonic(), 0) if self._due else 0.1
            for ready in select.select([self._sip, *self._by_socket], [], [], min(wait, 0.1))[0]:
                data, source = ready.recvfrom(65535)
                if ready is self._sip:
                    self._answer(parse_sip(data), source)
                elif (call := self._by_socket[ready]).rtp is ready:
                    call.packets += 1
                    for delay, packet in self._bug(call, data):
                        heapq.heappush(
                            self._due, (time.monotonic() + delay, next(self._tickets), call, packet)
                        )
                else:
                    call.rtcp.append(data)
            while self._due and self._due[0][0] <= time.monotonic():
                _, _, call, packet = heapq.heappop(self._due)
                call.rtp.sendto(packet, call.peer)

    def reinvite(self, call, direction):
        """Hold with `sendonly`, and resume with `sendrecv`."""
        call.resumed = direction == "sendrecv"
        self._request(call, "INVITE", next(self._tickets) + 1, self._sdp(call, direction))

    def _request(self, call, method, number, sdp=""):
        headers = call.invite.headers
        lines = [
            f"{method} sip:a@127.0.0.1 SIP/2.0",
            f"Via: SIP/2.0/UDP 127.0.0.1;branch=z9hG4bK{method}{number}",
        ]
        lines += [f"From: {headers['To']};tag=phone", f"To: {headers['From']}", f"CSeq: {number} {method}"]
        lines += [f"Call-ID: {headers['Call-ID']}", f"Content-Length: {len(sdp)}", "", sdp]
        self._sip.sendto("\r\n".join(lines).encode(), call.source)

    def _sdp(self, call, direction):
        lines = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=-", "c=IN IP4 127.0.0.1", "t=0 0"]
        lines += [f"m=audio {call.rtp.getsockname()[1]} RTP/AVP 0 101", "a=rtpmap:101 telephone-event/8000"]
        return "\r\n".join([*lines, f"a=rtcp:{call.control.getsockname()[1]}", f"a={direction}", ""])

    def _answer(self, request, source):
        if isinstance(request, Response):
            self._request(self.calls[request.call_id], "ACK", request.cseq.sequence)
        if getattr(request, "method", "ACK") == "ACK":
            return
        response = response_to(request, 200, "phone")
        if request.method == "INVITE":
            (offer,) = media_sections(request)
            if request.call_id not in self.calls:
                call = self.calls[request.call_id] = Call(len(self.calls), _bound(), (offer.host, offer.port))
                call.control, call.invite, call.source = _bound(), request, source
                self._by_socket |= {call.rtp: call, call.control: call}
            else:
                self.calls[request.call_id].resumed = offer.direction == "sendrecv"
            direction = "recvonly" if offer.direction == "sendonly" else "sendrecv"
            response.body = self._sdp(self.calls[request.call_id], direction).encode()
            response.headers.set("Contact", f"<{self.uri}>")
        response.content_length = len(response.body)
        self._sip.sendto(bytes(response), source)


def _bound():
    bound = socket.socket(type=socket.SOCK_DGRAM)
    bound.bind(("127.0.0.1", 0))
    return bound
