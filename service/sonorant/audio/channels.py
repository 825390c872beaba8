"""Whether a file's channels can be mixed, or cancel, or each hold a sound of their own."""

import numpy as np

from sonorant.audio.clip import Samples

MOST_CHANNELS = 32
_MOST_DISTINCT = 8
"""Each is a whole transcription, so a file with more is mixed."""
_LEVELS_PER_SECOND = 50
_SAME_SOUND = 0.5
"""The correlation of levels above which two channels hold one sound."""


class ChannelComparison:
    """Statistics that are gathered block by block."""

    def __init__(self) -> None:
        self._energies = np.zeros(MOST_CHANNELS)
        self._energy_of_sum = 0.0
        # For each pair, how their levels rise and fall together within a block, weighted by the
        # block's energy. Levels are compared since two microphones get different waveforms.
        self._correlations, self._weights = np.zeros((2, MOST_CHANNELS, MOST_CHANNELS))

    def add(self, frames: Samples, sample_rate: int) -> None:
        """`frames` is [frames, channels]."""
        count, hop = frames.shape[1], sample_rate // _LEVELS_PER_SECOND
        if count == 1:
            return
        samples = frames.T.astype(np.float64, order="C")
        self._energy_of_sum += np.square(samples.sum(axis=0)).sum()
        powers = np.add.reduceat(np.square(samples), range(0, len(frames), hop), axis=1)
        energies, levels = powers.sum(axis=1), np.sqrt(powers[:, : max(len(frames) // hop, 1)])
        levels -= levels.mean(axis=1, keepdims=True)
        levels /= np.linalg.norm(levels, axis=1, keepdims=True) + 1e-30
        weights = np.add.outer(energies, energies)
        self._energies[:count] += energies
        self._correlations[:count, :count] += weights * (levels @ levels.T)
        self._weights[:count, :count] += weights

    def best(self) -> int | None:
        """The loudest channel if they cancel when mixed, as they do if one is inverted."""
        cancel = self._energy_of_sum < self._energies.sum() / 2
        return int(self._energies.argmax()) if cancel else None

    def distinct(self) -> tuple[int, ...]:
        """The loudest channel of each different sound, or none if they are to be mixed."""
        same = self._correlations > _SAME_SOUND * self._weights
        chosen: list[int] = []
        for channel in np.argsort(-self._energies, kind="stable").tolist():
            if self._energies[channel] and not same[channel, chosen].any():
                chosen.append(channel)
        return tuple(chosen) if 1 < len(chosen) <= _MOST_DISTINCT else ()
