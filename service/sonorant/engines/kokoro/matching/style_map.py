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

    @property
    def timbre_axes(self) -> Tensor:
        """[axes, 128]: the directions in which voices differ, each as long as its spread."""
        return self._tensors["timbre_axes"]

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
        axes = len(self.timbre_axes)
        prosody = prosody + point[axes:] @ self._tensors["prosody_axes"]
        return Style(timbre + point[:axes] @ self.timbre_axes, prosody)
