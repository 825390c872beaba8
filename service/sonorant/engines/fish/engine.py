"""The Fish Speech engine: loading a checkpoint, preparing a voice, speaking and chatting."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.catalogue import find_model
from sonorant.engines.fish import codec
from sonorant.engines.fish.codec import CODEBOOKS, FRAME_RATE, SAMPLE_RATE
from sonorant.engines.fish.config import FishConfig
from sonorant.engines.fish.model import DualAR, FishTurn, OutputHead, decode_step
from sonorant.engines.fish.prompt import new_history, read_template
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import (
    Audio,
    Chat,
    Decode,
    Done,
    Encode,
    Event,
    LoadOptions,
    Part,
    Reference,
    Result,
    Speak,
    Spec,
    Usage,
)
from sonorant.engines.lm.backend import choose_backend
from sonorant.engines.lm.batching import BatchingEngine, Prefiller
from sonorant.engines.lm.engine import CloningEngine
from sonorant.engines.lm.sampling import new_rng
from sonorant.engines.lm.speak_loop import ConversationLoop, check_voice_length
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.stepping import Advance, Steps
from sonorant.engines.weights import Weights
from sonorant.errors import TooLarge
from sonorant.text.segment import Segment

BLOCK_FRAMES = ((48, 16), (16, 8), (0, 4))
"""Pairs of the frames that a turn has sent, and how many the codec then decodes at once.

Large blocks cost less for each frame, but the client needs enough buffered to wait for one.
"""

MAX_CHARACTERS_PER_TOKEN = 32
"""A generous bound, by which a huge conversation is refused before it is tokenized."""
BROKEN_CHARACTER = "\ufffd"


class FishEngine(BatchingEngine[FishTurn], CloningEngine):
    sample_rate = SAMPLE_RATE

    def __init__(self, options: LoadOptions) -> None:
        # What is quick to check comes before what is slow to download.
        backend = choose_backend(options)
        config = FishConfig.read(fetch_file(options, "config.json"))
        template = read_template(options)
        template.tokenizer.check_fits(config.vocab_size)
        path = fetch_file(_codec_source(options), codec.FILE_NAME)
        self.codec = codec.Firefly(path, backend.device, options.precision, options.compile)
        path = fetch_file(options, "model.pth")
        weights = Weights(path, backend.device, prefix="model.", mmap=True)
        is_agent = options.model == "fish-agent"
        self.model = model = DualAR(config, weights, template, backend, chats=is_agent)
        self.prefiller = Prefiller(model.slow, model.embed, backend.prefill_rows(config.slow))

    def limit_caches(self, max_bytes: int) -> None:
        self.prefiller.limit_cache(max_bytes)

    def run(self, spec: Spec) -> Steps[None]:
        match spec:
            case Encode():
                codec.check_length(spec.clip.seconds)
                return codec.encoding(self.codec, spec)
            case Decode():
                codec.check_codes(spec.codes)
                return codec.decoding(self.codec, spec)
            case Chat() if self.model.chat_head is not None:
                return _chat(self, self.model.chat_head, _chat_prompt(self.model, spec), spec)
        return super().run(spec)

    def advance(self, states: Sequence[FishTurn]) -> None:
        decode_step(self.model, states)

    def speak(self, spec: Speak) -> Steps[None]:
        return FishSpeaker(self, spec).run()

    def prepare(self, references: Sequence[Reference]) -> Steps[None]:
        """A voice may take half of the window. Placeholder codes give its length in advance."""
        placeholders = []
        for reference in references:
            codec.check_length(reference.clip.seconds)
            frames = int(reference.clip.seconds * FRAME_RATE) + 1
            placeholders.append((_transcript(reference), np.zeros((CODEBOOKS, frames), np.int64)))
        voice = self.model.template.voice(placeholders)
        check_voice_length(len(voice), self.model.window // 2, FRAME_RATE)
        return self._prepare(references)

    def _prepare(self, references: Sequence[Reference]) -> Steps[None]:
        encoded = []
        for reference in references:
            codes = yield from self.codec.encode(reference.clip.resampled(SAMPLE_RATE).samples)
            encoded.append((_transcript(reference), codes))
        prompt = self.model.template.voice(encoded)
        # The voice is only its prompt. The keys and values, a thousand times larger, stay in the
        # prefix cache, which this warms.
        yield from self.prefiller.load_prefix(prompt)
        yield [Result({"prompt": prompt.numpy().astype(np.float32)})]


load = FishEngine


class FishSpeaker(ConversationLoop[str]):
    """Speaks each segment as the next turn."""

    def __init__(self, engine: FishEngine, spec: Speak) -> None:
        voice = torch.tensor(spec.voice["prompt"]).long()
        history = new_history(voice, engine.model.window)
        super().__init__(SAMPLE_RATE, engine.prefiller, history)
        self._model, self._codec = engine.model, engine.codec
        self._sampling = spec.sampling
        self._rng = new_rng(spec.seed)

    def split(self, segment: Segment) -> list[str]:
        return [segment.text] if segment.text else []

    def say(self, text: str) -> Steps[Done]:
        model, template = self._model, self._model.template
        request = template.request(text)
        prompt = self.history.prompt(request)
        if (room := model.window - len(prompt)) <= 0:
            return Done("length")
        yield from self.prefill(prompt[:-1])
        turn = FishTurn(prompt, self.cache, model.speech_head, self._sampling, self._rng)
        frames = yield from self._stream(turn, turn.params.token_limit(room))
        self.cached_rows = torch.cat([prompt, frames])
        self.history.add(template.end_turn(request, frames))
        usage = Usage(len(request), len(frames))
        return Done("stop" if turn.token == template.end else "length", usage)

    def _stream(self, turn: FishTurn, limit: int) -> Steps[Tensor]:
        """Decode a turn, and yield its audio in blocks. Returns its frames, as prompt rows."""
        template, stream = self._model.template, StreamState()
        frames: list[Tensor] = []
        sent = 0
        events: list[Event] = []
        ended = False
        while not ended:
            yield Advance(turn, events)
            if turn.token != template.end:
                frames.append(turn.last)
            ended = turn.token == template.end or turn.length >= limit
            block = 1 if ended else next(size for start, size in BLOCK_FRAMES if sent >= start)
            events = []
            if len(frames) - sent >= block:
                events = [Audio(self._codec.decode(template.codes(frames[sent:]), stream))]
                sent = len(frames)
        yield events
        return torch.stack(frames)


def _chat_prompt(model: DualAR, spec: Chat) -> Tensor:
    parts = [part for message in spec.messages for part in message.parts]
    min_rows = len(spec.messages) + len(parts) / MAX_CHARACTERS_PER_TOKEN
    for part in parts:
        if isinstance(part, str):
            min_rows += len(part) / MAX_CHARACTERS_PER_TOKEN
        else:
            codec.check_codes(part)
            min_rows += part.shape[1]
    window = model.window
    if min_rows >= window or len(prompt := model.template.chat(spec.messages)) >= window:
        raise TooLarge(f"the messages leave no room in the model's {window} positions")
    return prompt


def _chat(engine: FishEngine, head: OutputHead, prompt: Tensor, spec: Chat) -> Steps[None]:
    """The Agent's reply, which alternates between text and speech."""
    model = engine.model
    template, cache = model.template, model.slow.new_cache()
    yield from engine.prefiller.load_prefix(prompt[:-1], cache)
    turn = FishTurn(prompt, cache, head, spec.sampling, new_rng(spec.seed))
    limit = turn.params.token_limit(model.window - len(prompt))
    pending: list[int] = []  # Tokens that end in the middle of a character.
    events: list[Event] = []
    ended = False
    while not ended:
        yield Advance(turn, events)
        is_frame, stopped = turn.token in template.frame_tokens, turn.token == template.end
        ended = stopped or turn.length >= limit
        if not is_frame and not stopped:
            pending.append(turn.token)
        text, events = template.tokenizer.decode(pending), []
        if text and (is_frame or ended or not text.endswith(BROKEN_CHARACTER)):
            events, pending = [Part(text)], []
        if is_frame:
            events.append(Part(template.codes([turn.last])))
    yield [*events, Done("stop" if turn.token == template.end else "length")]


def _codec_source(options: LoadOptions) -> LoadOptions:
    """A fine-tuned model is saved without its codec. The Agent is too, and uses 1.4's."""
    if isinstance(options.source, Path) and (options.source / codec.FILE_NAME).is_file():
        return options
    owner = find_model("fish-speech-1.4" if options.model == "fish-agent" else options.model)
    return replace(options, source=owner.source, revision=owner.revision)


def _transcript(reference: Reference) -> str:
    return "".join(word.spoken for segment in reference.transcript for word in segment.words)
