"""A narrow Firefly with seeded weights, in the published file's layout.

The names and shapes are the publisher's code's own, recorded by tools/record_fish_codec.py.
"""

import json
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
import yaml

from sonorant.engines.fish.codec import FILE_NAME, SAMPLE_RATE
from tests.support.fish.reference import use_reference
from tests.support.seeding import named_noise

RECORDED = Path(__file__).with_name("recorded_codec.npz")


def layout(size):
    """Each tensor's shape, at the "small" or the "real" size."""
    with np.load(RECORDED) as recorded:
        return json.loads(recorded[f"{size}_layout"].item())


def seeded_weights(shapes):
    """Nothing is left at a default of 0 or 1, which would hide a mistake."""
    return {name: torch.from_numpy(_seeded(name, shape)) for name, shape in shapes.items()}


def _seeded(name, shape):
    noise = named_noise(name, shape)
    if name.endswith("original0"):
        values = (1.8 if "ups" in name else 0.8) * (1 + 0.2 * noise)
    elif name.endswith("bias"):
        values = 0.1 * noise
    elif name.endswith("gamma"):
        values = 0.3 + 0.1 * noise
    elif name.endswith("project_in.weight"):
        values = 0.1 * noise  # Any larger, and the quantiser gives only its extreme digits.
    elif name.startswith("backbone.downsample_layers.0.0"):
        values = 0.03 * (noise - noise.mean(axis=1, keepdims=True))  # Ignores loudness.
    elif len(shape) == 1:
        values = 1 + 0.2 * noise
    else:
        values = noise / np.sqrt(np.prod(shape[1:]))
    if name.startswith("quantizer.upsample.0.1.dwconv"):
        values *= 0.005  # So small that the next norm's epsilon matters.
    return values.astype(np.float32)


@cache
def small_weights():
    return seeded_weights(layout("small"))


def save_small_codec(folder):
    path = Path(folder) / FILE_NAME
    torch.save(small_weights(), path)
    return path


def reference_codec(variant, changes=None):
    """The publisher's codec, built from its own config."""
    path = use_reference(variant) / "fish_speech/configs/firefly_gan_vq.yaml"
    config = yaml.safe_load(path.read_text())
    for part, values in (changes or {}).items():
        config[part] |= values
    return _built(config).eval()


def _built(config):
    if not isinstance(config, dict):
        return config
    module, _, name = config.pop("_target_").rpartition(".")
    return getattr(import_module(module), name)(**{key: _built(config[key]) for key in config})


def seeded_clip(length):
    """A gliding buzz in noise, in syllables, with a stretch near silence and one of silence."""
    t = np.arange(length) / SAMPLE_RATE
    phase = 2 * np.pi * (150 * t + 25 * np.sin(2 * np.pi * t))
    buzz = sum(np.sin(n * phase) / n for n in range(1, 12))
    noise = np.random.RandomState(length).standard_normal(length)
    samples = (0.2 * buzz + 0.03 * noise) * np.cos(2 * np.pi * 1.7 * t) ** 2
    samples[20_000:28_000] *= 1e-3
    samples[28_000:34_000] = 0
    return samples.astype(np.float32)


def seeded_codes(frames):
    codes = np.random.RandomState(frames).randint(0, 1000, (8, frames)).astype(np.int64)
    codes[:2, 0] = 0, 999
    return codes
