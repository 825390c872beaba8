"""Replies to a conversation, through the queue. Each sample is a job, so the engine can batch."""

import re
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal

from sonorant.engines.catalogue import Model
from sonorant.engines.interface import Chat, Done, Part, SpeechEngine
from sonorant.errors import InvalidInput, TooLarge
from sonorant.synthesis.coding import check_frames
from sonorant.synthesis.queue import JobQueue, never
from sonorant.synthesis.request import SEEDS

MOST_SAMPLES = 8


@dataclass(frozen=True)
class Ending:
    reason: Literal["stop", "length", "early_stop"]


class Chats:
    def __init__(
        self,
        model: Model,
        queue: JobQueue,
        engine: Callable[[], SpeechEngine[Any]],
        max_text_length: int,
    ) -> None:
        self._model = model
        self._queue = queue
        self._engine = engine
        self._max_text_length = max_text_length

    def reply(
        self,
        chat: Chat,
        *,
        samples: int = 1,
        early_stop_threshold: float = 1.0,
        abandoned: Callable[[], bool] = never,
    ) -> Generator[tuple[int, Part | Ending]]:
        """Each sample's parts and then its ending, with its index. Closing cancels the rest.

        Once the threshold's share of the samples has stopped, the others are cut short.
        """
        self._check(chat, samples)
        engine = self._engine()
        wanted = samples
        if 0 < early_stop_threshold < 1:
            wanted = max(1, round(samples * early_stop_threshold))
        unfinished = set(range(samples))
        events = self._queue.run_together(engine, _samples(chat, samples), abandoned)
        with self._queue.admit(), closing(events):
            for sample, event in events:
                if isinstance(event, Part):
                    yield sample, event
                elif isinstance(event, Done):
                    unfinished.remove(sample)
                    yield sample, Ending(event.reason)
                    if event.reason == "stop" and not (wanted := wanted - 1):
                        break
        for sample in sorted(unfinished):
            yield sample, Ending("early_stop")

    def _check(self, chat: Chat, samples: int) -> None:
        self._model.require("chat", "chat")
        if not 1 <= samples <= MOST_SAMPLES:
            raise InvalidInput(f"num_samples must be from 1 to {MOST_SAMPLES}")
        if not chat.messages or chat.messages[-1].role == "system":
            raise InvalidInput("the last message must be the user's or the assistant's")
        parts = [part for message in chat.messages for part in message.parts]
        check_frames(part for part in parts if not isinstance(part, str))
        text = "".join(part for part in parts if isinstance(part, str))
        if 0 < (limit := self._max_text_length) < (length := len(text)):
            raise TooLarge(f"the text is too long: {length} characters, and the limit is {limit}")
        if re.search("[\ud800-\udfff]", text):
            raise InvalidInput("the text is not valid Unicode: it has half of a surrogate pair")


def _samples(chat: Chat, count: int) -> list[Chat]:
    if chat.seed is None:
        return [chat] * count
    return [replace(chat, seed=(chat.seed + sample) % SEEDS) for sample in range(count)]
