"""Work in the tokens of the model's codec, through the queue: encoding, decoding and chat."""

import re
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sonorant.audio.clip import Samples
from sonorant.audio.decode import AudioFile, scan
from sonorant.engines.interface import (
    Audio,
    Chat,
    Codes,
    Decode,
    Done,
    Encode,
    Engine,
    Part,
    SpeechEngine,
)
from sonorant.errors import InvalidInput, TooLarge, naming
from sonorant.scheduling.caller import Caller, Priority
from sonorant.scheduling.memory import MemoryPool
from sonorant.scheduling.queue import JobQueue
from sonorant.scheduling.task import Task, clip_priority
from sonorant.synthesis.request import SEEDS
from sonorant.synthesis.text_buffer import check_length

# For the clips of one request together. At Fish's frame rate, the last two are much the same.
MOST_CLIPS = 64
MOST_SECONDS = 600.0
MOST_FRAMES = 13_000

MOST_SAMPLES = 8


@dataclass(frozen=True)
class Ending:
    """The last event of one sample of a chat reply."""

    reason: Literal["stop", "length", "early_stop"]


def encode_files(
    queue: JobQueue,
    engine: SpeechEngine[Any],
    files: Sequence[bytes],
    caller: Caller,
    memory: MemoryPool,
) -> list[Codes]:
    encoded = []
    with queue.admit(Priority.BULK, caller):
        for number, file in enumerate(_scan_all(files, caller), start=1):
            size, priority = file.decoded_bytes(engine.sample_rate), clip_priority(file.seconds)
            with naming(f"clip {number}"), memory.claim(size, priority, caller):
                spec = Encode(file.decode(engine.sample_rate))
                encoded.append(queue.run(engine, spec, priority, caller))
    return encoded


def decode_codes(
    queue: JobQueue, engine: SpeechEngine[Any], clips: Sequence[Codes], caller: Caller
) -> list[list[Samples]]:
    decoded = []
    with queue.admit(Priority.BULK, caller):
        for number, codes in enumerate(clips, start=1):
            task = Task(engine, Decode(codes), Priority.BULK)
            with naming(f"clip {number}"), queue.submit([task], caller) as handle:
                events = (event for _, event in handle.events())
                decoded.append([event.samples for event in events if isinstance(event, Audio)])
    return decoded


def check_frames(clips: Iterable[Codes]) -> None:
    if (frames := sum(codes.shape[1] for codes in clips)) > MOST_FRAMES:
        raise TooLarge(f"there are {frames} frames of codes, and the limit is {MOST_FRAMES}")


def check_count(clips: int) -> None:
    if clips > MOST_CLIPS:
        raise TooLarge(f"there are {clips} clips, and the limit is {MOST_CLIPS}")


def _scan_all(files: Sequence[bytes], caller: Caller) -> list[AudioFile]:
    clips = []
    for number, file in enumerate(files, start=1):
        with naming(f"clip {number}"):
            clips.append(scan(file, max_seconds=MOST_SECONDS, gone=caller.gone))
        if sum(clip.seconds for clip in clips) > MOST_SECONDS:
            raise TooLarge(f"the clips together are longer than the limit of {MOST_SECONDS:g} s")
    return clips


def check_chat(chat: Chat, samples: int, max_text_length: int) -> None:
    if not 1 <= samples <= MOST_SAMPLES:
        raise InvalidInput(f"num_samples must be from 1 to {MOST_SAMPLES}")
    if not chat.messages or chat.messages[-1].role == "system":
        raise InvalidInput("the last message must be the user's or the assistant's")
    parts = [part for message in chat.messages for part in message.parts]
    check_frames(part for part in parts if not isinstance(part, str))
    text = "".join(part for part in parts if isinstance(part, str))
    check_length(len(text), max_text_length)
    if re.search("[\ud800-\udfff]", text):
        raise InvalidInput("the text is not valid Unicode: it has half of a surrogate pair")


def sample_replies(
    queue: JobQueue,
    engine: Engine[Any],
    chat: Chat,
    samples: int,
    early_stop_threshold: float,
    caller: Caller,
) -> Generator[tuple[int, Part | Ending]]:
    """Each sample is a job, so the engine can batch them."""
    wanted = samples
    if 0 < early_stop_threshold < 1:
        wanted = max(1, round(samples * early_stop_threshold))
    unfinished = set(range(samples))
    tasks = [_task(engine, chat, sample) for sample in range(samples)]
    with queue.admit(Priority.BULK, caller), queue.submit(tasks, caller) as handle:
        for sample, event in handle.events():
            if isinstance(event, Part):
                yield sample, event
            elif isinstance(event, Done):
                unfinished.remove(sample)
                yield sample, Ending(event.reason)
                if event.reason == "stop" and not (wanted := wanted - 1):
                    break
    for sample in sorted(unfinished):
        yield sample, Ending("early_stop")


def _task(engine: Engine[Any], chat: Chat, sample: int) -> Task:
    seed = None if chat.seed is None else (chat.seed + sample) % SEEDS
    return Task(engine, replace(chat, seed=seed), Priority.BULK, seeded=seed is not None)
