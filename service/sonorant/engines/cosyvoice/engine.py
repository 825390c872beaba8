"""The CosyVoice2 engine: loading a checkpoint, preparing a voice and speaking."""

from collections.abc import Sequence

from transformers import Qwen2Config

from sonorant.engines.cosyvoice import hift
from sonorant.engines.cosyvoice.flow import cfm
from sonorant.engines.cosyvoice.model import POSITIONS, CosyVoiceLM, CosyVoiceTurn
from sonorant.engines.cosyvoice.prompt import CosyVoiceTokenizer, PromptPrefix, as_prompt
from sonorant.engines.cosyvoice.reference import ReferenceEncoder, ReferenceFeatures, import_runtime
from sonorant.engines.cosyvoice.turns import merge_short, with_full_stop
from sonorant.engines.devices import pick_dtype
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import (
    Audio,
    Done,
    LoadOptions,
    NeedsText,
    Reference,
    Result,
    Speak,
    Usage,
)
from sonorant.engines.lm.backend import choose_backend
from sonorant.engines.lm.batching import BatchingEngine, Prefiller
from sonorant.engines.lm.engine import CloningEngine
from sonorant.engines.lm.llama import read_decoder
from sonorant.engines.lm.sampling import new_rng
from sonorant.engines.lm.speak_loop import SpeakLoop
from sonorant.engines.stepping import Steps
from sonorant.engines.weights import Weights, read_hf_config, require
from sonorant.errors import TooLarge
from sonorant.text.segment import Segment

TEXT_FOLDER = "CosyVoice-BlankEN"
TOKENIZER_FILES = ("vocab.json", "merges.txt", "tokenizer_config.json")
GRAPH_FILES = ("speech_tokenizer_v2.onnx", "campplus.onnx")
MAX_INSTRUCTION_TOKENS = 500


class CosyVoiceEngine(BatchingEngine[CosyVoiceTurn], CloningEngine):
    sample_rate = hift.SAMPLE_RATE

    def __init__(self, options: LoadOptions) -> None:
        """The checkpoint's YAML file is never opened, because loading it would run code."""
        # What is quick to check comes before what is slow to download.
        import_runtime()
        backend, path = choose_backend(options), fetch_file(options, f"{TEXT_FOLDER}/config.json")
        config = read_hf_config(path, Qwen2Config)
        require(path, config, use_sliding_window=False)
        args, rope_table = read_decoder(path, config, POSITIONS)
        paths = (fetch_file(options, f"{TEXT_FOLDER}/{name}") for name in TOKENIZER_FILES)
        self.tokenizer = CosyVoiceTokenizer(*paths)
        self.tokenizer.check_fits(config.vocab_size)
        device, dtype = backend.device, pick_dtype(backend.device, options.precision)
        self.vocoder = hift.Hift(fetch_file(options, hift.FILE_NAME), device, dtype)
        self.flow = cfm.Flow(fetch_file(options, cfm.FILE_NAME), device, dtype, options.compile)
        graphs = (fetch_file(options, name) for name in GRAPH_FILES)
        self.encoder = ReferenceEncoder(self.tokenizer, *graphs)
        complaint = "is not CosyVoice2's language model"
        weights = Weights(fetch_file(options, "llm.pt"), device, complaint, mmap=True)
        self.model = model = CosyVoiceLM(weights, args, rope_table, config.vocab_size, backend)
        self.prefiller = Prefiller(model.decoder, model.embed, backend.prefill_rows(args))

    def limit_caches(self, max_bytes: int) -> None:
        """The flow's keys and values for a voice are far larger than the language model's."""
        self.prefiller.limit_cache(max_bytes // 9)
        self.flow.limit_cache(max_bytes - max_bytes // 9)

    def speak(self, spec: Speak) -> Steps[None]:
        return CosyVoiceSpeaker(self, spec).run()

    def prepare(self, references: Sequence[Reference]) -> Steps[None]:
        return self._prepare(self.encoder.encode(references))

    def advance(self, states: Sequence[CosyVoiceTurn]) -> None:
        last_rows, caches = [turn.rows[-1] for turn in states], [turn.cache for turn in states]
        for turn, logits in zip(states, self.model.logits(last_rows, caches), strict=True):
            turn.extend(logits)

    def _prepare(self, encoding: Steps[ReferenceFeatures]) -> Steps[None]:
        voice = yield from encoding
        # Keys and values are thousands of times larger than the voice. They stay in the language
        # model's prefix cache and in the flow's, which this warms.
        if voice.languages:
            prefix = voice.prefix(voice.languages[0])
            for bistream in (False, prefix.can_interleave):
                yield from self.prefiller.load_prefix(as_prompt(prefix.shared_rows(bistream)))
        yield from self.flow.open(*voice.flow_prompt())
        yield [Result(voice.to_data())]


load = CosyVoiceEngine


class CosyVoiceSpeaker(SpeakLoop[Segment]):
    """Speaks each segment as a turn that starts afresh from the voice, with no history."""

    def __init__(self, engine: CosyVoiceEngine, spec: Speak) -> None:
        super().__init__(hift.SAMPLE_RATE)
        self._engine = engine
        self._spec = spec
        self._voice = ReferenceFeatures.from_data(spec.voice)
        self._instruction = _instruction(engine.tokenizer, spec.instructions)
        self._token_rng, self._noise_rng = new_rng(spec.seed).spawn(2)
        self._has_spoken = False
        self._read_ahead: list[Segment | None] = []

    def next_segment(self) -> Steps[Segment | None]:
        """Short segments are merged, but for the first and live ones, which must not wait."""
        segment = self._read_ahead.pop() if self._read_ahead else (yield [NeedsText()])
        may_wait = self._has_spoken and not self._spec.live
        while may_wait and segment and segment.pause is None:
            following = yield [NeedsText()]
            if following is None or (both := merge_short(segment, following)) is None:
                self._read_ahead.append(following)
                break
            segment = both
        return segment

    def split(self, segment: Segment) -> list[Segment]:
        return [with_full_stop(segment)] if self._engine.tokenizer.encode_segment(segment) else []

    def say(self, segment: Segment) -> Steps[Done]:
        engine, spec = self._engine, self._spec
        prefix = self._instruction or self._voice.prefix(segment.language)
        tokens, cache = engine.tokenizer.encode_segment(segment), engine.model.decoder.new_cache()
        bistream = spec.live and prefix.can_interleave
        turn = CosyVoiceTurn(prefix, tokens, bistream, cache, spec.sampling, self._token_rng)
        self._has_spoken = True
        yield from self._stream(turn)
        usage = Usage(len(turn.rows) - len(turn.codes), len(turn.codes))
        outcome = Done(turn.finish_reason or "stop", usage)
        return self.allow_one_overrun(outcome, spec.sampling.max_new_tokens)

    def _stream(self, turn: CosyVoiceTurn) -> Steps[None]:
        """Decode a turn, and yield audio whenever its codes complete one of the flow's chunks."""
        mel = yield from self._engine.flow.open(*self._voice.flow_prompt())
        wave = hift.WaveStream(self._engine.vocoder, self._noise_rng)

        def synthesise(codes: Sequence[int], last: bool) -> Steps[None]:
            frames = yield from mel.push(codes, last)
            samples = yield from wave.push(frames, last)
            yield [Audio(samples)] if len(samples) else []

        sent = 0
        for step in turn.generate(self._engine.prefiller):
            yield step
            if len(turn.codes) - sent >= mel.wanted:
                yield from synthesise(turn.codes[sent:], last=False)
                sent = len(turn.codes)
        yield from synthesise(turn.codes[sent:], last=True)


def _instruction(tokenizer: CosyVoiceTokenizer, instructions: str) -> PromptPrefix | None:
    # The publisher's newer code has its users type the closing token themselves.
    tokens = tokenizer.encode(instructions.strip().removesuffix("<|endofprompt|>"))
    if len(tokens) > MAX_INSTRUCTION_TOKENS:
        raise TooLarge(
            f"the instructions take {len(tokens)} tokens, "
            f"and this model allows {MAX_INSTRUCTION_TOKENS}"
        )
    return PromptPrefix([*tokens, tokenizer.end_of_prompt]) if tokens else None
