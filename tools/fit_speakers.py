"""Train the small network that tells the speakers of one reference apart.

    python -m tools.fit_speakers SPEECH

SPEECH has one clip of about 10 s for each of many speakers. Every fourth is left out, to choose
thresholds on. Each clip is also played faster and slower, which makes more speakers. Every excerpt
gets a microphone and noise of its own, so that the network cannot go by those. It is seeded.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from sonorant.audio.clip import Clip, Samples
from sonorant.audio.decode import decode
from sonorant.audio.speakers import BAND_EDGES, WEIGHTS, band_power, features, spectra
from sonorant.audio.vad import FRAME, SAMPLE_RATE

SPEEDS = 0.86, 1.0, 1.16
BANDS, WIDTH, SIZE = len(BAND_EDGES) - 1, 128, 48
STEPS, BATCH, EXCERPT = 9000, 96, 24
MARGIN, SCALE = 0.15, 16


def loud_frames(samples: Samples) -> Samples:
    bands = band_power(spectra(samples))
    power = bands.sum(1)
    return np.asarray(bands[power > np.percentile(power, 90) / 100] / power.mean())


def takes(clip: Clip, speed: float) -> list[Samples]:
    """One speaker, at slightly different pitches and with the frames in different places."""
    played = (Clip(clip.samples, round(clip.sample_rate * speed * x)) for x in (0.96, 1, 1.04))
    return [
        loud_frames(each.resampled(SAMPLE_RATE).samples[offset:])
        for each in played
        for offset in (0, FRAME // 2)
    ]


def excerpts(speakers: list[list[Samples]], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    labels = rng.integers(len(speakers), size=BATCH)
    chosen = [speakers[label][rng.integers(len(speakers[label]))] for label in labels]
    bands = np.stack(
        [x[(rng.integers(len(x)) + 2 * np.arange(EXCERPT)) % len(x)] for x in chosen]
    )  # fmt: skip
    orders = np.arange(1, 7)[:, None]
    curves = np.cos(orders * np.linspace(0, np.pi, BANDS)) / np.sqrt(orders)
    microphone, colour = 10 ** (0.25 * rng.normal(size=(2, BATCH, 1, 6)) @ curves)
    noise = colour / BANDS * 10 ** rng.uniform(-5, -1.5, size=(BATCH, 1, 1))
    heard = bands * microphone.astype(np.float32) + noise.astype(np.float32)
    return torch.from_numpy(features(heard)), torch.from_numpy(labels)


def train(speakers: list[list[Samples]]) -> nn.ModuleList:
    """With an additive margin softmax over the speakers."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    sizes = (BANDS, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH, SIZE)
    layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
    centres = nn.Parameter(0.1 * torch.randn(len(speakers), SIZE))
    optimiser = torch.optim.AdamW([*layers.parameters(), centres], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for _ in range(STEPS):
        x, labels = excerpts(speakers, rng)
        for layer in list(layers)[:-1]:
            x = layer(x).relu()
        cosines = normalize(layers[-1](x.mean(1))) @ normalize(centres).T
        loss = cross_entropy(SCALE * (cosines - MARGIN * one_hot(labels, len(speakers))), labels)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    paths = sorted(parser.parse_args().speech.glob("*.flac"))
    del paths[::4]
    clips = (decode(path.read_bytes(), max_seconds=60) for path in paths)
    layers = train([takes(clip, speed) for clip in clips for speed in SPEEDS])
    save_file({name: each.half() for name, each in layers.state_dict().items()}, WEIGHTS)


if __name__ == "__main__":
    main()
