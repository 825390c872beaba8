"""Talking to the live socket message by message."""

import ormsgpack
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect as open_websocket

from tests.support.fakes import DEADLINE

FLUSH, STOP, CANCEL = {"event": "flush"}, {"event": "stop"}, {"event": "cancel"}
FINISHED = {"event": "finish", "reason": "stop"}
CANCELLED = {"event": "finish", "reason": "cancelled"}


def connect(url, **options):
    address = url.replace("http", "ws") + "/v1/tts/live"
    return open_websocket(address, proxy=None, max_queue=None, **options)


def start(**fields):
    return {"event": "start", "request": {"text": "", "format": "pcm", "seed": 1} | fields}


def text(piece):
    return {"event": "text", "text": piece}


def send(socket, *messages):
    for message in messages:
        socket.send(ormsgpack.packb(message) if isinstance(message, dict | list) else message)


def receive(socket):
    return ormsgpack.unpackb(socket.recv(DEADLINE))


def until_finish(socket):
    """The audio of each message, and the `finish` event."""
    audio = []
    while (event := receive(socket))["event"] != "finish":
        if event["event"] == "audio":
            audio.append(event["audio"])
    return audio, event


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(DEADLINE)
    return closed.value.rcvd.code


def refusal(url, **options):
    with pytest.raises(InvalidStatus) as refused, connect(url, **options):
        pass
    return refused.value.response.status_code
