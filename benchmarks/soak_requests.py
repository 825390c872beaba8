"""The kinds of request in the soak. Each returns what came of it, and raises if that is wrong."""

import base64
import json
import socket
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import cycle
from random import Random
from typing import Any
from urllib.parse import urlsplit

import httpx
import ormsgpack
from websockets.sync.client import connect

from benchmarks.speakers import Speaker
from benchmarks.texts import prose
from sonorant.audio.decode import decode

HANG_SECONDS = 60
TEXTS = ("Yes.", "Lights on.", "Gate 9.", "Thank you.", "Not yet.", "你好。", "Go left.")
FORMATS = ("wav", "pcm", "mp3", "opus", "flac", "aac")
MSGPACK = {"Content-Type": "application/msgpack"}
BAD_BODIES = (
    (b"\xc1", 400),
    (b"\x91" * 1000, 413),
    (ormsgpack.packb({"text": 5}), 422),
    (ormsgpack.packb({"text": "?!"}), 400),
    (ormsgpack.packb({"text": "a " * 100_001}), 413),
    (ormsgpack.packb({"text": "Hi.", "reference_id": "nobody"}), 404),
    (ormsgpack.packb({"text": "Hi.", "references": [{"audio": b"junk", "text": "Hi."}]}), 400),
)


class Wrong(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Wrong(problem)


@dataclass(frozen=True)
class Case:
    body: dict[str, Any]
    audio: bytes
    """What the server streamed for it with nothing else to do."""


class Requests:
    def __init__(self, url: str, http: httpx.Client, speakers: list[Speaker]) -> None:
        self._url, self._http, self._speakers = urlsplit(url), http, speakers
        voices: list[dict[str, Any]] = [{}, {"reference_id": "heron"}, {"reference_id": "stored"}]
        voices += [{"references": [{"audio": one.audio, "text": one.text}]} for one in speakers]
        bodies = (
            {"text": text, "format": format, "seed": seed, "streaming": True, **voice}
            for seed, text, format, voice in zip(
                range(30), cycle(TEXTS), cycle(FORMATS), cycle(voices)
            )
        )
        self._cases = [Case(body, self._post(body).content) for body in bodies]
        require(len({case.audio for case in self._cases}) == 30, "two cases sound the same")

    def streamed(self, chance: Random) -> str:
        case = chance.choice(self._cases)
        return self._check(self._post(case.body).content, case)

    def whole(self, chance: Random) -> str:
        case = chance.choice(self._cases)
        audio = self._post(case.body | {"streaming": False}).content
        header = 44 if case.body["format"] in ("wav", "flac") else 0  # it has true sizes
        return self._check(case.audio[:header] + audio[header:], case)

    def timestamps(self, chance: Random) -> str:
        case = chance.choice(self._cases)
        lines = self._post(case.body, "/v1/tts/stream/with-timestamp").text.split("\n\n")[:-1]
        events = (json.loads(line.removeprefix("data: ")) for line in lines)
        return self._check(b"".join(base64.b64decode(e["audio_base64"]) for e in events), case)

    def live(self, chance: Random) -> str:
        case, audio = chance.choice(self._cases), b""
        with connect(f"ws://{self._url.netloc}/v1/tts/live", proxy=None) as live:
            live.send(ormsgpack.packb({"event": "start", "request": case.body}))
            live.send(ormsgpack.packb({"event": "stop"}))
            while (message := ormsgpack.unpackb(live.recv(HANG_SECONDS)))["event"] == "audio":
                audio += message["audio"]
        require(message.get("reason") == "stop", f"a live socket ended with {message}")
        return self._check(audio, case)

    def live_hang_up(self, _: Random) -> str:
        with connect(f"ws://{self._url.netloc}/v1/tts/live", proxy=None) as live:
            live.send(ormsgpack.packb({"event": "start", "request": {"text": prose(100)}}))
            require(ormsgpack.unpackb(live.recv(HANG_SECONDS))["event"] == "audio", "no audio")
            live.socket.shutdown(socket.SHUT_RDWR)
        return "hung up"

    def hang_up(self, chance: Random) -> str:
        """Half way through the upload, while queued, or after the first audio."""
        connection, moment = self.connection(), chance.randrange(3)
        body = ormsgpack.packb({"text": prose(100), "format": chance.choice(FORMATS[1:4])})
        headers = MSGPACK | {"Content-Length": str(len(body))}
        connection.request("POST", "/v1/tts", body if moment else body[:50], headers)
        if moment == 2:
            require(connection.getresponse().status == 200, "a stream did not begin")
        connection.close()
        return "hung up"

    def bad_body(self, chance: Random) -> str:
        body, status = chance.choice(BAD_BODIES)
        reply = self._http.post("/v1/tts", content=body, headers=MSGPACK)
        require(reply.status_code == status, f"{reply.status_code} in place of {status}")
        return "refused"

    def new_reference(self, chance: Random) -> str:
        speaker = chance.choice(self._speakers)
        reference = {"audio": speaker.audio, "text": f"{speaker.text} {chance.randrange(1000)}"}
        audio = self._post({"text": "Hello.", "references": [reference]}).content
        require(decode(audio, max_seconds=10).seconds > 0.2, "a new voice said nothing")
        return "spoken"

    def transcription(self, chance: Random) -> str:
        case = chance.choice([case for case in self._cases if case.body["format"] == "flac"])
        require(self._post({"audio": case.audio}, "/v1/asr").json()["duration"], "nothing heard")
        return "heard"

    def overload(self, chance: Random, count: int) -> list[str]:
        """All at once, on as many connections."""
        sent = [(self.connection(), chance.choice(self._cases)) for _ in range(count)]
        for connection, case in sent:
            connection.request("POST", "/v1/tts", ormsgpack.packb(case.body), MSGPACK)
        outcomes = []
        for connection, case in sent:
            reply = connection.getresponse()
            require(reply.status in (200, 503), f"{reply.status} under overload")
            outcomes.append("503" if reply.status == 503 else self._check(reply.read(), case))
            connection.close()
        return outcomes

    def connection(self) -> HTTPConnection:
        connection = HTTPConnection(self._url.netloc, timeout=HANG_SECONDS)
        connection.connect()
        return connection

    def _post(self, body: dict[str, Any], path: str = "/v1/tts") -> httpx.Response:
        reply = self._http.post(path, content=ormsgpack.packb(body), headers=MSGPACK)
        return reply.raise_for_status()

    def _check(self, audio: bytes, case: Case) -> str:
        require(audio == case.audio, f"other audio than that of case {case.body['seed']}")
        return "same bytes"
