"""WebSocket framing on a connection that came in as HTTP."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from kui.wsgi import HTTPException
from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError, ProtocolError

from sonorant.api.http.access import SUBPROTOCOLS
from sonorant.api.http.context import SocketClosed
from sonorant.errors import TooLarge
from sonorant.server.sockets import ClientSocket
from sonorant.server.zibai_adapter.http_server import Exchange


def accept_websocket(exchange: Exchange, limit: int, request_id: str) -> "FramedSocket":
    """Complete the handshake, or raise a 426 if the request is not one."""
    environ = exchange.environ
    headers = [
        (name.removeprefix("HTTP_").replace("_", "-").lower().encode(), value.encode("latin-1"))
        for name, value in environ.items()
        if name.startswith("HTTP_")
    ]
    protocol = WSConnection(ConnectionType.SERVER)
    try:
        if environ["REQUEST_METHOD"] != "GET":
            raise ProtocolError("the method is not GET")
        protocol.initiate_upgrade_connection(headers, environ["PATH_INFO"])
        # A browser drops the connection unless one of the subprotocols that it offered is chosen.
        offered = cast(events.Request, next(protocol.events())).subprotocols
        subprotocol = next((name for name in SUBPROTOCOLS if name in offered), None)
        extra_headers = [(b"X-Request-ID", request_id.encode())]
        reply = protocol.send(events.AcceptConnection(subprotocol, extra_headers=extra_headers))
    except (ProtocolError, ValueError) as error:
        hint = {"Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        raise HTTPException(426, hint, f"this path takes a WebSocket: {error}") from None
    stream = exchange.upgrade()
    with suppress(OSError):  # if the client has left, the first read will say so
        stream.write(reply)
    return FramedSocket(stream, protocol, limit)


class FramedSocket:
    """The app's `WebSocket`: whole messages, of at most `limit` bytes coming in.

    Only one thread may receive. Any may send, since the receiver itself answers pings.
    """

    def __init__(self, stream: ClientSocket, protocol: WSConnection, limit: int) -> None:
        self.pinged_at = -math.inf
        self._stream = stream
        self._protocol = protocol
        self._limit = limit
        self._send_lock = threading.Lock()
        self._message = bytearray()

    def receive(self, timeout: float, count: Callable[[int], None]) -> bytes | str | None:
        deadline = time.monotonic() + timeout
        while True:
            for event in self._protocol.events():  # It keeps those that are not taken.
                match event:
                    case events.Ping():
                        self.pinged_at = time.monotonic()
                        self._send(event.response())
                    case events.CloseConnection():
                        self.close(event.code, event.reason or "")
                        raise SocketClosed
                    case events.TextMessage() | events.BytesMessage():
                        count(len(event.data))
                        if (message := self._collect(event)) is not None:
                            return message
            if (left := deadline - time.monotonic()) <= 0:
                return None
            self._read(left)

    def send(self, message: bytes | str) -> None:
        if isinstance(message, str):
            self._send(events.TextMessage(message))
        else:
            self._send(events.BytesMessage(message))

    def close(self, code: int, reason: str) -> None:
        with suppress(SocketClosed):
            self._send(events.CloseConnection(code, reason))

    def _read(self, timeout: float) -> None:
        try:
            data = self._stream.read(timeout)
            if data == b"":
                raise SocketClosed
            if data:
                self._protocol.receive_data(data)
        except (OSError, LocalProtocolError):
            raise SocketClosed from None

    def _collect(self, piece: events.TextMessage | events.BytesMessage) -> bytes | str | None:
        self._message += piece.data.encode() if isinstance(piece.data, str) else piece.data
        if len(self._message) > self._limit:
            raise TooLarge(f"a message is over this server's limit of {self._limit:,} bytes")
        if not piece.message_finished:
            return None
        message, self._message = self._message, bytearray()
        return message.decode() if isinstance(piece.data, str) else bytes(message)

    def _send(self, event: events.Event) -> None:
        with self._send_lock:
            try:
                self._stream.write(self._protocol.send(event))
            except LocalProtocolError:
                raise SocketClosed from None
            except OSError:
                self._stream.cut()  # half a frame may have gone out
                raise SocketClosed from None
