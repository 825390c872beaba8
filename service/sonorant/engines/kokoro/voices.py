"""Styles, which tell Kokoro who speaks, and the voices that are calibrated from them.

Built-in styles ship in `data/`. Those of the model's own voice files are read by `stock.py`.
"""

import json
from dataclasses import astuple, dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from sonorant.engines.interface import NamedVoice, VoiceData
from sonorant.engines.kokoro.adapter import Adapter, adapt, equalise
from sonorant.engines.kokoro.analysis import BANDS
from sonorant.engines.kokoro.network.layers import STYLE_WIDTH, AdaINCache
from sonorant.engines.kokoro.network.model import FRAME_SAMPLES, MAX_PHONEMES, WIDTH, Network
from sonorant.engines.kokoro.prosody import F0Transform
from sonorant.errors import ModelError

DATA = Path(__file__).with_name("data")
TYPICAL_LENGTH = 100
"""In phonemes: the length of chunk that a style with one prosody vector stands for."""


@dataclass(frozen=True)
class Style:
    """StyleTTS 2's style vector in its two halves."""

    timbre: Tensor
    """[128]: the acoustic style, which the decoder and the generator take."""
    prosody: Tensor
    """The prosodic style, for the predictor: [128], or [510, 128] by the chunk's length."""
    british: bool = False
    """Whether it reads English as `en-gb`."""

    def prosody_for(self, phonemes: int, *, mandarin: bool = False) -> Tensor:
        if self.prosody.ndim == 2:
            return self.prosody[phonemes - 1]
        offsets = _prosody_offsets()
        return self.prosody + offsets["by_length"][phonemes - 1] + mandarin * offsets["mandarin"]

    def accent(self, language: str) -> str:
        return "en-gb" if self.british and language == "en" else language

    def to_data(self) -> VoiceData:
        accent = {"british": np.ones(1, np.float32)} if self.british else {}
        return {"timbre": self.timbre.numpy(), "prosody": self.prosody.numpy(), **accent}

    @classmethod
    def from_data(cls, data: VoiceData) -> "Style":
        """The data is checked, because it may come from a file that a user has edited."""
        timbre, prosody = (torch.tensor(data.get(name, ())) for name in ("timbre", "prosody"))
        one_row = (STYLE_WIDTH,)
        if timbre.shape != one_row or prosody.shape not in (one_row, (MAX_PHONEMES, STYLE_WIDTH)):
            raise ModelError(f"a Kokoro style is a timbre and a prosody of {STYLE_WIDTH} numbers")
        if not (timbre.isfinite().all() and prosody.isfinite().all()):
            raise ModelError("the voice's style has numbers that are not finite")
        return cls(timbre.float(), prosody.float(), "british" in data)


@dataclass(frozen=True)
class CalibratedVoice:
    """A style with all that streaming it needs.

    `Prepare` makes one, and `Speak` takes it. A refined voice stores its `to_data`.
    """

    style: Style
    adain: AdaINCache
    f0_transform: F0Transform = field(default_factory=F0Transform)
    pace: float = 1.0
    """A factor on the request's speed."""
    pause: float = 1.0
    """A factor on the pauses between chunks."""
    gain: float = 1.0
    adapters: tuple[Adapter, ...] = ()
    """Their outputs are summed. A mix has those of all its cloned voices."""
    static_db: Tensor = field(default_factory=lambda: torch.zeros(BANDS))
    """With adapters, the filter's gain for every sound."""
    contrast: float = 0.0
    """With adapters, the strength of the `postfilter`."""

    def to_data(self, network: Network) -> VoiceData:
        settings = self.pace, self.pause, self.gain, *astuple(self.f0_transform)
        tensors = {"norms": network.norms(self.adain), "settings": torch.tensor(settings)}
        for index, adapter in enumerate(self.adapters):
            tensors |= {f"adapter{index}.{name}": x for name, x in adapter.tensors.items()}
            tensors |= {"static_db": self.static_db, "contrast": torch.tensor([self.contrast])}
        return {**self.style.to_data(), **{name: x.cpu().numpy() for name, x in tensors.items()}}

    @classmethod
    def from_data(cls, data: VoiceData, network: Network) -> "CalibratedVoice":
        style = Style.from_data(data)
        tensors = {name: torch.from_numpy(array) for name, array in data.items()}
        pace, pause, gain, centre, shift, stretch = tensors["settings"].tolist()
        adain = network.adain(style.timbre, tensors["norms"])
        voice = cls(style, adain, F0Transform(centre, shift, stretch), pace, pause, gain)
        if adapters := _adapters_in(tensors):
            static_db, contrast = tensors["static_db"], float(tensors.get("contrast", 0))
            return replace(voice, adapters=adapters, static_db=static_db, contrast=contrast)
        return voice

    @classmethod
    def from_stored(cls, data: VoiceData, network: Network) -> "CalibratedVoice":
        """`from_data` with checks, because a stored voice may have been edited or damaged."""
        problem = ModelError("the voice's refined style is damaged: refine it again")
        try:
            voice = cls.from_data(data, network)
            if voice.adapters:
                _, gains_db = adapt(voice.adapters, torch.zeros(2, WIDTH), torch.zeros(2))
                equalise(torch.zeros(FRAME_SAMPLES), gains_db, voice.static_db)
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
            raise problem from error
        finite = all(np.isfinite(array).all() for array in data.values())
        in_range = 0.5 <= voice.pace <= 2 and 0 <= voice.pause <= 4 and 0 <= voice.contrast <= 1
        if not (finite and in_range):
            raise problem
        return voice


def _adapters_in(tensors: dict[str, Tensor]) -> tuple[Adapter, ...]:
    if "keys" in tensors:  # Version 0.1 stored a plain filter, with no prefix.
        return (Adapter({x: tensors[x] for x in ("centre", "projection", "keys", "weights")}),)
    groups: dict[str, dict[str, Tensor]] = {}
    for path, tensor in tensors.items():
        if path.startswith("adapter"):
            group, _, name = path.partition(".")
            groups.setdefault(group, {})[name] = tensor
    return tuple(map(Adapter, groups.values()))


@cache
def _prosody_offsets() -> dict[str, Tensor]:
    """How prosody differs, on average, in shorter or longer chunks, and in Mandarin."""
    return load_file(DATA / "prosody_offsets.safetensors")


def built_in_styles() -> dict[str, tuple[NamedVoice, Style]]:
    """By name, the default first. `tools/choose_voices.py` makes them."""
    entries = json.loads((DATA / "voices.json").read_bytes())
    return {
        name: (NamedVoice(name, each["description"], each.get("language")), Style.from_data(each))
        for name, each in entries.items()
    }
