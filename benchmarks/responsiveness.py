"""First audio where other servers stall: long text, new voices, live text and a busy queue.

python -m benchmarks.responsiveness CLIPS     (a folder of 10 s clips with .lab transcripts)
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.peer import Peer
from benchmarks.server import Heard, RunningServer, listen, running_server
from benchmarks.speakers import Speaker, read_speakers
from benchmarks.texts import HUNDRED_CHARACTERS, one_sentence, prose

RUNS = 7
WORDS_A_SECOND = 20


def report(name: str, run: Callable[[int], Heard]) -> None:
    runs = [run(index) for index in range(RUNS)]
    first_audio = median(one.first_audio for one in runs) * 1e3
    print(f"{name:52} {first_audio:5.0f} ms   underruns {sum(one.starved > 0 for one in runs)}")


def first_chunk(server: RunningServer, text: str) -> Heard:
    with closing(server.client.stream(text)) as chunks:
        return listen(chunk for _, chunk in zip(range(1), chunks, strict=False))


def long_texts(server: RunningServer) -> None:
    def after_hang_up(_: int) -> Heard:
        first_chunk(server, prose(2000))
        return server.hear("Hi.")

    def idle_first_chunk(text: str) -> Heard:
        server.wait_until_idle()
        return first_chunk(server, text)

    report('"Sure."', lambda _: idle_first_chunk("Sure."))
    report('"Sure." and 300 words', lambda _: idle_first_chunk(f"Sure. {prose(300)}"))
    report("one sentence of 60 words", lambda _: server.hear(one_sentence(60)))
    report('"Hi."', lambda _: server.hear("Hi."))
    report('"Hi." at once after hanging up on 2,000 words', after_hang_up)


def beside_a_chapter(server: RunningServer) -> None:
    def health_seconds() -> float:
        started = time.perf_counter()
        server.client.wait_until_ready()
        return time.perf_counter() - started

    with ThreadPoolExecutor() as pool:
        chapter = pool.submit(server.hear, prose(400))
        time.sleep(0.5)
        report('"Lights on." during a chapter', lambda _: server.hear("Lights on."))
        health = median(health_seconds() for _ in range(RUNS))
        print(f"{'health during it':52} {health * 1e3:5.0f} ms   chapter over: {chapter.done()}")


def voices(server: RunningServer, speakers: list[Speaker]) -> None:
    def hear(index: int, **options: object) -> Heard:
        return server.hear(HUNDRED_CHARACTERS[index], **options)

    peer = Peer("model_quantized.onnx")
    seconds = median(peer.timed(text)[1] for text in HUNDRED_CHARACTERS[:RUNS])
    print(f"{'ONNX Runtime, quantised, with no matching':52} {seconds * 1e3:5.0f} ms")
    report("a built-in voice", hear)
    report("a reference never seen", lambda i: hear(i, references=[speakers[i].reference]))
    report("the same reference again", lambda i: hear(i, references=[speakers[i].reference]))
    server.client.add_voice("stored", speakers[0].audio, speakers[0].text)
    server.wait_until_idle()
    report("a stored voice", lambda i: hear(i, reference_id="stored"))


def interrupted(server: RunningServer, speakers: list[Speaker]) -> None:
    """The first of these loads Whisper."""

    def run(index: int) -> Heard:
        with ThreadPoolExecutor() as pool:
            stream = pool.submit(server.hear, prose(60))
            time.sleep(0.1)
            others = [
                pool.submit(server.hear, "Hello.", references=[speakers[index].reference]),
                pool.submit(server.client.transcribe, speakers[index].audio),
            ]
            for other in others:
                other.result()
            return stream.result()

    report("a stream while a new reference and ASR arrive", run)


def live(server: RunningServer) -> None:
    def typed() -> Iterator[str]:
        for word in one_sentence(25).split():
            time.sleep(1 / WORDS_A_SECOND)
            yield f"{word} "

    name = f"live: 25 words, no comma, arriving over {25_000 // WORDS_A_SECOND} ms"
    report(name, lambda _: listen(server.client.live(typed())))


def main() -> None:
    speakers = read_speakers(Path(sys.argv[1]))
    with running_server() as server:
        long_texts(server)
        beside_a_chapter(server)
        live(server)
        voices(server, speakers[:RUNS])
        interrupted(server, speakers[RUNS:])


if __name__ == "__main__":
    main()
