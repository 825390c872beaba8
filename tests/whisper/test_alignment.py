"""The parts of word timing that need no model."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.engines.interface import Phrase
from sonorant.engines.whisper.alignment import fitted_to_words, split_words, token_starts


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('He said, "it\'s $3.50."', ["He", "said,", "\"it's", '$3.50."']),
        ("- Ça va ? Oui !", ["- Ça", "va ?", "Oui !"]),
        ("他说：“好，OK。”", ["他", "说：", "“好，", "OK。”"]),
    ],
)
def test_punctuation_stays_with_its_word(text, words):
    assert [word.strip() for word in split_words(text)] == words


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("a1 你ー，.“”-$\n").map(str.rstrip))
def test_the_words_join_to_the_text(text):
    assert "".join(split_words(text)) == text


@pytest.mark.parametrize("seed", range(5))
def test_the_path_is_the_best_of_all(seed):
    attention = np.random.default_rng(seed).random((4, 9), np.float32)
    scores = attention / np.linalg.norm(attention, axis=0)

    def collected(starts):
        spans = zip(scores, starts, [*starts[1:], 9], strict=True)
        return sum(row[start:end].sum() for row, start, end in spans)

    paths = ([0, *later] for later in combinations(range(1, 9), 3))
    assert token_starts(attention).tolist() == max(paths, key=collected)


def test_there_may_be_more_tokens_than_frames():
    assert token_starts(np.ones((3, 2), np.float32)).tolist() == [0, 1, 2]


def test_words_of_two_windows_do_not_overlap():
    first = Phrase("One", 0, 2, (Phrase("One", 0.5, 1.2),))
    second = Phrase("two", 1, 3, (Phrase("two", 1.0, 1.6),))
    times = [(phrase.start, phrase.end) for phrase in fitted_to_words([first, second])]
    assert times == [(0.5, 1.2), (1.2, 1.6)]
