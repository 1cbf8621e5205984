"""SIP over WebSocket (RFC 7118): one message in each frame."""

import asyncio
import errno
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp import web

from monitor.settings import Address
from monitor.sip.connection import HANDSHAKE_SECONDS, Listener, Owner
from monitor.sip.locate import Hop
from monitor.wire.sip import MAX_MESSAGE_BYTES

_SUBPROTOCOL = "sip"
_MAX_UNSENT_MESSAGES = 1000
_PING = b""

_running: set[asyncio.Task[None]] = set()  # The loop holds its tasks only weakly.


class _WebSocket:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Any] | web.WebSocketResponse) -> None:
        self._socket = socket
        self.local_port = int(socket.get_extra_info("sockname", ("", 0))[1])
        self._unsent: asyncio.Queue[bytes | None] = asyncio.Queue()

    def send(self, message: bytes) -> None:
        self._unsent.put_nowait(message if self._unsent.qsize() < _MAX_UNSENT_MESSAGES else None)

    def ping(self) -> None:
        self.send(_PING)

    def close(self) -> None:
        self._unsent.put_nowait(None)

    async def carry(self, owner: Owner, hop: Hop) -> None:
        """Pass messages both ways until either end closes."""
        writing = asyncio.create_task(self._write())
        try:
            async for frame in self._socket:
                if isinstance(data := frame.data, str | bytes):
                    owner.receive(data.encode() if isinstance(data, str) else data, hop)
        finally:
            writing.cancel()
            owner.forget(hop, self)

    async def _write(self) -> None:
        with suppress(OSError):
            while (message := await self._unsent.get()) is not None:
                await (self._socket.send_str(message.decode()) if message else self._socket.ping())
        await self._socket.close()


async def connect(owner: Owner, hop: Hop, local_host: str, tls: ssl.SSLContext | None) -> None:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(local_addr=(local_host, 0)), middlewares=[_without_redirects]
    )
    try:
        socket = await _open(session, hop, tls)
    except BaseException:
        await session.close()
        raise

    async def carry() -> None:
        async with session:
            await connection.carry(owner, hop)

    if not owner.adopt(hop, connection := _WebSocket(socket)):
        connection.close()
    _running.add(task := asyncio.create_task(carry()))
    task.add_done_callback(_running.discard)


async def _without_redirects(
    request: aiohttp.ClientRequest, send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]
) -> aiohttp.ClientResponse:
    """A redirect could take the account's credentials to another host, or out of TLS."""
    if (response := await send(request)).status != 101:
        response.close()
        raise ConnectionError(f"the server answered the WebSocket request with HTTP {response.status}")
    return response


async def _open(
    session: aiohttp.ClientSession, hop: Hop, tls: ssl.SSLContext | None
) -> aiohttp.ClientWebSocketResponse[Any]:
    name = hop.name or hop.host
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            return await session.ws_connect(
                f"{hop.transport}://{Address.at(hop.host, hop.port)}{hop.path}",
                protocols=[_SUBPROTOCOL],
                headers={"Host": str(Address.at(name, hop.port))},
                ssl=tls or True,
                server_hostname=name if tls else None,
                max_msg_size=MAX_MESSAGE_BYTES,
            )
    except aiohttp.ClientConnectorCertificateError as error:
        raise error.certificate_error from None
    except aiohttp.ClientConnectorError as error:
        raise error.os_error from None
    except aiohttp.ClientError:
        raise OSError(errno.EPROTO, "the WebSocket handshake failed") from None


async def listen(owner: Owner, listener: Listener, tls: ssl.SSLContext | None) -> asyncio.Server:
    async def accept(request: web.BaseRequest) -> web.StreamResponse:
        socket = web.WebSocketResponse(protocols=[_SUBPROTOCOL], max_msg_size=MAX_MESSAGE_BYTES)
        await socket.prepare(request)
        if peer := socket.get_extra_info("peername"):
            hop = Hop(peer[0], peer[1], "wss" if tls else "ws")
            if owner.adopt(hop, connection := _WebSocket(socket)):
                await connection.carry(owner, hop)
        return socket

    return await asyncio.get_running_loop().create_server(
        web.Server(accept, access_log=None),
        sock=listener,
        ssl=tls,
        ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
    )
