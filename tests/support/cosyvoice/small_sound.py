"""A small flow and vocoder with seeded weights, in the published files' layout.

The names and shapes are the publisher's code's own, recorded by tools/record_cosyvoice_sound.py.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch

from tests.support.seeding import named_noise

RECORDED = Path(__file__).with_name("recorded_sound.npz")


def recorded(name):
    with np.load(RECORDED) as values:
        return values[name]


def layout(part, size):
    """Each tensor's shape in the "flow" or "hift", at the "small" or the "real" size."""
    return json.loads(recorded(f"{size}_{part}_layout").item())


def seeded_weights(shapes):
    """Nothing is left at a default of 0 or 1, which would hide a mistake."""
    return {name: torch.from_numpy(_seeded(name, shape)) for name, shape in shapes.items()}


def _seeded(name, shape):
    noise = named_noise(name, shape)
    if name.endswith("original0"):
        gain = 0.3 if "resblocks" in name or "conv_p" in name else 1.0
        values = gain * (1 + 0.2 * noise)
    elif name == "conv_post.bias":
        values = 0.1 * noise - 0.5
    elif name.endswith("bias"):
        values = 0.1 * noise
    elif len(shape) == 1:
        values = 1 + 0.2 * noise
    else:
        # The classifier's gain puts F0 on both sides of the voicing threshold.
        gain = 60 if "classifier" in name else 3 if "m_source" in name else 1
        values = gain * noise / np.sqrt(np.prod(shape[1:]))
    return values.astype(np.float32)


@cache
def small_weights(part):
    return seeded_weights(layout(part, "small"))


def faint_flow():
    """The first layer's input is so small that the epsilon of its norms matters."""
    faint = ("encoder.embed.out.1", "encoder.pre_", "encoder.encoders.0.self_attn.linear_out")
    weights = small_weights("flow")
    return weights | {name: 1e-4 * weights[name] for name in weights if name.startswith(faint)}


def loud_hift():
    """So loud that both the STFT magnitudes and the samples are clamped."""
    weights = small_weights("hift")
    return weights | {"conv_post.bias": weights["conv_post.bias"] + 5 * (torch.arange(18) < 9)}


def save_small_sound(folder):
    """Write flow.pt and hift.pt."""
    for part in ("flow", "hift"):
        torch.save(small_weights(part), Path(folder, f"{part}.pt"))


def seeded_tokens(count):
    return np.random.RandomState(count).randint(0, 6561, count).tolist()


def seeded_mel(frames):
    noise = np.random.RandomState(frames).standard_normal((frames, 80))
    return torch.from_numpy(2 * noise - 1).float()


def seeded_voice(tokens):
    """What `Flow.open` takes, for a reference of so many tokens."""
    speaker = torch.from_numpy(np.random.RandomState(tokens).standard_normal(192)).float()
    return seeded_tokens(tokens), seeded_mel(2 * tokens), speaker
