"""The Higgs Audio v2 engine: loading a checkpoint, preparing a voice and speaking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from sonorant.engines.higgs.codec import (
    CODEBOOKS,
    FRAME_RATE,
    SAMPLE_RATE,
    Codec,
    read_codec_config,
)
from sonorant.engines.higgs.model import DEFAULTS, WINDOW, HiggsLM, HiggsTurn, read_model_config
from sonorant.engines.higgs.prompt import (
    Dialogue,
    HiggsTemplate,
    ReferenceRows,
    SpeakerLine,
    audio_rows,
    new_history,
    revert_delay,
)
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import (
    Audio,
    Done,
    Event,
    LoadOptions,
    Reference,
    Result,
    Speak,
    Usage,
)
from sonorant.engines.lm.backend import choose_backend
from sonorant.engines.lm.batching import BatchingEngine, Prefiller
from sonorant.engines.lm.engine import CloningEngine
from sonorant.engines.lm.llama import read_decoder
from sonorant.engines.lm.sampling import new_rng, with_defaults
from sonorant.engines.lm.speak_loop import (
    USUAL_SECONDS_PER_CHARACTER,
    ConversationLoop,
    check_voice_length,
    max_turn_seconds,
)
from sonorant.engines.lm.tokenizer import read_tokenizer_json
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.stepping import Advance, Steps
from sonorant.engines.weights import Weights
from sonorant.text.characters import spoken_size
from sonorant.text.segment import Segment

CODEC_FOLDER = "audio_tokenizer"
CODEC_REPOSITORY = "bosonai/higgs-audio-v2-tokenizer"
CODEC_REVISION = "403fbacf2f60caaa102f893fdfabb694619b2417"

MAX_VOICE_ROWS = 3072
BLOCK_FRAMES = 4
"""The codec decodes this many at once."""


class HiggsEngine(BatchingEngine[HiggsTurn], CloningEngine):
    sample_rate = SAMPLE_RATE

    def __init__(self, options: LoadOptions) -> None:
        # What is quick to check comes before what is slow to download.
        backend, path = choose_backend(options), fetch_file(options, "config.json")
        config = read_model_config(path)
        args, rope_table = read_decoder(path, config, WINDOW)
        tokenizer = read_tokenizer_json(fetch_file(options, "tokenizer.json"))
        self.template = HiggsTemplate(tokenizer)
        tokenizer.check_fits(config.vocab_size)
        source = _codec_source(options)
        codec_config = read_codec_config(fetch_file(source, "config.json"))
        self.codec = Codec(codec_config, fetch_file(source, "model.safetensors"), backend.device)
        weights = Weights(fetch_file(options, "model.safetensors"), backend.device)
        self.model = HiggsLM(weights, args, rope_table, config.vocab_size, backend)
        # The model embeds the rows itself.
        self.prefiller = Prefiller(self.model, lambda rows: rows, backend.prefill_rows(args))

    def limit_caches(self, max_bytes: int) -> None:
        self.prefiller.limit_cache(max_bytes)

    def speak(self, spec: Speak) -> Steps[None]:
        return HiggsSpeaker(self, spec).run()

    def advance(self, states: Sequence[HiggsTurn]) -> None:
        last_rows, caches = [turn.rows[-1] for turn in states], [turn.cache for turn in states]
        for turn, logits in zip(states, self.model.logits(last_rows, caches), strict=True):
            turn.extend(logits)

    def prepare(self, references: Sequence[Reference]) -> Steps[None]:
        """Placeholder codes give the voice's length before anything is encoded."""
        counts = [int(each.clip.seconds * FRAME_RATE) + 1 for each in references]
        placeholders = [torch.zeros(count, CODEBOOKS).long() for count in counts]
        voice = ReferenceRows.build(self.template, references, placeholders)
        check_voice_length(len(voice.samples) + len(voice.turns), MAX_VOICE_ROWS, FRAME_RATE)
        return self._prepare(references)

    def _prepare(self, references: Sequence[Reference]) -> Steps[None]:
        codes = []
        for reference in references:
            samples = reference.clip.resampled(SAMPLE_RATE).samples
            codes.append((yield from self.codec.encode(samples)))
        voice = ReferenceRows.build(self.template, references, codes)
        # The keys and values are far larger than the rows, and stay in the prefix cache.
        yield from self.prefiller.load_prefix(voice.prefix(self.template, instructions=""))
        yield [Result(voice.to_data())]


load = HiggsEngine


class HiggsSpeaker(ConversationLoop[SpeakerLine]):
    """Speaks each speaker's line as the next turn."""

    def __init__(self, engine: HiggsEngine, spec: Speak) -> None:
        voice = ReferenceRows.from_data(spec.voice)
        prefix = voice.prefix(engine.template, spec.instructions)
        super().__init__(SAMPLE_RATE, engine.prefiller, new_history(prefix))
        self._engine = engine
        self._params = with_defaults(spec.sampling, DEFAULTS)
        self._rng = new_rng(spec.seed)
        self._dialogue = Dialogue(voice.first_speaker)

    def split(self, segment: Segment) -> Iterator[SpeakerLine]:
        return self._dialogue.lines([segment])

    def say(self, line: SpeakerLine) -> Steps[Done]:
        template = self._engine.template
        request = template.request(line.tagged)
        prompt = self.history.prompt(request)
        longest = round(FRAME_RATE * max_turn_seconds(line.text))
        if (limit := self._params.token_limit(min(longest, WINDOW - len(prompt) - CODEBOOKS))) <= 0:
            return Done("length")
        usual = round(FRAME_RATE * USUAL_SECONDS_PER_CHARACTER * spoken_size(line.text))
        yield from self.prefill(prompt, capacity=len(prompt) + CODEBOOKS + min(usual, limit))
        turn = HiggsTurn(self.cache, self._params, self._rng)
        yield from self._stream(turn, limit)
        self.cached_rows = torch.cat([prompt, audio_rows(torch.tensor(turn.rows[:-1]))])
        frames = revert_delay(turn.rows, 0, turn.frames)
        self.history.add(template.exchange(request, frames), line.speaker or 0)
        return Done("stop" if turn.ended else "length", Usage(len(request), len(frames)))

    def _stream(self, turn: HiggsTurn, limit: int) -> Steps[None]:
        """Decode a turn, and yield its audio in blocks."""
        codec, state, sent = self._engine.codec, StreamState(), 0
        events: list[Event] = []
        while not state.last:
            yield Advance(turn, events)
            state.last, events = turn.ended or turn.frames >= limit, []
            if state.last or turn.frames - sent >= BLOCK_FRAMES:
                samples = codec.decode(revert_delay(turn.rows, sent, turn.frames), state)
                sent, events = turn.frames, [Audio(samples)] if len(samples) else []
        yield events


def _codec_source(options: LoadOptions) -> LoadOptions:
    """The codec is published apart from the model. A folder may hold a copy."""
    if isinstance(options.source, Path) and (options.source / CODEC_FOLDER).is_dir():
        return replace(options, source=options.source / CODEC_FOLDER)
    return replace(options, source=CODEC_REPOSITORY, revision=CODEC_REVISION)
