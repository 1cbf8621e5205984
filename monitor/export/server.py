"""The one HTTP server: metrics and health for anyone, the page and its API for those who may see callers."""

import asyncio
import base64
import errno
import hmac
import ipaddress
import json
import logging
import os
from collections.abc import AsyncIterator, Callable, Container, Iterable
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, Protocol

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError
from monitor.export import live_api, past_calls
from monitor.export.evidence_api import evidence_routes
from monitor.export.media import MediaTap
from monitor.export.metrics import Metrics
from monitor.export.page import live_page
from monitor.export.records import plain
from monitor.export.replies import ReplyQueue
from monitor.results import Call
from monitor.settings import Address, Settings
from monitor.store.evidence.folder import Folder
from monitor.store.history import Location

MAX_CONNECTIONS = 200
_OPEN_PATHS = frozenset({"/metrics", "/healthz", "/readyz"})
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Another site's page may use /whip if it has the token. With `*`, a browser adds no password that it knows.
_WHIP_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Expose-Headers": "Location",
}

# aiohttp logs a malformed request with a traceback, which quotes the line at fault. That may hold the token.
_log = logging.getLogger("aiohttp.server.callscope")
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class Source(Protocol):
    """What the server reports on."""

    @property
    def snapshot(self) -> Snapshot: ...
    @property
    def ready(self) -> bool: ...
    @property
    def healthy(self) -> bool: ...
    async def record_of(self, call_id: str) -> Call | None:
        """The whole record, so far, of the call in progress that has this `id`."""


class Server:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        metrics: Metrics,
        history: Location | None,
        has_taps: bool = True,
    ) -> None:
        self._has_taps = has_taps
        self._settings, self._source, self._metrics, self._history = settings, source, metrics, history
        # Replies are made off the loop, which receives packets. A slow search must not delay a scrape.
        self._scrapes = ReplyQueue("scrape")
        self._lists = ReplyQueue("list")
        self._searches = ReplyQueue("search")

    @asynccontextmanager
    async def serving(
        self,
        routes: Iterable[web.AbstractRouteDef] = (),
        any_port: bool = False,
        media: MediaTap | None = None,
    ) -> AsyncIterator[str]:
        """Serve until the block ends, and give the address. With `any_port`, a port in use is no error."""
        self._media = media
        app = web.Application(middlewares=[self._guard])
        app.add_routes([*self._routes(), *routes, *(media.routes() if media else ())])
        app.on_response_prepare.append(self._add_headers)
        runner = web.AppRunner(
            app, access_log=None, logger=_log, handler_cancellation=True, shutdown_timeout=1
        )
        await runner.setup()
        try:
            kept = media.links if media else ()
            with closing(await _listen(runner, self._settings.listen, any_port, kept)) as listener:
                yield f"http://{Address.at(self._settings.listen.host, listener.sockets[0].getsockname()[1])}"
        finally:
            await runner.cleanup()
            for replies in (self._scrapes, self._lists, self._searches):
                await replies.close()

    def _routes(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/metrics", self._scrape),
            web.get("/healthz", self._health),
            web.get("/readyz", self._readiness),
            web.get("/api/live", self._live_calls),
            web.get("/api/live/{name:.+}", self._live_call),
            web.get("/api/streams", self._streams),
            web.get("/api/calls", self._calls),
            web.get("/api/summary", self._summary),
            web.get("/", self._page),
            *(
                evidence_routes(Folder(folder), self._settings)
                if (folder := self._settings.keep_evidence)
                else ()
            ),
        ]

    async def _scrape(self, request: web.Request) -> web.Response:
        body = await self._scrapes.get(None, lambda: self._metrics.render(self._source.snapshot))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _health(self, request: web.Request) -> web.Response:
        return _verdict(self._source.healthy, "scoring has stalled")

    async def _readiness(self, request: web.Request) -> web.Response:
        return _verdict(self._source.ready, "not taking packets")

    async def _live_calls(self, request: web.Request) -> web.Response:
        self._check_scoring()
        return await _json(
            self._lists, request, lambda: live_api.live_calls(self._source.snapshot, request.query)
        )

    async def _live_call(self, request: web.Request) -> web.Response:
        self._check_scoring()
        found = live_api.find_id(self._source.snapshot, request.match_info["name"])
        if not (record := found and await self._source.record_of(found)):
            return web.json_response({"error": "no such call is in progress"}, status=404)
        return await _json(self._lists, request, lambda: plain(record))

    def _check_scoring(self) -> None:
        """The last snapshot of a stalled engine would pass for the present."""
        if not self._source.healthy:
            raise web.HTTPServiceUnavailable(
                text='{"error": "scoring has stalled"}', content_type="application/json"
            )

    async def _streams(self, request: web.Request) -> web.Response:
        return await _json(
            self._lists, request, lambda: live_api.live_streams(self._source.snapshot, request.query)
        )

    async def _summary(self, request: web.Request) -> web.Response:
        return await _json(self._searches, request, lambda: past_calls.summary(self._history, request.query))

    async def _calls(self, request: web.Request) -> web.Response:
        if request.query.get("format", "").lower() == "csv":
            return await _csv(
                self._searches, request, lambda: past_calls.calls_csv(self._history, request.query)
            )
        return await _json(self._searches, request, lambda: past_calls.calls(self._history, request.query))

    async def _page(self, request: web.Request) -> web.Response:
        page = live_page(
            live=self._has_taps,
            history=self._history is not None,
            whip=self._settings.whip,
            evidence=bool(self._settings.keep_evidence),
        )
        return web.Response(text=page, content_type="text/html")

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_preflight = request.method == "OPTIONS" and _is_whip(request)  # It never carries the token.
        is_open = request.path in _OPEN_PATHS or is_preflight
        if not (is_open or (self._media and self._media.admits(request))):
            self._check_access(request)
        return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        is_shared = self._settings.token and _is_whip(request)
        for name, value in (_HEADERS | _WHIP_HEADERS if is_shared else _HEADERS).items():
            response.headers.setdefault(name, value)

    def _check_access(self, request: web.Request) -> None:
        if token := self._settings.token:
            if not hmac.compare_digest(_offered_token(request), token.encode()):
                raise web.HTTPUnauthorized(
                    text="Give the token as a bearer token, or as the password with any user name.\n",
                    headers={"WWW-Authenticate": 'Basic realm="callscope", charset="UTF-8"'},
                )
        # The Host header is checked too, since any web site can point its own name at 127.0.0.1.
        elif not (is_loopback(self._settings.listen.host) and is_loopback(_host_of(request))):
            raise web.HTTPForbidden(
                text="Off loopback, this needs a token: set CALLSCOPE_TOKEN and restart.\n"
            )


async def _listen(
    runner: web.AppRunner, address: Address, any_port: bool, kept: Container[asyncio.BaseTransport]
) -> asyncio.Server:
    def connect() -> web.RequestHandler:
        """The oldest connections give way, so that stalled clients cannot use up the process's files."""
        assert runner.server
        transports = [each.transport for each in runner.server.connections if each.transport]
        for transport in [each for each in transports if each not in kept][:-MAX_CONNECTIONS]:
            transport.abort()
        return runner.server()

    try:
        return await asyncio.get_running_loop().create_server(connect, address.host, address.port)
    except OSError as error:
        if any_port and error.errno == errno.EADDRINUSE:
            return await _listen(runner, Address.at(address.host, 0), False, kept)
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    except ValueError:
        reason = "that is no host name"
    raise InputError(f"cannot listen on {address}: {reason}; choose another with --listen")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _host_of(request: web.Request) -> str:
    with suppress(ValueError):
        return request.url.host or ""
    return ""


def _offered_token(request: web.Request) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip().encode(errors="replace")
    with suppress(ValueError):
        return base64.b64decode(token).partition(b":")[2]  # Basic, which a browser asks its user for.
    return b""


def _is_whip(request: web.Request) -> bool:
    return request.path.split("/")[1:2] == ["whip"]


def _verdict(good: bool, complaint: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{'ok' if good else complaint}\n")


async def _json(replies: ReplyQueue, request: web.Request, make: Callable[[], Any]) -> web.Response:
    try:
        body = await replies.get(request.path_qs, lambda: json.dumps(make()).encode())
    except InputError as error:
        return web.json_response({"error": str(error)}, status=400)
    return web.Response(body=body, content_type="application/json", charset="utf-8")


async def _csv(replies: ReplyQueue, request: web.Request, make: Callable[[], bytes]) -> web.Response:
    try:
        body = await replies.get(request.path_qs, make)
    except InputError as error:
        return web.json_response({"error": str(error)}, status=400)
    headers = {"Content-Disposition": 'attachment; filename="calls.csv"'}
    return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)
