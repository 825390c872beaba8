"""Fitting how a speaker moves through a sentence: pace, pauses and prosodic style."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np
import torch
from torch import Tensor

from sonorant.engines.kokoro.analysis import SpeechAnalysis
from sonorant.engines.kokoro.matching.alignment import Alignment
from sonorant.engines.kokoro.matching.reading import Reading
from sonorant.engines.kokoro.network.model import FRAME_RATE
from sonorant.engines.kokoro.pipeline import PhonemeChunk, Pipeline
from sonorant.engines.kokoro.prosody import MIN_F0, F0Stats, F0Transform, PhonemeTimes, Prediction
from sonorant.engines.kokoro.streaming import CALIBRATION_SENTENCE, SENTENCE_PAUSE
from sonorant.engines.kokoro.voices import CalibratedVoice
from sonorant.engines.stepping import Steps

MIN_PACE, MAX_PACE = 0.75, 1.25
MIN_PAUSE, MAX_PAUSE = 0.75, 1.5
MIN_GAP_SECONDS = 0.25
"""A shorter silence is a stop consonant or a breath."""
MAX_CHUNKS = 6
"""Every candidate style reads each one, and a blend of a few styles needs no more."""
PULL = 4.0
"""Toward the voice's own style. It weighs as much as this many words."""

Aligned = tuple[Reading, Alignment]


def pace(alignments: Sequence[Alignment]) -> float:
    """The speed at which the voice takes as long as the references do over the same words."""
    synthetic, reference = np.sum([(1, 1), *(each.durations() for each in alignments)], axis=0)
    return float(np.clip(synthetic / reference, MIN_PACE, MAX_PACE))


def pause(clips: Sequence[SpeechAnalysis]) -> float:
    """The speaker's usual pause, as a multiple of ours between sentences."""
    gaps = torch.cat([clip.speech_frames.diff() for clip in clips]) / (2 * FRAME_RATE)
    usual = median([SENTENCE_PAUSE, *gaps[gaps > MIN_GAP_SECONDS].tolist()])
    return float(np.clip(usual / SENTENCE_PAUSE, MIN_PAUSE, MAX_PAUSE))


def with_prosody(
    pipeline: Pipeline, voice: CalibratedVoice, aligned: Sequence[Aligned], others: list[Tensor]
) -> Steps[CalibratedVoice]:
    """The blend of its prosodic style and the `others` that stresses words as the speaker does.

    A free fit to a few sentences would learn their words. A blend of good styles stays natural.
    """
    chunks = [each for alignment in aligned for each in _spoken_chunks(*alignment)][:MAX_CHUNKS]
    if not chunks:
        return voice
    candidates, predicted = [voice.style.prosody, *others], []
    for prosody in candidates:
        style, predictions = replace(voice.style, prosody=prosody), []
        for chunk, _ in chunks:
            predictions.append((chunk, (yield from pipeline.predict(chunk, style))))
        predicted.append(torch.cat([_profile(_spans(*each), each[1].f0) for each in predictions]))
    weights = best_blend(torch.stack(predicted), torch.cat([target for _, target in chunks]))
    style = replace(voice.style, prosody=weights @ torch.stack(candidates))
    own_f0 = F0Stats.of((yield from pipeline.predict(CALIBRATION_SENTENCE, style)).f0)
    target_f0 = F0Stats.of(torch.cat([pairs.reference.f0 for _, pairs in aligned]))
    transform = F0Transform.between(own_f0, target_f0)
    return replace(voice, style=style, f0_transform=transform) if target_f0 else voice


def best_blend(candidates: Tensor, target: Tensor) -> Tensor:
    """Least squares, with weights that are positive and sum to one, by exponentiated gradient."""
    weights = torch.full([len(candidates)], 1 / len(candidates))
    first = torch.eye(len(candidates))[0]
    for _ in range(200):
        slope = candidates @ (weights @ candidates - target) + PULL * (weights - first)
        weights = torch.softmax(weights.log() - slope / (len(target) + PULL), 0)
    return weights


def _spoken_chunks(reading: Reading, pairs: Alignment) -> list[tuple[PhonemeChunk, Tensor]]:
    """Each chunk of several words, with the profile of the reference's way of saying it."""
    chunks, offset = [], 0
    for chunk, prediction in reading.chunks:
        spans = _spans(chunk, prediction) + offset
        offset += len(prediction.f0)
        if len(spans) > 3:
            theirs = np.interp(spans, pairs.synthetic_frames, pairs.reference_frames)
            chunks.append((chunk, _profile(torch.from_numpy(theirs).long(), pairs.reference.f0)))
    return chunks


def _spans(chunk: PhonemeChunk, prediction: Prediction) -> Tensor:
    """[words, 2]: each one's first mel frame, and the one after its last."""
    times = PhonemeTimes(prediction.durations)
    return 2 * torch.tensor([times.of_word(place) for _, place in chunk.words if place]).view(-1, 2)


def _profile(spans: Tensor, f0: Tensor) -> Tensor:
    """Each word's log duration, then each one's log F0, as standard scores."""
    stats, f0 = F0Stats.of(f0), f0.cpu()
    words = [f0[start:stop] for start, stop in spans.tolist()]
    voiced = [word[word > MIN_F0] for word in words]
    usual = stats.median if stats else 0.0
    pitch = torch.tensor([float(word.log().mean()) if len(word) else usual for word in voiced])
    rows = torch.stack([(spans.diff()[:, 0] + 2).log(), pitch])
    return ((rows - rows.mean(1, keepdim=True)) / (rows.std(1, keepdim=True) + 1e-3)).flatten()
