"""The Fish Speech engine: loading a checkpoint, preparing a voice, speaking and chatting."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.catalogue import find_model
from sonorant.engines.fish.codec import (
    CODEBOOKS,
    FILE_NAME,
    FRAME_RATE,
    FRAME_SAMPLES,
    SAMPLE_RATE,
    Firefly,
    check_codes,
    check_length,
    decoding,
    encoding,
    load_codec,
)
from sonorant.engines.fish.config import FishConfig
from sonorant.engines.fish.model import DualAR, FishTurn, OutputHead, decode_step
from sonorant.engines.fish.prompt import (
    FishTemplate,
    Template14,
    Template15,
    TiktokenTokenizer,
    new_history,
)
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
    Prepare,
    Reference,
    Result,
    Speak,
    Spec,
    Usage,
)
from sonorant.engines.lm.backend import choose_backend
from sonorant.engines.lm.batching import CloningEngine, Prefiller
from sonorant.engines.lm.sampling import new_rng
from sonorant.engines.lm.speak_loop import ConversationLoop, check_voice_length
from sonorant.engines.lm.tokenizer import read_tokenizer_json
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.stepping import Advance, Steps
from sonorant.engines.weights import map_tensors, parse_config
from sonorant.errors import TooLarge
from sonorant.text.segment import Segment

BLOCK_FRAMES = ((48, 16), (16, 8), (0, 4))
"""Pairs of the frames that a turn has sent, and how many the codec then decodes at once.

Large blocks cost less for each frame, but the client needs enough buffered to wait for one.
"""

MAX_CHARACTERS_PER_TOKEN = 32
"""A generous bound, by which a huge conversation is refused before it is tokenized."""
BROKEN_CHARACTER = "\ufffd"


class FishEngine(CloningEngine[FishTurn]):
    sample_rate = SAMPLE_RATE

    def __init__(self, model: DualAR, codec: Firefly, prefill_rows: int) -> None:
        self.model = model
        self.codec = codec
        self.prefiller = Prefiller(model.slow, model.embed, prefill_rows)

    def run(self, spec: Spec) -> Steps[None]:
        model = self.model
        match spec:
            case Speak():
                return FishSpeaker(self, spec).run()
            case Prepare():
                self._check_references(spec.references)
                return self._prepare(spec.references)
            case Encode():
                check_length(spec.clip.seconds)
                return encoding(self.codec, spec)
            case Decode():
                check_codes(spec.codes)
                return decoding(self.codec, spec)
            case Chat() if model.chat_head is not None:
                return _chat(self, model.chat_head, _chat_prompt(model, spec), spec)
        return super().run(spec)

    def advance(self, states: Sequence[FishTurn]) -> None:
        decode_step(self.model, states)

    def _check_references(self, references: Sequence[Reference]) -> None:
        """A voice may take half of the window. Placeholder codes give its length in advance."""
        placeholders = []
        for reference in references:
            check_length(reference.clip.seconds)
            frames = int(reference.clip.seconds * SAMPLE_RATE / FRAME_SAMPLES) + 1
            placeholders.append((_transcript(reference), np.zeros((CODEBOOKS, frames), np.int64)))
        voice = self.model.template.voice(placeholders)
        check_voice_length(len(voice), self.model.window // 2, FRAME_RATE)

    def _prepare(self, references: Sequence[Reference]) -> Steps[None]:
        encoded = []
        for reference in references:
            codes = yield from self.codec.encode(reference.clip.resampled(SAMPLE_RATE).samples)
            encoded.append((_transcript(reference), codes))
        prompt = self.model.template.voice(encoded)
        # The voice is only its prompt. The keys and values, a thousand times larger, stay in the
        # prefix cache, which this warms.
        yield from self.prefiller.load_prefix(prompt, self.model.slow.new_cache())
        yield [Result({"prompt": prompt.numpy().astype(np.float32)})]


class FishSpeaker(ConversationLoop[str]):
    """Speaks each segment as the next turn."""

    def __init__(self, engine: FishEngine, spec: Speak) -> None:
        voice = torch.tensor(spec.voice["prompt"]).long()
        history = new_history(voice, engine.model.window)
        super().__init__(SAMPLE_RATE, engine.prefiller, history, len(voice))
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
            check_codes(part)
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


def load(options: LoadOptions) -> FishEngine:
    # What is quick to check comes before what is slow to download.
    backend, is_agent = choose_backend(options), options.model == "fish-agent"
    kind = "Fish Speech 1.4, 1.5 or the Agent"
    config = parse_config(fetch_file(options, "config.json"), FishConfig, kind)
    template = _read_template(options)
    template.tokenizer.check_fits(config.vocab_size)
    codec_path = fetch_file(_codec_source(options), FILE_NAME)
    codec = load_codec(codec_path, backend.device, options.precision, options.compile)
    tensors = map_tensors(
        fetch_file(options, "model.pth"),
        config.tensor_shapes(),
        "does not match its config.json",
        prefix="model.",  # A fine-tuning run adds this to the names.
    )
    model = DualAR(config, tensors, template, backend, chats=is_agent)
    return FishEngine(model, codec, backend.prefill_rows(config.slow))


def _read_template(options: LoadOptions) -> FishTemplate:
    if options.model == "fish-speech-1.5":
        names = "tokenizer.tiktoken", "special_tokens.json"
        return Template15(TiktokenTokenizer(*(fetch_file(options, name) for name in names)))
    return Template14(read_tokenizer_json(fetch_file(options, "tokenizer.json")))


def _codec_source(options: LoadOptions) -> LoadOptions:
    """A fine-tuned model is saved without its codec. The Agent is too, and uses 1.4's."""
    if isinstance(options.source, Path) and (options.source / FILE_NAME).is_file():
        return options
    owner = find_model("fish-speech-1.4" if options.model == "fish-agent" else options.model)
    return replace(options, source=owner.source, revision=owner.revision)


def _transcript(reference: Reference) -> str:
    return "".join(word.spoken for segment in reference.transcript for word in segment.words)
