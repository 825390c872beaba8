"""A fixed-length description of a speaker that depends little on what they said."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sonorant.engines.kokoro.matching.recording import Recording, cepstra
from sonorant.engines.kokoro.planning import Register

CEPSTRA = 20
SOUNDS = 8
PITCHES = (85.0, 110.0, 140.0, 175.0, 215.0, 260.0)
RELEVANCE = 10.0
"""Rows of a sound at which its own mean and the speaker's overall mean count the same."""


def describe(recordings: Sequence[Recording], bandwidth: tuple[int, int], sounds: Tensor) -> Tensor:
    """`sounds` are the keys of a few broad classes, such as open vowels and hisses."""
    each = [cepstra(one.relative_power[one.speech], bandwidth, CEPSTRA) for one in recordings]
    # Each recording's mean is its microphone and room as much as its speaker.
    centred = torch.cat([measured - measured.mean(0) for measured in each])
    keys = torch.cat([one.keys(bandwidth) for one in recordings])
    shares = torch.softmax(keys @ sounds.T / 0.1, 1)
    by_sound = shares.T @ centred / (shares.sum(0)[:, None] + RELEVANCE)
    spectral = [torch.cat(each).mean(0), centred.std(0, correction=0), by_sound.flatten()]
    return torch.cat([*spectral, _pitch(recordings), _rhythm(recordings, centred)])


def _pitch(recordings: Sequence[Recording]) -> Tensor:
    pitch = torch.cat([one.pitch for one in recordings])
    register = Register.of(pitch) or Register(centre=5.0, spread=0.3)
    nearness = torch.exp(-(((register.centre - torch.tensor(PITCHES).log()) / 0.2) ** 2))
    moves = pitch.clamp(min=1).log().diff().abs()[(pitch[1:] > 0) & (pitch[:-1] > 0)]
    movement = float(moves.clamp(max=0.1).sum()) / (len(moves) + 1)
    voiced = int((pitch > 0).sum()) / sum(len(one.speech) for one in recordings)
    return torch.cat([nearness, torch.tensor([register.centre, register.spread, movement, voiced])])


def _rhythm(recordings: Sequence[Recording], centred: Tensor) -> Tensor:
    """How fast the spectrum changes, and how much of the time is pauses."""
    changes = [(centred - centred.roll(gap, 0))[:, :6].norm(dim=1).mean() for gap in (1, 4, 12)]
    span = sum(int(one.speech[-1] - one.speech[0]) + 1 for one in recordings)
    return torch.stack([*changes, torch.tensor(len(centred) / span)])
