"""Choosing rows, with logits made up for the purpose."""

import numpy as np
import pytest
import torch

from sonorant.engines.higgs.delay import BEGIN, CHOICES, CODEBOOKS, END, delayed, undelayed
from sonorant.engines.higgs.reply import Reply
from sonorant.engines.interface import Sampling


def favouring(codes, by=50.0):
    logits = torch.zeros(CODEBOOKS, CHOICES)
    logits[:, [BEGIN, END]] = -50
    logits[range(CODEBOOKS), codes] = by
    return logits


def reply_with(**sampling):
    return Reply(None, Sampling(**sampling), np.random.default_rng(0))


def test_frames_come_out_as_they_complete():
    frames = torch.arange(5 * CODEBOOKS).view(5, CODEBOOKS)
    reply, counts = reply_with(), []
    for row in delayed(frames)[1:]:
        if not reply.ended:
            reply.extend(favouring(row))
            counts.append(reply.frames)
    assert counts == [0] * 7 + [1, 2, 3, 4, 5]
    assert undelayed(reply.rows, 0, 5).tolist() == frames.tolist()


@pytest.mark.parametrize("book", [0, 3, 7])
def test_the_first_frame_that_holds_end_is_dropped_whatever_its_codebook(book):
    reply = reply_with(ras_win_len=0)
    for row in range(1, 30):
        if not reply.ended:
            reply.extend(favouring([END if (row, n) == (7 + n, book) else 5 for n in range(8)]))
    assert reply.ended
    assert reply.frames == 6


def test_a_turn_has_at_least_one_frame():
    reply = reply_with()
    for _ in range(CODEBOOKS):
        reply.extend(favouring([END] * CODEBOOKS))
    assert reply.ended
    assert reply.frames == 1


@pytest.mark.parametrize(
    ("sampling", "kept"),
    [
        ({}, "xx......xx......"),
        ({"ras_win_len": 3, "ras_win_max_num_repeat": 1}, "x...x...x...x..."),
        ({"ras_win_len": 0}, "x" * 16),
    ],
)
def test_a_code_that_keeps_coming_is_drawn_again_from_all(sampling, kept):
    reply = reply_with(top_k=1, **sampling)
    for _ in kept:
        reply.extend(favouring([5] * CODEBOOKS, by=0.1))
    assert "".join("x" if row[0] == 5 else "." for row in reply.rows[1:]) == kept
