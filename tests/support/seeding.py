"""What the small seeded checkpoints have in common."""

import zlib

import numpy as np
import torch


def named_noise(name, shape):
    """Standard normal values for a tensor's name. NumPy promises that they never change."""
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def save_blank(path, shapes):
    """A file of any size that takes no room: each tensor is one number, repeated."""
    torch.save({name: torch.ones(1).expand(shape) for name, shape in shapes.items()}, path)


def finish(work):
    """Run a part of a job's body that has no events to its end."""
    try:
        while True:
            assert next(work) == []
    except StopIteration as end:
        return end.value
