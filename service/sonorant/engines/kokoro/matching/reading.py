"""A voice's reading of a transcript, up to the decoder, and the same warped onto the reference.

Warped, the reading has the reference's timing and F0, so the two differ in little but the voice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sonorant.engines.kokoro.analysis import MelAnalysis
from sonorant.engines.kokoro.matching.alignment import Alignment, FramePairs
from sonorant.engines.kokoro.matching.voice_map import VoiceMap
from sonorant.engines.kokoro.network.model import DecoderInput, Network
from sonorant.engines.kokoro.pipeline import PhonemeChunk, Pipeline
from sonorant.engines.kokoro.prosody import MIN_F0, Prediction
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps
from sonorant.errors import InvalidInput
from sonorant.text.segment import Segment, Word

MIN_PHONEMES = 8
"""Fewer are too few to align."""
MAX_CHUNK_PHONEMES = 200
"""Longer chunks are cut, to keep each step short."""


@dataclass(frozen=True)
class Reading:
    chunks: list[tuple[PhonemeChunk, Prediction]]
    inputs: DecoderInput
    """Those of all the chunks, end to end."""
    sketch: MelAnalysis
    complete: bool
    """Whether it reached the end of the transcript."""


@dataclass(frozen=True)
class Example:
    """Inputs to render, and the frames of a reference that the rendering should sound like."""

    inputs: DecoderInput
    pairs: FramePairs


def read(
    pipeline: Pipeline,
    voice_map: VoiceMap,
    voice: CalibratedVoice,
    transcript: Sequence[Segment],
    max_phonemes: int,
) -> Steps[Reading | None]:
    """None if Kokoro cannot say the transcript, or if there is next to nothing to say."""
    network, rng = pipeline.network, torch.Generator().manual_seed(0)
    try:
        chunks, complete = _opening(pipeline, transcript, max_phonemes)
    except InvalidInput:
        return None
    if sum(len(chunk.phonemes) for chunk in chunks) < MIN_PHONEMES:
        return None
    predictions, inputs, features = [], [], []
    for chunk in chunks:
        predictions.append((yield from pipeline.predict(chunk, voice.style)).without_last_token())
        inputs.append(predictions[-1].decoder_input(network, voice.f0_transform, rng))
        features.append(network.decode(inputs[-1], voice.adain).cpu())
        yield []
    said = list(zip(chunks, predictions, strict=True))
    sketch = voice_map.sketch(torch.cat(features))
    return Reading(said, DecoderInput.concatenate(inputs), sketch, complete)


def _opening(
    pipeline: Pipeline, transcript: Sequence[Segment], max_phonemes: int
) -> tuple[list[PhonemeChunk], bool]:
    """The first chunks, with about that many phonemes at most, and whether they are all."""
    chunks: list[PhonemeChunk] = []
    for segment in transcript:
        for whole in pipeline.chunks(segment):
            for chunk in _cut(whole, max_phonemes):
                if max_phonemes <= 0:
                    return chunks, False
                chunks.append(chunk)
                max_phonemes -= len(chunk.phonemes) + 1  # and the space after it
    return chunks, True


def _cut(chunk: PhonemeChunk, wanted: int) -> Iterator[PhonemeChunk]:
    """Cut before each word that begins past what is wanted, or past the limit on a chunk."""
    start = 0
    words: list[tuple[Word, range]] = []
    for word, place in chunk.words:
        if place and place.start >= min(start + MAX_CHUNK_PHONEMES, max(wanted, start + 1)):
            yield PhonemeChunk(chunk.phonemes[start : place.start].rstrip(), tuple(words))
            start, words = place.start, []
        words.append((word, range(place.start - start, place.stop - start)))
    yield PhonemeChunk(chunk.phonemes[start:], tuple(words))


def warp(network: Network, inputs: DecoderInput, alignment: Alignment) -> Example:
    """Give the inputs the reference's timing, and its F0 wherever either is voiced."""
    reference, last = alignment.reference, int(alignment.reference_frames[-1])
    frames = np.arange(min(last + 2, len(reference.power)) // 2 * 2)
    path = np.interp(frames, alignment.reference_frames, alignment.synthetic_frames)
    sources = torch.from_numpy(path).round().long()
    f0 = inputs.f0[sources].cpu()
    if len(voiced := reference.f0.nonzero()[:, 0]):
        theirs = torch.from_numpy(np.interp(frames, voiced, reference.f0[voiced])).float()
        f0 = torch.where((f0 > MIN_F0) | (reference.f0[: len(frames)] > 0), theirs, f0)
    f0 = f0.to(network.device)
    source = network.generator.source(f0, torch.Generator().manual_seed(0))
    warped = DecoderInput(inputs.text[sources[::2] // 2], f0, inputs.energy[sources], source)
    paired = torch.unique(alignment.reference_frames[alignment.trusted])
    paired = paired[paired < len(frames)]
    return Example(warped, FramePairs(reference, paired, paired))
