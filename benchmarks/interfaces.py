"""How long a user waits: each feature through each interface, cold and warm.

    python -m benchmarks.interfaces [PART ...] [--words N] [--runs N] [--cpu]

"Cold" is a feature's first use since its process started, with the cache folder filled. It is on a
word, like "warm", which is the median of the next few. Both last until the first audio, or else the
whole result. A chapter is timed to its first audio and to its end. Recordings are the server's own
speech. `benchmarks.cloning` times refinement, and `benchmarks.realtime` turns in real time.
"""

import argparse
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, get_args

import httpx
import psutil
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Eventable, read_event, write_event
from wyoming.tts import Synthesize

import sonorant
from benchmarks.server import RunningServer, free_address, running_server
from benchmarks.texts import HUNDRED_CHARACTERS, one_sentence, prose, sentences_of
from sonorant.text.characters import count_words
from sonorant_client import Client
from sonorant_client.schema import AudioFormat

WORD, GREETING = "Hello.", "Hello there."
GREETINGS = {
    "en-gb": WORD, "es": "Hola.", "fr": "Bonjour.", "hi": "नमस्ते।", "it": "Ciao.",
    "ja": "こんにちは。", "pt": "Olá.", "zh": "你好。",
}  # fmt: skip
RATE = 16_000
NO_REFINEMENT = {"SONORANT_REFINE_VOICES": "false"}
MOST_IMPORTS, MOST_MEGABYTES = 2.5, 800
"""The targets: `say` as a multiple of `import torch`, and a server that has spoken English."""


def processor_time() -> float:
    """Of this process and all that it started."""
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


@dataclass(frozen=True)
class Table:
    """Times calls, and prints a row for each feature. A call may return a stream."""

    clock: Callable[[], float]
    runs: int
    words: int

    @property
    def chapter(self) -> str:
        return prose(self.words)

    def time(self, call: Callable[..., object], *arguments: object) -> tuple[float, float]:
        """The seconds to the first piece of the result, and to its end."""
        started = self.clock()
        result = call(*arguments)
        times = [self.clock() for _ in result] if isinstance(result, Iterator) else [self.clock()]
        return times[0] - started, self.clock() - started

    def row(self, name: str, call: Callable[..., object], shorts: Iterable[Any], long: Any) -> None:
        cold, *warm = (self.time(call, each)[0] for each in islice(cycle(shorts), self.runs + 1))
        show(name, cold, median(warm), *(self.time(call, long) if long else ()))

    def speech(self, name: str, speak: Callable[[str], object]) -> None:
        self.row(name, speak, [WORD], self.chapter)


def show(name: str, *seconds: float) -> None:
    print(f"{name:44}", *(f"{each * 1e3:8.0f}" for each in seconds), flush=True)


def recordings(table: Table, client: Client, format: AudioFormat) -> tuple[list[bytes], bytes]:
    """A few words, and a chapter."""
    speak = partial(client.tts, format=format, sample_rate=RATE, seed=1)
    return [speak("Turn on the lights.")], speak(table.chapter)


def routes(table: Table, server: RunningServer) -> None:
    def openai(text: str) -> Iterator[bytes]:
        body = {"model": "tts-1", "voice": "alloy", "input": text}
        with http.stream("POST", "/v1/audio/speech", json=body) as response:
            yield from response.raise_for_status().iter_bytes()

    client = server.client
    table.speech("HTTP, streamed", client.stream)
    table.speech("HTTP, whole", client.tts)
    table.speech("HTTP, with timestamps", client.stream_with_timestamps)
    table.speech("HTTP, the reading alone", client.reading)
    with httpx.Client(base_url=server.url, timeout=None, trust_env=False) as http:
        table.speech("HTTP, OpenAI's route", openai)
    table.speech("the live socket", lambda text: client.live(f"{x} " for x in text.split()))
    table.row("a word that no dictionary has", client.stream, ["Zorblat."], None)
    print(f"the server now holds {server.megabytes:.0f} MB (target: {MOST_MEGABYTES})")


def formats(table: Table, server: RunningServer) -> None:
    for format in get_args(AudioFormat):
        if format != "wav":
            table.speech(format, partial(server.client.stream, format=format))
    for name, value in (("sample_rate", 48_000), ("speed", 1.5), ("pitch", 3), ("volume", 6)):
        table.speech(f"{name} {value}", partial(server.client.stream, **{name: value}))


def languages(table: Table, server: RunningServer) -> None:
    for language, word in GREETINGS.items():
        chapter, sentences = "", cycle(sentences_of(language))
        while count_words(chapter) < table.words:
            chapter += f"{next(sentences)} "
        table.row(language, partial(server.client.stream, language=language), [word], chapter)


def voices(table: Table, server: RunningServer) -> None:
    def cloned(reference: Any, text: str = WORD) -> Iterator[bytes]:
        return client.stream(text, references=[reference])

    client, said = server.client, " ".join(HUNDRED_CHARACTERS[:2])
    clips = (client.tts(said, seed=seed) for seed in range(sys.maxsize))
    table.speech("a mix", partial(client.stream, reference_id="wren+heron"))
    new = [(clip, said) for clip in islice(clips, table.runs + 1)]
    table.row("a new reference", cloned, new, None)
    table.speech("the same reference again", partial(cloned, new[0]))
    table.row("a new reference with no transcript", cloned, [*islice(clips, len(new))], None)
    named = [(f"stored-{number}", *reference) for number, reference in enumerate(new)]
    table.row("storing a voice", lambda voice: client.add_voice(*voice), named, None)
    server.wait_until_idle()
    table.speech("a stored voice", partial(client.stream, reference_id="stored-0"))


def recognition(table: Table, server: RunningServer) -> None:
    def turns(samples: bytes) -> list[object]:
        return list(client.listen([samples + bytes(2 * RATE)], sample_rate=RATE))

    client = server.client
    files = recordings(table, client, "wav")
    table.row("transcription", client.transcribe, *files)
    table.row("transcription, timed", partial(client.transcribe, word_timestamps=True), *files)
    table.row("transcription of Mandarin", client.transcribe, [client.tts("你好，世界。")], None)
    table.row("live transcription", turns, recordings(table, client, "pcm")[0], None)


def interruptions(table: Table, server: RunningServer) -> None:
    def typed(text: str) -> Iterator[str]:
        for word in text.split():
            time.sleep(0.05)
            yield f"{word} "

    def after_a_hang_up() -> float:
        with closing(client.stream(prose(2000))) as chunks:
            next(chunks)
        return table.time(client.stream, WORD)[0]

    client, sentences = server.client, [one_sentence(25)]
    table.row("live text, 25 words in 1.25 s", lambda x: client.live(typed(x)), sentences, None)
    cold, *warm = (after_a_hang_up() for _ in range(table.runs + 1))
    show("just after a listener hangs up", cold, median(warm))
    with ThreadPoolExecutor() as pool:
        chapter = pool.submit(server.hear, table.chapter)
        time.sleep(0.5)
        table.row("beside a chapter", client.stream, [WORD], None)
        print(f"the chapter's listener ran dry for {chapter.result().starved:.2f} s")


def commands(table: Table, server: RunningServer) -> None:
    def python(*arguments: object) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    run = partial(python, "-m", "sonorant")
    with TemporaryDirectory() as folder:
        say = partial(run, "say", "--voices", folder, "-o", Path(folder, "said.wav"))
        pairs = [
            (table.time(python, "-c", "import torch")[0], table.time(say, GREETING)[0])
            for _ in range(table.runs)
        ]
        show("python -c 'import torch'", median(each for each, _ in pairs))
        print(f"{'say':44} {median(each for _, each in pairs) * 1e3:8.0f}", end="")
        print(f", {median(b / a for a, b in pairs):.2f} times that (target: {MOST_IMPORTS})")
        remote = partial(run, "say", "--url", server.url, "-o", Path(folder, "said.wav"))
        show("say --url", table.time(remote, GREETING)[0])
        show("transcribe", table.time(run, "transcribe", Path(folder, "said.wav"))[0])
        show("say, a chapter", table.time(say, table.chapter)[0])
        show("--help", table.time(run, "--help")[0])


def wyoming(table: Table) -> None:
    def ask(events: Sequence[Eventable], wanted: str, last: str) -> Generator[object]:
        host, port = address.split(":")
        with socket.create_connection((host, int(port))) as peer, peer.makefile("rwb") as file:
            for each in events:
                write_event(each.event(), file)
            while event := read_event(file):
                if event.type == wanted:
                    yield event
                if event.type in (last, "error"):
                    return

    def transcribe(samples: bytes) -> Iterator[object]:
        chunks = [
            AudioChunk(RATE, 2, 1, samples[at : at + RATE]) for at in range(0, len(samples), RATE)
        ]
        events = [Transcribe(language="en"), AudioStart(RATE, 2, 1), *chunks, AudioStop()]
        return ask(events, "transcript", "transcript")

    address = free_address()
    with running_server("--wyoming", address, variables=NO_REFINEMENT) as server:
        table.speech("Wyoming", lambda text: ask([Synthesize(text)], "audio-chunk", "audio-stop"))
        table.row("Wyoming, transcription", transcribe, *recordings(table, server.client, "pcm"))


def local(table: Table) -> None:
    started = table.clock()
    with TemporaryDirectory() as folder, sonorant.Local(voices=folder) as speaker:
        show("Local, starting", table.clock() - started)
        table.speech("Local", speaker.stream)
        table.row("Local, transcription", speaker.transcribe, *recordings(table, speaker, "wav"))


ON_ONE_SERVER = (routes, formats, languages, voices, recognition, interruptions, commands)
ON_THEIR_OWN = (wyoming, local)


def main() -> None:
    names = [part.__name__ for part in (*ON_ONE_SERVER, *ON_THEIR_OWN)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--words", type=int, default=200, help="in a chapter")
    parser.add_argument("--runs", type=int, default=5, help="for a warm figure")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"there is no part {min(unknown)}")
    clock = processor_time if arguments.cpu else time.perf_counter
    table = Table(clock, arguments.runs, arguments.words)
    print(f"{'in ms':44}     cold     warm  chapter   to end")
    if parts := [part for part in ON_ONE_SERVER if part.__name__ in arguments.parts]:
        with running_server(variables=NO_REFINEMENT) as server:
            show("the server, until healthy (wall time)", server.seconds_to_healthy)
            for part in parts:
                part(table, server)
    for alone in ON_THEIR_OWN:
        if alone.__name__ in arguments.parts:
            alone(table)


if __name__ == "__main__":
    main()
