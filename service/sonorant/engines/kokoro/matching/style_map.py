"""The learned map from a description of a speaker to a style. `tools/fit_style_map.py` fits it."""

from collections.abc import Mapping, Sequence

from safetensors.torch import load_file
from torch import Tensor

from sonorant.engines.kokoro.matching.features import describe
from sonorant.engines.kokoro.matching.recording import TELEPHONE, WIDE, Recording
from sonorant.engines.kokoro.styles import DATA, Style

SHIPPED = DATA / "style_map.safetensors"
CHANNELS = {"wide": WIDE, "telephone": TELEPHONE}
"""Each has its own regression, on the bands that it carries."""
MOST_DEVIATIONS = 2.5
MOST_RADIUS = 1.0
"""Styles that are further out than the training styles, in their own spread, lose quality."""


class StyleMap:
    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors

    @classmethod
    def shipped(cls) -> "StyleMap":
        return cls(load_file(SHIPPED))

    def __call__(self, recordings: Sequence[Recording]) -> Style:
        wide = [one for one in recordings if one.bandwidth != TELEPHONE]
        channel = "wide" if wide else "telephone"
        sounds, mean, spread, weights = (
            self._tensors[f"{channel}.{name}"] for name in ("sounds", "mean", "spread", "weights")
        )
        features = (describe(wide or recordings, CHANNELS[channel], sounds) - mean) / spread
        point = features.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS) @ weights
        point = point / (point.square().mean().sqrt() / MOST_RADIUS).clamp(min=1)
        timbre, prosody = self._tensors["centre"].chunk(2)
        timbre_axes, prosody_axes = self._tensors["timbre_axes"], self._tensors["prosody_axes"]
        along_timbre, along_prosody = point.tensor_split([len(timbre_axes)])
        return Style(timbre + along_timbre @ timbre_axes, prosody + along_prosody @ prosody_axes)
