"""Finding the frames at which synthetic speech and a reference make the same sound."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from sonorant.engines.kokoro.analysis import MelAnalysis, SpeechAnalysis

WARP_PENALTY = 0.15
"""The cost of each step of a warping path in which only one side advances."""
MAX_MEAN_DISTANCE = 0.52
"""Above this mean cosine distance along the path, the two sides are not saying the same words."""
LOCAL_PAIRS, LOCAL_MARGIN = 41, 0.1
"""A stretch of this many pairs is of other words if it is past that limit, or, in a poor
recording, past the whole path's mean by this margin."""
MAX_SLIP = 9
"""In a warped rendering, frames that are this far from their partners are of another sound."""
MAX_PAUSE_FRAMES = 16
"""How much of a pause counts toward a duration."""


@dataclass(frozen=True)
class FramePairs:
    """Frames of synthetic speech, each with a frame of a reference that has the same sound."""

    reference: SpeechAnalysis
    synthetic_frames: Tensor  # [pairs] of indices
    reference_frames: Tensor  # [pairs] of indices


@dataclass(frozen=True)
class Alignment(FramePairs):
    """Pairs that follow two readings of one text, in order."""

    trusted: Tensor  # [pairs] of bool: false where the transcript seems to be wrong

    def durations(self) -> tuple[int, int]:
        """How many frames the synthetic speech and the reference take over the same words."""
        synthetic, reference = (
            int(frames.diff().clamp(max=MAX_PAUSE_FRAMES)[self.trusted[1:]].sum())
            for frames in (self.synthetic_frames, self.reference_frames)
        )
        return synthetic, reference


def pair_by_dtw(
    synthetic: MelAnalysis, reference: SpeechAnalysis, *, complete: bool
) -> Alignment | None:
    """Align two readings of one text, or return None if their words differ.

    Unless `complete`, the synthetic reading may be of only the start of the text.
    """
    ours, theirs = _comparable_features(synthetic, reference)
    rows, columns = dtw(ours, theirs, complete=complete)
    distances = 1 - (ours[rows] * theirs[columns]).sum(1)
    if (mean := float(distances.mean())) > MAX_MEAN_DISTANCE:
        return None
    local = avg_pool1d(distances[None], LOCAL_PAIRS, 1, LOCAL_PAIRS // 2, count_include_pad=False)
    trusted = local[0] <= max(MAX_MEAN_DISTANCE, mean + LOCAL_MARGIN)
    frames = synthetic.speech_frames[rows], reference.speech_frames[columns]
    return Alignment(reference, *frames, trusted)


def pair_in_step(synthetic: MelAnalysis, reference: SpeechAnalysis, trusted: Tensor) -> FramePairs:
    """Align two sides that are nearly in step, over the frames that are `trusted`."""
    ours, theirs = _comparable_features(synthetic, reference)
    covered = reference.speech_frames < len(trusted)
    rows, columns = dtw(ours, theirs[covered], complete=True)
    frames = synthetic.speech_frames[rows], reference.speech_frames[columns]
    apart = (frames[0] - frames[1]).abs() + MAX_SLIP * ~trusted[frames[1]]
    kept = apart < max(MAX_SLIP, int(apart.min()) + 1)
    return FramePairs(reference, frames[0][kept], frames[1][kept])


def pair_by_nearest(synthetic: MelAnalysis, reference: SpeechAnalysis) -> FramePairs:
    """Pair each frame of either side with its nearest neighbour in the other, with some context."""
    ours, theirs = (
        torch.cat([features.roll(2, 0), features, features.roll(-2, 0)], 1)
        for features in _comparable_features(synthetic, reference)
    )
    similarity = ours @ theirs.T  # [synthetic frames, reference frames]
    rows, columns = synthetic.speech_frames, reference.speech_frames
    synthetic_frames = torch.cat([rows, rows[similarity.argmax(0)]])
    reference_frames = torch.cat([columns[similarity.argmax(1)], columns])
    return FramePairs(reference, synthetic_frames, reference_frames)


def _comparable_features(
    synthetic: MelAnalysis, reference: SpeechAnalysis
) -> tuple[Tensor, Tensor]:
    """Both sides' phonetic features, in the reference's bandwidth and with its noise."""
    ours = synthetic.phonetic_features(reference.bandwidth, reference.noise)
    return ours, reference.phonetic_features(reference.bandwidth)


def dtw(first: Tensor, second: Tensor, *, complete: bool) -> tuple[Tensor, Tensor]:
    """Dynamic time warping of two [frames, features] of unit length: the path's indices in each.

    Unless `complete`, the path may end before `second` does.
    """
    cost = (1 - first @ second.T).double().numpy()
    sideways = np.cumsum(cost + WARP_PENALTY, axis=1)
    total = np.full((len(first) + 1, len(second) + 1), np.inf)
    total[0, 0] = 0
    for row in range(len(first)):
        entering = cost[row] + np.minimum(total[row, :-1], total[row, 1:] + WARP_PENALTY)
        # A running minimum does all of a row's sideways steps at once.
        total[row + 1, 1:] = np.minimum.accumulate(entering - sideways[row]) + sideways[row]
    path = []
    row, column = len(first), len(second)
    if not complete:
        column = 1 + int(np.argmin(total[row, 1:] / (row + np.arange(1, column + 1))))
    while row and column:
        path.append((row - 1, column - 1))
        _, row, column = min(
            (total[row - 1, column - 1], row - 1, column - 1),
            (total[row - 1, column] + WARP_PENALTY, row - 1, column),
            (total[row, column - 1] + WARP_PENALTY, row, column - 1),
        )
    rows, columns = torch.tensor(path[::-1]).T
    return rows, columns
