"""A voice straight from a reference. `tools/fit_voice_map.py` trains the map.

Four anchor voices, from low to high, are blended by the speaker's pitch. An encoder then describes
how each frame of the reference differs from the blend's way of making the same sound. A Gaussian
process over those frames becomes the voice's `Adapter`, and their mean sets its biases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import pad, softplus

from sonorant.engines.kokoro.adapter import BLOCKS, Adapter, Tensors, perceptron, rbf_kernel
from sonorant.engines.kokoro.analysis import MelAnalysis, SpeechAnalysis
from sonorant.engines.kokoro.matching.evidence import Evidence
from sonorant.engines.kokoro.network.model import Network
from sonorant.engines.kokoro.prosody import F0Stats, F0Transform
from sonorant.engines.kokoro.voices import DATA, CalibratedVoice, Style

SHIPPED = DATA / "voice_map.safetensors"
ANCHORS_HZ = (95.0, 130.0, 175.0, 230.0)
TYPICAL_F0 = F0Stats(median=5.0, spread=0.3)
"""Stands in for that of a reference with no voiced speech."""
HEADS, VALUES, SPEAKER_WIDTH = 2, 96, 64
MIN_VARIANCE = 0.2
SPEAKER_BIASES = ("input", *(f"up{block}" for block in range(BLOCKS)))
"""The layers of the adapter's head whose biases depend on the speaker."""


@dataclass(frozen=True)
class VoiceMap:
    tensors: Tensors

    @classmethod
    def shipped(cls) -> "VoiceMap":
        return cls({name: tensor.float() for name, tensor in load_file(SHIPPED).items()})

    def blend(self, network: Network, f0: F0Stats) -> CalibratedVoice:
        """The anchors at the speaker's pitch, but not at their pace or at any particular level."""
        weights = torch.softmax(-(((f0.median - torch.tensor(ANCHORS_HZ).log()) / 0.2) ** 2), 0)
        timbre, prosody, norms, predicted_f0 = (
            torch.tensordot(weights, self.tensors[f"anchors.{name}"], 1)
            for name in ("timbre", "prosody", "norms", "f0")
        )
        transform = F0Transform.between(F0Stats(*predicted_f0.tolist()), f0)
        return CalibratedVoice(Style(timbre, prosody), network.adain(timbre, norms), transform)

    def sketch(self, features: Tensor) -> MelAnalysis:
        """Roughly the spectrum that the generator would make of the decoder's features.

        It is good enough to compare with, and the generator takes six times as long as the decoder.
        """
        return MelAnalysis(10 ** (standardised(features) @ self.tensors["sketch"] / 10))

    def adapter(self, evidence: Evidence, strength: float = 1.0) -> Adapter:
        """The speaker's adapter. `strength` is a factor on what it recalls of the reference."""
        t = self.tensors
        scores = (evidence.features - t["centre"]) * t["scale"]
        encoded = perceptron(t, "encoder", torch.cat([scores, evidence.gap, evidence.details], 1))
        values, doubt, traits = torch.split(encoded, [HEADS * VALUES, HEADS, SPEAKER_WIDTH], 1)
        values = values.view(-1, HEADS, VALUES).transpose(0, 1)
        values = values + pad(evidence.gap, (0, VALUES - evidence.gap.shape[1]))
        # The encoder gives each frame its own variance, so that a badly aligned one counts little.
        variance = softplus(doubt.T) + MIN_VARIANCE
        keys = scores @ t["projection"]
        factor = torch.linalg.cholesky(rbf_kernel(keys, keys) + torch.diag_embed(variance))
        speaker = torch.tanh(traits.mean(0))
        own = {"keys": keys, "weights": strength * torch.cholesky_solve(values, factor)}
        for layer in SPEAKER_BIASES:
            own[f"head.{layer}.bias"] = t[f"head.{layer}.bias"] + t[f"speaker.{layer}"] @ speaker
        shared = {name: x for name, x in t.items() if name.startswith("head.")}
        shared |= {name: t[name] for name in ("centre", "scale", "projection")}
        return Adapter(shared | own)


def standardised(features: Tensor) -> Tensor:
    """[frames, 512] -> [frames, 513]: each with no mean and unit deviation, and a constant."""
    scores = (features - features.mean(0)) / (features.std(0) + 1e-3)
    return torch.cat([scores, torch.ones(len(scores), 1)], 1)


def pooled_f0(clips: Sequence[SpeechAnalysis]) -> F0Stats:
    return F0Stats.of(torch.cat([clip.f0 for clip in clips])) or TYPICAL_F0
