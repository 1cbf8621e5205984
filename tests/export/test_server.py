import base64
import socket
import threading
from contextlib import ExitStack
from urllib.error import HTTPError

import pytest

from monitor.errors import InputError
from monitor.export import live_api
from monitor.export.metrics import Metrics
from tests.export.made import live, serving, snapshot
from tests.harness import fetch, fetch_json

PRIVATE = ("/", "/api/live", "/api/live/x", "/api/streams", "/api/calls")


def status(url, **headers):
    try:
        fetch(url, **headers)
    except HTTPError as error:
        error.close()
        return error.code
    return 200


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=30)


def test_streams_come_call_by_call_with_the_worst_first():
    streams = [live(1), live(2, 3.0), live(3, None, network_mos=None), live(4, 2.0, call_id="call-1")]
    with serving([*streams, live(5, audio_fault="one_way", caller="sip:+1-555-0100@pbx")]) as server:
        url = f"{server.url}/api/streams"
        answer = fetch_json(url)
        assert [stream["id"] for stream in answer["streams"]] == [5, 4, 1, 2, 3]
        assert (answer["calls"], answer["bad_calls"]) == (4, 3)
        assert [stream["mos"] for stream in fetch_json(f"{url}?limit=2")["streams"]] == [4.4, 2.0, 4.4]
        assert [stream["id"] for stream in fetch_json(f"{url}?q=555+0100")["streams"]] == [5]
        assert [stream["id"] for stream in fetch_json(f"{url}?call=call-2")["streams"]] == [2]
        assert {status(f"{url}?limit={limit}") for limit in ("-1", "x", "1" * 30)} == {400}


def test_live_calls_come_worst_first_with_any_others_that_the_page_shows():
    with serving([live(1), live(2, 3.0), live(3, 4.2)]) as server:
        answer = fetch_json(f"{server.url}/api/live?q=bad&also=call-1,call-2,gone")
        assert [[call["id"] for call in answer[name]] for name in ("worst", "also")] == [
            ["call-2"],
            ["call-1"],
        ]
        assert fetch_json(f"{server.url}/api/live/call-3")["verdict"] == "good"
        assert status(f"{server.url}/api/live/gone") == 404


def test_health_and_readiness_follow_the_monitor():
    with serving() as server:
        server.ready = False
        assert (status(f"{server.url}/healthz"), status(f"{server.url}/readyz")) == (200, 503)
        server.ready, server.healthy = True, False
        assert (status(f"{server.url}/healthz"), status(f"{server.url}/readyz")) == (503, 200)


def test_a_token_guards_all_but_metrics_and_health():
    with serving(token="s3cret") as server:
        assert {status(server.url + path) for path in PRIVATE} == {401}
        assert {status(server.url + path) for path in ("/metrics", "/healthz", "/readyz")} == {200}
        basic = base64.b64encode(b"anyone:s3cret").decode()
        for header, expected in {
            "Bearer s3cret": 200,
            f"Basic {basic}": 200,
            "Bearer é": 401,
            "Basic é": 401,
        }.items():
            assert status(server.url, Authorization=header) == expected


@pytest.mark.parametrize(
    ("host", "expected"), [("localhost:1", 200), ("[::1]:1", 200), ("evil.example", 403)]
)
def test_another_sites_name_for_loopback_is_refused(host, expected):
    with serving() as server:
        assert status(f"{server.url}/api/streams", Host=host) == expected


def test_clients_that_never_read_hold_up_no_other():
    with serving(map(live, range(300))) as server:
        stalled = [connect(server) for _ in range(4)]
        for client, path in zip(stalled, ("/metrics", "/api/streams") * 2, strict=True):
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() * 30)
        assert "callscope_stream_mos" in fetch(f"{server.url}/metrics")
        assert fetch_json(f"{server.url}/api/streams?limit=1")["calls"] == 300
        for client in stalled:
            client.close()


@pytest.mark.parametrize(
    ("path", "owner", "name"), [("/metrics", Metrics, "render"), ("/api/streams", live_api, "live_streams")]
)
def test_a_crowd_that_never_reads_shares_one_reply(path, owner, name, monkeypatch):
    made, released, make = [], threading.Event(), getattr(owner, name)

    def counted(*arguments):
        made.append(released.wait(60))
        return make(*arguments)

    monkeypatch.setattr(owner, name, counted)
    with serving([live(1)]) as server, ExitStack() as stack:
        for _ in range(300):
            client = stack.enter_context(connect(server))
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert status(f"{server.url}/healthz") == 200
        server.snapshot = snapshot([live(2)])
        released.set()
        assert "call-2" in fetch(server.url + path)
    assert len(made) < 10


def test_idle_clients_give_way_to_new_ones(monkeypatch):
    monkeypatch.setattr("monitor.export.server.MAX_CONNECTIONS", 3)
    with serving() as server, ExitStack() as stack:
        oldest, *_ = [stack.enter_context(connect(server)) for _ in range(6)]
        assert [status(f"{server.url}/metrics") for _ in range(2)] == [200, 200]
        assert oldest.recv(1) == b""


def test_a_malformed_request_is_refused_and_not_logged(caplog):
    with serving(token="s3cret") as server, connect(server) as client:
        client.sendall(b"GET / HTTP/1.1\r\nAuthorization : Bearer s3cret\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert not caplog.text


@pytest.mark.parametrize("host", ["a..b", "192.0.2.1"])
def test_an_address_that_is_not_ours_is_named(host):
    with pytest.raises(InputError, match=f"cannot listen on {host}:0"), serving(listen=f"{host}:0"):
        pass
