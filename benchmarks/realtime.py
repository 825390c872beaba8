"""How soon a live turn's text follows its end, beside posting the clip, and how many sessions hold.

    python -m benchmarks.realtime FOLDER [--baseline CHECKOUT] [--sessions N] [FLAG OF `serve` ...]

FOLDER holds English recordings at 16 kHz, each a .flac with its true transcript in a .lab. Those of
2 to 10 s are the turns. They are sent at the pace of speech, 20 ms at a time, a second apart. The
crowd does the same beside a listener who always has a stream of speech playing.
"""

import base64
import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import jiwer
import numpy as np
from transformers import WhisperTokenizer
from websockets.sync.client import ClientConnection, connect

from benchmarks.server import Heard, RunningServer
from benchmarks.sides import in_turn, parser_with_sides, running_sides
from benchmarks.texts import passage
from benchmarks.transcription import RATE, Recording, as_wav, ours, recordings, timed
from sonorant.engines.whisper.checkpoint import find_checkpoint

CHUNK = RATE // 50
PASSAGE_WORDS = 45


@dataclass
class Turn:
    delay: float
    """From `speech_stopped` to the transcript."""
    lag: float
    """From sending the audio that ended the turn to the transcript."""
    text: str


def send_at_pace(socket: ClientConnection, clips: Sequence[Recording], began: float) -> None:
    gap = np.zeros(RATE, np.int16)
    samples = np.concatenate([part for clip, _ in clips for part in (clip, gap)])
    for start in range(0, len(samples), CHUNK):
        time.sleep(max(0, began + (start + CHUNK) / RATE - time.perf_counter()))
        audio = base64.b64encode(samples[start : start + CHUNK].tobytes()).decode()
        socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
    socket.send(json.dumps({"type": "input_audio_buffer.clear"}))


def converse(url: str, silence_ms: int, clips: Sequence[Recording], late: float = 0) -> list[Turn]:
    """A recording with a long pause in it makes more than one turn."""
    settings = {
        "format": {"type": "audio/pcm", "rate": RATE},
        "transcription": {"language": "en"},
        "turn_detection": {"type": "server_vad", "silence_duration_ms": silence_ms},
    }
    turns, stopped, is_sending = [], {}, True
    with connect(f"ws{url[4:]}/v1/realtime", proxy=None) as socket, ThreadPoolExecutor() as pool:
        socket.send(
            json.dumps({"type": "session.update", "session": {"audio": {"input": settings}}})
        )
        began = time.perf_counter() + late
        pool.submit(send_at_pace, socket, clips, began)
        while is_sending or stopped:
            event, now = json.loads(socket.recv(60)), time.perf_counter()
            match event["type"].rpartition(".")[2]:
                case "speech_stopped":
                    stopped[event["item_id"]] = now, began + event["audio_end_ms"] / 1000
                case "completed":
                    told, sent = stopped.pop(event["item_id"])
                    turns.append(Turn(now - told, now - sent, event["transcript"]))
                case "cleared":
                    is_sending = False
                case "error" | "failed":
                    raise RuntimeError(event["error"]["message"])
    return turns


def crowd(server: RunningServer, silence_ms: int, talks: list[list[Recording]]) -> list[Turn]:
    streams: list[Heard] = []
    server.process.cpu_percent()
    with ThreadPoolExecutor(len(talks)) as pool:
        sessions = [
            pool.submit(converse, server.url, silence_ms, clips, index / len(talks))
            for index, clips in enumerate(talks)
        ]
        for index in count():
            began = time.perf_counter()
            streams.append(server.hear(passage(index, PASSAGE_WORDS)))
            if not wait(sessions, began + streams[-1].seconds - time.perf_counter()).not_done:
                break
    print(f"The crowd kept {server.process.cpu_percent() / 100:.2f} cores busy")
    dry, slowest = sum(s.starved > 0 for s in streams), max(s.first_audio for s in streams)
    print(f"Beside the crowd: {dry} of {len(streams)} streams ran dry, first audio {slowest:.2f} s")
    return [turn for each in sessions for turn in each.result()]


def spread(seconds: Sequence[float]) -> str:
    middle, p90, worst = np.percentile(seconds, [50, 90, 100]) * 1e3
    return f"median {middle:.0f} ms, p90 {p90:.0f}, worst {worst:.0f}"


def main() -> None:
    parser = parser_with_sides(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clips", type=int, default=10, help="for the lone session")
    parser.add_argument("--sessions", type=int, default=8, help="in the crowd")
    parser.add_argument("--each", type=int, default=5, help="clips for each of those")
    parser.add_argument("--silence", type=int, default=500, help="milliseconds that end a turn")
    arguments, flags = parser.parse_known_args()
    clips = [each for each in recordings(arguments.folder) if 2 <= len(each[0]) / RATE <= 10]
    alone = clips[: arguments.clips]
    talks = [clips[n :: arguments.sessions][: arguments.each] for n in range(arguments.sessions)]
    normalize = WhisperTokenizer.from_pretrained(
        find_checkpoint("openai/whisper-base", None)
    ).normalize

    def wer(said: Sequence[Recording], texts: Sequence[str]) -> str:
        truth = normalize(" ".join(text for _, text in said))
        return f"WER {jiwer.wer(truth, normalize(' '.join(texts))):.1%} of {len(truth.split())}"

    def report(title: str, said: Sequence[Recording], turns: Sequence[Turn]) -> None:
        print(f"{title}: {len(turns)} turns, {wer(said, [each.text for each in turns])}")
        print(f"  after `speech_stopped`: {spread([each.delay for each in turns])}")
        print(f"  after the turn's audio: {spread([each.lag for each in turns])}", flush=True)

    names = [*(["baseline"] if arguments.baseline else []), "default"]
    with running_sides(names, arguments.baseline, flags) as servers:
        posters = {name: partial(timed, ours(server, "en")) for name, server in servers.items()}
        in_turn(posters, [as_wav(clips[-1][0])] * 2)
        if alone:
            for name, posts in in_turn(posters, [as_wav(clip) for clip, _ in alone]).items():
                seconds, texts = zip(*posts, strict=True)
                print(f"Posted to {name}: {spread(seconds)}, {wer(alone, texts)}")
            report("One session", alone, converse(servers["default"].url, arguments.silence, alone))
        if talks:
            turns = crowd(servers["default"], arguments.silence, talks)
            report(f"{len(talks)} sessions", [clip for each in talks for clip in each], turns)


if __name__ == "__main__":
    main()
