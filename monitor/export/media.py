"""The WebSocket at /media, to which a voice platform streams a call's audio."""

import hmac
from contextlib import suppress
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from yarl import URL

from monitor.settings import Settings
from monitor.taps.listening import MAX_CONNECTIONS, Access, ConnectionTap, Link
from monitor.taps.media_stream import MAX_MESSAGE_BYTES, Malformed, MediaStream, Unusable
from monitor.taps.udp import allow_open_files

_SUBPROTOCOLS = ("audio.jambonz.org", "audio.drachtio.org")
_PARAMETERS = ("sampleRate", "mixType", "callSid", "from", "to")


class MediaTap(ConnectionTap):
    def __init__(self, settings: Settings) -> None:
        super().__init__("media")
        access = Access("--media-streams at", settings.listen, settings.allow, bool(settings.token))
        self._allows = access.allows if settings.allow else lambda host: False
        self._token = settings.token
        allow_open_files(MAX_CONNECTIONS)

    def routes(self) -> list[web.AbstractRouteDef]:
        # Twilio's URLs can have no query, and it sends no header of ours.
        return [web.get("/media", self._receive), web.get("/media/{token}", self._receive)]

    def admits(self, request: web.Request) -> bool:
        """Whether it is a sender that needs no `Authorization` header. Others are checked as for the page."""
        if request.match_info.handler != self._receive:
            return False
        offered = request.match_info.get("token") or request.query.get("token", "")
        has_token = bool(self._token) and hmac.compare_digest(
            offered.encode(errors="replace"), str(self._token).encode()
        )
        return has_token or self._allows(request.remote or "")

    async def _receive(self, request: web.Request) -> web.StreamResponse:
        if not self._token and _is_from_another_site(request):
            raise web.HTTPForbidden(text="A web page may not send audio here.\n")
        if not (self.has_room and request.transport):
            if self.links:
                self.note_refused(f"{MAX_CONNECTIONS} are connected already")
            raise web.HTTPServiceUnavailable(text="The monitor is starting, or full.\n")
        socket = web.WebSocketResponse(
            protocols=_SUBPROTOCOLS, max_msg_size=MAX_MESSAGE_BYTES, compress=False, decode_text=False
        )
        link = self.add(request.transport, lambda: stream.end())
        parameters = {name: request.query[name] for name in _PARAMETERS if name in request.query}
        stream = MediaStream(self.name, link.peer, parameters, self.deliver)
        try:
            await socket.prepare(request)
            await self._read(socket, link, stream)
        except Unusable as error:
            self.note_malformed(str(error))
            await socket.close(code=WSCloseCode.UNSUPPORTED_DATA, message=str(error).encode())
        finally:
            link.batch_reads(False)
            self.remove(link)
        return socket

    async def _read(self, socket: "web.WebSocketResponse[Any]", link: Link, stream: MediaStream) -> None:
        while not stream.has_stopped:
            kind, data, *_ = await socket.receive()
            link.messages += 1
            try:
                if kind is WSMsgType.TEXT:
                    stream.take_text(data)
                elif kind is WSMsgType.BINARY:
                    stream.take_binary(data)
                else:
                    if kind is WSMsgType.ERROR:
                        self.note_malformed(
                            f"it is no WebSocket message, or is over {MAX_MESSAGE_BYTES} bytes"
                        )
                    return
            except Unusable:
                raise
            except Malformed as error:
                self.note_malformed(str(error))
            link.is_greeted = stream.tracks is not None


def _is_from_another_site(request: web.Request) -> bool:
    """A browser lets any page open a WebSocket to loopback, and names that page's origin."""
    with suppress(ValueError):
        origin = request.headers.get("Origin")
        return origin is not None and URL(origin).host != request.url.host
    return True
