"""Whisper behind the engine interface: a clip's speech is transcribed a few windows at a time."""

from collections.abc import Sequence
from itertools import product
from time import monotonic

import torch

from sonorant.engines.devices import pick_device, pick_kernels
from sonorant.engines.interface import LoadOptions, Progress, Result, Spec, Transcribe, Transcript
from sonorant.engines.stepping import GeneratorEngine, Steps
from sonorant.engines.whisper.arithmetic import Arithmetic, NativeArithmetic
from sonorant.engines.whisper.checkpoint import (
    compact,
    find_checkpoint,
    generation_setting,
    read_model,
)
from sonorant.engines.whisper.model import WhisperNetwork
from sonorant.engines.whisper.ties import NATIVE_MARGIN, POOLING_MARGIN, Pass
from sonorant.engines.whisper.transcriber import ClipTranscriber
from sonorant.engines.whisper.vocabulary import Vocabulary
from sonorant.errors import ModelError, Unsupported

STEP_SECONDS = 0.05
"""A step ends with the first layer or token to finish after this. The text never depends on it."""

_TINY_WIDTH = 384  # Unlike the base model, the tiny one hears worse when its padding is pooled.


def load(options: LoadOptions) -> "WhisperEngine":
    device = pick_device(options.device)
    kernels = pick_kernels(device, compile=options.compile, log=False)
    try:
        folder = find_checkpoint(options.source, options.revision)
        model = read_model(folder, device)
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        upper_half = list(product(range(layers // 2, layers), range(heads)))
        alignment_heads = generation_setting(folder, "alignment_heads") or upper_half
        passes = []
        if kernels:
            compact(model)  # The exact pass is then so rare that it can widen them as it goes.
            fast = WhisperNetwork(model, NativeArithmetic(heads, kernels), alignment_heads)
            if model.config.d_model > _TINY_WIDTH:
                passes.append(Pass(fast, POOLING_MARGIN, pool=True))
            passes.append(Pass(fast, NATIVE_MARGIN))
        passes.append(Pass(WhisperNetwork(model, Arithmetic(heads), alignment_heads)))
        return WhisperEngine(passes, Vocabulary(folder, model.config.vocab_size), device)
    except Exception as error:  # The hub, transformers and tokenizers share no narrower class.
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"could not load Whisper from {options.source}: {cause}") from error


class WhisperEngine(GeneratorEngine):
    """Runs `Transcribe` jobs. Different threads may step different jobs at once."""

    def __init__(
        self, passes: Sequence[Pass], vocabulary: Vocabulary, device: torch.device
    ) -> None:
        self.side_by_side = device.type == "cpu"
        self._passes = passes
        self._vocabulary = vocabulary

    def run(self, spec: Spec) -> Steps[None]:
        if not isinstance(spec, Transcribe):
            raise Unsupported("Whisper only transcribes")
        transcriber = ClipTranscriber(self._passes, self._vocabulary, spec)
        steps = transcriber.run()
        reported = 0.0
        while (transcript := _run_briefly(steps)) is None:
            previous, reported = reported, transcriber.progress
            yield [Progress(reported)] if previous < reported < 1 else []
        yield [Progress(1.0), Result(transcript)]


def _run_briefly(steps: Steps[Transcript]) -> Transcript | None:
    """Take layers and tokens for `STEP_SECONDS`. The transcript comes back once it is complete."""
    deadline = monotonic() + STEP_SECONDS
    with torch.inference_mode():
        try:
            next(steps)
            while monotonic() < deadline:
                next(steps)
        except StopIteration as finished:
            transcript: Transcript = finished.value
            return transcript
    return None
