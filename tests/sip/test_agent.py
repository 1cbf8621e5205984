import asyncio
import hashlib
import re
from contextlib import AsyncExitStack, asynccontextmanager, closing

import dns.asyncresolver
import dns.message
import dns.rrset
import pytest

from monitor.cli.soak.account import account_of, parse_uri, registrar_of
from monitor.cli.soak.options import TestOptions as Options
from monitor.settings import Address
from monitor.sip.agent import Agent, response_to
from monitor.sip.dialog import Account, Dialog
from monitor.sip.digest import Credentials
from monitor.sip.failure import unreachable
from monitor.sip.locate import Hop, locate
from monitor.sip.registration import Registration
from monitor.sip.tls import client_context, server_context
from monitor.sip.uri import Uri, uris_in
from tests.real.secure import certificate

ANY_PORT = Address.at("127.0.0.1", 0)


@asynccontextmanager
async def agent(reply=None, kind="udp", identity=None, trust=None):
    """With `reply`, a server that keeps its `requests` and amends a 200 to each."""
    made = Agent(trust=trust)
    made.requests = []

    def serve(request, hop):
        made.requests.append(request)
        reply(request, response := response_to(request, 200))
        made.respond(response, hop)

    if reply:
        made._dispatch = serve
    await made.transport.open(ANY_PORT, kind, identity)
    made.hop = Hop("127.0.0.1", made.transport.port, kind)
    try:
        async with asyncio.timeout(30):
            yield made
    finally:
        made.transport.close()
        await asyncio.sleep(0.05)


@pytest.mark.parametrize("kind", ["udp", "tcp", "tls", "ws", "wss"])
def test_each_transport_carries_a_request_and_a_certificate_is_verified(kind, tmp_path):
    good, other = (certificate(tmp_path, name, "127.0.0.1") for name in ("good", "other"))
    identity = server_context(tmp_path / "good.pem") if kind in ("tls", "wss") else None

    async def ask(trusted, name=""):
        async with (
            agent(lambda *_: None, kind, identity) as server,
            agent(trust=client_context(trusted)) as ours,
        ):
            try:
                dialog = Dialog(ours, Account(), Uri("127.0.0.1"), server.hop._replace(name=name))
                return (await dialog.request("OPTIONS")).headers["Via"]
            except OSError as error:
                return unreachable(error, "OPTIONS").reason

    assert re.fullmatch(rf"SIP/2.0/{kind.upper()} .*;rport=\d+;received=127.0.0.1", asyncio.run(ask(good)))
    if identity:
        assert asyncio.run(ask(other)) == asyncio.run(ask(good, "pbx.example")) == "certificate"


def test_a_host_that_is_not_allowed_gets_no_handshake(tmp_path):
    trusted = client_context(certificate(tmp_path, "own", "127.0.0.1"))

    async def run():
        server = Agent(allows=lambda host: False)
        await server.transport.open(ANY_PORT, "tls", server_context(tmp_path / "own.pem"))
        with closing(server.transport), pytest.raises(ConnectionError):
            await asyncio.open_connection("127.0.0.1", server.transport.port, ssl=trusted)

    asyncio.run(run())


def test_srv_records_are_tried_in_order_of_priority(monkeypatch):
    class NameServer(asyncio.DatagramProtocol):
        def connection_made(self, transport):
            self.transport = transport

        def datagram_received(self, data, source):
            response = dns.message.make_response(dns.message.from_wire(data))
            if str(name := response.question[0].name) == "_sip._tcp.pbx.example.":
                response.answer.append(dns.rrset.from_text(name, 1, "IN", "SRV", *records))
            self.transport.sendto(response.to_wire(), source)

    def unavailable(request, response):
        response.code = 503

    async def run():
        async with AsyncExitStack() as stack:
            async with agent(kind="tcp") as dead:
                pass
            busy, good = [
                await stack.enter_async_context(agent(r, "tcp")) for r in (unavailable, lambda *_: 0)
            ]
            for priority, server in ((30, good), (10, dead), (20, busy)):
                records.append(f"{priority} 0 {server.hop.port} localhost.")
            names, _ = await asyncio.get_running_loop().create_datagram_endpoint(NameServer, ("127.0.0.1", 0))
            stack.callback(names.close)
            resolver.nameservers, resolver.port = ["127.0.0.1"], names.get_extra_info("sockname")[1]
            hops = await locate(Uri("pbx.example"))
            assert hops == [each.hop._replace(name="pbx.example") for each in (dead, busy, good)]
            ours = await stack.enter_async_context(agent())
            assert (await Dialog(ours, Account(), Uri("pbx.example"), *hops).request("OPTIONS")).code == 200
            assert len(busy.requests) == len(good.requests) == 1

    records, resolver = [], dns.asyncresolver.Resolver(configure=False)
    monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
    asyncio.run(run())


def test_a_registration_is_in_the_targets_domain_counts_its_nonce_and_follows_nat(monkeypatch):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    def registrar(request, response):
        response.headers.set(
            "Via", re.sub(r";rport.*", ";rport=7;received=192.0.2.7", request.headers["Via"])
        )
        if not (header := request.headers.get("Authorization")):
            response.code = 401
            response.headers.set(
                "WWW-Authenticate", 'Digest realm="r", nonce="n", qop="auth", algorithm=MD5-sess'
            )
            return
        given = dict(re.findall(r'(\w+)="?([^",]*)', header))
        secret, asked = (
            md5(md5("1001", "r", "secret"), "n", given["cnonce"]),
            md5("REGISTER", "sip:pbx.example"),
        )
        assert given["response"] == md5(secret, "n", given["nc"], given["cnonce"], "auth", asked)
        accepted.append(
            (int(given["nc"]), request.headers["Expires"], "192.0.2.7:7" in request.headers["Contact"])
        )

    async def run():
        async with agent(registrar) as server, agent() as ours:
            options, target = Options(user="qa", auth_user="1001"), parse_uri("600@pbx.example")
            account = account_of(options, target)
            registration = Registration(ours, account, registrar_of(options, account, target), server.hop)
            assert await registration.register() is None
            assert {request.headers["To"] for request in server.requests} == {"<sip:qa@pbx.example>"}

    accepted = []
    monkeypatch.setenv("CALLSCOPE_SIP_PASSWORD", "secret")
    asyncio.run(run())
    assert accepted == [(1, "600", False), (2, "0", False), (3, "600", True)]


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_digest_matches_the_example_of_rfc_7616(algorithm, response):
    challenge = {
        "realm": "http-auth@example.org",
        "qop": "auth, auth-int",
        "algorithm": algorithm,
        "nonce": "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v",
    }
    cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
    header = Credentials("Mufasa", "Circle of Life").authorization(
        "GET", "/dir/index.html", challenge, cnonce=cnonce
    )
    assert f'response="{response}"' in header


@pytest.mark.parametrize(
    "text", ["sips:600@pbx1", "sip:*43@sip_server:5070;transport=TCP", "sip:[::1];self;line=sr-N6*a:b;lr"]
)
def test_a_uri_is_written_as_it_was_read(text):
    uri = parse_uri(text)
    assert str(uri) == text
    assert uris_in([f'"a, b" <{text}>;expires=1, <{text}?X=1>', "sip:b@c;q=1"]) == [
        uri,
        uri,
        Uri("c", user="b"),
    ]
