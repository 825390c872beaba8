"""A voice straight from a speaker's statistics. `tools/fit_voice_map.py` fits the map.

Four anchor voices, from low to high, are blended by the speaker's pitch. Their norms are then moved
along directions that were learned by adapting to many speakers at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import Tensor

from sonorant.engines.kokoro.analysis import (
    TELEPHONE,
    WIDE,
    Bandwidth,
    MelAnalysis,
    SpeechAnalysis,
    mfcc,
)
from sonorant.engines.kokoro.matching.offsets import AdaptableNorms
from sonorant.engines.kokoro.network.model import Network
from sonorant.engines.kokoro.prosody import F0Stats, F0Transform
from sonorant.engines.kokoro.voices import DATA, CalibratedVoice, Style

SHIPPED = DATA / "voice_map.safetensors"
CHANNELS = {"wide": WIDE, "telephone": TELEPHONE}
"""Each has its own projection, from the bands that it carries."""
ANCHORS_HZ = (95.0, 130.0, 175.0, 230.0)
MAX_Z_SCORE = 2.5
MAX_RADIUS = 1.2
"""In standard deviations of the fitting speakers. The map knows nothing of voices further out."""

CEPSTRA = 20
SOUND_CLASSES = 8
RELEVANCE_FACTOR = 10.0
"""As in MAP adaptation: with this many frames, a class's mean counts as much as the overall one."""
TYPICAL_F0 = F0Stats(median=5.0, spread=0.3)
"""Stands in for that of a reference with no voiced speech."""


@dataclass(frozen=True)
class VoiceMap:
    tensors: Mapping[str, Tensor]

    @classmethod
    def shipped(cls) -> "VoiceMap":
        return cls({name: tensor.float() for name, tensor in load_file(SHIPPED).items()})

    def voice(self, network: Network, clips: Sequence[SpeechAnalysis]) -> CalibratedVoice:
        """At the speaker's pitch, but not yet at their pace or at any particular level."""
        f0 = pooled_f0(clips)
        style, norms, predicted_f0 = self.blend(network, f0)
        offsets = torch.tensordot(self.coordinates(clips), self.tensors["directions"], 1)
        return CalibratedVoice(style, norms.moved(offsets), F0Transform.between(predicted_f0, f0))

    def blend(self, network: Network, f0: F0Stats) -> tuple[Style, AdaptableNorms, F0Stats]:
        """The anchors' style and norms for that pitch, and the F0 that the style predicts."""
        timbre, prosody, norms, predicted_f0 = (
            torch.tensordot(anchor_weights(f0), self.tensors[f"anchors.{name}"], 1)
            for name in ("timbre", "prosody", "norms", "f0")
        )
        adaptable = AdaptableNorms(network, timbre, norms)
        return Style(timbre, prosody), adaptable, F0Stats(*predicted_f0.tolist())

    def coordinates(self, clips: Sequence[SpeechAnalysis]) -> Tensor:
        """A speaker's weight for each direction: first the anchors', then the speaker axes'."""
        wide = [clip for clip in clips if clip.bandwidth != TELEPHONE]
        channel = "wide" if wide else "telephone"
        classes, mean, spread, weights = (
            self.tensors[f"{channel}.{name}"] for name in ("sounds", "mean", "spread", "weights")
        )
        features = (speaker_features(wide or clips, CHANNELS[channel], classes) - mean) / spread
        point = features.clamp(-MAX_Z_SCORE, MAX_Z_SCORE) @ weights
        point = point / (point.square().mean().sqrt() / MAX_RADIUS).clamp(min=1)
        return torch.cat([anchor_weights(pooled_f0(clips)), point])

    def sketch(self, features: Tensor) -> MelAnalysis:
        """Roughly the spectrum that the generator would make of the decoder's features.

        It is good enough to align with, and the generator takes six times as long as the decoder.
        """
        return MelAnalysis(10 ** (standardised(features) @ self.tensors["sketch"] / 10))


def standardised(features: Tensor) -> Tensor:
    """[frames, 512] -> [frames, 513]: each with no mean and unit deviation, and a constant."""
    scores = (features - features.mean(0)) / (features.std(0) + 1e-3)
    return torch.cat([scores, torch.ones(len(scores), 1)], 1)


def pooled_f0(clips: Sequence[SpeechAnalysis]) -> F0Stats:
    return F0Stats.of(torch.cat([clip.f0 for clip in clips])) or TYPICAL_F0


def anchor_weights(f0: F0Stats) -> Tensor:
    """They sum to one."""
    return torch.softmax(-(((f0.median - torch.tensor(ANCHORS_HZ).log()) / 0.2) ** 2), 0)


def speaker_features(
    clips: Sequence[SpeechAnalysis], bandwidth: Bandwidth, classes: Tensor
) -> Tensor:
    """A fixed-length description of a speaker that depends little on what they said.

    `classes` has the phonetic features of a few broad classes, such as open vowels and fricatives.
    """
    cepstra = [mfcc(clip.relative_power[clip.speech_frames], bandwidth, CEPSTRA) for clip in clips]
    # Each clip's mean is its microphone and room as much as its speaker.
    centred = torch.cat([each - each.mean(0) for each in cepstra])  # [frames, CEPSTRA]
    phonetic = torch.cat([clip.phonetic_features(bandwidth) for clip in clips])
    posteriors = torch.softmax(phonetic @ classes.T / 0.1, 1)  # [frames, SOUND_CLASSES]
    class_means = posteriors.T @ centred / (posteriors.sum(0)[:, None] + RELEVANCE_FACTOR)
    spectral = [torch.cat(cepstra).mean(0), centred.std(0, correction=0), class_means.flatten()]
    return torch.cat([*spectral, _f0_features(clips), _rhythm_features(clips, centred)])


def _f0_features(clips: Sequence[SpeechAnalysis]) -> Tensor:
    """The median, the spread, the movement and the voiced share."""
    f0, stats = torch.cat([clip.f0 for clip in clips]), pooled_f0(clips)
    moves = f0.clamp(min=1).log().diff().abs()[(f0[1:] > 0) & (f0[:-1] > 0)]
    movement = float(moves.clamp(max=0.1).sum()) / (len(moves) + 1)
    voiced = int((f0 > 0).sum()) / sum(len(clip.speech_frames) for clip in clips)
    return torch.tensor([stats.median, stats.spread, movement, voiced])


def _rhythm_features(clips: Sequence[SpeechAnalysis], centred: Tensor) -> Tensor:
    """How fast the spectrum changes, and how much of the time is speech and not pauses."""
    changes = [(centred - centred.roll(gap, 0))[:, :6].norm(dim=1).mean() for gap in (1, 4, 12)]
    span = sum(int(clip.speech_frames[-1] - clip.speech_frames[0]) + 1 for clip in clips)
    return torch.stack([*changes, torch.tensor(len(centred) / span)])
