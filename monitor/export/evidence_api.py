"""Kept evidence over HTTP: whether a call has any, its pcap, and a stretch of its audio."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web

from monitor.errors import InputError
from monitor.readers import as_number, naming
from monitor.settings import Settings
from monitor.store.evidence.audio import MAX_CLIP_SECONDS, clip
from monitor.store.evidence.folder import Folder

_LATEST_TIME = 2**32


def evidence_routes(folder: Folder, settings: Settings) -> list[web.AbstractRouteDef]:
    decoding = asyncio.Lock()  # One clip at a time, so that listening costs the monitor little.

    def file_of(request: web.Request) -> Path:
        if not (file := folder.find(request.match_info["id"])):
            raise web.HTTPNotFound(
                text='{"error": "no evidence of that call is kept"}', content_type="application/json"
            )
        return file

    async def size(request: web.Request) -> web.Response:
        return web.json_response({"bytes": file_of(request).stat().st_size})

    async def pcap(request: web.Request) -> web.FileResponse:
        file = file_of(request)
        disposition = f'attachment; filename="{file.name}"'
        return web.FileResponse(
            file, headers={"Content-Type": "application/vnd.tcpdump.pcap", "Content-Disposition": disposition}
        )

    async def decoded(file: Path, parameters: Mapping[str, str]) -> bytes | InputError:
        async with decoding:
            try:
                return await asyncio.to_thread(clip, file, settings, *_stretch(parameters))
            except InputError as error:
                return error

    async def audio(request: web.Request) -> web.Response:
        # Shielded, since the thread goes on when a client leaves, and must keep the lock until it ends.
        sound = await asyncio.shield(decoded(file_of(request), request.query))
        if isinstance(sound, InputError):
            return web.json_response({"error": str(sound)}, status=400)
        return web.Response(body=sound, content_type="audio/wav")

    return [
        web.get(r"/api/evidence/{id:\w+}", size),
        web.get(r"/api/evidence/{id:\w+}.pcap", pcap),
        web.get(r"/api/evidence/{id:\w+}.wav", audio),
    ]


def _stretch(parameters: Mapping[str, str]) -> tuple[float, float, tuple[str, str]]:
    with naming("start"):
        start = as_number(float, 0, _LATEST_TIME)(parameters.get("start", ""))
    with naming("seconds"):
        seconds = as_number(float, 1, MAX_CLIP_SECONDS)(parameters.get("seconds", ""))
    src, _, dst = parameters.get("between", "").partition(" ")
    return start, seconds, (src, dst)
