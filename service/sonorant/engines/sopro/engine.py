"""The Sopro engine: loading a checkpoint, preparing a voice and speaking."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from sopro import SoproTTS
from sopro.hub import ARTIFACT_FILES
from sopro.model import DECODE_CONTEXT_FRAMES
from sopro.nn.decode import EagerDecoder
from sopro.sampling import sample_next_token
from sopro.streaming import PromptState, StreamSession
from sopro.text import split_text
from torch import Tensor

from sonorant.audio.clip import Samples
from sonorant.engines.devices import pick_device
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import (
    Audio,
    Done,
    Event,
    LoadOptions,
    Prepare,
    Reference,
    Result,
    Sampling,
    Speak,
    Spec,
    Usage,
    VoiceData,
)
from sonorant.engines.lm.sampling import with_defaults
from sonorant.engines.lm.speak_loop import SpeakLoop
from sonorant.engines.reference_voices import read_reference, reference_voices
from sonorant.engines.sopro.edges import Edges
from sonorant.engines.sopro.rng import Rng
from sonorant.engines.sopro.voice import PromptCache, Voice
from sonorant.engines.stepping import GeneratorEngine, GeneratorJob, Steps
from sonorant.engines.weights import reading
from sonorant.errors import Unsupported
from sonorant.text.characters import has_speech
from sonorant.text.segment import Segment

STEP_TOKENS = 4
SPARE_SECONDS, MAX_SECONDS_PER_CHARACTER = 5, 0.5
"""Together, the longest that a turn may last, within the checkpoint's own limit."""
USUAL_SECONDS_PER_CHARACTER = 0.1
"""For sizing the acoustic model's cache in advance. It grows if a turn is slower."""

Line = tuple[str, str]
"""The text of a turn, and its language."""


class SoproEngine(GeneratorEngine):
    def __init__(self, tts: SoproTTS) -> None:
        self.tts = tts
        self.sample_rate: int = tts.sample_rate
        self.voices = reference_voices()
        self.prompts = PromptCache(tts)

    def find_style(self, name: str) -> VoiceData | None:
        return None

    def limit_caches(self, max_bytes: int) -> None:
        self.prompts.max_bytes = max_bytes

    def run(self, spec: Spec) -> Steps[None]:
        match spec:
            case Speak():
                return SoproSpeaker(self, spec).run()
            case Prepare():  # The model has no voice without a reference.
                return self._prepare(spec.references or [read_reference(self.voices[0].name)])
        raise Unsupported(f"this model has no {type(spec).__name__.lower()} job")

    @torch.inference_mode()
    def step(self, jobs: Sequence[GeneratorJob[Any]]) -> list[list[Event]]:
        return super().step(jobs)

    def _prepare(self, references: Sequence[Reference]) -> Steps[None]:
        data = Voice.encode(self.tts, references).to_data()
        yield []
        yield from self.prompts.open(Voice.from_data(data, self.tts.device))
        yield [Result(data)]


class SoproSpeaker(SpeakLoop[Line]):
    """Speaks each segment as a turn, which continues from the last tokens of the one before."""

    def __init__(self, engine: SoproEngine, spec: Speak) -> None:
        super().__init__(engine.sample_rate)
        self._tts = tts = engine.tts
        self._prompts = engine.prompts
        self._voice = Voice.from_data(spec.voice, tts.device)
        self._rng = Rng(spec.seed, tts.device)
        own = tts.generation
        defaults = Sampling(own.temperature, own.top_p, top_k=own.top_k, max_new_tokens=0)
        self._params = with_defaults(spec.sampling, defaults)
        self._previous_turn: Tensor | None = None

    def split(self, segment: Segment) -> list[Line]:
        # Without its bars, a language tag that is typed into the text stays text.
        texts = split_text(segment.text.replace("|", " "), self._tts.generation.max_segment_chars)
        return [(text, segment.language) for text in texts if has_speech(text)]

    def say(self, line: Line) -> Steps[Done]:
        tts, (text, _) = self._tts, line
        seconds = SPARE_SECONDS + MAX_SECONDS_PER_CHARACTER * len(text)
        limit = self._params.token_limit(self._tokens_in(min(seconds, tts.generation.max_seconds)))
        usual = self._tokens_in(1 + USUAL_SECONDS_PER_CHARACTER * len(text))
        prompt = yield from self._prompts.open(self._voice)
        sound = _Sound(tts, self._voice, prompt, min(usual, limit), self._rng)
        edges = Edges(tts.sample_rate, float(self._voice.level_db), self._previous_turn is None)
        prefix = self._prefix(line)
        yield []
        pending: list[Tensor] = []
        for count, token in enumerate(self._generate(prefix, limit)):
            pending.append(token)
            if len(pending) * tts.hop_ratio == sound.chunk_frames:
                yield _events(edges.push(sound.extend(pending)))
                pending = []
            elif count % STEP_TOKENS == 0:
                yield []
        if pending:
            yield _events(edges.push(sound.extend(pending)))
        yield _events(edges.finish(sound.rest()))
        self._previous_turn = sound.tokens
        count = sound.tokens.shape[1]
        outcome = Done("stop" if count < limit else "length", Usage(prefix.shape[1], count))
        return self.forgiving_one_overrun(outcome, self._params.max_new_tokens)

    def _prefix(self, line: Line) -> Tensor:
        """The voice's style, the text, and the speech to continue, as (1, positions, width)."""
        tts, tokens = self._tts, self._voice.tokens
        context = tokens[:, : tts.generation.prompt_tokens]
        if self._previous_turn is not None and tts.generation.prompt_tokens:
            context = self._previous_turn[:, -tts.generation.prompt_tokens :]
        text = tts.tokenizer.encode_tensor(*line, tts.device)
        prefix: Tensor = tts.model.build_prefix(
            text, tokens[:, : tts.generation.style_tokens], context
        )
        return prefix

    def _generate(self, prefix: Tensor, limit: int) -> Iterator[Tensor]:
        """A turn's speech tokens. There is at least one."""
        config, params = self._tts.model.cfg, self._params
        start, end = config.semantic_bos_id, config.semantic_eos_id
        settings = params.temperature, params.top_p, params.top_k, start, end
        shortest = max(2, self._tokens_in(self._tts.generation.min_seconds))
        decoder, token = EagerDecoder(self._tts.model, prefix.shape[1] + limit), None
        for position in range(1, limit + 1):
            logits = decoder.prefill(prefix) if token is None else decoder.step(token)
            with self._rng:
                token = sample_next_token(logits, *settings, allow_eos=position >= shortest)
            if token == end:
                return
            yield token

    def _tokens_in(self, seconds: float) -> int:
        token_samples: int = self._tts.semantic_encoder.token_samples
        return math.ceil(seconds * self._sample_rate / token_samples)


class _Sound(StreamSession):  # type: ignore[misc]
    """One turn's acoustic model and vocoder, with the job's own noise."""

    def __init__(
        self, tts: SoproTTS, voice: Voice, prompt: PromptState, room_tokens: int, rng: Rng
    ) -> None:
        super().__init__(
            *(tts.model, tts.vocoder, voice.tokens, voice.mel, voice.speaker),
            *(tts.mel_mean, tts.mel_std, prompt.chunk_frames, tts.hop_ratio, prompt.steps),
            warmup_frames=DECODE_CONTEXT_FRAMES,
            max_frames=voice.mel.shape[-1] + room_tokens * tts.hop_ratio,
            prompt_state=prompt,
        )
        self._rng = rng

    def extend(self, tokens: Sequence[Tensor]) -> Tensor:
        """The samples that these tokens complete. There may be none."""
        wave: Tensor | None = self.push(torch.stack(list(tokens), 1))
        return torch.zeros(0) if wave is None else wave

    def rest(self) -> Tensor:
        wave: Tensor = self.finish()
        return wave

    def _noise(self, frames: int) -> Tensor:
        with self._rng:
            noise: Tensor = super()._noise(frames)
        return noise


def _events(samples: Samples) -> list[Event]:
    return [Audio(samples)] if len(samples) else []


def load(options: LoadOptions) -> SoproEngine:
    device = pick_device(options.device)
    (folder,) = {fetch_file(options, name).parent for name in ARTIFACT_FILES}
    with reading(folder, "a checkpoint of Sopro V2"):
        tts = SoproTTS.from_pretrained(folder, device)
    return SoproEngine(tts)
