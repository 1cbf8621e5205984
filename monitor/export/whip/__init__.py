"""The WHIP endpoint (RFC 9725), and the page that sends a browser's audio to it."""

from pathlib import Path

from aiohttp import web

from monitor.audio.prompt import BUILTIN_FILE
from monitor.errors import InputError
from monitor.results import SATISFACTION
from monitor.taps.webrtc import WhipTap

_SDP = "application/sdp"
_MAX_OFFER_BYTES = 64 * 1024
_SENDER_FILES = {
    "/send": Path(__file__).with_name("sender.html"),
    "/send/sender.js": Path(__file__).with_name("sender.js"),
    "/send/sender.css": Path(__file__).with_name("sender.css"),
    "/send/prompt.flac": BUILTIN_FILE,
}


def whip_routes(tap: WhipTap) -> list[web.AbstractRouteDef]:
    async def begin(request: web.Request) -> web.Response:
        # No form can send this type, so another site's page cannot open a session.
        if request.content_type != _SDP:
            raise web.HTTPUnsupportedMediaType(text=f"Send the offer as {_SDP}.\n")
        offer = await request.clone(client_max_size=_MAX_OFFER_BYTES).read()
        if not tap.has_room:
            raise web.HTTPServiceUnavailable(
                text="The monitor is starting, or full.\n", headers={"Retry-After": "5"}
            )
        try:
            name, answer = await tap.accept(offer.decode(errors="replace"), request.headers.get("User-Agent"))
        except InputError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        return web.Response(
            status=201, body=answer.encode(), content_type=_SDP, headers={"Location": f"/whip/{name}"}
        )

    async def end(request: web.Request) -> web.Response:
        if not await tap.end(request.match_info["name"]):
            raise web.HTTPNotFound(text="There is no such session.\n")
        return web.Response()

    async def options(request: web.Request) -> web.Response:
        return web.Response(headers={"Accept-Post": _SDP} if request.path == "/whip" else None)

    async def nothing(request: web.Request) -> web.Response:
        return web.Response(status=204)  # What the RFC has a GET answered with.

    async def scale(request: web.Request) -> web.Response:
        return web.json_response(SATISFACTION)

    async def sender_file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(_SENDER_FILES[request.path])

    return [
        web.post("/whip", begin),
        web.delete("/whip/{name}", end),
        *(web.options(path, options) for path in ("/whip", "/whip/{name}")),
        *(web.get(path, nothing) for path in ("/whip", "/whip/{name}")),
        web.get("/send/scale.json", scale),
        *(web.get(path, sender_file) for path in _SENDER_FILES),
    ]
