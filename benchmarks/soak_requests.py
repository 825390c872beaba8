"""The kinds of request in the soak. Each returns what came of it, and raises if that is wrong."""

import base64
import io
import json
import socket
import time
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count, cycle
from random import Random
from typing import Any
from urllib.parse import urlsplit

import httpx
import ormsgpack
import soundfile
from websockets.sync.client import connect

from benchmarks.speakers import Speaker
from benchmarks.texts import prose
from sonorant.audio.decode import decode

HANG_SECONDS, REFINEMENT_SECONDS = 60, 300
TEXTS = ("Yes.", "Lights on.", "Gate 9.", "Thank you.", "Not yet.", "你好。", "Go left.")
ODD_TEXTS = (
    "\ua724t\u0904",  # These two crash espeak-ng.
    "\ua71ff\u0908\u0927",
    "a\u202eb\u200b\0c",
    "Z" + "\u0301\u0316" * 40,
    "👩‍🚀 <|im_end|>",
    "**[Go](x) `$3",
    "مرحبا",
    "Hi, Пётр.",
    "はい、東京。",
    "नमस्ते",
    "Ça va très bien.",
)
WORDS_A_SECOND = 2.5
FORMATS = ("wav", "pcm", "mp3", "opus", "flac", "aac")
MSGPACK = {"Content-Type": "application/msgpack"}
STATE_PATH = "/v1/references/state"
BAD_BODIES = (
    (b"\xc1", 400),
    (b"\x91" * 1000, 413),
    (ormsgpack.packb({"text": 5}), 422),
    (ormsgpack.packb({"text": " "}), 400),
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
        voices += [{"references": [{"audio": one.audio, "text": one.text}]} for one in speakers[:2]]
        bodies = (
            {"text": text, "format": format, "seed": seed, "streaming": True, **voice}
            for seed, text, format, voice in zip(
                range(30), cycle(TEXTS), cycle(FORMATS), cycle(voices)
            )
        )
        self._cases = [Case(body, self._post(body).content) for body in bodies]
        require(len({case.audio for case in self._cases}) == 30, "two cases sound the same")
        self._numbers = count()
        for text in ODD_TEXTS:  # so that the early level includes their languages' dictionaries
            self._speak_or_refuse(text)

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

    def odd_text(self, chance: Random) -> str:
        """One that is known to be awkward, or a few characters of any script."""
        noise = "".join(chr(chance.randrange(chance.choice((0x250, 0xD800)))) for _ in range(3))
        return self._speak_or_refuse(chance.choice((chance.choice(ODD_TEXTS), f"Oh {noise}")))

    def new_reference(self, _: Random) -> str:
        self._say_yes({"references": [self._new_recording(seconds=2)]})
        return "spoken"

    def refined_request(self, _: Random) -> str:
        fields = {"references": [self._new_recording(seconds=4)], "refine": True}
        return self._say_yes(fields, REFINEMENT_SECONDS).headers["X-Refinement"]

    def refined_voice(self, _: Random) -> str:
        """Store a voice, wait for its refinement, speak in it, and delete it."""
        recording, name = self._new_recording(seconds=4), f"refined {next(self._numbers)}"
        form = {"id": name, "text": recording["text"], "refine": True}
        files = {"audio": recording["audio"]}
        self._http.post("/v1/references/add", data=form, files=files).raise_for_status()
        give_up, voice = time.monotonic() + REFINEMENT_SECONDS, {"reference_id": name}
        while (now := self._http.get(STATE_PATH, params=voice).json())["state"] == "refining":
            require(time.monotonic() < give_up, "a refinement did not end")
            time.sleep(0.5)
        outcome: str = now["error"] or now["state"]
        require(outcome.startswith(("refined", "the instant voice stays")), outcome)
        self._say_yes(voice)
        self._http.delete(f"/model/{name}").raise_for_status()
        return outcome

    def transcription(self, chance: Random) -> str:
        case = chance.choice([case for case in self._cases if case.body["format"] == "flac"])
        require(self._post({"audio": case.audio}, "/v1/asr").json()["duration"], "nothing heard")
        return "heard"

    def overload(self, chance: Random, clients: int) -> list[str]:
        """All at once, on as many connections."""
        sent = [(self.connection(), chance.choice(self._cases)) for _ in range(clients)]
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

    def _new_recording(self, seconds: float) -> dict[str, Any]:
        """The start of the next speaker's clip, at a length that no other recording has."""
        number = next(self._numbers)
        speaker = self._speakers[number % len(self._speakers)]
        clip, file = speaker.clip, io.BytesIO()
        samples = clip.samples[: round(seconds * clip.sample_rate) + number]
        soundfile.write(file, samples, clip.sample_rate, format="WAV")
        words = speaker.text.split()[: round(seconds * WORDS_A_SECOND)]
        return {"audio": file.getvalue(), "text": " ".join(words)}

    def _say_yes(self, fields: dict[str, Any], timeout: float = HANG_SECONDS) -> httpx.Response:
        reply = self._post({"text": "Yes.", **fields}, timeout=timeout)
        require(decode(reply.content, max_seconds=10).seconds > 0.2, "a new voice said nothing")
        return reply

    def _speak_or_refuse(self, text: str) -> str:
        status = self._http.post("/v1/tts", json={"text": text}).status_code
        require(status in (200, 400), f"{status} for {text!a}")
        return "spoken" if status == 200 else "refused"

    def _post(
        self, body: dict[str, Any], path: str = "/v1/tts", timeout: float = HANG_SECONDS
    ) -> httpx.Response:
        content = ormsgpack.packb(body)
        reply = self._http.post(path, content=content, headers=MSGPACK, timeout=timeout)
        return reply.raise_for_status()

    def _check(self, audio: bytes, case: Case) -> str:
        require(audio == case.audio, f"other audio than that of case {case.body['seed']}")
        return "same bytes"
