"""Kokoro behind the engine interface."""

from collections.abc import Sequence

import torch

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.interface import (
    Event,
    LoadOptions,
    Prepare,
    Refine,
    Result,
    Speak,
    Spec,
    VoiceData,
)
from sonorant.engines.kokoro.matching.matcher import VoiceMatcher
from sonorant.engines.kokoro.mixing import mix_cloned, mix_styles
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.stock import find_stock_style
from sonorant.engines.kokoro.streaming import SpeechRenderer, calibrate
from sonorant.engines.kokoro.voices import CalibratedVoice, Style, built_in_styles
from sonorant.engines.parallel import one_torch_thread
from sonorant.engines.stepping import GeneratorEngine, GeneratorJob, Steps
from sonorant.errors import Unsupported
from sonorant.text.segment import Pronunciation, Segment


class Kokoro(GeneratorEngine):
    """Runs `Speak`, `Prepare` and `Refine` jobs. Several threads may each step one at once.

    A job's result does not depend on which threads step it, or on their thread counts.
    """

    sample_rate = SAMPLE_RATE

    def __init__(self, pipeline: Pipeline, options: LoadOptions) -> None:
        self._pipeline = pipeline
        self._options = options
        self.side_by_side = pipeline.network.device.type == "cpu"
        self._styles = {name: style for name, (_, style) in built_in_styles().items()}
        self._matcher = VoiceMatcher(pipeline)

    def find_style(self, name: str) -> VoiceData | None:
        style = self._styles.get(name) or find_stock_style(name, self._options)
        return style.to_data() if style else None

    def mix(self, voices: Sequence[VoiceData], weights: Sequence[float]) -> VoiceData:
        network = self._pipeline.network
        parts = [CalibratedVoice.from_data(voice, network) for voice in voices]
        if any(part.adapters for part in parts):
            return mix_cloned(network, parts, weights).to_data(network)
        return mix_styles([part.style for part in parts], weights).to_data()

    def pronounce(self, segment: Segment) -> list[Pronunciation]:
        return self._pipeline.phonemiser.pronounce(segment)

    def step(self, jobs: Sequence[GeneratorJob[None]]) -> list[list[Event]]:
        # Not inference_mode, because refinement takes gradients through tensors made here.
        with torch.no_grad(), one_torch_thread():
            return super().step(jobs)

    def close(self) -> None:
        """End espeak's child, and free the weights and dictionaries. No job may be open."""
        self._pipeline.phonemiser.close()
        del self._pipeline, self._matcher
        return_freed_memory()

    def run(self, spec: Spec) -> Steps[None]:
        match spec:
            case Speak():
                voice = CalibratedVoice.from_data(spec.voice, self._pipeline.network)
                yield from SpeechRenderer(self._pipeline, voice, spec.seed, spec.speed).run()
            case Prepare():
                voice = yield from self._prepare(spec)
                yield [Result(voice.to_data(self._pipeline.network))]
            case Refine():
                voice = yield from self._matcher.refine(spec.references)
                data = voice.to_data(self._pipeline.network)
                # Rounded, so that the voice is the same before and after it is stored.
                yield [Result({name: x.astype("f2").astype("f4") for name, x in data.items()})]
            case _:
                raise Unsupported(f"Kokoro has no job of the kind {type(spec).__name__}")

    def _prepare(self, spec: Prepare) -> Steps[CalibratedVoice]:
        if spec.style is not None and "norms" in spec.style:
            return CalibratedVoice.from_stored(spec.style, self._pipeline.network)
        style = None if spec.style is None else Style.from_data(spec.style)
        if spec.references:
            return (yield from self._matcher.match(spec.references, style))
        return (yield from calibrate(self._pipeline, style or next(iter(self._styles.values()))))


def load(options: LoadOptions) -> Kokoro:
    return Kokoro(Pipeline.load(options), options)
