"""A prepared voice: everything that speaking needs, and its plain-data form."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, fields

import torch
from torch import Tensor

from sonorant.engines.interface import VoiceData
from sonorant.engines.kokoro.matching.envelope import Envelope
from sonorant.engines.kokoro.network.layers import Norms
from sonorant.engines.kokoro.network.model import Network
from sonorant.engines.kokoro.planning import Transposition
from sonorant.engines.kokoro.styles import Style


@dataclass(frozen=True)
class Voice:
    style: Style
    norms: Norms
    transposition: Transposition = field(default_factory=Transposition)
    pace: float = 1.0
    gain: float = 1.0
    envelope: Envelope | None = None

    def colour(self, samples: Tensor) -> Tensor:
        return self.gain * (samples if self.envelope is None else self.envelope(samples))

    def to_data(self, network: Network) -> VoiceData:
        affines = [torch.stack(self.norms.used[norm]) for norm in network.timbre_norms]
        tensors = {
            "norms": torch.cat(affines, 1),
            "settings": torch.tensor([self.pace, self.gain, *astuple(self.transposition)]),
            **(vars(self.envelope) if self.envelope else {}),
        }
        return {**self.style.to_data(), **{name: x.cpu().numpy() for name, x in tensors.items()}}

    @classmethod
    def from_data(cls, data: VoiceData, network: Network) -> "Voice":
        tensors = {name: torch.from_numpy(array) for name, array in data.items()}
        sizes = [norm.channels for norm in network.timbre_norms]
        scales, shifts = (row.split(sizes) for row in tensors["norms"].to(network.device))
        affines = zip(scales, shifts, strict=True)
        style = Style.from_data(data)
        norms = Norms(style.timbre, dict(zip(network.timbre_norms, affines, strict=True)))
        pace, gain, *transposition = tensors["settings"].tolist()
        return cls(style, norms, Transposition(*transposition), pace, gain, _envelope(tensors))


def _envelope(tensors: Mapping[str, Tensor]) -> Envelope | None:
    if "keys" not in tensors:
        return None
    return Envelope(*(tensors[part.name] for part in fields(Envelope)))
