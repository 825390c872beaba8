"""What long uploads and a crowd add to a small server's resident memory, and what stays.

python -m benchmarks.memory CLIPS [--crowd]     (a folder of clips with .lab transcripts)

The upload is two hours of 48 kHz FLAC, silent but for two clips. `--crowd` instead loads every
model and dictionary, and then asks for more than each share of the budget holds, all at once.
"""

import argparse
import io
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import ormsgpack
import soundfile

from benchmarks.server import RunningServer, running_server
from benchmarks.speakers import Speaker, read_speakers
from benchmarks.texts import prose
from sonorant_client import ServeReferenceAudio

RATE, MINUTES = 48_000, 119
SETTLING_SECONDS = 5
BUDGET = 1536 * 2**20
"""The default in a container of 4 GiB."""
MOST_FOR_ONE, MOST_FOR_FOUR, MOST_KEPT, MOST_IN_ALL = 700, 1500, 200, 4000
"""In megabytes."""
EVERY_DICTIONARY = ("Hello.", "你好。", "はい、東京。", "Ça va très bien.")


def long_recording(speakers: list[Speaker]) -> bytes:
    file = io.BytesIO()
    speech = {0: speakers[0], MINUTES - 1: speakers[1]}
    with soundfile.SoundFile(file, "w", RATE, 1, "PCM_16", format="FLAC") as flac:
        for minute in range(MINUTES):
            said = speech[minute].clip.resampled(RATE).samples if minute in speech else np.empty(0)
            flac.write(said.clip(-1, 1))
            flac.write(np.zeros(60 * RATE - len(said), np.int16))
    return file.getvalue()


def joined(speakers: list[Speaker]) -> ServeReferenceAudio:
    file = io.BytesIO()
    samples = np.concatenate([speaker.clip.resampled(RATE).samples for speaker in speakers])
    soundfile.write(file, samples.clip(-1, 1), RATE, format="FLAC")
    return ServeReferenceAudio(audio=file.getvalue(), text=" ".join(s.text for s in speakers))


def measure(server: RunningServer, name: str, load: Callable[[], object]) -> tuple[float, ...]:
    """The memory before, at its peak, and a few seconds afterwards."""
    done = Event()

    def highest() -> float:
        peak = 0.0
        while not done.wait(0.02):
            peak = max(peak, server.megabytes)
        return peak

    before = server.megabytes
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(highest)
        try:
            load()
            time.sleep(SETTLING_SECONDS)
        finally:
            done.set()
    peak, after = watching.result(), server.megabytes
    print(f"{name:24} {before:6.0f} {peak - before:+6.0f} {after - before:+6.0f}", flush=True)
    return before, peak, after


@contextmanager
def unread_request(server: RunningServer, path: str, **body: Any) -> Iterator[None]:
    """Sent whole, and hung up on at the end of the block."""
    with closing(HTTPConnection(urlsplit(server.url).netloc)) as connection:
        headers = {"Content-Type": "application/msgpack"}
        connection.request("POST", path, ormsgpack.packb(body), headers)
        yield


def uploads(server: RunningServer, speakers: list[Speaker]) -> bool:
    audio = long_recording(speakers)

    def transcribe(count: int) -> None:
        with ThreadPoolExecutor(count) as clients:
            for heard in clients.map(server.client.transcribe, [audio] * count):
                if heard.duration != 60 * MINUTES or heard.segments[-1].end < 60 * (MINUTES - 1):
                    sys.exit("the speech at the end of the recording was not heard")

    def hang_up() -> None:
        start = server.megabytes
        with unread_request(server, "/v1/asr", audio=audio):
            while server.megabytes < start + MOST_KEPT:
                time.sleep(0.02)

    passed = True
    for name, load, most in (
        (f"one of {len(audio) / 1e6:.1f} MB", partial(transcribe, 1), MOST_FOR_ONE),
        ("four at once", partial(transcribe, 4), MOST_FOR_FOUR),
        ("one that hangs up", hang_up, MOST_FOR_ONE),
    ):
        before, peak, after = measure(server, name, load)
        passed &= peak - before < most and after - before < MOST_KEPT
    return passed


def crowd(server: RunningServer, speakers: list[Speaker]) -> bool:
    audio, over = long_recording(speakers), Event()
    for text in EVERY_DICTIONARY:
        server.client.tts(text)
    longest = joined(speakers[:20])

    def stay(path: str, **body: Any) -> None:
        with unread_request(server, path, **body):
            over.wait()

    def load() -> None:
        with ThreadPoolExecutor(32) as clients, ExitStack() as stack:
            stack.callback(over.set)
            server.client.add_voice("long", longest.audio, longest.text, refine=True)
            while (server.client.voice_state("long").progress or 0) < 0.12:  # It is adapting.
                time.sleep(1)
            print(f"  refining: {server.megabytes:.0f}", flush=True)
            for _ in range(3):
                clients.submit(stay, "/v1/asr", audio=audio)
            for _ in range(4):  # The field is ignored, and only makes the body as large as allowed.
                clients.submit(stay, "/v1/tts", text=prose(500), padding=bytes(31 * 2**20))
            for speaker in islice(cycle(speakers), 24):
                reference = {"audio": speaker.audio, "text": speaker.text}
                body = {"text": prose(500), "references": [reference], "padding": bytes(3 * 2**20)}
                clients.submit(stay, "/v1/tts", **body)
            time.sleep(60)
            server.client.delete_voice("long")

    return measure(server, "a crowd", load)[1] < MOST_IN_ALL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--crowd", action="store_true")
    arguments = parser.parse_args()
    speakers = read_speakers(arguments.clips)
    variables = {"SONORANT_REFINEMENT_CACHE_BYTES": "0", "SONORANT_MEMORY_BYTES": str(BUDGET)}
    with running_server(variables=variables) as server:
        print(f"at the start: {server.megabytes:.0f}")
        server.client.transcribe(speakers[0].audio)  # Whisper loads once, and stays.
        print(f"{'in MB':24} before   peak  after")
        if not (crowd if arguments.crowd else uploads)(server, speakers):
            sys.exit("failed")


if __name__ == "__main__":
    main()
