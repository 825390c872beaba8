"""A voice's reading of a transcript, up to the decoder, and the same warped onto the reference.

Warped, the reading has the reference's timing and F0, so the two differ in little but the voice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d

from sonorant.engines.kokoro.analysis import MelAnalysis, SpeechAnalysis, decibels
from sonorant.engines.kokoro.matching.alignment import (
    Alignment,
    FramePairs,
    pair_by_nearest,
    pair_in_step,
)
from sonorant.engines.kokoro.network.model import DecoderInput, Network
from sonorant.engines.kokoro.pipeline import PhonemeChunk, Pipeline
from sonorant.engines.kokoro.prosody import MIN_F0
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps
from sonorant.errors import InvalidInput
from sonorant.text.segment import Segment, Word

MIN_PHONEMES = 8
"""Fewer are too few to align."""
MAX_CHUNK_PHONEMES = 200
"""Longer chunks are cut, to keep each step short."""
PAUSE_ENERGY, PAUSE_MARGIN = -7.0, 5
"""The energy that the decoder is given from this many mel frames into a pause."""


@dataclass(frozen=True)
class Reading:
    inputs: DecoderInput
    """Those of all the chunks, end to end."""
    decoded: Tensor
    complete: bool
    """Whether it reached the end of the transcript."""


@dataclass(frozen=True)
class Example:
    """Inputs to render, and the reference that the rendering should sound like."""

    inputs: DecoderInput
    reference: SpeechAnalysis
    trusted: Tensor | None = None
    """[mel frames] of bool: where warped inputs say what the reference does. None if unwarped."""

    def pair(self, rendering: MelAnalysis) -> FramePairs:
        """Even a warped rendering is a frame or two out of step, so it is aligned afresh."""
        if self.trusted is None:
            return pair_by_nearest(rendering, self.reference)
        return pair_in_step(rendering, self.reference, self.trusted)


def read(
    pipeline: Pipeline,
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
    inputs, features = [], []
    for chunk in chunks:
        prediction = (yield from pipeline.predict(chunk, voice.style)).without_last_token()
        inputs.append(prediction.decoder_input(network, voice.f0_transform, rng))
        features.append(network.decode(inputs[-1], voice.adain).cpu())
        yield []
    return Reading(DecoderInput.concatenate(inputs), torch.cat(features), complete)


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
    # Where only the speaker pauses, one of our sounds is drawn out. It is silenced.
    speaking = torch.zeros(1, len(reference.power)).index_fill_(1, reference.speech_frames, 1)
    speaking = max_pool1d(speaking, 2 * PAUSE_MARGIN + 1, 1, PAUSE_MARGIN)[0, : len(frames)]
    energy = inputs.energy[sources]
    energy = energy.clamp(max=PAUSE_ENERGY).lerp(energy, speaking.to(network.device))
    warped = DecoderInput(inputs.text[sources[::2] // 2], f0, energy, source)
    paired = torch.isin(torch.from_numpy(frames), alignment.reference_frames[alignment.trusted])
    return Example(warped, reference, paired)


def with_stress(example: Example) -> Example:
    """A warped example with its energy reordered, to be high where the reference is loud.

    Descent would otherwise learn one sentence's stresses as traits of its sounds, and grow rough.
    The values stay our own, since they are what the voice is given when it speaks.
    """
    reference, energy = example.reference, example.inputs.energy
    loudness = decibels(reference.relative_power.norm(dim=1))  # as StyleTTS 2 measures energy
    loudness = avg_pool1d(loudness[None], 3, 1, 1, count_include_pad=False)[0]
    spoken = reference.speech_frames[reference.speech_frames < len(energy)]
    quietest_first = spoken[loudness[spoken].argsort(stable=True)].to(energy.device)
    energy = energy.index_copy(0, quietest_first, energy[quietest_first].sort().values)
    return replace(example, inputs=replace(example.inputs, energy=energy))
