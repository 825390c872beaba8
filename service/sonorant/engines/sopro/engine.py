"""The Sopro engine: loading a checkpoint, preparing a voice and speaking."""

import math
from collections.abc import Iterator, Sequence

import torch
from sopro import SoproTTS
from sopro.hub import ARTIFACT_FILES
from sopro.model import DECODE_CONTEXT_FRAMES
from sopro.nn.decode import EagerDecoder
from sopro.sampling import sample_next_token
from sopro.streaming import PromptState, StreamSession
from sopro.text import split_text
from torch import Tensor, nn

from sonorant.audio.clip import Samples
from sonorant.engines.devices import pick_device
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import (
    Audio,
    Done,
    Event,
    LoadOptions,
    Reference,
    Result,
    Sampling,
    Speak,
    Usage,
)
from sonorant.engines.lm.backend import Backend, choose_backend
from sonorant.engines.lm.engine import CloningEngine, check_min_length
from sonorant.engines.lm.prompt_cache import DEFAULT_BYTES, PromptCache
from sonorant.engines.lm.sampling import with_defaults
from sonorant.engines.lm.speak_loop import USUAL_SECONDS_PER_CHARACTER, SpeakLoop, max_turn_seconds
from sonorant.engines.reference_voices import read_reference, reference_voices
from sonorant.engines.sopro.rng import Rng
from sonorant.engines.sopro.trimming import Trimmer
from sonorant.engines.sopro.voice import Voice, prompt_bytes, solve_prompt
from sonorant.engines.stepping import Steps
from sonorant.engines.weights import reading
from sonorant.text.characters import has_speech
from sonorant.text.segment import Segment

STEP_TOKENS = 4

Line = tuple[str, str]
"""The text of a turn, and its language."""


class SoproEngine(CloningEngine):
    def __init__(self, options: LoadOptions) -> None:
        device = pick_device(options.device)
        (folder,) = {fetch_file(options, name).parent for name in ARTIFACT_FILES}
        # The package builds its networks on the CPU with random weights, then replaces those.
        with reading(folder, "a checkpoint of Sopro V2"), Rng(None, torch.device("cpu")):
            self.tts = SoproTTS.from_pretrained(folder, device)
        if options.quantize == "int8":
            _quantise(self.tts.model.ar_prior, choose_backend(options))
        self.sample_rate: int = self.tts.sample_rate
        self.limit_caches(DEFAULT_BYTES)

    def limit_caches(self, max_bytes: int) -> None:
        self.prompts = PromptCache(max_bytes, prompt_bytes)

    def speak(self, spec: Speak) -> Steps[None]:
        return SoproSpeaker(self, spec).run()

    def prepare(self, references: Sequence[Reference]) -> Steps[None]:
        check_min_length(references)
        # The model has no voice without a reference.
        references = references or [read_reference(reference_voices()[0].name)]
        data = Voice.encode(self.tts, references).to_data()
        yield []
        yield from solve_prompt(self.tts, Voice.from_data(data, self.tts.device), self.prompts)
        yield [Result(data)]


load = SoproEngine


def _quantise(language_model: nn.Module, backend: Backend) -> None:
    """With our own 8-bit products, since the package's are slower than its float32 ones."""
    for name, layer in list(language_model.named_modules()):
        if isinstance(layer, nn.Linear):
            language_model.set_submodule(name, _QuantisedLinear(layer, backend))


class _QuantisedLinear(nn.Module):
    def __init__(self, layer: nn.Linear, backend: Backend) -> None:
        super().__init__()
        self._product = backend.linear(layer.weight, layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x.flatten(0, -2)).view(*x.shape[:-1], -1)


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
        return [(text, segment.language.partition("-")[0]) for text in texts if has_speech(text)]

    def say(self, line: Line) -> Steps[Done]:
        tts, (text, _) = self._tts, line
        seconds = min(max_turn_seconds(text), tts.generation.max_seconds)
        limit = self._params.token_limit(self._tokens_in(seconds))
        usual = self._tokens_in(1 + USUAL_SECONDS_PER_CHARACTER * len(text))
        prompt = yield from solve_prompt(tts, self._voice, self._prompts)
        synthesis = _Synthesis(tts, self._voice, prompt, min(usual, limit), self._rng)
        trimmer = Trimmer(tts.sample_rate, float(self._voice.level_db), self._previous_turn is None)
        prefix = self._prefix(line)
        yield []
        pending: list[Tensor] = []
        for count, token in enumerate(self._generate(prefix, limit)):
            pending.append(token)
            if len(pending) * tts.hop_ratio == synthesis.chunk_frames:
                yield _events(trimmer.push(synthesis.extend(pending)))
                pending = []
            elif count % STEP_TOKENS == 0:
                yield []
        if pending:
            yield _events(trimmer.push(synthesis.extend(pending)))
        yield _events(trimmer.finish(synthesis.finish()))
        self._previous_turn = synthesis.tokens
        count = synthesis.tokens.shape[1]
        outcome = Done("stop" if count < limit else "length", Usage(prefix.shape[1], count))
        return self.allow_one_overrun(outcome, self._params.max_new_tokens)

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


class _Synthesis(StreamSession):  # type: ignore[misc]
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

    def _noise(self, frames: int) -> Tensor:
        with self._rng:
            noise: Tensor = super()._noise(frames)
        return noise


def _events(samples: Samples) -> list[Event]:
    return [Audio(samples)] if len(samples) else []
