"""Mutated SIP and SDP, to both roles of the agent. The transport and the sender are stand-ins."""

import asyncio
import random
import socket
from collections import Counter
from unittest.mock import AsyncMock, Mock

import pytest

from monitor.audio.prompt import builtin_prompt
from monitor.sip import dialog, invite
from monitor.sip.agent import Agent, response_to
from monitor.sip.digest import Credentials
from monitor.sip.locate import Hop
from monitor.sip.registration import Registration
from monitor.sip.uri import Uri
from monitor.soak import call
from monitor.soak.media import Media
from monitor.soak.plan import make_plan
from monitor.soak.prompt import Prompt
from monitor.soak.roles import Answerer
from monitor.soak.series import Distribution
from monitor.synth.sender import Sender
from tests.captures import BOB, sdp
from tests.engine.fuzz import mutate_text

HOP, TARGET = Hop("192.0.2.1", 5060), Uri("192.0.2.1")
ACCOUNT = dialog.Account(credentials=Credentials("alice", "secret"))
SDP = sdp(BOB, "rtpmap:101 telephone-event/8000", f"crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{'A' * 40}")
WEBRTC = SDP.replace("RTP/AVP", "UDP/TLS/RTP/SAVPF") + "".join(
    f"a={line}\r\n"
    for line in (
        *("fingerprint:sha-256 AB:CD", "setup:actpass", "ice-ufrag:abcd", f"ice-pwd:{'p' * 22}", "rtcp:9"),
        *("candidate:1 1 udp 100 192.0.2.1 9 typ host", "mid:0", "group:BUNDLE 0", "rtcp-mux"),
    )
)
HEADERS = {
    "Contact": '"Bob" <sip:bob@192.0.2.1:5060;transport=udp>;expires=60',
    "Record-Route": "<sip:proxy.example;lr>, <sip:[2001:db8::1];lr>",
    "WWW-Authenticate": 'Digest realm="a", nonce="b", qop="auth", algorithm=MD5, opaque="c", stale=false',
    "Expires": "60",
    "User-Agent": "Bob's phone",
}


class FarEnd:
    """Takes the place of the agent's socket. Each of its messages comes mutated, and then whole."""

    def __init__(self):
        self.chance, self.agent, self._numbers = random.Random(1), Agent(), Counter()
        transport = self.agent.transport
        transport.host, transport.port, transport.send = "192.0.2.2", 5060, self._take
        transport.connect = AsyncMock()

    def request(self, method, call_id, to):
        if method != "ACK":
            self._numbers[call_id] += 1
        number = self._numbers[call_id]
        headers = {"Via": f"SIP/2.0/UDP a;branch={number}", "From": "<sip:b@a>;tag=b", "To": to}
        headers |= {"Call-ID": call_id, "CSeq": f"{number} {method}", **HEADERS}
        lines = [f"{method} sip:a@b SIP/2.0", *map(": ".join, headers.items())]
        self._say("\r\n".join([*lines, "", self.chance.choice([SDP, WEBRTC, ""])]).encode())

    def _take(self, message, hop):
        assert b"secret" not in bytes(message)
        if getattr(message, "method", "ACK") != "ACK":
            response = response_to(message, 200)
            response.code, response.body = self.chance.choice([200] * 6 + [401, 401, 423]), SDP.encode()
            for name, value in HEADERS.items():
                response.headers.set(name, value)
            self._say(bytes(response))

    async def meddle(self):
        """Send a request to a dialog of the agent's, in every turn of the loop."""
        for _ in range(1000):
            await asyncio.sleep(0)
            if self.agent.dialogs:
                call_id, tag = self.chance.choice(list(self.agent.dialogs))
                method = self.chance.choice(["ACK", "INVITE", "UPDATE", "INFO"] * 3 + ["BYE"])
                self.request(method, call_id, f"<sip:a@b>;tag={tag}")

    def _say(self, data):
        for version in (mutate_text(data, self.chance), data):
            asyncio.get_running_loop().call_soon(self.agent.transport.receive, version, HOP)


def bench_for(agent):
    ports = Mock(
        take=lambda control: 4000, latest=lambda port: None, socket=lambda port: Mock(family=socket.AF_INET)
    )
    prompt = Prompt("builtin", builtin_prompt(8000), ["PCMU"])
    phases, stopping = make_plan({}).phases, asyncio.Event()
    media = Media(ports=ports, sender=Sender(1), feed=id, prompt=prompt, phases=phases)
    shared = {"agent": agent, "account": ACCOUNT, "media": media, "codecs": ["PCMU"], "encryption": None}
    tally = Mock(setup_seconds=Distribution(3))
    return call.Bench(**shared, tally=tally, stopping=stopping, stopped=asyncio.create_task(stopping.wait()))


async def answering(far, bench):
    answerer = asyncio.create_task(Answerer(calls=1000, networks=(), plays=True).run(bench))
    await asyncio.sleep(0)
    for number in range(300):
        far.request("INVITE", f"call-{number}", "<sip:a@b>")
    await far.meddle()
    bench.stopping.set()
    await answerer


async def calling(far, bench):
    calls = [call.Call(bench, dialog.Dialog(far.agent, ACCOUNT, TARGET, HOP)) for _ in range(400)]
    placed = asyncio.gather(*(each.place(60, 60) for each in calls))
    await asyncio.gather(*(Registration(far.agent, ACCOUNT, TARGET, HOP).register() for _ in range(200)))
    await far.meddle()
    bench.stopping.set()
    await placed


@pytest.mark.parametrize("role", [answering, calling])
def test_mutated_messages_raise_nothing_and_leave_no_dialog(role, monkeypatch):
    monkeypatch.setattr(dialog, "locate", AsyncMock(return_value=[HOP]))
    monkeypatch.setattr(invite, "REPLY_SECONDS", 0.5)
    errors, far = [], FarEnd()

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        await asyncio.wait_for(role(far, bench := bench_for(far.agent)), 60)
        return bench.tally

    tally = asyncio.run(run())
    assert (errors, far.agent.dialogs) == ([], {})
    assert tally.open_call.call_count == tally.open_call.return_value.close.call_count > 200
