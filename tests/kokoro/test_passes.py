import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.engines.kokoro.passes import MOST_PHONEMES, split_into_passes
from sonorant.text.segment import Word


def split(readings):
    return split_into_passes([Word("", "", index) for index in range(len(readings))], readings)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 12) | st.integers(500, 1100), max_size=150))
def test_every_sound_and_word_is_kept_within_the_limit(lengths):
    passes = split([f"{'a' * length} " for length in lengths])
    assert all(len(part.closed().phonemes) <= MOST_PHONEMES for part in passes)
    assert sum(part.phonemes.count("a") for part in passes) == sum(lengths)
    assert [word.start for part in passes for word, _ in part.words] == list(range(len(lengths)))


@pytest.mark.parametrize(("length", "passes"), [(509, 1), (510, 2), (511, 2)])
def test_the_limit_is_exact(length, passes):
    assert len(split(["abcd "] * 101 + ["x" * (length - 505)])) == passes


def test_a_word_is_placed_without_its_punctuation():
    (part,) = split(["“hˈI,” ", "ðˈɛɹ."])
    assert [part.phonemes[at.start : at.stop] for _, at in part.words] == ["hˈI", "ðˈɛɹ"]


def test_punctuation_alone_is_no_pass():
    assert split(["?! ", ""]) == []
